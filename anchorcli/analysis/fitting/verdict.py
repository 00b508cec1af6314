"""What the real matcher makes of a fit's boxes, and whether a gain is more than noise."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from anchorcli.analysis.counts import Counts, count_all
from anchorcli.analysis.fitting.boxes import Boxes
from anchorcli.analysis.fitting.goal import Goal, support_cost
from anchorcli.analysis.remedies import Recommendation
from anchorcli.base.arrays import Bools, Floats, Ints
from anchorcli.detector.model import Detector
from anchorcli.matching import REASONS
from anchorcli.matching.batch import Batch
from anchorcli.matching.match import run_rule
from anchorcli.matching.rule import Assignment, Outcomes

LEAST_IMAGES = 20
"""With fewer held-out images than this, a bootstrap says little."""
LEAST_GAIN = 0.05
"""Five points of coverage, which were worth about one point of AP in our training runs."""

_RESAMPLES, _GROUPS = 2000, 500
"""The bootstrap's draws, and the most groups of images that it draws from. They bound its time."""
_PER_BOX = ("best_iou", "best_anchor", "positives", "reason_code", "passes", "measure", "by_level")


@dataclass(frozen=True)
class Figures(Counts):
    """What became of some boxes, with the measures that only a fit needs."""

    positives_per_box: float
    miss_rate: float
    """The share of boxes for which no anchor passes the test. A crowded-out box is not counted."""
    mean_concentric_iou: float | None
    """Under `best-base` matching only."""
    fitness: float | None
    """Under `side-ratio` matching only: YOLOv5's own figure."""
    mean_stride: float | None
    """The mean stride of the positives, or None if there are none."""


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
class Matched(Outcomes):
    """The outcome of each of M boxes under one detector, with what a fit needs to compare two."""

    goal: Goal
    strides: Floats
    """(L,)."""
    passes: Bools
    """Whether an anchor passes the test, even if another box takes it."""
    measure: Floats
    """The goal's measure with the best anchor."""
    by_level: Floats
    """(L, M) the positives on each level."""

    @classmethod
    def of(cls, detector: Detector, goal: Goal, boxes: Boxes) -> Self:
        """Run the detector's matcher."""

        def measured(batch: Batch, found: Assignment) -> tuple[Floats, Floats]:
            measure = found.best_iou
            if not goal.on_grid:
                sides = np.stack([batch.width, batch.height])[..., None]
                measure = goal.compare(sides, np.stack(np.broadcast_arrays(*batch.sizes()))).max(1)
            by_level = np.add.reduceat(found.usage, batch.lattices.level_starts, 1, np.float64)
            return measure, by_level.T

        outcomes, parts = run_rule(detector, boxes.inputs, measured, listed=False)
        measure, by_level = map(np.hstack, zip(*parts, strict=True))
        return cls(
            **vars(outcomes.dropping(boxes.dropped)),
            goal=goal,
            strides=np.array(detector.grid.strides, float),
            passes=outcomes.covered | (outcomes.reason_code == REASONS.index("crowded-out")),
            measure=measure,
            by_level=by_level * (boxes.dropped < 0),
        )

    @cached_property
    def credit(self) -> Floats:
        """(L, M) what a positive on each level adds to the support of a box that is covered."""
        return self.goal.level_credit(self.by_level, self.strides) * self.covered

    def subset(self, rows: Ints | Bools) -> Self:
        """The outcomes of some of the boxes."""
        return replace(self, **{key: getattr(self, key)[..., rows] for key in _PER_BOX})

    def figures(self) -> Figures:
        """The sums and means over all of these boxes."""
        counts, kind = count_all(self), self.goal.measure
        positives, by_level = counts.positives, self.by_level.sum(1)
        fitness = self.measure * (self.measure > self.goal.threshold)
        return Figures(
            **vars(counts),
            positives_per_box=positives / counts.evaluated,
            miss_rate=float(np.mean(~self.passes)),
            mean_concentric_iou=float(self.measure.mean()) if kind == "concentric_iou" else None,
            fitness=float(fitness.mean()) if kind == "fitness" else None,
            mean_stride=float(self.strides @ by_level / positives) if positives else None,
        )


def support(before: Matched, after: Matched) -> tuple[Floats, Floats]:
    """Each box's support before and after. It is 0 for a box that was not covered before."""
    had, has = (np.einsum("lm,lm->m", before.credit, each.by_level) for each in (before, after))
    return had, has


def box_gains(before: Matched | None, after: Matched) -> Floats:
    """(M,) 1 for a box that becomes covered, -1 for the reverse, or else minus the cost to it."""
    if before is None:
        return after.covered.astype(float)
    # Losing support was measured to hurt only under an IoU threshold.
    cost = np.minimum(support_cost(*support(before, after)), 1) * before.goal.by_iou_threshold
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
