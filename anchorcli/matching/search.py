"""Each box's best anchor, with every other anchor that reaches a given IoU."""

from typing import NamedTuple

import numpy as np

from anchorcli.base.arrays import Floats, Ints
from anchorcli.matching.batch import Batch
from anchorcli.matching.pairs import Pairs, joined
from anchorcli.matching.windows import Trials

_NO_KEY = np.iinfo(np.intp).max


class Search(NamedTuple):
    """The anchors that a batch's boxes could be given."""

    pairs: Pairs
    """Those that reach the IoU asked for, and some that do not, in the order of the boxes."""
    ties: Pairs
    """Those that have their box's best IoU, where that is above zero."""
    best: Pairs
    """For each box, the first anchor with its best IoU; none if its image keeps no anchor."""
    best_iou: Floats
    """(M,) each box's best IoU."""


def nearest_iou(batch: Batch, floor: float = 1) -> tuple[Floats, Trials]:
    """Each box's best IoU up to rounding, and the trials that could reach that or `floor`."""
    boxes = np.arange(len(batch))
    # The base anchor most like the box sets a bar that few others could clear.
    best = Trials(batch, boxes, batch.concentric.argmax(1)).best_iou
    trials = Trials(batch, *batch.reachable(np.minimum(best, floor)[:, None]))
    np.maximum.at(best, trials.box, trials.best_iou)
    return best, trials


def search(batch: Batch, floor: float = 1) -> Search:
    """Every box's ties for best, and its anchors with an IoU of `floor` or more."""
    best_iou, trials = nearest_iou(batch, floor)
    pairs = trials.windows(np.minimum(best_iou, floor)[trials.box]).pairs()
    np.maximum.at(best_iou, pairs.box, pairs.iou)
    ties = pairs.take(pairs.iou == best_iou[pairs.box])
    first = _firsts(batch, ties, np.flatnonzero(best_iou == 0))
    return Search(pairs, ties, first, best_iou)


def every_base(batch: Batch, boxes: Ints) -> Trials:
    """Each of `boxes` with each base anchor."""
    count = batch.lattices.bases
    return Trials(batch, np.repeat(boxes, count), np.tile(np.arange(count), len(boxes)))


def _firsts(batch: Batch, ties: Pairs, lonely: Ints) -> Pairs:
    """Each box's tie of lowest index. Every anchor ties for a `lonely` box, which touches none."""
    if len(lonely):
        windows = every_base(batch, lonely).everywhere()
        corners = windows.trials.at(windows.row, windows.column).take(windows.cells > 0)
        ties = joined(ties, corners)
    lowest = np.full(len(batch), _NO_KEY)
    np.minimum.at(lowest, ties.box, ties.key)
    return ties.take(ties.key == lowest[ties.box])
