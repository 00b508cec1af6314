"""Finding a dataset's image files, and reading their sizes."""

import os
import re
import struct
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from anchorcli.base.arguments import checked
from anchorcli.base.errors import InputError, option
from anchorcli.base.files import PathLike, is_image
from anchorcli.base.results import Progress
from anchorcli.base.shapes import Shape, ShapeLike, as_shape
from anchorcli.base.text import counted
from anchorcli.datasets.annotations import Annotations, stated_shapes
from anchorcli.datasets.dataset import Dataset
from anchorcli.datasets.files import (
    IMAGE_FOLDERS,
    LABEL_FOLDERS,
    NameIndex,
    absolute,
    distinguishing_folders,
    files_under,
    first_bytes,
    quiet_listing,
    split_named,
    split_path,
)
from anchorcli.datasets.formats import TITLES, load_format

_PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_FRAMES = b"\xc0\xc1\xc2"
_TABLES_AND_METADATA = bytes([0xC4, 0xDB, 0xDD, 0xFE, *range(0xE0, 0xF0)])
_METADATA = 0xE1
_UPRIGHT_TAG = re.compile(
    rb"\x01\x12\0\x03\0\0\0\x01\0[\0-\x04]|\x12\x01\x03\0\x01\0\0\0[\0-\x04]\0"
    rb'|tiff:Orientation(?:="|>)[1-4]|</tiff:Orientation'
)
_ANY_TAG = re.compile(rb"\x01\x12\0[\x03\x04]|\x12\x01[\x03\x04]\0|tiff:Orientation")


@checked
def one_image(dataset: Dataset, picture: PathLike, shape: ShapeLike) -> Dataset:
    """The part of `dataset` for the image file `picture`, of `shape`, with boxes in pixels."""
    shape, guesses = as_shape(shape), zip(*_image_paths(dataset), strict=True)
    matches = (NameIndex(paths).find(os.path.abspath(picture)) for paths in guesses)
    found = next(filter(None, matches), [])
    if len(found) != 1:
        such = ", ".join(dataset.names[i] for i in (found or range(len(dataset.names)))[:2])
        raise InputError(
            f"the dataset has {len(found) or 'no'} images of this name.",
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


def with_image_shapes(
    dataset: Annotations, images: PathLike | None, progress: Progress
) -> Annotations:
    """`dataset` with missing sizes read from the image files in `images`, or else nearby."""
    unknown = np.flatnonzero(dataset.shapes.min(1) <= 0).tolist()
    if not unknown:
        return dataset
    places = _image_paths(dataset)
    if images is None:
        base, sources = "", absolute(list(set(dataset.sources)))
        files = _nearby({*(paths[-1] for paths in places), *sources})
    else:
        base, files = os.path.join(images, ""), files_under(os.fspath(images))
    pictures = [path.removeprefix(base) for path in files if is_image(path)]
    if not pictures:
        return dataset.noting(f"found no pictures in {images}.") if images else dataset
    index, names, sides = NameIndex(pictures), list(dataset.names), dataset.shapes.tolist()
    unread = []
    for done, i in enumerate(unknown):
        if done % 1000 == 0:
            progress(done, len(unknown))
        if picture := _image_at(places[i], index, pictures):
            try:
                sides[i] = read_shape(base + picture)
            except InputError:
                unread.append(base + picture)
            if names[i].lower().endswith((".txt", ".xml")):
                names[i] = _renamed(names[i], picture)
    dataset = replace(dataset, names=names, shapes=stated_shapes(np.array(sides, float), names))
    if unread:
        count = counted(len(unread), "picture")
        return dataset.noting(f"could not read the size of {count}, such as {unread[0]}.")
    return dataset


def _image_paths(dataset: Annotations) -> list[list[str]]:
    """For each image, the paths that it would have if it were beside its annotations."""
    if not dataset.sources or dataset.format not in TITLES:
        return [[name] for name in dataset.names]
    locate = load_format(dataset.format).image_paths
    return list(map(locate, dataset.names, absolute(dataset.sources)))


def _renamed(label_file: str, picture: str) -> str:
    """An image's name, once its file is known: `labels/val/1.txt` becomes `val/1.jpg`."""
    return "/".join((*_kept_folders(split_path(label_file)[0]), split_path(picture)[1]))


@lru_cache(maxsize=1024)
def _kept_folders(folder: str) -> list[str]:
    return [part for part in folder.split("/") if part and part.lower() not in LABEL_FOLDERS]


def _nearby(places: Iterable[str]) -> list[str]:
    """The files beside `places`, and under the image folders that go with theirs."""
    files, homes, parents = [], set(), set()
    for folder in sorted({split_path(place)[0] + "/" for place in places}):
        files += quiet_listing(folder)[0]
        homes.add(folder)
        parts = folder.split("/")
        labels = [i for i, part in enumerate(parts) if _is_one_of(part, LABEL_FOLDERS)]
        parents |= {"/".join(parts[:i]) + "/" for i in labels[-1:]}
    for parent in sorted(homes | parents):
        for folder in quiet_listing(parent)[1]:
            name = split_path(folder)[1]
            # FiftyOne keeps the images in `data`, beside `labels`.
            if _is_one_of(name, IMAGE_FOLDERS) or (name == "data" and parent in parents):
                files += files_under(folder)
    return list(dict.fromkeys(absolute(files)))


def _is_one_of(name: str, usual: frozenset[str]) -> bool:
    """Whether a folder has one of the `usual` names, alone or after a split's: `train_images`."""
    split, _, rest = name.lower().partition("_")
    return (rest if split_named(split) else name.lower()) in usual


def _image_at(places: list[str], index: NameIndex, files: Sequence[str]) -> str | None:
    for place in places:
        if len(found := index.find(place)) == 1:
            # `val/1.jpg` only shares its name with `train/1.txt`.
            ours, theirs = (_split_of(split_path(path)[0]) for path in (place, files[found[0]]))
            if ours == theirs or not (ours and theirs):
                return files[found[0]]
    return None


@lru_cache(maxsize=1024)
def _split_of(folder: str) -> str | None:
    words = (name.partition("_")[0] for name in distinguishing_folders(folder)[:-3:-1])
    return next(filter(None, map(split_named, words)), None)


def read_shape(path: str) -> tuple[int, int]:
    """The height and width of an image once it is upright.

    For most JPEG and PNG files a few bytes tell, at a tenth of the time that Pillow takes.
    """
    data = first_bytes(path)
    if shape := _jpeg_shape(data) if data.startswith(b"\xff\xd8") else _png_shape(data):
        return shape
    from anchorcli.io.images import image_shape

    return image_shape(path)


def _jpeg_shape(data: bytes) -> tuple[int, int] | None:
    """The size in the frame's header, unless metadata may rotate the image."""
    at = 2
    while at + 9 <= len(data) and data[at] == 0xFF:
        marker, end = data[at + 1], at + 2 + (data[at + 2] << 8) + data[at + 3]
        if marker in _FRAMES:
            return struct.unpack_from(">HH", data, at + 5)
        if marker not in _TABLES_AND_METADATA:
            break
        if marker == _METADATA and _ANY_TAG.search(_UPRIGHT_TAG.sub(b"", data[at:end])):
            break
        at = end
    return None


def _png_shape(data: bytes) -> tuple[int, int] | None:
    """The size in the first chunk, unless metadata comes before the pixels."""
    pixels = data.find(b"IDAT")
    if not data.startswith(_PNG) or pixels < 24 or re.search(rb"eXIf|[tiz]TXt|tEXt", data[:pixels]):
        return None
    width, height = struct.unpack_from(">II", data, len(_PNG))
    return height, width
