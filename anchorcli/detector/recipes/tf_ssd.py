"""Anchors of kind `tf-ssd`: SSD as TensorFlow's Object Detection API and MediaPipe make it."""

from collections.abc import Iterator
from math import sqrt
from typing import Annotated, ClassVar, Self

from msgspec import Meta
from msgspec.structs import replace

from anchorcli.base.errors import InputError, option
from anchorcli.base.limits import MAX_PER_CELL
from anchorcli.base.text import counted
from anchorcli.detector.recipes.kind import (
    Changes,
    FinerLevel,
    Keys,
    Levels,
    Lists,
    Series,
    Task,
    WithRatios,
    check_per_cell,
    per_level,
    starting_ratios,
)
from anchorcli.detector.recipes.ssd import equal_area, evenly_spaced
from anchorcli.detector.schema import NonNegative, Positive, Positives


class TfSsdRecipe(WithRatios, frozen=True, tag="tf-ssd"):
    """Each layer has one scale. Several layers may share a level."""

    size_keys: ClassVar[Keys] = ("sizes", "min_scale", "max_scale")
    shorthands: ClassVar[dict[str, Keys]] = {"sizes": ("min_scale", "max_scale"), "ratios": ()}

    ratios: Lists
    min_scale: Positive | None = None
    max_scale: Positive | None = None
    sizes: Positives | None = None
    extra_ratio: NonNegative = 1
    reduce_first_level: bool = False
    layers: tuple[Annotated[int, Meta(ge=1, le=MAX_PER_CELL)], ...] | None = None
    base_size: tuple[Positive, Positive] = (1, 1)

    def base_anchors(self, levels: int) -> Levels:
        """For each layer, a box per ratio and then one between its scale and the next."""
        layers = per_level(self.layers or (1,) * levels, levels, "layers")
        scales, ratios = self._scales(sum(layers)), self.level_ratios(levels)
        result: Levels = [[] for _ in layers]
        for k, level in enumerate(n for n, count in enumerate(layers) for _ in range(count)):
            pairs = [(scales[k], ratio) for ratio in ratios[level]]
            if self.extra_ratio:
                pairs.append((sqrt(scales[k] * scales[k + 1]), self.extra_ratio))
            if k == 0 and self.reduce_first_level:
                pairs = [(0.1, 1), (scales[0], 2), (scales[0], 0.5)]
            check_per_cell(len(result[level]) + len(pairs))
            result[level] += [equal_area(*pair, *self.base_size) for pair in pairs]
        return result

    def _scales(self, layers: int) -> list[float]:
        """Each layer's scale, then the one that follows the last."""
        if self.min_scale and self.max_scale and not self.sizes:
            return [*evenly_spaced(self.min_scale, self.max_scale, layers), 1]
        if self.min_scale or self.max_scale or not self.sizes:
            raise InputError(
                "a tf-ssd recipe needs its sizes in one way.",
                "Give min_scale and max_scale, or sizes.",
                key="anchors",
            )
        if len(self.sizes) not in (layers, layers + 1):
            raise InputError(
                f"there are {counted(len(self.sizes), 'scale')} for {counted(layers, 'layer')}.",
                "Give one for each layer.",
                key="anchors.sizes",
            )
        return [*self.sizes, 1]

    def more_ratios(self, ratio: int, levels: int) -> Changes:
        return self.adding_ratios(levels, ratio, 1 / ratio)

    def finer_level(self, new: FinerLevel) -> Changes:
        return {
            "ratios": new.repeat(self.ratios_by_level),
            "min_scale": self.min_scale and self.min_scale * new.factor,
            "sizes": new.shrink(self.sizes),
            "layers": self.layers and new.insert(self.layers, 1),
        }

    def fit_starts(self, task: Task) -> list[Self]:
        if not task.per_cell:
            return [self]
        ratios = task.per_cell[0] - bool(self.extra_ratio)
        if not ratios:
            raise InputError(
                "this detector has a box for each ratio and one more, so 1 per cell is too few.",
                f"Give {option('per_cell', 2)} or more.",
            )
        return [replace(self, ratios=starting_ratios(ratios))]

    def free_numbers(self, task: Task) -> Iterator[Series]:
        """The scales, which stay below the 1 that follows the last, and the ratios."""
        sizes = self.places("sizes") or [("min_scale",), ("max_scale",)]
        yield Series(sizes, whole_from=self.whole_from, below=1)
        yield from self.free_ratios()
