"""What a format provides, and what its reader is given."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from anchorcli.base.errors import InputError
from anchorcli.base.results import Progress
from anchorcli.datasets.annotations import Annotations
from anchorcli.datasets.files import split_path, text_of
from anchorcli.datasets.formats import TITLES_IN_WORDS


@dataclass(frozen=True)
class Request:
    """The files of one format that were found at a path, and the split that is wanted."""

    path: str
    """The file or folder that the user named."""
    files: Sequence[str]
    others: Sequence[str]
    """The folder's other files, without images. Class names, lists and configs are among them."""
    split: str | None
    progress: Progress

    @property
    def root(self) -> str:
        """The folder that `path` is, or is in."""
        return self.path if os.path.isdir(self.path) else os.path.dirname(self.path)

    def relative(self, paths: Sequence[str]) -> list[str]:
        """`paths`, relative to `root` where they are under it."""
        prefix = os.path.join(self.root, "")
        return [path.removeprefix(prefix) for path in paths]

    def texts(self, files: Sequence[str]) -> Iterator[tuple[str, str]]:
        """The path and the text of each of many small files, while reporting progress."""
        for done, path in enumerate(files):
            if done % 1000 == 0:
                self.progress(done, len(files))
            yield path, text_of(path)


def named_image(name: str, source: str) -> list[str]:
    """The path of an image whose name is relative to its annotation file, `source`."""
    return [name if name[:1] == "/" else f"{split_path(source)[0]}/{name}"]


class Format(NamedTuple):
    """How to recognize and read one format."""

    suffixes: tuple[str, ...]
    recognizes: Callable[[str], bool]
    """Whether a file that starts with this text is in the format."""
    read: Callable[[Request], Annotations]
    per_image: bool
    """It has one file per image, so a few recognized files decide for their whole folder."""
    image_paths: Callable[[str, str], list[str]] = named_image
    """Given an image's name and annotation file, the paths to look for it at, likeliest first."""


def unsupported(cause: str, path: str) -> InputError:
    """The error for a file that is not a dataset. It lists the formats that are read."""
    return InputError(cause, f"Give a dataset in {TITLES_IN_WORDS} form.", path=path)
