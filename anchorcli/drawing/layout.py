"""Putting a figure together: titles, legends, and sheets of several panels."""

from collections.abc import Sequence
from math import ceil, log
from typing import Literal, NamedTuple

import numpy as np

from anchorcli.base.arrays import Floats
from anchorcli.base.shapes import Shape
from anchorcli.drawing.canvas import Canvas, Pen
from anchorcli.drawing.figure import Figure
from anchorcli.drawing.framing import OUTWARD
from anchorcli.drawing.marks import Text
from anchorcli.drawing.style import INK, MUTED, PAPER, YELLOW, shortened, text_width

DEFAULT_SIDE = 2048
"""The longest side, in pixels, of an image whose size nobody chose."""

SMALL_SIDE = 1280
"""Smaller photos are enlarged to about this, so that lines and text have room."""

_SCREEN = 1.5  # The aspect ratio that a sheet aims at.
_EMPTY_WEIGHT = 2  # Empty places in a sheet look worse than a shape that is off by as much.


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

    def around(self, figure: Figure, pen: Pen, width: int = 0) -> Figure:
        """`figure` with this caption, centered in `width` pixels if it is narrower."""
        width = max(width, figure.width)
        above, below = self._bands(width, pen)
        page = Figure(width, above.height + figure.height + below.height)
        page.place(above)
        page.place(figure, (width - figure.width) // 2, above.height)
        page.place(below, 0, above.height + figure.height)
        return page

    def finished(self, figure: Figure, pen: Pen, width: int = 0) -> Figure:
        """Likewise, with the margin of a whole figure."""
        return self.around(figure, pen, width).padded(pen.text // 2)

    def _bands(self, width: int, pen: Pen) -> tuple[Figure, Figure]:
        heading = [words(self.title, pen, width, INK, bold=True)] if self.title else []
        phrases = self.details.replace(", ", ",\n").split("\n") if self.details else []
        heading += [words(phrase, pen, width, MUTED) for phrase in phrases]
        entries = [_entry(key, pen, width) for key in self.keys]
        return _flow(heading, width, pen.text // 3), _flow(entries, width, pen.text * 2 // 3)


class Surround(NamedTuple):
    """The caption and margin of a figure that has one panel and is at most `side` pixels a side."""

    caption: Caption
    side: int
    pen: Pen

    @classmethod
    def of(cls, caption: Caption, shape: Shape, side: int | None = None) -> "Surround":
        """The frame for an image of `shape`. By default its side is near the image's own."""
        side = side or min(max(*shape, SMALL_SIDE), DEFAULT_SIDE)
        return cls(caption, side, Pen.suiting(side))

    def canvas(self, window: Floats, spared: tuple[int, int] = (0, 0)) -> Canvas:
        """The largest canvas of `window` that leaves `spared` pixels of width and height free."""
        inner = self.side - self.pen.text
        height = inner - self.caption.height(self._narrowest, self.pen)
        return Canvas.fitting(window, (inner - spared[0], height - spared[1]), self.pen)

    def around(self, body: Figure) -> Figure:
        """The finished figure."""
        return self.caption.finished(body, self.pen, self._narrowest)

    @property
    def _narrowest(self) -> int:
        return self.side * 3 // 5


def sheet(figures: Sequence[Figure], columns: int | None = None, gap: int = 12) -> Figure:
    """`figures` in rows, `gap` pixels apart; without `columns`, about as wide as a screen."""
    width, height = (max(figure.size[axis] for figure in figures) + gap for axis in (0, 1))
    columns = columns or sheet_columns(len(figures), width / height)
    rows = ceil(len(figures) / columns)
    page = Figure(columns * width - gap, rows * height - gap)
    for position, figure in enumerate(figures):
        row, column = divmod(position, columns)
        page.place(figure, column * width, row * height)
    return page


def sheet_columns(count: int, aspect: float) -> int:
    """The columns that make `count` panels, each `aspect` times as wide as high, a full sheet."""

    def flaw(columns: int) -> float:
        rows = ceil(count / columns)
        misshapen = abs(log(columns * aspect / rows / _SCREEN))
        return misshapen + _EMPTY_WEIGHT * log(columns * rows / count)

    return min(range(1, count + 1), key=flaw)


def words(text: str, pen: Pen, room: int, color: str, *, bold: bool = False) -> Figure:
    """One line of text, cut short if it is wider than `room`."""
    text = shortened(text, 120)
    while (width := text_width(text, pen.text, bold=bold)) > room and len(text) > 1:
        text = shortened(text, len(text) - 1)
    line = Text(0, round(pen.text * 1.1), text, pen.text, color, bold=bold)
    return Figure(ceil(width) + (pen.text // 3 if bold else 0), round(pen.text * 1.5), [line])


def _entry(key: Swatch, pen: Pen, room: int) -> Figure:
    swatch = np.array([[0, 0, 1.1, 0.7]])
    mark = Canvas(swatch[0], pen.text, pen)
    if key.color in (PAPER, YELLOW) and key.mark != "fill":  # Too light for the page.
        mark.fill(swatch + OUTWARD * pen.line / pen.text, MUTED)
    if key.mark == "dot":
        mark.dots(swatch[:, 2:] / 2, key.color, pen.text / 4)
    elif key.mark == "fill":
        mark.fill(swatch, key.color)
    elif key.mark == "grid":
        mark.outline(np.array([[0.55, 0, 0.55, 0.7], [0, 0.35, 1.1, 0.35]]), key.color, pen.thin)
    else:
        mark.outline(swatch, key.color, pen.line, dashed=key.mark == "dashed")
    indent = mark.width + pen.text // 4
    name = words(key.name, pen, room - indent, INK)
    entry = Figure(indent + name.width, name.height)
    entry.place(mark, 0, (name.height - mark.height) // 2)
    entry.place(name, indent)
    return entry


def _flow(pieces: Sequence[Figure], width: int, gap: int) -> Figure:
    """Lay out `pieces` of equal height like words, in lines of `width` pixels."""
    height = pieces[0].height if pieces else 0
    x, y, places = 0, height // 6, []
    for piece in pieces:
        if x and x + piece.width > width:
            x, y = 0, y + height
        places.append((x, y))
        x += piece.width + gap
    band = Figure(width, y + height + height // 6)
    for piece, place in zip(pieces, places, strict=True):
        band.place(piece, *place)
    return band
