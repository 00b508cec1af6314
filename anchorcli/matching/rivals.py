"""Whose anchor it is: `promote-ties` gives an anchor to its own best box, often a neighbor."""

import numpy as np

from anchorcli.matching.batch import Batch
from anchorcli.matching.pairs import Pairs, joined, winners
from anchorcli.matching.windows import Trials

_CROWD = 300
"""Boxes in an image from which comparing each promoted anchor with every rival costs too much."""

_BARS = (0.5, 0.35, 0.25, 0.15, 0.1, 0.05, 0.02, 0.0)


def to_best_boxes(batch: Batch, promoted: Pairs) -> Pairs:
    """Each of the `promoted` anchors, which are distinct, with the box that it overlaps most."""
    # An anchor that touches no box goes to its image's first, as an argmax of zeros does.
    first = np.searchsorted(batch.image, batch.image[promoted.box])
    promoted = promoted._replace(box=np.where(promoted.iou > 0, promoted.box, first))
    # In a crowd, strong rivals settle most anchors before the many weak ones are looked at.
    settled = []
    for bar in _BARS if batch.fullest > _CROWD else _BARS[-1:]:
        if len(promoted.key):
            claims = joined(_rivals(batch, promoted, bar), promoted)
            claims = claims.take(winners(claims.key, claims.iou))
            settled.append(claims.take(claims.iou >= bar))
            promoted = claims.take(claims.iou < bar)
    return joined(*settled)


def _rivals(batch: Batch, promoted: Pairs, bar: float) -> Pairs:
    """The boxes, in order, that could have the best IoU with a promoted anchor, from `bar` up."""
    floors = np.full((len(batch.totals), batch.lattices.bases), np.inf)
    plane = batch.plane(promoted.box, promoted.base)
    np.minimum.at(floors.ravel(), plane, np.maximum(promoted.iou, bar))
    box, base = batch.reachable(floors[batch.image])
    return Trials(batch, box, base).windows(floors[batch.image[box], base]).among(promoted)
