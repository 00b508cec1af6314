"""Training draws to look at or to train on: the SSD paper's crops, or a detector's own."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias, cast

import numpy as np
from msgspec import structs
from numpy.typing import ArrayLike

from anchorcli.base.arguments import checked
from anchorcli.base.arithmetic import Numbers
from anchorcli.base.arrays import Bools, Floats, Ints
from anchorcli.base.boxes import as_boxes
from anchorcli.base.errors import InputError, option
from anchorcli.base.results import Result
from anchorcli.base.shapes import Shape, ShapeLike, as_image_shape, as_shape
from anchorcli.base.text import counted, percent
from anchorcli.datasets.dataset import Dataset
from anchorcli.detector.model import Detector, known
from anchorcli.detector.resize import Input, Stretch
from anchorcli.detector.training import SsdCrop, SsdPaperCrop, Training
from anchorcli.matching.inputs import check_pixels
from anchorcli.training.draws import Loader
from anchorcli.training.patches import PAPER_TRIES, PATCH_TRIES
from anchorcli.training.sampling import generator

Mode: TypeAlias = Literal["whole", "min-iou", "free", "window", "mosaic"]

SSD_SHAPE = Shape(300, 300)

MAX_CROPS = 100_000
MAX_CROPPED_BOXES = 10_000_000


@dataclass(frozen=True, eq=False)
class Crop(Result):
    """One crop, with the M boxes that it keeps."""

    mode: Mode
    """The mode that was drawn, even if the crop then fell back to the whole image."""
    min_iou: float | None
    fallback: bool
    """No try succeeded, so the window is the whole image."""
    window: tuple[int, int, int, int]
    """The part of the image that is shown: xyxy, in image pixels."""
    image_shape: Shape
    shape: Shape
    """The network input."""
    placed: tuple[float, float, float, float]
    """Where the window lies in it. The rest is padding, or a mosaic's other images."""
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
    """(K, 2) height and width of each network input."""
    placed: Floats
    """(K, 4) where each window lies in its input."""
    flipped: Bools
    """(K,) mirrored left to right."""
    boxes: Floats
    """(M, 4) xyxy, in input pixels, grouped by crop."""
    crop: Ints
    """(M,) each box's crop."""
    objects: Ints
    """(M,) each box's index among the boxes that were given."""
    kind: str | None
    """The `crop.kind` that made them, if any."""

    def __len__(self) -> int:
        return len(self.windows)

    def __getitem__(self, index: int) -> Crop:
        index = range(len(self))[index]
        rows = slice(*np.searchsorted(self.crop, [index, index + 1]))
        asked = float(self.min_iou[index])
        patch = "min-iou" if asked > 0 else "free" if asked == 0 else "whole"
        return Crop(
            mode=cast(Mode, self.kind if self.kind in ("window", "mosaic") else patch),
            min_iou=asked if asked > 0 else None,
            fallback=bool(self.fallback[index]),
            window=tuple(self.windows[index].tolist()),
            image_shape=Shape(*self.image_shapes[index].tolist()),
            shape=Shape(*self.shapes[index].tolist()),
            placed=tuple(self.placed[index].tolist()),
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
    detector: Detector | None = None,
    shape: ShapeLike | None = None,
    seed: int = 0,
    every_object: bool = False,
) -> Crops:
    """`count` crops of one image, whose `boxes` are (M, 4) xyxy pixels.

    They are the training draws of `detector`, or else the SSD paper's crops at 300x300. `shape`
    sets another input size. With `every_object`, not just one object must reach the minimum IoU.
    """
    objects, image_shape = as_boxes(boxes), as_image_shape(image_shape)
    check_pixels(objects, image_shape, "image")
    most = min(MAX_CROPS, MAX_CROPPED_BOXES // max(len(objects), 1))
    if not 1 <= count <= most:
        raise InputError(
            f"cannot sample {counted(count, 'crop')} of {counted(len(objects), 'box')}.",
            f"Ask for 1 to {most:,} crops.",
        )
    crop, source = np.indices((count, len(objects))).reshape(2, -1)
    if detector:
        loader = _own_loader(detector, shape, every_object)
    else:
        loader = _paper_loader(SSD_SHAPE if shape is None else as_shape(shape), every_object)
    crops = _crop_each(loader, objects[source], crop, np.tile(image_shape, (count, 1)), seed)
    return replace(crops, objects=source[crops.objects])


@checked
def crop_dataset(
    dataset: Dataset, *, shape: ShapeLike | None = None, seed: int = 0, every_object: bool = False
) -> Crops:
    """One crop of each image, stretched to `shape` or, by default, to that image's size."""
    own = dataset.sized().shapes.clip(1)  # An image without boxes may have no known size.
    loader = _paper_loader(own.T if shape is None else as_shape(shape), every_object)
    return _crop_each(loader, dataset.boxes, dataset.image, own, seed)


@checked
def augment(dataset: Dataset, *, seed: int = 0, every_object: bool = False) -> Dataset:
    """`dataset` with each image replaced by a crop of it.

    A crop is stretched back to its image's shape, so it magnifies the objects whatever a
    detector's own resize then does. Boxes that a crop leaves out count as `cropped-out`.
    """
    crops = crop_dataset(dataset, seed=seed, every_object=every_object)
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
    failed, tries = int(crops.fallback.sum()), PATCH_TRIES if crops.kind == "patch" else PAPER_TRIES
    return (
        f"{failed:,} of {counted(len(crops), 'crop')} ({percent(failed / max(len(crops), 1))}) "
        f"fell back to the whole image after {tries} tries"
    )


def _paper_loader(sides: Numbers, every_object: bool) -> Loader:
    """The paper's crop, stretched to a height and a width: numbers, or one of each per image."""
    return Loader(Training(crop=SsdPaperCrop(every_object)), Stretch(), Input(*sides))


def _own_loader(detector: Detector, shape: ShapeLike | None, every_object: bool) -> Loader:
    known(detector.training, "training")
    loader = Loader.of(detector, shape)
    if not every_object:
        return loader
    if not isinstance(crop := loader.table.crop, SsdCrop | SsdPaperCrop):
        raise InputError(
            f"{option('every_object', True)} applies to SSD's crops, and this detector has none.",
            "Leave it out.",
        )
    return loader._replace(
        table=structs.replace(loader.table, crop=structs.replace(crop, every_object=True))
    )


def _crop_each(loader: Loader, boxes: Floats, image: Ints, image_shapes: Ints, seed: int) -> Crops:
    """A crop for each row of `image_shapes`. `image`, ascending, gives each box's row."""
    # The zooms have numbers of their own, so that a seed picks the same patches with or without.
    quantile = generator(seed + 1).random(len(image_shapes))
    drawn = loader.draw(generator(seed), boxes, image, image_shapes, quantile)
    kept, rule = np.flatnonzero(drawn.dropped < 0), loader.table.crop
    return Crops(
        min_iou=drawn.patches.min_iou,
        fallback=drawn.patches.fallback,
        windows=np.rint(drawn.visible).astype(np.int64),
        image_shapes=image_shapes,
        shapes=drawn.inputs.shapes,
        placed=drawn.placed,
        flipped=drawn.patches.flipped,
        boxes=drawn.inputs.boxes.take(kept, 0),
        crop=image[kept],
        objects=kept,
        kind=str(rule.__struct_config__.tag) if rule else None,
    )
