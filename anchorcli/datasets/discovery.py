"""Telling a dataset's format from its content, and finding its files in a folder."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import islice
from typing import NamedTuple

from anchorcli.base.files import is_image
from anchorcli.datasets.extent import NO_IMAGES, Described, described_images
from anchorcli.datasets.files import (
    LABEL_FOLDERS,
    files_under,
    head_of,
    is_image_list,
    is_own_table,
    label_texts,
    may_be_split_list,
    path_parts,
    stem,
)
from anchorcli.datasets.formats import TITLES, load_format, unsupported
from anchorcli.datasets.formats.yolo_layout import configs_among, is_config

FORMATS = {name: load_format(name) for name in TITLES}

_VOTERS, _MOST_TRIED = 10, 100
"""Opening a file costs nearly as much as reading it. So a folder's format is put to a vote of a few
recognized files, enough to outvote strays, and a folder of other files is soon given up."""
_TEXT_SUFFIXES = frozenset((".txt", ".json", ".xml", ".csv", ".tsv", ".jsonl", ".idl", ".lst"))
# Ultralytics saves a model's detections here, in the form of labels.
_DETECTIONS = re.compile(r"(?:^|/)runs/(?:detect|val|segment|pose|obb|track)/")
# Files that people take for a dataset that we read, each with a pattern for its start.
_OTHER_KINDS = {
    "a VGG Image Annotator export": '"shape_attributes"',
    "a list of a model's scored detections": r'(?s)\A\s*\[(?=.*"image_id")(?=.*"score")',
    "from Label Studio, but not its JSON export": '"(rectangle|polygon)labels"',
    "a VisDrone or MOT file of video tracks": r"\A\d++,-?\d++(?:,-?[\d.]++){7,8}\s",
}


class FormatFiles(NamedTuple):
    """The annotation files of one format."""

    files: Sequence[str]
    others: Sequence[str] = ()
    """The folder's files that are neither annotations nor images."""
    strays: Sequence[str] = ()
    """Those of `others` that have the format's suffix."""


class Inventory(NamedTuple):
    """What a file or a folder holds."""

    formats: Mapping[str, FormatFiles]
    images: Sequence[str] = ()
    unknown: Mapping[str, Described] = {}
    """The files that are in no format, with the images that each seems to give boxes for."""


class _Glance(NamedTuple):
    """All that the start of a file tells, so that it is read only once."""

    format: str | None = None
    is_blank: bool = False
    is_known: bool = False
    """It is a list of images or a table of our results, and so needs no mention."""
    other_kind: str | None = None
    images: Described = NO_IMAGES


def find_in_file(path: str, wanted: str | None) -> Inventory:
    """One file under the name of its format, which is `wanted` if that is given."""
    head = head_of(path)
    if is_own_table(head):
        raise unsupported("it is a table of results that anchorcli wrote.", path)
    is_json = re.match(r"\s*(\{|\[\s*[]{[\d\"])", head) or path.lower().endswith(".json")
    # A file that no format recognizes goes to the nearest reader, which says what is wrong.
    nearest = "voc" if head.lstrip().startswith("<") else "coco" if is_json else "csv"
    if nearest != "voc" and (is_config(head) or (nearest == "csv" and is_image_list(head))):
        return Inventory({wanted or "yolo": FormatFiles([path])})
    names = [wanted] if wanted else [name for name in FORMATS if name != "csv" or nearest == "csv"]
    if name := _recognized(head, names):
        return Inventory({name: FormatFiles([path])})
    if not wanted and not head.strip():
        raise unsupported("it is empty.", path)
    if not wanted and "\0" in head:
        raise unsupported("it is not text: unpack an archive, and save a spreadsheet as CSV.", path)
    if kind := _other_kind(head):
        raise unsupported(f"it is {kind}.", path)
    return Inventory({wanted or nearest: FormatFiles([path])})


def find_in_folder(folder: str, wanted: str | None) -> Inventory:
    """The files in `folder` and below, for each format that is there or only for `wanted`."""
    images: list[str] = []
    everything: list[str] = []
    for path in files_under(folder, lambda below: _DETECTIONS.search(f"{below}/") is None):
        (images if is_image(path) else everything).append(path)
    glance = cache(partial(_glance, wanted=wanted))
    found: dict[str, list[str]] = {}
    undecided: list[str] = []
    unknown: dict[str, Described] = {}
    for paths in _groups(everything, glance):
        by_format = _by_format(paths, glance, wanted)
        for name, files in by_format.items():
            found.setdefault(name, []).extend(files)
        if not by_format and _may_be_labels(paths, glance):
            undecided += paths
        claimed = set[str]().union(*by_format.values())
        unknown |= _unknown([path for path in paths if path not in claimed], glance)

    def collect(name: str) -> FormatFiles:
        form, files = FORMATS[name], set(found[name])
        if form.per_image:
            files.update(path for path in undecided if _suffix(path) in form.suffixes)
        taken = files.union(*found.values())
        others = [path for path in everything if path not in taken]
        strays = [path for path in others if path in unknown and _suffix(path) in form.suffixes]
        return FormatFiles([path for path in everything if path in files], others, strays)

    if present := [name for name in FORMATS if name in found and wanted in (None, name)]:
        return Inventory({name: collect(name) for name in present}, images, unknown)
    for path in islice(unknown, _MOST_TRIED):
        if kind := glance(path).other_kind:
            raise unsupported(f"it is {kind}.", path)
    if wanted not in (None, "yolo") or not configs_among(everything):
        kind = f"{wanted} annotations" if wanted else "annotations"
        raise unsupported(f"found no {kind} in it.", folder)
    return Inventory({"yolo": FormatFiles([], everything)})


def _glance(path: str, wanted: str | None) -> _Glance:
    suffix = _suffix(path)
    names = [name for name in FORMATS if suffix in FORMATS[name].suffixes]
    if not names and suffix not in _TEXT_SUFFIXES:
        return _Glance()
    head = head_of(path)
    if not head.strip():
        return _Glance(is_blank=True)
    if is_own_table(head) or is_image_list(head):
        return _Glance(is_known=True)
    name = _recognized(head, sorted(names, key=lambda name: name == wanted))
    # Competitions ship a sample of made-up predictions in the form of their labels.
    if "submission" in stem(path) and not (name and FORMATS[name].per_image):
        return _Glance()
    if name:
        return _Glance(format=name)
    return _Glance(other_kind=_other_kind(head), images=described_images(path, head))


def _suffix(path: str) -> str:
    return "." + path.rpartition(".")[2].lower()


def _recognized(head: str, names: list[str]) -> str | None:
    # The later formats are the more specific: rows under a table's header may look like YOLO's.
    return next((name for name in reversed(names) if FORMATS[name].recognizes(head)), None)


def _other_kind(head: str) -> str | None:
    return next((kind for kind, pattern in _OTHER_KINDS.items() if re.search(pattern, head)), None)


def _groups(paths: list[str], glance: Callable[[str], _Glance]) -> Iterator[list[str]]:
    """`paths` by folder and suffix, without the text files that are known not to be labels."""
    groups: dict[tuple[str, str], list[str]] = {}
    for path in paths:
        groups.setdefault((path.rpartition("/")[0], _suffix(path)), []).append(path)
    for (folder, suffix), group in groups.items():
        if suffix != ".txt":
            yield group
        elif "ImageSets" not in path_parts(folder)[-2:]:
            lists = {path for path in filter(may_be_split_list, group) if glance(path).is_known}
            yield [path for path in label_texts(group) if path not in lists]


def _by_format(
    paths: list[str], glance: Callable[[str], _Glance], wanted: str | None
) -> dict[str, list[str]]:
    """One folder's files of one suffix, by format. For one file per image, a vote decides."""
    step = len(paths) // _VOTERS + 1
    spread = (glance(path) for start in range(step) for path in paths[start::step])
    tried = islice((each for each in spread if not each.is_blank), _MOST_TRIED)
    votes = Counter(islice(filter(None, (each.format for each in tried)), _VOTERS))
    found = {
        name: [path for path in paths if glance(path).format == name]
        for name in votes
        if not FORMATS[name].per_image
    }
    if per_image := [name for name in votes if FORMATS[name].per_image]:
        winner = max(per_image, key=lambda name: (name == wanted, votes[name]))
        claimed = set[str]().union(*found.values())
        found[winner] = [path for path in paths if path not in claimed]
    return found


def _may_be_labels(paths: list[str], glance: Callable[[str], _Glance]) -> bool:
    """Whether a folder without one good file holds labels anyway: empty ones, or broken ones."""
    if paths and LABEL_FOLDERS.intersection(path_parts(paths[0].lower())[-3:-1]):
        return True
    return all(glance(path).is_blank for path in paths)


def _unknown(paths: list[str], glance: Callable[[str], _Glance]) -> dict[str, Described]:
    """Those of one folder's unrecognized files that call for a mention."""
    seen = {path: glance(path) for path in paths[:_MOST_TRIED]}
    unseen = dict.fromkeys(paths[_MOST_TRIED:], NO_IMAGES)
    return {path: g.images for path, g in seen.items() if not (g.is_known or g.is_blank)} | unseen
