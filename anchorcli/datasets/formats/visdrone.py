"""VisDrone: one text file per image.

A row is left, top, width, height, score, category, truncation, occlusion.
"""

import re

import numpy as np

from anchorcli.base.boxes import bounded, to_xyxy
from anchorcli.datasets.annotations import Annotations
from anchorcli.datasets.files import first_rows
from anchorcli.datasets.formats import Format, Request, label_file
from anchorcli.datasets.formats.label_files import Rows, read_rows

_CLASSES = (
    *("pedestrian", "people", "bicycle", "car", "van", "truck", "tricycle", "awning-tricycle"),
    *("bus", "motor", "others"),
)
"""Categories 1 to 11. Category 0 is a region to ignore."""
# Either whole numbers, or the same written as floats, as numpy.savetxt does.
_ROW = re.compile(
    r"(?:-?\d++(?:\.\d++)?+(?:e[-+]\d\d)?+,){4}[01](?:\.0++)?+(?:e\+00)?+"
    r"(?:,-?\d++(?:\.\d++)?+(?:e\+0[01])?+){3}",
    re.ASCII,
)
_SEPARATORS = str.maketrans(";\t", ",,", '" ')


def recognizes(head: str) -> bool:
    """Whether a file that starts with `head` holds VisDrone's detection labels."""
    lines = map(_tidy, first_rows(head))
    # A YOLO row with a keypoint has eight numbers too, but its size is a fraction.
    return any(
        _ROW.fullmatch(line) and max(map(float, line.split(",")[2:4])) >= 1 for line in lines
    )


def read(request: Request) -> Annotations:
    """The files. A row with a score of 0 is counted as ignored."""
    rows = read_rows(request, recognizes, ("# ", ",,,,,,,"))
    texts = [
        text if _ROW.fullmatch(text) else _tidied(rows, i) for i, text in enumerate(rows.texts)
    ]
    values = np.loadtxt(texts, delimiter=",", ndmin=2) if texts else np.empty((0, 8))
    if len(wrong := np.flatnonzero(~np.isin(values[:, 5], range(len(_CLASSES) + 1)))):
        raise rows.error(wrong[0], f"it is not a VisDrone row: categories end at {len(_CLASSES)}.")
    score, category = values[:, 4], values[:, 5]
    boxes, label = to_xyxy(bounded(values[:, :4]), "xywh"), category.astype(np.intp) - 1
    found = rows.annotations("visdrone", request, boxes, label, _CLASSES)
    return found.skip(ignored=(score == 0) | (category == 0))


def _tidy(line: str) -> str:
    return line.translate(_SEPARATORS).rstrip(",")


def _tidied(rows: Rows, row: int) -> str:
    if not _ROW.fullmatch(text := _tidy(rows.texts[row])):
        cause = "it is not a VisDrone row: a box, a score of 0 or 1, a category and two flags."
        raise rows.error(row, cause)
    return text


FORMAT = Format((".txt",), recognizes, read, per_image=True, image_paths=label_file)
