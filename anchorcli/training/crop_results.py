"""Crops of pictures, as training samples them and a contact sheet draws them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from anchorcli.base.arrays import Bools, Floats, Ints
from anchorcli.base.shapes import Shape


@dataclass(frozen=True, eq=False)
class Crop:
    """One crop, with the M boxes that it keeps."""

    mode: Literal["whole", "min-iou", "free"]
    """The mode that was picked, even if it then fell back."""
    min_iou: float | None
    fallback: bool
    """No try succeeded, so the window is the whole image."""
    window: tuple[int, int, int, int]
    """xyxy, in image pixels."""
    image_shape: Shape
    shape: Shape
    """The tensor that the window is stretched to."""
    flipped: bool
    boxes: Floats
    """(M, 4) xyxy, in tensor pixels."""
    objects: Ints
    """(M,) each box's index among the boxes that were given."""

    @property
    def area(self) -> float:
        """The window's share of the image."""
        x1, y1, x2, y2 = self.window
        return (x2 - x1) * (y2 - y1) / (self.image_shape.height * self.image_shape.width)


@dataclass(frozen=True, eq=False)
class Crops:
    """K crops and the M boxes that they keep, as columns. Indexing gives one `Crop`."""

    min_iou: Floats
    """(K,) the IoU asked of the patch: 0 for a free one, NaN for the whole image."""
    fallback: Bools
    """(K,) no try succeeded, so the window is the whole image."""
    windows: Ints
    """(K, 4) xyxy, in image pixels."""
    image_shapes: Ints
    """(K, 2) height and width of the image that each window is in."""
    shapes: Ints
    """(K, 2) height and width of the tensor that each window is stretched to."""
    flipped: Bools
    """(K,) mirrored left to right."""
    boxes: Floats
    """(M, 4) xyxy, in tensor pixels, grouped by crop."""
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
