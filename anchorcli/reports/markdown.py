"""A report as Markdown for a pull request, where images cannot be embedded: bars are text."""

import re
from collections.abc import Iterator, Sequence

from anchorcli.base.text import printable
from anchorcli.reports.description import Styled, Table
from anchorcli.reports.document import Code, Document, split_code

_BAR = 10
# Besides Markdown's own syntax, GitHub acts on math, emoji, addresses and references to issues.
_SPECIAL = re.compile(r"(?i)[\\`*_\[\]|~$#]|:(?=\S)|(?<=www)\.")
_LIST_MARK = re.compile(r"^(\d*)([-+.)])(?=\s|-*$)")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def to_markdown(document: Document) -> str:
    """The whole text."""
    return "\n\n".join(_blocks(document)) + "\n"


def _blocks(document: Document) -> Iterator[str]:
    yield f"## {_text(document.subject)}"
    yield f"**{_text(document.verdict).strip()}**"
    yield from map(_prose, document.lead)
    if document.glossary:
        yield f"> {_text(document.glossary)}"
    for section in document.sections:
        blocks = []
        for part in section.blocks():
            if isinstance(part, Table):
                blocks += [f"**{_text(part.title)}**"] if part.title else []
                blocks.append("\n".join(_table(part)))
            elif isinstance(part, Code):
                blocks.append(_fenced(part.lines))
            elif isinstance(part, str):
                blocks.append(_prose(part))
        if blocks:
            yield from (f"### {_text(section.title)}", *blocks)
    yield "### Made with"
    yield "\n".join(f"- {key}: {_text(value)}" for key, value in document.origin.items())
    for caption, text in document.detectors.items():
        yield f"<details><summary>{printable(caption).translate(_ENTITIES)}</summary>"
        yield from (_fenced(text.splitlines(), "toml"), "</details>")


def _text(text: str) -> str:
    escaped = _SPECIAL.sub(r"\\\g<0>", printable(text)).translate(_ENTITIES)
    # An invisible word joiner keeps a name such as @car from notifying anybody.
    return escaped.replace("@", "@&#8288;")


def _prose(text: str) -> str:
    pieces = (f"`{piece}`" if is_code else _text(piece) for is_code, piece in split_code(text))
    return _LIST_MARK.sub(r"\1\\\2", "".join(pieces).strip())


def _table(table: Table) -> Iterator[str]:
    columns = table.for_people()
    yield _row([_text(heading) for heading, _ in columns])
    yield _row([":--" if table.holds_words(c) or c[0].bar else "--:" for _, c in columns])
    for row in zip(*(cells for _, cells in columns), strict=True):
        yield _row([_cell(cell) for cell in row])


def _cell(cell: Styled) -> str:
    if not cell.bar:
        return _text(cell.text)
    filled = round(cell.value * _BAR)
    bar = "\u2588" * filled + "\u2591" * (_BAR - filled)
    return f"`{bar}`&nbsp;{_text(cell.text)}"


def _row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _fenced(lines: Sequence[str], language: str = "") -> str:
    text = "\n".join(map(printable, lines))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"
