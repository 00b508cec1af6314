"""The matching rules. Each kind is a module here, with a subclass of `Rule`."""

from anchorcli.detector import matching_rules as tables
from anchorcli.detector.model import Detector
from anchorcli.matching.rule import Rule
from anchorcli.matching.rules import atss, best_base, centers, iou, side_ratio


def rule_of(detector: Detector) -> Rule:
    """The detector's matching rule. mypy requires a case for each kind of `matching` table."""
    # Cell centers have no size to compare with a box, whatever the table says.
    anchor_free = not detector.recipe.has_sizes and not detector.only_counts
    table = detector.matching
    if anchor_free and not isinstance(table, tables.CentersMatching):
        table = None
    match table:
        case tables.CentersMatching() | None:
            return centers.CentersRule(table, detector.grid.strides)
        case tables.IouMatching():
            return iou.IouRule(table)
        case tables.SideRatioMatching():
            return side_ratio.SideRatioRule(table)
        case tables.BestBaseMatching():
            return best_base.BestBaseRule()
        case tables.AtssMatching():
            return atss.AtssRule(table)
