"""Reading the outputs of a model that selects its own detections, usually by NMS."""

from collections.abc import Iterator, Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.boxes import to_xyxy
from anchorcli.base.shapes import BoxFormat
from anchorcli.models.files.graph import POSTPROCESS, Array
from anchorcli.models.files.model import Model

_FORMATS: tuple[BoxFormat, ...] = ("xyxy", "yxyx", "cxcywh", "xywh")


class InputBoxes(NamedTuple):
    """M boxes, best first, as xyxy in input pixels. An anchor that is not known is -1."""

    boxes: Floats
    scores: Floats
    classes: Ints
    anchors: Ints


class FinalBoxes(NamedTuple):
    """Where a table of detections has its boxes, scores and classes.

    The table is the `outputs` that have a row per detection, side by side.
    """

    model: Model
    outputs: tuple[int, ...]
    counter: int | None
    """The output that says how many rows are detections, if one does."""
    box: int
    """The first of the box's four columns."""
    score: int
    label: int | None
    box_format: BoxFormat
    fractions: bool

    @property
    def roles(self) -> tuple[str, ...]:
        """What each of the model's outputs holds, in words."""
        width = self.model.outputs[self.outputs[0]].shape[-1]
        parts = {self.box: f"final boxes as {self.box_format}", self.score: "scores"}
        if self.label is not None:
            parts[self.label] = "classes"
        owners = [self.outputs[0]] * width + list(self.outputs[1:])
        return tuple(
            "their count"
            if k == self.counter
            else ", ".join(parts[column] for column in sorted(parts) if owners[column] == k)
            for k in range(len(self.model.outputs))
        )

    def find(self, outputs: Sequence[Array], min_score: float) -> InputBoxes:
        """The detections that score at least `min_score`."""
        table = _table(self.model, outputs, self.outputs, self.counter)
        table = table[np.isfinite(table).all(1) & (table[:, self.score] >= min_score)]
        table = table[np.argsort(-table[:, self.score], kind="stable")]
        boxes = to_xyxy(table[:, self.box : self.box + 4], self.box_format)
        if self.fractions:
            boxes = boxes * (self.model.shape[::-1] * 2)
        classes = np.zeros(len(table)) if self.label is None else table[:, self.label]
        return InputBoxes(boxes, table[:, self.score], classes.astype(int), np.full(len(table), -1))


def postprocess_outputs(model: Model) -> FinalBoxes | None:
    """The outputs of TFLite_Detection_PostProcess, whose meaning the operator fixes."""
    for node in model.graph.nodes:
        if node.op == POSTPROCESS and set(node.outputs) <= set(model.graph.outputs):
            *table, count = map(model.graph.outputs.index, node.outputs)
            return FinalBoxes(model, tuple(table), count, 0, 5, 4, "yxyx", True)
    return None


def possible_tables(model: Model, sample: Sequence[Array]) -> Iterator[FinalBoxes]:
    """Each way to read a `sample` with detections: a score is a fraction, and a class is whole."""
    counter = next((k for k, output in enumerate(model.outputs) if prod(output.shape) == 1), None)
    for first, boxes in enumerate(sample):
        width = boxes.shape[-1] if boxes.ndim > 1 else 0
        if not (4 <= width <= 7 and boxes.size):
            continue
        rows = boxes.size // width
        others = [k for k, o in enumerate(sample) if k not in (first, counter) and o.size == rows]
        table = _table(model, sample, (first, *others), counter)
        for box in range(width - 3) if len(table) else ():
            rest = [k for k in range(table.shape[1]) if not box <= k < box + 4]
            whole = [k for k in rest if (table[:, k] % 1 == 0).all()]
            scores = [k for k in rest if k not in whole]
            # A batch index is always 0, and comes before the class.
            labels = [k for k in whole if table[:, k].any()] or whole[-1:]
            if len(scores) == 1 and table[:, scores[0]].max() <= 1 and len(labels) < 2:
                columns = (first, *others), counter, box, scores[0], max(labels, default=None)
                fractions = bool(table[:, box : box + 4].max() <= 2)
                yield from (FinalBoxes(model, *columns, form, fractions) for form in _FORMATS)


def _table(
    model: Model, outputs: Sequence[Array], used: Sequence[int], count: int | None
) -> Floats:
    boxes, *others = (model.outputs[k].real(outputs[k]).astype(np.float64) for k in used)
    table = np.column_stack([boxes.reshape(-1, boxes.shape[-1]), *map(np.ravel, others)])
    return table if count is None else table[: int(outputs[count].item())]
