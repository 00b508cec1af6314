"""Putting a figure together: titles, legends, and sheets of several panels."""

from collections.abc import Sequence
from math import ceil, log
from typing import Literal, NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from anchorcli.drawing.canvas import Canvas, Pen
from anchorcli.drawing.style import INK, MUTED, PAPER, YELLOW, font, legible

DEFAULT_SIDE = 2048
"""The longest side, in pixels, of an image whose size nobody chose."""

SMALL_SIDE = 1280
"""Smaller photos are enlarged to about this, so that lines and text have room."""


class Swatch(NamedTuple):
    """One entry of a legend: a name beside a sample of its mark."""

    name: str
    color: str
    mark: Literal["box", "dashed", "dot", "fill", "grid"] = "box"


class Caption(NamedTuple):
    """The words around an image: a title and its details above, and a legend below."""

    title: str = ""
    details: str = ""
    keys: Sequence[Swatch] = ()

    def height(self, width: int, pen: Pen) -> int:
        """The pixels that the caption adds to the height of an image `width` wide."""
        return sum(band.height for band in self._bands(width, pen))

    def around(self, image: Image.Image, pen: Pen, width: int = 0) -> Image.Image:
        """`image` with this caption, centered in `width` pixels if it is narrower."""
        width = max(width, image.width)
        above, below = self._bands(width, pen)
        page = Image.new("RGB", (width, above.height + image.height + below.height), PAPER)
        page.paste(above)
        page.paste(image, ((width - image.width) // 2, above.height))
        page.paste(below, (0, above.height + image.height))
        return page

    def _bands(self, width: int, pen: Pen) -> tuple[Image.Image, Image.Image]:
        heading = [_words(self.title, pen, width, INK, bold=True)] if self.title else []
        phrases = self.details.replace(", ", ",\n").split("\n") if self.details else []
        heading += [_words(phrase, pen, width, MUTED) for phrase in phrases]
        entries = [_entry(key, pen, width) for key in self.keys]
        return _flow(heading, width, pen.text // 3), _flow(entries, width, pen.text * 2 // 3)


def sheet(images: Sequence[Image.Image], columns: int | None = None, gap: int = 12) -> Image.Image:
    """`images` in rows, `gap` pixels apart; without `columns`, about as wide as a screen."""
    width, height = (max(image.size[axis] for image in images) + gap for axis in (0, 1))
    columns = columns or sheet_columns(len(images), width / height)
    rows = ceil(len(images) / columns)
    page = Image.new("RGB", (columns * width - gap, rows * height - gap), PAPER)
    for position, image in enumerate(images):
        row, column = divmod(position, columns)
        page.paste(image, (column * width, row * height))
    return page


def sheet_columns(count: int, aspect: float) -> int:
    """The columns that make `count` panels, each `aspect` times as wide as high, a full sheet."""

    def flaw(columns: int) -> float:
        rows = ceil(count / columns)
        return abs(log(columns * aspect / rows / 1.5)) + 2 * log(columns * rows / count)

    return min(range(1, count + 1), key=flaw)


def _words(text: str, pen: Pen, room: int, color: str, *, bold: bool = False) -> Image.Image:
    """One line of text, cut short if it is wider than `room`."""
    text = legible(text, 120)
    face = font(text, pen.text, bold=bold)
    while len(text) > 1 and face.getlength(text) > room:
        text = legible(text, len(text) - 1)
    width = ceil(face.getlength(text)) + (pen.text // 3 if bold else 0)
    line = Image.new("RGB", (width, round(pen.text * 1.5)), PAPER)
    ImageDraw.Draw(line).text((0, round(pen.text * 1.1)), text, color, face, "ls")
    return line


def _entry(key: Swatch, pen: Pen, room: int) -> Image.Image:
    swatch = np.array([[0, 0, 1.1, 0.7]])
    mark = Canvas(swatch[0], pen.text, pen)
    if key.color in (PAPER, YELLOW) and key.mark != "fill":  # Too light for the page.
        mark.fill(swatch + np.array([-1, -1, 1, 1]) * pen.line / pen.text, MUTED)
    if key.mark == "dot":
        mark.dots(swatch[:, 2:] / 2, key.color, pen.text / 4)
    elif key.mark == "fill":
        mark.fill(swatch, key.color)
    elif key.mark == "grid":
        mark.outline(np.array([[0.55, 0, 0.55, 0.7], [0, 0.35, 1.1, 0.35]]), key.color, pen.thin)
    else:
        mark.outline(swatch, key.color, pen.line, dashed=key.mark == "dashed")
    indent = mark.image.width + pen.text // 4
    name = _words(key.name, pen, room - indent, INK)
    entry = Image.new("RGB", (indent + name.width, name.height), PAPER)
    entry.paste(mark.image, (0, (name.height - mark.image.height) // 2))
    entry.paste(name, (indent, 0))
    return entry


def _flow(pieces: Sequence[Image.Image], width: int, gap: int) -> Image.Image:
    """Lay out `pieces` of equal height like words, in lines of `width` pixels."""
    height = pieces[0].height if pieces else 0
    x, y, places = 0, height // 6, []
    for piece in pieces:
        if x and x + piece.width > width:
            x, y = 0, y + height
        places.append((x, y))
        x += piece.width + gap
    band = Image.new("RGB", (width, y + height + height // 6), PAPER)
    for piece, place in zip(pieces, places, strict=True):
        band.paste(piece, place)
    return band
