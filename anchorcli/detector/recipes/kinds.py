"""The `anchors` table: each kind of recipe, and the base anchors that it makes."""

from collections.abc import Sequence
from math import sqrt
from typing import Annotated, Literal, NamedTuple, TypeAlias, TypeVar, cast

from msgspec import Meta

from anchorcli.base.errors import InputError
from anchorcli.base.limits import MAX_PER_CELL
from anchorcli.base.text import counted
from anchorcli.detector.schema import NonNegative, Positive, Positives, Side, Table, Unit

T = TypeVar("T")

Pairs: TypeAlias = Annotated[tuple[tuple[Positive, Positive], ...], Meta(min_length=1)]
Lists: TypeAlias = Annotated[tuple[Positive | tuple[Positive, ...], ...], Meta(min_length=1)]


class BaseAnchor(NamedTuple):
    """A width and height in the recipe's unit, with the settings that made them, if any."""

    width: float
    height: float
    size: float | None = None
    scale: float | None = None
    ratio: float | None = None


Levels: TypeAlias = list[list[BaseAnchor]]


class _Recipe(Table, frozen=True, kw_only=True, tag_field="kind"):
    unit: Unit = "pixels"
    limit_to_input: bool = False
    inclusive: bool = False


class ScaledRecipe(_Recipe, frozen=True, tag="scaled"):
    """Sizes times scales times ratios: RetinaNet, Faster R-CNN, EfficientDet."""

    sizes: Positive | Lists
    scales: Positives | None = None
    scales_per_octave: Annotated[int, Meta(ge=1, le=MAX_PER_CELL)] | None = None
    ratios: Lists | None = None
    ratio_form: Literal["h/w", "w/h"] | None = None
    factors: Pairs | None = None
    outer: Literal["ratio", "size"] = "ratio"
    snap: Literal["half-sides", "before-scale"] | None = None

    @property
    def all_scales(self) -> tuple[float, ...]:
        """The scales, whichever key gives them."""
        count = self.scales_per_octave or 1
        return self.scales or tuple(2 ** (k / count) for k in range(count))

    def level_sizes(self, levels: int) -> list[tuple[float, ...]]:
        """The sizes of each level."""
        sizes = self.sizes if isinstance(self.sizes, tuple) else (self.sizes,) * levels
        return [s if isinstance(s, tuple) else (s,) for s in _per_level(sizes, levels, "sizes")]

    def base_anchors(self, levels: int) -> Levels:
        """Each level's base anchors, in the network's order."""
        self._check()
        ratios = level_ratios(self.ratios, levels)
        sizes = self.level_sizes(levels)
        return [self._level(s, self.factors or r) for s, r in zip(sizes, ratios, strict=True)]

    def _check(self) -> None:
        if self.scales and self.scales_per_octave:
            raise _conflict("scales", "scales_per_octave")
        for key in ("ratios", "ratio_form", "snap"):
            if self.factors and getattr(self, key):
                raise _conflict(key, "factors")
        if not self.factors and not self.ratios:
            raise _missing("ratios", "Write ratios = [1] for squares, or give factors.")
        if self.ratios and not self.ratio_form:
            raise _missing("ratio_form", 'Frameworks disagree: say "h/w" or "w/h".')
        if self.snap and self.unit != "pixels":
            raise _conflict("snap", "unit")

    def _level(
        self, sizes: Sequence[float], forms: Sequence[float | tuple[float, float]]
    ) -> list[BaseAnchor]:
        scales = self.all_scales
        _check_per_cell(len(sizes) * len(scales) * len(forms))
        scaled = [(size, scale) for size in sizes for scale in scales]
        if self.outer == "ratio":
            return [self._anchor(size, scale, form) for form in forms for size, scale in scaled]
        return [self._anchor(size, scale, form) for size, scale in scaled for form in forms]

    def _anchor(self, size: float, scale: float, form: float | tuple[float, float]) -> BaseAnchor:
        side = size * scale
        if isinstance(form, tuple):
            return BaseAnchor(side * form[0], side * form[1], size, scale, form[0] / form[1])
        tallness = form if self.ratio_form == "h/w" else 1 / form
        width, height = side / sqrt(tallness), side * sqrt(tallness)
        if self.snap == "half-sides":
            width, height = 2 * round(width / 2), 2 * round(height / 2)
        elif self.snap == "before-scale":
            whole = round(size / sqrt(tallness))
            width, height = whole * scale, round(whole * tallness) * scale
        return BaseAnchor(width, height, size, scale, form)


class SsdRecipe(_Recipe, frozen=True, tag="ssd"):
    """SSD's default boxes: two squares, then a wide and a tall box for each ratio."""

    min_sizes: Positives | None = None
    max_sizes: Positives | None = None
    min_scale: Positive | None = None
    max_scale: Positive | None = None
    final_scale: Positive | None = None
    ratios: Lists | None = None

    def level_sizes(self, levels: int) -> list[tuple[float, float]]:
        """The min and max size of each level."""
        if self.min_sizes and self.max_sizes:
            for key in ("min_scale", "max_scale", "final_scale"):
                if getattr(self, key):
                    raise _conflict(key, "min_sizes")
            low = _per_level(self.min_sizes, levels, "min_sizes")
            return list(zip(low, _per_level(self.max_sizes, levels, "max_sizes"), strict=True))
        if self.min_sizes or self.max_sizes or not (self.min_scale and self.max_scale):
            raise InputError(
                "an ssd recipe needs one whole pair of size keys.",
                "Give min_sizes and max_sizes, or min_scale and max_scale.",
                key="anchors",
            )
        mins = _evenly_spaced(self.min_scale, self.max_scale, levels)
        step = (self.max_scale - self.min_scale) / max(levels - 1, 1)
        return list(zip(mins, [*mins[1:], self.final_scale or self.max_scale + step], strict=True))

    def base_anchors(self, levels: int) -> Levels:
        """Each level's base anchors, in the network's order."""
        result = []
        for (low, high), ratios in zip(
            self.level_sizes(levels), level_ratios(self.ratios, levels), strict=True
        ):
            _check_per_cell(2 + 2 * len(ratios))
            squares = [_equal_area(low, 1), _equal_area(sqrt(low * high), 1)]
            result.append(squares + [_equal_area(low, r) for a in ratios for r in (a, 1 / a)])
        return result


class TfSsdRecipe(_Recipe, frozen=True, tag="tf-ssd"):
    """TensorFlow's SSD: a box for each ratio, then one between this scale and the next."""

    ratios: Lists
    min_scale: Positive | None = None
    max_scale: Positive | None = None
    sizes: Positives | None = None
    extra_ratio: NonNegative = 1
    reduce_first_level: bool = False
    layers: tuple[Annotated[int, Meta(ge=1, le=MAX_PER_CELL)], ...] | None = None
    base_size: tuple[Positive, Positive] = (1, 1)

    def base_anchors(self, levels: int) -> Levels:
        """Each level's base anchors, in the network's order."""
        layers = _per_level(self.layers or (1,) * levels, levels, "layers")
        scales, ratios = self._scales(sum(layers)), level_ratios(self.ratios, levels)
        result: Levels = [[] for _ in layers]
        for k, level in enumerate(n for n, count in enumerate(layers) for _ in range(count)):
            pairs = [(scales[k], ratio) for ratio in ratios[level]]
            if self.extra_ratio:
                pairs.append((sqrt(scales[k] * scales[k + 1]), self.extra_ratio))
            if k == 0 and self.reduce_first_level:
                pairs = [(0.1, 1), (scales[0], 2), (scales[0], 0.5)]
            _check_per_cell(len(result[level]) + len(pairs))
            result[level] += [_equal_area(*pair, *self.base_size) for pair in pairs]
        return result

    def _scales(self, layers: int) -> list[float]:
        """Each layer's scale, then the one that follows the last."""
        if self.min_scale and self.max_scale and not self.sizes:
            return [*_evenly_spaced(self.min_scale, self.max_scale, layers), 1]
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


class TableRecipe(_Recipe, frozen=True, tag="table"):
    """Widths and heights written out, as YOLO has them."""

    wh: tuple[Pairs, ...]

    def base_anchors(self, levels: int) -> Levels:
        """Each level's base anchors, in the network's order."""
        groups = _per_level(self.wh, levels, "wh")
        _check_per_cell(max(map(len, groups)))
        return [[BaseAnchor(w, h, ratio=w / h) for w, h in group] for group in groups]


class PointsRecipe(_Recipe, frozen=True, tag="points"):
    """Cell centers alone. `size` is a placeholder for export and decoding, never matched."""

    per_cell: Side | tuple[Side, ...] = 1
    size: NonNegative = 0

    def base_anchors(self, levels: int) -> Levels:
        """Each level's base anchors, in the network's order."""
        counts = self.per_cell if isinstance(self.per_cell, tuple) else (self.per_cell,) * levels
        _check_per_cell(max(_per_level(counts, levels, "per_cell")))
        return [[BaseAnchor(self.size, self.size)] * count for count in counts]


Recipe: TypeAlias = ScaledRecipe | SsdRecipe | TfSsdRecipe | TableRecipe | PointsRecipe


def ratio_form(recipe: Recipe) -> Literal["h/w", "w/h"]:
    """The direction in which a recipe's ratios are written."""
    return (recipe.ratio_form if isinstance(recipe, ScaledRecipe) else None) or "w/h"


def level_ratios(ratios: Lists | None, levels: int) -> list[tuple[float, ...]]:
    """The ratios of each level, from one list for all or a list for each."""
    nested = [group for group in ratios or () if isinstance(group, tuple)]
    if not nested:
        return [cast("tuple[float, ...]", ratios or ())] * levels
    if nested != list(ratios or ()):
        raise InputError(
            "anchors.ratios mixes numbers and lists.",
            "Write one list for all levels, or a list for each.",
            key="anchors.ratios",
        )
    return list(_per_level(nested, levels, "ratios"))


def _equal_area(size: float, wideness: float, across: float = 1, down: float = 1) -> BaseAnchor:
    root = sqrt(wideness)
    return BaseAnchor(size * root * across, size / root * down, size, None, wideness)


def _evenly_spaced(low: float, high: float, levels: int) -> list[float]:
    if low > high:
        raise InputError(
            f"anchors.min_scale, {low:g}, is above anchors.max_scale, {high:g}.",
            "Swap them.",
            key="anchors.min_scale",
        )
    if levels == 1:
        return [(low + high) / 2]
    return [low + (high - low) * k / (levels - 1) for k in range(levels)]


def _per_level(values: Sequence[T], levels: int, key: str) -> Sequence[T]:
    if len(values) != levels:
        raise InputError(
            f"anchors.{key} has {counted(len(values), 'group')}, "
            f"but grid.strides has {counted(levels, 'level')}.",
            "Give one for each level, in the order of the strides.",
            key=f"anchors.{key}",
        )
    return values


def _check_per_cell(count: int) -> None:
    if not 1 <= count <= MAX_PER_CELL:
        raise InputError(
            f"a cell would hold {count:,} base anchors; it can hold 1 to {MAX_PER_CELL:,}.",
            "Change the number of sizes, scales or ratios.",
            key="anchors",
        )


def _conflict(key: str, other: str) -> InputError:
    return InputError(
        f"anchors.{key} cannot be used with anchors.{other}.",
        "Remove one of the two.",
        key=f"anchors.{key}",
    )


def _missing(key: str, remedy: str) -> InputError:
    return InputError(f"anchors.{key} is missing.", remedy, key=f"anchors.{key}")
