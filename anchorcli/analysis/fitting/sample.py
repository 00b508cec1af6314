"""The boxes that a search sees: a sample of fixed size, as each level of the grid sees it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from anchorcli.analysis.fitting.boxes import Boxes
from anchorcli.analysis.fitting.form import anchor_levels, log_sides
from anchorcli.analysis.fitting.goal import Goal
from anchorcli.base.arithmetic import Numbers
from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.boxes import from_xyxy, to_xyxy
from anchorcli.base.limits import MAX_COORDINATE
from anchorcli.detector.lattice import unit_pixels
from anchorcli.detector.model import Detector
from anchorcli.matching import Inputs
from anchorcli.matching.batch import Batch
from anchorcli.matching.windows import BasePairs, BoxAxis

_SIZE = 8192
_BLUR = 0.35
"""The noise in log size that smooths a single box. It falls with the cube root of their number."""
_RAMP = 0.1
"""The range of the measure over which an anchor comes to count as a source of positives."""


class LevelView(NamedTuple):
    """N boxes as each of L levels sees them. Fields are (2, L, N) pixels, along x and then y.

    An axis along which a field is constant has length 1, which saves most of the work.
    """

    side: Floats
    unit: Floats
    """The length of one of the recipe's units."""
    distance: Floats
    """From the box's center to that of the nearest cell."""
    frame: Floats
    """The side that anchors have to stay within, if the detector has such a rule."""
    room: Floats
    """From the box's center to the nearer edge of the image."""

    def across(self, level: Ints, columns: slice | Ints) -> "LevelView":
        """(2, 1, A, N) some boxes, as the (A,) levels of all base anchors see them."""
        fields = (field if field.shape[2] == 1 else field[..., columns] for field in self)
        return LevelView(*((f if f.shape[1] == 1 else f[:, level])[:, None] for f in fields))

    def each(self, level: Ints, columns: Ints) -> "LevelView":
        """(2, 1, S, N) some boxes, each as one of (S, N) levels sees it."""
        return LevelView(*(_picked(field, level, columns)[:, None] for field in self))


class Sample:
    """Boxes drawn by weight, in random order, with what any base anchors would give them.

    Anchors' `sides` are widths and heights in the recipe's unit, (2, ..., A, 1).
    """

    def __init__(
        self,
        current: Detector,
        start: Detector,
        goal: Goal,
        boxes: Boxes,
        random: np.random.Generator,
    ) -> None:
        """`start` stands for the candidates, whose kind of recipe may differ from `current`'s."""
        self.goal, self.size, self.distinct = goal, _SIZE, len(np.unique(boxes.row))
        # Coverage counts by the boxes' weights. Closeness of fit only breaks ties, so it is spent
        # on the boxes as they are at inference, unless the rule has nothing else.
        weights = np.array([boxes.weight, boxes.view == boxes.views["inference"]])
        weights = weights[[0, 1 if goal.threshold else 0]]
        weights /= weights.sum(1, keepdims=True)
        ends = np.cumsum(weights.mean(0))
        rows = np.searchsorted(ends, (np.arange(_SIZE) + random.random()) / _SIZE * ends[-1])
        order = random.permutation(_SIZE)
        drawn = weights[:, rows[order]].astype(np.float32)
        self.weights: Floats = drawn / drawn.mean(0)
        """(2, N) how much each box's coverage counts, and how much its closeness of fit."""
        inputs = _blurred(boxes.inputs.subset(rows), _BLUR / self.distinct ** (1 / 3), random)
        self.few = inputs.subset(slice(None, None, _SIZE // 256))
        self._limited = start.recipe.limit_to_input
        self._inside = start.matching is not None and start.matching.discards == "crossing"
        self.view = _level_view(start, inputs, order, self._inside)

        strides = np.array(start.grid.strides, np.float32)
        self._worth = np.repeat(_density(goal, strides)[:, None], _SIZE, 1)
        self.support: Floats = np.zeros(_SIZE, np.float32)
        """(N,) each box's support under the current anchors."""
        if goal.threshold and not current.only_counts:
            level, sides = anchor_levels(current), np.exp(log_sides(current.base_anchors))
            each = self.supports(sides.astype(np.float32)[:, None, :, None], level, slice(None))[0]
            positives = (np.arange(len(strides))[:, None] == level) @ each
            credit = goal.level_credit(positives, strides).astype(np.float32)
            self._worth *= credit
            self.support = (positives * credit).sum(0)

    def measure(self, seen: LevelView, sides: Floats) -> Floats:
        """The goal's measure of each anchor, in the cell that is nearest to each box."""
        sides = self._pixels(seen, sides)
        distance = seen.distance if self.goal.on_grid else None
        if self._inside:
            # An anchor has to move in from the edge to be kept. Its cell is then within a stride.
            inward = np.where(sides < seen.frame, sides / 2 - seen.room, np.inf)
            distance = np.maximum(seen.distance, inward)
        return self.goal.compare(seen.side, sides, distance)

    def supports(self, sides: Floats, level: Ints, columns: slice | Ints) -> Floats:
        """(S, A, N) the support that each anchor can be expected to give to some boxes."""
        seen = self.view.across(level, columns)
        sides = self._pixels(seen, sides)
        passes = self.goal.compare(seen.side, sides)
        passes -= self.goal.threshold - _RAMP / 2
        passes.clip(0, _RAMP, out=passes)
        if self.goal.on_grid:
            passes *= np.minimum(seen.side[0], sides[0])
            passes *= np.minimum(seen.side[1], sides[1])
        passes *= self._worth[:, columns][level] / _RAMP
        return passes

    def _pixels(self, seen: LevelView, sides: Floats) -> Floats:
        return np.minimum(sides * seen.unit, seen.frame) if self._limited else sides * seen.unit


def _density(goal: Goal, strides: Floats) -> Floats:
    """(L,) the positives that a base anchor gives to a box whose shape passes the test.

    YOLOv5 takes three cells. Under IoU the figure is per square pixel of the two shapes' overlap:
    it is exact for equal shapes, and changes little until they fail the test.
    """
    if not goal.on_grid:
        return np.full_like(strides, 3)
    overlap = 2 * goal.threshold / (1 + goal.threshold) or 1
    return 4 * float(1 - overlap + overlap * np.log(overlap)) / strides**2


def _blurred(inputs: Inputs, blur: float, random: np.random.Generator) -> Inputs:
    """Each box alone in its input, and changed a little so that no anchor settles on one."""
    drawn = from_xyxy(inputs.boxes, "cxcywh")
    noise = random.normal(0, blur, drawn.shape)
    drawn[:, :2] += drawn[:, 2:] * noise[:, :2]
    drawn[:, 2:] *= np.exp(noise[:, 2:])
    shapes, filled = inputs.shapes[inputs.image], inputs.filled[inputs.image]
    return Inputs(to_xyxy(drawn, "cxcywh"), np.arange(_SIZE), shapes, filled)


def _level_view(detector: Detector, inputs: Inputs, order: Ints, inside: bool) -> LevelView:
    """The boxes in `order`. `inside` says that anchors which cross the edge are discarded."""
    if inside:
        detector = replace(detector, matching=None)
    batch = Batch(detector, inputs)
    firsts = batch.lattices.level_starts
    pairs = BasePairs(batch, np.tile(order, len(firsts)), np.repeat(firsts, len(order)))
    x, y, image = pairs.x, pairs.y, batch.image[pairs.box]
    height, width = (inputs.filled if inside else inputs.shapes)[image].T
    room = [np.minimum(x.center, width - x.center), np.minimum(y.center, height - y.center)]
    rows, columns = inputs.shapes[image].T
    fields = (
        [np.clip(side.high - side.low, 1e-3, MAX_COORDINATE) for side in (x, y)],
        unit_pixels(detector.recipe.unit, rows, columns, y.anchors.axis, x.anchors.axis),
        [_distance(x), _distance(y)],
        [width, height] if inside or detector.recipe.limit_to_input else [0, 0],
        room if inside else [0, 0],
    )
    return LevelView(*(_collapsed(field, len(firsts), len(order)) for field in fields))


def _distance(side: BoxAxis) -> Floats:
    distance = np.abs(side.anchors.axis.center(side.nearest_cell) - side.center)
    return np.where(side.anchors.first <= side.anchors.last, distance, MAX_COORDINATE)


def _collapsed(pair: Sequence[Numbers], levels: int, boxes: int) -> Floats:
    field = np.array([np.broadcast_to(v, levels * boxes) for v in pair], np.float32)
    field = field.reshape(2, levels, -1)
    if (field == field[:, :1]).all():
        field = field[:, :1]
    return field[..., :1] if (field == field[..., :1]).all() else field


def _picked(field: Floats, level: Ints, columns: Ints) -> Floats:
    _, levels, boxes = field.shape
    flat = (level * boxes if levels > 1 else np.zeros((1, 1), int)) + (columns if boxes > 1 else 0)
    picked: Floats = field.reshape(2, -1).take(flat, 1)
    return picked
