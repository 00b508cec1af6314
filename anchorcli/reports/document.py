"""A report to share, as sections that HTML and Markdown both lay out. It names no folder."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple, TypeAlias
from unicodedata import bidirectional

from anchorcli import __version__
from anchorcli.reports.description import Table, Verbatim
from anchorcli.reports.record import RunRecord

if TYPE_CHECKING:
    from anchorcli.analysis.coverage import Coverage
    from anchorcli.analysis.fitting.fit import Fit
    from anchorcli.drawing.charts.chart import Chart
    from anchorcli.reports.gallery import Gallery

SAMPLE_BOXES = 10_000
"""What only a report computes is from a sample of a large dataset. This many independent boxes
give a share to within one point."""
_RIGHT_TO_LEFT_WORDS = "[\u0590-\u08ff](?:[\u0590-\u08ff\u200c\u200d _-]*[\u0590-\u08ff])?"


class Charts(NamedTuple):
    """Charts, which are drawn only if the format can show them."""

    result: "Coverage | Mapping[str, Coverage] | Fit"
    caption: str

    def draw(self) -> Sequence["Chart"]:
        """A chart for each plot."""
        from anchorcli.drawing.charts.coverage import draw_apart

        return draw_apart(self.result)


class Examples(NamedTuple):
    """A gallery, which is cut from the images only if the format can show it."""

    collect: Callable[[], "Gallery"]


class Code(NamedTuple):
    """Lines to paste."""

    lines: Sequence[str]


Part: TypeAlias = Table | Charts | Examples | Code | str


class Section(NamedTuple):
    """A heading and what is under it."""

    title: str
    parts: Sequence[Part]

    def blocks(self) -> Iterator[Part]:
        """The parts, with each run of lines to paste as one."""
        for to_paste, run in groupby(self.parts, lambda part: isinstance(part, Verbatim)):
            parts = list(run)
            yield from [Code([*map(str, parts)])] if to_paste else parts


class Document(NamedTuple):
    """A whole report."""

    subject: str
    """What was done, to which dataset and with which detector."""
    verdict: str
    lead: Sequence[str]
    """The few sentences that a reader who stops there should have read."""
    glossary: str
    sections: Sequence[Section]
    records: dict[str, RunRecord]
    """What made each result, by its detector's name with the options."""
    detectors: dict[str, str]
    """The text of each detector's file, by a caption."""

    def made_with(self) -> list[tuple[str, str]]:
        """The facts that a reader needs to make the same report, each with a heading."""
        inputs = dict.fromkeys(fact for each in self.records.values() for fact in each.facts())
        detectors = (("Detector", title) for title in self.records)
        return [("Version", f"anchorcli {__version__}"), *inputs, *detectors]

    def notes(self) -> list[str]:
        """What was assumed or left out."""
        return list(dict.fromkeys(n for each in self.records.values() for n in each.public_notes()))

    def name_splitter(self) -> Callable[[str], list[str]]:
        """A function that splits text so that every other piece is a name to isolate.

        A name that runs from right to left would otherwise reorder the numbers beside it.
        """
        names = {name for each in self.records.values() for name in each.dataset.classes}
        turned = [name for name in names if {"R", "AL"} & set(map(bidirectional, name))]
        longest_first = map(re.escape, sorted(turned, key=len, reverse=True))
        return re.compile(f"({'|'.join([*longest_first, _RIGHT_TO_LEFT_WORDS])})").split


def split_code(text: str) -> Iterator[tuple[bool, str]]:
    """The pieces of a sentence, and whether each is an option, a `keyword` or a `command`."""
    for k, piece in enumerate(re.split(r"((?<!\S)(?:`[a-z][-a-z_ ]*`|--[a-z][-a-z]*)(?!`))", text)):
        yield (True, piece.strip("`")) if k % 2 else (False, piece)
