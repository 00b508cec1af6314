"""Which of a recipe's numbers a fit moves, and the recipe that other numbers make."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any, TypeAlias

import msgspec
import numpy as np

from anchorcli.core.arrays import Floats, Ints
from anchorcli.core.detector import Detector
from anchorcli.core.detector_file import Tables, to_tables
from anchorcli.core.recipes import Levels, Recipe, ScaledRecipe, SsdRecipe, TfSsdRecipe

Place: TypeAlias = tuple[str | int, ...]
"""The way to a number in the `anchors` table: its key, then indices."""

# The least factor between two numbers of a series. Wider ones serve where the framework's own
# rounding would still make two anchors equal.
_GAPS = (1.05, 1.1, 1.2, 1.4, 2)
_RANGE = (1e-3, 1e5)


@dataclass(frozen=True)
class Series:
    """Numbers, or pairs of them, that stay apart and in ascending order (pairs by area)."""

    places: Sequence[Place]
    width: int = 1
    """2 where `places` lists width, height, width, height."""
    whole_from: float = inf
    """From here up, numbers are rounded to whole ones, and below it to three digits."""
    above: float = _RANGE[0]
    below: float = _RANGE[1]

    def rounded(self, values: Floats, gap: float) -> Floats:
        """`values` as they will be printed, each raised until it is `gap` from the others."""
        kept = np.full((1, self.width), self.above)
        for value in values.reshape(-1, self.width):
            while np.abs(np.log(kept / self._short(value))).max(1).min() < np.log(gap):
                value = value * 1.02
            kept = np.vstack([kept, self._short(value)])
        return kept[1:][np.argsort(kept[1:].prod(1), kind="stable")].ravel()

    def _short(self, value: Floats) -> list[float]:
        return [max(round(v), 1) if v >= self.whole_from else float(f"{v:.3g}") for v in value]


class Form:
    """A detector whose recipe has P free numbers. A point is their (P,) natural logarithms."""

    def __init__(self, detector: Detector) -> None:
        self.detector = detector
        self._table: Tables = to_tables(detector)["anchors"]
        self._series = [series for series in _series(detector, self._table) if series.places]
        self._places = [place for series in self._series for place in series.places]
        counts = [len(series.places) for series in self._series]
        self._splits = np.cumsum(counts)[:-1]
        self._owner = np.repeat(np.arange(len(counts)), counts)
        self._partner = np.arange(len(self._places))
        for series, partners in zip(
            self._series, np.split(self._partner, self._splits), strict=True
        ):
            partners[:] = partners.reshape(-1, series.width)[:, ::-1].ravel()
        # Each number leaves room for those after it, which rounding may have to raise.
        after = np.concatenate([np.arange(count, 0, -1) for count in counts])
        self.low = np.log([series.above * _GAPS[0] for series in self._series])[self._owner]
        self.high = np.log([series.below for series in self._series])[self._owner]
        self.high -= after * np.log(_GAPS[0]) * (self.high < np.log(_RANGE[1]))
        point = np.log([_at(self._table, place) for place in self._places]).clip(
            self.low, self.high
        )
        self.current: Floats = point[self.order(point)]

    def order(self, points: Floats) -> Ints:
        """The indices that put each series of (..., P) points back in order."""
        area = points + points[..., self._partner]
        return np.argsort(area + 1000 * self._owner, axis=-1, kind="stable")

    def log_sides(self, point: Floats) -> Floats:
        """(2, A) log width and height of every base anchor, in the recipe's unit, unsnapped."""
        recipe = self._recipe(np.exp(point), snap=False)
        return log_sides(recipe.base_anchors(len(self.detector.grid.strides)))

    def rounded(self, point: Floats) -> Detector | None:
        """The detector at `point` in short numbers, or None if two anchors stay equal."""
        parts = list(zip(self._series, np.split(np.exp(point), self._splits), strict=True))
        for gap in _GAPS:
            values = np.concatenate([series.rounded(part, gap) for series, part in parts])
            detector = msgspec.structs.replace(self.detector, recipe=self._recipe(values))
            if is_distinct(detector):
                return detector
        return None

    def _recipe(self, values: Floats, snap: bool = True) -> Recipe:
        table = self._table
        for (*way, last), value in zip(self._places, values.tolist(), strict=True):
            _at(table, way)[last] = value
        if "min_sizes" in table:
            # torchvision has one list, in which a level's max size is the next level's min.
            table["max_sizes"][:-1] = table["min_sizes"][1:]
        if not snap and "snap" in table:
            table = table | {"snap": None}
        return msgspec.convert(table, type(self.detector.recipe))


def log_sides(levels: Levels) -> Floats:
    """(2, A) the log widths and heights of all levels' base anchors."""
    return np.log([base[:2] for level in levels for base in level]).T


def is_distinct(detector: Detector) -> bool:
    """Whether every base anchor has an area and differs from the others of its level."""
    levels = detector.lattice(skip_empty=True).levels
    return all(len(set(level.wh)) == level.per_cell and np.min(level.wh) > 0 for level in levels)


def _series(detector: Detector, table: Tables) -> Iterator[Series]:
    recipe = detector.recipe
    # Caffe and keras-retinanet take only whole pixels. Tables take any, and need them when tiny.
    whole_from = 0 if recipe.unit == "pixels" else inf
    if isinstance(recipe, ScaledRecipe):
        yield from _scaled_series(detector, recipe, table, whole_from)
    elif isinstance(recipe, SsdRecipe | TfSsdRecipe):
        yield _ssd_sizes(detector, recipe, table, whole_from)
        # SSD adds each ratio's inverse itself, so only those above 1 are new.
        yield from _ratio_series(table, 1 if isinstance(recipe, SsdRecipe) else _RANGE[0])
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
        yield from _ratio_series(table, _RANGE[0])


def is_sized_by_level(recipe: Recipe) -> bool:
    """Whether a recipe is of the scaled kind and lists sizes for each level."""
    return isinstance(recipe, ScaledRecipe) and isinstance(recipe.sizes, tuple)


def is_squares_only(detector: Detector) -> bool:
    """Whether the only ratio is 1, as in face detectors, whose configs have no ratios."""
    return isinstance(detector.recipe, ScaledRecipe) and detector.recipe.ratios == (1,)


def _ssd_sizes(
    detector: Detector, recipe: SsdRecipe | TfSsdRecipe, table: Tables, whole_from: float
) -> Series:
    if "min_sizes" in table:
        places = [*_places(table, "min_sizes"), _places(table, "max_sizes")[-1]]
    else:
        places = [("min_scale",), ("max_scale",)]
    last = 1 if isinstance(recipe, TfSsdRecipe) else recipe.final_scale
    if not last and recipe.limit_to_input and recipe.unit == "pixels":
        # Two squares that are both cut to the input would be one.
        last = max(detector.input.shape) * 1.1
    return Series(places, whole_from=whole_from, below=last or _RANGE[1])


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
