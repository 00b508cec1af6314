"""Reading a dataset in any of the formats."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from anchorcli.base.arguments import checked
from anchorcli.base.errors import InputError, option
from anchorcli.base.files import PathLike, is_stream, read_bytes
from anchorcli.base.results import Progress, unreported
from anchorcli.base.shapes import ShapeLike, as_shape
from anchorcli.base.text import counted
from anchorcli.datasets.dataset import Dataset, usable
from anchorcli.datasets.discovery import FORMATS, find_in_file, find_in_folder
from anchorcli.datasets.formats import Request
from anchorcli.datasets.image_files import with_image_shapes


@checked
def read_dataset(
    path: PathLike,
    *,
    format: str | None = None,
    split: str | None = None,
    images: PathLike | None = None,
    image_shape: ShapeLike | None = None,
    progress: Progress = unreported,
) -> Dataset:
    """The annotations in a file or folder, or in standard input for `-`.

    The content decides the format unless `format` names one, such as `coco`. Without `split`, all
    splits are read. An image's size comes from the annotations, or else from its file, which is
    looked for under `images` or near the annotations, or else from `image_shape` (height, width).
    """
    if format is not None and format.lower() not in FORMATS:
        raise InputError(
            f"{format!r} is not a dataset format.", f"Choose from {', '.join(FORMATS)}."
        )
    if images is not None and not os.path.isdir(images):
        remedy = f"Give {option('images')} the folder of images."
        raise InputError("it is not a folder.", remedy, path=images)
    shape = None if image_shape is None else as_shape(image_shape)
    with _on_disk(path) as place:
        find = find_in_folder if os.path.isdir(place) else find_in_file
        found = find(place, format and format.lower())
        request = Request(place, found.files, found.others, split, progress)
        dataset = FORMATS[found.format].read(request).noting(*request.notes, *found.notes)
        dataset = with_image_shapes(dataset, images, progress)
    if shape is not None:
        unknown = dataset.shapes.min(1, keepdims=True) <= 0
        dataset = replace(dataset, shapes=np.where(unknown, shape, dataset.shapes))
        if not unknown.all():
            count = counted(int(unknown.sum()), "image")
            note = f"assumed {shape} for {count}; the others have their own size."
            dataset = dataset.noting(note)
    return usable(dataset)


@contextmanager
def _on_disk(path: PathLike) -> Iterator[str]:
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
