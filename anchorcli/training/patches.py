"""The crops that come before the resize: a random patch of each image, tried until one passes."""

from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.random import Generator

from anchorcli.base.arrays import Bools, Floats, Ints
from anchorcli.base.boxes import aligned_iou, box_area
from anchorcli.detector.training import SSD_MIN_IOUS, Patch, SsdCrop, SsdPaperCrop, bounds

MIN_IOUS = (np.nan, *SSD_MIN_IOUS)
"""SSD's equally likely modes: the whole image, five minimum IoUs, and an unconstrained patch."""
# How many patches each kind of crop tries. With only 10, SSD's coverage was 3 points off.
PAPER_TRIES = 50
PATCH_TRIES = 20
_SSD_TRIES = 40

# SSD's patches: the greatest aspect ratio, the paper's least area and the frameworks' least side.
_MAX_RATIO = 2
_PAPER_AREA = 0.1
_SSD_SIDE = 0.3

_BLOCK = 16_384
"""The boxes that are searched at once, which bounds the memory."""
_PAIRS_AT_ONCE = 4096
"""With fewer boxes than this, several tries are made at once, to save on NumPy calls."""

_Sizes: TypeAlias = Callable[[Floats, Floats, tuple[int, int]], tuple[Floats, Floats, Bools]]
"""From (I,) image widths and heights, (tries, I) patch widths and heights, and which are valid."""


class Patches(NamedTuple):
    """A patch of each of I images."""

    windows: Floats
    """(I, 4) xyxy, in image pixels. After a zoom-out, a patch may reach past its image."""
    min_iou: Floats
    """(I,) the IoU that the patch had to reach: 0 if unconstrained, NaN for the whole image."""
    fallback: Bools
    """(I,) no try succeeded, so the patch is the whole image."""
    flipped: Bools


def whole_images(sides: Floats) -> Patches:
    """No crop of the images whose `sides` are (I, 2) widths and heights."""
    never = np.zeros(len(sides), bool)
    return Patches(np.hstack([0 * sides, sides]), np.full(len(sides), np.nan), never, never)


def holds_center(windows: Floats, boxes: Floats) -> Bools:
    """Whether the center of each of the (M, 4) `boxes` is inside `windows`, which broadcasts."""
    x, y = (boxes[:, 0] + boxes[:, 2]) / 2, (boxes[:, 1] + boxes[:, 3]) / 2
    left, top, right, bottom = np.moveaxis(windows, -1, 0)
    inside: Bools = (left < x) & (x < right) & (top < y) & (y < bottom)
    return inside


def paper_patches(
    rule: SsdPaperCrop, rng: Generator, boxes: Floats, image: Ints, sides: Floats
) -> Patches:
    """One mode per image, and the whole image if none of its tries passes."""

    def sizes(across: Floats, down: Floats, count: tuple[int, int]) -> tuple[Floats, Floats, Bools]:
        # As in the authors' code, the side's scale and the ratio are uniform, and the ratio is
        # then clamped so that the patch fits.
        area = rng.uniform(_PAPER_AREA**0.5, 1, count) ** 2
        ratio = rng.uniform(1 / _MAX_RATIO, _MAX_RATIO, count).clip(area, 1 / area)
        width = np.rint(across * np.sqrt(area * ratio))
        height = np.rint(down * np.sqrt(area / ratio))
        large = width * height >= _PAPER_AREA * across * down
        return width, height, large & _moderate(width * down, height * across)

    min_iou, flipped = rng.choice(MIN_IOUS, len(sides)), rng.random(len(sides)) < 0.5
    hopeful = _could_reach(boxes, image, sides, min_iou * _PAPER_AREA)
    if rule.every_object:
        hopeful = np.bincount(image, hopeful, len(sides))[image] > 0
    search = _Search(rng, boxes, image, sides, sizes, "kept" if rule.every_object else "one")
    windows, found = search.run(hopeful, min_iou, PAPER_TRIES)
    return Patches(windows, min_iou, ~found & ~np.isnan(min_iou), flipped)


def ssd_patches(
    rule: SsdCrop, rng: Generator, boxes: Floats, image: Ints, sides: Floats, quantile: Floats
) -> Patches:
    """The upper half of the (I,) `quantile` zooms out. A mode that fails is drawn again."""

    def sizes(across: Floats, down: Floats, count: tuple[int, int]) -> tuple[Floats, Floats, Bools]:
        width, height = (
            np.floor(side * rng.uniform(_SSD_SIDE, 1, count)) for side in (across, down)
        )
        return width, height, _moderate(width, height)

    canvas = np.floor(sides * (1 + (rule.zoom_out - 1) * np.maximum(2 * quantile - 1, 0))[:, None])
    corner = np.tile(np.floor(rng.random(sides.shape) * (canvas - sides)), 2)
    boxes = boxes + corner[image]
    search = _Search(rng, boxes, image, canvas, sizes, "all" if rule.every_object else "one")
    patches, pending = whole_images(canvas), np.ones(len(sides), bool)
    while pending.any():
        min_iou = np.where(pending, rng.choice((np.nan, *rule.min_ious), len(sides)), np.nan)
        hopeful = _could_reach(boxes, image, canvas - 1 / _SSD_SIDE, min_iou * _SSD_SIDE**2)
        if rule.every_object:
            hopeful = np.bincount(image, ~hopeful, len(sides))[image] == 0
        windows, found = search.run(hopeful, min_iou, _SSD_TRIES)
        patches.windows[found], patches.min_iou[found] = windows[found], min_iou[found]
        pending = ~np.isnan(min_iou) & ~found
    return patches._replace(windows=patches.windows - corner)


def area_patches(rule: Patch, rng: Generator, boxes: Floats, image: Ints, sides: Floats) -> Patches:
    """The first patch that holds a box's center, as TensorFlow's distorted bounding box."""
    least, most = bounds(rule.area)

    def sizes(across: Floats, down: Floats, count: tuple[int, int]) -> tuple[Floats, Floats, Bools]:
        ratio = rng.uniform(*bounds(rule.ratios), count)
        whole = np.sqrt(across * down / ratio)
        low = whole * least**0.5
        high = np.minimum(whole * most**0.5, np.minimum(down, across / ratio))
        height = low + rng.random(count) * (high - low)
        return np.rint(height * ratio), np.rint(height), low <= high

    min_iou = np.where(rng.random(len(sides)) < rule.chance, 0, np.nan)
    search = _Search(rng, boxes, image, sides, sizes, "one")
    windows, found = search.run(min_iou[image] == 0, min_iou, PATCH_TRIES)
    return Patches(windows, min_iou, ~found & (min_iou == 0), np.zeros(len(sides), bool))


def _moderate(width: Floats, height: Floats) -> Bools:
    return (width <= _MAX_RATIO * height) & (height <= _MAX_RATIO * width)


def _could_reach(boxes: Floats, image: Ints, sides: Floats, least_share: Floats) -> Bools:
    """IoU is at most a box's area over the patch's, so most small boxes need not be tried."""
    least_area: Floats = least_share * np.maximum(sides, 0).prod(1)
    return box_area(boxes) >= least_area[image]


class _Search(NamedTuple):
    """M `boxes` in I images, whose `sides` are (I, 2) widths and heights. `image` ascends."""

    rng: Generator
    boxes: Floats
    image: Ints
    sides: Floats
    sizes: _Sizes
    reaching: Literal["one", "kept", "all"]
    """Which boxes must reach the IoU: one that is centered in the patch, all such, or all."""

    def run(self, hopeful: Bools, min_iou: Floats, tries: int) -> tuple[Floats, Bools]:
        """Each image's first patch that passes for its `hopeful` boxes, and whether it has one."""
        windows, found = whole_images(self.sides).windows, np.zeros(len(self.sides), bool)
        every, image = np.flatnonzero(hopeful), self.image
        # Work in blocks that fit the processor's cache, and never split an image between two.
        for rows in np.split(every, np.searchsorted(image[every], image[every[_BLOCK::_BLOCK]])):
            left = tries
            while left and len(rows):
                count = min(max(_PAIRS_AT_ONCE // len(rows), 1), left)
                done, patches = self._attempt(rows, min_iou[image[rows]], count)
                windows[done], found[done] = patches, True
                rows, left = rows[~found[image[rows]]], left - count
        return windows, found

    def _attempt(self, rows: Ints, min_iou: Floats, tries: int) -> tuple[Ints, Floats]:
        """The images of `rows` for which one of `tries` patches passes, and the first that does."""
        boxes, image = self.boxes.take(rows, 0), self.image[rows]
        first = np.diff(image, prepend=-1) > 0
        starts, pending = np.flatnonzero(first), image[first]
        across, down = self.sides.take(pending, 0).T
        width, height, passes = self.sizes(across, down, (tries, len(pending)))
        x = np.floor(self.rng.random(width.shape) * (across - width + 1))
        y = np.floor(self.rng.random(width.shape) * (down - height + 1))
        patches = np.stack([x, y, x + width, y + height], -1)
        tried = patches.take(first.cumsum() - 1, 1)
        kept, reaches = holds_center(tried, boxes), aligned_iou(tried, boxes) >= min_iou
        passes &= np.logical_or.reduceat(kept & reaches, starts, 1)
        if self.reaching != "one":
            excused = ~kept if self.reaching == "kept" else False
            passes &= np.logical_and.reduceat(reaches | excused, starts, 1)
        done = np.flatnonzero(passes.any(0))
        return pending[done], patches[passes[:, done].argmax(0), done]
