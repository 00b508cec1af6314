"""What `torch.save` writes: a zip file or, before PyTorch 1.6, pickles and then the tensors."""

import io
import math
import operator
import os
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from typing import Annotated, Any, NamedTuple

import msgspec

from anchorcli.base.errors import InputError
from anchorcli.base.files import unreadable
from anchorcli.base.limits import MAX_LEVELS, MAX_PER_CELL
from anchorcli.models.checkpoints.pickles import Pickled, as_key, unpickle

# The most that is read at once: the pickle, the zip's list of members, or the start of a tensor's
# storage. YOLOv9e's pickle, with its moving average and optimizer, has 1.1 MB.
MAX_BYTES = 4 << 20
WHAT_TO_PASS = "Pass the checkpoint that training saved, its config, or an ONNX or TFLite export."

_LEGACY_START = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"
# The `struct` code of each type. A bfloat16 is the upper half of a float.
_CODES = {
    **{"HalfStorage": "e", "FloatStorage": "f", "DoubleStorage": "d", "BFloat16Storage": "2s"},
    **{"LongStorage": "q", "IntStorage": "i", "ShortStorage": "h", "CharStorage": "b"},
    **{"ByteStorage": "B", "BoolStorage": "?"},
}
# What a file that is not laid out as `torch.save` does it can raise, in zipfile or in our code.
_DAMAGE = (
    *(ValueError, TypeError, LookupError, AttributeError, ArithmeticError, EOFError, OSError),
    *(RuntimeError, zipfile.BadZipFile, zlib.error, struct.error),
)
_Index = Annotated[int, msgspec.Meta(ge=0, le=2**48)]
_Axes = Annotated[tuple[_Index, ...], msgspec.Meta(max_length=8)]


class SavedTensor(NamedTuple):
    """Where a tensor's values are in its storage. `first` and `steps` count values."""

    storage: Any
    first: _Index
    shape: _Axes
    steps: _Axes


def as_tensor(value: object) -> SavedTensor | None:
    """The tensor or parameter that `value` stands for, if it is one."""
    if isinstance(value, Pickled) and value.kind.startswith("_rebuild_parameter"):
        value = value.arguments[0]
    if isinstance(value, Pickled) and value.kind.startswith("_rebuild_tensor"):
        return msgspec.convert(value.arguments[:4], SavedTensor)
    return None


class _BoundedFile(io.BufferedReader):
    """A file that refuses a long read, since `zipfile` reads whatever length a header states."""

    def read(self, size: int | None = -1) -> bytes:
        if size and size > MAX_BYTES:
            raise _too_long()
        return super().read(size)


class Archive:
    """An open checkpoint. `root` is the saved object, and tensors are read only on request."""

    def __init__(self, file: _BoundedFile) -> None:
        self._file = file
        self._zip: zipfile.ZipFile | None = None
        self._folder = ""
        self._starts: dict[str, int] = {}
        start = file.read(64)
        if start.startswith(b"PK"):
            self.root = self._read_zip()
        elif _LEGACY_START in start:
            self.root = self._read_legacy()
        elif start.startswith(b"version https://git-lfs"):
            raise InputError(
                "it is a Git LFS pointer, and not the checkpoint itself.",
                "Fetch the checkpoint with `git lfs pull`.",
            )
        else:
            cause = "it is not a file that torch.save wrote." if start else "it is empty."
            raise InputError(cause, WHAT_TO_PASS)

    def numbers(self, value: object) -> list[float]:
        """The values of a small tensor, with its last axis running fastest."""
        tensor = as_tensor(value)
        if not tensor or not 0 < math.prod(tensor.shape) <= 2 * MAX_LEVELS * MAX_PER_CELL:
            raise ValueError("no head has such a tensor")
        axes = zip(tensor.shape, tensor.steps, strict=True)
        offsets = product(*([k * step for k in range(length)] for length, step in axes))
        storage, code = tensor.storage, _CODES[tensor.storage[1].kind]
        starts = [(tensor.first + sum(each)) * struct.calcsize(code) for each in offsets]
        data = self._storage(as_key(storage[2]), max(starts) + struct.calcsize(code))
        values = [struct.unpack_from(f"<{code}", data, start)[0] for start in starts]
        if storage[1].kind == "BFloat16Storage":
            return [struct.unpack("<f", b"\0\0" + half)[0] for half in values]
        return values

    def _storage(self, key: str, length: int) -> bytes:
        if self._zip:
            return _member(self._zip, f"{self._folder}data/{key}", length)
        self._file.seek(self._starts[key])
        return self._file.read(length)

    def _read_zip(self) -> Any:
        self._zip = zipfile.ZipFile(self._file)
        names = self._zip.namelist()
        pickle = next((name for name in names if name.endswith("/data.pkl")), "")
        self._folder = pickle.removesuffix("data.pkl")
        if not pickle or f"{self._folder}constants.pkl" in names:
            kind = "a TorchScript model" if pickle else "an ordinary zip file"
            raise InputError(f"it is {kind}, and not a checkpoint.", WHAT_TO_PASS)
        (root,), _, _ = _unpickle(_member(self._zip, pickle, MAX_BYTES), count=1)
        return root

    def _read_legacy(self) -> Any:
        """Three pickles describe the format. The fifth lists the storages, which follow it."""
        self._file.seek(0)
        (_, _, _, root, keys), storages, end = _unpickle(self._file.read(MAX_BYTES), count=5)
        sizes = {}
        for _, kind, key, _, count in (storage[:5] for storage in storages):
            sizes[as_key(key)] = operator.index(count) * struct.calcsize(_CODES[kind.kind])
        for key in map(as_key, keys):
            self._starts[key] = end + 8  # Each storage starts with its length.
            end += 8 + sizes[key]
        if end > os.fstat(self._file.fileno()).st_size:
            raise EOFError
        return root


def _unpickle(data: bytes, count: int) -> tuple[list[Any], list[Any], int]:
    """The pickles that `data` starts with, their storages, and where they end."""
    stream = io.BytesIO(data)
    try:
        return *unpickle(stream, count), stream.tell()
    except ValueError:
        if stream.tell() == MAX_BYTES:
            raise _too_long() from None
        raise


def _too_long() -> InputError:
    cause = f"apart from its tensors, it passes the limit of {MAX_BYTES >> 20} MiB."
    return InputError(cause, "Save the model alone, or pass its config or an ONNX export.")


def _member(archive: zipfile.ZipFile, name: str, length: int) -> bytes:
    """The start of a member. Only these two methods stop expanding at the length asked for."""
    if archive.getinfo(name).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError("torch.load does not read this compression")
    with archive.open(name) as member:
        return member.read(min(length, MAX_BYTES))


@contextmanager
def open_archive(path: str) -> Iterator[Archive]:
    """The checkpoint at `path`. Whatever is wrong with its content is an `InputError`."""
    try:
        file = _BoundedFile(io.FileIO(path))
    except OSError as error:
        raise unreadable(path, error) from error
    try:
        with file:
            yield Archive(file)
    except InputError as error:
        error.path = path
        raise
    except _DAMAGE:
        # The cause may quote the file, so it is left out.
        raise InputError(
            "it is damaged or cut short, or is not laid out as a checkpoint is.",
            "Copy or download it again, and compare the file's size with the original's.",
            path=path,
        ) from None
