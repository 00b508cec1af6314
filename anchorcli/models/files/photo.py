"""Running a model on an image that is moved, zoomed or mirrored within the input."""

from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from anchorcli.base.arrays import Floats
from anchorcli.base.boxes import alternate
from anchorcli.base.shapes import Shape
from anchorcli.detector.resize import Normalization, Placement
from anchorcli.io.images import ImageLike, as_image
from anchorcli.models.files.graph import GRAY, Array
from anchorcli.models.files.model import Model

_SMALLEST_ZOOM = 1 / 3
"""Frameworks resize by bilinear sampling, which aliases badly below this. So it is halved first."""


class PhotoView(NamedTuple):
    """A point of the image lands at (x * scale_x + left, y * scale_y + top) in the input.

    A negative `scale_x` mirrors the image.
    """

    scale_x: float
    scale_y: float
    left: float
    top: float

    @classmethod
    def of(cls, placement: Placement) -> Self:
        """The view that a detector's resize gives."""
        return cls(placement.scale_x, placement.scale_y, placement.left, placement.top)

    @classmethod
    def putting(cls, point: Floats, at: Floats, scale: Floats) -> Self:
        """The view at `scale` that puts the image's `point` `at` a place. Each is x, then y."""
        return cls(*scale.tolist(), *(at - point * scale).tolist())

    @property
    def zoom(self) -> Floats:
        """Input pixels per image pixel, along x and y."""
        return np.abs([self.scale_x, self.scale_y])

    def to_image(self, points: Floats) -> Floats:
        """(..., 2) points of the input, in the image's pixels."""
        shift = alternate(self.left, self.top, points)
        return (points - shift) / alternate(self.scale_x, self.scale_y, points)


class Photo:
    """An image, and the model's outputs for views of it."""

    def __init__(self, model: Model, image: ImageLike) -> None:
        self.model = model
        self._sizes = [as_image(image)]  # Each further entry is half as large.
        self.shape = Shape(self._sizes[0].height, self._sizes[0].width)
        self._outputs: dict[tuple[Normalization, PhotoView], list[Array]] = {}

    @classmethod
    def blank(cls, model: Model) -> Self:
        """A gray image of the input's size, for when there is no photo."""
        return cls(model, np.full((*model.shape, 3), GRAY, np.uint8))

    @property
    def stretched(self) -> PhotoView:
        """The view in which the image fills the input."""
        return PhotoView.of(Placement(*self.shape, *self.model.shape * 2))

    def outputs(self, normalization: Normalization, view: PhotoView) -> list[Array]:
        """The model's outputs, which are kept so that every candidate reads the same run."""
        if (normalization, view) not in self._outputs:
            self._outputs[normalization, view] = self.run(normalization, view)
        return self._outputs[normalization, view]

    def run(self, normalization: Normalization, view: PhotoView) -> list[Array]:
        """The model's outputs, which are not kept."""
        halvings = max(int(np.log2(2 * _SMALLEST_ZOOM / view.zoom.max())), 0)
        while len(self._sizes) <= halvings:
            self._sizes.append(self._sizes[-1].reduce(2))
        x, y = 1 / (view.scale_x * 2**halvings), 1 / (view.scale_y * 2**halvings)
        pixels = self._sizes[halvings].transform(
            self.model.shape[::-1],
            Image.Transform.AFFINE,
            (x, 0, -view.left * x, 0, y, -view.top * y),
            Image.Resampling.BILINEAR,
            fillcolor=(normalization.pad,) * 3,
        )
        return self.model.run(np.asarray(pixels), normalization)
