"""What a fit raises under each kind of matching, and how it is measured on one box."""

from typing import Literal, NamedTuple

import numpy as np

from anchorcli.base.arrays import Floats
from anchorcli.base.errors import InputError
from anchorcli.detector.model import Detector
from anchorcli.matching import rule_of

COVERED_BONUS = 2
"""What it is worth to cover a box, where a perfect IoU is worth 1."""

_FREE_LEVELS_BONUS = 10
"""Its worth to the search where each level has its own sizes and ratios. They leave IoU to spare,
and cross-validation shows that spending some of it lowers the miss rate."""


class Goal(NamedTuple):
    """A box scores its best anchor's `measure`, plus `bonus` if that passes `threshold`."""

    measure: Literal["best_iou", "concentric_iou", "fitness"]
    threshold: float = 0
    bonus: float = 0

    @property
    def on_grid(self) -> bool:
        """Whether the matcher looks at where an anchor lies, and not only at its shape."""
        return self.measure == "best_iou"

    def likeness(self, box: Floats, anchor: Floats, distance: Floats | None = None) -> Floats:
        """The measure of boxes against anchors, given (2, ...) widths and heights that broadcast.

        `distance`, likewise, is how far apart their centers are.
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


def goal_of(detector: Detector) -> Goal:
    """The goal for a detector, which has to have sizes and a known matcher."""
    if not detector.recipe.has_sizes and not detector.only_counts:
        raise InputError(
            "this detector has cell centers only, so there are no sizes to fit.",
            "`anchorcli coverage --what-if` scores other strides and inputs.",
        )
    if goal := rule_of(detector).goal:
        bonus = _FREE_LEVELS_BONUS if detector.recipe.has_free_levels else COVERED_BONUS
        return Goal(*goal, bonus if goal.threshold else 0)
    raise InputError(
        "this detector's matching is not known, and fit optimizes for it.",
        "Name one: --set matching.kind=best-base for a Darknet YOLO, or --set matching.kind=iou "
        "--set matching.positive=0.5 --set matching.negative=0.4.",
        key="matching",
    )
