"""From boxes as files state them to the boxes that training would use."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from anchorcli.base.arrays import Floats, Ints, stable_sort
from anchorcli.base.errors import InputError
from anchorcli.base.limits import MAX_SIDE
from anchorcli.base.text import counted
from anchorcli.datasets.dataset import Dataset
from anchorcli.datasets.request import indexed

MAX_FRACTION = 2
"""A box may pass its image's edge, but a coordinate beyond this is no fraction of it."""

_FAR = 1e9


def stated_shapes(sides: Floats, sources: Sequence[str]) -> Ints:
    """(I, 2) heights and widths in whole pixels; zeros where either is missing or below 1."""
    sides = np.where((sides >= 1).all(1, keepdims=True), sides, 0)
    if (over := (sides > MAX_SIDE).any(1)).any():
        first = int(over.argmax())
        raise InputError(
            f"an image is {sides[first, 0]:g}x{sides[first, 1]:g}, "
            f"past the limit of {MAX_SIDE:,} px a side.",
            "Correct its size, or cut it into tiles.",
            path=sources[first],
        )
    if (grouped := ((sides < MAX_SIDE / 1000) & (sides % 1 > 0)).any(1)).any():
        first = int(grouped.argmax())
        raise InputError(
            f"an image is {sides[first, 0]:g}x{sides[first, 1]:g}, as if a mark set off thousands.",
            "Write sizes in whole pixels, such as 1024.",
            path=sources[first],
        )
    shapes: Ints = np.rint(sides).astype(np.intp)
    return shapes


def with_units(dataset: Dataset) -> Dataset:
    """`dataset`, marked as normalized if its boxes can only be fractions of their images."""
    values = dataset.boxes
    if (values >= MAX_FRACTION).any() or not (np.nan_to_num(values, neginf=0) % 1).any():
        return dataset
    note = "read the boxes as fractions of the image, since no coordinate reaches 2."
    return replace(dataset, normalized=True).noting(note)


def merged(parts: Sequence[Dataset]) -> Dataset:
    """Several files' images as one dataset. Classes of the same name are one class."""
    if len(parts) == 1:
        return parts[0]
    _refuse_copies(parts)
    filled = [part for part in parts if len(part.boxes)] or parts
    if odd := [part for part in filled if part.normalized != filled[0].normalized]:
        raise InputError(
            f"one of this file and {filled[0].sources[0]} has pixels, and the other fractions.",
            "Name one file, or convert them to the same unit.",
            path=odd[0].sources[0],
        )
    classes, label = indexed([name for part in parts for name in part.classes])
    first_class = np.cumsum([0, *(len(part.classes) for part in parts)])
    first_image = np.cumsum([0, *(len(part.names) for part in parts)])
    return Dataset(
        parts[0].format,
        [name for part in parts for name in part.names],
        np.concatenate([part.shapes for part in parts]),
        np.concatenate([part.boxes for part in parts]),
        np.concatenate([part.image + first_image[i] for i, part in enumerate(parts)]),
        np.concatenate([label[part.label + first_class[i]] for i, part in enumerate(parts)]),
        classes,
        filled[0].normalized,
        dict(sum((Counter(part.skipped) for part in parts), Counter())),
        (
            f"read {counted(len(parts), 'file')} as one dataset.",
            *dict.fromkeys(note for part in parts for note in part.notes),
        ),
        [source for part in parts for source in part.sources],
    )


def usable(dataset: Dataset) -> Dataset:
    """`dataset` grouped by image, in pixels if it can be, without the boxes that cannot be used."""
    boxes = dataset.boxes
    proper = (boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1])
    if not (np.abs(boxes).max(initial=0) <= _FAR):
        proper &= (np.abs(boxes) <= _FAR).all(1)
    limits = np.where(dataset.shapes > 0, dataset.shapes, np.inf)
    height, width = (1, 1) if dataset.normalized else (side[dataset.image] for side in limits.T)
    before = (boxes[:, 2] <= 0) | (boxes[:, 3] <= 0)
    after = (boxes[:, 0] >= width) | (boxes[:, 1] >= height)
    dataset = dataset.skip(degenerate=~proper, outside=before | after)
    if (np.diff(dataset.image) < 0).any():
        order, _ = stable_sort(dataset.image.astype(np.int64))
        columns = dataset.boxes.take(order, 0), dataset.image[order], dataset.label[order]
        dataset = replace(dataset, boxes=columns[0], image=columns[1], label=columns[2])
    return in_pixels(dataset)


def in_pixels(dataset: Dataset) -> Dataset:
    """`dataset` with fractions turned into pixels, if every image with a box has a size."""
    if not dataset.normalized:
        return dataset
    scale = dataset.shapes[:, [1, 0, 1, 0]][dataset.image]
    return (
        replace(dataset, boxes=dataset.boxes * scale, normalized=False) if scale.all() else dataset
    )


def _refuse_copies(parts: Sequence[Dataset]) -> None:
    """Refuse files whose boxes would count twice, as those of `train` and `trainval` would."""
    holder: dict[tuple[str, bytes], int] = {}
    for position, part in enumerate(parts):
        marks = part.marks()
        holders = Counter(holder.setdefault(mark, position) for mark in marks)
        for other, count in holders.items():
            if other != position and 2 * count > min(len(marks), len(parts[other].names)):
                raise InputError(
                    f"it repeats {counted(count, 'image')} of {parts[other].sources[0]}.",
                    "Name one of the files, or choose with --split.",
                    path=part.sources[0],
                )
