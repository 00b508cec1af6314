"""Cells of text as numbers, whichever marks they use for decimals and thousands."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from anchorcli.base.arrays import Floats

_NUMBER = re.compile(r"\s*[-+\u2212]?(?:\d[\d.,'\xa0\u202f]*+|[.,]\d++)(?:[eE][-+]?\d+)?\s*")
_OTHER_MARK = {".": ",", ",": "."}

# These search many cells at once, one on each line. No side of an image reaches 100,000, so
# a mark that groups thousands has one or two digits before it and three after.
_GROUPED = r"(?m)^(-?[1-9]\d?)[{0}](\d{{3}})(?=$|[.,])"
_DECIMAL = r"(?m)^(?!-?[1-9]\d?[{0}]\d{{3}}$)[-+]?[\d{1}]*+[{0}]\d+(?:[eE][-+]?\d+)?$"


def looks_numeric(cell: str) -> bool:
    """Whether `cell` is a number in any locale."""
    return _NUMBER.fullmatch(cell) is not None


def decimal_mark(cells: Sequence[str]) -> str | None:
    """The point or the comma, if one alone is used for decimals. `1,234` is no proof."""
    text = _joined(cells)
    marks = [m for m in ".," if m in text and re.search(_DECIMAL.format(m, _OTHER_MARK[m]), text)]
    return marks[0] if len(marks) == 1 else None


def could_be_thousands(cell: str) -> bool:
    """Whether `cell` is like `1,234` or `1.234`, which only other cells can tell from a decimal."""
    return re.fullmatch(_GROUPED.format(".,"), cell) is not None


def to_floats(cells: Sequence[str], mark: str | None = None) -> Floats:
    """`cells` as float64, with NaN for each that is not a number.

    `mark` is the decimal mark, where it is known. Otherwise a comma counts only if the cells
    prove what it is.
    """
    if mark != ",":
        with suppress(ValueError):
            return np.array(cells, np.float64)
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
