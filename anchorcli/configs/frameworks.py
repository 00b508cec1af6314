"""The frameworks whose configs are read or written. Only the one that is needed is imported.

To add one, write a module with `read(reading)`, `paste_lines(detector)` or both, and list it here.
"""

import os
import re
from importlib import import_module
from typing import Any

from anchorcli.base.arguments import checked
from anchorcli.configs.paste import NoSuchFormError, Snippet
from anchorcli.configs.reading import Reading
from anchorcli.detector.file import to_toml
from anchorcli.detector.model import Detector
from anchorcli.detector.source import MistakeError, Source

# Each reader, with what users call its files and how some line starts in them. The first wins.
READERS = {
    "darknet.read": ("Darknet cfg", r"(?i:\[(net|network|yolo|region|convolutional)\])"),
    "keras_retinanet.read": ("keras-retinanet INI", r"(?i:\[(anchor_parameters|pyramid_levels)\])"),
    "mmdetection.model.read": ("MMDetection Python config", r"(_base_|model) *="),
    "reading.read_detector_file": ("detector file (TOML)", r"version *=|\[(input|grid|anchors)\]"),
    "mediapipe.read": (
        "MediaPipe pbtxt",
        r"node *:? *[{<]|(calculator|input_size_\w+) *:|.{0,99}SsdAnchorsCalculatorOpt",
    ),
    "tensorflow.pipeline.read": ("pipeline.config", r"(model|\w{0,20}anchor_generator) *:? *[{<]"),
    "detectron2.read": ("Detectron2 YAML", r"(MODEL|_BASE_) *:"),
    "yolov5.read": ("YOLOv5 YAML", r"(anchors\w*|backbone|head|nc) *:"),
}
_BY_SUFFIX = {".toml": "reading.read_detector_file", ".py": "mmdetection.model.read"}

# The paste lines for each `framework` of a detector file.
WRITERS = {
    "caffe": "source_code.caffe",
    "darknet": "darknet.paste_lines",
    "detectron2": "detectron2.paste_lines",
    "efficientdet": "source_code.efficientdet",
    "keras-retinanet": "keras_retinanet.paste_lines",
    "mediapipe": "mediapipe.paste_lines",
    "mediapipe-model-maker": "source_code.model_maker",
    "mmdetection": "mmdetection.generators.paste_lines",
    "py-faster-rcnn": "source_code.py_faster_rcnn",
    "pytorch-retinanet": "source_code.pytorch_retinanet",
    "retinaface": "source_code.retinaface",
    "scrfd": "mmdetection.generators.paste_lines",
    "tf-object-detection": "tensorflow.generators.paste_lines",
    "torchvision": "torchvision.paste_lines",
    "ultraface": "source_code.ultraface",
    "yolov5": "yolov5.paste_lines",
}


def read_any(name: str) -> Source:
    """The config at `FILE` or `FILE#NAME`, whichever framework it is from."""
    reading = Reading(name)
    try:
        _function(_reader(reading))(reading)
    except MistakeError as mistake:
        return reading.source(mistake.finding)
    return reading.source()


@checked
def config_lines(detector: Detector) -> Snippet:
    """A detector's base anchors, as lines to paste into the config of its `framework`.

    Without a framework, or if its config cannot express them, they are a detector file's table.
    """
    place = "the detector file"
    if writer := WRITERS.get(detector.framework or ""):
        try:
            snippet: Snippet = _function(writer)(detector)
        except NoSuchFormError:
            place += f" ({detector.framework}'s own config cannot hold anchors of this form)"
        else:
            return snippet
    table = to_toml(detector).partition("\n[anchors]\n")[2].partition("\n\n")[0]
    return Snippet(place, ["[anchors]", *table.splitlines()])


def _reader(reading: Reading) -> str:
    if reader := _BY_SUFFIX.get(os.path.splitext(reading.path)[1].lower()):
        return reader
    for reader, (_, start) in READERS.items():
        if re.search(rf"(?m)^[ \t]*+(?!#)(?:{start})", reading.text):
            return reader
    raise reading.start.error(
        "it is not a config that anchorcli knows.",
        f"Pass one of these: {', '.join(title for title, _ in READERS.values())}.",
    )


def _function(dotted: str) -> Any:
    module, _, name = dotted.rpartition(".")
    return getattr(import_module(f"anchorcli.configs.{module}"), name)
