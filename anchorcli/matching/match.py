"""Running a detector's rule: `match` labels every anchor, and `match_inputs` only counts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

import numpy as np
from numpy.typing import ArrayLike

from anchorcli.base.arguments import checked
from anchorcli.base.arrays import Bools, Floats, Ints, as_array
from anchorcli.base.boxes import aligned_iou, as_boxes
from anchorcli.base.errors import InputError
from anchorcli.base.results import Progress, unreported
from anchorcli.detector.anchors import Anchors, check_count
from anchorcli.detector.coders.encoding import encode
from anchorcli.detector.model import Detector
from anchorcli.matching.batch import Batch, in_batches
from anchorcli.matching.inputs import Inputs, box_notes
from anchorcli.matching.outcomes import Outcomes
from anchorcli.matching.pairs import Pairs, winners
from anchorcli.matching.rules import rule_of
from anchorcli.matching.rules.rule import Rule
from anchorcli.matching.windows import every_base

BACKGROUND = -1
IGNORED = -2


@dataclass(frozen=True, eq=False)
class Match(Outcomes):
    """What a detector's matcher makes of M boxes, in one image or in a batch of them."""

    anchors: Anchors
    boxes: Floats
    """(M, 4) xyxy, in input pixels."""
    pairs: Ints
    """(P, 2) each positive's anchor and box, sorted by image, anchor and box. An anchor that
    serves several boxes, as in YOLOv5, has a row for each."""
    ignored: Ints
    """(Q, 2) likewise, each anchor between the thresholds and its best box."""
    image: Ints
    """(M,) each box's image."""
    images: int | None
    """The size of the batch, or None for a single image."""

    @cached_property
    def labels(self) -> Ints:
        """(N,) each anchor's box, -1 for background or -2 for ignored; (images, N) for a batch.

        An anchor that serves several boxes has the last of them here, and all of them in `pairs`.
        """
        detector = self.anchors.detector
        if not self.known:
            raise InputError(
                "this detector's matching is not known, so its anchors have no labels.",
                "Give it anchor sizes and a [matching] table, or read the cell centers instead.",
            )
        shape = (1 if self.images is None else self.images, len(self.anchors))
        check_count(shape[0] * shape[1])
        labels = np.full(shape, BACKGROUND)
        if rule_of(detector).default_ignored:
            labels[np.unique(self.image)] = IGNORED
        if detector.matching and detector.matching.discards:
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
        return int(np.count_nonzero(self.labels == label))

    @cached_property
    def strongest(self) -> Ints:
        """For each box that has positives, the row of `pairs` with its highest IoU."""
        anchor, box = self.pairs.T
        return np.flatnonzero(
            winners(box, aligned_iou(self.boxes[box], self.anchors.boxes[anchor]))
        )

    @property
    def notes(self) -> tuple[str, ...]:
        """What the figures alone do not say, such as signs of boxes in the wrong units."""
        about_boxes = box_notes(self.boxes, self.anchors.shape, "input")
        return (*rule_of(self.anchors.detector).notes(self), *about_boxes)


@checked
def match(anchors: Anchors, boxes: ArrayLike) -> Match:
    """Run the detector's own matcher on one image's (M, 4) xyxy boxes, in input pixels."""
    boxes = as_boxes(boxes)
    return replace(match_batch(anchors, boxes, np.zeros(len(boxes), int), 1), images=None)


@checked
def match_batch(anchors: Anchors, boxes: ArrayLike, image: ArrayLike, images: int) -> Match:
    """Match `images` inputs of one shape. `image`, (M,), says which one each box is in."""
    boxes, image = as_boxes(boxes), as_array(image, "image")
    if (
        image.shape != (len(boxes),)
        or not ((image >= 0) & (image < images) & (image % 1 == 0)).all()
    ):
        raise InputError(
            "the boxes' images do not fit the batch.",
            f"Give each box a whole number from 0 to {images - 1}.",
        )
    image = image.astype(np.intp)
    rule = rule_of(anchors.detector)
    order = np.argsort(image, kind="stable")

    def listed(batch: Batch) -> tuple[Outcomes, Ints, Ints]:
        outcomes, _, positives, ignored = rule.assign(batch, listed=True)
        return outcomes, _rows(batch, positives), _rows(batch, ignored)

    parts = in_batches(listed, anchors.detector, _inputs(anchors, boxes[order], image[order]))
    found, back = _gathered(rule, [part[0] for part in parts]), np.argsort(order)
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


@dataclass(frozen=True, eq=False)
class DatasetMatch(Outcomes):
    """Each box's outcome, and sums over the K base anchors of the L levels."""

    base_positives: Ints
    """(K,) the positives on each base anchor."""
    level_boxes: Ints
    """(L,) the boxes that have a positive on each level."""
    anchors: int
    """The number of anchors in all the images together."""


def match_inputs(
    detector: Detector, inputs: Inputs, progress: Progress = unreported
) -> DatasetMatch:
    """Run the detector's matcher on every image, and keep the counts but not the labels."""
    rule = rule_of(detector)

    def count(batch: Batch) -> DatasetMatch:
        outcomes, usage, _, _ = rule.assign(batch, listed=False)
        on_level = np.add.reduceat(usage, batch.lattices.level_starts, 1)
        return DatasetMatch(
            **vars(outcomes),
            base_positives=usage.sum(0),
            level_boxes=np.count_nonzero(on_level, 0),
            anchors=int(batch.totals.sum()),
        )

    parts, per_cell = in_batches(count, detector, inputs, progress), detector.per_cell
    return DatasetMatch(
        **vars(_gathered(rule, parts)),
        base_positives=sum((p.base_positives for p in parts), np.zeros(sum(per_cell), int)),
        level_boxes=sum((part.level_boxes for part in parts), np.zeros(len(per_cell), int)),
        anchors=sum(part.anchors for part in parts),
    )


def _gathered(rule: Rule, parts: Sequence[Outcomes]) -> Outcomes:
    """The outcomes of several batches as one."""
    none = np.empty(0, np.int8)
    return Outcomes(
        rule.known,
        np.concatenate([np.empty(0), *(part.best_iou for part in parts)]),
        np.concatenate([none, *(part.best_anchor for part in parts)]),
        np.concatenate([none, *(part.positives for part in parts)]),
        np.concatenate([none, *(part.reason_code for part in parts)]),
    )


def _inputs(anchors: Anchors, boxes: Floats, image: Ints) -> Inputs:
    shapes = np.broadcast_to(anchors.shape, (image.max(initial=0) + 1, 2))
    return Inputs(boxes, image, shapes, shapes)


def _rows(batch: Batch, pairs: Pairs) -> Ints:
    """(P, 2) anchors and boxes, sorted."""
    key, box = np.divmod(np.sort(pairs.key * len(batch) + pairs.box), len(batch))
    return np.stack([key - batch.origin[box], box], 1)


def _kept(anchors: Anchors) -> Bools:
    """(N,) whether each anchor is one that the detector does not discard at the edge."""
    only = np.zeros(1, np.intp)
    batch = Batch(anchors.detector, _inputs(anchors, np.array([[0.0, 0, 1, 1]]), only))
    kept = np.zeros(len(anchors), bool)
    kept[every_base(batch, only).everywhere().pairs().key] = True
    return kept
