"""SSD's MultiBox loss, (L_conf + alpha L_loc) / N, with hard negative mining."""

import math
from dataclasses import asdict

import numpy as np
from numpy.typing import ArrayLike

from anchorcli.base.arrays import Bools, Floats, Ints
from anchorcli.base.boxes import as_boxes
from anchorcli.base.errors import InputError
from anchorcli.base.limits import MAX_ANCHORS
from anchorcli.base.text import counted
from anchorcli.detector.anchors import Anchors, level_of
from anchorcli.detector.coders.encoding import encode
from anchorcli.detector.matching_rules import SideRatioMatching
from anchorcli.detector.model import Detector, known
from anchorcli.detector.output_rules import DeltaDecoding
from anchorcli.matching import BACKGROUND, match_batch
from anchorcli.matching.box_notes import box_notes
from anchorcli.training.loss_results import Loss, LossTerms
from anchorcli.training.predictions import Predictions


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

    `boxes` is (M, 4) xyxy in tensor pixels, `labels` (M,) their classes from 1, and `image` (M,)
    their indices in the batch, which a single image can do without. `deltas` is (B, N, 4) and
    `logits` (B, N, 1 + classes), with the background where the detector has it; B may be left
    out. Without the two, every output is zero, for `classes` classes or the highest label.
    Each image mines `negative_ratio` negatives for each of its positives, rounded down.
    """
    background = _background_column(anchors.detector)
    if not (0 <= alpha <= 1e6 and negative_ratio >= 0):
        raise InputError(
            f"alpha is {alpha:g} and the negative ratio {negative_ratio:g}.",
            "Give numbers from 0; SSD uses 1 and 3.",
        )
    outputs = _outputs(deltas, logits, anchors)
    boxes = as_boxes(boxes)
    images, classes, owner, label = _sized_batch(outputs, len(boxes), image, labels, classes)
    if images * len(anchors) > MAX_ANCHORS:
        raise InputError(
            f"a batch of {images:,} images passes the limit of {MAX_ANCHORS:,} anchors.",
            "Use a smaller batch, and give each box its index in it, not its image's id.",
        )

    matched = match_batch(anchors, boxes, owner, images)
    negative = matched.labels == BACKGROUND
    anchor, box = matched.pairs.T
    matches = np.stack([owner[box], anchor, box], 1)
    targets = encode(anchors, anchor, boxes[box])
    if outputs is None:
        errors, entropy = targets, np.full(negative.shape, math.log(classes + 1))
    else:
        errors = outputs.deltas[owner[box], anchor] - targets
        entropy = outputs.cross_entropy(background, matches[:, :2], label[box] + background)
    location = _smooth_l1(errors).sum(1)
    mined = _mine(entropy, negative, np.bincount(owner[box], minlength=images), negative_ratio)

    sums = _level_sums(anchors, matches, location, mined, entropy, negative)
    levels = {
        level.number: _terms(own, len(matches), alpha)
        for level, own in zip(anchors.lattice.levels, sums.T, strict=True)
    }
    return Loss(
        **asdict(_terms(sums.sum(1), len(matches), alpha)),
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
    """The background's column, 0 or -1, once the detector is known to have a MultiBox loss."""
    scores, decoding = known(detector.scores, "scores"), known(detector.decoding, "decoding")
    if scores.activation != "softmax":
        lack = f"softmax scores, and this detector's activation is {scores.activation}"
    elif scores.background == "none" or scores.objectness:
        lack = "a background class and no objectness, unlike this detector's scores"
    elif not isinstance(decoding, DeltaDecoding):
        lack = f"delta decoding, and this detector's is {decoding.__struct_config__.tag}"
    elif isinstance(known(detector.matching, "matching"), SideRatioMatching):
        lack = "one box for each anchor, and side-ratio matching gives several"
    else:
        return 0 if scores.background == "first" else -1
    raise InputError(
        f"the MultiBox loss needs {lack}.",
        "Use a detector such as -p ssd300; `anchorcli match` shows any detector's targets.",
    )


def _outputs(
    deltas: ArrayLike | None, logits: ArrayLike | None, anchors: Anchors
) -> Predictions | None:
    if deltas is None and logits is None:
        return None
    if deltas is None or logits is None:
        raise InputError(
            "only one tensor was given.",
            "Pass the deltas, then the logits; or neither, for an untrained network.",
        )
    return Predictions.of(deltas, logits, anchors.lattice)


def _sized_batch(
    outputs: Predictions | None,
    boxes: int,
    image: ArrayLike | None,
    labels: ArrayLike,
    classes: int | None,
) -> tuple[int, int, Ints, Ints]:
    """The numbers of images and of classes, and each box's checked image and class."""
    owner = _whole(np.zeros(boxes) if image is None else image, boxes, "image", 0)
    label = _whole(labels, boxes, "class", 1)
    last, highest = int(owner.max(initial=0)), int(label.max(initial=1))
    if outputs is None:
        images, held = last + 1, highest if classes is None else classes
    else:
        images, held = len(outputs.logits), outputs.logits.shape[2] - 1
        if image is None and images > 1 and boxes:
            raise InputError(f"the batch has {images} images.", "Say which each box is in: image=.")
    if last >= images:
        raise InputError(
            f"box {owner.argmax()} is in image {last}, but the batch has "
            f"{counted(images, 'image')}.",
            f"Give each box its index in the batch, from 0 to {images - 1}.",
        )
    if highest > held or classes not in (None, held):
        wanted = f"class {highest}" if highest > held else f"--classes {classes}"
        raise InputError(
            f"{wanted} does not fit logits for the background and {counted(held, 'class')}.",
            f"Count classes from 1 to {held}, without the background.",
        )
    return images, held, owner, label


def _whole(values: ArrayLike, boxes: int, name: str, least: int) -> Ints:
    column = np.atleast_1d(values)
    fits = column.shape == (boxes,) and column.dtype.kind in "iuf"
    if not (fits and ((column >= least) & (column < 2**31) & (column == column.round())).all()):
        raise InputError(
            f"each box needs one {name}, a whole number from {least}.",
            f"Give {counted(boxes, 'such number')}" + "; 0 is the background" * least + ".",
        )
    return column.astype(np.intp)


def _smooth_l1(errors: Floats) -> Floats:
    size = np.abs(errors)
    return np.where(size < 1, size * size / 2, size - 0.5)


def _mine(entropy: Floats, negative: Bools, positives: Ints, ratio: float) -> Ints:
    """(K, 2) image and anchor of each image's negatives of highest loss; low indices win ties."""
    # The nudge keeps a product such as 0.29 * 100 from rounding down to 28.
    asked = np.floor(positives * min(ratio, entropy.shape[1]) + 1e-9)
    counts = np.minimum(asked, np.count_nonzero(negative, 1)).astype(np.intp)
    hard = np.zeros_like(negative)
    for image in np.flatnonzero(counts):
        losses, count = np.where(negative[image], entropy[image], -1), counts[image]
        easiest = np.partition(losses, -count)[-count]
        hard[image] = losses > easiest
        ties = np.flatnonzero(losses == easiest)
        hard[image, ties[: count - np.count_nonzero(hard[image])]] = True
    return np.stack(np.divmod(np.flatnonzero(hard), hard.shape[1]), 1)


def _level_sums(
    anchors: Anchors, matches: Ints, location: Floats, mined: Ints, entropy: Floats, negative: Bools
) -> Floats:
    """(7, L) undivided counts and losses by level, in the order that `_terms` takes."""
    starts = [level.start for level in anchors.lattice.levels]

    def by_level(anchor: Ints, values: Floats | None = None) -> Floats | Ints:
        return np.bincount(level_of(anchors.lattice, anchor), values, len(starts))

    return np.array(
        [
            by_level(matches[:, 1]),
            np.add.reduceat(negative.sum(0), starts),
            by_level(mined[:, 1]),
            by_level(matches[:, 1], location),
            by_level(matches[:, 1], entropy[matches[:, 0], matches[:, 1]]),
            by_level(mined[:, 1], entropy[mined[:, 0], mined[:, 1]]),
            np.add.reduceat(entropy.sum(0, where=negative), starts),
        ],
        np.float64,
    )


def _terms(sums: Floats, positives: int, alpha: float) -> LossTerms:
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
    """What the figures alone do not say. `untrained` is the classes of all-zero outputs."""
    notes = []
    if untrained:
        notes.append(
            f"used an untrained network's all-zero outputs, for {counted(untrained, 'class')}"
        )
        notes.append("all negatives tie, so the first ones are mined")
    notes += box_notes(boxes, anchors.shape, "tensor")
    if not positives.any():
        notes.append(f"{counted(len(boxes), 'box')} gave no positives, so the loss is zero")
    elif missed := np.count_nonzero(positives == 0):
        notes.append(f"{counted(int(missed), 'box')} got no positive")
    if known(anchors.detector.decoding, "decoding").keypoints:
        notes.append("the keypoints' own loss is left out")
    return tuple(notes)
