"""Named sets of boxes, such as detections or matches, drawn on an image."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from anchorcli.base.arrays import Floats
from anchorcli.base.shapes import Shape
from anchorcli.drawing.canvas import Canvas
from anchorcli.drawing.framing import OUTWARD, bounds, cut_to
from anchorcli.drawing.layout import Swatch
from anchorcli.drawing.style import PAPER

_MAX_KEYS = 21  # A longer legend would take the room of the image.
_MARGIN = 1 / 4  # Of the image. A box that reaches farther out would shrink it to a stamp.
_FEW = 30  # More anchors than this lie so close together that only hairlines stay apart.
_CROWD_INK = 0.07  # The share of the canvas past which a thin layer starts to fade.
_FADING, _FAINTEST = 0.6, 0.15  # It fades more slowly than it crowds, and never out of sight.


@dataclass(frozen=True, eq=False)
class BoxLayer:
    """Boxes that share a color and an entry in the legend. An empty name makes no entry."""

    name: str
    boxes: Floats
    """(M, 4) xyxy, in the image's pixels."""
    color: str
    labels: Sequence[str] | None = None
    """(M,) a label for each box. Where labels collide, upper layers win, then earlier boxes."""
    points: Floats | None = None
    """(..., 2) x and y of dots, such as each box's keypoints."""
    thin: bool = False
    """Whether to draw fine lines that fade as they get more numerous, which suits anchors."""
    bold: bool = False
    dashed: bool = False

    def key(self) -> Swatch:
        """The layer's entry in the legend."""
        if self.points is not None and not len(self.boxes):
            return Swatch(self.name, self.color, "dot")
        return Swatch(self.name, self.color, "dashed" if self.dashed else "box")

    def draw(self, canvas: Canvas) -> None:
        """Draw the boxes and the points, but not the labels."""
        pen, boxes = canvas.pen, self.boxes[~np.isnan(self.boxes).any(1)]
        width, opacity = pen.line + self.bold, 1.0
        if self.thin:
            room = _CROWD_INK / canvas.crowding(boxes)
            widest = pen.thin if len(boxes) <= _FEW else (pen.thin + 1) // 2
            width = min(max(round(room), 1), widest)
            opacity = min(max(room**_FADING, _FAINTEST), 1)
        canvas.outline(boxes, self.color, width, dashed=self.dashed, opacity=opacity)
        if self.points is not None:
            points = self.points.reshape(-1, 2)
            radius = 1.5 * (pen.thin if self.thin else pen.line)
            canvas.dots(points[~np.isnan(points).any(1)], self.color, radius)


def draw_layers(canvas: Canvas, layers: Sequence[BoxLayer]) -> None:
    """Draw `layers` with their labels, the last on top."""
    for layer in layers:
        layer.draw(canvas)
    for layer in reversed(layers):
        if layer.labels is not None:
            canvas.labels(np.nan_to_num(layer.boxes), layer.labels, layer.color)


def legend(layers: Sequence[BoxLayer]) -> list[Swatch]:
    """An entry for each layer that has a name, or for the first of them if they are many."""
    keys = [layer.key() for layer in layers if layer.name]
    if len(keys) > _MAX_KEYS:
        keys[_MAX_KEYS - 1 :] = [Swatch(f"and {len(keys) - _MAX_KEYS + 1:,} more", PAPER, "fill")]
    return keys


def window_around(shape: Shape, layers: Sequence[BoxLayer]) -> Floats:
    """The image, with a margin for the boxes that leave it."""
    reach = OUTWARD * max(shape) * _MARGIN + bounds(shape)
    return cut_to(reach, bounds(shape, *(np.nan_to_num(layer.boxes) for layer in layers)))
