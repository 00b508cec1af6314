"""Tables with one row per box: TensorFlow's, keras-retinanet's, Open Images' and the like."""

from contextlib import suppress
from dataclasses import replace
from itertools import chain

import numpy as np

from anchorcli.base.arrays import Bools, Floats, Ints
from anchorcli.base.errors import InputError
from anchorcli.base.files import is_image
from anchorcli.datasets.annotations import (
    UNNAMED,
    Annotations,
    are_set,
    indexed,
    merged,
    stated_shapes,
)
from anchorcli.datasets.checks import with_units
from anchorcli.datasets.formats import Format, Request
from anchorcli.datasets.formats.csv_layout import (
    BOX_LISTS,
    Layout,
    check_layout,
    find_layout,
    usual_headers,
)
from anchorcli.datasets.splits import multi_image_files, pick_splits
from anchorcli.io.box_files import (
    CLASS_NAMES,
    IMAGE_NAMES,
    SPLIT_NAMES,
    BoxColumns,
    box_columns,
    image_names,
)
from anchorcli.io.tables import TextTable, parse_table, read_table


def recognizes(head: str) -> bool:
    """Whether a file that starts with `head` is a table of boxes."""
    with suppress(InputError):
        table = parse_table("\n".join(head.splitlines()[:20]).encode(errors="replace"), "")
        if not table.header:
            return bool(usual_headers(table))
        # Open Images' table of masks repeats some of its boxes.
        has_boxes = box_columns(table) or table.find(*BOX_LISTS) is not None
        return (
            bool(has_boxes) and table.find("maskpath") is None and _image_column(table) is not None
        )
    return "xmin" in head.lower()  # A broken table still counts, so that its error is shown.


def read(request: Request) -> Annotations:
    """The split's files, or its rows where a column names the split, as one dataset."""
    layouts = {path: find_layout(read_table(path)) for path in request.reporting(request.files)}
    if not all(layout.table.find(*SPLIT_NAMES) is not None for layout in layouts.values()):
        return merged([_annotations(layouts[path], request) for path in multi_image_files(request)])
    parts = _rows_of_splits(list(layouts.values()), request.splits, request.path)
    return merged([_annotations(layout, request) for layout in parts])


def read_frame(table: TextTable, request: Request) -> Annotations:
    """The rows of a data frame, or those of the wanted splits."""
    (layout,) = _rows_of_splits([find_layout(table)], request.splits, str(table.path))
    return replace(_annotations(layout, request), format="frame")


def _rows_of_splits(layouts: list[Layout], splits: tuple[str, ...], path: str) -> list[Layout]:
    """The tables that have rows of `splits`, with only those rows."""
    if not splits:
        return layouts
    columns = ((layout.table, layout.table.find(*SPLIT_NAMES)) for layout in layouts)
    cells = [[] if column is None else table.texts(column) for table, column in columns]
    chosen = pick_splits(splits, filter(None, chain(*cells)), path)
    rows = ([row for row, cell in enumerate(each) if cell in chosen] for each in cells)
    pairs = zip(layouts, rows, strict=True)
    return [layout._replace(table=layout.table.select(kept)) for layout, kept in pairs if kept]


def _annotations(layout: Layout, request: Request) -> Annotations:
    table, box, path = layout.table, layout.box, str(layout.table.path)
    if (image_column := _image_column(table)) is None:
        raise InputError("no column says which image a box is in.", "Name one filename.", path=path)
    table = _without_footer(table, image_column, box)
    names, image = indexed(image_names(table, image_column))
    shapes = stated_shapes(_sides(table, box, image, names), [path] * len(names))
    boxes = box.read(table, blanks=True)
    if np.isnan(boxes).any():
        # A row with no coordinates stands for an image without objects.
        rows = np.flatnonzero(~np.isnan(table.numbers(box.columns, blanks=True)).all(1))
        table, image = table.select(rows.tolist()), image[rows]
        boxes = box.read(table)
    labels, class_notes = _class_names(table, image_column)
    classes, label = indexed(labels)
    sources = [path] * len(names) if request.files else ()
    found = Annotations("csv", names, shapes, boxes, image, label, classes, sources=sources)
    found = with_units(found, table.error)
    check_layout(layout, table, found)
    return found.noting(*layout.notes, *class_notes).skip(
        crowd=_flags(table, "iscrowd", "isgroupof", "crowd"),
        ignored=_flags(table, "ignore", "ignored"),
        difficult=request.to_skip(_flags(table, "difficult")),
    )


def _image_column(table: TextTable) -> int | None:
    column = table.find(*IMAGE_NAMES)
    if column is None and len(table):
        return next((c for c, cell in enumerate(table.cells(0)) if is_image(cell)), None)
    return column


def _without_footer(table: TextTable, column: int, box: BoxColumns) -> TextTable:
    """`table` without a last row that is a footer, such as `Total`, and not an image."""
    if len(table) < 2:
        return table
    first, before, last = map(table.cells, (0, -2, -1))
    odd = "." not in last[column] and is_image(first[column]) and is_image(before[column])
    is_total = last[column].lower() == "total"
    if not (odd or is_total):
        return table
    if not is_total and any(last[each] for each in box.columns):
        cause = f"{last[column]!r} is not an image's name."
        raise table.error(-1, cause, "Remove the row if it is a total.")
    return table.select(range(len(table) - 1))


def _class_names(table: TextTable, image_column: int) -> tuple[list[str], list[str]]:
    """Each row's class, from the column so named or else from the only other one of text."""
    column, notes = table.find(*CLASS_NAMES), []
    if column is None:
        taken = (image_column, *map(table.find, (*SPLIT_NAMES, *BOX_LISTS, "source")))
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


def _flags(table: TextTable, *names: str) -> Bools:
    column = table.find(*names)
    return np.zeros(len(table), bool) if column is None else are_set(table.texts(column))


FORMAT = Format((".csv", ".tsv"), recognizes, read, per_image=False)
