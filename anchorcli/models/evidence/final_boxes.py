"""Reading the outputs of a model that selects its own detections, usually by NMS."""

from collections.abc import Iterator, Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.boxes import alternate, to_xyxy
from anchorcli.base.shapes import BOX_FORMATS, BoxFormat
from anchorcli.detector.dimensions import MASKS
from anchorcli.io.tensors import real_values
from anchorcli.models.decoding.columns import from_0_to_1
from anchorcli.models.decoding.layout.decoded import are_fractions
from anchorcli.models.files.graph import POSTPROCESS, Array
from anchorcli.models.files.model import Model

_WIDEST_PLAIN = 7
"""A box, a score, a class and an image's index. A wider table has keypoints or masks at its end."""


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
    keypoints: tuple[int, ...] = ()
    """How many keypoints end each row, and how many values each has."""

    @property
    def roles(self) -> tuple[str, ...]:
        """What each of the model's outputs holds, in words."""
        width = self.model.outputs[self.outputs[0]].shape[-1]
        parts = {self.box: f"final boxes as {self.box_format}", self.score: "scores"}
        if self.label is not None:
            parts[self.label] = "classes"
        if self.keypoints:
            parts[width - 1] = "keypoints"
        owners = [self.outputs[0]] * width + list(self.outputs[1:])
        return tuple(
            "their count"
            if k == self.counter
            else ", ".join(parts[column] for column in sorted(parts) if owners[column] == k)
            for k in range(len(self.model.outputs))
        )

    def find(self, outputs: Sequence[Array], min_score: float) -> InputBoxes:
        """The detections that score at least `min_score`."""
        table = self._rows(outputs, min_score)
        boxes = to_xyxy(table[:, self.box : self.box + 4], self.box_format)
        classes = np.zeros(len(table)) if self.label is None else table[:, self.label]
        anchors = np.full(len(table), -1)
        return InputBoxes(self._pixels(boxes), table[:, self.score], classes.astype(int), anchors)

    def find_keypoints(self, outputs: Sequence[Array], min_score: float) -> Floats:
        """(M, K, 2): the keypoints of those detections, in input pixels."""
        table, (count, values) = self._rows(outputs, min_score), self.keypoints or (0, 2)
        points = table[:, table.shape[1] - count * values :].reshape(len(table), count, values)
        return self._pixels(points[..., :2].reshape(-1, 2)).reshape(len(table), count, 2)

    def _rows(self, outputs: Sequence[Array], min_score: float) -> Floats:
        table = _table(self.model, outputs, self.outputs, self.counter)
        scores = table[:, self.score]  # A table is padded with rows of zeros.
        table = table[np.isfinite(table).all(1) & (scores >= min_score) & (scores > 0)]
        return table[np.argsort(-table[:, self.score], kind="stable")]

    def _pixels(self, points: Floats) -> Floats:
        height, width = self.model.shape
        return points * alternate(width, height, points) if are_fractions(points) else points


def stated_table(model: Model) -> FinalBoxes | None:
    """The model's final detections, if their operator or their exporter fixes what they mean."""
    for node in model.graph.nodes:
        if node.op == POSTPROCESS and set(node.outputs) <= set(model.graph.outputs):
            *table, count = map(model.graph.outputs.index, node.outputs)
            return FinalBoxes(
                model, tuple(table), count, box=0, label=4, score=5, box_format="yxyx"
            )
    metadata = model.graph.metadata
    for position, output in enumerate(model.outputs):
        is_ultralytics = metadata.ends_in_table and model.tail.selects and len(output.shape) == 3
        if is_ultralytics and output.shape[-1] == 6 + extra_columns(model):
            found = FinalBoxes(model, (position,), None, box=0, score=4, label=5, box_format="xyxy")
            return found._replace(keypoints=metadata.keypoints)
    return None


def extra_columns(model: Model) -> int:
    """The values of keypoints or masks that an Ultralytics model states for each box."""
    metadata = model.graph.metadata
    return MASKS if metadata.task == "segment" else prod(metadata.keypoints or [0])


def possible_tables(model: Model, sample: Sequence[Array]) -> Iterator[FinalBoxes]:
    """Each way to read a `sample` with detections: a score is a fraction, and a class is whole."""
    counter = next((k for k, output in enumerate(model.outputs) if prod(output.shape) == 1), None)
    for first, boxes in enumerate(sample):
        if boxes.ndim not in (2, 3) or boxes.shape[-1] < 4 or not boxes.size:
            continue
        width = boxes.shape[-1]
        rows = boxes.size // width
        others = [k for k, o in enumerate(sample) if k not in (first, counter) and o.size == rows]
        table = _table(model, sample, (first, *others), counter)
        if width > _WIDEST_PLAIN:
            table, width = table[:, :6], 6
        whole = set(np.flatnonzero((table % 1 == 0).all(0)).tolist())
        for box in range(width - 3) if table.any() else ():
            rest = [k for k in range(table.shape[1]) if not box <= k < box + 4]
            scores = [k for k in rest if k not in whole]
            # An image's index is always 0, and comes before the class.
            numbers = [k for k in rest if k in whole]
            labels = [k for k in numbers if table[:, k].any()] or numbers[-1:]
            if len(scores) == 1 and from_0_to_1(table[:, scores[0]]) and len(labels) < 2:
                columns = (first, *others), counter, box, scores[0], max(labels, default=None)
                yield from (FinalBoxes(model, *columns, form) for form in BOX_FORMATS)


def _table(
    model: Model, outputs: Sequence[Array], used: Sequence[int], count: int | None
) -> Floats:
    boxes, *others = (real_values(outputs[k], model.outputs[k].quant) for k in used)
    table = np.column_stack([boxes.reshape(-1, boxes.shape[-1]), *map(np.ravel, others)])
    return table if count is None else table[: int(outputs[count].item())]
