"""ATSS: each box sets its own IoU threshold, from the anchors nearest to it on every level."""

from dataclasses import dataclass

import numpy as np

from anchorcli.base.arrays import Bools, Floats, Ints
from anchorcli.base.limits import EPSILON
from anchorcli.detector.matching_rules import AtssMatching
from anchorcli.matching.batch import Batch, winners
from anchorcli.matching.rule import Assignment, Measure, Rule, aspect_limit, assignment, explain
from anchorcli.matching.windows import BasePairs, BoxAxis, find_overlaps

_MARGIN = 0.01
"""Pixels by which an anchor's center has to be inside the box."""


@dataclass(frozen=True)
class AtssRule(Rule):
    """A candidate is positive from the mean IoU plus one deviation, if centered inside the box."""

    table: AtssMatching

    @property
    def covered_means(self) -> str:
        return "keeps an ATSS positive"

    @property
    def goal(self) -> Measure:
        return Measure("best_iou")

    def assign(self, batch: Batch, *, listed: bool) -> Assignment:
        lattices, top_k = batch.lattices, self.table.top_k
        batch.reserve(len(batch) * len(lattices.per_cell) * min(top_k, lattices.total.max()))
        levels = [
            _candidates(batch, first, count, top_k)
            for first, count in zip(lattices.level_starts, lattices.per_cell, strict=True)
        ]
        base, row, column = (np.hstack(parts) for parts in zip(*levels, strict=True))
        real = np.flatnonzero(row >= 0)
        tried = BasePairs(batch, real // max(row.shape[1], 1), base.take(real))
        row, column = row.take(real), column.take(real)
        pairs = tried.at(row, column)

        count = np.bincount(pairs.box, minlength=len(batch))
        mean = np.bincount(pairs.box, pairs.iou, len(batch)) / np.maximum(count, 1)
        squares = np.bincount(pairs.box, (pairs.iou - mean[pairs.box]) ** 2, len(batch))
        threshold = mean + np.sqrt(squares / np.maximum(count - 1, 1))
        high = pairs.iou >= threshold[pairs.box]
        wanted = pairs.take(high & _inside(tried.y, row) & _inside(tried.x, column))
        positives = wanted.take(winners(wanted.key, wanted.iou))
        reasons = explain(
            batch,
            batch.marked(positives.box),
            aspect_limit(np.maximum(threshold, EPSILON)),
            crowded_out=batch.marked(wanted.box),
            between_cells=batch.marked(pairs.box[high]) | (batch.concentric.max(1) >= threshold),
        )
        return assignment(batch, find_overlaps(batch), positives, reasons)


def _candidates(batch: Batch, first: int, per_cell: int, top_k: int) -> tuple[Ints, Floats, Floats]:
    """The base anchor, row and column of each box's `top_k` nearest anchors on one level.

    Each is (M, top_k) at most, with a row of -1 where the level runs out. Equally near anchors
    come by row, then column, then base anchor.
    """
    level = BasePairs(batch, np.arange(len(batch)), np.full(len(batch), first))
    cells = -(-top_k // per_cell)
    (rows, down), (columns, across) = _nearest(level.y, cells), _nearest(level.x, cells)
    # The i-th nearest row and j-th nearest column have i * j cells that are at least as near.
    ranks = np.outer(np.arange(rows.shape[1]) + 1, np.arange(columns.shape[1]) + 1)
    i, j = np.nonzero(ranks <= cells)
    row, column, distance = rows[:, i], columns[:, j], down[:, i] + across[:, j]
    # Complex numbers sort by their real part first, and far quicker than lexsort does.
    rank = np.empty(distance.shape, np.complex128)
    rank.real, rank.imag = distance, row * (column.max(initial=0) + 1) + column
    cell, base = np.divmod(np.arange(min(top_k, len(i) * per_cell)), per_cell)
    chosen = np.argsort(rank, 1)[:, cell] + len(i) * level.box[:, None]
    row = np.where(np.isfinite(distance), row, -1)
    return np.broadcast_to(first + base, chosen.shape), row.take(chosen), column.take(chosen)


def _nearest(side: BoxAxis, count: int) -> tuple[Floats, Floats]:
    """Each box's `count` nearest cells along one axis, in order, and their squared distances."""
    anchors = side.anchors
    count = min(count, int(anchors.last.max()) + 1)
    # EPSILON and the rounding in `edge` keep exact ties between cells from being broken.
    first = np.ceil(anchors.cell(side.center - EPSILON) - count / 2)
    cell = np.maximum(np.minimum(first, anchors.last + 1 - count), 0) + np.arange(count)[:, None]
    distance = np.where(cell <= anchors.last, anchors.axis.edge(cell, -side.center) ** 2, np.inf)
    order = np.argsort(distance.T, 1, kind="stable")
    return cell[:1].T + order, np.take_along_axis(distance.T, order, 1)


def _inside(side: BoxAxis, cell: Floats) -> Bools:
    center = side.anchors.axis.center(cell)
    inside: Bools = np.minimum(center - side.low, side.high - center) > _MARGIN
    return inside
