"""The oracle: every rule on the whole table of boxes by anchors, as the frameworks write it."""

from typing import NamedTuple

import numpy as np

from anchorcli.base.boxes import aligned_iou
from anchorcli.detector.matching_rules import AtssMatching, IouMatching, SideRatioMatching


class Dense(NamedTuple):
    labels: np.ndarray
    best_iou: np.ndarray
    best_anchor: np.ndarray
    positives: list
    status: list
    reason: list


def dense_match(anchors, boxes):
    rule, extra = anchors.detector.matching, anchors.detector.recipe.inclusive
    grown = np.array([0, 0, extra, extra], float)
    boxes = np.asarray(boxes, float).reshape(-1, 4) + grown
    iou = aligned_iou(boxes[:, None], anchors.boxes.astype(float) + grown)
    kept = kept_anchors(anchors)
    usable = np.where(kept, iou, -1)
    sizes = np.array([wh for level in anchors.lattice.levels for wh in level.wh], float)
    sides, shapes = boxes[:, 2:] - boxes[:, :2], unrounded(anchors, sizes)
    inside = ((middles := (boxes[:, :2] + boxes[:, 2:] - extra) / 2) >= 0).all(1)
    inside &= (middles <= anchors.shape[::-1]).all(1)
    if isinstance(rule, IouMatching):
        labels = by_iou(usable, kept, rule)
        passing, test = iou >= rule.positive, lambda box, wh: concentric(box, wh) >= rule.positive
    elif isinstance(rule, SideRatioMatching):
        labels = by_side_ratio(anchors, boxes, rule.max_ratio)
        passing = np.zeros(iou.shape, bool)
        passing[labels[:, 1], labels[:, 0]] = inside[labels[:, 1]]
        test = lambda box, wh: np.maximum(box / wh, wh / box).max(-1) < rule.max_ratio  # noqa: E731
    elif isinstance(rule, AtssMatching):
        passing = atss_candidates(anchors, boxes, iou, rule.top_k)
        labels = np.where(passing.any(0), np.where(passing, iou, -1).argmax(0), -1)
        test = None
    else:
        labels, passing = by_best_base(anchors, boxes, concentric(sides[:, None], sizes))
        passing &= inside[:, None]
        test = lambda box, wh: concentric(box, wh) >= 0.5  # noqa: E731

    positives, status, reason = [], [], []
    for box in range(len(boxes)):
        own = labels[labels[:, 1] == box, 0] if labels.ndim == 2 else np.flatnonzero(labels == box)
        covered = passing[box, own].any()
        positives.append(len(own))
        status.append("covered" if covered else "forced" if len(own) else "unmatched")
        reason.append(None if covered else why(passing[box], kept, sides[box], sizes, shapes, test))
    best_anchor = usable.argmax(1) if kept.any() else np.full(len(boxes), -1)
    return Dense(labels, usable.max(1).clip(0), best_anchor, positives, status, reason)


def kept_anchors(anchors):
    outside = getattr(anchors.detector.matching, "ignore_outside", None)
    low, high, ends = anchors.boxes[:, :2], anchors.boxes[:, 2:], anchors.shape[::-1]
    if outside == "crossing":
        return ((low >= 0) & (high < ends)).all(1)
    if outside == "center":
        return (centers(anchors).round(9) < ends).all(1)
    return np.ones(len(anchors), bool)


def centers(anchors):
    points = []
    for level in anchors.lattice.levels:
        row, column, _ = level.position(np.arange(level.start, level.stop))
        points.append(np.stack([level.x.center(column), level.y.center(row)], 1))
    return np.concatenate(points)


def concentric(a, b):
    shared = np.minimum(a, b).prod(-1)
    return shared / (a.prod(-1) + b.prod(-1) - shared)


def why(passing, kept, box, sizes, shapes, test):
    if passing.any():
        return "crowded-out" if (passing & kept).any() else "image-edge"
    if test is None:
        return "shape or place"
    if test(box, sizes).any():
        return "between-cells"
    scales = np.sqrt(box.prod() / sizes.prod(1))[:, None] * 2.0 ** (np.arange(-8, 9) / 8)
    works = scales[test(box, shapes[:, None] * scales[..., None])]
    shrunk, grown = (works < 1).any(), (works > 1).any()
    if shrunk and grown:
        return "between-sizes"
    if shrunk and box.prod() < sizes.prod(1).min():
        return "too-small"
    return "too-large" if grown and box.prod() >= sizes.prod(1).max() else "aspect"


def unrounded(anchors, sizes):
    """The base anchors with their areas, and with the ratios that the config asked for."""
    if not getattr(anchors.detector.recipe, "snap", None):
        return sizes
    tall = np.array([a.ratio for level in anchors.detector.base_anchors for a in level])
    return np.sqrt(sizes.prod(1)[:, None] * np.stack([1 / tall, tall], 1))


def by_iou(iou, kept, rule):
    top, owner = iou.max(0), iou.argmax(0)
    background = top <= rule.negative if rule.negative_inclusive else top < rule.negative
    labels = np.where(top >= rule.positive, owner, np.where(background, -1, -2))
    boxes = [box for box in range(len(iou)) if iou[box].max() >= rule.low_quality_min]
    for box in boxes[::-1] if rule.low_quality == "best-first-wins" else boxes:
        ties = np.flatnonzero(iou[box] == iou[box].max())
        if rule.low_quality == "promote-ties":
            labels[ties] = owner[ties]
        elif rule.low_quality == "claim-ties":
            labels[ties] = box
        elif rule.low_quality.startswith("best"):
            labels[ties[0]] = box
    left = iou.T.copy()
    while rule.low_quality == "bipartite" and 1e-6 < left.max() >= rule.low_quality_min:
        anchor, box = np.unravel_index(left.argmax(), left.shape)
        labels[anchor] = box
        left[anchor], left[:, box] = -1, -1
    return np.where(kept, labels, -2)


def grid_position(level, box):
    middle = (box[:2] + box[2:]) / 2
    return np.array(
        [
            at / axis.step + (0.5 - axis.offset)
            for at, axis in zip(middle, (level.x, level.y), strict=True)
        ]
    )


def anchor_at(level, position, base):
    column, row = np.clip(np.floor(position), 0, [level.columns - 1, level.rows - 1]).astype(int)
    return level.index(row, column, base)


def by_side_ratio(anchors, boxes, max_ratio):
    pairs = []
    for level in anchors.lattice.levels:
        for index, box in enumerate(boxes):
            near = grid_position(level, box)
            far = [level.columns, level.rows] - near
            shifts = [(0, 0)]
            for axis, half in enumerate(np.eye(2) / 2):
                shifts += [-half] * int(near[axis] % 1 < 0.5 and near[axis] > 1)
                shifts += [half] * int(far[axis] % 1 < 0.5 and far[axis] > 1)
            for base, wh in enumerate(level.wh):
                ratio = (box[2:] - box[:2]) / wh
                if np.maximum(ratio, 1 / ratio).max() < max_ratio:
                    pairs += [(anchor_at(level, near + shift, base), index) for shift in shifts]
    return np.array(sorted(pairs), int).reshape(-1, 2)


def by_best_base(anchors, boxes, likeness):
    bases = [(level, base) for level in anchors.lattice.levels for base in range(level.per_cell)]
    labels, passing = np.full(len(anchors), -1), np.zeros((len(boxes), len(anchors)), bool)
    for index, box in enumerate(boxes):
        level, base = bases[likeness[index].argmax()]
        anchor = anchor_at(level, grid_position(level, box), base)
        labels[anchor], passing[index, anchor] = index, likeness[index].max() >= 0.5
    return labels, passing


def atss_candidates(anchors, boxes, iou, top_k):
    points, passing = centers(anchors), np.zeros(iou.shape, bool)
    for index, box in enumerate(boxes):
        distance = ((points - (box[:2] + box[2:]) / 2).round(9) ** 2).sum(1)
        nearest = []
        for level in anchors.lattice.levels:
            own = np.arange(level.start, level.stop)
            nearest.extend(own[np.lexsort((*level.position(own)[::-1], distance[own]))[:top_k]])
        ious = iou[index, nearest]
        inside = np.minimum(points[nearest] - box[:2], box[2:] - points[nearest]).min(1) > 0.01
        passing[index, nearest] = (ious >= ious.mean() + ious.std(ddof=1)) & inside
    return passing
