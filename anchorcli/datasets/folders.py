"""Listing a dataset's folders, and the names that such folders usually have."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache

from anchorcli.base.errors import InputError

PICTURE_FOLDERS = frozenset(("images", "image", "imgs", "img", "jpegimages", "image_2", "image_02"))
LABEL_FOLDERS = frozenset(("labels", "label", "annotations", "xmls", "label_2", "label_02"))

_SPLIT = re.compile(r"(trainval|train|val|test|eval)(?:ing|id|idate|idation)?\d*")
_NOT_LABELS = re.compile(
    r"(?i)(readme(\.\w+)?|licen[sc]e|requirements|(predefined_|_)?classes|(class_?)?(labels|names)"
    r"|label_colors)\.txt"
)


def listing(folder: str) -> tuple[list[str], list[str]]:
    """The paths of the files, and of the folders, in `folder`: sorted, without hidden ones."""
    files, folders = [], []
    try:
        with os.scandir(folder or ".") as entries:
            for entry in entries:
                if entry.name[0] == "." or entry.name == "__MACOSX":
                    continue
                if entry.is_dir():
                    folders.append(entry.name)
                # Reading a pipe would hang. A broken link stays, for its reader to report.
                elif entry.is_file() or not os.path.exists(entry.path):
                    files.append(entry.name)
    except OSError as error:
        raise InputError(
            f"cannot list it: {error.strerror}.", "Check the path.", path=folder
        ) from error
    prefix = os.path.join(folder, "")
    return [prefix + name for name in sorted(files)], [prefix + name for name in sorted(folders)]


def glance(folder: str) -> tuple[list[str], list[str]]:
    """The listing of a folder that the user did not name, so that it may be missing or closed."""
    try:
        return listing(folder)
    except ValueError:  # An InputError, or a path that no file can have.
        return [], []


def walk(folder: str) -> Iterator[list[str]]:
    """The files of `folder`, then of each folder under it. Links are followed, once."""
    pending, seen = [folder], set()
    while pending:
        current = pending.pop()
        if (real := os.path.realpath(current)) not in seen:
            seen.add(real)
            files, folders = listing(current)
            pending.extend(reversed(folders))
            yield files


def folders_above(root: str) -> Iterator[str]:
    """`root`, then the folders above it for as long as they are part of its dataset."""
    folder = os.path.abspath(root)
    while True:
        yield folder
        names = path_parts(folder.lower())[-2:] or [""]
        subset = split_named(names[-1]) or re.fullmatch(r"obj_\w+_data", names[-1])
        if not (subset or LABEL_FOLDERS.intersection(names)):
            return
        folder = os.path.dirname(folder)


def files_under(folder: str) -> list[str]:
    """Every file in `folder` and below."""
    return [path for files in walk(folder) for path in files]


def label_texts(paths: Iterable[str]) -> list[str]:
    """The `.txt` files among `paths`, but for those named as class lists and readmes are."""
    return [
        path
        for path in paths
        if path[-4:].lower() == ".txt" and not _NOT_LABELS.fullmatch(path, path.rfind(os.sep) + 1)
    ]


def absolute(paths: Sequence[str]) -> list[str]:
    """Each of `paths` from the root. Many share a folder, which is worked out once."""
    start = cache(lambda folder: os.path.join(os.path.abspath(folder), ""))
    return [start(path[: (cut := path.rfind(os.sep) + 1)]) + path[cut:] for path in paths]


def path_parts(path: str) -> list[str]:
    """The names along a path that was written on any system."""
    return [part for part in re.split(r"[\\/]", path) if part not in ("", ".")]


@lru_cache(maxsize=1024)
def split_named(word: str) -> str | None:
    """The split that a word such as `valid` or `train2017` stands for, if any."""
    match = _SPLIT.fullmatch(word.lower())
    return match[1] if match else None
