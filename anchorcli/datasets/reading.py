"""Reading a dataset in any of the formats."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from anchorcli.base.arguments import checked
from anchorcli.base.errors import InputError, option
from anchorcli.base.files import PathLike, is_stream, read_bytes
from anchorcli.base.results import Progress, unreported
from anchorcli.base.shapes import Shape, ShapeLike, as_image_shape
from anchorcli.base.text import counted
from anchorcli.datasets.annotations import Annotations
from anchorcli.datasets.checks import check_assumed_shape
from anchorcli.datasets.dataset import Dataset, usable
from anchorcli.datasets.discovery import FORMATS, Inventory, find_in_file, find_in_folder
from anchorcli.datasets.extent import Described, check_images, check_objects, described_images
from anchorcli.datasets.files import head_of, joined, stem
from anchorcli.datasets.formats import Request, csv
from anchorcli.datasets.image_files import with_image_shapes
from anchorcli.datasets.splits import read_splits
from anchorcli.io.frames import DataFrame

_NEARLY_ALL = 0.9
"""A conversion may lose images, such as the empty ones. With this share left it is the same set."""


@checked
def read_dataset(
    path: PathLike | DataFrame,
    *,
    format: str | None = None,
    split: str | Sequence[str] | None = None,
    images: PathLike | None = None,
    image_shape: ShapeLike | None = None,
    skip_difficult: bool = False,
    progress: Progress = unreported,
) -> Dataset:
    """The annotations in a file, a folder, standard input (`-`) or a data frame.

    The content decides the format unless `format` names one, such as `coco`. A data frame, or a
    dict of columns, is read as a CSV file is. `split` is one name or several; by default all are
    read. An image's size comes from the annotations, or else from its file, which is looked for
    under `images` or near the annotations, or else from `image_shape` (height, width).
    """
    if format is not None and format.lower() not in FORMATS:
        cause = f"{format!r} is not a dataset format."
        raise InputError(cause, f"Choose from {', '.join(FORMATS)}.")
    if images is not None and not os.path.isdir(images):
        remedy = f"Give {option('images')} the folder of images."
        raise InputError("it is not a folder.", remedy, path=images)
    shape = None if image_shape is None else as_image_shape(image_shape)
    splits = (split,) if isinstance(split, str) else tuple(split or ())
    request = Request("", (), (), skip_difficult, progress)
    if isinstance(path, str | os.PathLike):
        with on_disk(path) as place:
            request = replace(request, path=place)
            find = find_in_folder if os.path.isdir(place) else find_in_file
            inventory = find(place, format and format.lower())
            found = _read_best(inventory, request, splits, in_part=format is not None)
    else:
        found = _finished(read_splits(csv.frame_format(path), request, splits), request)
    found = with_image_shapes(found, images, request)
    dataset = usable(
        found if shape is None else _with_assumed_shape(found, shape),
        path=path if isinstance(path, str | os.PathLike) else None,
        format=format,
        split=splits,
        images=images,
        image_shape=shape,
        skip_difficult=skip_difficult,
    )
    return _without_lost_images(dataset) if dataset.format == "yolo" else dataset


def _without_lost_images(dataset: Dataset) -> Dataset:
    """`dataset` without the label files whose images are gone, if those are few.

    YOLO's trainers go through the images, so they never see such a file.
    """
    has_image = dataset.shapes.min(1) > 0
    if not dataset.normalized or has_image.mean() < _NEARLY_ALL:
        return dataset
    lost = np.flatnonzero(~has_image)
    files = f"{counted(len(lost), 'label file')} without an image, such as {dataset.names[lost[0]]}"
    return replace(dataset.subset(has_image), skipped=dataset.skipped).noting(f"left out {files}.")


def _read_best(
    inventory: Inventory, wanted: Request, splits: tuple[str, ...], *, in_part: bool
) -> Annotations:
    """The annotations in the format that has the most images.

    They are refused where they are a small part of the dataset, unless it may be read `in_part`.
    """

    @cache
    def read(name: str, splits: tuple[str, ...]) -> Annotations:
        files, others, strays = inventory.formats[name]
        request = Request(wanted.path, files, others, wanted.skip_difficult, wanted.progress)
        request.strays.extend(strays)
        return _finished(read_splits(FORMATS[name], request, splits), request, in_part)

    def stems(name: str) -> list[str]:
        files = inventory.formats[name].files
        if FORMATS[name].per_image:
            return list(set(map(stem, files)))
        try:
            return list(map(stem, read(name, ()).names))
        except InputError:  # A broken file is not passed over for a later or a smaller format.
            if name == best:
                raise
            return [each for path in files for each in described_images(path, head_of(path)).stems]

    best, *rest = inventory.formats
    unread, notes = dict(inventory.unknown), []
    if rest:
        images = {name: stems(name) for name in inventory.formats}
        largest = set(images[max(images, key=lambda name: len(images[name]))])
        shared = {name: len(largest.intersection(each)) for name, each in images.items()}
        best = next(name for name in images if shared[name] >= _NEARLY_ALL * len(largest))
        others = [name for name in images if name != best]
        unread |= {inventory.formats[name].files[0]: Described(images[name], 0) for name in others}
        chooser = option("format", flag="--dataset-format")
        notes.append(f"it also holds {' and '.join(others)}, which {chooser} reads.")
    found = read(best, splits)
    if not (in_part or splits):
        notes += check_images(found, wanted, inventory.images, unread)
    return found.noting(*notes)


def _finished(found: Annotations, request: Request, in_part: bool = False) -> Annotations:
    """`found` with forward slashes, and with notes on all that its reader recorded in `request`."""
    if not in_part:
        check_objects(found, request)
    found = replace(found, names=[name.replace("\\", "/") for name in found.names])
    notes, difficult = list(dict.fromkeys(request.notes)), sum(request.difficult)
    if difficult and not request.skip_difficult:
        boxes, remedy = counted(difficult, "box"), option("skip_difficult", True)
        notes.append(f"kept {boxes} marked difficult, which {remedy} leaves out.")
    elif request.skip_difficult and not difficult:
        notes.append("no box is marked difficult, so none was left out for that.")
    if request.strays:
        files = f"{counted(len(request.strays), 'file')}, such as {request.name(request.strays[0])}"
        notes.append(f"left out {files}: not recognized as {found.format} annotations.")
    return found.noting(*notes)


def _with_assumed_shape(found: Annotations, shape: Shape) -> Annotations:
    """`found` with `shape` for the images whose size is still not known."""
    unknown = found.shapes.min(1) <= 0
    if not found.normalized:
        check_assumed_shape(found.boxes[unknown[found.image]], shape)
    found = replace(found, shapes=np.where(unknown[:, None], shape, found.shapes))
    if unknown.all():
        return found
    if not unknown.any():
        return found.noting(f"every image has its own size, so {option('image_shape')} is unused.")
    count = counted(int(unknown.sum()), "image")
    return found.noting(f"assumed {shape} for {count}; the others have their own size.")


@contextmanager
def on_disk(path: PathLike) -> Iterator[str]:
    """`path`, or a temporary copy if it is a pipe, which can be read only once."""
    if not is_stream(path) and (os.path.isfile(path) or os.path.isdir(path)):
        yield joined(path)
        return
    from tempfile import TemporaryDirectory

    data = read_bytes(path)
    with TemporaryDirectory() as folder:
        copy = joined(folder, "stdin")
        Path(copy).write_bytes(data)
        try:
            yield copy
        except InputError as error:
            error.path = path if error.path == copy else error.path
            raise
