"""Anchors as a program dumped them."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from anchorcli.base.arguments import checked
from anchorcli.base.arrays import Floats, as_array, sample_rows
from anchorcli.base.errors import InputError, about_file
from anchorcli.base.files import PathLike
from anchorcli.base.limits import MAX_COORDINATE
from anchorcli.base.results import Result
from anchorcli.base.shapes import COLUMNS, RowFormat, Shape, ShapeLike, as_shape
from anchorcli.base.text import counted
from anchorcli.detector.anchor_files import MOST_SIZES, read_anchor_file, without_variances
from anchorcli.detector.anchors import check_count
from anchorcli.detector.schema import Unit
from anchorcli.diagnosis.dumps import UNITLESS_TOLERANCE
from anchorcli.diagnosis.dumps.levels import whole_levels
from anchorcli.diagnosis.dumps.rows import centered

_LARGEST_FLOAT16 = 2**15
"""float16 overflows just short of twice this."""
_LARGEST_QUANTIZED = 4
"""Only fractions are stored in 8 bits. Larger values on even steps are exact pixels."""
_FEWEST_CODES = 100
"""Quantizing spreads values over most of the 256 codes. Exact anchors have coarser steps."""
_CODE_NOISE = 0.02
"""How far from a whole code a dequantized value may be, once it is printed with four decimals."""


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
        with about_file(path):
            array = as_array(values, "the anchors")
            box_format = box_format or ("wh" if _lists_sizes(array) else None)
            rows = _rows(array, box_format)
            if box_format not in (None, *formats_of(rows)):
                raise InputError(
                    f"{box_format!r} is not a format for rows of {rows.shape[1]} numbers.",
                    f"Use {', '.join(formats_of(rows))}.",
                )
            return cls(rows, path, box_format, unit, as_shape(shape) if shape else None)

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
        if largest < _LARGEST_FLOAT16 and (sample.astype(np.float16) == sample).all():
            errors.append(float(np.spacing(np.float16(largest))) / 2)
        for decimals in range(7):
            if np.allclose(sample.round(decimals), sample, rtol=2e-7, atol=0):  # As in float32.
                errors.append(0.5 / 10**decimals)
                break
        return max(*errors, _quantization_step(sample) / 2)


@checked
def read_anchors(path: PathLike, box_format: RowFormat | None = None) -> AnchorDump:
    """Read the anchors in a file, or in standard input for `-`. The content tells its kind.

    `box_format` overrides the header, and saves guessing the format from the numbers.
    """
    file = read_anchor_file(path)
    return AnchorDump.of(file.anchors, path, box_format or file.box_format, file.unit, file.shape)


def formats_of(rows: Floats) -> list[RowFormat]:
    """The formats that have as many columns as `rows`, the most common first."""
    return [name for name, columns in COLUMNS.items() if len(columns) == rows.shape[1]]


def _quantization_step(values: Floats) -> float:
    """The step between fractions that were stored in 8 bits, as TFLite models do; or else 0."""
    distinct = np.unique(values)
    if not 1 < len(distinct) <= 256 or np.abs(distinct).max() > _LARGEST_QUANTIZED:
        return 0
    steps = np.ptp(distinct) / np.arange(1, 256)
    codes = (distinct - distinct[0]) / steps[:, None]
    fitting = np.flatnonzero(np.abs(codes - codes.round()).max(1) < _CODE_NOISE)
    return float(steps[fitting[0]]) if len(fitting) and fitting[0] >= _FEWEST_CODES else 0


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
    if not (good := np.abs(rows) <= MAX_COORDINATE).all():
        raise InputError(
            f"anchor {good.argmin() // rows.shape[1]} holds {rows.flat[good.argmin()]:g}.",
            "Anchors must be finite coordinates. Check how they were dumped.",
        )
    return rows


def _in_rows(array: Floats, box_format: RowFormat | None) -> Floats:
    """Turn a transposed or flat array of anchors into rows."""
    if array.ndim == 1 and array.size % 2 == 0:
        pairs = array.reshape(-1, 2)
        if box_format in formats_of(pairs) or (box_format is None and _forms_grids(pairs)):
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
    readings = (centered(rows, name) for name in formats_of(rows) if name != "wh")
    finite = (np.abs(rows) <= MAX_COORDINATE).all()
    return bool(finite) and any(whole_levels(anchors, UNITLESS_TOLERANCE) for anchors in readings)
