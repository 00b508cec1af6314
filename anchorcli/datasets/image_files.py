"""Finding a dataset's image files."""

import os
import posixpath
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from anchorcli.base.arguments import checked
from anchorcli.base.errors import InputError, option
from anchorcli.base.files import PathLike, is_image
from anchorcli.base.shapes import Shape, ShapeLike, as_image_shape
from anchorcli.base.text import counted
from anchorcli.datasets.annotations import Annotations, stated_shapes
from anchorcli.datasets.dataset import Dataset
from anchorcli.datasets.files import (
    NameIndex,
    absolute,
    distinguishing_folders,
    files_under,
    images_near,
    joined,
    path_parts,
    quiet_listing,
    relative,
    split_named,
    split_path,
    stem,
    whereabouts,
)
from anchorcli.datasets.formats import TITLES, Request, load_format
from anchorcli.datasets.image_headers import read_shape


@checked
def one_image(dataset: Dataset, picture: PathLike, shape: ShapeLike) -> Dataset:
    """The part of `dataset` for the image file `picture`, of `shape`, with boxes in pixels.

    An image without a label file, in a folder whose labels were read, has no objects.
    """
    shape, places = as_image_shape(shape), image_places(dataset)
    path = joined(os.path.abspath(picture))
    matches = (NameIndex(paths).find(path) for paths in zip(*places, strict=True))
    found = [i for i in next(filter(None, matches), []) if not _is_namesake(path, places[i])]
    if not found and _is_unlabeled(path, dataset):
        nothing = dataset.subset(np.zeros(len(dataset.names), bool))
        return replace(nothing, names=[joined(picture)], shapes=np.array([shape]), notes=())
    if len(found) != 1:
        such = ", ".join(dataset.names[i] for i in (found or range(len(dataset.names)))[:2])
        raise InputError(
            f"the dataset has {len(found) or 'no'} images of this name and folder.",
            f"Choose one with {option('split')}." if found else f"Give one of its images: {such}.",
            path=picture,
        )
    image = dataset.subset(np.arange(len(dataset.names)) == found[0])
    stated = Shape(*image.shapes[0].tolist())
    if min(stated) > 0 and stated != shape:
        raise InputError(
            f"it is {shape}, but the dataset's boxes were drawn on {stated}.",
            "Give the image that was labeled, at the same size and rotation.",
            path=picture,
        )
    return replace(image, shapes=np.array([shape]), notes=())


def _is_namesake(path: str, places: list[str]) -> bool:
    """Whether the image at `path` only shares its name with the one expected at `places`."""
    if all(_splits_differ(path, place) for place in places):
        return True
    files = images_near(places)
    own = _image_at(places, NameIndex(files), files)
    # A copy that lies outside the dataset's folders is taken for the image itself.
    return own is not None and path in files and split_path(own)[0] != split_path(path)[0]


def _has_label_files(dataset: Annotations) -> bool:
    """Whether the dataset's format has one annotation file per image."""
    return dataset.format in TITLES and load_format(dataset.format).per_image


def _is_unlabeled(path: str, dataset: Dataset) -> bool:
    """Whether the image at `path` is in the dataset's folders, and has no label file there."""
    if not _has_label_files(dataset):
        return False
    folders = {split_path(source)[0] + "/" for source in absolute(dataset.sources)}
    key = distinguishing_folders(split_path(path)[0])
    homes = [folder for folder in folders if distinguishing_folders(folder) == key]
    labels = (file for home in homes for file in quiet_listing(home)[0] if not is_image(file))
    return path in images_near(homes) and stem(path) not in map(stem, labels)


def with_image_shapes(
    dataset: Annotations, images: PathLike | None, request: Request
) -> Annotations:
    """`dataset` with missing sizes read from the image files in `images`, or else nearby."""
    unknown = np.flatnonzero(dataset.shapes.min(1) <= 0).tolist()
    if not unknown:
        return dataset
    places = image_places(dataset)
    base, image_files = _image_files(dataset, places, images)
    if not image_files:
        return dataset.noting(f"the folder of {option('images')} has none.") if images else dataset
    index, names, sides = NameIndex(image_files), list(dataset.names), dataset.shapes.tolist()
    unread, labeled, pictures = [], dict[str, int](), {}
    for i in request.reporting(unknown):
        if file := _image_at(places[i], index, image_files, base):
            if (first := labeled.setdefault(file, i)) != i:
                _refuse_second_version(dataset, first, i, base + file)
            try:
                sides[i] = read_shape(base + file)
            except InputError:
                unread.append(base + file)
            if names[i].lower().endswith((".txt", ".xml")):
                pictures[i] = base + file
    # An image that was known only by its label file now goes by its own path.
    for i, name in zip(pictures, relative(pictures.values(), request.root), strict=True):
        names[i] = name
    dataset = replace(dataset, names=names, shapes=stated_shapes(np.array(sides, float), names))
    if unread:
        count = counted(len(unread), "image")
        return dataset.noting(
            f"could not read the size of {count}, such as {request.name(unread[0])}."
        )
    return dataset


def _refuse_second_version(dataset: Annotations, first: int, second: int, image: str) -> None:
    """Refuse label files in two folders for one `image`, as DOTA's versions 1.0 and 1.5 have."""
    if not _has_label_files(dataset):
        return
    paths = absolute([dataset.sources[first], dataset.sources[second]])
    folders = [split_path(path)[0].lower() for path in paths]
    # An image in a folder named like only one of them, such as a sequence's, belongs to that one.
    home = set(distinguishing_folders(split_path(image)[0])[-1:])
    if folders[0] == folders[1] or _splits_differ(*paths):
        return
    if all(home <= set(path_parts(folder)) for folder in folders):
        raise InputError(
            f"this file and {dataset.sources[first]} both label the same image, {image}.",
            "Name the folder of the labels that you use.",
            path=dataset.sources[second],
        )


def image_finder(dataset: Dataset, images: PathLike | None) -> Callable[[int], str | None] | None:
    """A function from an image's row to its file, in `images` or nearby. None if there are none."""
    places = image_places(dataset)
    base, files = _image_files(dataset, places, images)
    if not files and images is None:
        # COCO keeps the images of annotations/instances_val2017.json in val2017.
        for source in absolute(list(set(dataset.sources))) if dataset.format == "coco" else ():
            folder = joined(source, "../..", stem(source).rpartition("_")[2])
            files += filter(is_image, quiet_listing(folder)[0])
    index = NameIndex(files)

    def find(row: int) -> str | None:
        file = _image_at(places[row], index, files, base)
        return file and base + file

    return find if files else None


def _image_files(
    dataset: Annotations, places: list[list[str]], images: PathLike | None
) -> tuple[str, list[str]]:
    """A prefix, and the paths after it of the image files in `images`, or else nearby."""
    if images is None:
        sources = absolute(list(set(dataset.sources)))
        return "", images_near({*_present_folders(dataset, places), *sources})
    base = posixpath.join(joined(images), "")
    return base, [path.removeprefix(base) for path in files_under(joined(images)) if is_image(path)]


def _present_folders(dataset: Annotations, places: list[list[str]]) -> Iterator[str]:
    """The folders that the annotations put their images in, even if the dataset has moved since."""
    sources = dataset.sources or [""] * len(places)
    homes = {split_path(paths[-1])[0]: path for paths, path in zip(places, sources, strict=True)}
    for folder, source in homes.items():
        tried = whereabouts(folder, os.path.dirname(source))
        yield next(filter(os.path.isdir, tried), folder) + "/"


def image_places(dataset: Annotations) -> list[list[str]]:
    """For each image, the paths that it would have if it were beside its annotations."""
    if not dataset.sources or dataset.format not in TITLES:
        return [[name] for name in dataset.names]
    locate = load_format(dataset.format).image_paths
    return list(map(locate, dataset.names, absolute(dataset.sources)))


def _image_at(
    places: list[str], index: NameIndex, files: Sequence[str], base: str = ""
) -> str | None:
    """The one of `files`, which are relative to `base`, that the first of `places` stands for."""
    for place in places:
        found = [files[i] for i in index.find(place)[:3]]
        # A figure of `a.jpg` may have been saved beside it as `a.png`.
        if len(found) == 2 and split_path(found[0])[0] == split_path(found[1])[0]:
            from anchorcli.io.images import is_own_image

            found = [path for path in found if not is_own_image(base + path)]
        if len(found) == 1 and not _splits_differ(place, found[0]):
            return found[0]
    return None


def _splits_differ(path: str, other: str) -> bool:
    """Whether two files are in folders of different splits, as `val/1.jpg` and `train/1.txt`."""
    first = _split_of(split_path(path)[0])
    return first is not None and _split_of(split_path(other)[0]) not in (None, first)


@lru_cache(maxsize=1024)
def _split_of(folder: str) -> str | None:
    words = (name.partition("_")[0] for name in distinguishing_folders(folder)[:-3:-1])
    return next(filter(None, map(split_named, words)), None)
