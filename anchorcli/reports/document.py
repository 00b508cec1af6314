"""A report to share, as sections that HTML and Markdown both lay out. It names no absolute path."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import PureWindowsPath
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from anchorcli import __version__
from anchorcli.base.text import counted
from anchorcli.datasets.dataset import Dataset
from anchorcli.datasets.files import LABEL_FOLDERS, folders_above, path_parts
from anchorcli.datasets.formats import TITLES
from anchorcli.reports.description import Table, Verbatim

if TYPE_CHECKING:
    from anchorcli.drawing.charts.chart import Chart
    from anchorcli.reports.gallery import Gallery

_SAMPLE_BOXES = 5_000


class Charts(NamedTuple):
    """Charts, which are drawn only if the format can show them."""

    draw: Callable[[], Sequence["Chart"]]
    caption: str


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
    origin: dict[str, str]
    """What made the report."""
    detectors: dict[str, str]
    """The text of each detector's file, by a caption."""


def split_code(text: str) -> Iterator[tuple[bool, str]]:
    """The pieces of a sentence, and whether each is an option, a `keyword` or a `command`."""
    for k, piece in enumerate(re.split(r"((?<!\S)(?:`[a-z][-a-z_ ]*`|--[a-z][-a-z]*)(?!`))", text)):
        yield (True, piece.strip("`")) if k % 2 else (False, piece)


def origin(dataset: Dataset, detectors: Iterable[str]) -> dict[str, str]:
    """The facts that a reader needs to make the same report."""
    counts = (dataset.names, "image"), (dataset.boxes, "box"), (dataset.classes, "class")
    facts = [TITLES.get(dataset.format, dataset.format), *(counted(len(a), b) for a, b in counts)]
    skipped = ", ".join(f"{number:,} {cause}" for cause, number in dataset.skipped.items())
    return {
        "Version": f"anchorcli {__version__}",
        "Dataset": f"{dataset_name(dataset)} ({', '.join(facts)})",
        **({"Boxes left out": skipped} if skipped else {}),
        "Detector": ", ".join(detectors),
    }


def sample_of(dataset: Dataset) -> Dataset:
    """`dataset`, or some of its images if it is large, for what only a report computes."""
    step = len(dataset.boxes) // _SAMPLE_BOXES
    if step < 2:
        return dataset
    keep, labeled = np.zeros(len(dataset.names), bool), np.flatnonzero(np.bincount(dataset.image))
    keep[np.random.default_rng(0).permutation(labeled)[::step]] = True
    return dataset.subset(keep)


def dataset_name(dataset: Dataset) -> str:
    """The dataset's file, or its folder, with any folders below that tell its split."""
    if not dataset.sources:
        return "a dataset in memory"
    paths = set(dataset.sources)
    if len(paths) > 1:
        paths = set(map(os.path.dirname, paths))
    shared = os.path.commonpath(list(map(os.path.abspath, paths)))
    if not os.path.isdir(shared) or shared == os.path.dirname(shared):
        return os.path.basename(shared) or "several folders"
    *_, top = folders_above(shared)
    root, *below = path_parts(os.path.relpath(shared, os.path.dirname(top)))
    return "/".join([root, *(name for name in below if name.lower() not in LABEL_FOLDERS)])


def public_names(names: Sequence[str]) -> list[str]:
    """`names`, with each path that leads out of the current folder cut to what sets it apart."""

    def cut(name: str, depth: int) -> str:
        leads_out = PureWindowsPath(name).anchor or name.startswith(("..", "~")) or "://" in name
        return "/".join(path_parts(name)[-depth:]) if leads_out else name

    attempts = ([cut(name, depth) for name in names] for depth in range(1, 4))
    numbered = [f"{cut(name, 1)} ({k})" for k, name in enumerate(names, 1)]
    return next((short for short in attempts if len(set(short)) == len(set(names))), numbered)
