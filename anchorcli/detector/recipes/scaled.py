"""Anchors of kind `scaled`: sizes times scales times ratios, as in RetinaNet and Faster R-CNN."""

from collections.abc import Iterator, Sequence
from math import sqrt
from typing import Annotated, ClassVar, Literal, Self

from msgspec import Meta
from msgspec.structs import replace

from anchorcli.base.errors import InputError
from anchorcli.base.limits import MAX_PER_CELL
from anchorcli.detector.recipes.kind import (
    BaseAnchor,
    Changes,
    FinerLevel,
    Keys,
    Levels,
    Lists,
    Pairs,
    Place,
    Series,
    Task,
    WithRatios,
    check_per_cell,
    conflict,
    octave,
    per_level,
    starting_ratios,
    times,
    wide_and_tall,
)
from anchorcli.detector.schema import Positive, Positives


class ScaledRecipe(WithRatios, frozen=True, tag="scaled"):
    """Each size is multiplied by each scale, and shaped by each ratio or pair of factors."""

    size_keys: ClassVar[Keys] = ("sizes",)
    shorthands: ClassVar[dict[str, Keys]] = {
        "sizes": (),
        "scales": ("scales_per_octave",),
        "ratios": ("factors",),
    }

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
        return self.scales or octave(1, self.scales_per_octave or 1)

    @property
    def ratio_direction(self) -> Literal["h/w", "w/h"]:
        """`ratio_form`. Factors have none, and count as width over height."""
        return self.ratio_form or "w/h"

    @property
    def sized_by_level(self) -> bool:
        return isinstance(self.sizes, tuple)

    @property
    def has_free_levels(self) -> bool:
        shared = self.scales or self.scales_per_octave or self.factors
        return self.sized_by_level and not shared and not self.squares_only

    @property
    def squares_only(self) -> bool:
        """True for face detectors, whose configs have no ratios to set."""
        return self.ratios == (1,)

    def level_sizes(self, levels: int) -> list[tuple[float, ...]]:
        sizes = self.sizes if isinstance(self.sizes, tuple) else (self.sizes,) * levels
        return [s if isinstance(s, tuple) else (s,) for s in per_level(sizes, levels, "sizes")]

    def base_anchors(self, levels: int) -> Levels:
        self._check()
        ratios, sizes = self.level_ratios(levels), self.level_sizes(levels)
        return [self._level(s, self.factors or r) for s, r in zip(sizes, ratios, strict=True)]

    def _check(self) -> None:
        if self.scales and self.scales_per_octave:
            raise conflict("scales", "scales_per_octave")
        for key in ("ratios", "ratio_form", "snap"):
            if self.factors and getattr(self, key):
                raise conflict(key, "factors")
        if not self.factors and not self.ratios:
            raise _missing("ratios", "Write ratios = [1] for squares, or give factors.")
        if self.ratios and not self.ratio_form:
            raise _missing("ratio_form", 'Frameworks disagree: say "h/w" or "w/h".')
        if self.snap and self.unit != "pixels":
            raise conflict("snap", "unit")

    def _level(
        self, sizes: Sequence[float], forms: Sequence[float | tuple[float, float]]
    ) -> list[BaseAnchor]:
        scales = self.all_scales
        check_per_cell(len(sizes) * len(scales) * len(forms))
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

    def without_rounding(self) -> Self:
        return replace(self, snap=None)

    def more_ratios(self, ratio: int, levels: int) -> Changes:
        if self.factors:
            return {"factors": self.factors + wide_and_tall(ratio)}
        return self.adding_ratios(levels, ratio, 1 / ratio)

    def more_sizes(self, factor: float) -> Changes:
        def extended(values: Sequence[float], whole: bool) -> tuple[float, ...]:
            new = min(values) * factor
            return tuple(sorted((*values, max(round(new, 0), 1) if whole else float(f"{new:.3g}"))))

        if self.scales:
            return {"scales": extended(self.scales, False)}
        if self.scales_per_octave or not isinstance(self.sizes, tuple):
            return {}
        levels = self.level_sizes(len(self.sizes))
        return {"sizes": tuple(extended(sizes, self.unit == "pixels") for sizes in levels)}

    def more_scales(self, factor: float) -> Changes:
        if self.scales_per_octave:
            return {"scales_per_octave": 2 * self.scales_per_octave}
        return {"scales": tuple(sorted(self.all_scales + times(self.all_scales, factor)))}

    def finer_level(self, new: FinerLevel) -> Changes:
        return {"sizes": new.shrink(self.sizes), "ratios": new.repeat(self.ratios_by_level)}

    def fit_starts(self, task: Task) -> list[Self]:
        """One recipe for each way to split the anchors of a cell into sizes and ratios."""
        levels = len(task.strides)
        starts = self._splits(task.per_cell[0], levels) if task.per_cell else [self]
        return [
            replace(s, ratios=tuple(s.level_ratios(levels))) if s.has_free_levels else s
            for s in starts
        ]

    def _splits(self, per_cell: int, levels: int) -> Iterator[Self]:
        if self.squares_only:
            yield self._with_sizes(per_cell, levels)
            return
        for count in range(1, per_cell + 1):
            if per_cell % count == 0:
                sized = self._with_sizes(per_cell // count, levels)
                ratios = starting_ratios(count)
                if self.factors:
                    yield replace(sized, factors=tuple((r**0.5, r**-0.5) for r in ratios))
                else:
                    yield replace(sized, ratios=ratios)

    def _with_sizes(self, count: int, levels: int) -> Self:
        """This recipe with `count` sizes per level, over an octave, under the key that has them."""
        smallest = tuple(min(sizes) for sizes in self.level_sizes(levels))
        if self.sized_by_level and not (self.scales or self.scales_per_octave):
            return replace(self, sizes=tuple(octave(size, count) for size in smallest))
        sizes = smallest if self.sized_by_level else self.sizes
        if self.scales_per_octave:
            return replace(self, sizes=sizes, scales_per_octave=count)
        return replace(self, sizes=sizes, scales=octave(min(self.all_scales), count))

    def free_numbers(self, task: Task) -> Iterator[Series]:
        """Sizes, scales and factors multiply, so only one of them sets the overall size."""
        if self.sized_by_level or not (self.scales or self.factors):
            yield Series(self.finest_first("sizes", task.strides), whole_from=self.whole_from)
        if self.scales and self.sized_by_level:
            yield Series(sorted(self.places("scales"), key=self.number)[1:], above=min(self.scales))
        else:
            yield Series(self.places("scales"))
        yield Series(self.places("factors"), width=2)
        if not self.squares_only:
            yield from self.free_ratios()

    def with_numbers(self, places: Sequence[Place], values: Sequence[float]) -> Self:
        """This recipe with other numbers at `places`, and its scales in ascending order."""
        moved = super().with_numbers(places, values)
        return replace(moved, scales=moved.scales and tuple(sorted(moved.scales)))


def _missing(key: str, remedy: str) -> InputError:
    return InputError(f"anchors.{key} is missing.", remedy, key=f"anchors.{key}")
