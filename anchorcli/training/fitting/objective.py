"""A smooth stand-in for the matcher, on a sample of the boxes, for the search to climb.

Candidates are (S, 2, A): the log widths and heights of A base anchors, in the recipe's unit.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from anchorcli.core.arrays import Floats, Ints
from anchorcli.core.boxes import from_xyxy, to_xyxy
from anchorcli.core.detector import Detector
from anchorcli.core.lattice import unit_pixels
from anchorcli.core.matching_rules import IouMatching
from anchorcli.core.numbers import Numbers
from anchorcli.training.fitting.form import is_sized_by_level, log_sides
from anchorcli.training.fitting.goal import Goal
from anchorcli.training.matching import Scenes, match_scenes
from anchorcli.training.matching.batch import Batch
from anchorcli.training.matching.windows import Side, Trials

_SAMPLE = (4096, 16384)
"""The fewest and the most boxes that the search sees, however many the dataset has."""

_BLUR = 0.35
"""The spread in log size that smooths a single box. It falls with the cube root of their number."""
_SOFTNESS = 0.02
"""The width of the ramp that stands in for the matcher's threshold."""
_NUDGE = 0.03
_NUDGES = np.exp(np.float32([[1, -1, 0, 0], [0, 0, 1, -1]]) * _NUDGE)[:, :, None, None]
_STIFFNESS = 4
"""Of the penalty on anchors out of bounds: enough to hold them within a few percent."""
_LEAST_SIDE = 2
_LEAST_STRIDES, _MOST_STRIDES = 2, 7.5
"""An anchor's size in strides of its level. RetinaNet's own are 4 to 6.3."""


class _Boxes(NamedTuple):
    """N boxes as each of L levels sees them. Fields are (2, L, N) pixels, across then down."""

    side: Floats
    unit: Floats
    """One of the recipe's units."""
    distance: Floats
    """From the box's center to that of the nearest cell."""
    frame: Floats
    """The side that bounds an anchor, where the detector has such a rule."""
    room: Floats
    """From the box's center to the nearer edge of the picture."""


class Objective:
    """The mean score of a sample of boxes, less a penalty on anchors that are out of bounds."""

    def __init__(
        self,
        detector: Detector,
        start: Detector,
        goal: Goal,
        scenes: Scenes,
        random: np.random.Generator,
    ) -> None:
        """`detector` is the user's, and `start` has as many anchors as the candidates will."""
        self.start, self.goal, count = start, goal, len(scenes.boxes)
        # On a grid, a spare anchor can always win a few boxes by luck of position.
        self.pull = 0.002 + 0.2 / count if goal.on_grid else 0.02 / count
        """The slope that draws each number toward its current value."""
        self._limited = start.recipe.limit_to_input
        rule = start.matching
        self._inside = isinstance(rule, IouMatching) and rule.ignore_outside == "crossing"
        self._level = np.repeat(*zip(*enumerate(map(len, start.base_anchors)), strict=True))
        sample = _sample(scenes, random)
        self._size = len(sample.boxes)
        self._few = sample.subset(slice(None, None, self._size // 256))
        self._boxes = _seen_by_levels(start, sample, self._inside, random)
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
        thin, large = self._excess(candidates)
        penalty = (thin**2).sum((1, 2)) + (large**2).sum(1)
        score: Floats = self._smooth(np.vstack(best)).mean(1) - _STIFFNESS / 2 * penalty
        return score

    def score_of(self, detector: Detector) -> float:
        """The value of a detector's own base anchors, on the whole sample."""
        return float(self.score(log_sides(detector.base_anchors)[None])[0])

    def positives(self, detector: Detector) -> float:
        """The anchors that pass the IoU threshold for a box; 0 for rules that cannot flood."""
        if not isinstance(detector.matching, IouMatching):
            return 0
        plain = replace(detector, matching=replace(detector.matching, low_quality="none"))
        return float(match_scenes(plain, self._few).positives.mean())

    def gradient(self, candidates: Floats, boxes: int, random: np.random.Generator) -> Floats:
        """(S, 2, A) the slope of each candidate's value, on `boxes` random boxes."""
        first = int(random.integers(self._size - boxes + 1))
        winner = self._each_anchor(candidates, slice(first, first + boxes)).argmax(1)
        # Only its best anchor matters to a box, so only that one is nudged: wider, narrower,
        # taller and shorter.
        count, _, anchors = candidates.shape
        flat = winner + anchors * np.arange(count)[:, None]
        sides = np.exp(candidates, dtype=np.float32).swapaxes(0, 1).reshape(2, 1, -1)[..., flat]
        level, columns = self._level[winner], np.arange(first, first + boxes)
        seen = _Boxes(*(_picked(field, level, columns)[:, None] for field in self._boxes))
        value = self._smooth(self._likeness(seen, sides * _NUDGES))
        sums = [
            np.bincount(flat.ravel(), change.ravel(), count * anchors)
            for change in value[::2] - value[1::2]
        ]
        slope = np.reshape(sums, (2, count, anchors)).swapaxes(0, 1) / (2 * _NUDGE * boxes)
        thin, large = self._excess(candidates)
        gradient: Floats = slope + _STIFFNESS * (thin - large[:, None] / 2)
        return gradient

    def _each_anchor(self, candidates: Floats, columns: slice) -> Floats:
        """(S, A, N) the goal's measure of every anchor on some of the boxes."""
        fields = (field if field.shape[2] == 1 else field[..., columns] for field in self._boxes)
        seen = _Boxes(*((f if f.shape[1] == 1 else f[:, self._level])[:, None] for f in fields))
        return self._likeness(seen, np.exp(candidates, dtype=np.float32).swapaxes(0, 1)[..., None])

    def _likeness(self, seen: _Boxes, sides: Floats) -> Floats:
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
        passes = (1 + np.tanh((measure - self.goal.threshold) / (2 * _SOFTNESS))) / 2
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
        if is_sized_by_level(detector.recipe):
            np.copyto(bounds[:, 0], least, where=strides > strides.min())
    return bounds


def _sample(scenes: Scenes, random: np.random.Generator) -> Scenes:
    """Random boxes, each alone in its tensor. If they are few, they are repeated and blurred."""
    count = len(scenes.boxes)
    size = int(np.clip(count, *_SAMPLE))
    rows = np.resize(random.choice(count, min(count, size), replace=False), size)
    sample = scenes.subset(np.sort(rows))
    boxes = from_xyxy(sample.boxes, "cxcywh")
    noise = random.normal(0, _BLUR / count ** (1 / 3), boxes.shape)
    boxes[:, :2] += boxes[:, 2:] * noise[:, :2]
    boxes[:, 2:] *= np.exp(noise[:, 2:])
    shapes, filled = sample.shapes[sample.image], sample.filled[sample.image]
    return Scenes(to_xyxy(boxes, "cxcywh"), np.arange(size), shapes, filled)


def _seen_by_levels(
    detector: Detector, scenes: Scenes, inside: bool, random: np.random.Generator
) -> _Boxes:
    """The boxes in random order. An axis along which a field is constant has length 1."""
    if inside:
        detector = replace(detector, matching=None)
    batch, order = Batch(detector, scenes), random.permutation(len(scenes.boxes))
    firsts = batch.lattices.level_starts
    trials = Trials(batch, np.tile(order, len(firsts)), np.repeat(firsts, len(order)))
    x, y = trials.x, trials.y
    height, width = (scenes.filled if inside else scenes.shapes)[batch.image[trials.box]].T
    tensor = scenes.shapes[batch.image[trials.box]].T
    fields = (
        [np.clip(side.high - side.low, 1e-3, 1e9) for side in (x, y)],
        unit_pixels(detector.recipe.unit, *tensor, y.ruler.axis, x.ruler.axis),
        [_distance(x), _distance(y)],
        [width, height] if inside or detector.recipe.limit_to_input else [0, 0],
        [np.minimum(x.center, width - x.center), np.minimum(y.center, height - y.center)]
        if inside
        else [0, 0],
    )
    return _Boxes(*(_collapsed(field, len(firsts), len(order)) for field in fields))


def _distance(side: Side) -> Floats:
    ruler = side.ruler
    cell = ruler.kept(np.rint(ruler.cell(side.center)))
    return np.where(ruler.first <= ruler.last, np.abs(ruler.axis.center(cell) - side.center), 1e9)


def _collapsed(pair: Sequence[Numbers], levels: int, boxes: int) -> Floats:
    field = np.float32([np.broadcast_to(v, levels * boxes) for v in pair]).reshape(2, levels, -1)
    if (field == field[:, :1]).all():
        field = field[:, :1]
    return field[..., :1] if (field == field[..., :1]).all() else field


def _picked(field: Floats, level: Ints, columns: Ints) -> Floats:
    """(2, S, N) a field for each box on one (S, N) level, or what broadcasts to that."""
    _, levels, boxes = field.shape
    flat = (level * boxes if levels > 1 else np.zeros((1, 1), int)) + (columns if boxes > 1 else 0)
    return field.reshape(2, -1).take(flat, 1)
