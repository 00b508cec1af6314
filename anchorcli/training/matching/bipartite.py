"""Caffe SSD's first step: boxes and anchors pair off one to one, by descending IoU.

Greedy pairing is the one matching in which no box and anchor would both rather have each other,
so the order of the offers is free. Each box asks for its best anchor, and only a box that is
turned down, or later displaced, looks further.
"""

import numpy as np

from anchorcli.training.matching.batch import Batch
from anchorcli.training.matching.outcomes import marked
from anchorcli.training.matching.pairs import Pairs, joined, winners
from anchorcli.training.matching.windows import Trials

_LEAST_IOU = np.nextafter(1e-6, 1)
_AT_ONCE = 512


def pair_off(batch: Batch, best: Pairs, least: float) -> Pairs:
    """The greedy pairs with an IoU of `least` or more, given each box's `best` anchor."""
    least = max(least, _LEAST_IOU)
    best = best.take(best.iou >= least)
    held = best.take(winners(best.key, best.iou))
    looking = marked(batch, best.box)
    floor = np.zeros(len(batch))
    floor[best.box] = best.iou * 0.7
    while len(free := np.flatnonzero(looking & ~marked(batch, held.box))):
        # The strongest go first, a few at a time, so that the rest find most anchors decided.
        free = np.sort(free[np.argsort(-floor[free], kind="stable")[:_AT_ONCE]])
        floor = np.maximum(floor, least)
        row, base = batch.reachable(floor[free, None], free)
        offers = Trials(batch, free[row], base).windows(floor[free[row]]).pairs()
        accepted = _greedy(_stronger(offers, held))
        held = joined(held.take(~np.isin(held.key, accepted.key)), accepted)
        refused = free[~marked(batch, accepted.box)[free]]
        looking[refused] = floor[refused] > least
        floor[refused] /= 3
    return held


def _stronger(offers: Pairs, held: Pairs) -> Pairs:
    """The offers for anchors that are free, or that are held by a weaker pair."""
    order = np.argsort(held.key)
    at = order[np.searchsorted(held.key[order], offers.key).clip(max=len(order) - 1)]
    iou = np.where(held.key[at] == offers.key, held.iou[at], 0)
    return offers.take((offers.iou > iou) | ((offers.iou == iou) & (offers.box < held.box[at])))


def _greedy(offers: Pairs) -> Pairs:
    """One-to-one pairs by descending IoU; on a tie, the lower anchor and then the lower box."""
    order = np.lexsort((offers.key, -offers.iou))
    boxes: set[int] = set()
    keys: set[int] = set()
    chosen = []
    for at, (box, key) in enumerate(
        zip(offers.box[order].tolist(), offers.key[order].tolist(), strict=True)
    ):
        if box not in boxes and key not in keys:
            boxes.add(box)
            keys.add(key)
            chosen.append(at)
    return offers.take(order[chosen])
