"""Boxes as the network sees them: in the inputs that a detector's resize makes."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from anchorcli.base.arrays import Bools, Floats, Ints
from anchorcli.base.boxes import from_xyxy
from anchorcli.base.errors import InputError, option
from anchorcli.base.limits import MAX_SIDE
from anchorcli.base.results import Result
from anchorcli.base.shapes import Shape, ShapeLike
from anchorcli.base.text import counted
from anchorcli.datasets.dataset import Dataset
from anchorcli.detector.model import Detector
from anchorcli.detector.resize import Placement
from anchorcli.detector.training import Training

DROPS = ("cropped-out", "under-min-side", "over-max-boxes", "over-max-aspect", "rejected-file")
"""Why a box never reaches the matcher."""
_LARGEST_FRACTION = 1.5
"""A box in fractions of an image passes 1 by half its side, if it is centered on the edge."""


@dataclass(frozen=True, eq=False)
class Inputs(Result):
    """M boxes in I network inputs, each of which may have its own shape."""

    boxes: Floats
    """(M, 4) float64 xyxy, in input pixels."""
    image: Ints
    """(M,) each box's input, ascending."""
    shapes: Ints
    """(I, 2) each input's height and width."""
    filled: Ints
    """(I, 2) how far down and across the image reaches; the rest is padding."""

    def summary(self) -> str:
        """The numbers of boxes and inputs."""
        return f"{counted(len(self.boxes), 'box')} in {counted(len(self.shapes), 'input')}"

    @classmethod
    def of_dataset(
        cls,
        detector: Detector,
        dataset: Dataset,
        shape: ShapeLike | None = None,
        *,
        training: bool = False,
    ) -> Self:
        """The images that have boxes, after `Detector.place`. Each box keeps its row."""
        if shape is not None:
            detector.lattice(shape)
        used, image = _renumbered(dataset.sized().image)
        height, width = dataset.shapes[used].T.astype(np.float64)
        placed = detector.place(height, width, shape, training=training)
        return cls.of_placed(placed, dataset.boxes, image, lambda k: dataset.names[used[k]])

    @classmethod
    def of_placed(
        cls,
        placed: Placement,
        boxes: Floats,
        image: Ints,
        name: Callable[[int], str] = lambda k: "this image",
    ) -> Self:
        """(M, 4) `boxes` in image pixels, in the inputs of one placed image or of several."""
        placed = Placement(*np.broadcast_arrays(*np.atleast_1d(*placed)))
        sides = np.stack([placed.tensor_height, placed.tensor_width], 1)
        check_sides(sides, name)
        shapes = np.ceil(sides).astype(np.intp)
        ends = np.stack([placed.top + placed.resized_height, placed.left + placed.resized_width], 1)
        boxes = Placement(*(field[image] for field in placed)).to_input(boxes)
        return cls(boxes, image, shapes, np.minimum(np.ceil(ends).astype(np.intp), shapes))

    def same_as(self, other: Self) -> bool:
        """Whether both hold the same boxes in the same inputs."""
        return all(map(np.array_equal, vars(self).values(), vars(other).values()))

    def dropped(
        self, detector: Detector, cropped: Bools | bool = False, dataset: Dataset | None = None
    ) -> Ints:
        """(M,) why the detector's loader drops each box: an index into `DROPS`, or -1.

        If these are the boxes of a `dataset`, its label files are judged too.
        """
        codes = drop_codes(detector.training or Training(), self.boxes, self.image, cropped)
        if dataset:
            codes[rejected_images(detector, dataset)[dataset.image]] = DROPS.index("rejected-file")
        return codes

    def subset(self, rows: Ints | slice) -> Self:
        """The boxes at `rows`, which ascend, and only their inputs."""
        used, image = _renumbered(self.image[rows])
        return type(self)(self.boxes[rows], image, self.shapes[used], self.filled[used])

    def chunks(self, boxes: int) -> list[slice]:
        """Runs of about `boxes` rows that never divide an image."""
        starts = np.unique(np.searchsorted(self.image, self.image[::boxes])).tolist()
        return [slice(*ends) for ends in pairwise([*starts, len(self.image)])]


def check_sides(sides: Floats | Ints, name: Callable[[int], str]) -> None:
    """Refuse (I, 2) input shapes that are too long to match. `name` names an input's image."""
    if sides.max(initial=0) > MAX_SIDE:
        raise InputError(
            f"the network input for {name(int(sides.max(1).argmax()))} "
            f"would be {sides.max():,.0f} px long, and the limit is {MAX_SIDE:,}.",
            f"Check that image's size, set the input size with {option('shape')}, or slice large "
            f"images with coverage's {option('tile')}.",
        )


def drop_codes(table: Training, boxes: Floats, image: Ints, cropped: Bools | bool = False) -> Ints:
    """(M,) an index into `DROPS` for each box that is `cropped` out or filtered, or else -1."""
    codes = np.full(len(boxes), -1, np.int8)
    width, height = boxes[:, 2] - boxes[:, 0], boxes[:, 3] - boxes[:, 1]
    shorter = np.minimum(width, height)
    if table.max_aspect:
        too_thin = np.maximum(width, height) >= table.max_aspect * shorter
        codes[too_thin] = DROPS.index("over-max-aspect")
    if table.min_side:
        codes[shorter <= table.min_side] = DROPS.index("under-min-side")
    codes[cropped] = DROPS.index("cropped-out")
    if table.max_boxes:
        kept = np.flatnonzero(codes < 0)
        earlier, later = kept[: -table.max_boxes], kept[table.max_boxes :]
        codes[later[image[earlier] == image[later]]] = DROPS.index("over-max-boxes")
    return codes


def rejected_images(detector: Detector, dataset: Dataset) -> Bools:
    """(I,) whether the detector's loader leaves each image out for the values in its label file."""
    margin = (detector.training or Training()).label_margin
    if margin is None or not len(dataset.overshoot):
        return np.zeros(len(dataset.names), bool)
    return np.array(dataset.overshoot) > margin


def _renumbered(image: Ints) -> tuple[Ints, Ints]:
    """The distinct values of an ascending array, and each element's place among them."""
    new = np.diff(image, prepend=-1) > 0
    return image[new], np.cumsum(new) - 1


def check_pixels(boxes: Floats, shape: Shape, surface: str) -> None:
    """Refuse (M, 4) `boxes` that are mostly fractions of the `surface`, and not its pixels."""
    small = boxes[np.abs(boxes).max(1, initial=0) < _LARGEST_FRACTION]
    if 2 * len(small) > len(boxes) and (small % 1).any():
        raise InputError(
            f"boxes are pixels of the {shape} {surface}, not fractions, as these seem to be.",
            f"Multiply x by {shape.width} and y by {shape.height}.",
        )


def box_notes(boxes: Floats, shape: Shape, surface: str) -> list[str]:
    """A note if some of the (M, 4) `boxes` lie outside the `surface` that has `shape`."""
    centers = from_xyxy(boxes, "cxcywh")[:, :2]
    outside = int(np.count_nonzero(((centers < 0) | (centers > shape[::-1])).any(1)))
    seen = f"{counted(outside, 'box')} centered outside the {shape} {surface}"
    return [f"{seen}: give the {surface}'s own pixels"] if outside else []
