"""Counting what became of boxes: in all, and by their size or class."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from anchorcli.base.arrays import Ints
from anchorcli.base.boxes import box_area
from anchorcli.base.results import Result
from anchorcli.base.text import counted
from anchorcli.datasets.dataset import Dataset
from anchorcli.matching import REASONS
from anchorcli.matching.inputs import DROPS
from anchorcli.matching.rule import Outcomes

SIZE_EDGES = (8, 16, 32, 64, 128, 256)
"""Where `by_size` divides the square root of a box's area, in the image's own pixels."""

SIZE_NAMES = (
    f"under {SIZE_EDGES[0]}",
    *(f"{low}-{high}" for low, high in pairwise(SIZE_EDGES)),
    f"{SIZE_EDGES[-1]}+",
)


@dataclass(frozen=True, eq=False)
class Counts(Result):
    """What became of some boxes."""

    evaluated: int
    covered: int
    forced: int
    unmatched: int
    positives: int
    mean_best_iou: float
    reasons: dict[str, int]
    """How many of the boxes that are not covered have each reason. A reason for dropping a box
    is listed only if it occurs."""

    @property
    def share(self) -> float:
        """The share of the boxes that are covered."""
        return self.covered / max(self.evaluated, 1)

    @property
    def with_center(self) -> int:
        """Under a rule that counts candidate cells, the boxes that have one."""
        return self.covered + self.forced

    @property
    def dropped(self) -> dict[str, int]:
        """How many of the unmatched boxes never reach the matcher, for each reason."""
        return {name: self.reasons.get(name, 0) for name in DROPS}

    def summary(self) -> str:
        return f"{self.covered:,} of {counted(self.evaluated, 'box')} covered"


class Groups(NamedTuple):
    """A division of M boxes. `group`, (M,), is each box's place in `names`."""

    names: Sequence[str]
    group: Ints

    def take(self, rows: Ints) -> "Groups":
        """The groups of the boxes at `rows`."""
        return Groups(self.names, self.group[rows])


def size_groups(dataset: Dataset) -> Groups:
    """By size in the image's own pixels, so that a box is in one group for every detector."""
    return Groups(SIZE_NAMES, np.digitize(np.sqrt(box_area(dataset.boxes)), SIZE_EDGES))


def class_groups(dataset: Dataset) -> Groups:
    """By class name. Two classes with one name are one class to the reader of a report."""
    names, place = np.unique(np.array(dataset.classes, object), return_inverse=True)
    return Groups(names.tolist(), place[dataset.label])


def count_groups(found: Outcomes, groups: Groups) -> dict[str, Counts]:
    """The counts of each group that has boxes."""
    group, size, kinds = groups.group.astype(np.intp), len(groups.names), len(REASONS) + 1
    # One table holds the statuses too: it counts the boxes by reason, and by having positives.
    cell = (group * kinds + (found.reason_code + 1)) * 2 + (found.positives > 0)
    table = np.bincount(cell, minlength=size * kinds * 2).reshape(size, kinds, 2)
    reasons, (unmatched, forced) = table.sum(2), table[:, 1:].sum(1).T
    positives, iou = (np.bincount(group, v, size) for v in (found.positives, found.best_iou))
    return {
        groups.names[k]: Counts(
            evaluated=int(reasons[k].sum()),
            covered=int(reasons[k, 0]),
            forced=int(forced[k]),
            unmatched=int(unmatched[k]),
            positives=int(positives[k]),
            mean_best_iou=float(iou[k] / reasons[k].sum()),
            reasons=_by_name(reasons[k, 1:].tolist()),
        )
        for k in np.flatnonzero(reasons.any(1)).tolist()
    }


def count_all(found: Outcomes) -> Counts:
    """The counts of all the boxes, even if there are none."""
    nothing = Counts(0, 0, 0, 0, 0, float("nan"), _by_name([0] * len(REASONS)))
    return count_groups(found, Groups([""], np.zeros_like(found.reason_code))).get("", nothing)


def _by_name(counts: list[int]) -> dict[str, int]:
    return {name: n for name, n in zip(REASONS, counts, strict=True) if n or name not in DROPS}
