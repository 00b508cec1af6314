"""Anchors of kind `points`: cell centers without sizes, as in YOLOv8 and BlazeFace."""

from typing import ClassVar

from anchorcli.detector.recipes.kind import (
    BaseAnchor,
    Changes,
    Common,
    FinerLevel,
    Keys,
    Levels,
    Series,
    Task,
    check_per_cell,
    per_level,
)
from anchorcli.detector.recipes.table import TableRecipe
from anchorcli.detector.schema import NonNegative, Side


class PointsRecipe(Common, frozen=True, tag="points"):
    """`size` is a placeholder side for export and decoding. It is never matched."""

    size_keys: ClassVar[Keys] = ()
    shorthands: ClassVar[dict[str, Keys]] = {}
    has_sizes: ClassVar[bool] = False

    per_cell: Side | tuple[Side, ...] = 1
    size: NonNegative = 0
    only_counts: bool = False
    """Whether these only stand in for anchors that are not known, as in most model files."""

    def base_anchors(self, levels: int) -> Levels:
        counts = self.per_cell if isinstance(self.per_cell, tuple) else (self.per_cell,) * levels
        check_per_cell(max(per_level(counts, levels, "per_cell")))
        return [[BaseAnchor(self.size, self.size)] * count for count in counts]

    def more_ratios(self, ratio: int, levels: int) -> Changes:
        return {}

    def finer_level(self, new: FinerLevel) -> Changes:
        return {"per_cell": new.repeat(self.per_cell)}

    def fit_starts(self, task: Task) -> list[TableRecipe]:
        """A table, for a YOLO config that counts its anchors and leaves their sizes to a fit."""
        counts = task.per_cell or [len(level) for level in self.base_anchors(len(task.strides))]
        return TableRecipe(wh=()).fit_starts(task._replace(per_cell=counts))

    def free_numbers(self, task: Task) -> list[Series]:
        return []
