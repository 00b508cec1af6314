"""The views that draw one level over an image: `cells`, `centers` and `all`."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, log, log2

import numpy as np

from anchorcli.base.arrays import Floats
from anchorcli.detector.grid import Axis
from anchorcli.detector.lattice import Level
from anchorcli.drawing.canvas import Canvas
from anchorcli.drawing.layout import Swatch
from anchorcli.drawing.projection import Cell, Projection
from anchorcli.drawing.style import GRAY, INK, ON_PHOTO, ORANGE, PAPER, SKY, nth_color

SAMPLES = (0.056, 0.257, 0.395, 0.689, 0.903)
"""How far through a level, row by row, its sample cells lie."""

FINEST = 5
"""The fewest canvas pixels between grid lines or dots that still leave the image visible."""


@dataclass(frozen=True)
class View:
    """One level of a projection, with the cells that the user chose on it, if any."""

    projection: Projection
    level: Level
    chosen: Sequence[Cell] = ()

    @property
    def cells(self) -> Sequence[Cell]:
        """The cells to single out: the chosen ones, or the middle one."""
        return self.chosen or [(self.level.rows // 2, self.level.columns // 2)]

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

    def reach(self) -> Floats:
        """(..., 2) points or (..., 4) boxes that must be on the canvas."""
        return self.projection.centers(self.level, self.corners)

    def keys(self, scale: float) -> list[Swatch]:
        """The legend of a canvas with `scale` pixels for each of the image's."""
        raise NotImplementedError

    def paint(self, canvas: Canvas) -> None:
        """Draw the level on a canvas that already has the image."""
        raise NotImplementedError

    @property
    def finest(self) -> float:
        """The fewest canvas pixels from cell to cell at which this view's marks stay apart."""
        return FINEST

    def _every(self, scale: float) -> int:
        """How many cells share one grid line or dot, along each axis: a power of two."""
        step = self.step * scale
        return 1 if step >= FINEST else 1 << ceil(log2(2 * FINEST / step))


class CellsView(View):
    """The grid, and the anchors of a few cells: colored by cell, or by ratio for a lone cell."""

    @property
    def cells(self) -> Sequence[Cell]:
        count, columns = self.level.rows * self.level.columns, self.level.columns
        samples = [divmod(int(part * count), columns) for part in SAMPLES]
        return list(dict.fromkeys(self.chosen or samples))

    @property
    def _by_ratio(self) -> bool:
        return self.projection.has_boxes and not 1 < len(self.cells) <= len(ON_PHOTO)

    def reach(self) -> Floats:
        return self.projection.anchors(self.level, self.cells)

    def keys(self, scale: float) -> list[Swatch]:
        """Each cell as row,column or each ratio, and how the grid is thinned."""
        if self._by_ratio:
            keys = [
                Swatch(group.name, group.color)
                for group in self.projection.ratio_groups(self.level)
            ]
            keys.append(Swatch(_named(self.cells), PAPER, "dot"))
        else:
            keys = [
                Swatch(_named([cell]), color, "box" if self.projection.has_boxes else "dot")
                for cell, color in zip(self.cells, ON_PHOTO, strict=False)
            ]
        every = self._every(scale)
        return [*keys, Swatch(f"a line every {every} cells", PAPER, "grid")] if every > 1 else keys

    def paint(self, canvas: Canvas) -> None:
        """Draw the grid, then each cell with its anchors and their center."""
        projection, level, cells = self.projection, self.level, self.cells
        self._paint_grid(canvas)
        anchors = projection.anchors(level, cells)
        extent = projection.sizes(level).max() * canvas.scale
        # Small anchors drown in a busy photo unless they stand on a darker patch of it.
        if 0 < extent < max(canvas.image.size) / 3:
            canvas.shade(anchors.reshape(-1, 4))
        colors = [PAPER if self._by_ratio else nth_color(k) for k in range(len(cells))]
        for square, color in zip(projection.squares(level, cells), colors, strict=True):
            canvas.fill(square[None], color, 0.4)
        width = _line_width(canvas, anchors)
        if self._by_ratio:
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

    def _paint_grid(self, canvas: Canvas) -> None:
        every = self._every(canvas.scale)
        width = canvas.pen.thin if self.step * canvas.scale > 40 * canvas.pen.thin else 1
        opacity = min(0.16 + self.step * every * canvas.scale / 150, 0.6)
        for k, axis in enumerate(self.projection.axes(self.level)):
            places = self.area[k] + np.r_[0 : axis.cells : every, axis.cells] * axis.step
            lines = np.tile(self.area, (len(places), 1))
            lines[:, k::2] = places[:, None] + np.array([-width, width]) / 2 / canvas.scale
            canvas.fill(lines, PAPER if canvas.has_photo else GRAY, opacity)


class CentersView(View):
    """A dot at the center of each cell's anchors."""

    def keys(self, scale: float) -> list[Swatch]:
        every = self._every(scale)
        name = "anchor centers" if every == 1 else f"a center every {every} cells"
        return [Swatch(name, ORANGE, "dot")]

    def paint(self, canvas: Canvas) -> None:
        """Draw all the dots at once, from each pixel's distance to the nearest."""
        every = self._every(canvas.scale)
        x, y = (
            _distances(axis.center(np.arange(0, axis.cells, every)), canvas, k)
            for k, axis in enumerate(self.projection.axes(self.level))
        )
        distance = np.sqrt(y[:, None] ** 2 + x**2)
        radius = min(0.3 + self.step * every * canvas.scale / 8, canvas.pen.text / 3.5)
        rim = min(radius / 2, 1)
        canvas.tint(np.clip(radius + rim + 0.5 - distance, 0, 0.6), INK)
        canvas.tint(np.clip(radius + 0.5 - distance, 0, 1), ORANGE)


class AllView(View):
    """Every anchor in fine lines, and those of one cell in full ones."""

    @property
    def finest(self) -> float:
        """Each base anchor puts two edges between one cell and the next."""
        return max(2 * self.level.per_cell, FINEST)

    def reach(self) -> Floats:
        return self.projection.anchors(self.level, self.corners)

    def keys(self, scale: float) -> list[Swatch]:
        return [Swatch("every anchor", SKY), Swatch(_named(self.cells), ORANGE)]

    def paint(self, canvas: Canvas) -> None:
        """Draw each distinct edge once, at a cost that does not grow with the cells.

        A base anchor's upright edges are a set of columns times the rows that it spans.
        """
        x, y = self.projection.axes(self.level)
        widths, heights = np.unique(self.projection.sizes(self.level), axis=0).T
        across = np.concatenate([_profiles(x, width, canvas, 0) for width in widths])
        down = np.concatenate([_profiles(y, height, canvas, 1)[::-1] for height in heights])
        # Lines fade as they crowd, so that the image always shows through.
        opacity = min(0.14 * max(self.step * canvas.scale, 1) / len(widths), 0.95)
        canvas.tint(1 - np.exp((down.T * np.float32(log(1 - opacity))) @ across), SKY)
        anchors = self.projection.anchors(self.level, self.cells)
        canvas.outline(anchors.reshape(-1, 4), ORANGE, _line_width(canvas, anchors))


def _named(cells: Sequence[Cell]) -> str:
    return f"cell {cells[0][0]},{cells[0][1]}" if len(cells) == 1 else f"{len(cells)} cells"


def _line_width(canvas: Canvas, anchors: Floats) -> int:
    """The pen's width for (C, A, 4) anchors, or less where they are small or would hide much."""
    apart = (anchors[..., 2:] - anchors[..., :2]).max() * canvas.scale / (8 * anchors.shape[1])
    return int(np.clip(round(min(apart, 0.11 / canvas.crowding(anchors))), 1, canvas.pen.line))


def _distances(centers: Floats, canvas: Canvas, k: int) -> Floats:
    """From each pixel along canvas axis `k` to the nearest of the ascending `centers`."""
    # Dots that sit mid-pixel all look alike.
    places = np.floor(centers * canvas.scale + canvas.origin[k])
    pixels = np.arange(canvas.image.size[k])
    nearest = places[np.searchsorted((places[1:] + places[:-1]) / 2, pixels)]
    return np.asarray(pixels - nearest, np.float32)


def _profiles(axis: Axis, size: float, canvas: Canvas, k: int) -> Floats:
    """(2, P) for each pixel along canvas axis `k`: whether it has an edge, and is in an anchor."""
    count = canvas.image.size[k]
    low, high = (
        np.floor(edges * canvas.scale + canvas.origin[k])
        for edges in axis.span(np.arange(axis.cells), size)
    )
    pixels = np.arange(count)
    inside = np.searchsorted(low, pixels, "right") > np.searchsorted(high, pixels, "left")
    return np.array([np.isin(pixels, [low, high]), inside], np.float32)
