"""Telling a dataset's format from its content, and finding its files in a folder."""

import re
from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple

from anchorcli.base.file_names import is_picture
from anchorcli.base.text import counted
from anchorcli.datasets import yolo_configs
from anchorcli.datasets.dataset import Dataset
from anchorcli.datasets.folders import LABEL_FOLDERS, label_texts, path_parts, walk
from anchorcli.datasets.formats import coco, csv_tables, kitti, voc, yolo
from anchorcli.datasets.names import stem
from anchorcli.datasets.request import Request, unsupported
from anchorcli.datasets.small_files import head_of
from anchorcli.datasets.yolo_layout import is_picture_list, is_split_list


class Format(NamedTuple):
    """How to recognize and read one format."""

    suffixes: tuple[str, ...]
    recognizes: Callable[[str], bool]
    read: Callable[[Request], Dataset]
    per_image: bool
    """It has a file for each image, so one that is recognized speaks for its whole folder."""


# Where a folder holds several, the first is read.
FORMATS = {
    "coco": Format((".json",), coco.recognizes, coco.read, per_image=False),
    "voc": Format((".xml",), voc.recognizes, voc.read, per_image=True),
    "yolo": Format((".txt",), yolo.recognizes, yolo.read, per_image=True),
    "kitti": Format((".txt",), kitti.recognizes, kitti.read, per_image=True),
    "csv": Format((".csv", ".tsv"), csv_tables.recognizes, csv_tables.read, per_image=False),
}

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
    elif yolo_configs.recognizes(head) or is_picture_list(head):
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
    groups = [[path for path in files if not is_picture(path)] for files in walk(folder)]
    found = {name: _files_of(FORMATS[name], groups) for name in ([wanted] if wanted else FORMATS)}
    present = [name for name, files in found.items() if files]
    everything = [path for group in groups for path in group]
    if not present:
        texts = (path for path in everything if path.lower().endswith((".json", ".xml", ".txt")))
        configs = (path for path in everything if path.lower().endswith(yolo_configs.SUFFIXES))
        for path in islice(texts, _SAMPLE):
            _refuse_other_kinds(head_of(path), path)
        if wanted not in (None, "yolo") or not any(
            map(yolo_configs.recognizes, map(head_of, configs))
        ):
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
        path for path in _ending(FORMATS[name], others) if not is_picture_list(head_of(path))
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
