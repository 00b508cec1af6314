"""Pairing a dataset's images with picture files."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from anchorcli.base.errors import InputError
from anchorcli.base.file_names import is_picture
from anchorcli.base.files import PathLike
from anchorcli.base.progress import Progress
from anchorcli.base.shapes import Shape
from anchorcli.base.text import counted
from anchorcli.datasets.annotations import in_pixels, stated_shapes
from anchorcli.datasets.dataset import Dataset
from anchorcli.datasets.folders import (
    LABEL_FOLDERS,
    PICTURE_FOLDERS,
    absolute,
    files_under,
    glance,
    split_named,
)
from anchorcli.datasets.names import NameIndex, divided, telling_folders
from anchorcli.datasets.picture_headers import picture_shape


def one_image(dataset: Dataset, picture: PathLike, shape: Shape) -> Dataset:
    """The image of `dataset` that is the file `picture`, of `shape`, with boxes in its pixels."""
    matches = (NameIndex(places).find(os.path.abspath(picture)) for places in _places(dataset))
    found = next(filter(None, matches), [])
    if len(found) != 1:
        such = ", ".join(dataset.names[i] for i in (found or range(len(dataset.names)))[:2])
        raise InputError(
            f"the dataset has {len(found) or 'no'} images of this name.",
            "Choose one with --split." if found else f"Give one of its pictures, such as {such}.",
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
        base, files = "", _nearby({*places[-1], *absolute(list(set(dataset.sources)))})
    else:
        base, files = os.path.join(images, ""), files_under(os.fspath(images))
    pictures = [path.removeprefix(base) for path in files if is_picture(path)]
    if not pictures:
        return dataset.noting(f"found no pictures in {images}.") if images else dataset
    index, names, sides = NameIndex(pictures), list(dataset.names), dataset.shapes.tolist()
    unread = []
    for done, i in enumerate(unknown):
        if done % 1000 == 0:
            progress(done, len(unknown))
        if picture := _picture_of([each[i] for each in places], index, pictures):
            try:
                sides[i] = picture_shape(base + picture)
            except InputError:
                unread.append(base + picture)
            if names[i].lower().endswith((".txt", ".xml")):
                names[i] = _renamed(names[i], picture)
    dataset = replace(dataset, names=names, shapes=stated_shapes(np.array(sides, float), names))
    if unread:
        count = counted(len(unread), "picture")
        return dataset.noting(f"could not read the size of {count}, such as {unread[0]}.")
    return dataset


def _places(dataset: Dataset) -> list[Sequence[str]]:
    """Where each image would be, were it beside its annotations: one guess for all, or two."""
    if not dataset.sources:
        return [dataset.names]
    sources = absolute(dataset.sources)
    if dataset.format == "yolo":
        return [sources]
    pairs = zip(dataset.names, sources, strict=True)
    if dataset.format == "kitti":
        return [[_frame_place(name, source) for name, source in pairs]]
    named = [n if n[:1] == "/" else f"{divided(source)[0]}/{n}" for n, source in pairs]
    # When a VOC file and its picture are renamed, the `filename` inside stays as it was.
    return [sources, named] if dataset.format == "voc" else [named]


def _frame_place(name: str, source: str) -> str:
    """A KITTI tracking file has a folder of frames, of its own name."""
    sequence = os.path.splitext(source)[0]
    folder, frame = divided(name)
    return f"{sequence}/{frame}" if divided(folder)[1] == divided(sequence)[1] else source


def _renamed(label_file: str, picture: str) -> str:
    """An image's name, once its picture is known: `labels/val/1.txt` becomes `val/1.jpg`."""
    return "/".join((*_kept_folders(divided(label_file)[0]), divided(picture)[1]))


@lru_cache(maxsize=1024)
def _kept_folders(folder: str) -> list[str]:
    return [part for part in folder.split("/") if part and part.lower() not in LABEL_FOLDERS]


def _nearby(places: Iterable[str]) -> list[str]:
    """The files beside `places`, and under the picture folders that go with theirs."""
    files, homes, parents = [], set(), set()
    for folder in sorted({divided(place)[0] + "/" for place in places}):
        files += glance(folder)[0]
        homes.add(folder)
        parts = folder.split("/")
        labels = [i for i, part in enumerate(parts) if _is_one_of(part, LABEL_FOLDERS)]
        parents |= {"/".join(parts[:i]) + "/" for i in labels[-1:]}
    for parent in sorted(homes | parents):
        for folder in glance(parent)[1]:
            name = divided(folder)[1]
            # FiftyOne keeps the pictures in `data`, beside `labels`.
            if _is_one_of(name, PICTURE_FOLDERS) or (name == "data" and parent in parents):
                files += files_under(folder)
    return list(dict.fromkeys(absolute(files)))


def _is_one_of(name: str, usual: frozenset[str]) -> bool:
    """Whether a folder has one of the `usual` names, alone or after a split's: `train_images`."""
    split, _, rest = name.lower().partition("_")
    return (rest if split_named(split) else name.lower()) in usual


def _picture_of(places: list[str], index: NameIndex, pictures: Sequence[str]) -> str | None:
    for place in places:
        if len(found := index.find(place)) == 1:
            # `val/1.jpg` only shares its name with `train/1.txt`.
            ours, theirs = _split_of(divided(place)[0]), _split_of(divided(pictures[found[0]])[0])
            if ours == theirs or not (ours and theirs):
                return pictures[found[0]]
    return None


@lru_cache(maxsize=1024)
def _split_of(folder: str) -> str | None:
    words = (name.partition("_")[0] for name in telling_folders(folder)[:-3:-1])
    return next(filter(None, map(split_named, words)), None)
