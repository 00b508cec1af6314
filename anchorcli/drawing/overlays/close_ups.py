"""Enlarged views of single objects with their best anchors, and a strip of them beside a figure."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

import numpy as np
from PIL import Image

from anchorcli.base.arrays import Floats
from anchorcli.base.boxes import aligned_iou
from anchorcli.base.shapes import Shape
from anchorcli.drawing.canvas import Canvas, Pen
from anchorcli.drawing.figure import Figure
from anchorcli.drawing.framing import OUTWARD, close_up, square
from anchorcli.drawing.layout import Surround, sheet, words
from anchorcli.drawing.overlays.boxes import BoxLayer
from anchorcli.drawing.style import INK, MUTED, PAPER, PURPLE, SKY, shortened, size_text

_SMALL = 1 / 25  # An object is small if its longer side is under this share of the figure's.
_TILE = 1 / 5.5  # The largest close-up, as a share of the figure's side.
_LEAST_ZOOM = 2  # Less would show nothing new, so a far larger anchor is cut off instead.
_WIDE = 1.2  # An overview with a higher aspect ratio has its close-ups below.
_VERY_WIDE = 2  # The same where they are so few that they would leave the row mostly empty.
_LINES = 2  # Of text under a close-up.


class Subject(NamedTuple):
    """An object to enlarge. Its box and its best anchor are xyxy, in the image's pixels."""

    box: Floats
    anchor: Floats | None
    color: str
    name: str = ""
    verdict: str = ""
    candidates: Floats = np.empty((0, 2))

    def window(self, most: float = np.inf) -> Floats:
        """A square with the object, and with its anchor if that fits in `most` pixels a side."""
        whole = close_up(self.box) if self.anchor is None else close_up(self.box, self.anchor)
        fits = whole[2] - whole[0] <= most
        return whole if fits else square((self.box[:2] + self.box[2:]) / 2, most)

    def draw(self, canvas: Canvas) -> None:
        """Draw the candidates, the anchor in dashes, and the object from the outside."""
        line = canvas.pen.line
        canvas.dots(self.candidates, SKY, line)
        if self.anchor is not None:
            canvas.outline(self.anchor[None], PURPLE, line, dashed=True)
        canvas.outline(self.box[None] + OUTWARD * line / 2 / canvas.scale, self.color, line)


@dataclass(frozen=True, eq=False)
class Strip:
    """Numbered close-ups: in a row under a wide overview, or in a column beside a tall one."""

    overview: Canvas
    subjects: Sequence[Subject]
    windows: Floats
    tile: int = 0
    below: bool = True

    @classmethod
    def plan(cls, subjects: Sequence[Subject], frame: Surround, window: Floats) -> "Strip":
        """An empty overview of `window`, and as many of the small `subjects` as fit next to it."""
        overview = frame.canvas(window)
        limit = _SMALL * frame.side / overview.scale
        small = [each for each in subjects if (each.box[2:] - each.box[:2]).max() < limit]
        if not small:
            return cls(overview, [], np.empty((0, 4)))
        gap, tile = frame.pen.text // 2, round(_TILE * frame.side)
        caption = _LINES * round(1.5 * _pen(frame.pen, tile).text)
        fills_a_row = len(small) > 2
        if below := overview.width > (_WIDE if fills_a_row else _VERY_WIDE) * overview.height:
            overview = frame.canvas(window, (0, tile + caption + gap))
            slots = ceil((overview.width + gap) / (tile + gap))
            tile = (overview.width + gap) // slots - gap
        else:
            overview = frame.canvas(window, (tile + gap, 0))
            slots = max(round(overview.height / (tile + caption + gap)), 1)
            tile = min(tile, (overview.height + gap) // slots - caption - gap)
        chosen: list[Subject] = []
        windows = np.empty((0, 4))
        for subject in small:
            shown = subject.window(tile / (_LEAST_ZOOM * overview.scale))
            if not aligned_iou(windows, shown).any():
                chosen.append(subject)
                windows = np.vstack([windows, shown])
            if len(chosen) == slots:
                break
        order = np.argsort(windows[:, 0 if below else 1])
        return cls(overview, [chosen[k] for k in order], windows[order], tile, below)

    @property
    def scale(self) -> float:
        """The most canvas pixels that the overview or a close-up gives one of the image's."""
        return max([self.overview.scale, *(self.tile / (w[2] - w[0]) for w in self.windows)])

    def outline_sources(self) -> None:
        """Frame on the overview what each close-up shows."""
        color = PAPER if self.overview.photo_area else MUTED
        self.overview.outline(self.windows, color, self.overview.pen.thin)
        self.overview.keep_clear(self.windows)

    def number_sources(self) -> None:
        """Put each close-up's number at its frame on the overview."""
        numbers = [str(k + 1) for k in range(len(self.windows))]
        self.overview.labels(self.windows, numbers, PAPER, roam=True)

    def beside_overview(
        self, photo: Image.Image | None, shape: Shape, objects: Sequence[BoxLayer]
    ) -> Figure:
        """The overview and the close-ups, in which the other `objects` have hairlines."""
        if not self.subjects:
            return self.overview
        pen, tiles = _pen(self.overview.pen, self.tile), []
        for number, subject in enumerate(self.subjects, 1):
            window = self.windows[number - 1]
            canvas = Canvas.fitting(window, (self.tile, self.tile), pen)
            canvas.backdrop(photo, shape)
            for layer in objects:
                near = layer.boxes[aligned_iou(layer.boxes, window) > 0]
                canvas.outline(near, layer.color, 1, opacity=0.7)
            subject.draw(canvas)
            tiles.append(_captioned(canvas, number, subject, self.tile))
        gap, (width, height) = self.overview.pen.text // 2, self.overview.size
        strip = sheet(tiles, len(tiles) if self.below else 1, gap)
        x, y = (0, height + gap) if self.below else (width + gap, 0)
        whole = Figure(max(width, x + strip.width), max(height, y + strip.height))
        whole.place(self.overview)
        whole.place(strip, x, y)
        return whole


def _pen(pen: Pen, tile: int) -> Pen:
    """A pen whose text fits the longest reason, with its IoU, under a close-up."""
    return pen._replace(text=max(min(round(0.75 * pen.text), tile // 13), 7))


def _captioned(canvas: Canvas, number: int, subject: Subject, width: int) -> Figure:
    name = f"{shortened(subject.name, 11)}, " if subject.name else ""
    lines = [
        words(f"{number}: {name}{size_text(subject.box)} px", canvas.pen, width, INK),
        words(subject.verdict, canvas.pen, width, MUTED),
    ]
    tile = Figure(width, width + _LINES * lines[0].height)
    tile.place(canvas)
    for k, line in enumerate(lines):
        tile.place(line, 0, width + k * line.height)
    return tile
