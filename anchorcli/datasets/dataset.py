"""A dataset's images and boxes, checked and read-only."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from anchorcli.base.arrays import Bools, Floats, Ints, as_array, stable_sort
from anchorcli.base.errors import InputError, option
from anchorcli.base.results import Result
from anchorcli.base.text import counted
from anchorcli.datasets.annotations import Annotations

_MAX_COORDINATE = 10**9


@dataclass(frozen=True, eq=False)
class Dataset(Result, Annotations):
    """I images and the M boxes in them that training would use. See `Annotations` for the fields.

    The constructor checks and copies its arguments. It sorts the boxes by image, keeping their
    order within each, and turns fractions into pixels if the images' sizes are known.
    """

    def __post_init__(self) -> None:
        names, classes = _texts(self.names, "names"), _texts(self.classes, "classes")
        shapes = _whole_numbers(self.shapes, "shapes", (len(names), 2), _MAX_COORDINATE)
        boxes = _proper_boxes(self.boxes)
        image = _whole_numbers(self.image, "image", (len(boxes),), len(names))
        label = _whole_numbers(self.label, "label", (len(boxes),), len(classes))
        if (sources := _texts(self.sources, "sources")) and len(sources) != len(names):
            raise InputError("`sources` must have one path per image, or none.")
        if (image[1:] < image[:-1]).any():
            order, image = stable_sort(image.astype(np.int64))
            boxes, label = boxes.take(order, 0), label[order]
        else:
            boxes = boxes.copy()
        normalized = self.normalized
        if normalized and (scale := shapes[:, [1, 0, 1, 0]].take(image, 0)).all():
            boxes, normalized = boxes * scale, False
        vars(self).update(names=names, shapes=shapes, boxes=boxes, image=image, label=label)
        vars(self).update(classes=classes, normalized=normalized, sources=sources)
        vars(self).update(skipped=dict(self.skipped), notes=tuple(self.notes))
        super().__post_init__()

    def summary(self) -> str:
        """The format and the counts."""
        counts = (len(self.names), "image"), (len(self.boxes), "box"), (len(self.classes), "class")
        return ", ".join([self.format, *(counted(*count) for count in counts)])

    def sized(self) -> Self:
        """This dataset, or an error if some image has boxes but no known size."""
        unknown = np.unique(self.image[self.shapes.min(1)[self.image] <= 0])
        if len(unknown):
            raise InputError(
                f"the size of {counted(len(unknown), 'image')}, such as "
                f"{self.names[unknown[0]]}, is not known.",
                f"Give the folder of images with {option('images')}, or "
                f"{option('image_shape', 'HxW')} if they all have one size.",
            )
        return self

    def subset(self, keep: Bools) -> Self:
        """The images for which `keep`, (I,), is true, with their boxes."""
        rows, kept = keep[self.image], np.flatnonzero(keep).tolist()
        return replace(
            self,
            names=[self.names[i] for i in kept],
            sources=[self.sources[i] for i in kept] if self.sources else (),
            shapes=self.shapes[keep],
            boxes=self.boxes[rows],
            image=(np.cumsum(keep) - 1)[self.image[rows]],
            label=self.label[rows],
            skipped={},
        )


def usable(found: Annotations) -> Dataset:
    """A dataset of the boxes that can be used. The others are counted in `skipped`."""
    boxes = found.boxes
    limits = np.where(found.shapes > 0, found.shapes, np.inf)
    height, width = (1, 1) if found.normalized else (side[found.image] for side in limits.T)
    before = (boxes[:, 2] <= 0) | (boxes[:, 3] <= 0)
    after = (boxes[:, 0] >= width) | (boxes[:, 1] >= height)
    return Dataset(**vars(found.skip(degenerate=~_is_proper(boxes), outside=before | after)))


def _is_proper(boxes: Floats) -> Bools:
    proper = (boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1])
    if not max(boxes.max(initial=0), -boxes.min(initial=0)) <= _MAX_COORDINATE:
        proper &= (np.abs(boxes) <= _MAX_COORDINATE).all(1)
    return proper


def _proper_boxes(values: Any) -> Floats:
    boxes = as_array(values, "`boxes`", np.float64)
    if boxes.size and boxes.shape[1:] != (4,):
        raise InputError(f"`boxes` has dimensions {boxes.shape}.", "Give (M, 4): x1, y1, x2, y2.")
    boxes = boxes.reshape(-1, 4)
    if not (proper := _is_proper(boxes)).all():
        raise InputError(
            f"row {proper.argmin()} of `boxes`, {boxes[proper.argmin()].tolist()}, is not a box.",
            "Give finite corners x1, y1, x2, y2, with x2 above x1 and y2 above y1.",
        )
    return boxes


def _whole_numbers(values: Any, name: str, shape: tuple[int, ...], end: int) -> Ints:
    """A copy of `values`, which must have `shape` and be whole numbers from 0 to below `end`."""
    array = as_array(values, f"`{name}`")
    if array.shape != shape and (array.size or shape[0]):
        raise InputError(f"`{name}` has dimensions {array.shape}, but {shape} were expected.")
    in_range = not array.size or (array.min() >= 0 and array.max() < end)
    if not in_range or (array.dtype.kind == "f" and (array % 1).any()):
        raise InputError(f"`{name}` must hold whole numbers from 0 to {end - 1:,}.")
    return array.astype(np.intp).reshape(shape)


def _texts(values: Any, name: str) -> list[str]:
    try:
        return list(map(str, values))
    except TypeError:
        raise InputError(f"`{name}` must be a list of strings.") from None
