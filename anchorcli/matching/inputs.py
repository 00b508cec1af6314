"""Boxes as the network sees them: in the inputs that a detector's resize makes."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.boxes import from_xyxy
from anchorcli.base.errors import InputError
from anchorcli.base.limits import MAX_SIDE
from anchorcli.base.shapes import Shape, ShapeLike
from anchorcli.base.text import counted
from anchorcli.datasets.dataset import Dataset
from anchorcli.detector.model import Detector
from anchorcli.detector.resize import Placement


@dataclass(frozen=True, eq=False)
class Inputs:
    """M boxes in I network inputs, each of which may have its own shape."""

    boxes: Floats
    """(M, 4) float64 xyxy, in input pixels."""
    image: Ints
    """(M,) each box's input, ascending."""
    shapes: Ints
    """(I, 2) each input's height and width."""
    filled: Ints
    """(I, 2) how far down and across the image reaches; the rest is padding."""

    @classmethod
    def of_dataset(
        cls, detector: Detector, dataset: Dataset, shape: ShapeLike | None = None
    ) -> Self:
        """The images that have boxes, resized by `detector`; `shape` fixes the input's shape."""
        if shape is not None:
            detector.lattice(shape)
        used, image = _renumbered(dataset.sized().image)
        height, width = dataset.shapes[used].T.astype(np.float64)
        placed = Placement(*np.broadcast_arrays(*detector.place(height, width, shape)))
        shapes = np.stack([placed.tensor_height, placed.tensor_width], 1)
        if shapes.max(initial=0) > MAX_SIDE:
            raise InputError(
                f"the network input for {dataset.names[used[shapes.max(1).argmax()]]} would be "
                f"{shapes.max():,.0f} px long, and the limit is {MAX_SIDE:,}.",
                "Check that image's size, or set the input size with --shape.",
            )
        filled = np.stack(
            [placed.top + placed.resized_height, placed.left + placed.resized_width], 1
        )
        boxes = Placement(*(field[image] for field in placed)).to_input(dataset.boxes)
        shapes = np.ceil(shapes).astype(np.intp)
        return cls(boxes, image, shapes, np.minimum(np.ceil(filled).astype(np.intp), shapes))

    def subset(self, rows: Ints | slice) -> Self:
        """The boxes at `rows`, which ascend, and only their inputs."""
        used, image = _renumbered(self.image[rows])
        return type(self)(self.boxes[rows], image, self.shapes[used], self.filled[used])

    def chunks(self, boxes: int) -> list[slice]:
        """Runs of about `boxes` rows that never divide an image."""
        starts = np.unique(np.searchsorted(self.image, self.image[::boxes])).tolist()
        return [slice(*ends) for ends in pairwise([*starts, len(self.image)])]


def _renumbered(image: Ints) -> tuple[Ints, Ints]:
    """The distinct values of an ascending array, and each element's place among them."""
    new = np.diff(image, prepend=-1) > 0
    return image[new], np.cumsum(new) - 1


def box_notes(boxes: Floats, shape: Shape, surface: str) -> list[str]:
    """Signs that (M, 4) xyxy `boxes` are not in the pixels of the `surface` that has `shape`."""
    notes = []
    if len(boxes) and np.abs(boxes).max() <= 1:
        notes.append(f"every box is within one pixel: give the {surface}'s pixels, not fractions")
    centers = from_xyxy(boxes, "cxcywh")[:, :2]
    if outside := np.count_nonzero(((centers < 0) | (centers > shape[::-1])).any(1)):
        notes.append(
            f"{counted(int(outside), 'box')} centered outside the {shape} {surface}: "
            f"give the {surface}'s own pixels"
        )
    return notes
