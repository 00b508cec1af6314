"""Shapes (a height, then a width, in pixels) and box formats. This module needs no NumPy."""

import re
from operator import index
from typing import Literal, NamedTuple, TypeAlias

from anchorcli.base.errors import InputError
from anchorcli.base.limits import MAX_IMAGE_SIDE, MAX_SIDE

BoxFormat: TypeAlias = Literal["xyxy", "xywh", "cxcywh", "yxyx", "cycxhw"]
BOX_FORMATS: dict[BoxFormat, tuple[str, ...]] = {
    "xyxy": ("x1", "y1", "x2", "y2"),
    "cxcywh": ("cx", "cy", "w", "h"),
    "yxyx": ("y1", "x1", "y2", "x2"),
    "cycxhw": ("cy", "cx", "h", "w"),
    "xywh": ("x", "y", "w", "h"),
}
"""The columns of each format. Those that detectors use most come first."""
PairFormat: TypeAlias = Literal["xy", "yx", "wh"]
PAIR_FORMATS: dict[PairFormat, tuple[str, ...]] = {
    "xy": ("cx", "cy"),
    "yx": ("cy", "cx"),
    "wh": ("w", "h"),
}
"""The columns of centers alone, and of a table of base anchors' sizes."""
RowFormat: TypeAlias = Literal[BoxFormat, PairFormat]
COLUMNS: dict[RowFormat, tuple[str, ...]] = dict([*BOX_FORMATS.items(), *PAIR_FORMATS.items()])
Y_FIRST = ("yxyx", "cycxhw", "yx")
"""The formats of a box, or of a center alone, in which y comes before x."""


class Shape(NamedTuple):
    """The height and width of a network input or an image."""

    height: int
    width: int

    def __str__(self) -> str:
        return f"{self.height}x{self.width}"


ShapeLike: TypeAlias = tuple[int, int] | int | str


def as_shape(value: ShapeLike, limit: int = MAX_SIDE) -> Shape:
    """A checked shape from `(640, 832)`, `"640x832"`, or one number for a square."""
    try:
        if isinstance(value, str):
            sides = [int(side) for side in re.split("[xX\u00d7,]", value)]
        else:
            sides = [index(s) for s in (value if hasattr(value, "__iter__") else [value])]
        shape = Shape(*(sides * 2 if len(sides) == 1 else sides))
    except (TypeError, ValueError):
        raise InputError(
            f"{value!r} is not a shape.",
            "Give a height, then a width, in whole pixels: 640x832, or 640 for a square.",
        ) from None
    if not all(1 <= side <= limit for side in shape):
        raise InputError(
            f"the shape {shape} is out of range.", f"Keep each side from 1 to {limit:,} px."
        )
    return shape


def as_image_shape(value: ShapeLike) -> Shape:
    """A checked shape of an image, which may be far larger than a network's input."""
    return as_shape(value, MAX_IMAGE_SIDE)
