"""Refusing a result that would describe a small part of a dataset as if it were the whole.

Images without labels are common, and so are stray files. Neither is a reason to refuse. It takes
files that were not read and that seem to label more images than were read.
"""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from anchorcli.base.errors import InputError, option
from anchorcli.base.files import is_image
from anchorcli.base.text import counted
from anchorcli.datasets.annotations import FEW, Annotations
from anchorcli.datasets.files import HEAD_BYTES, stem
from anchorcli.datasets.formats import TITLES, TITLES_IN_WORDS, Request
from anchorcli.io.text import looks_numeric

_BETWEEN_WORDS = re.compile(r"""[\s"'<>,;:=|()[\]{}]+""")
_DETECTIONS = re.compile(r"(?i)score|confidence")
# These do not show which images they label, so only their names say what they are.
_LABELS_IN_BULK = re.compile(
    r"(?i)(annot|label|truth|box)[^/]*\.(mat|xlsx?|parquet)$|\.(tf)?records?$|/gt\.txt$"
)


class Described(NamedTuple):
    """The images that a file in an unknown format seems to give boxes for."""

    stems: Collection[str]
    """Those that its start names."""
    rest: float
    """How many times as long as its start the rest of the file is."""


NO_IMAGES = Described((), 0)


def described_images(path: str, head: str) -> Described:
    """The images that the start of a file names, if it has the four numbers of a box for each.

    A file of numbers that names none may be named for its image.
    """
    words = _BETWEEN_WORDS.split(head)
    stems = {stem(word) for word in words if is_image(word)}
    rest = max(os.path.getsize(path) / HEAD_BYTES - 1, 0) if stems else 0
    stems = stems or {stem(path)}
    if _DETECTIONS.search(head) or sum(map(looks_numeric, words)) < 4 * len(stems):
        return NO_IMAGES
    return Described(stems, rest)


def check_images(
    found: Annotations, request: Request, images: Sequence[str], unread: Mapping[str, Described]
) -> list[str]:
    """Refuse `found` if the `unread` files of its folder label more images, or note bare images."""
    count = len(found.names)
    if len(images) <= 2 * count and not any(each.stems for each in unread.values()):
        return []
    read = set(map(stem, found.names))
    if len(set(found.sources)) == count:
        read.update(map(stem, found.sources))
    bare = set(map(stem, images)) - read
    labeled: dict[str, set[str]] = {}
    for path, described in unread.items():
        if _LABELS_IN_BULK.search(path):
            labeled[path] = bare
        else:
            labeled[path] = (set(described.stems) - read) | ({stem(path)} & bare)
    further = sum(len(labeled[path]) * described.rest for path, described in unread.items())
    if len(set[str]().union(*labeled.values())) + further > max(count, FEW):
        largest = max(labeled, key=lambda path: len(labeled[path]))
        anyway = option("format", found.format, flag="--dataset-format")
        raise InputError(
            f"its {TITLES[found.format]} files label {counted(count, 'image')}, but more images "
            f"seem to be labeled in files that were not read, such as {request.name(largest)}.",
            f"Convert those to one of {TITLES_IN_WORDS}, or read only this part with {anyway}.",
            path=request.path,
        )
    if len(bare) <= count:
        return []
    return [f"found no annotations for {counted(len(bare), 'other image')} in the folder."]


def check_objects(found: Annotations, request: Request) -> None:
    """Refuse `found` if most of the objects in its files could not be read as boxes."""
    unread = +request.unread
    read = len(found.boxes) + sum(found.skipped.values()) - found.skipped.get("orphan", 0)
    if unread.total() > read > 0:  # Without any box, there is no result to mistake for the whole.
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in unread.items())
        anyway = option("format", found.format, flag="--dataset-format")
        raise InputError(
            f"it has {counted(read, 'box')}, but most of its objects cannot be read: {kinds}.",
            f"Give each of those an image and a box, or read only the others with {anyway}.",
            path=request.path,
        )
