"""Finding the levels in a list of anchors, from the numbers alone.

Anchors are (N, 4) cxcywh here, in any unit.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from anchorcli.base.arrays import Bools, Floats
from anchorcli.base.limits import MAX_LEVELS, MAX_PER_CELL, MAX_SIDE

BLOCK_ROWS = 2**13
_MOST_SINGLE_CELLS = 6
"""Any box can pass for a level with one cell, so more such levels are only a list of boxes."""


class Centers(NamedTuple):
    """Evenly spaced centers along one axis. A single center has a step of 0."""

    cells: int
    first: float
    step: float

    @property
    def values(self) -> Floats:
        """(cells,) every center."""
        return self.first + self.step * np.arange(self.cells)

    def scaled(self, factor: float, shift: float = 0) -> "Centers":
        """The same centers in another unit."""
        return Centers(self.cells, self.first * factor + shift, self.step * factor)

    def distance(self, other: "Centers") -> float:
        """The largest distance between two centers of the same cell."""
        start, last = other.first - self.first, min(self.cells, other.cells) - 1
        return max(abs(start), abs(start + (other.step - self.step) * last))


class MeasuredLevel(NamedTuple):
    """A level as it was measured in a dump. `wh` is (A, 2)."""

    y: Centers
    x: Centers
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

    def scaled(self, height: float, width: float, grow: float = 0) -> "MeasuredLevel":
        """The level in another unit, with right and bottom edges then moved out by `grow`."""
        y, x = self.y.scaled(height, grow / 2), self.x.scaled(width, grow / 2)
        return MeasuredLevel(y, x, self.wh * (width, height) + grow, self.base_first)

    def by_cell(self, rows: Floats) -> Floats:
        """View (total, 4) anchors in the order of this level as (rows, columns, A, 4)."""
        if self.base_first:
            return rows.reshape(-1, *self.grid, 4).transpose(1, 2, 0, 3)
        return rows.reshape(*self.grid, -1, 4)

    def anchors(self) -> Floats:
        """(total, 4) the level's anchors."""
        rows = np.empty((self.total, 4))
        cells = self.by_cell(rows)
        cells[..., 0], cells[..., 1] = self.x.values[:, None], self.y.values[:, None, None]
        cells[..., 2], cells[..., 3] = self.wh.T
        return rows


Levels: TypeAlias = Sequence[MeasuredLevel]


def blocks(count: int) -> Iterator[slice]:
    """Slices of `count` rows that fit in the cache. A comparison can also stop early on them."""
    return (slice(start, start + BLOCK_ROWS) for start in range(0, count, BLOCK_ROWS))


def edge_errors(a: Floats, b: Floats) -> Floats:
    """(N,) the largest distance between an edge of `a` and the same edge of `b`."""
    x, y, width, height = np.abs(a - b).T
    errors: Floats = np.maximum(x + width / 2, y + height / 2)
    return errors


def find_levels(
    anchors: Floats,
    tolerance: float,
    measure: Callable[[Floats, float, Levels], MeasuredLevel | None] | None = None,
) -> tuple[list[MeasuredLevel], int]:
    """The levels at the start of `anchors`, and how many anchors they account for.

    Centers must run along x first. Within a level, the base anchor may vary fastest or slowest.
    `measure` finds the grid that some anchors start with, given the levels before it.
    """
    levels: list[MeasuredLevel] = []
    done, measure = 0, measure or _next_level
    while done < len(anchors) and (found := measure(anchors[done:], tolerance, levels)):
        if levels and _is_another_base(levels[-1], found, tolerance):
            wh = np.vstack([levels[-1].wh, found.wh])
            levels[-1] = levels[-1]._replace(wh=wh, base_first=True)
        elif _belongs(levels, found):
            levels += _separated(found, len(levels[-1].wh) if levels else len(found.wh))
        else:
            break
        done += found.total
    return (levels, done) if any(level.cells > 1 for level in levels) else ([], 0)


def finest(levels: Levels) -> MeasuredLevel:
    """The level with the most cells."""
    return max(levels, key=lambda level: level.cells)


def finest_first(levels: Levels) -> list[int]:
    """The levels' positions, from the most cells to the fewest."""
    return sorted(range(len(levels)), key=lambda position: -levels[position].cells)


def _next_level(anchors: Floats, tolerance: float, before: Levels) -> MeasuredLevel | None:
    """The largest grid that `anchors` start with."""
    shared = np.abs(anchors[: MAX_PER_CELL + 1, :2] - anchors[0, :2]) <= tolerance
    per_cell = leading(shared[:, 0] & shared[:, 1])
    columns = _run(anchors[: len(anchors) // per_cell * per_cell : per_cell], 0, tolerance)
    width = per_cell * columns
    rows = _run(anchors[: len(anchors) // width * width : width], 1, tolerance)
    cells = anchors[: rows * width].reshape(rows, columns, per_cell, 4)
    (x, widths), (y, heights) = _measure(cells[0, ..., ::2]), _measure(cells[:, 0, :, 1::2])
    found = MeasuredLevel(y, x, np.stack([widths, heights], 1))
    errors = found.anchors()
    errors -= anchors[: found.total]
    regular = max(errors.max(), -errors.min()) <= 2 * tolerance
    return found if regular and per_cell <= MAX_PER_CELL else None


def _run(anchors: Floats, axis: int, tolerance: float) -> int:
    """How many of the first anchors are one anchor, repeated at even steps along `axis`."""
    for window in (256, MAX_SIDE):  # Nearly every run ends within the first window.
        steps = np.diff(anchors[:window, axis])
        moved = np.abs(np.delete(anchors[1:window] - anchors[0], axis, 1)).max(1, initial=0)
        even = (steps > tolerance) & (np.abs(steps - steps[:1]) <= 2 * tolerance)
        if (run := 1 + leading(even & (moved <= 2 * tolerance))) < window:
            break
    return run


def leading(flags: Bools) -> int:
    """How many of the first flags are set."""
    return len(flags) if flags.all() else int(flags.argmin())


def _measure(cells: Floats) -> tuple[Centers, Floats]:
    """The centers and the (A,) sides, from (n, A, 2) centers and sides along one axis."""
    centers, spread = cells[..., 0].mean(1), np.arange(len(cells)) - (len(cells) - 1) / 2
    step = float(spread @ centers / (spread @ spread)) if len(cells) > 1 else 0.0
    line = Centers(len(cells), float(centers.mean() + step * spread[0]), step)
    return line, (cells[..., 1].min(0) + cells[..., 1].max(0)) / 2


def _is_another_base(level: MeasuredLevel, found: MeasuredLevel, tolerance: float) -> bool:
    return (
        len(found.wh) == 1
        and (level.base_first or len(level.wh) == 1)
        and len(level.wh) < MAX_PER_CELL
        and level.grid == found.grid
        and max(level.x.distance(found.x), level.y.distance(found.y)) <= 2 * tolerance
    )


def _belongs(levels: Levels, found: MeasuredLevel) -> bool:
    """Whether `found` is a whole level: all levels have similar origins and proportions."""
    if len(levels) >= MAX_LEVELS or sum(level.cells == 1 for level in levels) >= _MOST_SINGLE_CELLS:
        return False
    before = finest(levels) if levels else found
    (r, c), (rows, columns) = before.grid, found.grid
    if 2 * (r + 2) * (columns + 2) < c * rows or 2 * (c + 2) * (rows + 2) < r * columns:
        return False
    reach = 2 * max(before.x.step, before.y.step, found.x.step, found.y.step)
    # Where one level has a single cell and the other many, that cell may be far from the origin.
    return min(before.cells, found.cells) == 1 or all(
        abs(a.first - b.first) <= reach or (a.cells > 1) != (b.cells > 1)
        for a, b in ((before.x, found.x), (before.y, found.y))
    )


def _separated(found: MeasuredLevel, per_cell: int) -> list[MeasuredLevel]:
    """Split one cell into levels that share its center, going by the previous `per_cell`."""
    parts, rest = divmod(len(found.wh), per_cell)
    if found.cells > 1 or rest or parts > _MOST_SINGLE_CELLS:
        return [found]
    return [found._replace(wh=wh) for wh in np.split(found.wh, parts)]
