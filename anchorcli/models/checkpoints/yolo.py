"""The detector in a checkpoint of YOLOv5, YOLOv7, Ultralytics or a fork: a whole pickled model."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from anchorcli.configs.levels import pairs
from anchorcli.configs.parsers.settings import SIDES, WHOLE, Settings
from anchorcli.configs.reading import Reading
from anchorcli.configs.yolov5.heads import (
    DEFAULT_SIDE,
    MASKS,
    assume_input,
    start_anchor_free,
    start_anchored,
)
from anchorcli.configs.yolov5.hyp import apply_settings
from anchorcli.configs.yolov5.model import layer_details
from anchorcli.detector.source import Source
from anchorcli.models.checkpoints.archive import Archive, as_tensor
from anchorcli.models.checkpoints.pickles import Pickled, fields, plain

# The numbers of classes, of outputs per anchor, of masks and of bins, and the keypoints' shape.
_HEAD_KEYS = ("nc", "no", "nm", "reg_max", "kpt_shape")
_BOX_AND_OBJECTNESS = 5
_KEEPS_MOSAIC = (8, 3, 4)  # The first release of Ultralytics that saves the mosaic as it was set.


class SavedModule(NamedTuple):
    """A `torch.nn.Module` of the model."""

    name: str
    kind: str
    state: dict[str, Any]

    def get(self, key: str) -> Any:
        """An attribute, wherever PyTorch keeps it."""
        places = (
            fields(self.state.get(place)) for place in ("_buffers", "_parameters", "_modules")
        )
        return next((place[key] for place in (self.state, *places) if key in place), None)

    def shape(self, key: str) -> tuple[int, ...]:
        """The shape of an attribute, which is empty unless it is a tensor."""
        tensor = as_tensor(self.get(key))
        return tensor.shape if tensor else ()

    @property
    def has_anchors(self) -> bool:
        """Whether it has sizes by level. Ultralytics' `anchors` are its last batch's points."""
        return self.shape("anchors")[2:] == (2,)

    @property
    def is_head(self) -> bool:
        """Forks rename the head and nest it, so only its attributes tell."""
        if "nl" not in self.state:
            return False
        return self.get("stride") is not None and (self.has_anchors or "reg_max" in self.state)


def saved_model(root: object) -> Pickled | None:
    """The model that the framework would load: its moving average first, and it may be bare."""
    places = (fields(root).get("ema"), fields(root).get("model"), root)
    return next((m for m in places if isinstance(m, Pickled) and "_modules" in fields(m)), None)


def read_yolo(reading: Reading, archive: Archive, model: Pickled) -> Source:
    """The head's trained anchors and strides, with the settings that it was trained with."""
    modules = list(_modules(model))
    heads = {module.name: module for module in modules if module.is_head}
    if not heads:
        raise reading.start.error(
            f"its model, a {model.kind:.40}, has no YOLO head, so it holds no anchors or points.",
            "Classifiers and DETRs have none. For another detector, pass its config or an export.",
        )
    head = heads[reading.choose(list(heads), default=next(iter(heads)))]
    settings = Settings(reading.start)
    settings.update({key: plain(head.get(key)) for key in _HEAD_KEYS})
    settings["end2end"] = head.get("one2one_cv2") is not None
    stride = head.get("stride")
    settings["stride"] = archive.numbers(stride) if as_tensor(stride) else plain(stride)
    strides, kinds = settings.read("stride", SIDES), {module.kind for module in modules}
    box_values = settings.read("no", WHOLE, 0) - settings.read("nc", WHOLE, 0)
    if head.has_anchors:
        masks = MASKS if settings["nm"] == MASKS else 0
        start_anchored(reading, head.kind, kinds, plain=box_values - masks == _BOX_AND_OBJECTNESS)
        reading.table("anchors", wh=_anchors(reading, archive, head, strides))
        reading.table("training", autoanchor=False)
    else:
        start_anchor_free(reading, head.kind, kinds, settings)
        if box_values != 4 * settings.read("reg_max", WHOLE):
            reading.leave_out("matching, decoding", f"this {head.kind:.40} is not Ultralytics'")
    reading.table("grid", strides=strides)
    assume_input(reading, strides, DEFAULT_SIDE)
    release = _release(archive.root)
    reading.details |= layer_details(reading.path, fields(plain(fields(model).get("yaml"))))
    reading.details["release"] = release
    training = _training_settings(archive.root, model)
    if _forgot_mosaic(training, release):
        training["mosaic"] = None
        reading.assume("a mosaic, though this release saves 0 once it is closed", "training.crop")
    # YOLOv9 saves `opt`, as YOLOv5 does, and matches as the first release of Ultralytics did.
    trainer = release or ("8.0.0" if "opt" in fields(archive.root) else None)
    source = apply_settings(replace(reading.source(), name=reading.path), training, trainer)
    return replace(source, name=reading.name, classes=class_names(fields(model).get("names")))


def class_names(names: object) -> tuple[str, ...]:
    """The names in a list, or in a dict by number. Anything else gives none."""
    if isinstance(names, dict):
        names = [names.get(str(number)) for number in range(len(names))]
    if isinstance(names, list | tuple) and all(isinstance(name, str | int) for name in names):
        return tuple(str(name)[:200] for name in names)
    return ()


def _modules(model: Pickled) -> Iterator[SavedModule]:
    """Each module, from the last layer back. A pickle can share them, or put one within itself."""
    waiting: list[tuple[str, Any]] = [("", model)]
    seen: set[int] = set()
    while waiting:
        name, module = waiting.pop()
        if isinstance(module, Pickled) and id(module) not in seen:
            seen.add(id(module))
            yield SavedModule(name[1:] or "model", module.kind, fields(module))
        children = fields(module).get("_modules")
        if isinstance(children, dict) and id(children) not in seen:
            seen.add(id(children))
            waiting += [(f"{name}.{key}"[-60:], child) for key, child in children.items()]


def _anchors(
    reading: Reading, archive: Archive, head: SavedModule, strides: list[int]
) -> list[list[list[float]]]:
    """The head's buffers, in their own order. The YAML beside them is what training began with."""
    levels, count, _ = head.shape("anchors")
    if levels != len(strides):
        raise reading.start.error(f"its head has {levels} groups of anchors for strides {strides}.")
    if head.shape("anchor_grid") == (levels, 1, count, 1, 1, 2):
        # Up to v5.0, and in YOLOv7, the model decodes with this copy in pixels, which can differ.
        sides = archive.numbers(head.get("anchor_grid"))
    else:
        cells = archive.numbers(head.get("anchors"))
        sides = [side * strides[k // (2 * count)] for k, side in enumerate(cells)]
    wh = pairs(sides, reading.start)
    return [wh[level * count : (level + 1) * count] for level in range(levels)]


def _release(root: object) -> str | None:
    found = re.match(r"\d{1,4}\.\d{1,4}\.\d{1,4}", str(plain(fields(root).get("version"))), re.A)
    return found[0] if found else None


def _training_settings(root: object, model: Pickled) -> dict[str, Any]:
    """The run's options. `model.args` is not among them: it may only hold the defaults."""
    settings = fields(plain(fields(root).get("train_args") or fields(root).get("opt")))
    # Before v6.2, YOLOv5 kept only the hyp file's settings, and kept them in the model.
    settings["hyp"] = fields(settings.get("hyp")) or fields(plain(fields(model).get("hyp")))
    return settings


def _forgot_mosaic(training: dict[str, Any], release: str | None) -> bool:
    """In early releases, closing the mosaic for the last epochs also changed the saved options."""
    if not release or tuple(map(int, release.split("."))) >= _KEEPS_MOSAIC:
        return False
    return training.get("mosaic") == 0 and bool(training.get("close_mosaic"))
