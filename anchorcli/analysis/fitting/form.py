"""Which of a recipe's numbers a fit moves, and the recipe that other numbers make."""

from collections.abc import Sequence
from math import log

import numpy as np
from msgspec.structs import replace

from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.errors import InputError, option
from anchorcli.detector.model import Detector
from anchorcli.detector.recipes import ScaledRecipe
from anchorcli.detector.recipes.kind import BaseAnchor, Series, Task

MAX_FITTED_PER_CELL = 64

_MOST_STARTS = 3
"""Each start costs a short climb."""
_ADDED_SIZES, _ADDED_RATIOS = (0.35, 0.42, 0.5, 0.6, 0.7, 1.4), (2, 4, 8)
"""The additions that are tried. A size is a factor of the level's smallest."""
_ROUNDED_GAP, _RAISE = 1.06, 1.01
"""Printed numbers stay half of this gap apart. One that is closer is raised in steps of 1%."""
_WIDEST = 1000
"""The largest factor that the gaps of a long series may span together."""


def starting_detectors(detector: Detector, per_cell: int | None) -> list[Detector]:
    """Up to three ways in which the recipe can hold `per_cell` anchors, or as many as it has."""
    counts = list(detector.per_cell)
    wanted = counts if per_cell is None else [per_cell] * len(counts)
    if not 1 <= max(wanted) <= MAX_FITTED_PER_CELL:
        raise InputError(
            f"fit takes 1 to {MAX_FITTED_PER_CELL} anchors per cell, not {max(wanted):,}.",
            f"Give a number in that range with {option('per_cell')}.",
        )
    task = Task(detector.grid.strides, detector.input.shape, None if wanted == counts else wanted)
    starts = detector.recipe.fit_starts(task)
    # The splits come in order. Those at either end, all sizes or all ratios, are the least useful.
    first = max((len(starts) - _MOST_STARTS) // 2, 0)
    return [replace(detector, recipe=recipe) for recipe in starts[first : first + _MOST_STARTS]]


def extended_detectors(detector: Detector) -> list[Detector]:
    """The detector with one more size on each level, or with two more ratios, in several ways."""
    recipe, levels = detector.recipe, len(detector.per_cell)
    changes = [recipe.more_sizes(factor) for factor in _ADDED_SIZES]
    if not (isinstance(recipe, ScaledRecipe) and recipe.squares_only):
        changes += [recipe.more_ratios(ratio, levels) for ratio in _ADDED_RATIOS]
    return [replace(detector, recipe=replace(recipe, **change)) for change in changes if change]


class Form:
    """A detector whose recipe has P free numbers. A point is their (P,) natural logarithms."""

    def __init__(self, detector: Detector, gap: float) -> None:
        """`gap` is the least factor between two numbers of one list."""
        self._detector = detector
        self._smooth = detector.recipe.without_rounding()
        free = detector.recipe.free_numbers(Task(detector.grid.strides, detector.input.shape))
        self._series = [series for series in free if series.places]
        self._places = [place for series in self._series for place in series.places]
        counts = [len(series.places) for series in self._series]
        self._splits = np.cumsum(counts)[:-1]
        self._owner = np.repeat(np.arange(len(counts)), counts)
        rows = np.split(np.arange(len(self._places)), self._splits)
        self._partner = np.hstack(
            [
                row.reshape(-1, series.width)[:, ::-1].ravel()
                for row, series in zip(rows, self._series, strict=True)
            ]
        )
        self._spacing = np.hstack([_spacing(series, gap) for series in self._series])
        self._bounds = np.hstack([_bounds(series, gap) for series in self._series])
        point = np.log([detector.recipe.number(place) for place in self._places])
        self.current: Floats = point[self._order(point)]

    def tidied(self, points: Floats) -> tuple[Floats, Ints]:
        """(S, P) points put in order, apart and in bounds, and where each number came from."""
        # Less their spacing, two numbers that came too close are out of order, and change places.
        loose = points.clip(*self._bounds) - self._spacing
        order = self._order(loose)
        return np.take_along_axis(loose, order, 1) + self._spacing, order

    def log_sides(self, point: Floats) -> Floats:
        """(2, A) log width and height of every base anchor, in the recipe's unit, unsnapped."""
        recipe = self._smooth.with_numbers(self._places, np.exp(point).tolist())
        return log_sides(recipe.base_anchors(len(self._detector.grid.strides)))

    def rounded(self, point: Floats) -> Detector:
        """The detector at `point`, in short numbers."""
        parts = zip(self._series, np.split(np.exp(point), self._splits), strict=True)
        values = np.hstack([_rounded(series, part) for series, part in parts])
        recipe = self._detector.recipe.with_numbers(self._places, values.tolist())
        return replace(self._detector, recipe=recipe)

    def _order(self, points: Floats) -> Ints:
        area = points + points[..., self._partner]
        return np.argsort(area + 1000 * self._owner, axis=-1, kind="stable")


def log_sides(levels: Sequence[Sequence[BaseAnchor]]) -> Floats:
    """(2, A) the log widths and heights of all levels' base anchors."""
    return np.log([base[:2] for level in levels for base in level]).T


def anchor_levels(detector: Detector) -> Ints:
    """(A,) the position of each base anchor's level."""
    return np.repeat(np.arange(len(detector.per_cell)), detector.per_cell)


def _spacing(series: Series, gap: float) -> Floats:
    """The logarithm of each number, from 1 up, if all were `gap` apart. It is 0 for pairs."""
    return np.arange(1, len(series.places) + 1) * _step(series, gap) * (series.width == 1)


def _bounds(series: Series, gap: float) -> Floats:
    """(2, n) each number's lowest and highest logarithm, which leave room for its neighbors."""
    room = _spacing(series, gap)
    return np.array([np.log(series.above) + room, np.log(series.below) - room[::-1]])


def _rounded(series: Series, values: Floats) -> Floats:
    """`values` as they will be printed, each raised until it differs from the others."""

    def short(value: Floats) -> list[float]:
        return [max(round(v), 1) if v >= series.whole_from else float(f"{v:.3g}") for v in value]

    kept, least = np.full((1, series.width), series.above), _step(series, _ROUNDED_GAP) / 2
    for value in values.reshape(-1, series.width):
        while np.abs(np.log(kept / short(value))).max(1).min() < least:
            value = value * _RAISE
        kept = np.vstack([kept, short(value)])
    return kept[1:][np.argsort(kept[1:].prod(1), kind="stable")].ravel()


def _step(series: Series, gap: float) -> float:
    return min(log(gap), log(_WIDEST) / len(series.places))
