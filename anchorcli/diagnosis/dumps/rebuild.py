"""Finding a detector that makes some measured levels, and checking it against the dump."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice, product
from math import log2
from typing import Literal, NamedTuple, TypeAlias, get_args

import msgspec
import numpy as np
from msgspec.structs import replace

from anchorcli.base.arithmetic import Rounding, rounded
from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.errors import InputError
from anchorcli.base.limits import MAX_SIDE
from anchorcli.base.shapes import Shape
from anchorcli.detector.file import Tables, from_tables
from anchorcli.detector.grid import Conv, Grid, Offsets
from anchorcli.detector.model import Detector
from anchorcli.diagnosis.dumps import TOLERANCE
from anchorcli.diagnosis.dumps.dump import CenteredRows, Reading
from anchorcli.diagnosis.dumps.levels import (
    Centers,
    Levels,
    MeasuredLevel,
    blocks,
    edge_errors,
    finest,
    finest_first,
)
from anchorcli.diagnosis.identify.search import all_presets, roundness

Strides: TypeAlias = tuple[int, ...]

_ROUNDINGS = get_args(Grid.__annotations__["rounding"])
_STEPS = get_args(Grid.__annotations__["step"])
_OFFSET_DECIMALS = (2, 4, 7)
_MOST_GUESSED_SHAPES = 12


class GridRule(NamedTuple):
    """A grid that fits the dump at any of these heights and any of these widths."""

    grid: Grid
    heights: Ints
    widths: Ints

    @property
    def common_offset(self) -> bool:
        """Whether the offset is one that frameworks use."""
        return self.grid.offset in (0, 0.5, "half-if-divisible")

    @property
    def rank(self) -> tuple[bool, ...]:
        """A sort key that puts the most likely first."""
        offset = self.grid.offset
        return not self.common_offset, isinstance(offset, tuple), offset == "half-if-divisible"


class Rebuilt(NamedTuple):
    """A detector for one reading of a dump, made by the first of the `rules` that fit."""

    reading: Reading
    detector: Detector
    rules: list[GridRule]
    error: float
    same_as: tuple[str, ...]

    @property
    def rank(self) -> tuple[bool, ...]:
        """A sort key that puts the most likely first."""
        return not self.same_as, *self.rules[0].rank


def rebuild(reading: Reading, levels: Levels, slack: float, known: Shape | None) -> Rebuilt | None:
    """The detector that makes `levels`, if there is one. `slack` is a tolerance in their unit."""
    per_cell = tuple(len(level.wh) for level in levels)
    presets = {name: d for name, d in all_presets().items() if d.per_cell == per_cell}

    def same_as(shape: Shape) -> tuple[str, ...]:
        return tuple(n for n, d in presets.items() if _error(d, shape, reading, slack) is not None)

    guessing = known is None and reading.unit != "pixels"
    guesses = list(islice(_guess_shapes(levels, slack), _MOST_GUESSED_SHAPES)) if guessing else []
    usual = [] if known else [detector.input.shape for detector in presets.values()]
    # The best guess is a shape at which a preset has exactly these anchors.
    preferred = next(filter(same_as, dict.fromkeys(usual + guesses)), None)
    shapes: Sequence[Shape | None] = (
        ([preferred] if preferred else guesses) if guessing else [known]
    )
    for shape in shapes:
        with suppress(InputError):  # Measured values can break the limits of a detector file.
            for detector, rules in _detectors(reading, levels, slack, shape, preferred, guessing):
                chosen = detector.input.shape
                if (error := _error(detector, chosen, reading, slack)) is not None:
                    return Rebuilt(reading, detector, rules, error, same_as(chosen))
    return None


def _in_pixels(slack: float, reading: Reading, shape: Shape | None) -> float:
    return max(slack * max(reading.scale(shape)), TOLERANCE) if shape else slack


def _guess_shapes(levels: Levels, slack: float) -> Iterator[Shape]:
    """Shapes at which the finest step, a fraction, is a whole number of pixels, ideally 8."""
    y, x, *_ = finest(levels)
    down, across = y.step or x.step, x.step or y.step
    # Rounding side / grid down can take one from the stride on either axis.
    strides = (8, 16, 4, 32, *range(2, 65))
    for steps in dict.fromkeys(pair for s in strides for pair in product((s, s - 1), repeat=2)):
        sides = np.divide(steps, (down, across))
        whole = sides.round()
        possible = whole.min() >= 1 and whole.max() <= MAX_SIDE
        if possible and (abs(sides - whole) <= 4 * slack * sides).all():
            yield Shape(*map(int, whole))


def _detectors(
    reading: Reading,
    levels: Levels,
    slack: float,
    shape: Shape | None,
    preferred: Shape | None,
    guessed: bool,
) -> Iterator[tuple[Detector, list[GridRule]]]:
    """Detectors with ordinary and with inclusive corners, the more likely first."""
    tolerance = _in_pixels(slack, reading, shape)
    options = []
    for inclusive in (False, True)[: 1 + reading.has_sizes]:
        scale = reading.scale(shape) if shape else (1, 1)
        scaled = [level.scaled(*scale, grow=inclusive) for level in levels]
        if rules := _grid_rules(scaled, shape, tolerance):
            options.append((rules, scaled, inclusive))
    for rules, scaled, inclusive in sorted(options, key=lambda option: option[0][0].rank):
        grid, heights, widths = rules[0]
        height, width = preferred or (0, 0)
        chosen = Shape(_pick(heights, height), _pick(widths, width))
        native_format = reading.box_format if reading.has_sizes else "xy"
        tables = {
            "version": 1,
            "description": "Recovered from dumped anchors",
            "input": chosen._asdict(),
            "grid": msgspec.to_builtins(grid),
            "anchors": _recipe(scaled, chosen if guessed else None, tolerance)
            | {"inclusive": inclusive},
            "native": {"box_format": native_format, "unit": reading.unit},
        }
        yield from_tables(tables), rules


def _pick(sides: Ints, preferred: int) -> int:
    return preferred if preferred in sides else int(sides[::-1][roundness(sides[::-1]).argmin()])


def _recipe(levels: Levels, guessed: Shape | None, tolerance: float) -> Tables:
    """The `anchors` table: in pixels, or in fractions if the shape is only `guessed`."""
    unit, pixels = ("input", np.array(guessed[::-1])) if guessed else ("pixels", np.ones(2))
    wh = [_shortest(level.wh / pixels, tolerance / pixels.max() / 8) for level in levels]
    sides = {side for level in wh for pair in level for side in pair}
    if sides == {0} or (len(sides) == 1 and any(len(level) > 1 for level in wh)):
        per_cell = [len(level) for level in wh]
        return {"kind": "points", "unit": unit, "per_cell": per_cell, "size": sides.pop()}
    return {"kind": "table", "unit": unit, "wh": wh}


def _shortest(values: Floats, tolerance: float) -> list[list[float]]:
    """(A, 2) `values`, each with the fewest decimals that keep it within `tolerance`."""
    result = values.copy()
    for decimals in reversed(range(10)):
        short = values.round(decimals)
        result = np.where(abs(short - values) <= tolerance, short, result)
    pairs: list[list[float]] = result.tolist()
    return pairs


def _error(detector: Detector, shape: Shape, reading: Reading, slack: float) -> float | None:
    """The largest distance in pixels between the detector's anchors and the dump's, if small."""
    try:
        if detector.lattice(shape).total != len(reading.anchors):
            return None
    except InputError:
        return None
    ours, theirs = CenteredRows.of(detector.anchors(shape).boxes, "xyxy"), reading.pixels(shape)
    if not reading.has_sizes:
        ours = ours.times((1, 1, 0, 0))
    error = 0.0
    for rows in blocks(len(ours)):
        error = max(error, float(edge_errors(ours[rows], theirs[rows]).max()))
        if error > _in_pixels(slack, reading, shape):
            return None
    return error


def _grid_rules(levels: Levels, shape: Shape | None, tolerance: float) -> list[GridRule]:
    """Every rule that gives the centers of `levels` (in pixels), the most likely first."""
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
    return sorted(rules, key=lambda rule: rule.rank)


def _extent(levels: Levels) -> tuple[float, float]:
    """Roughly the height and width that the cells cover."""
    height = max(level.y.cells * level.y.step for level in levels)
    width = max(level.x.cells * level.x.step for level in levels)
    step = max(finest(levels).x.step, finest(levels).y.step)
    return height or step, width or step


def _grids(levels: Levels, shape: Shape | None) -> Iterator[Grid]:
    """Every rule for the number and spacing of cells, with a placeholder for the offset."""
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


def _convs(levels: Levels) -> tuple[Conv, ...]:
    """The unpadded 3x3 convolutions that could have made the last levels, as in SSD."""
    count = 0
    while count < len(levels) - 1:
        before, level = levels[-count - 2], levels[-count - 1]
        if (before.y.cells - 2, before.x.cells - 2) != level.grid:
            break
        count += 1
    return (Conv(3),) * count


def _measured_strides(levels: Levels) -> Strides:
    """The steps between centers. A level with one cell has none, so its center decides."""
    offset = max(_offsets(finest(levels)))
    strides = [0] * len(levels)
    for position in finest_first(levels):
        y, x, *_ = levels[position]
        placed = max(y.first, x.first) / offset if offset > 0.05 else 0
        strides[position] = round(max(y.step, x.step) or placed) or 2 * max(strides)
    return tuple(strides)


def _doubling(levels: Levels, sides: tuple[float, float]) -> Iterator[Strides]:
    """Strides that double from level to level, from those near the finest level's step."""
    step, order = max(sides) / max(finest(levels).grid), finest_first(levels)
    for first in (1 << max(round(log2(step)), 0), round(step), round(step) + 1):
        yield tuple(first << order.index(position) for position in range(len(levels)))


def _dividing(levels: Levels, sides: tuple[float, float], rounding: Rounding) -> Strides:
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
    step = max(level.x.step, level.y.step)
    return level.x.first / (level.x.step or step), level.y.first / (level.y.step or step)


def _placements(grid: Grid, levels: Levels) -> Iterator[Grid]:
    """`grid` with the common offsets, then with a measured one, then with one per level."""
    yield from (replace(grid, offset=usual) for usual in (0.5, 0, "half-if-divisible"))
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
    fits = np.stack(grid.cells(sides), 1) == [line.cells for line in lines]
    return sides.compress(fits.all(1))


def _with_centers(
    grid: Grid, name: Literal["x", "y"], lines: Sequence[Centers], sides: Ints, tolerance: float
) -> Ints:
    """Those of `sides` at which `grid` has these centers."""
    fits = np.ones(len(sides), bool)
    for axis, line in zip(grid.axes(sides, name), lines, strict=True):
        for cell in (0, line.cells - 1):
            fits &= abs(axis.center(cell) - line.first - cell * line.step) <= tolerance
        if not fits.any():
            break
    return sides[fits]
