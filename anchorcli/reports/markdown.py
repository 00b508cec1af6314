"""A report as Markdown for a pull request, where images cannot be embedded: bars are text."""

import re
from collections.abc import Iterator, Sequence

from anchorcli.base.files import SIGNATURE
from anchorcli.base.text import printable
from anchorcli.reports.description import Styled, Table
from anchorcli.reports.document import Code, Document, Section, split_code

_BAR = 10
# Besides Markdown's own syntax, GitHub acts on math, emoji, addresses and references to issues.
_SPECIAL = re.compile(r"(?i)[\\`*_\[\]|~$#]|:(?=\S)|(?<=www)\.")
_LIST_MARK = re.compile(r"^(\d*)([-+.)])(?=\s|-*$)")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def to_markdown(document: Document) -> str:
    """The whole text."""
    return "\n\n".join(_Writer(document).blocks()) + f"\n\n<!-- {SIGNATURE} -->\n"


class _Writer:
    def __init__(self, document: Document) -> None:
        self.document, self.split_names = document, document.name_splitter()

    def blocks(self) -> Iterator[str]:
        document = self.document
        yield f"## {self.text(document.subject)}"
        yield f"**{self.text(document.verdict).strip()}**"
        yield from map(self.prose, document.lead)
        if document.glossary:
            yield f"> {self.text(document.glossary)}"
        for section in document.sections:
            if blocks := list(self.section(section)):
                yield from (f"### {self.text(section.title)}", *blocks)
        yield "### Made with"
        yield "\n".join(f"- {key}: {self.text(value)}" for key, value in document.made_with())
        if notes := document.notes():
            yield from ("### Notes", "\n".join(f"- {self.prose(note)}" for note in notes))
        for caption, text in document.detectors.items():
            yield f"<details><summary>{printable(caption).translate(_ENTITIES)}</summary>"
            yield from (_fenced(text.splitlines(), "toml"), "</details>")

    def section(self, section: Section) -> Iterator[str]:
        for part in section.blocks():
            if isinstance(part, Table):
                yield from [f"**{self.text(part.title)}**"] if part.title else []
                yield "\n".join(self.table(part))
            elif isinstance(part, Code):
                yield _fenced(part.lines)
            elif isinstance(part, str):
                yield self.prose(part)

    def text(self, text: str) -> str:
        pieces = map(_escaped, self.split_names(text))
        return "".join(f"\u2068{piece}\u2069" if k % 2 else piece for k, piece in enumerate(pieces))

    def prose(self, text: str) -> str:
        pieces = (f"`{each}`" if is_code else self.text(each) for is_code, each in split_code(text))
        return _LIST_MARK.sub(r"\1\\\2", "".join(pieces).strip())

    def table(self, table: Table) -> Iterator[str]:
        columns = table.for_people()
        yield _row([self.text(heading) for heading, _ in columns])
        yield _row([":--" if table.holds_words(c) or c[0].bar else "--:" for _, c in columns])
        for row in zip(*(cells for _, cells in columns), strict=True):
            yield _row([_bar(cell) + self.text(cell.text) for cell in row])


def _escaped(text: str) -> str:
    escaped = _SPECIAL.sub(r"\\\g<0>", printable(text)).translate(_ENTITIES)
    # An invisible word joiner keeps a name such as @car from notifying anybody.
    return escaped.replace("@", "@&#8288;")


def _bar(cell: Styled) -> str:
    if not cell.bar:
        return ""
    bar = ("\u2588" * round(cell.value * _BAR)).ljust(_BAR, "\u2591")
    return f"`{bar}`&nbsp;"


def _row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _fenced(lines: Sequence[str], language: str = "") -> str:
    text = "\n".join(map(printable, lines))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"
