"""NumPy's array files."""

import io
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anchorcli.base.errors import InputError
from anchorcli.base.files import PathLike, is_stream, read_bytes, unreadable, whole_file


def read_npy(path: PathLike) -> NDArray[Any]:
    """The numeric array in an NPY file, read-only. Nothing is ever unpickled."""
    if is_stream(path):
        return parse_npy(read_bytes(path), path)
    # Mapping checks the header against the file's length before anything is allocated.
    return _numeric(lambda: np.asarray(np.lib.format.open_memmap(path, mode="r")), path)


def parse_npy(data: bytes, path: PathLike) -> NDArray[Any]:
    """The numeric array in an NPY file's content, which errors say is from `path`."""
    return _numeric(lambda: np.lib.format.read_array(io.BytesIO(data), allow_pickle=False), path)


def _numeric(read: Callable[[], NDArray[Any]], path: PathLike) -> NDArray[Any]:
    try:
        array = read()
    except OSError as error:
        raise unreadable(path, error) from error
    except Exception as error:  # A damaged header surfaces as any error of Python's parser.
        raise InputError(
            "it is not a whole NPY file of numbers; pickled objects are never loaded.",
            "Save one numeric array with numpy.save.",
            path=path,
        ) from error
    if array.dtype.kind not in "iuf":
        raise InputError(
            f"it holds {array.dtype}, not numbers.", "Save an integer or float array.", path=path
        )
    return array


def npy_header(dtype: np.dtype[Any], shape: tuple[int, ...]) -> bytes:
    """What an NPY file holds before its values."""
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": dtype.str, "fortran_order": False, "shape": shape}
    )
    return header.getvalue()


def write_npy(array: NDArray[Any], path: PathLike) -> None:
    """Write an NPY file, whole or not at all."""
    with whole_file(path) as file:
        file.writelines([npy_header(array.dtype, array.shape), np.ascontiguousarray(array).data])
