"""The ways to read a dump's numbers as anchors: a box format and a unit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.boxes import from_xyxy, to_xyxy
from anchorcli.base.errors import InputError
from anchorcli.base.shapes import Shape
from anchorcli.detector.schema import Unit
from anchorcli.diagnosis.dumps.anchor_dump import AnchorDump, RowFormat
from anchorcli.diagnosis.dumps.layout import Sheet, blocks, find_levels
from anchorcli.diagnosis.dumps.tolerance import TOLERANCE

Y_FIRST = ("yxyx", "cycxhw", "yx")


@dataclass(frozen=True, eq=False)
class Converted:
    """Rows that become (N, 4) cxcywh as they are indexed, so that no reading needs a copy.

    Each change of format or unit is a linear map, and one product is faster than slicing columns.
    """

    values: Floats
    matrix: Floats

    @classmethod
    def of(cls, values: Floats, box_format: RowFormat) -> "Converted":
        """Rows in any format; centers alone get sizes of 0."""
        if box_format == "xy" or box_format == "yx":
            return cls(values, np.eye(2, 4)[:: 1 if box_format == "xy" else -1])
        return cls(values, from_xyxy(to_xyxy(np.eye(4), box_format), "cxcywh"))

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | Ints) -> Floats:
        values = self.values[rows]
        anchors = np.empty((len(values), 4))
        for block in blocks(len(values)):  # A larger product would wait for BLAS's threads.
            np.matmul(values[block], self.matrix, out=anchors[block])
        return anchors

    def times(self, factors: Sequence[float]) -> "Converted":
        """The anchors with each of the four columns scaled."""
        return Converted(self.values, self.matrix * factors)


@dataclass(frozen=True, eq=False)
class Reading:
    """A dump, taken to be in one format."""

    dump: AnchorDump
    box_format: RowFormat

    @property
    def has_sizes(self) -> bool:
        """Whether the rows are boxes, and not centers alone."""
        return self.box_format not in ("xy", "yx")

    @cached_property
    def unit(self) -> Unit:
        """What the file states, or else what the numbers' range suggests."""
        if self.dump.unit is None and self._cell_levels:
            return "step"
        # Large anchors reach far past the edge, and clipped ones pile up at 0.
        middle, high = np.percentile(self.dump.sample[:, :2], [50, 95])
        return self.dump.unit or ("input" if middle > -2 and high < 2 else "pixels")

    def scale(self, shape: Shape) -> tuple[int, int]:
        """The pixels, down and across, in one unit of `anchors`."""
        if self.unit == "pixels":
            return 1, 1
        return (min(shape),) * 2 if self.unit == "short-side" else shape

    @cached_property
    def anchors(self) -> Converted:
        """The anchors in pixels or in fractions. Cells become fractions of their level."""
        anchors = Converted.of(self.dump.values, self.box_format)
        if self.unit != "step":
            return anchors
        if not (levels := self._cell_levels):
            raise InputError(
                "its unit is cells, but its rows are no grid of cells.",
                "Dump the anchors in pixels.",
                path=self.dump.path,
            )
        cells = [level.grid[::-1] * 2 for level in levels]
        fractions = anchors[:] / np.repeat(cells, [level.total for level in levels], 0)
        return Converted.of(fractions, "cxcywh")

    def pixels(self, shape: Shape) -> Converted:
        """The anchors in the pixels of a tensor."""
        return self.anchors.times(self.scale(shape)[::-1] * 2)

    @cached_property
    def _cell_levels(self) -> list[Sheet]:
        """The levels, if centers are counted in cells, as YOLOv8 and YOLOX hold them."""
        if self.has_sizes and self.dump.unit != "step":
            return []
        levels, done = find_levels(centered(self.dump.values, self.box_format), TOLERANCE)
        lines = [line for level in levels for line in (level.x, level.y) if line.cells > 1]
        in_cells = done == len(self.dump.values) and all(abs(n.step - 1) < 0.01 for n in lines)
        return levels if in_cells else []


def readings_of(dump: AnchorDump) -> list[Reading]:
    """The dump in its stated format, or else in each that leaves its sizes positive."""
    if dump.box_format is not None:
        return [Reading(dump, dump.box_format)]
    sample = dump.sample
    # Clipping can leave a few anchors inside out, so most of them decide.
    formats = [f for f in dump.possible_formats if (centered(sample, f)[:, 2:] >= 0).mean() > 0.9]
    return [Reading(dump, box_format) for box_format in formats or dump.possible_formats[:1]]


def centered(values: Floats, box_format: RowFormat) -> Floats:
    """(N, 4) cxcywh from rows in any format."""
    return Converted.of(values, box_format)[:]
