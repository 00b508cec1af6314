"""Which anchors training gives to which box, worked out on the lattice instead of on every pair.

`labels` matches built anchors and `datasets` whole datasets. Both cut the boxes into a `batch`
for `rules`, which look only at the `windows` of cells that could matter.
"""

from anchorcli.matching.datasets import Tally, match_scenes
from anchorcli.matching.match import BACKGROUND, IGNORED, Match, match, match_batch
from anchorcli.matching.outcomes import REASONS, STATUSES
from anchorcli.matching.scenes import Scenes

__all__ = [
    "BACKGROUND",
    "IGNORED",
    "REASONS",
    "STATUSES",
    "Match",
    "Scenes",
    "Tally",
    "match",
    "match_batch",
    "match_scenes",
]
