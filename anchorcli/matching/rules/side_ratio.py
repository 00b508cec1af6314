"""YOLOv5's rule, which compares a box's sides with those of each base anchor."""

from dataclasses import dataclass

import numpy as np

from anchorcli.base.arrays import Bools, Floats
from anchorcli.detector.matching_rules import SideRatioMatching
from anchorcli.matching.batch import Batch, Pairs, joined
from anchorcli.matching.rule import Assignment, Measure, Rule, assignment, explain
from anchorcli.matching.windows import BasePairs, BoxAxis, find_overlaps


@dataclass(frozen=True)
class SideRatioRule(Rule):
    """Each base anchor with similar sides is positive, in the center's cell and two neighbors."""

    table: SideRatioMatching
    shares_anchors = True

    @property
    def covered_means(self) -> str:
        return f"has an anchor whose sides are within {self.table.max_ratio:g}x of its own"

    @property
    def goal(self) -> Measure:
        return Measure("fitness", 1 / self.table.max_ratio)

    def assign(self, batch: Batch, *, listed: bool) -> Assignment:
        width, height = batch.sizes()
        across, down = batch.width[:, None] / width, batch.height[:, None] / height
        ratios = np.maximum(np.maximum(across, down), 1 / np.minimum(across, down))
        tried = BasePairs(batch, *np.nonzero(ratios < self.table.max_ratio))
        x, y = tried.x.position, tried.y.position
        row, column = tried.y.cell_holding(y), tried.x.cell_holding(x)
        exists = (row >= 0) & (column >= 0)
        keys = [(tried.key(row, column), exists)]
        for shift in (-0.5, 0.5):
            across, down = tried.x.cell_holding(x + shift), tried.y.cell_holding(y + shift)
            keys.append((tried.key(row, across), _leans(tried.x, x, shift)))
            keys.append((tried.key(down, column), _leans(tried.y, y, shift)))
        unmeasured = np.full(len(row), np.nan)
        positives = joined(
            *(Pairs(tried.box, tried.base, key, unmeasured).take(exists & on) for key, on in keys)
        )
        # YOLOv5 gives a center outside the input to the nearest cell, which cannot reach it.
        covered = batch.marked(positives.box) & batch.centered_inside
        max_aspect = self.table.max_ratio**2 * (1 - 1e-12)
        reasons = explain(batch, covered, max_aspect, between_cells=batch.marked(tried.box))
        return assignment(batch, find_overlaps(batch), positives, reasons)


def _leans(side: BoxAxis, position: Floats, shift: float) -> Bools:
    """Whether the center is in the half of its cell that faces `shift`, with a cell beyond."""
    distance = position if shift < 0 else side.anchors.last + 1 - position
    leans: Bools = (distance - np.floor(distance) < 0.5) & (distance > 1)
    return leans
