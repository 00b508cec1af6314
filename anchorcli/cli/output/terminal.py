"""Drawing with Rich. It is slow to import, so this module is loaded only for a terminal."""

from collections.abc import Iterator
from contextlib import contextmanager

import rich.box
import rich.table
from rich.console import Console
from rich.text import Text

from anchorcli.base.results import Progress
from anchorcli.base.text import printable
from anchorcli.reports.description import Parts, Table, Verbatim, table_width


def show(parts: Parts) -> None:
    """Print tables and paragraphs, with a blank line around each table."""
    console, previous = Console(highlight=False), None
    for part in parts:
        if previous is not None and (isinstance(part, Table) or isinstance(previous, Table)):
            console.print()
        if isinstance(part, str):
            console.print(Text(printable(part)), soft_wrap=isinstance(part, Verbatim))
        else:
            if part.title:
                console.print(Text(printable(part.title), "bold"))
            console.print(_rich_table(part, console.width))
        previous = part


@contextmanager
def progress_bar(description: str) -> Iterator[Progress]:
    """A bar on standard error that disappears when the work is done."""
    import rich.progress

    console = Console(stderr=True)
    with rich.progress.Progress(console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def _rich_table(table: Table, width: int) -> rich.table.Table:
    result = rich.table.Table(
        box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True
    )
    columns = table.for_people()
    excess = table_width(columns) - width
    for heading, cells in columns:
        title = Text(printable(heading))
        if table.holds_words(cells):
            result.add_column(title, overflow="fold")
            continue
        # In a table that is too wide, headings wrap first and words next. No number is split.
        needed = max(map(len, ["", *heading.split(), *(cell.text for cell in cells)]))
        wanted = max(len(heading), needed)
        narrowed = max(wanted - max(excess, 0), needed)
        excess -= wanted - narrowed
        result.add_column(title, justify="right", overflow="fold", width=narrowed)
    for row in zip(*(cells for _, cells in columns), strict=True):
        result.add_row(*(Text(printable(cell.text), cell.style) for cell in row))
    if table.total:
        result.rows[-1].style = "bold"
    return result
