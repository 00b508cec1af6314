"""A figure is a list of marks. It is described once, and drawn as pixels or written as SVG."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from zlib import crc32

import numpy as np
from PIL import Image

from anchorcli.base.arrays import Floats
from anchorcli.base.files import SIGNATURE
from anchorcli.drawing.marks import Fill, Mark, Text, box_path, element, snapped
from anchorcli.drawing.style import PAPER


class Figure:
    """Marks on white, the last on top, in pixels from the top left corner."""

    def __init__(self, width: int, height: int, marks: Iterable[Mark] = ()) -> None:
        self.width, self.height, self.marks = width, height, list(marks)

    @property
    def size(self) -> tuple[int, int]:
        """The width and height."""
        return self.width, self.height

    def place(self, other: "Figure", x: int = 0, y: int = 0) -> None:
        """Put `other` on this figure, with its top left corner at `x`, `y`."""
        parts = [mark for mark in other.marks if isinstance(mark, Text | _Inset)]
        # A figure that only arranges others needs no image of its own.
        if len(parts) < len(other.marks):
            parts = [_Inset(0, 0, other)]
        self.marks += [replace(part, x=part.x + x, y=part.y + y) for part in parts]

    def padded(self, margin: int) -> "Figure":
        """This figure with `margin` pixels of white on each side."""
        whole = Figure(self.width + 2 * margin, self.height + 2 * margin)
        whole.place(self, margin, margin)
        return whole

    def image(self) -> Image.Image:
        """The figure as an RGB image."""
        image = Image.new("RGB", self.size, PAPER)
        for mark in self.marks:
            mark.paint(image)
        return image

    def svg(self) -> str:
        """The figure as an SVG document, in which only the photo is not a vector."""
        document = element(
            "svg",
            f"<!-- {SIGNATURE} -->{self._elements()}",
            xmlns="http://www.w3.org/2000/svg",
            xmlns__xlink="http://www.w3.org/1999/xlink",
            width=self.width,
            height=self.height,
            viewBox=f"0 0 {self.width} {self.height}",
            font_family="DejaVu Sans, Verdana, sans-serif",
        )
        return document + "\n"

    def _elements(self) -> str:
        return svg_of([Fill(np.array([[0.0, 0, *self.size]]), PAPER), *self.marks])


def svg_of(marks: Iterable[Mark]) -> str:
    """The SVG elements of `marks`."""
    return "\n".join(mark.svg() for mark in marks)


@dataclass(frozen=True, eq=False)
class Behind:
    """Marks that pass behind (M, 4) `boxes`, and so leave what is inside those as it was."""

    boxes: Floats
    marks: Sequence[Mark]

    def paint(self, image: Image.Image) -> None:
        """Paint the marks, then put back what the boxes held."""
        before, inside = image.copy(), Image.new("1", image.size)
        for mark in self.marks:
            mark.paint(image)
        for box in snapped(self.boxes, image).tolist():
            inside.paste(1, box)
        image.paste(before, mask=inside)

    def svg(self) -> str:
        """The marks under a mask, whose name is unique even among several figures on a page."""
        holes = box_path(self.boxes)
        name = f"behind-{crc32(holes.encode()):x}"
        mask = element("rect", width="100%", height="100%", fill=PAPER) + element("path", d=holes)
        masked = element("g", svg_of(self.marks), mask=f"url(#{name})")
        return element("mask", mask, id=name, maskUnits="userSpaceOnUse") + masked


@dataclass(frozen=True, eq=False)
class _Inset:
    """A figure inside another. Its marks end at its own edges."""

    x: float
    y: float
    figure: Figure

    def paint(self, image: Image.Image) -> None:
        image.paste(self.figure.image(), (round(self.x), round(self.y)))

    def svg(self) -> str:
        width, height = self.figure.size
        inside = self.figure._elements()
        return element("svg", inside, x=self.x, y=self.y, width=width, height=height)
