"""The anchors near a box, found by arithmetic: for each base anchor, a rectangle of cells.

A window is worked out with a margin for float32, and the IoUs inside it are then exact.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from anchorcli.base.arithmetic import Numbers
from anchorcli.base.arrays import Floats, Ints
from anchorcli.matching.batch import Batch, Pairs, joined, runs
from anchorcli.matching.lattices import AnchorAxis, pick


class BoxAxis(NamedTuple):
    """Boxes' extents along x or y, each with the positions of one base anchor."""

    anchors: AnchorAxis
    low: Floats
    high: Floats

    @property
    def center(self) -> Floats:
        """Each box's center, in pixels."""
        return (self.low + self.high) / 2

    @property
    def position(self) -> Floats:
        """Each box's center in cells, where cell i runs from i to i + 1."""
        position: Floats = self.center / self.anchors.step + (0.5 - self.anchors.offset)
        return position

    def cell_holding(self, position: Floats) -> Floats:
        """The cell that holds `position`, or the nearest one; -1 on a level without cells."""
        return self.anchors.kept(np.floor(position))

    @property
    def nearest_cell(self) -> Floats:
        """The kept cell whose center is nearest to each box's."""
        return self.anchors.kept(np.rint(self.anchors.cell(self.center)))

    def nearest(self) -> tuple[Floats, Floats]:
        """The overlap and the anchor's length at the kept cell nearest to each box."""
        # Overlap only shrinks with distance, so this cell also has the best IoU.
        anchors = self.anchors
        shared, length = anchors.overlap(self.nearest_cell, self.low, self.high)
        return shared * (anchors.first <= anchors.last), length

    def overlapping(self, length: Floats) -> tuple[Floats, Ints]:
        """The first cell whose anchor could share `length` with each box, and how many could."""
        reach = self.anchors.size / 2 - length
        return self.anchors.between(self.low - reach, self.high + reach)

    def along(self, first: Floats, counts: Ints) -> tuple[Ints, Ints, Floats, Floats]:
        """For `counts` cells from each `first`: their run, index shift, overlap and length."""
        run, starts = runs(counts)
        cell = (first - starts)[run] + np.arange(len(run), dtype=np.float64)
        anchors = self.anchors._replace(first=0, last=0).take(run)
        shared, length = anchors.overlap(cell, self.low[run], self.high[run])
        return run, (cell * anchors.index_step).astype(np.intp), shared, length


class BasePairs:
    """T pairs of a box and a base anchor, for which no cell has been chosen yet."""

    def __init__(self, batch: Batch, box: Ints, base: Ints) -> None:
        lattices = batch.lattices
        slot = batch.lattice[box] * lattices.bases + base
        self.batch, self.box, self.base, self.area = batch, box, base, batch.area[box]
        self.x = BoxAxis(lattices.x.take(slot), batch.x1[box], batch.x2[box])
        self.y = BoxAxis(lattices.y.take(slot), batch.y1[box], batch.y2[box])
        self.start: Ints = lattices.start.take(slot) + batch.origin[box]
        """The key of the base anchor's first anchor in the box's image."""

    @cached_property
    def _nearest(self) -> tuple[Floats, Floats, Floats]:
        (across, width), (down, height) = self.x.nearest(), self.y.nearest()
        return across, down, width * height

    @property
    def best_iou(self) -> Floats:
        """(T,) the IoU at the nearest cell, which only rounding lets another cell beat."""
        across, down, anchor_area = self._nearest
        return _iou(across * down, anchor_area, self.area)

    def key(self, row: Numbers, column: Numbers) -> Ints:
        """The key of each base anchor in one cell."""
        shift = row * self.y.anchors.index_step + column * self.x.anchors.index_step
        key: Ints = self.start + np.asarray(shift).astype(np.intp)
        return key

    def cell(self, key: Ints) -> tuple[Ints, Ints]:
        """The row and column of each anchor that has `key`."""
        down, across = (np.asarray(side.anchors.index_step, np.intp) for side in (self.y, self.x))
        row, rest = np.divmod(key - self.start, down)
        return row, rest // across

    def at(self, row: Floats | Ints, column: Floats | Ints) -> Pairs:
        """The pairs, with each base anchor placed in the given cell."""
        across, width = self.x.anchors.overlap(column, self.x.low, self.x.high)
        down, height = self.y.anchors.overlap(row, self.y.low, self.y.high)
        iou = _iou(across * down, width * height, self.area)
        return Pairs(self.box, self.base, self.key(row, column), iou)

    def windows(self, floor: Floats) -> "Windows":
        """For each pair, a window around all overlapping anchors with an IoU of `floor`."""
        slack = self.batch.lattices.slack
        across, down = (shared + slack for shared in self._nearest[:2])
        width, height = (np.maximum(side.anchors.size - slack, 0) for side in (self.x, self.y))
        # IoU >= t exactly where the shared area is t / (1 + t) of the two areas together.
        needed = floor / (1 + floor) * (self.area + width * height)
        column, columns = self.x.overlapping(needed / down - slack)
        row, rows = self.y.overlapping(needed / across - slack)
        possible = (across * down >= needed) & (rows > 0) & (columns > 0)
        floor = np.maximum(floor, np.nextafter(0, 1))
        return Windows(self, row, rows * possible, column, columns * possible, floor)

    def everywhere(self) -> "Windows":
        """For each pair, every cell that the detector keeps."""
        far = np.full(len(self.box), np.inf)
        return Windows(self, *self.y.anchors.between(-far, far), *self.x.anchors.between(-far, far))


@dataclass(frozen=True, eq=False)
class Windows:
    """For each of T base pairs, `rows` by `columns` cells from `row` and `column` on."""

    tried: BasePairs
    row: Floats
    rows: Ints
    column: Floats
    columns: Ints
    floor: Numbers = 0.0
    """The least IoU that is of interest: (T,), or one for all."""

    @property
    def cells(self) -> Ints:
        """(T,) the cells in each window."""
        return self.rows * self.columns

    def pairs(self) -> Pairs:
        """The pairs in the windows that reach their floor, in the order of the windows."""
        tried = self.tried
        tried.batch.reserve(self.cells.sum())
        _, x_shift, across, width = tried.x.along(self.column, self.columns)
        window, y_shift, down, height = tried.y.along(self.row, self.rows)
        y, starts = runs(self.columns[window])
        x = ((np.cumsum(self.columns) - self.columns)[window] - starts)[y]
        x += np.arange(len(x))
        shared, anchor_area = across[x], width[x]
        shared *= down[y]
        anchor_area *= height[y]
        iou = _iou(shared, anchor_area, tried.area[window][y])
        kept = np.flatnonzero(iou >= pick(pick(self.floor, window), y))
        x, y = x[kept], y[kept]
        key = (tried.start[window] + y_shift)[y]
        key += x_shift[x]
        window = window[y]
        return Pairs(tried.box[window], tried.base[window], key, iou[kept])

    def among(self, anchors: Pairs) -> Pairs:
        """Those of `pairs` whose anchor is one of `anchors`, found without visiting the others."""
        tried, batch = self.tried, self.tried.batch
        row, column = BasePairs(batch, anchors.box, anchors.base).cell(anchors.key)
        window, met = self._holding(batch.plane(anchors.box, anchors.base), row, column)
        pairs = BasePairs(batch, tried.box[window], tried.base[window]).at(row[met], column[met])
        return pairs.take(pairs.iou >= pick(self.floor, window))

    def _holding(self, plane: Ints, row: Ints, column: Ints) -> tuple[Ints, Ints]:
        """Each window with each of the given anchors that it holds, as positions in both."""
        tried, batch = self.tried, self.tried.batch
        height, width = (
            int(anchors.last.max()) + 2 for anchors in (batch.lattices.y, batch.lattices.x)
        )
        # With the anchors in reading order, each row of a window is one slice of them.
        places = (plane * height + row) * width + column
        order = np.argsort(places)
        places = places[order]
        top = batch.plane(tried.box, tried.base) * height + self.row
        corner = (top * width + self.column).astype(np.intp)
        following = np.append(places, np.iinfo(np.intp).max)[np.searchsorted(places, corner)]
        rows = self.rows * (following < corner + self.rows * width)
        batch.reserve(rows.sum())
        window, starts = runs(rows)
        left = (corner - starts * width)[window] + np.arange(len(window)) * width
        first = np.searchsorted(places, left)
        counts = np.searchsorted(places, left + self.columns[window]) - first
        batch.reserve(counts.sum())
        line, starts = runs(counts)
        return window[line], order[(first - starts)[line] + np.arange(len(line))]


def _iou(shared: Floats, anchor_area: Floats, box_area: Floats) -> Floats:
    union = anchor_area + box_area
    union -= shared
    return np.divide(shared, union, out=union)


class Overlaps(NamedTuple):
    """The anchors that a batch's boxes could be given."""

    pairs: Pairs
    """Those that reach the IoU asked for, and some that do not, in the order of the boxes."""
    ties: Pairs
    """Those that have their box's best IoU, where that is above zero."""
    best: Pairs
    """For each box, the first anchor with its best IoU; none if its image keeps no anchor."""
    best_iou: Floats
    """(M,) each box's best IoU."""


def find_overlaps(batch: Batch, floor: float = 1) -> Overlaps:
    """Every box's ties for best, and its anchors with an IoU of `floor` or more."""
    # The base anchor that is most like the box gives an IoU that few others could reach.
    best_iou = BasePairs(batch, np.arange(len(batch)), batch.concentric.argmax(1)).best_iou
    tried = BasePairs(batch, *batch.reachable(np.minimum(best_iou, floor)[:, None]))
    np.maximum.at(best_iou, tried.box, tried.best_iou)
    pairs = tried.windows(np.minimum(best_iou, floor)[tried.box]).pairs()
    np.maximum.at(best_iou, pairs.box, pairs.iou)
    ties = pairs.take(pairs.iou == best_iou[pairs.box])
    first = _first_ties(batch, ties, np.flatnonzero(best_iou == 0))
    return Overlaps(pairs, ties, first, best_iou)


def every_base(batch: Batch, boxes: Ints) -> BasePairs:
    """Each of `boxes` with each base anchor."""
    count = batch.lattices.bases
    return BasePairs(batch, np.repeat(boxes, count), np.tile(np.arange(count), len(boxes)))


def _first_ties(batch: Batch, ties: Pairs, isolated: Ints) -> Pairs:
    """Each box's tie of lowest index. All anchors tie for an `isolated` box, which touches none."""
    if len(isolated):
        windows = every_base(batch, isolated).everywhere()
        corners = windows.tried.at(windows.row, windows.column).take(windows.cells > 0)
        ties = joined(ties, corners)
    lowest = np.full(len(batch), np.iinfo(np.intp).max)
    np.minimum.at(lowest, ties.box, ties.key)
    return ties.take(ties.key == lowest[ties.box])
