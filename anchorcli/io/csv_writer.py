"""Writing columns of arrays as a CSV or JSON file, fast enough for a million rows."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.files import PathLike, whole_file
from anchorcli.base.text import inert_cell

_ROWS_AT_ONCE = 16_384


class Words(NamedTuple):
    """A column of text, stored as one index into `words` per row."""

    codes: Ints
    words: Sequence[str]


Columns: TypeAlias = Mapping[str, Words | Ints | Floats]


def write_columns(parts: Iterable[Columns], path: PathLike) -> None:
    """Write the rows of `parts`, which have the same columns, as CSV. NaN is an empty cell.

    A name that ends in `.json` gets a list of objects instead, with the exact text and NaN as null.
    """
    with whole_file(path) as file:
        file.writelines((_json if Path(path).suffix.lower() == ".json" else _csv)(parts))


def _csv(parts: Iterable[Columns]) -> Iterator[bytes]:
    for position, columns in enumerate(parts):
        if not position:
            yield ",".join(columns).encode() + b"\n"
        for rows in _chunks(columns, _csv_word, b""):
            yield b"\n".join(map(b",".join, rows)) + b"\n"


def _json(parts: Iterable[Columns]) -> Iterator[bytes]:
    yield b"["
    separator = b"\n"
    for columns in parts:
        template = b"{%b}" % b", ".join(_json_word(key) + b": %b" for key in columns)
        for rows in _chunks(columns, _json_word, b"null"):
            yield separator + b",\n".join(map(template.__mod__, rows))
            separator = b",\n"
    yield b"\n]\n"


def _csv_word(word: str) -> bytes:
    cell = inert_cell(word).encode()
    return b'"%s"' % cell.replace(b'"', b'""') if set(cell) & set(b'",;') else cell


def _json_word(word: str) -> bytes:
    # A byte of a file name that is not UTF-8 becomes an escape, which JSON spells as Python does.
    return json.dumps(word or None, ensure_ascii=False).encode(errors="backslashreplace")


def _chunks(
    columns: Columns, spell: Callable[[str], bytes], missing: bytes
) -> Iterator[Iterator[tuple[bytes, ...]]]:
    """The rows' cells, some thousands of rows at a time."""
    arrays = [
        np.array([spell(word) for word in c.words], object)[c.codes] if isinstance(c, Words) else c
        for c in columns.values()
    ]
    for start in range(0, len(arrays[0]), _ROWS_AT_ONCE):
        cells = (_cells(array[start : start + _ROWS_AT_ONCE], missing) for array in arrays)
        yield zip(*cells, strict=True)


def _cells(values: NDArray[np.generic], missing: bytes) -> list[bytes]:
    if values.dtype == object:
        cells: list[bytes] = values.tolist()
        return cells
    # JSON prints the shortest digits, several times faster than Python's formatting.
    return msgspec.json.encode(values.tolist())[1:-1].replace(b"null", missing).split(b",")
