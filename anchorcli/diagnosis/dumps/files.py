"""Reading anchor files: NPY, NPZ, JSON and delimited text."""

import re
from typing import Any

import msgspec
import numpy as np

from anchorcli.base.arguments import checked
from anchorcli.base.arrays import Floats
from anchorcli.base.errors import InputError, option
from anchorcli.base.files import PathLike, read_bytes
from anchorcli.base.limits import MAX_ANCHORS
from anchorcli.detector.schema import Side, Unit
from anchorcli.diagnosis.dumps.dump import AnchorDump, RowFormat
from anchorcli.io.box_files import box_columns
from anchorcli.io.tables import TextTable, parse_table
from anchorcli.io.tensors import is_numpy_file, parse_tensors
from anchorcli.io.text import decode

SUFFIXES = (".npy", ".npz", ".csv", ".tsv", ".txt", ".json")

_ARRAY_NAMES = ("boxes", "anchors", "priors")
_MAX_BYTES = MAX_ANCHORS * 4 * 8 + 2**16
_JSON_START = re.compile(r"\s*[\[{]")


class _Exported(msgspec.Struct):
    anchors: list[Any]
    box_format: RowFormat | None = None
    unit: Unit | None = None
    shape: tuple[Side, Side] | None = None


@checked
def read_anchors(path: PathLike, box_format: RowFormat | None = None) -> AnchorDump:
    """Read the anchors in a file, or in standard input for `-`. The content tells its kind.

    `box_format` overrides the header, and saves guessing the format from the numbers.
    """
    data = read_bytes(path, _MAX_BYTES)
    if is_numpy_file(data):
        arrays = parse_tensors(data, path, prefer=_ARRAY_NAMES, limit=_MAX_BYTES)
        if len(arrays) > 1:
            raise InputError(
                f"it is not clear which array holds the anchors: it has {', '.join(arrays)}.",
                "Save them with numpy.save, or under the name boxes.",
                path=path,
            )
        return AnchorDump.of(arrays.popitem()[1], path, box_format)
    if _JSON_START.match(decode(data[:1024])):
        stated = _from_json(data, path)
        return AnchorDump.of(
            stated.anchors, path, box_format or stated.box_format, stated.unit, stated.shape
        )
    table = parse_table(data, path)
    if not len(table) and b"\0" in data:
        raise InputError("it is not NPY, NPZ or text.", "Save it with numpy.save.", path=path)
    values, named = _from_table(table)
    return AnchorDump.of(values, path, box_format or named)


def _from_json(data: bytes, path: PathLike) -> _Exported:
    try:
        content = msgspec.json.decode(decode(data), type=_Exported | list[Any])
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(
            f"this JSON does not hold anchors: {error}.",
            'Give a list of four-number lists, alone or under the key "anchors".',
            path=path,
        ) from None
    stated: _Exported = _Exported(content) if isinstance(content, list) else content
    return stated


def _from_table(table: TextTable) -> tuple[Floats, RowFormat | None]:
    """A table's anchors, in the order of its columns, and the format if a header names it."""
    if named := box_columns(table):
        x, y, third, fourth = named.columns
        if named.format == "xywh":  # MediaPipe's x, y, w, h is a center, and COCO's a corner.
            return table.numbers(named.columns), None if x == table.find("x") else "xywh"
        if y < x:
            turned: RowFormat = "yxyx" if named.format == "xyxy" else "cycxhw"
            return table.numbers([y, x, fourth, third]), turned
        return table.numbers(named.columns), named.format
    for names in (("cx", "cy"), ("xcenter", "ycenter"), ("x", "y")):
        centers = [column for name in names if (column := table.find(name)) is not None]
        if len(centers) == 2:
            return table.numbers(centers), "xy"
    if table.find("w", "width") is not None:
        raise InputError(
            "it lists widths and heights, but no positions.",
            f"Give such a table to a detector with {option('anchors')}.",
            path=table.path,
        )
    return _unnamed(table), None


def _unnamed(table: TextTable) -> Floats:
    columns = [column for column, kind in enumerate(table.kinds()) if kind != "-"]
    if len(columns) in (3, 5, 7, 9):
        # An index may come first, or all five columns that `export` puts before the numbers.
        steps = np.diff(table.numbers(columns[:1], blanks=True)[:, 0])
        if (steps[1:] == 1).all():
            columns = columns[1 if len(columns) < 7 else 5 :]
    # TensorFlow Lite's box_priors.txt has a line for each of the four numbers.
    sideways = len(columns) == 1 or (len(table) in (1, 4) and len(columns) > 9)
    if len(table) and len(columns) not in (2, 4) and not sideways:
        raise table.error(
            0,
            f"it has {len(columns)} values, not the four of a box or the two of a center.",
            "Keep only those columns, or name them in a header such as x1,y1,x2,y2.",
        )
    return table.numbers(columns)
