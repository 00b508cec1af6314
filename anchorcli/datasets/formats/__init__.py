"""The dataset formats. Each is a module here that defines `FORMAT`, and a line in `TITLES`.

The command line's help imports this file, so it must not import NumPy.
"""

import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from anchorcli.base.errors import InputError
from anchorcli.base.results import Progress
from anchorcli.datasets.files import relative

if TYPE_CHECKING:
    from anchorcli.base.arrays import Bools
    from anchorcli.datasets.annotations import Annotations

# Of several formats in a folder that label the same images, the first is read.
TITLES = {
    "coco": "COCO",
    "voc": "Pascal VOC",
    "yolo": "YOLO",
    "kitti": "KITTI",
    "visdrone": "VisDrone",
    "dota": "DOTA",
    "cvat": "CVAT",
    "labelme": "LabelMe",
    "label-studio": "Label Studio",
    "keras-yolo": "Keras YOLO",
    "createml": "Create ML",
    "csv": "CSV",
}
TITLES_IN_WORDS = " or ".join(", ".join(TITLES.values()).rsplit(", ", 1))

T = TypeVar("T")
_MOST_REPORTS = 100
"""A progress bar has no finer steps."""


@dataclass(frozen=True)
class Request:
    """What a reader is given: the files of its format at a path, in the wanted splits."""

    path: str
    """The file or folder that the user named."""
    files: Sequence[str]
    others: Sequence[str]
    """The folder's other files, without images. Class names, lists and configs are among them."""
    skip_difficult: bool
    progress: Progress
    notes: list[str] = field(default_factory=list)
    """The reader adds to this what it inferred or left out."""
    strays: list[str] = field(default_factory=list)
    """The files that have the format's suffix but turned out to be something else."""
    difficult: list[int] = field(default_factory=list)
    """How many boxes were marked difficult, at each call of `to_skip`."""
    unread: Counter[str] = field(default_factory=Counter)
    """How many objects could not be read as boxes, by kind."""

    @property
    def root(self) -> str:
        """The folder that `path` is, or is in."""
        return self.path if os.path.isdir(self.path) else os.path.dirname(self.path)

    def name(self, path: str) -> str:
        """A file or folder as a note calls it, which never tells of the folders above `root`."""
        (route,) = relative([path], self.root)
        is_outside = route.startswith("../") or os.path.isabs(route)
        return os.path.basename(route) if is_outside else route

    def to_skip(self, difficult: "Bools") -> "Bools":
        """Of the boxes that are marked `difficult`, those that the user wants left out."""
        self.difficult.append(int(difficult.sum()))
        return difficult & self.skip_difficult

    def reporting(self, items: Sequence[T]) -> Iterator[T]:
        """Each of `items`, while reporting progress."""
        every = len(items) // _MOST_REPORTS + 1
        for done, item in enumerate(items):
            if done % every == 0 and len(items) > 1:
                self.progress(done, len(items))
            yield item


def named_image(name: str, source: str) -> list[str]:
    """The path of an image whose name is relative to its annotation file, `source`."""
    return [name if os.path.isabs(name) else f"{source.rpartition('/')[0]}/{name}"]


def label_file(name: str, source: str) -> list[str]:
    """The path of an image that is named like its annotation file, whose ending does not count."""
    return [source]


def label_file_or_named_image(name: str, source: str) -> list[str]:
    """Both paths. When a file and its image are renamed, the name inside the file stays."""
    return [source, *named_image(name, source)]


class OwnSplits(NamedTuple):
    """The splits that a dataset declares in a config, a column or the like."""

    path: str
    """Where they are declared."""
    names: Iterable[str]
    """This is only gone through if the user asks for a split."""
    read: Callable[[Collection[str] | None], "Annotations"]
    """Reads the splits of these names, or for None everything."""


class Format(NamedTuple):
    """How to recognize and read one format."""

    suffixes: tuple[str, ...]
    recognizes: Callable[[str], bool]
    """Whether a file that starts with this text is in the format."""
    read: Callable[[Request], "Annotations"]
    per_image: bool
    """It has one file per image, so a few recognized files decide for their whole folder."""
    image_paths: Callable[[str, str], list[str]] = named_image
    """Given an image's name and annotation file, the paths to look for it at, likeliest first."""
    own_splits: Callable[[Request], OwnSplits | None] = lambda _: None
    """Without splits of its own, `read` is given the files that names or lists put in a split."""


def load_format(name: str) -> Format:
    """The format of a name in `TITLES`."""
    found: Format = import_module(f"{__name__}.{name.replace('-', '_')}").FORMAT
    return found


def unsupported(cause: str, path: str) -> InputError:
    """The error for a file that is not a dataset. It lists the formats that are read."""
    return InputError(cause, f"Give a dataset in {TITLES_IN_WORDS} form.", path=path)
