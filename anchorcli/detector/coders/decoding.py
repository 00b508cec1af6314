"""The formulas that turn an anchor's box and keypoint values into tensor pixels."""

from typing import NamedTuple

import numpy as np

from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.boxes import to_xyxy
from anchorcli.base.errors import InputError
from anchorcli.decoding.columns import by_level
from anchorcli.detector.lattice import Lattice
from anchorcli.detector.output_rules import (
    CornerDecoding,
    Decoding,
    DeltaDecoding,
    DistanceDecoding,
    YoloDecoding,
)

_LARGEST_EXPONENT = 80.0  # Far past any picture or score, and short of overflowing an area.


class Places(NamedTuple):
    """Where some anchors sit: their level's position, (M,), then (M, 2) pixels as x and y."""

    level: Ints
    center: Floats
    size: Floats
    step: Floats
    stride: Floats


def places(lattice: Lattice, anchors: Ints) -> Places:
    """The places of the anchors with these indices. No other anchor is built."""
    found = Places(np.empty(len(anchors), np.intp), *np.empty((4, len(anchors), 2)))
    for position, here, (row, column, base) in by_level(lattice, anchors):
        level = lattice.levels[position]
        found.level[here] = position
        found.center[here, 0] = level.x.center(column)
        found.center[here, 1] = level.y.center(row)
        found.size[here] = np.array(level.wh)[base]
        found.step[here] = level.x.step, level.y.step
        found.stride[here] = level.stride
    return found


def sigmoid(logits: Floats) -> Floats:
    """The logistic function, without overflow."""
    return np.reciprocal(1 + _exp(-logits))


def xy_scales(at: Places, decoding: YoloDecoding) -> Floats:
    """The (M, 1) `scale_xy` of the anchors `at`, which is one for all levels or one for each."""
    return np.array(decoding.scale_xy, float, ndmin=1).take(at.level[:, None], mode="clip")


def decode_boxes(values: Floats, at: Places, decoding: Decoding) -> Floats:
    """(M, 4) xyxy from the (M, 4) or (M, 4 * bins) raw values of the anchors `at`."""
    if not isinstance(decoding, DistanceDecoding) and not at.size.all():
        raise InputError(
            "this detector's boxes are multiples of its anchors' sizes, which are not known.",
            'Give the trained ones: --anchors "W,H W,H; W,H W,H", a group for each level.',
        )
    match decoding:
        case DeltaDecoding():
            return _deltas(values, at, decoding)
        case CornerDecoding():
            anchors = to_xyxy(np.hstack([at.center, at.size]), "cxcywh")
            shifts: Floats = values / np.array(decoding.weights) * np.tile(at.size, 2)
            return anchors + shifts
        case DistanceDecoding():
            distances = _bin_means(values) if values.shape[1] > 4 else values
            return np.tile(at.center, 2) + distances * np.hstack([-at.stride, at.stride])
        case YoloDecoding():
            center = at.center + (sigmoid(values[:, :2]) - 0.5) * xy_scales(at, decoding) * at.step
            sides = values[:, 2:]
            growth = _exp(sides) if decoding.size == "exp" else (2 * sigmoid(sides)) ** 2
            return to_xyxy(np.hstack([center, at.size * growth]), "cxcywh")


def decode_keypoints(offsets: Floats, at: Places, decoding: Decoding) -> Floats:
    """(M, K, 2) x and y from the (M, K, 2) raw offsets of the anchors `at`."""
    if isinstance(decoding, DeltaDecoding) and decoding.order == "yxhw":
        offsets = offsets[..., ::-1]
    if isinstance(decoding, DeltaDecoding | CornerDecoding):
        unit = at.size / np.array(decoding.weights[:2])
    else:
        unit = at.stride
    points: Floats = at.center[:, None] + offsets * unit[:, None]
    return points


def _deltas(values: Floats, at: Places, decoding: DeltaDecoding) -> Floats:
    deltas = values[:, [decoding.order.index(axis) for axis in "xywh"]] / np.array(decoding.weights)
    growth = _exp(deltas[:, 2:]) if decoding.size == "exp" else deltas[:, 2:]
    growth = growth.clip(decoding.min_growth or -np.inf, decoding.max_growth or np.inf)
    return to_xyxy(np.hstack([at.center + deltas[:, :2] * at.size, at.size * growth]), "cxcywh")


def _exp(exponent: Floats) -> Floats:
    return np.exp(np.minimum(exponent, _LARGEST_EXPONENT))


def _bin_means(values: Floats) -> Floats:
    """The mean bin of each of the four softmax distributions in (M, 4 * bins) logits."""
    logits = values.reshape(len(values), 4, values.shape[1] // 4)
    weights = np.exp(logits - logits.max(-1, keepdims=True))
    means: Floats = weights @ np.arange(logits.shape[-1], dtype=float) / weights.sum(-1)
    return means
