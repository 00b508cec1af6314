"""Rows of any box format as (N, 4) cxcywh, converted and compared without copying them all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from anchorcli.base.arrays import Floats, Ints, sample_rows
from anchorcli.base.boxes import from_xyxy, to_xyxy
from anchorcli.base.shapes import BoxFormat
from anchorcli.diagnosis.dumps.levels import blocks, edge_errors

RowFormat: TypeAlias = BoxFormat | Literal["xy", "yx", "wh"]
"""A box format, the order of a center's two numbers, or `wh` for a table of base anchor sizes."""


@dataclass(frozen=True, eq=False)
class CenteredRows:
    """Rows that are converted to (N, 4) cxcywh when indexed, so that readings share one array.

    A change of format or unit is a linear map, and one product is faster than slicing columns.
    """

    values: Floats
    matrix: Floats

    @classmethod
    def of(cls, values: Floats, box_format: RowFormat) -> "CenteredRows":
        """Wrap rows of any format. Centers alone get a size of 0, and sizes a center of 0."""
        if box_format == "wh":
            return cls(values, np.eye(2, 4, 2))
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

    def times(self, factors: Sequence[float]) -> "CenteredRows":
        """The anchors with each of the four columns scaled."""
        return CenteredRows(self.values, self.matrix * factors)


Rows: TypeAlias = Floats | CenteredRows


def largest_error(
    a: Rows, b: Rows, tolerance: float, change: Callable[[Floats], Floats] = lambda rows: rows
) -> float | None:
    """The farthest that an edge of `change(a)` is from that of `b`, or None if over `tolerance`."""
    error = 0.0
    parts: list[Ints | slice] = [sample_rows(len(a)), *blocks(len(a))]
    for rows in parts:
        if (error := max(error, float(edge_errors(change(a[rows]), b[rows]).max()))) > tolerance:
            return None
    return error


def centered(values: Floats, box_format: RowFormat) -> Floats:
    """(N, 4) cxcywh from rows in any format."""
    return CenteredRows.of(values, box_format)[:]
