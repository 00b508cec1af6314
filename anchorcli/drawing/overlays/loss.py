"""The anchors that the MultiBox loss counts: the positives, and the negatives that it mines."""

import numpy as np
from PIL import Image, ImageOps

from anchorcli.base.arguments import checked
from anchorcli.base.errors import InputError, option
from anchorcli.base.shapes import Shape
from anchorcli.base.text import counted
from anchorcli.drawing.canvas import Canvas, Pen, bounds
from anchorcli.drawing.layout import Caption, LegendEntry, sheet
from anchorcli.drawing.overlays.boxes import backdrop
from anchorcli.drawing.style import GREEN, ORANGE, PAPER, SKY
from anchorcli.io.images import ImageLike, as_image
from anchorcli.training.loss import Loss

PANEL_SIDE = 760
MAX_DRAWN = 150
"""The most anchors drawn of each kind. More would hide the image."""

_KINDS = {"positive": SKY, "hard negative": ORANGE}


@checked
def draw_loss(
    picture: ImageLike, loss: Loss, index: int = 0, *, shape: Shape | None = None, title: str = ""
) -> Image.Image:
    """The positives beside the hard negatives of image `index` of the batch, on its RGB image.

    `shape` is the image's real one, where `picture` is reduced.
    """
    if not 0 <= index < len(loss.cross_entropy):
        raise InputError(
            f"the batch has no image {index}.",
            f"Give {option('index')} from 0 to {len(loss.cross_entropy) - 1}.",
        )
    picture = as_image(picture)
    shape = shape or Shape(picture.height, picture.width)
    placement = loss.anchors.detector.place(*shape, loss.anchors.shape)
    objects = placement.to_image(loss.boxes[loss.image == index])
    panels = []
    for (noun, color), rows in zip(_KINDS.items(), (loss.matches, loss.mined), strict=True):
        own = rows[rows[:, 0] == index, 1]
        hardest = own[np.argsort(-loss.cross_entropy[index, own], kind="stable")[:MAX_DRAWN]]
        heading = counted(len(own), noun)
        if len(own) > MAX_DRAWN:
            heading += f", the {MAX_DRAWN} hardest"
        panels.append((heading, color, placement.to_image(loss.anchors.boxes[hardest])))

    # One window for both, so that the image is the same size in each.
    window, pen = bounds(shape, *(boxes for *_, boxes in panels)), Pen.suiting(PANEL_SIDE * 1.4)
    drawn = []
    for heading, color, boxes in panels:
        canvas = Canvas.fitting(window, (PANEL_SIDE, PANEL_SIDE), pen)
        backdrop(canvas, picture, shape, muted=True)
        canvas.outline(boxes, color, pen.thin if len(boxes) < MAX_DRAWN // 2 else 1)
        canvas.outline(objects, GREEN, pen.line + 1)
        drawn.append(Caption(details=heading).around(canvas.image, pen, PANEL_SIDE // 2))
    details = f"image {index} of a batch with a loss of {loss.total:.5g}"
    keys = [LegendEntry("object", GREEN), *(LegendEntry(*kind) for kind in _KINDS.items())]
    caption = Caption(title, details, keys)
    return ImageOps.expand(caption.around(sheet(drawn), pen), pen.text // 2, PAPER)
