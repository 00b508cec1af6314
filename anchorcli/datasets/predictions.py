"""Reading a trained model's detections: COCO results, or YOLO files with scores."""

import os
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import msgspec
import numpy as np

from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.errors import InputError
from anchorcli.base.files import PathLike
from anchorcli.base.limits import MAX_COORDINATE
from anchorcli.base.results import unreported
from anchorcli.base.text import counted
from anchorcli.datasets.files import files_under, label_texts
from anchorcli.datasets.formats import Request, yolo
from anchorcli.datasets.formats.label_files import read_rows
from anchorcli.datasets.reading import on_disk
from anchorcli.io.json_files import WrongValue, read_json_in_batches

PredictionsLike: TypeAlias = PathLike | Sequence[Mapping[str, Any]]
"""A file or a folder of predictions, or COCO results as a list of dicts."""

_COCO_FORM = "Give COCO results: a list with image_id, category_id, bbox and score in each item."
_YOLO_FORM = "Give the class, center x, center y, width, height and score, as --save-conf writes."


class Keys(NamedTuple):
    """What P predictions call their images, or their classes."""

    distinct: Sequence[int | str]
    place: Ints
    """(P,) each prediction's place in `distinct`."""


@dataclass(frozen=True, eq=False)
class Predictions:
    """P detections as they are written, in the order of the file."""

    format: Literal["coco", "yolo"]
    images: Keys
    """COCO's ids, or the paths of YOLO's files, with those of the empty files."""
    classes: Keys
    values: Floats
    """(P, 4). COCO has xywh in pixels, and YOLO has cxcywh in fractions."""
    scores: Floats
    file_names: Keys | None = None
    """Ultralytics adds these to COCO's results, since it makes up the ids."""


class _Bbox(msgspec.Struct, array_like=True, forbid_unknown_fields=True, gc=False):
    x: float
    y: float
    width: float
    height: float


class _Result(msgspec.Struct, gc=False):
    image_id: int | str
    category_id: int | str
    bbox: _Bbox
    score: float
    file_name: str | None = None


_TABLE_SIZE = 1 << 20
"""Ids below this, as COCO's own are, go through a table, which is quicker than sorting them."""
_PACKED_BBOX = np.dtype([("header", "u1"), ("numbers", [("tag", "u1"), ("value", ">f8")], 4)])
"""How MessagePack writes an array of four floats."""


def read_predictions(source: PredictionsLike) -> Predictions:
    """The detections in a file, a folder or a list. There is at least one, and all are finite."""
    if isinstance(source, str | os.PathLike):
        with on_disk(source) as path:
            is_yolo = os.path.isdir(path) or path.lower().endswith(".txt")
            return _checked(_read_yolo(path) if is_yolo else _read_coco(path), path)
    try:
        plain = msgspec.to_builtins(source, enc_hook=lambda value: value.tolist())
        results = msgspec.convert(plain, list[_Result], strict=False)
    except (msgspec.ValidationError, AttributeError, TypeError) as error:
        raise InputError(f"the predictions are not COCO results: {error}.", _COCO_FORM) from None
    return _checked(_joined([_columns(results)]), None)


def _checked(found: Predictions, path: str | None) -> Predictions:
    if not len(found.scores):
        remedy = "Give a file of COCO results, or the folder of YOLO's .txt files."
        raise InputError("there are no predictions.", remedy, path=path)
    # NaN fails both comparisons.
    farthest = np.maximum(found.values.max(), -found.values.min())
    if not (farthest <= MAX_COORDINATE and np.isfinite(found.scores).all()):
        row = ((np.abs(found.values) <= MAX_COORDINATE).all(1) & np.isfinite(found.scores)).argmin()
        image = found.images.distinct[found.images.place[row]]
        cause = f"a prediction for image {image} has a number that is huge or not finite."
        raise InputError(cause, "Remove it, or check whether training diverged.", path=path)
    return found


def _read_coco(path: str) -> Predictions:
    try:
        return _joined(read_json_in_batches(path, list[_Result], None, _columns)[1])
    except WrongValue as error:
        cause = f"it does not hold COCO results: {error.cause}"
        raise InputError(cause, _COCO_FORM, path=path, line=error.line) from None


_Batch: TypeAlias = tuple[Any, Any, Floats, Floats, Any]


def _columns(results: list[_Result]) -> _Batch:
    # Packing the boxes copies their numbers several times faster than iterating over them does.
    packed = msgspec.msgpack.encode([result.bbox for result in results])
    start = len(packed) - len(results) * _PACKED_BBOX.itemsize
    boxes = np.frombuffer(packed, _PACKED_BBOX, offset=start)["numbers"]["value"]
    return (
        _ids([result.image_id for result in results]),
        _ids([result.category_id for result in results]),
        boxes,
        _packed([result.score for result in results], "d"),
        np.array(
            [r.file_name for r in results] if results and results[0].file_name else [], object
        ),
    )


def _ids(written: list[Any]) -> Any:
    """An array of int64 if the ids are all such numbers, or else of objects."""
    try:
        return _packed(written, "q")
    except struct.error:
        return np.array(written, object)


def _packed(numbers: list[Any], code: str) -> Any:
    """An array of `struct`'s type `code`. NumPy takes twice as long, and turns "007" into 7."""
    return np.frombuffer(struct.pack(f"{len(numbers)}{code}", *numbers), code)


def _joined(batches: Sequence[_Batch]) -> Predictions:
    images, classes, values, scores, names = map(np.concatenate, zip(*batches, strict=True))
    values = values.astype(np.float64, copy=False)
    file_names = _keys(names) if len(names) == len(images) and names.all() else None
    return Predictions("coco", _keys(images), _keys(classes), values, scores, file_names)


def _keys(ids: Any) -> Keys:
    if ids.dtype == object:
        places = {key: place for place, key in enumerate(dict.fromkeys(ids))}
        return Keys(list(places), np.fromiter(map(places.__getitem__, ids), np.intp, len(ids)))
    if len(ids) and ids.min() >= 0 and ids.max() < _TABLE_SIZE:
        used = np.zeros(ids.max() + 1, bool)
        used[ids] = True
        return Keys(np.flatnonzero(used).tolist(), (used.cumsum() - 1)[ids])
    distinct, index = np.unique(ids, return_inverse=True)
    return Keys(distinct.tolist(), index)


def _read_yolo(path: str) -> Predictions:
    files = label_texts(files_under(path)) if os.path.isdir(path) else [path]
    rows = read_rows(Request(path, files, (), False, unreported), lambda head: True)
    numbers, widths = yolo.numbers_in(rows)
    if (odd := widths != yolo.SCORED_BOX).any():
        row = int(odd.argmax())
        count = counted(int(widths[row]), "number")
        raise rows.error(row, f"it has {count}, but a box with its score takes 6.", _YOLO_FORM)
    table = numbers.reshape(-1, yolo.SCORED_BOX)
    label, scores = yolo.class_numbers(rows, table[:, 0]), table[:, 5]
    if (wrong := (scores < 0) | (scores > 1)).any():
        cause = "its last number is not a score from 0 to 1."
        raise rows.error(int(wrong.argmax()), cause, _YOLO_FORM)
    images = Keys(list(rows.files), rows.file)
    return Predictions("yolo", images, _keys(label.astype(np.int64)), table[:, 1:5], scores)
