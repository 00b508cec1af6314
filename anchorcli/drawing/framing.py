"""The window of a close-up, in figures, in reports and on the page."""

import numpy as np

from anchorcli.base.arrays import Floats

_MARGIN = 1.3
_LEAST_SIDE = 32
"""In the image's pixels. With fewer around it, a tiny object is a blur that cannot be placed."""


def close_up(*boxes: Floats, least: float = _LEAST_SIDE) -> Floats:
    """The xyxy square around (..., 4) xyxy `boxes`, with a margin, and at least `least` a side."""
    points = np.concatenate([box.reshape(-1, 2) for box in boxes])
    low, high = points.min(0), points.max(0)
    return square((low + high) / 2, max(_MARGIN * (high - low).max(), least))


def square(center: Floats, side: float) -> Floats:
    """The xyxy square about an x and a y."""
    return np.concatenate([center - side / 2, center + side / 2])
