"""Named sets of boxes, such as detections, drawn on an image."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageOps

from anchorcli.base.arguments import checked
from anchorcli.base.arrays import Floats
from anchorcli.base.shapes import Shape
from anchorcli.base.text import counted
from anchorcli.decoding.detections import Detections
from anchorcli.drawing.canvas import Canvas, Pen, bounds
from anchorcli.drawing.layout import DEFAULT_SIDE, SMALL_SIDE, Caption, Swatch
from anchorcli.drawing.style import BLANK, GRAY, PAPER, nth_color
from anchorcli.io.images import ImageLike, as_image

MAX_DETECTIONS = 300
_MAX_KEYS = 21
_CROWD_INK = 0.07  # The share of the canvas past which a thin layer starts to fade.


@dataclass(frozen=True, eq=False)
class Layer:
    """Boxes that share a color and an entry in the legend. An empty name makes no entry."""

    name: str
    boxes: Floats
    """(M, 4) xyxy, in the image's pixels."""
    color: str | None = None
    """By default, the next color in turn."""
    labels: Sequence[str] | None = None
    """(M,) a label for each box. Where labels collide, upper layers win, then earlier boxes."""
    points: Floats | None = None
    """(..., 2) x and y of dots, such as each box's keypoints."""
    thin: bool = False
    """Whether to draw fine lines that fade as they get more numerous, which suits anchors."""
    dashed: bool = False


@checked
def draw_detections(
    detections: Detections, picture: ImageLike | None = None, *, title: str = ""
) -> Image.Image:
    """The best `MAX_DETECTIONS` detections on an image or a blank, with a color per class."""
    classes = detections.classes[:MAX_DETECTIONS]
    layers = []
    for number in dict.fromkeys(classes.tolist()):
        rows = np.flatnonzero(classes == number)
        layers.append(
            Layer(
                f"class {number}",
                detections.boxes[rows],
                labels=[f"{number}: {score:.2f}" for score in detections.scores[rows]],
                points=detections.keypoints[rows],
            )
        )
    details = counted(len(detections), "detection")
    if len(detections) > MAX_DETECTIONS:
        details = f"the best {MAX_DETECTIONS} of {details}"
    image = None if picture is None else as_image(picture)
    return draw_boxes(image, layers, title=title, details=details, shape=detections.image_shape)


def draw_boxes(
    picture: Image.Image | None,
    layers: Sequence[Layer],
    *,
    title: str = "",
    details: str = "",
    shape: Shape | None = None,
    side: int | None = None,
    muted: bool = False,
) -> Image.Image:
    """`layers` on an RGB image, the last on top, with a title and a legend.

    `shape` is the image's real one, where `picture` is reduced or is None for a blank.
    `side` is the result's longer side; by default the image's, within 1,280 to 2,048 px.
    `muted` tones the image down, for when the lines are many or thin.
    A margin of up to a quarter of the image shows the boxes that leave it.
    """
    if shape is None:
        assert picture is not None, "a blank picture needs a shape"
        shape = Shape(picture.height, picture.width)
    colors = [layer.color or nth_color(position) for position, layer in enumerate(layers)]
    keys = [_key(layer, color) for layer, color in zip(layers, colors, strict=True) if layer.name]
    if len(keys) > _MAX_KEYS:
        keys[_MAX_KEYS - 1 :] = [Swatch(f"and {len(keys) - _MAX_KEYS + 1:,} more", PAPER, "fill")]
    caption = Caption(title, details, keys)

    reach = np.array([-1, -1, 1, 1]) * max(shape) / 4 + bounds(shape)
    corners = bounds(shape, *(np.nan_to_num(layer.boxes) for layer in layers)).reshape(2, 2)
    window = np.clip(corners, reach[:2], reach[2:]).ravel()
    side = side or min(max(*shape, SMALL_SIDE), DEFAULT_SIDE)
    pen = Pen.suiting(side)
    margin, narrowest = pen.text // 2, side * 3 // 5
    inner = side - 2 * margin
    canvas = Canvas.fitting(window, (inner, inner - caption.height(narrowest, pen)), pen)
    backdrop(canvas, picture, shape, muted=muted)
    _draw_layers(canvas, list(zip(layers, colors, strict=True)))
    return ImageOps.expand(caption.around(canvas.image, pen, narrowest), margin, PAPER)


def backdrop(canvas: Canvas, picture: Image.Image | None, shape: Shape, *, muted: bool) -> None:
    """The image, or a blank of its `shape`, in a fine frame."""
    whole = bounds(shape)[None]
    canvas.outline(whole, GRAY, 2)
    if picture is None:
        canvas.fill(whole, BLANK)
    else:
        canvas.photo(picture, shape, muted=muted)


def _key(layer: Layer, color: str) -> Swatch:
    if layer.points is not None and not len(layer.boxes):
        return Swatch(layer.name, color, "dot")
    return Swatch(layer.name, color, "dashed" if layer.dashed else "box")


def _draw_layers(canvas: Canvas, layers: Sequence[tuple[Layer, str]]) -> None:
    pen = canvas.pen
    for layer, color in layers:
        boxes = layer.boxes[~np.isnan(layer.boxes).any(1)]
        if layer.thin:
            room = _CROWD_INK / canvas.crowding(boxes)
            width, opacity = min(max(round(room), 1), pen.thin), min(max(room**0.6, 0.15), 1)
        else:
            width, opacity = pen.line, 1
        canvas.outline(boxes, color, width, dashed=layer.dashed, opacity=opacity)
        if layer.points is not None:
            points = layer.points.reshape(-1, 2)
            radius = 1.5 * (pen.thin if layer.thin else pen.line)
            canvas.dots(points[~np.isnan(points).any(1)], color, radius)
    for layer, color in reversed(layers):
        if layer.labels is not None:
            canvas.labels(np.nan_to_num(layer.boxes), layer.labels, color)
