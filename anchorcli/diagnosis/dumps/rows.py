"""Converting, clipping and comparing anchors row by row."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from anchorcli.base.arrays import Floats, sample_rows
from anchorcli.base.boxes import clip_boxes, from_xyxy, to_xyxy
from anchorcli.base.shapes import RowFormat, Shape
from anchorcli.detector.grid import Clamp


def centered(values: Floats, box_format: RowFormat) -> Floats:
    """Rows of any format as cxcywh. Centers alone get a size of 0, and sizes a center of 0."""
    # A change of format is a linear map, and one product is faster than slicing columns.
    if box_format == "wh":
        return values @ np.eye(2, 4, 2)
    if box_format == "xy" or box_format == "yx":
        return values @ np.eye(2, 4)[:: 1 if box_format == "xy" else -1]
    return values @ from_xyxy(to_xyxy(np.eye(4), box_format), "cxcywh")


def edge_errors(a: Floats, b: Floats) -> Floats:
    """(N,) the largest distance between an edge of `a` and the same edge of `b`."""
    x, y, width, height = np.abs(a - b).T
    errors: Floats = np.maximum(x + width / 2, y + height / 2)
    return errors


def largest_error(
    a: Floats, b: Floats, tolerance: float, change: Callable[[Floats], Floats] = np.asarray
) -> float | None:
    """The farthest that an edge of `change(a)` is from that of `b`, or None if over `tolerance`."""
    if len(a) != len(b):
        return None
    for rows in (sample_rows(len(a)), slice(None)):  # Most differences show in the sample.
        if (error := float(edge_errors(change(a[rows]), b[rows]).max())) > tolerance:
            return None
    return error


class Clip(NamedTuple):
    """Corners, or else centers and sizes, held between 0 and a `height` and `width`."""

    height: float
    width: float
    clamp: Clamp

    @classmethod
    def seen_in(cls, anchors: Floats, clamp: Clamp, tolerance: float) -> "Clip | None":
        """The tightest clip that `anchors` may have been through, if none of them is below 0."""
        values = to_xyxy(anchors, "cxcywh") if clamp == "corners" else anchors
        height, width = (float(values[:, axis::2].max()) for axis in (1, 0))
        return cls(height, width, clamp) if values.min() >= -tolerance else None

    def apply(self, anchors: Floats) -> Floats:
        """`anchors`, clipped."""
        if self.clamp == "corners":
            corners = clip_boxes(to_xyxy(anchors, "cxcywh"), self.height, self.width)
            return centered(corners, "xyxy")
        return clip_boxes(anchors, self.height, self.width)


def clips_at(shape: Shape) -> dict[Clip, str]:
    """The ways in which ports clip anchors to an input of this shape, each with its description."""
    height, width = shape
    return {
        Clip(height, width, "corners"): "corners are clipped to the input",
        Clip(height - 1, width - 1, "corners"): "corners are clipped to the input's last pixel",
        Clip(height, width, "center-size"): "centers and sizes are clamped to the input",
    }
