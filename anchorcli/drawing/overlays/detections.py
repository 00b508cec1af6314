"""Detections, drawn on their picture."""

import numpy as np
from PIL import Image

from anchorcli.base.text import counted
from anchorcli.decoding.detections import Detections
from anchorcli.drawing.overlays.boxes import Layer, draw_boxes

MAX_DRAWN = 300


def draw_detections(
    detections: Detections, picture: Image.Image | None = None, *, title: str = ""
) -> Image.Image:
    """The best `MAX_DRAWN` detections on an RGB picture or a blank, with a color for each class."""
    classes = detections.classes[:MAX_DRAWN]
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
    if len(detections) > MAX_DRAWN:
        details = f"the best {MAX_DRAWN} of {details}"
    return draw_boxes(picture, layers, title=title, details=details, shape=detections.image_shape)
