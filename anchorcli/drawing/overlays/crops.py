"""Crops of an image as the network would see them, side by side."""

from collections.abc import Sequence
from itertools import islice

import numpy as np
from PIL import Image, ImageOps

from anchorcli.base.arguments import checked
from anchorcli.base.shapes import Shape
from anchorcli.base.text import counted
from anchorcli.drawing.canvas import Canvas, Pen, bounds
from anchorcli.drawing.layout import Caption, LegendEntry, sheet
from anchorcli.drawing.overlays.boxes import backdrop
from anchorcli.drawing.style import ON_PHOTO, PAPER, YELLOW, nth_color
from anchorcli.io.images import ImageLike, as_image
from anchorcli.training.crop import Crop, Crops

MAX_TILES = 60
PICTURE_SIDE = 1000
"""More pixels than this on an image's shorter side would hardly show in a tile."""

_TILE = 300
_PEN = Pen(text=13, line=2)
_MAP_ROOM = (76, 54)
_FEW_BOXES = 20
_CROWD = 100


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
    details = f"{counted(len(crops), 'crop')} stretched to {shown[0].shape}"
    if len(shown) < len(crops):
        details = f"the first {len(shown)} of {details}"
    # With more classes than colors, labels on the boxes replace the legend.
    keys = [LegendEntry(*entry) for entry in colors.items() if len(colors) <= len(ON_PHOTO)]
    page = sheet(tiles)
    pen = Pen.suiting(max(page.size))
    return ImageOps.expand(Caption(title, details, keys).around(page, pen), pen.text // 2, PAPER)


@checked
def cut_out(picture: ImageLike, crop: Crop, shape: Shape | None = None) -> Image.Image:
    """A crop's window of `picture`, stretched to `shape` or to its own, and perhaps flipped."""
    picture = as_image(picture)
    height, width = crop.image_shape
    window = np.multiply(crop.window, picture.size * 2) / ((width, height) * 2)
    size = (shape or crop.shape)[::-1]
    part = picture.resize(size, Image.Resampling.BILINEAR, tuple(window))
    return ImageOps.mirror(part) if crop.flipped else part


def _tile(
    picture: Image.Image, crop: Crop, names: Sequence[str], colors: dict[str, str]
) -> Image.Image:
    scale = _TILE / max(crop.shape)
    canvas = Canvas(bounds(crop.shape), scale, _PEN)
    size = Shape(*(max(round(side * scale), 1) for side in crop.shape))
    few = len(names) <= _FEW_BOXES
    backdrop(canvas, cut_out(picture, crop, size), crop.shape, muted=not few)
    rows: dict[str, list[int]] = {name: [] for name in names}
    for row, name in enumerate(names):
        rows[name].append(row)
    for name, own in rows.items():
        canvas.outline(crop.boxes[own], colors[name], _PEN.line if len(names) <= _CROWD else 1)
    for name, own in rows.items() if few and len(colors) > len(ON_PHOTO) else ():
        canvas.labels(crop.boxes[own], [name] * len(own), colors[name])
    return canvas.image


def _map(thumbnail: Image.Image, crop: Crop) -> Image.Image:
    canvas = Canvas.fitting(bounds(crop.image_shape), _MAP_ROOM, _PEN)
    backdrop(canvas, thumbnail, crop.image_shape, muted=True)
    canvas.outline(np.array([crop.window], np.float64), YELLOW, _PEN.line)
    return canvas.image


def _captioned(tile: Image.Image, small_map: Image.Image, number: int, crop: Crop) -> Image.Image:
    mode = {"whole": "whole image", "free": "free patch", "min-iou": f"IoU \u2265 {crop.min_iou}"}
    outcome = "no patch passed" if crop.fallback else f"{crop.area:.0%} of the area"
    if crop.flipped:
        outcome += ", flipped"
    for caption in (Caption(details=outcome), Caption(f"{number}: {mode[crop.mode]}")):
        tile = caption.around(tile, _PEN, _TILE)
    tile.paste(small_map, (tile.width - small_map.width, 0))
    return tile
