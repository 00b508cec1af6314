"""Non-maximum suppression.

`_one_by_one` is the plain algorithm. With many boxes, `suppress` gets the same result by taking
them in blocks, and comparing only those that are near enough to overlap.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np

from anchorcli.base.arithmetic import Numbers, larger, smaller
from anchorcli.base.arrays import Bools, Floats, Ints
from anchorcli.base.boxes import aligned_iou
from anchorcli.base.limits import MAX_SIDE
from anchorcli.detector.output_rules import Nms
from anchorcli.models.decoding.frame import ROUNDING_ROOM

Owners: TypeAlias = Ints | list[int]
"""For each box, the index of the best survivor that covers it. A survivor has its own."""

# These change only the time and the memory that it takes.
_FEW = 200  # Up to this many boxes, a Python loop takes less time than NumPy's calls.
_FIRST_BLOCK, _LARGEST_BLOCK = 256, 4_096  # Boxes.
_PAIRS = 1 << 16  # How many are compared at once.


def suppress(
    boxes: Floats, groups: Ints, rules: Nms, enough: int | None = None
) -> tuple[Ints, Owners]:
    """The survivors among the (M, 4) `boxes`, which are best first, and each box's owner.

    Only boxes with the same number in `groups`, (M,), compete. The result may stop short of M once
    it holds `enough` survivors.
    """
    if len(boxes) <= _FEW and rules.kind != "fast":
        return _one_by_one(boxes, groups, rules)
    sweep = _Sweep(boxes, groups, rules)
    if rules.kind == "fast":  # Even a suppressed box suppresses others.
        everything = np.arange(len(boxes))
        owners = everything.copy()
        for better, worse in sweep.overlaps(sweep.arrange(everything), everything):
            np.minimum.at(owners, worse, better)
        return np.flatnonzero(owners == everything), owners
    owners = np.full(len(boxes), len(boxes))
    kept: Ints = np.empty(0, np.intp)
    start, size = 0, _FIRST_BLOCK
    while start < len(boxes) and len(kept) < (enough or len(boxes)):
        block = np.arange(start, min(start + size, len(boxes)))
        for survivor, covered in sweep.overlaps(kept, block):
            np.minimum.at(owners, covered, survivor)
        free = block[owners[block] == len(boxes)]
        pairs = list(sweep.overlaps(sweep.arrange(free), free))
        better, worse = map(np.concatenate, zip(*pairs, strict=True))
        alive = _survivors(len(block), better - start, worse - start)
        standing = alive[better - start]
        np.minimum.at(owners, worse[standing], better[standing])
        new = free[alive[free - start]]
        owners[new] = new
        kept = sweep.arrange(np.concatenate([kept, new]))
        start, size = start + len(block), min(max(len(kept), _FIRST_BLOCK), _LARGEST_BLOCK)
    return np.sort(kept), owners[:start]


def weighted_means(values: Floats, scores: Floats, owners: Owners) -> Floats:
    """(M, C): in each survivor's row, the mean by score of the rows of `values` that it owns."""
    owned, means = np.asarray(owners), np.zeros(values.shape)
    np.add.at(means, owned, values * (scores / np.bincount(owned, scores)[owned])[:, None])
    return means


def _one_by_one(boxes: Floats, groups: Ints, rules: Nms) -> tuple[Ints, Owners]:
    survivors: dict[int, list[tuple[int, float, float, float, float, float]]] = defaultdict(list)
    kept: list[int] = []
    owners: list[int] = []
    limit, power = float(rules.iou), rules.distance_power
    for group, x1, y1, x2, y2 in zip(groups.tolist(), *boxes.T.tolist(), strict=True):
        area = (x2 - x1) * (y2 - y1)
        for owner, left, top, right, bottom, its_area in survivors[group]:
            # Conditional expressions take a third of the time of min() and max().
            width = (x2 if x2 < right else right) - (x1 if x1 > left else left)
            height = (y2 if y2 < bottom else bottom) - (y1 if y1 > top else top)
            if width > 0.0 and height > 0.0:
                shared = width * height
                overlap = shared / (its_area + area - shared)
                if power:
                    overlap -= _distance((left, top, right, bottom), (x1, y1, x2, y2)) ** power
                if overlap > limit:
                    owners.append(owner)
                    break
        else:
            survivors[group].append((len(owners), x1, y1, x2, y2, area))
            kept.append(len(owners))
            owners.append(len(owners))
    return np.array(kept, np.intp), owners


def _distance(a: Numbers, b: Numbers) -> Numbers:
    """The squared distance between two boxes' centers over the squared diagonal around both.

    Each box is four numbers, or four arrays.
    """
    apart = sum((a[k] + a[k + 2] - b[k] - b[k + 2]) ** 2 for k in (0, 1)) / 4
    around = sum((larger(a[k + 2], b[k + 2]) - smaller(a[k], b[k])) ** 2 for k in (0, 1))
    return apart / larger(around, 1e-300)


def _survivors(count: int, better: Ints, worse: Ints) -> Bools:
    """Which of `count` boxes greedy suppression keeps, given every pair that overlaps."""
    # Each pass settles at least one more link of every chain, and chains are short.
    alive = np.ones(count, bool)
    while True:
        after = np.ones(count, bool)
        after[worse[alive[better]]] = False
        if np.array_equal(alive, after):
            return alive
        alive = after


class _Sweep:
    """Boxes on a line by group and then by center x, so each overlaps only a window of it."""

    def __init__(self, boxes: Floats, groups: Ints, rules: Nms) -> None:
        self.boxes, self.rules = boxes, rules
        low, high = boxes[:, :2].T, boxes[:, 2:].T
        # IoU is at most that of the sides alone. Centers are farthest apart if one box is inside.
        factor = (1 - rules.iou) / (2 * max(rules.iou, 1e-12))
        center, reach = (low + high) / 2, np.maximum(high - low, 0) * factor * (1 + ROUNDING_ROOM)
        self.y, self.reach_y = center[1], reach[1]
        edge = 16.0 * MAX_SIDE  # Boxes beyond it share one place, so that groups stay apart.
        self.key, self.first, self.last = (
            groups * 4 * edge + x.clip(-edge, edge)
            for x in (center[0], center[0] - reach[0], center[0] + reach[0])
        )

    def arrange(self, indices: Ints) -> Ints:
        """`indices` in their order on the line."""
        return indices[np.argsort(self.key[indices], kind="stable")]

    def overlaps(self, arranged: Ints, others: Ints) -> Iterator[tuple[Ints, Ints]]:
        """The pairs of one of `arranged` and a later one of `others` that overlap too much."""
        keys, heights = self.key[arranged], self.y[arranged]
        starts = keys.searchsorted(self.first[others])
        counts = keys.searchsorted(self.last[others], "right") - starts
        for part in np.array_split(np.arange(len(others)), counts.sum() // _PAIRS + 1):
            count, these = counts[part], others[part]
            position = np.arange(count.sum()) + np.repeat(
                starts[part] - count.cumsum() + count, count
            )
            apart = np.abs(heights[position] - np.repeat(self.y[these], count))
            near = np.flatnonzero(apart <= np.repeat(self.reach_y[these], count))
            better, worse = arranged[position[near]], np.repeat(these, count)[near]
            ranked = better < worse
            better, worse = better[ranked], worse[ranked]
            over = self._overlap(self.boxes.take(better, 0), self.boxes.take(worse, 0))
            yield better[over], worse[over]

    def _overlap(self, a: Floats, b: Floats) -> Bools:
        overlap = aligned_iou(a, b)
        if self.rules.distance_power:
            overlap = overlap - _distance(a.T, b.T) ** self.rules.distance_power
        return overlap > self.rules.iou
