"""A few thousand boxes with the lattices of their images: what every rule works on."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import TypeVar

import numpy as np

from anchorcli.base.arrays import Bools, Floats, Ints
from anchorcli.base.boxes import box_area
from anchorcli.base.errors import InputError
from anchorcli.base.limits import MAX_ANCHORS
from anchorcli.base.results import Progress, unreported
from anchorcli.detector.model import Detector
from anchorcli.matching.inputs import Inputs
from anchorcli.matching.lattices import Lattices

T = TypeVar("T")

_BATCH_BOXES = 4096
_BATCH_BASE_PAIRS = 1 << 18
_BATCH_PAIRS = 1 << 21
_THREADS = 4


class TooManyPairsError(Exception):
    """A batch would take too much memory, and has to be divided."""


class Batch:
    """M boxes in I images, and K base anchors."""

    def __init__(self, detector: Detector, inputs: Inputs) -> None:
        self.detector, self.inputs, self.image = detector, inputs, inputs.image
        # Four sides of at most 65,536 px pack into one number, which is quick to compare.
        frames = (np.hstack([inputs.shapes, inputs.filled]) - 1).astype(np.uint16, order="C")
        _, first, lattice = np.unique(
            frames.view(np.uint64).ravel(), return_index=True, return_inverse=True
        )
        self.lattices = Lattices.of(detector, inputs.shapes[first], inputs.filled[first])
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

    def attempt(part: Inputs) -> Iterator[T]:
        try:
            batch = Batch(detector, part)
            batch.reserve(len(batch) * bases)
            yield work(batch)
        except TooManyPairsError:
            middle = int(np.searchsorted(part.image, len(part.shapes) // 2))
        else:
            return
        yield from attempt(part.subset(slice(middle)))
        yield from attempt(part.subset(slice(middle, None)))

    def run(rows: slice) -> list[T]:
        return list(attempt(inputs.subset(rows)))

    bases = sum(detector.per_cell)
    chunks = inputs.chunks(min(_BATCH_BOXES, _BATCH_BASE_PAIRS // bases))
    results: list[T] = []
    # NumPy releases the interpreter's lock, so batches run side by side.
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _THREADS)) as pool:
        finished = (pool.map if len(chunks) > 1 else map)(run, chunks)
        for rows, parts in zip(chunks, finished, strict=True):
            results += parts
            progress(rows.stop, len(inputs.boxes))
    return results
