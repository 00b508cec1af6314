"""Regression targets: what a positive anchor's outputs are trained toward."""

import numpy as np
from numpy.typing import ArrayLike

from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.boxes import as_boxes, from_xyxy
from anchorcli.base.errors import InputError
from anchorcli.detector.anchors import Anchors, level_of
from anchorcli.detector.model import known
from anchorcli.detector.output_rules import (
    CornerDecoding,
    Decoding,
    DeltaDecoding,
    DistanceDecoding,
    YoloDecoding,
)


def target_names(decoding: Decoding) -> tuple[str, ...]:
    """A name for each of the four columns that `encode` returns."""
    match decoding:
        case DeltaDecoding():
            return tuple(f"d{axis}" for axis in decoding.order)
        case CornerDecoding():
            return "dx1", "dy1", "dx2", "dy2"
        case DistanceDecoding():
            return "left", "top", "right", "bottom"
        case YoloDecoding():
            return ("x", "y", "log_w", "log_h") if decoding.size == "exp" else ("x", "y", "w", "h")


def encode(anchors: Anchors, indices: ArrayLike, boxes: ArrayLike) -> Floats:
    """The (P, 4) float64 targets of the anchors at `indices`, (P,), for their `boxes`, (P, 4).

    Boxes are xyxy in tensor pixels. Deltas, corners and distances are the outputs that decode
    to the box, in the head's column order and before any limit on growth or bins. A YOLO's loss
    comes after its sigmoid, so its targets are the center within the cell, then the log of
    size over anchor size (`exp`) or the size in cells (`squared`).
    """
    decoding = known(anchors.detector.decoding, "decoding")
    wanted = as_boxes(boxes)
    chosen = _checked(indices, len(wanted), len(anchors))
    # Inclusive corners name the last pixel, on the box as on the anchor.
    last_pixel = np.array([0, 0, 1, 1.0]) * anchors.detector.recipe.inclusive
    wanted, given = wanted + last_pixel, anchors.boxes[chosen] + last_pixel
    match decoding:
        case DeltaDecoding():
            targets = _deltas(given, wanted, decoding)
        case CornerDecoding():
            targets = (wanted - given) / np.tile(_sides(given), 2) * decoding.weights
        case DistanceDecoding():
            center = np.tile(_centers(given), 2)
            targets = (wanted - center) * np.array([-1, -1, 1, 1]) / _cells(anchors, chosen)[0]
        case YoloDecoding():
            _, step, offset = _cells(anchors, chosen)
            position = (_centers(wanted) - _centers(given)) / step + offset
            sides = _sides(wanted)
            size = np.log(sides / _sides(given)) if decoding.size == "exp" else sides / step
            targets = np.hstack([position, size])
    return targets


def _checked(indices: ArrayLike, boxes: int, anchors: int) -> Ints:
    chosen = np.atleast_1d(indices)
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


def _deltas(given: Floats, wanted: Floats, decoding: DeltaDecoding) -> Floats:
    sides = _sides(given)
    growth = _sides(wanted) / sides
    shift = (_centers(wanted) - _centers(given)) / sides
    deltas = np.hstack([shift, np.log(growth) if decoding.size == "exp" else growth])
    deltas *= decoding.weights
    return deltas[:, ["xywh".index(axis) for axis in decoding.order]]


def _centers(boxes: Floats) -> Floats:
    return from_xyxy(boxes, "cxcywh")[:, :2]


def _sides(boxes: Floats) -> Floats:
    sides = from_xyxy(boxes, "cxcywh")[:, 2:]
    if not sides.all():
        raise InputError(
            "this detector's decoding is relative to an anchor's size, and an anchor has none.",
            "Give the anchors a size, or decode them as distances.",
            key="decoding.kind",
        )
    return sides


def _cells(anchors: Anchors, indices: Ints) -> list[Floats]:
    """Each anchor's stride, (P, 1), and its level's step and offset, (P, 2) as x, y."""
    levels = anchors.lattice.levels
    table = np.array([(v.stride, v.x.step, v.y.step, v.x.offset, v.y.offset) for v in levels])
    return np.hsplit(table[level_of(anchors.lattice, indices)], [1, 3])
