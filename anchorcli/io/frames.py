"""Data frames of pandas and Polars, read as the tables in files are."""

from collections.abc import Mapping
from typing import Any, Protocol

from anchorcli.base.errors import InputError
from anchorcli.io.tables import UNQUOTED, TextTable, column_names


class DataFrame(Protocol):
    """A table in memory, of pandas or Polars, or a dict of columns."""

    def __getitem__(self, name: Any, /) -> Any: ...


class _FrameTable(TextTable):
    def error(self, row: int, cause: str, remedy: str) -> InputError:
        return InputError(cause, remedy, path=f"{self.path}, row {self.lines[row]}")


def frame_table(frame: DataFrame) -> TextTable:
    """A data frame as a table, whose rows count from 0. A named index is a column too."""
    names = frame if isinstance(frame, Mapping) else getattr(frame, "columns", None)
    if names is None:
        raise InputError(
            f"a dataset cannot be read from this {type(frame).__name__}.",
            "Pass a path, a data frame or a dict of columns. For arrays, use Dataset.from_arrays.",
        )
    try:
        columns = {name: frame[name] for name in names}
        index: Any = getattr(frame, "index", None)
        for name in filter(None, getattr(index, "names", ())):
            columns.setdefault(name, index.get_level_values(name))
        rows = list(map(UNQUOTED.join, zip(*map(_cells, columns.values()), strict=True)))
    except (TypeError, ValueError):
        cause = "the data frame's columns must have distinct names and one value per row."
        raise InputError(cause) from None
    named = any(isinstance(name, str) for name in columns)
    header, lines = column_names(map(str, columns)) if named else None, range(len(rows))
    return _FrameTable("the data frame", header, len(columns), lines, rows, UNQUOTED, False)


def _cells(column: Any) -> list[str]:
    """A column's values as text. A box in one cell becomes its numbers."""
    if hasattr(column, "columns"):  # pandas gives a frame for a name that several columns have.
        raise ValueError
    values = column.values() if isinstance(column, Mapping) else _plain(column)
    return list(map(_cell, values))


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
    convert = getattr(values, "tolist", None) or getattr(values, "to_list", None)
    return convert() if convert else values
