"""Files of loose boxes, in tensor pixels, as `--box-file` takes them."""

from typing import NamedTuple

import numpy as np

from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.boxes import as_boxes
from anchorcli.base.errors import InputError
from anchorcli.base.files import PathLike, read_bytes
from anchorcli.io.box_columns import CLASS_NAMES, IMAGE_NAMES, BoxColumns, box_columns
from anchorcli.io.tables import TextTable, parse_table, read_table
from anchorcli.io.tensors import parse_npy

_BATCH_NAMES = (*IMAGE_NAMES, "batch", "batchindex")
_CORNERS = "x1,y1,x2,y2"
_LABELED = f"image,class,{_CORNERS}"


class LabeledBoxes(NamedTuple):
    """M boxes of a batch, in the file's order."""

    image: Ints
    """(M,) each box's index in the batch, from 0."""
    label: Ints
    """(M,) each box's class, from 1."""
    boxes: Floats
    """(M, 4) float64 xyxy."""


def read_boxes(path: PathLike) -> Floats:
    """(M, 4) float64 xyxy from an NPY file, or from a table with or without a header."""
    data = read_bytes(path)
    if not data.startswith(np.lib.format.MAGIC_PREFIX):
        table = parse_table(data, path)
        image = table.find(*_BATCH_NAMES)
        if image is not None and (count := len(set(table.texts(image)))) > 1:
            raise InputError(
                f"it has the boxes of {count:,} images, which would compete for one's anchors.",
                "Keep one image's rows, or give the file to `anchorcli coverage`.",
                path=path,
            )
        return _boxes(table, box_columns(table) or BoxColumns(_unnamed(table, _CORNERS), "xyxy"))
    try:
        return as_boxes(parse_npy(data, path))
    except InputError as error:
        raise InputError(error.cause, error.remedy, path=path) from None


def read_labeled_boxes(path: PathLike) -> LabeledBoxes:
    """A table of `image,class,x1,y1,x2,y2`: in that order, or in any under a header."""
    table = read_table(path)
    image, label = table.find(*_BATCH_NAMES), table.find(*CLASS_NAMES)
    columns = box_columns(table)
    if image is None or label is None or columns is None:
        image, label, *corners = _unnamed(table, _LABELED)
        columns = BoxColumns(corners, "xyxy")
    return LabeledBoxes(
        _whole(table, image, "image", 0, "Give its index in the batch, from 0."),
        _whole(table, label, "class", 1, "Count classes from 1: 0 is the background."),
        _boxes(table, columns),
    )


def _unnamed(table: TextTable, layout: str) -> list[int]:
    """The columns of a table without a header, which must be those of `layout`."""
    count = layout.count(",") + 1
    if table.header:
        raise InputError(
            f"its header does not name the columns {layout}.", "Name them so.", path=table.path
        )
    if not len(table):
        raise InputError("it is empty.", f"Give rows of {layout}.", path=table.path)
    columns = [column for column, kind in enumerate(table.kinds()) if kind != "-"]
    if len(columns) != count:
        raise table.error(
            0,
            f"it has {len(columns)} values, not {count}.",
            f"Give {layout}, or name the columns in a header.",
        )
    return columns


def _boxes(table: TextTable, columns: BoxColumns) -> Floats:
    boxes = columns.read(table)
    if not (good := (boxes[:, 2:] > boxes[:, :2]).all(1)).all():
        row = int(good.argmin())
        raise table.error(
            row,
            f"{','.join(f'{value:g}' for value in boxes[row])} is not a box.",
            f"Give corners {_CORNERS} with x2 above x1 and y2 above y1.",
        )
    return as_boxes(boxes)


def _whole(table: TextTable, column: int, name: str, least: int, remedy: str) -> Ints:
    values = table.numbers([column])[:, 0]
    if (wrong := (values % 1 != 0) | (values < least) | (values >= 2**31)).any():
        row = int(wrong.argmax())
        raise table.error(row, f"the {name} is {values[row]:g}.", remedy)
    return values.astype(np.intp)
