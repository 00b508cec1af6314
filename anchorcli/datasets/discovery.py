"""Telling a dataset's format from its content, and finding its files in a folder."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from anchorcli.base.files import is_image
from anchorcli.base.text import counted
from anchorcli.datasets.files import (
    LABEL_FOLDERS,
    files_under,
    head_of,
    is_image_list,
    is_split_list,
    label_texts,
    path_parts,
    stem,
)
from anchorcli.datasets.formats import TITLES, load_format, unsupported
from anchorcli.datasets.formats.yolo_layout import config_among, is_config

FORMATS = {name: load_format(name) for name in TITLES}

_SAMPLE = 10
# Files that people take for a dataset that we read, each with a pattern for its start.
_OTHER_KINDS = {
    "a CVAT export": r"<annotations>\s*<(version|meta|image|track)",
    "a LabelMe file": r'"shapes"\s*:\s*\[',
    "a Label Studio export": r'"(from_name|original_width|completed_by)"',
    "a VGG Image Annotator export": '"shape_attributes"',
    "a list of a model's scored detections": r'(?s)\A\s*\[(?=.*"image_id")(?=.*"score")',
    "a DOTA label file": r"(?m)^(?:[-\d.]++ ){8}[A-Za-z]{2}[-\w]*+ \d\s*$",
    "a Keras YOLO list": r"\A\S++ \d++(?:,\d++){4}(?:\s|$)",
}


class Found(NamedTuple):
    """A dataset's format, its annotation files, and the other files beside them except images."""

    format: str
    files: Sequence[str]
    others: Sequence[str] = ()
    notes: Sequence[str] = ()


def find_in_file(path: str, wanted: str | None) -> Found:
    """The format of one file, which is `wanted` if that is given."""
    head = head_of(path)
    is_json = re.match(r"\s*(\{|\[\s*[]{[\d\"])", head) or path.lower().endswith(".json")
    # A file that no format recognizes goes to the nearest reader, which says what is wrong.
    nearest = "voc" if head.lstrip().startswith("<") else "coco" if is_json else "csv"
    if nearest == "csv" and (is_config(head) or is_image_list(head)):
        return Found(wanted or "yolo", [path])
    # The nearest is tried first, since the rows under a table's header may look like YOLO's.
    names = [wanted] if wanted else [nearest, *(name for name in FORMATS if name != "csv")]
    if name := _recognized(head, names):
        return Found(name, [path])
    if not wanted and not head.strip():
        raise unsupported("it is empty.", path)
    if not wanted and "\0" in head:
        raise unsupported("it is not text: unpack an archive, and save a spreadsheet as CSV.", path)
    _refuse_other_kinds(path)
    return Found(wanted or nearest, [path])


def find_in_folder(folder: str, wanted: str | None) -> Found:
    """The files of one format in `folder` and below: of `wanted`, or of the first that is there."""
    groups: dict[tuple[str, str], list[str]] = {}
    everything = [path for path in files_under(folder) if not is_image(path)]
    for path in everything:
        key = path.rpartition(os.sep)[0], "." + path.rpartition(".")[2].lower()
        groups.setdefault(key, []).append(path)
    found, tried = {}, [wanted] if wanted else list(FORMATS)
    for key, paths in groups.items():
        if key[1] == ".txt":
            paths[:] = [p for p in label_texts(paths) if not ("ImageSets" in p or is_split_list(p))]
        found[key] = _by_format(paths, [n for n in tried if key[1] in FORMATS[n].suffixes])
    present = [name for name in FORMATS if any(name in each for each in found.values())]
    if not present:
        texts = (path for path in everything if path.lower().endswith((".json", ".xml", ".txt")))
        for path in islice(texts, _SAMPLE):
            _refuse_other_kinds(path)
        if wanted not in (None, "yolo") or not config_among(everything):
            kind = f"{wanted} annotations" if wanted else "annotations"
            raise unsupported(f"found no {kind} in it.", folder)
        return Found("yolo", [], everything)
    name, *rest = present
    notes = [f"it also holds {' and '.join(rest)}, which --dataset-format reads."] if rest else []
    files: list[str] = []
    left: list[str] = []
    for key, paths in groups.items():
        if key[1] in FORMATS[name].suffixes:
            doubtful = FORMATS[name].per_image and not found[key] and _may_be_labels(paths)
            files += paths if doubtful else found[key].get(name, [])
            claimed = set(paths if doubtful else ()).union(*found[key].values())
            left += (p for p in paths if p not in claimed and not is_image_list(head_of(p)))
    if left:
        count = counted(len(left), "file")
        notes.append(f"left out {count}, such as {left[0]}: not recognized as {name} annotations.")
    taken = set(files).union(*(paths for each in found.values() for paths in each.values()))
    return Found(name, files, [path for path in everything if path not in taken], notes)


def _recognized(head: str, names: Iterable[str]) -> str | None:
    return next((name for name in names if FORMATS[name].recognizes(head)), None)


def _by_format(paths: list[str], names: list[str]) -> dict[str, list[str]]:
    """Of one folder's files with one suffix, those in each format of `names` that is there."""
    heads = islice(filter(str.strip, map(head_of, paths if names else [])), _SAMPLE**2)
    votes = Counter(islice(filter(None, (_recognized(head, names) for head in heads)), _SAMPLE))
    found = {}
    for name, _ in votes.most_common():
        if not FORMATS[name].per_image:
            # Competitions ship a sample of made-up predictions in the form of their labels.
            real = (path for path in paths if "submission" not in stem(path))
            found[name] = [path for path in real if FORMATS[name].recognizes(head_of(path))]
        elif not any(FORMATS[other].per_image for other in found):
            found[name] = paths
    return {name: files for name, files in found.items() if files}


def _may_be_labels(paths: list[str]) -> bool:
    """Whether a folder without one good file holds labels anyway: empty ones, or broken ones."""
    if paths and LABEL_FOLDERS.intersection(path_parts(paths[0].lower())[-3:-1]):
        return True
    return not any(head_of(path).strip() for path in paths)


def _refuse_other_kinds(path: str) -> None:
    head = head_of(path)
    for kind, pattern in _OTHER_KINDS.items():
        if re.search(pattern, head):
            raise unsupported(f"it is {kind}.", path)
