"""Which label files make up a YOLO dataset, and what its classes are called.

Ultralytics' `data.yaml` or Darknet's `obj.data` says so, if there is one.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from anchorcli.base.errors import InputError
from anchorcli.base.files import is_image, read_text
from anchorcli.base.limits import MAX_CONFIG_BYTES
from anchorcli.base.text import counted
from anchorcli.datasets.files import (
    IMAGE_FOLDERS,
    absolute,
    files_under,
    folders_above,
    head_of,
    label_texts,
    path_parts,
    quiet_listing,
    split_named,
    split_path,
    stem,
)
from anchorcli.datasets.formats.interface import Request
from anchorcli.datasets.splits import list_entries, per_image_files, pick_split, unlisted_note
from anchorcli.io.text import split_lines

CONFIG_SUFFIXES = (".yaml", ".yml", ".data")
MAX_PATHS = 2_000

_CLASS_LIST = re.compile(r"(?i).*\.(names|labels)|(\w*classes|(class_?)?(labels|names))\.txt")


@dataclass(frozen=True)
class Config:
    """The settings of a `data.yaml` or an `obj.data`."""

    path: str
    bases: Sequence[str]
    """The folders that its paths may start from, likeliest first."""
    splits: Mapping[str, Sequence[str]]
    """Each split's image folders and lists of images, as they are written."""
    names: Mapping[int, str]
    keypoints: bool

    @property
    def folder(self) -> str:
        """The folder that it is in."""
        return os.path.dirname(self.path)


@dataclass(frozen=True)
class Layout:
    """The label files to read, and what is known about them."""

    files: Sequence[str]
    config: Config | None
    names: Mapping[int, str]
    notes: Sequence[str] = ()


def is_config(head: str) -> bool:
    """Whether a file that starts with `head` describes a dataset."""
    return re.search(r"(?m)(?:^|\r)(?:names|train|val|valid)[ \t]*[:=]", head) is not None


def is_image_list(head: str) -> bool:
    """Whether a file that starts with `head` is one of Darknet's lists of images."""
    lines = [line for line in head.splitlines()[:5] if line.strip()]
    return bool(lines) and all(is_image(n) and not re.search(r"[,;\t]| \d\S* \d", n) for n in lines)


def is_split_list(path: str) -> bool:
    """Whether a text file among labels is a list of images, such as `train.txt`."""
    endings = ("train", "val", "valid", "validation", "test", "list", "images", "default")
    return path[:-4].lower().endswith(endings) and is_image_list(head_of(path))


def find_layout(request: Request) -> Layout:
    """The files of a config's splits, of a list of images, or else of the folder."""
    head = "" if os.path.isdir(request.path) else head_of(request.path)
    if is_config(head):
        return _configured(request, _read_config(request.path))
    if config := _config_among(request.others):
        layout = _configured(request, config, required=not request.files)
        if layout.files:
            return layout
    files, notes = per_image_files(request)
    if is_image_list(head):
        files, notes = _listed(request.path, [])
    beside = [
        *request.others,
        *(p for f in folders_above(request.root) for p in quiet_listing(f)[0]),
    ]
    config = config or _config_among(beside)
    return Layout(files, config, (config and config.names) or _names_among(beside), notes)


def _configured(request: Request, config: Config, *, required: bool = True) -> Layout:
    chosen, notes = list(config.splits), []
    if request.split is not None and (chosen or required):
        chosen = pick_split(request.split, chosen, config.path)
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
    names = config.names or _names_among(quiet_listing(config.folder)[0])
    return Layout(list(files.values()), config, names, notes)


def _entry_files(entry: str, config: Config) -> tuple[list[str], list[str]]:
    """The label files of a folder of images or of a list of them, and notes."""
    for path in _candidates(entry, config.folder, config.bases):
        if os.path.isfile(path):
            return _listed(path, config.bases)
        for folder in filter(os.path.isdir, _label_folders(path)):
            if files := _labels_under(folder):
                return files, []
    return [], []


def _in_folders_named(split: str, config: Config) -> list[str]:
    """The label files in the folder that has another word for `split`, as `valid` for `val`."""
    for parent in (os.path.join(config.folder, "labels"), config.folder):
        for folder in quiet_listing(parent)[1]:
            if split_named(os.path.basename(folder)) == split_named(split):
                return _labels_under(os.path.normpath(folder))
    return []


def _labels_under(folder: str) -> list[str]:
    return [path for path in label_texts(files_under(folder)) if not is_split_list(path)]


def _listed(path: str, bases: Sequence[str]) -> tuple[list[str], list[str]]:
    """The label files of the images that a list names, and a note on those without one."""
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
    return list(dict.fromkeys(files)), unlisted_note(path, missing)


def _label_folders(images: str) -> Iterator[str]:
    """Where the labels of an image folder may be: its counterpart under `labels`, or itself."""
    parts = Path(images).parts
    for i in reversed(range(len(parts))):
        if parts[i].lower() in IMAGE_FOLDERS:
            for twin in ("labels", "Labels"):
                yield os.path.join(*parts[:i], twin, *parts[i + 1 :])
            break
    yield images


def _config_among(paths: Sequence[str]) -> Config | None:
    """The config in the highest folder. If there are several, `data.yaml` is preferred."""
    found = [p for p in paths if p.lower().endswith(CONFIG_SUFFIXES)]
    found = [p for p in found if is_config(head_of(p))]
    if not found:
        return None
    return _read_config(
        min(found, key=lambda p: (p.count(os.sep), split_path(p)[1] != "data.yaml"))
    )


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

        settings = parse_yaml(text, path).data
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
    return Config(path, bases, splits, names, bool(settings.get("kpt_shape")))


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
