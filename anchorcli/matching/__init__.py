"""Which anchors training assigns to which box, without comparing every box with every anchor.

A framework fills a table with the IoU of each box and each anchor. But anchors are a lattice:
each base anchor repeats in every cell, so its overlap with a box is an overlap along x times one
along y. The nearest cell therefore has the best IoU, and the cells above any IoU lie in a small
rectangle that arithmetic can find. We compute IoUs only inside these windows, for thousands of
boxes at once. The plain version, in `tests/matching/dense.py`, is the place to learn the rules,
and the tests require both to give the same labels.

Start at `match`. It divides the `inputs` into batches (`batch`), and gives each batch to the
detector's rule (`rules`), which finds its anchors through `windows`.
"""

from anchorcli.matching.inputs import Inputs
from anchorcli.matching.match import (
    BACKGROUND,
    IGNORED,
    DatasetMatch,
    Match,
    match,
    match_batch,
    match_inputs,
)
from anchorcli.matching.outcomes import REASONS, STATUSES
from anchorcli.matching.rules import rule_of

__all__ = [
    "BACKGROUND",
    "IGNORED",
    "REASONS",
    "STATUSES",
    "DatasetMatch",
    "Inputs",
    "Match",
    "match",
    "match_batch",
    "match_inputs",
    "rule_of",
]
