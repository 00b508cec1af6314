"""The keys of the `matching` table. The rules that they select are in `matching/rules/`.

Only what it takes to load and judge a detector is here, since that must not import NumPy.
"""

from math import sqrt
from typing import Literal, NamedTuple, TypeAlias

from anchorcli.base.errors import InputError
from anchorcli.detector.schema import Fraction, Positive, Side, TomlTable

LowQuality: TypeAlias = Literal[
    "none", "promote-ties", "claim-ties", "best-last-wins", "best-first-wins", "bipartite"
]
EdgeRule: TypeAlias = Literal["crossing", "center"]


class Reach(NamedTuple):
    """How many times larger or smaller than an anchor its object can be, and the test in words."""

    factor: float
    test: str


class _Matching(TomlTable, frozen=True, tag_field="kind"):
    @property
    def discards(self) -> EdgeRule | None:
        """Which anchors at the image's edge are left out of matching."""
        return None

    def check(self) -> None:
        """Refuse keys that contradict each other."""

    def reach(self) -> Reach | None:
        """The limit on an object's size, if the rule has one."""
        return None


class IouMatching(_Matching, frozen=True, tag="iou"):
    """Positive from an IoU of `positive`, background under `negative`, and ignored between."""

    positive: Fraction
    negative: Fraction
    negative_inclusive: bool = False
    ignore_outside: EdgeRule | None = None
    low_quality: LowQuality = "none"
    low_quality_min: Fraction = 0

    @property
    def discards(self) -> EdgeRule | None:
        return self.ignore_outside

    def check(self) -> None:
        if self.positive == 0 or self.negative > self.positive:
            raise InputError(
                f"matching.positive is {self.positive:g} and matching.negative {self.negative:g}.",
                "Make positive above 0 and at least as high as negative.",
                key="matching.positive",
            )

    def reach(self) -> Reach | None:
        # A low-quality rule is meant to rescue what falls between the two thresholds.
        iou = self.positive if self.low_quality == "none" else self.negative
        return Reach(1 / sqrt(iou), f"reaches an IoU of {iou:g}") if iou else None


class SideRatioMatching(_Matching, frozen=True, tag="side-ratio"):
    """YOLOv5: both sides within `max_ratio` of the anchor's, in the three nearest cells."""

    max_ratio: Positive

    def reach(self) -> Reach:
        return Reach(self.max_ratio, f"comes within a factor of {self.max_ratio:g}")


class BestBaseMatching(_Matching, frozen=True, tag="best-base"):
    """YOLOv3: the base anchor with the best concentric IoU, in the cell of the box's center."""


class AtssMatching(_Matching, frozen=True, tag="atss"):
    """ATSS: among each level's `top_k` nearest anchors, those above mean plus deviation."""

    top_k: Side


class CentersMatching(_Matching, frozen=True, tag="centers"):
    """The candidate cells of an assigner that then chooses among them by its predictions.

    They are centered in the box, whose sides first grow to `min_side` pixels (Ultralytics), or
    within `radius` strides of the box's center (YOLOX). With `grow_under`, only the sides
    under the first stride grow.
    """

    min_side: Positive | Literal["second-stride"] | None = None
    grow_under: Literal["first-stride"] | None = None
    radius: Positive | None = None

    def check(self) -> None:
        if self.min_side and self.radius:
            raise InputError(
                "matching.radius ignores a box's size, so matching.min_side has no effect.",
                "Remove one of the two.",
                key="matching.min_side",
            )


ULTRALYTICS_RULES = {
    (0, 0, 0): CentersMatching(),
    (8, 4, 0): CentersMatching(min_side="second-stride", grow_under="first-stride"),
    (8, 4, 128): CentersMatching(min_side="second-stride"),
}
"""The candidates of Ultralytics' `select_candidates_in_gts`, by the first release with each."""

Matching: TypeAlias = (
    IouMatching | SideRatioMatching | BestBaseMatching | AtssMatching | CentersMatching
)
