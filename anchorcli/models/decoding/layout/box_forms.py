"""Telling raw box values from those that an export has already activated or decoded."""

import numpy as np

from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.boxes import to_xyxy
from anchorcli.base.errors import InputError, option, setting
from anchorcli.base.shapes import BOX_FORMATS, BoxFormat
from anchorcli.detector.anchors import places
from anchorcli.detector.coders import Decoding, YoloDecoding
from anchorcli.detector.model import known
from anchorcli.detector.output_rules import UNDECODED, BoxForm
from anchorcli.models.decoding.columns import Columns, from_0_to_1, spread
from anchorcli.models.decoding.frame import LARGEST_VALUE, BoxPlan, bad_boxes

_ENOUGH = 16  # Rows: fewer show no pattern.


def settle_form(
    boxes: Columns, keypoints: Columns, classes: Columns, form: BoxForm | None, notes: list[str]
) -> BoxPlan:
    """A plan for `form`, or for the form that the values show, with `classes` as a clue."""
    lattice = boxes.lattice
    coder = known(lattice.detector.decoding, "decoding")
    if not all(p.within(-LARGEST_VALUE, LARGEST_VALUE) for p in (boxes, keypoints) if p.width):
        raise bad_boxes()
    if form is None and boxes.width == 4:
        rows = _filled(boxes)[1]
        form = followed_format(boxes) or _form_by_range(boxes, rows, coder, classes)
        if form == "raw":
            _check_raw(rows, coder, notes)
    plan = box_plan(boxes, keypoints, form or "raw")
    if plan.form not in UNDECODED:
        fractions = _are_fractions(_filled(boxes)[1])
        unit = "fractions of the input" if fractions else "input pixels"
        notes.append(f"the boxes are already decoded, as {form} in {unit}, so no anchors were used")
        # Some exports divide only the boxes by the input's size.
        both = fractions and keypoints.width > 0 and _are_fractions(_filled(keypoints)[1])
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
            f"Pass the trained sizes as {option('anchors')}. In a YOLOv5 checkpoint, "
            "they are model.model[-1].anchors times each level's stride.",
        )
    if keypoints.width > 2 * coder.keypoints and coder.keypoint_gain is None:
        raise InputError(
            "the keypoints are raw, and pose models differ in how they decode them.",
            f"Use {setting('decoding.keypoint_gain', 2)} and "
            f"{setting('decoding.keypoint_shift', -0.5)} "
            "for Ultralytics' models. YOLOv7's have a shift of -1.",
        )
    return plan


def followed_format(boxes: Columns) -> BoxFormat | None:
    """The format in which four columns are boxes that lie on their anchors, if there is one.

    A convolution's raw outputs do not know where their cell is, so only decoded boxes do.
    """
    anchors, rows = _filled(boxes)
    if len(rows) < _ENOUGH:
        return None
    centers = places(boxes.lattice, anchors).center
    unit = np.array(boxes.lattice.shape[::-1] if _are_fractions(rows) else (1, 1))

    def miss(box_format: BoxFormat) -> float:
        corners = to_xyxy(rows, box_format)
        return _median((((corners[:, :2] + corners[:, 2:]) / 2 * unit - centers) ** 2).sum(-1))

    best = min(BOX_FORMATS, key=miss)
    by_chance = _median(((centers - centers.mean(0)) ** 2).sum(-1))
    return best if miss(best) < by_chance / 9 else None


def _filled(boxes: Columns) -> tuple[Ints, Floats]:
    """A sample of the anchors whose values are not all zero, and their rows."""
    if boxes.sample.any(1).all():
        return spread(boxes.lattice.total), boxes.sample
    filled = np.flatnonzero(boxes.reduce(lambda values: np.abs(values).sum(-1)))
    anchors = filled[spread(len(filled))]
    return anchors, boxes.rows(anchors)


def _form_by_range(boxes: Columns, rows: Floats, coder: Decoding, classes: Columns) -> BoxForm:
    """The form of boxes that do not follow the anchors, as when an export reorders its rows."""
    if not len(rows):
        return "raw"
    corners = len(set(rows[:, 0])) >= _ENOUGH and bool((rows[:, 2:] >= rows[:, :2]).all())
    if corners and _median(rows.min(1)) > 0:
        return "xyxy"
    if (rows[:, 2:] >= 0).all() and _median((rows / coder.largest_raw).max(1)) > 1:
        return "cxcywh"
    if coder.box_width > 4 and from_0_to_1(rows):
        return "cxcywh"
    if not isinstance(coder, YoloDecoding) or not from_0_to_1(classes.sample[:, :1]):
        return "raw"
    # A sigmoid gives about a half everywhere; most boxes are a far smaller part of an image.
    everywhere = boxes.sample.any(1).all()
    if from_0_to_1(rows):
        return "sigmoid" if everywhere and _median(rows[:, 2:].ravel()) > 0.2 else "cxcywh"
    return "sigmoid" if everywhere and from_0_to_1(rows[:, :2], np.max(coder.scale_xy)) else "raw"


def _check_raw(rows: Floats, coder: Decoding, notes: list[str]) -> None:
    if coder.box_width > 4:
        if (rows < -0.5).any():
            raise InputError(
                "the four box columns are neither decoded boxes nor distances: some are negative.",
                "They may be another detector's: `anchorcli identify` lists those with this count.",
            )
        notes.append("read the four box columns as distances, with the bins already summed")
    elif coder.needs_sizes and len(rows) >= 128 and rows.min() >= 0 and rows.std(0).all():
        raise InputError(
            "no box value is negative, unlike a network's raw outputs, but they are not decoded "
            "boxes that lie on this detector's anchors either.",
            f"If they are quantized, check that they got their own {option('quant')}. Otherwise "
            f"name their format, as in {option('boxes', 'xyxy')}, or {option('boxes', 'raw')}.",
        )


def _are_fractions(rows: Floats) -> bool:
    return bool(len(rows) and _median(np.abs(rows).max(1)) <= 2)


def _median(values: Floats) -> float:
    # np.median imports numpy.ma, which takes longer than decoding a small model.
    return float(np.partition(values, len(values) // 2)[len(values) // 2])
