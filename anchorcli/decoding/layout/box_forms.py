"""Telling raw box values from those that an export has already activated or decoded."""

from dataclasses import dataclass
from typing import get_args

import numpy as np

from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.boxes import to_xyxy
from anchorcli.base.errors import InputError
from anchorcli.base.shapes import BoxFormat
from anchorcli.decoding.columns import SLACK, Columns, places, spread
from anchorcli.detector.coders import Decoding, DistanceDecoding, YoloDecoding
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
    """Whether decoded boxes are fractions of the tensor's sides, not pixels."""

    def __post_init__(self) -> None:
        try:
            if self.form in UNDECODED:
                self.boxes.lattice.detector.sized()
        except InputError as error:
            error.remedy = (
                "Pass the trained ones to --anchors: in the checkpoint, "
                "model.model[-1].anchors times each level's stride."
            )
            raise

    def read(self, anchors: Ints) -> tuple[Floats, Floats]:
        """These anchors' boxes, (M, 4) xyxy, and keypoints, (M, K, 2), in tensor pixels."""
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
        if decoding.needs_sizes and not at.size.all():
            raise InputError(
                "this detector's boxes are multiples of its anchors' sizes, which are not known.",
                'Give the trained ones: --anchors "W,H W,H; W,H W,H", a group for each level.',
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
            "Check --dtype and --quant, and that the model's input was normalized.",
        )
    if form == "raw" or (form is None and boxes.width > 4):
        return BoxReader(boxes, keypoints, "raw")
    possible = [
        f for f in get_args(BoxForm) if f != "sigmoid" or isinstance(decoding, YoloDecoding)
    ]
    if boxes.width > 4 or form not in (None, *possible):
        raise InputError(
            f"the boxes, with {boxes.width} columns, cannot be {form} for this detector.",
            "Leave --boxes out.",
        )
    rows = _filled(boxes)[1]
    form = form or followed_format(boxes) or _form_by_range(boxes, rows, decoding, classes)
    if form == "raw":
        _check_raw(rows, decoding, notes)
    elif form == "sigmoid":
        notes.append("the boxes have been through the sigmoid already; --boxes raw overrides this")
    else:
        unit = "fractions of the tensor" if _are_fractions(rows) else "tensor pixels"
        notes.append(
            f"the boxes are already decoded, as {form} in {unit}, so no anchors were applied; "
            "--boxes overrides this"
        )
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
    if isinstance(decoding, DistanceDecoding) and decoding.bins and _squashed(rows):
        return "cxcywh"
    if not isinstance(decoding, YoloDecoding) or not _squashed(classes.sample[:, :1]):
        return "raw"
    # A sigmoid gives about a half everywhere; most boxes are a far smaller part of a picture.
    everywhere = boxes.sample.any(1).all()
    if _squashed(rows):
        return "sigmoid" if everywhere and _median(rows[:, 2:].ravel()) > 0.2 else "cxcywh"
    return "sigmoid" if everywhere and _squashed(rows[:, :2], np.max(decoding.scale_xy)) else "raw"


def _check_raw(rows: Floats, decoding: Decoding, notes: list[str]) -> None:
    if isinstance(decoding, DistanceDecoding):
        if decoding.bins and (rows < -0.5).any():
            raise InputError(
                "the four box columns are neither decoded boxes nor distances: some are negative.",
                "They may be another detector's: `anchorcli identify` lists those with this count.",
            )
        if decoding.bins:
            notes.append("read the four box columns as distances, with the bins already summed")
    elif len(rows) >= 8 * _ENOUGH and rows.min() >= 0 and np.ptp(rows, axis=0).all():
        notes.append(
            "no box value is negative, unlike a network's raw outputs; "
            "if they are decoded, name their format with --boxes"
        )


def _squashed(values: Floats, scale: float = 1) -> bool:
    """Whether values are all from 0 to 1, a range that `scale` widens about its middle."""
    return bool((np.abs(values - 0.5) <= scale / 2 + SLACK).all())


def _are_fractions(rows: Floats) -> bool:
    return bool(len(rows) and _median(np.abs(rows).max(1)) <= 2)


def _median(values: Floats) -> float:
    # np.median imports numpy.ma, which takes longer than decoding a small model.
    return float(np.partition(values, len(values) // 2)[len(values) // 2])
