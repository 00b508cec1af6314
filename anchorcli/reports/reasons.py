"""Why a box is not covered, in words for a reader who has not seen the manual."""

from anchorcli.analysis.coverage import Coverage
from anchorcli.base.text import percent

CAUSES = {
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


def main_classes(result: Coverage, reason: str) -> str:
    """A phrase, with its leading comma, on the classes that have this reason most."""
    if len(result.by_class) < 2:
        return ""
    total = result.reasons[reason]
    counts = {name: each.reasons.get(reason, 0) for name, each in result.by_class.items()}
    first, second, *_ = sorted(counts, key=counts.__getitem__, reverse=True)
    if counts[first] == total:
        return f", {'all ' if total > 1 else ''}of the class {first}"
    return ", " + " and ".join(f"{percent(counts[k] / total, 0)} {k}" for k in (first, second))
