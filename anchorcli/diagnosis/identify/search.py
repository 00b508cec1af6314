"""The search behind `identify`: which grids and shapes are tried, and how matches are ranked."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from itertools import product
from math import gcd, prod
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from anchorcli.base.arrays import Ints
from anchorcli.base.shapes import Shape
from anchorcli.detector.grid import Grid
from anchorcli.detector.model import Detector
from anchorcli.detector.presets import preset_names, preset_source
from anchorcli.detector.resize import Input
from anchorcli.diagnosis.identify.dimensions import Grids, OutputReading

SIDES = range(64, 4097)
"""The input sides that are searched when no shape is given."""
_MOST_PER_CELL = 24


class Tier(IntEnum):
    """How likely a kind of match is, the most likely first."""

    DEFAULT_SHAPE = 0
    PROPORTIONAL_BY_32 = 1
    PROPORTIONAL = 2
    DEFAULT_SIDE = 3
    MULTIPLES_OF_32 = 4
    ONE_LEVEL = 5
    INPUT_CHANGED = 6
    SETTING_CHANGED = 7
    SETTING_AND_SHAPE = 8
    PLAIN_PYRAMID = 9
    ANY_SHAPE = 10


class Trial(NamedTuple):
    """A grid to try at each of `shapes`, (S, 2), with each of `per_cell`, (P, levels)."""

    tier: Tier
    grid: Grid
    shapes: Ints
    per_cell: Ints


cached_preset = cache(preset_source)
"""A preset, read once however many searches there are."""


@cache
def all_presets() -> Mapping[str, Detector]:
    """Every preset, by name."""
    return {name: cached_preset(name).detector() for name in preset_names()}


def roundness(sides: Ints) -> Ints:
    """A key that sorts sides by how likely a person is to pick them: 320, then 300, then 304."""
    key: Ints = (sides[:, None] % (2, 8, 10, 16, 100, 32) > 0) @ (1 << np.arange(6))
    return key


def _default_trial(detector: Detector, shape: Shape | None) -> Trial:
    """The unmodified detector at `shape`, or else at its default shape."""
    shapes = _taken(detector.input, np.array([shape or detector.input.shape]))
    return Trial(Tier.DEFAULT_SHAPE, detector.grid, shapes, np.array([detector.per_cell]))


def _detector_trials(detector: Detector, shape: Shape | None) -> Iterator[Trial]:
    """The unmodified detector, then each change of one setting, at `shape` or at likely ones."""
    default, grid, own = detector.input, detector.grid, np.array([detector.per_cell])
    home = np.array([shape or default.shape])
    yield _default_trial(detector, shape)
    if shape is None and not default.fixed:
        for tier, shapes in _other_shapes(default):
            yield Trial(tier, grid, shapes, own)
    for tier, shapes in [(Tier.SETTING_CHANGED, home), (Tier.SETTING_AND_SHAPE, _squares())]:
        yield Trial(Tier.INPUT_CHANGED, grid, shapes, own)
        yield Trial(tier, grid, shapes, _other_per_cell(detector.per_cell))
        for changed, per_cell in _other_grids(grid, own):
            yield Trial(tier, changed, shapes, per_cell)
        if shape is not None:
            return


def _unlikely_shapes(detector: Detector) -> Iterator[Trial]:
    """The unmodified detector at nearly every shape, as a last resort."""
    if not detector.input.fixed:
        shapes = _landscapes(max(detector.input.multiple_of, 4), SIDES.stop // 2)
        yield Trial(Tier.ANY_SHAPE, detector.grid, shapes, np.array([detector.per_cell]))


def _pyramid_trials(shape: Shape | None, by_level: bool) -> Iterator[Trial]:
    """Strides that double from level to level, with the same number of anchors in every cell."""
    shapes = np.array([shape]) if shape else _squares()
    if by_level and not shape:
        shapes = np.concatenate([shapes, _landscapes(32, SIDES.stop // 2)])
    for first in (8, 16, 4, 32):
        for levels in range(1, 7):
            strides = tuple(first << level for level in range(levels))
            grid = Grid(strides=strides, rounding="ceil", offset=0.5)
            yield Trial(Tier.PLAIN_PYRAMID, grid, shapes, _uniform(levels))


def _taken(default: Input, shapes: Ints) -> Ints:
    allowed = shapes == default.shape if default.fixed else shapes % default.multiple_of == 0
    return shapes.compress(allowed[:, 0] & allowed[:, 1], 0)


@cache
def _squares() -> Ints:
    return np.arange(SIDES.start, SIDES.stop // 2 + 1, 32).repeat(2).reshape(-1, 2)


@cache
def _landscapes(step: int, longest: int) -> Ints:
    """Shapes up to three times as wide as high, the squarest first."""
    sides = np.arange(step, longest + 1, step)
    sides = sides[sides >= SIDES.start]
    heights, widths = np.nonzero((sides[:, None] < sides) & (sides <= 3 * sides[:, None]))
    shapes = np.stack([sides[heights], sides[widths]], 1)
    return shapes[np.argsort(shapes[:, 1] / shapes[:, 0], kind="stable")]


@cache
def _other_shapes(default: Input) -> list[tuple[Tier, Ints]]:
    sides = np.array(SIDES)
    sides = sides[np.argsort(roundness(sides), kind="stable")]
    unit = np.array(default.shape) // gcd(*default.shape)
    scaled = unit * (sides[sides % unit.max() == 0, None] // unit.max())
    proportional = np.concatenate(
        [np.stack([sides, sides], 1), scaled[scaled.min(1) >= sides.min()]]
    )
    by_32 = (proportional % 32 == 0).all(1)
    # A resize that keeps the aspect ratio fixes one side and lets the other follow.
    short, long = sorted(default.shape)
    wider = [(short, side) for side in sides[(short < sides) & (sides < long)]]
    lower = [(side, long) for side in sides[(long <= 3 * sides) & (sides < short)]]
    one_side = np.array(wider + lower, int).reshape(-1, 2)
    if short == long:
        one_side = one_side[one_side[:, 0] % 32 == 0]
    tiers = {
        Tier.PROPORTIONAL_BY_32: proportional[by_32],
        Tier.PROPORTIONAL: proportional[~by_32],
        Tier.DEFAULT_SIDE: one_side,
        Tier.MULTIPLES_OF_32: _landscapes(32, SIDES.stop),
    }
    return [(tier, _taken(default, shapes)) for tier, shapes in tiers.items()]


def _uniform(levels: int) -> Ints:
    return np.arange(1, _MOST_PER_CELL + 1).repeat(levels).reshape(-1, levels)


@cache
def _other_per_cell(own: tuple[int, ...]) -> Ints:
    """Other anchors per cell: in proportion, one more or fewer, or the same on every level."""
    counts = np.array(own)
    others = [counts // gcd(*own) * factor for factor in range(1, 5)]
    others += [counts - 1, counts + 1, *_uniform(len(own))]
    if len(set(own)) > 1:  # SSD's ports disagree most about the first level.
        rest = len(own) - 1
        others += [np.array([a] + [b] * rest) for b in range(2, 7) for a in range(1, b)]
    return np.array([other for other in others if other.min() > 0])


def _other_grids(grid: Grid, per_cell: Ints) -> Iterator[tuple[Grid, Ints]]:
    """The grid with another rounding, and with one level more or fewer at either end."""
    for rounding in ("ceil", "floor", "half-up"):
        if rounding != grid.rounding:
            yield replace(grid, rounding=rounding), per_cell
    strides = grid.strides
    if grid.last_convs or grid.levels or len(strides) < 2:
        return
    before, after = strides[0] ** 2 // strides[1], strides[-1] ** 2 // strides[-2]
    for changed, counts in (
        (strides[:-1], per_cell[:, :-1]),
        (strides[1:], per_cell[:, 1:]),
        ((*strides, after), np.hstack([per_cell, per_cell[:, -1:]])),
        ((before, *strides), np.hstack([per_cell[:, :1], per_cell])),
    ):
        if min(changed) > 0 and max(changed) < SIDES.stop:
            yield replace(grid, strides=changed), counts


@dataclass(frozen=True)
class Hit:
    """A grid that gives the outputs at `shape`. `name` is None for a plain pyramid."""

    name: str | None
    tier: Tier
    grid: Grid
    shape: Shape
    grids: Grids
    per_cell: tuple[int, ...]
    weak: bool
    misfit: int

    @property
    def cells(self) -> int:
        """The cells on all levels."""
        return sum(map(prod, self.grids))

    @property
    def anchors(self) -> int:
        """The anchors on all levels."""
        return sum(prod(grid) * k for grid, k in zip(self.grids, self.per_cell, strict=True))

    @property
    def stock(self) -> bool:
        """Whether the detector is unmodified, and at a likely shape."""
        return not self.weak and self.tier < Tier.ONE_LEVEL

    @property
    def sort_key(self) -> tuple[bool, bool, Tier, int]:
        """Puts the most likely hits first. Hits with equal keys tie."""
        return self.weak, self.misfit == 2, self.tier, self.misfit


class Search:
    """A search at one input shape or, if that is unknown, at all likely ones."""

    def __init__(self, shape: Shape | None = None) -> None:
        self.shape = shape
        self._tables: dict[object, Ints] = {}

    def run(
        self,
        readings: Sequence[OutputReading],
        detectors: Mapping[str, Detector],
        *,
        pyramids: bool = False,
        any_shape: bool = True,
    ) -> list[Hit]:
        """Everything that fits some reading of the outputs, the most likely first.

        With `any_shape`, a search that finds nothing firm goes on to unlikely shapes.
        """
        hits: list[Hit] = []
        for name, detector in detectors.items():
            hits += self._hits(readings, _detector_trials(detector, self.shape), name, detector)
            hits += self._one_level(readings, name, detector)
        by_level = any(reading.by_level for reading in readings)
        if by_level and any(hit.stock for hit in hits):
            hits = [hit for hit in hits if hit.stock]
        elif pyramids:
            hits += self._hits(readings, _pyramid_trials(self.shape, by_level), None, None)
        firm = any(not hit.weak and hit.tier <= Tier.SETTING_CHANGED for hit in hits)
        if any_shape and self.shape is None and not firm:
            for name, detector in detectors.items():
                hits += self._hits(readings, _unlikely_shapes(detector), name, detector)
        return _distinct(sorted(hits, key=lambda hit: hit.sort_key))

    def unchanged(
        self, readings: Sequence[OutputReading], detectors: Mapping[str, Detector]
    ) -> list[Hit]:
        """The unmodified detectors that give the outputs."""
        return [
            hit
            for name, detector in detectors.items()
            for hit in self._hits(readings, [_default_trial(detector, self.shape)], name, detector)
        ]

    def _one_level(
        self, readings: Sequence[OutputReading], name: str, detector: Detector
    ) -> Iterator[Hit]:
        """The unmodified detector, if the outputs are the feature maps of one of its levels."""
        _, grid, shapes, _ = _default_trial(detector, self.shape)
        per_cell = detector.per_cell
        for reading, shape in product([e for e in readings if e.grids], shapes.tolist()):
            grids = tuple(zip(*map(grid.cells, shape), strict=True))
            for level, k in zip(grids, per_cell, strict=True):
                if reading.allows((level,), (k,)):
                    misfit = reading.misfit(detector, k)
                    weak = misfit > 0 and self.shape is None
                    yield Hit(
                        name, Tier.ONE_LEVEL, grid, Shape(*shape), grids, per_cell, weak, misfit
                    )

    def _cells(self, grid: Grid, sides: Ints) -> Ints:
        """The cells along each of `sides`, (S, levels). Many detectors share one grid rule."""
        if self.shape is not None:
            return np.stack(grid.cells(sides), 1)
        key = (grid.strides, grid.rounding, grid.last_convs)
        if key not in self._tables or len(self._tables[key]) <= sides.max():
            self._tables[key] = np.stack(grid.cells(np.arange(max(SIDES.stop, sides.max() + 1))), 1)
        return self._tables[key].take(sides, 0)

    def _hits(
        self,
        readings: Sequence[OutputReading],
        trials: Iterable[Trial],
        name: str | None,
        detector: Detector | None,
    ) -> Iterator[Hit]:
        for trial in (trial for trial in trials if len(trial.shapes)):
            rows, columns = (self._cells(trial.grid, sides) for sides in trial.shapes.T)
            for reading in readings:
                for shape, grids, per_cell in self._matches(reading, trial, rows, columns):
                    finest = per_cell[grids.index(max(grids))]
                    misfit = reading.misfit(detector, finest) if detector else 1
                    weak = not reading.by_level and self._by_chance(trial.tier, shape, detector)
                    if len(reading.grids) == 1 and misfit and trial.tier != Tier.DEFAULT_SHAPE:
                        weak = self.shape is None  # Any single map fits some one-level grid.
                    yield Hit(name, trial.tier, trial.grid, shape, grids, per_cell, weak, misfit)

    def _matches(
        self, reading: OutputReading, trial: Trial, rows: Ints, columns: Ints
    ) -> Iterator[tuple[Shape, Grids, tuple[int, ...]]]:
        weights = np.ones_like(trial.per_cell) if reading.grids else trial.per_cell
        upright = self.shape is None and any(down > across for down, across in reading.grids)
        turn = -1 if upright else 1
        for s, p in zip(*np.nonzero((rows * columns) @ weights.T == reading.total), strict=True):
            grids = tuple(zip(*(rows[s].tolist(), columns[s].tolist())[::turn], strict=True))
            per_cell = tuple(trial.per_cell[p].tolist())
            if all(map(all, grids)) and reading.allows(grids, per_cell):
                yield Shape(*trial.shapes[s, ::turn].tolist()), grids, per_cell

    def _by_chance(self, tier: Tier, shape: Shape, detector: Detector | None) -> bool:
        """Whether so many counts match in this way that one match says little."""
        if self.shape is not None:
            return False
        if detector is None or tier > Tier.SETTING_CHANGED:
            return True
        short, long = sorted(detector.input.shape)
        near = short / 2 <= min(shape) and max(shape) <= 2 * min(long, *shape)
        return tier == Tier.MULTIPLES_OF_32 and not near


def _distinct(hits: Iterable[Hit]) -> list[Hit]:
    """Keep each detector's best hit per set of grids.

    A modified detector is skipped if a more likely hit already gives its grids.
    """
    kept: dict[object, Hit] = {}
    best: dict[object, Hit] = {}
    for hit in hits:
        levels = tuple(sorted(zip(hit.grids, hit.per_cell, strict=True)))
        first = best.setdefault(levels, hit)
        changed = Tier.INPUT_CHANGED <= hit.tier <= Tier.PLAIN_PYRAMID
        if not changed or first.sort_key == hit.sort_key:
            kept.setdefault((hit.name, levels), hit)
    return list(kept.values())
