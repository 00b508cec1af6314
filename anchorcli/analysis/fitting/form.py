"""Which of a recipe's numbers a fit moves, and the recipe that other numbers make."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import inf, log
from typing import Any, TypeAlias

import msgspec
import numpy as np

from anchorcli.base.arrays import Floats, Ints
from anchorcli.detector.file import Tables, to_tables
from anchorcli.detector.model import Detector
from anchorcli.detector.recipes.kinds import (
    BaseAnchor,
    Recipe,
    ScaledRecipe,
    SsdRecipe,
    TfSsdRecipe,
)

Place: TypeAlias = tuple[str | int, ...]
"""The way to a number in the `anchors` table: its key, then indices."""

_LEAST, _MOST = 1e-4, 1e5
_WIDEST = 1000
"""The most that the gaps of a long series may span together."""


@dataclass(frozen=True)
class Series:
    """Numbers, or pairs of them, that stay apart and in ascending order (pairs by area)."""

    places: Sequence[Place]
    width: int = 1
    """2 where `places` lists width, height, width, height."""
    whole_from: float = inf
    """From here up, numbers are rounded to whole ones, and below it to three digits."""
    above: float = _LEAST
    below: float = _MOST

    def spacing(self, gap: float) -> Floats:
        """The logarithm of each number, from 1 up, if all were `gap` apart; 0 for pairs."""
        return np.arange(1, len(self.places) + 1) * self._step(gap) * (self.width == 1)

    def bounds(self, gap: float) -> Floats:
        """(2, n) each number's least and most logarithm, which leave room for its neighbors."""
        room = self.spacing(gap)
        return np.array([np.log(self.above) + room, np.log(self.below) - room[::-1]])

    def rounded(self, values: Floats) -> Floats:
        """`values` as they will be printed, each raised until it differs from the others."""
        kept, least = np.full((1, self.width), self.above), self._step(1.06) / 2
        for value in values.reshape(-1, self.width):
            while np.abs(np.log(kept / self._short(value))).max(1).min() < least:
                value = value * 1.01
            kept = np.vstack([kept, self._short(value)])
        return kept[1:][np.argsort(kept[1:].prod(1), kind="stable")].ravel()

    def _step(self, gap: float) -> float:
        return min(log(gap), log(_WIDEST) / len(self.places))

    def _short(self, value: Floats) -> list[float]:
        return [max(round(v), 1) if v >= self.whole_from else float(f"{v:.3g}") for v in value]


class Form:
    """A detector whose recipe has P free numbers. A point is their (P,) natural logarithms."""

    def __init__(self, detector: Detector, gap: float) -> None:
        """`gap` is the least factor between two numbers of one list."""
        self._detector = detector
        self._table: Tables = to_tables(detector)["anchors"]
        self._series = [series for series in _series(detector, self._table) if series.places]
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
        self._spacing = np.hstack([series.spacing(gap) for series in self._series])
        self._bounds = np.hstack([series.bounds(gap) for series in self._series])
        point = np.log([_at(self._table, place) for place in self._places])
        self.current: Floats = point[self._order(point)]

    def tidied(self, points: Floats) -> tuple[Floats, Ints]:
        """(S, P) points put in order, apart and in bounds, and where each number came from."""
        # Less their spacing, two numbers that came too close are out of order, and change places.
        loose = points.clip(*self._bounds) - self._spacing
        order = self._order(loose)
        return np.take_along_axis(loose, order, 1) + self._spacing, order

    def log_sides(self, point: Floats) -> Floats:
        """(2, A) log width and height of every base anchor, in the recipe's unit, unsnapped."""
        recipe = self._recipe(np.exp(point), snap=False)
        return log_sides(recipe.base_anchors(len(self._detector.grid.strides)))

    def rounded(self, point: Floats) -> Detector:
        """The detector at `point`, in short numbers."""
        parts = zip(self._series, np.split(np.exp(point), self._splits), strict=True)
        values = np.hstack([series.rounded(part) for series, part in parts])
        return msgspec.structs.replace(self._detector, recipe=self._recipe(values))

    def _order(self, points: Floats) -> Ints:
        area = points + points[..., self._partner]
        return np.argsort(area + 1000 * self._owner, axis=-1, kind="stable")

    def _recipe(self, values: Floats, snap: bool = True) -> Recipe:
        table = self._table
        for (*way, last), value in zip(self._places, values.tolist(), strict=True):
            _at(table, way)[last] = value
        if "min_sizes" in table:
            # torchvision has one list, in which a level's max size is the next level's min.
            table["max_sizes"][:-1] = table["min_sizes"][1:]
        if not snap and "snap" in table:
            table = table | {"snap": None}
        return msgspec.convert(table, type(self._detector.recipe))


def log_sides(levels: Sequence[Sequence[BaseAnchor]]) -> Floats:
    """(2, A) the log widths and heights of all levels' base anchors."""
    return np.log([base[:2] for level in levels for base in level]).T


def _series(detector: Detector, table: Tables) -> Iterator[Series]:
    recipe = detector.recipe
    # Caffe and keras-retinanet take only whole pixels. Tables take any, and need them when tiny.
    whole_from = 0 if recipe.unit == "pixels" else inf
    if isinstance(recipe, ScaledRecipe):
        yield from _scaled_series(detector, recipe, table, whole_from)
    elif isinstance(recipe, SsdRecipe | TfSsdRecipe):
        yield _ssd_sizes(detector, recipe, table, whole_from)
        # SSD adds each ratio's inverse itself, so only those above 1 are new.
        yield from _ratio_series(table, 1 if isinstance(recipe, SsdRecipe) else _LEAST)
    else:
        yield Series(_finest_first(detector, table, "wh"), 2, max(whole_from, 10))


def _scaled_series(
    detector: Detector, recipe: ScaledRecipe, table: Tables, whole_from: float
) -> Iterator[Series]:
    # Sizes, scales and factors multiply, so only one of them sets the overall size.
    by_level = is_sized_by_level(recipe)
    if by_level or not (recipe.scales or recipe.factors):
        yield Series(_finest_first(detector, table, "sizes"), whole_from=whole_from)
    if recipe.scales and by_level:
        table["scales"].sort()
        yield Series(_places(table, "scales")[1:], above=min(recipe.scales))
    elif recipe.scales:
        yield Series(_places(table, "scales"))
    if recipe.factors:
        yield Series(_places(table, "factors"), 2)
    elif not is_squares_only(detector):
        yield from _ratio_series(table, _LEAST)


def is_sized_by_level(recipe: Recipe) -> bool:
    """Whether a recipe is of the scaled kind and lists sizes for each level."""
    return isinstance(recipe, ScaledRecipe) and isinstance(recipe.sizes, tuple)


def is_squares_only(detector: Detector) -> bool:
    """Whether the only ratio is 1, as in face detectors, whose configs have no ratios."""
    return isinstance(detector.recipe, ScaledRecipe) and detector.recipe.ratios == (1,)


def has_free_levels(detector: Detector) -> bool:
    """Whether each level's sizes are listed in full, as in torchvision, and so its ratios too."""
    recipe = detector.recipe
    if not isinstance(recipe, ScaledRecipe) or not is_sized_by_level(recipe):
        return False
    shared = recipe.scales or recipe.scales_per_octave or recipe.factors
    return not shared and not is_squares_only(detector)


def _ssd_sizes(
    detector: Detector, recipe: SsdRecipe | TfSsdRecipe, table: Tables, whole_from: float
) -> Series:
    if "min_sizes" in table:
        places = [*_places(table, "min_sizes"), _places(table, "max_sizes")[-1]]
    elif "sizes" in table:
        places = _places(table, "sizes")
    else:
        places = [("min_scale",), ("max_scale",)]
    # The size that follows the last one has to stay above it.
    last = 1 if isinstance(recipe, TfSsdRecipe) else recipe.final_scale
    if not last and recipe.limit_to_input and recipe.unit == "pixels":
        # Two squares that are both cut to the input would be one.
        last = max(detector.input.shape) * 1.1
    return Series(places, whole_from=whole_from, below=last or _MOST)


def _ratio_series(table: Tables, above: float) -> Iterator[Series]:
    places = _places(table, "ratios") if table.get("ratios") else []
    for group in dict.fromkeys(place[:-1] for place in places):
        yield Series([place for place in places if place[:-1] == group], above=above)


def _finest_first(detector: Detector, table: Tables, key: str) -> list[Place]:
    """The places under a key that has an entry for each level, or one for all."""
    strides = detector.grid.strides
    return sorted(_places(table, key), key=lambda place: [strides[int(k)] for k in place[1:2]])


def _places(table: Tables, *way: str | int) -> list[Place]:
    value = _at(table, way)
    if not isinstance(value, list):
        return [way]
    return [place for k in range(len(value)) for place in _places(table, *way, k)]


def _at(value: Any, way: Sequence[str | int]) -> Any:
    for step in way:
        value = value[step]
    return value
