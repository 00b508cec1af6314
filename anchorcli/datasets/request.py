"""What a format's reader is given, and the means that the readers share."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from anchorcli.base.arrays import Ints
from anchorcli.base.errors import InputError
from anchorcli.base.progress import Progress
from anchorcli.datasets.small_files import text_of

UNNAMED = "object"
"""The class of a box that is given none."""

_BATCH = 1_000


@dataclass(frozen=True)
class Request:
    """The files of one format that were found at a path, and which split is wanted of them."""

    path: str
    """The file or folder that the user named."""
    files: Sequence[str]
    others: Sequence[str]
    """The folder's other text files: class names, lists of splits and configs may be among them."""
    split: str | None
    progress: Progress

    @property
    def root(self) -> str:
        """The folder that `path` is, or is in."""
        return self.path if os.path.isdir(self.path) else os.path.dirname(self.path)

    def relative(self, paths: Sequence[str]) -> list[str]:
        """`paths`, from `root` where they are under it."""
        prefix = os.path.join(self.root, "")
        return [path.removeprefix(prefix) for path in paths]

    def batches(self, files: Sequence[str]) -> Iterator[tuple[Sequence[str], list[str]]]:
        """Some of `files` at a time, with their texts."""
        for start in range(0, len(files), _BATCH):
            self.progress(start, len(files))
            batch = files[start : start + _BATCH]
            yield batch, list(map(text_of, batch))


def indexed(values: Sequence[str]) -> tuple[list[str], Ints]:
    """The distinct `values` as they first appear, and each value's position among them."""
    positions = {value: i for i, value in enumerate(dict.fromkeys(values))}
    return list(positions), np.fromiter(map(positions.__getitem__, values), np.intp, len(values))


def unsupported(cause: str, path: str) -> InputError:
    """The error for what is no dataset, which lists the formats that are read."""
    remedy = "Give a dataset in COCO, Pascal VOC, YOLO, KITTI or CSV form."
    return InputError(cause, remedy, path=path)
