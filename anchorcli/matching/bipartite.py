"""Caffe SSD's first step: boxes and anchors pair off one to one, by descending IoU."""

import numpy as np

from anchorcli.base.arrays import Floats, Ints
from anchorcli.matching.batch import Batch
from anchorcli.matching.outcomes import marked
from anchorcli.matching.pairs import NO_PAIRS, Pairs, joined, winners
from anchorcli.matching.search import every_base
from anchorcli.matching.windows import Trials, Windows

_LEAST_IOU = np.nextafter(1e-6, 1)
_CROWD = 1500
"""Boxes in an image from which they displace each other in long chains."""

_BLOCK = 4096


def pair_off(batch: Batch, best: Pairs, least: float) -> Pairs:
    """The greedy pairs with an IoU of `least` or more, given each box's `best` anchor."""
    least = max(least, _LEAST_IOU)
    pair = _by_falling_bar if batch.fullest > _CROWD else _by_asking
    return pair(batch, best.take(best.iou >= least), least)


def _by_asking(batch: Batch, best: Pairs, least: float) -> Pairs:
    """Each box asks for its best anchor, and looks further only if refused or displaced.

    Greedy pairing is the one matching in which no box and anchor would both rather have each
    other, so the order of the offers is free.
    """
    held = best.take(winners(best.key, best.iou))
    looking = marked(batch, best.box)
    floor = np.zeros(len(batch))
    floor[best.box] = best.iou * 0.7
    while len(free := np.flatnonzero(looking & ~marked(batch, held.box))):
        floor = np.maximum(floor, least)
        accepted = _greedy(batch, _stronger(_windows(batch, free, floor[free]).pairs(), held))
        held = joined(accepted, held)
        held = held.take(winners(held.key, held.iou))
        refused = free[~marked(batch, accepted.box)[free]]
        looking[refused] = floor[refused] > least
        floor[refused] /= 3
    return held


def _by_falling_bar(batch: Batch, best: Pairs, least: float) -> Pairs:
    """The pairs above a bar are final, so each lower bar has fewer boxes and anchors to try."""
    held, bar = NO_PAIRS, 1.0
    firsts = np.flatnonzero(np.diff(batch.image, prepend=-1))
    anchors = every_base(batch, firsts).everywhere().pairs()
    while bar > least and len(best.box):
        bar = min(bar, best.iou.max())
        # Few anchors are left to the lowest bars, so those fall faster.
        bar = max(bar * min(0.7, 3 * bar**0.5), least)
        boxes = best.box[best.iou >= bar]
        accepted = _greedy(batch, _windows(batch, boxes, np.full(len(boxes), bar)).among(anchors))
        held = joined(held, accepted)
        best = best.take(~marked(batch, accepted.box)[best.box])
        anchors = anchors.take(~np.isin(anchors.key, accepted.key))
    return held


def _windows(batch: Batch, boxes: Ints, floor: Floats) -> Windows:
    row, base = batch.reachable(floor[:, None], boxes)
    return Trials(batch, boxes[row], base).windows(floor[row])


def _stronger(offers: Pairs, held: Pairs) -> Pairs:
    """The offers for anchors that are free, or that are held by a weaker pair."""
    order = np.argsort(held.key)
    at = order[np.searchsorted(held.key[order], offers.key).clip(max=len(order) - 1)]
    iou = np.where(held.key[at] == offers.key, held.iou[at], 0)
    return offers.take((offers.iou > iou) | ((offers.iou == iou) & (offers.box < held.box[at])))


def _greedy(batch: Batch, offers: Pairs) -> Pairs:
    """One-to-one pairs by descending IoU; on a tie, the lower anchor and then the earlier offer."""
    order = np.lexsort((offers.key, -offers.iou))
    keys, anchor = np.unique(offers.key, return_inverse=True)
    paired, taken, chosen = bytearray(len(batch)), bytearray(len(keys)), []
    for start in range(0, len(order), _BLOCK):
        rows = order[start : start + _BLOCK]
        # Most of the later offers have lost their box or anchor, and need not reach the loop.
        lost = np.frombuffer(paired, bool)[offers.box[rows]]
        rows = rows[~(lost | np.frombuffer(taken, bool)[anchor[rows]])]
        columns = rows.tolist(), offers.box[rows].tolist(), anchor[rows].tolist()
        for row, box, wanted in zip(*columns, strict=True):
            if not (paired[box] or taken[wanted]):
                paired[box] = taken[wanted] = True
                chosen.append(row)
    return offers.take(np.array(chosen, np.intp))
