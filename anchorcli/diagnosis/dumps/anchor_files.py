"""Reading dumped anchors: NPY, NPZ, JSON and delimited text."""

import io
import re
import zipfile
from typing import Any

import msgspec
import numpy as np

from anchorcli.base.arrays import Floats
from anchorcli.base.errors import InputError
from anchorcli.base.files import PathLike, read_bytes
from anchorcli.base.limits import MAX_ANCHORS
from anchorcli.base.shapes import Shape
from anchorcli.detector.schema import Side, Unit
from anchorcli.diagnosis.dumps.anchor_dump import AnchorDump, RowFormat
from anchorcli.io.box_columns import box_columns
from anchorcli.io.code_pages import decode
from anchorcli.io.npy import parse_npy
from anchorcli.io.tables import TextTable, parse_table

SUFFIXES = (".npy", ".npz", ".csv", ".tsv", ".txt", ".json")

_ARRAY_NAMES = ("boxes", "anchors", "priors")
_MAX_BYTES = MAX_ANCHORS * 4 * 8 + 2**16
_JSON_START = re.compile(r"\s*[\[{]")


class _Exported(msgspec.Struct):
    anchors: list[Any]
    box_format: RowFormat | None = None
    unit: Unit | None = None
    shape: tuple[Side, Side] | None = None


def read_anchors(path: PathLike, box_format: RowFormat | None = None) -> AnchorDump:
    """The anchors in a file, or in standard input for `-`. Its content tells its kind.

    `box_format` takes the place of what a header says, or of a guess from the numbers.
    """
    data = read_bytes(path, _MAX_BYTES)
    if data.startswith(b"PK"):
        return AnchorDump.of(parse_npy(_from_archive(data, path), path), path, box_format)
    if data.startswith(np.lib.format.MAGIC_PREFIX):
        return AnchorDump.of(parse_npy(data, path), path, box_format)
    if _JSON_START.match(decode(data[:1024])):
        stated = _from_json(data, path)
        shape = Shape(*stated.shape) if stated.shape else None
        return AnchorDump.of(
            stated.anchors, path, box_format or stated.box_format, stated.unit, shape
        )
    table = parse_table(data, path)
    if not len(table) and b"\0" in data:
        raise InputError("it is not NPY, NPZ or text.", "Save it with numpy.save.", path=path)
    values, named = _from_table(table)
    return AnchorDump.of(values, path, box_format or named)


def _from_archive(data: bytes, path: PathLike) -> bytes:
    """The NPY file that holds the anchors, out of those in an NPZ."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            arrays = {m.filename[:-4]: m for m in archive.infolist() if m.filename[-4:] == ".npy"}
            names = list(arrays) if len(arrays) == 1 else [n for n in _ARRAY_NAMES if n in arrays]
            if len(names) == 1 and arrays[names[0]].file_size <= _MAX_BYTES:
                return archive.read(arrays[names[0]])
    except Exception as error:  # Each decompressor has errors of its own.
        raise InputError("it is not a whole NPZ file.", "Save it again.", path=path) from error
    if len(names) == 1:
        raise InputError(f"it holds more than {MAX_ANCHORS:,} anchors.", "Use fewer.", path=path)
    raise InputError(
        f"it is not clear which array holds the anchors: it has {', '.join(arrays) or 'none'}.",
        "Save them with numpy.save, or under the name boxes; pickled objects are never loaded.",
        path=path,
    )


def _from_json(data: bytes, path: PathLike) -> _Exported:
    try:
        content = msgspec.json.decode(decode(data), type=_Exported | list[Any])
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(
            f"it is not anchors in JSON: {error}.",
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
            "Give such a table to a detector with --anchors.",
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
    values = table.numbers(columns)
    # pandas heads unnamed columns with their numbers.
    return values[1:] if values[:1].tolist() == [[0, 1, 2, 3]] else values
