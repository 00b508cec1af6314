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

    def objects(noun: str, status: str, keep: Bools, tags: Sequence[str], end: str = "") -> Layer:
        # Small objects need their label nearest, so their labels are placed first.
        rows = np.flatnonzero(keep)[np.argsort(box_area(boxes[keep]))]
        name = counted(len(rows), noun) + end
        return Layer(name, boxes[rows], STATUS[status], [tags[row] for row in rows])

    positives = shown(found.pairs[:, 0])
    if found.known:
        ignored, best = shown(found.ignored[:, 0]), shown(found.best_anchor[~found.covered])
        if len(boxes) > 1 and len(set(names)) == 1:
            names = [""] * len(boxes)
        tags = [
            ": ".join(filter(None, (legible(name, 24), reason)))
            for name, reason in zip(names, found.reason, strict=True)
        ]
        layers = [
            Layer(counted(len(ignored), "ignored anchor"), ignored, GRAY, thin=True),
            Layer(counted(len(positives), "positive anchor"), positives, SKY, thin=True),
            Layer("best anchor of a miss", best, PURPLE, dashed=True),
            *(objects(f"{s} object", s, np.array(found.status, str) == s, tags) for s in STATUS),
        ]
    else:
        centers = from_xyxy(positives, "cxcywh")[:, :2]
        layers = [
            Layer(counted(len(centers), "cell center"), boxes[:0], SKY, points=centers, thin=True),
            objects("object", "covered", found.covered, names, " with a center"),
            objects("object", "unmatched", ~found.covered, names, " without"),
        ]
    return [layer for layer in layers if len(layer.boxes) or layer.points is not None]
