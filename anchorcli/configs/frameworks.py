"""The frameworks whose configs are read or written. Only the one that is needed is imported.

To add one, write a module with `read(reading)`, `write(change)` or both, and list it here.
"""

import os
import re
from importlib import import_module
from typing import Any

from anchorcli.base.arguments import checked
from anchorcli.base.errors import InputError, worded
from anchorcli.configs.paste import Change, NoSuchFormError, Snippet, differing, dotted, joined
from anchorcli.configs.reading import Reading
from anchorcli.detector.file import from_tables, to_toml
from anchorcli.detector.model import Detector
from anchorcli.detector.presets import preset_names, preset_tables
from anchorcli.detector.source import MistakeError, Source

# Each reader, with what users call its files and how some line starts in them. The first wins.
READERS = {
    "darknet.read": ("Darknet cfg", r"(?i:\[(net|network|yolo|region|convolutional)\])"),
    "keras_retinanet.read": ("keras-retinanet INI", r"(?i:\[(anchor_parameters|pyramid_levels)\])"),
    "mmdetection.model.read": (
        "MMDetection Python config",
        r"(_base_|model|\w*_pipeline) *=|with read_base",
    ),
    "reading.read_detector_file": ("detector file (TOML)", r"version *=|\[(input|grid|anchors)\]"),
    "mediapipe.read": (
        "MediaPipe pbtxt",
        r"node *:? *[{<]|(calculator|input_size_\w+) *:|.{0,99}SsdAnchorsCalculatorOpt",
    ),
    "tensorflow.pipeline.read": ("pipeline.config", r"(model|\w{0,20}anchor_generator) *:? *[{<]"),
    "caffe.read": ("Caffe prototxt", r"layers? *:? *[{<]"),
    "detectron2.read": ("Detectron2 YAML", r"(MODEL|_BASE_) *:"),
    "yolov5.model.read": ("YOLOv5 or Ultralytics YAML", r"(anchors\w*|backbone|head|nc|mosaic) *:"),
}

# Configs that are not read, and would be taken for one of those. Each names a preset to use.
NOT_READ = {
    "a Detectron2 LazyConfig": (
        "detectron2-rpn",
        r"from \S+ import .{0,99}\b(LazyCall|dataloader|lr_multiplier|model_zoo)\b"
        r"|from \.\S+ import [\w\s(,]{0,199}\bmodel\b",
    ),
    "a Matterport Mask R-CNN config": (
        "matterport-mask-rcnn",
        r"(RPN_ANCHOR_SCALES|IMAGES_PER_GPU) *=|from mrcnn",
    ),
    "a NanoDet config": ("nanodet", r"name *: *(NanoDet|OneStageDetector\s+backbone)"),
    "a PaddleDetection config": ("NAME", r"architecture *:|_BASE_ *:\s*+[-\[]"),
    "a pytorch-ssd config": ("pytorch-ssd-mobilenet", r"SSDSpec\("),
    "a RetinaFace config": ("retinaface", r"cfg_(mnet|re50) *="),
    "a YOLACT config": ("yolact", r"yolact_\w{0,40}config *="),
    "a Yet-Another-EfficientDet project": ("efficientdet-d0", r"anchors_(scales|ratios) *:"),
    "a YOLOv6 config": ("yolov8", r"(model *= *dict\(\s*+)?type *= *.YOLOv6[nstml]"),
    "a YOLOX experiment": ("yolox", r"class Exp\("),
}

# By the detector file's `framework`.
WRITERS = {
    "caffe": "caffe.write",
    "darknet": "darknet.write",
    "detectron2": "detectron2.write",
    "efficientdet": "source_code.efficientdet",
    "keras-retinanet": "keras_retinanet.write",
    "mediapipe": "mediapipe.write",
    "mediapipe-model-maker": "source_code.model_maker",
    "mmdetection": "mmdetection.lines.write",
    "py-faster-rcnn": "source_code.py_faster_rcnn",
    "pytorch-retinanet": "source_code.pytorch_retinanet",
    "retinaface": "source_code.retinaface",
    "scrfd": "mmdetection.lines.write",
    "tf-object-detection": "tensorflow.lines.write",
    "torchvision": "torchvision.write",
    "ultraface": "source_code.ultraface",
    "ultralytics": "yolov5.lines.ultralytics",
    "yolov5": "yolov5.lines.write",
    "yolox": "yolov5.lines.yolox",
}
_ANCHOR_TABLES = ("grid", "anchors")


def read_any(name: str) -> Source:
    """The config at `FILE` or `FILE#NAME`, whichever framework it is from."""
    reading = Reading(name)
    return reading.run(_function(_reader(reading)))


def _reader(reading: Reading) -> str:
    def has_line(start: str) -> bool:
        return bool(re.search(rf"(?m)^[ \t]*+(?!#)(?:{start})", reading.text))

    suffix = os.path.splitext(reading.path)[1].lower()
    if suffix == ".toml":
        return "reading.read_detector_file"
    for title, (preset, start) in NOT_READ.items():
        if has_line(start):
            loading = worded(cli=f"-p {preset}", python=f"load({preset!r})")
            raise reading.start.error(
                f"it is {title}, which anchorcli does not read.",
                f"Start from a preset, with {loading}, and override what differs.",
            )
    for reader, (_, start) in READERS.items():
        if (suffix != ".py" or reader.startswith("mmdetection")) and has_line(start):
            return reader
    raise reading.start.error(
        "it is not a config that anchorcli knows." if reading.text.strip() else "it is empty.",
        f"Pass one of these: {', '.join(title for title, _ in READERS.values())}.",
    )


@checked
def config_lines(
    detector: Detector, original: Source | Detector | None = None, *, brief: bool = False
) -> Snippet:
    """The lines that turn `original` into `detector`, in the syntax of its `framework`.

    They hold the base anchors and every other setting that differs. `brief` leaves out anchors
    that stay as they are. `original` is the user's config, from `read_config`; without it, the
    framework's most similar preset stands in. If the framework cannot express the anchors, the
    lines are a detector file's tables.
    """
    place, after = "the detector file", dotted(detector)
    unchanged = _detector_before(detector, original)
    # If the overrides mend the config, everything that they may have mended is written.
    mended = {key: value for key, value in after.items() if key != "grid.strides"}
    before = dotted(unchanged) if unchanged else mended
    changed = differing(before, after)
    brief = brief and not any(key.startswith(_ANCHOR_TABLES) for key in changed)
    if writer := WRITERS.get(detector.framework or ""):
        details = original.details if isinstance(original, Source) else {}
        change, repeated = (Change(d, before, details) for d in (detector, unchanged or detector))
        try:
            _function(writer)(change)
            if brief:
                _function(writer)(repeated)
        except NoSuchFormError:
            place += f" ({detector.framework}'s own config cannot hold anchors of this form)"
        else:
            # A stand-in preset may differ from the user's config in rules that nobody changed.
            if keys := [k for k in change.unwritten() if original or k.startswith(_ANCHOR_TABLES)]:
                values = ", ".join(f"{key} = {after.get(key, 'unset')}" for key in keys)
                change.say(f"These lines cannot express {values}. That takes a change to the code.")
            return joined(part for part in change.parts if part not in repeated.parts)
    headers = {f"[{key.partition('.')[0]}]" for key in changed if original}
    if not brief:
        headers.add("[anchors]")
    tables = [table.splitlines() for table in to_toml(detector).split("\n\n")]
    return Snippet(place, [line for table in tables if table[0] in headers for line in table])


def _detector_before(detector: Detector, original: Source | Detector | None) -> Detector | None:
    """None if the config forms no detector without its overrides."""
    if isinstance(original, Detector):
        return original
    after = dotted(detector)
    if original is None:
        presets = map(preset_tables, preset_names())
        own = [from_tables(t) for t in presets if t.get("framework") == detector.framework]
        return min(own, key=lambda d: len(differing(dotted(d), after)), default=None)
    try:
        # Strides that the user had to state describe the network as it is.
        unknown = [k for k, error in original.needs.items() if not isinstance(error, MistakeError)]
        return original.detector({key: after[key] for key in unknown})
    except InputError:
        return None


def _function(name: str) -> Any:
    module, _, function = name.rpartition(".")
    return getattr(import_module(f"anchorcli.configs.{module}"), function)
