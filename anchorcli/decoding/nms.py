"""Non-maximum suppression, comparing only the boxes that are near enough to overlap."""

from collections.abc import Iterator

import numpy as np

from anchorcli.base.arrays import Bools, Floats, Ints
from anchorcli.base.boxes import aligned_iou
from anchorcli.detector.output_rules import Nms

_FIRST_BLOCK = 256
_LARGEST_BLOCK = 4_096
_PAIRS = 1 << 16


def suppress(boxes: Floats, groups: Ints, rules: Nms, enough: int | None = None) -> Ints:
    """For each of the (M, 4) `boxes`, best first, the index of the best survivor that covers it.

    A survivor has its own index. Only boxes with the same number in `groups`, (M,), compete.
    The result stops short of M once it holds `enough` survivors.
    """
    sweep = _Sweep(boxes, groups, rules)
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
    return owners[:start]


def weighted_means(values: Floats, scores: Floats, owners: Ints) -> Floats:
    """For each survivor in order, the mean by score of the (M, ...) `values` that it owns."""
    order = np.argsort(owners, kind="stable")
    starts = np.flatnonzero(np.diff(owners[order], prepend=-1))
    weights = scores[order].reshape(-1, *[1] * (values.ndim - 1))
    return np.add.reduceat(values[order] * weights, starts) / np.add.reduceat(weights, starts)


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
    """Boxes on a line by group and then by center x, where each has a window of possible rivals."""

    def __init__(self, boxes: Floats, groups: Ints, rules: Nms) -> None:
        self.boxes, self.rules = boxes, rules
        low, high = boxes[:, :2].T, boxes[:, 2:].T
        # IoU is at most that of the sides alone. A rival is farthest when it contains the box.
        factor = (1 - rules.iou) / (2 * max(rules.iou, 1e-12))
        center, reach = (low + high) / 2, np.maximum(high - low, 0) * factor * 1.001
        self.y, self.reach_y = center[1], reach[1]
        edge = 2.0**20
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
            apart = ((a[:, :2] + a[:, 2:] - b[:, :2] - b[:, 2:]) ** 2).sum(1) / 4
            around = np.maximum(a[:, 2:], b[:, 2:]) - np.minimum(a[:, :2], b[:, :2])
            diagonal = (around**2).sum(1)
            share = np.minimum(apart / np.where(diagonal > 0, diagonal, 1), 1)
            overlap = overlap - share**self.rules.distance_power
        return overlap > self.rules.iou
