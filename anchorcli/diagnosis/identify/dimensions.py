"""Output dimensions as a user types them, and how well their widths suit a detector."""

import re
from collections.abc import Sequence
from enum import IntEnum
from math import ceil, prod
from typing import TypeAlias

from anchorcli.base.errors import InputError
from anchorcli.base.shapes import Shape
from anchorcli.detector.dimensions import Dimensions, OutputReading, table_of
from anchorcli.detector.model import Detector
from anchorcli.detector.output_rules import Scores

DimensionsLike: TypeAlias = int | str | Sequence[int]

_LENGTH = re.compile(r"[1-9][0-9]{0,11}")
_MOST_AXES = 5
"""A batch, the anchors of a cell, rows, columns and the values of an anchor."""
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
    if len(words) > _MOST_AXES or not all(map(_LENGTH.fullmatch, words)):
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


def misfit_of(
    reading: OutputReading, detector: Detector | None, per_cell: int, shape: Shape
) -> Misfit:
    """How the outputs suit a detector with `per_cell` base anchors on its finest level."""
    if reading.prototypes not in (None, tuple(ceil(side / _PROTOTYPE_STRIDE) for side in shape)):
        return Misfit.UNUSUAL
    if not (reading.widths and detector and detector.decoding and detector.scores):
        return Misfit.UNKNOWN
    decoding, scores = detector.decoding, detector.scores
    widths = [width // per_cell if reading.grids else width for width in reading.widths]
    points = decoding.keypoints * decoding.keypoint_values
    raw, decoded = decoding.box_width + points, 4 + points
    boxes = {raw} if reading.grids and len(widths) == 1 else {raw, decoded}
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
    no_objectness, only_one_score = 1 not in widths, set(widths) == {1}
    if (scores.objectness and no_objectness) or (background and only_one_score):
        return Misfit.UNUSUAL
    all_explained = (box in boxes or separate_points) and len(widths) <= 1 + scores.objectness
    return Misfit.NONE if all_explained else Misfit.UNKNOWN


def after_nms(outputs: Sequence[Dimensions]) -> bool:
    """Whether the largest output is a table with as many rows as a cap on detections has."""
    table = max(map(table_of, outputs), key=prod)
    if len(table) != 2 or min(table) < 4:
        return False
    rows = max(table)
    return rows <= _MOST_DETECTIONS and (rows % _ROUND_CAP == 0 or rows < 2 * _ROUND_CAP)
