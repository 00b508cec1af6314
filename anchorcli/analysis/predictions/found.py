"""Which boxes a model's detections find, by COCO's rule at IoU 0.5.

In each image and class, the detections choose in order of score, and each takes the free box that
it overlaps most. A crowd is only ever a detection's last resort, so crowds change no box's fate.
`tests/analysis/predictions/plain.py` is the same rule as a plain loop.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from anchorcli.base.arrays import Bools, Floats, Ints, stable_sort
from anchorcli.datasets.dataset import Dataset
from anchorcli.matching.batch import runs

MIN_IOU = 0.5

_PAIRS_AT_ONCE = 1 << 14
"""So many pairs stay in the processor's cache."""
_CROWDED = 32
"""Among more boxes than this, searching for the near ones is quicker than trying them all."""
_LEAST_SHARED = 0.49
"""An IoU of a half needs half of the width, less a margin for rounding."""


def found_boxes(
    dataset: Dataset, image: Ints, label: Ints, xywh: Floats, scores: Floats, cap: int | None
) -> tuple[Bools, int]:
    """(M,) whether each box is found by P detections, and how many of those are past the `cap`.

    The cap is for each image and class. A detection whose `label` is -1 does not count.
    """
    width = len(dataset.classes) + 1
    keys, centers = (
        dataset.image * width + dataset.label,
        (dataset.boxes[:, 0] + dataset.boxes[:, 2]) / 2,
    )
    order = np.argsort(centers)
    order = order[stable_sort(keys[order])[0]]
    groups, starts, sizes = np.unique(keys[order], return_index=True, return_counts=True)
    wanted = image * width + label
    group = np.searchsorted(groups, wanted).clip(max=len(groups) - 1)
    rows = np.flatnonzero(groups[group] == wanted)
    counted = rows if cap is None else rows[~past_the_cap(group[rows], scores[rows], cap)]
    xywh, group = xywh.take(counted, 0), group[counted]
    start, count = starts[group], sizes[group]
    if len(many := np.flatnonzero(count > _CROWDED)):
        # At an IoU of a half, a box's center is within the detection. NumPy orders complex numbers
        # by their real parts first, so one search finds both the group and the place in it.
        places, own = keys[order] + 1j * centers[order], groups[group[many]]
        x, margin = xywh[many, 0] + xywh[many, 2] / 2, (1 - _LEAST_SHARED) * np.abs(xywh[many, 2])
        start[many] = np.searchsorted(places, own + 1j * (x - margin))
        count[many] = np.searchsorted(places, own + 1j * (x + margin)) - start[many]
    pair, box, iou = close_pairs(xywh, dataset.boxes.take(order, 0), start, count)
    found = np.zeros(len(order), bool)
    found[_taken(pair, order[box], iou, scores[counted[pair]])] = True
    return found, len(rows) - len(counted)


def past_the_cap(group: Ints, scores: Floats, cap: int) -> Bools:
    """Mark the rows after the `cap` best of their group. Equal scores keep their order."""
    late = np.zeros(len(group), bool)
    rows = np.flatnonzero((np.bincount(group) > cap)[group])
    rows = rows[np.lexsort((-scores[rows], group[rows]))]
    late[rows[cap:][group[rows[cap:]] == group[rows[:-cap]]]] = True
    return late


def close_pairs(xywh: Floats, boxes: Floats, start: Ints, count: Ints) -> tuple[Ints, Ints, Floats]:
    """The detection, box and IoU of each pair that reaches `MIN_IOU`, in order of detection.

    Detection p is compared with `count[p]` of the xyxy `boxes`, from row `start[p]`.
    """
    empty = np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0)
    parts = zip(empty, *_close_pairs(xywh, boxes, start, count), strict=True)
    detection, box, iou = map(np.concatenate, parts)
    return detection, box, iou


def _close_pairs(
    xywh: Floats, boxes: Floats, start: Ints, count: Ints
) -> Iterator[tuple[Ints, Ints, Floats]]:
    # The arithmetic is pycocotools' own, since an IoU of exactly 0.5 is common in whole pixels.
    x1, y1, x2, y2 = boxes.T.copy()
    areas = _stated_side(x1, x2) * _stated_side(y1, y2)
    cuts = np.searchsorted(count.cumsum(), np.arange(0, count.sum(), _PAIRS_AT_ONCE))
    for first, last in pairwise([*np.unique(cuts).tolist(), len(count)]):
        x, y, w, h = xywh[first:last].T.copy()
        own, offsets = runs(count[first:last])
        box = np.arange(len(own)) + (start[first:last] - offsets)[own]
        across = np.minimum((x + w)[own], x2[box]) - np.maximum(x[own], x1[box])
        # Most pairs are ruled out by one axis.
        near = np.flatnonzero(across > _LEAST_SHARED * w[own].clip(0))
        own, box = own[near], box[near]
        down = np.minimum((y + h)[own], y2[box]) - np.maximum(y[own], y1[box])
        shared = across[near] * down.clip(0)
        iou = shared / ((w * h)[own] + areas[box] - shared).clip(1e-300)
        close = np.flatnonzero(iou >= MIN_IOU)
        yield own[close] + first, box[close], iou[close]


def _stated_side(low: Floats, high: Floats) -> Floats:
    """The width or height as a file gives it, which `high - low` misses in the last digit."""
    rounded = (high - low).round(6)
    return np.where(low + rounded == high, rounded, high - low)


def _taken(detection: Ints, box: Ints, iou: Floats, scores: Floats) -> Ints:
    """The boxes that get taken, given each close pair and its detection's score.

    A detection's favorite box is surely its own if no earlier detection still wants that box. Each
    round settles all such pairs at once.
    """
    # The order matters only for the boxes that some detection must choose between.
    taken, in_doubt = np.zeros((2, box.max(initial=0) + 1), bool)
    in_doubt[box[np.bincount(detection)[detection] > 1]] = True
    taken[box] = ~in_doubt[box]
    order = np.flatnonzero(in_doubt[box])
    # Of two boxes with the same IoU, COCO takes the later.
    order = order[np.lexsort((-box[order], -iou[order], detection[order], -scores[order]))]
    detection, box = detection[order], box[order]
    served = np.zeros(detection.max(initial=0) + 1, bool)
    earliest = np.empty(len(taken), np.intp)
    while len(box):
        places = np.arange(len(box))
        earliest[box] = len(box)
        np.minimum.at(earliest, box, places)
        settled = (np.diff(detection, prepend=-1) != 0) & (earliest[box] == places)
        taken[box[settled]] = served[detection[settled]] = True
        left = ~(taken[box] | served[detection])
        detection, box = detection[left], box[left]
    return np.flatnonzero(taken)
