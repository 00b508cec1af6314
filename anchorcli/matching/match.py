"""Matching boxes to anchors that have been built, with a label for every anchor."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

import numpy as np
from numpy.typing import ArrayLike

from anchorcli.base.arrays import Bools, Floats, Ints
from anchorcli.base.boxes import as_boxes
from anchorcli.base.errors import InputError
from anchorcli.detector.anchors import Anchors, check_count
from anchorcli.detector.coders.encoding import encode
from anchorcli.detector.matching_rules import IouMatching, SideRatioMatching
from anchorcli.matching.batch import Batch
from anchorcli.matching.datasets import gathered, in_batches
from anchorcli.matching.outcomes import Outcomes
from anchorcli.matching.pairs import Pairs
from anchorcli.matching.rules.registry import run_rule
from anchorcli.matching.scenes import Scenes
from anchorcli.matching.search import every_base

BACKGROUND = -1
IGNORED = -2


@dataclass(frozen=True, eq=False)
class Match(Outcomes):
    """What a detector's matcher makes of M boxes, in one image or in a batch of them."""

    anchors: Anchors
    boxes: Floats
    """(M, 4) xyxy, in tensor pixels."""
    pairs: Ints
    """(P, 2) each positive's anchor and box, sorted by image, anchor and box."""
    ignored: Ints
    """(Q, 2) likewise, each anchor between the thresholds and its best box."""
    image: Ints
    """(M,) each box's image."""
    images: int | None
    """The size of the batch, or None for a single image."""

    @cached_property
    def labels(self) -> Ints:
        """(N,) each anchor's box, -1 for background or -2 for ignored; (images, N) for a batch.

        Where an anchor can serve several boxes, as in YOLOv5, this is `pairs` instead.
        """
        rule = self.anchors.detector.matching
        if not self.known:
            raise InputError(
                "this detector's matching is not known, so its anchors have no labels.",
                "Give it anchor sizes and a [matching] table, or read the cell centers instead.",
            )
        if isinstance(rule, SideRatioMatching):
            return self.pairs
        shape = (1 if self.images is None else self.images, len(self.anchors))
        check_count(shape[0] * shape[1])
        labels = np.full(shape, BACKGROUND)
        if isinstance(rule, IouMatching):
            if rule.negative == 0 and not rule.negative_inclusive:
                labels[np.unique(self.image)] = IGNORED
            if rule.ignore_outside:
                labels[:, ~_kept(self.anchors)] = IGNORED
        labels[self.image[self.ignored[:, 1]], self.ignored[:, 0]] = IGNORED
        labels[self.image[self.pairs[:, 1]], self.pairs[:, 0]] = self.pairs[:, 1]
        return labels[0] if self.images is None else labels

    @cached_property
    def targets(self) -> Floats:
        """(P, 4) what each of `pairs` is trained toward, by the detector's decoding rule."""
        return encode(self.anchors, self.pairs[:, 0], self.boxes[self.pairs[:, 1]])

    def count(self, label: int) -> int:
        """How many anchors are `BACKGROUND`, or `IGNORED`, in all the images together."""
        if not isinstance(self.anchors.detector.matching, SideRatioMatching):
            return int(np.count_nonzero(self.labels == label))
        anchors, (anchor, box) = len(self.anchors), self.labels.T
        positive = len(np.unique(self.image[box] * anchors + anchor))
        return anchors * (self.images or 1) - positive if label == BACKGROUND else 0


def match(anchors: Anchors, boxes: ArrayLike) -> Match:
    """Run the detector's own matcher on one image's (M, 4) xyxy boxes, in tensor pixels."""
    boxes = as_boxes(boxes)
    return replace(match_batch(anchors, boxes, np.zeros(len(boxes), int), 1), images=None)


def match_batch(anchors: Anchors, boxes: ArrayLike, image: ArrayLike, images: int) -> Match:
    """Match `images` tensors of one shape. `image`, (M,), says which one each box is in."""
    boxes, image = as_boxes(boxes), np.asarray(image)
    if (
        image.shape != (len(boxes),)
        or not ((image >= 0) & (image < images) & (image % 1 == 0)).all()
    ):
        raise InputError(
            "the boxes' images do not fit the batch.",
            f"Give each box a whole number from 0 to {images - 1}.",
        )
    image = image.astype(np.intp)
    order = np.argsort(image, kind="stable")

    def listed(batch: Batch) -> tuple[Outcomes, Ints, Ints]:
        outcomes, _, positives, ignored = run_rule(batch, listed=True)
        return outcomes, _rows(batch, positives), _rows(batch, ignored)

    parts = in_batches(listed, anchors.detector, _scenes(anchors, boxes[order], image[order]))
    found, back = gathered(anchors.detector, [part[0] for part in parts]), np.argsort(order)
    starts = list(accumulate((len(part[0].positives) for part in parts), initial=0))

    def renumbered(lists: list[Ints]) -> Ints:
        """The batches' rows together, with each box as the caller numbers it."""
        shifted = (rows + np.array([0, start]) for rows, start in zip(lists, starts, strict=False))
        rows = np.concatenate([np.empty((0, 2), np.intp), *shifted])
        rows[:, 1] = order[rows[:, 1]]
        return rows

    return Match(
        found.known,
        found.best_iou[back],
        found.best_anchor[back],
        found.positives[back],
        found.reason_code[back],
        anchors,
        boxes,
        renumbered([part[1] for part in parts]),
        renumbered([part[2] for part in parts]),
        image,
        images,
    )


def _scenes(anchors: Anchors, boxes: Floats, image: Ints) -> Scenes:
    shapes = np.broadcast_to(anchors.shape, (image.max(initial=0) + 1, 2))
    return Scenes(boxes, image, shapes, shapes)


def _rows(batch: Batch, pairs: Pairs) -> Ints:
    """(P, 2) anchors and boxes, sorted."""
    key, box = np.divmod(np.sort(pairs.key * len(batch) + pairs.box), len(batch))
    return np.stack([key - batch.origin[box], box], 1)


def _kept(anchors: Anchors) -> Bools:
    """(N,) whether each anchor is one that the detector does not discard at the edge."""
    only = np.zeros(1, np.intp)
    batch = Batch(anchors.detector, _scenes(anchors, np.array([[0.0, 0, 1, 1]]), only))
    kept = np.zeros(len(anchors), bool)
    kept[every_base(batch, only).everywhere().pairs().key] = True
    return kept
