"""Pairing a dataset's images with picture files."""

import os
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from anchorcli.core.dataset import Dataset
from anchorcli.core.errors import InputError
from anchorcli.core.files import PathLike
from anchorcli.core.progress import Progress
from anchorcli.core.shapes import Shape
from anchorcli.core.text import counted
from anchorcli.formats.datasets.annotations import in_pixels
from anchorcli.formats.datasets.folders import (
    LABEL_FOLDERS,
    PICTURE_FOLDERS,
    files_under,
    listing,
    split_named,
)
from anchorcli.formats.datasets.names import NameIndex, divided, telling_folders
from anchorcli.formats.file_names import is_picture


def one_image(dataset: Dataset, picture: PathLike, shape: Shape) -> Dataset:
    """The one image of `dataset` that is the file `picture`, of `shape`, with boxes in its pixels."""
    path = os.path.abspath(picture)
    found = NameIndex(_places(dataset)).find(path)
    # A VOC file may keep the name that its picture had before both were renamed.
    if not found and dataset.format == "voc":
        found = NameIndex(dataset.sources).find(path)
    if len(found) != 1:
        such = ", ".join(dataset.names[i] for i in (found or range(len(dataset.names)))[:2])
        raise InputError(
            f"the dataset has {counted(len(found), 'image') if found else 'no image'} of this name.",
            f"Choose one with --split: {such}." if found else f"It has names such as {such}.",
            path=picture,
        )
    image = dataset.subset(np.arange(len(dataset.names)) == found[0])
    stated = Shape(*image.shapes[0].tolist())
    if min(stated) > 0 and stated != shape:
        raise InputError(
            f"it is {shape}, but the dataset's boxes were drawn on {stated}.",
            "Give the picture that was labeled, at that size and turned the same way.",
            path=picture,
        )
    return in_pixels(replace(image, shapes=np.array([shape]), notes=()))


def with_picture_shapes(dataset: Dataset, images: PathLike | None, progress: Progress) -> Dataset:
    """`dataset` with the sizes that it lacks read from the pictures in `images`, or else nearby."""
    unknown = np.flatnonzero(dataset.shapes.min(1) <= 0).tolist()
    if not unknown:
        return dataset
    places = _places(dataset)
    if images is None:
        base, files = "", _nearby(divided(places[i])[0] or "/" for i in unknown)
    else:
        base, files = os.path.join(images, ""), files_under(os.fspath(images))
    pictures = [path.removeprefix(base) for path in files if is_picture(path)]
    if not pictures:
        return dataset
    from anchorcli.formats.images import image_shape

    index, names, shapes = NameIndex(pictures), list(dataset.names), dataset.shapes.tolist()
    unread = []
    for done, i in enumerate(unknown):
        if done % 1000 == 0:
            progress(done, len(unknown))
        found = index.find(places[i]) or index.find(dataset.sources[i] * (dataset.format == "voc"))
        if len(found) != 1 or _other_split(places[i], picture := pictures[found[0]]):
            continue
        try:
            shapes[i] = image_shape(base + picture)
        except InputError:
            unread.append(picture)
        if names[i].endswith(".txt"):
            names[i] = names[i][:-3] + picture.rpartition(".")[2]
    dataset = replace(dataset, names=names, shapes=np.array(shapes, np.intp))
    if unread:
        count = counted(len(unread), "picture")
        return dataset.noting(f"could not read the size of {count}, such as {base}{unread[0]}.")
    return dataset


def _places(dataset: Dataset) -> list[str]:
    """Where each image would be, going by its name and by where its annotations are."""
    if not dataset.sources:
        return list(dataset.names)
    absolute = lru_cache(maxsize=None)(os.path.abspath)
    places = []
    for name, source in zip(dataset.names, dataset.sources, strict=True):
        folder = absolute(source[: source.rfind(os.sep) + 1])
        if dataset.format in ("yolo", "kitti") and not name.endswith(".png"):
            name = divided(name)[1]
        places.append(name if name.startswith("/") else f"{folder}/{name}")
    return places


def _nearby(folders: Iterable[str]) -> list[str]:
    """The files in `folders`, and under the picture folders that go with them."""
    files, parents = [], set()
    for folder in map(Path, dict.fromkeys(folders)):
        if os.path.isdir(folder):
            files += listing(str(folder))[0]
        labels = [f for f in (folder, *folder.parents) if f.name.lower() in LABEL_FOLDERS]
        parents |= {str(folder), *(str(f.parent) for f in labels[:1])}
    for parent in filter(os.path.isdir, sorted(parents)):
        for folder in map(Path, listing(parent)[1]):
            if folder.name.lower() in PICTURE_FOLDERS:
                files += files_under(str(folder))
    return list(dict.fromkeys(files))


def _other_split(place: str, picture: str) -> bool:
    """Whether a picture only shares its name with the image, as `val/1.jpg` with `train/1.jpg`."""
    ours, theirs = _split_of(divided(place)[0]), _split_of(divided(picture)[0])
    return bool(ours and theirs) and ours != theirs


@lru_cache(maxsize=1024)
def _split_of(folder: str) -> str | None:
    return next(filter(None, map(split_named, telling_folders(folder)[:-3:-1])), None)
