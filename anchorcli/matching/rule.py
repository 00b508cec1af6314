"""What every matching rule provides, and what it finds: each box's status and reason."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from anchorcli.base.arithmetic import Numbers
from anchorcli.base.arrays import Bools, Floats, Ints
from anchorcli.base.results import Result
from anchorcli.base.text import counted
from anchorcli.detector.matching_rules import Matching
from anchorcli.detector.model import Detector
from anchorcli.matching.batch import NO_PAIRS, Batch, Pairs
from anchorcli.matching.inputs import DROPS
from anchorcli.matching.windows import Overlaps

STATUSES = ("covered", "forced", "unmatched")
REASONS = (
    "crowded-out",
    "image-edge",
    "between-cells",
    "aspect",
    "too-small",
    "too-large",
    "between-sizes",
    *DROPS,
)


@dataclass(frozen=True, eq=False)
class Outcomes(Result):
    """What matching gave each of M boxes. Every array is (M,)."""

    known: bool
    """False if the positives depend on predictions, or the detector's matching is not known.
    `positives` then counts candidate cells, and `best_iou` is NaN."""
    best_iou: Floats
    """The highest IoU with an anchor that the detector does not discard."""
    best_anchor: Ints
    """The first anchor with that IoU, or -1 if there are no anchors."""
    positives: Ints
    reason_code: Ints
    """An index into `REASONS`, or -1 for a box that is covered."""
    has_statuses: bool = field(default=True, kw_only=True)
    """False if the matching is not known. A box is then `covered` if it holds a cell's center."""

    def summary(self) -> str:
        boxes, positives = counted(len(self.covered), "box"), int(self.positives.sum())
        return f"{self.covered.sum():,} of {boxes} covered, {counted(positives, 'positive')}"

    def take(self, rows: Ints | Bools) -> "Outcomes":
        """The outcomes of the boxes at `rows`."""
        columns = self.best_iou[rows], self.best_anchor[rows], self.positives[rows]
        return Outcomes(
            self.known, *columns, self.reason_code[rows], has_statuses=self.has_statuses
        )

    def dropping(self, dropped: Ints) -> Self:
        """These outcomes, but no positive for a box that has an index into `DROPS` in `dropped`."""
        reason = np.where(dropped < 0, self.reason_code, REASONS.index(DROPS[0]) + dropped)
        return replace(self, positives=self.positives * (dropped < 0), reason_code=reason)

    @property
    def covered(self) -> Bools:
        """Whether the box keeps a positive that passes the detector's test."""
        return self.reason_code < 0

    @property
    def status_code(self) -> Ints:
        """An index into `STATUSES`."""
        return np.where(self.covered, 0, np.where(self.positives > 0, 1, 2))

    @property
    def status(self) -> NDArray[Any]:
        """`covered`, `forced` or `unmatched`."""
        return np.array(STATUSES, object)[self.status_code]

    @property
    def reason(self) -> NDArray[Any]:
        """One of `REASONS`, or None for a box that is covered."""
        return np.array([*REASONS, None], object)[self.reason_code]


class Assignment(NamedTuple):
    """What a rule made of a batch with M boxes and K base anchors."""

    best_iou: Floats
    best_anchor: Ints
    reason_code: Ints
    usage: Ints
    """(M, K) each box's positives on each base anchor."""
    positives: Pairs
    ignored: Pairs = NO_PAIRS


class Measure(NamedTuple):
    """What a rule compares a box and an anchor by, and its threshold: 0 if it has no fixed one."""

    measure: Literal["best_iou", "concentric_iou", "fitness"]
    threshold: float = 0


class Rule(ABC):
    """One kind of matching. A subclass has to define the abstract members."""

    known = True
    """False if the rule only finds candidates, because the real one needs predictions."""
    shares_anchors = False
    """Whether one anchor can be positive for several boxes."""

    @property
    @abstractmethod
    def covered_means(self) -> str:
        """The rule's test, as the end of the sentence "A covered box ..."."""

    @property
    @abstractmethod
    def goal(self) -> Measure | None:
        """What `fit` raises, or None if better anchors would not help."""

    @abstractmethod
    def assign(self, batch: Batch, *, listed: bool) -> Assignment:
        """Match a batch. Unless `listed` is set, the pairs may be counted and left out."""

    @property
    def default_ignored(self) -> bool:
        """Whether an anchor that overlaps no box is ignored instead of being background."""
        return False

    @property
    def is_guess(self) -> bool:
        """Whether the detector has no rule of its own, so that this one only stands in."""
        return False

    @property
    def tests_middles(self) -> bool:
        """Whether a cell is tested by its middle, wherever in it the anchors sit."""
        return False

    def unforced(self) -> Matching | None:
        """The table without its low-quality rule, if large anchors can flood it with positives."""
        return None

    def notes(self, outcomes: Outcomes) -> list[str]:
        """What a reader of these outcomes has to be told."""
        return []


def assignment(
    batch: Batch, found: Overlaps, positives: Pairs, reason_code: Ints, ignored: Pairs = NO_PAIRS
) -> Assignment:
    """Count a rule's `positives` by box and by base anchor."""
    bases = batch.lattices.bases
    usage = np.bincount(positives.box * bases + positives.base, minlength=len(batch) * bases)
    best_anchor = np.full(len(batch), -1)
    best_anchor[found.best.box] = found.best.key - batch.origin[found.best.box]
    usage = usage.reshape(-1, bases)
    return Assignment(found.best_iou, best_anchor, reason_code, usage, positives, ignored)


def explain(
    batch: Batch,
    covered: Bools,
    max_aspect: Numbers,
    *,
    crowded_out: Numbers = False,
    image_edge: Numbers = False,
    between_cells: Numbers = False,
) -> Ints:
    """(M,) reason codes: the first of the given causes that holds, or else one from the shapes.

    `max_aspect` is the largest factor between a box's aspect ratio and a base anchor's that
    still passes the detector's test when their areas are equal, which is the best scale. It and
    the causes are (M,), or one value for all.
    """
    rows = np.flatnonzero(~covered)
    width, height = batch.sizes(rows)
    # Rounding to pixels changes a small anchor's ratio by several percent, and must not decide.
    factor = (batch.width / batch.height)[rows, None] * (
        height / width * _rounding_skew(batch.detector)
    )
    limit = np.broadcast_to(max_aspect, len(batch))[rows, None]
    suits = (factor <= limit) & (factor * limit >= 1)
    larger = width * height > batch.area[rows, None]
    shrunk, grown = (suits & larger).any(1), (suits & ~larger).any(1)
    causes = (crowded_out, image_edge, between_cells)
    holds = [np.broadcast_to(cause, len(batch))[rows] for cause in causes]
    # A box among the anchors' sizes is not too small or too large: it lacks its shape there.
    too_small, too_large, between = shrunk & larger.all(1), grown & ~larger.any(1), shrunk & grown
    holds += [~(too_small | too_large | between), too_small, too_large, between]
    codes = np.full(len(batch), -1, np.int8)
    codes[rows] = np.argmax(holds, 0)
    return codes


def _rounding_skew(detector: Detector) -> Numbers:
    """(K,) each base anchor's w/h over what it would be without the framework's rounding."""
    if (smooth := detector.recipe.without_rounding()) == detector.recipe:
        return 1
    levels = detector.base_anchors, smooth.base_anchors(len(detector.per_cell))
    actual, exact = (
        np.array([a.width / a.height for level in each for a in level]) for each in levels
    )
    return actual / exact


def aspect_limit(iou: Numbers) -> Numbers:
    """The factor between two aspect ratios at which boxes of one area and center have `iou`."""
    # A ratio exactly at the limit passes, as an IoU exactly at the threshold does.
    return ((1 / iou + 1) / 2) ** 2 * (1 + 1e-12)
