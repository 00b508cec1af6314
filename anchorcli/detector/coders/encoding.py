"""Regression targets: what a positive anchor's outputs are trained toward."""

import numpy as np
from numpy.typing import ArrayLike

from anchorcli.base.arguments import checked
from anchorcli.base.arrays import Floats, Ints, as_array
from anchorcli.base.boxes import as_boxes, from_xyxy
from anchorcli.base.errors import InputError
from anchorcli.detector.anchors import Anchors, level_of
from anchorcli.detector.coders.coder import Places
from anchorcli.detector.model import known


@checked
def encode(anchors: Anchors, indices: ArrayLike, boxes: ArrayLike) -> Floats:
    """The (P, 4) float64 targets of the anchors at `indices`, (P,), for their `boxes`, (P, 4).

    Boxes are xyxy in input pixels. For deltas, corners and distances, the targets are the outputs
    that decode to the box, in the head's column order and before any limit on growth or bins.
    For a YOLO they are the center within the cell, then the log of the size over the anchor's
    (`exp`) or the size in cells (`squared`).
    """
    coder = known(anchors.detector.decoding, "decoding")
    wanted = as_boxes(boxes)
    chosen = _as_indices(indices, len(wanted), len(anchors))
    # Inclusive corners name the last pixel, both for the box and for the anchor.
    last_pixel = np.array([0, 0, 1, 1.0]) * anchors.detector.recipe.inclusive
    center, size = np.hsplit(from_xyxy(anchors.boxes[chosen] + last_pixel, "cxcywh"), 2)
    if coder.needs_sizes and not size.all():
        raise InputError(
            "this detector's decoding is relative to an anchor's size, and an anchor has none.",
            "Give the anchors a size, or decode them as distances.",
            key="decoding.kind",
        )
    level = level_of(anchors.lattice, chosen)
    grids = [
        [(each.x.step, each.y.step), (each.stride, each.stride), (each.x.offset, each.y.offset)]
        for each in anchors.lattice.levels
    ]
    step, stride, offset = np.array(grids, np.float64)[level].swapaxes(0, 1)
    return coder.encode(wanted + last_pixel, Places(level, center, size, step, stride), offset)


def _as_indices(indices: ArrayLike, boxes: int, anchors: int) -> Ints:
    chosen = np.atleast_1d(as_array(indices, "the anchor indices"))
    if chosen.shape != (boxes,) or (boxes and chosen.dtype.kind not in "iu"):
        raise InputError(
            f"the anchor indices are {chosen.shape} {chosen.dtype}.",
            f"Give ({boxes},) whole numbers: one anchor for each box.",
        )
    if (outside := (chosen < 0) | (chosen >= anchors)).any():
        raise InputError(
            f"there is no anchor {chosen[outside][0]}.", f"Give indices from 0 to {anchors - 1}."
        )
    return chosen.astype(np.intp)
