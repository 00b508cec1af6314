"""What `identify` tries: sets of shapes, and detectors with at most one setting changed."""

from collections.abc import Iterator, Mapping
from enum import IntEnum
from functools import cache
from math import gcd
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from anchorcli.base.arrays import Ints
from anchorcli.base.shapes import Shape
from anchorcli.detector.grid import Grid
from anchorcli.detector.model import Detector
from anchorcli.detector.presets import preset_names, preset_source
from anchorcli.detector.resize import Input

SIDES = range(64, 4097)
"""The sides that are searched when no shape is given."""

_MOST_PER_CELL = 24


class Tier(IntEnum):
    """How natural a match is, the most natural first."""

    USUAL_SHAPE = 0
    PROPORTIONAL_BY_32 = 1
    PROPORTIONAL = 2
    USUAL_SIDE = 3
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


def usual_trial(detector: Detector, shape: Shape | None) -> Trial:
    """A detector as it is, at `shape` or, without one, at its usual shape."""
    shapes = _taken(detector.input, np.array([shape or detector.input.shape]))
    return Trial(Tier.USUAL_SHAPE, detector.grid, shapes, np.array([detector.per_cell]))


def detector_trials(detector: Detector, shape: Shape | None) -> Iterator[Trial]:
    """A detector as it is, then with one setting changed, at `shape` or else at likely ones."""
    usual, grid, own = detector.input, detector.grid, np.array([detector.per_cell])
    home = np.array([shape or usual.shape])
    yield usual_trial(detector, shape)
    if shape is None and not usual.fixed:
        for tier, shapes in _other_shapes(usual):
            yield Trial(tier, grid, shapes, own)
    for tier, shapes in [(Tier.SETTING_CHANGED, home), (Tier.SETTING_AND_SHAPE, _squares())]:
        yield Trial(Tier.INPUT_CHANGED, grid, shapes, own)
        yield Trial(tier, grid, shapes, _other_per_cell(detector.per_cell))
        for changed, per_cell in _other_grids(grid, own):
            yield Trial(tier, changed, shapes, per_cell)
        if shape is not None:
            return


def last_resort(detector: Detector) -> Iterator[Trial]:
    """A detector as it is, at shapes that have nothing to recommend them."""
    if not detector.input.fixed:
        shapes = _landscapes(max(detector.input.multiple_of, 4), SIDES.stop // 2)
        yield Trial(Tier.ANY_SHAPE, detector.grid, shapes, np.array([detector.per_cell]))


def pyramid_trials(shape: Shape | None, by_level: bool) -> Iterator[Trial]:
    """Strides that double from level to level, with the same number of anchors in every cell."""
    shapes = np.array([shape]) if shape else _squares()
    if by_level and not shape:
        shapes = np.concatenate([shapes, _landscapes(32, SIDES.stop // 2)])
    for first in (8, 16, 4, 32):
        for levels in range(1, 7):
            strides = tuple(first << level for level in range(levels))
            grid = Grid(strides=strides, rounding="ceil", offset=0.5)
            yield Trial(Tier.PLAIN_PYRAMID, grid, shapes, _uniform(levels))


def _taken(usual: Input, shapes: Ints) -> Ints:
    allowed = shapes == usual.shape if usual.fixed else shapes % usual.multiple_of == 0
    return shapes.compress(allowed[:, 0] & allowed[:, 1], 0)


@cache
def _squares() -> Ints:
    return np.arange(SIDES.start, SIDES.stop // 2 + 1, 32).repeat(2).reshape(-1, 2)


@cache
def _landscapes(step: int, longest: int) -> Ints:
    """Shapes up to three times as wide as high, the squarest first. Upright ones count the same."""
    sides = np.arange(step, longest + 1, step)
    sides = sides[sides >= SIDES.start]
    heights, widths = np.nonzero((sides[:, None] < sides) & (sides <= 3 * sides[:, None]))
    shapes = np.stack([sides[heights], sides[widths]], 1)
    return shapes[np.argsort(shapes[:, 1] / shapes[:, 0], kind="stable")]


@cache
def _other_shapes(usual: Input) -> list[tuple[Tier, Ints]]:
    sides = np.array(SIDES)
    sides = sides[np.argsort(roundness(sides), kind="stable")]
    unit = np.array(usual.shape) // gcd(*usual.shape)
    scaled = unit * (sides[sides % unit.max() == 0, None] // unit.max())
    proportional = np.concatenate(
        [np.stack([sides, sides], 1), scaled[scaled.min(1) >= sides.min()]]
    )
    by_32 = (proportional % 32 == 0).all(1)
    # A resize that keeps a picture's proportions fixes one side and lets the other follow.
    short, long = sorted(usual.shape)
    wider = [(short, side) for side in sides[(short < sides) & (sides < long)]]
    lower = [(side, long) for side in sides[(long <= 3 * sides) & (sides < short)]]
    one_side = np.array(wider + lower, int).reshape(-1, 2)
    if short == long:
        one_side = one_side[one_side[:, 0] % 32 == 0]
    tiers = {
        Tier.PROPORTIONAL_BY_32: proportional[by_32],
        Tier.PROPORTIONAL: proportional[~by_32],
        Tier.USUAL_SIDE: one_side,
        Tier.MULTIPLES_OF_32: _landscapes(32, SIDES.stop),
    }
    return [(tier, _taken(usual, shapes)) for tier, shapes in tiers.items()]


def _uniform(levels: int) -> Ints:
    return np.arange(1, _MOST_PER_CELL + 1).repeat(levels).reshape(-1, levels)


@cache
def _other_per_cell(own: tuple[int, ...]) -> Ints:
    """Other numbers of base anchors: in proportion, one more or fewer, or the same everywhere."""
    counts = np.array(own)
    others = [counts // gcd(*own) * factor for factor in range(1, 5)]
    others += [counts - 1, counts + 1, *_uniform(len(own))]
    if len(set(own)) > 1:  # SSD's ports disagree most about the first level.
        rest = len(own) - 1
        others += [np.array([a] + [b] * rest) for b in range(2, 7) for a in range(1, b)]
    return np.array([other for other in others if other.min() > 0])


def _other_grids(grid: Grid, per_cell: Ints) -> Iterator[tuple[Grid, Ints]]:
    """Another rounding, and a level more or less at either end."""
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
