"""Running a detector's rule: `match` labels every anchor, and `match_inputs` only counts."""

from collections.abc import Callable, Sequence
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
from anchorcli.base.shapes import Shape, ShapeLike, as_shape
from anchorcli.base.text import counted
from anchorcli.detector.anchors import Anchors, check_count, level_of
from anchorcli.detector.coders.encoding import encode
from anchorcli.detector.lattice import rounding_note
from anchorcli.detector.model import Detector
from anchorcli.detector.resize import Placement
from anchorcli.matching.batch import Batch, Pairs, in_batches, winners
from anchorcli.matching.inputs import DROPS, Inputs, box_notes, check_pixels
from anchorcli.matching.rule import STATUSES, Assignment, Outcomes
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
    filled: Shape
    """How far down and across the image reaches. The rest of the input is padding."""

    @cached_property
    def labels(self) -> Ints:
        """(N,) each anchor's box, -1 for background or -2 for ignored; (images, N) for a batch.

        An anchor that serves several boxes has the last of them here, and all of them in `pairs`.
        """
        detector = self.anchors.detector
        if not self.known and self.has_statuses:
            raise InputError(
                "this detector chooses its positives by its predictions, so it has no labels yet.",
                "Read each box's candidate cells instead.",
            )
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
            labels[:, ~_kept(self.anchors, self.filled)] = IGNORED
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
    def pair_iou(self) -> Floats:
        """(P,) the IoU of each of `pairs`, measured as `best_iou` is."""
        anchor, box = self.pairs.T
        extra = np.array([0.0, 0, 1, 1]) * self.anchors.detector.recipe.inclusive
        return aligned_iou(self.boxes[box] + extra, self.anchors.boxes[anchor] + extra)

    @cached_property
    def strongest(self) -> Ints:
        """For each box that has positives, the row of `pairs` with its highest IoU."""
        return np.flatnonzero(winners(self.pairs[:, 1], self.pair_iou))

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
        detector, order = self.anchors.detector, np.argsort(self.image, kind="stable")
        notes = [
            (rounding_note(self.anchors.lattice) or "").rstrip("."),
            *rule_of(detector).notes(self),
            *box_notes(self.boxes, self.anchors.shape, "input"),
        ]
        inputs = _inputs(self.anchors, self.boxes[order], self.image[order], self.filled)
        if dropped := int(np.count_nonzero(inputs.dropped(detector) >= 0)):
            notes.append(
                f"the training loader would drop {counted(dropped, 'box')} before matching"
            )
        return tuple(filter(None, notes))


@checked
def match(anchors: Anchors, boxes: ArrayLike, *, filled: ShapeLike | None = None) -> Match:
    """Run the detector's own matcher on one image's (M, 4) xyxy boxes, in input pixels.

    `filled` is the height and width that the image reaches, if the rest of the input is padding.
    """
    check_pixels(boxes := as_boxes(boxes), anchors.shape, "input")
    return _match(anchors, boxes, np.zeros(len(boxes), np.intp), None, filled)


def match_placed(anchors: Anchors, boxes: Floats, placement: Placement, rejected: int = 0) -> Match:
    """Match one image's boxes, in its own pixels, as `coverage` does: without the dropped ones.

    The first `rejected` boxes come from a label file that the loader rejects.
    """
    check_pixels(boxes, Shape(int(placement.image_height), int(placement.image_width)), "image")
    inputs = Inputs.of_placed(placement, boxes, np.zeros(len(boxes), np.intp))
    dropped, filled = inputs.dropped(anchors.detector), inputs.filled[0]
    dropped[:rejected] = DROPS.index("rejected-file")
    whole = _match(anchors, inputs.boxes, inputs.image, None, filled)
    if len(kept := np.flatnonzero(dropped < 0)) == len(boxes):
        return whole
    part = _match(anchors, inputs.boxes[kept], inputs.image[kept], None, filled)
    pairs, ignored = (np.stack([a[:, 0], kept[a[:, 1]]], 1) for a in (part.pairs, part.ignored))
    parts = [(np.arange(len(boxes)), whole), (kept, part)]
    outcomes = _merged(parts, len(boxes)).dropping(dropped)
    return replace(whole, **vars(outcomes), pairs=pairs, ignored=ignored)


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
    check_pixels(boxes, anchors.shape, "input")
    return _match(anchors, boxes, image.astype(np.intp), images, None)


def _match(
    anchors: Anchors, boxes: Floats, image: Ints, images: int | None, filled: ShapeLike | None
) -> Match:
    filled = anchors.shape if filled is None else as_shape(filled)
    order = np.argsort(image, kind="stable")

    def numbered(batch: Batch, pairs: Pairs) -> Ints:
        """(P, 2) anchors and boxes, sorted, with each box as the caller numbers it."""
        key, box = np.divmod(np.sort(pairs.key * len(batch) + pairs.box), len(batch))
        return np.stack([key - batch.origin[box], order[batch.rows][box]], 1)

    def lists(batch: Batch, found: Assignment) -> tuple[Ints, Ints]:
        return numbered(batch, found.positives), numbered(batch, found.ignored)

    inputs = _inputs(anchors, boxes[order], image[order], filled)
    found, parts = run_rule(anchors.detector, inputs, lists, listed=True)
    pairs, ignored = map(np.concatenate, zip(np.empty((2, 0, 2), np.intp), *parts, strict=True))
    return Match(
        **vars(found.take(np.argsort(order))),
        anchors=anchors,
        boxes=boxes,
        pairs=pairs,
        ignored=ignored,
        image=image,
        images=images,
        filled=filled,
    )


@dataclass(frozen=True, eq=False)
class DatasetMatch(Outcomes):
    """Each box's outcome, and sums over the K base anchors of the L levels."""

    base_positives: Ints
    """(K,) the positives on each base anchor."""
    level_boxes: Ints
    """(L,) the boxes that have a positive on each level."""

    @property
    def status_names(self) -> tuple[str, ...]:
        """What files and JSON call each `status_code`. Holding a center is not being matched."""
        return STATUSES if self.has_statuses else ("has-center", "", "no-center")


def match_inputs(
    detector: Detector, inputs: Inputs, progress: Progress = unreported
) -> DatasetMatch:
    """Run the detector's matcher on every image, and keep the counts but not the labels."""

    def sums(batch: Batch, found: Assignment) -> tuple[Ints, Ints]:
        on_level = np.add.reduceat(found.usage, batch.lattices.level_starts, 1)
        return found.usage.sum(0), np.count_nonzero(on_level, 0)

    found, parts = run_rule(detector, inputs, sums, listed=False, progress=progress)
    bases = sum((part[0] for part in parts), np.zeros(sum(detector.per_cell), int))
    levels = sum((part[1] for part in parts), np.zeros(len(detector.per_cell), int))
    return DatasetMatch(**vars(found), base_positives=bases, level_boxes=levels)


def match_dropping(
    detector: Detector, inputs: Inputs, dropped: Ints, progress: Progress = unreported
) -> tuple[DatasetMatch, DatasetMatch]:
    """`match_inputs` on all boxes, and without those that have a code in `dropped`, (M,).

    Both have a row for every box. Only the images that lose a box are matched twice.
    """
    if (dropped < 0).all():
        return (whole := match_inputs(detector, inputs, progress)), whole
    losing = np.isin(inputs.image, inputs.image[dropped >= 0], kind="table")
    groups = map(np.flatnonzero, (~losing, losing, losing & (dropped < 0)))
    same, every, kept = ((r, match_inputs(detector, inputs.subset(r), progress)) for r in groups)

    def together(outcomes: Outcomes, other: DatasetMatch) -> DatasetMatch:
        bases = same[1].base_positives + other.base_positives
        levels = same[1].level_boxes + other.level_boxes
        return DatasetMatch(**vars(outcomes), base_positives=bases, level_boxes=levels)

    whole = together(_merged([same, every], len(dropped)), every[1])
    return whole, together(_merged([same, every, kept], len(dropped)).dropping(dropped), kept[1])


def _merged(parts: Sequence[tuple[Ints, Outcomes]], count: int) -> Outcomes:
    """The outcomes of `count` boxes, from those of some rows each. A later part wins."""
    iou, anchor, positives, reason = _unfilled(count)
    for rows, part in parts:
        iou[rows], anchor[rows] = part.best_iou, part.best_anchor
        positives[rows], reason[rows] = part.positives, part.reason_code
    first = parts[0][1]
    return Outcomes(first.known, iou, anchor, positives, reason, has_statuses=first.has_statuses)


def _unfilled(count: int) -> tuple[Floats, Ints, Ints, Ints]:
    return np.empty(count), np.empty(count, int), np.empty(count, int), np.empty(count, np.int8)


def run_rule(
    detector: Detector,
    inputs: Inputs,
    keep: Callable[[Batch, Assignment], T],
    *,
    listed: bool,
    progress: Progress = unreported,
) -> tuple[Outcomes, list[T]]:
    """Each box's outcome, and what `keep` makes of each batch."""
    rule = rule_of(detector)
    iou, anchor, positives, reason = _unfilled(len(inputs.boxes))

    def work(batch: Batch) -> T:
        found, rows = rule.assign(batch, listed=listed), batch.rows
        iou[rows], anchor[rows], reason[rows] = found.best_iou, found.best_anchor, found.reason_code
        positives[rows] = found.usage.sum(1)
        return keep(batch, found)

    parts = in_batches(work, detector, inputs, progress)
    outcomes = Outcomes(rule.known, iou, anchor, positives, reason, has_statuses=not rule.is_guess)
    return outcomes, parts


def _inputs(anchors: Anchors, boxes: Floats, image: Ints, filled: Shape) -> Inputs:
    shapes = np.broadcast_to(anchors.shape, (image.max(initial=0) + 1, 2))
    return Inputs(boxes, image, shapes, np.broadcast_to(filled, shapes.shape))


def _kept(anchors: Anchors, filled: Shape) -> Bools:
    """(N,) whether each anchor is one that the detector does not discard at the edge."""
    only = np.zeros(1, np.intp)
    batch = Batch(anchors.detector, _inputs(anchors, np.array([[0.0, 0, 1, 1]]), only, filled))
    kept = np.zeros(len(anchors), bool)
    kept[every_base(batch, only).everywhere().pairs().key] = True
    return kept
