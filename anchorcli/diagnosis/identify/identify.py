"""Finding the detectors and inputs that give a model's outputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from anchorcli.base.arguments import checked
from anchorcli.base.errors import InputError
from anchorcli.base.limits import MAX_LEVELS
from anchorcli.base.results import Result
from anchorcli.base.shapes import Shape, ShapeLike, as_shape
from anchorcli.base.text import counted, per_cell_text
from anchorcli.detector.dimensions import OutputReading, read_outputs
from anchorcli.detector.model import Detector
from anchorcli.detector.presets import common_presets_first, preset_names, preset_source
from anchorcli.detector.source import Source
from anchorcli.diagnosis.identify.candidates import Candidate, grids_text, option_list
from anchorcli.diagnosis.identify.dimensions import DimensionsLike, after_nms, as_dimensions
from anchorcli.diagnosis.identify.search import Hit, Search, Tier, default_trials

_AFTER_NMS = (
    "These look like detections after NMS, which say nothing about the anchors. "
    "Give the model's file, or the outputs of its detection head."
)

_preset = cache(preset_source)


@dataclass(frozen=True)
class Identification(Result):
    """The best of `found` candidates, and why the count differs from the expected one."""

    candidates: tuple[Candidate, ...]
    found: int
    tied: int
    """How many share the first rank, shown or not."""
    tied_differ_in: tuple[str, ...]
    explanation: str | None
    may_be_transposed: bool
    """Whether the outputs would be the same with each candidate's height and width swapped."""

    @property
    def firm(self) -> bool:
        """Whether the best candidate is more than a coincidence."""
        return any(not candidate.weak for candidate in self.candidates)

    def summary(self) -> str:
        """The number of candidates, and the best one."""
        best = [f"first {candidate.summary()}" for candidate in self.candidates[:1]]
        return ", ".join([counted(self.found, "candidate"), *best])


@cache
def all_presets() -> Mapping[str, Detector]:
    """Every preset, by name."""
    return {name: _preset(name).detector() for name in preset_names()}


@checked
def identify(
    *outputs: DimensionsLike,
    shape: ShapeLike | None = None,
    among: Sequence[str | Source] = (),
    overrides: Mapping[str, str] | None = None,
    limit: int | None = 10,
) -> Identification:
    """Find the detectors and inputs that give an anchor count, or a model's output dimensions.

    `among` narrows the search to some presets or configs, with `overrides` as they are typed on
    the command line. Two counts that are not two levels of one model are compared with each other.
    With `limit=None`, every candidate is returned.
    """
    dimensions = [as_dimensions(output) for output in outputs]
    if dimensions[:1] == [(1,)] and all(len(d) == 1 for d in dimensions):
        dimensions = [sum(dimensions, ())]  # A shell splits [1, 84, 8400] at its spaces.
    known = None if shape is None else as_shape(shape)
    if not 1 <= len(dimensions) <= 4 * MAX_LEVELS:
        raise InputError(
            f"there are {len(dimensions):,} outputs.",
            "Give an anchor count, or the dimensions of the detection head's outputs.",
        )
    readings = read_outputs(dimensions)
    search = Search(readings, known)
    named = (_preset(s) if isinstance(s, str) else s for s in among or common_presets_first())
    sources: dict[str | None, Source] = {source.name: source for source in named}
    stock = {} if among or overrides else all_presets()
    detectors = {s.name: stock.get(s.name) or s.detector(overrides) for s in sources.values()}
    two_counts = len(readings) == 1 and len(readings[0].rows) == 2
    hits = search.run(detectors, pyramids=not among, any_shape=not two_counts)
    stock_fits, firm_fits = any(hit.stock for hit in hits), any(not hit.weak for hit in hits)
    explanation = None
    if not among and after_nms(dimensions) and not stock_fits:
        hits, explanation = [], _AFTER_NMS
    # Outputs with widths are more likely one model's than bare counts are.
    elif two_counts and not (firm_fits if readings[0].widths else stock_fits):
        hits, explanation = _compare(sorted(readings[0].rows), known, detectors)
    elif among and not any(hit.tier == Tier.DEFAULT_SHAPE for hit in hits):
        explanation = " ".join(_explain(search, *named) for named in detectors.items())
    keys = [hit.sort_key for hit in hits]
    candidates = tuple(
        Candidate.of(hit, keys.index(hit.sort_key) + 1, sources.get(hit.name), overrides, known)
        for hit in hits[:limit]
    )
    tied = [_traits(hit, detectors.get(hit.name or "")) for hit in hits if hit.sort_key == keys[0]]
    differing = [k for first in tied[:1] for k in first if any(t[k] != first[k] for t in tied)]
    return Identification(
        candidates=candidates,
        found=len(hits),
        tied=len(tied),
        tied_differ_in=tuple(differing),
        explanation=explanation,
        may_be_transposed=known is None and not any(reading.grids for reading in readings),
    )


@checked
def explain_count(
    rows: int, detector: Detector, shape: ShapeLike | None = None, name: str = "this detector"
) -> str:
    """Explain why a model has `rows` anchors when `detector` at `shape` has another number."""
    search = Search([OutputReading(rows)], None if shape is None else as_shape(shape))
    return _explain(search, name, detector)


def _traits(hit: Hit, detector: Detector | None) -> dict[str, object]:
    """What can tell tied hits apart. Sizes are compared to a tenth of a pixel."""
    levels = detector.lattice(skip_empty=True).levels if detector else ()
    return {
        "shape": hit.shape,
        "grids": (hit.grids, hit.per_cell),
        "offset": hit.grid.offset,
        "order": hit.grid.order,
        "base anchors": [round(10 * side) for level in levels for wh in level.wh for side in wh],
        "decoding": detector and detector.decoding,
    }


def _compare(
    counts: Sequence[int], shape: Shape | None, detectors: Mapping[str, Detector]
) -> tuple[list[Hit], str]:
    """The hits for whichever of two counts explains both better, and how the other differs."""
    for any_shape in (False, True):
        pairs = [
            (hit, other)
            for count, other in (counts, counts[::-1])
            for hit in Search([OutputReading(count)], shape).run(detectors, any_shape=any_shape)
            if not hit.modified
        ]
        if any(not hit.weak for hit, _ in pairs):
            break
    if not pairs:
        return [], f"No detector gives {counts[0]:,} or {counts[1]:,} anchors."
    # Prefer a default shape, then the same cells with another number of anchors per cell.
    keys = [(h.weak, h.tier > Tier.DEFAULT_SHAPE, n % h.cells > 0, h.sort_key) for h, n in pairs]
    best, other = pairs[keys.index(min(keys))]
    hits, name = [hit for hit, count in pairs if count == other], str(best.name)
    return hits, explain_count(other, detectors[name], best.shape, name)


def _explain(search: Search, name: str, detector: Detector) -> str:
    lattice = detector.lattice(search.shape)
    grids = grids_text(lattice.grids)
    opening = (
        f"At {lattice.shape}, {name} has {lattice.total:,} anchors: grids of {grids} "
        f"with {per_cell_text(detector.per_cell)} per cell."
    )
    here = Search(search.readings, lattice.shape).run({name: detector})
    elsewhere = Search(search.readings).run({name: detector})
    hits = [*here, *(hit for hit in elsewhere if hit.tier != Tier.SETTING_AND_SHAPE)]
    if search.shape is None:  # The most common cause is then a model exported at another size.
        hits = [hit for hit in elsewhere if hit.stock] + hits
    reasons = [_reason(hit, detector, lattice.shape) for hit in hits if not hit.weak][:1]
    if others := [hit for hit in search.hits(all_presets(), default_trials) if hit.name != name]:
        first, *rest = others
        more = f", and of {counted(len(rest), 'other preset')}" if rest else ""
        reasons.append(f"{first.anchors:,} is the count of {first.name} at {first.shape}{more}.")
    if not reasons and hits:
        reasons = [f"{_reason(hits[0], detector, lattice.shape)} This may be a coincidence."]
    reasons = reasons or ["No other shape or single setting gives that number."]
    return " ".join([opening, *reasons])


def _reason(hit: Hit, detector: Detector, shape: Shape) -> str:
    own, change = detector.per_cell, ""
    place = "" if hit.shape == shape else f" at {hit.shape}"
    if hit.tier == Tier.ONE_LEVEL:
        return f"That is only one of its levels{place}."
    if hit.grid.rounding != detector.grid.rounding:
        change = f" with {hit.grid.rounding} rounding, not {detector.grid.rounding}"
    elif hit.grid.strides != detector.grid.strides:
        change = f" with strides {option_list(hit.grid.strides, ', ')}"
    elif hit.per_cell != own:
        text = (
            f"{hit.anchors:,} is the same {hit.cells:,} cells{place} at "
            f"{per_cell_text(hit.per_cell)} per cell, not {per_cell_text(own)}."
        )
        if not detector.recipe.has_sizes and own == tuple(2 * k for k in hit.per_cell):
            text += " Each layer adds an interpolated anchor, which ports often leave out."
        return text
    return f"It has {hit.anchors:,}{place}{change}: grids of {grids_text(hit.grids)}."
