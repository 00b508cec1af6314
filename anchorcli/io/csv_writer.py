"""Writing columns of arrays as a CSV file, fast enough for a million rows."""

from collections.abc import Iterable, Mapping, Sequence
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
    """Write the rows of `parts`, which have the same columns, under one header. NaN is empty."""
    with whole_file(path) as file:
        for position, columns in enumerate(parts):
            if not position:
                file.write(",".join(columns).encode() + b"\n")
            arrays = [_quoted(c) if isinstance(c, Words) else c for c in columns.values()]
            for start in range(0, len(arrays[0]), _ROWS_AT_ONCE):
                cells = (_cells(array[start : start + _ROWS_AT_ONCE]) for array in arrays)
                file.write(b"\n".join(map(b",".join, zip(*cells, strict=True))) + b"\n")


def _quoted(column: Words) -> NDArray[np.object_]:
    cells = (inert_cell(word).encode() for word in column.words)
    quoted = [b'"%s"' % c.replace(b'"', b'""') if set(c) & set(b'",;') else c for c in cells]
    return np.array(quoted, object)[column.codes]


def _cells(values: NDArray[np.generic]) -> list[bytes]:
    if values.dtype == object:
        cells: list[bytes] = values.tolist()
        return cells
    # JSON prints the shortest digits, several times faster than Python's formatting.
    return msgspec.json.encode(values.tolist())[1:-1].replace(b"null", b"").split(b",")
