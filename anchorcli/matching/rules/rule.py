"""What every matching rule provides."""

from abc import ABC, abstractmethod
from typing import Literal, NamedTuple

from anchorcli.detector.matching_rules import Matching
from anchorcli.matching.batch import Batch
from anchorcli.matching.outcomes import Assignment, Outcomes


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

    def unforced(self) -> Matching | None:
        """The table without its low-quality rule, if large anchors can flood it with positives."""
        return None

    def notes(self, outcomes: Outcomes) -> list[str]:
        """What a reader of these outcomes has to be told."""
        return []
