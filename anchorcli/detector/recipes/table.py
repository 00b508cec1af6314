"""Anchors of kind `table`: widths and heights written out, as YOLO has them."""

from collections.abc import Iterator, Mapping, Sequence
from math import sqrt
from typing import ClassVar, Self

from msgspec.structs import replace

from anchorcli.base.shapes import Shape
from anchorcli.detector.recipes import kind
from anchorcli.detector.recipes.kind import BaseAnchor, Changes, Pairs, Series


class TableRecipe(kind.Common, frozen=True, tag="table"):
    """`wh` has a list of (width, height) pairs for each level."""

    size_keys: ClassVar[tuple[str, ...]] = ("wh",)
    shorthands: ClassVar[Mapping[str, tuple[str, ...]]] = {"anchors": ()}

    wh: tuple[Pairs, ...]

    def base_anchors(self, levels: int) -> kind.Levels:
        """The pairs as they are written."""
        groups = kind.per_level(self.wh, levels, "wh")
        kind.check_per_cell(max(map(len, groups)))
        return [[BaseAnchor(w, h, ratio=w / h) for w, h in group] for group in groups]

    def more_ratios(self, ratio: int, levels: int) -> Changes:
        """Two more pairs on each level, of that level's mean size."""
        added = kind.wide_and_tall(ratio)
        means = [sum(sqrt(w * h) for w, h in group) / len(group) for group in self.wh]
        return {"wh": tuple(g + kind.times(added, m) for g, m in zip(self.wh, means, strict=True))}

    def finer_level(self, new: kind.FinerLevel) -> Changes:
        """One more group of pairs."""
        return {"wh": new.shrink(self.wh)}

    def fit_starts(
        self, per_cell: Sequence[int] | None, strides: Sequence[int], shape: Shape
    ) -> list[Self]:
        """Squares of two to four strides on each level."""
        if not per_cell:
            return [self]
        groups = []
        for stride, count in zip(strides, per_cell, strict=True):
            pixels = {"pixels": 1, "step": stride}.get(self.unit, min(shape))
            groups.append(tuple((side, side) for side in kind.octave(2 * stride / pixels, count)))
        return [replace(self, wh=tuple(groups))]

    def free_numbers(self, strides: Sequence[int], shape: Shape) -> Iterator[Series]:
        """Every pair. Those under 10 px keep their decimals, which YOLO's configs allow."""
        yield Series(self.finest_first("wh", strides), width=2, whole_from=max(self.whole_from, 10))
