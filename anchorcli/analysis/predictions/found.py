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
MOST_DETECTIONS = 100
"""COCO counts this many of an image's detections of one class."""

_PAIRS_AT_ONCE = 1 << 14


def found_boxes(
    dataset: Dataset, image: Ints, label: Ints, xywh: Floats, scores: Floats
) -> tuple[Bools, int]:
    """(M,) whether each box is found by P detections, and how many are past COCO's cap.

    A detection whose `label` is -1 does not count.
    """
    width = len(dataset.classes) + 1
    order, keys = stable_sort(dataset.image * width + dataset.label)
    groups, starts, sizes = np.unique(keys, return_index=True, return_counts=True)
    wanted = image * width + label
    group = np.searchsorted(groups, wanted).clip(max=len(groups) - 1)
    rows = np.flatnonzero(groups[group] == wanted)
    late = past_the_cap(group[rows], scores[rows], MOST_DETECTIONS)
    rows = rows[~late]
    boxes, group = dataset.boxes.take(order, 0), group[rows]
    pair, box, iou = close_pairs(xywh.take(rows, 0), boxes, starts[group], sizes[group])
    found = np.zeros(len(boxes), bool)
    found[order[_taken(pair, box, iou, scores[rows[pair]])]] = True
    return found, int(late.sum())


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
        near = np.flatnonzero(across > 0.49 * w[own].clip(0))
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
    # Of two boxes with the same IoU, COCO takes the later.
    order = np.lexsort((-box, -iou, detection, -scores))
    detection, box = detection[order], box[order]
    taken = np.zeros(box.max(initial=0) + 1, bool)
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
