"""From a frame to its detections: candidates, their boxes, suppression, and back to the image.

With a handful of candidates the time goes by the number of NumPy calls, so each step is skipped
when it has nothing to do.
"""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.errors import setting
from anchorcli.detector.anchors import level_of
from anchorcli.detector.output_rules import Nms
from anchorcli.detector.resize import Placement
from anchorcli.models.decoding.candidates import Candidates, best_first, rank_in_group, within_limit
from anchorcli.models.decoding.detections import CONFIDENT
from anchorcli.models.decoding.frame import BoxPlan, Frame
from anchorcli.models.decoding.nms import suppress, weighted_means

_WORTH_A_NOTE = 0.05  # A candidate that scores less is no loss.
_TIE = 5e-5  # What rounding a corner near 1,000 px to a float can do to the IoU of small boxes.


def tie_margin(plan: BoxPlan) -> float:
    """What is added to the IoU threshold, so that rounding does not decide a tie.

    Quantized boxes often overlap by exactly the threshold, which is not above it.
    """
    return _TIE if plan.values.is_quantized else 0


class Kept(NamedTuple):
    """Detections, with (M, 4) boxes and (M, K, 2) keypoints, and notes on the limits."""

    candidates: Candidates
    boxes: Floats
    keypoints: Floats
    notes: tuple[str, ...] = ()


class Postprocess:
    """A detector's rules for the images that lie `at` one place in its input."""

    def __init__(self, plan: BoxPlan, nms: Nms | None, min_score: float, at: Placement) -> None:
        nms = nms and replace(nms, iou=nms.iou + tie_margin(plan))
        self._nms, self._min_score, self._lattice = nms, min_score, plan.values.lattice
        coder, detector = plan.coder, self._lattice.detector
        self._min_size, self._drops_inverted = nms.min_size if nms else None, coder.drops_inverted
        self._scale = np.array((at.scale_x, at.scale_y) * 2, float)
        self._shift = np.array((at.left, at.top) * 2, float)
        self._padded = bool(at.left or at.top)
        low, size = self._shift, np.array((at.resized_width, at.resized_height) * 2, float)
        if coder.clip_to == "tensor":
            low, size = np.zeros(4), np.array(at.shape[::-1] * 2, float)
        self._clip_before = (
            (low, low + size - (coder.clip_to == "last-pixel")) if coder.clip else None
        )
        corner = np.array((at.image_width, at.image_height) * 2, float)
        self._clip_after = corner if detector.nms and detector.nms.clip_after else None
        # Frameworks suppress in the image, unless their boxes count the input's own pixels.
        self._pixel = (0, 0, 1, 1) * (np.ones(4) if detector.recipe.inclusive else self._scale)

    def __call__(self, frame: Frame) -> Kept:
        """The frame's detections, in the image's pixels."""
        if self._nms:
            found, boxes, keypoints, notes = self._survivors(frame, self._nms)
        else:
            found, boxes = self._with_boxes(frame, *best_first(frame, self._min_score, None))
            keypoints, notes = frame.keypoints(found.anchors), ()
        boxes = (boxes - self._shift if self._padded else boxes) / self._scale
        if self._clip_after is not None:
            boxes = np.minimum(np.maximum(boxes, 0.0), self._clip_after)
        if keypoints.size:
            keypoints = keypoints - self._shift[:2] if self._padded else keypoints
            keypoints = keypoints / self._scale[:2]
        return Kept(found, boxes, keypoints, notes)

    def _survivors(self, frame: Frame, nms: Nms) -> Kept:
        per_class = None if nms.across_classes else nms.max_per_class
        # One survivor past the limit shows what the limit leaves out.
        enough = nms.max_detections + 1 if nms.max_detections else None
        early = None if per_class or nms.kind == "weighted" else enough
        for found in best_first(frame, self._min_score, nms):
            found, left_out = within_limit(found, nms, self._lattice)
            found, boxes = self._with_boxes(frame, found)
            survivors, owners = suppress(*self._contest(found, boxes, nms), nms, early)
            kept = survivors
            if per_class:
                kept = kept[rank_in_group(found.classes[kept]) < per_class]
            if enough and len(kept) >= enough:
                break
        notes: tuple[str, ...] = ()
        if left_out or per_class or (enough and len(kept) >= enough):
            notes = _limit_notes(nms, found.scores, survivors, kept, left_out)
            kept = kept[: nms.max_detections]
        best = found.take(kept)
        if nms.kind != "weighted" or len(survivors) == len(boxes):
            return Kept(best, boxes.take(kept, 0), frame.keypoints(best.anchors), notes)
        both = np.concatenate((boxes, frame.keypoints(found.anchors).reshape(len(boxes), -1)), 1)
        means = weighted_means(both, found.scores, owners).take(kept, 0)
        return Kept(best, means[:, :4], means[:, 4:].reshape(len(kept), -1, 2), notes)

    def _with_boxes(self, frame: Frame, found: Candidates) -> tuple[Candidates, Floats]:
        """The candidates and their clipped boxes, without those that the framework discards."""
        boxes = frame.boxes(found.anchors)
        if self._clip_before:
            boxes = np.minimum(np.maximum(boxes, self._clip_before[0]), self._clip_before[1])
        if self._min_size is None and not self._drops_inverted:
            return found, boxes
        sides = boxes[:, 2:] - boxes[:, :2]
        small = sides < 0.0 if self._min_size is None else sides <= self._min_size
        if not np.count_nonzero(small):
            return found, boxes
        kept = np.flatnonzero(~small.any(1))
        return found.take(kept), boxes[kept]

    def _contest(self, found: Candidates, boxes: Floats, nms: Nms) -> tuple[Floats, Ints]:
        """The boxes as the framework's suppression measures them, and the groups that compete."""
        if nms.inclusive:
            boxes = boxes + self._pixel
        if nms.distance_power:  # Darknet measures distances in fractions of each side.
            boxes = boxes / np.array(self._lattice.shape[::-1] * 2, float)
        groups = np.zeros(len(boxes), np.intp) if nms.across_classes else found.classes
        if nms.per_level:
            groups = groups * len(self._lattice.levels) + level_of(self._lattice, found.anchors)
        return boxes, groups


def _limit_notes(
    nms: Nms, scores: Floats, survivors: Ints, kept: Ints, left_out: float
) -> tuple[str, ...]:
    """Notes on the limits that removed what might have been a detection.

    `kept` are the `survivors` within the limit per class. `left_out` is the best score that did
    not enter suppression.
    """
    beyond = scores[kept[nms.max_detections or len(kept) :]].max(initial=0)
    of_a_class = scores[np.setdiff1d(survivors, kept, assume_unique=True)].max(initial=0)
    candidates = f"candidates per {nms.candidates_per} before NMS"
    limits = (
        ("max_candidates", candidates, left_out, _WORTH_A_NOTE),
        ("max_per_class", "detections per class", of_a_class, CONFIDENT),
        ("max_detections", "detections", beyond, CONFIDENT),
    )
    return tuple(
        f"this detector keeps only the best {getattr(nms, key):,} {what}, so it can miss objects: "
        f"a score of {score:.2f} was left out; "
        f"{setting(f'nms.{key}', min(10 * getattr(nms, key), 10**6))} keeps more"
        for key, what, score, least in limits
        if score >= max(least, beyond)
    )
