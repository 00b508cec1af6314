"""Which columns of a table hold its boxes, and whether the numbers bear that out."""

import os
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from anchorcli.base.arrays import Floats
from anchorcli.base.errors import InputError
from anchorcli.base.files import is_image
from anchorcli.base.shapes import BOX_FORMATS, BoxFormat
from anchorcli.datasets.annotations import Annotations
from anchorcli.datasets.checks import (
    MAX_FRACTION,
    MOST_WRONG,
    check_order,
    is_inverted,
    misread_as_xywh,
)
from anchorcli.datasets.formats import unsupported
from anchorcli.io.box_files import CLASS_NAMES, IMAGE_NAMES, BoxColumns, box_columns
from anchorcli.io.tables import TextTable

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
BOX_LISTS = (*BOX_FORMATS, "bbox")
"""The names of a column that holds a whole box."""


class Layout(NamedTuple):
    """A table with a header, which is its own or one inferred from its columns."""

    table: TextTable
    box: BoxColumns
    notes: tuple[str, ...] = ()
    guessed_corner: bool = False
    """The header does not say that a box starts with its top left corner."""


def find_layout(table: TextTable) -> Layout:
    """The columns that the header names or, without one, the usual columns of such a table."""
    path = os.fspath(table.path)
    if table.header:
        if box := box_columns(table):
            if box.format != "xywh" or box.columns[0] != table.find("x"):
                return Layout(table, box)
            note = (
                "read x and y as the top left corner; name them cx and cy if they are the center."
            )
            return Layout(table, box, (note,), guessed_corner=True)
        if (column := table.find(*BOX_LISTS)) is not None:
            return _listed_layout(table, column, table.header[column])
        if len(table) and table.find(*IMAGE_NAMES, *CLASS_NAMES) is not None:
            raise InputError(
                "its header does not name the four columns of a box.",
                "Name them xmin,ymin,xmax,ymax, or x,y,w,h, or cx,cy,w,h.",
                path=path,
            )
        raise unsupported("it is not a table of boxes.", path)
    named = [replace(table, header=header) for header in usual_headers(table)]
    layouts = [Layout(each, box) for each in named if (box := box_columns(each))]
    if not layouts:
        raise unsupported(
            "it is not a table of boxes, or lacks a header to name its columns.", path
        )
    if len(layouts) > 1:
        layouts = [e for e in layouts if not is_inverted(e.box.read(e.table, blanks=True)).any()]
    if len(layouts) != 1:
        raise InputError(
            "without a header, its class may come before or after the box.",
            "Add one, such as image,xmin,ymin,xmax,ymax,class.",
            path=path,
        )
    columns = ",".join(filter(None, layouts[0].table.header or ()))
    return layouts[0]._replace(notes=(f"with no header, read the columns as {columns}.",))


def _listed_layout(table: TextTable, column: int, name: str) -> Layout:
    """The layout of a table whose boxes are each one cell, as Global Wheat's `bbox` is."""
    columns = list(range(table.width, table.width + 4))
    box_format = cast(BoxFormat, "xywh" if name == "bbox" else name)
    table = table.unpacked(column, BOX_FORMATS[box_format])
    if name != "bbox":
        return Layout(table, BoxColumns(columns, box_format))
    values = table.numbers(columns, blanks=True)
    values = values[~np.isnan(values[:, 0])]
    may_be_corners = is_inverted(values).sum() <= MOST_WRONG * len(values)
    if len(values) and (may_be_corners or (values < MAX_FRACTION).all()):
        raise InputError(
            "its bbox may hold two corners, or a point and a size.",
            "Name that column xyxy, xywh or cxcywh.",
            path=table.path,
        )
    note = "read bbox as left, top, width, height; name it cxcywh if it starts with the center."
    return Layout(table, BoxColumns(columns, "xywh"), (note,), guessed_corner=True)


def usual_headers(table: TextTable) -> list[list[str]]:
    """The headers that would suit a table that has none."""
    kinds = table.kinds()
    names = [iter(header.split()) for header in _HEADERLESS.get(kinds.replace("-", ""), ())]
    headers = [["" if kind == "-" else next(each) for kind in kinds] for each in names]
    # Only an image's name distinguishes these from other tables, such as a class and a box.
    return [h for h in headers if is_image(table.cells(0)[h.index("image")])]


def check_layout(layout: Layout, table: TextTable, found: Annotations) -> None:
    """Refuse a header that does not describe the boxes, `found`, of the rows in `table`."""
    box, inverted = layout.box, is_inverted(found.boxes)
    remedy = "Name the columns as their values are, such as xmin,ymin,xmax,ymax or x,y,w,h."
    open_images = table.find("labelname") is not None and table.find("imageid") is not None
    if open_images and not found.normalized and inverted.any():
        cause = "it has Open Images' header but pixels in place of fractions, and inverted boxes."
        raise table.error(int(inverted.argmax()), cause, remedy)
    check_order(found, remedy, table.error)
    if box.columns[2] == table.find("width") and _has_image_sizes(table.numbers(box.columns)):
        cause = "its width and height seem to be the image's, so a box lacks two columns."
        remedy = "Name the box's far corner xmax,ymax, or its own size w,h."
        raise InputError(cause, remedy, path=table.path)
    if box.format != "xywh":
        return
    remedy = "Say what they are: name the columns cx,cy or xmin,ymin, or a bbox cxcywh or xywh."
    if found.normalized and layout.guessed_corner:
        cause = "with fractions, x and y may be a box's center or its corner."
        raise InputError(cause, remedy, path=table.path)
    held = misread_as_xywh(found)
    if held == "corners":
        cause = "its boxes fit their images only if the width and height are a second corner."
        raise InputError(cause, "Name the columns xmin,ymin,xmax,ymax.", path=table.path)
    if held == "centers":
        cause = "its boxes fit their images only if x and y are the center, not the corner."
        raise InputError(cause, remedy, path=table.path)


def _has_image_sizes(values: Floats) -> bool:
    """Whether (R, 4) x, y, width, height hold images' sizes: they repeat, and contain x and y."""
    if not len(values) or (values[:, :2] >= values[:, 2:]).any():
        return False
    return 2 * len(np.unique(values[:, 2:], axis=0)) <= len(np.unique(values, axis=0))
