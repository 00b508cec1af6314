"""Cells of text as numbers, whichever marks they use for decimals and thousands."""

import math
import re
from collections.abc import Sequence

import numpy as np

from anchorcli.core.arrays import Floats

# Cells are joined by line breaks, so that one search covers them all.
_CERTAIN = r"(?m)^(?![-+]?[1-9]\d{{0,2}}[{0}]\d{{3}}$)[-+]?[\d{1}]*+[{0}]\d+(?:[eE][-+]?\d+)?$"
_DECIMAL_COMMA = re.compile(_CERTAIN.format(",", "."))
_DECIMAL_POINT = re.compile(_CERTAIN.format(".", ","))
_THOUSANDS = r"(?m)(?:(?<=^[1-9])|(?<=^[1-9]\d)|(?<=^[1-9]\d\d))[{0}](?=\d{{3}}(?!\d))"
_NUMBER = re.compile(r"\s*[-+\u2212]?(?:\d[\d.,'\xa0\u202f]*+|[.,]\d++)(?:[eE][-+]?\d+)?\s*")


def looks_numeric(cell: str) -> bool:
    """Whether `cell` is a number in any locale."""
    return _NUMBER.fullmatch(cell) is not None


def to_floats(cells: Sequence[str]) -> Floats:
    """`cells` as float64, with NaN for each that is not a number.

    One decimal mark holds for them all. A lone `1,234` could be either, so it is no number.
    """
    text = "\n".join(cells).replace("\u2212", "-")
    text = _ungrouped(text, " '\xa0\u202f")
    if "," in text:
        comma, point = _DECIMAL_COMMA.search(text), _DECIMAL_POINT.search(text)
        if comma and not point:
            text = _ungrouped(text, ".").replace(",", ".")
        elif point and not comma:
            text = _ungrouped(text, ",")
    words = text.split("\n") if cells else []
    try:
        return np.array(words, np.float64)
    except ValueError:
        return np.fromiter(map(_float, words), np.float64, len(words))


def _ungrouped(text: str, marks: str) -> str:
    """`text` without the one thousands mark that a coordinate can have."""
    return re.sub(_THOUSANDS.format(marks), "", text) if any(m in text for m in marks) else text


def _float(word: str) -> float:
    try:
        return float(word) if word else math.nan
    except ValueError:
        return math.nan
