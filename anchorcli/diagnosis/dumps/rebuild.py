"""Finding a detector that makes some measured levels, and checking it against every row."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, product
from typing import NamedTuple

import msgspec
import numpy as np

from anchorcli.base.arithmetic import round_up_to
from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.errors import InputError
from anchorcli.base.limits import MAX_SIDE
from anchorcli.base.shapes import Shape
from anchorcli.detector.file import Tables, from_tables
from anchorcli.detector.grid import Grid
from anchorcli.detector.model import Detector
from anchorcli.diagnosis.dumps import TOLERANCE
from anchorcli.diagnosis.dumps.grid_rules import GridRule, grid_rules
from anchorcli.diagnosis.dumps.levels import Levels, by_cell, finest
from anchorcli.diagnosis.dumps.readings import DumpReading
from anchorcli.diagnosis.dumps.rows import Clip, centered, clips_at, largest_error
from anchorcli.diagnosis.identify.identify import all_presets
from anchorcli.diagnosis.identify.search import roundness

_LIKELY_STRIDES = (8, 16, 4, 32, *range(2, 65))
"""For the finest level of anchors in fractions. Nearly every preset has one of the first four."""
_MOST_GUESSES = 12
"""It only saves time. Unless a preset has the anchors, any shape that fits is a placeholder."""


class Rebuilt(NamedTuple):
    """A detector for one reading of a dump, made by the first of the `rules` that fit."""

    measured: "Measured"
    detector: Detector
    rules: list[GridRule]
    error: float
    same_as: tuple[str, ...]
    shape_guessed: bool = False

    @property
    def rare_offset(self) -> bool:
        """Whether the detector's offset is one that no framework uses."""
        return self.rules[0].rare_offset


class Measured(NamedTuple):
    """The levels of one reading of a dump. `slack`, a tolerance, and `clip` are in its unit."""

    reading: DumpReading
    levels: Levels
    slack: float
    clip: Clip | None = None

    def rebuild(self, known: Shape | None) -> Rebuilt | None:
        """The detector that makes these levels, if there is one."""
        if not self.levels or np.isnan([finest(self.levels).x, finest(self.levels).y]).any():
            return None
        if known:
            return self._at(known)
        alike = (d for d in all_presets().values() if self._error(d, d.input.shape) is not None)
        defaults = sorted({preset.input.shape for preset in alike})
        if self.reading.unit == "pixels":
            return self._at(None, self._clipped_shape() or min(defaults, default=None))
        # Fractions fit many shapes. Only a preset that has them at one shape settles it.
        guesses = defaults or list(islice(self._guess_shapes(), _MOST_GUESSES))
        of_presets = list(filter(self._same_as, guesses))
        for shape in of_presets or guesses:
            if found := self._at(shape, guessed=True):
                # A preset whose sizes are fractions too has the same ones at the shapes nearby.
                nearby = not defaults and self._same_as(Shape(shape.height - 1, shape.width - 1))
                settled = bool(of_presets) and len(defaults) <= 1 and not nearby
                return found._replace(shape_guessed=not settled)
        return None

    def as_preset(self, known: Shape | None) -> Rebuilt | None:
        """The anchors of a preset that gives the dump once it is clipped. It needs no levels.

        On a small input, clipping can erase a whole level, and then only a preset can restore it.
        """
        for preset in all_presets().values():
            shape = known or self._clipped_shape() or preset.input.shape
            if self.clip and (error := self._error(preset, shape)) is not None:
                recipe = msgspec.to_builtins(preset.recipe)
                recipe["clamp"] = preset.recipe.clamp or self.clip.clamp
                detector = self._detector(shape, preset.grid, recipe)
                rule = GridRule(preset.grid, *np.array(shape)[:, None])
                return Rebuilt(self, detector, [rule], error, self._same_as(shape))
        return None

    def _at(
        self, shape: Shape | None, preferred: Shape | None = None, *, guessed: bool = False
    ) -> Rebuilt | None:
        """The most likely detector at `shape`, or else at the shape that its grid allows."""
        tolerance, options = self._tolerance(shape), []
        scale = self.reading.scale(shape) if shape else (1, 1)
        # Inclusive corners name an anchor's last pixel, so they make it one pixel smaller.
        for inclusive in (False, True) if self.reading.has_sizes else (False,):
            levels = [level.scaled(*scale, grow=inclusive) for level in self.levels]
            rules = sorted(grid_rules(levels, shape, tolerance), key=lambda rule: rule.rank)
            options += [(rules[k:], levels, inclusive) for k in range(len(rules))]
        for rules, levels, inclusive in sorted(options, key=lambda option: option[0][0].rank):
            grid, *sides = rules[0]
            chosen = Shape(*map(_pick, sides, preferred or (0, 0)))
            sizes = self._sizes(levels, grid, chosen)
            recipe = _recipe(sizes, chosen if guessed else None, tolerance)
            recipe |= {"inclusive": inclusive, "clamp": self.clip and self.clip.clamp}
            with suppress(InputError):  # Measured values can break the limits of a detector file.
                detector = self._detector(chosen, grid, recipe)
                if (error := self._error(detector, chosen)) is not None:
                    return Rebuilt(self, detector, rules, error, self._same_as(chosen))
        return None

    def _sizes(self, levels: Levels, grid: Grid, shape: Shape) -> list[Floats]:
        """Each level's (A, 2) sizes. Those that clipping hides are the least that fit."""
        if self.clip is None:
            return [level.wh for level in levels]
        sizes, axes = [], (grid.axes(shape.width, "x"), grid.axes(shape.height, "y"))
        clipped = by_cell(self.reading.anchors(shape), levels)
        for level, cells, *xy in zip(levels, clipped, *axes, strict=True):
            centers = np.stack(np.meshgrid(*(n.center(np.arange(n.cells)) for n in xy)), -1)
            least = cells[..., 2:]
            if self.clip.clamp == "corners":
                # An anchor wholly outside has no area left, and tells nothing.
                least = (least + 2 * abs(cells[..., :2] - centers[:, :, None])) * (least > 0)
            sizes.append(np.where(np.isnan(level.wh), least.max((0, 1)), level.wh))
        return sizes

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

    def _same_as(self, shape: Shape) -> tuple[str, ...]:
        return tuple(n for n, d in all_presets().items() if self._error(d, shape) is not None)

    def _tolerance(self, shape: Shape | None) -> float:
        return max(self.slack * max(self.reading.scale(shape)), TOLERANCE) if shape else self.slack

    def _error(self, detector: Detector, shape: Shape) -> float | None:
        """The largest distance between the detector's edges and the dump's, if within tolerance."""
        if self.levels and detector.per_cell[0] != len(self.levels[0].wh):
            return None
        with suppress(InputError):  # The detector may not take this shape.
            if detector.lattice(shape).total == len(self.reading.dump.values):
                ours = centered(detector.anchors(shape).boxes, "xyxy")
                ours[:, 2:] *= self.reading.has_sizes
                theirs, tolerance = self.reading.anchors(shape), self._tolerance(shape)
                if self.clip is None:
                    return largest_error(ours, theirs, tolerance)
                clips = (clip for clip in clips_at(shape) if clip.clamp == self.clip.clamp)
                errors = (largest_error(ours, theirs, tolerance, clip.apply) for clip in clips)
                return next((error for error in errors if error is not None), None)
        return None

    def _clipped_shape(self) -> Shape | None:
        """The input that a clip in pixels shows. An odd limit is taken as its last pixel."""
        if self.clip is None or self.reading.unit != "pixels":
            return None
        return Shape(*(round_up_to(round(side), 2) for side in (self.clip.height, self.clip.width)))

    def _guess_shapes(self) -> Iterator[Shape]:
        """Shapes at which the finest step, a fraction, is a whole number of pixels."""
        level = finest(self.levels)
        # Rounding side / grid down can take one from the stride on either axis.
        pairs = (pair for s in _LIKELY_STRIDES for pair in product((s, s - 1), repeat=2))
        for steps in dict.fromkeys(pairs):
            sides = np.divide(steps, (level.y.step or level.step, level.x.step or level.step))
            whole = sides.round()
            possible = whole.min() >= 1 and whole.max() <= MAX_SIDE
            if possible and (abs(sides - whole) <= 4 * self.slack * sides).all():
                yield Shape(*map(int, whole))


def _pick(sides: Ints, preferred: int) -> int:
    return preferred if preferred in sides else int(sides[::-1][roundness(sides[::-1]).argmin()])


def _recipe(sizes: list[Floats], guessed: Shape | None, tolerance: float) -> Tables:
    """The `anchors` table: in pixels, or in fractions if the shape is only `guessed`."""
    unit, pixels = ("input", np.array(guessed[::-1])) if guessed else ("pixels", np.ones(2))
    # Rounding the sizes may use up only a small part of the tolerance.
    wh = [_shortest(level / pixels, tolerance / pixels.max() / 8) for level in sizes]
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
