"""SSD's MultiBox loss, (L_conf + alpha L_loc) / N, with hard negative mining."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from anchorcli.base.arguments import checked
from anchorcli.base.arrays import Bools, Floats, Ints
from anchorcli.base.boxes import as_boxes
from anchorcli.base.errors import InputError
from anchorcli.base.files import PathLike
from anchorcli.base.limits import EPSILON, MAX_ANCHORS, MAX_FACTOR
from anchorcli.base.results import Result
from anchorcli.base.text import counted
from anchorcli.detector.anchors import Anchors, level_of
from anchorcli.detector.coders import DeltaDecoding
from anchorcli.detector.model import Detector, known
from anchorcli.io.csv_writer import Words, write_columns
from anchorcli.matching import BACKGROUND, match_batch, rule_of
from anchorcli.matching.inputs import box_notes
from anchorcli.training.loss_inputs import BatchOutputs, check_batch


@dataclass(frozen=True, eq=False)
class LossTerms(Result):
    """The loss of some anchors. Each sum is divided by the positives of the whole batch."""

    positives: int
    negatives: int
    hard_negatives: int
    location: float
    """Smooth L1 over the positives, before alpha."""
    confidence: float
    """Softmax cross-entropy over the positives and the hard negatives."""
    total: float
    """confidence + alpha * location."""
    without_mining: float
    """What `total` would be if every negative counted."""

    def summary(self) -> str:
        """The total loss and the number of positives."""
        return f"{self.total:.4f} from {counted(self.positives, 'positive')}"


@dataclass(frozen=True, eq=False)
class Loss(LossTerms):
    """The loss of a batch with M boxes, P positives and K hard negatives."""

    alpha: float
    levels: Mapping[int, LossTerms]
    """Each level's part, by its number. The parts add up to the whole."""
    anchors: Anchors
    boxes: Floats
    """(M, 4) xyxy, in input pixels."""
    image: Ints
    """(M,) each box's index in the batch."""
    matches: Ints
    """(P, 3) each positive's image, anchor and row of `boxes`, sorted."""
    targets: Floats
    """(P, 4) each positive's encoded box."""
    smooth_l1: Floats
    """(P,) each positive's location loss, before the division by P."""
    mined: Ints
    """(K, 2) each hard negative's image and anchor, sorted."""
    cross_entropy: Floats
    """(B, N) every anchor's confidence loss before the division, whether or not it is mined."""
    notes: tuple[str, ...]
    """What was assumed or left out."""

    def write_per_anchor(self, path: PathLike) -> None:
        """Write a CSV of the positives, then the hard negatives, with their undivided losses."""
        image, anchor = np.concatenate([self.matches[:, :2], self.mined]).T
        lattice, decoding = self.anchors.lattice, known(self.anchors.detector.decoding, "decoding")
        location = np.full((len(anchor), 5), np.nan)
        location[: self.positives] = np.column_stack([self.smooth_l1, self.targets])
        box = np.pad(self.matches[:, 2], (0, self.hard_negatives), constant_values=-1)
        columns = {
            "image": image,
            "anchor": anchor,
            "level": np.array([each.number for each in lattice.levels])[level_of(lattice, anchor)],
            "kind": Words((box < 0).astype(np.intp), ["positive", "hard-negative"]),
            "box": box,
            "confidence": self.cross_entropy[image, anchor],
            **dict(zip(("location", *decoding.target_names), location.T, strict=True)),
        }
        write_columns([columns], path)


@checked
def multibox_loss(
    anchors: Anchors,
    boxes: ArrayLike,
    labels: ArrayLike,
    deltas: ArrayLike | None = None,
    logits: ArrayLike | None = None,
    *,
    image: ArrayLike | None = None,
    alpha: float = 1,
    negative_ratio: float = 3,
    classes: int | None = None,
) -> Loss:
    """The loss of a batch's outputs, after the detector's own matching and encoding.

    `boxes` is (M, 4) xyxy in input pixels, and `labels` (M,) their classes, counted from 1.
    `image` (M,) is each box's index in the batch, and is optional for a single image. `deltas` is
    (B, N, 4) and `logits` (B, N, 1 + classes), with the background in the detector's own column;
    B is optional too, and N may come last. Without them, all outputs are zero, for `classes`
    classes (by default, the highest label). Each image mines `negative_ratio` negatives per
    positive, rounded down.
    """
    background = _background_column(anchors.detector)
    if not (0 <= alpha <= MAX_FACTOR and negative_ratio >= 0):
        raise InputError(
            f"alpha is {alpha:g} and the negative ratio {negative_ratio:g}.",
            "Neither can be negative. SSD uses 1 and 3.",
        )
    outputs = BatchOutputs.of(deltas, logits, anchors.lattice)
    boxes = as_boxes(boxes)
    images, classes, owner, label = check_batch(outputs, len(boxes), image, labels, classes)
    if images * len(anchors) > MAX_ANCHORS:
        raise InputError(
            f"a batch of {images:,} images exceeds the limit of {MAX_ANCHORS:,} anchors.",
            "Use a smaller batch, and give each box its index in it, not its image's id.",
        )

    matched = match_batch(anchors, boxes, owner, images)
    negative = matched.labels == BACKGROUND
    anchor, box = matched.pairs.T
    matches = np.stack([owner[box], anchor, box], 1)
    targets = matched.targets
    if outputs is None:
        errors, entropy = targets, np.full(negative.shape, math.log(classes + 1))
    else:
        errors = outputs.deltas[owner[box], anchor] - targets
        entropy = outputs.cross_entropy(background, matches[:, :2], label[box] + background)
    location = np.where(abs(errors) < 1, errors * errors / 2, abs(errors) - 0.5).sum(1)
    mined = _mine(entropy, negative, np.bincount(owner[box], minlength=images), negative_ratio)

    starts = np.array([level.start for level in anchors.lattice.levels])

    def by_level(anchor: Ints, values: Floats | None = None) -> Floats | Ints:
        return np.bincount(level_of(anchors.lattice, anchor), values, len(starts))

    sums = np.array(
        [
            by_level(anchor),
            np.add.reduceat(negative.sum(0), starts),
            by_level(mined[:, 1]),
            by_level(anchor, location),
            by_level(anchor, entropy[owner[box], anchor]),
            by_level(mined[:, 1], entropy[tuple(mined.T)]),
            np.add.reduceat((entropy * negative).sum(0), starts),
        ]
    )
    levels = {
        level.number: _terms(own, len(matches), alpha)
        for level, own in zip(anchors.lattice.levels, sums.T, strict=True)
    }
    return Loss(
        **vars(_terms(sums.sum(1), len(matches), alpha)),
        alpha=alpha,
        levels=levels,
        anchors=anchors,
        boxes=boxes,
        image=owner,
        matches=matches,
        targets=targets,
        smooth_l1=location,
        mined=mined,
        cross_entropy=entropy,
        notes=_notes(anchors, boxes, matched.positives, classes if outputs is None else None),
    )


def _background_column(detector: Detector) -> int:
    """The background's column, 0 or -1. Refuses a detector that has no MultiBox loss."""
    scores, decoding = known(detector.scores, "scores"), known(detector.decoding, "decoding")
    if scores.activation != "softmax":
        lack = f"softmax scores, and this detector's activation is {scores.activation}"
    elif scores.background == "none" or scores.objectness:
        lack = "a background class and no objectness, unlike this detector's scores"
    elif not isinstance(decoding, DeltaDecoding):
        lack = f"delta decoding, and this detector's is {decoding.__struct_config__.tag}"
    elif known(detector.matching, "matching") and rule_of(detector).shares_anchors:
        lack = "one box for each anchor, and side-ratio matching gives several"
    else:
        return 0 if scores.background == "first" else -1
    raise InputError(
        f"the MultiBox loss needs {lack}.",
        "Use a detector such as ssd300. `match` shows the targets of any detector.",
    )


def _mine(entropy: Floats, negative: Bools, positives: Ints, ratio: float) -> Ints:
    """(K, 2) image and anchor of each image's negatives of highest loss; low indices win ties."""
    # The nudge keeps a product such as 0.29 * 100 from rounding down to 28.
    asked = np.floor(positives * min(ratio, entropy.shape[1]) + EPSILON)
    counts = np.minimum(asked, np.count_nonzero(negative, 1)).astype(np.intp)
    hard = np.zeros_like(negative)
    for image in np.flatnonzero(counts):
        losses, count = np.where(negative[image], entropy[image], -1), counts[image]
        easiest = np.partition(losses, -count)[-count]
        hard[image] = losses > easiest
        ties = np.flatnonzero(losses == easiest)
        hard[image, ties[: count - np.count_nonzero(hard[image])]] = True
    return np.stack(np.divmod(np.flatnonzero(hard), hard.shape[1]), 1)


def _terms(sums: Floats, positives: int, alpha: float) -> LossTerms:
    """The terms for (7,) `sums`: three counts of anchors, then four summed losses."""
    location, matched, mined, unmined = (sums[3:] / (positives or math.inf)).tolist()
    return LossTerms(
        positives=int(sums[0]),
        negatives=int(sums[1]),
        hard_negatives=int(sums[2]),
        location=location,
        confidence=matched + mined,
        total=matched + mined + alpha * location,
        without_mining=matched + unmined + alpha * location,
    )


def _notes(
    anchors: Anchors, boxes: Floats, positives: Ints, untrained: int | None
) -> tuple[str, ...]:
    """The loss's notes. `untrained` is the number of classes if all-zero outputs were used."""
    notes = []
    if untrained:
        notes.append(
            f"used an untrained network's all-zero outputs, for {counted(untrained, 'class')}"
        )
        notes.append("all negatives tie, so the first ones are mined")
    notes += box_notes(boxes, anchors.shape, "input")
    if not positives.any():
        notes.append(f"{counted(len(boxes), 'box')} gave no positives, so the loss is zero")
    elif missed := np.count_nonzero(positives == 0):
        notes.append(f"{counted(int(missed), 'box')} got no positive")
    if known(anchors.detector.decoding, "decoding").keypoints:
        notes.append("the keypoints' own loss is left out")
    return tuple(notes)
