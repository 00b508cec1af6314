"""Data frames of pandas, Polars and Arrow, read as the tables in files are."""

from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from typing import Any, Protocol

from anchorcli.base.errors import InputError
from anchorcli.io.tables import UNQUOTED, TextTable, column_names

_LONGEST_PATH = 4_096
"""Linux allows no longer path, so longer text is no image's name."""
_MOST_ITEMS = 16
"""A box has four numbers. A list that is somewhat longer is kept, to say what is wrong with it."""


class DataFrame(Protocol):
    """A table in memory, of pandas, Polars or Arrow, or a dict of columns."""

    def __getitem__(self, name: Any, /) -> Any: ...


class _FrameTable(TextTable):
    def error(self, row: int, cause: str, remedy: str) -> InputError:
        return InputError(cause, remedy, path=f"{self.path}, row {self.lines[row]}")


def frame_table(frame: DataFrame, choose: Callable[[TextTable], Sequence[int]]) -> TextTable:
    """A data frame as a table, whose rows count from 0. A named index is a column too.

    `choose` picks the columns from a table of the first row. Of the others, and of those that hold
    images or the like, only that row is touched.
    """
    lazy: Any = frame if hasattr(frame, "collect_schema") and hasattr(frame, "collect") else None
    try:
        columns = _columns(frame if lazy is None else lazy.head(1).collect())
        firsts = {name: _first(column) for name, column in columns.items()}
        plain = [name for name, first in firsts.items() if all(map(_is_plain, first))]
        used = [plain[column] for column in choose(_table({k: firsts[k] for k in plain}))]
        columns = columns if lazy is None else _columns(lazy.select(used).collect())
        return _table({name: _values(columns[name]) for name in used})
    except InputError:
        raise
    except (TypeError, ValueError):
        cause = "the data frame's columns must have distinct names and one value per row."
        raise InputError(cause) from None


def _columns(frame: Any) -> dict[Any, Any]:
    names = getattr(frame, "column_names", None) or getattr(frame, "columns", None)
    if names is None and not isinstance(frame, Mapping):
        raise InputError(
            f"a dataset cannot be read from this {type(frame).__name__}.",
            "Pass a path, a data frame or a dict of columns. For arrays, use Dataset.from_arrays.",
        )
    names = list(frame if names is None else names)
    if len(set(names)) < len(names):
        raise ValueError
    columns, index = {name: frame[name] for name in names}, getattr(frame, "index", None)
    for name in filter(None, getattr(index, "names", ())):
        columns.setdefault(name, frame.index.get_level_values(name))
    return columns


def _table(columns: Mapping[Any, Any]) -> TextTable:
    cells = (map(_cell, values) for values in columns.values())
    rows = list(map(UNQUOTED.join, zip(*cells, strict=True)))
    named = any(isinstance(name, str) for name in columns)
    header, lines = column_names(map(str, columns)) if named else None, range(len(rows))
    return _FrameTable("the data frame", header, len(columns), lines, rows, UNQUOTED, False)


def _values(column: Any) -> Any:
    return column.values() if isinstance(column, Mapping) else _plain(column)


def _first(column: Any) -> list[Any]:
    """A list of the column's first value, or an empty list."""
    values = column.values() if isinstance(column, Mapping) else column
    return [value.as_py() if hasattr(value, "as_py") else value for value in islice(values, 1)]


def _is_plain(value: Any) -> bool:
    """Whether a cell is a word, a number, a box or empty, and not an image or a record."""
    if isinstance(value, str):
        return len(value) <= _LONGEST_PATH
    is_array = hasattr(value, "shape") and len(value.shape) > 0
    if is_array or isinstance(value, list | tuple):
        return len(value) <= _MOST_ITEMS and all(map(_is_plain, value))
    return not isinstance(value, bytes | Mapping) and not hasattr(value, "getpixel")


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return value.replace(UNQUOTED, " ").replace("\n", " ")
    if type(value) not in (int, float) and isinstance(value := _plain(value), list | tuple):
        return " ".join(map(_cell, value))
    # pandas turns a column of whole numbers into floats if one is missing.
    text = str(value).removesuffix(".0")
    return "" if text in ("nan", "None", "<NA>") else text


def _plain(values: Any) -> Any:
    """An array, a tensor or a series as Python's own lists and numbers."""
    for method in ("tolist", "to_list", "to_pylist"):
        if convert := getattr(values, method, None):
            return convert()
    return values
