"""Delimited text as people save it: any separator, with or without a title and a header."""

import csv
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice, repeat
from typing import Self

import numpy as np

from anchorcli.base.arrays import Floats
from anchorcli.base.errors import InputError
from anchorcli.base.files import PathLike, decode_text, is_image, read_bytes
from anchorcli.base.text import counted
from anchorcli.io.text import (
    could_be_thousands,
    decimal_mark,
    looks_numeric,
    split_lines,
    to_floats,
)

_SEPARATORS = ("\t", ";", ",", "|", " ")
UNQUOTED = "\x1f"
"""The separator that replaces a file's own once its quotes have been removed."""
_SAMPLE = 200
"""How many rows are examined to work out a table's layout."""
_WIDEST, _LONGEST = 256, 4_096
"""The cells and characters of a row that are examined. A box's columns come long before these."""
_NUMBERS_IN_DATA = 3
"""A row with this many numbers is data: a box with at most one of its four broken, and no title."""
_MOST_PADDING = 8
"""Short rows are filled with empty cells, but not to many times the size of the file."""
_BLANKS = frozenset(("", "nan", "na", "n/a", "none", "null"))


@dataclass(frozen=True)
class TextTable:
    """R rows of `width` cells. Titles, the header and empty rows are not among them."""

    path: PathLike
    header: Sequence[str] | None
    """Each column's name, in lower case with only its letters and digits: `x_min` is `xmin`."""
    width: int
    lines: Sequence[int]
    """(R,) each row's line in the file."""
    _rows: list[str]
    _separator: str
    _semicolons: bool
    """Semicolons suggest a locale in which `1.234` may mean 1234."""

    def __len__(self) -> int:
        return len(self._rows)

    def find(self, *names: str) -> int | None:
        """The column of the first of `names` that the header has."""
        header = list(self.header or ())
        name = next((name for name in names if name in header), None)
        if name is not None and header.count(name) > 1:
            raise InputError(f"two columns are named {name}.", "Rename one.", path=self.path)
        return None if name is None else header.index(name)

    def kinds(self) -> str:
        """One letter per column for what it mostly holds: `n` numbers, `t` text, `-` nothing."""
        letters = ""
        for column in zip(*self._sample(), strict=True):
            numeric = [looks_numeric(cell) for cell in column if not _is_blank(cell)]
            letters += "-" if not numeric else "n" if 2 * sum(numeric) >= len(numeric) else "t"
        return letters

    def cells(self, row: int) -> list[str]:
        """(width,) a row's cells, without the spaces around them."""
        return [cell.strip() for cell in self._rows[row].split(self._separator)]

    def texts(self, column: int) -> list[str]:
        """(R,) a column's cells, without the spaces around them."""
        separator = self._separator
        return [row.split(separator, column + 1)[column].strip() for row in self._rows]

    def numbers(self, columns: Sequence[int], *, blanks: bool = False) -> Floats:
        """(R, len(columns)) finite float64. With `blanks`, an empty cell is NaN, not an error."""
        if not self._rows or not columns:
            return np.empty((len(self), len(columns)))
        mark = decimal_mark([cell for row in self._sample() for cell in row])
        doubtful = self._semicolons and mark is None
        if mark != "," and not doubtful:
            with suppress(ValueError):
                values: Floats = np.loadtxt(
                    self._rows, delimiter=self._separator, usecols=columns, comments=None, ndmin=2
                )
                if np.isfinite(values).all():
                    return values
        cells = [cell for column in columns for cell in self.texts(column)]
        mark = mark or decimal_mark(cells)
        values = to_floats(cells, mark)
        if doubtful and mark is None:
            values[["." in cell and could_be_thousands(cell) for cell in cells]] = np.nan
        values = values.reshape(len(columns), -1).T
        for row, position in np.argwhere(~np.isfinite(values)).tolist():
            cell = cells[position * len(self) + row]
            if not (blanks and _is_blank(cell)):
                raise self._no_number(row, columns[position], cell)
        return np.ascontiguousarray(values)

    def select(self, rows: Sequence[int]) -> Self:
        """A table of only these rows."""
        lines, cells = [self.lines[row] for row in rows], [self._rows[row] for row in rows]
        return replace(self, lines=lines, _rows=cells)

    def unpacked(self, column: int, names: Sequence[str]) -> Self:
        """This table with new columns, `names`, for the items of lists such as `[1, 2]`."""
        rows, separator = [], self._separator
        for row, cell in enumerate(self.texts(column)):
            values = [] if _is_blank(cell) else cell.strip("[]()").replace(",", " ").split()
            if values and len(values) != len(names):
                cause = f"{cell[:40]!r} is not a list of {len(names)} numbers."
                raise self.error(row, cause, f"Give a row for each [{', '.join(names)}].")
            rows.append(separator.join([self._rows[row], *(values or [""] * len(names))]))
        header = [*(self.header or ()), *names]
        return replace(self, header=header, width=len(header), _rows=rows)

    def error(self, row: int, cause: str, remedy: str) -> InputError:
        """An error that names the line of `row`."""
        return InputError(cause, remedy, path=self.path, line=self.lines[row])

    def _sample(self) -> list[list[str]]:
        return [self.cells(row) for row in range(0, len(self), len(self) // _SAMPLE + 1)]

    def _no_number(self, row: int, column: int, cell: str) -> InputError:
        name = (self.header and self.header[column]) or f"column {column + 1}"
        if could_be_thousands(cell):
            cause = f"{name} is {cell!r}, whose mark could be for decimals or for thousands."
            return self.error(row, cause, "Use one decimal mark, and no thousands mark.")
        cause = f"{name} is {cell[:40]!r}, not a number." if cell else f"{name} is empty."
        return self.error(row, cause, "Correct the row, or remove it.")


def read_table(path: PathLike) -> TextTable:
    """The table in a CSV, TSV or space-separated file, or in standard input for `-`."""
    return parse_table(read_bytes(path), path)


def parse_table(data: bytes, path: PathLike) -> TextTable:
    """The table in the content of a file. `path` is for error messages."""
    text = decode_text(data).rstrip("\x1a")
    if "\0" in text:
        raise InputError("it is not text.", "Save the table as CSV, in UTF-8.", path=path)
    rows = split_lines(text)
    separator = _separator(list(islice(filter(None, rows), _SAMPLE)))
    semicolons = separator == ";"
    lines: Sequence[int] = range(1, len(rows) + 1)
    if '"' in text:
        (rows, lines), separator = _unquoted(rows, separator, path), UNQUOTED
    elif separator == " ":
        rows = [" ".join(row.split()) for row in rows]
    filler = separator + " \t\xa0"
    kept = [i for i, row in enumerate(rows) if row.strip(filler)]
    title, first = _header_and_first_row([rows[i].split(separator) for i in kept[:_SAMPLE]])
    heading = None if title is None else rows[kept[title]]
    # A file that was made by joining several files repeats its header.
    kept = [i for i in kept[first:] if rows[i] != heading and not rows[i].startswith("# ")]
    rows, lines = [rows[i] for i in kept], [lines[i] for i in kept]
    if heading is None and len(rows) > 1 and _numbers_columns(rows[0].split(separator)):
        heading, rows, lines = rows[0], rows[1:], lines[1:]
    if heading is not None and _numbers_columns(cells := heading.split(separator)):
        has_index, heading = not cells[0].strip(), None
        rows = [row.partition(separator)[2] for row in rows] if has_index else rows
    header = None if heading is None else column_names(heading.removeprefix("# ").split(separator))
    widths = np.fromiter(map(str.count, rows, repeat(separator)), np.intp, len(rows)) + 1
    width = len(header) if header else int(np.bincount(widths, minlength=1).argmax())
    if width * len(rows) > _SAMPLE**2 + _MOST_PADDING * len(text):
        cause = f"most of its rows are far shorter than its {width:,} columns."
        raise InputError(cause, "Check that it is one table.", path=path)
    table = TextTable(path, header, width, lines, rows, separator, semicolons)
    for row in np.flatnonzero(widths != width).tolist():
        rows[row] = separator.join(_padded(table, row, rows[row].split(separator)))
    return table


def _numbers_columns(cells: list[str]) -> bool:
    """Whether a row is what pandas, Polars or R puts over unnamed columns, such as `0,1,2,3`."""
    names = [cell.strip() for cell in (cells if cells[0].strip() else cells[1:])]
    return len(names) > 1 and any(
        all(name == f"{prefix}{number}" for number, name in enumerate(names, first))
        for prefix, first in (("", 0), ("column_", 0), ("V", 1))
    )


def _separator(sample: list[str]) -> str:
    """The separator that finds the most numbers, or else the most cells."""
    # A list in brackets is one cell, whatever is between its numbers.
    sample = [re.sub(r"\[[^][]*+\]", "0", row[:_LONGEST].replace('"', "")) for row in sample]

    def found(separator: str) -> tuple[int, int]:
        cells = [cell for row in sample for cell in row.split(separator)]
        return sum(map(looks_numeric, cells)), len(cells)

    scores = {separator: found(separator) for separator in _SEPARATORS}
    spaces, _ = scores.pop(" ")
    best = max(scores, key=scores.__getitem__)
    # Spaces also occur around other separators and inside names, so they are the last resort.
    half_are_data = scores[best][0] >= _NUMBERS_IN_DATA * len(sample) // 2
    return best if half_are_data or scores[best][0] >= spaces else " "


def _unquoted(rows: list[str], separator: str, path: PathLike) -> tuple[list[str], list[int]]:
    """Each record without its quotes, and the line on which it starts."""
    padding = re.compile(rf'("(?:[^"]|"")*+")(?: +(?={re.escape(separator)}|$))?')
    tidy = ((padding.sub(r"\1", row) if '" ' in row else row) + "\n" for row in rows)
    reader = csv.reader(tidy, delimiter=separator, skipinitialspace=True, strict=True)
    records, lines = [], [1]
    try:
        for cells in reader:
            records.append(UNQUOTED.join(cells).replace("\n", " "))
            lines.append(reader.line_num + 1)
    except csv.Error:
        cause = "a quote is not closed where its cell ends."
        remedy = 'Close it, and write a quote inside a cell as "".'
        raise InputError(cause, remedy, path=path, line=lines[-1]) from None
    return records, lines


def _header_and_first_row(sample: list[list[str]]) -> tuple[int | None, int]:
    """The header's row, if there is one, and the first row of data."""
    numbers = [sum(map(looks_numeric, cells[:_WIDEST])) for cells in sample]
    enough = max(1, min(_NUMBERS_IN_DATA, max(numbers, default=0) - 1))
    data = (
        count >= enough or count == len(cells) > 1 or is_image(cells[0])
        for count, cells in zip(numbers, sample, strict=True)
    )
    first = next((i for i, is_data in enumerate(data) if is_data), len(sample))
    # Of the rows above the data, the header has the most distinct cells. A row of units repeats.
    # The first cell always counts, since pandas leaves it empty above its index.
    names = [
        1 + len(set(map(str.strip, rest)) - {"", cell.strip()}) for cell, *rest in sample[:first]
    ]
    needed = max(2, min(_NUMBERS_IN_DATA + 1, max(numbers, default=0)), *names)
    title = next((i for i in range(first) if names[i] == needed), None)
    return title, first if title is None else title + 1


def column_names(cells: Iterable[str]) -> list[str]:
    """A header's cells in the form of `TextTable.header`. A unit in brackets is left out."""
    return [re.sub(r"\([^()]*\)|\[[a-z]*\]|[\W_]", "", cell.lower()) for cell in cells]


def _padded(table: TextTable, row: int, cells: list[str]) -> list[str]:
    """`cells` at the table's width. Editors add and drop empty cells at the end of a row."""
    if any(cell.strip() for cell in cells[table.width :]):
        raise table.error(
            row,
            f"it has {len(cells)} cells, but the table has {counted(table.width, 'column')}.",
            "Put quotes around a cell that holds the separator, such as a decimal comma.",
        )
    return (cells + [""] * table.width)[: table.width]


def _is_blank(cell: str) -> bool:
    return cell.strip().lower() in _BLANKS
