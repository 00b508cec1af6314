"""Telling which framework wrote a config, and importing that reader alone."""

import os
import re
from importlib import import_module

from anchorcli.configs.reading import Reading
from anchorcli.detector.source import MistakeError, Source

_BY_SUFFIX = {".toml": "own", ".py": "mmdetection"}

# Each reader, with how a line starts in its files. The first that is found wins.
_BY_LINE = {
    "darknet": r"(?i:\[(net|network|yolo|region|convolutional)\])",
    "keras_retinanet": r"(?i:\[(anchor_parameters|pyramid_levels)\])",
    "mmdetection": r"(_base_|model) *=",
    "own": r"version *=|\[(input|grid|anchors)\]",
    "mediapipe": r"node *:? *[{<]|(calculator|input_size_\w+) *:|.{0,99}SsdAnchorsCalculatorOpt",
    "tensorflow": r"(model|\w{0,20}anchor_generator) *:? *[{<]",
    "detectron2": r"(MODEL|_BASE_) *:",
    "yolov5": r"(anchors\w*|backbone|head|nc) *:",
}


def read_any(name: str) -> Source:
    """The config at `FILE` or `FILE#NAME`, whichever framework it is from."""
    reading = Reading(name)
    try:
        import_module(f"anchorcli.configs.{_reader(reading)}").read(reading)
    except MistakeError as mistake:
        return reading.source(mistake.finding)
    return reading.source()


def _reader(reading: Reading) -> str:
    if reader := _BY_SUFFIX.get(os.path.splitext(reading.path)[1].lower()):
        return reader
    for reader, start in _BY_LINE.items():
        if re.search(rf"(?m)^[ \t]*+(?!#)(?:{start})", reading.text):
            return reader
    raise reading.start.error(
        "it is not a config that anchorcli knows.",
        "Pass a detector file (TOML), YOLOv5 YAML, Darknet cfg, TensorFlow pipeline.config, "
        "MediaPipe pbtxt, keras-retinanet INI, Detectron2 YAML or MMDetection Python config.",
    )
