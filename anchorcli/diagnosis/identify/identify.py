"""Finding the detectors and inputs that give a model's outputs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from anchorcli.base.arguments import checked
from anchorcli.base.results import Result
from anchorcli.base.shapes import Shape, ShapeLike, as_shape
from anchorcli.base.text import counted
from anchorcli.detector.model import Detector
from anchorcli.detector.presets import preset_names
from anchorcli.detector.source import Source
from anchorcli.diagnosis.identify.candidates import (
    Candidate,
    describe,
    grids_text,
    option_list,
    per_cell_text,
)
from anchorcli.diagnosis.identify.dimensions import (
    DimensionsLike,
    OutputReading,
    as_dimensions,
    read_outputs,
)
from anchorcli.diagnosis.identify.search import Hit, Search, Tier, all_presets, cached_preset


@dataclass(frozen=True)
class Identification(Result):
    """The best of `found` candidates, and why the count differs from the expected one."""

    candidates: tuple[Candidate, ...]
    found: int
    tied: int
    """How many share the first rank, shown or not."""
    tied_differ_in: tuple[str, ...]
    explanation: str | None

    @property
    def firm(self) -> bool:
        """Whether the best candidate is more than a coincidence."""
        return any(not candidate.weak for candidate in self.candidates)

    def summary(self) -> str:
        """The number of candidates, and the best one."""
        best = [f"first {candidate.summary()}" for candidate in self.candidates[:1]]
        return ", ".join([counted(self.found, "candidate"), *best])


@checked
def identify(
    *outputs: DimensionsLike,
    shape: ShapeLike | None = None,
    among: Sequence[str | Source] = (),
    overrides: Mapping[str, str] | None = None,
    limit: int = 10,
) -> Identification:
    """Find the detectors and inputs that give an anchor count, or a model's output dimensions.

    `among` narrows the search to some presets or configs, with `overrides` as they are typed on
    the command line. Two counts that are not two levels of one model are compared with each other.
    """
    dimensions = [as_dimensions(output) for output in outputs]
    if dimensions[:1] == [(1,)] and all(len(d) == 1 for d in dimensions):
        dimensions = [sum(dimensions, ())]  # A shell splits [1, 84, 8400] at its spaces.
    readings, search = read_outputs(dimensions), Search(None if shape is None else as_shape(shape))
    named = (cached_preset(s) if isinstance(s, str) else s for s in among or preset_names())
    sources: dict[str | None, Source] = {source.name: source for source in named}
    detectors = {source.name: source.detector(overrides) for source in sources.values()}
    two_counts = len(set(dimensions)) == 2 and all(len(d) == 1 for d in dimensions)
    hits = search.run(readings, detectors, pyramids=not among, any_shape=not two_counts)
    explanation = None
    if two_counts and not any(hit.stock for hit in hits):
        hits, explanation = _compare(sorted({d[0] for d in dimensions}), search, detectors)
    elif among and not any(hit.tier == Tier.DEFAULT_SHAPE for hit in hits):
        explanation = " ".join(_explain(readings, d, search.shape, n) for n, d in detectors.items())
    keys = [hit.sort_key for hit in hits]
    candidates = tuple(
        describe(
            hit,
            keys.index(hit.sort_key) + 1,
            sources.get(hit.name),
            overrides or {},
            shape is not None,
        )
        for hit in hits[:limit]
    )
    tied = [hit for hit in hits if hit.sort_key == keys[0]]
    return Identification(
        candidates, len(hits), len(tied), _differences(tied, detectors), explanation
    )


@checked
def explain_count(
    rows: int, detector: Detector, shape: ShapeLike | None = None, name: str = "this detector"
) -> str:
    """Explain why a model has `rows` anchors when `detector` at `shape` has another number."""
    return _explain(
        [OutputReading(rows)], detector, None if shape is None else as_shape(shape), name
    )


def _differences(tied: Sequence[Hit], detectors: Mapping[str, Detector]) -> tuple[str, ...]:
    """What the user still has to find out, to choose among `tied`."""
    traits = []
    for hit in tied:
        detector, grid = detectors.get(hit.name or ""), hit.grid
        traits.append(
            {
                "shape": hit.shape,
                "grids": (hit.grids, hit.per_cell),
                "offset": grid.offset,
                "order": grid.order,
                "base anchors": detector and _sizes(detector),
                "decoding": detector and detector.decoding,
            }
        )
    return tuple(
        key for key in (traits or [{}])[0] if any(t[key] != traits[0][key] for t in traits)
    )


def _sizes(detector: Detector) -> list[int]:
    """The base anchors' sides in tenths of a pixel, whatever the recipe's unit."""
    levels = detector.lattice(skip_empty=True).levels
    return [round(10 * side) for level in levels for pair in level.wh for side in pair]


def _compare(
    counts: Sequence[int], search: Search, detectors: Mapping[str, Detector]
) -> tuple[list[Hit], str]:
    """The hits for whichever of two counts explains both better, and how the other differs."""
    for any_shape in (False, True):
        pairs = [
            (hit, other)
            for count, other in (counts, counts[::-1])
            for hit in search.run([OutputReading(count)], detectors, any_shape=any_shape)
            if not Tier.INPUT_CHANGED <= hit.tier <= Tier.SETTING_AND_SHAPE
        ]
        if any(not hit.weak for hit, _ in pairs):
            break
    if not pairs:
        return [], f"No detector gives {counts[0]:,} or {counts[1]:,} anchors."
    # Prefer a default shape, then the same cells with another number of anchors per cell.
    best, other = min(
        pairs,
        key=lambda p: (
            p[0].weak,
            p[0].tier > Tier.DEFAULT_SHAPE,
            p[1] % p[0].cells > 0,
            p[0].sort_key,
        ),
    )
    name = str(best.name)
    hits = [hit for hit, rest in pairs if rest == other]
    return hits, explain_count(other, detectors[name], best.shape, name)


def _explain(
    readings: Sequence[OutputReading], detector: Detector, shape: Shape | None, name: str
) -> str:
    lattice = detector.lattice(shape)
    grids = tuple((level.rows, level.columns) for level in lattice.levels)
    opening = (
        f"At {lattice.shape}, {name} has {lattice.total:,} anchors: grids of {grids_text(grids)} "
        f"with {per_cell_text(detector.per_cell)} a cell."
    )
    here = Search(lattice.shape).run(readings, {name: detector})
    elsewhere = Search().run(readings, {name: detector})
    elsewhere = [hit for hit in elsewhere if hit.tier != Tier.SETTING_AND_SHAPE]
    # If the input size is unknown, the most common cause is a model exported at another size.
    hits = [*here, *elsewhere] if shape else [*(h for h in elsewhere if h.stock), *here, *elsewhere]
    reasons = [_reason(hit, detector, lattice.shape) for hit in hits if not hit.weak][:1]
    reasons += _other_presets(readings, shape, name)
    if not reasons and hits:
        reasons = [f"{_reason(hits[0], detector, lattice.shape)} That may be a coincidence."]
    return " ".join([opening, *(reasons or ["No other shape or single setting gives that."])])


def _reason(hit: Hit, detector: Detector, shape: Shape) -> str:
    own = detector.per_cell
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
            f"{per_cell_text(hit.per_cell)} a cell, not {per_cell_text(own)}."
        )
        if not detector.recipe.has_sizes and own == tuple(2 * k for k in hit.per_cell):
            text += " Each layer adds an interpolated anchor, which ports often leave out."
        return text
    else:
        change = ""
    return f"It has {hit.anchors:,}{place}{change}: grids of {grids_text(hit.grids)}."


def _other_presets(
    readings: Sequence[OutputReading], shape: Shape | None, name: str
) -> Iterator[str]:
    presets = {other: detector for other, detector in all_presets().items() if other != name}
    if usual := Search(shape).unchanged(readings, presets):
        first, others = usual[0], len(usual) - 1
        more = f", and of {counted(others, 'other preset')}" if others else ""
        yield f"{first.anchors:,} is the count of {first.name} at {first.shape}{more}."
