"""YOLO labels: one text file per image. A row is a class, then fractions of the image."""

import re
from dataclasses import replace

import numpy as np

from anchorcli.base.arrays import Bools, Floats, Ints, is_whole
from anchorcli.base.boxes import bounded, from_xyxy, to_xyxy
from anchorcli.base.text import counted
from anchorcli.datasets.annotations import Annotations
from anchorcli.datasets.checks import MAX_FRACTION
from anchorcli.datasets.files import first_rows
from anchorcli.datasets.formats import Format, OwnSplits, Request, label_file
from anchorcli.datasets.formats.class_lists import named_classes
from anchorcli.datasets.formats.label_files import Rows, read_rows
from anchorcli.datasets.formats.yolo_layout import (
    Config,
    LabelFiles,
    configured_splits,
    plain_layout,
)

# A word after eight numbers would make it a row of DOTA.
_ROW = re.compile(
    r"(?!(?:\S++[ \t]++){8}[^-+.\d\s])\d++(?:\.0*+)?(?:[ \t]++[-+]?[\d.][-+.,\deE]*+){4}"
    r"|\d++(?:, ?[01]?\.\d++){4}"
)
_BOX, SCORED_BOX, _ORIENTED = 5, 6, 9
"""How many numbers a row of each kind has."""
_ALIKE = 10
"""Polygons differ in length. This many rows of one length may well be boxes and keypoints."""
_MOST_NAMED = 5


def recognizes(head: str) -> bool:
    """Whether a file that starts with `head` holds YOLO labels."""
    return bool(_ROW.match(head)) or any(map(_ROW.match, first_rows(head)))


def read(request: Request) -> Annotations:
    """The label files. A polygon or an oriented box gives the upright box around it."""
    return _read(request, plain_layout(request))


def own_splits(request: Request) -> OwnSplits | None:
    """The splits of the dataset's config, if it has one that leads to labels."""
    if not (configured := configured_splits(request)):
        return None
    config, layout_of = configured
    return OwnSplits(config.path, config.splits, lambda chosen: _read(request, layout_of(chosen)))


def _read(request: Request, layout: LabelFiles) -> Annotations:
    rows = read_rows(replace(request, files=layout.files), recognizes)
    numbers, widths = numbers_in(rows)
    starts = np.cumsum(widths) - widths
    boxes, overshoot = _boxes(rows, numbers, starts, widths, layout.config, request)
    ids = class_numbers(rows, numbers[starts])
    classes, label, declared = named_classes(ids, layout.class_names, request.notes)
    found = rows.annotations("yolo", request, boxes, label, classes)
    return replace(found, normalized=True, class_ids=declared, overshoot=overshoot.tolist())


def numbers_in(rows: Rows) -> tuple[Floats, Ints]:
    """All the numbers of R rows as a flat array, and (R,) how many each row has."""
    texts = [_spaced(text) if "," in text else text for text in rows.texts]
    widths = np.fromiter(map(len, map(str.split, texts)), np.intp, len(texts))
    return rows.numbers(texts), widths


def _spaced(text: str) -> str:
    """`text` with commas that cannot be decimal marks turned into spaces."""
    return text.replace(",", " ") if re.search(r",[-\s]*\d*\.", text) else text


def _boxes(
    rows: Rows, numbers: Floats, starts: Ints, widths: Ints, config: Config | None, request: Request
) -> tuple[Floats, Floats]:
    """(R, 4) xyxy fractions and each file's overshoot. Row r has `widths[r]` from `starts[r]`."""
    if (short := widths < _BOX).any():
        row = int(short.argmax())
        cause = f"it has {counted(int(widths[row]), 'number')}, but a box takes 5."
        raise rows.error(row, cause, "Give the class, center x, center y, width and height.")
    notes = request.notes
    first = bounded(numbers[starts[:, None] + np.arange(1, _BOX)])
    boxes, outlined = to_xyxy(first, "cxcywh"), widths > SCORED_BOX
    if outlined.any() and _has_keypoints(rows, numbers, starts, widths, config):
        outlined[:] = False
        if not (config and config.keypoints):
            notes.append("read each row as a box and its keypoints.")
    if outlined.any():
        _check_pairs(rows, widths)
        boxes[outlined] = _enclosing(numbers, starts[outlined], widths[outlined])
        notes.append(f"took the box around each of {counted(int(outlined.sum()), 'polygon')}.")
    if scored := int((widths == SCORED_BOX).sum()):
        _check_track_last(rows, numbers, starts, widths)
        notes.append(f"the sixth number of {counted(scored, 'row')}, a score or track, is unused.")
    _check_fractions(rows, np.where(outlined[:, None], boxes, first), outlined)
    first[outlined] = from_xyxy(boxes[outlined], "cxcywh")
    overshoot = _overshoot(rows, first)
    notes += _training_notes(rows, overshoot, outlined, request)
    return boxes, overshoot


def _overshoot(rows: Rows, values: Floats) -> Floats:
    """For each file, how far its (R, 4) cxcywh `values` leave 0 to 1, in the loaders' float32."""
    as_loaded = values.astype(np.float32)
    beyond = np.nan_to_num(np.maximum(-as_loaded, as_loaded - 1), nan=np.inf)
    row, column = np.nonzero(beyond > 0)
    overshoot = np.zeros(len(rows.files))
    np.maximum.at(overshoot, rows.file[row], beyond[row, column])
    return overshoot


def _check_track_last(rows: Rows, numbers: Floats, starts: Ints, widths: Ints) -> None:
    """Refuse rows of six numbers whose track comes before the box, as JDE and FairMOT write it."""
    six = np.flatnonzero(widths == SCORED_BOX)
    second, last = numbers[starts[six] + 1], numbers[starts[six] + _BOX]
    if not (second % 1).any() and (last % 1).all() and (len(six) > 1 or second[0] < 0):
        cause = "its second number is whole, so it seems to be a track and not the center x."
        raise rows.error(six[0], cause, "Put the box right after the class.")


def _training_notes(rows: Rows, overshoot: Floats, outlined: Bools, request: Request) -> list[str]:
    """Notes on the files that YOLOv5's loader drops or misreads."""
    dropped, notes = np.flatnonzero(overshoot), []
    mixed = np.intersect1d(rows.file[outlined], rows.file[~outlined])
    for files, fate in (
        (dropped, "drops {} whole, for values outside 0 to 1"),
        (mixed, "misreads the boxes of {} with both boxes and polygons"),
    ):
        if len(files):
            names = ", ".join(request.name(rows.files[i]) for i in files[:_MOST_NAMED])
            names += ", ..." if len(files) > _MOST_NAMED else "."
            notes.append(f"YOLOv5's loader {fate.format(counted(len(files), 'file'))}: {names}")
    return notes


def _has_keypoints(
    rows: Rows, numbers: Floats, starts: Ints, widths: Ints, config: Config | None
) -> bool:
    """Whether the long rows are a box and keypoints, which can look like a polygon."""
    if config and config.keypoints:
        return True
    long = np.flatnonzero(widths > SCORED_BOX)
    width = int(widths[long[0]])
    if (widths[long] != width).any():
        return False
    if (width - _BOX) % 3 == 0:
        visibility = numbers[starts[long, None] + np.arange(_BOX + 2, width, 3)]
        if np.isin(visibility, (0, 1, 2)).all() and (width % 2 == 0 or (visibility == 2).any()):
            return True
    all_alike, oriented = len(long) == len(widths) >= _ALIKE, width in (_ORIENTED, _ORIENTED + 1)
    if all_alike and not (oriented or config):
        raise rows.error(
            0,
            f"every row has {width} numbers, which may be a polygon, or a box and more.",
            "Add a data.yaml with the names, and with kpt_shape if a box comes first.",
        )
    return False


def _check_pairs(rows: Rows, widths: Ints) -> None:
    """Refuse a number left over after a polygon's points, unless every row has one: a score."""
    unpaired = (widths % 2 == 0) & (widths > SCORED_BOX)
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
        cause = f"the box is {value:g} wide" if wide else f"it has the value {value:g}"
        remedy = "Divide by the image's width and height, or pass the original annotations."
        raise rows.error(row, f"{cause}, but YOLO labels are fractions from 0 to 1.", remedy)


def class_numbers(rows: Rows, ids: Floats) -> Floats:
    """(R,) `ids`, the first number of each row, which must be whole."""
    if (wrong := ~is_whole(ids, 0)).any():
        row = int(wrong.argmax())
        cause = f"the class is {ids[row]:g}, not a whole number from 0."
        raise rows.error(row, cause, "Put the class first, then the box.")
    return ids


FORMAT = Format(
    (".txt",), recognizes, read, per_image=True, image_paths=label_file, own_splits=own_splits
)
