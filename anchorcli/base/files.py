"""File names, reading text, and writing files that appear whole or not at all."""

import io
import math
import os
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import BinaryIO, TypeAlias

from anchorcli.base.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]

STANDARD_STREAM = "-"
SIGNATURE = "Written by anchorcli"
"""Marks our reports and drawings, so that a later run knows that it may replace them."""
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif"),
    *(".ppm", ".pgm", ".jp2", ".avif", ".jfif", ".mpo"),
)
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]
_FORMAT_ENDINGS = """
    .csv .tsv .json .jsonl .ndjson .xml .yaml .yml .toml .ini .cfg .conf .config .pbtxt .prototxt
    .names .data .npy .npz .bin .pkl .pickle .parquet .feather .h5 .hdf5 .mat .xls .xlsx .ods .db
    .onnx .tflite .pt .pth .pb .ckpt .weights .caffemodel .safetensors .engine .zip .tar .gz
    .py .ipynb .sh .c .h .cc .cpp .hpp .js .ts .java .kt .swift .html .htm .md .svg .pdf .docx
"""


def is_stream(path: PathLike) -> bool:
    """Whether `path` stands for standard input or output."""
    return os.fspath(path) == STANDARD_STREAM


def is_image(name: str) -> bool:
    """Whether `name` ends like the name of an image file."""
    return name.rstrip().lower().endswith(IMAGE_SUFFIXES)


def model_format(path: PathLike) -> str | None:
    """`onnx` or `tflite` if the name ends like that of a model file."""
    return {".onnx": "onnx", ".tflite": "tflite", ".lite": "tflite"}.get(Path(path).suffix.lower())


def image_ending(path: PathLike, endings: Collection[str]) -> str:
    """Which of `endings`, such as `png`, an output's name has. Standard output takes PNG."""
    ending = "png" if is_stream(path) else Path(path).suffix.lower()[1:]
    if ending not in endings:
        *others, last = (f".{known}" for known in endings if known != "jpeg")
        raise InputError(
            "its name does not give a format that can be written.",
            f"End it with {', '.join(others)} or {last}.",
            path=path,
        )
    return ending


def check_ending(path: PathLike, *endings: str) -> None:
    """Refuse an output whose name says that it is in a format other than those of `endings`.

    An ending that names no format, such as `.txt` or none at all, is accepted.
    """
    ending = Path(path).suffix.lower()
    if ending not in endings and ending in (*_FORMAT_ENDINGS.split(), *IMAGE_SUFFIXES):
        raise InputError(
            f"this output cannot be written as {ending}.",
            f"End the name with {' or '.join(endings)}.",
            path=path,
        )


def unreadable(path: PathLike, error: OSError) -> InputError:
    """The error for a file that the system would not open or read."""
    return InputError(f"cannot read it: {error.strerror or error}.", "Check the path.", path=path)


def read_bytes(path: PathLike, limit: int | None = None) -> bytes:
    """A file's content, or standard input's for `-`; refused when longer than `limit` bytes."""
    try:
        with nullcontext(sys.stdin.buffer) if is_stream(path) else open(path, "rb") as file:
            if limit is None:
                return file.read()
            # One read of `limit` bytes would reserve them all, however short the file.
            data, stated = io.BytesIO(), 0 if is_stream(path) else os.path.getsize(path)
            while max(stated, data.tell()) <= limit:
                if not data.write(file.read(1 << 20)):
                    return data.getvalue()
    except OSError as error:
        raise unreadable(path, error) from error
    raise InputError(
        f"it is larger than the limit of {limit:,} bytes for this kind of file.",
        "Check that it is the file you meant.",
        path=path,
    )


def read_text(path: PathLike, limit: int | None = None) -> str:
    """A file's text, as `decode_text` reads it."""
    return decode_text(read_bytes(path, limit))


def decode_text(data: bytes) -> str:
    """Text in UTF-8, UTF-16, UTF-32 or, as Excel and Notepad save it, Windows-1252."""
    if data.isascii():  # The library gives the same, but takes longer than reading a label file.
        return data.decode()
    from charset_normalizer import from_bytes

    # A sample of one character and no threshold keep the library from judging by how the text
    # looks, so bytes that are valid UTF-8 are always read as UTF-8.
    matches = from_bytes(
        data,
        steps=1,
        chunk_size=1,
        threshold=math.inf,
        cp_isolation=_ENCODINGS,
        preemptive_behaviour=False,
    )
    return str(matches.best() or "")


def check_output(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse an output path that cannot be written or that is one of `inputs`."""
    if is_stream(path):
        return
    target = Path(path)
    if target.is_dir():
        raise InputError("it is a folder.", "Name a file to write.", path=path)
    if not target.parent.is_dir():
        raise InputError(
            f"there is no folder {target.parent}.", "Create it, or choose another.", path=path
        )
    if not os.access(target if target.exists() else target.parent, os.W_OK):
        raise InputError("it may not be written.", "Choose another place.", path=path)
    for source in filter(None, inputs) if target.is_file() else ():
        with suppress(OSError):
            # The shell may have redirected standard input from the very same file.
            status = os.stat(sys.stdin.fileno() if is_stream(source) else source)
            if os.path.samestat(status, target.stat()):
                raise InputError(
                    "the output would replace an input.", "Choose another name.", path=path
                )


@contextmanager
def whole_file(path: PathLike) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` only once it is complete.

    `-` is standard output. Devices and named pipes are written directly. If the reader of a pipe
    stops early, as `head` does, the writing ends there and the program goes on.
    """
    if is_stream(path):
        sys.stdout.flush()
        with suppress(BrokenPipeError):
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        return
    check_output(path)
    try:
        special = os.path.exists(path) and not os.path.isfile(path)
        with open(path, "wb") if special else _replacing(Path(path).resolve()) as file:
            yield file
    except BrokenPipeError:
        pass
    except OSError as error:
        raise InputError(
            f"cannot write it: {error.strerror or error}.",
            "Check the folder's permissions and free space.",
            path=path,
        ) from error


@contextmanager
def _replacing(target: Path) -> Iterator[BinaryIO]:
    draft = target.with_name(f".anchorcli-{os.urandom(6).hex()}.part")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            yield file
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
