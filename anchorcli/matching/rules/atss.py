"""ATSS: each box sets its own IoU threshold, from the anchors nearest to it on every level."""

import numpy as np

from anchorcli.base.arrays import Bools, Floats, Ints
from anchorcli.detector.matching_rules import AtssMatching
from anchorcli.matching.batch import Batch
from anchorcli.matching.outcomes import Assignment, explain, iou_slant, marked
from anchorcli.matching.pairs import winners
from anchorcli.matching.rulers import HAIR
from anchorcli.matching.search import search
from anchorcli.matching.windows import Side, Trials

_MARGIN = 0.01
"""Pixels by which an anchor's center has to be inside the box."""


def assign_by_atss(batch: Batch, rule: AtssMatching) -> Assignment:
    """Candidates from mean plus deviation up are positive, if centered inside the box."""
    lattices = batch.lattices
    batch.reserve(len(batch) * len(lattices.per_cell) * min(rule.top_k, lattices.total.max()))
    levels = [
        _candidates(batch, first, count, rule.top_k)
        for first, count in zip(lattices.level_starts, lattices.per_cell, strict=True)
    ]
    base, row, column = (np.hstack(parts) for parts in zip(*levels, strict=True))
    real = np.flatnonzero(row >= 0)
    trials = Trials(batch, real // max(row.shape[1], 1), base.take(real))
    row, column = row.take(real), column.take(real)
    pairs = trials.at(row, column)

    count = np.bincount(pairs.box, minlength=len(batch))
    mean = np.bincount(pairs.box, pairs.iou, len(batch)) / np.maximum(count, 1)
    squares = np.bincount(pairs.box, (pairs.iou - mean[pairs.box]) ** 2, len(batch))
    threshold = mean + np.sqrt(squares / np.maximum(count - 1, 1))
    high = pairs.iou >= threshold[pairs.box]
    wanted = pairs.take(high & _inside(trials.y, row) & _inside(trials.x, column))
    positives = wanted.take(winners(wanted.key, wanted.iou))
    reasons = explain(
        batch,
        marked(batch, positives.box),
        iou_slant(np.maximum(threshold, 1e-9)),
        crowded_out=marked(batch, wanted.box),
        between_cells=marked(batch, pairs.box[high]) | (batch.concentric.max(1) >= threshold),
    )
    return Assignment(search(batch), positives, reasons)


def _candidates(batch: Batch, first: int, per_cell: int, top_k: int) -> tuple[Ints, Floats, Floats]:
    """The base anchor, row and column of each box's `top_k` nearest anchors on one level.

    Each is (M, top_k) at most, with a row of -1 where the level runs out. Equally near anchors
    come by row, then column, then base anchor.
    """
    level = Trials(batch, np.arange(len(batch)), np.full(len(batch), first))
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


def _nearest(side: Side, count: int) -> tuple[Floats, Floats]:
    """Each box's `count` nearest cells along one axis, in order, and their squared distances."""
    ruler = side.ruler
    count = min(count, int(ruler.last.max()) + 1)
    # HAIR and the rounding in `edge` keep cells that are equally near on paper so in floats.
    first = np.ceil(ruler.cell(side.center - HAIR) - count / 2)
    cell = np.maximum(np.minimum(first, ruler.last + 1 - count), 0) + np.arange(count)[:, None]
    distance = np.where(cell <= ruler.last, ruler.axis.edge(cell, -side.center) ** 2, np.inf)
    order = np.argsort(distance.T, 1, kind="stable")
    return cell[:1].T + order, np.take_along_axis(distance.T, order, 1)


def _inside(side: Side, cell: Floats) -> Bools:
    center = side.ruler.axis.center(cell)
    inside: Bools = np.minimum(center - side.low, side.high - center) > _MARGIN
    return inside
