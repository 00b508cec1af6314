"""Which label files make up a YOLO dataset, and what its classes are called.

Ultralytics' `data.yaml` or Darknet's `obj.data` says so, if there is one.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from anchorcli.base.errors import InputError
from anchorcli.base.files import read_text
from anchorcli.base.limits import MAX_CONFIG_BYTES
from anchorcli.base.text import counted
from anchorcli.datasets.files import (
    IMAGE_FOLDERS,
    absolute,
    files_under,
    folders_above,
    head_of,
    is_image_list,
    is_split_list,
    label_texts,
    path_parts,
    quiet_listing,
    split_named,
    split_path,
    stem,
)
from anchorcli.datasets.formats import Request
from anchorcli.datasets.splits import list_entries, note_unlisted, per_image_files, pick_splits
from anchorcli.io.text import split_lines

MAX_PATHS = 2_000

_CLASS_LIST = re.compile(r"(?i).*\.(names|labels)|(\w*classes|(class_?)?(labels|names))\.txt")


class Config(NamedTuple):
    """The settings of a `data.yaml` or an `obj.data`."""

    path: str
    folder: str
    bases: Sequence[str]
    """The folders that its paths may start from, likeliest first."""
    splits: Mapping[str, Sequence[str]]
    """Each split's image folders and lists of images, as they are written."""
    names: Mapping[int, str]
    keypoints: bool


def is_config(head: str) -> bool:
    """Whether a file that starts with `head` describes a dataset."""
    return re.search(r"(?m)(?:^|\r)(?:names|train|val|valid)[ \t]*[:=]", head) is not None


def find_layout(request: Request) -> tuple[Sequence[str], Mapping[int, str], Config | None]:
    """The label files, the class names, and the config if there is one.

    The files are those of the config's splits, of a list of images, or else of the folder.
    """
    head = "" if os.path.isdir(request.path) else head_of(request.path)
    config = _read_config(request.path) if is_config(head) else _config_of(request, request.others)
    if config and (files := _configured(request, config, is_config(head) or not request.files)):
        return files, config.names or _names_among(quiet_listing(config.folder)[0]), config
    request.notes.clear()
    files = per_image_files(request)
    if is_image_list(head):
        files = _listed(request, request.path, [])
    above = (path for folder in folders_above(request.root) for path in quiet_listing(folder)[0])
    beside = [*request.others, *above]
    config = config or _config_of(request, beside)
    return files, (config and config.names) or _names_among(beside), config


def _configured(request: Request, config: Config, required: bool) -> list[str]:
    chosen, note = list(config.splits), request.notes.append
    if request.splits and (chosen or required):
        chosen = pick_splits(request.splits, chosen, config.path)
    files: dict[str, str] = {}  # By absolute path, since splits may overlap.
    for split in chosen:
        for entry in dict.fromkeys(config.splits[split]):
            found = _entry_files(request, entry, config)
            if not found and (found := _in_folders_named(split, config)):
                note(f"found no {entry}, so {split} is {os.path.dirname(found[0])}.")
            elif not found:
                note(f"found no labels for {split}: {entry}.")
            files |= zip(absolute(found), found, strict=True)
    if required and not files:
        cause = f"found no label files for {' or '.join(chosen) or 'any split'}."
        raise InputError(cause, "Correct its paths, or name the labels' folder.", path=config.path)
    if not request.splits and os.path.isdir(request.path):
        pairs = zip(absolute(request.files), request.files, strict=True)
        if left := [path for key, path in pairs if key not in files]:
            count = counted(len(left), "label file")
            note(f"left out {count}, such as {left[0]}, in no split of {config.path}.")
    return list(files.values())


def _entry_files(request: Request, entry: str, config: Config) -> list[str]:
    """The label files of a folder of images, or of a list of images."""
    for path in _candidates(entry, config.folder, config.bases):
        if os.path.isfile(path):
            return _listed(request, path, config.bases)
        for folder in filter(os.path.isdir, _label_folders(path)):
            if files := _labels_under(folder):
                return files
    return []


def _in_folders_named(split: str, config: Config) -> list[str]:
    """The label files in the folder that has another word for `split`, as `valid` for `val`."""
    for parent in (os.path.join(config.folder, "labels"), config.folder):
        for folder in quiet_listing(parent)[1]:
            if split_named(os.path.basename(folder)) == split_named(split):
                return _labels_under(os.path.normpath(folder))
    return []


def _labels_under(folder: str) -> list[str]:
    return [path for path in label_texts(files_under(folder)) if not is_split_list(path)]


def _listed(request: Request, path: str, bases: Sequence[str]) -> list[str]:
    """The label files of the images that a list names."""
    by_folder: dict[str, list[str]] = {}
    for entry in list_entries(path):
        by_folder.setdefault(split_path(entry)[0], []).append(stem(entry))
    files, missing, home = [], 0, os.path.dirname(path)
    bases = [home, *bases, os.path.join(home, "..")]
    for written, stems in by_folder.items():
        found: list[str] = []
        places = [*_candidates(written, home, bases), home]
        for folder in (each for place in places for each in _label_folders(place)):
            labels = {stem(label): label for label in label_texts(quiet_listing(folder)[0])}
            if found := [labels[each] for each in stems if each in labels]:
                break
        files += found
        missing += len(stems) - len(found)
    if files or path == request.path:
        note_unlisted(request, path, missing)
    return list(dict.fromkeys(files))


def _label_folders(images: str) -> Iterator[str]:
    """Where the labels of an image folder may be: its counterpart under `labels`, or itself."""
    parts = Path(images).parts
    for i in reversed(range(len(parts))):
        if parts[i].lower() in IMAGE_FOLDERS:
            for twin in ("labels", "Labels"):
                yield os.path.join(*parts[:i], twin, *parts[i + 1 :])
            break
    yield images


def configs_among(paths: Sequence[str]) -> list[str]:
    """The configs among `paths`: those in the highest folder first, and there `data.yaml`."""
    found = (p for p in paths if p.lower().endswith((".yaml", ".yml", ".data")))
    configs = [path for path in found if is_config(head_of(path))]
    return sorted(
        configs, key=lambda path: (path.count(os.sep), split_path(path)[1] != "data.yaml")
    )


def _config_of(request: Request, paths: Sequence[str]) -> Config | None:
    """The dataset's config. A trainer's repository also holds those of other datasets."""
    # The same file may be listed by a relative and by an absolute path.
    configs = list({os.path.abspath(path): path for path in configs_among(paths)}.values())
    if len(configs) == 1 or (configs and split_path(configs[0])[1] == "data.yaml"):
        return _read_config(configs[0])
    trial = replace(request, splits=(), notes=[])
    for path in configs:
        with suppress(InputError):
            if _configured(trial, config := _read_config(path), required=False):
                return config
    return None if request.files or not configs else _read_config(configs[0])


def _names_among(paths: Sequence[str]) -> dict[int, str]:
    path = next((p for p in paths if _CLASS_LIST.fullmatch(p, p.rfind(os.sep) + 1)), None)
    return _read_names(path) if path else {}


def _read_config(path: str) -> Config:
    """A `data.yaml` or an `obj.data`. Its `download` script is never run."""
    text, folder = read_text(path, MAX_CONFIG_BYTES), os.path.dirname(path)
    if re.search(r"(?m)^(?:names|train|valid)[ \t]*=", text):
        pairs = (line.partition("=") for line in split_lines(text))
        settings = {key.strip(): value.strip() for key, _, value in pairs}
    else:
        from anchorcli.io.yaml_files import parse_yaml

        settings = parse_yaml(text, path, as_text="names").data
    if not isinstance(settings, dict):
        raise InputError("it has no keys.", "Give train, val and names.", path=path)
    bases = [folder, os.path.join(folder, "..")]
    if isinstance(root := settings.get("path"), str):
        # Trainers start `path` from their own folder, or from `datasets` beside or in it.
        within = [os.path.join(base, d, root) for d in ("", "datasets") for base in bases]
        bases = [within[0], folder, *within[1:], root]
    splits = {
        key: [entry for entry in (v if isinstance(v, list) else [v]) if isinstance(entry, str)]
        for key, v in settings.items()
        if v and isinstance(key, str) and _is_split(key, v)
    }
    if sum(map(len, splits.values())) > MAX_PATHS:
        cause = f"its splits have more than the limit of {MAX_PATHS:,} paths."
        raise InputError(cause, "Name their parent folders, or a list of images.", path=path)
    names = _names(settings.get("names"), folder, bases)
    return Config(path, folder, bases, splits, names, bool(settings.get("kpt_shape")))


def _read_names(path: str) -> dict[int, str]:
    """A list of classes, one on each line."""
    lines = split_lines(read_text(path, MAX_CONFIG_BYTES))
    return dict(enumerate(filter(None, map(str.strip, lines))))


def _candidates(written: str, home: str, bases: Sequence[str]) -> Iterator[str]:
    """Where a path may lead: from one of `bases` or, if the dataset has moved, from `home`."""
    parts = path_parts(written)
    if written.startswith("/"):
        yield os.path.normpath(written)
    yield from (os.path.normpath(os.path.join(base, *parts)) for base in bases)
    # Without the folder that names its split, a path could lead to every split's labels.
    last = max((i for i, part in enumerate(parts) if split_named(part)), default=len(parts) - 1)
    for start in range(max(1, last - 16), last + 1):
        yield os.path.normpath(os.path.join(home, *parts[start:]))


def _is_split(key: str, value: object) -> bool:
    """Whether a key is named like a split, or has a list of its own name, as CVAT writes."""
    is_own_list = isinstance(value, str) and value.endswith(f"{key}.txt")
    return split_named(key) not in (None, "eval") or (key != "names" and is_own_list)


def _names(value: object, home: str, bases: Sequence[str]) -> dict[int, str]:
    """The classes of a list, of a mapping from their numbers, or of the file that `value` names."""
    if isinstance(value, str):
        path = next(filter(os.path.isfile, _candidates(value, home, bases)), None)
        return _read_names(path) if path else {}
    if isinstance(value, list):
        value = dict(enumerate(value))
    pairs = value.items() if isinstance(value, dict) else ()
    return {int(key): str(name) for key, name in pairs if re.fullmatch(r"[0-9]{1,9}", str(key))}
