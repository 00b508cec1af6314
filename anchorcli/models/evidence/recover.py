"""A model file's anchors: those that it holds, or else sizes that are measured on a photo."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from msgspec import structs

from anchorcli.base.arguments import checked
from anchorcli.base.arrays import Bools, Floats
from anchorcli.base.errors import InputError, option
from anchorcli.base.files import PathLike
from anchorcli.base.limits import MAX_SIDE
from anchorcli.base.results import Result
from anchorcli.base.shapes import ShapeLike
from anchorcli.base.text import counted
from anchorcli.detector.lattice import Lattice
from anchorcli.detector.model import Detector
from anchorcli.detector.recipes import TableRecipe
from anchorcli.detector.resize import Channels
from anchorcli.io.images import ImageLike
from anchorcli.models.evidence.candidates import ReadingMaker
from anchorcli.models.evidence.evidence import Verdict, best_first, examine
from anchorcli.models.evidence.identify import (
    PerChannel,
    as_model,
    inspect,
)
from anchorcli.models.evidence.measuring import (
    Run,
    Sightings,
    Target,
    edge_scales,
    sight,
    views_of,
)
from anchorcli.models.evidence.normalizations import Stated
from anchorcli.models.evidence.reading import ModelReading, likely
from anchorcli.models.evidence.trials import Trial, extent, find_trials
from anchorcli.models.files.model import Model
from anchorcli.models.files.photo import Photo

# These are judgments, with which the estimates have the errors that docs/models.md gives.
_FIRST_VIEWS, _FINAL_VIEWS = 32, 128
"""For the rough measurement, which only chooses among the starts, and for the close one."""
_SPAN, _STRETCH, _FINAL_SHARE = 24, 0.4, 0.7
"""The close one shows many sizes and shapes and takes weaker boxes, so that most anchors fire."""
_FOUND_SHARE = 1 / 3
"""A start must find the object in this share of the views, since a few boxes always agree."""
_CUT_ZOOMS = (1, 0.6, 0.35)
"""One for each of a YOLO's three levels."""
_LARGEST_CORRECTION = 10
"""A gain beyond this comes from boxes that do not move with the object at all."""
_ENOUGH_VIEWS = 3
"""An anchor's size counts as measured if it fired in this many views."""


@dataclass(frozen=True)
class ModelRecovery(Result):
    """The detector of a model file."""

    detector: Detector
    estimated: bool
    """Whether the sizes were measured on the photo, so that they are a few percent off."""
    unmeasured: tuple[tuple[int, int], ...]
    """The level and base of each anchor that never fired, and so keeps the size it started with."""
    notes: tuple[str, ...]

    @property
    def lattice(self) -> Lattice:
        """The levels at the model's input size."""
        return self.detector.lattice()

    def summary(self) -> str:
        """The anchors, and where their sizes come from."""
        return f"{self.lattice.summary()}, {'estimated' if self.estimated else 'exact'}"


@checked
def recover_model(
    model: Model | PathLike,
    image: ImageLike | None = None,
    detector: Detector | None = None,
    *,
    shape: ShapeLike | None = None,
    mean: PerChannel | None = None,
    std: PerChannel | None = None,
    channels: Channels | None = None,
    name: str = "this detector",
) -> ModelRecovery:
    """The anchors that an ONNX or TFLite file holds, or else sizes estimated from `image`.

    An estimate starts from `detector`, or from each preset that fits, and is returned only if the
    image then confirms it. The other arguments are those of `identify_model`.
    """
    model, stated = as_model(model, shape), Stated(mean, std, channels)
    photo = None if image is None else Photo(model, image)
    named = None if model.holds_anchors or detector is None else (name, detector)
    maker = ReadingMaker(model, photo)
    found = inspect(maker, named, stated)
    if model.holds_anchors or photo is None or not found.problem:
        notes = [
            f"the image confirms the anchors of {best.preset}, so nothing had to be estimated."
            for best in found.candidates[:1]
            if best.evidence == "confirmed"
        ]
        return ModelRecovery(found.detector, False, (), (*found.notes, *notes))
    starts = [start for start in likely(maker.all) if start.has_trained_sizes]
    if named:
        # Sizes that are far off find nothing to measure, so its rules also get the presets' sizes.
        own = maker.of(*named)
        alike = [_sizes(start) for start in starts if _levels(start) == _levels(own)]
        resized = (_with_sizes(maker, own, sizes / _sizes(own)) for sizes in alike)
        starts = [own, *resized] if own.has_trained_sizes else []
    starts += [variant for start in starts for variant in maker.variants(start)]
    for trial in find_trials(photo, starts, stated) if starts else ():
        if recovery := _estimate(maker, photo, starts, trial):
            return recovery
    outcomes = {verdict.outcome for verdict in found._verdicts}
    if outcomes == {"inconclusive"} or not starts:
        raise found.problem
    raise InputError(
        "no anchor sizes make its boxes follow the object in this image.",
        f"Try {option('image')} with a larger, clearer object. If that fails too, the model uses "
        "rules that we do not know, and needs a detector file that states them.",
        path=model.path,
    )


def _estimate(
    maker: ReadingMaker, photo: Photo, starts: list[ModelReading], trial: Trial
) -> ModelRecovery | None:
    """Correct every start roughly on the same runs, then measure the best one closely."""
    model, run = photo.model, partial(photo.outputs, trial.normalization)
    views = views_of(trial.target, model, _FIRST_VIEWS, span=extent(starts)[1], seed=1)
    rough, verdicts = {}, []
    for start in starts:
        reading, target = start, trial.target
        for _ in range(2):  # The second round finds the boxes that were too far off at first.
            seen = sight(reading, run, views, target)
            if seen.count_views() < _FIRST_VIEWS * _FOUND_SHARE:
                break
            reading, target, _ = _corrected(maker, reading, seen, target)
        else:
            if len((seen := sight(reading, run, views, target)).view):
                rough[start] = reading, target
                verdicts.append(Verdict(start, "inconclusive", "", seen.ious.mean()))
    if not rough:
        return None
    reading, target = rough[best_first(verdicts)[0].reading]
    reading, target = _scaled_to_edges(maker, reading, run, target)
    views = views_of(target, model, _FINAL_VIEWS, span=_SPAN, stretch=_STRETCH, seed=2)
    seen = sight(reading, partial(photo.run, trial.normalization), views, target, _FINAL_SHARE)
    if seen.count_views() < _ENOUGH_VIEWS:
        return None
    reading, target, measured = _corrected(maker, reading, seen, target)
    reading, target = _scaled_to_edges(maker, reading, run, target)
    normalization = trial.normalization
    stated = Stated(normalization.mean, normalization.std, normalization.channels)
    if examine(photo, [reading], stated)[0].outcome != "confirmed":
        return None
    assert reading.detector
    bases = [
        (k.number, base) for k in reading.detector.lattice().levels for base in range(k.per_cell)
    ]
    unmeasured = tuple(base for base, known in zip(bases, measured, strict=True) if not known)
    notes = [f"the sizes are estimates from {len(seen.view):,} boxes on one object in the image."]
    if unmeasured:
        listed = "; ".join(f"level {level}, base {base}" for level, base in unmeasured)
        notes.append(
            f"{counted(len(unmeasured), 'anchor')} never fired, so the size is a guess: {listed}. "
            "An image with an object of another shape may measure more."
        )
    description = f"Anchor sizes estimated from {model.name}, with the rules of {reading.name}"
    detector = structs.replace(
        reading.detector, description=description, normalization=normalization
    )
    return ModelRecovery(detector, True, unmeasured, tuple(notes))


def _corrected(
    maker: ReadingMaker, reading: ModelReading, seen: Sightings, target: Target
) -> tuple[ModelReading, Target, Bools]:
    """The reading with the sizes that give every anchor the same box, and which were measured."""
    box = seen.consensus
    if reading.centers_show_sizes:
        box[2:] /= seen.center_gain().high.clip(1 / _LARGEST_CORRECTION, _LARGEST_CORRECTION)
    factors = np.ones((len(_sizes(reading)), 2))
    measured = np.zeros(len(factors), bool)
    for base in np.unique(seen.bases):
        own = seen.bases == base
        measured[base] = seen.count_views(own) >= _ENOUGH_VIEWS
        factors[base] = box[2:] / np.median(seen.boxes[own, 2:], 0)
    return _with_sizes(maker, reading, factors), target._replace(box=box), measured


def _scaled_to_edges(
    maker: ReadingMaker, reading: ModelReading, run: Run, target: Target
) -> tuple[ModelReading, Target]:
    """A YOLO's anchors, scaled together until a cut object's box ends at the input's edge."""
    for _ in range(0 if reading.centers_show_sizes else 2):
        cuts = edge_scales(reading, run, maker.model, target, _CUT_ZOOMS)
        if set(cuts.axis) == {0, 1}:
            scale = np.array([np.median(cuts.scale[cuts.axis == axis]) for axis in (0, 1)])
            reading = _with_sizes(maker, reading, 1 / scale)
            target = target._replace(box=target.box / np.r_[1, 1, scale])
    return reading, target


def _levels(reading: ModelReading) -> list[tuple[int, int]]:
    return [(k.stride, k.per_cell) for k in reading.lattice.levels] if reading.lattice else []


def _sizes(reading: ModelReading) -> Floats:
    assert reading.lattice
    return np.array([pair for level in reading.lattice.levels for pair in level.wh], float)


def _with_sizes(maker: ReadingMaker, reading: ModelReading, factors: Floats) -> ModelReading:
    assert reading.detector
    pairs = iter((_sizes(reading) * factors).round(1).clip(0.1, MAX_SIDE).tolist())
    wh = tuple(tuple(tuple(next(pairs)) for _ in range(n)) for n in reading.detector.per_cell)
    detector = structs.replace(reading.detector, recipe=TableRecipe(wh=wh))
    return maker.of(reading.name, detector, changes=reading.changes)
