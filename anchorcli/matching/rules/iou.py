"""Matching by IoU thresholds, then by a low-quality rule for the boxes that fall short."""

from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from anchorcli.base.arrays import Bools, Ints
from anchorcli.base.text import counted
from anchorcli.detector.matching_rules import IouMatching
from anchorcli.matching.batch import Batch
from anchorcli.matching.low_quality import forced_pairs, ties_with_all
from anchorcli.matching.outcomes import Assignment, Outcomes, aspect_limit, assignment, explain
from anchorcli.matching.pairs import NO_PAIRS, joined, winners
from anchorcli.matching.rules.rule import Measure, Rule
from anchorcli.matching.windows import find_overlaps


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
        pairs, forced = found.pairs, forced_pairs(batch, rule, found)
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
        if not (isolated and ties_with_all(self.table)):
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
