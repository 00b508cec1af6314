"""Windows on an image, for figures, reports and the page."""

import numpy as np
from numpy.typing import ArrayLike

from anchorcli.base.arrays import Floats
from anchorcli.base.shapes import Shape

OUTWARD = np.array([-1, -1, 1, 1])
"""Adding this to an xyxy box moves each of its edges out by one."""

_MARGIN = 1.3
_LEAST_SIDE = 32
"""In the image's pixels. With fewer around it, a tiny object is a blur that cannot be placed."""


def bounds(shape: Shape, *boxes: Floats) -> Floats:
    """The xyxy box around an image and around any (..., 4) `boxes`."""
    corners = np.concatenate([[(0, 0), shape[::-1]], *(b.reshape(-1, 2) for b in boxes)])
    return np.concatenate([corners.min(0), corners.max(0)], dtype=np.float64)


def cut_to(window: ArrayLike, boxes: Floats) -> Floats:
    """(..., 4) xyxy `boxes` without their parts outside the xyxy `window`."""
    low, high = np.tile(np.reshape(window, (2, 2)), 2)
    return np.asarray(np.clip(boxes, low, high))


def close_up(*boxes: Floats, least: float = _LEAST_SIDE) -> Floats:
    """The xyxy square around (..., 4) xyxy `boxes`, with a margin, and at least `least` a side."""
    points = np.concatenate([box.reshape(-1, 2) for box in boxes])
    low, high = points.min(0), points.max(0)
    return square((low + high) / 2, max(_MARGIN * (high - low).max(), least))


def square(center: Floats, side: float) -> Floats:
    """The xyxy square about an x and a y."""
    return np.concatenate([center - side / 2, center + side / 2])
