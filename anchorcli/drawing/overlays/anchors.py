"""The views that draw one level over an image: `cells`, `centers` and `all`."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, log2

import numpy as np
from PIL import Image

from anchorcli.base.arrays import Floats
from anchorcli.base.boxes import box_area
from anchorcli.detector.lattice import Level
from anchorcli.drawing.canvas import Canvas
from anchorcli.drawing.framing import OUTWARD, bounds, cut_to
from anchorcli.drawing.lattice_marks import RepeatedBoxes, RepeatedDots
from anchorcli.drawing.layout import Swatch
from anchorcli.drawing.marks import Outline
from anchorcli.drawing.projection import Cell, Projection
from anchorcli.drawing.style import BLANK, GRAY, ON_PHOTO, ORANGE, PADDING, PAPER, SKY, nth_color

FINEST = 5
"""The fewest canvas pixels between grid lines or dots that still leave the image visible."""

_MOST_PADDING, _PADDING_MARGIN = 2, 1 / 8  # Input's area over the image's; share of its short side.
_SHADED = 0.4  # Anchors under this share of a busy photo drown, unless they stand on a dark patch.
_WIDE_CELL = 40  # In widths of a line. Narrower cells get a grid of hairlines.
_INK = 0.11  # The share of a panel that bold anchors may cover.


@dataclass(frozen=True)
class ShownLevel:
    """One level of a projection, with the cells that are singled out on it."""

    projection: Projection
    level: Level
    chosen: Sequence[Cell]
    by_cell: bool
    """Whether colors stand for cells, and not for ratios."""

    @property
    def cells(self) -> list[Cell]:
        """The chosen cells, once each. Several points may have chosen the same."""
        return list(dict.fromkeys(self.chosen))

    @property
    def step(self) -> float:
        """The image's pixels from one cell to the next, on the axis where they are fewer."""
        return float(min(axis.step for axis in self.projection.axes(self.level)))

    @property
    def corners(self) -> list[Cell]:
        """The first cell and the last."""
        return [(0, 0), (self.level.rows - 1, self.level.columns - 1)]

    @property
    def area(self) -> Floats:
        """The xyxy box that the cells cover, which may end short of the input or past it."""
        first, last = self.projection.squares(self.level, self.corners)
        return np.concatenate([first[:2], last[2:]])

    def window(self) -> Floats:
        """The xyxy box to draw. Padding that would outweigh the image is cut to a margin."""
        shape, padded = self.projection.shape, self.projection.input_box
        whole = bounds(shape, padded, self.area)
        if box_area(padded) > _MOST_PADDING * shape.height * shape.width:
            whole = cut_to(bounds(shape) + OUTWARD * min(shape) * _PADDING_MARGIN, whole)
        return bounds(shape, whole, self.reach())

    def reach(self) -> Floats:
        """(..., 2) points or (..., 4) boxes that must be on the canvas."""
        return self.projection.centers(self.level, self.corners)

    def keys(self, scale: float) -> list[Swatch]:
        """The legend of a canvas with `scale` pixels for each of the image's."""
        raise NotImplementedError

    def paint(self, canvas: Canvas, photo: Image.Image | None) -> None:
        """Draw the image, the level over it, and then the cells."""
        self.paint_ground(canvas)
        canvas.backdrop(photo, self.projection.shape, muted=True)
        self.paint_level(canvas, self._every(canvas.scale))
        self._paint_cells(canvas)

    def paint_ground(self, canvas: Canvas) -> None:
        """Draw what lies beside the image: the cells that overhang it, and the padding."""
        canvas.fill(self.area[None], BLANK)
        if self.projection.padded:
            canvas.fill(self.projection.input_box[None], PADDING)

    def paint_level(self, canvas: Canvas, every: int) -> None:
        """Draw what this view shows of all the cells. Marks may be thinned to one in `every`."""
        raise NotImplementedError

    def _paint_cells(self, canvas: Canvas) -> None:
        pass

    @property
    def finest(self) -> float:
        """The fewest canvas pixels from cell to cell at which this view's marks stay apart."""
        return FINEST

    def _every(self, scale: float) -> int:
        """How many cells share one grid line or dot, along each axis: a power of two."""
        step = self.step * scale
        return 1 if step >= FINEST else 1 << ceil(log2(2 * FINEST / step))


def colors_cells(projection: Projection, chosen: Sequence[Sequence[Cell]], *, picked: bool) -> bool:
    """Whether colors stand for cells in a figure with these cells on each level, or for ratios.

    Cells that the user `picked` may overlap, so they need colors if any level has several.
    """
    counts = [len(set(cells)) for cells in chosen]
    several = (max(counts) if picked else min(counts)) > 1
    return not projection.has_boxes or (several and max(counts) <= len(ON_PHOTO))


class CellsView(ShownLevel):
    """The grid, and the anchors of a few cells."""

    def reach(self) -> Floats:
        return self.projection.anchors(self.level, self.cells)

    def keys(self, scale: float) -> list[Swatch]:
        """Each cell as row,column or each ratio, and how the grid is thinned."""
        if self.by_cell:
            keys = [
                Swatch(_named([cell]), color, "box" if self.projection.has_boxes else "dot")
                for cell, color in zip(self.cells, ON_PHOTO, strict=False)
            ]
        else:
            groups = self.projection.ratio_groups(self.level)
            keys = [Swatch(group.name, group.color) for group in groups]
            keys.append(Swatch(_named(self.cells), PAPER, "dot"))
        every = self._every(scale)
        return [*keys, Swatch(f"a line every {every} cells", PAPER, "grid")] if every > 1 else keys

    def _paint_cells(self, canvas: Canvas) -> None:
        projection, level, cells = self.projection, self.level, self.cells
        anchors = projection.anchors(level, cells)
        extent = projection.sizes(level).max() * canvas.scale
        if 0 < extent < _SHADED * max(projection.shape) * canvas.scale:
            canvas.shade(anchors.reshape(-1, 4))
        colors = [nth_color(k) if self.by_cell else PAPER for k in range(len(cells))]
        # The larger a cell is, the fainter its tint, so that the photo shows through.
        wash = min(0.4, 0.03 * max(canvas.size) / max(self.step * canvas.scale, 1))
        for square, color in zip(projection.squares(level, cells), colors, strict=True):
            canvas.fill(square[None], color, wash)
        width = _line_width(canvas, anchors)
        if not self.by_cell:
            for group in projection.ratio_groups(level):
                canvas.outline(anchors[:, group.bases].reshape(-1, 4), group.color, width)
        elif projection.has_boxes:
            for boxes, color in zip(anchors, colors, strict=True):
                canvas.outline(boxes, color, width)
        radius = canvas.pen.text / 4
        if extent > 2 * radius:  # Otherwise the dot is all that can be seen of the anchors.
            radius = min(max(self.step * canvas.scale / 4, 1.5), radius)
        for center, color in zip(projection.centers(level, cells), colors, strict=True):
            canvas.dots(center[None], color, radius)

    def paint_level(self, canvas: Canvas, every: int) -> None:
        width = canvas.pen.thin if self.step * canvas.scale > _WIDE_CELL * canvas.pen.thin else 1
        # Lines that lie close together are fainter, or they would veil the photo.
        opacity = min(0.16 + self.step * every * canvas.scale / 150, 0.6)
        for k, axis in enumerate(self.projection.axes(self.level)):
            places = self.area[k] + np.r_[0 : axis.cells : every, axis.cells] * axis.step
            lines = np.tile(self.area, (len(places), 1))
            lines[:, k::2] = places[:, None]
            color = PAPER if canvas.photo_area else GRAY
            canvas.marks.append(Outline(canvas.at(lines), color, width, opacity))


class CentersView(ShownLevel):
    """A dot at the center of each cell's anchors."""

    def keys(self, scale: float) -> list[Swatch]:
        every = self._every(scale)
        name = "anchor centers" if every == 1 else f"a center every {every} cells"
        return [Swatch(name, ORANGE, "dot")]

    def paint_level(self, canvas: Canvas, every: int) -> None:
        x, y = (
            axis.center(np.arange(0, axis.cells, every)) * canvas.scale + origin
            for axis, origin in zip(self.projection.axes(self.level), canvas.origin, strict=True)
        )
        radius = min(0.3 + self.step * every * canvas.scale / 8, canvas.pen.text / 3.5)
        canvas.marks.append(RepeatedDots(x, y, ORANGE, radius))


class AllView(ShownLevel):
    """Every anchor in fine lines, and those of one cell in full ones."""

    @property
    def finest(self) -> float:
        """Each base anchor puts two edges between one cell and the next."""
        return max(2 * self.level.per_cell, FINEST)

    def reach(self) -> Floats:
        return self.projection.anchors(self.level, self.corners)

    def keys(self, scale: float) -> list[Swatch]:
        return [Swatch("every anchor", SKY), Swatch(_named(self.cells), ORANGE)]

    def paint_level(self, canvas: Canvas, every: int) -> None:
        sizes = np.unique(self.projection.sizes(self.level), axis=0)
        edges = []
        for k, axis in enumerate(self.projection.axes(self.level)):
            spans = np.array([axis.span(np.arange(axis.cells), size) for size in sizes[:, k]])
            edges.append(list(spans * canvas.scale + canvas.origin[k]))
        # Lines fade as they crowd, so that the image always shows through.
        opacity = min(0.14 * max(self.step * canvas.scale, 1) / len(sizes), 0.95)
        canvas.marks.append(RepeatedBoxes(edges[0], edges[1], SKY, opacity))

    def _paint_cells(self, canvas: Canvas) -> None:
        anchors = self.projection.anchors(self.level, self.cells)
        canvas.outline(anchors.reshape(-1, 4), ORANGE, _line_width(canvas, anchors))


def _named(cells: Sequence[Cell]) -> str:
    return f"cell {cells[0][0]},{cells[0][1]}" if len(cells) == 1 else f"{len(cells)} cells"


def _line_width(canvas: Canvas, anchors: Floats) -> int:
    """A bold line for (C, A, 4) anchors, or a finer one where they are small or would hide much."""
    apart = (anchors[..., 2:] - anchors[..., :2]).max() * canvas.scale / (8 * anchors.shape[1])
    return int(np.clip(round(min(apart, _INK / canvas.crowding(anchors))), 1, canvas.pen.line + 1))
