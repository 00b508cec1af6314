"""Telling raw box values from those that an export has already activated or decoded."""

from math import inf

import numpy as np

from anchorcli.base.arrays import Floats
from anchorcli.base.errors import InputError, option, setting
from anchorcli.detector.coders import Decoding, YoloDecoding
from anchorcli.detector.model import known
from anchorcli.detector.output_rules import UNDECODED, BoxForm
from anchorcli.models.decoding.columns import Columns, from_0_to_1
from anchorcli.models.decoding.frame import LARGEST_VALUE, BoxPlan, bad_boxes
from anchorcli.models.decoding.layout.decoded import (
    are_corners,
    are_fractions,
    filled_rows,
    followed_format,
    median,
)
from anchorcli.models.decoding.layout.head import Head

# A sigmoid gives sizes of about a half, and most boxes are a far smaller part of an image.
_SMALLEST_SIGMOID = 0.2
# A distance is the mean of bins from 0 up, so only quantization can make it negative. In strides.
_LOWEST_DISTANCE = -0.5


class BoxesInCellsError(InputError):
    """The boxes are decoded but for the last step, so that no detector can read them."""


def settle_form(head: Head, form: BoxForm | None, notes: list[str]) -> BoxPlan:
    """A plan for `form`. Without one, the boxes are raw unless their values show otherwise."""
    boxes, keypoints = head.boxes, head.keypoints
    coder = known(boxes.lattice.detector.decoding, "decoding")
    if not all(p.within(-LARGEST_VALUE, LARGEST_VALUE) for p in (boxes, keypoints) if p.width):
        raise bad_boxes()
    if form is None and boxes.width == 4:
        form = followed_format(boxes) or _form_by_range(head, coder)
        if form == "raw":
            _check_raw(head, coder, notes)
    plan = box_plan(boxes, keypoints, form or "raw")
    if plan.form not in UNDECODED:
        fractions = are_fractions(filled_rows(boxes)[1])
        unit = "fractions of the input" if fractions else "input pixels"
        notes.append(f"the boxes are already decoded, as {form} in {unit}, so no anchors were used")
        # Some exports divide only the boxes by the input's size.
        both = fractions and keypoints.width > 0 and are_fractions(filled_rows(keypoints)[1])
        return plan.in_fractions(boxes=fractions, keypoints=both)
    if plan.form == "raw":
        return plan
    notes.append("the boxes have already been through the sigmoid")
    # Darknet's layer scales x and y, and may spare the size.
    squashed = 4 if from_0_to_1(boxes.sample[:, 2:]) else 2
    return plan._replace(squashed=squashed, scaled=not from_0_to_1(boxes.sample))


def box_plan(boxes: Columns, keypoints: Columns, form: BoxForm) -> BoxPlan:
    """The plan for boxes in `form`, if the detector can have that form and says how to read it."""
    coder = known(boxes.lattice.detector.decoding, "decoding")
    impossible = form == "sigmoid" and not isinstance(coder, YoloDecoding)
    if impossible or (boxes.width > 4 and form != "raw"):
        cause = f"the boxes, with {boxes.width} columns, cannot be {form} for this detector."
        raise InputError(cause, f"Leave {option('boxes')} out.")
    plan = BoxPlan(coder, boxes, keypoints, form, squashed=4 if form == "sigmoid" else 0)
    if form not in UNDECODED:
        return plan
    if coder.needs_sizes and not np.all(boxes.lattice.levels[0].wh):
        raise InputError(
            "this config only counts its anchors, and these boxes need their sizes.",
            f"Use the model's checkpoint, or pass the trained sizes as {option('anchors')}.",
        )
    if keypoints.width > 2 * coder.keypoints and coder.keypoint_gain is None:
        raise InputError(
            "the keypoints are raw, and pose models differ in how they decode them.",
            f"Use {setting('decoding.keypoint_gain', 2)} and "
            f"{setting('decoding.keypoint_shift', -0.5)} "
            "for Ultralytics' models. YOLOv7's have a shift of -1.",
        )
    return plan


def _form_by_range(head: Head, coder: Decoding) -> BoxForm:
    """The form of boxes that do not follow the anchors, as when an export reorders its rows."""
    if followed_format(head.boxes, in_cells=True):
        raise BoxesInCellsError(
            "the boxes are decoded, but in cells: they were not multiplied by their strides.",
            "Cut the graph after that multiplication, or at its last convolutions.",
        )
    rows = filled_rows(head.boxes)[1]
    if not len(rows):
        return "raw"
    if are_corners(rows):
        return "xyxy"
    if (rows[:, 2:] >= 0).all() and median((rows / coder.largest_raw).max(1)) > 1:
        return "cxcywh"
    if coder.box_width > 4 and from_0_to_1(rows):
        return "cxcywh"
    if not isinstance(coder, YoloDecoding) or not from_0_to_1(head.classes.sample[:, :1]):
        return "raw"
    everywhere = head.boxes.sample.any(1).all()  # A sigmoid leaves no row of zeros.
    if from_0_to_1(rows):
        is_large = median(rows[:, 2:].ravel()) > _SMALLEST_SIGMOID
        return "sigmoid" if everywhere and is_large else "cxcywh"
    return "sigmoid" if everywhere and from_0_to_1(rows[:, :2], np.max(coder.scale_xy)) else "raw"


def _check_raw(head: Head, coder: Decoding, notes: list[str]) -> None:
    rows = filled_rows(head.boxes)[1]
    if coder.box_width > 4:
        if (rows < _LOWEST_DISTANCE).any():
            raise InputError(
                "the four box columns are neither decoded boxes nor distances: some are negative.",
                "They may be another detector's: `anchorcli identify` lists those with this count.",
            )
        notes.append("read the four box columns as distances, with the bins already summed")
    elif coder.needs_sizes and _lacks_negative_shifts(head, rows):
        raise InputError(
            "no box value is negative, unlike a network's raw outputs, but they are not decoded "
            "boxes that lie on this detector's anchors either.",
            f"If they are quantized, check that they got their own {option('quant')}. Otherwise "
            f"name their format, as in {option('boxes', 'xyxy')}, or {option('boxes', 'raw')}.",
        )


def _lacks_negative_shifts(head: Head, rows: Floats) -> bool:
    """Whether no value is negative, though the anchors past an object must point back at it."""
    is_from_a_network = len(rows) == len(head.boxes.sample) and rows.std(0).all()
    return bool(is_from_a_network and head.boxes.within(0, inf) and not head.is_empty)
