"""The stand-in for a matching that is not known: the cell centers inside each box."""

import numpy as np

from anchorcli.matching.batch import NO_PAIRS, Batch
from anchorcli.matching.lattices import EPSILON
from anchorcli.matching.rule import REASONS, Assignment, Outcomes, Rule
from anchorcli.matching.windows import BasePairs, Windows


class CentersRule(Rule):
    """A cell whose center is strictly inside the box counts once, as its first anchor."""

    known = False

    @property
    def covered_means(self) -> str:
        return "holds a cell's center"

    @property
    def goal(self) -> None:
        return None

    def assign(self, batch: Batch, *, listed: bool) -> Assignment:
        firsts, size = batch.lattices.level_starts, len(batch)
        tried = BasePairs(batch, np.repeat(np.arange(size), len(firsts)), np.tile(firsts, size))
        y, x = (a.anchors.between(a.low + EPSILON, a.high - EPSILON) for a in (tried.y, tried.x))
        windows = Windows(tried, *y, *x)
        usage = np.zeros((size, batch.lattices.bases), np.intp)
        usage[:, firsts] = windows.cells.reshape(size, -1)
        reasons = np.where(usage.any(1), -1, REASONS.index("between-cells"))
        pairs = windows.pairs() if listed else NO_PAIRS
        return Assignment(np.full(size, np.nan), np.full(size, -1), reasons, usage, pairs)

    def notes(self, outcomes: Outcomes) -> list[str]:
        return [
            "this detector's matching is not known or depends on predictions, so this counts "
            "the cell centers inside each box"
        ]
