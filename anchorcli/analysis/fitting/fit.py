"""A whole fit: search on some images, judge on the others, then refit on all."""

from dataclasses import dataclass, field

import numpy as np

from anchorcli.analysis.fitting.form import starting_detectors
from anchorcli.analysis.fitting.objective import Goal, Objective, goal_of
from anchorcli.analysis.fitting.search import Found, is_distinct, search
from anchorcli.analysis.fitting.verdict import (
    LEAST_GAIN,
    LEAST_IMAGES,
    Figures,
    Gain,
    Recommendation,
    measured,
    paired_gain,
)
from anchorcli.base.arguments import checked
from anchorcli.base.arrays import Floats
from anchorcli.base.errors import InputError
from anchorcli.base.results import Progress, Result, unreported
from anchorcli.base.shapes import ShapeLike
from anchorcli.datasets.dataset import Dataset
from anchorcli.detector.model import Detector, known
from anchorcli.matching import Inputs

_SMALL_GAIN = 0.05


@dataclass(frozen=True, eq=False)
class Fit(Result):
    """Fitted anchors, and how they compare with the current ones on held-out images."""

    detector: Detector
    """The detector with anchors fitted to all of the dataset, in rounded numbers."""
    recommendation: Recommendation
    before: Figures | None
    """The current anchors; None if the detector only counts its anchors."""
    after: Figures
    """Rounded anchors that were fitted without the held-out images."""
    refitted: Figures | None
    """`detector`, which has seen those images; None where `after` is its figures already."""
    gain: Gain
    held_out_images: int
    """Those with a box. With none, the figures are on the images that were fitted to."""
    notes: tuple[str, ...]
    """What makes the figures less than they seem."""
    current: Detector = field(repr=False)
    inputs: Inputs = field(repr=False)
    """The dataset as the network sees it."""

    def summary(self) -> str:
        covered = f"{self.after.covered:,} of {self.after.evaluated:,} boxes covered"
        return f"{self.recommendation}, {covered}"

    @property
    def advice(self) -> list[str]:
        """The recommendation, its grounds and its caveats, as sentences."""
        sentences = [f"Recommendation: {self.recommendation}.", self._grounds(), *self.notes]
        if self.detector == self.current:
            return [*sentences, "Nothing better than the current anchors was found."]
        if self.refitted:
            sentences.append(
                "`after` was fitted without the held-out images. "
                "The printed anchors, `refitted`, were fitted to all images."
            )
        if (per_cell := self.detector.per_cell) != self.current.per_cell:
            counts = ", ".join(map(str, per_cell if len(set(per_cell)) > 1 else per_cell[:1]))
            sentences.append(f"The network's head has to change to {counts} anchors per cell.")
        return [*sentences, "New anchors need retraining, and coverage is not accuracy."]

    def _grounds(self) -> str:
        mean, low, high = self.gain
        if low is None:
            return f"It takes {LEAST_IMAGES} held-out images to tell a gain from noise."
        if self.before is None:
            return "The config only counts its anchors, so there are none to keep."
        if low <= 0:
            verdict = "There is no firm gain"
        elif mean < LEAST_GAIN:
            verdict = "The gain is too little to matter"
        else:
            verdict = f"There is a {'small' if mean < _SMALL_GAIN else 'clear'} gain"
        score = "a score of IoU and coverage" if self.after.fitness is None else "fitness"
        interval = f"95% interval: {low:+z.3f} to {high:+z.3f}"
        return f"{verdict} on held-out images: {score} changes by {mean:+z.3f} ({interval})."


@checked
def fit(
    detector: Detector,
    dataset: Dataset,
    *,
    test: Dataset | None = None,
    shape: ShapeLike | None = None,
    per_cell: int | None = None,
    seed: int = 0,
    progress: Progress = unreported,
) -> Fit:
    """Better base anchors for `detector` on `dataset`, in the same form.

    They are judged on `test`, or on a fifth of the images. `shape` sets the input size, and
    becomes the fitted detector's default. `per_cell` changes the number of anchors per cell.
    """
    if shape is not None:
        detector = detector.with_shape(shape)
    goal, starts = check_fit(detector, shape, per_cell)
    random = np.random.default_rng(seed)
    inputs = _inputs(detector, dataset, shape, "dataset")
    if test is None:
        training, held_out = _split(inputs, random)
    else:
        training, held_out = inputs, _inputs(detector, test, shape, "test dataset")
    steps = len(starts) + 3

    def searched(start: Detector, boxes: Inputs, near: Floats | None = None) -> Found:
        objective = Objective(detector, start, goal, boxes, random)
        return _better(detector, objective, search(objective, random, near))

    results = []
    for done, start in enumerate(starts):
        progress(done, steps)
        results.append(searched(start, training))
    found, start = max(zip(results, starts, strict=True), key=lambda pair: pair[0].score)

    progress(steps - 3, steps)
    judged = held_out or training
    before, was = _before(detector, goal, judged)
    progress(steps - 2, steps)
    after, score = measured(found.detector, goal, judged)
    gain = paired_gain(score - was, judged.image, random)

    progress(steps - 1, steps)
    refitted = None
    if training is not inputs:
        found = searched(start, inputs, found.point)
        refitted = measured(found.detector, goal, judged)[0]
    progress(steps, steps)
    return Fit(
        detector=found.detector,
        recommendation=gain.recommendation,
        before=before,
        after=after,
        refitted=refitted,
        gain=gain,
        held_out_images=len(held_out.shapes) if held_out else 0,
        notes=_leaks(dataset, test) if test else (),
        current=detector,
        inputs=inputs,
    )


def check_fit(
    detector: Detector, shape: ShapeLike | None, per_cell: int | None
) -> tuple[Goal, list[Detector]]:
    """The goal and the starts, which need no dataset: so what cannot be fitted is refused early."""
    goal = goal_of(detector)
    known(detector.resize, "resize")
    detector.lattice(shape, skip_empty=shape is None)
    return goal, starting_detectors(detector, per_cell)


def _leaks(dataset: Dataset, test: Dataset) -> tuple[str, ...]:
    """A note if test images are in the dataset too, going by their names and first boxes."""
    count = len(set(dataset.marks()) & set(test.marks()))
    return (f"The fit saw {count:,} of the test images, which flatters it.",) if count else ()


def _inputs(detector: Detector, dataset: Dataset, shape: ShapeLike | None, name: str) -> Inputs:
    if not len(dataset.boxes):
        raise InputError(f"the {name} has no boxes.", "`anchorcli stats` shows what was read.")
    return Inputs.of_dataset(detector, dataset, shape)


def _split(inputs: Inputs, random: np.random.Generator) -> tuple[Inputs, Inputs | None]:
    """Four fifths of the images, and the other fifth if that is at least one image."""
    images = len(inputs.shapes)
    held = (random.permutation(images) < images // 5)[inputs.image]
    if not held.any():
        return inputs, None
    return inputs.subset(np.flatnonzero(~held)), inputs.subset(np.flatnonzero(held))


def _better(current: Detector, objective: Objective, found: Found) -> Found:
    """`found`, unless the current anchors are as many and at least as good."""
    if objective.start.base_anchors == current.base_anchors and is_distinct(current):
        score = objective.score_of(current)
        if score >= found.score:
            return Found(current, score, found.point)
    return found


def _before(detector: Detector, goal: Goal, inputs: Inputs) -> tuple[Figures | None, Floats]:
    if detector.only_counts:
        return None, np.zeros(len(inputs.boxes))
    return measured(detector, goal, inputs)
