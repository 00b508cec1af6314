"""The `grid` tables that give the centers of some measured levels, which are in pixels."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, product, takewhile
from typing import Literal, NamedTuple, get_args

import numpy as np
from msgspec.structs import replace

from anchorcli.base.arithmetic import Rounding, rounded
from anchorcli.base.arrays import Ints
from anchorcli.base.limits import MAX_SIDE
from anchorcli.base.shapes import Shape
from anchorcli.detector.grid import Conv, Grid, Offsets
from anchorcli.diagnosis.dumps.levels import Centers, Levels, MeasuredLevel, finest, finest_first

_COMMON_OFFSETS = (0.5, 0, "half-if-divisible")
_OFFSET_DECIMALS = (2, 4, 7)
"""A measured offset is written with the first of these numbers of decimals that fits."""


class GridRule(NamedTuple):
    """A grid that fits the dump at any of these heights and any of these widths."""

    grid: Grid
    heights: Ints
    widths: Ints

    @property
    def rare_offset(self) -> bool:
        """Whether the offset is one that no framework uses."""
        return self.grid.offset not in _COMMON_OFFSETS

    @property
    def rank(self) -> tuple[bool, bool, bool]:
        """A sort key that puts the most likely first."""
        offset = self.grid.offset
        return self.rare_offset, isinstance(offset, tuple), offset == "half-if-divisible"


def grid_rules(levels: Levels, shape: Shape | None, tolerance: float) -> Iterator[GridRule]:
    """Every rule that gives the centers of `levels`, at `shape` or else at any."""
    down, across = [level.y for level in levels], [level.x for level in levels]
    height, width = shape or (None, None)
    for grid in _grids(levels, shape):
        heights, widths = _with_cells(grid, down, height), _with_cells(grid, across, width)
        for placed in _placements(grid, levels) if len(heights) and len(widths) else ():
            tall = _with_centers(placed, "y", heights, down, tolerance)
            if len(tall) and len(wide := _with_centers(placed, "x", widths, across, tolerance)):
                yield GridRule(placed, tall, wide)
                break


def _grids(levels: Levels, shape: Shape | None) -> Iterator[Grid]:
    """Every rule for the number and spacing of cells, with a placeholder for the offset."""
    spans = [np.multiply(n.grid, (n.y.step or n.step, n.x.step or n.step)) for n in levels]
    sides = shape or np.nanmax(spans, 0).tolist()
    steps, roundings = (get_args(Grid.__annotations__[key]) for key in ("step", "rounding"))
    for convs, step, rounding in product(dict.fromkeys([(), _convs(levels)]), steps, roundings):
        spaced = step == "stride"
        strides = _measured_strides(levels) if spaced else _dividing(levels, sides, rounding)
        if min(strides) >= 1 and max(strides) <= MAX_SIDE:
            grid = Grid(strides=strides, rounding=rounding, last_convs=convs, step=step, offset=0)
            base_first = any(level.base_first for level in levels)
            yield replace(grid, order="base,row,column") if base_first else grid


def _convs(levels: Levels) -> tuple[Conv, ...]:
    """The unpadded 3x3 convolutions that could have made the last levels, as in SSD."""
    shrunk = [(a.y.cells - 2, a.x.cells - 2) == b.grid for a, b in pairwise(levels)]
    return (Conv(3),) * len(list(takewhile(bool, reversed(shrunk))))


def _measured_strides(levels: Levels) -> tuple[int, ...]:
    """The steps between centers. A level with one cell has none, so its center decides."""
    offset = max(_offsets(finest(levels)))
    strides = [0] * len(levels)
    for position in finest_first(levels):
        level = levels[position]
        by_center = max(0, level.y.first, level.x.first) / offset if round(offset, 1) > 0 else 0
        strides[position] = round(level.step or by_center) or 2 * max(strides)
    return tuple(strides)


def _dividing(levels: Levels, sides: Sequence[float], rounding: Rounding) -> tuple[int, ...]:
    """For each level a stride that divides `sides` into its cells, a power of two if one does."""
    strides = np.arange(1, min(2 * max(sides) + 2, MAX_SIDE), dtype=int)
    rows, columns = (rounded(round(side) / strides, rounding) for side in sides)
    found = []
    for level in levels:
        fitting = strides[(rows == level.y.cells) & (columns == level.x.cells)].tolist()
        powers = [stride for stride in fitting if stride.bit_count() == 1]
        found.append((powers or fitting or [round(max(sides) / max(level.grid))])[0])
    return tuple(found)


def _offsets(level: MeasuredLevel) -> tuple[float, float]:
    """The first center, x then y, in steps."""
    x, y = (axis.first / (axis.step or level.step) for axis in (level.x, level.y))
    return x, y


def _placements(grid: Grid, levels: Levels) -> Iterator[Grid]:
    """`grid` with the common offsets, then with a measured one, then with one per level."""
    yield from (replace(grid, offset=common) for common in _COMMON_OFFSETS)
    for digits in _OFFSET_DECIMALS:
        yield replace(grid, offset=_written(*_offsets(finest(levels)), digits))
    for digits in _OFFSET_DECIMALS if grid.step == "stride" else ():
        pairs = zip(levels, grid.strides, strict=True)
        own = (_written(level.x.first / s, level.y.first / s, digits) for level, s in pairs)
        yield replace(grid, offset=tuple(own))


def _written(x: float, y: float, digits: int) -> float | Offsets:
    x, y = round(x, digits), round(y, digits)
    return x if x == y else Offsets(x, y)


def _with_cells(grid: Grid, lines: Sequence[Centers], side: int | None) -> Ints:
    """The input sides at which `grid` has these cells. With `side`, only that one is tried."""
    cells, stride = lines[0].cells, grid.strides[0]
    near = np.arange(max((cells - 1) * stride, 1), min((cells + 1) * stride, MAX_SIDE + 1))
    sides = near if side is None else np.array([side])
    return sides.compress((np.stack(grid.cells(sides), 1) == [n.cells for n in lines]).all(1))


def _with_centers(
    grid: Grid, name: Literal["x", "y"], sides: Ints, lines: Sequence[Centers], tolerance: float
) -> Ints:
    """Those of `sides` along which `grid` has these centers."""
    misses = np.zeros(len(sides), bool)
    for axis, line in zip(grid.axes(sides, name), lines, strict=True):
        for cell in (0, line.cells - 1):
            misses |= abs(axis.center(cell) - line.first - cell * line.step) > tolerance
    return sides[~misses]
