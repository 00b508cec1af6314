"""Which label files make a YOLO dataset, and what its classes are called."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from anchorcli.base.errors import InputError
from anchorcli.base.file_names import is_picture
from anchorcli.base.text import counted
from anchorcli.datasets import yolo_configs
from anchorcli.datasets.folders import (
    PICTURE_FOLDERS,
    absolute,
    files_under,
    folders_above,
    glance,
    label_texts,
    split_named,
)
from anchorcli.datasets.names import divided, stem
from anchorcli.datasets.request import Request
from anchorcli.datasets.small_files import head_of
from anchorcli.datasets.splits import image_files, list_entries, pick, unlisted_note
from anchorcli.datasets.yolo_configs import Config, candidates, read_config, read_names

_CLASS_LIST = re.compile(r"(?i).*\.(names|labels)|(\w*classes|(class_?)?(labels|names))\.txt")


@dataclass(frozen=True)
class Layout:
    """The label files to read, and what is known about them."""

    files: Sequence[str]
    config: Config | None
    names: Mapping[int, str]
    notes: Sequence[str] = ()


def is_picture_list(head: str) -> bool:
    """Whether a file that starts with `head` is one of Darknet's lists of pictures."""
    lines = [line for line in head.splitlines()[:5] if line.strip()]
    return bool(lines) and all(
        is_picture(n) and not re.search(r"[,;\t]| \d\S* \d", n) for n in lines
    )


def is_split_list(path: str) -> bool:
    """Whether a text file among labels is a list of pictures, such as `train.txt`."""
    endings = ("train", "val", "valid", "validation", "test", "list", "images", "default")
    return path[:-4].lower().endswith(endings) and is_picture_list(head_of(path))


def find_layout(request: Request) -> Layout:
    """The files of a config's splits, of a list of pictures, or else of the folder."""
    head = "" if os.path.isdir(request.path) else head_of(request.path)
    if yolo_configs.recognizes(head):
        return _configured(request, read_config(request.path))
    if config := _config_among(request.others):
        layout = _configured(request, config, required=not request.files)
        if layout.files:
            return layout
    files, notes = image_files(request)
    if is_picture_list(head):
        files, notes = _listed(request.path, [])
    beside = [*request.others, *(p for f in folders_above(request.root) for p in glance(f)[0])]
    config = config or _config_among(beside)
    return Layout(files, config, (config and config.names) or _names_among(beside), notes)


def _configured(request: Request, config: Config, *, required: bool = True) -> Layout:
    chosen, notes = list(config.splits), []
    if request.split is not None and (chosen or required):
        chosen = pick(request.split, chosen, config.path)
    files: dict[str, str] = {}  # By absolute path, since splits may overlap.
    for split in chosen:
        for entry in dict.fromkeys(config.splits[split]):
            found, entry_notes = _entry_files(entry, config)
            if not found and (found := _in_folders_named(split, config)):
                entry_notes = [f"found no {entry}, so {split} is {os.path.dirname(found[0])}."]
            files |= zip(absolute(found), found, strict=True)
            notes += entry_notes if found else [f"found no labels for {split}: {entry}."]
    if required and not files:
        raise InputError(
            f"found no label files for {' or '.join(chosen) or 'any split'}.",
            "Correct its paths, or name the folder of labels.",
            path=config.path,
        )
    if request.split is None and os.path.isdir(request.path):
        pairs = zip(absolute(request.files), request.files, strict=True)
        if left := [path for key, path in pairs if key not in files]:
            count = counted(len(left), "label file")
            notes.append(f"left out {count}, such as {left[0]}, in no split of {config.path}.")
    names = config.names or _names_among(glance(config.folder)[0])
    return Layout(list(files.values()), config, names, notes)


def _entry_files(entry: str, config: Config) -> tuple[list[str], list[str]]:
    """The label files of a folder of pictures or of a list of them, and notes."""
    for path in candidates(entry, config.folder, config.bases):
        if os.path.isfile(path):
            return _listed(path, config.bases)
        for folder in filter(os.path.isdir, _label_folders(path)):
            if files := _labels_under(folder):
                return files, []
    return [], []


def _in_folders_named(split: str, config: Config) -> list[str]:
    """The label files in the folder that has another word for `split`, as `valid` for `val`."""
    for parent in (os.path.join(config.folder, "labels"), config.folder):
        for folder in glance(parent)[1]:
            if split_named(os.path.basename(folder)) == split_named(split):
                return _labels_under(os.path.normpath(folder))
    return []


def _labels_under(folder: str) -> list[str]:
    return [path for path in label_texts(files_under(folder)) if not is_split_list(path)]


def _listed(path: str, bases: Sequence[str]) -> tuple[list[str], list[str]]:
    """The label files of the pictures that a list names, and a note on those without one."""
    by_folder: dict[str, list[str]] = {}
    for entry in list_entries(path):
        by_folder.setdefault(divided(entry)[0], []).append(stem(entry))
    files, missing, home = [], 0, os.path.dirname(path)
    bases = [home, *bases, os.path.join(home, "..")]
    for written, stems in by_folder.items():
        found: list[str] = []
        places = [*candidates(written, home, bases), home]
        for folder in (each for place in places for each in _label_folders(place)):
            labels = {stem(label): label for label in label_texts(glance(folder)[0])}
            if found := [labels[each] for each in stems if each in labels]:
                break
        files += found
        missing += len(stems) - len(found)
    return list(dict.fromkeys(files)), unlisted_note(path, missing)


def _label_folders(pictures: str) -> Iterator[str]:
    """Where the labels of a folder of pictures may be: in its twin under `labels`, or in it."""
    parts = Path(pictures).parts
    for i in reversed(range(len(parts))):
        if parts[i].lower() in PICTURE_FOLDERS:
            for twin in ("labels", "Labels"):
                yield os.path.join(*parts[:i], twin, *parts[i + 1 :])
            break
    yield pictures


def _config_among(paths: Sequence[str]) -> Config | None:
    """The config nearest the top, and of several there the one with the usual name."""
    found = [p for p in paths if p.lower().endswith(yolo_configs.SUFFIXES)]
    found = [p for p in found if yolo_configs.recognizes(head_of(p))]
    if not found:
        return None
    return read_config(min(found, key=lambda p: (p.count(os.sep), divided(p)[1] != "data.yaml")))


def _names_among(paths: Sequence[str]) -> dict[int, str]:
    path = next((p for p in paths if _CLASS_LIST.fullmatch(p, p.rfind(os.sep) + 1)), None)
    return read_names(path) if path else {}
