"""The `matches` view: each object with the anchors that training gives it."""

from collections.abc import Sequence

import numpy as np

from anchorcli.base.arrays import Bools, Floats
from anchorcli.base.boxes import box_area, from_xyxy
from anchorcli.base.text import counted
from anchorcli.drawing.fonts import legible
from anchorcli.drawing.overlays.boxes import Layer
from anchorcli.drawing.palette import GRAY, PURPLE, SKY, STATUS


def anchor_layers(positives: Floats, ignored: Floats, best: Floats) -> list[Layer]:
    """(K, 4) anchors: the positive, the ignored, and the best one of each missed object."""
    return [
        Layer(counted(len(ignored), "ignored anchor"), ignored, GRAY, thin=True),
        Layer(counted(len(positives), "positive anchor"), positives, SKY, thin=True),
        Layer("best anchor of a miss", best, PURPLE, dashed=True),
    ]


def object_layers(
    boxes: Floats, classes: Sequence[str], statuses: Sequence[str], reasons: Sequence[str | None]
) -> list[Layer]:
    """(M, 4) objects by status, each tagged with its class and the reason why it was missed."""
    if len(boxes) > 1 and len(set(classes)) == 1:
        classes = [""] * len(boxes)
    tags = [
        ": ".join(filter(None, (legible(name, 24), reason)))
        for name, reason in zip(classes, reasons, strict=True)
    ]
    return [
        _objects(f"{status} object", "", color, boxes, tags, np.array(statuses, str) == status)
        for status, color in STATUS.items()
    ]


def center_layers(boxes: Floats, classes: Sequence[str], hit: Bools, inside: Floats) -> list[Layer]:
    """Where matching is not known: (M, 4) objects, and the centers of the (K, 4) anchors `inside`.

    `hit`, (M,), says which objects hold a center.
    """
    centers = from_xyxy(inside, "cxcywh")[:, :2]
    return [
        Layer(counted(len(centers), "cell center"), inside[:0], SKY, points=centers, thin=True),
        _objects("object", " with a center", STATUS["covered"], boxes, classes, hit),
        _objects("object", " without", STATUS["unmatched"], boxes, classes, ~hit),
    ]


def _objects(
    noun: str, ending: str, color: str, boxes: Floats, tags: Sequence[str], keep: Bools
) -> Layer:
    # A small object has the most need of a tag right beside it, so it picks first.
    rows = np.flatnonzero(keep)[np.argsort(box_area(boxes[keep]))]
    return Layer(counted(len(rows), noun) + ending, boxes[rows], color, [tags[k] for k in rows])
