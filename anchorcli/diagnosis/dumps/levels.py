"""Measuring the levels in a list of anchors, in any unit, from the numbers alone.

On a level, an anchor's x and width depend on its column alone, and its y and height on its row.
Clipping keeps that true, so clipped anchors are measured in the same way, by the edges that are
left. A center or a size that clipping has hidden is NaN, and so differs from nothing.
"""

from collections.abc import Iterator, Sequence
from math import prod
from typing import NamedTuple, TypeAlias

import numpy as np

from anchorcli.base.arrays import Bools, Floats
from anchorcli.base.limits import MAX_LEVELS, MAX_PER_CELL, MAX_SIDE
from anchorcli.diagnosis.dumps.rows import Clip

_MOST_SINGLE_CELLS = 6
"""Any box can pass for a level with one cell, so more such levels are only a list of boxes."""
_MOST_CLIPPED_PER_CELL = 64
"""Clipping moves a cell's centers apart, so each number of anchors up to this one is tried."""


class Centers(NamedTuple):
    """Evenly spaced centers along one axis. A single center has a step of 0."""

    cells: int
    first: float
    step: float

    def scaled(self, factor: float, shift: float) -> "Centers":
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
        return prod(self.grid)

    @property
    def total(self) -> int:
        """The number of anchors."""
        return self.cells * len(self.wh)

    @property
    def step(self) -> float:
        """The larger of the two steps, or 0 if neither can be seen."""
        return max(0, self.x.step, self.y.step)

    def scaled(self, height: float, width: float, grow: float = 0) -> "MeasuredLevel":
        """The level in another unit, with right and bottom edges then moved out by `grow`."""
        y, x = self.y.scaled(height, grow / 2), self.x.scaled(width, grow / 2)
        return MeasuredLevel(y, x, self.wh * (width, height) + grow, self.base_first)


Levels: TypeAlias = Sequence[MeasuredLevel]


def finest_first(levels: Levels) -> list[int]:
    """The levels' positions, from the most cells to the fewest."""
    return sorted(range(len(levels)), key=lambda position: -levels[position].cells)


def finest(levels: Levels) -> MeasuredLevel:
    """The level with the most cells."""
    return levels[finest_first(levels)[0]]


def by_cell(rows: Floats, levels: Levels) -> Iterator[Floats]:
    """(N, K) `rows` as a (rows, columns, A, K) view for each of `levels`."""
    for level in levels:
        own, rows = rows[: level.total], rows[level.total :]
        if level.base_first:
            yield own.reshape(len(level.wh), *level.grid, -1).transpose(1, 2, 0, 3)
        else:
            yield own.reshape(*level.grid, len(level.wh), -1)


def whole_levels(anchors: Floats, tolerance: float, clip: Clip | None = None) -> Levels:
    """The levels, if they account for every row. Otherwise there are none."""
    levels = leading_levels(anchors, tolerance, clip)
    return levels if sum(level.total for level in levels) == len(anchors) else []


def leading_levels(anchors: Floats, tolerance: float, clip: Clip | None = None) -> Levels:
    """The levels that `anchors` start with. Centers must run along x first."""
    levels: list[MeasuredLevel] = []
    while len(anchors) and (found := _next_level(anchors, tolerance, clip, levels)):
        if levels and _is_another_base(levels[-1], found, tolerance):
            wh = np.vstack([levels[-1].wh, found.wh])
            levels[-1] = levels[-1]._replace(wh=wh, base_first=True)
        elif _belongs(levels, found):
            levels.append(found)
        else:
            break
        anchors = anchors[found.total :]
    return levels if any(level.cells > 1 for level in levels) else []


def levels_like(anchors: Floats, like: Levels, tolerance: float, clip: Clip) -> Levels:
    """The levels of clipped `anchors`, if they have the grids and the order of `like`."""
    levels = []
    for cells, other in zip(by_cell(anchors, like), like, strict=True):
        if not (level := _measure(cells, tolerance, clip)):
            return []
        levels.append(level._replace(base_first=other.base_first))
    return levels


def _next_level(
    anchors: Floats, tolerance: float, clip: Clip | None, before: Levels
) -> MeasuredLevel | None:
    """The largest grid that `anchors` start with."""
    at_first_center = np.abs(anchors[:MAX_PER_CELL, :2] - anchors[0, :2]).max(1) <= tolerance
    in_cell = len(anchors) if clip else _leading(at_first_center)
    counts = range(1, _MOST_CLIPPED_PER_CELL + 1) if clip else [in_cell]
    grids = [(*_grid(anchors, count, tolerance), count) for count in counts]
    grids = [grid for grid in grids if grid[:2] != (1, 1)]
    # One cell has no neighbor to show where it ends, so go by the level before.
    previous = len(before[-1].wh) if before else in_cell
    grids.append((1, 1, previous if in_cell % previous == 0 else min(in_cell, MAX_PER_CELL)))
    for grid in sorted(grids, key=lambda grid: (grid[:2] != (1, 1), prod(grid)), reverse=True):
        if level := _measure(anchors[: prod(grid)].reshape(*grid, 4), tolerance, clip):
            return level
    return None


def _grid(anchors: Floats, per_cell: int, tolerance: float) -> tuple[int, int]:
    """The rows and columns that `anchors` start with, if a cell has `per_cell` of them."""
    columns = _run(anchors, per_cell, 0, tolerance)
    return _run(anchors, per_cell * columns, 1, tolerance), columns


def _run(anchors: Floats, size: int, axis: int, tolerance: float) -> int:
    """How many groups of `size` anchors move on along `axis`, and not at all along the other."""
    count = min(len(anchors) // size, MAX_SIDE)
    groups = anchors[: count * size].reshape(count, size, 4)[:, :_MOST_CLIPPED_PER_CELL]
    for window in (2, 256, count):  # Wrong sizes fail at once, and most runs are short.
        moves = np.diff(groups[:window], axis=0)
        along, across = moves[..., axis].max(1), np.abs(moves[..., 1 - axis :: 2]).max((1, 2))
        if (run := 1 + _leading((along > tolerance / 2) & (across <= 2 * tolerance))) < window:
            break
    return run


def _leading(flags: Bools) -> int:
    return len(flags) if flags.all() else int(flags.argmin())


def _measure(cells: Floats, tolerance: float, clip: Clip | None) -> MeasuredLevel | None:
    """The level whose anchors are the (rows, columns, A, 4) `cells`, if they are regular."""
    across, down = cells[0, ..., ::2], cells[:, 0, :, 1::2]
    x = _measure_axis(across, tolerance, clip, clip.width if clip else np.inf)
    y = _measure_axis(down, tolerance, clip, clip.height if clip else np.inf)
    if not (x and y):
        return None
    strays = cells[..., ::2] - across, cells[..., 1::2] - down[:, None]
    if max(np.abs(stray).max() for stray in strays) > 2 * tolerance:
        return None
    return MeasuredLevel(y[0], x[0], np.stack([x[1], y[1]], 1))


def _measure_axis(
    cells: Floats, tolerance: float, clip: Clip | None, limit: float
) -> tuple[Centers, Floats] | None:
    """The centers and the (A,) sides behind (n, A, 2) centers and sides along one axis."""
    centers, sides = cells[..., 0], cells[..., 1]
    signs, index = np.array([-1, 1])[:, None, None], np.arange(len(cells))[:, None]
    edges = centers + signs * sides / 2  # (2, n, A)
    if clip:
        held = edges if clip.clamp == "corners" else centers
        edges = np.where((held > tolerance) & (held < limit - tolerance), edges, np.nan)
    # Fit parallel lines, one for each edge of each base anchor. `0 * edges` carries their NaNs.
    spread = index - _mean(index + 0 * edges, 1) + 0 * edges
    step = _mean(spread * edges) / _mean(spread**2) if np.nan_to_num(spread).any() else np.nan
    step = step if len(cells) > 1 else 0
    starts = _mean(edges - step * index, 1)
    first = _mean(starts.mean(0))
    reach = _mean(signs * (starts - first), 0)
    if (np.abs(first + step * index + signs * reach - edges) > 2 * tolerance).any():
        return None
    return Centers(len(cells), *(np.asarray(n).item() for n in (first, step))), 2 * reach.ravel()


def _mean(values: Floats, axis: int | None = None) -> Floats:
    """The mean of the values that are not NaN. Unlike `nanmean`, it gives no warning for none."""
    counts = np.isfinite(values).sum(axis, keepdims=True)
    means: Floats = np.nansum(values, axis, keepdims=True) / np.where(counts, counts, np.nan)
    return means


def _is_another_base(level: MeasuredLevel, found: MeasuredLevel, tolerance: float) -> bool:
    """Whether `found` continues a level that lists its base anchors one after the other."""
    one_by_one = len(found.wh) == 1 and (level.base_first or len(level.wh) == 1)
    moved = level.x.distance(found.x) > 2 * tolerance or level.y.distance(found.y) > 2 * tolerance
    return one_by_one and level.grid == found.grid and not moved and len(level.wh) < MAX_PER_CELL


def _belongs(levels: Levels, found: MeasuredLevel) -> bool:
    """Whether `found` can be a whole level, and is not what follows a missing or stray row."""
    if len(levels) >= MAX_LEVELS or sum(level.cells == 1 for level in levels) >= _MOST_SINGLE_CELLS:
        return False
    first = finest(levels) if levels else found
    if min(first.cells, found.cells) == 1:
        return True
    # All levels cover one input, so they start near its corner and have about its proportions.
    reach = 2 * max(first.step, found.step)
    axes = (first.x, found.x), (first.y, found.y)
    far = any(abs(a.first - b.first) > reach for a, b in axes if bool(a.step) == bool(b.step))
    return not (far or _is_flatter(first.grid, found.grid) or _is_flatter(found.grid, first.grid))


def _is_flatter(a: tuple[int, int], b: tuple[int, int]) -> bool:
    """Whether grid `a` is twice as flat as `b`, even if convolutions took two cells off a side."""
    return a[1] / (a[0] + 2) > 2 * (b[1] + 2) / b[0]
