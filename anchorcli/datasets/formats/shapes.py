"""What labeling tools draw besides boxes: polygons, and shapes that are not read."""

from collections import Counter
from typing import Any

import numpy as np

from anchorcli.base.arrays import Bools, Floats
from anchorcli.base.boxes import bounded, box_iou
from anchorcli.datasets.annotations import UNNAMED, Annotations, indexed, stated_shapes
from anchorcli.datasets.formats import Request

_SAME_OBJECT = 0.5
"""A box drawn by hand is looser than an outline, so this is the IoU at which VOC and COCO match."""
_AT_ONCE = 256
_MARKS = ("point", "keypoint", "skeleton", "line", "polyline")


class DrawnShapes:
    """Images and the shapes in them, as a reader meets them. The reader keeps the coordinates."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self._sources: list[str] = []
        self._sides: list[tuple[float | None, float | None]] = []
        self._image: list[int] = []
        self._labels: list[str] = []
        self._outlined: list[bool] = []
        self.others: list[tuple[int, str]] = []
        """The image and the kind of each shape that is not read."""

    def add_image(self, name: str, source: str, height: float | None, width: float | None) -> int:
        """Take in an image of the annotation file `source`, and return its number."""
        self.names.append(name)
        self._sources.append(source)
        self._sides.append((height, width))
        return len(self.names) - 1

    def add(self, image: int, label: str | None, outlined: bool) -> None:
        """Take in a box, or a polygon or mask, which is `outlined`."""
        self._image.append(image)
        self._labels.append(label or UNNAMED)
        self._outlined.append(outlined)

    def annotations(self, form: str, boxes: Floats, request: Request, **more: Any) -> Annotations:
        """The `boxes`, without the outlines that repeat a box, and with a note on the `others`."""
        shapes = stated_shapes(np.array(self._sides, float).reshape(-1, 2), self._sources)
        classes, label = indexed(self._labels)
        columns = shapes, boxes, np.array(self._image, np.intp), label
        found = Annotations(form, self.names, *columns, classes, sources=self._sources, **more)
        boxed = set(self._image) if self.others else set()
        # Beside boxes, points and lines mark the parts of objects, or things such as lanes.
        request.unread.update(
            kind for image, kind in self.others if not (image in boxed and kind.startswith(_MARKS))
        )
        if kinds := Counter(kind for _, kind in self.others):
            listed = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items())
            found = found.noting(f"left out shapes that are not boxes: {listed}.")
        return found.skip(merged=_repeats(found, np.array(self._outlined, bool)))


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
