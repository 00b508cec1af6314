"""A few thousand boxes with the lattices of their images: what every rule works on."""

from functools import cached_property

import numpy as np

from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.boxes import box_area
from anchorcli.base.errors import InputError
from anchorcli.base.limits import MAX_ANCHORS
from anchorcli.detector.model import Detector
from anchorcli.matching.lattices import Lattices
from anchorcli.matching.scenes import Scenes

_COMFORTABLE_PAIRS = 1 << 21


class TooManyPairsError(Exception):
    """A batch needs more memory than its images would, a few at a time."""


class Batch:
    """M boxes in I images, and K base anchors."""

    def __init__(self, detector: Detector, scenes: Scenes) -> None:
        self.detector, self.scenes, self.image = detector, scenes, scenes.image
        # Four sides of at most 65,536 px pack into one number, which is quick to tell apart.
        frames = (np.hstack([scenes.shapes, scenes.filled]) - 1).astype(np.uint16, order="C")
        _, first, lattice = np.unique(
            frames.view(np.uint64).ravel(), return_index=True, return_inverse=True
        )
        self.lattices = Lattices.of(detector, scenes.shapes[first], scenes.filled[first])
        self.lattice: Ints = lattice[self.image]
        """(M,) each box's row in the lattices' tables."""
        self.totals: Ints = self.lattices.total[lattice]
        """(I,) each image's anchors."""
        self.origin: Ints = (np.cumsum(self.totals) - self.totals)[self.image]
        """(M,) the key of the first anchor of each box's image."""
        extra = detector.recipe.inclusive
        boxes = np.add(scenes.boxes, [0, 0, extra, extra], order="F")
        self.x1, self.y1, self.x2, self.y2 = boxes.T
        self.area = box_area(boxes)
        # The floor keeps the ratios of absurdly thin boxes finite.
        self.width, self.height = np.maximum(boxes.T[2:] - boxes.T[:2], 1e-100)

    def __len__(self) -> int:
        return len(self.image)

    @property
    def fullest(self) -> int:
        """The most boxes in one image."""
        return int(np.bincount(self.image).max())

    def plane(self, box: Ints, base: Ints) -> Ints:
        """One number for each `box`'s image and a `base` anchor together."""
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
        if pairs > _COMFORTABLE_PAIRS and len(self.totals) > 1:
            raise TooManyPairsError
        if pairs > MAX_ANCHORS:
            raise InputError(
                f"one image has {pairs:,.0f} pairs of a box and a nearby anchor, "
                f"and the limit is {MAX_ANCHORS:,}.",
                "Match fewer boxes at once, or keep large anchors off the fine levels.",
            )
