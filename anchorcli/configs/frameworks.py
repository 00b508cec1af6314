"""The frameworks whose configs are read or written. Only the one that is needed is imported.

To add one, write a module with `read(reading)`, `paste_lines(detector)` or both, and list it here.
"""

import os
import re
from importlib import import_module
from typing import Any, NamedTuple

from anchorcli.base.arguments import checked
from anchorcli.configs.paste import NoSuchFormError, Snippet
from anchorcli.configs.reading import Reading
from anchorcli.detector.file import to_toml
from anchorcli.detector.model import Detector
from anchorcli.detector.source import MistakeError, Source


class Framework(NamedTuple):
    """How a framework's config is recognized, and the functions that read and write it."""

    name: str
    """The detector file's `framework`."""
    writer: str | None
    reader: str | None = None
    title: str = ""
    """What users call the config."""
    line_start: str = ""
    """A pattern for the start of some line in every such config."""
    suffix: str | None = None
    """A file name ending that settles it."""


# A config goes to the first framework whose pattern it has.
FRAMEWORKS = (
    Framework(
        "darknet",
        "darknet.paste_lines",
        "darknet.read",
        "Darknet cfg",
        r"(?i:\[(net|network|yolo|region|convolutional)\])",
    ),
    Framework(
        "keras-retinanet",
        "keras_retinanet.paste_lines",
        "keras_retinanet.read",
        "keras-retinanet INI",
        r"(?i:\[(anchor_parameters|pyramid_levels)\])",
    ),
    Framework(
        "mmdetection",
        "mmdetection.generators.paste_lines",
        "mmdetection.model.read",
        "MMDetection Python config",
        r"(_base_|model) *=",
        ".py",
    ),
    Framework(
        "anchorcli",
        None,
        "reading.read_detector_file",
        "detector file (TOML)",
        r"version *=|\[(input|grid|anchors)\]",
        ".toml",
    ),
    Framework(
        "mediapipe",
        "mediapipe.paste_lines",
        "mediapipe.read",
        "MediaPipe pbtxt",
        r"node *:? *[{<]|(calculator|input_size_\w+) *:|.{0,99}SsdAnchorsCalculatorOpt",
    ),
    Framework(
        "tf-object-detection",
        "tensorflow.generators.paste_lines",
        "tensorflow.pipeline.read",
        "TensorFlow pipeline.config",
        r"(model|\w{0,20}anchor_generator) *:? *[{<]",
    ),
    Framework(
        "detectron2",
        "detectron2.paste_lines",
        "detectron2.read",
        "Detectron2 YAML",
        r"(MODEL|_BASE_) *:",
    ),
    Framework(
        "yolov5",
        "yolov5.paste_lines",
        "yolov5.read",
        "YOLOv5 YAML",
        r"(anchors\w*|backbone|head|nc) *:",
    ),
    Framework("caffe", "source_code.caffe"),
    Framework("efficientdet", "source_code.efficientdet"),
    Framework("mediapipe-model-maker", "source_code.model_maker"),
    Framework("py-faster-rcnn", "source_code.py_faster_rcnn"),
    Framework("pytorch-retinanet", "source_code.pytorch_retinanet"),
    Framework("retinaface", "source_code.retinaface"),
    Framework("scrfd", "mmdetection.generators.paste_lines"),
    Framework("torchvision", "torchvision.paste_lines"),
    Framework("ultraface", "source_code.ultraface"),
)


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
    if writer := next((f.writer for f in FRAMEWORKS if f.name == detector.framework), None):
        try:
            snippet: Snippet = _function(writer)(detector)
        except NoSuchFormError:
            place += f" ({detector.framework}'s own config cannot hold anchors of this form)"
        else:
            return snippet
    table = to_toml(detector).partition("\n[anchors]\n")[2].partition("\n\n")[0]
    return Snippet(place, ["[anchors]", *table.splitlines()])


def _reader(reading: Reading) -> str:
    readers = {framework.reader: framework for framework in FRAMEWORKS if framework.reader}
    for reader, framework in readers.items():
        if framework.suffix == os.path.splitext(reading.path)[1].lower():
            return reader
    for reader, framework in readers.items():
        if re.search(rf"(?m)^[ \t]*+(?!#)(?:{framework.line_start})", reading.text):
            return reader
    raise reading.start.error(
        "it is not a config that anchorcli knows.",
        f"Pass one of these: {', '.join(framework.title for framework in readers.values())}.",
    )


def _function(dotted: str) -> Any:
    module, _, name = dotted.rpartition(".")
    return getattr(import_module(f"anchorcli.configs.{module}"), name)
