"""Telling a dataset's format from its content, and finding its files in a folder."""

import re
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from anchorcli.base.files import is_image
from anchorcli.base.text import counted
from anchorcli.datasets.files import LABEL_FOLDERS, head_of, label_texts, path_parts, stem, walk
from anchorcli.datasets.formats import TITLES, coco, load_format, voc, yolo
from anchorcli.datasets.formats.interface import Format, unsupported
from anchorcli.datasets.formats.yolo_layout import (
    CONFIG_SUFFIXES,
    is_config,
    is_image_list,
    is_split_list,
)

FORMATS = {name: load_format(name) for name in TITLES}

_SAMPLE = 10


class Found(NamedTuple):
    """A dataset's format, its annotation files, and the other files beside them but pictures."""

    format: str
    files: Sequence[str]
    others: Sequence[str] = ()
    notes: Sequence[str] = ()


def find_in_file(path: str, wanted: str | None) -> Found:
    """The format of one file, which is `wanted` if that is given."""
    head = head_of(path)
    if wanted:
        if not FORMATS[wanted].recognizes(head):
            _refuse_other_kinds(head, path)
        return Found(wanted, [path])
    if not head.strip():
        raise unsupported("it is empty.", path)
    if "\0" in head:
        raise unsupported("it is not text: unpack an archive, and save a spreadsheet as CSV.", path)
    # What no format recognizes goes to the nearest reader, which says what is wrong with it.
    if head.lstrip().startswith("<"):
        nearest = "voc"
    elif re.match(r"\s*(\{|\[\s*[]{[\d\"])", head) or path.lower().endswith(".json"):
        nearest = "coco"
    elif is_config(head) or is_image_list(head):
        nearest = "yolo"
    else:
        nearest = "csv"
    # From the last, since the rows under a table's header may look like YOLO's.
    for name, kind in reversed(FORMATS.items()):
        if (name != "csv" or nearest == "csv") and kind.recognizes(head):
            return Found(name, [path])
    _refuse_other_kinds(head, path)
    return Found(nearest, [path])


def find_in_folder(folder: str, wanted: str | None) -> Found:
    """The files of one format in `folder` and below: of `wanted`, or of the first that is there."""
    groups = [[path for path in files if not is_image(path)] for files in walk(folder)]
    found = {name: _files_of(FORMATS[name], groups) for name in ([wanted] if wanted else FORMATS)}
    present = [name for name, files in found.items() if files]
    everything = [path for group in groups for path in group]
    if not present:
        texts = (path for path in everything if path.lower().endswith((".json", ".xml", ".txt")))
        configs = (path for path in everything if path.lower().endswith(CONFIG_SUFFIXES))
        for path in islice(texts, _SAMPLE):
            _refuse_other_kinds(head_of(path), path)
        if wanted not in (None, "yolo") or not any(map(is_config, map(head_of, configs))):
            raise unsupported(
                f"found no {f'{wanted} ' if wanted else ''}annotations in it.", folder
            )
        present = ["yolo"]
    name, *rest = present
    notes = [f"it also holds {' and '.join(rest)}, which --dataset-format reads."] * bool(rest)
    files = _with_doubtful(FORMATS[name], groups, found[name], [found[other] for other in rest])
    taken = set(files).union(*found.values())
    others = [path for path in everything if path not in taken]
    if left := [
        path for path in _ending(FORMATS[name], others) if not is_image_list(head_of(path))
    ]:
        count = counted(len(left), "file")
        notes.append(f"left out {count}, such as {left[0]}: not recognized as {name} annotations.")
    return Found(name, files, others, notes)


def _files_of(kind: Format, groups: list[list[str]]) -> list[str]:
    """The files that are in the format `kind`, given the files of each folder."""
    files = []
    for group in groups:
        paths = _ending(kind, group)
        heads = filter(str.strip, map(head_of, paths))
        if any(map(kind.recognizes, islice(heads, _SAMPLE if kind.per_image else _SAMPLE**2))):
            files += [path for path in paths if _belongs(kind, path)]
    return files


def _with_doubtful(
    kind: Format, groups: list[list[str]], files: list[str], foreign: list[list[str]]
) -> list[str]:
    """`files` and those of label folders with no good file: they are empty, or else broken."""
    if not kind.per_image or not files:
        return files
    ours, theirs, result = set(files), set[str]().union(*foreign), []
    for paths in filter(None, (_ending(kind, group) for group in groups)):
        if known := [path for path in paths if path in ours]:
            result += known
        elif paths[0] not in theirs:
            among_labels = LABEL_FOLDERS.intersection(path_parts(paths[0].lower())[-3:-1])
            if among_labels or not any(head_of(path).strip() for path in paths):
                result += [path for path in paths if _belongs(kind, path)]
    return result


def _ending(kind: Format, paths: Sequence[str]) -> list[str]:
    if ".txt" in kind.suffixes:
        return [path for path in label_texts(paths) if "ImageSets" not in path]
    return [path for path in paths if path.lower().endswith(kind.suffixes)]


def _belongs(kind: Format, path: str) -> bool:
    """Whether a file is in the format that others of its folder are."""
    if not kind.per_image:
        # Competitions ship a sample of made-up predictions in the form of their labels.
        return "submission" not in stem(path) and kind.recognizes(head_of(path))
    return not is_split_list(path)


def _refuse_other_kinds(head: str, path: str) -> None:
    if kind := voc.other_kind(head) or coco.other_kind(head) or yolo.other_kind(head):
        raise unsupported(f"it is {kind}.", path)
