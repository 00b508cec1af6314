"""A model's detections, drawn on an image."""

import numpy as np
from PIL import Image

from anchorcli.base.arguments import checked
from anchorcli.base.text import counted
from anchorcli.drawing.layout import Caption, Surround
from anchorcli.drawing.overlays.boxes import BoxLayer, draw_layers, legend, window_around
from anchorcli.drawing.style import nth_color
from anchorcli.io.images import ImageLike, as_image
from anchorcli.models.decoding.detections import Detections

MAX_DETECTIONS = 300
"""As many as YOLO returns by default. More would hide the image."""


@checked
def draw_detections(
    detections: Detections, picture: ImageLike | None = None, *, title: str = ""
) -> Image.Image:
    """The best `MAX_DETECTIONS` detections on an image or a blank, with a color per class."""
    classes = detections.classes[:MAX_DETECTIONS]
    names, layers = detections.class_names, []
    for position, number in enumerate(dict.fromkeys(classes.tolist())):
        rows = np.flatnonzero(classes == number)
        name = names[number] if 0 <= number < len(names) else None
        layers.append(
            BoxLayer(
                name or f"class {number}",
                detections.boxes[rows],
                nth_color(position),
                labels=[f"{name or number}: {score:.2f}" for score in detections.scores[rows]],
                points=detections.keypoints[rows],
            )
        )
    details = counted(len(detections), "detection")
    if len(detections) > MAX_DETECTIONS:
        details = f"the best {MAX_DETECTIONS} of {details}"
    shape = detections.image_shape
    frame = Surround.of(Caption(title, details, legend(layers)), shape)
    canvas = frame.canvas(window_around(shape, layers))
    canvas.backdrop(None if picture is None else as_image(picture), shape)
    draw_layers(canvas, layers)
    return frame.around(canvas).image()
