"""The parts that every kind of recipe has, and the code that the kinds share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import inf, sqrt
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Protocol, Self, TypeAlias, TypeVar

from msgspec import Meta
from msgspec.structs import replace

from anchorcli.base.errors import InputError
from anchorcli.base.limits import MAX_PER_CELL
from anchorcli.base.shapes import Shape
from anchorcli.base.text import counted
from anchorcli.detector.grid import Clamp
from anchorcli.detector.schema import Positive, TomlTable, Unit

T = TypeVar("T")

Pairs: TypeAlias = Annotated[tuple[tuple[Positive, Positive], ...], Meta(min_length=1)]
Lists: TypeAlias = Annotated[tuple[Positive | tuple[Positive, ...], ...], Meta(min_length=1)]
Keys: TypeAlias = tuple[str, ...]
Changes: TypeAlias = dict[str, Any]
"""New values for some keys of the `anchors` table. A key whose value is None stays as it is."""
Place: TypeAlias = tuple[Any, ...]
"""The path to one number of a recipe: its key, then its indices."""


class BaseAnchor(NamedTuple):
    """A width and height in the recipe's unit, with the settings that made them, if any."""

    width: float
    height: float
    size: float | None = None
    scale: float | None = None
    ratio: float | None = None


Levels: TypeAlias = list[list[BaseAnchor]]


class Task(NamedTuple):
    """What `fit` tells a recipe. `per_cell` is the anchors wanted on each level, if they change."""

    strides: Sequence[int]
    shape: Shape
    per_cell: Sequence[int] | None = None


@dataclass(frozen=True)
class Series:
    """Numbers that `fit` may move, which stay apart and in ascending order (pairs by area)."""

    places: Sequence[Place]
    width: int = 1
    """2 where `places` lists width, height, width, height."""
    whole_from: float = inf
    """Numbers from here up are rounded to whole ones, and smaller ones to three digits."""
    above: float = 1e-4
    below: float = 1e5


class FinerLevel(NamedTuple):
    """A level added beside the finest one. Its methods extend lists with one entry per level."""

    finest: int
    """The position of the finest level. The new one goes first if that is first, else last."""
    factor: float
    """The new level's sizes over those of the finest, in the recipe's unit."""

    def insert(self, values: Any, new: Any) -> Any:
        """`values` with `new` as the new level's entry."""
        return (*values, new) if self.finest else (new, *values)

    def repeat(self, values: Any) -> Any:
        """`values` with the finest level's entry repeated, or None if it is not a list."""
        return self.insert(values, values[self.finest]) if isinstance(values, tuple) else None

    def shrink(self, sizes: Any) -> Any:
        """`sizes` with a smaller copy of the finest level's entry, or None if it is not a list."""
        if not isinstance(sizes, tuple):
            return None
        return self.insert(sizes, times(sizes[self.finest], self.factor))


class Kind(Protocol):
    """What a kind of recipe must define, besides its keys. `Common` supplies the rest."""

    size_keys: ClassVar[Keys]
    """The keys that hold lengths. Multiplying them all scales every anchor."""
    shorthands: ClassVar[dict[str, Keys]]
    """The short overrides that apply, such as `sizes`, each with the other keys it removes."""

    def base_anchors(self, levels: int) -> Levels:
        """Each level's base anchors, in the network's order. Refuses keys that disagree."""

    def more_ratios(self, ratio: int, levels: int) -> Changes:
        """The changes that add a wide and a tall anchor, whose sides differ `ratio` times."""

    def finer_level(self, new: FinerLevel) -> Changes:
        """The changes that add a level with half the stride of the finest."""

    def fit_starts(self, task: Task) -> Sequence["Kind"]:
        """The recipes from which `fit` starts."""

    def free_numbers(self, task: Task) -> Iterable[Series]:
        """The numbers that `fit` may move, which are those that the framework's config has."""


class Common(TomlTable, frozen=True, kw_only=True, tag_field="kind"):
    """The keys that every kind has, and the behavior that suits most kinds."""

    has_sizes: ClassVar[bool] = True
    """False where the anchors are only cell centers."""

    unit: Unit = "pixels"
    limit_to_input: bool = False
    clamp: Clamp | None = None
    inclusive: bool = False

    @property
    def ratio_direction(self) -> Literal["h/w", "w/h"]:
        """The direction in which ratios are written."""
        return "w/h"

    @property
    def sized_by_level(self) -> bool:
        """Whether each level lists sizes of its own, which scales and ratios then multiply."""
        return False

    @property
    def has_free_levels(self) -> bool:
        """Whether each level lists all of its sizes and its ratios, as in torchvision."""
        return False

    @property
    def whole_from(self) -> float:
        """The size from which `fit` gives whole numbers. Caffe and keras-retinanet need them."""
        return 0 if self.unit == "pixels" else inf

    def number(self, place: Place) -> Any:
        """The number, or the list, at `place`."""
        value = getattr(self, place[0])
        for index in place[1:]:
            value = value[index]
        return value

    def places(self, *place: Any) -> list[Place]:
        """The places of all the numbers under a key, or under one of its entries."""
        value = self.number(place)
        if not isinstance(value, tuple):
            return [] if value is None else [place]
        return [inner for index in range(len(value)) for inner in self.places(*place, index)]

    def finest_first(self, key: str, strides: Sequence[int]) -> list[Place]:
        """The places under a key with one entry per level, or one for all, by stride."""
        return sorted(self.places(key), key=lambda place: [strides[k] for k in place[1:2]])

    def with_numbers(self, places: Sequence[Place], values: Sequence[float]) -> Self:
        """This recipe with other numbers at `places`."""
        keys: Changes = {}
        for (key, *indices), value in zip(places, values, strict=True):
            keys[key] = _with_item(keys.get(key) or getattr(self, key), indices, value)
        return replace(self, **keys)

    def more_sizes(self, factor: float) -> Changes:
        """The changes that add a size to each level, `factor` times its smallest, if any can."""
        return {}

    def more_scales(self, factor: float) -> Changes:
        """The changes that add each anchor `factor` times as large, if the framework can."""
        return {}

    def without_rounding(self) -> Self:
        """This recipe without the framework's rounding to pixels, so that it varies smoothly."""
        return self


class WithRatios(Common, frozen=True):
    """A kind whose `ratios` are one list for all levels, or one list per level."""

    @property
    def _ratios(self) -> Lists:
        # Each kind declares the key itself, which keeps its place among that kind's keys.
        return self.number(("ratios",)) or ()

    @property
    def ratios_by_level(self) -> Lists | None:
        """`ratios` if they are one list per level."""
        return self._ratios if self._ratios and isinstance(self._ratios[0], tuple) else None

    def level_ratios(self, levels: int) -> list[tuple[float, ...]]:
        """The ratios of each level."""
        shared = tuple(ratio for ratio in self._ratios if not isinstance(ratio, tuple))
        groups = [group for group in self._ratios if isinstance(group, tuple)]
        if shared and groups:
            raise InputError(
                "anchors.ratios mixes numbers and lists.",
                "Write one list for all levels, or a list for each.",
                key="anchors.ratios",
            )
        return list(per_level(groups, levels, "ratios")) if groups else [shared] * levels

    def adding_ratios(self, levels: int, *added: float) -> Changes:
        """The change that appends these ratios on every level."""
        groups = [(*group, *added) for group in self.level_ratios(levels)]
        return {"ratios": groups[0] if len(set(groups)) == 1 else tuple(groups)}

    def free_ratios(self, above: float = Series.above) -> list[Series]:
        """One series for each list of ratios."""
        starts = dict.fromkeys(place[:-1] for place in self.places("ratios"))
        return [Series(self.places(*start), above=above) for start in starts]


def times(value: Any, factor: float) -> Any:
    """A number, or nested tuples of them, multiplied by `factor`."""
    return tuple(times(v, factor) for v in value) if isinstance(value, tuple) else value * factor


def wide_and_tall(ratio: float) -> Pairs:
    """Two (width, height) pairs of area 1, whose sides differ `ratio` times."""
    root = sqrt(ratio)
    return (root, 1 / root), (1 / root, root)


def octave(first: float, count: int) -> tuple[float, ...]:
    """`count` numbers from `first` up to twice that, each the same factor above the last."""
    return tuple(first * 2 ** (k / count) for k in range(count))


def starting_ratios(count: int) -> tuple[float, ...]:
    """`count` ratios from 1/2 to 2, for `fit` to start from."""
    # A single ratio of exactly 1 would mark a detector of squares, whose ratio is never fitted.
    return tuple(2 ** (2 * k / (count - 1) - 1) for k in range(count)) if count > 1 else (1.1,)


def per_level(values: Sequence[T], levels: int, key: str) -> Sequence[T]:
    """`values`, which must have one entry per level."""
    if len(values) != levels:
        raise InputError(
            f"anchors.{key} has {counted(len(values), 'group')}, "
            f"but grid.strides has {counted(levels, 'level')}.",
            "Give one for each level, in the order of the strides.",
            key=f"anchors.{key}",
        )
    return values


def check_per_cell(count: int) -> None:
    """Refuse a number of anchors per cell that is out of range, before they are built."""
    if not 1 <= count <= MAX_PER_CELL:
        raise InputError(
            f"a cell would hold {count:,} base anchors; it can hold 1 to {MAX_PER_CELL:,}.",
            "Change the number of sizes, scales or ratios.",
            key="anchors",
        )


def conflict(key: str, other: str) -> InputError:
    """The error for two keys that exclude each other."""
    return InputError(
        f"anchors.{key} cannot be used with anchors.{other}.",
        "Remove one of the two.",
        key=f"anchors.{key}",
    )


def _with_item(value: Any, indices: Sequence[int], new: float) -> Any:
    if not indices:
        return new
    at = indices[0]
    return (*value[:at], _with_item(value[at], indices[1:], new), *value[at + 1 :])
