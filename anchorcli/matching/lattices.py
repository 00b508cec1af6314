"""A detector's lattices at many input shapes, as tables that are never expanded to anchors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from anchorcli.base.arithmetic import Numbers
from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.limits import EPSILON
from anchorcli.detector.grid import Axis, Clamp
from anchorcli.detector.lattice import index_steps, pixel_sizes
from anchorcli.detector.model import Detector

_FLOAT32_SLACK = 4 * float(np.finfo(np.float32).eps)


class AnchorAxis(NamedTuple):
    """Where base anchors repeat along x or y. A field is an array, or one value for them all."""

    step: Numbers
    offset: Numbers
    size: Numbers
    """The base anchor's side, in pixels."""
    first: Numbers
    last: Numbers
    """The first and last cell that the detector keeps; `last` is the lower if it keeps none."""
    index_step: Numbers
    """How far the anchor's index moves for one cell."""
    inclusive: bool
    clamp: Clamp | None
    side: Numbers
    """The input's side, if the anchors are clamped to it."""

    @property
    def axis(self) -> Axis:
        """The cells up to the last one kept."""
        return Axis(self.last + 1, self.step, self.offset, self.clamp, self.side)

    def most_moved(self) -> float:
        """The farthest that the clamp moves any edge, in pixels."""
        if not self.clamp:
            return 0
        ends = np.stack([np.zeros_like(self.last), self.last])
        free = self.axis._replace(clamp=None).span(ends, self.size)
        return float(np.abs(np.subtract(self.axis.span(ends, self.size), free)).max())

    def take(self, rows: Ints) -> "AnchorAxis":
        """The base anchors at these flat positions."""
        return AnchorAxis(*(pick(field, rows) for field in self))

    def cell(self, at: Numbers) -> Floats:
        """The fractional cell whose center would be at the position `at`, in pixels."""
        cell: Floats = at / self.step - self.offset
        return cell

    def kept(self, cell: Floats) -> Floats:
        """The kept cell nearest to a whole `cell`."""
        kept: Floats = np.minimum(np.maximum(cell, self.first), self.last)
        return kept

    def edges(self, cell: Numbers) -> tuple[Floats, Floats]:
        """The anchor's edges at `cell` as its float32 box holds them, with any +1 added back."""
        low, high = self.axis.span(cell, self.size)
        if self.inclusive:
            return _stored(low), _stored(high - 1) + 1
        return _stored(low), _stored(high)

    def overlap(self, cell: Numbers, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """The length that the anchor at `cell` shares with `low` to `high`, and its own length."""
        start, stop = self.edges(cell)
        shared = np.minimum(stop, high) - np.maximum(start, low)
        return np.maximum(shared, 0, out=shared), stop - start

    def between(self, low: Numbers, high: Numbers) -> tuple[Floats, Ints]:
        """The first kept cell whose center lies from `low` to `high`, and how many do."""
        first = np.maximum(np.ceil(self.cell(low)), self.first)
        last = np.minimum(np.floor(self.cell(high)), self.last)
        return first, np.maximum(last - first + 1, 0).astype(np.intp)

    def within(self, side: Numbers, rule: str) -> "AnchorAxis":
        """Without the anchors that `matching.ignore_outside` discards at 0 and at `side`."""
        if rule == "center":
            return self._replace(last=np.minimum(np.floor(self.cell(side - EPSILON)), self.last))
        # The frameworks keep x1 >= 0 and x2 < side. Each limit is one of two cells, and the
        # stored edge of the nearer one tells which.
        first = np.rint(self.cell(self.size / 2))
        first += self.edges(first)[0] < 0
        last = np.rint(self.cell(side + self.inclusive - self.size / 2))
        last -= self.edges(last)[1] >= side + self.inclusive
        return self._replace(first=np.maximum(first, 0), last=np.minimum(last, self.last))


def pick(values: Numbers, rows: Ints) -> Numbers:
    """`values` at flat positions `rows`, unless one value stands for all."""
    return values.take(rows) if getattr(values, "ndim", 0) else values


def _stored(edge: Floats) -> Floats:
    return edge.astype(np.float32).astype(np.float64)


@dataclass(frozen=True, eq=False)
class Lattices:
    """S lattices, each with K base anchors counted through all levels. Tables are (S, K)."""

    x: AnchorAxis
    y: AnchorAxis
    start: Ints
    """The index of each base anchor's first anchor."""
    per_cell: Ints
    """(L,) the base anchors on each level."""
    total: Ints
    """(S,) the anchors in each lattice."""
    slack: float
    """Pixels: comfortably more than float32, or a clamp, can move any anchor's edges."""

    @classmethod
    def of(cls, detector: Detector, shapes: Ints, filled: Ints) -> Self:
        """The lattices of (S, 2) input `shapes`, whose images reach to `filled`."""
        grid, recipe, bases = detector.grid, detector.recipe, detector.base_anchors
        # For one shape, plain numbers are far quicker than arrays of one.
        height, width = shapes.T if len(shapes) > 1 else shapes[0].tolist()
        down, across = grid.axes(height, "y"), grid.axes(width, "x")
        per_cell = np.array(detector.per_cell)
        level = np.repeat(np.arange(len(bases)), per_cell)

        def table(values: Sequence[Numbers], dtype: type = np.float64) -> Numbers:
            columns: Numbers = np.empty((len(shapes), len(values)), dtype)
            for k, value in enumerate(values):
                columns[:, k] = value
            return columns

        wh = [
            pair
            for group, y, x in zip(bases, down, across, strict=True)
            for pair in pixel_sizes(recipe, group, height, width, y, x)
        ]
        rows, columns = (table([a.cells for a in axes], np.intp) for axes in (down, across))
        counts = rows * columns * per_cell
        rows, columns = rows.take(level, 1), columns.take(level, 1)
        row_step, column_step, base_step = index_steps(
            rows, columns, per_cell[level], grid.order == "base,row,column"
        )
        start = (counts.cumsum(1) - counts).take(level, 1)
        start += (np.arange(len(level)) - np.searchsorted(level, level)) * base_step

        along, farthest, moved = [], 0.0, 0.0
        for k, (axes, cells, index_step) in enumerate(
            [(across, columns, column_step), (down, rows, row_step)]
        ):
            step = table([axis.step for axis in axes]).take(level, 1)
            offset = _collapsed(table([axis.offset for axis in axes]).take(level, 1))
            size = table([pair[k] for pair in wh])
            farthest = max(farthest, ((cells + np.abs(offset)) * step + size).max())
            anchors = AnchorAxis(
                step=step,
                offset=offset,
                size=size,
                first=0.0,
                last=cells - 1.0,
                index_step=_collapsed(np.broadcast_to(index_step, size.shape).astype(np.float64)),
                inclusive=recipe.inclusive,
                clamp=recipe.clamp,
                side=np.broadcast_to(shapes[:, 1 - k, None], size.shape) if recipe.clamp else 0,
            )
            moved = max(moved, anchors.most_moved())
            if detector.matching and (discards := detector.matching.discards):
                anchors = anchors.within(filled[:, 1 - k, None], discards)
            along.append(anchors)
        slack = farthest * _FLOAT32_SLACK + 2 * moved
        return cls(along[0], along[1], start, per_cell, counts.sum(1), slack)

    @property
    def bases(self) -> int:
        """K, the number of base anchors."""
        return len(self.start[0])

    @property
    def level_starts(self) -> Ints:
        """(L,) each level's first base anchor."""
        return np.cumsum(self.per_cell) - self.per_cell


def lattices_of(detector: Detector, shapes: Ints, filled: Ints) -> tuple[Lattices, Ints]:
    """The distinct lattices of (I, 2) inputs, and (I,) each input's row in them."""
    if not (detector.matching and detector.matching.discards):
        filled = shapes  # Padding matters only to an edge rule.
    # Four sides of at most 65,536 px pack into one number, which is quick to compare.
    frames = (np.hstack([shapes, filled]) - 1).astype(np.uint16, order="C").view(np.uint64).ravel()
    if (frames == frames[0]).all():
        return _one_lattice(detector, (*shapes[0], *filled[0])), np.zeros(len(frames), np.intp)
    _, distinct, rows = np.unique(frames, return_index=True, return_inverse=True)
    return Lattices.of(detector, shapes[distinct], filled[distinct]), rows


@lru_cache(maxsize=16)
def _one_lattice(detector: Detector, sides: tuple[int, ...]) -> Lattices:
    """A training loop asks for the same one at every step."""
    return Lattices.of(detector, np.array([sides[:2]]), np.array([sides[2:]]))


def _collapsed(table: Numbers) -> Numbers:
    """The table's one value if it has only one, which saves looking it up for every cell."""
    return table.flat[0] if (table == table.flat[0]).all() else table
