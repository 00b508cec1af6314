"""What the real matcher makes of a fit's boxes, and whether a gain is more than noise."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self, TypeAlias

import numpy as np

from anchorcli.analysis.fitting.boxes import Boxes
from anchorcli.analysis.fitting.goal import Goal, support_cost
from anchorcli.base.arrays import Bools, Floats, Ints
from anchorcli.base.results import Result
from anchorcli.detector.model import Detector
from anchorcli.matching import REASONS, rule_of
from anchorcli.matching.batch import Batch, in_batches

Recommendation: TypeAlias = Literal["change", "keep", "too-little-data"]

LEAST_IMAGES = 20
"""With fewer held-out images than this, a bootstrap says little."""
LEAST_GAIN = 0.05
"""Five points of coverage, which were worth about one point of AP in our training runs."""

_RESAMPLES = 2000
_GROUPS = 500


@dataclass(frozen=True)
class Figures(Result):
    """What a detector's matcher makes of some boxes. The first five fields are counts."""

    evaluated: int
    covered: int
    forced: int
    unmatched: int
    positives: int
    positives_per_box: float
    miss_rate: float
    """The share of boxes for which no anchor passes the test. A crowded-out box is not counted."""
    mean_best_iou: float
    mean_concentric_iou: float | None
    """Under `best-base` matching only."""
    fitness: float | None
    """Under `side-ratio` matching only: YOLOv5's own figure."""
    mean_stride: float | None
    """The mean stride of the positives, or None if there are none."""

    @property
    def share(self) -> float:
        """The share of the boxes that are covered."""
        return self.covered / self.evaluated

    def summary(self) -> str:
        return f"{self.covered:,} of {self.evaluated:,} covered"


class Comparison(NamedTuple):
    """The same boxes under the current anchors, if there are any, and under fitted ones."""

    before: Figures | None
    after: Figures

    @classmethod
    def of(cls, before: "Matched | None", after: "Matched", rows: Ints) -> Self:
        """The figures of the boxes at `rows`."""
        return cls(before.subset(rows).figures() if before else None, after.subset(rows).figures())


class Gain(NamedTuple):
    """A mean over the boxes, with its 95% interval if there are enough images."""

    mean: float
    low: float | None
    high: float | None

    @property
    def recommendation(self) -> Recommendation:
        """What this gain alone says to do."""
        if self.low is None:
            return "too-little-data"
        return "change" if self.low > 0 and self.mean >= LEAST_GAIN else "keep"


@dataclass(frozen=True, eq=False)
class Matched:
    """The outcome of each of M boxes under one detector."""

    goal: Goal
    strides: Floats
    """(L,)."""
    covered: Bools
    passes: Bools
    """Whether an anchor passes the test, even if another box takes it."""
    best_iou: Floats
    measure: Floats
    """The goal's measure with the best anchor."""
    positives: Floats
    """(L, M) on each level."""

    @classmethod
    def of(cls, detector: Detector, goal: Goal, boxes: Boxes) -> Self:
        """Run the detector's matcher."""
        rule = rule_of(detector)

        def run(batch: Batch) -> tuple[Ints, Floats, Floats, Floats]:
            found = rule.assign(batch, listed=False)
            measure = found.best_iou
            if not goal.on_grid:
                sides = np.stack([batch.width, batch.height])[..., None]
                measure = goal.compare(sides, np.stack(np.broadcast_arrays(*batch.sizes()))).max(1)
            by_level = np.add.reduceat(found.usage, batch.lattices.level_starts, 1, np.float64)
            return found.reason_code, found.best_iou, measure, by_level.T

        parts = zip(*in_batches(run, detector, boxes.inputs), strict=True)
        reason, best_iou, measure, positives = map(np.hstack, parts)
        passes, kept = (reason < 0) | (reason == REASONS.index("crowded-out")), ~boxes.dropped
        strides = np.array(detector.grid.strides, float)
        return cls(goal, strides, kept & (reason < 0), passes, best_iou, measure, kept * positives)

    def subset(self, rows: Ints | Bools) -> Self:
        """The outcomes of some of the boxes."""
        keys = ("covered", "passes", "best_iou", "measure", "positives")
        return replace(self, **{key: getattr(self, key)[..., rows] for key in keys})

    def figures(self) -> Figures:
        """The sums and means over all of these boxes."""
        count, covered, kind = len(self.measure), self.covered, self.goal.measure
        each, by_level = self.positives.sum(0), self.positives.sum(1)
        positives, unmatched = int(each.sum()), int(np.count_nonzero(each == 0))
        fitness = self.measure * (self.measure > self.goal.threshold)
        return Figures(
            evaluated=count,
            covered=int(covered.sum()),
            forced=count - int(covered.sum()) - unmatched,
            unmatched=unmatched,
            positives=positives,
            positives_per_box=positives / count,
            miss_rate=float(np.mean(~self.passes)),
            mean_best_iou=float(self.best_iou.mean()),
            mean_concentric_iou=float(self.measure.mean()) if kind == "concentric_iou" else None,
            fitness=float(fitness.mean()) if kind == "fitness" else None,
            mean_stride=float(self.strides @ by_level / positives) if positives else None,
        )


def support(before: Matched, after: Matched) -> tuple[Floats, Floats]:
    """Each box's support before and after. It is 0 for a box that was not covered before."""
    credit = before.goal.level_credit(before.positives, before.strides) * before.covered
    return (credit * before.positives).sum(0), (credit * after.positives).sum(0)


def box_gains(before: Matched | None, after: Matched) -> Floats:
    """(M,) 1 for a box that becomes covered, -1 for the reverse, or else minus the cost to it."""
    if before is None:
        return after.covered.astype(float)
    cost = np.minimum(support_cost(*support(before, after)), 1)
    gains: Floats = after.covered * (1 - cost) - before.covered
    return gains


def paired_gain(rise: Floats, weight: Floats, image: Ints, random: np.random.Generator) -> Gain:
    """The weighted mean of each box's `rise`, with an interval from a bootstrap over the images.

    Boxes of one image resemble each other, so they are resampled together.
    """
    mean = float(rise @ weight / max(weight.sum(), 1e-300))
    images, image = np.unique(image, return_inverse=True)
    if len(images) < LEAST_IMAGES:
        return Gain(mean, None, None)
    # Groups of images are as independent as images are, and they bound the work.
    sums, totals = (np.bincount(image % _GROUPS, each) for each in (rise * weight, weight))
    drawn = random.integers(len(sums), size=(_RESAMPLES, len(sums)))
    means = sums[drawn].sum(1) / np.maximum(totals[drawn].sum(1), 1e-300)
    low, high = np.quantile(means, [0.025, 0.975]).tolist()
    return Gain(mean, low, high)
