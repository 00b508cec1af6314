"""SSD's crop augmentation: a random patch of each image, stretched and perhaps flipped."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from anchorcli.base.arrays import Bools, Floats, Ints
from anchorcli.base.boxes import as_boxes, box_area, box_iou
from anchorcli.base.errors import InputError
from anchorcli.base.shapes import Shape, ShapeLike, as_shape
from anchorcli.base.text import counted
from anchorcli.datasets.dataset import Dataset
from anchorcli.training.crop_results import Crops

MIN_IOUS = (np.nan, 0.1, 0.3, 0.5, 0.7, 0.9, 0)
"""The modes, each as likely: the whole image, five minimum IoUs, and a free patch."""
MIN_AREA = 0.1
MAX_RATIO = 2
TRIES = 50
SSD_SHAPE = Shape(300, 300)

MAX_CROPS = 100_000
MAX_CROPPED_BOXES = 10_000_000

_BLOCK = 16_384
_PAIRS_AT_ONCE = 4096
"""With fewer boxes than this, a round makes several tries, since a NumPy call costs more."""


def sample_crops(
    boxes: ArrayLike,
    image_shape: ShapeLike,
    count: int = 12,
    *,
    shape: ShapeLike = SSD_SHAPE,
    seed: int = 0,
    every_object: bool = False,
) -> Crops:
    """`count` crops of one picture, whose `boxes` are (M, 4) xyxy pixels, stretched to `shape`.

    One kept object has to reach a mode's minimum IoU; with `every_object`, all that are kept.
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


def crop_dataset(
    dataset: Dataset, *, shape: ShapeLike | None = None, seed: int = 0, every_object: bool = False
) -> Crops:
    """One crop of each image, stretched to `shape`, or back to that image's own."""
    sizes = dataset.sized().shapes
    shapes = sizes if shape is None else np.tile(as_shape(shape), (len(sizes), 1))
    return _crop_each(dataset.boxes, dataset.image, sizes, shapes, seed, every_object)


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
        f"{failed:,} of {counted(len(crops), 'crop')} ({failed / max(len(crops), 1):.1%}) "
        f"fell back to the whole image after {TRIES} tries"
    )


def _crop_each(
    boxes: Floats, image: Ints, image_shapes: Ints, shapes: Ints, seed: int, every_object: bool
) -> Crops:
    """A crop for each row of `image_shapes`. `image`, ascending, gives each box's row."""
    if seed < 0:
        raise InputError(f"the seed {seed} is negative.", "Give a whole number from 0.")
    rng = np.random.default_rng(seed)
    min_iou = rng.choice(MIN_IOUS, len(shapes))
    flipped = rng.random(len(shapes)) < 0.5
    sides = image_shapes[:, ::-1].astype(np.float64)
    windows, found = _find_windows(rng, boxes, image, sides, min_iou, every_object)

    kept = np.flatnonzero(_holds_center(windows.take(image, 0), boxes))
    crop = image[kept]
    moved = _into_tensor(
        boxes.take(kept, 0), windows.take(crop, 0), shapes.take(crop, 0), flipped[crop]
    )
    fallback, pixels = ~found & ~np.isnan(min_iou), windows.astype(np.int64)
    return Crops(min_iou, fallback, pixels, image_shapes, shapes, flipped, moved, crop, kept)


def _find_windows(
    rng: np.random.Generator,
    boxes: Floats,
    image: Ints,
    sides: Floats,
    min_iou: Floats,
    every_object: bool,
) -> tuple[Floats, Bools]:
    """Each image's first patch that passes, (I, 4), or else the whole of it; and which passed."""
    windows = np.hstack([np.zeros_like(sides), sides])
    found = np.zeros(len(sides), bool)
    # IoU is at most a box's area over the patch's, so most small boxes need never be tried.
    hopeful = box_area(boxes) >= (min_iou * MIN_AREA * box_area(windows))[image]
    if every_object:
        hopeful = np.bincount(image, hopeful, len(sides))[image] > 0
    every = np.flatnonzero(hopeful)
    # Whole images go together, in blocks that stay in the processor's cache.
    cuts = np.searchsorted(image[every], image[every[_BLOCK::_BLOCK]])
    for rows in np.split(every, cuts):
        left = TRIES
        while left and len(rows):
            tries, owner = min(max(_PAIRS_AT_ONCE // len(rows), 1), left), image[rows]
            done, patches = _try_patches(
                rng, boxes.take(rows, 0), owner, sides, min_iou[owner], tries, every_object
            )
            windows[done], found[done] = patches, True
            rows, left = rows[~found[owner]], left - tries
    return windows, found


def _try_patches(
    rng: np.random.Generator,
    boxes: Floats,
    image: Ints,
    sides: Floats,
    min_iou: Floats,
    tries: int,
    every_object: bool,
) -> tuple[Ints, Floats]:
    """The images of `boxes` for which one of `tries` patches passes, and the first that does."""
    first = np.diff(image, prepend=-1) > 0
    starts, pending = np.flatnonzero(first), image[first]
    patches, passes = _draw_patches(rng, sides.take(pending, 0), tries)
    tried = patches.take(first.cumsum() - 1, 1)
    kept, reaches = _holds_center(tried, boxes), box_iou(tried, boxes) >= min_iou
    passes &= np.logical_or.reduceat(kept & reaches, starts, 1)
    if every_object:
        passes &= np.logical_and.reduceat(~kept | reaches, starts, 1)
    done = np.flatnonzero(passes.any(0))
    return pending[done], patches[passes[:, done].argmax(0), done]


def _draw_patches(rng: np.random.Generator, sides: Floats, tries: int) -> tuple[Floats, Bools]:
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


def _into_tensor(boxes: Floats, windows: Floats, shapes: Ints, flipped: Bools) -> Floats:
    """`boxes` cut to their windows, mirrored where `flipped`, and stretched to `shapes`."""
    low, high = windows.T[:2], windows.T[2:]
    corners = (boxes.T.reshape(2, 2, -1).clip(low, high) - low) / (high - low)
    corners[:, 0] = np.where(flipped, 1 - corners[::-1, 0], corners[:, 0])
    moved: Floats = (corners * shapes.T[::-1]).reshape(4, -1).T.copy()
    return moved
