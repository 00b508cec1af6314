"""The loss's inputs: checking a batch's outputs and labels, and the logits' cross-entropy."""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from anchorcli.base.arrays import SAMPLE_SIZE, Floats, Ints, as_array, is_whole
from anchorcli.base.errors import InputError, option, worded
from anchorcli.base.text import counted
from anchorcli.detector.lattice import Lattice
from anchorcli.detector.output_rules import AnchorCountError

_CHUNK = 1 << 16  # The exponentials of this many values fit the processor's cache.
_LARGEST = float(np.finfo(np.float32).max)
_SAFE_LOGIT = 70  # Up to this magnitude, sums of exponentials do not overflow float32.
_SUM_ERROR = 0.01  # Probabilities that were saved with a few digits miss a sum of 1 by this much.
_MADE_UP_VALUES = 8  # Logits made up for a test may add up to 1 too, but repeat a few values.


@dataclass(frozen=True, eq=False)
class BatchOutputs:
    """The raw outputs of B images for N anchors and C classes, the background included."""

    deltas: Floats
    """(B, N, 4)."""
    logits: Floats
    """(B, N, C)."""

    @classmethod
    def of(
        cls, deltas: ArrayLike | None, logits: ArrayLike | None, lattice: Lattice
    ) -> Self | None:
        """A caller's tensors, checked against `lattice`. The batch dimension is optional."""
        if deltas is None and logits is None:
            return None
        if deltas is None or logits is None:
            raise InputError(
                "only one tensor was given.",
                "Pass the deltas and then the logits, or neither for an untrained network.",
            )
        deltas = _batched(deltas, "deltas", "4", lattice)
        logits = _batched(logits, "logits", "1 + classes", lattice)
        if deltas.shape[2] != 4:
            swapped = logits.shape[2] == 4
            raise InputError(
                f"the deltas are {deltas.shape}, where {(*deltas.shape[:2], 4)} was expected.",
                "Pass the deltas before the logits." if swapped else "Keep only the box columns.",
            )
        if len(deltas) != len(logits):
            raise InputError(
                f"the deltas hold {counted(len(deltas), 'image')} and the logits {len(logits):,}.",
                "Save both from the same batch.",
            )
        if logits.shape[2] < 2:
            raise InputError(
                f"the logits are {logits.shape}, where at least 2 columns were expected.",
                "A softmax needs one for the background and one for each class.",
            )
        for image, values in enumerate(deltas):
            _magnitude(_widened(values), "deltas", image)
        _check_not_activated(logits)
        return cls(deltas, logits)

    def cross_entropy(self, background: int, positives: Ints, columns: Ints) -> Floats:
        """(B, N) float64: each anchor's loss toward the column `background`, 0 or -1.

        The `positives`, (P, 2) as image and anchor, aim at their own `columns`, (P,), instead.
        """
        images, count, width = self.logits.shape
        losses = np.empty((images, count))
        step = _CHUNK // width + 1
        for image, logits in enumerate(self.logits):
            for start in range(0, count, step):
                rows = slice(start, start + step)
                chunk = _widened(logits[rows])
                safe = _magnitude(chunk, "logits", image, start) <= _SAFE_LOGIT
                losses[image, rows] = (_quick_losses if safe else _stable_losses)(chunk, background)
        for start in range(0, len(positives), step):
            at = tuple(positives[start : start + step].T)
            chunk = self.logits[at].astype(np.float64)
            losses[at] = _stable_losses(chunk, columns[start : start + step])
        return losses


def check_batch(
    outputs: BatchOutputs | None,
    boxes: int,
    image: ArrayLike | None,
    labels: ArrayLike,
    classes: int | None,
) -> tuple[int, int, Ints, Ints]:
    """The number of images, the number of classes, and each box's image and class."""
    owner = _whole_numbers(np.zeros(boxes) if image is None else image, boxes, "image", 0)
    label = _whole_numbers(labels, boxes, "class", 1)
    last, highest = int(owner.max(initial=0)), int(label.max(initial=1))
    if outputs is None:
        images, held = last + 1, highest if classes is None else classes
    else:
        images, held = len(outputs.logits), outputs.logits.shape[2] - 1
        if image is None and images > 1 and boxes:
            how = worded(cli="an image column in --box-file", python="`image`")
            raise InputError(
                f"the batch has {images} images.", f"Give each box's image with {how}."
            )
    if last >= images:
        raise InputError(
            f"box {owner.argmax()} is in image {last}, but the batch has "
            f"{counted(images, 'image')}.",
            f"Give each box its index in the batch, from 0 to {images - 1}.",
        )
    if highest > held or classes not in (None, held):
        wanted = f"class {highest}" if highest > held else option("classes", classes)
        raise InputError(
            f"{wanted} does not fit logits for the background and {counted(held, 'class')}.",
            f"Count classes from 1 to {held}, without the background.",
        )
    return images, held, owner, label


def _whole_numbers(values: ArrayLike, boxes: int, name: str, least: int) -> Ints:
    column = np.atleast_1d(values)
    fits = column.shape == (boxes,) and column.dtype.kind in "iuf"
    if not (fits and is_whole(column, least).all()):
        raise InputError(
            f"each box needs one {name}, a whole number from {least}.",
            f"Give {counted(boxes, 'such number')}{'; 0 is the background' if least else ''}.",
        )
    return column.astype(np.intp)


def _batched(values: ArrayLike, name: str, columns: str, lattice: Lattice) -> Floats:
    expected = f"(images, {lattice.total}, {columns}) floats"
    tensor = as_array(values, name)
    found = f"the {name} are {tensor.shape} {tensor.dtype}, where {expected} were expected."
    if tensor.dtype.kind != "f":
        raise InputError(found, "Save them as floats, dequantized if the model is quantized.")
    if tensor.ndim not in (2, 3) or not tensor.size:
        raise InputError(found, "Join the levels into one row for each anchor.")
    if tensor.shape[-1] == lattice.total != tensor.shape[-2]:
        tensor = np.ascontiguousarray(tensor.swapaxes(-1, -2))
    if tensor.shape[-2] != lattice.total:
        if tensor.shape[-1] % lattice.total == 0:
            raise InputError(found, "Reshape them into one row for each anchor.")
        remedy = f"Check {option('shape')} and the detector."
        raise AnchorCountError(found, remedy, [(1, *tensor.shape[-2:])], lattice.shape)
    return tensor if tensor.ndim == 3 else tensor[None]


def _widened(values: Floats) -> Floats:
    """`values` as at least float32. A look-up is twice as quick as NumPy's cast of float16."""
    if values.dtype == np.float16:
        return _every_float16().take(values.view(np.uint16), mode="wrap")
    return values.astype(np.promote_types(values.dtype, np.float32), copy=False)


@cache
def _every_float16() -> Floats:
    with np.errstate(invalid="ignore"):
        return np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)


def _magnitude(values: Floats, name: str, image: int, start: int = 0) -> float:
    """The largest magnitude in (R, C) values, which must be finite. Row 0 is anchor `start`."""
    largest = max(-float(values.min()), float(values.max()))
    if not largest <= _LARGEST:
        row, column = np.argwhere(~(np.abs(values) <= _LARGEST))[0]
        raise InputError(
            f"the {name} of image {image}, anchor {start + row}, hold {values[row, column]}, "
            "where finite float32 numbers were expected.",
            "Save the outputs from before training diverged, and check the input's normalization.",
        )
    return largest


def _check_not_activated(logits: Floats) -> None:
    sample = _widened(logits[0, :: logits.shape[1] // SAMPLE_SIZE + 1])
    in_range = sample.min() >= 0 and sample.max() <= 1
    adds_up = in_range and np.allclose(sample.sum(1), 1, atol=_SUM_ERROR)
    if adds_up and len(np.unique(sample)) > _MADE_UP_VALUES:
        raise InputError(
            "each anchor's logits are from 0 to 1 and add up to 1, so they are probabilities.",
            "Save the outputs from before the softmax.",
        )


def _quick_losses(logits: Floats, background: int) -> Floats:
    """The cross-entropy of (R, C) `logits`, all within `_SAFE_LOGIT`, toward column 0 or -1."""
    powers = np.exp(logits)
    others = np.einsum("rc->r", powers[:, :-1] if background else powers[:, 1:])
    losses: Floats = np.log1p(np.divide(others, powers[:, background], dtype=np.float64))
    return losses


def _stable_losses(logits: Floats, columns: Ints | int) -> Floats:
    """The cross-entropy of each of (R, C) `logits` toward its column, whatever their size."""
    rows = np.arange(len(logits))
    own = logits[rows, columns].astype(np.float64)
    # NumPy finds the maximum of many short rows far faster once they are columns.
    others = logits.T.copy()
    others[columns, rows] = -np.inf
    top = others.max(0)
    with np.errstate(over="ignore", under="ignore"):
        others -= top
        # Smaller exponentials do not change the sum, and are slow to compute.
        powers = np.exp(np.maximum(others, -_SAFE_LOGIT, out=others), out=others)
        losses: Floats = np.logaddexp(0, top - own + np.log(powers.sum(0), dtype=np.float64))
    return losses
