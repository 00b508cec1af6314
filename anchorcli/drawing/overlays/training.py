"""Figures of training: a sheet of an image's crops, and the anchors that the loss counts."""

from collections.abc import Sequence
from itertools import islice

import numpy as np
from PIL import Image, ImageOps

from anchorcli.base.arguments import checked
from anchorcli.base.errors import InputError, option
from anchorcli.base.shapes import Shape
from anchorcli.base.text import counted, percent
from anchorcli.drawing.canvas import Canvas, Pen
from anchorcli.drawing.figure import Figure
from anchorcli.drawing.framing import bounds
from anchorcli.drawing.layout import Caption, Swatch, sheet
from anchorcli.drawing.style import GREEN, ON_PHOTO, ORANGE, SKY, YELLOW, nth_color
from anchorcli.io.images import ImageLike, as_image
from anchorcli.training.crop import Crop, Crops
from anchorcli.training.loss import Loss

MAX_TILES = 60
"""More would make a sheet that no screen shows at its size."""
PICTURE_SIDE = 1000
"""More pixels than this on an image's shorter side would hardly show in a tile."""
PANEL_SIDE = 760
MAX_DRAWN = 150
"""The most anchors drawn of each kind. More would hide the image."""

_KINDS = {"positive": SKY, "hard negative": ORANGE}
_TILE = 300
_PEN = Pen(text=13, line=2)
_MAP_ROOM = (76, 54)
_FEW_BOXES = 20  # More get hairlines and no labels, on a muted photo, so that it still shows.


@checked
def draw_crops(
    picture: ImageLike, crops: Crops, classes: Sequence[str] | None = None, *, title: str = ""
) -> Image.Image:
    """A contact sheet of the first `MAX_TILES` crops of an RGB image, which may be reduced.

    `classes` names each of the boxes that were cropped. A small map shows each tile's window.
    """
    picture = as_image(picture)
    shown = list(islice(crops, MAX_TILES))
    names = [["object" if classes is None else classes[k] for k in c.objects] for c in shown]
    present = sorted({name for own in names for name in own})
    colors = {name: nth_color(position) for position, name in enumerate(present)}
    reduced = picture.reduce(max(min(picture.size) // PICTURE_SIDE, 1))
    thumbnail = ImageOps.contain(reduced, (_TILE, _TILE)) if min(reduced.size) > _TILE else reduced
    tiles = [
        _captioned(_tile(reduced, crop, own, colors), _map(thumbnail, crop), number, crop)
        for number, (crop, own) in enumerate(zip(shown, names, strict=True))
    ]
    details = counted(len(crops), "crop")
    if (crops.shapes == crops.shapes[0]).all():
        details += f" for an input of {shown[0].shape}"
    if len(shown) < len(crops):
        details = f"the first {len(shown)} of {details}"
    # With more classes than colors, labels on the boxes replace the legend.
    keys = [Swatch(*entry) for entry in colors.items() if len(colors) <= len(ON_PHOTO)]
    page = sheet(tiles)
    return Caption(title, details, keys).finished(page, Pen.suiting(max(page.size))).image()


@checked
def cut_out(picture: ImageLike, crop: Crop, shape: Shape | None = None) -> Image.Image:
    """The input that a crop makes of `picture`, at `shape` or at its own. Padding is gray."""
    picture = as_image(picture)
    height, width = crop.image_shape
    window = np.multiply(crop.window, picture.size * 2) / ((width, height) * 2)
    size = (shape or crop.shape)[::-1]
    placed = np.multiply(crop.placed, size * 2) / (crop.shape[::-1] * 2)
    x1, y1, x2, y2 = np.rint(placed).astype(int)
    whole = Image.new(picture.mode, size, "gray")
    if x2 > x1 and y2 > y1 and crop.area:
        part = picture.resize((x2 - x1, y2 - y1), Image.Resampling.BILINEAR, tuple(window))
        whole.paste(part, (x1, y1))
    return ImageOps.mirror(whole) if crop.flipped else whole


def _tile(picture: Image.Image, crop: Crop, names: Sequence[str], colors: dict[str, str]) -> Figure:
    scale = _TILE / max(crop.shape)
    canvas = Canvas(bounds(crop.shape), scale, _PEN)
    size = Shape(*(max(round(side * scale), 1) for side in crop.shape))
    few = len(names) <= _FEW_BOXES
    canvas.backdrop(cut_out(picture, crop, size), crop.shape, muted=not few)
    rows: dict[str, list[int]] = {name: [] for name in names}
    for row, name in enumerate(names):
        rows[name].append(row)
    for name, own in rows.items():
        canvas.outline(crop.boxes[own], colors[name], _PEN.line if few else 1)
    for name, own in rows.items() if few and len(colors) > len(ON_PHOTO) else ():
        canvas.labels(crop.boxes[own], [name] * len(own), colors[name])
    return canvas


def _map(thumbnail: Image.Image, crop: Crop) -> Figure:
    canvas = Canvas.fitting(bounds(crop.image_shape), _MAP_ROOM, _PEN)
    canvas.backdrop(thumbnail, crop.image_shape, muted=True)
    canvas.outline(np.array([crop.window], np.float64), YELLOW, _PEN.line)
    return canvas


def _captioned(tile: Figure, small_map: Figure, number: int, crop: Crop) -> Figure:
    mode = {"whole": "whole image", "free": "free patch", "min-iou": f"IoU \u2265 {crop.min_iou}"}
    outcome = "no patch passed" if crop.fallback else f"{percent(crop.area, 0)} of the area"
    if crop.mode == "whole":
        outcome = f"at {crop.shape}"
    if crop.flipped:
        outcome += ", flipped"
    heading = f"{number}: {mode.get(crop.mode, crop.mode)}"
    for caption in (Caption(details=outcome), Caption(heading)):
        tile = caption.around(tile, _PEN, _TILE)
    tile.place(small_map, tile.width - small_map.width)
    return tile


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
        canvas.backdrop(picture, shape, muted=True)
        canvas.outline(boxes, color, pen.thin if len(boxes) < MAX_DRAWN // 2 else 1)
        canvas.outline(objects, GREEN, pen.line + 1)
        drawn.append(Caption(details=heading).around(canvas, pen, PANEL_SIDE // 2))
    details = f"image {index} of a batch with a loss of {loss.total:.5g}"
    keys = [Swatch("object", GREEN), *(Swatch(*kind) for kind in _KINDS.items())]
    return Caption(title, details, keys).finished(sheet(drawn), pen).image()
