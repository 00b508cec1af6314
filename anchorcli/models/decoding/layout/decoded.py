"""Recognizing boxes that an export has already decoded."""

import numpy as np

from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.boxes import to_xyxy
from anchorcli.base.shapes import BOX_FORMATS, BoxFormat
from anchorcli.detector.anchors import places
from anchorcli.models.decoding.columns import Columns, spread

# Fewer rows than this can lie on their anchors, or look like corners, by chance.
_ENOUGH = 16
# Decoded boxes lie on their anchors if they miss them by at most this share of what chance does.
_NEAR = 1 / 3
# Fractions of the input pass 1 where a box sticks out of it, but a typical box in pixels is larger.
_LARGEST_FRACTION = 2


def followed_format(boxes: Columns, *, in_cells: bool = False) -> BoxFormat | None:
    """The format in which four columns are boxes that lie on their anchors, if there is one.

    A convolution's raw outputs do not know where their cell is, so only decoded boxes do.
    """
    anchors, rows = filled_rows(boxes)
    # Every format ends in a size or a far corner, which is positive.
    if len(rows) < _ENOUGH or median(rows[:, 2:].min(1)) < 0:
        return None
    at = places(boxes.lattice, anchors)
    whole = np.array(boxes.lattice.shape[::-1] if are_fractions(rows) else (1, 1))
    centers, unit = at.center, at.step if in_cells else whole

    def miss(box_format: BoxFormat) -> float:
        corners = to_xyxy(rows, box_format)
        return median((((corners[:, :2] + corners[:, 2:]) / 2 * unit - centers) ** 2).sum(-1))

    best = min(BOX_FORMATS, key=miss)
    by_chance = median(((centers - centers.mean(0)) ** 2).sum(-1))
    return best if miss(best) < by_chance * _NEAR**2 else None


def filled_rows(boxes: Columns) -> tuple[Ints, Floats]:
    """A sample of the anchors whose values are not all zero, and their rows."""
    if boxes.sample.any(1).all():
        return spread(boxes.lattice.total), boxes.sample
    filled = np.flatnonzero(boxes.reduce(lambda values: np.abs(values).sum(-1)))
    anchors = filled[spread(len(filled))]
    return anchors, boxes.rows(anchors)


def are_fractions(rows: Floats) -> bool:
    """Whether decoded (M, C) values are fractions of the input, and not its pixels."""
    return bool(len(rows) and median(np.abs(rows).max(1)) <= _LARGEST_FRACTION)


def median(values: Floats) -> float:
    """The middle one. `np.median` imports numpy.ma, which outlasts decoding a small model."""
    return float(np.partition(values, len(values) // 2)[len(values) // 2])


def are_corners(rows: Floats) -> bool:
    """Whether each row's second pair lies beyond its first, and moves about the input with it.

    A raw size can be beyond a raw shift at every anchor, but it does not move with the shift.
    """
    first, sizes = rows[:, :2], rows[:, 2:] - rows[:, :2]
    are_boxes = (sizes >= 0).all() and median(first.min(1)) > 0
    moves_along = len(set(rows[:, 0])) >= _ENOUGH and (sizes.std(0) < first.std(0)).all()
    return bool(are_boxes and moves_along)
