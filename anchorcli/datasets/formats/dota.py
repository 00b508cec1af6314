"""DOTA: one text file per image. A row is four corners in pixels, a class and a difficult flag."""

import re

import numpy as np

from anchorcli.datasets.annotations import Annotations, indexed
from anchorcli.datasets.checks import with_units
from anchorcli.datasets.files import first_rows
from anchorcli.datasets.formats import Format, Request, label_file
from anchorcli.datasets.formats.label_files import read_rows

_HEADERS = ("imagesource:", "gsd:", "acquisition dates:")
# The flag may be missing. Tools that cut images into tiles set it to 2 for a cut object.
_ROW = re.compile(
    r"((?:[-+.\d][-+.,\deE]*+[ \t]++){8})"
    r"((?![-+.,\deE]++(?:\s|$)|nan\b|inf\b).+?)(?:(?<![ \t])[ \t]++(\d))?"
)


def recognizes(head: str) -> bool:
    """Whether a file that starts with `head` holds DOTA labels."""
    return any(line.startswith(_HEADERS) or _ROW.fullmatch(line) for line in first_rows(head))


def read(request: Request) -> Annotations:
    """The files. Each oriented box gives the upright box around it."""
    rows = read_rows(request, recognizes, ("#", *_HEADERS))
    corners, labels, difficult = [], [], []
    for row, match in enumerate(map(_ROW.fullmatch, rows.texts)):
        if match is None:
            raise rows.error(row, "it is not a DOTA row: eight numbers, a class and a flag.")
        corners.append(match[1])
        labels.append(match[2])
        difficult.append(match[3] not in ("0", None))
    points = rows.numbers(corners).reshape(-1, 4, 2)
    classes, label = indexed(labels)
    boxes = np.hstack([points.min(1), points.max(1)])
    found = with_units(rows.annotations("dota", request, boxes, label, classes), rows.error)
    request.notes.append("took the upright box around each oriented box.")
    return found.skip(difficult=request.to_skip(np.array(difficult, bool)))


FORMAT = Format((".txt",), recognizes, read, per_image=True, image_paths=label_file)
