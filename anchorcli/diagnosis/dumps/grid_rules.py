"""The `grid` tables, and the shapes, that put cells where a dump has them. All in pixels."""

from collections.abc import Iterator, Sequence
from itertools import product
from math import log2
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from msgspec.structs import replace

from anchorcli.base.arithmetic import Rounding, rounded
from anchorcli.base.arrays import Ints
from anchorcli.base.limits import MAX_SIDE
from anchorcli.base.shapes import Shape
from anchorcli.detector.grid import Conv, Grid, Offsets
from anchorcli.diagnosis.dumps.layout import Line, Sheet, finest, finest_first

Strides: TypeAlias = tuple[int, ...]

_ROUNDINGS: tuple[Literal["ceil", "floor", "half-up"], ...] = ("ceil", "floor", "half-up")
_STEPS: tuple[Literal["stride", "side/grid", "floor(side/grid)"], ...] = (
    "stride",
    "side/grid",
    "floor(side/grid)",
)
_DIGITS = (2, 4, 7)


class GridRule(NamedTuple):
    """A grid that fits, at any of these heights with any of these widths."""

    grid: Grid
    heights: Ints
    widths: Ints

    @property
    def usual_offset(self) -> bool:
        """Whether some framework places its centers so."""
        return self.grid.offset in (0, 0.5, "half-if-divisible")

    @property
    def oddness(self) -> tuple[bool, ...]:
        """Less is likelier."""
        offset = self.grid.offset
        return not self.usual_offset, isinstance(offset, tuple), offset == "half-if-divisible"


def grid_rules(levels: Sequence[Sheet], shape: Shape | None, tolerance: float) -> list[GridRule]:
    """Every rule that gives the centers of `levels`, at `shape` or any, the likeliest first."""
    down, across = [level.y for level in levels], [level.x for level in levels]
    height, width = shape or (None, None)
    rules = []
    for grid in _grids(levels, shape):
        heights, widths = _with_cells(grid, down, height), _with_cells(grid, across, width)
        for placed in _placements(grid, levels) if len(heights) and len(widths) else ():
            tall = _with_centers(placed, "y", down, heights, tolerance)
            if len(tall) and len(wide := _with_centers(placed, "x", across, widths, tolerance)):
                rules.append(GridRule(placed, tall, wide))
                break
    return sorted(rules, key=lambda rule: rule.oddness)


def _extent(levels: Sequence[Sheet]) -> tuple[float, float]:
    """Roughly the height and width that the cells cover."""
    height = max(level.y.cells * level.y.step for level in levels)
    width = max(level.x.cells * level.x.step for level in levels)
    step = max(finest(levels).x.step, finest(levels).y.step)
    return height or step, width or step


def _grids(levels: Sequence[Sheet], shape: Shape | None) -> Iterator[Grid]:
    """Each rule for the number and the spacing of cells. Its offset is still to be found."""
    sides = shape or _extent(levels)
    base_first = any(level.base_first for level in levels)
    for convs, step, rounding in product(dict.fromkeys([(), _convs(levels)]), _STEPS, _ROUNDINGS):
        if step == "stride":
            options = [_measured_strides(levels)]
        else:
            options = [*_doubling(levels, sides), _dividing(levels, sides, rounding)]
        for strides in dict.fromkeys(options):
            if min(strides) >= 1 and max(strides) <= MAX_SIDE:
                yield Grid(
                    strides=strides,
                    rounding=rounding,
                    last_convs=convs,
                    step=step,
                    offset=0,
                    order="base,row,column" if base_first else "row,column,base",
                )


def _convs(levels: Sequence[Sheet]) -> tuple[Conv, ...]:
    """The unpadded 3x3 convolutions that could have made the last levels, as in SSD."""
    count = 0
    while count < len(levels) - 1:
        before, level = levels[-count - 2], levels[-count - 1]
        if (before.y.cells - 2, before.x.cells - 2) != level.grid:
            break
        count += 1
    return (Conv(3),) * count


def _measured_strides(levels: Sequence[Sheet]) -> Strides:
    """The steps between centers. One cell has none, so where its center lies has to tell."""
    offset = max(_offsets(finest(levels)))
    strides = [0] * len(levels)
    for position in finest_first(levels):
        y, x, *_ = levels[position]
        placed = max(y.first, x.first) / offset if offset > 0.05 else 0
        strides[position] = round(max(y.step, x.step) or placed) or 2 * max(strides)
    return tuple(strides)


def _doubling(levels: Sequence[Sheet], sides: tuple[float, float]) -> Iterator[Strides]:
    """Strides that double from level to level, from those near the finest level's step."""
    step, order = max(sides) / max(finest(levels).grid), finest_first(levels)
    for first in (1 << max(round(log2(step)), 0), round(step), round(step) + 1):
        yield tuple(first << order.index(position) for position in range(len(levels)))


def _dividing(levels: Sequence[Sheet], sides: tuple[float, float], rounding: Rounding) -> Strides:
    """For each level a stride that divides `sides` into its cells, a power of two if one does."""
    strides = np.arange(1, min(2 * max(sides) + 2, MAX_SIDE), dtype=int)
    rows, columns = (rounded(round(side) / strides, rounding) for side in sides)
    found = []
    for level in levels:
        fitting = strides[(rows == level.y.cells) & (columns == level.x.cells)].tolist()
        powers = [stride for stride in fitting if stride.bit_count() == 1]
        found.append((powers or fitting or [round(max(sides) / max(level.grid))])[0])
    return tuple(found)


def _offsets(level: Sheet) -> tuple[float, float]:
    """The first center, x then y, in steps."""
    step = max(level.x.step, level.y.step)
    return level.x.first / (level.x.step or step), level.y.first / (level.y.step or step)


def _placements(grid: Grid, levels: Sequence[Sheet]) -> Iterator[Grid]:
    """`grid` with the usual offsets, then with one measured offset, then with each level's own."""
    yield from (replace(grid, offset=usual) for usual in (0.5, 0, "half-if-divisible"))
    for digits in _DIGITS:
        yield replace(grid, offset=_written(*_offsets(finest(levels)), digits))
    for digits in _DIGITS if grid.step == "stride" else ():
        pairs = zip(levels, grid.strides, strict=True)
        own = (_written(level.x.first / s, level.y.first / s, digits) for level, s in pairs)
        yield replace(grid, offset=tuple(own))


def _written(x: float, y: float, digits: int) -> float | Offsets:
    x, y = round(x, digits), round(y, digits)
    return x if x == y else Offsets(x, y)


def _with_cells(grid: Grid, lines: Sequence[Line], side: int | None) -> Ints:
    """The sides, of all or of the one given, along which `grid` has the lines' cells."""
    cells, stride = lines[0].cells, grid.strides[0]
    near = np.arange(max((cells - 1) * stride, 1), min((cells + 1) * stride, MAX_SIDE + 1))
    sides = near if side is None else np.array([side])
    fits = np.stack(grid.cells(sides), 1) == [line.cells for line in lines]
    return sides.compress(fits.all(1))


def _with_centers(
    grid: Grid, name: Literal["x", "y"], lines: Sequence[Line], sides: Ints, tolerance: float
) -> Ints:
    """Those of `sides` along which `grid` has the lines' centers."""
    fits = np.ones(len(sides), bool)
    for axis, line in zip(grid.axes(sides, name), lines, strict=True):
        for cell in (0, line.cells - 1):
            fits &= abs(axis.center(cell) - line.first - cell * line.step) <= tolerance
        if not fits.any():
            break
    return sides[fits]
