"""One way to turn a model's outputs into boxes."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from anchorcli.base.arrays import Floats
from anchorcli.base.boxes import aligned_iou
from anchorcli.base.errors import InputError
from anchorcli.detector.coders import YoloDecoding
from anchorcli.detector.lattice import Lattice
from anchorcli.detector.model import Detector
from anchorcli.detector.output_rules import UNDECODED
from anchorcli.detector.resize import (
    Input,
    Letterbox,
    Normalization,
    Placement,
    place,
)
from anchorcli.models.decoding.decoder import Decoder
from anchorcli.models.decoding.detections import CONFIDENT
from anchorcli.models.evidence.final_boxes import FinalBoxes, InputBoxes
from anchorcli.models.files.graph import Array
from anchorcli.models.files.model import Model
from anchorcli.models.files.photo import Photo

_CROWD = 0.35
"""No image makes this share of the anchors fire. If they seem to, the scores are misread."""
_FULL_TABLE = 100
"""The same for a model that picks its own detections, whose table usually has 100 or 300 rows."""
_SATURATED, _MOST_SATURATED = 0.999, 10
"""A wrong normalization drives many scores to 1. A right one does so on a few objects at most."""
ANOTHER_OBJECT = 0.3
"""Boxes with less than this IoU are on different objects. It is the strictest NMS in use."""
LETTERBOX = Letterbox(align="center", rounding="half-even")


class Doubt(NamedTuple):
    """What speaks against a reading before any photo is seen, the weightiest first."""

    other_classes: bool = False
    """The file names another number of classes."""
    other_head: bool = False
    """The model shows another number of anchors per cell, or of bins."""
    is_variant: bool = False
    changes: int = 0
    other_size: bool = False
    """The preset usually has another input size."""

    @property
    def misfit(self) -> tuple[bool, bool]:
        """The part that comes from the model, and not from how common the reading is."""
        return self.other_classes, self.other_head


@dataclass(frozen=True, eq=False)
class ModelReading:
    """One way to turn a model's outputs into boxes."""

    name: str
    """The preset that it comes from, or else the user's name for the detector, or the file's."""
    detector: Detector | None
    """None if the model's boxes can be read, but its anchors are not known."""
    reader: Decoder | FinalBoxes
    changes: Mapping[str, Any] = field(default_factory=dict)
    """The overrides that were made to the preset."""
    embedded: bool = False
    """Whether the file itself gives its anchors and formula."""
    is_guess: bool = False
    """Whether its anchors' sizes are placeholders, from which only an estimate can start."""
    is_coarse: bool = False
    """Whether the file shows what its columns hold, but quantization has blurred its anchors."""
    doubt: Doubt = field(default_factory=Doubt)

    @property
    def decoder(self) -> Decoder:
        """The reader, for a model that does not pick its own detections."""
        assert isinstance(self.reader, Decoder)
        return self.reader

    @property
    def rules(self) -> Detector | None:
        """The detector whose resize, scores and suppression apply."""
        return self.reader.detector if isinstance(self.reader, Decoder) else self.detector

    @property
    def normalization(self) -> Normalization | None:
        """The normalization that this kind of detector usually has."""
        return self.rules.normalization if self.rules else None

    @property
    def lattice(self) -> Lattice | None:
        """The anchors that we apply to the outputs, unless the model has done that itself."""
        applies = isinstance(self.reader, Decoder) and self.reader.box_form in UNDECODED
        return self.reader.lattice if isinstance(self.reader, Decoder) and applies else None

    @property
    def is_certain(self) -> bool:
        """Whether the file alone settles what the boxes mean, so that no photo can refute it."""
        needs_no_anchors = self.is_coarse or isinstance(self.reader, FinalBoxes)
        return self.embedded and (self.detector is not None or needs_no_anchors)

    @property
    def has_trained_sizes(self) -> bool:
        """Whether its boxes depend on anchor sizes that a retrained model may have changed."""
        return bool(self.lattice and self.rules and _needs_table(self.rules) and not self.embedded)

    @property
    def centers_show_sizes(self) -> bool:
        """Whether a box's center moves by a multiple of its anchor's size. A YOLO's does not."""
        return not (self.rules and isinstance(self.rules.decoding, YoloDecoding))

    @property
    def roles(self) -> tuple[str, ...]:
        """What each of the model's outputs holds, in words."""
        if isinstance(self.reader, FinalBoxes):
            return self.reader.roles
        boxes, scores = self.reader.box_plan, self.reader.score_plan
        form = "raw box values" if boxes.form in UNDECODED else f"decoded boxes as {boxes.form}"
        kind = "class scores" if scores.activation == "none" else "class logits"
        parts = {form: boxes.values, "keypoints": boxes.keypoints}
        parts |= {"objectness": scores.objectness, kind: scores.classes}
        used = {name: {block.tensor for block in p.blocks} for name, p in parts.items() if p.width}
        outputs = range(len(boxes.values.tensors))
        return tuple(", ".join(name for name in used if k in used[name]) for k in outputs)

    def placement(self, photo: Photo) -> Placement:
        """Where the image lands in the input. A resize that is not known keeps its proportions."""
        shape = photo.model.shape
        resize = (self.rules and self.rules.resize) or LETTERBOX
        return place(resize, Input(*shape), *photo.shape, shape)

    def read(self, outputs: Sequence[Array]) -> InputBoxes:
        """The boxes that fire, before any suppression of ours. A flood counts as none at all."""
        # A wrong normalization can make a network's outputs overflow.
        with suppress(InputError), np.errstate(all="ignore"):
            found = self._firing(outputs)
            if found and not is_saturated(found.boxes, found.scores):
                return found
        return InputBoxes(np.zeros((0, 4)), np.zeros(0), np.zeros(0, int), np.zeros(0, int))

    def _firing(self, outputs: Sequence[Array]) -> InputBoxes | None:
        if isinstance(self.reader, FinalBoxes):
            found = self.reader.find(outputs, CONFIDENT)
            return found if len(found.scores) < _FULL_TABLE else None
        frame = self.reader.read(*outputs)
        anchors = frame.likely(CONFIDENT)
        anchors = anchors[frame.best_scores(anchors) >= CONFIDENT]
        if not 0 < len(anchors) < _CROWD * frame.lattice.total:
            return None
        classes, scores = frame.best_classes(anchors)
        order = np.argsort(-scores, kind="stable")
        anchors = anchors[order]
        return InputBoxes(frame.boxes(anchors), scores[order], classes[order], anchors)


def is_saturated(boxes: Floats, scores: Floats) -> bool:
    """Whether more separate objects have a score of 1 than a photo shows."""
    boxes = boxes[scores >= _SATURATED]
    for _ in range(_MOST_SATURATED):
        if len(boxes):
            boxes = boxes[1:][aligned_iou(boxes[1:], boxes[0]) < ANOTHER_OBJECT]
    return len(boxes) > 0


def likely(readings: Sequence[ModelReading]) -> list[ModelReading]:
    """The readings that the outputs' values and the file's class names speak least against."""
    least = min((reading.doubt.misfit for reading in readings), default=None)
    return [reading for reading in readings if reading.doubt.misfit == least]


def class_names(model: Model, reading: ModelReading) -> tuple[str, ...] | None:
    """The file's names, indexed by a detection's class, or None if their number does not fit."""
    if isinstance(reading.reader, FinalBoxes):
        return model.classes
    return reading.reader.score_plan.by_class(model.classes)


def _needs_table(detector: Detector) -> bool:
    return bool(detector.recipe.has_sizes and detector.decoding and detector.decoding.needs_sizes)
