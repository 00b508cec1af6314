"""Tensor files: NumPy's NPY and NPZ, and the bare values that devices dump.

Nothing is ever unpickled.
"""

import io
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from anchorcli.base.arguments import checked
from anchorcli.base.arrays import Floats, as_array
from anchorcli.base.errors import InputError, option
from anchorcli.base.files import PathLike, is_stream, read_bytes, unreadable, whole_file
from anchorcli.base.limits import MAX_FACTOR, MAX_WHOLE

Tensor: TypeAlias = NDArray[Any]

DTYPES = ("float32", "float16", "float64", "uint8", "int8", "uint16", "int16", "int32")
MAX_BYTES = 1 << 32

_NPY, _NPZ = np.lib.format.MAGIC_PREFIX, b"PK\x03\x04"


@checked
def read_tensor(path: PathLike, dtype: str | None = None) -> Tensor:
    """The array in an NPY file. Given `dtype`, any other file is flat little-endian values."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".npy", ".npz") and (dtype is not None or suffix in (".bin", ".raw")):
        return _read_bare_values(path, dtype)
    if is_stream(path):
        return parse_npy(read_bytes(path), path)
    # Mapping checks the header against the file's length before anything is allocated.
    return _numeric(lambda: np.asarray(np.lib.format.open_memmap(path, mode="r")), path)


def read_tensors(path: PathLike, dtype: str | None = None) -> dict[str, Tensor]:
    """The arrays of an NPZ file by name, in stored order, or another file's one array as `""`."""
    if Path(path).suffix.lower() == ".npz" or (is_stream(path) and dtype is None):
        return parse_tensors(read_bytes(path, MAX_BYTES), path)
    return {"": read_tensor(path, dtype)}


def is_numpy_file(data: bytes) -> bool:
    """Whether `data` starts as an NPY or an NPZ file does."""
    return data.startswith((_NPY, _NPZ))


def parse_npy(data: bytes, path: PathLike) -> Tensor:
    """The array in the content of an NPY file. `path` is for error messages."""
    return _numeric(lambda: np.lib.format.read_array(io.BytesIO(data), allow_pickle=False), path)


def parse_tensors(
    data: bytes, path: PathLike, *, prefer: Collection[str] = (), limit: int = MAX_BYTES
) -> dict[str, Tensor]:
    """The arrays in the content of an NPY or NPZ file, as `read_tensors` gives them.

    If an archive has arrays with the names in `prefer`, only those are read. Together they may
    unpack to `limit` bytes.
    """
    if not data.startswith(b"PK"):
        return {"": parse_npy(data, path)}
    from zipfile import ZipFile

    try:
        with ZipFile(io.BytesIO(data)) as archive:
            members = {m.filename[:-4]: m for m in archive.infolist() if m.filename[-4:] == ".npy"}
            members = {name: members[name] for name in members if name in prefer} or members
            too_large = sum(member.file_size for member in members.values()) > limit
            files = {} if too_large else {name: archive.read(m) for name, m in members.items()}
    except Exception as error:  # Each decompressor has errors of its own.
        raise InputError("it is not a whole NPZ file.", "Save it again.", path=path) from error
    if too_large:
        cause = f"its arrays are larger than the limit of {limit:,} bytes."
        raise InputError(cause, "Save only the arrays that are needed.", path=path)
    if not files:
        cause = "it is an archive without NumPy arrays; pickled objects are never loaded."
        raise InputError(cause, "Save the arrays with numpy.save or numpy.savez.", path=path)
    return {name: parse_npy(files.pop(name), path) for name in members}


def _numeric(read: Callable[[], Tensor], path: PathLike) -> Tensor:
    try:
        array = read()
    except Exception as error:  # A damaged header can raise any error of Python's parser.
        if isinstance(error, OSError) and error.filename:
            raise unreadable(path, error) from error
        cause = "it is not a whole NPY file of numbers; pickled objects are never loaded."
        raise InputError(cause, "Save one numeric array with numpy.save.", path=path) from error
    if array.dtype.kind not in "iuf":
        cause = f"it holds {array.dtype}, not numbers."
        raise InputError(cause, "Save an integer or float array.", path=path)
    return array


def _read_bare_values(path: PathLike, dtype: str | None) -> Tensor:
    if dtype is None or dtype not in DTYPES:
        untyped = "a file of bare values does not say their type."
        cause = f"there is no type {dtype!r}." if dtype else untyped
        raise InputError(cause, f"Pass {option('dtype')}: {', '.join(DTYPES)}.", path=path)
    data, kind = read_bytes(path, MAX_BYTES), np.dtype(dtype).newbyteorder("<")
    if data.startswith(_NPY):
        raise InputError("it is an NPY file, not bare values.", "End its name in .npy.", path=path)
    if not data or len(data) % kind.itemsize:
        cause = f"its {len(data):,} bytes are not a whole number of {dtype} values."
        remedy = f"Check {option('dtype')}, and that the file is complete."
        raise InputError(cause, remedy, path=path)
    return np.frombuffer(data, kind)


@checked
def dequantize(tensor: ArrayLike, scale: float, zero: float) -> Floats:
    """The float32 values of a quantized tensor: (value - zero) * scale."""
    if not (0 < scale <= MAX_FACTOR and abs(zero) <= MAX_WHOLE):
        raise InputError(
            f"a scale of {scale:g} and a zero point of {zero:g} are not a valid quantization.",
            "Give the scale first, above 0, then the zero point, such as 0.0039,-128.",
        )
    # Values that overflow become infinite, which decoding reports.
    with np.errstate(over="ignore", invalid="ignore"):
        return real_values(as_array(tensor, "`tensor`"), (scale, zero), np.float32)


def real_values(stored: Tensor, quant: tuple[float, float] | None, dtype: type = float) -> Floats:
    """A copy of the numbers that `stored` stands for, given its scale and zero point, if any."""
    values: Floats = stored.astype(dtype)
    if quant:
        values -= quant[1]
        values *= quant[0]
    return values


def npy_header(dtype: np.dtype[Any], shape: tuple[int, ...]) -> bytes:
    """The bytes that come before the values in an NPY file."""
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": dtype.str, "fortran_order": False, "shape": shape}
    )
    return header.getvalue()


def write_npy(array: Tensor, path: PathLike) -> None:
    """Write an NPY file, whole or not at all."""
    with whole_file(path) as file:
        file.writelines([npy_header(array.dtype, array.shape), np.ascontiguousarray(array).data])
