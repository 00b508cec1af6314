"""Pairs of a box and an anchor, and who keeps an anchor that several boxes want."""

from typing import NamedTuple

import numpy as np

from anchorcli.base.arrays import Bools, Floats, Ints, stable_sort


class Pairs(NamedTuple):
    """P pairs in a batch of images. Every field is (P,)."""

    box: Ints
    base: Ints
    """The anchor's base anchor, counted through all levels."""
    key: Ints
    """The anchor's index plus the number of anchors in earlier images, so that it is unique."""
    iou: Floats

    def take(self, rows: Ints | Bools) -> "Pairs":
        """The pairs that `rows` lists or marks."""
        at = np.flatnonzero(rows) if rows.dtype == bool else rows
        return Pairs(self.box[at], self.base[at], self.key[at], self.iou[at])


NO_PAIRS = Pairs(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0))


def joined(*parts: Pairs) -> Pairs:
    """All the pairs of `parts`, in order."""
    return Pairs(*(np.concatenate(columns) for columns in zip(NO_PAIRS, *parts, strict=True)))


def winners(key: Ints, merit: Floats | Ints) -> Bools:
    """For each distinct `key`, mark the row of highest `merit`; the earliest on a tie."""
    order, ordered = stable_sort(key)
    repeats = np.zeros(len(key) + 1, bool)
    np.equal(ordered[1:], ordered[:-1], out=repeats[1:-1])
    # Most anchors are wanted by one box, and only the others need comparing.
    shared = np.flatnonzero(repeats[1:] | repeats[:-1])
    rows, group = order[shared], np.cumsum(~repeats[shared]) - 1
    merits = merit[rows].astype(np.float64)
    top = np.full(len(rows), -np.inf)
    np.maximum.at(top, group, merits)
    tied = np.flatnonzero(merits == top[group])
    won = np.ones(len(key), bool)
    won[rows] = False
    won[rows[tied[np.diff(group[tied], prepend=-1) > 0]]] = True
    return won


def runs(counts: Ints) -> tuple[Ints, Ints]:
    """For runs of `counts` elements laid end to end, each element's run and each run's start."""
    ends = np.cumsum(counts)
    starts = np.bincount(ends[:-1], minlength=ends[-1] + 1)[:-1] if len(ends) else ends
    return np.cumsum(starts), ends - counts
