"""Boxes as the network sees them: in the tensors that a detector's resize makes."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.boxes import to_tensor
from anchorcli.base.errors import InputError
from anchorcli.base.limits import MAX_SIDE
from anchorcli.base.shapes import ShapeLike
from anchorcli.datasets.dataset import Dataset
from anchorcli.detector.model import Detector
from anchorcli.detector.resize import Placement


@dataclass(frozen=True, eq=False)
class Scenes:
    """M boxes in I tensors, each of which may have its own shape."""

    boxes: Floats
    """(M, 4) float64 xyxy, in tensor pixels."""
    image: Ints
    """(M,) each box's tensor, ascending."""
    shapes: Ints
    """(I, 2) each tensor's height and width."""
    filled: Ints
    """(I, 2) how far down and across the picture reaches; the rest is padding."""

    @classmethod
    def of_dataset(
        cls, detector: Detector, dataset: Dataset, shape: ShapeLike | None = None
    ) -> Self:
        """The images that have boxes, resized by `detector`; `shape` fixes the tensor."""
        if shape is not None:
            detector.lattice(shape)
        used, image = _renumbered(dataset.sized().image)
        height, width = dataset.shapes[used].T.astype(np.float64)
        placed = Placement(*np.broadcast_arrays(*detector.place(height, width, shape)))
        shapes = np.stack([placed.tensor_height, placed.tensor_width], 1)
        if shapes.max(initial=0) > MAX_SIDE:
            raise InputError(
                f"the tensor for {dataset.names[used[shapes.max(1).argmax()]]} would be "
                f"{shapes.max():,.0f} px long, and the limit is {MAX_SIDE:,}.",
                "Check that image's size, or fix the tensor with --shape.",
            )
        filled = np.stack(
            [placed.top + placed.resized_height, placed.left + placed.resized_width], 1
        )
        boxes = to_tensor(dataset.boxes, Placement(*(field[image] for field in placed)))
        shapes = np.ceil(shapes).astype(np.intp)
        return cls(boxes, image, shapes, np.minimum(np.ceil(filled).astype(np.intp), shapes))

    def subset(self, rows: Ints | slice) -> Self:
        """The boxes at `rows`, which ascend, and only their tensors."""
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
