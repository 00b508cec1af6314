"""Tables with one row per box: TensorFlow's, keras-retinanet's, Open Images' and the like."""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import cache, partial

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
from anchorcli.datasets.files import head_of
from anchorcli.datasets.formats import Format, OwnSplits, Request
from anchorcli.datasets.formats.csv_layout import (
    BOX_LISTS,
    Layout,
    check_layout,
    find_layout,
    usual_headers,
)
from anchorcli.io.box_files import (
    CLASS_NAMES,
    IDENTITY_NAMES,
    IMAGE_NAMES,
    SPLIT_NAMES,
    BoxColumns,
    box_columns,
    image_names,
)
from anchorcli.io.frames import DataFrame, frame_table
from anchorcli.io.tables import TextTable, parse_table, read_table

_FIRST_ROWS = 20
"""Enough for a title, a header and some boxes, and few enough to be rarely broken."""
_SIZED_ROWS = 200
"""If this many rows have the size of their own box, it is no coincidence."""
_FLAGS = {
    "crowd": ("iscrowd", "isgroupof", "crowd"),
    "ignored": ("ignore", "ignored"),
    "difficult": ("difficult",),
}
_SIDES = [
    (*(prefix + side for prefix in ("image", "img") for side in (word, word[0])), word)
    for word in ("height", "width")
]


def recognizes(head: str) -> bool:
    """Whether a file that starts with `head` is a table of boxes."""
    try:
        # The first rows may all be images without objects, which do not show the columns.
        return any(_has_boxes(_table_in(head, rows)) for rows in (_FIRST_ROWS, -1))
    except InputError:  # A broken table still counts, so that its error is shown.
        return "xmin" in head.lower()


def _table_in(head: str, rows: int) -> TextTable:
    lines = [line for line in head.splitlines() if line.strip(' \t,;|"')]
    return parse_table("\n".join(lines[:rows]).encode(errors="replace"), "")


def _has_boxes(table: TextTable) -> bool:
    if not table.header:
        return bool(usual_headers(table))
    if table.find("maskpath") is not None:  # Open Images' table of masks repeats some of its boxes.
        return False
    names_a_box = box_columns(table) or table.find(*BOX_LISTS) is not None
    return bool(names_a_box) and _image_column(table) is not None


def read(request: Request) -> Annotations:
    """The tables as one dataset."""
    return merged([_annotations(layout, request) for layout in _layouts(request)])


def _layouts(request: Request) -> Iterator[Layout]:
    return (find_layout(read_table(path)) for path in request.reporting(request.files))


def own_splits(request: Request) -> OwnSplits | None:
    """The values in the column of splits, if every table has one."""
    if not all(map(_has_split_column, request.files)):
        return None
    return _by_column(cache(lambda: list(_layouts(request))), request.path, request)


def _has_split_column(path: str) -> bool:
    with suppress(InputError):
        table = _table_in(head_of(path), _FIRST_ROWS)
        headers = [table.header] if table.header else usual_headers(table)
        return any(name in SPLIT_NAMES for header in headers for name in header)
    return False


def _by_column(layouts: Callable[[], list[Layout]], path: str, request: Request) -> OwnSplits:
    def cells(table: TextTable) -> list[str]:
        column = table.find(*SPLIT_NAMES)
        return [] if column is None else table.texts(column)

    def names() -> Iterator[str]:
        for layout in layouts():
            yield from filter(None, cells(layout.table))

    def narrowed(chosen: Collection[str] | None) -> Iterator[Layout]:
        for layout in layouts():
            if chosen is None:
                yield layout
            elif rows := [row for row, cell in enumerate(cells(layout.table)) if cell in chosen]:
                yield layout._replace(table=layout.table.select(rows))

    def read_rows(chosen: Collection[str] | None) -> Annotations:
        return merged([_annotations(layout, request) for layout in narrowed(chosen)])

    return OwnSplits(path, names(), read_rows)


def frame_format(frame: DataFrame) -> Format:
    """This format, with the rows of `frame` in place of files."""
    layout = find_layout(frame_table(frame, _used_columns))
    return FORMAT._replace(own_splits=partial(_by_column, lambda: [layout], str(layout.table.path)))


def _used_columns(first_row: TextTable) -> list[int]:
    """The columns that may be read, given a table of the first row."""
    if not first_row.header:
        return list(range(first_row.width))
    known = {*IDENTITY_NAMES, *CLASS_NAMES, *BOX_LISTS}.union(*_FLAGS.values(), *_SIDES)
    box = box_columns(first_row)
    is_named = None not in (first_row.find(*IMAGE_NAMES), first_row.find(*CLASS_NAMES))
    return [
        column
        for column, (name, kind) in enumerate(zip(first_row.header, first_row.kinds(), strict=True))
        if name in known or (box and column in box.columns) or (kind != "n" and not is_named)
    ]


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
    form, sources = ("csv", [path] * len(names)) if request.files else ("frame", [])
    found = Annotations(form, names, shapes, boxes, image, label, classes, sources=sources)
    found = with_units(found, table.error)
    check_layout(layout, table, found)
    marked = {cause: _flags(table, *names) for cause, names in _FLAGS.items()}
    marked["difficult"] = request.to_skip(marked["difficult"])
    return found.noting(*layout.notes, *class_notes).skip(**marked)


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
    found = (table.find(*words) for words in _SIDES)
    columns = [column for column in found if column is not None and column not in box.columns]
    if len(columns) < 2:
        return sides
    values = table.numbers(columns, blanks=True)
    rows = np.flatnonzero((values > 0).all(1))
    # Some tables give the box's own width and height beside its corners.
    if table.find("width") in columns and len(rows):
        corners = box.read(table.select(rows[:_SIZED_ROWS].tolist()), blanks=True)
        own = np.abs((corners[:, 2:] - corners[:, :2])[:, ::-1] - values[rows[:_SIZED_ROWS]]) <= 1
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


FORMAT = Format((".csv", ".tsv"), recognizes, read, per_image=False, own_splits=own_splits)
