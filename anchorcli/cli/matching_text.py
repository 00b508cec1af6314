"""What `match` and `coverage` both say about a detector's matching."""

from anchorcli.cli.output.printing import note
from anchorcli.detector.matching_rules import AtssMatching, IouMatching, SideRatioMatching
from anchorcli.detector.model import Detector
from anchorcli.matching.low_quality import flood_note
from anchorcli.matching.outcomes import Outcomes
from anchorcli.matching.rules.registry import matching_rule
from anchorcli.matching.rules.yolo import BEST_BASE_IOU


def covered_means(detector: Detector) -> str:
    """The detector's test, as the end of a sentence about a covered box."""
    match matching_rule(detector):
        case None:
            return "holds a cell's center"
        case IouMatching(positive=positive):
            return f"keeps a positive with an IoU of {positive:g} or more"
        case SideRatioMatching(max_ratio=ratio):
            return f"has an anchor whose sides are within {ratio:g}x of its own"
        case AtssMatching():
            return "keeps an ATSS positive"
        case _:
            return f"keeps an anchor of concentric IoU {BEST_BASE_IOU:g} or more (our threshold)"


def matching_notes(name: str, detector: Detector, outcomes: Outcomes) -> None:
    """Say so if the matching is not known, or if some box turns every anchor positive."""
    if not outcomes.known:
        note(
            f"the matching of {name} is not known or depends on predictions, so this counts "
            "the cell centers inside each box."
        )
    if flood := flood_note(name, detector, outcomes):
        note(flood)
