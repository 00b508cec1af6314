"""The ways in which ports clip their anchors, and what the anchors were before.

Anchors are (N, 4) cxcywh pixels.
"""

from math import prod
from typing import NamedTuple

import numpy as np

from anchorcli.base.arithmetic import round_up_to
from anchorcli.base.arrays import Floats
from anchorcli.base.boxes import clip_boxes, to_xyxy
from anchorcli.base.limits import MAX_SIDE
from anchorcli.base.shapes import Shape
from anchorcli.diagnosis.dumps.levels import Centers, Levels, MeasuredLevel, leading
from anchorcli.diagnosis.dumps.rows import centered, largest_error

_MOST_PER_CELL = 64
"""The most base anchors per cell that are looked for in clipped anchors."""


class Clip(NamedTuple):
    """Corners, or else centers and sizes, held between 0 and a `height` and `width`."""

    height: float
    width: float
    of_corners: bool = True

    @classmethod
    def seen_in(cls, anchors: Floats, of_corners: bool, tolerance: float) -> "Clip | None":
        """The tightest clip that `anchors` may have been through, if none of them is below 0."""
        values = to_xyxy(anchors, "cxcywh") if of_corners else anchors
        height, width = (float(values[:, axis::2].max()) for axis in (1, 0))
        return cls(height, width, of_corners) if values.min() >= -tolerance else None

    @property
    def clamp(self) -> str:
        """This kind of clip, as a detector file names it."""
        return "corners" if self.of_corners else "center-size"

    @property
    def shape(self) -> Shape:
        """The input's shape, if the clip is in pixels. An odd limit is taken as its last pixel."""
        return Shape(round_up_to(round(self.height), 2), round_up_to(round(self.width), 2))

    def apply(self, anchors: Floats) -> Floats:
        """`anchors`, clipped."""
        if self.of_corners:
            corners = clip_boxes(to_xyxy(anchors, "cxcywh"), self.height, self.width)
            return centered(corners, "xyxy")
        return clip_boxes(anchors, self.height, self.width)

    def undo(self, clipped: Floats, like: MeasuredLevel, tolerance: float) -> MeasuredLevel | None:
        """The level with the grid of `like` that gives `clipped`, if there is one.

        What clipping has erased is taken from `like`.
        """
        cells = like.by_cell(clipped[: like.total])
        across, down = cells[0, ..., ::2], cells[:, 0, :, 1::2]
        x, widths = self._undo_axis(across, like.x, like.wh[:, 0], self.width, tolerance)
        y, heights = self._undo_axis(down, like.y, like.wh[:, 1], self.height, tolerance)
        level = like._replace(x=x, y=y, wh=np.stack([widths, heights], 1))
        error = largest_error(level.anchors(), clipped[: like.total], tolerance, self.apply)
        return None if error is None else level

    def next_level(self, clipped: Floats, tolerance: float, before: Levels) -> MeasuredLevel | None:
        """The level that `clipped` anchors start with, for `find_levels`."""
        corners = to_xyxy(clipped, "cxcywh")
        grids = [(*_grid(corners, k, tolerance), k) for k in range(1, _MOST_PER_CELL + 1)]
        grids = [grid for grid in grids if grid[0] * grid[1] > 1]
        # One cell has no neighbor to show where it ends, so go by the level before, or by the end.
        counts = [len(level.wh) for level in before[-1:]] + [len(clipped)]
        grids += [(1, 1, k) for k in counts if len(clipped) % k == 0 and k <= _MOST_PER_CELL][:1]
        for rows, columns, per_cell in sorted(grids, key=prod, reverse=True):
            y, x = self._expected(rows, columns, before, tolerance)
            if level := self.undo(clipped, MeasuredLevel(y, x, np.zeros((per_cell, 2))), tolerance):
                return level
        return None

    def _expected(self, rows: int, columns: int, before: Levels, tolerance: float) -> list[Centers]:
        """Where a level's centers are likely to be, down and across, if clipping hides them all.

        If the cells of the levels `before` do not divide the input evenly, strides double.
        """
        axes = [(b.y, self.height) for b in before] + [(b.x, self.width) for b in before]
        even = all(abs(n.step * n.cells - side) <= 2 * tolerance for n, side in axes if n.step)
        whole = ((k, level) for k, level in enumerate(before[::-1], 1) if min(level.grid) > 1)
        ago, last = next(whole, (0, None))
        offset = last.x.first / last.x.step if last else 0.5
        steps = [self.height / rows, self.width / columns]
        if last and not even:
            steps = [last.y.step * 2**ago, last.x.step * 2**ago]
        cells = zip((rows, columns), steps, strict=True)
        return [Centers(count, offset * step, step if count > 1 else 0) for count, step in cells]

    def _undo_axis(
        self, cells: Floats, like: Centers, like_sides: Floats, limit: float, tolerance: float
    ) -> tuple[Centers, Floats]:
        """The centers and the (A,) sides behind (n, A, 2) clipped centers and sides."""
        centers, sides = cells[..., 0], cells[..., 1]
        edges = centers + np.multiply.outer([-0.5, 0.5], sides) * self.of_corners  # (2, n, A)
        intact = (edges > tolerance) & (edges < limit - tolerance)
        # Fit parallel lines, one per edge of each base anchor, through the edges that are intact.
        index, counts = np.arange(like.cells)[:, None], intact.sum(1, keepdims=True)
        means = [(v * intact).sum(1, keepdims=True) / counts.clip(1) for v in (index, edges)]
        spread = (index - means[0]) * intact
        step = (spread * edges).sum() / (spread**2).sum() if spread.any() else like.step
        firsts = (means[1] - step * means[0]).mean(0)[counts.all(0)]
        first = firsts.mean() if len(firsts) else like.first * (step / like.step if step else 1)
        line = Centers(like.cells, float(first), float(step))
        erased = (sides >= limit - 2 * tolerance).all(0)
        if self.of_corners:
            # An anchor wholly outside has both its edges moved, and tells nothing.
            sides = 2 * np.abs(edges - line.values[:, None]).max(0) * (sides > tolerance)
        return line, np.maximum(sides.max(0), like_sides * erased)


def clips_at(shape: Shape) -> dict[Clip, str]:
    """The ways in which ports clip anchors to an input of this shape, each with its description."""
    height, width = shape
    return {
        Clip(height, width): "corners are clipped to the input",
        Clip(height - 1, width - 1): "corners are clipped to the input's last pixel",
        Clip(height, width, of_corners=False): "centers and sizes are clamped to the input",
    }


def _grid(corners: Floats, per_cell: int, tolerance: float) -> tuple[int, int]:
    """The rows and columns that `corners` start with, if a cell has `per_cell` anchors."""
    columns = _run(corners, per_cell, 0, tolerance)
    return _run(corners, per_cell * columns, 1, tolerance), columns


def _run(corners: Floats, size: int, axis: int, tolerance: float) -> int:
    """How many groups of `size` anchors move along `axis`, and not at all along the other.

    Clipping spoils the even steps, but an anchor's x still depends on its column alone.
    """
    for window in (2, 256, MAX_SIDE):  # Nearly every wrong size fails within the first window.
        groups = corners[: min(len(corners) // size, window) * size].reshape(-1, size, 4)
        moves = np.diff(groups, axis=0)
        along, across = moves[..., axis::2].sum((1, 2)), np.abs(moves[..., 1 - axis :: 2])
        if (run := 1 + leading((along > tolerance) & (across.max((1, 2)) <= tolerance))) < window:
            break
    return min(run, len(groups)) or 1
