"""Which label files make up a YOLO dataset, and what its classes are called.

Ultralytics' `data.yaml` or Darknet's `obj.data` says so, if there is one.
"""

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePath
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
    joined,
    label_texts,
    may_be_split_list,
    quiet_listing,
    split_named,
    split_path,
    stem,
    whereabouts,
)
from anchorcli.datasets.formats import Request
from anchorcli.datasets.formats.class_lists import class_lists, read_names
from anchorcli.datasets.splits import list_entries, note_unlisted
from anchorcli.io.text import split_lines

MAX_PATHS = 2_000
_CONFIG_KEY = re.compile(r"(?m)(?:^|\r|\A\{(?:.*, )?)(?:names|train|val|valid)[ \t]*[:=]")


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


class LabelFiles(NamedTuple):
    """The label files to read, and what is known of their rows."""

    files: Sequence[str]
    class_names: Mapping[int, str]
    config: Config | None


def is_config(head: str) -> bool:
    """Whether a file that starts with `head` describes a dataset."""
    return _CONFIG_KEY.search(head) is not None


def plain_layout(request: Request) -> LabelFiles:
    """The layout of a folder without a config that leads to its labels, or of a list of images."""
    files = request.files
    if os.path.isfile(request.path) and is_image_list(head_of(request.path)):
        files = _listed(request, request.path, [])
    above = (path for folder in folders_above(request.root) for path in quiet_listing(folder)[0])
    beside = [*request.others, *above]
    config = _config_of(request, beside)
    names = _names_among(beside)
    # A list of classes outranks a config that may be another dataset's.
    if config and (not names or _is_usual(config.path) or _leads_to_labels(request, config)):
        names = dict(config.names) or names
    return LabelFiles(files, names, config)


def configured_splits(
    request: Request,
) -> tuple[Config, Callable[[Collection[str] | None], LabelFiles]] | None:
    """The config that says what the dataset is, and the layout of some of its splits or of all."""
    is_named = os.path.isfile(request.path) and is_config(head_of(request.path))
    config = _read_config(request.path) if is_named else _config_of(request, request.others)
    if config is None:
        return None
    trial = replace(request, notes=[])
    everything = [] if is_named else _configured(trial, config, config.splits)
    if request.files and not (is_named or everything):
        return None

    def layout_of(chosen: Collection[str] | None) -> LabelFiles:
        if everything and chosen is None:
            files = everything
            request.notes.extend([*trial.notes, *_outside_splits(request, config, files)])
        else:
            files = _configured(request, config, chosen or config.splits)
        if not files:
            splits = " or ".join(chosen or config.splits) or "any split"
            remedy = "Correct its paths, or name the labels' folder."
            raise InputError(f"found no label files for {splits}.", remedy, path=config.path)
        return LabelFiles(
            files, config.names or _names_among(quiet_listing(config.folder)[0]), config
        )

    return config, layout_of


def _configured(request: Request, config: Config, splits: Collection[str]) -> list[str]:
    files: dict[str, str] = {}  # By absolute path, since splits may overlap.
    for split in splits:
        for entry in dict.fromkeys(config.splits[split]):
            found = _entry_files(request, entry, config)
            if not found and (found := _in_folders_named(split, config)):
                folder = request.name(os.path.dirname(found[0]))
                request.notes.append(f"the config's path for {split} is gone, so read {folder}.")
            elif not found:
                request.notes.append(f"found no labels at the config's path for {split}.")
            files |= zip(absolute(found), found, strict=True)
    return list(files.values())


def _outside_splits(request: Request, config: Config, files: Sequence[str]) -> list[str]:
    """A note on the folder's label files that are not among the config's. Most is too many."""
    inside, pairs = set(absolute(files)), zip(absolute(request.files), request.files, strict=True)
    if not (left := [path for key, path in pairs if key not in inside]):
        return []
    some = f"{counted(len(left), 'label file')}, such as {request.name(left[0])}"
    if len(set(map(stem, left)) - set(map(stem, files))) > len(files):
        cause = f"its splits have {counted(len(files), 'image')}, and leave out {some}."
        remedy = "Name this file to read only its splits, or name the labels' folder."
        raise InputError(cause, remedy, path=config.path)
    return [f"left out {some}, in no split of {request.name(config.path)}."]


def _entry_files(request: Request, entry: str, config: Config) -> list[str]:
    """The label files of a folder of images, or of a list of images."""
    for path in whereabouts(entry, config.folder, config.bases):
        if os.path.isfile(path):
            return _listed(request, path, config.bases)
        for folder in filter(os.path.isdir, _label_folders(path)):
            if files := _labels_under(folder):
                return files
    return []


def _in_folders_named(split: str, config: Config) -> list[str]:
    """The label files in the folder that has another word for `split`, as `valid` for `val`."""
    for parent in (joined(config.folder, "labels"), config.folder):
        for folder in quiet_listing(parent)[1]:
            if split_named(os.path.basename(folder)) == split_named(split):
                return _labels_under(folder)
    return []


def _labels_under(folder: str) -> list[str]:
    texts = label_texts(files_under(folder))
    lists = {path for path in filter(may_be_split_list, texts) if is_image_list(head_of(path))}
    return [path for path in texts if path not in lists]


def _listed(request: Request, path: str, bases: Sequence[str]) -> list[str]:
    """The label files of the images that a list names."""
    by_folder: dict[str, list[str]] = {}
    for entry in list_entries(path):
        by_folder.setdefault(split_path(entry)[0], []).append(stem(entry))
    files, missing, home = [], 0, os.path.dirname(path)
    bases = [home, *bases, joined(home, "..")]
    for written, stems in by_folder.items():
        found: list[str] = []
        places = [*whereabouts(written, home, bases), home]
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
    parts = PurePath(images).parts
    for i in reversed(range(len(parts))):
        if parts[i].lower() in IMAGE_FOLDERS:
            for twin in ("labels", "Labels"):
                yield joined(*parts[:i], twin, *parts[i + 1 :])
            break
    yield images


def configs_among(paths: Sequence[str]) -> list[str]:
    """The configs among `paths`: those in the highest folder first, and there `data.yaml`."""
    found = (p for p in paths if p.lower().endswith((".yaml", ".yml", ".data")))
    configs = [path for path in found if is_config(head_of(path))]
    return sorted(configs, key=lambda path: (path.count("/"), not _is_usual(path)))


def _is_usual(config: str) -> bool:
    return os.path.basename(config) == "data.yaml"


def _leads_to_labels(request: Request, config: Config) -> bool:
    return bool(_configured(replace(request, notes=[]), config, config.splits))


def _config_of(request: Request, paths: Sequence[str]) -> Config | None:
    """The dataset's config. A trainer's repository also holds those of other datasets."""
    # The same file may be listed by a relative and by an absolute path.
    configs = list({os.path.abspath(path): path for path in configs_among(paths)}.values())
    if len(configs) == 1 or (configs and _is_usual(configs[0])):
        return _read_config(configs[0])
    for path in configs:
        with suppress(InputError):
            if _leads_to_labels(request, config := _read_config(path)):
                return config
    return None if request.files or not configs else _read_config(configs[0])


def _names_among(paths: Sequence[str]) -> dict[int, str]:
    return next(map(read_names, class_lists(paths)), {})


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
    bases = [folder, joined(folder, "..")]
    if isinstance(root := settings.get("path"), str):
        # Trainers start `path` from their own folder, or from `datasets` beside or in it.
        within = [joined(base, d, root) for d in ("", "datasets") for base in bases]
        bases = [within[0], folder, *within[1:], root, *whereabouts(root, folder)]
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


def _is_split(key: str, value: object) -> bool:
    """Whether a key is named like a split, or has a list of its own name, as CVAT writes."""
    is_own_list = isinstance(value, str) and value.endswith(f"{key}.txt")
    return split_named(key) not in (None, "eval") or (key != "names" and is_own_list)


def _names(value: object, home: str, bases: Sequence[str]) -> dict[int, str]:
    """The classes of a list, of a mapping from their numbers, or of the file that `value` names."""
    if isinstance(value, str):
        path = next(filter(os.path.isfile, whereabouts(value, home, bases)), None)
        return read_names(path) if path else {}
    if isinstance(value, list):
        value = dict(enumerate(value))
    pairs = value.items() if isinstance(value, dict) else ()
    return {int(key): str(name) for key, name in pairs if re.fullmatch(r"[0-9]{1,9}", str(key))}
