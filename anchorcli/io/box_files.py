"""Boxes in tables: the names of their columns, and the files that `--box-file` takes."""

from typing import NamedTuple

import numpy as np

from anchorcli.base.arguments import checked
from anchorcli.base.arrays import Floats, Ints, is_whole
from anchorcli.base.boxes import as_boxes, bounded, to_xyxy
from anchorcli.base.errors import InputError, about_file
from anchorcli.base.files import PathLike, is_image, read_bytes
from anchorcli.base.results import read_only
from anchorcli.base.shapes import BoxFormat
from anchorcli.io.tables import TextTable, parse_table, read_table
from anchorcli.io.tensors import parse_npy

_FRAMES = ("frame", "frameid", "frameno", "framenum", "framenumber", "frameindex", "frameidx")
IMAGE_NAMES = (
    *("filename", "imagepath", "imagename", "imagefile", "imagefilename", "filepath", "image"),
    *("imgpath", "imgname", "img", "file", "fname", "imageid", "imgid", "path", "frame"),
    *("patientid", *_FRAMES),
)
SPLIT_NAMES = ("split", "set", "subset", "partition", "datasplit", "splitname")
CLASS_NAMES = (
    *("class", "classname", "label", "labelname", "category", "categoryname", "classid"),
    *("categoryid", "labelid", "cls", "classes", "labels"),
)

_WIDTHS = ("w", "boxwidth", "bboxwidth", "boxw", "bboxw", "width")
_HEIGHTS = tuple(name.replace("width", "height").replace("w", "h") for name in _WIDTHS)
_LEFTS = ("xmin", "minx", "left", "xtl", "x0", "x1", "x")
_CENTERS = ("cx", "xc", "xcenter", "centerx", "xcentre")
_RIGHTS = ("xmax", "maxx", "right", "xbr", "x2", "x1")
_TIMES = ("timestamp", "time", "timems", "seconds")
_SUFFIXES = ("", "id", "name", "path", "file", "no", "num", "number", "index", "idx")
_VIDEOS, _GROUPS, _PARTS = (
    [word + suffix for word in words.split() for suffix in _SUFFIXES]
    for words in (
        "video sequence folder",
        "clip seq scene directory camera cam dataset",
        "frame page slice",
    )
)
IDENTITY_NAMES = (*IMAGE_NAMES, *SPLIT_NAMES, *_VIDEOS, *_GROUPS, *_PARTS, *_TIMES)
"""Every column that `image_names` may read."""
_BATCH_NAMES = (*IMAGE_NAMES, "batch", "batchindex")
_CORNERS = "x1,y1,x2,y2"
_LABELED = f"image,class,{_CORNERS}"


class BoxColumns(NamedTuple):
    """The four columns of a table's boxes, in the order of `format`."""

    columns: list[int]
    format: BoxFormat

    def read(self, table: TextTable, *, blanks: bool = False) -> Floats:
        """(R, 4) xyxy, in the table's units."""
        return to_xyxy(bounded(table.numbers(self.columns, blanks=blanks)), self.format)


def box_columns(table: TextTable) -> BoxColumns | None:
    """The columns that the header names as a box, in any order: corners, or a point and a size."""
    if table.find("x3") is not None:  # x1, y1, x2, y2 are then one side of a polygon.
        return None
    corner, far = _point(table, _LEFTS), _point(table, _RIGHTS)
    if corner and far and corner != far:
        return BoxColumns(corner + far, "xyxy")
    width, height = table.find(*_WIDTHS), table.find(*_HEIGHTS)
    if width is None or height is None:
        return None
    if center := _point(table, _CENTERS):
        return BoxColumns([*center, width, height], "cxcywh")
    return BoxColumns([*corner, width, height], "xywh") if corner else None


def _point(table: TextTable, x_names: tuple[str, ...]) -> list[int]:
    """The columns of the first x in `x_names` that the table has with its y; or none."""
    for x_name in x_names:
        y_name = {"left": "top", "right": "bottom", "maxx": "maxy", "xmax": "ymax"}.get(x_name)
        for prefix in ("", "bbox", "box", "bb", "roi"):
            x, y = (table.find(prefix + n) for n in (x_name, y_name or x_name.replace("x", "y")))
            if x is not None and y is not None:
                return [x, y]
    return []


def image_names(table: TextTable, column: int) -> list[str]:
    """Each row's image: its name in `column`, with whatever else tells the images apart.

    Frame numbers start again in each video, and file names in each split or camera.
    """
    if "" in (names := table.texts(column)):
        raise table.error(names.index(""), "it names no image.", "Fill in the cell on every row.")
    if (video := table.find(*_VIDEOS)) is not None:
        names = [f"{a}/{b}" for a, b in zip(table.texts(video), names, strict=True)]
    # Beside a still image, a time says when the box was drawn.
    within = _PARTS if names and is_image(names[0]) else [*_PARTS, *_TIMES]
    for other, word in enumerate(table.header or ()):
        if other != column and word in (*within, *_GROUPS, *SPLIT_NAMES):
            pairs = list(zip(names, table.texts(other), strict=True))
            if len(set(pairs)) > len(set(names)):
                form = "{name}/{part}" if word in within else "{part}/{name}"
                names = [form.format(name=name, part=part) for name, part in pairs]
    return names


class LabeledBoxes(NamedTuple):
    """M boxes of a batch, in the file's order."""

    image: Ints
    """(M,) each box's index in the batch, from 0."""
    label: Ints
    """(M,) each box's class, from 1."""
    boxes: Floats
    """(M, 4) float64 xyxy."""


@checked
def read_boxes(path: PathLike) -> Floats:
    """(M, 4) float64 xyxy from an NPY file, or from a table with or without a header."""
    data = read_bytes(path)
    with about_file(path):
        if data.startswith(np.lib.format.MAGIC_PREFIX):
            return as_boxes(parse_npy(data, path))
        table = parse_table(data, path)
        image = table.find(*_BATCH_NAMES)
        if image is not None and (count := len(set(image_names(table, image)))) > 1:
            raise InputError(
                f"it has the boxes of {count:,} images, but they would be matched as one image.",
                "Keep one image's rows, or give the file to `anchorcli coverage`.",
            )
        return _boxes(table, box_columns(table) or BoxColumns(_unnamed(table, _CORNERS), "xyxy"))


@checked
def read_labeled_boxes(path: PathLike) -> LabeledBoxes:
    """A table of `image,class,x1,y1,x2,y2`: in that order, or in any under a header."""
    table = read_table(path)
    image, label = table.find(*_BATCH_NAMES), table.find(*CLASS_NAMES)
    columns = box_columns(table)
    if image is None or label is None or columns is None:
        image, label, *corners = _unnamed(table, _LABELED)
        columns = BoxColumns(corners, "xyxy")
    found = LabeledBoxes(
        _whole(table, image, "image", 0, "Give its index in the batch, from 0."),
        _whole(table, label, "class", 1, "Count classes from 1: 0 is the background."),
        _boxes(table, columns),
    )
    return read_only(found)


def _unnamed(table: TextTable, layout: str) -> list[int]:
    """The columns of a table without a header, which must be those of `layout`."""
    count = layout.count(",") + 1
    if table.header or not len(table):
        cause = "its header does not name the columns." if table.header else "it is empty."
        raise InputError(cause, f"Give rows of {layout}, under those names.", path=table.path)
    columns = [column for column, kind in enumerate(table.kinds()) if kind != "-"]
    if len(columns) != count:
        cause = f"it has {len(columns)} values, not {count}."
        raise table.error(0, cause, f"Give {layout}, or name the columns in a header.")
    return columns


def _boxes(table: TextTable, columns: BoxColumns) -> Floats:
    boxes = columns.read(table)
    if len(wrong := np.flatnonzero((boxes[:, 2:] <= boxes[:, :2]).any(1))):
        cause = f"{','.join(f'{value:g}' for value in boxes[wrong[0]])} is not a box."
        raise table.error(wrong[0], cause, f"Give corners {_CORNERS}, with x2 > x1 and y2 > y1.")
    return as_boxes(boxes)


def _whole(table: TextTable, column: int, name: str, least: int, remedy: str) -> Ints:
    values = table.numbers([column])[:, 0]
    if (wrong := ~is_whole(values, least)).any():
        row = int(wrong.argmax())
        raise table.error(row, f"the {name} is {values[row]:g}.", remedy)
    return values.astype(np.intp)
