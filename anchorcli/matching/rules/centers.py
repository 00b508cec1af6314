"""The candidate cells of each box, where the real assigner needs predictions or is not known."""

from dataclasses import dataclass

import numpy as np

from anchorcli.base.arrays import Floats, Ints
from anchorcli.detector.matching_rules import CentersMatching
from anchorcli.matching.batch import NO_PAIRS, Batch
from anchorcli.matching.lattices import EPSILON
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
        if self.table and self.table.radius:
            return f"is within {self.table.radius:g} strides of a cell's center"
        if self.min_side:
            return f"holds a cell's center once its sides are grown to {self.min_side:g} px"
        return "holds a cell's center"

    @property
    def goal(self) -> None:
        return None

    def assign(self, batch: Batch, *, listed: bool) -> Assignment:
        firsts, size = batch.lattices.level_starts, len(batch)
        tried = BasePairs(batch, np.repeat(np.arange(size), len(firsts)), np.tile(firsts, size))
        windows = Windows(tried, *self._cells(tried.y), *self._cells(tried.x))
        usage = np.zeros((size, batch.lattices.bases), np.intp)
        usage[:, firsts] = windows.cells.reshape(size, -1)
        reasons = np.where(usage.any(1), -1, REASONS.index("between-cells"))
        pairs = windows.pairs() if listed else NO_PAIRS
        return Assignment(np.full(size, np.nan), np.full(size, -1), reasons, usage, pairs)

    def _cells(self, axis: BoxAxis) -> tuple[Floats, Ints]:
        """The first candidate cell along one axis, and their number."""
        if self.table and self.table.radius:
            # YOLOX measures from a cell's middle, although it decodes from the cell's corner.
            reach = self.table.radius * axis.anchors.step - EPSILON
            return axis.anchors._replace(offset=0.5).between(
                axis.center - reach, axis.center + reach
            )
        side = axis.high - axis.low
        limit = min(self.strides) if self.table and self.table.grow_under else self.min_side
        grown = np.where(side < limit, self.min_side - side, 0).clip(0) / 2 - EPSILON
        return axis.anchors.between(axis.low - grown, axis.high + grown)

    def notes(self, outcomes: Outcomes) -> list[str]:
        if self.table:
            return [
                "this detector chooses its positives by its predictions, so this counts candidates"
            ]
        return [
            "this detector's matching is not known, so this counts the cell centers in each box"
        ]
