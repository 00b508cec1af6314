"""The names of classes that label files give only by number."""

import os
import re
from collections.abc import Iterable, Mapping
from unicodedata import normalize

import numpy as np

from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.files import read_text
from anchorcli.base.limits import MAX_CONFIG_BYTES
from anchorcli.base.text import counted
from anchorcli.datasets.annotations import Id, indexed
from anchorcli.io.text import split_lines

_CLASS_LIST = re.compile(r"(?i).*\.(names|labels)|(\w*class(es)?|(class_?)?(labels|names))\.txt")


def class_lists(paths: Iterable[str]) -> list[str]:
    """Those of `paths` that are named like lists of classes."""
    return [path for path in paths if _CLASS_LIST.fullmatch(os.path.basename(path))]


def read_names(path: str) -> dict[int, str]:
    """A list of classes, one on each line."""
    lines = split_lines(read_text(path, MAX_CONFIG_BYTES))
    return dict(enumerate(filter(None, map(str.strip, lines))))


def named_classes(
    ids: Floats, names: Mapping[int, str], notes: list[str]
) -> tuple[list[str], Ints, dict[Id, int]]:
    """The classes, the class of each of the whole numbers `ids`, and that of each of `names`."""
    used = np.unique(ids).astype(np.intp).tolist()
    known = sorted({*names, *used})
    classes, position = indexed([names.get(i, str(i)) for i in known])
    if unnamed := [i for i in used if names and i not in names]:
        notes.append(f"found no name for {counted(len(unnamed), 'class')}, such as {unnamed[0]}.")
    place = {name: k for k, name in enumerate(classes)}
    declared: dict[Id, int] = {k: place[normalize("NFC", name)] for k, name in names.items()}
    return classes, position[np.searchsorted(known, ids)], declared
