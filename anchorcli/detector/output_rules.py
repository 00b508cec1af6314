"""The `scores` and `nms` tables, and the words that describe a head's outputs."""

from collections.abc import Iterable
from typing import Annotated, Literal, TypeAlias

from msgspec import Meta

from anchorcli.base.errors import InputError
from anchorcli.base.shapes import BoxFormat, Shape
from anchorcli.detector.schema import Fraction, NonNegative, Positive, TomlTable

Activation: TypeAlias = Literal["sigmoid", "softmax", "none"]
Layout: TypeAlias = Literal["channels-first", "channels-last", "bases-first"]
"""A level's axes, with A anchors per cell and C values per anchor: (A * C, H, W), (H, W, A * C)
or (A, H, W, C). With all levels in one tensor, the first two are (C, N) and (N, C)."""
BoxForm: TypeAlias = Literal["raw", "sigmoid", BoxFormat]
"""What an export left in the box columns: the head's outputs, their sigmoid, or decoded boxes."""
Limit: TypeAlias = Annotated[int, Meta(ge=1, le=1_000_000)]
UNDECODED: tuple[BoxForm, ...] = ("raw", "sigmoid")


class Scores(TomlTable, frozen=True):
    """How logits become class scores."""

    activation: Activation
    background: Literal["none", "first", "last"] = "none"
    objectness: bool = False
    best_class: bool = False
    class_major: bool = False
    geometric_mean: bool = False
    skip_single_class: bool = False
    min: Fraction | None = None


class Nms(TomlTable, frozen=True, kw_only=True):
    """How overlapping detections are suppressed."""

    kind: Literal["greedy", "weighted", "fast"] = "greedy"
    iou: Fraction
    max_detections: Limit | None = None
    max_per_class: Limit | None = None
    max_final_detections: Limit | None = None
    """Where these boxes are proposals, the most that the second stage returns."""
    max_candidates: Limit | None = None
    candidates_per: Literal["image", "level", "class"] = "image"
    min_size: NonNegative | None = None
    across_classes: bool = False
    per_level: bool = False
    inclusive: bool = False
    distance_power: Positive | None = None
    clip_after: bool = False


class AnchorCountError(InputError):
    """Tensors with these `dimensions` do not hold the anchors that the detector has at `shape`.

    `identify(*error.dimensions)` says which detectors and shapes they do fit.
    """

    def __init__(
        self, cause: str, remedy: str, dimensions: Iterable[tuple[int, ...]], shape: Shape
    ) -> None:
        super().__init__(cause, remedy)
        self.dimensions = tuple(dimensions)
        self.shape = shape
