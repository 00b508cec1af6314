"""The SSD paper's augmentation: a random patch of each image, stretched and randomly flipped."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from anchorcli.base.arguments import checked
from anchorcli.base.arrays import Bools, Floats, Ints
from anchorcli.base.boxes import aligned_iou, as_boxes, box_area
from anchorcli.base.errors import InputError
from anchorcli.base.results import Result
from anchorcli.base.shapes import Shape, ShapeLike, as_shape
from anchorcli.base.text import counted, percent
from anchorcli.datasets.dataset import Dataset

MIN_IOUS = (np.nan, 0.1, 0.3, 0.5, 0.7, 0.9, 0)
"""The equally likely modes: the whole image, five minimum IoUs, and an unconstrained patch."""
MIN_AREA = 0.1
MAX_RATIO = 2
TRIES = 50
SSD_SHAPE = Shape(300, 300)

MAX_CROPS = 100_000
MAX_CROPPED_BOXES = 10_000_000

_BLOCK = 16_384
_PAIRS_AT_ONCE = 4096
"""With fewer boxes than this, several tries are made at once, to save on NumPy calls."""


@dataclass(frozen=True, eq=False)
class Crop(Result):
    """One crop, with the M boxes that it keeps."""

    mode: Literal["whole", "min-iou", "free"]
    """The mode that was drawn, even if the crop then fell back to the whole image."""
    min_iou: float | None
    fallback: bool
    """No try succeeded, so the window is the whole image."""
    window: tuple[int, int, int, int]
    """xyxy, in image pixels."""
    image_shape: Shape
    shape: Shape
    """The network input that the window is stretched to."""
    flipped: bool
    boxes: Floats
    """(M, 4) xyxy, in input pixels."""
    objects: Ints
    """(M,) each box's index among the boxes that were given."""

    @property
    def area(self) -> float:
        """The window's share of the image."""
        x1, y1, x2, y2 = self.window
        return (x2 - x1) * (y2 - y1) / (self.image_shape.height * self.image_shape.width)

    def summary(self) -> str:
        """The window's size and the boxes that it keeps."""
        return f"{percent(self.area, 0)} of the image, with {counted(len(self.boxes), 'box')}"


@dataclass(frozen=True, eq=False)
class Crops(Result):
    """K crops and the M boxes that they keep, as columns. Indexing gives one `Crop`."""

    min_iou: Floats
    """(K,) the IoU that the patch must reach: 0 if unconstrained, NaN for the whole image."""
    fallback: Bools
    """(K,) no try succeeded, so the window is the whole image."""
    windows: Ints
    """(K, 4) xyxy, in image pixels."""
    image_shapes: Ints
    """(K, 2) height and width of the image that each window is in."""
    shapes: Ints
    """(K, 2) height and width of the network input that each window is stretched to."""
    flipped: Bools
    """(K,) mirrored left to right."""
    boxes: Floats
    """(M, 4) xyxy, in input pixels, grouped by crop."""
    crop: Ints
    """(M,) each box's crop."""
    objects: Ints
    """(M,) each box's index among the boxes that were given."""

    def __len__(self) -> int:
        return len(self.windows)

    def __getitem__(self, index: int) -> Crop:
        index = range(len(self))[index]
        rows = slice(*np.searchsorted(self.crop, [index, index + 1]))
        asked = float(self.min_iou[index])
        return Crop(
            mode="min-iou" if asked > 0 else "free" if asked == 0 else "whole",
            min_iou=asked if asked > 0 else None,
            fallback=bool(self.fallback[index]),
            window=tuple(self.windows[index].tolist()),
            image_shape=Shape(*self.image_shapes[index].tolist()),
            shape=Shape(*self.shapes[index].tolist()),
            flipped=bool(self.flipped[index]),
            boxes=self.boxes[rows],
            objects=self.objects[rows],
        )

    def __iter__(self) -> Iterator[Crop]:
        return (self[index] for index in range(len(self)))

    def summary(self) -> str:
        """The number of crops and of boxes."""
        return f"{counted(len(self), 'crop')} with {counted(len(self.boxes), 'box')}"


@checked
def sample_crops(
    boxes: ArrayLike,
    image_shape: ShapeLike,
    count: int = 12,
    *,
    shape: ShapeLike = SSD_SHAPE,
    seed: int = 0,
    every_object: bool = False,
) -> Crops:
    """`count` crops of one image, whose `boxes` are (M, 4) xyxy pixels, stretched to `shape`.

    At least one object in a patch must reach the minimum IoU. With `every_object`, all must.
    """
    objects = as_boxes(boxes)
    most = min(MAX_CROPS, MAX_CROPPED_BOXES // max(len(objects), 1))
    if not 1 <= count <= most:
        raise InputError(
            f"cannot sample {counted(count, 'crop')} of {counted(len(objects), 'box')}.",
            f"Ask for 1 to {most:,} crops.",
        )
    crop, source = np.indices((count, len(objects))).reshape(2, -1)
    image_shapes, shapes = (np.tile(as_shape(each), (count, 1)) for each in (image_shape, shape))
    crops = _crop_each(objects[source], crop, image_shapes, shapes, seed, every_object)
    return replace(crops, objects=source[crops.objects])


@checked
def crop_dataset(
    dataset: Dataset, *, shape: ShapeLike | None = None, seed: int = 0, every_object: bool = False
) -> Crops:
    """One crop of each image, stretched to `shape` or, by default, to that image's size."""
    sizes = dataset.sized().shapes
    shapes = sizes if shape is None else np.tile(as_shape(shape), (len(sizes), 1))
    return _crop_each(dataset.boxes, dataset.image, sizes, shapes, seed, every_object)


@checked
def augment(dataset: Dataset, *, seed: int = 0, every_object: bool = False) -> Dataset:
    """`dataset` with each image replaced by a crop of it.

    A crop is stretched back to its image's shape, so it magnifies the objects whatever a
    detector's own resize then does. Boxes that a crop leaves out count as `cropped-out`.
    """
    return with_crops(dataset, crop_dataset(dataset, seed=seed, every_object=every_object))


def with_crops(dataset: Dataset, crops: Crops) -> Dataset:
    """`dataset` with each image replaced by the crop that `crop_dataset` made of it."""
    lost = len(dataset.boxes) - len(crops.boxes)
    return replace(
        dataset,
        shapes=crops.shapes,
        boxes=crops.boxes,
        image=crops.crop,
        label=dataset.label[crops.objects],
        skipped={**dataset.skipped, "cropped-out": lost} if lost else dataset.skipped,
        notes=(*dataset.notes, fallback_summary(crops)),
    )


def fallback_summary(crops: Crops) -> str:
    """How many crops found no patch, in words."""
    failed = int(crops.fallback.sum())
    return (
        f"{failed:,} of {counted(len(crops), 'crop')} ({percent(failed / max(len(crops), 1))}) "
        f"fell back to the whole image after {TRIES} tries"
    )


def _crop_each(
    boxes: Floats, image: Ints, image_shapes: Ints, shapes: Ints, seed: int, every_object: bool
) -> Crops:
    """A crop for each row of `image_shapes`. `image`, ascending, gives each box's row."""
    if seed < 0:
        raise InputError(f"the seed {seed} is negative.", "Use 0 or a larger whole number.")
    rng = np.random.default_rng(seed)
    min_iou = rng.choice(MIN_IOUS, len(shapes))
    flipped = rng.random(len(shapes)) < 0.5
    sides = image_shapes[:, ::-1].astype(np.float64)
    windows, found = _find_windows(rng, boxes, image, sides, min_iou, every_object)

    kept = np.flatnonzero(_holds_center(windows.take(image, 0), boxes))
    crop = image[kept]
    # Cut the boxes to their windows, mirror them, and stretch them to the input.
    low, high = windows.take(crop, 0).T.reshape(2, 2, -1)
    corners = (boxes.take(kept, 0).T.reshape(2, 2, -1).clip(low, high) - low) / (high - low)
    corners[:, 0] = np.where(flipped[crop], 1 - corners[::-1, 0], corners[:, 0])
    moved = (corners * shapes.take(crop, 0).T[::-1]).reshape(4, -1).T.copy()
    fallback, pixels = ~found & ~np.isnan(min_iou), windows.astype(np.int64)
    return Crops(min_iou, fallback, pixels, image_shapes, shapes, flipped, moved, crop, kept)


def _find_windows(
    rng: Generator, boxes: Floats, image: Ints, sides: Floats, min_iou: Floats, every_object: bool
) -> tuple[Floats, Bools]:
    """Each image's first patch that passes, or the whole image, (I, 4); and which found one."""
    windows = np.hstack([np.zeros_like(sides), sides])
    found = np.zeros(len(sides), bool)
    # IoU is at most a box's area over the patch's, so most small boxes can be skipped.
    hopeful = box_area(boxes) >= (min_iou * MIN_AREA * box_area(windows))[image]
    if every_object:
        hopeful = np.bincount(image, hopeful, len(sides))[image] > 0
    every = np.flatnonzero(hopeful)
    # Work in blocks that fit the processor's cache, and never split an image between two.
    cuts = np.searchsorted(image[every], image[every[_BLOCK::_BLOCK]])
    for rows in np.split(every, cuts):
        left = TRIES
        while left and len(rows):
            tries, owner = min(max(_PAIRS_AT_ONCE // len(rows), 1), left), image[rows]
            first = np.diff(owner, prepend=-1) > 0
            starts, pending = np.flatnonzero(first), owner[first]
            patches, passes = _draw_patches(rng, sides.take(pending, 0), tries)
            tried, own = patches.take(first.cumsum() - 1, 1), boxes.take(rows, 0)
            kept, reaches = _holds_center(tried, own), aligned_iou(tried, own) >= min_iou[owner]
            passes &= np.logical_or.reduceat(kept & reaches, starts, 1)
            if every_object:
                passes &= np.logical_and.reduceat(~kept | reaches, starts, 1)
            done = np.flatnonzero(passes.any(0))
            windows[pending[done]] = patches[passes[:, done].argmax(0), done]
            found[pending[done]] = True
            rows, left = rows[~found[owner]], left - tries
    return windows, found


def _draw_patches(rng: Generator, sides: Floats, tries: int) -> tuple[Floats, Bools]:
    """Random whole-pixel patches, (tries, I, 4), of images whose `sides` are (I, 2) as w, h.

    Also which of them, (tries, I), are still within the limits after rounding.
    """
    size = (tries, len(sides))
    # As in the authors' code, the side's scale and the ratio are uniform, and the ratio is
    # then clamped so that the patch fits.
    area = rng.uniform(MIN_AREA**0.5, 1, size) ** 2
    ratio = rng.uniform(1 / MAX_RATIO, MAX_RATIO, size).clip(area, 1 / area)
    full_width, full_height = sides.T
    width = np.rint(full_width * np.sqrt(area * ratio))
    height = np.rint(full_height * np.sqrt(area / ratio))
    x = np.floor(rng.random(size) * (full_width - width + 1))
    y = np.floor(rng.random(size) * (full_height - height + 1))

    across, down = width * full_height, height * full_width
    allowed = width * height >= MIN_AREA * full_width * full_height
    allowed &= (across <= MAX_RATIO * down) & (down <= MAX_RATIO * across)
    return np.stack([x, y, x + width, y + height], -1), allowed


def _holds_center(windows: Floats, boxes: Floats) -> Bools:
    x, y = (boxes[:, 0] + boxes[:, 2]) / 2, (boxes[:, 1] + boxes[:, 3]) / 2
    left, top, right, bottom = np.moveaxis(windows, -1, 0)
    inside: Bools = (left < x) & (x < right) & (top < y) & (y < bottom)
    return inside
