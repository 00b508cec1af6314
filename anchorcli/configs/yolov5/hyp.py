"""Training settings: a hyp file of YOLOv5 or YOLOv7, their opt.yaml, or Ultralytics' args.yaml."""

import os
import re
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any

import msgspec

from anchorcli.base.arithmetic import round_up_to
from anchorcli.base.errors import option
from anchorcli.base.files import PathLike
from anchorcli.base.text import printable
from anchorcli.configs.levels import zoom_range
from anchorcli.configs.parsers.settings import (
    NUMBER,
    NUMBERS,
    POSITIVE,
    SIDES,
    SWITCH,
    WHOLE,
    Settings,
)
from anchorcli.configs.reading import Reading
from anchorcli.detector.file import Tables, from_tables
from anchorcli.detector.matching_rules import ULTRALYTICS_RULES
from anchorcli.detector.source import Line, Source

_UNMODELED = ("degrees", "shear", "perspective", "mixup", "cutmix", "copy_paste", "paste_in")
_AUGMENTATION = ("scale", "mosaic", "multi_scale", "rect", *_UNMODELED)
_KEYS = ("anchor_t", "imgsz", "img_size", "max_det", "noautoanchor", *_AUGMENTATION)


def apply_hyp(source: Source, path: PathLike) -> Source:
    """`source`, trained with the settings in a file. What the file leaves out stays as it is."""
    # PyYAML is slow to import, and a checkpoint's settings do not need it.
    from anchorcli.configs.yolov5.model import settings_of
    from anchorcli.io.yaml_files import parse_yaml

    reading = Reading(os.fspath(path))
    file = parse_yaml(reading.text, reading.path)
    # opt.yaml has the command line's options, with the hyp file's under `hyp`.
    hyp = settings_of(file, reading.path)
    hyp.put_all(settings_of(file, reading.path, "hyp"))
    if not any(map(hyp.has, _KEYS)):
        raise reading.start.error(
            "it has none of the training settings that affect anchors, such as scale or mosaic.",
            "Pass a hyp.yaml or opt.yaml of YOLOv5 or YOLOv7, or Ultralytics' args.yaml.",
        )
    return _apply(source, reading, hyp, None)


def apply_settings(
    source: Source, settings: Mapping[str, Any], release: str | None = None
) -> Source:
    """`source`, trained with a checkpoint's `settings` by a `release` such as "8.3.150".

    Without a release of Ultralytics, the keys of the settings may show that it was an old one.
    """
    hyp = Settings(Line(source.name))
    hyp.update(settings)
    if isinstance(inner := settings.get("hyp"), Mapping):
        hyp.update(inner)
    # Ultralytics raises this for its validation, but a checkpoint predicts with the default again.
    hyp.pop("max_det", None)
    return _apply(source, Reading(source.name, text=""), hyp, release)


def _apply(source: Source, reading: Reading, hyp: Settings, release: str | None) -> Source:
    if source.fatal:
        return source
    # A detector file may be wrong in any way, so its tables are checked before they are edited.
    from_tables(source.tables)
    reading.tables = deepcopy(source.tables)
    if not _trains_like_yolov5(reading.tables):
        raise reading.start.error(
            f"these are settings of YOLOv5, YOLOv7 or Ultralytics, which {source.name} is not.",
            f"Leave out {option('hyp')}, and override the keys of the training table instead.",
        )
    _input(reading, hyp)
    _augmentation(reading, hyp, source.details.get("preset", source.name) == "yolov7")
    if hyp.has("anchor_t") and reading.tables.get("matching", {}).get("kind") == "side-ratio":
        reading.table("matching", hyp.line("anchor_t"), max_ratio=hyp.read("anchor_t", POSITIVE))
    if hyp.has("max_det") and "nms" in reading.tables:
        reading.table("nms", hyp.line("max_det"), max_detections=hyp.read("max_det", WHOLE))
    if reading.tables.get("framework") == "yolov5":
        _autoanchor(reading, hyp)
    else:
        _candidates(reading, hyp, release)
    if isinstance(hyp.get("hyp"), str):
        name = printable(hyp["hyp"][:100])
        reading.assume(f"the preset's values for the settings in {name}, which is not read")
    own = reading.source()
    settled = "input" if "input" in own.lines else None
    return replace(
        source,
        tables=own.tables,
        assumed=(
            *(a for a in source.assumed if source.settled_by.get(a, "") != settled),
            *own.assumed,
        ),
        settled_by={**source.settled_by, **own.settled_by},
        lines={**source.lines, **own.lines},
        files=tuple(dict.fromkeys((*source.files, *own.files))),
    )


def _trains_like_yolov5(tables: Tables) -> bool:
    """Whether it is a YOLOv5, or has a loader like YOLOv5's and no other framework."""
    framework, crop = tables.get("framework"), tables.get("training", {}).get("crop", {})
    if framework in (None, "ultralytics", "yolox"):
        return crop.get("kind") in ("mosaic", "window")
    return bool(framework == "yolov5")


def _autoanchor(reading: Reading, hyp: Settings) -> None:
    """YOLOv5 may replace the anchors that it is given. A trained model's are past that."""
    if not reading.tables["training"].get("autoanchor", True):
        return
    if hyp.read("noautoanchor", SWITCH, False):
        reading.table("training", hyp.line("noautoanchor"), autoanchor=False)
    elif count := round(hyp.read("anchors", NUMBER, 0)):
        # Training throws the model's anchors away, and computes this many per level.
        reading.tables["anchors"] = {}
        reading.table("anchors", hyp.line("anchors"), kind="points", per_cell=count)
        reading.assume(
            f"no sizes, since training computes its own anchors; {option('anchors')} gives them",
            "anchors.wh",
        )


def _candidates(reading: Reading, hyp: Settings, release: str | None) -> None:
    """Take the rule of the release of Ultralytics that trained, where there is a sign of it."""
    matching = reading.tables.get("matching", {})
    if matching.get("kind") != "centers" or "radius" in matching:
        return
    # Only the file that training saves has these, so a short one of the user's shows nothing.
    has_every_key = "mode" in hyp and ("kobj" in hyp or "overlap_mask" in hyp)
    if numbers := re.match(r"(\d{1,4})\.(\d{1,4})\.(\d{1,4})", release or ""):
        version = tuple(map(int, numbers.groups()))
        first = max(each for each in ULTRALYTICS_RULES if each <= version)
    elif has_every_key and "rle" not in hyp:  # That key came with 8.4.0.
        first = min(ULTRALYTICS_RULES)
    elif "rle" in hyp and "min_side" not in matching:
        first = max(ULTRALYTICS_RULES)
    else:
        return
    reading.tables["matching"] = msgspec.to_builtins(ULTRALYTICS_RULES[first])


def _input(reading: Reading, hyp: Settings) -> None:
    """Training is square, at the longer side. YOLOv7 lists a training and a test size."""
    shape, multiple = reading.tables["input"], reading.tables["input"].get("multiple_of", 32)
    trained = max(shape["height"], shape["width"])
    if key := next(filter(hyp.has, ("imgsz", "img_size")), None):
        sides = [round_up_to(side, multiple) for side in hyp.read(key, SIDES)]
        trained, tested = (sides[0], sides[-1]) if key == "img_size" else (max(sides),) * 2
        # YOLOv5's own option is one number, so a pair is from a fork that trains on rectangles.
        is_rectangle = key == "imgsz" and reading.tables.get("framework") == "yolov5"
        height, width = (sides[0], sides[-1]) if is_rectangle else (tested, tested)
        reading.table("input", hyp.line(key), height=height, width=width)
        reading.table("training", sizes=[trained] if trained != tested else None)
    # This was a switch for 50% either way, until Ultralytics made it the share itself.
    if isinstance(switch := hyp.get("multi_scale"), bool):
        spread = 0.5 if switch else 0
    else:
        spread = hyp.read("multi_scale", NUMBER, 0)
    if spread > 0:
        low, high = (max(int(trained * f) // multiple, 1) for f in (1 - spread, 1 + spread))
        sizes = {"min": low * multiple, "max": high * multiple}
        reading.table("training", hyp.line("multi_scale"), sizes=sizes)


def _augmentation(reading: Reading, hyp: Settings, yolov7: bool) -> None:
    training = reading.tables.setdefault("training", {})
    training.setdefault("crop", {"kind": "mosaic"})
    if hyp.has("scale"):
        # YOLOv7 zooms in a little further for the same setting.
        yolov7 = yolov7 or "paste_in" in hyp or "loss_ota" in hyp
        scale = hyp.read("scale", NUMBERS)
        ends = scale if scale[1:] else (1 - scale[0], (1.1 if yolov7 else 1) + scale[0])
        training.pop("zoom", None)
        reading.table("training", hyp.line("scale"), zoom=zoom_range(ends[0], ends[-1]))
    chance = hyp.read("mosaic", NUMBER, 1 if training["crop"]["kind"] == "mosaic" else 0)
    if hyp.read("rect", SWITCH, False):
        chance = 0
    # The table has one kind of crop, so it takes the one that most images get.
    crop = {"kind": "mosaic" if chance >= 0.5 else "window"}
    reading.table("training", hyp.line("mosaic"), crop=crop)
    # The file replaces whatever the preset's own settings had left unmodeled.
    named = [step for step in training.pop("unmodeled", []) if step.replace("-", "_") not in hyp]
    named += [key for key in _UNMODELED if hyp.read(key, NUMBER, 0)]
    if 0 < chance < 1:
        named.append(f"mosaic in {chance:.0%} of the images")
    reading.unmodeled(*named)
