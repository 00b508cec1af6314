"""The low-quality rules, which make anchors positive whatever the threshold says."""

import numpy as np

from anchorcli.core.arrays import Ints
from anchorcli.core.matching_rules import IouMatching
from anchorcli.training.matching.batch import Batch
from anchorcli.training.matching.bipartite import pair_off
from anchorcli.training.matching.pairs import NO_PAIRS, Pairs, joined, runs, winners
from anchorcli.training.matching.search import Search, every_base
from anchorcli.training.matching.windows import Trials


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
        return _to_best_boxes(batch, weak.take(winners(weak.key, weak.iou)))
    turn = -wanted.box if rule.low_quality == "best-first-wins" else wanted.box
    return wanted.take(winners(wanted.key, turn))


def floods(rule: object) -> bool:
    """Whether a box that overlaps no anchor turns every anchor of its image positive."""
    return (
        isinstance(rule, IouMatching)
        and rule.low_quality.endswith("-ties")
        and not rule.low_quality_min
    )


def _to_best_boxes(batch: Batch, promoted: Pairs) -> Pairs:
    """Each promoted anchor with the box that it overlaps most, which may be a neighbor."""
    count = batch.lattices.bases
    # A rival has to match the weakest IoU promoted on that base anchor in its image.
    floors = np.full((len(batch.totals), count), np.inf)
    np.minimum.at(floors.ravel(), batch.image[promoted.box] * count + promoted.base, promoted.iou)
    box, base = batch.reachable(floors[batch.image])
    windows = Trials(batch, box, base).windows(floors[batch.image[box], base])

    # With the promoted anchors in reading order, each row of a window is one slice of them.
    own = Trials(batch, promoted.box, promoted.base)
    row, column = _cells(own, promoted.key)
    width = int(batch.lattices.x.last.max()) + 2
    height = int(batch.lattices.y.last.max()) + 2
    places = ((batch.image[own.box] * count + own.base) * height + row) * width + column
    order = np.argsort(places)
    places = places[order]
    batch.reserve(windows.rows.sum())
    trial, starts = runs(windows.rows)
    corner = (batch.image[box] * count + base) * height + windows.row.astype(np.intp) - starts
    corner = corner * width + windows.column.astype(np.intp)
    left = corner[trial] + np.arange(len(trial)) * width
    first = np.searchsorted(places, left)
    counts = np.searchsorted(places, left + windows.columns[trial]) - first
    batch.reserve(counts.sum())
    line, starts = runs(counts)
    met = order[(first - starts)[line] + np.arange(len(line))]
    rivals = Trials(batch, box[trial[line]], promoted.base[met]).at(row[met], column[met])

    # An anchor that touches no box goes to its image's first, as an argmax of zeros does.
    untouched = promoted.take(promoted.iou == 0)
    first_box = np.searchsorted(batch.image, batch.image[untouched.box])
    rivals = joined(untouched._replace(box=first_box), rivals)
    return rivals.take(winners(rivals.key, rivals.iou))


def _cells(trials: Trials, key: Ints) -> tuple[Ints, Ints]:
    """The row and column of one anchor of each trial."""
    down, across = (np.asarray(s.ruler.index_step, np.intp) for s in (trials.y, trials.x))
    row, rest = np.divmod(key - trials.start, down)
    return row, rest // across
