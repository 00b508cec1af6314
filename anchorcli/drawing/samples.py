"""Which cells of a level `render` shows when the user names none."""

from collections.abc import Iterator

import numpy as np

from anchorcli.base.arrays import Floats, Ints
from anchorcli.detector.grid import Axis
from anchorcli.detector.lattice import Level
from anchorcli.drawing.projection import Cell, Projection

FIXED = (0.056, 0.257, 0.395, 0.689, 0.903)
"""How far through a level, row by row, the cells of `samples` lie."""

_DICE = {4: [(0, 0), (1, 0), (0, 1), (1, 1)], 5: [(0, 0), (1, 0), (0.5, 0.5), (0, 1), (1, 1)]}

# Cells lie within this share of each side from its middle, unless they need more room.
_SPREADS = (0.3, 0.5)


def fixed_cells(level: Level, count: int) -> list[Cell]:
    """The first `count` of the `FIXED` cells. On a small level, some are the same."""
    cells = level.rows * level.columns
    return [divmod(int(part * cells), level.columns) for part in FIXED[:count]]


def middle_cell(projection: Projection, level: Level) -> Cell:
    """The cell nearest to the middle of the image, which padding may push from the input's."""
    height, width = projection.shape
    return projection.chosen_cells(level, [(width / 2, height / 2)], ())[0]


def spread_cells(projection: Projection, level: Level) -> list[Cell]:
    """As many cells as fit on the image, up to five, without their anchors overlapping."""
    axes, middle = projection.axes(level), middle_cell(projection, level)
    size = projection.sizes(level).max(0)
    # With this margin two cells' anchors do not even touch, and bare points need a cell each.
    apart = size + np.array([axis.step for axis in axes]) / 4
    sides = projection.shape[::-1]
    for pattern in _patterns():
        for spread in _SPREADS:
            columns, rows = (
                _cells_along(axes[k], sides[k], size[k], spread, pattern[:, k], middle[1 - k])
                for k in (0, 1)
            )
            cells = sorted(zip(rows.tolist(), columns.tolist(), strict=True))
            centers = projection.centers(level, cells)
            overlapping = (np.abs(centers[:, None] - centers) < apart).all(-1)
            if overlapping.sum() == len(cells):  # Each overlaps only itself.
                return cells
    return [middle]


def _patterns() -> Iterator[Floats]:
    """(N, 2) places from 0 to 1, the fullest first: as on a die, or in a zigzag either way."""
    for count in range(len(FIXED), 1, -1):
        if count in _DICE:
            yield np.array(_DICE[count], float)
        zigzag = np.c_[np.linspace(0, 1, count), 1 - np.arange(count) % 2]
        yield from (zigzag, zigzag[:, ::-1])


def _cells_along(
    axis: Axis, side: int, size: float, spread: float, places: Floats, middle: int
) -> Ints:
    """The cells at `places` from 0 to 1 of the run of cells whose anchors stay on the image."""
    from_middle = np.abs(axis.center(np.arange(axis.cells)) - side / 2)
    run = np.flatnonzero(from_middle <= min((side - size) / 2, spread * side))
    first, last = (run[0], run[-1]) if len(run) else (middle, middle)
    return np.asarray(np.rint(first + places * (last - first)), np.intp)
