"""Anchors of kind `table`: widths and heights written out, as YOLO has them."""

from collections.abc import Iterator
from math import sqrt
from typing import ClassVar, Self

from msgspec.structs import replace

from anchorcli.detector.recipes.kind import (
    BaseAnchor,
    Changes,
    Common,
    FinerLevel,
    Keys,
    Levels,
    Pairs,
    Series,
    Task,
    check_per_cell,
    octave,
    per_level,
    times,
    wide_and_tall,
)


class TableRecipe(Common, frozen=True, tag="table"):
    """`wh` has a list of (width, height) pairs for each level."""

    size_keys: ClassVar[Keys] = ("wh",)
    shorthands: ClassVar[dict[str, Keys]] = {"anchors": ()}

    wh: tuple[Pairs, ...]

    def base_anchors(self, levels: int) -> Levels:
        groups = per_level(self.wh, levels, "wh")
        check_per_cell(max(map(len, groups)))
        return [[BaseAnchor(w, h, ratio=w / h) for w, h in group] for group in groups]

    def more_ratios(self, ratio: int, levels: int) -> Changes:
        """Two more pairs on each level, of that level's mean size."""
        added = wide_and_tall(ratio)
        means = [sum(sqrt(w * h) for w, h in group) / len(group) for group in self.wh]
        return {"wh": tuple(g + times(added, m) for g, m in zip(self.wh, means, strict=True))}

    def more_scales(self, factor: float) -> Changes:
        return {"wh": tuple(group + times(group, factor) for group in self.wh)}

    def finer_level(self, new: FinerLevel) -> Changes:
        return {"wh": new.shrink(self.wh)}

    def fit_starts(self, task: Task) -> list[Self]:
        """Squares of two to four strides on each level."""
        if not task.per_cell:
            return [self]
        groups = []
        for stride, count in zip(task.strides, task.per_cell, strict=True):
            pixels = {"pixels": 1, "step": stride}.get(self.unit, min(task.shape))
            groups.append(tuple((side, side) for side in octave(2 * stride / pixels, count)))
        return [replace(self, wh=tuple(groups))]

    def free_numbers(self, task: Task) -> Iterator[Series]:
        """Every pair. Those under 10 px keep their decimals, which YOLO's configs allow."""
        yield Series(self.finest_first("wh", task.strides), 2, whole_from=max(self.whole_from, 10))
