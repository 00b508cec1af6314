"""The low-quality rules, which make anchors positive whatever the threshold says."""

import numpy as np

from anchorcli.base.text import counted
from anchorcli.detector.matching_rules import IouMatching
from anchorcli.detector.model import Detector
from anchorcli.matching.batch import Batch
from anchorcli.matching.bipartite import pair_off
from anchorcli.matching.outcomes import Outcomes
from anchorcli.matching.pairs import NO_PAIRS, Pairs, joined, winners
from anchorcli.matching.rivals import to_best_boxes
from anchorcli.matching.search import Search, every_base


def forced_pairs(batch: Batch, rule: IouMatching, found: Search) -> Pairs:
    """The pairs that the rule makes positive, one to an anchor."""
    if rule.low_quality == "none":
        return NO_PAIRS
    if rule.low_quality == "bipartite":
        return pair_off(batch, found.best, rule.low_quality_min)
    wanted = found.best
    if floods(rule):
        # One box that touches no anchor ties with them all, and the last such box has its way.
        lonely = np.flatnonzero(found.best_iou == 0)
        lonely = lonely[winners(batch.image[lonely], lonely)]
        wanted = joined(found.ties, every_base(batch, lonely).everywhere().pairs())
    elif rule.low_quality.endswith("-ties"):
        wanted = found.ties
    wanted = wanted.take(wanted.iou >= rule.low_quality_min)
    if rule.low_quality == "promote-ties":
        weak = wanted.take(wanted.iou < rule.positive)
        return to_best_boxes(batch, weak.take(winners(weak.key, weak.iou)))
    turn = -wanted.box if rule.low_quality == "best-first-wins" else wanted.box
    return wanted.take(winners(wanted.key, turn))


def flood_note(name: str, detector: Detector, outcomes: Outcomes) -> str | None:
    """What to tell the user if some box turned every anchor of its image positive."""
    lonely = np.count_nonzero((outcomes.best_iou == 0) & (outcomes.best_anchor >= 0))
    if not (lonely and floods(detector.matching)):
        return None
    return (
        f"{name} has no anchor that overlaps {counted(int(lonely), 'box')}. Such a box ties "
        "with every anchor, so all of its image's turn positive, as in the framework."
    )


def floods(rule: object) -> bool:
    """Whether a box that overlaps no anchor turns every anchor of its image positive."""
    return (
        isinstance(rule, IouMatching)
        and rule.low_quality.endswith("-ties")
        and not rule.low_quality_min
    )
