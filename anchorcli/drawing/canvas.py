"""A surface that takes marks in an image's own coordinates and draws them on whole pixels."""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageColor, ImageDraw

from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.shapes import Shape
from anchorcli.drawing.style import INK, PAPER, font, legible

# A dark rim keeps a bright line visible on a light photo. On the white margin it would muddy it.
_RIM = (0, 0, 0, 110)

# Drawing one rectangle takes about as long as this many pixels of a pass over the canvas.
_PIXELS_PER_CALL = 60

# Keeps 45% of the saturation and 75% of the range, so that colored lines stand out on any photo.
_MUTING = np.c_[0.75 * (0.45 * np.eye(3) + 0.55 * np.array([0.3, 0.59, 0.11])), [14] * 3]


class Pen(NamedTuple):
    """Sizes of marks, in canvas pixels."""

    text: int
    line: int

    @classmethod
    def suiting(cls, side: float) -> "Pen":
        """The pen for a panel whose longer side is `side` pixels."""
        return cls(max(round(side / 62), round(side**0.5 / 1.7), 11), max(round(side / 400), 2))

    @property
    def thin(self) -> int:
        """The width for lines of which there are many."""
        return (self.line + 1) // 2


def bounds(shape: Shape, *boxes: Floats) -> Floats:
    """The xyxy box around an image and around any (..., 4) `boxes`."""
    corners = np.concatenate([[(0, 0), shape[::-1]], *(b.reshape(-1, 2) for b in boxes)])
    return np.concatenate([corners.min(0), corners.max(0)], dtype=np.float64)


class Canvas:
    """The xyxy `window` of an image's plane, at `scale` canvas pixels for each of its own."""

    def __init__(self, window: Floats, scale: float, pen: Pen) -> None:
        self.scale, self.pen = scale, pen
        self._border = pen.line + 1
        # The image's corner falls between two canvas pixels, so that it is pasted unshifted.
        self.origin = self._border - np.round(window[:2] * scale)
        width, height = np.round(window[2:] * scale) + self.origin + self._border
        self.image = Image.new("RGB", (int(width), int(height)), PAPER)
        self._draw = ImageDraw.Draw(self.image, "RGBA")
        self._photo: Ints = np.zeros(4, np.int64)
        self._labeled = np.zeros((self.image.height, self.image.width), bool)

    @classmethod
    def fitting(cls, window: Floats, room: tuple[float, float], pen: Pen) -> "Canvas":
        """The largest canvas of `window` within `room`, a width and height in pixels."""
        inside = np.maximum(np.subtract(room, 2 * pen.line + 3), 1)
        return cls(window, float((inside / (window[2:] - window[:2])).min()), pen)

    @property
    def has_photo(self) -> bool:
        """Whether any of a photo has been pasted."""
        return bool(self._photo.any())

    def at(self, points: Floats) -> Floats:
        """Points or boxes, whose last axis alternates x and y, in canvas coordinates."""
        finite = np.clip(points, -1e12, 1e12)
        return np.asarray(finite * self.scale + np.tile(self.origin, points.shape[-1] // 2))

    def crowding(self, boxes: Floats) -> float:
        """The share of the canvas that hairlines around (..., 4) `boxes` would cover, at most."""
        corners = self._snapped(boxes, far=0)
        length = 2 * np.abs(corners[..., 2:] - corners[..., :2]).sum()
        return float(max(length, 1)) / (self.image.width * self.image.height)

    def photo(self, picture: Image.Image, shape: Shape, *, muted: bool = False) -> None:
        """Paste what is in view of an image of `shape`, which `picture` holds at any size."""
        whole = self._snapped(bounds(shape), far=1 << 40)
        whole[2:] = np.maximum(whole[2:], whole[:2] + 1)
        x1, y1, x2, y2 = seen = np.clip(whole, 0, self.image.size * 2)
        if x1 == x2 or y1 == y2:
            return
        self._photo = seen
        size = whole[2:] - whole[:2]
        source = (seen - np.tile(whole[:2], 2)) * (picture.size * 2) / np.tile(size, 2)
        # Greatly enlarged pixels are shown as the squares that they are.
        blocky = size[0] >= 4 * picture.width
        method = Image.Resampling.NEAREST if blocky else Image.Resampling.BICUBIC
        part = picture.resize((x2 - x1, y2 - y1), method, tuple(source), reducing_gap=1.5)
        self.image.paste(part.convert("RGB", tuple(_MUTING.flat)) if muted else part, (x1, y1))

    def fill(self, boxes: Floats, color: str, opacity: float = 1) -> None:
        """Paint the inside of (M, 4) `boxes`."""
        areas = self._snapped(boxes)
        areas[:, 2:] = np.maximum(areas[:, 2:], areas[:, :2] + 1)
        self._paint(areas, _rgba(color, opacity))

    def outline(
        self, boxes: Floats, color: str, width: int, *, dashed: bool = False, opacity: float = 1
    ) -> None:
        """Draw the edges of (M, 4) `boxes`, as lines `width` pixels wide centered on them."""
        corners = self._snapped(boxes, shift=-width / 2)
        corners[:, 2:] = np.maximum(corners[:, 2:], corners[:, :2])
        sides = corners[:, [[0, 1, 2, 1], [0, 3, 2, 3], [0, 1, 0, 3], [2, 1, 2, 3]]].reshape(-1, 4)
        # Four 16-bit corners sort far faster as one number than as a row.
        packed = np.sort(sides.astype(np.int16, order="C").view(np.int64).ravel())
        distinct = np.r_[packed[:1], packed[1:][packed[1:] != packed[:-1]]]
        lines = distinct.view(np.int16).reshape(-1, 4) + np.array([0, 0, width, width])
        if width > 1:  # A rim would swallow a hairline.
            rims = lines + np.array([-1, -1, 1, 1])
            self._paint(self._on_photo(rims), _RIM)
        self._paint(_dashes(lines, width) if dashed else lines, _rgba(color, opacity))

    def shade(self, boxes: Floats) -> None:
        """Darken the photo under (M, 4) `boxes`, once however many overlap."""
        areas = self._on_photo(self._snapped(boxes) + np.array([-2, -2, 2, 2]))
        corner = areas[:, :2].min(0)
        mask = Image.new("L", tuple((areas[:, 2:].max(0) - corner).tolist()))
        for area in (areas - np.tile(corner, 2)).tolist():
            mask.paste(128, area)
        self.image.paste("black", tuple(corner.tolist()), mask)

    def tint(self, opacity: Floats, color: str | tuple[int, ...]) -> None:
        """Paint each pixel by its (height, width) `opacity`, from 0 to 1."""
        self.image.paste(color, mask=Image.fromarray((opacity * 255).astype(np.uint8)))

    def dots(self, points: Floats, color: str, radius: float) -> None:
        """Draw a round dot, `radius` pixels large, on each of (K, 2) `points`."""
        stamp = _dot(color, radius)
        for x, y in self._snapped(points, shift=-stamp.width / 2).tolist():
            self.image.paste(stamp, (x, y), stamp)

    def labels(self, boxes: Floats, texts: Iterable[str], color: str) -> None:
        """Label (M, 4) `boxes` in order, leaving out any label that finds no free place."""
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
                    self._draw.rectangle((x, y, x + width - 1, y + height - 1), color)
                    self._draw.text((x + pad, y + height // 2), text, ink, face, "lm")
                    break

    def _snapped(self, points: Floats, shift: float = 0, far: int = 64) -> Ints:
        """Canvas pixels, kept within `far` of the canvas so that huge boxes cost nothing."""
        limit = np.tile(self.image.size, points.shape[-1] // 2) + far
        return np.clip(np.floor(self.at(points) + shift + 0.5), -far, limit).astype(np.int64)

    def _on_photo(self, areas: Ints) -> Ints:
        return np.clip(areas, np.tile(self._photo[:2], 2), np.tile(self._photo[2:], 2))

    def _paint(self, areas: Ints, paint: tuple[int, ...]) -> None:
        """Paint (K, 4) xyxy areas of canvas pixels, each without its last row and column."""
        width, height = self.image.size
        areas = np.clip(areas, 0, (width, height) * 2)
        areas = areas[(areas[:, 2:] > areas[:, :2]).all(1)]
        if len(areas) < width * height / _PIXELS_PER_CALL:
            for x1, y1, x2, y2 in areas.tolist():
                self._draw.rectangle((x1, y1, x2 - 1, y2 - 1), paint)
            return
        # Running sums over the areas' corners count how many areas cover each pixel.
        corners = areas[:, [[1, 3], [1, 3]]] * (width + 1) + areas[:, [[0, 2], [2, 0]]]
        plus, minus = (
            np.bincount(corners[:, k].ravel(), None, (height + 1) * (width + 1)) for k in (0, 1)
        )
        coats = (plus - minus).reshape(height + 1, -1).cumsum(0).cumsum(1)[:-1, :-1]
        opacity = 1 - (1 - paint[3] / 255) ** np.arange(coats.max() + 1, dtype=np.float32)
        self.tint(opacity[coats], paint[:3])


def _rgba(color: str, opacity: float) -> tuple[int, ...]:
    return (*ImageColor.getrgb(color), round(255 * opacity))


def _dashes(lines: Ints, width: int) -> Ints:
    """(K, 4) level or upright lines, `width` pixels wide, cut into dashes."""
    dash, period = 3 * width + 1, 5 * width + 2
    size = lines[:, 2:] - lines[:, :2]
    counts = size.max(1) // period + 1
    line = np.repeat(np.arange(len(lines)), counts)
    nth = np.arange(len(line)) - (np.cumsum(counts) - counts)[line]
    starts = lines[line, :2] + nth[:, None] * period * (size[line] > width)
    return np.concatenate([starts, np.minimum(starts + dash, lines[line, 2:])], 1)


@cache
def _dot(color: str, radius: float) -> Image.Image:
    """An anti-aliased RGBA dot with a dark rim."""
    side, fine = round(2 * radius) + 2, 8
    stamp = Image.new("RGBA", (side * fine,) * 2)
    rim = min(fine, round(radius * fine * 0.6))
    ImageDraw.Draw(stamp).ellipse((0, 0, side * fine - 1, side * fine - 1), color, _RIM, rim)
    return stamp.reduce(fine)
