"""The `matching` table: which anchors training gives to which box."""

from typing import Literal, TypeAlias

from anchorcli.base.errors import InputError
from anchorcli.detector.schema import Fraction, Positive, Side, Table

LowQuality: TypeAlias = Literal[
    "none", "promote-ties", "claim-ties", "best-last-wins", "best-first-wins", "bipartite"
]


class IouMatching(Table, frozen=True, tag_field="kind", tag="iou"):
    """Positive from an IoU of `positive`, background under `negative`, ignored between."""

    positive: Fraction
    negative: Fraction
    negative_inclusive: bool = False
    ignore_outside: Literal["crossing", "center"] | None = None
    low_quality: LowQuality = "none"
    low_quality_min: Fraction = 0

    def check(self) -> None:
        """Refuse thresholds that contradict each other."""
        if self.positive == 0 or self.negative > self.positive:
            raise InputError(
                f"matching.positive is {self.positive:g} and matching.negative {self.negative:g}.",
                "Make positive above 0 and at least as high as negative.",
                key="matching.positive",
            )


class SideRatioMatching(Table, frozen=True, tag_field="kind", tag="side-ratio"):
    """YOLOv5: both sides within `max_ratio` of the anchor's, in the three nearest cells."""

    max_ratio: Positive


class BestBaseMatching(Table, frozen=True, tag_field="kind", tag="best-base"):
    """YOLOv3: the base anchor with the best concentric IoU, in the cell of the box's center."""


class AtssMatching(Table, frozen=True, tag_field="kind", tag="atss"):
    """ATSS: among each level's `top_k` nearest anchors, those above mean plus deviation."""

    top_k: Side


Matching: TypeAlias = IouMatching | SideRatioMatching | BestBaseMatching | AtssMatching
