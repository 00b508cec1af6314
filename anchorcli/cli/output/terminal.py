"""What only a terminal gets. Rich is slow to import, so a pipe never loads this module."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from numbers import Integral

import rich.box
import rich.table
from rich.console import Console
from rich.text import Text

from anchorcli.base.results import Progress
from anchorcli.base.text import printable, short_number
from anchorcli.cli.output.printing import Cell, Styled, Table, Verbatim, plain_value


def show(parts: Sequence[Table | str]) -> None:
    """Print tables and lines of text, with a blank line around each table."""
    console = Console(highlight=False)
    for position, part in enumerate(parts):
        if position and (isinstance(part, Table) or isinstance(parts[position - 1], Table)):
            console.print()
        if isinstance(part, str):
            console.print(Text(printable(part)), soft_wrap=isinstance(part, Verbatim))
            continue
        if part.title:
            console.print(Text(printable(part.title), "bold"))
        console.print(_rich_table(part))


@contextmanager
def progress_bar(description: str) -> Iterator[Progress]:
    """A bar on standard error that leaves no trace."""
    import rich.progress

    console = Console(stderr=True)
    with rich.progress.Progress(console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def _rich_table(table: Table) -> rich.table.Table:
    result = rich.table.Table(
        box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True
    )
    rows = [*table.rows, *([table.total] if table.total else [])]
    # A pipe always gets the same columns; a reader is spared the empty ones.
    shown = [
        k for k in range(len(table.headers)) if not rows or any(r[k] is not None for r in rows)
    ]
    for k in shown:
        words = any(isinstance(plain_value(row[k]), str) for row in table.rows)
        result.add_column(
            Text(printable(table.headers[k].replace("_", " "))),
            justify="left" if words else "right",
            overflow="fold",
        )
    for row in rows:
        result.add_row(*(_text(row[k]) for k in shown), style="bold" if row is table.total else "")
    return result


def _text(cell: Cell) -> Text:
    if isinstance(cell, Styled):
        return Text(printable(cell.text), cell.style)
    if isinstance(cell, str):
        return Text(printable(cell))
    if cell is None or cell != cell:
        return Text()
    return Text(f"{cell:,}" if isinstance(cell, Integral) else short_number(cell))
