"""Telling a dataset's format from its content, and finding its files in a folder."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from anchorcli.base.files import is_image
from anchorcli.datasets.files import (
    LABEL_FOLDERS,
    files_under,
    head_of,
    is_image_list,
    is_own_output,
    is_split_list,
    label_texts,
    path_parts,
    stem,
)
from anchorcli.datasets.formats import TITLES, load_format, unsupported
from anchorcli.datasets.formats.yolo_layout import configs_among, is_config

FORMATS = {name: load_format(name) for name in TITLES}

_SAMPLE = 10
# Ultralytics saves a model's detections here, in the form of labels.
_DETECTIONS = re.compile(r"(?:^|[\\/])runs[\\/](?:detect|val|segment|pose|obb|track)[\\/]")
# Files that people take for a dataset that we read, each with a pattern for its start.
_OTHER_KINDS = {
    "a VGG Image Annotator export": '"shape_attributes"',
    "a list of a model's scored detections": r'(?s)\A\s*\[(?=.*"image_id")(?=.*"score")',
    "from Label Studio, but not its JSON export": '"(rectangle|polygon)labels"',
    "a VisDrone or MOT file of video tracks": r"\A\d++,-?\d++(?:,-?[\d.]++){7,8}\s",
    "a Keras YOLO list": r"\A\S++ \d++(?:,\d++){4}(?:\s|$)",
}


class FormatFiles(NamedTuple):
    """The annotation files of one format."""

    files: Sequence[str]
    others: Sequence[str] = ()
    """The folder's files that are neither annotations nor images."""
    strays: Sequence[str] = ()
    """Those of `others` that have the format's suffix."""


def find_in_file(path: str, wanted: str | None) -> dict[str, FormatFiles]:
    """One file under the name of its format, which is `wanted` if that is given."""
    head = head_of(path)
    if is_own_output(path):
        raise unsupported("it is a table of results that anchorcli wrote.", path)
    is_json = re.match(r"\s*(\{|\[\s*[]{[\d\"])", head) or path.lower().endswith(".json")
    # A file that no format recognizes goes to the nearest reader, which says what is wrong.
    nearest = "voc" if head.lstrip().startswith("<") else "coco" if is_json else "csv"
    if nearest == "csv" and (is_config(head) or is_image_list(head)):
        return {wanted or "yolo": FormatFiles([path])}
    names = [wanted] if wanted else [name for name in FORMATS if name != "csv" or nearest == "csv"]
    if name := _recognized(head, names):
        return {name: FormatFiles([path])}
    if not wanted and not head.strip():
        raise unsupported("it is empty.", path)
    if not wanted and "\0" in head:
        raise unsupported("it is not text: unpack an archive, and save a spreadsheet as CSV.", path)
    _refuse_other_kinds(path)
    return {wanted or nearest: FormatFiles([path])}


def find_in_folder(folder: str, wanted: str | None) -> dict[str, FormatFiles]:
    """The files in `folder` and below, for each format that is there or only for `wanted`."""
    everything = [path for path in files_under(folder) if not is_image(path)]
    groups = _groups(everything)
    found = {
        (home, suffix): _formats_of(paths, suffix, wanted)
        for (home, suffix), paths in groups.items()
        if not _DETECTIONS.search(home.removeprefix(folder))
    }
    claimed = {path for each in found.values() for paths in each.values() for path in paths}

    def collect(name: str) -> FormatFiles:
        files: list[str] = []
        strays: list[str] = []
        for key, paths in groups.items():
            if key[1] not in FORMATS[name].suffixes:
                continue
            if FORMATS[name].per_image and found.get(key) == {} and _may_be_labels(paths):
                files += paths
            else:
                files += found.get(key, {}).get(name, [])
                strays += (path for path in paths if path not in claimed and not _is_known(path))
        taken = claimed.union(files)
        return FormatFiles(files, [path for path in everything if path not in taken], strays)

    present = set[str]().union(*found.values()) & ({wanted} if wanted else set(FORMATS))
    if present:
        return {name: collect(name) for name in FORMATS if name in present}
    texts = (path for path in everything if path.lower().endswith((".json", ".xml", ".txt")))
    for path in islice(texts, _SAMPLE):
        _refuse_other_kinds(path)
    if wanted not in (None, "yolo") or not configs_among(everything):
        kind = f"{wanted} annotations" if wanted else "annotations"
        raise unsupported(f"found no {kind} in it.", folder)
    return {"yolo": FormatFiles([], everything)}


def _groups(paths: list[str]) -> dict[tuple[str, str], list[str]]:
    """`paths` by folder and suffix, without the text files that are known not to be labels."""
    groups: dict[tuple[str, str], list[str]] = {}
    for path in paths:
        key = path[: path.rfind(os.sep) + 1], "." + path.rpartition(".")[2].lower()
        groups.setdefault(key, []).append(path)
    for (_, suffix), group in groups.items():
        if suffix == ".txt":
            group[:] = [p for p in label_texts(group) if not ("ImageSets" in p or is_split_list(p))]
    return groups


def _is_known(path: str) -> bool:
    """Whether a file that is not read needs no mention."""
    return is_own_output(path) or is_image_list(head_of(path))


def _recognized(head: str, names: list[str]) -> str | None:
    # The later formats are the more specific: rows under a table's header may look like YOLO's.
    return next((name for name in reversed(names) if FORMATS[name].recognizes(head)), None)


def _formats_of(paths: list[str], suffix: str, wanted: str | None) -> dict[str, list[str]]:
    """One folder's files with `suffix`, by format. If any is in `wanted`, that is the only one."""
    names = [name for name in FORMATS if suffix in FORMATS[name].suffixes]
    return (wanted in names and _by_format(paths, [str(wanted)])) or _by_format(paths, names)


def _by_format(paths: list[str], names: list[str]) -> dict[str, list[str]]:
    """The files in each format of `names`. For one file per image, a sample decides for all."""
    heads = islice(filter(str.strip, map(head_of, paths if names else [])), _SAMPLE**2)
    votes = Counter(islice(filter(None, (_recognized(head, names) for head in heads)), _SAMPLE))
    found = {}
    for name, _ in votes.most_common():
        if not FORMATS[name].per_image:
            # Competitions ship a sample of made-up predictions in the form of their labels.
            real = (
                path for path in paths if "submission" not in stem(path) and not is_own_output(path)
            )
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
