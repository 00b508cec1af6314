"""Matching by IoU thresholds, then by a low-quality rule for the boxes that fall short."""

from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from anchorcli.base.arrays import Bools, Floats, Ints
from anchorcli.base.text import counted
from anchorcli.detector.matching_rules import IouMatching
from anchorcli.matching.batch import NO_PAIRS, Batch, Pairs, joined, winners
from anchorcli.matching.rule import (
    Assignment,
    Measure,
    Outcomes,
    Rule,
    aspect_limit,
    assignment,
    explain,
)
from anchorcli.matching.windows import BasePairs, Overlaps, Windows, every_base, find_overlaps

# The numbers of this block only decide how quickly the pairs are found, and change no result.
# In an image with more boxes than these, the strong pairs are settled first, at falling IoU
# cutoffs. That leaves few boxes and anchors to compare among the many weak pairs.
_PROMOTION_CROWD = 300
_BIPARTITE_CROWD = 1500
_CUTOFFS = (0.5, 0.35, 0.25, 0.15, 0.1, 0.05, 0.02, 0.0)
# A search for pairs first goes down to this share of the last IoU, and later in larger steps.
_FIRST_STEP = 0.7
_LATER_STEPS = 3
_BLOCK = 4096

_LEAST_BIPARTITE_IOU = np.nextafter(1e-6, 1)
"""Caffe's `MatchBBox` pairs nothing at an IoU of 1e-6 or less."""


@dataclass(frozen=True)
class IouRule(Rule):
    """Each anchor goes to the box that it overlaps most."""

    table: IouMatching

    @property
    def default_ignored(self) -> bool:
        return self.table.negative == 0 and not self.table.negative_inclusive

    @property
    def covered_means(self) -> str:
        return f"keeps a positive with an IoU of {self.table.positive:g} or more"

    @property
    def goal(self) -> Measure:
        return Measure("best_iou", self.table.positive)

    def assign(self, batch: Batch, *, listed: bool) -> Assignment:
        rule = self.table
        # Finding the ignored anchors costs more than finding the positives, so callers can skip it.
        found = find_overlaps(batch, rule.negative if listed else rule.positive)
        pairs, forced = found.pairs, _forced_pairs(batch, rule, found)
        # A forced pair outranks any IoU.
        won = winners(
            np.concatenate([pairs.key, forced.key]),
            np.concatenate([pairs.iou, np.full(len(forced.key), 2.0)]),
        )[: len(pairs.key)]
        passes = pairs.iou >= rule.positive
        earned = pairs.take(won & passes)
        ignored = NO_PAIRS
        if listed:
            above = np.greater if rule.negative_inclusive else np.greater_equal
            ignored = pairs.take(won & ~passes & above(pairs.iou, rule.negative))
        covered = batch.marked(earned.box) | batch.marked(forced.box[forced.iou >= rule.positive])
        rest = np.flatnonzero(~covered)
        reasons = explain(
            batch,
            covered,
            aspect_limit(rule.positive),
            crowded_out=found.best_iou >= rule.positive,
            image_edge=self._passes_at_the_edge(batch, rest),
            between_cells=batch.marked(rest[(batch.concentric[rest] >= rule.positive).any(1)]),
        )
        return assignment(batch, found, joined(earned, forced), reasons, ignored)

    def unforced(self) -> IouMatching:
        return replace(self.table, low_quality="none")

    def notes(self, outcomes: Outcomes) -> list[str]:
        isolated = np.count_nonzero((outcomes.best_iou == 0) & (outcomes.best_anchor >= 0))
        if not (isolated and _ties_with_all(self.table)):
            return []
        return [
            f"this detector has no anchor that overlaps {counted(int(isolated), 'box')}. Such "
            "a box ties with every anchor, so all of its image's turn positive, as in the framework"
        ]

    def _passes_at_the_edge(self, batch: Batch, boxes: Ints) -> Bools:
        """(M,) which of `boxes` would pass if no anchor were discarded."""
        if self.table.discards and len(boxes):
            lenient = Batch(replace(batch.detector, matching=None), batch.inputs.subset(boxes))
            return batch.marked(boxes[find_overlaps(lenient).best_iou >= self.table.positive])
        return np.zeros(len(batch), bool)


def _forced_pairs(batch: Batch, rule: IouMatching, found: Overlaps) -> Pairs:
    """The pairs that the rule makes positive, at most one per anchor."""
    if rule.low_quality == "none":
        return NO_PAIRS
    if rule.low_quality == "bipartite":
        least = max(rule.low_quality_min, _LEAST_BIPARTITE_IOU)
        pair_off = _pair_by_cutoffs if batch.most_boxes > _BIPARTITE_CROWD else _pair_by_offers
        return pair_off(batch, found.best.take(found.best.iou >= least), least)
    wanted = found.best
    if _ties_with_all(rule):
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


def _ties_with_all(rule: IouMatching) -> bool:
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
    floor[best.box] = best.iou * _FIRST_STEP
    while len(free := np.flatnonzero(looking & ~batch.marked(held.box))):
        floor = np.maximum(floor, least)
        offers = _stronger(_windows(batch, free, floor[free]).pairs(), held)
        accepted = _greedy(offers, np.arange(len(batch)), np.full(len(batch), len(batch)))
        held = joined(accepted, held)
        held = held.take(winners(held.key, held.iou))
        refused = free[~batch.marked(accepted.box)[free]]
        looking[refused] = floor[refused] > least
        floor[refused] /= _LATER_STEPS
    return held


def _pair_by_cutoffs(batch: Batch, best: Pairs, least: float) -> Pairs:
    """The same pairs, for a crowd. Those above a cutoff are final, and leave the search."""
    held, cutoff, waiting = NO_PAIRS, 1.0, np.arange(len(batch))
    # Copies of one box want the same anchors, so only the first looks, on behalf of them all.
    next_copy = _next_copies(batch)
    best = best.take(~batch.marked(next_copy[next_copy < len(batch)])[best.box])
    firsts = np.flatnonzero(np.diff(batch.image, prepend=-1))
    anchors = every_base(batch, firsts).everywhere().pairs()
    while cutoff > least and len(best.box):
        cutoff = min(cutoff, best.iou.max())
        # Few anchors are left to the lowest cutoffs, so those fall faster.
        cutoff = max(cutoff * min(_FIRST_STEP, _LATER_STEPS * cutoff**0.5), least)
        boxes = best.box[best.iou >= cutoff]
        offers = _windows(batch, boxes, np.full(len(boxes), cutoff)).among(anchors)
        accepted = _greedy(offers, waiting, next_copy)
        held = joined(held, accepted)
        best = best.take(waiting[best.box] < len(batch))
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


def _next_copies(batch: Batch) -> Ints:
    """(M,) the next box with the same image and corners, or M if there is none."""
    values = np.column_stack([batch.inputs.boxes, batch.image])
    order = np.lexsort(values.T)
    same = (values[order[1:]] == values[order[:-1]]).all(1)
    following = np.full(len(batch), len(batch))
    following[order[:-1][same]] = order[1:][same]
    return following


def _greedy(offers: Pairs, waiting: Ints, next_copy: Ints) -> Pairs:
    """One-to-one pairs by descending IoU; on a tie, the lower anchor and then the earlier box.

    An offer to a box goes to its first copy without an anchor. `waiting`, (M,), holds that copy,
    or M once there is none, and is updated.
    """
    offers, none = offers.take(np.lexsort((offers.key, -offers.iou))), len(waiting)
    keys, anchor = np.unique(offers.key, return_inverse=True)
    tie = np.cumsum((np.diff(offers.key, prepend=-1) != 0) | (np.diff(offers.iou, prepend=-1) != 0))
    tie_ends = np.bincount(tie).cumsum()
    taken, paired = np.zeros(len(keys), bool), np.full(len(anchor), -1)
    is_taken, first_waiting = taken.data, waiting.data  # Memory views are quicker to index.
    for start in range(0, len(anchor), _BLOCK):
        rows = np.arange(start, min(start + _BLOCK, len(anchor)))
        # Most of the later offers have lost their box or anchor, and need not reach the loop.
        rows = rows[(waiting[offers.box[rows]] < none) & ~taken[anchor[rows]]]
        columns = rows.tolist(), offers.box[rows].tolist(), anchor[rows].tolist()
        for row, box, wanted in zip(*columns, strict=True):
            if (copy := first_waiting[box]) == none or is_taken[wanted]:
                continue
            if copy == box or copy == waiting[offers.box[row : tie_ends[tie[row]]]].min():
                paired[row], waiting[box], taken[wanted] = copy, next_copy[copy], True
    return offers._replace(box=paired).take(paired >= 0)
