"""A detector's lattices at many tensor shapes, as tables that are never expanded to anchors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from anchorcli.base.arithmetic import Numbers
from anchorcli.base.arrays import Ints
from anchorcli.detector.lattice import index_steps, pixel_sizes
from anchorcli.detector.matching_rules import IouMatching
from anchorcli.detector.model import Detector
from anchorcli.matching.rulers import Ruler


@dataclass(frozen=True, eq=False)
class Lattices:
    """S lattices of K base anchors, those of every level in a row. Tables are (S, K)."""

    x: Ruler
    y: Ruler
    start: Ints
    """The index of each base anchor's first anchor."""
    per_cell: Ints
    """(L,) the base anchors on each level."""
    total: Ints
    """(S,) the anchors in each lattice."""
    slack: float
    """Pixels: comfortably more than float32 can move any anchor's edges."""

    @classmethod
    def of(cls, detector: Detector, shapes: Ints, filled: Ints) -> Self:
        """The lattices of (S, 2) tensor `shapes` whose pictures reach to `filled`."""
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

        rulers, farthest = [], 0.0
        for k, (axes, cells, index_step) in enumerate(
            [(across, columns, column_step), (down, rows, row_step)]
        ):
            step = table([axis.step for axis in axes]).take(level, 1)
            offset = _collapsed(table([axis.offset for axis in axes]).take(level, 1))
            size = table([pair[k] for pair in wh])
            farthest = max(farthest, ((cells + np.abs(offset)) * step + size).max())
            index_step = _collapsed(np.broadcast_to(index_step, size.shape).astype(np.float64))
            ruler = Ruler(step, offset, size, 0.0, cells - 1.0, index_step, recipe.inclusive)
            if isinstance(detector.matching, IouMatching) and detector.matching.ignore_outside:
                ruler = ruler.within(filled[:, 1 - k, None], detector.matching.ignore_outside)
            rulers.append(ruler)
        return cls(rulers[0], rulers[1], start, per_cell, counts.sum(1), farthest * 2.0**-21)

    @property
    def bases(self) -> int:
        """K, the number of base anchors."""
        return len(self.start[0])

    @property
    def level_starts(self) -> Ints:
        """(L,) each level's first base anchor."""
        return np.cumsum(self.per_cell) - self.per_cell


def _collapsed(table: Numbers) -> Numbers:
    """The table's one value if it has only one, which saves looking it up for every cell."""
    return table.flat[0] if (table == table.flat[0]).all() else table
