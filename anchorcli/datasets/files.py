"""A dataset's files: listing them, matching their names, and reading many small ones fast.

Paths are strings, since a dataset has too many files for `Path` objects. On every system they have
forward slashes: `joined` makes them so, and `os.path` takes them apart.
"""

import codecs
import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import filterfalse, islice
from pathlib import PurePath
from unicodedata import normalize
from urllib.parse import unquote

from anchorcli.base.files import (
    IMAGE_SUFFIXES,
    PathLike,
    decode_text,
    is_image,
    read_bytes,
    unreadable,
)

IMAGE_FOLDERS = frozenset(("images", "image", "imgs", "img", "jpegimages", "image_2", "image_02"))
LABEL_FOLDERS = frozenset(
    ("labels", "label", "annotations", "xmls", "label_2", "label_02", "labeltxt", "annfiles")
)
MAX_LABEL_BYTES = 16 << 20
"""The limit on the annotation file of one image."""
HEAD_BYTES = 1 << 16
"""How much of a file is read to tell its format."""

_MOST_FOLDERS = 16
"""No dataset is this deep. Trying every tail of a longer path would take quadratic time."""
_OPEN_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0)
_ENDINGS = frozenset(suffix[1:] for suffix in (*IMAGE_SUFFIXES, ".txt", ".xml", ".json"))
_SPLIT = re.compile(r"(trainval|train|val|test|eval)(?:ing|id|idate|idation)?\d*")
_LIST_ENDINGS = ("train", "val", "valid", "validation", "test", "list", "images", "default")
_NOT_LABELS = re.compile(
    r"(?i)(readme(\.\w+)?|licen[sc]e|requirements|\w*classes|(class_?)?(labels|names)"
    r"|label_colors)\.txt"
)
_CONTENT = re.compile(r'(?!#)[\s,;|"\x1a\ufeff]*+.')
_FIRST_ROWS = 5
"""A format is recognized under a title, a header or a broken row, but not deep in other text."""
_COLUMNS = re.compile(r"[,;\t]| \d\S* \d")
_OWN_OUTPUT = re.compile(
    r"detector,image,class,x1,|image,anchor,level,kind,"
    r'|\[\s*\{"(detector"|image": ?\d+, ?"anchor"):'
)


def joined(*parts: PathLike) -> str:
    """The path that `parts` lead to, without `..` inside it and with forward slashes."""
    return PurePath(os.path.normpath(os.path.join(*parts))).as_posix()


def absolute(paths: Iterable[str]) -> list[str]:
    """The absolute form of each path."""
    return _with_folders(paths, os.path.abspath)


def relative(paths: Iterable[str], start: str) -> list[str]:
    """Each path as it opens from the folder `start`."""

    def route(folder: str) -> str:
        try:
            return os.path.relpath(folder, start or os.curdir)
        except ValueError:  # It is on another drive.
            return os.path.abspath(folder)

    return _with_folders(paths, route)


def _with_folders(paths: Iterable[str], convert: Callable[[str], str]) -> list[str]:
    """`paths` with their folders converted. Many paths share a folder, which is converted once."""

    @cache
    def start(folder: str) -> str:
        return posixpath.join(joined(convert(folder or os.curdir)), "").removeprefix("./")

    return [start(path[: (cut := path.rfind("/") + 1)]) + path[cut:] for path in paths]


def whereabouts(written: str, home: str, bases: Sequence[str] = ()) -> Iterator[str]:
    """Where a path may lead: from one of `bases` or, if the dataset has moved, from `home`."""
    parts = path_parts(written)
    if os.path.isabs(written):
        yield joined(written)
    yield from (joined(base, *parts) for base in bases)
    # Without the folder that names its split, a path could lead to every split's files.
    last = max((i for i, part in enumerate(parts) if split_named(part)), default=len(parts) - 1)
    for start in range(max(1, last - _MOST_FOLDERS), last + 1):
        yield joined(home, *parts[start:])


def listing(folder: str) -> tuple[list[str], list[str]]:
    """The paths of the files, and of the folders, in `folder`: sorted, without hidden ones."""
    files, folders = [], []
    try:
        with os.scandir(folder or ".") as entries:
            for entry in entries:
                if (name := entry.name)[0] == "." or name == "__MACOSX":
                    continue
                if entry.is_file():
                    files.append(name)
                elif entry.is_dir():
                    folders.append(name)
                # Reading a pipe would hang. A broken link is kept for the reader to report.
                elif not os.path.exists(entry.path):
                    files.append(name)
    except OSError as error:
        raise unreadable(folder, error) from error
    prefix = posixpath.join(folder, "")
    return [prefix + name for name in sorted(files)], [prefix + name for name in sorted(folders)]


def quiet_listing(folder: str) -> tuple[list[str], list[str]]:
    """The listing of a folder that the user did not name. It is empty if that is unreadable."""
    try:
        return listing(folder)
    except ValueError:  # An InputError, or a path that no file can have.
        return [], []


def files_under(folder: str, enters: Callable[[str], bool] = bool) -> list[str]:
    """The files of `folder`, then of each folder under it. Each link is followed once.

    `enters` says whether to look into a folder, given its path below `folder`.
    """
    found, pending, seen = [], [folder], set()
    while pending:
        current = pending.pop()
        if (real := os.path.realpath(current)) not in seen:
            seen.add(real)
            files, folders = listing(current)
            pending += (each for each in folders[::-1] if enters(each.removeprefix(folder)))
            found += files
    return found


def folders_above(root: str) -> Iterator[str]:
    """`root`, then the folders above it for as long as they are part of its dataset."""
    folder = joined(os.path.abspath(root))
    while True:
        yield folder
        names = path_parts(folder.lower())[-2:] or [""]
        subset = split_named(names[-1]) or re.fullmatch(r"obj_\w+_data", names[-1])
        if not (subset or LABEL_FOLDERS.intersection(names)):
            return
        folder = os.path.dirname(folder)


def images_near(places: Iterable[str]) -> list[str]:
    """The image files beside `places`, and under the image folders that go with theirs."""
    files, homes, parents = [], set(), set()
    for folder in sorted({split_path(place)[0] + "/" for place in places}):
        files += quiet_listing(folder)[0]
        homes.add(folder)
        parts = folder.split("/")
        labels = [i for i, part in enumerate(parts) if _is_one_of(part, LABEL_FOLDERS)]
        parents |= {"/".join(parts[:i]) + "/" for i in labels[-2:]}
    for parent in sorted(homes | parents):
        for folder in quiet_listing(parent)[1]:
            name = split_path(folder)[1]
            # FiftyOne keeps the images in `data`, beside `labels`.
            if _is_one_of(name, IMAGE_FOLDERS) or (name == "data" and parent in parents):
                files += files_under(folder)
    return list(dict.fromkeys(absolute(list(filter(is_image, files)))))


def _is_one_of(name: str, usual: frozenset[str]) -> bool:
    """Whether a folder has one of the `usual` names, perhaps as `train_images` or `labels-v2`."""
    name = re.sub(r"[-_]v[\d.]+$", "", name.lower())
    split, _, rest = name.partition("_")
    return (rest if split_named(split) else name) in usual


def label_texts(paths: Iterable[str]) -> list[str]:
    """The `.txt` files among `paths`, except those named like class lists and readmes."""
    texts = (path for path in paths if path[-4:].lower() == ".txt")
    return [path for path in texts if not _NOT_LABELS.fullmatch(path, path.rfind("/") + 1)]


def path_parts(path: str) -> list[str]:
    """The names along a path that was written on any system."""
    return [part for part in re.split(r"[\\/]", path) if part not in ("", ".")]


@lru_cache(maxsize=1024)
def split_named(word: str) -> str | None:
    """The split that a word such as `valid` or `train2017` stands for, if any."""
    match = _SPLIT.fullmatch(word.lower())
    return match[1] if match else None


@lru_cache(maxsize=1024)
def split_in(path: str) -> str | None:
    """The word of `path` that names a split, from its last part that has one."""
    for part in reversed(path_parts(path.lower())):
        if words := [word for word in re.split(r"[\W_]+", part) if split_named(word)]:
            return "_".join(words)
    return None


class NameIndex:
    """Finds the path that a name stands for, whatever its folder, ending or letter case.

    If several paths have the name, the folders nearest to the file decide.
    """

    def __init__(self, paths: Sequence[str]) -> None:
        self._paths = paths
        self._by_stem: dict[str, list[int]] = {}
        self._by_key: dict[str, dict[tuple[str, ...], list[int]]] = {}
        for position, path in enumerate(paths):
            self._by_stem.setdefault(stem(path), []).append(position)

    def find(self, name: str) -> list[int]:
        """The positions of the paths that suit `name` best: none, one, or several that tie."""
        word = stem(name)
        alike = self._by_stem.get(word, [])
        if len(alike) < 2:
            return alike
        if word not in self._by_key:
            self._by_key[word] = {}
            for position in alike:
                for key in _keys(self._paths[position]):
                    self._by_key[word].setdefault(key, []).append(position)
        return next(filter(None, map(self._by_key[word].get, _keys(name))))


def stem(path: str) -> str:
    """A file's name in lower case, without its ending or escapes such as `%20`."""
    name = split_path(path)[1]
    name = _folded(unquote(name) if "%" in name else name)
    start, _, ending = name.rpartition(".")
    return start if ending in _ENDINGS else name


def split_path(path: str) -> tuple[str, str]:
    """The folder and the name of a path that was written on any system."""
    folder, _, name = path.replace("\\", "/").rpartition("/")
    return folder, name


@lru_cache(maxsize=1024)
def distinguishing_folders(folder: str) -> tuple[str, ...]:
    """The last few names in `folder`, without names such as `images` and `labels`."""
    roles = LABEL_FOLDERS | IMAGE_FOLDERS
    return tuple(part for part in path_parts(_folded(folder)) if part not in roles)[-4:]


def _folded(name: str) -> str:
    """`name` in lower case, with its accents composed. macOS stores them apart from the letters."""
    return normalize("NFC", name).lower()


def _keys(path: str) -> Iterator[tuple[str, ...]]:
    """Descriptions of `path`, from exact to loose. All paths of one stem share the last."""
    folder, name = split_path(path)
    folders = distinguishing_folders(folder)
    for start in range(len(folders) + 1):
        yield (*folders[start:], name)
        yield (*folders[start:], "")


def first_bytes(path: str) -> bytes:
    """The first 64 KiB of a file. This takes three system calls, where `open` makes seven."""
    try:
        descriptor = os.open(path, _OPEN_FLAGS)
        try:
            return os.read(descriptor, HEAD_BYTES)
        finally:
            os.close(descriptor)
    except OSError as error:
        raise unreadable(path, error) from error


def head_of(path: str) -> str:
    """The start of a file's text, enough to tell its format."""
    # The cut may fall inside a character, and the text then no longer counts as UTF-8.
    return decode_text(first_bytes(path).removeprefix(codecs.BOM_UTF8))


def whole_bytes(path: str, limit: int = MAX_LABEL_BYTES) -> bytes:
    """The content of one image's annotation file, which is usually small."""
    data = first_bytes(path)
    return data if len(data) < HEAD_BYTES else read_bytes(path, limit)


def is_own_output(path: str) -> bool:
    """Whether a file is a table of results per box or per anchor that this program wrote."""
    return is_own_table(head_of(path))


def is_own_table(head: str) -> bool:
    """`is_own_output` for a file that starts with `head`."""
    return _OWN_OUTPUT.match(head) is not None


def first_rows(head: str) -> list[str]:
    """The first few lines of `head` that are neither empty nor comments, to tell its format by."""
    rows = filter(_CONTENT.match, map(str.strip, head.splitlines()))
    return list(islice(rows, _FIRST_ROWS))


def is_image_list(head: str) -> bool:
    """Whether a file that starts with `head` is one of Darknet's lists of images."""
    rows = first_rows(head)
    if not rows or not all(is_image(row) and not _COLUMNS.search(row) for row in rows):
        return False
    # A list of images and their boxes may begin with images that have none.
    return not any(map(_COLUMNS.search, filterfalse(is_image, head.splitlines())))


def may_be_split_list(path: str) -> bool:
    """Whether a text file is named like a list of images, such as `train.txt`."""
    return path[:-4].lower().endswith(_LIST_ENDINGS)
