"""The ways to read a dump's numbers: a box format, and the unit that follows from it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from anchorcli.base.arrays import Floats
from anchorcli.base.errors import InputError
from anchorcli.base.shapes import RowFormat, Shape
from anchorcli.detector.schema import Unit
from anchorcli.diagnosis.dumps import TOLERANCE
from anchorcli.diagnosis.dumps.dump import AnchorDump, formats_of
from anchorcli.diagnosis.dumps.levels import Levels, finest_first, whole_levels
from anchorcli.diagnosis.dumps.rows import centered

_LARGEST_FRACTION = 2
"""A center or a top left corner in pixels is mostly farther from 0, and a fraction never is."""
_MOSTLY = 0.9
"""Clipping can leave a few anchors inside out, so only this share of the sizes must be positive."""


@dataclass(frozen=True, eq=False)
class DumpReading:
    """A dump in one box format."""

    dump: AnchorDump
    box_format: RowFormat

    @property
    def has_sizes(self) -> bool:
        """Whether the rows are boxes, and not centers alone."""
        return self.box_format not in ("xy", "yx")

    @cached_property
    def unit(self) -> Unit:
        """The unit that the file states, or else the one that its range of values suggests."""
        if self.dump.unit is None and self._cell_levels:
            return "step"
        # Large anchors reach far past the edge, and clipped ones pile up at 0.
        typical = np.abs(np.percentile(self.dump.sample[:, :2], [50, 95])).max()
        return self.dump.unit or ("input" if typical < _LARGEST_FRACTION else "pixels")

    def scale(self, shape: Shape) -> tuple[int, int]:
        """How many pixels one unit of `anchors` is, down and across."""
        if self.unit == "pixels":
            return 1, 1
        return (min(shape),) * 2 if self.unit == "short-side" else shape

    def anchors(self, shape: Shape | None = None) -> Floats:
        """The anchors in the pixels of `shape`. Without one, cells become fractions."""
        anchors = centered(self.dump.values, self.box_format)
        if self.unit == "step":
            anchors /= self._cells_per_side()
        if shape and self.unit != "pixels":
            anchors *= self.scale(shape)[::-1] * 2
        return anchors

    def _cells_per_side(self) -> Floats:
        """(N, 4) for each row, how many of its level's cells span the input."""
        if not (levels := self._cell_levels):
            cause = "its unit is cells, but its rows do not form a grid of cells."
            raise InputError(cause, "Dump the anchors in pixels.", path=self.dump.path)
        # Where strides double, a level's last cell may reach past the input, as at 416 / 64.
        cells = np.array([level.grid[::-1] * 2 for level in levels], float)
        halved = cells.max(0) / 2.0 ** np.argsort(finest_first(levels))[:, None]
        cells = halved if (np.ceil(halved) == cells).all() else cells
        return np.repeat(cells, [level.total for level in levels], 0)

    @cached_property
    def _cell_levels(self) -> Levels:
        """The levels, if centers are counted in cells, as YOLOv8 and YOLOX hold them."""
        if self.has_sizes and self.dump.unit != "step":
            return []
        levels = whole_levels(centered(self.dump.values, self.box_format), TOLERANCE)
        in_cells = all(abs(level.step - 1) <= TOLERANCE for level in levels if level.cells > 1)
        return levels if in_cells else []


def readings_of(dump: AnchorDump) -> list[DumpReading]:
    """The dump in its stated format, or else in each format that gives positive sizes."""
    if dump.box_format is not None:
        return [DumpReading(dump, dump.box_format)]
    sample, possible = dump.sample, [f for f in formats_of(dump.values) if f != "wh"]
    if "xywh" in possible and not sample[:, 2:].any():
        possible.remove("xywh")  # A point's corner is its center.
    formats = [f for f in possible if (centered(sample, f)[:, 2:] >= 0).mean() > _MOSTLY]
    return [DumpReading(dump, box_format) for box_format in formats or possible[:1]]
