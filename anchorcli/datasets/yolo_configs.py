"""The files that describe a YOLO dataset: Ultralytics' `data.yaml` and Darknet's `obj.data`."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from anchorcli.base.errors import InputError
from anchorcli.base.files import read_text
from anchorcli.base.limits import MAX_CONFIG_BYTES
from anchorcli.datasets.folders import path_parts, split_named
from anchorcli.io.text import split_lines

SUFFIXES = (".yaml", ".yml", ".data")
MAX_PATHS = 2_000


@dataclass(frozen=True)
class Config:
    """What a config says."""

    path: str
    bases: Sequence[str]
    """The folders that its paths may start from, likeliest first."""
    splits: Mapping[str, Sequence[str]]
    """Each split's picture folders and lists of pictures, as they are written."""
    names: Mapping[int, str]
    keypoints: bool

    @property
    def folder(self) -> str:
        """The folder that it is in."""
        return os.path.dirname(self.path)


def recognizes(head: str) -> bool:
    """Whether a file that starts with `head` describes a dataset."""
    return re.search(r"(?m)(?:^|\r)(?:names|train|val|valid)[ \t]*[:=]", head) is not None


def read_config(path: str) -> Config:
    """A `data.yaml` or an `obj.data`. Nothing in it is run, its `download` least of all."""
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
        raise InputError(cause, "Name their parent folders, or a list of pictures.", path=path)
    names = _names(settings.get("names"), folder, bases)
    return Config(path, bases, splits, names, bool(settings.get("kpt_shape")))


def read_names(path: str) -> dict[int, str]:
    """A list of classes, one on each line."""
    lines = split_lines(read_text(path, MAX_CONFIG_BYTES))
    return dict(enumerate(filter(None, map(str.strip, lines))))


def candidates(written: str, home: str, bases: Sequence[str]) -> Iterator[str]:
    """Where a path may be: from each of `bases`, or its end from `home`, as datasets get moved."""
    parts = path_parts(written)
    if written.startswith("/"):
        yield os.path.normpath(written)
    yield from (os.path.normpath(os.path.join(base, *parts)) for base in bases)
    # Without the folder that names its split, a path could lead to every split's labels.
    last = max((i for i, part in enumerate(parts) if split_named(part)), default=len(parts) - 1)
    for start in range(max(1, last - 16), last + 1):
        yield os.path.normpath(os.path.join(home, *parts[start:]))


def _is_split(key: str, value: object) -> bool:
    """Whether a key has a split's usual name or, as CVAT writes a subset, a list of its own."""
    is_own_list = isinstance(value, str) and value.endswith(f"{key}.txt")
    return split_named(key) not in (None, "eval") or (key != "names" and is_own_list)


def _names(value: object, home: str, bases: Sequence[str]) -> dict[int, str]:
    """The classes of a list, of a mapping from their numbers, or of the file that `value` names."""
    if isinstance(value, str):
        path = next(filter(os.path.isfile, candidates(value, home, bases)), None)
        return read_names(path) if path else {}
    if isinstance(value, list):
        value = dict(enumerate(value))
    pairs = value.items() if isinstance(value, dict) else ()
    return {int(key): str(name) for key, name in pairs if re.fullmatch(r"[0-9]{1,9}", str(key))}
