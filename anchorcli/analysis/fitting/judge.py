"""The one judge of other anchors, whether `fit` found them or `what_if` tries them."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from anchorcli.analysis.fitting.boxes import Boxes
from anchorcli.analysis.fitting.goal import goal_of
from anchorcli.analysis.fitting.harm import Effect, Harm
from anchorcli.analysis.fitting.verdict import (
    LEAST_GAIN,
    Figures,
    Gain,
    Matched,
    box_gains,
    paired_gain,
)
from anchorcli.analysis.limits import Autoanchor, autoanchor
from anchorcli.analysis.remedies import WORTHWHILE, Recommendation
from anchorcli.base.arrays import Bools, Ints
from anchorcli.base.errors import InputError
from anchorcli.base.results import Result
from anchorcli.base.shapes import ShapeLike
from anchorcli.base.text import counted
from anchorcli.datasets.dataset import Dataset
from anchorcli.detector.model import Detector
from anchorcli.training.sampling import generator, sample_images

_MOST_BOXES, _ENOUGH_IMAGES = 16_000, 500
"""A dataset with twice as many of both is cut down to this many, to bound the time. That is twice
the boxes that a search draws, and it leaves a hundred images to hold out."""
_RISK = 0.25
"""The gain that moving anchors must bring, as a share of what they cover now. In our training
runs, a move cost well-served boxes some accuracy even where they kept their support."""


@dataclass(frozen=True, eq=False)
class Judgment(Result):
    """Whether other anchors are worth changing to, and on what grounds.

    Figures are on the held-out images and in `coverage`'s training view, unless they say otherwise.
    """

    detector: Detector
    """The detector with the other anchors."""
    before: Figures | None
    """The current anchors, or None if the detector only says how many it has."""
    after: Figures
    """The other anchors. If they were fitted, these are the ones that never saw these images."""
    gain: Gain
    """Coverage gained less the cost of lost positives, with each class weighted equally."""
    overall_gain: float
    """The same for `detector`, on all the images."""
    needed_gain: float
    """The `overall_gain` from which a change is recommended."""
    coverage_gain: Gain
    """The rise in the share of boxes that are covered."""
    lost_positives: float
    """The share of their positives that the boxes which are covered now would lose."""
    harms: tuple[Harm, ...]
    """The groups of boxes that `detector` would serve much worse."""
    held_out_images: int
    """Those with a box. With none, the figures are on the images that were fitted to."""
    autoanchor: Autoanchor | None
    """What YOLOv5's check finds in the current anchors, if training makes that check."""
    mends_autoanchor: bool
    """Whether training would replace the current anchors, and would keep the other ones."""

    @property
    def worse(self) -> bool:
        """Whether the other anchors harm a group of boxes, or clearly lose overall.

        They are never worse than anchors that training would not keep.
        """
        mean, _, high = self.gain
        loses = high is not None and high < 0 and mean < -WORTHWHILE
        return (bool(self.harms) or loses) and not self.mends_autoanchor

    @property
    def recommendation(self) -> Recommendation:
        """`change` if the gain is firm and large enough, and no group of boxes is harmed."""
        if self.mends_autoanchor:
            return "change"
        by_gain = self.gain.recommendation
        enough = self.overall_gain >= self.needed_gain and not self.worse
        return "keep" if by_gain == "change" and not enough else by_gain

    def summary(self) -> str:
        return f"{self.recommendation}, {self.after.summary()}"


class Judge:
    """A dataset under the current anchors, with some of its images set aside to judge on."""

    def __init__(
        self,
        current: Detector,
        dataset: Dataset,
        test: Dataset | None,
        shape: ShapeLike | None,
        seed: int,
    ) -> None:
        self.current, self.goal, self.seed = current, goal_of(current), seed
        self._check = partial(autoanchor, dataset=dataset, shape=shape)
        dataset, self.notes = _to_fit(dataset, test, seed)
        self.boxes = boxes = Boxes.of(current, dataset, shape, seed)
        before = None if current.only_counts else Matched.of(current, self.goal, boxes)
        self.before = before
        self.held = held = np.zeros(len(boxes.row), bool) if test else _held_out(boxes, seed)
        if test:
            self.judged = Boxes.of(current, test, shape, seed)
            self.was = Matched.of(current, self.goal, self.judged) if before else None
        else:
            rows = held if held.any() else ~held
            self.judged, self.was = boxes.subset(rows), before.subset(rows) if before else None
        self.held_out_images = len(np.unique(self.judged.image)) if test or held.any() else 0
        self.autoanchor = self._check(current)
        self.replaced = bool(self.autoanchor and self.autoanchor.replaces)
        """Whether keeping the current anchors is not a choice."""

    @property
    def covered(self) -> float:
        """The share of the boxes that the current anchors cover, weighted as the gain is."""
        before = self.before
        return float(np.average(before.covered, weights=self.boxes.weight)) if before else 0

    def effect(self, detector: Detector) -> Effect:
        """What `detector` does to all the images that are fitted to."""
        return Effect.of(detector, self.boxes, self.before)

    def tested(self, detector: Detector) -> Matched:
        """What it does to the images that it is judged on."""
        return Matched.of(detector, self.goal, self.judged)

    def gain(self, now: Matched) -> Gain:
        """The gain on the images that it is judged on."""
        random = np.random.default_rng([self.seed, 3])
        return paired_gain(box_gains(self.was, now), self.judged.weight, self.judged.image, random)

    def verdict(self, effect: Effect, now: Matched | None = None) -> Judgment:
        """The verdict on the anchors that have this `effect`.

        If they were fitted to the held-out images too, `now` tests anchors that were not.
        """
        detector, judged, was = effect.detector, self.judged, self.was
        now, shown = now or self.tested(detector), judged.in_view("training")
        rise = (now.covered * 1.0 - (was.covered if was else 0))[shown]
        random = np.random.default_rng([self.seed, 4])
        checked = self._check(detector) if self.replaced else None
        return Judgment(
            detector=detector,
            before=was.subset(shown).figures() if was else None,
            after=now.subset(shown).figures(),
            gain=self.gain(now),
            overall_gain=effect.gain,
            needed_gain=self.needed_gain,
            coverage_gain=paired_gain(rise, np.ones(len(rise)), judged.image[shown], random),
            lost_positives=self._lost_positives(effect.matched),
            harms=tuple(harm for harm, _ in effect.harms),
            held_out_images=self.held_out_images,
            autoanchor=self.autoanchor,
            mends_autoanchor=checked is not None and not checked.replaces,
        )

    @property
    def needed_gain(self) -> float:
        """The gain from which it is worth moving the anchors."""
        return max(_RISK * self.covered if self.goal.by_iou_threshold else 0, LEAST_GAIN)

    def _lost_positives(self, after: Matched) -> float:
        if not self.before or not self.before.covered.any():
            return 0
        had, has = (each.positives[self.before.covered].sum() for each in (self.before, after))
        return max(1 - float(has / had), 0)


def _to_fit(dataset: Dataset, test: Dataset | None, seed: int) -> tuple[Dataset, tuple[str, ...]]:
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
            dataset = dataset.subset(np.isin(np.arange(len(dataset.names)), images))
    if len(dataset.boxes) > 2 * _MOST_BOXES and len(images) > 2 * _ENOUGH_IMAGES:
        dataset = sample_images(dataset, _MOST_BOXES, seed=seed, least_images=_ENOUGH_IMAGES)
        used = f"{len(dataset.names):,} of the {len(images):,} images"
        notes.append(f"The fit used {used}, chosen at random.")
    return dataset, tuple(notes)


def _held_out(boxes: Boxes, seed: int) -> Bools:
    """(M,) whether each appearance is of a random fifth of the images, with all of their draws."""
    images: Ints = np.unique(boxes.image[boxes.in_view("training")])
    return np.isin(boxes.image, generator(seed).permutation(images)[: len(images) // 5])
