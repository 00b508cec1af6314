"""One image's outputs, read by a plan that is already settled. Nothing here guesses."""

from collections.abc import Callable, Sequence
from math import inf, log
from typing import NamedTuple

import numpy as np

from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.boxes import to_xyxy
from anchorcli.base.errors import InputError
from anchorcli.base.shapes import Y_FIRST
from anchorcli.base.text import counted
from anchorcli.detector.coders import Decoding, YoloDecoding
from anchorcli.detector.coders.coder import Places, constant, sigmoid
from anchorcli.detector.output_rules import UNDECODED, Activation, BoxForm, Scores
from anchorcli.io.tensors import Tensor
from anchorcli.models.decoding.columns import CHUNK, Columns, row_maximum

LARGEST_VALUE = 1e9
"""No working network gives more, and a wrong type or scale often does."""
HIGHEST_PROBABILITY = 1.05
"""Quantization can take a probability a little past 1, and a later frame's past the first one's."""
ROUNDING_ROOM = 1e-5
"""The share by which a shortcut widens its bound, so that rounding loses nothing."""
_SMALLEST_FLOAT = float(np.finfo(np.float32).tiny)
_FEW_ANCHORS = 1 / 8  # Under this share, picking rows takes less time than scanning them all.
_CHECK_THE_INPUT = "Check the tensors' type and quantization, and that the input was normalized."


class BoxPlan(NamedTuple):
    """Where a head's boxes and keypoints are, and how far its export has decoded them."""

    coder: Decoding
    values: Columns
    keypoints: Columns
    form: BoxForm
    unit: tuple[int, int] = (1, 1)
    """The pixels that 1 stands for in a decoded box, across and down."""
    keypoint_unit: tuple[int, int] = (1, 1)
    squashed: int = 0
    """How many of a YOLO's box columns have been through the sigmoid."""
    scaled: bool = False
    """Whether its x and y have also been scaled by `scale_xy`, as Darknet does."""
    rows: Ints | None = None
    """Each anchor's row in the output, if that is not its index."""

    def in_fractions(self, *, boxes: bool, keypoints: bool) -> "BoxPlan":
        """This plan for an export that may have divided either by the input's size."""
        height, width = self.values.lattice.shape
        return self._replace(
            unit=(width, height) if boxes else (1, 1),
            keypoint_unit=(width, height) if keypoints else (1, 1),
        )


class ScorePlan(NamedTuple):
    """Where a head's scores are, and what is still to be done to them."""

    rules: Scores
    classes: Columns
    """Without the background."""
    background: Columns
    logits: Columns
    """The classes and the background, which a softmax takes together."""
    activation: Activation
    objectness: Columns
    objectness_activation: Activation

    @property
    def has_whole_products(self) -> bool:
        """Whether a score is a product of two quantized probabilities, so that many are equal."""
        are_ready = self.activation == self.objectness_activation == "none"
        return are_ready and self.objectness.is_quantized and self.classes.is_quantized

    def by_class(self, names: tuple[str, ...]) -> tuple[str, ...] | None:
        """`names` indexed by a detection's class, or None if their number does not fit."""
        if len(names) == self.logits.width:
            return names
        if len(names) != self.classes.width:
            return None
        return ("background", *names) if self.rules.background == "first" else names

    def gate(self, min_score: float) -> float:
        """A value that an anchor must reach to score `min_score`, found without any activation.

        It applies to the objectness if there is one, and otherwise to the classes. Under a softmax
        it applies to a class's lead over the background.
        """
        activation = self.activation
        if self.objectness.width:
            activation = self.objectness_activation
            min_score = min_score ** (1 + self.rules.geometric_mean) / HIGHEST_PROBABILITY
        min_score = max(min_score * (1 - ROUNDING_ROOM), _SMALLEST_FLOAT)
        if activation == "none":
            return min_score
        has_gate = activation == "sigmoid" or self.background.width
        return (
            log(min_score / (1 - min_score)) if has_gate and min_score > _SMALLEST_FLOAT else -inf
        )


class Frame:
    """The values, boxes and scores of chosen anchors. Only those anchors are ever computed.

    `anchors` is always an (M,) integer array of indices.
    """

    def __init__(
        self,
        tensors: Sequence[Tensor],
        boxes: BoxPlan,
        scores: ScorePlan | None,
        places: Callable[[Ints], Places],
    ) -> None:
        self._tensors, self._boxes, self._places = tensors, boxes, places
        self.lattice = boxes.values.lattice
        self._all_totals: Floats | None = None
        if scores:
            self._scores, self.first_class = scores, int(scores.rules.background == "first")
            self._classes = scores.classes.on(tensors)
            self._objectness = scores.objectness.on(tensors)
            self.class_count, self.best_class = scores.classes.width, scores.rules.best_class

    def box_values(self, anchors: Ints) -> Floats:
        """(M, 4) or (M, 4 * bins) in the head's order, dequantized and with any sigmoid undone."""
        plan = self._boxes
        values = _checked(plan.values.on(self._tensors).rows(anchors))
        if plan.scaled and isinstance(plan.coder, YoloDecoding):
            values[:, :2] = (values[:, :2] - 0.5) / plan.coder.scales(self._places(anchors)) + 0.5
        if plan.squashed:
            squashed = values[:, : plan.squashed].clip(1e-12, 1 - 1e-12)
            values[:, : plan.squashed] = np.log(squashed / (1 - squashed))
        return values

    def boxes(self, anchors: Ints) -> Floats:
        """(M, 4) xyxy in input pixels, unclipped."""
        plan, values = self._boxes, self.box_values(anchors)
        if plan.form == "raw" or plan.form == "sigmoid":
            return plan.coder.decode(values, self._places(anchors))
        boxes = to_xyxy(values, plan.form)
        return boxes if plan.unit == (1, 1) else boxes * constant(plan.unit * 2)

    def keypoints(self, anchors: Ints) -> Floats:
        """(M, K, 2) as x and y in input pixels."""
        plan, coder = self._boxes, self._boxes.coder
        if not plan.keypoints.width:
            return np.empty((len(anchors), 0, 2))
        values = _checked(plan.keypoints.on(self._tensors).rows(anchors))
        points = values.reshape(-1, coder.keypoints, values.shape[1] // coder.keypoints)[..., :2]
        if plan.form not in UNDECODED:
            swapped = plan.form in Y_FIRST
            return (points[..., ::-1] if swapped else points) * constant(plan.keypoint_unit)
        if coder.keypoint_gain or coder.keypoint_shift:
            points = points * (coder.keypoint_gain or 1) + coder.keypoint_shift
        return coder.decode_keypoints(points, self._places(anchors))

    def scores(self, anchors: Ints) -> Floats:
        """(M, C) final scores without the background. Column 0 is the class `first_class`."""
        return self._activated(self._classes.rows(anchors), anchors)

    def best_classes(self, anchors: Ints) -> tuple[Ints, Floats]:
        """Each anchor's best column of `scores`, and that score. Both are (M,)."""
        if self.class_count == 1:
            return np.zeros(len(anchors), np.intp), self.scores(anchors).ravel()
        if len(anchors) > 1 and len(anchors) * self.class_count > CHUNK:
            halves = zip(*map(self.best_classes, np.array_split(anchors, 2)), strict=True)
            classes, scores = map(np.concatenate, halves)
            return classes, scores
        values = self._classes.rows(anchors)
        highest = np.maximum.reduce(values, 1)[:, None]
        return values.argmax(1), self._activated(highest, anchors).ravel()

    def best_scores(self, anchors: Ints | None = None) -> Floats:
        """The highest score of each of these anchors, (M,), or of every anchor."""
        total = self.lattice.total
        anchors = np.arange(total) if anchors is None else anchors
        if len(anchors) < total * _FEW_ANCHORS:
            return self.best_classes(anchors)[1]
        if self._scores.activation == "softmax" and self._all_totals is None:
            self._all_totals = self._scores.logits.on(self._tensors).reduce(_log_sum_exp)
        # An activation keeps the order, so only each anchor's highest value needs it.
        return self._activated(self._classes.highest()[anchors, None], anchors)[:, 0]

    def likely(self, min_score: float) -> Ints:
        """In order, every anchor that scores `min_score` or more, and perhaps some that do not."""
        plan, gate = self._scores, self._scores.gate(min_score)
        if self._objectness.width:
            return self._objectness.reaching(gate)
        if plan.activation != "softmax" or gate == -inf:
            return self._classes.reaching(gate)
        lead = self._classes.highest() - plan.background.on(self._tensors).highest()
        return (~(lead < gate)).nonzero()[0]

    def _activated(self, values: Floats, anchors: Ints) -> Floats:
        """The scores for some (M, C) of these anchors' class values."""
        plan, scores = self._scores, _checked_scores(values)
        if plan.activation == "softmax":
            if self._all_totals is None:
                totals = _log_sum_exp(plan.logits.on(self._tensors).rows(anchors))
            else:
                totals = self._all_totals[anchors]
            scores = np.exp(values - _checked_scores(totals[:, None]))
        elif plan.activation == "sigmoid":
            scores = sigmoid(values)
        if not self._objectness.width:
            return scores
        objectness = _checked_scores(self._objectness.rows(anchors))
        if plan.objectness_activation == "none":
            scores = scores * np.minimum(np.maximum(objectness, 0.0), 1.0)
        else:
            scores = scores * sigmoid(objectness)
        if plan.has_whole_products:
            scores = scores.round(12)  # Otherwise rounding errors would order equal products.
        return np.sqrt(np.maximum(scores, 0)) if plan.rules.geometric_mean else scores


def _log_sum_exp(logits: Floats) -> Floats:
    highest = row_maximum(logits)
    total = np.einsum("...c->...", np.exp(logits - highest[..., None]))
    return np.asarray(highest + np.log(total, dtype=np.float64))


def bad_boxes() -> InputError:
    """The error for box or keypoint values that no working network gives."""
    return InputError("the boxes hold NaN, infinity or huge numbers.", _CHECK_THE_INPUT)


def _checked(values: Floats) -> Floats:
    if values.size and not abs(values.item(np.abs(values).argmax())) < LARGEST_VALUE:
        raise bad_boxes()
    return values


def _checked_scores(values: Floats) -> Floats:
    """(M, C) `values`, once they are known to be numbers. A logit may be minus infinity."""
    if values.size and not values.item(values.argmax()) < LARGEST_VALUE:
        count = counted(int((~(values < LARGEST_VALUE)).any(1).sum()), "anchor")
        raise InputError(
            f"the scores hold NaN, infinity or huge numbers, at {count}.", _CHECK_THE_INPUT
        )
    return values
