"""A surface that takes marks in a picture's own coordinates and draws them on whole pixels."""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageColor, ImageDraw

from anchorcli.core.arrays import Floats, Ints
from anchorcli.core.shapes import Shape
from anchorcli.drawing.fonts import font, legible
from anchorcli.drawing.palette import INK, PAPER

# A dark rim keeps a bright line visible on a light photo.
_RIM = (0, 0, 0, 150)


class Pen(NamedTuple):
    """Sizes of marks, in canvas pixels."""

    text: int
    line: int

    @classmethod
    def suiting(cls, side: float) -> "Pen":
        """The pen for a panel whose longer side is `side` pixels."""
        return cls(max(round(side / 62), round(side**0.5 / 1.7), 11), max(round(side / 640), 2))

    @property
    def thin(self) -> int:
        """The width of lines that come in crowds."""
        return max(self.line // 2, 1)


def bounds(shape: Shape, *boxes: Floats) -> Floats:
    """The xyxy box around a picture and around any (..., 4) `boxes`."""
    corners = np.concatenate([[(0, 0), shape[::-1]], *(b.reshape(-1, 2) for b in boxes)])
    return np.concatenate([corners.min(0), corners.max(0)], dtype=np.float64)


class Canvas:
    """The xyxy `window` of a picture's plane, at `scale` canvas pixels for each of its own."""

    def __init__(self, window: Floats, scale: float, pen: Pen) -> None:
        self.scale, self.pen = scale, pen
        self._border = pen.line + 1
        # The picture's corner falls between two canvas pixels, so that it is pasted unshifted.
        self.origin = self._border - np.round(window[:2] * scale)
        width, height = np.round(window[2:] * scale) + self.origin + self._border
        self.image = Image.new("RGB", (int(width), int(height)), PAPER)
        self.draw = ImageDraw.Draw(self.image, "RGBA")
        self._labeled = np.zeros((self.image.height, self.image.width), bool)

    @classmethod
    def fitting(cls, window: Floats, room: tuple[float, float], pen: Pen) -> "Canvas":
        """The largest canvas of `window` within `room`, a width and height in pixels."""
        inside = np.maximum(np.subtract(room, 2 * pen.line + 3), 1)
        return cls(window, float((inside / (window[2:] - window[:2])).min()), pen)

    def at(self, points: Floats) -> Floats:
        """Points or boxes, whose last axis alternates x and y, in canvas coordinates."""
        return points * self.scale + np.tile(self.origin, points.shape[-1] // 2)

    def photo(self, picture: Image.Image, shape: Shape) -> None:
        """Paste what is in view of a picture of `shape`, which `picture` holds at any size."""
        whole = self._snapped(bounds(shape), far=1 << 40)
        whole[2:] = np.maximum(whole[2:], whole[:2] + 1)
        x1, y1, x2, y2 = seen = np.clip(whole, 0, self.image.size * 2)
        if x1 == x2 or y1 == y2:
            return
        size = whole[2:] - whole[:2]
        source = (seen - np.tile(whole[:2], 2)) * (picture.size * 2) / np.tile(size, 2)
        # Greatly enlarged pixels are shown as the squares that they are.
        blocky = size[0] >= 4 * picture.width
        method = Image.Resampling.NEAREST if blocky else Image.Resampling.BICUBIC
        part = picture.resize((x2 - x1, y2 - y1), method, tuple(source), reducing_gap=1.5)
        self.image.paste(part, (x1, y1))

    def fill(self, boxes: Floats, color: str, opacity: float = 1) -> None:
        """Paint the inside of (M, 4) `boxes`."""
        paint = (*ImageColor.getrgb(color), round(255 * opacity))
        for x1, y1, x2, y2 in self._snapped(boxes).tolist():
            self.draw.rectangle((x1, y1, max(x2 - 1, x1), max(y2 - 1, y1)), paint)

    def outline(
        self, boxes: Floats, color: str, width: int, *, dashed: bool = False, rim: bool = True
    ) -> None:
        """Draw the edges of (M, 4) `boxes`, as lines `width` pixels wide centered on them."""
        corners = self._snapped(boxes, shift=-width / 2)
        corners[:, 2:] = np.maximum(corners[:, 2:], corners[:, :2]) + width - 1
        distinct = np.unique(corners, axis=0).tolist()
        for x1, y1, x2, y2 in distinct if rim else ():
            self.draw.rectangle((x1 - 1, y1 - 1, x2 + 1, y2 + 1), None, _RIM, width + 2)
        for x1, y1, x2, y2 in distinct:
            if dashed:
                self._dashes(x1, y1, x2, y2, color, width)
            else:
                self.draw.rectangle((x1, y1, x2, y2), None, color, width)

    def dots(self, points: Floats, color: str, radius: float) -> None:
        """Draw a round dot, `radius` pixels large, on each of (K, 2) `points`."""
        stamp = dot(color, radius)
        for x, y in self._snapped(points, shift=-stamp.width / 2).tolist():
            self.image.paste(stamp, (x, y), stamp)

    def labels(self, boxes: Floats, texts: Iterable[str], color: str) -> None:
        """Tag (M, 4) `boxes`, first come first served: a tag with no free place is left out."""
        size = max(round(self.pen.text * 0.8), 10)
        height, pad = round(size * 1.3), size // 4
        red, green, blue = ImageColor.getrgb(color)[:3]
        ink = INK if 0.3 * red + 0.59 * green + 0.11 * blue > 135 else PAPER
        corners = self._snapped(boxes, shift=-self.pen.line / 2).tolist()
        for (x, top, _, bottom), text in zip(corners, map(legible, texts), strict=True):
            face = font(text, size)
            width = round(face.getlength(text)) + 2 * pad
            x = max(min(x, self.image.width - width), 0)
            for y in (top - height, bottom + self.pen.line, top) if text else ():
                y = max(min(y, self.image.height - height), 0)
                place = self._labeled[y : y + height, x : x + width]
                if not place.any():
                    place[:] = True
                    self.draw.rectangle((x, y, x + width - 1, y + height - 1), color)
                    self.draw.text((x + pad, y + height // 2), text, ink, face, "lm")
                    break

    def _snapped(self, points: Floats, shift: float = 0, far: int = 64) -> Ints:
        """Canvas pixels, kept within `far` of the canvas so that huge boxes cost nothing."""
        limit = np.tile(self.image.size, points.shape[-1] // 2) + far
        return np.clip(np.floor(self.at(points) + shift + 0.5), -far, limit).astype(np.int64)

    def _dashes(self, x1: int, y1: int, x2: int, y2: int, color: str, width: int) -> None:
        dash = 3 * width + 1
        for x in range(x1, x2, dash + 2 * width):
            for y in (y1, y2 - width + 1):
                self.draw.rectangle((x, y, min(x + dash - 1, x2), y + width - 1), color)
        for y in range(y1, y2, dash + 2 * width):
            for x in (x1, x2 - width + 1):
                self.draw.rectangle((x, y, x + width - 1, min(y + dash - 1, y2)), color)


@cache
def dot(color: str, radius: float) -> Image.Image:
    """An anti-aliased RGBA dot with a dark rim."""
    side, fine = round(2 * radius) + 2, 8
    stamp = Image.new("RGBA", (side * fine,) * 2)
    rim = min(fine, round(radius * fine * 0.6))
    ImageDraw.Draw(stamp).ellipse((0, 0, side * fine - 1, side * fine - 1), color, _RIM, rim)
    return stamp.reduce(fine)
