"""The `decoding`, `scores` and `nms` tables: how a head's outputs become detections."""

from typing import Literal, TypeAlias

from anchorcli.detector.schema import BoxFormat, Count, Fraction, Positive, Side, Table

Weights: TypeAlias = tuple[Positive, Positive, Positive, Positive]
Activation: TypeAlias = Literal["sigmoid", "softmax", "none"]
Layout: TypeAlias = Literal["channels-first", "channels-last", "bases-first"]
"""A level's axes, for A anchors a cell and C values an anchor: (A * C, H, W), (H, W, A * C) or
(A, H, W, C). With all levels in one tensor, the first two are (C, N) and (N, C)."""
BoxForm: TypeAlias = Literal["raw", "sigmoid", BoxFormat]
"""What an export left in the box columns: the head's outputs, their sigmoid, or decoded boxes."""
UNDECODED: tuple[BoxForm, ...] = ("raw", "sigmoid")


class _Decoding(Table, frozen=True, kw_only=True, tag_field="kind"):
    keypoints: Count = 0
    clip: bool = False
    clip_to: Literal["picture", "last-pixel", "tensor"] = "picture"
    channels_first: bool = False


class DeltaDecoding(_Decoding, frozen=True, tag="deltas"):
    """Shifts of the center and factors of the size, divided by `weights` (x, y, w, h)."""

    weights: Weights
    order: Literal["xywh", "yxhw"] = "xywh"
    size: Literal["exp", "linear"] = "exp"
    min_growth: Positive | None = None
    max_growth: Positive | None = None


class CornerDecoding(_Decoding, frozen=True, tag="corners"):
    """A shift of each corner in anchor sides, divided by `weights`."""

    weights: Weights


class DistanceDecoding(_Decoding, frozen=True, tag="distances"):
    """Left, top, right and bottom distances in strides, each a softmax mean if it has `bins`."""

    bins: Side | None = None


class YoloDecoding(_Decoding, frozen=True, tag="yolo"):
    """A sigmoid position within the cell, and a factor of the anchor's size."""

    scale_xy: Positive | tuple[Positive, ...] = 1
    size: Literal["exp", "squared"] = "exp"


Decoding: TypeAlias = DeltaDecoding | CornerDecoding | DistanceDecoding | YoloDecoding


class Scores(Table, frozen=True):
    """How logits become class scores."""

    activation: Activation
    background: Literal["none", "first", "last"] = "none"
    objectness: bool = False
    best_class: bool = False
    class_major: bool = False
    min: Fraction | None = None


class Nms(Table, frozen=True, kw_only=True):
    """How overlapping detections are suppressed."""

    kind: Literal["greedy", "weighted"] = "greedy"
    iou: Fraction
    max_detections: Side | None = None
    across_classes: bool = False
    per_level: bool = False
    inclusive: bool = False
    distance_power: Positive | None = None
    clip_after: bool = False
