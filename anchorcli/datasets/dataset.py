"""A dataset's images and boxes, checked and read-only."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from anchorcli.base.arguments import checked
from anchorcli.base.arrays import Bools, Floats, Ints, as_array, stable_sort
from anchorcli.base.boxes import bounded, stated_format, to_xyxy
from anchorcli.base.errors import InputError, option
from anchorcli.base.files import PathLike
from anchorcli.base.limits import MAX_COORDINATE
from anchorcli.base.results import Result
from anchorcli.base.shapes import BoxFormat
from anchorcli.base.text import counted
from anchorcli.datasets.annotations import UNNAMED, Annotations, indexed
from anchorcli.datasets.checks import check_order, check_stated_sizes, with_units


@dataclass(frozen=True, eq=False)
class Dataset(Result, Annotations):
    """I images and the M boxes in them that training would use. See `Annotations` for the fields.

    The constructor checks and copies its arguments. It sorts the boxes by image, keeping their
    order within each, and turns fractions into pixels if the images' sizes are known.
    """

    options: Mapping[str, Any] = field(default_factory=dict)
    """The arguments that `read_dataset` was given, for a report to state."""

    def __post_init__(self) -> None:
        names, classes = _texts(self.names, "names"), _texts(self.classes, "classes")
        shapes = _whole_numbers(self.shapes, "shapes", (len(names), 2), int(MAX_COORDINATE))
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
        vars(self).update(image_ids=list(self.image_ids), class_ids=dict(self.class_ids))
        super().__post_init__()

    @classmethod
    @checked
    def from_arrays(
        cls,
        boxes: Sequence[ArrayLike],
        shapes: ArrayLike,
        labels: Sequence[ArrayLike] | None = None,
        *,
        names: Sequence[PathLike] | None = None,
        classes: Sequence[str] | Mapping[int, str] | None = None,
        box_format: BoxFormat = "xyxy",
    ) -> "Dataset":
        """A dataset from one (N, 4) array of `boxes` per image, in pixels or in fractions.

        `shapes` is each image's height and width, or one pair for all. `labels` has one (N,) array
        per image, of class names or of indices or keys of `classes`. Unusable boxes are skipped and
        counted, as when a file is read.
        """
        parts = [_rows_of_four(each, f"`boxes[{i}]`") for i, each in enumerate(boxes)]
        formats = {stated_format(each, box_format) for each in boxes} or {box_format}
        if len(formats) > 1:
            cause = f"the boxes are in several formats: {', '.join(sorted(formats))}."
            raise InputError(cause, "Convert them to one.")
        counts = [len(part) for part in parts]
        sides = as_array(shapes, "`shapes`")
        sides = np.tile(sides, (len(parts), 1)) if sides.shape == (2,) else sides
        names = _texts(range(len(parts)) if names is None else names, "names")
        if len(names) != len(parts):
            raise InputError(f"there are {len(names):,} names for {counted(len(parts), 'image')}.")
        found = Annotations(
            "arrays",
            names,
            _whole_numbers(sides, "shapes", (len(parts), 2), int(MAX_COORDINATE)),
            to_xyxy(bounded(np.concatenate([np.empty((0, 4)), *parts])), formats.pop()),
            np.repeat(np.arange(len(parts)), counts),
            *_labels_and_classes(labels, classes, counts),
        )
        check_order(found, "Pass `box_format`, such as 'xywh' or 'cxcywh'.")
        return usable(with_units(found))

    def summary(self) -> str:
        """The format and the counts."""
        counts = (len(self.names), "image"), (len(self.boxes), "box"), (len(self.classes), "class")
        return ", ".join([self.format, *(counted(*count) for count in counts)])

    @property
    def all_notes(self) -> tuple[str, ...]:
        """`notes`, and one on the boxes that were `skipped`."""
        causes = ", ".join(f"{count:,} {cause}" for cause, count in self.skipped.items())
        skipped = f"skipped {counted(sum(self.skipped.values()), 'box')}: {causes}."
        return (*self.notes, skipped) if causes else self.notes

    @property
    def boxes_per_image(self) -> Ints:
        """(I,) the number of boxes in each image."""
        return np.bincount(self.image, minlength=len(self.names))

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

    def subset(self, keep: ArrayLike) -> Self:
        """The images for which `keep`, (I,), is true, with their boxes."""
        keep = as_array(keep, "keep")
        if keep.dtype != bool or keep.shape != (len(self.names),):
            raise InputError(
                f"`keep` is {keep.shape} {keep.dtype}, which is not a mask of the images.",
                f"Pass True or False for each of the {len(self.names):,} images.",
            )
        rows, kept = keep[self.image], np.flatnonzero(keep).tolist()
        return replace(
            self,
            names=[self.names[i] for i in kept],
            sources=[self.sources[i] for i in kept] if self.sources else (),
            image_ids=[self.image_ids[i] for i in kept] if self.image_ids else (),
            overshoot=[self.overshoot[i] for i in kept] if self.overshoot else (),
            shapes=self.shapes[keep],
            boxes=self.boxes[rows],
            image=(np.cumsum(keep) - 1)[self.image[rows]],
            label=self.label[rows],
            skipped={},
        )


def usable(found: Annotations, **options: Any) -> Dataset:
    """A dataset of the boxes that can be used. The others are counted in `skipped`."""
    check_order(found, "Write them in the order that the format defines.")
    check_stated_sizes(found)
    boxes = found.boxes
    limits = np.where(found.shapes > 0, found.shapes, np.inf)
    height, width = (1, 1) if found.normalized else (side[found.image] for side in limits.T)
    before = (boxes[:, 2] <= 0) | (boxes[:, 3] <= 0)
    after = (boxes[:, 0] >= width) | (boxes[:, 1] >= height)
    if found.normalized:  # A box must also be proper once it is in pixels.
        boxes = bounded(boxes) * found.shapes.clip(1)[:, [1, 0, 1, 0]].take(found.image, 0)
    kept = found.skip(degenerate=~_is_proper(boxes), outside=before | after)
    return Dataset(**{**vars(kept), "options": options})


def _is_proper(boxes: Floats) -> Bools:
    proper = (boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1])
    if not max(boxes.max(initial=0), -boxes.min(initial=0)) <= MAX_COORDINATE:
        proper &= (np.abs(boxes) <= MAX_COORDINATE).all(1)
    return proper


def _rows_of_four(values: Any, name: str) -> Floats:
    boxes = as_array(values, name, np.float64)
    if boxes.size and boxes.shape[1:] != (4,):
        raise InputError(f"{name} has dimensions {boxes.shape}.", "Give (N, 4): one row per box.")
    return boxes.reshape(-1, 4)


def _labels_and_classes(
    labels: Sequence[Any] | None,
    classes: Sequence[str] | Mapping[int, str] | None,
    counts: list[int],
) -> tuple[Ints, list[str]]:
    """Each box's class and the classes' names, from one array of names or indices per image."""
    by_key = classes if isinstance(classes, Mapping) else {}
    known = [] if classes is None else _texts(by_key.values() or classes, "classes")
    if labels is None:
        return np.zeros(sum(counts), np.intp), known or [UNNAMED]
    parts = [np.ravel(np.asarray(each)).tolist() for each in labels]
    if list(map(len, parts)) != counts:
        raise InputError("`labels` must have one array per image, with one label per box.")
    flat = [label for part in parts for label in part]
    flat = [by_key.get(label, label) for label in flat] if by_key else flat
    if known and not by_key and not any(isinstance(label, str) for label in flat):
        return _whole_numbers(flat, "labels", (len(flat),), len(known)), known
    # Loaders keep a class number in the same float array as its box.
    written = (f"{label:.12g}" if isinstance(label, float) else str(label) for label in flat)
    names, label = indexed([*known, *written])
    return label[len(known) :], names


def _proper_boxes(values: Any) -> Floats:
    boxes = _rows_of_four(values, "`boxes`")
    if not (proper := _is_proper(boxes)).all():
        raise InputError(
            f"row {proper.argmin()} of `boxes`, {boxes[proper.argmin()].tolist()}, is not a box.",
            "Give finite corners x1, y1, x2, y2, or let Dataset.from_arrays skip such rows.",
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
