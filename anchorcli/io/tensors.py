"""A model's output tensors: NPY files, or bare values as devices dump them."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from anchorcli.base.arrays import Floats
from anchorcli.base.errors import InputError
from anchorcli.base.files import PathLike, read_bytes
from anchorcli.io.npy import read_npy

DTYPES = ("float32", "float16", "float64", "uint8", "int8", "uint16", "int16", "int32")
MAX_BYTES = 1 << 32


def read_tensor(path: PathLike, dtype: str | None = None) -> NDArray[Any]:
    """The array in an NPY file or, given `dtype`, the flat little-endian values in any other."""
    suffix = Path(path).suffix.lower()
    if suffix in (".npy", ".npz") or (dtype is None and suffix not in (".bin", ".raw")):
        return read_npy(path)
    if dtype is None or dtype not in DTYPES:
        raise InputError(
            f"there is no type {dtype!r}."
            if dtype
            else "a file of bare values does not say their type.",
            f"Pass --dtype: {', '.join(DTYPES)}.",
            path=path,
        )
    data, kind = read_bytes(path, MAX_BYTES), np.dtype(dtype).newbyteorder("<")
    if data.startswith(np.lib.format.MAGIC_PREFIX):
        raise InputError("it is an NPY file, not bare values.", "End its name in .npy.", path=path)
    if not data or len(data) % kind.itemsize:
        raise InputError(
            f"its {len(data):,} bytes are no whole number of {dtype} values.",
            "Check --dtype, and that the file is complete.",
            path=path,
        )
    return np.frombuffer(data, kind)


def dequantize(tensor: ArrayLike, scale: float, zero: float) -> Floats:
    """The float32 values of a quantized tensor: (value - zero) * scale."""
    if not (0 < scale <= 1e6 and abs(zero) <= 2**31):
        raise InputError(
            f"a scale of {scale:g} and a zero point of {zero:g} are no quantization.",
            "Give the scale first, above 0, then the zero point: --quant 0.0039,-128.",
        )
    # Values that overflow become infinite, which decoding reports.
    with np.errstate(over="ignore", invalid="ignore"):
        values: Floats = np.subtract(tensor, zero, dtype=np.float32)
        values *= scale
    return values
