"""Finding a detector that makes some measured levels, and checking it against the dump."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice, pairwise, product, takewhile
from math import log2
from typing import NamedTuple, get_args

import msgspec
import numpy as np
from msgspec.structs import replace

from anchorcli.base.arithmetic import Rounding, rounded
from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.errors import InputError
from anchorcli.base.limits import MAX_SIDE
from anchorcli.base.shapes import Shape
from anchorcli.detector.file import Tables, from_tables
from anchorcli.detector.grid import Axis, Conv, Grid, Offsets
from anchorcli.detector.model import Detector
from anchorcli.diagnosis.dumps import TOLERANCE
from anchorcli.diagnosis.dumps.clipping import Clip, clips_at
from anchorcli.diagnosis.dumps.dump import DumpReading
from anchorcli.diagnosis.dumps.levels import Centers, Levels, MeasuredLevel, finest, finest_first
from anchorcli.diagnosis.dumps.rows import CenteredRows, largest_error
from anchorcli.diagnosis.identify.identify import all_presets
from anchorcli.diagnosis.identify.search import roundness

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
    def rare_offset(self) -> bool:
        """Whether the offset is one that no framework uses."""
        return self.grid.offset not in (0, 0.5, "half-if-divisible")

    @property
    def rank(self) -> tuple[bool, bool, bool]:
        """A sort key that puts the most likely first."""
        offset = self.grid.offset
        return self.rare_offset, isinstance(offset, tuple), offset == "half-if-divisible"


class Measured(NamedTuple):
    """The levels found in one reading of a dump. `slack` is a tolerance in the reading's unit."""

    reading: DumpReading
    levels: Levels
    slack: float
    clip: Clip | None = None
    """How the dump's anchors were clipped, in the reading's unit."""

    def rebuild(self, known: Shape | None) -> "Rebuilt | None":
        """The detector that makes these levels, if there is one."""
        guessing = known is None and self.reading.unit != "pixels"
        guesses = list(islice(self._guess_shapes(), _MOST_GUESSED_SHAPES)) if guessing else []
        defaults = [] if known else [d.input.shape for d in self._presets().values()]
        # The best guess is a shape at which a preset has exactly these anchors.
        of_presets = sorted(filter(self._same_as, set(defaults)))
        best = next(iter(of_presets or filter(self._same_as, guesses)), None)
        # A preset whose sizes are fractions too has the same ones at the shapes nearby.
        if best and not of_presets and not self._same_as(Shape(best.height - 1, best.width - 1)):
            of_presets = [best]
        if self.clip and not guessing:
            best = self.clip.shape
        for shape in ([best] if best else guesses) if guessing else [known]:
            with suppress(InputError):  # Measured values can break the limits of a detector file.
                for detector, rules in self._detectors(shape, best, guessing):
                    chosen = detector.input.shape
                    if (error := self._error(detector, chosen)) is not None:
                        guessed = guessing and len(of_presets) != 1
                        return Rebuilt(self, detector, rules, error, self._same_as(chosen), guessed)
        return None

    def as_preset(self, known: Shape | None) -> "Rebuilt | None":
        """The anchors of a preset that gives the dump once it is clipped. It needs no levels.

        On a small input, clipping can erase a whole level, and then only a preset can restore it.
        """
        assert self.clip is not None
        in_pixels = self.clip.shape if self.reading.unit == "pixels" else None
        for preset in all_presets().values():
            shape = known or in_pixels or preset.input.shape
            if (error := self._error(preset, shape)) is not None:
                recipe = msgspec.to_builtins(preset.recipe)
                recipe["clamp"] = preset.recipe.clamp or self.clip.clamp
                rule = GridRule(preset.grid, *np.array(shape)[:, None])
                detector = self._detector(shape, preset.grid, recipe)
                return Rebuilt(self, detector, [rule], error, self._same_as(shape), False)
        return None

    def _presets(self) -> dict[str, Detector]:
        per_cell = tuple(len(level.wh) for level in self.levels)
        return {name: d for name, d in all_presets().items() if per_cell in (d.per_cell, ())}

    def _same_as(self, shape: Shape) -> tuple[str, ...]:
        return tuple(n for n, d in self._presets().items() if self._error(d, shape) is not None)

    def _tolerance(self, shape: Shape | None) -> float:
        return max(self.slack * max(self.reading.scale(shape)), TOLERANCE) if shape else self.slack

    def _error(self, detector: Detector, shape: Shape) -> float | None:
        """The largest distance between the detector's edges and the dump's, if within tolerance."""
        with suppress(InputError):  # The detector may not take this shape.
            if detector.lattice(shape).total == len(self.reading.anchors):
                ours = CenteredRows.of(detector.anchors(shape).boxes, "xyxy")
                ours = ours if self.reading.has_sizes else ours.times((1, 1, 0, 0))
                theirs, tolerance = self.reading.pixels(shape), self._tolerance(shape)
                if self.clip is None:
                    return largest_error(ours, theirs, tolerance)
                clips = (c for c in clips_at(shape) if c.of_corners == self.clip.of_corners)
                errors = (largest_error(ours, theirs, tolerance, clip.apply) for clip in clips)
                return next((error for error in errors if error is not None), None)
        return None

    def _guess_shapes(self) -> Iterator[Shape]:
        """Shapes at which the finest step, a fraction, is a whole number of pixels, ideally 8."""
        y, x, *_ = finest(self.levels)
        # Rounding side / grid down can take one from the stride on either axis.
        strides = (8, 16, 4, 32, *range(2, 65))
        for steps in dict.fromkeys(pair for s in strides for pair in product((s, s - 1), repeat=2)):
            sides = np.divide(steps, (y.step or x.step, x.step or y.step))
            whole = sides.round()
            possible = whole.min() >= 1 and whole.max() <= MAX_SIDE
            if possible and (abs(sides - whole) <= 4 * self.slack * sides).all():
                yield Shape(*map(int, whole))

    def _detectors(
        self, shape: Shape | None, preferred: Shape | None, guessed: bool
    ) -> Iterator[tuple[Detector, list[GridRule]]]:
        """Detectors with ordinary and with inclusive corners, the more likely first."""
        reading, tolerance, options = self.reading, self._tolerance(shape), []
        for inclusive in (False, True) if reading.has_sizes else (False,):
            scale = reading.scale(shape) if shape else (1, 1)
            levels = [level.scaled(*scale, grow=inclusive) for level in self.levels]
            if rules := _grid_rules(levels, shape, tolerance):
                options.append((rules, levels, inclusive))
        for rules, levels, inclusive in sorted(options, key=lambda option: option[0][0].rank):
            chosen = Shape(*map(_pick, rules[0][1:], preferred or (0, 0)))
            recipe = _recipe(levels, chosen if guessed else None, tolerance)
            if self.clip:
                recipe["clamp"] = self.clip.clamp
            yield self._detector(chosen, rules[0].grid, recipe | {"inclusive": inclusive}), rules

    def _detector(self, shape: Shape, grid: Grid, recipe: Tables) -> Detector:
        box_format = self.reading.box_format if self.reading.has_sizes else "xy"
        tables = {
            "version": 1,
            "description": "Recovered from dumped anchors",
            "input": shape._asdict(),
            "grid": msgspec.to_builtins(grid),
            "anchors": recipe,
            "native": {"box_format": box_format, "unit": self.reading.unit},
        }
        return from_tables(tables)


class Rebuilt(NamedTuple):
    """A detector for one reading of a dump, made by the first of the `rules` that fit."""

    measured: Measured
    detector: Detector
    rules: list[GridRule]
    error: float
    same_as: tuple[str, ...]
    shape_guessed: bool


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


def _grid_rules(levels: Levels, shape: Shape | None, tolerance: float) -> list[GridRule]:
    """Every rule that gives the centers of `levels` (in pixels), the most likely first."""
    down, across = [level.y for level in levels], [level.x for level in levels]
    height, width = shape or (None, None)
    rules = []
    for grid in _grids(levels, shape):
        heights, widths = _with_cells(grid, down, height), _with_cells(grid, across, width)
        for placed in _placements(grid, levels) if len(heights) and len(widths) else ():
            tall = _with_centers(heights, placed.axes(heights, "y"), down, tolerance)
            if not len(tall):
                continue
            if len(wide := _with_centers(widths, placed.axes(widths, "x"), across, tolerance)):
                rules.append(GridRule(placed, tall, wide))
                break
    return sorted(rules, key=lambda rule: rule.rank)


def _grids(levels: Levels, shape: Shape | None) -> Iterator[Grid]:
    """Every rule for the number and spacing of cells, with a placeholder for the offset."""
    y, x, *_ = finest(levels)
    height = max(level.y.cells * level.y.step for level in levels) or max(x.step, y.step)
    width = max(level.x.cells * level.x.step for level in levels) or max(x.step, y.step)
    sides = shape or (height, width)
    for convs, step, rounding in product(dict.fromkeys([(), _convs(levels)]), _STEPS, _ROUNDINGS):
        if step == "stride":
            options = [_measured_strides(levels)]
        else:
            options = [*_doubling(levels, sides), _dividing(levels, sides, rounding)]
        for strides in dict.fromkeys(options):
            if min(strides) >= 1 and max(strides) <= MAX_SIDE:
                grid = Grid(strides=strides, rounding=rounding, step=step, offset=0)
                if any(level.base_first for level in levels):
                    grid = replace(grid, order="base,row,column")
                yield replace(grid, last_convs=convs)


def _convs(levels: Levels) -> tuple[Conv, ...]:
    """The unpadded 3x3 convolutions that could have made the last levels, as in SSD."""
    shrunk = [(a.y.cells - 2, a.x.cells - 2) == b.grid for a, b in pairwise(levels)]
    return (Conv(3),) * len(list(takewhile(bool, reversed(shrunk))))


def _measured_strides(levels: Levels) -> tuple[int, ...]:
    """The steps between centers. A level with one cell has none, so its center decides."""
    offset = max(_offsets(finest(levels)))
    strides = [0] * len(levels)
    for position in finest_first(levels):
        y, x, *_ = levels[position]
        placed = max(y.first, x.first) / offset if offset > 0.05 else 0
        strides[position] = round(max(y.step, x.step) or placed) or 2 * max(strides)
    return tuple(strides)


def _doubling(levels: Levels, sides: tuple[float, float]) -> Iterator[tuple[int, ...]]:
    """Strides that double from level to level, from those near the finest level's step."""
    step, order = max(sides) / max(finest(levels).grid), finest_first(levels)
    for first in (1 << max(round(log2(step)), 0), round(step), round(step) + 1):
        yield tuple(first << order.index(position) for position in range(len(levels)))


def _dividing(levels: Levels, sides: tuple[float, float], rounding: Rounding) -> tuple[int, ...]:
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
    yield from (replace(grid, offset=common) for common in (0.5, 0, "half-if-divisible"))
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


def _with_centers(sides: Ints, axes: list[Axis], lines: list[Centers], tolerance: float) -> Ints:
    """Those of `sides` whose `axes` have these centers."""
    fits = np.ones(len(sides), bool)
    for axis, line in zip(axes, lines, strict=True):
        for cell in (0, line.cells - 1):
            fits &= abs(axis.center(cell) - line.first - cell * line.step) <= tolerance
        if not fits.any():
            break
    return sides[fits]
