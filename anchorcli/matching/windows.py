"""The anchors near a box, found by arithmetic: for each base anchor, a rectangle of cells.

A window is worked out with a margin for float32, and the IoUs inside it are then exact.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from anchorcli.base.arithmetic import Numbers
from anchorcli.base.arrays import Floats, Ints
from anchorcli.matching.batch import Batch
from anchorcli.matching.pairs import Pairs, runs
from anchorcli.matching.rulers import Ruler, pick

ANY_OVERLAP = 5e-324
"""The least IoU above zero."""


class Side(NamedTuple):
    """Boxes' extents along x or y, each beside the ruler of one base anchor."""

    ruler: Ruler
    low: Floats
    high: Floats

    @property
    def center(self) -> Floats:
        """Each box's center, in pixels."""
        return (self.low + self.high) / 2

    def nearest(self) -> tuple[Floats, Floats]:
        """The overlap and the anchor's length at the kept cell nearest to each box."""
        # Overlap only shrinks with distance, so this cell also has the best IoU.
        ruler = self.ruler
        cell = ruler.kept(np.rint(ruler.cell(self.center)))
        shared, length = ruler.overlap(cell, self.low, self.high)
        return shared * (ruler.first <= ruler.last), length

    def overlapping(self, length: Floats) -> tuple[Floats, Ints]:
        """The first cell whose anchor could share `length` with each box, and how many could."""
        reach = self.ruler.size / 2 - length
        return self.ruler.between(self.low - reach, self.high + reach)

    def along(self, first: Floats, counts: Ints) -> tuple[Ints, Ints, Floats, Floats]:
        """For `counts` cells from each `first`: their run, index shift, overlap and length."""
        run, starts = runs(counts)
        cell = (first - starts)[run] + np.arange(len(run), dtype=np.float64)
        ruler = self.ruler._replace(first=0, last=0).take(run)
        shared, length = ruler.overlap(cell, self.low[run], self.high[run])
        return run, (cell * ruler.index_step).astype(np.intp), shared, length


class Trials:
    """T couples of a box and a base anchor to try on it."""

    def __init__(self, batch: Batch, box: Ints, base: Ints) -> None:
        lattices = batch.lattices
        slot = batch.lattice[box] * lattices.bases + base
        self.batch, self.box, self.base, self.area = batch, box, base, batch.area[box]
        self.x = Side(lattices.x.take(slot), batch.x1[box], batch.x2[box])
        self.y = Side(lattices.y.take(slot), batch.y1[box], batch.y2[box])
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
        """The key of each trial's anchor in one cell."""
        shift = row * self.y.ruler.index_step + column * self.x.ruler.index_step
        key: Ints = self.start + np.asarray(shift).astype(np.intp)
        return key

    def cell(self, key: Ints) -> tuple[Ints, Ints]:
        """The row and column of each trial's anchor that has `key`."""
        down, across = (np.asarray(side.ruler.index_step, np.intp) for side in (self.y, self.x))
        row, rest = np.divmod(key - self.start, down)
        return row, rest // across

    def at(self, row: Floats | Ints, column: Floats | Ints) -> Pairs:
        """Each trial's pair in one cell."""
        across, width = self.x.ruler.overlap(column, self.x.low, self.x.high)
        down, height = self.y.ruler.overlap(row, self.y.low, self.y.high)
        iou = _iou(across * down, width * height, self.area)
        return Pairs(self.box, self.base, self.key(row, column), iou)

    def windows(self, floor: Floats) -> "Windows":
        """For each trial, a window that holds every overlapping anchor with an IoU of `floor`."""
        slack = self.batch.lattices.slack
        across, down = (shared + slack for shared in self._nearest[:2])
        width, height = (np.maximum(side.ruler.size - slack, 0) for side in (self.x, self.y))
        # IoU >= t exactly where the shared area is t / (1 + t) of the two areas together.
        needed = floor / (1 + floor) * (self.area + width * height)
        column, columns = self.x.overlapping(needed / down - slack)
        row, rows = self.y.overlapping(needed / across - slack)
        possible = (across * down >= needed) & (rows > 0) & (columns > 0)
        floor = np.maximum(floor, ANY_OVERLAP)
        return Windows(self, row, rows * possible, column, columns * possible, floor)

    def everywhere(self) -> "Windows":
        """For each trial, every cell that the detector keeps."""
        far = np.full(len(self.box), np.inf)
        return Windows(self, *self.y.ruler.between(-far, far), *self.x.ruler.between(-far, far))


@dataclass(frozen=True, eq=False)
class Windows:
    """For each trial, `rows` by `columns` cells from `row` and `column` on."""

    trials: Trials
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
        """The pairs in the windows that reach their floor, in the order of the trials."""
        trials = self.trials
        trials.batch.reserve(self.cells.sum())
        _, x_shift, across, width = trials.x.along(self.column, self.columns)
        trial, y_shift, down, height = trials.y.along(self.row, self.rows)
        y, starts = runs(self.columns[trial])
        x = ((np.cumsum(self.columns) - self.columns)[trial] - starts)[y]
        x += np.arange(len(x))
        shared, anchor_area = across[x], width[x]
        shared *= down[y]
        anchor_area *= height[y]
        iou = _iou(shared, anchor_area, trials.area[trial][y])
        kept = np.flatnonzero(iou >= pick(pick(self.floor, trial), y))
        x, y = x[kept], y[kept]
        key = (trials.start[trial] + y_shift)[y]
        key += x_shift[x]
        trial = trial[y]
        return Pairs(trials.box[trial], trials.base[trial], key, iou[kept])

    def among(self, anchors: Pairs) -> Pairs:
        """Those of `pairs` whose anchor is one of `anchors`, found without visiting the others."""
        trials, batch = self.trials, self.trials.batch
        row, column = Trials(batch, anchors.box, anchors.base).cell(anchors.key)
        trial, met = self._holding(batch.plane(anchors.box, anchors.base), row, column)
        pairs = Trials(batch, trials.box[trial], trials.base[trial]).at(row[met], column[met])
        return pairs.take(pairs.iou >= pick(self.floor, trial))

    def _holding(self, plane: Ints, row: Ints, column: Ints) -> tuple[Ints, Ints]:
        """Each window with each of the given anchors that it holds, as positions in both."""
        trials, batch = self.trials, self.trials.batch
        height, width = (
            int(ruler.last.max()) + 2 for ruler in (batch.lattices.y, batch.lattices.x)
        )
        # With the anchors in reading order, each row of a window is one slice of them.
        places = (plane * height + row) * width + column
        order = np.argsort(places)
        places = places[order]
        top = batch.plane(trials.box, trials.base) * height + self.row
        corner = (top * width + self.column).astype(np.intp)
        following = np.append(places, np.iinfo(np.intp).max)[np.searchsorted(places, corner)]
        rows = self.rows * (following < corner + self.rows * width)
        batch.reserve(rows.sum())
        trial, starts = runs(rows)
        left = (corner - starts * width)[trial] + np.arange(len(trial)) * width
        first = np.searchsorted(places, left)
        counts = np.searchsorted(places, left + self.columns[trial]) - first
        batch.reserve(counts.sum())
        line, starts = runs(counts)
        return trial[line], order[(first - starts)[line] + np.arange(len(line))]


def _iou(shared: Floats, anchor_area: Floats, box_area: Floats) -> Floats:
    union = anchor_area + box_area
    union -= shared
    return np.divide(shared, union, out=union)
