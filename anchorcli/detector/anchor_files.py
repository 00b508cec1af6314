"""Reading anchor files: NPY, NPZ, JSON, delimited text and arrays in source code."""

import re
from typing import Any

import msgspec
import numpy as np

from anchorcli.base.arrays import Floats, as_array
from anchorcli.base.errors import InputError, about_file, setting
from anchorcli.base.files import PathLike, decode_text, read_bytes
from anchorcli.base.limits import MAX_ANCHORS, MAX_PER_CELL
from anchorcli.base.shapes import COLUMNS, RowFormat, as_shape
from anchorcli.detector.schema import UNIT_WORDS, Side, Unit
from anchorcli.io.box_files import box_columns
from anchorcli.io.source_arrays import array_as_table
from anchorcli.io.tables import TextTable, parse_table
from anchorcli.io.tensors import is_numpy_file, parse_tensors
from anchorcli.io.text import looks_numeric

MOST_SIZES = 64
"""The most base anchors in a table that does not say it holds sizes."""
_ARRAY_NAMES = ("boxes", "anchors", "priors")
_PAIRS: list[tuple[RowFormat, tuple[str, ...], tuple[str, ...]]] = [
    ("xy", ("cx", "xcenter", "centerx", "x"), ("cy", "ycenter", "centery", "y")),
    ("wh", ("w", "width"), ("h", "height")),
]
_MAX_BYTES = MAX_ANCHORS * 4 * 8 + 2**16
_WIDEST_ROW = 9  # `export` writes five indices and a box. A longer line is not one anchor.
_WITH_VARIANCES = 8  # The four numbers of a box, and a variance for each.
_FEWEST_TO_SUM = 6  # In a shorter table of sizes, the last can be the sum by chance.
_DARKNET_KEY = re.compile(rb"\Aanchors *=")
_FOOTER = re.compile(r"(total|sum|mean|average)\w*:?|```", re.IGNORECASE)
_JSON_OBJECT = re.compile(r'\s*\{\s*["}]')
_OUR_HEADER = re.compile(r"from anchorcli for a (\d+x\d+) .*\s+Each row is (.*), in (.*)\. \*/")


class AnchorFile(msgspec.Struct):
    """A file's numbers, and what it says about them. These are also the keys of exported JSON."""

    anchors: Any
    box_format: RowFormat | None = None
    unit: Unit | None = None
    shape: tuple[Side, Side] | None = None


def read_anchor_file(path: PathLike) -> AnchorFile:
    """The numbers in a file, or in standard input for `-`. The content tells its kind."""
    data = read_bytes(path, _MAX_BYTES)
    with about_file(path):
        return _from_arrays(data, path) if is_numpy_file(data) else _from_text(data, path)


def read_sizes(path: PathLike, unit: str) -> Any:
    """A file's table of widths and heights as nested lists. It must not state another `unit`."""
    file = read_anchor_file(path)
    sizes = as_array(file.anchors, "the anchors")
    if file.box_format not in (None, "wh") or sizes.size > 2 * MAX_PER_CELL:
        raise InputError("it holds whole anchors, not a table of sizes.", "Give it to `recover`.")
    if file.unit not in (None, unit):
        raise InputError(
            f"its sizes are in {UNIT_WORDS[file.unit]}, and the detector's are not.",
            f"Add {setting('anchors.unit', file.unit)}.",
        )
    return sizes.astype(str).astype(float).tolist()  # float32's 1.1 stays 1.1.


def without_variances(array: Floats) -> Floats:
    """Drop the four variances that SSD's ports store after each box, or after all of them."""
    if (squeezed := array.squeeze()).ndim < 2 or array.size % _WITH_VARIANCES:
        return array
    halves = []
    if squeezed.shape[-1] == _WITH_VARIANCES:
        halves.append(squeezed.reshape(-1, 2, 4).swapaxes(0, 1))
    if len(squeezed) == 2:  # Caffe's PriorBox layer
        halves.append(squeezed.reshape(2, -1, 4))
    for boxes, variances in halves:
        if len(boxes) > 1 and (variances == variances[0]).all() and variances[0].max() <= 1:
            return np.asarray(boxes)
    return array


def _from_arrays(data: bytes, path: PathLike) -> AnchorFile:
    arrays = parse_tensors(data, path, prefer=_ARRAY_NAMES, limit=_MAX_BYTES)
    if len(arrays) > 1:
        raise InputError(
            f"it is not clear which array holds the anchors: it has {', '.join(arrays)}.",
            "Save them with numpy.save, or under the name boxes.",
        )
    return AnchorFile(arrays.popitem()[1])


def _from_text(data: bytes, path: PathLike) -> AnchorFile:
    text = decode_text(data)
    if stated := _from_json(text):
        return stated
    if (array := array_as_table(text)) is not None:
        return _from_source(text, array, path)
    table = parse_table(_DARKNET_KEY.sub(b"", data, 1), path)
    if not len(table) and b"\0" in data:
        raise InputError("it is not NPY, NPZ or text.", "Save it with numpy.save.")
    stated = _from_table(_without_footer(table))
    if len(table) == 4 and stated.anchors.shape[1] > _WIDEST_ROW:
        # TensorFlow Lite's box_priors.txt is y, x, h, w. Only corners all grow from line to line.
        first, last = np.split(stated.anchors, 2)
        if (last < first).any() or (last == last[0, 0]).all():
            stated.box_format = "cycxhw"
    return stated


def _from_source(text: str, array: str, path: PathLike) -> AnchorFile:
    """The `array` of some source code, with what the comment of our own C header states."""
    try:
        stated = _from_table(parse_table(array.encode(), path))
    except InputError as error:
        error.line = None  # It would count the table's lines, and not the file's.
        raise
    if not (header := _OUR_HEADER.search(text, 0, 1024)):
        return stated
    shape, columns, unit = header.groups()
    formats = {", ".join(names): box_format for box_format, names in COLUMNS.items()}
    units: dict[str, Any] = {words: unit for unit, words in UNIT_WORDS.items()}
    return AnchorFile(stated.anchors, formats.get(columns), units.get(unit), as_shape(shape))


def _without_footer(table: TextTable) -> TextTable:
    """`table` without a last row that starts with a word such as `Total`, or holds the sums."""
    if len(table) < _FEWEST_TO_SUM:
        return table
    before, last = table.cells(-2), table.cells(-1)
    body = table.select(range(len(table) - 1))
    if looks_numeric(before[0]) and _FOOTER.fullmatch(last[0]):
        return body
    # Only a row that outgrows the one before it is worth adding up the columns for.
    columns = [k for k in range(table.width) if looks_numeric(before[k]) and looks_numeric(last[k])]
    ends = table.select([-2, -1]).numbers(columns[-2:], blanks=True)
    if not (ends.size and (ends[1] > 2 * ends[0]).all()):
        return table
    values = table.numbers(columns[-2:])
    return body if np.allclose(values[:-1].sum(0), values[-1], rtol=1e-3) else table


def _from_json(text: str) -> AnchorFile | None:
    """Lists of numbers, alone or in an object. Any other list is left to `array_as_table`."""
    try:
        content = msgspec.json.decode(text, type=AnchorFile | list[Any], strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        if not _JSON_OBJECT.match(text):
            return None
        remedy = 'Give a list of rows, alone or under the key "anchors".'
        raise InputError(f"this JSON does not hold anchors: {error}.", remedy) from None
    stated: AnchorFile = AnchorFile(content) if isinstance(content, list) else content
    labeled = isinstance(stated.anchors, list) and dict in map(type, stated.anchors[:1])
    return None if labeled else stated


def _from_table(table: TextTable) -> AnchorFile:
    """A table's anchors, in the order of its columns, and the format if a header names it."""
    if named := box_columns(table):
        x, y, third, fourth = named.columns
        if named.format == "xywh":  # MediaPipe's x, y, w, h is a center, and COCO's a corner.
            doubtful = x == table.find("x") and table.find("base") is None  # Ours is a corner.
            return AnchorFile(table.numbers(named.columns), None if doubtful else "xywh")
        if y < x:
            turned: RowFormat = "yxyx" if named.format == "xyxy" else "cycxhw"
            return AnchorFile(table.numbers([y, x, fourth, third]), turned)
        return AnchorFile(table.numbers(named.columns), named.format)
    for box_format, first, second in _PAIRS:
        columns = [column for name in (first, second) if (column := table.find(*name)) is not None]
        if len(columns) == 2:
            return AnchorFile(table.numbers(columns), box_format)
    return AnchorFile(_unnamed(table))


def _unnamed(table: TextTable) -> Floats:
    values = table.numbers([column for column, kind in enumerate(table.kinds()) if kind != "-"])
    # An index may come first, or all five columns that `export` puts before the numbers.
    if values.shape[1] in range(3, _WIDEST_ROW + 1, 2) and (np.diff(values[:, 0]) == 1).all():
        values = without_variances(values[:, 1:])
        values = values[:, 4:] if values.shape[1] > 4 else values
    values = without_variances(values)
    rows, columns = values.shape
    sideways = columns == 1 or (rows in (1, 4) and columns > _WIDEST_ROW)
    sizes = columns % 2 == 0 and values.size <= 2 * MOST_SIZES
    if rows and columns not in (2, 4) and not sideways and not sizes:
        raise table.error(
            0,
            f"it has {columns} values, not the four of a box or the two of a center.",
            "Keep only those columns, or name them in a header such as x1,y1,x2,y2.",
        )
    return values
