"""A whole fit: search on some images, judge on the others, then adjust to all of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from anchorcli.analysis.fitting.boxes import Boxes, Grouping, View
from anchorcli.analysis.fitting.form import MAX_FITTED_PER_CELL, starting_detectors
from anchorcli.analysis.fitting.goal import goal_of
from anchorcli.analysis.fitting.harm import Attempt, Harm, harmless_search
from anchorcli.analysis.fitting.verdict import (
    LEAST_GAIN,
    LEAST_IMAGES,
    Comparison,
    Figures,
    Gain,
    Matched,
    Recommendation,
    box_gains,
    paired_gain,
)
from anchorcli.base.arguments import checked
from anchorcli.base.arrays import Bools, Ints
from anchorcli.base.errors import InputError, option
from anchorcli.base.results import Progress, Result, unreported
from anchorcli.base.shapes import ShapeLike
from anchorcli.base.text import counted, percent
from anchorcli.datasets.dataset import Dataset
from anchorcli.detector.model import Detector, known
from anchorcli.matching import Inputs
from anchorcli.training.draws import generator

_MOST_BOXES, _ENOUGH_IMAGES = 25_000, 500
"""A dataset with twice as many of both is cut down to this many, which is plenty to fit to."""
_NOTICEABLE_LOSS = 0.005
"""From this loss to the boxes that are covered now, adding anchors is tried as well."""
_ADDITION_MARGIN = 0.02
"""How much more than moving the anchors an addition has to gain, to be worth its cost."""


class Addition(NamedTuple):
    """More anchors per cell, which serve the dataset better than moving the current ones does."""

    per_cell: int
    cost: float
    """The factor by which the number of anchors grows."""
    after: Figures
    """On the held-out images."""
    gain: Gain


@dataclass(frozen=True, eq=False)
class Fit(Result):
    """Fitted anchors, and how they compare with the current ones.

    Figures are on the held-out images and in `coverage`'s training view, unless they say otherwise.
    """

    detector: Detector
    """The detector with anchors fitted to the whole dataset, in rounded numbers."""
    before: Figures | None
    """The current anchors, or None if the detector only says how many it has."""
    after: Figures
    """Rounded anchors that were fitted without the held-out images."""
    refitted: Figures | None
    """`detector`, which has seen those images. None if `after` is already its figures."""
    augmented: Comparison | None
    """Before and after in the training loader's random draws, if it makes any."""
    inference: Comparison
    gain: Gain
    """Coverage gained less the cost of lost positives, with each class weighted equally."""
    coverage_gain: Gain
    """The rise in the share of boxes that are covered."""
    by_size: dict[str, Comparison]
    """The current anchors and `detector`, on all the images that were fitted to."""
    by_class: dict[str, Comparison]
    """Likewise."""
    harms: tuple[Harm, ...]
    """The groups of those images' boxes that `detector` would serve much worse."""
    addition: Addition | None
    held_out_images: int
    """Those with a box. With none, the figures are on the images that were fitted to."""
    notes: tuple[str, ...]
    current: Detector = field(repr=False)
    inputs: Inputs = field(repr=False)
    """The images that were fitted to, as the network sees them."""

    @property
    def worse(self) -> bool:
        """Whether the fitted anchors harm a group of boxes, or clearly lose overall."""
        mean, _, high = self.gain
        return bool(self.harms) or (high is not None and high < 0 and mean < -LEAST_GAIN / 5)

    @property
    def recommendation(self) -> Recommendation:
        """`change` if the gain is firm and large enough, and no group of boxes is harmed."""
        by_gain = self.gain.recommendation
        return "keep" if by_gain == "change" and self.worse else by_gain

    def summary(self) -> str:
        return f"{self.recommendation}, {self.after.summary()}"

    @property
    def advice(self) -> list[str]:
        """The recommendation, its grounds and its caveats, as sentences."""
        sentences = [f"Recommendation: {self.recommendation}.", *self._grounds()]
        if self.worse:
            sentences.append("The fitted anchors are worse than the current ones.")
            sentences += map(str, self.harms[:3])
        elif self.detector == self.current:
            sentences.append("Nothing better than the current anchors was found.")
        elif (per_cell := self.detector.per_cell) != self.current.per_cell:
            counts = ", ".join(map(str, per_cell if len(set(per_cell)) > 1 else per_cell[:1]))
            sentences.append(f"The network's head has to change to {counts} anchors per cell.")
        if more := self.addition:
            sentences.append(
                "Moving anchors takes them from boxes that they serve well. Adding some does not: "
                f"{option('per_cell', more.per_cell)} covers {percent(more.after.share)}, "
                f"at the cost of {more.cost - 1:.0%} more anchors and a new head."
            )
        elif self.recommendation != "change" and self.after.share < 0.8:
            sentences.append(
                "`anchorcli coverage --what-if` scores a finer level and a larger input, "
                "which reach boxes that no anchor size can."
            )
        if self.recommendation == "change":
            sentences.append("New anchors need retraining. Check them by your validation AP.")
        return [*sentences, *self.notes]

    def _grounds(self) -> list[str]:
        rise, gain = self.coverage_gain, self.gain
        if gain.low is None:
            return [f"It takes {LEAST_IMAGES} held-out images to tell a gain from noise."]
        if self.before is None:
            return ["The config gives only the number of anchors, so there are none to keep."]
        was, now = percent(self.before.share), percent(self.after.share)
        if self.recommendation == "keep" and self.before.share >= 1 - LEAST_GAIN:
            return [
                f"The current anchors already cover {was} of the held-out boxes, and a closer fit "
                "alone has not been seen to raise accuracy."
            ]
        verb = "rises" if rise.mean > 0 else "goes"
        grounds = [f"Coverage {verb} from {was} to {now} on held-out images{rise.interval}."]
        if gain.recommendation == "keep" or rise.mean < LEAST_GAIN:
            grounds.append(
                "With each class weighted equally and lost positives deducted, the gain is "
                f"{100 * gain.mean:z.1f} points{gain.interval}. A change needs "
                f"{100 * LEAST_GAIN:g}, and an interval above zero."
            )
        return grounds


class _Trial(NamedTuple):
    """Anchors that were fitted without the held-out images, and their result on those."""

    attempt: Attempt
    matched: Matched
    gain: Gain
    loss: float
    """The part of the gain that is negative: what the boxes that are covered now lose."""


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
    """Better base anchors for `detector` on `dataset`, in the same form, and whether to use them.

    They are judged on `test`, or on a fifth of the images. `shape` sets the input size, and
    becomes the fitted detector's default. `per_cell` changes the number of anchors per cell.
    """
    detector, shape = detector.with_shape(shape), detector.stated_shape(shape)
    starts, goal, random = check_fit(detector, shape, per_cell), goal_of(detector), generator(seed)
    progress(0, 3)
    dataset, notes = _to_fit(dataset, test, random)
    boxes = Boxes.of(detector, dataset, shape, seed)
    before = None if detector.only_counts else Matched.of(detector, goal, boxes)
    held = np.zeros(len(boxes.row), bool) if test else _held_out(boxes, random)
    rows = held if held.any() else ~held
    judged, was = boxes.subset(rows), before and before.subset(rows)
    if test:
        judged = Boxes.of(detector, test, shape, seed)
        was = before and Matched.of(detector, goal, judged)

    def trial(starts: Sequence[Detector]) -> _Trial:
        # Each trial starts afresh, so that asking for an addition gives just what was offered.
        random = np.random.default_rng([seed, 1])
        seen = boxes.subset(~held), before and before.subset(~held)
        attempt = harmless_search(detector, starts, *seen, random)
        now = Matched.of(attempt.found.detector, goal, judged)
        gains = box_gains(was, now)
        loss = -float(np.average(np.minimum(gains, 0), weights=judged.weight))
        return _Trial(attempt, now, paired_gain(gains, judged.weight, judged.image, random), loss)

    moved = trial(starts)
    progress(1, 3)
    final, shown = moved.attempt, judged.in_view("training")
    if held.any():
        weight = boxes.weight.copy()
        weight[~held] *= final.emphasis
        start, near = [final.found.start], final.found.point
        final = harmless_search(
            detector, start, replace(boxes, weight=weight), before, random, near
        )
    progress(2, 3)
    addition = None
    if before and per_cell is None and (more := _per_cell_to_try(detector, moved)):
        added = trial(starting_detectors(detector, more))
        lead = _ADDITION_MARGIN if moved.gain.recommendation == "change" and not final.harms else -1
        better = added.gain.recommendation == "change" and added.gain.mean > moved.gain.mean + lead
        if better and not added.attempt.harms:
            totals = [
                d.lattice(skip_empty=True).total for d in (added.attempt.found.detector, detector)
            ]
            figures = added.matched.subset(shown).figures()
            addition = Addition(more, totals[0] / totals[1], figures, added.gain)
    progress(3, 3)

    def in_view(view: View) -> Comparison:
        return Comparison.of(was, moved.matched, judged.in_view(view))

    def grouped(by: Grouping) -> dict[str, Comparison]:
        groups = boxes.groups("training", by)
        return {name: Comparison.of(before, final.matched, rows) for name, rows in groups}

    rise = (moved.matched.covered * 1.0 - (was.covered if was else 0))[shown]
    return Fit(
        final.found.detector,
        *in_view("training"),
        refitted=final.matched.subset(held).subset(shown).figures() if held.any() else None,
        augmented=in_view("augmented") if _has_view(judged, "augmented") else None,
        inference=in_view("inference"),
        gain=moved.gain,
        coverage_gain=paired_gain(rise, np.ones(len(rise)), judged.image[shown], random),
        by_size=grouped("size"),
        by_class=grouped("class"),
        harms=final.harms,
        addition=addition,
        held_out_images=len(np.unique(judged.image)) if test or held.any() else 0,
        notes=notes,
        current=detector,
        inputs=boxes.inputs.subset(boxes.in_view("training")),
    )


def check_fit(detector: Detector, shape: ShapeLike | None, per_cell: int | None) -> list[Detector]:
    """The detectors to start from. It needs no dataset, so a hopeless fit can be refused early."""
    goal_of(detector)
    known(detector.resize, "resize")
    detector.lattice(shape, skip_empty=shape is None)
    return starting_detectors(detector, per_cell)


def _to_fit(
    dataset: Dataset, test: Dataset | None, random: np.random.Generator
) -> tuple[Dataset, tuple[str, ...]]:
    """The images to fit to, with a note on any that are left out."""
    for name, each in (("dataset", dataset), ("test dataset", test)):
        if each and not len(each.boxes):
            raise InputError(f"the {name} has no boxes.", "`anchorcli stats` shows what was read.")
    images, notes = np.unique(dataset.image), []
    if test:
        marks = set(test.marks())
        unseen = images[[mark not in marks for mark in dataset.marks()]]
        if not len(unseen):
            notes.append("Every image is a test image too, so the figures flatter the fit.")
        elif len(unseen) < len(images):
            shared, images = counted(len(images) - len(unseen), "image"), unseen
            notes.append(f"The fit left out {shared} that the test dataset also has.")
    boxes = np.bincount(dataset.image)[images].sum()
    enough = max(len(images) * _MOST_BOXES // boxes, _ENOUGH_IMAGES)
    if 2 * enough < len(images):
        notes.append(f"The fit used {enough:,} of the {len(images):,} images, chosen at random.")
        images = random.choice(images, enough, replace=False)
    if notes:
        dataset = dataset.subset(np.isin(np.arange(len(dataset.names)), images))
    return dataset, tuple(notes)


def _held_out(boxes: Boxes, random: np.random.Generator) -> Bools:
    """(M,) whether each appearance is of a random fifth of the images, with all of their draws."""
    images: Ints = np.unique(boxes.image[boxes.in_view("training")])
    return np.isin(boxes.image, random.permutation(images)[: len(images) // 5])


def _has_view(boxes: Boxes, view: View) -> bool:
    return view in boxes.views and len(boxes.in_view(view)) > 0


def _per_cell_to_try(detector: Detector, moved: _Trial) -> int | None:
    """A third more anchors per cell, if moving the current ones robs some boxes to serve others."""
    robs = moved.loss >= _NOTICEABLE_LOSS or moved.attempt.emphasis.max() > 1
    room = moved.gain.low is not None and moved.matched.covered.mean() < 1 - _ADDITION_MARGIN
    # SSD can only have an even number.
    more = 2 * -(-2 * max(detector.per_cell) // 3)
    return more if robs and room and more <= MAX_FITTED_PER_CELL else None
