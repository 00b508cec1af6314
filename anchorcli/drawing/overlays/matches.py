"""The `matches` view: each object with the anchors that training gives it."""

from collections.abc import Sequence

import numpy as np

from anchorcli.base.arrays import Bools, Floats, Ints
from anchorcli.base.boxes import box_area, from_xyxy
from anchorcli.base.text import counted
from anchorcli.detector.anchors import Anchors
from anchorcli.detector.lattice import Level
from anchorcli.drawing.overlays.boxes import Layer
from anchorcli.drawing.projection import Projection
from anchorcli.drawing.style import GRAY, PURPLE, SKY, STATUS, legible
from anchorcli.matching import match, rule_of
from anchorcli.matching.inputs import box_notes


def match_layers(
    projection: Projection,
    levels: Sequence[Level],
    boxes: Floats,
    names: Sequence[str],
    notes: list[str],
) -> list[Layer]:
    """Match (M, 4) `boxes` on every level, and lay them out with their anchors on `levels`."""
    if not len(boxes):
        notes.append("this image has no objects to match.")
    anchors = Anchors.of(projection.lattice)
    found = match(anchors, projection.placement.to_input(boxes))
    messages = *box_notes(boxes, projection.shape, "image"), *rule_of(anchors.detector).notes(found)
    notes += [f"{message}." for message in messages]

    def shown(indices: Ints) -> Floats:
        within = [(level.start <= indices) & (indices < level.stop) for level in levels]
        corners = anchors.boxes[np.unique(indices[np.any(within, 0)])]
        corners[:, 2:] += anchors.detector.recipe.inclusive
        return projection.placement.to_image(corners)

    positives = shown(found.pairs[:, 0])
    if found.known:
        ignored, best = shown(found.ignored[:, 0]), shown(found.best_anchor[~found.covered])
        layers = [
            Layer(counted(len(ignored), "ignored anchor"), ignored, GRAY, thin=True),
            Layer(counted(len(positives), "positive anchor"), positives, SKY, thin=True),
            Layer("best anchor of a miss", best, PURPLE, dashed=True),
            *_object_layers(boxes, names, list(found.status), list(found.reason)),
        ]
    else:
        layers = _center_layers(boxes, names, found.covered, positives)
    return [layer for layer in layers if len(layer.boxes) or layer.points is not None]


def _object_layers(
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


def _center_layers(
    boxes: Floats, classes: Sequence[str], hit: Bools, inside: Floats
) -> list[Layer]:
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
    # Small objects need their label nearest, so their labels are placed first.
    rows = np.flatnonzero(keep)[np.argsort(box_area(boxes[keep]))]
    return Layer(counted(len(rows), noun) + ending, boxes[rows], color, [tags[k] for k in rows])
