"""The low-quality rules of IoU matching, which make anchors positive below the threshold."""

import numpy as np

from anchorcli.base.arrays import Floats, Ints
from anchorcli.detector.matching_rules import IouMatching
from anchorcli.matching.batch import Batch
from anchorcli.matching.pairs import NO_PAIRS, Pairs, joined, winners
from anchorcli.matching.windows import BasePairs, Overlaps, Windows, every_base

# In an image with more boxes than these, the strong pairs are settled first, at falling IoU
# cutoffs. That leaves few boxes and anchors to compare among the many weak pairs.
_PROMOTION_CROWD = 300
_BIPARTITE_CROWD = 1500
_CUTOFFS = (0.5, 0.35, 0.25, 0.15, 0.1, 0.05, 0.02, 0.0)

_LEAST_BIPARTITE_IOU = np.nextafter(1e-6, 1)
_BLOCK = 4096


def forced_pairs(batch: Batch, rule: IouMatching, found: Overlaps) -> Pairs:
    """The pairs that the rule makes positive, at most one per anchor."""
    if rule.low_quality == "none":
        return NO_PAIRS
    if rule.low_quality == "bipartite":
        least = max(rule.low_quality_min, _LEAST_BIPARTITE_IOU)
        pair_off = _pair_by_cutoffs if batch.most_boxes > _BIPARTITE_CROWD else _pair_by_offers
        return pair_off(batch, found.best.take(found.best.iou >= least), least)
    wanted = found.best
    if ties_with_all(rule):
        # Of the boxes in an image that touch no anchor, the last overwrites the others.
        isolated = np.flatnonzero(found.best_iou == 0)
        isolated = isolated[winners(batch.image[isolated], isolated)]
        wanted = joined(found.ties, every_base(batch, isolated).everywhere().pairs())
    elif rule.low_quality.endswith("-ties"):
        wanted = found.ties
    wanted = wanted.take(wanted.iou >= rule.low_quality_min)
    if rule.low_quality == "promote-ties":
        weak = wanted.take(wanted.iou < rule.positive)
        return _to_best_boxes(batch, weak.take(winners(weak.key, weak.iou)))
    turn = -wanted.box if rule.low_quality == "best-first-wins" else wanted.box
    return wanted.take(winners(wanted.key, turn))


def ties_with_all(rule: IouMatching) -> bool:
    """Whether a box that overlaps no anchor turns every anchor of its image positive."""
    return rule.low_quality.endswith("-ties") and not rule.low_quality_min


def _to_best_boxes(batch: Batch, promoted: Pairs) -> Pairs:
    """Each of the `promoted` anchors, which are distinct, with the box that it overlaps most."""
    # An anchor that touches no box goes to its image's first, as an argmax of zeros does.
    first = np.searchsorted(batch.image, batch.image[promoted.box])
    promoted = promoted._replace(box=np.where(promoted.iou > 0, promoted.box, first))
    settled = []
    for cutoff in _CUTOFFS if batch.most_boxes > _PROMOTION_CROWD else _CUTOFFS[-1:]:
        if len(promoted.key):
            claims = joined(_competing(batch, promoted, cutoff), promoted)
            claims = claims.take(winners(claims.key, claims.iou))
            settled.append(claims.take(claims.iou >= cutoff))
            promoted = claims.take(claims.iou < cutoff)
    return joined(*settled)


def _competing(batch: Batch, promoted: Pairs, cutoff: float) -> Pairs:
    """The pairs, from an IoU of `cutoff` up, that could be a promoted anchor's best."""
    floors = np.full((len(batch.totals), batch.lattices.bases), np.inf)
    plane = batch.plane(promoted.box, promoted.base)
    np.minimum.at(floors.ravel(), plane, np.maximum(promoted.iou, cutoff))
    box, base = batch.reachable(floors[batch.image])
    return BasePairs(batch, box, base).windows(floors[batch.image[box], base]).among(promoted)


def _pair_by_offers(batch: Batch, best: Pairs, least: float) -> Pairs:
    """Caffe's greedy pairs: a box asks for its `best` anchor, and for others only if it loses.

    Greedy pairing is the one matching in which no box and anchor would both rather have each
    other, so the order of the offers does not matter.
    """
    held = best.take(winners(best.key, best.iou))
    looking = batch.marked(best.box)
    floor = np.zeros(len(batch))
    floor[best.box] = best.iou * 0.7
    while len(free := np.flatnonzero(looking & ~batch.marked(held.box))):
        floor = np.maximum(floor, least)
        accepted = _greedy(batch, _stronger(_windows(batch, free, floor[free]).pairs(), held))
        held = joined(accepted, held)
        held = held.take(winners(held.key, held.iou))
        refused = free[~batch.marked(accepted.box)[free]]
        looking[refused] = floor[refused] > least
        floor[refused] /= 3
    return held


def _pair_by_cutoffs(batch: Batch, best: Pairs, least: float) -> Pairs:
    """The same pairs, for a crowd. Those above a cutoff are final, and leave the find_overlaps."""
    held, cutoff = NO_PAIRS, 1.0
    firsts = np.flatnonzero(np.diff(batch.image, prepend=-1))
    anchors = every_base(batch, firsts).everywhere().pairs()
    while cutoff > least and len(best.box):
        cutoff = min(cutoff, best.iou.max())
        # Few anchors are left to the lowest cutoffs, so those fall faster.
        cutoff = max(cutoff * min(0.7, 3 * cutoff**0.5), least)
        boxes = best.box[best.iou >= cutoff]
        accepted = _greedy(
            batch, _windows(batch, boxes, np.full(len(boxes), cutoff)).among(anchors)
        )
        held = joined(held, accepted)
        best = best.take(~batch.marked(accepted.box)[best.box])
        anchors = anchors.take(~np.isin(anchors.key, accepted.key))
    return held


def _windows(batch: Batch, boxes: Ints, floor: Floats) -> Windows:
    row, base = batch.reachable(floor[:, None], boxes)
    return BasePairs(batch, boxes[row], base).windows(floor[row])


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
