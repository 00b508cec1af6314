"""Telling raw box values from those that an export has already activated or decoded."""

from dataclasses import dataclass

import numpy as np

from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.boxes import to_xyxy
from anchorcli.base.errors import InputError, option
from anchorcli.base.shapes import BoxFormat
from anchorcli.decoding.columns import SLACK, Columns, spread
from anchorcli.detector.anchors import places
from anchorcli.detector.coders import Decoding, YoloDecoding
from anchorcli.detector.model import known
from anchorcli.detector.output_rules import UNDECODED, BoxForm

_FORMATS: tuple[BoxFormat, ...] = ("cxcywh", "xyxy", "yxyx", "cycxhw", "xywh")
_LARGEST_VALUE = 1e9
_ENOUGH = 16  # Rows: fewer show no pattern.


@dataclass(frozen=True, eq=False)
class BoxReader:
    """The boxes and keypoints of a head whose box columns hold `form`."""

    boxes: Columns
    keypoints: Columns
    form: BoxForm
    fractions: bool = False
    """Whether decoded boxes are fractions of the input's sides, not pixels."""

    def read(self, anchors: Ints) -> tuple[Floats, Floats]:
        """These anchors' boxes, (M, 4) xyxy, and keypoints, (M, K, 2), in input pixels."""
        lattice = self.boxes.lattice
        decoding = known(lattice.detector.decoding, "decoding")
        values = self.boxes.rows(anchors)
        points = self.keypoints.rows(anchors).reshape(len(anchors), self.keypoints.width // 2, 2)
        if self.form != "raw" and self.form != "sigmoid":
            unit = np.array(lattice.shape[::-1] if self.fractions else (1, 1), float)
            points = points[..., ::-1] if self.form in ("yxyx", "cycxhw") else points
            return to_xyxy(values, self.form) * np.tile(unit, 2), points * unit
        at = places(lattice, anchors)
        if self.form == "sigmoid":
            assert isinstance(decoding, YoloDecoding)
            values = self._logits(values, decoding.scales(at))
        if decoding.needs_sizes and not np.all(lattice.levels[0].wh):
            raise InputError(
                "this config only counts its anchors, and these boxes need their sizes.",
                f"Pass the trained sizes as {option('anchors')}. In a YOLOv5 checkpoint, "
                "they are model.model[-1].anchors times each level's stride.",
            )
        return decoding.decode(values, at), decoding.decode_keypoints(points, at)

    def _logits(self, values: Floats, scales: Floats | float) -> Floats:
        """YOLO's values before the sigmoid. Darknet's layer scales x, y, and may spare the size."""
        count = 4 if _squashed(self.boxes.sample[:, 2:]) else 2
        if not _squashed(self.boxes.sample):
            values[:, :2] = (values[:, :2] - 0.5) / scales + 0.5
        squashed = values[:, :count].clip(1e-12, 1 - 1e-12)
        values[:, :count] = np.log(squashed / (1 - squashed))
        return values


def box_reader(
    boxes: Columns, keypoints: Columns, classes: Columns, form: BoxForm | None, notes: list[str]
) -> BoxReader:
    """A reader for `form`, or for the form that the values show, with `classes` as a clue."""
    decoding = known(boxes.lattice.detector.decoding, "decoding")
    if not all(p.within(-_LARGEST_VALUE, _LARGEST_VALUE) for p in (boxes, keypoints) if p.width):
        raise InputError(
            "the boxes hold NaN, infinity or numbers too large for a network's output.",
            "Check the tensors' type and quantization, and that the model's input was normalized.",
        )
    if form == "raw" or (form is None and boxes.width > 4):
        return BoxReader(boxes, keypoints, "raw")
    if boxes.width > 4 or (form == "sigmoid" and not isinstance(decoding, YoloDecoding)):
        cause = f"the boxes, with {boxes.width} columns, cannot be {form} for this detector."
        raise InputError(cause, f"Leave {option('boxes')} out.")
    rows = _filled(boxes)[1]
    form = form or followed_format(boxes) or _form_by_range(boxes, rows, decoding, classes)
    if form == "raw":
        _check_raw(rows, decoding, notes)
    elif form == "sigmoid":
        notes.append(f"the boxes have already been through the sigmoid; {option('boxes')} sets it")
    else:
        unit = "fractions of the input" if _are_fractions(rows) else "input pixels"
        notes.append(f"the boxes are already decoded, as {form} in {unit}, so no anchors were used")
    return BoxReader(boxes, keypoints, form, form not in UNDECODED and _are_fractions(rows))


def followed_format(boxes: Columns) -> BoxFormat | None:
    """The format in which four columns are boxes that lie on their anchors, if there is one.

    A convolution's raw outputs do not know where their cell is, so only decoded boxes do.
    """
    anchors, rows = _filled(boxes)
    if len(rows) < _ENOUGH:
        return None
    centers = places(boxes.lattice, anchors).center
    unit = np.array(boxes.lattice.shape[::-1] if _are_fractions(rows) else (1, 1))

    corners = np.array([to_xyxy(rows, box_format) for box_format in _FORMATS])
    guesses = (corners[..., :2] + corners[..., 2:]) / 2 * unit
    misses = [_median(miss) for miss in ((guesses - centers) ** 2).sum(-1)]
    by_chance = _median(((centers - centers.mean(0)) ** 2).sum(-1))
    return _FORMATS[misses.index(min(misses))] if min(misses) < by_chance / 9 else None


def _filled(boxes: Columns) -> tuple[Ints, Floats]:
    """A sample of the anchors whose four values are not all zero, and their rows."""
    if boxes.sample.any(1).all():
        return spread(boxes.lattice.total), boxes.sample
    filled = np.flatnonzero(boxes.reduce(lambda values: np.abs(values).sum(-1)))
    anchors = filled[spread(len(filled))]
    return anchors, boxes.rows(anchors)


def _form_by_range(boxes: Columns, rows: Floats, decoding: Decoding, classes: Columns) -> BoxForm:
    """The form of boxes that do not follow the anchors, as when an export reorders its rows."""
    if not len(rows):
        return "raw"
    corners = len(set(rows[:, 0])) >= _ENOUGH and bool((rows[:, 2:] >= rows[:, :2]).all())
    if corners and _median(rows.min(1)) > 0:
        return "xyxy"
    if (rows[:, 2:] >= 0).all() and _median((rows / decoding.largest_raw).max(1)) > 1:
        return "cxcywh"
    if decoding.box_width > 4 and _squashed(rows):
        return "cxcywh"
    if not isinstance(decoding, YoloDecoding) or not _squashed(classes.sample[:, :1]):
        return "raw"
    # A sigmoid gives about a half everywhere; most boxes are a far smaller part of an image.
    everywhere = boxes.sample.any(1).all()
    if _squashed(rows):
        return "sigmoid" if everywhere and _median(rows[:, 2:].ravel()) > 0.2 else "cxcywh"
    return "sigmoid" if everywhere and _squashed(rows[:, :2], np.max(decoding.scale_xy)) else "raw"


def _check_raw(rows: Floats, decoding: Decoding, notes: list[str]) -> None:
    if decoding.box_width > 4:
        if (rows < -0.5).any():
            raise InputError(
                "the four box columns are neither decoded boxes nor distances: some are negative.",
                "They may be another detector's: `anchorcli identify` lists those with this count.",
            )
        notes.append("read the four box columns as distances, with the bins already summed")
    elif decoding.needs_sizes and len(rows) >= 128 and rows.min() >= 0 and rows.std(0).all():
        notes.append(f"no box value is negative; if they are decoded, use {option('boxes')}")


def _squashed(values: Floats, scale: float = 1) -> bool:
    """Whether values are all from 0 to 1, a range that `scale` widens about its middle."""
    return bool((np.abs(values - 0.5) <= scale / 2 + SLACK).all())


def _are_fractions(rows: Floats) -> bool:
    return bool(len(rows) and _median(np.abs(rows).max(1)) <= 2)


def _median(values: Floats) -> float:
    # np.median imports numpy.ma, which takes longer than decoding a small model.
    return float(np.partition(values, len(values) // 2)[len(values) // 2])
