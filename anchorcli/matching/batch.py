"""What every rule works on: a batch of a few thousand boxes, and their pairs with anchors."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from anchorcli.base.arrays import Bools, Floats, Ints, stable_sort
from anchorcli.base.boxes import box_area
from anchorcli.base.errors import InputError
from anchorcli.base.limits import MAX_ANCHORS
from anchorcli.base.results import Progress, unreported
from anchorcli.detector.model import Detector
from anchorcli.matching.inputs import Inputs
from anchorcli.matching.lattices import lattices_of

T = TypeVar("T")

# These trade speed against memory, and change no result. A batch has enough boxes to spread the
# cost of each NumPy call, and few enough pairs that its arrays take only megabytes.
_BATCH_BOXES = 4096
_BATCH_BASE_PAIRS = 1 << 18
_BATCH_PAIRS = 1 << 21
_THREADS = 4


class TooManyPairsError(Exception):
    """A batch would take too much memory, and has to be divided."""


class Batch:
    """M boxes in I images, and K base anchors."""

    def __init__(self, detector: Detector, inputs: Inputs, first: int = 0) -> None:
        self.rows = slice(first, first + len(inputs.boxes))
        """Where these boxes are among those that were divided into batches."""
        self.detector, self.inputs, self.image = detector, inputs, inputs.image
        self.lattices, lattice = lattices_of(detector, inputs.shapes, inputs.filled)
        self.lattice: Ints = lattice[self.image]
        """(M,) each box's row in the lattices' tables."""
        self.totals: Ints = self.lattices.total[lattice]
        """(I,) the number of anchors in each image."""
        self.origin: Ints = (np.cumsum(self.totals) - self.totals)[self.image]
        """(M,) the key of the first anchor of each box's image."""
        extra = detector.recipe.inclusive
        boxes = np.add(inputs.boxes, [0, 0, extra, extra], order="F")
        self.x1, self.y1, self.x2, self.y2 = boxes.T
        self.area = box_area(boxes)
        # The floor keeps the ratios of absurdly thin boxes finite.
        self.width, self.height = np.maximum(boxes.T[2:] - boxes.T[:2], 1e-100)

    def __len__(self) -> int:
        return len(self.image)

    @property
    def most_boxes(self) -> int:
        """The number of boxes in the most crowded image."""
        return int(np.bincount(self.image).max())

    @property
    def centered_inside(self) -> Bools:
        """(M,) whether each box's center is in its input."""
        (height, width), (x1, y1, x2, y2) = self.inputs.shapes[self.image].T, self.inputs.boxes.T
        inside: Bools = (np.abs(x1 + x2 - width) <= width) & (np.abs(y1 + y2 - height) <= height)
        return inside

    def marked(self, boxes: Ints) -> Bools:
        """(M,) whether each box is among `boxes`."""
        marks = np.zeros(len(self), bool)
        marks[boxes] = True
        return marks

    def plane(self, box: Ints, base: Ints) -> Ints:
        """A distinct number for each combination of a `box`'s image and a `base` anchor."""
        return self.image[box] * self.lattices.bases + base

    def sizes(self, rows: Ints | slice = slice(None)) -> tuple[Floats, Floats]:
        """The base anchors' widths and heights for the boxes at `rows`: (R, K) or (1, K)."""
        width, height = (
            table[:1] if (table == table[0]).all() else table[self.lattice[rows]]
            for table in (self.lattices.x.size, self.lattices.y.size)
        )
        return width, height

    @cached_property
    def concentric(self) -> Floats:
        """(M, K) the IoU of each box with each base anchor centered on it."""
        width, height = self.sizes()
        shared: Floats = np.minimum(self.width[:, None], width)
        shared *= np.minimum(self.height[:, None], height)
        union = self.area[:, None] + width * height
        union -= shared
        shared /= union
        return shared

    def reachable(self, floor: Floats, rows: Ints | slice = slice(None)) -> tuple[Ints, Ints]:
        """Each position in `rows` and base anchor that could give an IoU of `floor`.

        `floor` is (R, 1) or (R, K). No cell beats the concentric IoU by more than rounding.
        """
        lattices = self.lattices
        rounding = lattices.slack / min(lattices.x.size.min(), lattices.y.size.min())
        found = np.flatnonzero(self.concentric[rows] >= floor * max(1 - 4 * rounding, 1e-300))
        row = found // lattices.bases
        return row, found - row * lattices.bases

    def reserve(self, pairs: float) -> None:
        """Stop before `pairs` pairs are built, if they are too many to hold at once."""
        if pairs > _BATCH_PAIRS and len(self.totals) > 1:
            raise TooManyPairsError
        if pairs > MAX_ANCHORS:
            raise InputError(
                f"one image has {pairs:,.0f} pairs of a box and a nearby anchor, "
                f"and the limit is {MAX_ANCHORS:,}.",
                "Match fewer boxes at once, or keep large anchors off the fine levels.",
            )


def in_batches(
    work: Callable[[Batch], T], detector: Detector, inputs: Inputs, progress: Progress = unreported
) -> list[T]:
    """The results of `work` on batches of whole images, in order."""

    def run(rows: slice) -> list[T]:
        part = inputs.subset(rows)
        with suppress(TooManyPairsError):
            batch = Batch(detector, part, rows.start)
            batch.reserve(len(batch) * bases)
            return [work(batch)]
        middle = rows.start + int(np.searchsorted(part.image, len(part.shapes) // 2))
        return run(slice(rows.start, middle)) + run(slice(middle, rows.stop))

    bases = sum(detector.per_cell)
    chunks = inputs.chunks(min(_BATCH_BOXES, _BATCH_BASE_PAIRS // bases))
    results: list[T] = []
    if len(chunks) == 1:
        return run(chunks[0])
    # NumPy releases the interpreter's lock, so batches run side by side.
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _THREADS)) as pool:
        for rows, parts in zip(chunks, pool.map(run, chunks), strict=True):
            results += parts
            progress(rows.stop, len(inputs.boxes))
    return results


class Pairs(NamedTuple):
    """P pairs in a batch of images. Every field is (P,)."""

    box: Ints
    base: Ints
    """The anchor's base anchor, counted through all levels."""
    key: Ints
    """The anchor's index plus the number of anchors in earlier images, so that it is unique."""
    iou: Floats

    def take(self, rows: Ints | Bools) -> "Pairs":
        """The pairs that `rows` lists or marks."""
        at = np.flatnonzero(rows) if rows.dtype == bool else rows
        return Pairs(self.box[at], self.base[at], self.key[at], self.iou[at])


NO_PAIRS = Pairs(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0))


def joined(*parts: Pairs) -> Pairs:
    """All the pairs of `parts`, in order."""
    return Pairs(*(np.concatenate(columns) for columns in zip(NO_PAIRS, *parts, strict=True)))


def winners(key: Ints, merit: Floats | Ints) -> Bools:
    """For each distinct `key`, mark the row of highest `merit`; the earliest on a tie."""
    order, ordered = stable_sort(key)
    repeats = np.zeros(len(key) + 1, bool)
    np.equal(ordered[1:], ordered[:-1], out=repeats[1:-1])
    # Most anchors are wanted by one box, and only the others need comparing.
    shared = np.flatnonzero(repeats[1:] | repeats[:-1])
    rows, group = order[shared], np.cumsum(~repeats[shared]) - 1
    merits = merit[rows].astype(np.float64)
    top = np.full(len(rows), -np.inf)
    np.maximum.at(top, group, merits)
    tied = np.flatnonzero(merits == top[group])
    won = np.ones(len(key), bool)
    won[rows] = False
    won[rows[tied[np.diff(group[tied], prepend=-1) > 0]]] = True
    return won


def runs(counts: Ints) -> tuple[Ints, Ints]:
    """For runs of `counts` elements laid end to end, each element's run and each run's start."""
    ends = np.cumsum(counts)
    starts = np.bincount(ends[:-1], minlength=ends[-1] + 1)[:-1] if len(ends) else ends
    return np.cumsum(starts), ends - counts
