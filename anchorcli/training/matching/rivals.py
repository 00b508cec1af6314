"""Whose anchor it is: `promote-ties` gives an anchor to its own best box, often a neighbor."""

import numpy as np

from anchorcli.core.arrays import Ints
from anchorcli.training.matching.batch import Batch
from anchorcli.training.matching.pairs import Pairs, joined, runs, winners
from anchorcli.training.matching.windows import Trials, Windows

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
    for bar in _BARS if np.bincount(batch.image).max() > _CROWD else _BARS[-1:]:
        if len(promoted.key):
            claims = joined(_rivals(batch, promoted, bar), promoted)
            claims = claims.take(winners(claims.key, claims.iou))
            settled.append(claims.take(claims.iou >= bar))
            promoted = claims.take(claims.iou < bar)
    return joined(*settled)


def _rivals(batch: Batch, promoted: Pairs, bar: float) -> Pairs:
    """The boxes, in order, that could have the best IoU with a promoted anchor, from `bar` up."""
    bases = batch.lattices.bases
    plane = batch.image[promoted.box] * bases + promoted.base
    floors = np.full((len(batch.totals), bases), np.inf)
    np.minimum.at(floors.ravel(), plane, np.maximum(promoted.iou, bar))
    box, base = batch.reachable(floors[batch.image])
    windows = Trials(batch, box, base).windows(floors[batch.image[box], base])
    row, column = _cells(Trials(batch, promoted.box, promoted.base), promoted.key)
    trial, met = _contents(windows, plane, row, column)
    rivals = Trials(batch, box[trial], base[trial]).at(row[met], column[met])
    return rivals.take(rivals.iou > 0)


def _contents(windows: Windows, plane: Ints, row: Ints, column: Ints) -> tuple[Ints, Ints]:
    """Each window paired with each of the given anchors in it, without visiting other cells.

    An anchor's `plane` numbers its image and base anchor together.
    """
    trials, batch = windows.trials, windows.trials.batch
    height, width = (int(ruler.last.max()) + 2 for ruler in (batch.lattices.y, batch.lattices.x))
    # With the anchors in reading order, each row of a window is one slice of them.
    places = (plane * height + row) * width + column
    order = np.argsort(places)
    places = places[order]
    top = (batch.image[trials.box] * batch.lattices.bases + trials.base) * height + windows.row
    corner = (top * width + windows.column).astype(np.intp)
    following = np.append(places, np.iinfo(np.intp).max)[np.searchsorted(places, corner)]
    rows = windows.rows * (following < corner + windows.rows * width)
    batch.reserve(rows.sum())
    trial, starts = runs(rows)
    left = (corner - starts * width)[trial] + np.arange(len(trial)) * width
    first = np.searchsorted(places, left)
    counts = np.searchsorted(places, left + windows.columns[trial]) - first
    batch.reserve(counts.sum())
    line, starts = runs(counts)
    return trial[line], order[(first - starts)[line] + np.arange(len(line))]


def _cells(trials: Trials, key: Ints) -> tuple[Ints, Ints]:
    """The row and column of one anchor of each trial."""
    down, across = (np.asarray(side.ruler.index_step, np.intp) for side in (trials.y, trials.x))
    row, rest = np.divmod(key - trials.start, down)
    return row, rest // across
