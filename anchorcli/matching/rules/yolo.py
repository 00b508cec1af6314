"""YOLO's rules, which choose base anchors by shape alone and cells by the box's center."""

import numpy as np

from anchorcli.base.arrays import Bools, Floats
from anchorcli.detector.matching_rules import SideRatioMatching
from anchorcli.matching.batch import Batch
from anchorcli.matching.outcomes import Assignment, explain, iou_slant, marked
from anchorcli.matching.pairs import Pairs, joined, winners
from anchorcli.matching.search import search
from anchorcli.matching.windows import Side, Trials

BEST_BASE_IOU = 0.5
"""YOLOv3 assigns every box and has no threshold; from this concentric IoU we call it covered."""


def side_ratio(width: Floats, height: Floats, base_width: Floats, base_height: Floats) -> Floats:
    """The largest factor, 1 or more, between a box's side and a base anchor's. It broadcasts."""
    across, down = width / base_width, height / base_height
    ratio: Floats = np.maximum(np.maximum(across, down), 1 / np.minimum(across, down))
    return ratio


def assign_by_side_ratio(batch: Batch, rule: SideRatioMatching) -> Assignment:
    """YOLOv5: each base anchor of like sides, in the center's cell and its nearer neighbors."""
    ratios = side_ratio(batch.width[:, None], batch.height[:, None], *batch.sizes())
    trials = Trials(batch, *np.nonzero(ratios < rule.max_ratio))
    x, y = _position(trials.x), _position(trials.y)
    row, column = _cell(trials.y, y), _cell(trials.x, x)
    exists = (row >= 0) & (column >= 0)
    keys = [(trials.key(row, column), exists)]
    for shift in (-0.5, 0.5):
        keys.append((trials.key(row, _cell(trials.x, x + shift)), _leans(trials.x, x, shift)))
        keys.append((trials.key(_cell(trials.y, y + shift), column), _leans(trials.y, y, shift)))
    unmeasured = np.full(len(row), np.nan)
    positives = joined(
        *(Pairs(trials.box, trials.base, key, unmeasured).take(exists & on) for key, on in keys)
    )
    covered = marked(batch, positives.box)
    slant = rule.max_ratio**2 * (1 - 1e-12)
    reasons = explain(batch, covered, slant, between_cells=marked(batch, trials.box))
    return Assignment(search(batch), positives, reasons)


def assign_by_best_base(batch: Batch) -> Assignment:
    """YOLOv3: the most similar base anchor, in the center's cell. A later box overwrites."""
    boxes = np.arange(len(batch))
    trials = Trials(batch, boxes, batch.concentric.argmax(1))
    passes = batch.concentric[boxes, trials.base] >= BEST_BASE_IOU
    row, column = (_cell(side, _position(side)) for side in (trials.y, trials.x))
    exists = (row >= 0) & (column >= 0)
    wanted = trials.at(row, column).take(exists)
    positives = wanted.take(winners(wanted.key, wanted.box))
    reasons = explain(
        batch,
        marked(batch, positives.box) & passes,
        iou_slant(BEST_BASE_IOU),
        crowded_out=passes & exists,
        between_cells=passes,
    )
    return Assignment(search(batch), positives, reasons)


def _position(side: Side) -> Floats:
    """Each center in cells, where cell i runs from i to i + 1."""
    position: Floats = side.center / side.ruler.step + (0.5 - side.ruler.offset)
    return position


def _cell(side: Side, position: Floats) -> Floats:
    """The cell that holds `position`, or the nearest one; -1 on a level without cells."""
    return side.ruler.kept(np.floor(position))


def _leans(side: Side, position: Floats, shift: float) -> Bools:
    """Whether the center is in the half of its cell that faces `shift`, with a cell beyond."""
    distance = position if shift < 0 else side.ruler.last + 1 - position
    leans: Bools = (distance - np.floor(distance) < 0.5) & (distance > 1)
    return leans
