"""Statuses and reasons, in words for a reader who has not seen the manual."""

import math

from anchorcli.detector.matching_rules import ULTRALYTICS_RULES
from anchorcli.detector.model import Detector
from anchorcli.detector.training import Training
from anchorcli.matching import rule_of
from anchorcli.matching.inputs import DROPS
from anchorcli.matching.rules.centers import CentersRule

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
    "over-max-aspect": "the training loader drops the box as too thin",
    "rejected-file": "the training loader rejects the box's label file",
}
_CAUSES_WITHOUT_CENTER = {
    "too-small": "the box is smaller than a cell, and holds no cell's center",
    "between-cells": "the box is thin, and lies between the cells' centers",
}
_WHAT_HELPS = {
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
    "over-max-aspect": "The loader drops it. Split it, or raise the limit.",
    "rejected-file": "The loader skips its image. Clip the labels to 0 to 1.",
}
_HELPS_WITHOUT_CENTER = "Use a larger input, a finer level or tiles."


def cause(detector: Detector, reason: str) -> str:
    """A reason as a clause."""
    if rule_of(detector).known or reason in DROPS:
        return _CAUSES[reason]
    return _CAUSES_WITHOUT_CENTER[reason]


def what_helps(detector: Detector, reason: str) -> str:
    """A short remedy for a reason."""
    if rule_of(detector).known or reason in DROPS:
        return _WHAT_HELPS[reason]
    return _HELPS_WITHOUT_CENTER


def which_dropped(detector: Detector, reason: str) -> str:
    """Which boxes the loader drops for one of `DROPS`, as words that follow "3 boxes"."""
    table = detector.training or Training()
    return {
        "cropped-out": "that no tile shows a tenth of",
        "under-min-side": f"with a side of {table.min_side:g} px or less",
        "over-max-boxes": f"past an image's first {table.max_boxes}",
        "over-max-aspect": f"with an aspect ratio of {table.max_aspect or 0:g} or more",
        "rejected-file": "in label files that its loader rejects for a value outside 0 to 1",
    }[reason]


def passing(detector: Detector) -> str:
    """The heading of the boxes that pass the detector's test."""
    return "with a cell" if rule_of(detector).is_guess else "covered"


def passes(detector: Detector) -> str:
    """The same as words that follow "90% of the boxes"."""
    return "hold a cell's center" if rule_of(detector).is_guess else "are covered"


def pair_noun(detector: Detector) -> str:
    """What the rule gives a box."""
    return "positive anchor" if rule_of(detector).known else "candidate cell"


def release_of(detector: Detector) -> str | None:
    """The releases of Ultralytics that have the detector's rule, if it is one of theirs."""
    names = ("before 8.4", "8.4.0 to 8.4.127", "8.4.128 or later")
    for rule, name in zip(ULTRALYTICS_RULES.values(), names, strict=True):
        # Other frameworks have the first rule too, but only Ultralytics enlarges boxes.
        if detector.matching == rule and (detector.framework == "ultralytics" or rule.min_side):
            return f"Ultralytics {name}"
    return None


def terms(detector: Detector) -> list[str]:
    """Sentences that say what the statuses mean under the detector's rule."""
    rule = rule_of(detector)
    if rule.is_guess:
        return [f"A box has a cell if it {rule.covered_means}."]
    others = "A forced box has only worse positives, and an unmatched box has none."
    if isinstance(rule, CentersRule):
        others = "Any other box has no candidate cell, and is unmatched."
        if rule.forced_means:
            others = f"A forced box has candidates only because {rule.forced_means}."
    release = release_of(detector)
    assumed = [f"This assumes {release}."] if release else []
    return [f"A covered box {rule.covered_means}.", others, *assumed]


def glossary(detector: Detector) -> str:
    """What the words of a report mean under the detector's rule."""
    rule = rule_of(detector)
    if rule.known:
        opening = "A positive is an anchor that is trained to find a box."
    elif rule.is_guess:
        opening = "This counts cells, not positives, since the detector's matching is not known."
    else:
        opening = "Training picks a box's positives among its candidate cells, by its predictions."
    return " ".join([opening, *terms(detector)])


def iou_text(iou: float, decimals: int = 2) -> str:
    """One box's IoU. It is never rounded up to a whole hundredth, which could be a threshold."""
    next_hundredth = (math.floor(round(100 * iou, 9)) + 1) / 100
    return f"{min(iou, next_hundredth - 10**-decimals):.{decimals}f}"
