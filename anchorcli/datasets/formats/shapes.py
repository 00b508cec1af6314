"""What labeling tools draw besides boxes: polygons, and shapes that are not read."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from anchorcli.base.arrays import Bools
from anchorcli.base.boxes import bounded, box_iou
from anchorcli.datasets.annotations import Annotations
from anchorcli.datasets.formats import Request

_SAME_OBJECT = 0.5
"""A box drawn by hand is looser than an outline, so this is the IoU at which VOC and COCO match."""
_AT_ONCE = 256
_MARKS = ("point", "keypoint", "skeleton", "line", "polyline")


def one_box_per_object(
    found: Annotations, outlined: Bools, others: Sequence[tuple[int, str]], request: Request
) -> Annotations:
    """`found` without the `outlined` rows that repeat a box, and with a note on the `others`.

    `outlined` is (M,), and marks the polygons and masks. `others` has the image and the kind of
    each shape that was not read.
    """
    boxed = set(found.image.tolist()) if others else set()
    # Beside boxes, points and lines mark the parts of objects, or things such as lanes.
    objects = (kind for image, kind in others if not (image in boxed and kind.startswith(_MARKS)))
    request.unread.update(objects)
    if kinds := Counter(kind for _, kind in others):
        listed = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items())
        found = found.noting(f"left out shapes that are not boxes: {listed}.")
    return found.skip(merged=_repeats(found, outlined))


def _repeats(found: Annotations, outlined: Bools) -> Bools:
    """(M,) whether each row outlines an object that has a box of its class too."""
    repeats = np.zeros(len(outlined), bool)
    if outlined.all() or not outlined.any():
        return repeats
    group, boxes = found.image * len(found.classes) + found.label, bounded(found.boxes)
    mixed = np.flatnonzero(np.isin(group, np.intersect1d(group[outlined], group[~outlined])))
    mixed = mixed[np.argsort(group[mixed], kind="stable")]
    for rows in np.split(mixed, np.flatnonzero(np.diff(group[mixed])) + 1):
        drawn, outlines = boxes[rows[~outlined[rows]]], rows[outlined[rows]]
        for start in range(0, len(outlines), _AT_ONCE):
            some = outlines[start : start + _AT_ONCE]
            repeats[some] = (box_iou(boxes[some], drawn) >= _SAME_OBJECT).any(1)
    return repeats
