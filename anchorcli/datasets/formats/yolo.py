"""YOLO labels: one text file per image. A row is a class, then fractions of the image."""

import re
from collections.abc import Sequence

import numpy as np

from anchorcli.base.arrays import Bools, Floats, Ints
from anchorcli.base.boxes import to_xyxy
from anchorcli.base.text import counted
from anchorcli.datasets.annotations import MAX_FRACTION, Annotations, indexed
from anchorcli.datasets.formats.interface import Format, Request
from anchorcli.datasets.formats.text_rows import Rows, read_rows
from anchorcli.datasets.formats.yolo_layout import Layout, find_layout

_ROW = re.compile(r"\d++(?:\.0*+)?(?:[ \t]++[-+]?[\d.][-+.,\deE]*+){4}|\d++(?:, ?[01]?\.\d++){4}")
_OTHER_KINDS = {
    "a DOTA label file": r"(?:[-\d.]++ ){8}[A-Za-z]{2}[-\w]*+ \d\s*$",
    "a Keras YOLO list": r"\S++ \d++(?:,\d++){4}(?:\s|$)",
}
_BOX, _SCORED_BOX, _ORIENTED = 5, 6, 9
"""How many numbers a row of each kind has."""


def recognizes(head: str) -> bool:
    """Whether a file that starts with `head` holds YOLO labels."""
    return any(_ROW.match(line.strip()) for line in head.splitlines()[:5]) and not other_kind(head)


def other_kind(head: str) -> str | None:
    """What a text file is, if it is a kind that people take for YOLO."""
    lines, kinds = head.splitlines()[:5], _OTHER_KINDS.items()
    return next((kind for kind, row in kinds if any(re.match(row, line) for line in lines)), None)


def read(request: Request) -> Annotations:
    """The split's label files. A polygon or an oriented box gives the upright box around it."""
    layout = find_layout(request)
    rows = read_rows(request, layout.files)
    texts = [_spaced(text) if "," in text else text for text in rows.texts]
    widths = np.fromiter(map(len, map(str.split, texts)), np.intp, len(texts))
    numbers = rows.numbers(texts)
    starts = np.cumsum(widths) - widths
    boxes, notes = _boxes(rows, numbers, starts, widths, layout)
    classes, label, class_notes = _classes(rows, numbers[starts], layout)
    return Annotations(
        "yolo",
        request.relative(rows.files),
        np.zeros((len(rows.files), 2), np.intp),
        boxes,
        rows.file,
        label,
        classes,
        normalized=True,
        notes=(*layout.notes, *notes, *class_notes),
        sources=rows.files,
    )


def _spaced(text: str) -> str:
    """`text` with commas that cannot be decimal marks turned into spaces."""
    return text.replace(",", " ") if re.search(r",[-\s]*\d*\.", text) else text


def _boxes(
    rows: Rows, numbers: Floats, starts: Ints, widths: Ints, layout: Layout
) -> tuple[Floats, list[str]]:
    """(R, 4) xyxy fractions. Row r is `widths[r]` of `numbers`, from `starts[r]`."""
    if (short := widths < _BOX).any():
        row = int(short.argmax())
        cause = f"it has {counted(int(widths[row]), 'number')}, but a box takes 5."
        raise rows.error(row, cause, "Give the class, center x, center y, width and height.")
    first = numbers[starts[:, None] + np.arange(1, _BOX)].clip(-1e30, 1e30)
    boxes, notes = to_xyxy(first, "cxcywh"), []
    outlined = widths > _SCORED_BOX
    if outlined.any() and _has_keypoints(rows, numbers, starts, widths, layout):
        outlined[:] = False
        if not (layout.config and layout.config.keypoints):
            notes.append("read each row as a box and its keypoints.")
    if outlined.any():
        _check_pairs(rows, widths)
        boxes[outlined] = _enclosing(numbers, starts[outlined], widths[outlined])
        notes.append(f"took the box around each of {counted(int(outlined.sum()), 'polygon')}.")
    if scored := int((widths == _SCORED_BOX).sum()):
        notes.append(f"the sixth number of {counted(scored, 'row')}, a score or track, is unused.")
    _check_fractions(rows, np.where(outlined[:, None], boxes, first), outlined)
    return boxes, notes


def _has_keypoints(rows: Rows, numbers: Floats, starts: Ints, widths: Ints, layout: Layout) -> bool:
    """Whether the long rows are a box and keypoints, which can look like a polygon."""
    if layout.config and layout.config.keypoints:
        return True
    long = np.flatnonzero(widths > _SCORED_BOX)
    width = int(widths[long[0]])
    if (widths[long] != width).any():
        return False
    if (width - _BOX) % 3 == 0:
        visibility = numbers[starts[long, None] + np.arange(_BOX + 2, width, 3)]
        if np.isin(visibility, (0, 1, 2)).all() and (width % 2 == 0 or (visibility == 2).any()):
            return True
    if (
        len(long) == len(widths) >= 10
        and width not in (_ORIENTED, _ORIENTED + 1)
        and not layout.config
    ):
        raise rows.error(
            0,
            f"every row has {width} numbers, which may be a polygon, or a box and more.",
            "Add a data.yaml with the names, and with kpt_shape if a box comes first.",
        )
    return False


def _check_pairs(rows: Rows, widths: Ints) -> None:
    """Refuse a number left over after a polygon's points, unless every row has one: a score."""
    unpaired = (widths % 2 == 0) & (widths > _SCORED_BOX)
    if unpaired.any() and (widths % 2 == 1).any():
        row = int(unpaired.argmax())
        cause = f"its {widths[row]} numbers are neither a class and a box nor a class and points."
        raise rows.error(row, cause, "Put each object on a line of its own.")


def _enclosing(numbers: Floats, starts: Ints, widths: Ints) -> Floats:
    """The box around each row's points, which follow its class. A number left over is a score."""
    points = (widths - 1) // 2
    firsts = np.cumsum(points) - points
    x = np.repeat(starts + 1 - 2 * firsts, points) + 2 * np.arange(points.sum())
    extremes = (np.minimum, np.maximum)
    return np.stack([f.reduceat(numbers[x + axis], firsts) for f in extremes for axis in (0, 1)], 1)


def _check_fractions(rows: Rows, values: Floats, outlined: Bools) -> None:
    if (over := np.abs(values) >= MAX_FRACTION).any():
        row = int(over.any(1).argmax())
        wide = over[row, 2] and not outlined[row]
        value = values[row, 2 if wide else over[row].argmax()]
        raise rows.error(
            row,
            (f"the box is {value:g} wide" if wide else f"it has the value {value:g}")
            + ", but YOLO labels are fractions from 0 to 1.",
            "Divide by the image's width and height, or pass the original annotations.",
        )


def _classes(rows: Rows, ids: Floats, layout: Layout) -> tuple[Sequence[str], Ints, list[str]]:
    """The classes' names, each row's class, and a note on ids without a name."""
    if (wrong := ~((ids >= 0) & (ids < 2**31) & (ids == np.floor(ids)))).any():
        row = int(wrong.argmax())
        cause = f"the class is {ids[row]:g}, not a whole number from 0."
        raise rows.error(row, cause, "Put the class first, then the box.")
    used = np.unique(ids).astype(np.intp).tolist()
    known = sorted({*layout.names, *used})
    classes, position = indexed([layout.names.get(i, str(i)) for i in known])
    unnamed = [i for i in used if layout.names and i not in layout.names]
    notes = [
        f"found no name for {counted(len(unnamed), 'class')}, such as {i}." for i in unnamed[:1]
    ]
    return classes, position[np.searchsorted(known, ids)], notes


FORMAT = Format((".txt",), recognizes, read, per_image=True, image_paths=lambda _, file: [file])
