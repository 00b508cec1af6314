"""A lattice's anchors in the box format and unit that an export asks for."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from anchorcli.base.arrays import Floats
from anchorcli.base.boxes import clip_boxes, from_xyxy
from anchorcli.base.errors import InputError, option
from anchorcli.detector.anchors import check_count, fill, split_by_axis
from anchorcli.detector.lattice import Lattice, Level, unit_pixels
from anchorcli.detector.model import Native

COLUMNS = {
    "xyxy": ("x1", "y1", "x2", "y2"),
    "xywh": ("x", "y", "w", "h"),
    "cxcywh": ("cx", "cy", "w", "h"),
    "yxyx": ("y1", "x1", "y2", "x2"),
    "cycxhw": ("cy", "cx", "h", "w"),
    "xy": ("cx", "cy"),
    "wh": ("w", "h"),
}

_BLOCK_ANCHORS = 1 << 15


class Plane(NamedTuple):
    """Anchors in row, column, base order: a whole level, or one base anchor of a level.

    `across` is (columns, bases, K) and `down` is (rows, bases, K), both float32. Each of the K
    numbers of an anchor is in one of the two, and is 0 in the other.
    """

    level: Level
    bases: range
    across: Floats
    down: Floats

    def blocks(self) -> Iterator[Floats]:
        """The anchors as (n, K) arrays, each small enough to stay in the cache."""
        per_row = len(self.across) * len(self.bases)
        rows = max(_BLOCK_ANCHORS // per_row, 1)
        for down in np.split(self.down, range(rows, len(self.down), rows)):
            block = np.empty((len(down) * per_row, down.shape[2]), np.float32)
            fill(block, self.across, down, base_first=False)
            yield block


@dataclass(frozen=True)
class AnchorTable:
    """The rows of an export: one per anchor or, in the `wh` format, one per base anchor."""

    lattice: Lattice
    levels: tuple[Level, ...]
    form: Native
    clip: bool

    @classmethod
    def of(
        cls, lattice: Lattice, levels: Iterable[int] | None, form: Native, clip: bool
    ) -> "AnchorTable":
        """The table of some levels of `lattice`, checked against the limits."""
        lattice.detector.sized()
        table = cls(lattice, lattice.select(levels), form, clip)
        if clip and len(table.columns) < 4:
            raise InputError(
                f"{option('clip')} does not apply to {form.box_format} rows.", "Leave it out."
            )
        check_count(table.count)
        return table

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of a row's numbers."""
        return COLUMNS[self.form.box_format]

    @property
    def has_cells(self) -> bool:
        """Whether the rows are anchors, which have a cell, and not base anchors."""
        return self.form.box_format != "wh"

    @property
    def count(self) -> int:
        """The number of rows."""
        return sum(level.count if self.has_cells else level.per_cell for level in self.levels)

    def planes(self) -> Iterator[Plane]:
        """The table's parts, in order."""
        levels = [level for level in self.levels if level.count]
        inclusive = self.lattice.detector.recipe.inclusive and len(self.columns) == 4
        for level, *halves in split_by_axis(levels, inclusive, np.float64):
            across, down = (self._convert(level, half) for half in halves)
            if not self.has_cells:
                yield Plane(level, range(level.per_cell), across[:1], down[:1])
            elif level.base_first:
                for base in range(level.per_cell):
                    yield Plane(level, range(base, base + 1), across[:, [base]], down[:, [base]])
            else:
                yield Plane(level, range(level.per_cell), across, down)

    def _convert(self, level: Level, boxes: Floats) -> Floats:
        # Each step treats x and y separately and keeps 0 at 0, so it works on one axis alone.
        shape, box_format = self.lattice.shape, self.form.box_format
        if self.clip:
            boxes = clip_boxes(boxes, *shape)
        boxes = boxes / (unit_pixels(self.form.unit, *shape, level.y, level.x) * 2)
        if box_format == "xy" or box_format == "wh":
            center, size = np.split(from_xyxy(boxes, "cxcywh"), 2, -1)
            return (center if box_format == "xy" else size).astype(np.float32, order="C")
        return from_xyxy(boxes, box_format).astype(np.float32, order="C")
