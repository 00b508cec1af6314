"""Working out which of a model's outputs, and which columns, are boxes, keypoints and scores."""

from dataclasses import dataclass

import numpy as np

from anchorcli.base.errors import InputError, option, setting
from anchorcli.base.text import counted
from anchorcli.decoding.columns import Columns
from anchorcli.decoding.layout.axes import group_outputs, settle_layouts, settle_levels
from anchorcli.decoding.layout.box_forms import followed_format
from anchorcli.decoding.scores import are_probabilities
from anchorcli.detector.coders import Decoding
from anchorcli.detector.lattice import Lattice
from anchorcli.detector.model import known
from anchorcli.detector.output_rules import Layout
from anchorcli.io.tensors import Tensor


@dataclass(frozen=True, eq=False)
class Head:
    """A head's values for every anchor. Any part but the boxes may have no columns."""

    boxes: Columns
    keypoints: Columns
    objectness: Columns
    classes: Columns
    scores: Columns | None = None
    """The objectness and classes together, if they are one output apart from the boxes."""

    def finished(self, notes: list[str]) -> "Head":
        """This head, given that its boxes are decoded: such an export may drop the objectness."""
        if not (self.scores and self.objectness.width and are_probabilities(self.scores)):
            return self
        # A YOLO's classes are not trained on the background, so only products are near 0 there.
        # And an object raises both its objectness and a class, but only one of the products.
        first, others = self.objectness.highest(), self.classes.highest()
        lone = np.maximum(first, others) > np.maximum(10 * np.minimum(first, others), 0.1)
        if (others < 0.01).mean() < 0.5 or not lone.any():
            return self
        notes.append("read every score column as a class, already multiplied by the objectness")
        return Head(self.boxes, self.keypoints, self.scores[:0], self.scores)


def read_head(
    lattice: Lattice, tensors: list[Tensor], named: int, layout: Layout | None, notes: list[str]
) -> Head:
    """The parts of `tensors`, of which the last `named` are known to be scores."""
    detector = lattice.detector
    decoding = known(detector.decoding, "decoding")
    points = 2 * decoding.keypoints
    unsorted = group_outputs(tensors, range(len(tensors) - named), lattice)
    scored = group_outputs(tensors, range(len(tensors) - named, len(tensors)), lattice)
    if not unsorted:
        raise InputError("no tensor was given.", "Pass the model's outputs.")
    outputs = unsorted + scored
    if layout:
        layouts = [layout] * len(outputs)
    else:
        layouts = settle_layouts(outputs, decoding.channels_first, notes)
        outputs = settle_levels(outputs, layouts, notes)

    first = _box_output([output.width for output in unsorted], decoding, alone=not scored)
    class_major = bool(detector.scores and detector.scores.class_major)
    rest = [
        output.columns(own, class_major=class_major and position != first)
        for position, (output, own) in enumerate(zip(outputs, layouts, strict=True))
    ]
    main = rest.pop(first)
    boxes = main[: _box_columns(main, decoding, alone=not rest)]
    if not rest:
        return _split(main, boxes, points, notes)

    keypoints = main[boxes.width :]
    if points and not keypoints.width:
        apart = [part for part in rest[: len(unsorted) - 1] if part.width == points]
        if apart and len(rest) > 1:
            keypoints = rest.pop(rest.index(apart[0]))
        else:
            notes.append(f"the tensors lack this detector's {counted(points // 2, 'keypoint')}")
    return Head(boxes, keypoints, *_score_parts(rest), None if rest[1:] else rest[0])


def _box_output(widths: list[int], decoding: Decoding, *, alone: bool) -> int:
    """The position of the output that holds the boxes. `alone` means no scores were named."""
    full, points = decoding.box_width, 2 * decoding.keypoints
    if alone and len(widths) == 1 and (widths[0] >= 4 + points or widths[0] == 4):
        return 0
    for width in (full + points, 4 + points, full, 4):
        if widths.count(width) == 1:
            return widths.index(width)
        if width in widths:
            cause = f"{widths.count(width)} outputs have {width} columns, like the boxes."
            raise InputError(cause, f"Name the scores with {option('scores')}.")
    raise InputError(
        f"no output holds boxes: an anchor has {' and '.join(map(str, widths))} values, "
        f"where this detector has {full} for the box and {points} for keypoints.",
        f"Pass the boxes first and name the scores with {option('scores')}. "
        f"To change the number of keypoints, use {setting('decoding.keypoints', 5)}.",
    )


def _box_columns(main: Columns, decoding: Decoding, *, alone: bool) -> int:
    """How many columns a box takes: 4, even for a head with bins once its export sums them."""
    full = decoding.box_width
    if full == 4 or main.width < full + 2 * decoding.keypoints:
        return 4
    finished = alone and main.width > full and are_probabilities(main[4:])
    return 4 if finished or followed_format(main[:4]) else full


def _split(main: Columns, boxes: Columns, points: int, notes: list[str]) -> Head:
    """The parts of a single output, whose columns run box, keypoints, objectness, classes."""
    scores = main[boxes.width + points :]
    head = Head(boxes, main[boxes.width : boxes.width + points], *_score_parts([scores]))
    if scores.width:
        names = ("box", "keypoint", "objectness", "class")
        parts = (head.boxes, head.keypoints, head.objectness, head.classes)
        read = [f"{p.width} {name}" for p, name in zip(parts, names, strict=True) if p.width]
        notes.append(f"read the {main.width} columns as {', '.join(read)}")
    return head


def _score_parts(outputs: list[Columns]) -> tuple[Columns, Columns]:
    """The objectness and the classes, from one output or from one each."""
    rules = outputs[0].lattice.detector.scores
    objectness = bool(rules and rules.objectness)
    if len(outputs) == 1:
        # An objectness with no classes beside it is the score of the only class.
        taken = int(objectness and outputs[0].width > 1)
        return outputs[0][:taken], outputs[0][taken:]
    first, second, *others = sorted(outputs, key=lambda output: output.width)
    if objectness and first.width == 1 and not others:
        return first, second
    raise InputError(
        f"besides the boxes there are {len(outputs)} outputs, with "
        f"{' and '.join(str(output.width) for output in outputs)} columns.",
        "Pass only the boxes, the keypoints and the scores.",
    )
