"""Anchors' figures under the real matcher, and whether a difference is more than noise."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from anchorcli.analysis.fitting.objective import COVERED_BONUS, Goal
from anchorcli.base.arrays import Floats, Ints
from anchorcli.detector.model import Detector
from anchorcli.matching import STATUSES, Inputs, match_inputs
from anchorcli.matching.batch import Batch, in_batches

Recommendation: TypeAlias = Literal["change", "keep", "too-little-data"]

LEAST_IMAGES = 20
"""Held-out images under which a bootstrap says little."""

LEAST_GAIN = 0.02
"""A rise in the mean score that is not worth a retraining, however firm it is: it stands
for two points of IoU or fitness, or for one of coverage."""

_RESAMPLES = 2000
_GROUPS = 500


@dataclass(frozen=True)
class Figures:
    """What a detector's matcher makes of some boxes. The first five are counts."""

    evaluated: int
    covered: int
    forced: int
    unmatched: int
    positives: int
    positives_per_box: float
    miss_rate: float
    """The share of boxes that no anchor passes the test for, whatever other boxes take."""
    mean_best_iou: float
    mean_concentric_iou: float | None
    """Under `best-base` matching only."""
    fitness: float | None
    """Under `side-ratio` matching only: YOLOv5's own figure."""


class Gain(NamedTuple):
    """The rise in the boxes' mean score, with its 95% interval if there are images enough."""

    mean: float
    low: float | None
    high: float | None

    @property
    def recommendation(self) -> Recommendation:
        """What the gain says to do."""
        if self.low is None:
            return "too-little-data"
        return "change" if self.low > 0 and self.mean >= LEAST_GAIN else "keep"


def measured(detector: Detector, goal: Goal, inputs: Inputs) -> tuple[Figures, Floats]:
    """A detector's figures, and each box's (M,) score."""

    def by_shape(batch: Batch) -> Floats:
        boxes = np.stack([batch.width, batch.height])[..., None]
        best: Floats = goal.likeness(boxes, np.stack(np.broadcast_arrays(*batch.sizes()))).max(1)
        return best

    tally = match_inputs(detector, inputs)
    best = tally.best_iou if goal.on_grid else np.hstack(in_batches(by_shape, detector, inputs))
    crowded_out = tally.reason == "crowded-out"
    if goal.measure == "fitness":
        score = best * (best > goal.threshold)
    else:
        score = best + COVERED_BONUS * tally.covered
    covered, forced, unmatched = np.bincount(tally.status_code, minlength=len(STATUSES)).tolist()
    figures = Figures(
        evaluated=len(best),
        covered=covered,
        forced=forced,
        unmatched=unmatched,
        positives=int(tally.positives.sum()),
        positives_per_box=float(tally.positives.mean()),
        miss_rate=float(np.mean(~tally.covered & ~crowded_out)),
        mean_best_iou=float(tally.best_iou.mean()),
        mean_concentric_iou=float(best.mean()) if goal.measure == "concentric_iou" else None,
        fitness=float(score.mean()) if goal.measure == "fitness" else None,
    )
    return figures, score


def paired_gain(rise: Floats, image: Ints, random: np.random.Generator) -> Gain:
    """The mean of each box's `rise` in score, bootstrapped over their images, numbered from 0.

    Boxes of one image resemble each other, so they are drawn together.
    """
    if image.max() + 1 < LEAST_IMAGES:
        return Gain(float(rise.mean()), None, None)
    # Groups of images are as independent as images are, and bound the work.
    group = image % _GROUPS
    sums, counts = np.bincount(group, rise), np.bincount(group)
    drawn = random.integers(len(sums), size=(_RESAMPLES, len(sums)))
    low, high = np.quantile(sums[drawn].sum(1) / counts[drawn].sum(1), [0.025, 0.975]).tolist()
    return Gain(float(rise.mean()), low, high)
