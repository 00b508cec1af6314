"""YOLOv3's rule, which gives each box the one base anchor that is most like it."""

import numpy as np

from anchorcli.matching.batch import Batch, winners
from anchorcli.matching.rule import Assignment, Measure, Rule, aspect_limit, assignment, explain
from anchorcli.matching.windows import BasePairs, find_overlaps

_COVERED_IOU = 0.5
"""YOLOv3 assigns every box and has no threshold. From this concentric IoU we call it covered."""


class BestBaseRule(Rule):
    """The positive is in the cell of the box's center. A later box overwrites an earlier one."""

    @property
    def covered_means(self) -> str:
        return f"keeps an anchor of concentric IoU {_COVERED_IOU:g} or more (our threshold)"

    @property
    def goal(self) -> Measure:
        return Measure("concentric_iou")

    def assign(self, batch: Batch, *, listed: bool) -> Assignment:
        boxes = np.arange(len(batch))
        tried = BasePairs(batch, boxes, batch.concentric.argmax(1))
        passes = batch.concentric[boxes, tried.base] >= _COVERED_IOU
        row, column = (side.cell_holding(side.position) for side in (tried.y, tried.x))
        exists, inside = (row >= 0) & (column >= 0), batch.centered_inside
        wanted = tried.at(row, column).take(exists)
        positives = wanted.take(winners(wanted.key, wanted.box))
        reasons = explain(
            batch,
            batch.marked(positives.box) & passes & inside,
            aspect_limit(_COVERED_IOU),
            crowded_out=passes & exists & inside,
            between_cells=passes,
        )
        return assignment(batch, find_overlaps(batch), positives, reasons)
