"""Images as a detector's training loader draws them: cropped, resized, zoomed and filtered.

A draw is one network input made from one image. Only boxes are moved, and no pixel is read.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.random import Generator

from anchorcli.base.arrays import GOLDEN, Floats, Ints, stable_sort
from anchorcli.base.boxes import box_area
from anchorcli.base.limits import EPSILON
from anchorcli.base.shapes import Shape, ShapeLike
from anchorcli.datasets.dataset import Dataset
from anchorcli.detector import training as tables
from anchorcli.detector.model import Detector, known
from anchorcli.detector.resize import Input, Resize
from anchorcli.matching.inputs import DROPS, Inputs, check_sides, drop_codes, rejected_images
from anchorcli.training import patches
from anchorcli.training.sampling import choose_images, generator

MOST_DRAWN = 200_000
"""The appearances that are drawn at most. It bounds the time that a large dataset takes."""
_ZOOM_DRAWS, _PATCH_DRAWS = 4096, 16_384
"""The draws that give a share of the boxes to about half a point. A zoom is spread evenly over
the draws. A patch cannot be, so it needs more of them."""
_CORNER_SHIFT = 0.1
"""YOLOX's `translate`. About the center, such a shift hardly changes which boxes are shown."""
_BEFORE_THE_JOINT = np.array([[1, 1], [0, 1], [1, 0], [0, 0]], bool)
"""Whether each image of a mosaic, in the loaders' order, is left of the joint, and above it."""
IN_MOSAIC = len(_BEFORE_THE_JOINT)


@dataclass(frozen=True, eq=False)
class Draws:
    """The M appearances of a dataset's boxes that reach the matcher, in `count` draws."""

    inputs: Inputs
    """The draws that have boxes."""
    objects: Ints
    """(M,) each appearance's row in `dataset.boxes`."""
    count: int
    skipped: dict[str, int]
    """How many appearances were lost, for each of `DROPS`."""
    filtered: Ints
    """The row in `dataset.boxes` of each appearance that a draw shows and a filter drops."""


def draw_training(
    detector: Detector,
    dataset: Dataset,
    shape: ShapeLike | None = None,
    *,
    seed: int = 0,
    most_boxes: int = MOST_DRAWN,
) -> Draws:
    """Draw the images that have boxes, as the detector's `training` table says.

    A small dataset is drawn several times if anything is random. One with more than `most_boxes`
    is sampled. The draws of one image are spread evenly over the range of its zoom or size.
    """
    loader, rng = Loader.of(detector, shape), generator(seed)
    counts = dataset.sized().boxes_per_image
    # Neighbors in this order have about as many boxes, so their errors cancel.
    images = choose_images(counts, most_boxes, rng)
    loader = loader._replace(labeled=float(np.mean(counts > 0)) if len(images) else 1)
    repeats, total = 1, len(dataset.boxes)
    if 0 < total <= most_boxes and loader.table.is_random:
        repeats = min(loader.repeats(len(images)), most_boxes // total)
    offsets = (GOLDEN * np.arange(len(images)) + rng.random()) % 1
    quantile = (np.arange(repeats) + offsets[:, None]).ravel() / repeats
    source = images.repeat(repeats)
    draw = np.repeat(np.arange(len(source)), counts[source])
    objects = (counts.cumsum()[source] - counts[source].cumsum())[draw] + np.arange(len(draw))
    drawn = loader.draw(rng, dataset.boxes.take(objects, 0), draw, dataset.shapes[source], quantile)
    check_sides(drawn.inputs.shapes, lambda k: dataset.names[source[k]])
    drawn.dropped[rejected_images(detector, dataset)[source][draw]] = DROPS.index("rejected-file")
    kept = np.flatnonzero(drawn.dropped < 0)
    lost = np.bincount(drawn.dropped + 1, minlength=len(DROPS) + 1)[1:].tolist()
    return Draws(
        inputs=drawn.inputs.subset(kept),
        objects=objects[kept],
        count=len(source),
        skipped=dict(zip(DROPS, lost, strict=True)),
        filtered=objects[drawn.dropped > DROPS.index("cropped-out")],
    )


class Drawn(NamedTuple):
    """D draws with M boxes, those that the loader drops included."""

    inputs: Inputs
    dropped: Ints
    """(M,) an index into `DROPS`, or -1 for a box that is kept."""
    patches: patches.Patches
    visible: Floats
    """(D, 4) the part of the image that the input shows, in image pixels."""
    placed: Floats
    """(D, 4) where that part lies, in input pixels."""


class Loader(NamedTuple):
    """A `training` table, with the detector's own resize and input that it builds on."""

    table: tables.Training
    resize: Resize
    default: Input
    shape: Shape | None = None
    labeled: float = 1
    """The share of the dataset's images that have boxes. The others take places in mosaics too."""

    @classmethod
    def of(cls, detector: Detector, shape: ShapeLike | None) -> "Loader":
        """The loader of a detector. Without a table, it only resizes as inference does."""
        table, resize = detector.training or tables.Training(), known(detector.resize, "resize")
        shape = detector.stated_shape(shape)
        if shape is None:
            return cls(table, resize, detector.input)
        fixed = detector.lattice(shape).shape
        return cls(replace(table, sizes=None), resize, detector.input, fixed)

    def repeats(self, images: int) -> int:
        """How often to draw each image, to know a share of the boxes to about half a point."""
        if self.table.crop is None:
            # One draw at each size is exact.
            sizes = self.table.all_sizes(self.resize, self.default)
            return min(len(sizes), ceil(_ZOOM_DRAWS / images))
        return ceil((_ZOOM_DRAWS if self.table.has_window else _PATCH_DRAWS) / images)

    def draw(
        self, rng: Generator, boxes: Floats, draw: Ints, image_shapes: Ints, quantile: Floats
    ) -> Drawn:
        """One draw for each of the (D, 2) `image_shapes`. `draw`, ascending, is each box's.

        `quantile`, (D,), chooses the zoom or the zoom-out, or else the size.
        """
        table, sides = self.table, image_shapes[:, ::-1].astype(np.float64)
        cropped = self._patches(rng, boxes, draw, sides, quantile)
        corner, extent = cropped.windows[:, :2], cropped.windows[:, 2:] - cropped.windows[:, :2]
        # Only a cap on its boxes makes the images of a mosaic depend on each other.
        capped = isinstance(table.crop, tables.Mosaic) and table.max_boxes
        slots = _mosaic_slots(rng, quantile, self.labeled) if capped else None
        resized, start, whole, canvas = self._arrange(rng, extent, quantile, slots)

        # A point goes from the image to the input as point * scale + shift.
        scale = np.tile(resized / extent, 2)
        shift = np.tile(start, 2) - np.tile(corner, 2) * scale
        shown = cropped.windows.clip(0, np.tile(sides, 2)) * scale + shift
        placed = shown.clip(np.tile(canvas[:, :2], 2), np.tile(canvas[:, 2:], 2))
        moved = boxes * scale.take(draw, 0) + shift.take(draw, 0)
        low, high = (np.tile(edge, 2).take(draw, 0) for edge in (placed[:, :2], placed[:, 2:]))
        cut = np.minimum(np.maximum(moved, low), high)
        share = box_area(cut) / np.maximum(box_area(moved), 1e-300)
        lost = (share <= max(table.min_visible, EPSILON)) & (share < 1)
        if isinstance(table.crop, tables.SsdPaperCrop):
            lost |= ~patches.holds_center(cropped.windows.take(draw, 0), boxes)
            mirrored = (low + high - cut)[:, [2, 0]]
            cut[:, ::2] = np.where(cropped.flipped[draw, None], mirrored, cut[:, ::2])
        shapes = np.ceil(whole[:, ::-1]).astype(np.intp)
        # A mosaic's other images fill the rest of its input.
        reach = whole if isinstance(table.crop, tables.Mosaic) else start + resized
        filled = np.ceil(reach[:, ::-1]).clip(1, shapes).astype(np.intp)
        if slots is None:
            dropped = drop_codes(table, cut, draw, lost)
        else:
            order, slot = stable_sort(slots[draw])
            dropped = np.empty(len(draw), np.int8)
            dropped[order] = drop_codes(table, cut.take(order, 0), slot // IN_MOSAIC, lost[order])
        visible = ((placed - shift) / scale).clip(0, np.tile(sides, 2))
        return Drawn(Inputs(cut, draw, shapes, filled), dropped, cropped, visible, placed)

    def _arrange(
        self, rng: Generator, extent: Floats, quantile: Floats, slots: Ints | None
    ) -> tuple[Floats, ...]:
        """Resize and zoom images of (D, 2) `extent`, and put each in its input.

        Returns three (D, 2) arrays of x and y: the image's size, its corner and the input's size.
        The fourth, (D, 4), is the part of the input that can show anything.
        """
        table = self.table
        size = None
        if sizes := table.all_sizes(self.resize, self.default):
            size = _choose(sizes, rng.random(len(extent)) if table.crop else quantile)
        found, window = table.place(
            self.resize, self.default, tuple(extent.T[::-1]), self.shape, size
        )
        resized, start, whole = (
            np.stack(np.broadcast_arrays(x, y, extent[:, 0])[:2], 1).astype(np.float64)
            for x, y in (
                (found.resized_width, found.resized_height),
                (found.left, found.top),
                window[::-1] if table.has_window else (found.tensor_width, found.tensor_height),
            )
        )
        zoom = _choose(table.zoom or [1], quantile)
        resized *= zoom[:, None]
        canvas = np.hstack([0 * whole, whole])
        if isinstance(table.crop, tables.Window):
            start = rng.random(whole.shape) * (whole - resized)
        elif isinstance(table.crop, tables.Mosaic):
            offset, before = rng.random(whole.shape) - 0.5, rng.random(whole.shape) < 0.5
            if slots is not None:
                offset = offset.take(slots // IN_MOSAIC, 0, mode="wrap")
                before = _BEFORE_THE_JOINT[slots % IN_MOSAIC]
            # A mosaic is twice as large as the input, so it reaches this far from its center.
            center, reach = whole / 2, whole * zoom[:, None]
            if table.crop.pivot == "corner":
                center = reach + whole * rng.uniform(-_CORNER_SHIFT, _CORNER_SHIFT, whole.shape)
            start = center + reach * offset - resized * before
            canvas = np.hstack([center - reach, center + reach]).clip(0, np.tile(whole, 2))
        return resized, start, whole, canvas

    def _patches(
        self, rng: Generator, boxes: Floats, draw: Ints, sides: Floats, quantile: Floats
    ) -> patches.Patches:
        match rule := self.table.crop:
            case tables.SsdPaperCrop():
                return patches.paper_patches(rule, rng, boxes, draw, sides)
            case tables.SsdCrop():
                return patches.ssd_patches(rule, rng, boxes, draw, sides, quantile)
            case tables.Patch():
                return patches.area_patches(rule, rng, boxes, draw, sides)
            case tables.Window() | tables.Mosaic() | None:
                return patches.whole_images(sides)


def _mosaic_slots(rng: Generator, quantile: Floats, labeled: float) -> Ints:
    """(D,) each draw's place in a row of mosaics of four, whose images have about one zoom."""
    # Images without boxes leave gaps between the draws.
    row = rng.geometric(labeled, len(quantile)).cumsum() - 1
    mosaic, place = np.divmod(row[quantile.argsort().argsort()], IN_MOSAIC)
    # Each mosaic starts at a random corner, so that no image always has the same one.
    turn = rng.integers(IN_MOSAIC, size=len(quantile)).take(mosaic, mode="wrap")
    slots: Ints = mosaic * IN_MOSAIC + (place + turn) % IN_MOSAIC
    return slots


def _choose(values: tables.Range | Sequence[float], quantile: Floats) -> Floats:
    """The values at each `quantile`, from 0 to under 1, of a range or of an equally likely list."""
    if isinstance(values, tables.Range):
        return values.min + quantile * (values.max - values.min)
    ordered = np.sort(np.array(values, np.float64))
    return ordered[np.minimum((quantile * len(ordered)).astype(np.intp), len(ordered) - 1)]
