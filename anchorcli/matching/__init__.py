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

from anchorcli.matching.inputs import Inputs as Inputs
from anchorcli.matching.match import BACKGROUND as BACKGROUND
from anchorcli.matching.match import IGNORED as IGNORED
from anchorcli.matching.match import DatasetMatch as DatasetMatch
from anchorcli.matching.match import Match as Match
from anchorcli.matching.match import match as match
from anchorcli.matching.match import match_batch as match_batch
from anchorcli.matching.match import match_inputs as match_inputs
from anchorcli.matching.rule import REASONS as REASONS
from anchorcli.matching.rule import STATUSES as STATUSES
from anchorcli.matching.rules import rule_of as rule_of
