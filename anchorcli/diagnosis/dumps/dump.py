"""Anchors as a program dumped them, and the ways to read their numbers."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from anchorcli.base.arguments import checked
from anchorcli.base.arrays import Floats, as_array, sample_rows
from anchorcli.base.errors import InputError
from anchorcli.base.files import PathLike
from anchorcli.base.results import Result
from anchorcli.base.shapes import Shape, ShapeLike, as_shape
from anchorcli.base.text import counted
from anchorcli.detector.anchors import check_count
from anchorcli.detector.schema import Unit
from anchorcli.diagnosis.dumps import TOLERANCE
from anchorcli.diagnosis.dumps.levels import MeasuredLevel, find_levels, finest_first
from anchorcli.diagnosis.dumps.rows import CenteredRows, RowFormat, centered

_FORMATS: dict[int, tuple[RowFormat, ...]] = {
    2: ("xy", "yx", "wh"),
    4: ("xyxy", "cxcywh", "yxyx", "cycxhw", "xywh"),
}
"""The formats for rows of two and of four numbers, the most common first."""
MOST_SIZES = 64
"""The most base anchors in a table that does not say it holds sizes."""


@dataclass(frozen=True, eq=False)
class AnchorDump(Result):
    """(N, 4) boxes, or (N, 2) centers or sizes in float64, with what their file says about them."""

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
        """Validate and copy an array whose last axis has four numbers, or two.

        A short list of positive pairs that form no grid is a table of sizes, as YOLO has.
        """
        try:
            array = as_array(values, "the anchors")
            box_format = box_format or ("wh" if _lists_sizes(array) else None)
            rows = _rows(array, box_format)
            dump = cls(rows, path, box_format, unit, as_shape(shape) if shape else None)
            if box_format is not None and box_format not in _FORMATS[rows.shape[1]]:
                raise InputError(
                    f"{box_format!r} is not a format for rows of {rows.shape[1]} numbers.",
                    f"Use {', '.join(_FORMATS[rows.shape[1]])}.",
                )
        except InputError as error:
            error.path = path
            raise
        return dump

    def summary(self) -> str:
        """The number of anchors, and their format if it is stated."""
        return f"{counted(len(self.values), 'anchor')} as {self.box_format or 'bare numbers'}"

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
        return max(*errors, _quantization_step(sample) / 2)


def _quantization_step(values: Floats) -> float:
    """The step between fractions that were stored in 8 bits, as TFLite models do; or else 0."""
    distinct = np.unique(values)
    if not 1 < len(distinct) <= 256 or np.abs(distinct).max() > 4:
        return 0
    # Quantizing spreads the values over most of the 256 codes. Exact anchors have coarser steps.
    steps = np.ptp(distinct) / np.arange(1, 256)
    codes = (distinct - distinct[0]) / steps[:, None]
    fitting = np.flatnonzero(np.abs(codes - codes.round()).max(1) < 0.02)
    return float(steps[fitting[0]]) if len(fitting) and fitting[0] >= 100 else 0


def _rows(array: Floats, box_format: RowFormat | None) -> Floats:
    if not array.size:
        raise InputError("it holds no anchors.", "Check that it is the file you meant.")
    check_count(array.size // 4)
    if box_format == "wh" and array.size % 2 == 0:
        array = array.reshape(-1, 2)
    array = without_variances(array)
    if array.shape[-1:] not in ((2,), (4,)):
        array = _in_rows(array.squeeze(), box_format)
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


def without_variances(array: Floats) -> Floats:
    """Drop the four variances that SSD's ports store after each box, or after all of them."""
    squeezed, halves = array.squeeze(), []
    if squeezed.ndim > 1 and squeezed.shape[-1] == 8:
        halves.append(squeezed.reshape(-1, 2, 4).swapaxes(0, 1))
    if squeezed.ndim > 1 and len(squeezed) == 2 and array.size % 8 == 0:  # Caffe's PriorBox layer
        halves.append(squeezed.reshape(2, -1, 4))
    for boxes, variances in halves:
        if len(boxes) > 1 and (variances == variances[0]).all() and variances[0].max() <= 1:
            return np.asarray(boxes)
    return array


def _in_rows(array: Floats, box_format: RowFormat | None) -> Floats:
    """Turn a transposed or flat array of anchors into rows."""
    if array.ndim == 1 and array.size % 2 == 0:
        pairs = array.reshape(-1, 2)
        if box_format in _FORMATS[2] or (box_format is None and _forms_grids(pairs)):
            return pairs
        return array.reshape(-1, 4) if array.size % 4 == 0 else array
    return array.T if array.shape[:-1] in ((2,), (4,)) else array


def _lists_sizes(array: Floats) -> bool:
    in_pairs = array.ndim > 0 and array.shape[-1] != 4 and array.size % 2 == 0
    if not (in_pairs and 0 < array.size <= 2 * MOST_SIZES and array.min() > 0):
        return False
    with suppress(InputError):
        return not _forms_grids(_rows(array, None))
    return True


def _forms_grids(rows: Floats) -> bool:
    if not (np.abs(rows) <= 1e9).all():
        return False
    formats = (f for f in _FORMATS[rows.shape[1]] if f != "wh")
    return any(find_levels(centered(rows, f), TOLERANCE / 10)[1] == len(rows) for f in formats)


@dataclass(frozen=True, eq=False)
class DumpReading:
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
        # Where strides double, a level's last cell may reach past the input, as at 416 / 64.
        cells = np.array([level.grid[::-1] * 2 for level in levels])
        halved = cells.max(0) / 2.0 ** np.argsort(finest_first(levels))[:, None]
        cells = halved if (np.ceil(halved) == cells).all() else cells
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


def readings_of(dump: AnchorDump) -> list[DumpReading]:
    """The dump in its stated format, or else in each format that gives positive sizes."""
    if dump.box_format is not None:
        return [DumpReading(dump, dump.box_format)]
    sample, possible = dump.sample, [f for f in _FORMATS[dump.values.shape[1]] if f != "wh"]
    if "xywh" in possible and not sample[:, 2:].any():
        possible.remove("xywh")  # A point's corner is its center.
    # Clipping can leave a few anchors inside out, so the majority decides.
    formats = [f for f in possible if (centered(sample, f)[:, 2:] >= 0).mean() > 0.9]
    return [DumpReading(dump, box_format) for box_format in formats or possible[:1]]
