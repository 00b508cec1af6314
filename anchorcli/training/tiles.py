"""Slicing large images into overlapping tiles, on the grid that SAHI uses."""

from dataclasses import dataclass, replace

import numpy as np

from anchorcli.base.arrays import Bools, Floats, Ints
from anchorcli.base.boxes import box_area
from anchorcli.base.errors import InputError, option
from anchorcli.base.limits import EPSILON
from anchorcli.base.results import Result
from anchorcli.base.shapes import Shape
from anchorcli.datasets.dataset import Dataset

DEFAULT_OVERLAP = 0.2
"""SAHI's default."""
_LEAST_VISIBLE = 0.1
"""SAHI leaves out a piece that is a smaller share of its box than this."""


@dataclass(frozen=True, eq=False)
class Tiles(Result):
    """The T tiles that hold a dataset's M boxes. Each box is in the tile that shows most of it."""

    shape: Shape
    overlap: float
    dataset: Dataset
    """The tiles as images, with the boxes cut to them."""
    source: Dataset
    """The whole images, with their boxes in the same order."""
    order: Ints
    """(M,) each box's row in the dataset that was sliced."""
    origins: Ints
    """(T, 2) the x and y of each tile's corner in its image."""
    weights: Floats
    """(T,) they turn a sum over these tiles into a mean per image, empty tiles included."""
    lost: Bools
    """(M,) whether even that tile shows too little of the box."""
    cut: int
    """The number of other boxes that no tile shows whole."""

    @property
    def per_image(self) -> float:
        """The mean number of tiles of an image that has boxes."""
        return float(self.weights.sum())

    def summary(self) -> str:
        return f"{self.per_image:.1f} tiles of {self.shape} per image"


def slice_images(dataset: Dataset, shape: Shape, overlap: float) -> Tiles:
    """Tiles start `1 - overlap` of their side apart, and the last is moved back to the edge."""
    if not 0 <= overlap < 1:
        raise InputError(
            f"tiles cannot overlap by {overlap:g}.",
            f"Give a share of their side from 0 to under 1, such as {option('overlap', 0.2)}.",
        )
    image, sides = dataset.image, dataset.sized().shapes[:, ::-1]
    size = np.array(shape[::-1])
    step, extent = size - (overlap * size).astype(int), np.minimum(size, sides)
    counts, last = -((extent - sides) // step) + 1, (sides - extent)[image]

    # On each axis, the tile whose middle is nearest to the box's shows most of it.
    boxes = dataset.boxes.clip(0, np.tile(sides[image], 2))
    ideal = (boxes[:, :2] + boxes[:, 2:] - extent[image]) / 2
    place = (ideal // step).clip(0, counts[image] - 1).astype(np.intp)
    before, after = (np.minimum(k * step, last) for k in (place, place + 1))
    place += (after > before) & (after - ideal < ideal - before)

    totals = counts.prod(1)
    key = (totals.cumsum() - totals)[image] + place[:, 1] * counts[image, 0] + place[:, 0]
    order = np.argsort(key, kind="stable")
    first = np.diff(key[order], prepend=-1) > 0
    tile, owner = first.cumsum() - 1, image[first]
    origins = np.minimum(place * step, last)[order[first]]
    source = replace(dataset, boxes=dataset.boxes[order], label=dataset.label[order])
    moved = source.boxes - np.tile(origins[tile], 2)
    pieces = moved.clip(0, np.tile(extent[image], 2))
    visible = box_area(pieces) / np.maximum(box_area(boxes)[order], 1e-300)
    lost, with_boxes = visible < _LEAST_VISIBLE, np.bincount(owner)
    tiled = replace(
        source,
        names=[dataset.names[k] for k in owner.tolist()],
        sources=(),
        image_ids=(),
        overshoot=np.take(dataset.overshoot, owner).tolist() if len(dataset.overshoot) else (),
        shapes=extent[owner, ::-1],
        boxes=np.where(lost[:, None], moved, pieces),
        image=tile,
    )
    return Tiles(
        shape=shape,
        overlap=overlap,
        dataset=tiled,
        source=source,
        order=order,
        origins=origins,
        weights=totals[owner] / with_boxes[owner] / np.count_nonzero(with_boxes),
        lost=lost,
        cut=int(np.count_nonzero(~lost & (visible < 1 - EPSILON))),
    )
