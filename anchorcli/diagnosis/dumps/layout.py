"""Finding the levels in a list of anchors, from the numbers alone.

Anchors are (N, 4) cxcywh here, in any one unit.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from anchorcli.base.arrays import Bools, Floats
from anchorcli.base.limits import MAX_LEVELS, MAX_PER_CELL, MAX_SIDE

_BLOCK = 2**13
_MOST_SINGLE_CELLS = 6
"""Any box is a level of one cell, so a longer run of such levels is only a list of boxes."""


class Line(NamedTuple):
    """Evenly spaced centers along one axis. A single center has a step of 0."""

    cells: int
    first: float
    step: float

    @classmethod
    def through(cls, cells: int, known: Floats, centers: Floats) -> "Line":
        """The line that best fits the `centers` of the cells with the indices `known`."""
        spread = known - known.mean()
        step = float(spread @ centers / (spread @ spread)) if len(known) > 1 else 0.0
        return cls(cells, float(centers.mean() - step * known.mean()), step)

    @property
    def centers(self) -> Floats:
        """(cells,) every center."""
        return self.first + self.step * np.arange(self.cells)

    def scaled(self, factor: float, shift: float = 0) -> "Line":
        """The line in another unit."""
        return Line(self.cells, self.first * factor + shift, self.step * factor)

    def distance(self, other: "Line") -> float:
        """How far apart the centers get, over the cells that both lines have."""
        start, last = other.first - self.first, min(self.cells, other.cells) - 1
        return max(abs(start), abs(start + (other.step - self.step) * last))


class Sheet(NamedTuple):
    """A level as it was measured. `wh` is (A, 2)."""

    y: Line
    x: Line
    wh: Floats
    base_first: bool = False

    @property
    def grid(self) -> tuple[int, int]:
        """Rows and columns."""
        return self.y.cells, self.x.cells

    @property
    def cells(self) -> int:
        """Rows times columns."""
        return self.y.cells * self.x.cells

    @property
    def total(self) -> int:
        """The number of anchors."""
        return self.cells * len(self.wh)

    def scaled(self, height: float, width: float, grow: float = 0) -> "Sheet":
        """The level in another unit, with each far edge then moved out by `grow`."""
        y, x = self.y.scaled(height, grow / 2), self.x.scaled(width, grow / 2)
        return Sheet(y, x, self.wh * (width, height) + grow, self.base_first)

    def by_cell(self, rows: Floats) -> Floats:
        """A (rows, columns, A, 4) view of as many anchors as the level has, in its order."""
        if self.base_first:
            return rows.reshape(-1, *self.grid, 4).transpose(1, 2, 0, 3)
        return rows.reshape(*self.grid, -1, 4)

    def anchors(self) -> Floats:
        """(total, 4) the level's anchors."""
        rows = np.empty((self.total, 4))
        cells = self.by_cell(rows)
        cells[..., 0], cells[..., 1] = self.x.centers[:, None], self.y.centers[:, None, None]
        cells[..., 2], cells[..., 3] = self.wh.T
        return rows


def blocks(count: int) -> Iterator[slice]:
    """`count` rows in blocks that fit in the cache, so that a wrong guess also fails early."""
    return (slice(start, start + _BLOCK) for start in range(0, count, _BLOCK))


def edge_errors(a: Floats, b: Floats) -> Floats:
    """(N,) how far each anchor's farthest edge is from the other's."""
    x, y, width, height = np.abs(a - b).T
    errors: Floats = np.maximum(x + width / 2, y + height / 2)
    return errors


def find_levels(anchors: Floats, tolerance: float) -> tuple[list[Sheet], int]:
    """The levels at the start of `anchors`, and how many anchors they account for.

    Centers must run along x first. Within a level, a base anchor may vary fastest or slowest.
    """
    levels: list[Sheet] = []
    done = 0
    while done < len(anchors) and (sheet := _next_sheet(anchors[done:], tolerance)):
        if levels and _is_another_base(levels[-1], sheet, tolerance):
            levels[-1] = levels[-1]._replace(
                wh=np.vstack([levels[-1].wh, sheet.wh]), base_first=True
            )
        elif _belongs(levels, sheet):
            levels += _separated(sheet, len(levels[-1].wh) if levels else len(sheet.wh))
        else:
            break
        done += sheet.total
    return (levels, done) if any(level.cells > 1 for level in levels) else ([], 0)


def finest(levels: Sequence[Sheet]) -> Sheet:
    """The level with the most cells."""
    return max(levels, key=lambda level: level.cells)


def finest_first(levels: Sequence[Sheet]) -> list[int]:
    """The levels' positions, from the most cells to the fewest."""
    return sorted(range(len(levels)), key=lambda position: -levels[position].cells)


def _next_sheet(anchors: Floats, tolerance: float) -> Sheet | None:
    """The largest grid that `anchors` start with."""
    shared = np.abs(anchors[: MAX_PER_CELL + 1, :2] - anchors[0, :2]) <= tolerance
    per_cell = _leading(shared[:, 0] & shared[:, 1])
    columns = _run(anchors[: len(anchors) // per_cell * per_cell : per_cell], 0, tolerance)
    width = per_cell * columns
    rows = _run(anchors[: len(anchors) // width * width : width], 1, tolerance)
    cells = anchors[: rows * width].reshape(rows, columns, per_cell, 4)
    (x, widths), (y, heights) = _measure(cells[0, ..., ::2]), _measure(cells[:, 0, :, 1::2])
    sheet = Sheet(y, x, np.stack([widths, heights], 1))
    errors = sheet.anchors()
    errors -= anchors[: sheet.total]
    regular = max(errors.max(), -errors.min()) <= 2 * tolerance
    return sheet if regular and per_cell <= MAX_PER_CELL else None


def _run(anchors: Floats, axis: int, tolerance: float) -> int:
    """How many anchors, from the first, are one anchor moved on in even steps along `axis`."""
    for window in (256, MAX_SIDE):  # Nearly every run ends within the first.
        steps = np.diff(anchors[:window, axis])
        moved = np.abs(np.delete(anchors[1:window] - anchors[0], axis, 1)).max(1, initial=0)
        even = (steps > tolerance) & (np.abs(steps - steps[:1]) <= 2 * tolerance)
        if (run := 1 + _leading(even & (moved <= 2 * tolerance))) < window:
            break
    return run


def _leading(flags: Bools) -> int:
    return len(flags) if flags.all() else int(flags.argmin())


def _measure(cells: Floats) -> tuple[Line, Floats]:
    """The line and the (A,) sides in (n, A, 2) centers and sides along one axis."""
    line = Line.through(len(cells), np.arange(len(cells), dtype=float), cells[..., 0].mean(1))
    return line, (cells[..., 1].min(0) + cells[..., 1].max(0)) / 2


def _is_another_base(level: Sheet, sheet: Sheet, tolerance: float) -> bool:
    return (
        len(sheet.wh) == 1
        and (level.base_first or len(level.wh) == 1)
        and len(level.wh) < MAX_PER_CELL
        and level.grid == sheet.grid
        and max(level.x.distance(sheet.x), level.y.distance(sheet.y)) <= 2 * tolerance
    )


def _belongs(levels: Sequence[Sheet], sheet: Sheet) -> bool:
    """Whether `sheet` is a level and not a scrap of one: levels share a corner and proportions."""
    if len(levels) >= MAX_LEVELS or sum(level.cells == 1 for level in levels) >= _MOST_SINGLE_CELLS:
        return False
    before = finest(levels) if levels else sheet
    (r, c), (rows, columns) = before.grid, sheet.grid
    if 2 * (r + 2) * (columns + 2) < c * rows or 2 * (c + 2) * (rows + 2) < r * columns:
        return False
    reach = 2 * max(before.x.step, before.y.step, sheet.x.step, sheet.y.step)
    shift = max(abs(sheet.x.first - before.x.first), abs(sheet.y.first - before.y.first))
    return min(before.cells, sheet.cells) == 1 or shift <= reach


def _separated(sheet: Sheet, per_cell: int) -> list[Sheet]:
    """Levels of one cell may share their center: they are told apart by the level before."""
    parts, rest = divmod(len(sheet.wh), per_cell)
    if sheet.cells > 1 or rest or parts > _MOST_SINGLE_CELLS:
        return [sheet]
    return [sheet._replace(wh=wh) for wh in np.split(sheet.wh, parts)]
