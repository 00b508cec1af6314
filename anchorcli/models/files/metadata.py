"""What model files state about themselves, such as class names, normalization and anchors."""

import ast
import io
import json
import re
import struct
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from anchorcli.models.files.graph import GRAY, Metadata

_MAX_LABEL_BYTES = 1 << 20  # Far more than any list of classes needs.
_LABEL_FILES = (2, 3)  # TENSOR_AXIS_LABELS and TENSOR_VALUE_LABELS.
_NORMALIZATION_OPTIONS = 1
_MEDIAPIPE_IOU = 0.3  # The file does not state it. This is the default of MediaPipe's detector.
_ULTRALYTICS_FILES = ("metadata.json", "temp_meta.txt", "meta.txt")
_ULTRALYTICS_PRESETS = ("yolov8", "yolo11", "yolo26")
_YOLOV5_PRESETS = ("yolov5", "yolov5-p6")


def exporter_metadata(entries: Mapping[str, Any]) -> Metadata:
    """Read an exporter's entries, whose values may be Python's `str()` of what they stand for."""
    stated = {key: _parsed(value) for key, value in entries.items()}
    # Ultralytics and YOLOv5 write `names`, and PaddleOCR's tools write `character`.
    found = Metadata(class_names(entries.get("names") or entries.get("character", "")))
    is_ultralytics = stated.get("author") == "Ultralytics"
    if not (is_ultralytics or {"stride", "names"} <= set(stated)):
        return found
    # The description often holds a private path, so nothing but the model's name is taken.
    title = re.sub(r"trained on.*|-", "", str(stated.get("description")).lower())
    presets = sorted(_ULTRALYTICS_PRESETS, key=lambda name: name not in title)
    is_detr = "detr" in title or stated.get("head") == "RTDETRDecoder"
    has_nms = isinstance(args := stated.get("args"), dict) and args.get("nms")
    return found._replace(
        normalization={"mean": 0, "std": 255, "pad": GRAY},
        presets=(*presets, *(() if is_ultralytics else _YOLOV5_PRESETS)),
        task="detr" if is_detr else str(stated.get("task", "")),
        shape=_pair(stated.get("imgsz")),
        keypoints=_pair(stated.get("kpt_shape")),
        # YOLOv10 ended in a top-k before there was an entry to say so.
        ends_in_table=bool(has_nms or stated.get("end2end", "yolov10" in title)),
    )


def class_names(stated: object) -> tuple[str, ...]:
    """Names, one per line, or as a list or a dict."""
    if isinstance(stated, str) and not stated.startswith(("[", "{")):
        return tuple(line.strip() for line in stated.strip().splitlines())
    names = _parsed(stated)
    if isinstance(names, dict):
        names = list(names.values())
    return tuple(map(str, names)) if isinstance(names, list) else ()


def _parsed(value: object) -> Any:
    """What a text in JSON or in Python's notation stands for. Anything else stays as it is."""
    for parse in (json.loads, ast.literal_eval) if isinstance(value, str) else ():
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return parse(str(value)[:_MAX_LABEL_BYTES])
    return value


def _pair(value: object) -> tuple[int, ...]:
    """Two whole numbers above 0, or else nothing."""
    pair = tuple(value) if isinstance(value, list | tuple) and len(value) == 2 else ()
    return pair if all(isinstance(n, int) and n > 0 for n in pair) else ()


def tflite_metadata(block: bytes, file: bytes) -> Metadata:
    """Read a TFLITE_METADATA `block`, and the label files that are zipped onto the model `file`.

    Fields are numbered as in TensorFlow Lite's metadata_schema.fbs.
    """
    stated, labels = dict[str, Any](), list(_ULTRALYTICS_FILES)
    for graph in _Table.root(block).tables(3)[:1] if block else ():
        for unit in (unit for tensor in graph.tables(2) for unit in tensor.tables(4)):
            if unit.number(0, "b") == _NORMALIZATION_OPTIONS and (options := unit.table(1)):
                mean, std = (np.frombuffer(options.vector(k, 4), "<f4").squeeze() for k in (0, 1))
                stated["normalization"] = {"mean": mean.tolist(), "std": std.tolist()}
        attached = [entry for tensor in graph.tables(3) for entry in tensor.tables(6)]
        labels += [e.vector(0).decode() for e in attached if e.number(2, "b") in _LABEL_FILES]
        for custom in graph.tables(9):
            if custom.vector(0) == b"DETECTOR_METADATA":
                stated |= _mediapipe_anchors(_Table.root(custom.vector(1)))
    with suppress(zipfile.BadZipFile, StopIteration), zipfile.ZipFile(io.BytesIO(file)) as archive:
        with archive.open(next(name for name in labels if name in archive.namelist())) as entry:
            text = entry.read(_MAX_LABEL_BYTES).decode(errors="replace")
        entries = _parsed(text)
        if not (isinstance(entries, dict) and "names" in entries):
            entries = {"names": text}
        return exporter_metadata(entries)._replace(**stated)
    return Metadata(**stated)


def _mediapipe_anchors(options: "_Table") -> dict[str, Any]:
    """Fields are numbered as in MediaPipe's object_detector_metadata_schema.fbs."""
    section, decoding = options.table(1), options.table(2)
    if not (section and decoding and (fixed := section.table(0))):
        return {}
    rows = [[anchor.number(k, "f") for k in (1, 0, 3, 2)] for anchor in fixed.tables(0)]
    rule = {
        "kind": "deltas",
        "weights": [decoding.number(k, "f") for k in (6, 7, 8, 9)],
        "order": "yxhw",
        "size": "exp" if decoding.number(10, "?") else "linear",
    }
    # MediaPipe's detector keeps each anchor's best class, and suppresses across classes.
    scores = {"activation": "sigmoid", "best_class": True}
    nms = {"iou": _MEDIAPIPE_IOU, "across_classes": True}
    rules = {"decoding": rule, "scores": scores, "nms": nms}
    return {"anchors": np.array(rows, np.float32), "rules": rules}


class _Table(NamedTuple):
    """A FlatBuffers table. LiteRT has no generated classes for the metadata's schemas."""

    data: bytes
    start: int

    @classmethod
    def root(cls, data: bytes) -> "_Table":
        return cls(data, cls(data, 0)._follow(0))

    def number(self, field: int, kind: str) -> Any:
        place = self._place(field)
        return self._read(kind, place) if place else 0

    def table(self, field: int) -> "_Table | None":
        place = self._place(field)
        return _Table(self.data, self._follow(place)) if place else None

    def tables(self, field: int) -> list["_Table"]:
        return [_Table(self.data, self._follow(place)) for place in self._items(field, 4)]

    def vector(self, field: int, item_size: int = 1) -> bytes:
        items = self._items(field, item_size)
        return self.data[items.start : items.stop]

    def _items(self, field: int, size: int) -> range:
        if not (place := self._place(field)):
            return range(0)
        start = self._follow(place) + 4
        return range(start, start + size * self._read("I", start - 4), size)

    def _place(self, field: int) -> int:
        index, entry = self.start - self._read("i", self.start), 4 + 2 * field
        offset = self._read("H", index + entry) if entry < self._read("H", index) else 0
        return self.start + offset if offset else 0

    def _follow(self, place: int) -> int:
        return place + int(self._read("I", place))

    def _read(self, kind: str, place: int) -> Any:
        return struct.unpack_from(f"<{kind}", self.data, place)[0]
