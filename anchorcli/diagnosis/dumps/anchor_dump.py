"""Anchors as a program dumped them: bare numbers, whose meaning may not be stated."""

from dataclasses import dataclass
from typing import Literal, Self, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike

from anchorcli.base.arrays import Floats, sample_rows
from anchorcli.base.errors import InputError
from anchorcli.base.files import PathLike
from anchorcli.base.shapes import Shape
from anchorcli.detector.anchors import check_count
from anchorcli.detector.schema import BoxFormat, Unit

RowFormat: TypeAlias = BoxFormat | Literal["xy", "yx"]
"""A box format, or the order of a point's two numbers."""


@dataclass(frozen=True, eq=False)
class AnchorDump:
    """(N, 4) boxes or (N, 2) centers, float64, with whatever their file says about them."""

    values: Floats
    path: PathLike | None = None
    box_format: RowFormat | None = None
    unit: Unit | None = None
    shape: Shape | None = None

    @classmethod
    def of(
        cls,
        values: ArrayLike,
        path: PathLike | None = None,
        box_format: RowFormat | None = None,
        unit: Unit | None = None,
        shape: Shape | None = None,
    ) -> Self:
        """The checked dump of an array whose last axis has four numbers, or two."""
        try:
            dump = cls(_rows(values), path, box_format, unit, shape)
            if box_format is not None and box_format not in dump.possible_formats:
                raise InputError(
                    f"{box_format!r} is no format for rows of {dump.values.shape[1]} numbers.",
                    f"Use {', '.join(dump.possible_formats)}.",
                )
        except InputError as error:
            raise InputError(error.cause, error.remedy, path=path) from None
        return dump

    @property
    def possible_formats(self) -> tuple[RowFormat, ...]:
        """The formats whose rows have this many numbers, the commonest first."""
        if self.values.shape[1] == 2:
            return ("xy", "yx")
        return tuple(sorted(get_args(BoxFormat), key=lambda name: name == "xywh"))

    @property
    def sample(self) -> Floats:
        """Rows from all over, enough to judge the numbers by."""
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
    try:
        array = np.asarray(values)
    except ValueError:
        array = np.empty(0, object)
    if array.dtype.kind not in "iuf":
        raise InputError("the anchors are not rows of numbers.", "Give four numbers in each row.")
    if not array.size:
        raise InputError("it holds no anchors.", "Check that it is the file you meant.")
    check_count(array.size // 4)
    if array.shape[-1:] not in ((2,), (4,)):
        array = _in_rows(array.squeeze())
    if array.ndim < 2 or array.shape[-1] not in (2, 4):
        raise InputError(
            f"the anchors have dimensions {array.shape}.",
            "Give (N, 4) boxes or (N, 2) centers.",
        )
    if array.ndim == 3 and (array == array[0]).all():
        array = array[0]  # A batch repeats the same anchors for each picture.
    with np.errstate(all="ignore"):
        rows = np.ascontiguousarray(array, np.float64).reshape(-1, array.shape[-1])
    if not (good := np.abs(rows) <= 1e9).all():
        raise InputError(
            f"anchor {good.argmin() // rows.shape[1]} holds {rows.flat[good.argmin()]:g}.",
            "Anchors are finite coordinates; check how they were dumped.",
        )
    return rows


def _in_rows(array: Floats) -> Floats:
    """Anchors that are transposed or flat, as rows."""
    if array.ndim == 2 and len(array) == 2 and array.size % 8 == 0:
        flat, variances = array.reshape(2, -1, 4)
        if (variances == variances[0]).all():  # Caffe's PriorBox layer
            return np.asarray(flat)
    if array.ndim == 1 and array.size % 4 == 0:
        return array.reshape(-1, 4)
    return array.T if array.shape[:-1] in ((2,), (4,)) else array
