"""Tables with one row per box: TensorFlow's, keras-retinanet's, Open Images' and the like."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from anchorcli.base.arrays import Bools, Floats, Ints
from anchorcli.base.errors import InputError
from anchorcli.base.files import is_image
from anchorcli.base.shapes import BoxFormat
from anchorcli.datasets.annotations import (
    MAX_FRACTION,
    UNNAMED,
    Annotations,
    indexed,
    merged,
    stated_shapes,
    with_units,
)
from anchorcli.datasets.formats import Format, Request, unsupported
from anchorcli.datasets.splits import multi_image_files, pick_split
from anchorcli.io.box_files import CLASS_NAMES, IMAGE_NAMES, BoxColumns, box_columns
from anchorcli.io.tables import TextTable, parse_table, read_table

_SPLIT_NAMES = ("split", "set", "subset")
_HEADERLESS = {
    # By what the columns hold, `t` for text and `n` for numbers.
    "tnnnnt": ["image xmin ymin xmax ymax class"],
    "tnnnn": ["image xmin ymin xmax ymax"],
    "ttnnnn": ["image class xmin ymin xmax ymax", "class image xmin ymin xmax ymax"],
    "tnntnnnn": ["image width height class xmin ymin xmax ymax"],
    "tttnnnn": ["split image class xmin ymin xmax ymax"],
    "tnnnntnn": [
        "image xmin ymin xmax ymax class width height",  # SKU-110K
        "class xmin ymin w h image width height",  # Make Sense
    ],
    "tnnnnn": ["image xmin ymin xmax ymax class", "image class xmin ymin xmax ymax"],
}
_LISTS = {
    # A column that holds a whole box, and its numbers.
    "xyxy": ("xmin", "ymin", "xmax", "ymax"),
    "xywh": ("xmin", "ymin", "w", "h"),
    "cxcywh": ("cx", "cy", "w", "h"),
    "bbox": ("xmin", "ymin", "w", "h"),
}


class _Layout(NamedTuple):
    """A table with a header, which is its own or one inferred from its columns."""

    table: TextTable
    box: BoxColumns
    notes: tuple[str, ...] = ()


def recognizes(head: str) -> bool:
    """Whether a file that starts with `head` is a table of boxes."""
    with suppress(InputError):
        table = parse_table("\n".join(head.splitlines()[:20]).encode(errors="replace"), "")
        if not table.header:
            return bool(_usual_headers(table))
        # Open Images' table of masks repeats some of its boxes.
        has_boxes = box_columns(table) or table.find(*_LISTS) is not None
        return bool(has_boxes) and table.find("maskpath") is None
    return "xmin" in head.lower()  # A broken table still counts, so that its error is shown.


def read(request: Request) -> Annotations:
    """The split's files, or its rows where a column names the split, as one dataset."""
    layouts = {path: _layout(read_table(path), path) for path in request.reporting(request.files)}
    by_row = all(layout.table.find(*_SPLIT_NAMES) is not None for layout in layouts.values())
    files, split = (request.files, request.split) if by_row else (multi_image_files(request), None)
    return merged([_dataset(layouts[path], path, split) for path in files])


def _layout(table: TextTable, path: str) -> _Layout:
    if table.header:
        if box := box_columns(table):
            return _Layout(table, box)
        if (column := table.find(*_LISTS)) is not None:
            return _listed_layout(table, column, table.header[column])
        if len(table) and table.find(*IMAGE_NAMES, *CLASS_NAMES) is not None:
            raise InputError(
                "its header does not name the four columns of a box.",
                "Name them xmin,ymin,xmax,ymax, or x,y,w,h, or cx,cy,w,h.",
                path=path,
            )
        raise unsupported("it is not a table of boxes.", path)
    named = [replace(table, header=header) for header in _usual_headers(table)]
    layouts = [_Layout(each, box) for each in named if (box := box_columns(each))]
    if not layouts:
        raise unsupported(
            "it is not a table of boxes, or lacks a header to name its columns.", path
        )
    if len(layouts) > 1:
        layouts = [e for e in layouts if not _inverted(e.box.read(e.table, blanks=True)).any()]
    if len(layouts) != 1:
        raise InputError(
            "without a header, its class may come before or after the box.",
            "Add one, such as image,xmin,ymin,xmax,ymax,class.",
            path=path,
        )
    columns = ",".join(filter(None, layouts[0].table.header or ()))
    return layouts[0]._replace(notes=(f"with no header, read the columns as {columns}.",))


def _listed_layout(table: TextTable, column: int, name: str) -> _Layout:
    """The layout of a table whose boxes are each one cell, as Global Wheat's `bbox` is."""
    columns = list(range(table.width, table.width + 4))
    table = table.unpacked(column, _LISTS[name])
    if name != "bbox":
        return _Layout(table, BoxColumns(columns, cast(BoxFormat, name)))
    values = table.numbers(columns, blanks=True)
    values = values[~np.isnan(values[:, 0])]
    if len(values) and (_inverted(values).mean() <= 1 / 4 or (values < MAX_FRACTION).all()):
        raise InputError(
            "its bbox may hold two corners, or a point and a size.",
            "Name that column xyxy, xywh or cxcywh.",
            path=table.path,
        )
    note = "read bbox as left, top, width, height; name it cxcywh if it starts with the center."
    return _Layout(table, BoxColumns(columns, "xywh"), (note,))


def _usual_headers(table: TextTable) -> list[list[str]]:
    kinds = table.kinds()
    names = [iter(header.split()) for header in _HEADERLESS.get(kinds.replace("-", ""), ())]
    headers = [["" if kind == "-" else next(each) for kind in kinds] for each in names]
    # Only an image's name distinguishes these from other tables, such as a class and a box.
    return [h for h in headers if is_image(table.cells(0)[h.index("image")])]


def _dataset(layout: _Layout, path: str, split: str | None) -> Annotations:
    table, box, notes = layout
    if split is not None and (column := table.find(*_SPLIT_NAMES)) is not None:
        cells = table.texts(column)
        chosen = pick_split(split, filter(None, cells), path)
        table = table.select([row for row, cell in enumerate(cells) if cell in chosen])
    image_column = _image_column(table)
    table = _without_footer(table, image_column, box)
    names, image = indexed(_image_names(table, image_column))
    shapes = stated_shapes(_sides(table, box, image, names), [path] * len(names))
    boxes = box.read(table, blanks=True)
    if np.isnan(boxes).any():
        # A row with no coordinates stands for an image without objects.
        rows = np.flatnonzero(~np.isnan(table.numbers(box.columns, blanks=True)).all(1))
        table, image = table.select(rows.tolist()), image[rows]
        boxes = box.read(table)
    labels, class_notes = _class_names(table, image_column)
    classes, label = indexed(labels)
    dataset = with_units(
        Annotations("csv", names, shapes, boxes, image, label, classes, sources=[path] * len(names))
    )
    return dataset.noting(*notes, *class_notes, *_check_order(table, box, dataset)).skip(
        crowd=_flags(table, "iscrowd", "isgroupof", "crowd"),
        ignored=_flags(table, "ignore", "ignored"),
    )


def _image_column(table: TextTable) -> int:
    column = table.find(*IMAGE_NAMES)
    if column is None and len(table):
        column = next((c for c, cell in enumerate(table.cells(0)) if is_image(cell)), None)
    if column is None:
        raise InputError(
            "no column says which image a box is in.", "Name one filename.", path=table.path
        )
    return column


def _without_footer(table: TextTable, column: int, box: BoxColumns) -> TextTable:
    """`table` without a last row that is a footer, such as `Total`, and not an image."""
    if len(table) < 2:
        return table
    first, before, last = map(table.cells, (0, -2, -1))
    odd = "." not in last[column] and is_image(first[column]) and is_image(before[column])
    if not odd and last[column].lower() not in ("total", "```"):
        return table
    if any(last[each] for each in box.columns):
        cause = f"{last[column]!r} is not an image's name."
        raise table.error(-1, cause, "Remove the row if it is a total.")
    return table.select(range(len(table) - 1))


def _image_names(table: TextTable, column: int) -> list[str]:
    names = table.texts(column)
    if "" in names:
        raise table.error(names.index(""), "it names no image.", "Fill in the cell on every row.")
    # Frame numbers start again in each video.
    if (video := table.find("video", "videoid", "videoname", "sequence", "folder")) is not None:
        return [f"{a}/{b}" for a, b in zip(table.texts(video), names, strict=True)]
    return names


def _class_names(table: TextTable, image_column: int) -> tuple[list[str], list[str]]:
    """Each row's class, from the column so named or else from the only other one of text."""
    column, notes = table.find(*CLASS_NAMES), []
    if column is None:
        taken = (image_column, *map(table.find, (*_SPLIT_NAMES, *_LISTS, "source")))
        spare = [c for c, kind in enumerate(table.kinds()) if kind == "t" and c not in taken]
        if len(spare) != 1:
            return [UNNAMED] * len(table), ["no column is named class, so all boxes are of one."]
        (column,) = spare
        notes.append(f"took the classes from column {column + 1}.")
    return [name or UNNAMED for name in table.texts(column)], notes


def _sides(table: TextTable, box: BoxColumns, image: Ints, names: list[str]) -> Floats:
    """(I, 2) each image's height and width, or zeros."""
    sides = np.zeros((len(names), 2))
    found = (
        table.find(
            *(prefix + side for prefix in ("image", "img") for side in (word, word[0])), word
        )
        for word in ("height", "width")
    )
    columns = [column for column in found if column is not None and column not in box.columns]
    if len(columns) < 2:
        return sides
    values = table.numbers(columns, blanks=True)
    rows = np.flatnonzero((values > 0).all(1))
    # Some tables give the box's own width and height beside its corners.
    if table.find("width") in columns and len(rows):
        corners = box.read(table.select(rows[:200].tolist()), blanks=True)
        own = np.abs((corners[:, 2:] - corners[:, :2])[:, ::-1] - values[rows[:200]]) <= 1
        if own.all() and (corners[:, :2] > 1).any():
            return sides
    sides[image[rows[::-1]]] = values[rows[::-1]]
    if (differs := (sides[image[rows]] != values[rows]).any(1)).any():
        row = int(rows[differs.argmax()])
        cause = f"{names[image[row]]} has another width or height on an earlier row."
        raise table.error(row, cause, "Give each image one size, and a name of its own.")
    return sides


def _check_order(table: TextTable, box: BoxColumns, dataset: Annotations) -> tuple[str, ...]:
    """Refuse a header that does not describe the numbers under it, and note what it leaves open."""
    inverted = _inverted(dataset.boxes)
    count = int(inverted.sum())
    open_images = table.find("labelname") is not None and table.find("imageid") is not None
    mistaken = open_images and not dataset.normalized
    if count and (mistaken or count > max(4, len(inverted) / 4)):
        cause = f"{count:,} of {len(inverted):,} boxes are inverted"
        if mistaken:
            cause = f"it has Open Images' header but pixels in place of fractions, and {cause}"
        raise table.error(
            int(inverted.argmax()),
            f"{cause}: the columns seem to be in another order.",
            "Name the columns as their values are, such as xmin,ymin,xmax,ymax or x,y,w,h.",
        )
    if box.columns[2] == table.find("width") and _has_image_sizes(table.numbers(box.columns)):
        raise InputError(
            "its width and height seem to be the image's, so a box lacks two columns.",
            "Name the box's far corner xmax,ymax, or its own size w,h.",
            path=table.path,
        )
    if box.format != "xywh" or box.columns[0] != table.find("x"):
        return ()
    if dataset.normalized:
        raise InputError(
            "with fractions, x and y may be a box's center or its corner.",
            "Name the columns cx,cy or xmin,ymin.",
            path=table.path,
        )
    return ("read x and y as the top left corner; name them cx and cy if they are the center.",)


def _has_image_sizes(values: Floats) -> bool:
    """Whether (R, 4) x, y, width, height hold images' sizes: they repeat, and contain x and y."""
    if not len(values) or (values[:, :2] >= values[:, 2:]).any():
        return False
    return 2 * len(np.unique(values[:, 2:], axis=0)) <= len(np.unique(values, axis=0))


def _inverted(boxes: Floats) -> Bools:
    return (boxes[:, 2] < boxes[:, 0]) | (boxes[:, 3] < boxes[:, 1])


def _flags(table: TextTable, *names: str) -> Bools:
    if (column := table.find(*names)) is None:
        return np.zeros(len(table), bool)
    cells, position = indexed(table.texts(column))
    yes = ("1", "1.0", "1,0", "true", "yes", "y")
    flags: Bools = np.array([cell.lower() in yes for cell in cells], bool)[position]
    return flags


FORMAT = Format((".csv", ".tsv"), recognizes, read, per_image=False)
