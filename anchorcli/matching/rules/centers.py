"""The stand-in for a matching that is not known: the cell centers inside each box."""

import numpy as np

from anchorcli.matching.batch import Batch
from anchorcli.matching.lattices import EPSILON
from anchorcli.matching.outcomes import REASONS, Assignment, Outcomes
from anchorcli.matching.pairs import NO_PAIRS
from anchorcli.matching.rules.rule import Rule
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
        counts = usage.sum(1)
        reasons = np.where(counts > 0, -1, REASONS.index("between-cells")).astype(np.int8)
        outcomes = Outcomes(False, np.full(size, np.nan), np.full(size, -1), counts, reasons)
        return Assignment(outcomes, usage, windows.pairs() if listed else NO_PAIRS, NO_PAIRS)

    def notes(self, outcomes: Outcomes) -> list[str]:
        return [
            "this detector's matching is not known or depends on predictions, so this counts "
            "the cell centers inside each box"
        ]
