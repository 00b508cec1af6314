"""Anchors as a program dumped them, and the ways to read their numbers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike

from anchorcli.base.arguments import checked
from anchorcli.base.arrays import Floats, Ints, as_array, sample_rows
from anchorcli.base.boxes import from_xyxy, to_xyxy
from anchorcli.base.errors import InputError
from anchorcli.base.files import PathLike
from anchorcli.base.results import Result
from anchorcli.base.shapes import BoxFormat, Shape, ShapeLike, as_shape
from anchorcli.base.text import counted
from anchorcli.detector.anchors import check_count
from anchorcli.detector.schema import Unit
from anchorcli.diagnosis.dumps import TOLERANCE
from anchorcli.diagnosis.dumps.levels import MeasuredLevel, blocks, edge_errors, find_levels

RowFormat: TypeAlias = BoxFormat | Literal["xy", "yx"]
"""A box format, or the order of a center's two numbers."""


@dataclass(frozen=True, eq=False)
class AnchorDump(Result):
    """(N, 4) boxes or (N, 2) centers as float64, with whatever their file says about them."""

    values: Floats
    path: PathLike | None = None
    box_format: RowFormat | None = None
    unit: Unit | None = None
    shape: Shape | None = None

    @classmethod
    @checked
    def of(
        cls,
        values: ArrayLike,
        path: PathLike | None = None,
        box_format: RowFormat | None = None,
        unit: Unit | None = None,
        shape: ShapeLike | None = None,
    ) -> Self:
        """Validate and copy an array whose last axis has four numbers, or two."""
        try:
            dump = cls(_rows(values), path, box_format, unit, as_shape(shape) if shape else None)
            if box_format is not None and box_format not in dump.possible_formats:
                raise InputError(
                    f"{box_format!r} is not a format for rows of {dump.values.shape[1]} numbers.",
                    f"Use {', '.join(dump.possible_formats)}.",
                )
        except InputError as error:
            error.path = path
            raise
        return dump

    def summary(self) -> str:
        """The number of anchors, and their format if it is stated."""
        return f"{counted(len(self.values), 'anchor')} as {self.box_format or 'bare numbers'}"

    @property
    def possible_formats(self) -> tuple[RowFormat, ...]:
        """The formats whose rows have this many numbers, the most common first."""
        if self.values.shape[1] == 2:
            return ("xy", "yx")
        return tuple(sorted(get_args(BoxFormat), key=lambda name: name == "xywh"))

    @property
    def sample(self) -> Floats:
        """Rows from all over the dump, enough to judge its numbers by."""
        return self.values[sample_rows(len(self.values))]

    @property
    def rounding(self) -> float:
        """How far, at most, a value may have been rounded when it was stored or printed."""
        sample, largest = self.sample, float(np.abs(self.values).max())
        errors = [largest * 5e-6]  # C and C++ print six digits by default.
        if largest < 2**15 and (sample.astype(np.float16) == sample).all():
            errors.append(float(np.spacing(np.float16(largest))) / 2)
        for decimals in range(7):
            if np.allclose(sample.round(decimals), sample, rtol=2e-7, atol=0):
                errors.append(0.5 / 10**decimals)
                break
        return max(errors)


def _rows(values: ArrayLike) -> Floats:
    array = as_array(values, "the anchors")
    if not array.size:
        raise InputError("it holds no anchors.", "Check that it is the file you meant.")
    check_count(array.size // 4)
    if array.shape[-1:] not in ((2,), (4,)):
        array = _in_rows(array.squeeze())
    if array.ndim < 2 or array.shape[-1] not in (2, 4):
        cause = f"the anchors have dimensions {array.shape}."
        raise InputError(cause, "Give (N, 4) boxes or (N, 2) centers.")
    if array.ndim == 3 and (array == array[0]).all():
        array = array[0]  # A batch repeats the same anchors for each image.
    with np.errstate(all="ignore"):
        rows = np.array(array, np.float64, order="C").reshape(-1, array.shape[-1])
    if not (good := np.abs(rows) <= 1e9).all():
        raise InputError(
            f"anchor {good.argmin() // rows.shape[1]} holds {rows.flat[good.argmin()]:g}.",
            "Anchors must be finite coordinates. Check how they were dumped.",
        )
    return rows


def _in_rows(array: Floats) -> Floats:
    """Turn a transposed or flat array of anchors into rows."""
    if array.ndim == 2 and len(array) == 2 and array.size % 8 == 0:
        flat, variances = array.reshape(2, -1, 4)
        if (variances == variances[0]).all():  # Caffe's PriorBox layer
            return np.asarray(flat)
    if array.ndim == 1 and array.size % 4 == 0:
        return array.reshape(-1, 4)
    return array.T if array.shape[:-1] in ((2,), (4,)) else array


@dataclass(frozen=True, eq=False)
class CenteredRows:
    """Rows that are converted to (N, 4) cxcywh when indexed, so that readings share one array.

    A change of format or unit is a linear map, and one product is faster than slicing columns.
    """

    values: Floats
    matrix: Floats

    @classmethod
    def of(cls, values: Floats, box_format: RowFormat) -> "CenteredRows":
        """Wrap rows of any format. Centers alone get a size of 0."""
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


@dataclass(frozen=True, eq=False)
class Reading:
    """One interpretation of a dump: a box format, and the unit that follows from it."""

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
        middle, high = np.percentile(self.dump.sample[:, :2], [50, 95])
        return self.dump.unit or ("input" if middle > -2 and high < 2 else "pixels")

    def scale(self, shape: Shape) -> tuple[int, int]:
        """How many pixels one unit of `anchors` is, down and across."""
        if self.unit == "pixels":
            return 1, 1
        return (min(shape),) * 2 if self.unit == "short-side" else shape

    @cached_property
    def anchors(self) -> CenteredRows:
        """The anchors in pixels or in fractions. Cells become fractions of their level."""
        anchors = CenteredRows.of(self.dump.values, self.box_format)
        if self.unit != "step":
            return anchors
        if not (levels := self._cell_levels):
            cause = "its unit is cells, but its rows do not form a grid of cells."
            raise InputError(cause, "Dump the anchors in pixels.", path=self.dump.path)
        cells = [level.grid[::-1] * 2 for level in levels]
        fractions = anchors[:] / np.repeat(cells, [level.total for level in levels], 0)
        return CenteredRows.of(fractions, "cxcywh")

    def pixels(self, shape: Shape) -> CenteredRows:
        """The anchors in the pixels of an input of this shape."""
        return self.anchors.times(self.scale(shape)[::-1] * 2)

    @cached_property
    def _cell_levels(self) -> list[MeasuredLevel]:
        """The levels, if centers are counted in cells, as YOLOv8 and YOLOX hold them."""
        if self.has_sizes and self.dump.unit != "step":
            return []
        levels, done = find_levels(centered(self.dump.values, self.box_format), TOLERANCE)
        lines = [line for level in levels for line in (level.x, level.y) if line.cells > 1]
        in_cells = done == len(self.dump.values) and all(abs(n.step - 1) < 0.01 for n in lines)
        return levels if in_cells else []


def readings_of(dump: AnchorDump) -> list[Reading]:
    """The dump in its stated format, or else in each format that gives positive sizes."""
    if dump.box_format is not None:
        return [Reading(dump, dump.box_format)]
    sample = dump.sample
    # Clipping can leave a few anchors inside out, so the majority decides.
    formats = [f for f in dump.possible_formats if (centered(sample, f)[:, 2:] >= 0).mean() > 0.9]
    return [Reading(dump, box_format) for box_format in formats or dump.possible_formats[:1]]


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
