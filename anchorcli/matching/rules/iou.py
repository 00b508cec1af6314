"""Matching by IoU thresholds, then by a low-quality rule for the boxes that fall short."""

import numpy as np
from msgspec.structs import replace

from anchorcli.base.arrays import Bools
from anchorcli.detector.matching_rules import IouMatching
from anchorcli.matching.batch import Batch
from anchorcli.matching.low_quality import forced_pairs
from anchorcli.matching.outcomes import Assignment, explain, iou_slant, marked
from anchorcli.matching.pairs import NO_PAIRS, joined, winners
from anchorcli.matching.search import search


def assign_by_iou(batch: Batch, rule: IouMatching, with_ignored: bool) -> Assignment:
    """Give each anchor to its best box. Ignored anchors are the dearer half, so optional."""
    found = search(batch, rule.negative if with_ignored else rule.positive)
    pairs, forced = found.pairs, forced_pairs(batch, rule, found)
    # A forced pair outranks any IoU.
    won = winners(
        np.concatenate([pairs.key, forced.key]),
        np.concatenate([pairs.iou, np.full(len(forced.key), 2.0)]),
    )[: len(pairs.key)]
    passes = pairs.iou >= rule.positive
    earned = pairs.take(won & passes)
    ignored = NO_PAIRS
    if with_ignored:
        above = np.greater if rule.negative_inclusive else np.greater_equal
        ignored = pairs.take(won & ~passes & above(pairs.iou, rule.negative))
    covered = marked(batch, earned.box) | marked(batch, forced.box[forced.iou >= rule.positive])
    reasons = explain(
        batch,
        covered,
        iou_slant(rule.positive),
        crowded_out=found.best_iou >= rule.positive,
        image_edge=_passes_at_the_edge(batch, rule, ~covered),
        between_cells=_passes_centered(batch, rule, ~covered),
    )
    return Assignment(found, joined(earned, forced), reasons, ignored)


def _passes_centered(batch: Batch, rule: IouMatching, asked: Bools) -> Bools:
    rows = np.flatnonzero(asked)
    return marked(batch, rows[(batch.concentric[rows] >= rule.positive).any(1)])


def _passes_at_the_edge(batch: Batch, rule: IouMatching, asked: Bools) -> Bools:
    rows = np.flatnonzero(asked)
    if rule.ignore_outside and len(rows):
        lenient = replace(batch.detector, matching=replace(rule, ignore_outside=None))
        best_iou = search(Batch(lenient, batch.scenes.subset(rows))).best_iou
        return marked(batch, rows[best_iou >= rule.positive])
    return np.zeros(len(batch), bool)
