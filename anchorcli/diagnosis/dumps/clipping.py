"""The ways in which ports clip their anchors, and what the anchors were before.

Anchors are (N, 4) cxcywh pixels.
"""

from typing import NamedTuple

import numpy as np

from anchorcli.base.arrays import Floats
from anchorcli.base.boxes import clip_boxes, to_xyxy
from anchorcli.base.shapes import Shape
from anchorcli.diagnosis.dumps.dump import centered
from anchorcli.diagnosis.dumps.levels import Centers, Levels, MeasuredLevel


class Clip(NamedTuple):
    """A way to clip: either corners, or centers and sizes, from 0 to a side less `margin`."""

    words: str
    of_corners: bool
    margin: int = 0

    def apply(self, anchors: Floats, shape: Shape) -> Floats:
        """`anchors`, clipped."""
        limits = shape.height - self.margin, shape.width - self.margin
        if self.of_corners:
            return centered(clip_boxes(to_xyxy(anchors, "cxcywh"), *limits), "xyxy")
        return clip_boxes(anchors, *limits)

    def undo(
        self, clipped: Floats, like: Levels, shape: Shape, tolerance: float
    ) -> list[MeasuredLevel]:
        """Levels with the grids of `like` that may have given `clipped`; the caller checks that.

        What clipping has erased is taken from `like`.
        """
        levels, start, shifts = [], 0, [0.0, 0.0]
        for level in like:
            cells = level.by_cell(clipped[start : start + level.total])
            start += level.total
            lines, wh = [], level.wh.copy()
            halves = (cells[0, ..., ::2], level.x), (cells[:, 0, :, 1::2], level.y)
            for k, (half, old) in enumerate(halves):
                side = shape[1 - k] - self.margin
                line = self._line(half, old, shifts[k], side, tolerance)
                shifts[k] = (line.first - old.first) / old.step if old.step else shifts[k]
                wh[:, k] = self._sides(half, line, wh[:, k], side, tolerance)
                lines.append(line)
            levels.append(level._replace(x=lines[0], y=lines[1], wh=wh))
        return levels

    def _line(
        self, half: Floats, old: Centers, shift: float, side: int, tolerance: float
    ) -> Centers:
        """The centers before clipping. The previous level's were `shift` cells from `old`."""
        centers, reach = half[..., 0], half[..., 1] / 2 * self.of_corners
        cells, bases = np.nonzero(
            (centers - reach > tolerance) & (centers + reach < side - tolerance)
        )
        if not len(cells):
            return old.scaled(1, shift * (old.step or 2 * old.first))
        if cells[0] == cells[-1]:
            return old.scaled(1, centers[cells[0], bases[0]] - old.values[cells[0]])
        return Centers.through(old.cells, cells.astype(float), centers[cells, bases])

    def _sides(
        self, half: Floats, line: Centers, old: Floats, side: int, tolerance: float
    ) -> Floats:
        """The (A,) sides that reach the farthest edge seen; `old` ones where all edges are cut."""
        centers, sides = half[..., 0], half[..., 1]
        cut = (sides >= side - 2 * tolerance).all(0)
        if self.of_corners:
            low, high, true = centers - sides / 2, centers + sides / 2, line.values[:, None]
            # An anchor wholly outside has both its edges moved, and tells nothing.
            sides = 2 * np.maximum(true - low, high - true) * (sides > tolerance)
        found: Floats = np.maximum(sides.max(0), old * cut)
        return found


CLIPS = (
    Clip("corners are clipped to the input", of_corners=True),
    Clip("corners are clipped to the input's last pixel", of_corners=True, margin=1),
    Clip("centers and sizes are clamped to the input", of_corners=False),
)
