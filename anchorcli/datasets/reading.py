"""Reading a dataset in any of the formats."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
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
from anchorcli.datasets.discovery import FORMATS, FormatFiles, find_in_file, find_in_folder
from anchorcli.datasets.files import stem
from anchorcli.datasets.formats import Request, csv
from anchorcli.datasets.image_files import with_image_shapes
from anchorcli.io.frames import DataFrame, frame_table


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
    request = Request("", (), (), splits, skip_difficult, progress)
    if isinstance(path, str | os.PathLike):
        with on_disk(path) as place:
            find = find_in_folder if os.path.isdir(place) else find_in_file
            found = _read_best(find(place, format and format.lower()), replace(request, path=place))
    else:
        found = _with_notes(csv.read_frame(frame_table(path), request), request)
    found = with_image_shapes(found, images, progress)
    return usable(
        found if shape is None else _with_assumed_shape(found, shape),
        path=path if isinstance(path, str | os.PathLike) else None,
        format=format,
        split=splits,
        images=images,
        image_shape=shape,
        skip_difficult=skip_difficult,
    )


def _read_best(formats: Mapping[str, FormatFiles], wanted: Request) -> Annotations:
    """The annotations in the first of `formats` that has nearly as many images as any of them."""

    @cache
    def read(name: str, splits: tuple[str, ...]) -> Annotations:
        files, others, strays = formats[name]
        request = Request(
            wanted.path, files, others, splits, wanted.skip_difficult, wanted.progress
        )
        request.strays.extend(strays)
        return _with_notes(FORMATS[name].read(request), request)

    def count_images(name: str) -> float:
        if FORMATS[name].per_image:
            return len(set(map(stem, formats[name].files)))
        try:
            return len(read(name, ()).names)
        except InputError:  # A broken file is not passed over for a later format.
            return math.inf if name == first else 0

    first, *rest = formats
    if not rest:
        return read(first, wanted.splits)
    counts = {name: count_images(name) for name in formats}
    best = next(name for name in formats if counts[name] >= 0.9 * max(counts.values()))
    others = " and ".join(name for name in formats if name != best)
    note = f"it also holds {others}, which {option('format', flag='--dataset-format')} reads."
    return read(best, wanted.splits).noting(note)


def _with_notes(found: Annotations, request: Request) -> Annotations:
    """`found` with notes on all that its reader recorded in `request`."""
    notes, difficult = list(request.notes), sum(request.difficult)
    if difficult and not request.skip_difficult:
        boxes, remedy = counted(difficult, "box"), option("skip_difficult", True)
        notes.append(f"kept {boxes} marked difficult, which {remedy} leaves out.")
    elif request.skip_difficult and not difficult:
        notes.append("no box is marked difficult, so none was left out for that.")
    if request.strays:
        files = f"{counted(len(request.strays), 'file')}, such as {request.strays[0]}"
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
        yield os.path.normpath(path)
        return
    from tempfile import TemporaryDirectory

    data = read_bytes(path)
    with TemporaryDirectory() as folder:
        copy = os.path.join(folder, "stdin")
        Path(copy).write_bytes(data)
        try:
            yield copy
        except InputError as error:
            error.path = path if error.path == copy else error.path
            raise
