"""The search behind `identify`: which grids and shapes are tried, and how matches are ranked."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import IntEnum
from functools import cache, lru_cache
from itertools import product
from math import gcd, prod
from typing import NamedTuple, TypeAlias

import numpy as np
from msgspec.structs import replace

from anchorcli.base.arrays import Ints
from anchorcli.base.shapes import Shape
from anchorcli.detector.dimensions import Grids, OutputReading
from anchorcli.detector.grid import BACKBONE_STRIDE, Grid
from anchorcli.detector.model import Detector
from anchorcli.detector.resize import Input
from anchorcli.diagnosis.identify.dimensions import Misfit, misfit_of

SIDES = range(64, 4097)
"""The input sides that are searched when no shape is given."""
_SQUARES = np.arange(SIDES.start, SIDES.stop // 2 + 1, BACKBONE_STRIDE).repeat(2).reshape(-1, 2)
_ROUND_FACTORS = (2, 8, 10, 16, 100, 32)
"""People pick sides that are multiples of these, and the last one counts most."""
_MOST_PER_CELL = 24
"""More would fit too many counts by chance."""
_WIDEST, _WIDEST_FIRM = 3, 2
"""The longest side over the shortest, of the shapes that are searched and that count as firm."""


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


Trial: TypeAlias = tuple[Tier, Grid, Ints, Ints]
"""A grid to try at each of (S, 2) shapes, with each of (P, levels) anchors per cell."""


class Hit(NamedTuple):
    """A grid that gives the outputs at `shape`. `name` is None for a plain pyramid."""

    name: str | None
    tier: Tier
    grid: Grid
    shape: Shape
    grids: Grids
    per_cell: tuple[int, ...]
    weak: bool
    misfit: Misfit

    @property
    def cells(self) -> int:
        return sum(map(prod, self.grids))

    @property
    def anchors(self) -> int:
        return sum(prod(grid) * k for grid, k in zip(self.grids, self.per_cell, strict=True))

    @property
    def levels(self) -> tuple[tuple[tuple[int, int], int], ...]:
        """Each level's grid and anchors per cell, which is all that outputs can show."""
        return tuple(sorted(zip(self.grids, self.per_cell, strict=True)))

    @property
    def stock(self) -> bool:
        """Whether the detector is unmodified, and at a likely shape."""
        return not self.weak and self.tier < Tier.ONE_LEVEL

    @property
    def modified(self) -> bool:
        """Whether it took another setting than a detector's own, or no detector at all."""
        return Tier.INPUT_CHANGED <= self.tier <= Tier.PLAIN_PYRAMID

    @property
    def sort_key(self) -> tuple[bool, bool, Tier, int]:
        """Puts the most likely hits first. Hits with equal keys tie."""
        return self.weak, self.misfit == Misfit.CONTRADICTED, self.tier, self.misfit


class Search(NamedTuple):
    """A search for some readings of the outputs, at one input shape or at all likely ones."""

    readings: Sequence[OutputReading]
    shape: Shape | None = None

    def run(
        self, detectors: Mapping[str, Detector], pyramids: bool = False, any_shape: bool = True
    ) -> list[Hit]:
        """Everything that fits, the most likely first.

        With `any_shape`, a search that finds nothing firm goes on to unlikely shapes.
        """
        hits = _with_p2_ties(list(self.hits(detectors, _detector_trials)), detectors)
        hits += self._one_level(detectors)
        by_level = any(reading.by_level for reading in self.readings)
        if by_level and any(hit.stock for hit in hits):
            hits = [hit for hit in hits if hit.stock]
        elif pyramids:
            for trial in _pyramid_trials(self.shape, by_level):
                hits += self._try(trial, None, None)
        firm = any(not hit.weak and hit.tier <= Tier.SETTING_CHANGED for hit in hits)
        if any_shape and self.shape is None and not firm:
            hits += self.hits(detectors, _unlikely_trials)
        return _distinct(sorted(hits, key=lambda hit: hit.sort_key))

    def hits(
        self,
        detectors: Mapping[str, Detector],
        trials: Callable[[Detector, Shape | None], Iterable[Trial]],
    ) -> Iterator[Hit]:
        """The hits of each detector's `trials`, unsorted."""
        for name, detector in detectors.items():
            for trial in trials(detector, self.shape):
                yield from self._try(trial, name, detector)

    def _one_level(self, detectors: Mapping[str, Detector]) -> Iterator[Hit]:
        """The unmodified detectors, if the outputs are the feature maps of one of their levels."""
        maps = [reading for reading in self.readings if reading.grids]
        for (name, detector), reading in product(detectors.items(), maps):
            ((_, grid, shapes, _),), own = default_trials(detector, self.shape), detector.per_cell
            for shape in map(Shape._make, shapes.tolist()):
                grids = tuple(zip(*map(grid.cells, shape), strict=True))
                for level, k in zip(grids, own, strict=True):
                    if reading.allows((level,), (k,)):
                        misfit = misfit_of(reading, detector, k, shape)
                        weak = misfit == Misfit.CONTRADICTED or (bool(misfit) and not self.shape)
                        yield Hit(name, Tier.ONE_LEVEL, grid, shape, grids, own, weak, misfit)

    def _try(self, trial: Trial, name: str | None, detector: Detector | None) -> Iterator[Hit]:
        tier, grid, shapes, counts = trial
        rows, columns = (_cells(grid, sides) for sides in shapes.T)
        for reading in self.readings:
            # Only wide shapes are tried, so they are turned for feature maps that are upright.
            turn = -1 if self.shape is None and any(r > c for r, c in reading.grids) else 1
            totals = (rows * columns) @ (np.ones_like(counts) if reading.grids else counts).T
            for s, p in zip(*np.nonzero(totals == reading.total), strict=True):
                grids = tuple(zip(*(rows[s].tolist(), columns[s].tolist())[::turn], strict=True))
                shape, per_cell = Shape(*shapes[s, ::turn].tolist()), tuple(counts[p].tolist())
                if all(map(all, grids)) and reading.allows(grids, per_cell):
                    misfit = misfit_of(reading, detector, per_cell[grids.index(max(grids))], shape)
                    weak = misfit == Misfit.CONTRADICTED or (
                        self.shape is None and _by_chance(reading, misfit, tier, shape, detector)
                    )
                    yield Hit(name, tier, grid, shape, grids, per_cell, weak, misfit)


def roundness(sides: Ints) -> Ints:
    """A key that sorts sides by how likely a person is to pick them: 320, then 300, then 304."""
    key: Ints = (sides[:, None] % _ROUND_FACTORS > 0) @ (1 << np.arange(len(_ROUND_FACTORS)))
    return key


def default_trials(detector: Detector, shape: Shape | None) -> Iterator[Trial]:
    """The unmodified detector at `shape`, or else at its default shape."""
    shapes = _taken(detector.input, np.array([shape or detector.input.shape]))
    yield Tier.DEFAULT_SHAPE, detector.grid, shapes, np.array([detector.per_cell])


def _detector_trials(detector: Detector, shape: Shape | None) -> Iterator[Trial]:
    """The unmodified detector, then each change of one setting, at `shape` or at likely ones."""
    default, grid, own = detector.input, detector.grid, np.array([detector.per_cell])
    yield from default_trials(detector, shape)
    if shape is None and not default.fixed:
        yield from ((tier, grid, shapes, own) for tier, shapes in _other_shapes(default))
    home = Tier.SETTING_CHANGED, np.array([shape or default.shape])
    for tier, shapes in [home] if shape else [home, (Tier.SETTING_AND_SHAPE, _SQUARES)]:
        yield Tier.INPUT_CHANGED, grid, shapes, own
        yield tier, grid, shapes, _other_per_cell(detector.per_cell)
        yield from ((tier, other, shapes, counts) for other, counts in _other_grids(grid, own))


def _unlikely_trials(detector: Detector, shape: Shape | None) -> Iterator[Trial]:
    if not detector.input.fixed:
        shapes = _landscapes(max(detector.input.multiple_of, 4), SIDES.stop // 2)
        yield Tier.ANY_SHAPE, detector.grid, shapes, np.array([detector.per_cell])


def _pyramid_trials(shape: Shape | None, by_level: bool) -> Iterator[Trial]:
    """Strides that double from level to level, with the same number of anchors in every cell."""
    shapes = np.array([shape]) if shape else _SQUARES
    if by_level and not shape:
        shapes = np.concatenate([shapes, _landscapes(BACKBONE_STRIDE, SIDES.stop // 2)])
    for first, levels in product((8, 16, 4, 32), range(1, 7)):
        grid = Grid(strides=tuple(first << k for k in range(levels)), rounding="ceil", offset=0.5)
        yield Tier.PLAIN_PYRAMID, grid, shapes, _uniform(levels)


def _taken(default: Input, shapes: Ints) -> Ints:
    allowed = shapes == default.shape if default.fixed else shapes % default.multiple_of == 0
    return shapes.compress(allowed[:, 0] & allowed[:, 1], 0)


@cache
def _landscapes(step: int, longest: int) -> Ints:
    """Shapes that are wider than high, the squarest first."""
    sides = np.arange(step, longest + 1, step)
    sides = sides[sides >= SIDES.start]
    heights, widths = np.nonzero((sides[:, None] < sides) & (sides <= _WIDEST * sides[:, None]))
    shapes = np.stack([sides[heights], sides[widths]], 1)
    return shapes[np.argsort(shapes[:, 1] / shapes[:, 0], kind="stable")]


@cache
def _other_shapes(default: Input) -> list[tuple[Tier, Ints]]:
    sides = np.array(SIDES)
    sides = sides[np.argsort(roundness(sides), kind="stable")]
    unit = np.array(default.shape) // gcd(*default.shape)
    scaled = unit * (sides[sides % unit.max() == 0, None] // unit.max())
    proportional = np.vstack([np.stack([sides, sides], 1), scaled[scaled.min(1) >= SIDES.start]])
    by_32 = (proportional % BACKBONE_STRIDE == 0).all(1)
    # A resize that keeps the aspect ratio fixes one side and lets the other follow.
    short, long = sorted(default.shape)
    wider = [(short, side) for side in sides[(short < sides) & (sides < long)]]
    lower = [(side, long) for side in sides[(long <= _WIDEST * sides) & (sides < short)]]
    one_side = np.array(wider + lower, int).reshape(-1, 2)
    if short == long:
        one_side = one_side[one_side[:, 0] % BACKBONE_STRIDE == 0]
    tiers = {
        Tier.PROPORTIONAL_BY_32: proportional[by_32],
        Tier.PROPORTIONAL: proportional[~by_32],
        Tier.DEFAULT_SIDE: one_side,
        Tier.MULTIPLES_OF_32: _landscapes(BACKBONE_STRIDE, SIDES.stop),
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


def _cells(grid: Grid, sides: Ints) -> Ints:
    """(S, levels) the cells along each of `sides`. Detectors that share a grid share its table."""
    if len(sides) < 2 or sides.max() >= SIDES.stop:
        return np.stack(grid.cells(sides), 1)
    return _cell_table(replace(grid, offset=0, step="stride")).take(sides, 0)


@lru_cache(256)
def _cell_table(grid: Grid) -> Ints:
    return np.stack(grid.cells(np.arange(SIDES.stop)), 1)


def _by_chance(
    reading: OutputReading, misfit: Misfit, tier: Tier, shape: Shape, detector: Detector | None
) -> bool:
    """Whether so many outputs match in this way that one match says little."""
    # Any single feature map fits some grid with one level, so its channels have to fit too.
    if misfit >= (Misfit.UNKNOWN if len(reading.grids) == 1 else Misfit.UNUSUAL):
        return tier > Tier.DEFAULT_SHAPE
    if reading.by_level:
        return False
    if detector is None or tier > Tier.SETTING_CHANGED:
        return True
    if len(detector.per_cell) == 1 and tier in (Tier.DEFAULT_SIDE, Tier.MULTIPLES_OF_32):
        return not reading.grids  # Nearly any count is some grid's rows times its columns.
    short, long = sorted(detector.input.shape)
    near_default = short / 2 <= min(shape) and max(shape) <= 2 * long
    compact = max(shape) <= _WIDEST_FIRM * min(shape)
    return tier == Tier.MULTIPLES_OF_32 and not (near_default and compact)


def _with_p2_ties(hits: list[Hit], detectors: Mapping[str, Detector]) -> list[Hit]:
    """Let a detector with a finer level added tie with one that has its grids at a larger input.

    Such variants are as common as the originals: YOLO's P2 at 640 has the grids of its P6 at 1280.
    """
    strides = {h.levels: min(h.grid.strides) for h in hits if h.tier == Tier.DEFAULT_SHAPE}
    tied = [
        hit._replace(tier=Tier.DEFAULT_SHAPE)
        for hit in hits
        if hit.tier == Tier.SETTING_CHANGED
        and min(hit.grid.strides) < strides.get(hit.levels, 0)
        and not detectors[str(hit.name)].input.fixed
    ]
    return hits + tied


def _distinct(hits: Iterable[Hit]) -> list[Hit]:
    """Keep each detector's best hit per set of grids. Skip a modified one that adds no grids."""
    kept: dict[object, Hit] = {}
    best: dict[object, Hit] = {}
    for hit in hits:
        first = best.setdefault(hit.levels, hit)
        if not hit.modified or first.sort_key == hit.sort_key:
            kept.setdefault((hit.name, hit.levels), hit)
    return list(kept.values())
