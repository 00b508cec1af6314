"""Statuses and reasons, in words for a reader who has not seen the manual."""

import math

from anchorcli.detector.model import Detector
from anchorcli.matching import rule_of
from anchorcli.matching.inputs import DROPS

_CAUSES = {
    "crowded-out": "a neighbor takes the anchor that fits",
    "image-edge": "the anchor that fits crosses the edge, so it is discarded",
    "between-cells": "an anchor would fit, but the grid has none close enough",
    "aspect": "no anchor has the box's shape",
    "too-small": "the box is smaller than every anchor",
    "too-large": "the box is larger than every anchor",
    "between-sizes": "the box falls between two anchor sizes",
    "cropped-out": "the box is far larger than a tile",
    "under-min-side": "the training loader drops the box as too small",
    "over-max-boxes": "the training loader drops the boxes past its cap",
}
WHAT_HELPS = {
    "crowded-out": "A neighbor took its anchor. Add a finer level.",
    "image-edge": "Edge anchors are discarded. Use smaller sizes.",
    "between-cells": "Cells are too far apart. Add a finer level.",
    "aspect": "No anchor has its shape. Add aspect ratios.",
    "too-small": "Use smaller sizes, a larger input or tiles.",
    "too-large": "Use larger sizes or a smaller input.",
    "between-sizes": "It falls between two sizes. Add scales.",
    "cropped-out": "It is far larger than a tile. Use larger tiles.",
    "under-min-side": "The loader drops it. Use a larger input or tiles.",
    "over-max-boxes": "The loader drops it. Raise the cap, or use tiles.",
}


def cause(detector: Detector, reason: str) -> str:
    """A reason as a clause."""
    if rule_of(detector).known or reason in DROPS:
        return _CAUSES[reason]
    return "no cell's center lies close enough to the box"


def terms(detector: Detector) -> list[str]:
    """Sentences that say what the statuses mean under the detector's rule."""
    rule = rule_of(detector)
    if not rule.known:
        return [f"A box has a cell if it {rule.covered_means}."]
    return [
        f"A covered box {rule.covered_means}.",
        "A forced box has only worse positives, and an unmatched box has none.",
    ]


def glossary(detector: Detector) -> str:
    """What the words of a report mean under the detector's rule."""
    if not rule_of(detector).known:
        test = rule_of(detector).covered_means
        return f"This counts candidates, not positives. A box has a candidate cell if it {test}."
    return " ".join(["A positive is an anchor that is trained to find a box.", *terms(detector)])


def iou_text(iou: float, decimals: int = 2) -> str:
    """One box's IoU, rounded down so that it never seems to reach a threshold that it misses."""
    return f"{math.floor(round(iou * 10**decimals, 9)) / 10**decimals:.{decimals}f}"
