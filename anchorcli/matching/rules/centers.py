"""The candidate cells of each box, where the real assigner needs predictions or is not known."""

from dataclasses import dataclass

import numpy as np

from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.limits import EPSILON
from anchorcli.detector.matching_rules import CentersMatching
from anchorcli.matching.batch import NO_PAIRS, Batch
from anchorcli.matching.rule import REASONS, Assignment, Outcomes, Rule
from anchorcli.matching.windows import BasePairs, BoxAxis, Windows


@dataclass(frozen=True)
class CentersRule(Rule):
    """Each candidate cell counts once, as its first anchor. With no table, those inside the box."""

    table: CentersMatching | None
    strides: tuple[int, ...]
    known = False

    @property
    def is_guess(self) -> bool:
        return self.table is None

    @property
    def min_side(self) -> float:
        """The side, in pixels, to which a box grows before its cells are found."""
        side = self.table.min_side if self.table else None
        return sorted(self.strides)[:2][-1] if side == "second-stride" else side or 0

    @property
    def covered_means(self) -> str:
        return "holds a cell's center"

    @property
    def forced_means(self) -> str:
        """What gives candidates to a box that holds no center, or nothing if it gets none."""
        if self.table and self.table.radius:
            return f"cells within {self.table.radius:g} strides count too"
        if self.min_side:
            return f"training enlarges sides under {self._grows_under:g} px"
        return ""

    @property
    def _grows_under(self) -> float:
        return min(self.strides) if self.table and self.table.grow_under else self.min_side

    @property
    def tests_middles(self) -> bool:
        # SimOTA does so, although its models decode from the corner.
        return bool(self.table and self.table.radius)

    @property
    def goal(self) -> None:
        return None

    def assign(self, batch: Batch, *, listed: bool) -> Assignment:
        firsts, size = batch.lattices.level_starts, len(batch)
        tried = BasePairs(batch, np.repeat(np.arange(size), len(firsts)), np.tile(firsts, size))
        inside = Windows(tried, *self._inside(tried.y), *self._inside(tried.x))
        windows = inside
        if self.forced_means:
            windows = Windows(tried, *self._candidates(tried.y), *self._candidates(tried.x))
        usage = np.zeros((size, batch.lattices.bases), np.intp)
        usage[:, firsts] = windows.cells.reshape(size, -1)
        covered = batch.marked(tried.box[(inside.cells > 0) & (windows.cells > 0)])
        # A box of a cell's area that holds no center is thin, and lies between two rows of them.
        small = batch.area < min(self.strides) ** 2
        reasons = np.where(small, REASONS.index("too-small"), REASONS.index("between-cells"))
        reasons[covered] = -1
        pairs = windows.pairs() if listed else NO_PAIRS
        return Assignment(np.full(size, np.nan), np.full(size, -1), reasons, usage, pairs)

    def _inside(self, axis: BoxAxis) -> tuple[Floats, Ints]:
        """The first cell along one axis that is centered in the box, and their number."""
        return self._between(axis, axis.low, axis.high)

    def _candidates(self, axis: BoxAxis) -> tuple[Floats, Ints]:
        """The same for the candidate cells."""
        if self.table and self.table.radius:
            reach = self.table.radius * axis.anchors.step
            return self._between(axis, axis.center - reach, axis.center + reach)
        side = axis.high - axis.low
        growth = np.where(side < self._grows_under, self.min_side - side, 0).clip(0) / 2
        return self._between(axis, axis.low - growth, axis.high + growth)

    def _between(self, axis: BoxAxis, low: Floats, high: Floats) -> tuple[Floats, Ints]:
        cells = axis.anchors._replace(offset=0.5) if self.tests_middles else axis.anchors
        return cells.between(low + EPSILON, high - EPSILON)  # A center on an edge is outside.

    def notes(self, outcomes: Outcomes) -> list[str]:
        if self.table:
            return [
                "this detector chooses its positives by its predictions, so this counts candidates"
            ]
        return [
            "this detector's matching is not known, so this counts the cell centers in each box"
        ]
