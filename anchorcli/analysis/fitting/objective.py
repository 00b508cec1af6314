"""A smooth stand-in for the matcher, on a sample of the boxes, for the search to climb.

Candidates are (S, 2, A): the log widths and heights of A base anchors, in the recipe's unit.
"""

from typing import Literal, NamedTuple

import numpy as np
from msgspec.structs import replace

from anchorcli.analysis.fitting.form import log_sides
from anchorcli.analysis.fitting.sample import LevelView, draw_sample, level_view
from anchorcli.base.arrays import Floats
from anchorcli.base.errors import InputError, setting
from anchorcli.detector.model import Detector
from anchorcli.matching import Inputs, match_inputs, rule_of

COVERED_BONUS = 2
"""What it is worth to cover a box, where a perfect IoU is worth 1."""

_FREE_LEVELS_BONUS = 10
"""Its worth to the search where each level has its own sizes and ratios. They leave IoU to spare,
and cross-validation shows that spending some of it lowers the miss rate."""

_SOFTNESS = 0.02
"""The width of the ramp that stands in for the matcher's threshold."""
_NUDGE = 0.03
_NUDGES = np.exp(np.array([[1, -1, 0, 0], [0, 0, 1, -1]], np.float32) * _NUDGE)[:, :, None, None]
_STIFFNESS = 4
"""Of the penalty on anchors out of bounds: enough to hold them within a few percent."""
_LEAST_SIDE = 2
_LEAST_STRIDES, _MOST_STRIDES = 2, 7.5
"""An anchor's size in strides of its level. RetinaNet's own are 4 to 6.3."""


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
        "fit needs the detector's matching rule, and this one's is not known.",
        f"For a Darknet YOLO, add {setting('matching.kind', 'best-base')}. For most others, set "
        "matching.kind to iou, with matching.positive and matching.negative.",
        key="matching",
    )


class Objective:
    """The mean score of a sample of boxes, less a penalty on anchors that are out of bounds."""

    def __init__(
        self,
        detector: Detector,
        start: Detector,
        goal: Goal,
        inputs: Inputs,
        random: np.random.Generator,
    ) -> None:
        """`detector` is the user's, and `start` has as many anchors as the candidates will."""
        self.start, self.goal, count = start, goal, len(inputs.boxes)
        # On a grid, a spare anchor can always win a few boxes by luck of position.
        self.pull = 0.002 + 0.2 / count if goal.on_grid else 0.02 / count
        """The slope that draws each number toward its current value."""
        self._limited = start.recipe.limit_to_input
        self._inside = start.matching is not None and start.matching.discards == "crossing"
        self._level = np.array([k for k, level in enumerate(start.base_anchors) for _ in level])
        sample = draw_sample(inputs, random)
        self._size = len(sample.boxes)
        self._few = sample.subset(slice(None, None, self._size // 256))
        self._boxes = level_view(start, sample, self._inside, random)
        self._unit = unit = np.log(self._boxes.unit).mean(-1).take(self._level, 1, mode="clip")
        self._least = np.log(_LEAST_SIDE) - unit
        self._bounds = np.log(_size_bounds(detector, goal))[self._level].T - unit.mean(0)

    def drawn_boxes(self, like: Floats, count: int, random: np.random.Generator) -> Floats:
        """`count` candidates made of boxes of all sizes, ranked by area as the candidate `like`."""
        sides = np.log(self._boxes.side[:, 0])
        sides = sides[:, np.argsort(sides.sum(0))]
        rank = np.argsort(np.argsort((like + self._unit).sum(0), kind="stable"))
        quantile = (rank + random.random((count, len(rank)))) / len(rank)
        drawn: Floats = sides[:, (quantile * self._size).astype(int)].swapaxes(0, 1) - self._unit
        return drawn

    def score(self, candidates: Floats, boxes: int | None = None) -> Floats:
        """(S,) each candidate's value on the first `boxes` of the sample, or on all."""
        best = [self._each_anchor(one[None], slice(boxes)).max(1) for one in candidates]
        thin, outside = self._excess(candidates)
        penalty = (thin**2).sum((1, 2)) + (outside**2).sum(1)
        score: Floats = self._smooth(np.vstack(best)).mean(1) - _STIFFNESS / 2 * penalty
        return score

    def score_of(self, detector: Detector) -> float:
        """The value of a detector's own base anchors, on the whole sample."""
        return float(self.score(log_sides(detector.base_anchors)[None])[0])

    def positives(self, detector: Detector) -> float:
        """The anchors that pass the IoU threshold for a box; 0 for rules that cannot flood."""
        if (unforced := rule_of(detector).unforced()) is None:
            return 0
        return float(match_inputs(replace(detector, matching=unforced), self._few).positives.mean())

    def gradient(self, candidates: Floats, boxes: int, random: np.random.Generator) -> Floats:
        """(S, 2, A) the slope of each candidate's value, on `boxes` random boxes."""
        first = int(random.integers(self._size - boxes + 1))
        winner = self._each_anchor(candidates, slice(first, first + boxes)).argmax(1)
        # Only its best anchor matters to a box, so only that one is nudged: wider, narrower,
        # taller and shorter.
        count, _, anchors = candidates.shape
        flat = winner + anchors * np.arange(count)[:, None]
        sides = np.exp(candidates, dtype=np.float32).swapaxes(0, 1).reshape(2, 1, -1)[..., flat]
        seen = self._boxes.each(self._level[winner], np.arange(first, first + boxes))
        value = self._smooth(self._likeness(seen, sides * _NUDGES))
        sums = [
            np.bincount(flat.ravel(), change.ravel(), count * anchors)
            for change in value[::2] - value[1::2]
        ]
        slope = np.reshape(sums, (2, count, anchors)).swapaxes(0, 1) / (2 * _NUDGE * boxes)
        thin, outside = self._excess(candidates)
        gradient: Floats = slope + _STIFFNESS * (thin - outside[:, None] / 2)
        return gradient

    def _each_anchor(self, candidates: Floats, columns: slice) -> Floats:
        """(S, A, N) the goal's measure of every anchor on some of the boxes."""
        seen = self._boxes.across(self._level, columns)
        return self._likeness(seen, np.exp(candidates, dtype=np.float32).swapaxes(0, 1)[..., None])

    def _likeness(self, seen: LevelView, sides: Floats) -> Floats:
        sides = sides * seen.unit
        if self._limited:
            sides = np.minimum(sides, seen.frame)
        distance = seen.distance if self.goal.on_grid else None
        if self._inside:
            # An anchor has to move in from the edge to be kept. Its cell is then within a stride.
            inward = np.where(sides < seen.frame, sides / 2 - seen.room, np.inf)
            distance = np.maximum(seen.distance, inward)
        return self.goal.likeness(seen.side, sides, distance)

    def _smooth(self, measure: Floats) -> Floats:
        passes: Floats = (1 + np.tanh((measure - self.goal.threshold) / (2 * _SOFTNESS))) / 2
        if self.goal.measure == "fitness":
            return measure * passes
        return measure + self.goal.bonus * passes

    def _excess(self, candidates: Floats) -> tuple[Floats, Floats]:
        """How far each side is under its least, (S, 2, A), and each size out of bounds, (S, A)."""
        size = candidates.mean(1)
        return np.maximum(self._least - candidates, 0), size - size.clip(*self._bounds)


def _size_bounds(detector: Detector, goal: Goal) -> Floats:
    """(L, 2) the least and the most size, in pixels, of each level's anchors.

    A large anchor on a fine level always has a cell close by, so it wins on IoU, but it gives a
    box hundreds of positives. Only the coarsest level, which has none to pass boxes to, is free
    to grow. Where each level has sizes of its own, only the finest is free to shrink, so that
    the others stay in proportion to their strides. The current anchors are always in bounds.
    """
    levels = detector.lattice(skip_empty=True).levels
    bounds = np.tile([_LEAST_SIDE, np.inf], (len(levels), 1))
    if goal.on_grid:
        strides = np.array([level.stride for level in levels])
        sizes = [np.sqrt(np.prod(level.wh, 1)) for level in levels]
        least = np.minimum(_LEAST_STRIDES * strides, list(map(min, sizes)))
        most = np.maximum(_MOST_STRIDES * strides, list(map(max, sizes)))
        np.copyto(bounds[:, 1], most, where=strides < strides.max())
        if detector.recipe.sized_by_level:
            np.copyto(bounds[:, 0], least, where=strides > strides.min())
    return bounds
