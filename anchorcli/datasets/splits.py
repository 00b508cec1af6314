"""Reading only the wanted splits, in every format."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from anchorcli.base.errors import InputError, option
from anchorcli.base.files import read_text
from anchorcli.base.text import counted
from anchorcli.datasets.annotations import Annotations
from anchorcli.datasets.files import (
    NameIndex,
    absolute,
    first_bytes,
    folders_above,
    joined,
    label_texts,
    quiet_listing,
    split_in,
    split_named,
    split_path,
    stem,
)
from anchorcli.datasets.formats import Format, Request
from anchorcli.io.text import split_lines

_MOST_LISTED = 12
_FLAG = re.compile(r"(?<!\s)\s++[01]$")
_NUMBERS = re.compile(r"( \d++){3}$")


def read_splits(form: Format, request: Request, splits: Sequence[str]) -> Annotations:
    """The annotations of `splits`, or without any those of all the files."""
    if own := form.own_splits(request):
        return own.read(_pick_splits(splits, own.names, own.path) if splits else None)
    choose = _per_image_files if form.per_image else _multi_image_files
    return form.read(replace(request, files=choose(request, splits)))


def _pick_splits(splits: Iterable[str], names: Iterable[str], path: str) -> list[str]:
    """For each of `splits`, the `names` that equal it, or else those that are words for it."""
    names = sorted(set(names))
    return list(dict.fromkeys(name for split in splits for name in _pick(split, names, path)))


def _pick(split: str, names: list[str], path: str) -> list[str]:
    same = [name for name in names if name.lower() == split.lower()]
    # `val` stands for `valid` and for `val2017`, but `val2014` only for itself.
    if not same and split.isalpha() and split_named(split):
        same = [name for name in names if split_named(name) == split_named(split)]
    if not same:
        remedy = f"It has no splits: leave out {option('split')}."
        remedy = f"Choose from {', '.join(names[:_MOST_LISTED])}." if names else remedy
        raise InputError(f"it has no split named {split!r}.", remedy, path=path)
    return same


def _multi_image_files(request: Request, splits: Sequence[str]) -> list[str]:
    """The split's files, for formats with many images per file, by file or folder name."""
    if not splits:
        return list(request.files)
    # CVAT names a file for its subset, which may be any word.
    subsets = (stem(path).partition("instances_")[2].partition(".")[0] for path in request.files)
    usual = _splits_of(request, request.files)
    names = [name or subset for name, subset in zip(usual, subsets, strict=True)]
    chosen = _pick_splits(splits, filter(None, names), request.path)
    return [path for path, name in zip(request.files, names, strict=True) if name in chosen]


def _per_image_files(request: Request, splits: Sequence[str]) -> list[str]:
    """The split's files, for formats with one image per file."""
    folders = _splits_of(request, [split_path(path)[0] for path in request.files])
    if not splits:
        return _without_copies(request, folders)
    lists = _lists(request)
    # A list outranks a folder: KITTI's `training` holds both `train` and `val`.
    listed = {split_named(name) for name in lists}
    offered = [name for name in set(folders) if name and split_named(name) not in listed]
    chosen = _pick_splits(splits, [*lists, *offered], request.path)
    by_folder = set(chosen).intersection(offered)
    files = {path for path, name in zip(request.files, folders, strict=True) if name in by_folder}
    places = absolute(request.files)
    for path in (path for name in chosen for path in lists.get(name, ())):
        # Each year of VOCdevkit has lists of its own.
        home, sets, _ = path.rpartition("ImageSets")
        base = f"{joined(os.path.abspath(home))}/" if sets else ""
        near = [i for i, place in enumerate(places) if place.startswith(base)]
        find = NameIndex([places[i] for i in near]).find
        # A name may end in a number, or be followed by VOC's flag or by Oxford Pets' classes.
        found = [
            find(entry) or find(_FLAG.sub("", entry)) or find(_NUMBERS.sub("", entry))
            for entry in list_entries(path)
        ]
        files.update(request.files[near[match[0]]] for match in found if len(match) == 1)
        note_unlisted(request, path, sum(len(match) != 1 for match in found))
    return [path for path in request.files if path in files]


def list_entries(path: str) -> list[str]:
    """The images that a list names. Pascal VOC's lists for a class mark those without it by -1."""
    lines = (line.strip() for line in split_lines(read_text(path)))
    return [line for line in lines if line and not line.endswith(" -1")]


def note_unlisted(request: Request, path: str, missing: int) -> None:
    """Note that `missing` images of the list at `path` have no annotations, if any."""
    if missing:
        images = f"{counted(missing, 'image')} of {request.name(path)}"
        request.notes.append(f"found no annotation file for {images}.")


def _splits_of(request: Request, paths: Sequence[str]) -> list[str | None]:
    """The split that each of `paths` is named for, or else the one that the dataset's folder is."""
    above = (os.path.basename(folder).lower() for folder in folders_above(request.root))
    whole, root = next(filter(split_named, above), None), request.root
    return [split_in(path.removeprefix(root)) or whole for path in paths]


def _without_copies(request: Request, splits: list[str | None]) -> list[str]:
    """The files without the originals that a script left behind when it copied them into splits."""
    if all(splits) or not any(splits):
        return list(request.files)
    pairs = list(zip(request.files, splits, strict=True))
    placed = {split_path(path)[1]: path for path, split in pairs if split}
    twins = ((path, placed.get(split_path(path)[1])) for path, split in pairs if not split)
    if copies := {path for path, twin in twins if twin and first_bytes(path) == first_bytes(twin)}:
        count, first = counted(len(copies), "file"), request.name(min(copies))
        request.notes.append(f"left out {count}, such as {first}, copied into a split.")
    return [path for path in request.files if path not in copies]


def _lists(request: Request) -> dict[str, list[str]]:
    """The lists of images in and beside the dataset, by name."""
    paths = list(request.others)
    for folder in list(folders_above(request.root))[1:]:
        sets = joined(folder, "ImageSets")
        paths += quiet_listing(sets)[0] + quiet_listing(joined(sets, "Main"))[0]
    lists: dict[str, list[str]] = {}
    for path in label_texts(paths):
        # Layout and Segmentation have lists of the same names, for other tasks.
        folder = os.path.basename(os.path.dirname(path)).lower()
        if folder in ("main", "imagesets") or (split_named(stem(path)) and "ImageSets" not in path):
            lists.setdefault(stem(path), []).append(path)
    return lists
