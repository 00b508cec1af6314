"""Making a detector out of measured levels, and checking it against the dump."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice, product
from typing import NamedTuple

import msgspec
import numpy as np

from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.errors import InputError
from anchorcli.base.limits import MAX_SIDE
from anchorcli.base.shapes import Shape
from anchorcli.detector.file import Tables, from_tables
from anchorcli.detector.model import Detector
from anchorcli.diagnosis.dumps.grid_rules import GridRule, grid_rules
from anchorcli.diagnosis.dumps.layout import Sheet, blocks, edge_errors, finest
from anchorcli.diagnosis.dumps.readings import Converted, Reading
from anchorcli.diagnosis.dumps.tolerance import TOLERANCE
from anchorcli.diagnosis.identify.trials import all_presets, roundness

_GUESSES = 12


class Rebuilt(NamedTuple):
    """A detector for one reading of a dump, made by the first of the `rules` that fit."""

    reading: Reading
    detector: Detector
    rules: list[GridRule]
    error: float
    same_as: tuple[str, ...]

    @property
    def oddness(self) -> tuple[bool, ...]:
        """Less is likelier."""
        return not self.same_as, *self.rules[0].oddness


def rebuild(
    reading: Reading, levels: Sequence[Sheet], slack: float, known: Shape | None
) -> Rebuilt | None:
    """The detector that gives `levels`, if there is one. `slack` is in the reading's unit."""
    per_cell = tuple(len(level.wh) for level in levels)
    presets = {name: d for name, d in all_presets().items() if d.per_cell == per_cell}

    def same_as(shape: Shape) -> tuple[str, ...]:
        return tuple(n for n, d in presets.items() if _error(d, shape, reading, slack) is not None)

    guessing = known is None and reading.unit != "pixels"
    guesses = list(islice(_guess_shapes(levels, slack), _GUESSES)) if guessing else []
    usual = [] if known else [detector.input.shape for detector in presets.values()]
    # The shape at which a preset has these very anchors is the best guess there is.
    liked = next(filter(same_as, dict.fromkeys(usual + guesses)), None)
    shapes: Sequence[Shape | None] = ([liked] if liked else guesses) if guessing else [known]
    for shape in shapes:
        with suppress(InputError):  # Measurements can break any of a detector file's limits.
            for detector, rules in _detectors(reading, levels, slack, shape, liked, guessing):
                chosen = detector.input.shape
                if (error := _error(detector, chosen, reading, slack)) is not None:
                    return Rebuilt(reading, detector, rules, error, same_as(chosen))
    return None


def _in_pixels(slack: float, reading: Reading, shape: Shape | None) -> float:
    return max(slack * max(reading.scale(shape)), TOLERANCE) if shape else slack


def _guess_shapes(levels: Sequence[Sheet], slack: float) -> Iterator[Shape]:
    """The shapes at which the finest step, a fraction, is whole pixels: 8 of them if possible."""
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
    levels: Sequence[Sheet],
    slack: float,
    shape: Shape | None,
    liked: Shape | None,
    guessed: bool,
) -> Iterator[tuple[Detector, list[GridRule]]]:
    """A detector with ordinary corners and one with inclusive corners, the likelier first."""
    tolerance = _in_pixels(slack, reading, shape)
    options = []
    for inclusive in (False, True)[: 1 + reading.has_sizes]:
        scale = reading.scale(shape) if shape else (1, 1)
        scaled = [level.scaled(*scale, grow=inclusive) for level in levels]
        if rules := grid_rules(scaled, shape, tolerance):
            options.append((rules, scaled, inclusive))
    for rules, scaled, inclusive in sorted(options, key=lambda option: option[0][0].oddness):
        grid, heights, widths = rules[0]
        height, width = liked or (0, 0)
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


def _pick(sides: Ints, liked: int) -> int:
    return liked if liked in sides else int(sides[::-1][roundness(sides[::-1]).argmin()])


def _recipe(levels: Sequence[Sheet], guessed: Shape | None, tolerance: float) -> Tables:
    """The `anchors` table: in pixels, unless those would rest on a `guessed` shape."""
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
    """How far the detector's anchors are from the dump's, in pixels; None if that is too far."""
    try:
        if detector.lattice(shape).total != len(reading.anchors):
            return None
    except InputError:
        return None
    ours, theirs = Converted.of(detector.anchors(shape).boxes, "xyxy"), reading.pixels(shape)
    if not reading.has_sizes:
        ours = ours.times((1, 1, 0, 0))
    error = 0.0
    for rows in blocks(len(ours)):
        error = max(error, float(edge_errors(ours[rows], theirs[rows]).max()))
        if error > _in_pixels(slack, reading, shape):
            return None
    return error
