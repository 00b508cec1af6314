"""Running a detector's rule: `match` labels every anchor, and `match_inputs` only counts."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from anchorcli.base.arguments import checked
from anchorcli.base.arrays import Bools, Floats, Ints, as_array
from anchorcli.base.boxes import aligned_iou, as_boxes
from anchorcli.base.errors import InputError
from anchorcli.base.results import Progress, unreported
from anchorcli.detector.anchors import Anchors, check_count, level_of
from anchorcli.detector.coders.encoding import encode
from anchorcli.detector.lattice import rounding_note
from anchorcli.detector.model import Detector
from anchorcli.matching.batch import Batch, Pairs, in_batches, winners
from anchorcli.matching.inputs import Inputs, box_notes
from anchorcli.matching.rule import Assignment, Outcomes
from anchorcli.matching.rules import rule_of
from anchorcli.matching.windows import every_base

T = TypeVar("T")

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
        iou = aligned_iou(self.boxes[box], self.anchors.boxes[anchor])
        return np.flatnonzero(winners(box, iou))

    @property
    def by_level(self) -> Ints:
        """(M, L) each box's positives on each level."""
        lattice = self.anchors.lattice
        counts = np.zeros((len(self.boxes), len(lattice.levels)), np.intp)
        np.add.at(counts, (self.pairs[:, 1], level_of(lattice, self.pairs[:, 0])), 1)
        return counts

    @property
    def notes(self) -> tuple[str, ...]:
        """What the figures alone do not say, such as signs of boxes in the wrong units."""
        about_boxes = box_notes(self.boxes, self.anchors.shape, "input")
        rounding = (rounding_note(self.anchors.lattice) or "").rstrip(".")
        about_rule = rule_of(self.anchors.detector).notes(self)
        return tuple(filter(None, (rounding, *about_rule, *about_boxes)))


@checked
def match(anchors: Anchors, boxes: ArrayLike) -> Match:
    """Run the detector's own matcher on one image's (M, 4) xyxy boxes, in input pixels."""
    boxes = as_boxes(boxes)
    return replace(match_batch(anchors, boxes, np.zeros(len(boxes), int), 1), images=None)


@checked
def match_batch(anchors: Anchors, boxes: ArrayLike, image: ArrayLike, images: int) -> Match:
    """Match `images` inputs of one shape. `image`, (M,), says which one each box is in."""
    boxes, image = as_boxes(boxes), as_array(image, "image")
    fits = (image >= 0) & (image < images) & (image % 1 == 0)
    if image.shape != (len(boxes),) or not fits.all():
        raise InputError(
            "the boxes' images do not fit the batch.",
            f"Give each box a whole number from 0 to {images - 1}.",
        )
    image = image.astype(np.intp)
    order = np.argsort(image, kind="stable")

    def numbered(batch: Batch, pairs: Pairs) -> Ints:
        """(P, 2) anchors and boxes, sorted, with each box as the caller numbers it."""
        key, box = np.divmod(np.sort(pairs.key * len(batch) + pairs.box), len(batch))
        return np.stack([key - batch.origin[box], order[batch.rows][box]], 1)

    def lists(batch: Batch, found: Assignment) -> tuple[Ints, Ints]:
        return numbered(batch, found.positives), numbered(batch, found.ignored)

    inputs = _inputs(anchors, boxes[order], image[order])
    found, parts = _assign(anchors.detector, inputs, lists, listed=True)
    pairs, ignored = map(np.concatenate, zip(np.empty((2, 0, 2), np.intp), *parts, strict=True))
    back = np.argsort(order)
    per_box = found.best_iou[back], found.best_anchor[back], found.positives[back]
    outcomes = found.known, *per_box, found.reason_code[back]
    return Match(*outcomes, anchors, boxes, pairs, ignored, image, images)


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

    def sums(batch: Batch, found: Assignment) -> tuple[Ints, Ints, int]:
        on_level = np.add.reduceat(found.usage, batch.lattices.level_starts, 1)
        return found.usage.sum(0), np.count_nonzero(on_level, 0), int(batch.totals.sum())

    found, parts = _assign(detector, inputs, sums, listed=False, progress=progress)
    zeros = np.zeros(sum(detector.per_cell), int), np.zeros(len(detector.per_cell), int), 0
    return DatasetMatch(*vars(found).values(), *map(sum, zip(zeros, *parts, strict=True)))


def _assign(
    detector: Detector,
    inputs: Inputs,
    keep: Callable[[Batch, Assignment], T],
    *,
    listed: bool,
    progress: Progress = unreported,
) -> tuple[Outcomes, list[T]]:
    """Each box's outcome, and what `keep` makes of each batch."""
    rule, count = rule_of(detector), len(inputs.boxes)
    iou, anchor, positives, reason = (np.empty(count, t) for t in (float, int, int, np.int8))

    def work(batch: Batch) -> T:
        found, rows = rule.assign(batch, listed=listed), batch.rows
        iou[rows], anchor[rows], reason[rows] = found.best_iou, found.best_anchor, found.reason_code
        positives[rows] = found.usage.sum(1)
        return keep(batch, found)

    parts = in_batches(work, detector, inputs, progress)
    return Outcomes(rule.known, iou, anchor, positives, reason), parts


def _inputs(anchors: Anchors, boxes: Floats, image: Ints) -> Inputs:
    shapes = np.broadcast_to(anchors.shape, (image.max(initial=0) + 1, 2))
    return Inputs(boxes, image, shapes, shapes)


def _kept(anchors: Anchors) -> Bools:
    """(N,) whether each anchor is one that the detector does not discard at the edge."""
    only = np.zeros(1, np.intp)
    batch = Batch(anchors.detector, _inputs(anchors, np.array([[0.0, 0, 1, 1]]), only))
    kept = np.zeros(len(anchors), bool)
    kept[every_base(batch, only).everywhere().pairs().key] = True
    return kept
