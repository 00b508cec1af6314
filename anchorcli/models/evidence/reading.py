"""One way to turn a model's outputs into boxes."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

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
from anchorcli.models.evidence.final_boxes import FinalBoxes, InputBoxes
from anchorcli.models.files.graph import Array
from anchorcli.models.files.model import Model
from anchorcli.models.files.photo import Photo

_FIRING = 0.25
"""The score from which an anchor's box is used in a measurement."""
_CROWD = 0.35
"""No image makes this share of the anchors fire. If they seem to, the scores are misread."""
UNLIKELY = 0.1
"""The doubt in a reading that the outputs' values or the file's class names speak against."""
_LETTERBOX = Letterbox(align="center", rounding="half-even")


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
    """Whether the boxes come from anchors that the file holds."""
    is_guess: bool = False
    """Whether its anchors' sizes are placeholders, from which only an estimate can start."""
    doubt: float = 0
    """By how much of an IoU it must beat another reading on the photo to come before it."""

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
        return self.embedded and (self.detector is not None or isinstance(self.reader, FinalBoxes))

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
        resize = (self.rules and self.rules.resize) or _LETTERBOX
        return place(resize, Input(*shape), *photo.shape, shape)

    def read(self, outputs: Sequence[Array]) -> InputBoxes:
        """The boxes that fire, before any suppression of ours."""
        if isinstance(self.reader, FinalBoxes):
            return self.reader.find(outputs, _FIRING)
        frame = self.reader.read(*outputs)
        # A wrong normalization can make a network's outputs overflow.
        with suppress(InputError), np.errstate(all="ignore"):
            anchors = frame.likely(_FIRING)
            anchors = anchors[frame.best_scores(anchors) >= _FIRING]
            if 0 < len(anchors) < _CROWD * frame.lattice.total:
                classes, scores = frame.best_classes(anchors)
                order = np.argsort(-scores, kind="stable")
                anchors = anchors[order]
                return InputBoxes(frame.boxes(anchors), scores[order], classes[order], anchors)
        return InputBoxes(np.zeros((0, 4)), np.zeros(0), np.zeros(0, int), np.zeros(0, int))


def likely(readings: Sequence[ModelReading]) -> list[ModelReading]:
    """The readings that the outputs' values and the file's class names do not speak against."""
    least = min((reading.doubt for reading in readings), default=0)
    return [reading for reading in readings if reading.doubt < least + UNLIKELY / 2]


def class_names(model: Model, reading: ModelReading) -> tuple[str, ...] | None:
    """The file's names, indexed by a detection's class, or None if their number does not fit."""
    if isinstance(reading.reader, FinalBoxes):
        return model.classes
    plan = reading.reader.score_plan
    if len(model.classes) == plan.logits.width:
        return model.classes
    if len(model.classes) != plan.classes.width:
        return None
    return ("background", *model.classes) if plan.rules.background == "first" else model.classes


def _needs_table(detector: Detector) -> bool:
    return bool(detector.recipe.has_sizes and detector.decoding and detector.decoding.needs_sizes)
