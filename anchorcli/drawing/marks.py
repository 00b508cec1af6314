"""The kinds of mark in a figure. Each paints itself on whole pixels, and writes itself as SVG.

Coordinates are the figure's pixels, not yet rounded. Boxes are (M, 4) xyxy.
"""

from dataclasses import dataclass
from functools import cache
from html import escape
from typing import Literal, Protocol

import numpy as np
from PIL import Image, ImageColor, ImageDraw

from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.text import printable, short_number
from anchorcli.drawing.framing import OUTWARD
from anchorcli.drawing.style import BLACK, font, spelled
from anchorcli.io.images import data_url

FAR = 64
"""Marks are cut this many pixels outside a figure, so that huge ones cost nothing."""

# A dark rim keeps a bright line visible on a light photo. On the white margin it would muddy it.
_RIM_OPACITY = 0.43


class Mark(Protocol):
    """Something that a figure shows."""

    def paint(self, image: Image.Image) -> None:
        """Draw it on an RGB image."""

    def svg(self) -> str:
        """It as SVG elements."""


@dataclass(frozen=True, eq=False)
class Bitmap:
    """Pixels, one for each of the figure's, with their top left corner at `x`, `y`."""

    x: int
    y: int
    pixels: Image.Image

    def paint(self, image: Image.Image) -> None:
        image.paste(self.pixels, (self.x, self.y))

    def svg(self) -> str:
        (width, height), link = self.pixels.size, data_url(self.pixels)
        return element("image", x=self.x, y=self.y, width=width, height=height, xlink__href=link)


@dataclass(frozen=True, eq=False)
class Fill:
    """The inside of boxes, painted once however many overlap."""

    boxes: Floats
    color: str
    opacity: float = 1

    def paint(self, image: Image.Image) -> None:
        areas = snapped(self.boxes, image)
        areas[:, 2:] = np.maximum(areas[:, 2:], areas[:, :2] + 1)
        if len(areas) < 2 or self.opacity == 1:
            _paint_areas(image, areas, self.color, self.opacity)
            return
        corner = areas[:, :2].min(0)
        mask = Image.new("L", tuple((areas[:, 2:].max(0) - corner).tolist()))
        for area in (areas - np.tile(corner, 2)).tolist():
            mask.paste(round(255 * self.opacity), area)
        image.paste(self.color, tuple(corner.tolist()), mask)

    def svg(self) -> str:
        return element("path", d=box_path(self.boxes), fill=self.color, opacity=self.opacity)


@dataclass(frozen=True, eq=False)
class Outline:
    """The edges of boxes, as lines `width` pixels wide that are centered on them."""

    boxes: Floats
    color: str
    width: int
    opacity: float = 1
    dashed: bool = False
    rim: tuple[int, ...] | None = None
    """The xyxy area in which the lines get a dark rim."""

    @property
    def _dash_and_gap(self) -> tuple[int, int]:
        return 3 * self.width + 1, 2 * self.width + 1

    def paint(self, image: Image.Image) -> None:
        corners = snapped(self.boxes - self.width / 2, image)
        corners[:, 2:] = np.maximum(corners[:, 2:], corners[:, :2])
        sides = corners[:, [[0, 1, 2, 1], [0, 3, 2, 3], [0, 1, 0, 3], [2, 1, 2, 3]]].reshape(-1, 4)
        # Four 16-bit corners sort far faster as one number than as a row.
        packed = np.sort(sides.astype(np.int16, order="C").view(np.int64).ravel())
        distinct = np.r_[packed[:1], packed[1:][packed[1:] != packed[:-1]]]
        lines = distinct.view(np.int16).reshape(-1, 4) + np.array([0, 0, self.width, self.width])
        if self.rim:
            rims = np.clip(lines + OUTWARD, self.rim[:2] * 2, self.rim[2:] * 2)
            _paint_areas(image, rims, BLACK, _RIM_OPACITY)
        _paint_areas(image, self._dashes(lines) if self.dashed else lines, self.color, self.opacity)

    def _dashes(self, lines: Ints) -> Ints:
        dash, gap = self._dash_and_gap
        size = lines[:, 2:] - lines[:, :2]
        counts = size.max(1) // (dash + gap) + 1
        line = np.repeat(np.arange(len(lines)), counts)
        nth = np.arange(len(line)) - (np.cumsum(counts) - counts)[line]
        starts = lines[line, :2] + nth[:, None] * (dash + gap) * (size[line] > self.width)
        return np.concatenate([starts, np.minimum(starts + dash, lines[line, 2:])], 1)

    def svg(self) -> str:
        path = box_path(self.boxes)
        dashes = "{} {}".format(*self._dash_and_gap) if self.dashed else None
        line = stroke(path, self.color, self.width, self.opacity, stroke_dasharray=dashes)
        if not self.rim:
            return line
        x1, y1, x2, y2 = self.rim
        area = {"x": x1, "y": y1, "width": x2 - x1, "height": y2 - y1}
        rim = stroke(path, BLACK, self.width + 2, _RIM_OPACITY)
        return element("svg", rim, **area, viewBox=" ".join(map(str, area.values()))) + line


@dataclass(frozen=True, eq=False)
class Dots:
    """A round dot with a dark rim on each of (K, 2) `points`."""

    points: Floats
    color: str
    radius: float

    def paint(self, image: Image.Image) -> None:
        stamp = _dot(self.color, self.radius)
        for x, y in snapped(self.points - stamp.width / 2, image).tolist():
            image.paste(stamp, (x, y), stamp)

    def svg(self) -> str:
        path = "".join(f"M{x:g} {y:g}h0" for x, y in self.points.round(2).tolist())
        rim = stroke(path, BLACK, 2 * self.radius + 2, _RIM_OPACITY)
        return element("g", rim + stroke(path, self.color, 2 * self.radius), stroke_linecap="round")


@dataclass(frozen=True, eq=False)
class Text:
    """One line of text, whose baseline starts, is centered or ends at `x`, `y`."""

    x: float
    y: float
    text: str
    size: int
    color: str
    bold: bool = False
    anchor: Literal["start", "middle", "end"] = "start"

    def paint(self, image: Image.Image) -> None:
        text = spelled(self.text)
        face = font(text, self.size, bold=self.bold)
        anchor = {"start": "ls", "middle": "ms", "end": "rs"}[self.anchor]
        ImageDraw.Draw(image).text((self.x, self.y), text, self.color, face, anchor)

    def svg(self) -> str:
        return element(
            "text",
            escape(printable(self.text)),
            x=self.x,
            y=self.y,
            fill=self.color,
            font_size=self.size,
            font_weight="bold" if self.bold else None,
            text_anchor=self.anchor,
        )


def element(name: str, inside: str = "", **attributes: object) -> str:
    """An SVG element, without its attributes that are None. In their names _ is - and __ is :."""
    pairs = "".join(
        ' {}="{}"'.format(
            key.replace("__", ":").replace("_", "-"),
            short_number(value) if isinstance(value, float) else value,
        )
        for key, value in attributes.items()
        if value is not None
    )
    return f"<{name}{pairs}>{inside}</{name}>" if inside else f"<{name}{pairs}/>"


def stroke(path: str, color: str, width: float, opacity: float = 1, **more: object) -> str:
    """An SVG path that is drawn as a line."""
    return element(
        "path", "", d=path, fill="none", stroke=color, stroke_width=width, opacity=opacity, **more
    )


def box_path(boxes: Floats) -> str:
    """SVG's path data for boxes."""
    corners = boxes.round(2).tolist()
    return "".join(f"M{x1:g} {y1:g}H{x2:g}V{y2:g}H{x1:g}Z" for x1, y1, x2, y2 in corners)


def snapped(points: Floats, image: Image.Image) -> Ints:
    """Points or boxes on the nearest whole pixels, at most `FAR` outside `image`."""
    limit = np.tile(image.size, points.shape[-1] // 2) + FAR
    return np.asarray(np.clip(np.floor(points + 0.5), -FAR, limit), np.int64)


def tint(image: Image.Image, opacity: Floats, color: str) -> None:
    """Paint each pixel by its (height, width) `opacity`, from 0 to 1."""
    image.paste(color, mask=Image.fromarray((opacity * 255).astype(np.uint8)))


def _paint_areas(image: Image.Image, areas: Ints, color: str, opacity: float) -> None:
    """Paint (K, 4) xyxy areas in turn, each without its last row and column."""
    areas = np.clip(areas, 0, image.size * 2)
    areas = areas[(areas[:, 2:] > areas[:, :2]).all(1)]
    draw, paint = ImageDraw.Draw(image, "RGBA"), _rgba(color, opacity)
    for x1, y1, x2, y2 in areas.tolist():
        draw.rectangle((x1, y1, x2 - 1, y2 - 1), paint)


def _rgba(color: str, opacity: float) -> tuple[int, ...]:
    return (*ImageColor.getrgb(color), round(255 * opacity))


@cache
def _dot(color: str, radius: float) -> Image.Image:
    """An anti-aliased RGBA dot with a dark rim."""
    side, fine = round(2 * radius) + 2, 8
    stamp = Image.new("RGBA", (side * fine,) * 2)
    rim = _rgba(BLACK, _RIM_OPACITY), min(fine, round(radius * fine * 0.6))
    ImageDraw.Draw(stamp).ellipse((0, 0, side * fine - 1, side * fine - 1), color, *rim)
    return stamp.reduce(fine)
