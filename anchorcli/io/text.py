"""Text as people save it: its line endings, and numbers in any locale."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from anchorcli.base.arrays import Floats

_NUMBER = re.compile(r"\s*[-+\u2212]?(?:\d[\d.,'\xa0\u202f]*+|[.,]\d++)(?:[eE][-+]?\d+)?\s*")
_OTHER_MARK = {".": ",", ",": "."}

# These patterns search many cells at once, one per line. Coordinates rarely reach 100,000, so a
# thousands mark is only recognized with one or two digits before it and three after it.
_GROUPED = r"(?m)^(-?[1-9]\d?)[{0}](\d{{3}})(?=$|[.,])"
_DECIMAL = r"(?m)^(?!-?[1-9]\d?[{0}]\d{{3}}$)[-+]?[\d{1}]*+[{0}]\d+(?:[eE][-+]?\d+)?$"


def split_lines(text: str) -> list[str]:
    """The lines of `text` as an editor numbers them. `str.splitlines` also breaks at form feeds."""
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    return text.split("\n")


def looks_numeric(cell: str) -> bool:
    """Whether `cell` is a number in any locale."""
    return _NUMBER.fullmatch(cell) is not None


def decimal_mark(cells: Sequence[str]) -> str | None:
    """The decimal mark, if the cells use only one. A cell such as `1,234` proves nothing."""
    text = _joined(cells)
    marks = [m for m in ".," if m in text and re.search(_DECIMAL.format(m, _OTHER_MARK[m]), text)]
    return marks[0] if len(marks) == 1 else None


def could_be_thousands(cell: str) -> bool:
    """Whether `cell` is like `1,234` or `1.234`, where the mark could group thousands."""
    return re.fullmatch(_GROUPED.format(".,"), cell) is not None


def to_floats(cells: Sequence[str], mark: str | None = None) -> Floats:
    """`cells` as float64, with NaN for each that is not a number.

    `mark` is the decimal mark, if it is known. Without it, a cell with a comma is a number only
    if the other cells show what the comma means.
    """
    if mark != ",":
        with suppress(ValueError):
            return np.fromiter(map(float, cells), np.float64, len(cells))
    mark = mark or decimal_mark(cells)
    grouping = " '\xa0\u202f" + _OTHER_MARK.get(mark or "", "")
    text = re.sub(_GROUPED.format(grouping), r"\1\2", _joined(cells))
    words = (text.replace(",", ".") if mark == "," else text).split("\n")
    return np.fromiter(map(_float, words), np.float64, len(cells))


def _joined(cells: Sequence[str]) -> str:
    return "\n".join([cell.strip().replace("\n", " ") for cell in cells]).replace("\u2212", "-")


def _float(word: str) -> float:
    try:
        return float(word) if word else math.nan
    except ValueError:
        return math.nan
