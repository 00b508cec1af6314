"""Working out which of a model's outputs, and which columns, are boxes, keypoints and scores.

Widths decide where they can. Otherwise the values do: most anchors hold no object, so the scores
are the columns in which almost no anchor fires.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, get_args

from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.errors import InputError, option, setting
from anchorcli.base.text import counted
from anchorcli.detector.coders import Decoding
from anchorcli.detector.coders.coder import Part, sigmoid
from anchorcli.detector.lattice import Lattice
from anchorcli.detector.model import known
from anchorcli.detector.output_rules import Activation, Layout
from anchorcli.io.tensors import Tensor
from anchorcli.models.decoding.columns import Columns, Quant, are_probabilities, from_0_to_1
from anchorcli.models.decoding.frame import ScorePlan
from anchorcli.models.decoding.layout.axes import group_outputs
from anchorcli.models.decoding.layout.decoded import followed_format
from anchorcli.models.decoding.layout.smoothness import settle_axes
from anchorcli.models.decoding.layout.spare_outputs import needed_outputs, without_sum_of_scores

Parts = tuple[Part, ...]

# These are judgments, which the tests hold from both sides.
_FIRES = 0.3  # The score from which an anchor seems to hold an object.
_QUIET = 0.02  # The share of anchors that fire on an image with many objects.
NOISY = 0.15
"""Columns in which a larger share of anchors fires are not a trained model's scores."""
_QUIETER = 4  # One reading beats another only if it fires this many times less.
_ZEROS = 0.1  # Columns of zeros never fire, but are weak evidence: they count as this share.
_KNOWN_ORDERS: tuple[Parts, ...] = (
    ("box", "keypoints", "objectness", "classes"),
    ("box", "objectness", "classes", "keypoints"),  # Ultralytics' and YOLOv7's pose models.
    ("box", "objectness", "keypoints", "classes"),  # yolov5-face.
    ("objectness", "classes", "box", "keypoints"),  # NanoDet, and TensorFlow.js models.
    ("objectness", "box", "keypoints", "classes"),
)


@dataclass(frozen=True, eq=False)
class Head:
    """A head's values for every anchor. Any part but the boxes may have no columns."""

    boxes: Columns
    keypoints: Columns
    objectness: Columns
    classes: Columns
    """With the background, if there is one."""
    rows: Ints | None = None
    """Each anchor's row in the output that holds the boxes, if that is not its index."""

    @classmethod
    def of(cls, parts: Mapping[str, Columns]) -> Self:
        """The head with these `parts`, by name."""
        boxes, points, objectness, classes = (
            parts.get(p, parts["box"][:0]) for p in get_args(Part)
        )
        return cls(boxes, points, objectness, classes)

    def without_idle_class(self) -> Self:
        """The head with its objectness as the score, if its only class was never trained."""
        rules = known(self.boxes.lattice.detector.scores, "scores")
        if rules.skip_single_class and self.objectness.width and self.classes.width == 1:
            return replace(self, objectness=self.objectness[:0], classes=self.objectness)
        return self

    def score_plan(self, classes: Activation, objectness: Activation) -> ScorePlan:
        """How to read the scores, which still need these activations."""
        return ScorePlan(
            rules=known(self.boxes.lattice.detector.scores, "scores"),
            classes=self.foreground,
            background=self.background,
            logits=self.classes,
            activation=classes,
            objectness=self.objectness,
            objectness_activation="none" if objectness == "none" else "sigmoid",
        )

    @cached_property
    def background(self) -> Columns:
        """The background's column, if there is one."""
        columns = {"none": slice(0), "first": slice(1), "last": slice(-1, None)}
        return self.classes[columns[self._side]]

    @cached_property
    def foreground(self) -> Columns:
        """The classes without the background."""
        return self.classes[self._side == "first" : -1 if self._side == "last" else None]

    @property
    def gate(self) -> Columns:
        """The columns that say whether an anchor holds an object."""
        return self.objectness if self.objectness.width else self.foreground

    @property
    def _side(self) -> str:
        rules = self.boxes.lattice.detector.scores
        return rules.background if rules else "none"

    @cached_property
    def firing(self) -> float:
        """The share of anchors that would hold an object. It is 1 if the reading is impossible."""
        first = self.boxes.sample[:, :1]
        if not self.gate.width:
            return 1
        # Any class is quiet enough to pass for the objectness, but a box's x never is.
        if self.objectness.width and first.std() and _firing(first) < _QUIET:
            return 1
        return _firing(self.gate.sample, self.background.sample if self._is_relative else 0)

    @property
    def is_empty(self) -> bool:
        """Whether the scores show a frame without any object."""
        if not self.gate.width:
            return False
        background = self.background.highest()[:, None] if self._is_relative else 0
        return not _firing(self.gate.highest()[:, None], background)

    @property
    def _is_relative(self) -> bool:
        """Whether a class's logit counts by its lead over the background's."""
        rules = self.boxes.lattice.detector.scores
        return bool(rules and rules.activation == "softmax" and self.background.width)


def _firing(sample: Floats, background: Floats | float = 0) -> float:
    """The share of the rows of these (M, C) probabilities or logits that fire."""
    scores = sample if from_0_to_1(sample) else sigmoid(sample - background)
    return float((scores > _FIRES).any(1).mean())


def read_head(
    lattice: Lattice,
    tensors: Sequence[Tensor],
    quants: Sequence[Quant | None],
    named: int,
    layout: Layout | None,
    order: Parts,
    notes: list[str],
) -> Head:
    """The parts of `tensors`, of which the last `named` are known to be scores."""
    detector = lattice.detector
    coder = known(detector.decoding, "decoding")
    unsorted, masks = needed_outputs(tensors, range(len(tensors) - named), lattice, notes)
    outputs = unsorted + group_outputs(tensors, range(len(tensors) - named, len(tensors)), lattice)
    if not unsorted:
        raise InputError("no tensor was given.", "Pass the model's outputs.")
    if layout:
        layouts = [layout] * len(outputs)
    else:
        outputs, layouts = settle_axes(outputs, coder.channels_first, notes)

    def columns(position: int, *, scores: bool = False) -> Columns:
        major = scores and bool(detector.scores and detector.scores.class_major)
        output = replace(outputs[position], quants=quants)
        return output.columns(layouts[position], class_major=major)

    stated, widths = order and _completed(order), [output.width for output in unsorted]
    heads = {}
    for first in _box_outputs(widths, coder, alone=len(outputs) == 1):
        if len(outputs) == 1:
            heads[first] = _split(columns(first)[: widths[0] - masks], coder, stated, notes)
        else:
            others = [k for k in range(len(outputs)) if k != first]
            rest = [columns(k, scores=True) for k in others]
            rest = without_sum_of_scores(rest, notes)
            unnamed = len(rest) - (len(outputs) - len(unsorted))
            heads[first] = _assemble(columns(first), rest, unnamed, coder, stated)
    first = _choose(heads, "box", stated)
    if coder.keypoints and not heads[first].keypoints.width and heads[first].classes.width:
        notes.append(f"the tensors lack this detector's {counted(coder.keypoints, 'keypoint')}")
    return replace(heads[first], rows=outputs[first].rows(layouts[first]))


def _completed(order: Parts) -> Parts:
    """`order` with the parts that it lacks: keypoints after the box, objectness before classes."""
    if len(set(order)) < len(order) or not {"box", "classes"} <= set(order):
        raise InputError(
            f"the order of the columns, {','.join(order)}, must name the box and the classes once.",
            f"Write it like {option('columns', 'classes,box')}.",
        )
    groups: dict[Part, Parts] = {"box": ("box", "keypoints"), "classes": ("objectness", "classes")}
    return tuple(p for own in order for p in groups.get(own, (own,)) if p == own or p not in order)


def _box_outputs(widths: list[int], coder: Decoding, *, alone: bool) -> list[int]:
    """The positions of the outputs that are as wide as the boxes."""
    full, points = coder.box_width, coder.keypoint_values * coder.keypoints
    if alone and (widths[0] >= 4 + points or widths[0] == 4):
        return [0]
    for wanted in (full + points, 4 + points, full, 4):
        if wanted in widths:
            return [position for position, width in enumerate(widths) if width == wanted]
    raise InputError(
        f"no output holds boxes: an anchor has {' and '.join(map(str, widths))} values, "
        f"where this detector has {full} for the box and {points} for keypoints.",
        f"Pass the boxes first and name the scores with {option('scores')}. "
        f"To change the number of keypoints, use {setting('decoding.keypoints', 5)}.",
    )


def _choose(heads: dict[int, Head], part: Part, stated: Parts) -> int:
    """Which of several equally wide outputs holds `part`, given the head that each would give."""
    if stated and stated.index(part) > stated.index("classes"):
        return max(heads)
    if stated or len(heads) == 1:
        return min(heads)
    best, second, *_ = sorted(heads, key=lambda position: _doubt(heads[position]))
    if heads[second].firing <= max(_QUIETER * _doubt(heads[best]), NOISY):
        raise InputError(
            f"{len(heads)} outputs are as wide as the {part}, and their values look alike.",
            f"Name the scores with {option('scores')}.",
        )
    return best


def _doubt(head: Head) -> float:
    """How unlike scores the head's are."""
    return head.firing if head.gate.sample.any() else _ZEROS


def _assemble(
    main: Columns, rest: list[Columns], unnamed: int, coder: Decoding, order: Parts
) -> Head:
    """The head whose boxes are `main`. The first `unnamed` of the rest may be any part."""
    points = coder.keypoint_values * coder.keypoints
    has_bins = main.width in (coder.box_width, coder.box_width + points)
    boxes = main[: coder.box_width if has_bins else 4]
    apart = [k for k in range(unnamed) if rest[k].width == points]
    if main.width > boxes.width or not apart or len(rest) == 1:
        return Head(boxes, main[boxes.width :], *_score_parts(rest, order))
    heads = {k: Head(boxes, rest[k], *_score_parts(rest[:k] + rest[k + 1 :], order)) for k in apart}
    return heads[_choose(heads, "keypoints", order)]


def _score_parts(outputs: list[Columns], order: Parts) -> tuple[Columns, Columns]:
    """The objectness and the classes, from one output or from one each."""
    rules = outputs[0].lattice.detector.scores
    objectness = bool(rules and rules.objectness)
    last = bool(order) and order.index("objectness") > order.index("classes")
    if len(outputs) == 1:
        # An objectness with no classes beside it is the score of the only class.
        if not objectness or outputs[0].width == 1:
            return outputs[0][:0], outputs[0]
        return (outputs[0][-1:], outputs[0][:-1]) if last else (outputs[0][:1], outputs[0][1:])
    first, second, *others = sorted(outputs[::-1] if last else outputs, key=lambda part: part.width)
    if objectness and first.width == 1 and not others:
        # Of two single columns, the objectness is the one that is low on the background.
        if second.width == 1 and not order and second.sample.mean() < first.sample.mean():
            return second, first
        return first, second
    raise InputError(
        f"besides the boxes there are {len(outputs)} outputs, with "
        f"{' and '.join(str(output.width) for output in outputs)} columns.",
        "Pass only the boxes, the keypoints and the scores. If a single column multiplies the "
        "scores, set the detector's `scores.objectness` to true.",
    )


def _split(main: Columns, coder: Decoding, stated: Parts, notes: list[str]) -> Head:
    """The parts of a single output, in the detector's order unless the values show another."""
    own = _completed(coder.columns) if coder.columns else _KNOWN_ORDERS[coder.keypoint_values == 3]
    head, names = _cut(main, coder, stated or own, coder.keypoint_values)
    if not head.classes.width:
        return head
    if not stated and head.firing > _QUIET:
        # A third value per keypoint, its visibility, only occurs with the keypoints last.
        tries = [(order, coder.keypoint_values) for order in _KNOWN_ORDERS]
        tries.append((_KNOWN_ORDERS[1], 3))
        readings = {names: head for head, names in (_cut(main, coder, *each) for each in tries)}
        most = (head.firing - _QUIET) / _QUIETER
        better = {n: h for n, h in readings.items() if h.classes.width and _doubt(h) < most}
        # Where the objectness leaves a tie, the classes break it if only some are probabilities.
        better = {n: h for n, h in better.items() if are_probabilities(h.classes)} or better
        if len(better) > 1 or (better and head.firing < NOISY):
            raise InputError(
                f"the {main.width} columns do not look like {names}. "
                f"They may be {' or '.join(better)}.",
                f"State their order, as in {option('columns', 'classes,box')}.",
            )
        names, head = better.popitem() if better else (names, head)
    notes.append(f"read the {main.width} columns as {names}")
    return head


def _cut(main: Columns, coder: Decoding, order: Parts, values: int) -> tuple[Head, str]:
    """One output cut into parts in this order, with `values` per keypoint, and that in words."""
    rules, points = main.lattice.detector.scores, values * coder.keypoints
    # A head with bins has only 4 box columns once its export has summed them.
    for box in (4, coder.box_width):
        points = points if main.width >= 4 + points else 0
        scores = main.width - box - points
        objectness = int(bool(rules and rules.objectness) and scores > 1)
        classes = scores - objectness
        widths = {"box": box, "keypoints": points, "objectness": objectness, "classes": classes}
        head = Head.of(main.cut({part: widths[part] for part in order}))
        spare = main.width - coder.box_width - points
        if box == coder.box_width or spare < 0:
            break
        # Were there bins, some of them would be among these classes.
        lacks_bins = spare and main.sample.any() and are_probabilities(head.classes)
        if lacks_bins or followed_format(head.boxes):
            break
    words = {"keypoints": "keypoint", "classes": "class"}
    return head, ", ".join(f"{widths[p]} {words.get(p, p)}" for p in order if widths[p])
