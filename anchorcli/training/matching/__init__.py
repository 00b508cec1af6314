"""Which anchors training gives to which box, worked out on the lattice instead of on every pair.

`labels` matches built anchors and `datasets` whole datasets. Both cut the boxes into a `batch`
for `rules`, which look only at the `windows` of cells that could matter.
"""

from anchorcli.training.matching.datasets import Tally, match_scenes
from anchorcli.training.matching.labels import BACKGROUND, IGNORED, Match, match, match_batch
from anchorcli.training.matching.outcomes import REASONS, STATUSES
from anchorcli.training.matching.scenes import Scenes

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
