"""Groups of boxes that fitted anchors would serve much worse, and a search that spares them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple, Self, TypeAlias

import numpy as np

from anchorcli.analysis.fitting.boxes import Boxes, Grouping, View
from anchorcli.analysis.fitting.goal import goal_of
from anchorcli.analysis.fitting.objective import Objective
from anchorcli.analysis.fitting.sample import Sample
from anchorcli.analysis.fitting.search import Solution, most_promising, search
from anchorcli.analysis.fitting.verdict import LEAST_GAIN, Figures, Matched, box_gains, support
from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.text import percent
from anchorcli.detector.model import Detector

Loss: TypeAlias = Literal["coverage", "positives", "level"]

_GROUP_BOXES, _GROUP_SHARE = 20, 0.005
"""A group is protected if it has this many boxes, and this share of the dataset's. In a smaller
one, two boxes would decide, or a handful of wrong labels would veto every change."""
_WELL_SERVED = 0.6
"""The positives of a group are protected if this share of it is covered. Below that, many are
forced ones, whose loss says little."""
_GROUP_DROP, _OVERALL_DROP = 0.08, 0.01
"""The fall in coverage that harms a group, and the dataset as a whole. Both are judgments."""
_LEAST_POSITIVES, _LEAST_SUPPORT = 0.55, 0.5
"""The shares of its positives and of its support that a well-served group has to keep. Faces that
went from 31 positives to 12 lost 5 points of AP in a training run."""
_REPAIRS, _EMPHASIS = 5, 2.5
"""Each repair multiplies the weight of the harmed boxes, so that they can come to outweigh a
hundred times as many others."""


class Harm(NamedTuple):
    """A group of boxes that fitted anchors serve much worse than the current ones."""

    view: View
    by: Grouping | None
    group: str | None
    """A size range or a class. None, like `by`, for all the boxes together."""
    loses: Loss
    before: Figures
    after: Figures

    def __str__(self) -> str:
        return f"{self.clause[0].upper()}{self.clause[1:]}."

    @property
    def clause(self) -> str:
        """What the boxes lose, in words."""
        was, now = self.before, self.after
        boxes = {"size": f"boxes of {self.group} px", "class": f"boxes of class {self.group}"}
        views = {"training": "", "augmented": " under augmentation", "inference": " at inference"}
        if self.loses == "coverage":
            change = f"{percent(was.share)} covered to {percent(now.share)}"
        elif self.loses == "positives":
            change = f"{was.positives_per_box:.1f} positives each to {now.positives_per_box:.1f}"
        else:
            change = (
                f"{was.positives_per_box:.1f} positives at a mean stride of {was.mean_stride:.0f} "
                f"to {now.positives_per_box:.1f} at {now.mean_stride:.0f}"
            )
        whose = boxes[self.by] if self.by else "the boxes as a whole"
        return f"{whose} go from {change}{views[self.view]}"


class Effect(NamedTuple):
    """What fitted anchors do to the boxes that they were fitted to."""

    detector: Detector
    matched: Matched
    gain: float
    harms: list[tuple[Harm, Ints]]
    """Each with the positions of its boxes."""

    @classmethod
    def of(cls, detector: Detector, boxes: Boxes, before: Matched | None) -> Self:
        """`before` is the current anchors on `boxes`."""
        after = Matched.of(detector, goal_of(detector), boxes)
        gain = float(np.average(box_gains(before, after), weights=boxes.weight))
        return cls(detector, after, gain, list(_find_harms(before, after, boxes)) if before else [])


def harmless_search(
    current: Detector,
    starts: Sequence[Detector],
    boxes: Boxes,
    before: Matched | None,
    random: np.random.Generator,
    near: Floats | None = None,
    weight: Floats | None = None,
) -> tuple[Solution, Effect, Floats]:
    """Search, and while the result harms a group, search again with more weight on that group.

    The boxes' final weights are returned too. `near` and `weight` resume from an earlier search.
    """
    goal, weighted = goal_of(current), boxes if weight is None else replace(boxes, weight=weight)
    for repairs in range(_REPAIRS + 1):
        sample = Sample(current, starts[0], goal, weighted, random)
        objective = most_promising([Objective(current, each, sample) for each in starts], random)
        found = search(objective, random, near, rounds=2 if repairs else 1)
        effect = Effect.of(found.detector, boxes, before)
        # A gain that is far too small to recommend would only shrink, so it gets no repair.
        if not (before and effect.harms) or effect.gain < LEAST_GAIN / 2:
            break
        harmed = np.zeros(len(boxes.row), bool)
        harmed[np.hstack([rows for _, rows in effect.harms])] = True
        emphasis = np.where(harmed & before.covered, _EMPHASIS, 1)
        weighted = replace(boxes, weight=weighted.weight * emphasis)
        starts, near = [found.start], found.point
    return found, effect, weighted.weight


def _find_harms(before: Matched, after: Matched, boxes: Boxes) -> Iterator[tuple[Harm, Ints]]:
    """Each harm in each view, with the positions of its boxes."""
    had, has = support(before, after)
    was, now = before.covered, after.covered
    for view, groups in boxes.all_groups.items():
        least = max(_GROUP_BOXES, _GROUP_SHARE * groups[0].boxes)
        for by, name, rows, count in groups:
            if count < least:
                continue
            covered, drop = was[rows].mean(), _GROUP_DROP if by else _OVERALL_DROP
            # Losing positives was measured to hurt only under an IoU threshold.
            served = covered >= _WELL_SERVED and before.goal.by_iou_threshold
            kept_positives = after.positives[rows].sum() / max(before.positives[rows].sum(), 1)
            losses: dict[Loss, bool] = {
                "coverage": was[rows].sum() - now[rows].sum() >= drop * len(rows),
                "positives": served and kept_positives <= _LEAST_POSITIVES,
                "level": served and has[rows].sum() <= _LEAST_SUPPORT * had[rows].sum(),
            }
            if loses := next(filter(losses.get, losses), None):
                figures = (each.subset(rows).figures() for each in (before, after))
                yield Harm(view, by, name, loses, *figures), rows
