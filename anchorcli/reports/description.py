"""How a command describes its result, whatever form it is then printed in.

Costly rows, records and paragraphs are given as generators or functions, so that only the form that
is printed is built. A description is therefore used once.
"""

from collections.abc import Iterable, Iterator, Sequence
from enum import Flag, auto
from itertools import islice
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias

from anchorcli.base.shapes import Shape
from anchorcli.base.text import counted, percent, short_number


class Medium(Flag):
    """The forms that a result takes. `SCREEN` is any form for people."""

    SCREEN = auto()
    PIPE = auto()
    JSON = auto()
    TABLES = SCREEN | PIPE
    PROGRAMS = PIPE | JSON
    ALL = SCREEN | PIPE | JSON


class Styled(NamedTuple):
    """A `value` for programs, and the `text` that people see, in a color or another `style`."""

    value: Any
    text: str
    style: str = ""
    bar: bool = False
    """The value is a share, which a page also draws as a bar."""


class Verbatim(str):
    """A line for the user to paste, which must not be wrapped."""


class JoinedNumbers(str):
    """Several numbers in one cell. It holds no user's text, so a pipe gets it as it is."""


class Column(NamedTuple):
    """A column of a table. Its `key` is the pipe's header and the key in JSON."""

    key: str
    forms: Medium = Medium.ALL
    heading: str | None = None
    """What people see in place of the key."""
    decimals: int | None = None
    """The fixed number of decimals that people see."""
    parts: Sequence[str] = ()
    """For a value that is a list in JSON: the columns that a table spreads it over."""


Columns: TypeAlias = Sequence[Column | str]

CORNERS = ("x1", "y1", "x2", "y2")


class Table:
    """Rows of values. Only people see the `title` and the `total` row, and at most `limit` rows.

    Inside a report's `data`, a table stands for a list with one JSON object per row.
    """

    def __init__(
        self,
        columns: Columns,
        rows: Iterable[Sequence[Any]],
        title: str = "",
        total: Sequence[Any] | None = None,
        limit: int | None = None,
    ) -> None:
        self.columns = [Column(c) if isinstance(c, str) else c for c in columns]
        self.rows, self.title, self.total, self.limit = rows, title, total, limit

    def records(self) -> list[dict[str, Any]]:
        """The rows for JSON."""
        keys = [(k, column.key) for k, column in self._columns(Medium.JSON)]
        return [{key: _value(row[k]) for k, key in keys} for row in self.rows]

    def values(self) -> Iterator[Sequence[Any]]:
        """The header and the rows for a pipe."""
        columns = self._columns(Medium.PIPE)
        yield [key for _, column in columns for key in column.parts or [column.key]]
        for row in self.rows:
            yield [_value(cell) for k, column in columns for cell in _spread(row[k], column)]

    def for_people(self) -> list[tuple[str, list[Styled]]]:
        """Each column's heading and cells, with the total last. Empty columns are left out."""
        rows = [*islice(self.rows, self.limit), *([self.total] if self.total else [])]
        shown = []
        for k, column in self._columns(Medium.SCREEN):
            heading = column.key.replace("_", " ") if column.heading is None else column.heading
            for part, name in enumerate(column.parts or [heading]):
                cells = [_spread(row[k], column)[part] for row in rows]
                if not rows or any(cell is not None for cell in cells):
                    shown.append((name, [_styled(cell, column.decimals) for cell in cells]))
        return shown

    def left_out(self, count: int, noun: str) -> Iterator[str]:
        """A sentence on the rows past the limit, if there are that many among `count`."""
        if self.limit and count > self.limit:
            rest = counted(count - self.limit, f"more {noun}")
            yield f"And {rest}. A pipe or --json gets them all."

    def holds_words(self, cells: Sequence[Styled]) -> bool:
        """Whether a column of `for_people` is aligned left, as words are."""
        body = cells[:-1] if self.total else cells
        return any(isinstance(cell.value, str | tuple | bool) for cell in body)

    def _columns(self, form: Medium) -> list[tuple[int, Column]]:
        return [(k, column) for k, column in enumerate(self.columns) if form in column.forms]


Parts: TypeAlias = Iterable[Table | str]


class Report(NamedTuple):
    """A command's result."""

    data: object
    """Everything, for JSON: dicts, iterables, tables, dataclasses, paths and NumPy values.

    A function stands for what it returns.
    """
    body: Table | str
    """What a pipe gets: one table, or one line."""
    screen: Parts | None = None
    """The tables and paragraphs for people, if there is more to say than `body`."""
    advice: Iterable[str] = ()
    """The sentences of `screen` that must not be missed. Other forms give them as notes."""


def table_width(columns: Sequence[tuple[str, Sequence[Styled]]]) -> int:
    """The characters in a line of a table `for_people`, with two between its columns."""
    texts = ([heading, *(cell.text for cell in cells)] for heading, cells in columns)
    return sum(max(map(len, column)) + 2 for column in texts) - 2


def share(part: float, whole: float = 1, *, bar: bool = False) -> Styled:
    """`part / whole`, which is a percentage for people and a fraction for programs."""
    return Styled(part / whole, percent(part / whole), bar=bar) if whole else Styled(None, "")


def cell_text(value: Any, decimals: int) -> str:
    """A value as text, with a number rounded to `decimals` at most. None and NaN are empty."""
    if isinstance(value, str | Shape):
        return str(value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if value is None or value != value:
        return ""
    return short_number(value, decimals)


def _value(cell: Any) -> Any:
    return cell.value if isinstance(cell, Styled) else cell


def _spread(cell: Any, column: Column) -> Sequence[Any]:
    if not column.parts:
        return [cell]
    return [None] * len(column.parts) if cell is None else list(cell)


def _styled(cell: Any, decimals: int | None) -> Styled:
    if isinstance(cell, Styled):
        return cell
    if isinstance(cell, Integral) and not isinstance(cell, bool):
        return Styled(cell, f"{cell:,}")
    if isinstance(cell, float) and decimals is not None:
        return Styled(cell, f"{cell:z,.{decimals}f}")
    return Styled(cell, cell_text(cell, 3))
