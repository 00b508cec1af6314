"""What a model's output dimensions say about its anchors."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from math import prod
from typing import TypeAlias

from anchorcli.base.errors import InputError
from anchorcli.base.limits import MAX_LEVELS
from anchorcli.base.shapes import Shape
from anchorcli.detector.model import Detector
from anchorcli.detector.output_rules import Scores

Dimensions: TypeAlias = tuple[int, ...]
DimensionsLike: TypeAlias = int | str | Sequence[int]
Grids: TypeAlias = tuple[tuple[int, int], ...]

_USUAL_CLASSES = (1, 80)
"""Most models find one kind of object, or COCO's."""
_PROTOTYPE_STRIDE = 4
"""YOLACT and the YOLOs make their mask prototypes at a quarter of the input's size."""
_MOST_DETECTIONS, _ROUND_CAP = 1000, 50
"""A model that ends in NMS returns a round number of rows, or a few dozen."""


def as_dimensions(value: DimensionsLike) -> Dimensions:
    """Dimensions from `2034`, `"2,034"`, `"1x896x16"`, `"[None, 896, 16]"` or an array's shape."""
    if isinstance(value, str) and re.fullmatch(r"\s*\d{1,3}(,\d{3})+\s*", value):
        value = value.replace(",", "")
    text = "x".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    words = re.split(r"\s*[xX\u00d7,*]\s*|\s+", text.strip("[](), "))
    if len(words) > 1 and re.fullmatch(r"-1|\?|[A-Za-z_]+", words[0]):
        words[0] = "1"  # A batch size that the model leaves open.
    if len(words) > 5 or not all(re.fullmatch(r"[1-9][0-9]{0,11}", word) for word in words):
        raise InputError(
            f"{text!r} is neither an anchor count nor a tensor's dimensions.",
            "Give a count such as 2034, or up to five dimensions such as 1x896x16.",
        )
    return tuple(map(int, words))


class Misfit(IntEnum):
    """How badly the number and the widths of a model's outputs suit a detector's head."""

    NONE = 0
    UNKNOWN = 1
    PARTIAL = 2
    UNUSUAL = 3
    CONTRADICTED = 4


@dataclass(frozen=True)
class OutputReading:
    """One way to read a model's outputs: as rows of anchors, or as feature maps."""

    total: int
    """The number of anchors on all levels or, for feature maps, the number of cells."""
    rows: frozenset[int] = frozenset()
    """The number of anchors on each level, if the levels are separate outputs."""
    grids: frozenset[tuple[int, int]] = frozenset()
    """Each feature map's rows and columns."""
    widths: tuple[int, ...] = ()
    """For each output of the finest level, its values per row, or per cell of a feature map."""
    channels: frozenset[tuple[int, Dimensions]] = frozenset()
    """For each feature map, its cells and the dimensions of what a cell holds."""
    prototypes: tuple[int, int] | None = None
    """The rows and columns of the mask prototypes, whose coefficients `widths` leaves out."""

    @property
    def by_level(self) -> bool:
        """Whether several levels have to match, which rarely happens by chance."""
        return len(self.rows or self.grids) > 1

    def allows(self, grids: Grids, per_cell: Sequence[int]) -> bool:
        """Whether levels that have the right total also divide it as the outputs do."""
        levels = {(r * c, k) for (r, c), k in zip(grids, per_cell, strict=True)}
        if self.grids:
            # A cell's anchors have an axis of their own, or else they share the channels.
            return self.grids == set(grids) and all(
                k in axes if axes[1:] else axes[0] % k == 0
                for n, axes in self.channels
                for cells, k in levels
                if cells == n
            )
        return not self.rows or self.rows == {cells * k for cells, k in levels}

    def misfit(self, detector: Detector | None, per_cell: int, shape: Shape) -> Misfit:
        """How the outputs suit a detector with `per_cell` base anchors on its finest level."""
        if self.prototypes and self.prototypes != tuple(-(-n // _PROTOTYPE_STRIDE) for n in shape):
            return Misfit.UNUSUAL
        if not (self.widths and detector and detector.decoding and detector.scores):
            return Misfit.UNKNOWN
        decoding, scores = detector.decoding, detector.scores
        widths = [width // per_cell if self.grids else width for width in self.widths]
        points = decoding.keypoints * decoding.keypoint_values
        raw, decoded = decoding.box_width + points, 4 + points
        boxes = {raw} if self.grids and len(widths) == 1 else {raw, decoded}
        extras = scores.objectness + (scores.background != "none")
        whole = {box + extras + classes for box in boxes for classes in _USUAL_CLASSES}
        if len(widths) > 1 and max(whole) not in widths:
            return _separate_outputs(widths, boxes, points, scores)
        # A lone output may hold everything for any number of classes, or only the scores.
        if (boxes | whole).intersection(widths):
            return Misfit.NONE
        return Misfit.UNKNOWN if widths[0] > min(whole) else Misfit.PARTIAL


def _separate_outputs(widths: list[int], boxes: set[int], points: int, scores: Scores) -> Misfit:
    """How `widths` suit a head that has one output for its boxes, and others for the rest."""
    box = next((width for width in (*boxes, 4) if width in widths), None)
    if box is None:
        return Misfit.CONTRADICTED
    widths.remove(box)
    separate_points = box not in boxes and points in widths
    if separate_points:
        widths.remove(points)
    background = scores.background != "none"
    # Some exports merge the objectness into the class scores, or drop the background's.
    if (scores.objectness and 1 not in widths) or (background and max(widths, default=2) == 1):
        return Misfit.UNUSUAL
    all_explained = (box in boxes or separate_points) and len(widths) <= 1 + scores.objectness
    return Misfit.NONE if all_explained else Misfit.UNKNOWN


def after_nms(outputs: Sequence[Dimensions]) -> bool:
    """Whether the largest output is a table with as many rows as a cap on detections has."""
    table = max(map(_table, outputs), key=prod)
    if len(table) != 2 or min(table) < 4:
        return False
    rows = max(table)
    return rows <= _MOST_DETECTIONS and (rows % _ROUND_CAP == 0 or rows < 2 * _ROUND_CAP)


def read_outputs(outputs: Sequence[Dimensions]) -> list[OutputReading]:
    """Every way to read the dimensions of a model's outputs."""
    if not 1 <= len(outputs) <= 4 * MAX_LEVELS:
        raise InputError(
            f"there are {len(outputs):,} outputs.",
            "Give an anchor count, or the dimensions of the detection head's outputs.",
        )
    if len({len(dimensions) for dimensions in outputs}) == 1:
        return _as_rows(outputs) + _as_maps(outputs)
    rows = _as_rows([d for d in outputs if len(_table(d)) < 3] or outputs)
    # Beside rows of anchors, feature maps either repeat all the levels or hold mask prototypes.
    groups = ([d for d in outputs if len(d) == rank and len(_table(d)) > 2] for rank in (4, 5))
    maps = [reading for group in groups if group for reading in _as_maps(group)]
    levels = [m for m in maps if m.by_level and any(r.total % m.total == 0 for r in rows)]
    return levels or [_with_prototypes(reading, maps) for reading in rows]


def _with_prototypes(rows: OutputReading, maps: Sequence[OutputReading]) -> OutputReading:
    """`rows` without its mask coefficients, if a feature map has one prototype for each."""
    for prototypes in maps:
        if len(prototypes.grids) == 1 and prototypes.widths[0] in rows.widths:
            widths = list(rows.widths)
            widths.remove(prototypes.widths[0])
            return replace(rows, widths=tuple(widths), prototypes=min(prototypes.grids))
    return rows


def _table(dimensions: Dimensions) -> Dimensions:
    """An output's dimensions without the batch size and without axes of length 1."""
    return dimensions if len(dimensions) < 3 else tuple(n for n in dimensions[1:] if n > 1) or (1,)


def _as_rows(outputs: Sequence[Dimensions]) -> list[OutputReading]:
    tables = list(map(_table, outputs))
    if max(map(len, tables)) > 2:
        return []
    # A coarse level may have fewer rows than columns, so the largest table tells the axis.
    largest = max(tables, key=max)
    axis = largest.index(max(largest))
    rows = [table[axis] if len(table) == len(largest) else max(table) for table in tables]
    finest = [prod(t) // n for t, n in zip(tables, rows, strict=True) if n == max(rows)]
    widths = () if all(len(dimensions) == 1 for dimensions in outputs) else tuple(finest)
    levels = frozenset(rows)
    readings = [
        OutputReading(sum(levels), levels if len(levels) > 1 else frozenset(), widths=widths)
    ]
    if all(len(d) == 2 and d[0] == 1 for d in outputs):
        # Caffe flattens its outputs, of which the boxes have four values per anchor.
        flat = (n // 4 for n in sorted(levels) if n % 4 == 0)
        for rows_of_boxes in (n for n in flat if all(size % n == 0 for size in levels)):
            widths = tuple(size // rows_of_boxes for _, size in outputs)
            readings.append(OutputReading(rows_of_boxes, widths=widths))
    return readings


def _as_maps(outputs: Sequence[Dimensions]) -> list[OutputReading]:
    """Outputs of equal rank as feature maps, with each pair of adjacent axes as the grid."""
    rank, readings = len(outputs[0]), []
    batched = rank > 3 or all(dimensions[0] == 1 for dimensions in outputs)
    for axis in range(batched, rank - 1) if rank - batched > 2 else ():
        maps = [(d[axis], d[axis + 1], d[batched:axis] + d[axis + 2 :]) for d in outputs]
        grids = frozenset((rows, columns) for rows, columns, _ in maps)
        widths = tuple(prod(axes) for r, c, axes in maps if (r, c) == max(grids))
        channels = frozenset((rows * columns, axes) for rows, columns, axes in maps)
        readings.append(OutputReading(sum(map(prod, grids)), frozenset(), grids, widths, channels))
    return readings
