"""A figure that takes its marks in an image's own coordinates."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import product
from math import hypot
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageColor

from anchorcli.base.arrays import Bools, Floats
from anchorcli.base.shapes import Shape
from anchorcli.drawing.figure import Behind, Figure
from anchorcli.drawing.framing import OUTWARD, bounds, cut_to
from anchorcli.drawing.marks import FAR, Bitmap, Dots, Fill, Outline, Text
from anchorcli.drawing.style import BLACK, BLANK, GRAY, INK, PAPER, shortened, text_width

_LUMA = np.array([0.3, 0.59, 0.11])  # How light red, green and blue look.
# Keeps 60% of the saturation and 75% of the range, so that colored lines stand out on any photo.
_MUTING = np.c_[0.75 * (0.6 * np.eye(3) + 0.4 * _LUMA), [12] * 3]

_SMALLEST_TEXT = 11  # Pixels high. Less cannot be read.
_BLOCKY = 6  # Pixels that are enlarged this much are shown as the squares that they are.
_LIGHT = 135  # A label with a higher luma than this takes dark text.
_SHADE = 0.45  # Dark enough for lines to stand out, while the photo still shows.


class Pen(NamedTuple):
    """Sizes of marks, in canvas pixels."""

    text: int
    line: int

    @classmethod
    def suiting(cls, side: float) -> "Pen":
        """The pen for a panel whose longer side is `side` pixels.

        Text keeps its share of a large panel, and shrinks more slowly than a small one.
        """
        text = max(round(side / 62), round(side**0.5 / 1.7), _SMALLEST_TEXT)
        return cls(text, line=max(round(side / 400), 2))

    @property
    def thin(self) -> int:
        """The width for lines of which there are many."""
        return (self.line + 1) // 2


class Canvas(Figure):
    """The xyxy `window` of an image's plane, at `scale` canvas pixels for each of its own."""

    def __init__(self, window: Floats, scale: float, pen: Pen) -> None:
        self.scale, self.pen = scale, pen
        border = pen.line + 1
        # The image's corner falls between two canvas pixels, so that it is pasted unshifted.
        self.origin = border - np.round(window[:2] * scale)
        width, height = np.round(window[2:] * scale) + self.origin + border
        super().__init__(int(width), int(height))
        self.photo_area: tuple[int, ...] | None = None

    @classmethod
    def fitting(cls, window: Floats, room: tuple[float, float], pen: Pen) -> "Canvas":
        """The largest canvas of `window` within `room`, a width and height in pixels."""
        inside = np.maximum(np.subtract(room, 2 * pen.line + 3), 1)
        return cls(window, float((inside / (window[2:] - window[:2])).min()), pen)

    def at(self, points: Floats, far: float = FAR) -> Floats:
        """Points or boxes in canvas coordinates, at most `far` outside the canvas."""
        pairs = points.shape[-1] // 2
        places = np.clip(points, -1e12, 1e12) * self.scale + np.tile(self.origin, pairs)
        return np.asarray(np.clip(places, -far, np.tile(self.size, pairs) + far))

    def crowding(self, boxes: Floats) -> float:
        """The share of the canvas that hairlines around (..., 4) `boxes` would cover, at most."""
        corners = self.at(boxes, far=0)
        length = 2 * np.abs(corners[..., 2:] - corners[..., :2]).sum()
        return float(max(length, 1)) / (self.width * self.height)

    def backdrop(self, photo: Image.Image | None, shape: Shape, *, muted: bool = False) -> None:
        """Draw an image of `shape` in a fine frame. `photo` holds it at any size; None is blank."""
        frame = bounds(shape)[None]
        self.outline(frame, GRAY, 2)
        if photo is None:
            self.fill(frame, BLANK)
            return
        whole = np.floor(self.at(frame[0], far=1 << 40) + 0.5).astype(np.int64)
        whole[2:] = np.maximum(whole[2:], whole[:2] + 1)
        seen = np.clip(whole, 0, self.size * 2)
        x1, y1, x2, y2 = seen.tolist()
        if x1 == x2 or y1 == y2:
            return
        self.photo_area = x1, y1, x2, y2
        size = whole[2:] - whole[:2]
        source = (seen - np.tile(whole[:2], 2)) * (photo.size * 2) / np.tile(size, 2)
        blocky = size[0] >= _BLOCKY * photo.width
        method = Image.Resampling.NEAREST if blocky else Image.Resampling.BICUBIC
        part = photo.resize((x2 - x1, y2 - y1), method, tuple(source), reducing_gap=1.5)
        self.marks.append(
            Bitmap(x1, y1, part.convert("RGB", tuple(_MUTING.flat)) if muted else part)
        )

    def fill(self, boxes: Floats, color: str, opacity: float = 1) -> None:
        """Paint the inside of (M, 4) `boxes`."""
        self.marks.append(Fill(self.at(boxes), color, opacity))

    def outline(
        self, boxes: Floats, color: str, width: int, *, dashed: bool = False, opacity: float = 1
    ) -> None:
        """Draw the edges of (M, 4) `boxes`, as lines `width` pixels wide centered on them."""
        rim = self.photo_area if width > 1 else None  # A rim would swallow a hairline.
        self.marks.append(Outline(self.at(boxes), color, width, opacity, dashed=dashed, rim=rim))

    def shade(self, boxes: Floats) -> None:
        """Darken the photo under (M, 4) `boxes`, once however many overlap."""
        if area := self.photo_area:
            areas = cut_to(area, self.at(boxes) + 2 * OUTWARD)
            self.marks.append(Fill(areas[(areas[:, 2:] > areas[:, :2]).all(1)], BLACK, _SHADE))

    def dots(self, points: Floats, color: str, radius: float) -> None:
        """Draw a round dot, `radius` pixels large, on each of (K, 2) `points`."""
        self.marks.append(Dots(self.at(points), color, radius))

    @contextmanager
    def behind(self, boxes: Floats) -> Iterator[None]:
        """Keep what is drawn meanwhile out of (M, 4) `boxes`."""
        start = len(self.marks)
        yield
        self.marks[start:] = [Behind(self.at(boxes), self.marks[start:])]

    def keep_clear(self, boxes: Floats) -> None:
        """Let no label cover (M, 4) `boxes`."""
        for x1, y1, x2, y2 in np.rint(self.at(boxes, far=0)).astype(int).tolist():
            self._taken[y1:y2, x1:x2] = True

    def labels(
        self, boxes: Floats, texts: Iterable[str], color: str, *, roam: bool = False
    ) -> None:
        """Label (M, 4) `boxes` in order, leaving out any label that finds no free place.

        With `roam`, a label that finds none at a corner of its box takes the nearest elsewhere.
        """
        size, line = max(round(self.pen.text * 0.8), 10), self.pen.line
        height, pad = round(size * 1.3), size // 4
        ink = INK if _LUMA @ ImageColor.getrgb(color) > _LIGHT else PAPER
        corners = np.floor(self.at(boxes) + OUTWARD * line / 2 + 0.5).astype(int).tolist()
        for box, text in zip(corners, map(shortened, texts), strict=True):
            width = round(text_width(text, size)) + 2 * pad
            if text and (place := self._take(_places(box, width, height, roam), width, height)):
                x, y = place
                self.marks.append(Fill(np.array([[x, y, x + width, y + height]], float), color))
                self.marks.append(Text(x + pad, y + size, text, size, ink))

    def _take(
        self, places: Iterable[tuple[int, int]], width: int, height: int
    ) -> tuple[int, int] | None:
        """The first of `places` that is free for a label, moved onto the canvas."""
        for x, y in places:
            x, y = max(min(x, self.width - width), 0), max(min(y, self.height - height), 0)
            area = self._taken[y : y + height, x : x + width]
            if not area.any():
                area[:] = True
                return x, y
        return None

    @cached_property
    def _taken(self) -> Bools:
        return np.zeros((self.height, self.width), bool)


def _places(box: list[int], width: int, height: int, roam: bool) -> Iterator[tuple[int, int]]:
    """The top left corners that a label of `box` could have, the best first."""
    left, top, right, bottom = box
    yield from ((x, y) for x in (left, right - width) for y in (top - height, bottom))
    yield from ((x, y) for x in (right, left - width) for y in (top, bottom - height))
    yield left, top
    if roam:
        steps = range(-6 * height, 6 * height, height // 3)
        for dx, dy in sorted(product(steps, steps), key=lambda step: hypot(*step)):
            yield (left + right - width) // 2 + dx, (top + bottom - height) // 2 + dy
