"""The value that the search climbs: a smooth version of the matcher's result on a sample.

Candidates are (S, 2, A): the log widths and heights of A base anchors, in the recipe's unit.
"""

from math import log

import numpy as np
from msgspec.structs import replace

from anchorcli.analysis.fitting.form import anchor_levels, log_sides
from anchorcli.analysis.fitting.goal import HALVING_COST, Goal, support_cost
from anchorcli.analysis.fitting.sample import Sample
from anchorcli.base.arrays import Floats, Ints
from anchorcli.detector.faults import ORDINARY_OBJECT, find_faults
from anchorcli.detector.model import Detector
from anchorcli.matching import match_inputs, rule_of

_COVERED_WORTH = {"best_iou": 4, "fitness": 0.07, "concentric_iou": 0}
"""What covering a box is worth, where a perfect measure is worth 1. YOLOv5's fitness already
falls to 0 for a box that is not covered."""
_ENOUGH_SUPPORT = 9
"""The search also aims to give every box this many positives: with fewer, the loss neglects it."""
_SOFTNESS = 0.02
"""The width of the ramp that replaces the matcher's threshold."""
_NUDGE = 0.03
_NUDGES = np.exp(np.array([[1, -1, 0, 0], [0, 0, 1, -1]], np.float32) * _NUDGE)[:, :, None, None]
"""Factors that make an anchor wider, narrower, taller and shorter."""
_STIFFNESS = 4
"""The weight of the penalty on anchors out of bounds, which holds them within a few percent."""
_WIDEST_GAP = 1.9
"""In reaches, between two sizes. A little under the 2 that `check` allows leaves room to round."""
_LEAST_SIDE = 2
"""Pixels. The YOLO loaders drop a box that is no thicker than this."""
_LEAST_STRIDES, _MOST_STRIDES = 1, 7.5
"""An anchor's size in strides of its level. RetinaNet's own are 4 to 6.3."""


class Objective:
    """The boxes' mean score, less the cost of lost support and of anchors out of bounds."""

    def __init__(self, current: Detector, start: Detector, sample: Sample) -> None:
        """`start` has as many anchors as the candidates will."""
        self.current, self.start, self.sample, self.goal = current, start, sample, sample.goal
        count = sample.distinct
        # On a grid, a spare anchor can always win a few boxes by luck of position.
        self.pull = 0.002 + 0.2 / count if self.goal.on_grid else 0.02 / count
        """The slope that draws each number toward its current value."""
        self._level = anchor_levels(start)
        self._worth = _COVERED_WORTH[self.goal.measure] if self.goal.threshold else 0
        # Someone who asks for fewer anchors accepts fewer positives.
        self._support = sample.support * min(sum(start.per_cell) / sum(current.per_cell), 1)
        if self.goal.on_grid:
            self._support = np.maximum(self._support, _ENOUGH_SUPPORT)
        self._served = np.flatnonzero(self._support * self._worth > 0)
        self._unit = np.log(sample.view.unit).mean(-1).take(self._level, 1, mode="clip")
        self.bounds = Bounds(current, self.goal, self._level, self._unit)

    def drawn_boxes(self, like: Floats, count: int, random: np.random.Generator) -> Floats:
        """`count` candidates made of boxes of all sizes, ranked by area as the candidate `like`."""
        sides = np.log(self.sample.view.side[:, 0])
        sides = sides[:, np.argsort(sides.sum(0))]
        rank = np.argsort(np.argsort((like + self._unit).sum(0), kind="stable"))
        quantile = (rank + random.random((count, len(rank)))) / len(rank)
        picked = sides[:, (quantile * sides.shape[1]).astype(int)]
        drawn: Floats = picked.swapaxes(0, 1) - self._unit
        return drawn

    def score(self, candidates: Floats, boxes: int | None = None) -> Floats:
        """(S,) each candidate's value on the first `boxes` of the sample, or on all."""
        boxes = boxes or self.sample.size
        seen, served = self.sample.view.across(self._level, slice(boxes)), self._served
        served = served[served < boxes]
        score, weights = np.empty(len(candidates)), self.sample.weights
        for k, candidate in enumerate(candidates):
            sides = _sides(candidate[None])
            best = self.sample.measure(seen, sides)[0].max(0)
            support = self.sample.supports(sides, self._level, served)[0].sum(0)
            cost = self._worth * support_cost(self._support[served], support) @ weights[0, served]
            score[k] = (self._smooth(best, weights[:, :boxes]).sum() - cost) / boxes
        return score - self.bounds.penalty(candidates)[0]

    def score_of(self, detector: Detector, boxes: int | None = None) -> float:
        """The value of a detector's own base anchors."""
        return float(self.score(log_sides(detector.base_anchors)[None], boxes)[0])

    def positives(self, detector: Detector) -> float:
        """The anchors per box that pass the IoU threshold, or 0 for rules that limit them."""
        if (unforced := rule_of(detector).unforced()) is None:
            return 0
        found = match_inputs(replace(detector, matching=unforced), self.sample.few)
        return float(found.positives.mean())

    def gradient(self, candidates: Floats, boxes: int, random: np.random.Generator) -> Floats:
        """(S, 2, A) the slope of each candidate's value, on `boxes` random boxes."""
        sides, view = _sides(candidates), self.sample.view
        first = int(random.integers(self.sample.size - boxes + 1))
        seen = view.across(self._level, slice(first, first + boxes))
        winner = self.sample.measure(seen, sides).argmax(1)
        # Only its best anchor matters to a box's score, so only that one is nudged.
        count, _, anchors = candidates.shape
        flat = winner + anchors * np.arange(count)[:, None]
        seen = view.each(self._level[winner], np.arange(first, first + boxes))
        nudged = self.sample.measure(seen, sides.reshape(2, 1, -1)[..., flat] * _NUDGES)
        value = self._smooth(nudged, self.sample.weights[:, first : first + boxes])
        sums = [
            np.bincount(flat.ravel(), change.ravel(), count * anchors)
            for change in value[::2] - value[1::2]
        ]
        slope = np.reshape(sums, (2, count, anchors)).swapaxes(0, 1) / (2 * _NUDGE * boxes)
        gradient: Floats = slope + self.bounds.penalty(candidates)[1]
        if len(self._served):
            # Support does not depend on where a box lies, so fewer boxes give a steady slope.
            gradient += self._support_slope(sides, boxes // 8, random)
        return gradient

    def _support_slope(self, sides: Floats, boxes: int, random: np.random.Generator) -> Floats:
        columns = random.choice(self._served, boxes)
        nudged = (sides[:, None] * _NUDGES[..., None]).reshape(2, -1, *sides.shape[2:])
        each = self.sample.supports(nudged, self._level, columns).reshape(4, *sides.shape[1:3], -1)
        support = each.sum((0, 2)) / 4
        losing = support_cost(self._support[columns], support) > 0
        rate = losing * self.sample.weights[0, columns] / (support + 1)
        rate *= self._worth * HALVING_COST / log(2)
        slope: Floats = np.einsum("xsan,sn->sxa", each[::2] - each[1::2], rate)
        return slope * (len(self._served) / self.sample.size / (2 * _NUDGE * boxes))

    def _smooth(self, measure: Floats, weights: Floats) -> Floats:
        passes: Floats = (1 + np.tanh((measure - self.goal.threshold) / (2 * _SOFTNESS))) / 2
        if self.goal.measure == "fitness":
            measure = measure * passes
        score: Floats = weights[1] * measure + (self._worth * weights[0]) * passes
        return score


class Bounds:
    """The sizes that anchors may have, whatever the boxes would prefer."""

    def __init__(self, current: Detector, goal: Goal, level: Ints, unit: Floats) -> None:
        """`level`, (A,), is each anchor's, and `unit`, (2, A), the log pixels in its unit."""
        self._unit, self._least_side = unit.mean(0), np.log(_LEAST_SIDE) - unit
        self._sizes = np.log(_size_bounds(current, goal))[level].T - self._unit
        self._faults, self._side = _broken_rules(current), log(min(current.input.shape))
        reach = current.matching and current.matching.reach()
        self._reach = log(reach[0]) if reach and "unmatched-sizes" not in self._faults else None

    def pass_check(self, detector: Detector) -> bool:
        """Whether `check` finds nothing in `detector` that it does not find in the current one."""
        return _broken_rules(detector) <= self._faults

    def penalty(self, candidates: Floats) -> tuple[Floats, Floats]:
        """(S,) the penalty on anchors out of bounds, and (S, 2, A) the direction that lowers it."""
        size = candidates.mean(1)
        thin, outside = np.maximum(self._least_side - candidates, 0), size - size.clip(*self._sizes)
        squares = (thin**2).sum((1, 2)) + (outside**2).sum(1)
        if self._reach:
            rows, order = np.arange(len(size))[:, None], np.argsort(size + self._unit)
            gaps = self._gaps((size + self._unit)[rows, order], self._reach)
            outside[rows, order] -= np.diff(gaps)
            squares += (gaps**2).sum(1)
        return _STIFFNESS / 2 * squares, _STIFFNESS * (thin - outside[:, None] / 2)

    def _gaps(self, sizes: Floats, reach: float) -> Floats:
        """(S, A + 1) by how much the gaps around ascending log sizes are too wide for `check`.

        It wants an anchor within `reach` of every size up to the input's side, except beyond the
        smallest and the largest anchor, which only have to reach a quarter of that side.
        """
        quarter = np.full((len(sizes), 1), self._side + log(ORDINARY_OBJECT))
        gaps = np.diff(sizes, prepend=quarter - reach, append=quarter + reach)
        gaps[:, 1:-1] *= sizes[:, :-1] + reach < self._side
        excess: Floats = np.maximum(gaps - _WIDEST_GAP * reach, 0)
        return excess


def _sides(candidates: Floats) -> Floats:
    """(2, S, A, 1) widths and heights."""
    return np.exp(candidates, dtype=np.float32).swapaxes(0, 1)[..., None]


def _broken_rules(detector: Detector) -> set[str]:
    return {fault.rule for fault in find_faults(detector.lattice(skip_empty=True))}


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
