"""Reading the outputs of a model that selects its own detections, usually by NMS."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.boxes import to_xyxy
from anchorcli.base.shapes import BoxFormat
from anchorcli.models.graph import POSTPROCESS, Array
from anchorcli.models.model import Model

_FORMATS: tuple[BoxFormat, ...] = ("xyxy", "yxyx", "cxcywh", "xywh")


class Found(NamedTuple):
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

    def find(self, outputs: Sequence[Array], min_score: float) -> Found:
        """The detections that score at least `min_score`."""
        table = _table(self.model, outputs, self.outputs, self.counter)
        table = table[np.isfinite(table).all(1) & (table[:, self.score] >= min_score)]
        table = table[np.argsort(-table[:, self.score], kind="stable")]
        boxes = to_xyxy(table[:, self.box : self.box + 4], self.box_format)
        if self.fractions:
            boxes = boxes * (self.model.shape[::-1] * 2)
        classes = np.zeros(len(table)) if self.label is None else table[:, self.label]
        return Found(boxes, table[:, self.score], classes.astype(int), np.full(len(table), -1))


def postprocess_outputs(model: Model) -> FinalBoxes | None:
    """The outputs of TFLite_Detection_PostProcess, whose meaning the operator fixes."""
    for node in model.graph.nodes:
        if node.op == POSTPROCESS and set(node.outputs) <= set(model.graph.outputs):
            *table, count = map(model.graph.outputs.index, node.outputs)
            return FinalBoxes(model, tuple(table), count, 0, 5, 4, "yxyx", True)
    return None


def possible_tables(model: Model, sample: Sequence[Array]) -> Iterator[FinalBoxes]:
    """Each way to read a `sample` with detections: a score is a fraction, and a class is whole."""
    wide = [k for k, output in enumerate(sample) if output.ndim > 1 and 4 <= output.shape[-1] <= 7]
    first = max(wide, key=lambda k: (sample[k].ndim, sample[k].size), default=None)
    if first is None or not sample[first].size:
        return
    rows = sample[first].size // sample[first].shape[-1]
    others = [k for k, output in enumerate(sample) if k != first and output.size == rows]
    count = next((k for k, o in enumerate(sample) if o.size == 1 and k not in others), None)
    table = _table(model, sample, (first, *others), count)
    for box in range(sample[first].shape[-1] - 3) if len(table) else ():
        rest = [k for k in range(table.shape[1]) if not box <= k < box + 4]
        whole = [k for k in rest if (table[:, k] % 1 == 0).all()]
        scores = [k for k in rest if k not in whole]
        if len(scores) == 1 and table[:, scores[0]].max() <= 1:
            # A batch index, where there is one, comes before the class.
            label, fractions = max(whole, default=None), table[:, box : box + 4].max() <= 2
            for box_format in _FORMATS:
                columns = box, scores[0], label
                yield FinalBoxes(model, (first, *others), count, *columns, box_format, fractions)


def _table(
    model: Model, outputs: Sequence[Array], used: Sequence[int], count: int | None
) -> Floats:
    boxes, *others = (model.outputs[k].real(outputs[k]).astype(np.float64) for k in used)
    table = np.column_stack([boxes.reshape(-1, boxes.shape[-1]), *map(np.ravel, others)])
    return table if count is None else table[: int(outputs[count].item())]
