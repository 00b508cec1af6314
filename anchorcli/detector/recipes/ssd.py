"""Anchors of kind `ssd`: the default boxes of the SSD paper, Caffe and torchvision."""

from collections.abc import Iterator, Sequence
from math import sqrt
from typing import Annotated, ClassVar, Self

from msgspec import Meta
from msgspec.structs import replace

from anchorcli.base.errors import InputError, option
from anchorcli.detector.recipes.kind import (
    BaseAnchor,
    Changes,
    FinerLevel,
    Keys,
    Levels,
    Lists,
    Place,
    Series,
    Task,
    WithRatios,
    check_per_cell,
    conflict,
    per_level,
)
from anchorcli.detector.schema import NonNegative, Positive, Positives


class SsdRecipe(WithRatios, frozen=True, tag="ssd"):
    """Each level has a min and a max size, listed or evenly spaced, and some ratios."""

    size_keys: ClassVar[Keys] = ("min_sizes", "max_sizes", "min_scale", "max_scale", "final_scale")
    shorthands: ClassVar[dict[str, Keys]] = {"ratios": ()}

    min_sizes: Positives | None = None
    max_sizes: Annotated[tuple[NonNegative, ...], Meta(min_length=1)] | None = None
    min_scale: Positive | None = None
    max_scale: Positive | None = None
    final_scale: Positive | None = None
    ratios: Lists | None = None

    def level_sizes(self, levels: int) -> list[tuple[float, float]]:
        """The min and max size of each level."""
        if self.min_sizes and self.max_sizes:
            for key in ("min_scale", "max_scale", "final_scale"):
                if getattr(self, key):
                    raise conflict(key, "min_sizes")
            low = per_level(self.min_sizes, levels, "min_sizes")
            return list(zip(low, per_level(self.max_sizes, levels, "max_sizes"), strict=True))
        if self.min_sizes or self.max_sizes or not (self.min_scale and self.max_scale):
            raise InputError(
                "an ssd recipe needs one whole pair of size keys.",
                "Give min_sizes and max_sizes, or min_scale and max_scale.",
                key="anchors",
            )
        mins = evenly_spaced(self.min_scale, self.max_scale, levels)
        step = (self.max_scale - self.min_scale) / max(levels - 1, 1)
        return list(zip(mins, [*mins[1:], self.final_scale or self.max_scale + step], strict=True))

    def base_anchors(self, levels: int) -> Levels:
        """Two squares, or one where the max size is 0, then a wide and a tall box per ratio."""
        result = []
        sizes = self.level_sizes(levels)
        for (low, high), ratios in zip(sizes, self.level_ratios(levels), strict=True):
            check_per_cell(2 + 2 * len(ratios))
            squares = [equal_area(side, 1) for side in (low, sqrt(low * high)) if side]
            result.append(squares + [equal_area(low, r) for a in ratios for r in (a, 1 / a)])
        return result

    def more_ratios(self, ratio: int, levels: int) -> Changes:
        """One more ratio, since each also gives its inverse."""
        return self.adding_ratios(levels, ratio)

    def finer_level(self, new: FinerLevel) -> Changes:
        return {
            "min_sizes": new.shrink(self.min_sizes),
            "max_sizes": new.shrink(self.max_sizes),
            "min_scale": self.min_scale and self.min_scale * new.factor,
            "ratios": new.repeat(self.ratios_by_level),
        }

    def fit_starts(self, task: Task) -> list[Self]:
        """The ratios 2, 3 and so on, as many as fill the cell."""
        if not task.per_cell:
            return [self]
        if task.per_cell[0] % 2:
            raise InputError(
                f"SSD has two squares and two boxes per ratio, so not {task.per_cell[0]} per cell.",
                f"Give an even {option('per_cell')}.",
            )
        ratios = tuple(map(float, range(2, task.per_cell[0] // 2 + 1))) or None
        if not self.min_sizes or not self.max_sizes:
            return [replace(self, ratios=ratios)]
        # An even number needs the second square on every level.
        sizes = zip(self.min_sizes, self.max_sizes, strict=True)
        maxes = tuple(high or 1.5 * low for low, high in sizes)
        return [replace(self, ratios=ratios, max_sizes=maxes)]

    def free_numbers(self, task: Task) -> Iterator[Series]:
        if self.min_sizes:
            sizes = [*self.places("min_sizes"), self.places("max_sizes")[-1]]
            sizes = [place for place in sizes if self.number(place)]
        else:
            sizes = [("min_scale",), ("max_scale",)]
        limit = self.final_scale or Series.below
        if not self.final_scale and self.limit_to_input and self.unit == "pixels":
            # Two squares that are both cut to the input would be the same square.
            limit = max(task.shape) * 1.1
        yield Series(sizes, whole_from=self.whole_from, below=limit)
        yield from self.free_ratios(above=1)

    def with_numbers(self, places: Sequence[Place], values: Sequence[float]) -> Self:
        """Each max size follows the next level's min size, since torchvision has one list."""
        moved = super().with_numbers(places, values)
        if moved.min_sizes and moved.max_sizes:
            pairs = zip(moved.max_sizes, moved.min_sizes[1:] + moved.max_sizes[-1:], strict=True)
            return replace(moved, max_sizes=tuple(old and new for old, new in pairs))
        return moved


def equal_area(size: float, wideness: float, across: float = 1, down: float = 1) -> BaseAnchor:
    """A box with the area of a square of `size`, then stretched by `across` and `down`."""
    root = sqrt(wideness)
    return BaseAnchor(size * root * across, size / root * down, size, None, wideness)


def evenly_spaced(low: float, high: float, count: int) -> list[float]:
    """`count` scales from `min_scale` to `max_scale`. A single one lies halfway."""
    if low > high:
        raise InputError(
            f"anchors.min_scale, {low:g}, is above anchors.max_scale, {high:g}.",
            "Swap them.",
            key="anchors.min_scale",
        )
    if count == 1:
        return [(low + high) / 2]
    return [low + (high - low) * k / (count - 1) for k in range(count)]
