"""Printing: tables for a terminal, tab-separated values for a pipe, JSON on request."""

import json
import re
import shutil
import sys
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import msgspec

from anchorcli.base.results import Progress, unreported
from anchorcli.base.text import inert_cell, printable, short_number


class Styled(NamedTuple):
    """A value that a terminal shows as `text`, in a Rich `style`, and a pipe as it is."""

    value: str | int | float | None
    text: str
    style: str = ""


class Verbatim(str):
    """A line for the user to paste, which a terminal must not break."""


Cell: TypeAlias = str | int | float | Styled | None


@dataclass(frozen=True)
class Table:
    """Rows under snake_case headers. Only a terminal shows `title` and the `total` row."""

    headers: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    title: str = ""
    total: Sequence[Cell] | None = None

    @property
    def records(self) -> list[dict[str, str | int | float | None]]:
        """Each row's plain values by header, for JSON."""
        return [dict(zip(self.headers, map(plain_value, row), strict=True)) for row in self.rows]


def share(part: float, whole: float = 1) -> Styled:
    """`part / whole`: a percentage in a terminal and a fraction in a pipe."""
    return Styled(part / whole, f"{part / whole:.1%}") if whole else Styled(None, "")


def report(
    data: object, table: Table, *, as_json: bool, screen: Sequence[Table | str] | None = None
) -> None:
    """Print a result: `data` as JSON, `table` in a pipe, and `screen` or `table` in a terminal."""
    if as_json:
        print_json(data)
    elif sys.stdout.isatty():
        from anchorcli.cli.output.terminal import show

        show([table] if screen is None else screen)
    else:
        lines = [table.headers, *([_plain(cell) for cell in row] for row in table.rows)]
        sys.stdout.write("".join("\t".join(line) + "\n" for line in lines))


def print_json(data: object) -> None:
    """Print dicts, sequences, dataclasses, paths and NumPy values as JSON; NaN becomes null."""
    plain = msgspec.json.decode(msgspec.json.encode(data, enc_hook=_builtin))
    # Escaping all but ASCII keeps terminal controls in users' text from reaching the screen.
    print(json.dumps(plain, indent=2 if sys.stdout.isatty() else None))


def note(message: str) -> None:
    """Say what was skipped, inferred or assumed, on standard error."""
    say(f"note: {message}")


def say(message: str) -> None:
    """Print a line on standard error. A terminal gets it broken between words."""
    message = printable(message)
    if sys.stderr.isatty():
        # A `command` stays on one line, where it can be copied.
        glued = re.sub("`.*?`", lambda command: command[0].replace(" ", "\0"), message)
        width = shutil.get_terminal_size().columns
        message = textwrap.fill(glued, width, break_long_words=False, break_on_hyphens=False)
    print(message.replace("\0", " "), file=sys.stderr)


@contextmanager
def progress(description: str) -> Iterator[Progress]:
    """A callback that draws a bar on standard error if that is a terminal."""
    if sys.stderr.isatty():
        from anchorcli.cli.output.terminal import progress_bar

        with progress_bar(description) as advance:
            yield advance
    else:
        yield unreported


def plain_value(cell: Cell) -> str | int | float | None:
    """A cell without its styling."""
    return cell.value if isinstance(cell, Styled) else cell


def _plain(cell: Cell) -> str:
    value = plain_value(cell)
    if isinstance(value, str):
        return inert_cell(value)
    if value is None or value != value:
        return ""
    return short_number(value, 6)


def _builtin(value: Any) -> object:
    return value.tolist() if hasattr(value, "tolist") else str(value)
