"""What a fit aims for: covered boxes, without taking positives from those that have them.

A box's *support* is its number of positives, where one on a coarser level than the box's current
positives counts for less: half at twice the stride. In our training runs, accuracy fell wherever
support did, even though the boxes stayed covered.
"""

import numpy as np

from anchorcli.base.arrays import Floats
from anchorcli.base.errors import InputError, setting
from anchorcli.detector.model import Detector
from anchorcli.matching import rule_of
from anchorcli.matching.rule import Measure

HALVING_COST = 1 / 3
"""What halving a box's support costs, where covering a box is worth 1. A box with an eighth of
its support then counts as lost."""
_FREE_LOSS = 0.8
"""A box can fall to this share of its support at no cost, since any move shifts a few positives."""


class Goal(Measure):
    """What a fit makes of the matcher's measure."""

    @property
    def on_grid(self) -> bool:
        """Whether the matcher looks at where an anchor lies, and not only at its shape."""
        return self.measure == "best_iou"

    @property
    def by_iou_threshold(self) -> bool:
        """Whether this is the rule under which we have measured accuracy."""
        return self.on_grid and self.threshold > 0

    def compare(self, box: Floats, anchor: Floats, distance: Floats | None = None) -> Floats:
        """The measure of boxes against anchors, given (2, ...) widths and heights that broadcast.

        `distance` is how far apart their centers are on each axis. By default they coincide.
        """
        shared = np.minimum(box, anchor)
        if self.measure == "fitness":
            shared /= np.maximum(box, anchor)
            worse: Floats = np.minimum(shared[0], shared[1])
            return worse
        if distance is not None:
            np.minimum(shared, (box / 2 - distance) + anchor / 2, out=shared)
            np.maximum(shared, 0, out=shared)
        area: Floats = shared[0] * shared[1]
        area /= box[0] * box[1] + anchor[0] * anchor[1] - area
        return area

    def level_credit(self, positives: Floats, strides: Floats) -> Floats:
        """(L, N) what a positive on each level adds to the support of N boxes.

        `positives` is (L, N), under the current anchors. Levels differ only under an IoU threshold.
        The other rules spread a box over the levels by design, and we have not measured them.
        """
        total = positives.sum(0)
        stride = np.exp(np.log(strides) @ positives / np.maximum(total, 1e-9))
        counts = (total > 0) & self.by_iou_threshold
        return np.where(counts, np.minimum(stride / strides[:, None], 1), 1)


def support_cost(before: Floats, after: Floats) -> Floats:
    """What it costs each box to go from one support to another. A rise earns nothing."""
    # Adding 1 keeps the luck of a box's position from mattering where positives are few.
    halvings: Floats = np.log2(_FREE_LOSS * (before + 1) / (after + 1))
    return HALVING_COST * np.maximum(halvings, 0)


def goal_of(detector: Detector) -> Goal:
    """The goal for a detector. Refuses one that has no sizes or no known matching rule."""
    if not detector.recipe.has_sizes and not detector.only_counts:
        raise InputError(
            "this detector has cell centers only, so there are no sizes to fit.",
            "`anchorcli coverage --what-if` scores other strides and input sizes.",
        )
    if goal := rule_of(detector).goal:
        return Goal(*goal)
    raise InputError(
        "fit needs the detector's matching rule, and this one's is not known.",
        f"For a Darknet YOLO, add {setting('matching.kind', 'best-base')}. For most others, set "
        "matching.kind to iou, with matching.positive and matching.negative.",
        key="matching",
    )
