"""COCO's JSON: `images`, `annotations` with a `bbox` of x, y, width, height, and `categories`."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, repeat
from operator import attrgetter
from typing import NamedTuple, TypeAlias

import numpy as np
from msgspec import DecodeError, Raw, Struct, json

from anchorcli.base.arrays import Bools, Floats, Ints
from anchorcli.base.errors import InputError
from anchorcli.base.text import counted
from anchorcli.datasets.annotations import UNNAMED, Annotations, Id, indexed, merged, stated_shapes
from anchorcli.datasets.checks import misread_as_xywh, with_units
from anchorcli.datasets.formats import Format, Request, unsupported
from anchorcli.io.json_files import WrongValue, read_json_in_batches

_Flag: TypeAlias = bool | int | None

# COCO's own folder has these for the same images.
_COCOS_OWN = re.compile(r"instances|captions|person_keypoints|stuff|panoptic|image_info")


# Only these fields are decoded. Polygons, which are most of a file, are skipped.
class _Image(Struct, gc=False):
    id: Id
    file_name: str | int | None = None
    coco_url: str | None = None
    height: float | None = None
    width: float | None = None


class _Annotation(Struct, gc=False):
    image_id: Id = None
    category_id: Id = None
    bbox: tuple[float | None, ...] | None = None
    iscrowd: _Flag = 0
    ignore: _Flag = 0
    difficult: _Flag | float | str = 0
    segments_info: list[Struct] | None = None


class _Category(Struct, gc=False):
    id: Id
    name: Id = None


class _File(Struct):
    images: list[_Image]
    annotations: list[_Annotation] | None = None
    categories: list[_Category] | None = None


class _Columns(NamedTuple):
    """A batch of B annotations that have a bbox."""

    image_ids: list[Id]
    category_ids: list[Id]
    boxes: Floats
    flags: Bools
    """(3, B) crowd, ignore and difficult."""
    without_bbox: int


def recognizes(head: str) -> bool:
    """Whether a file that starts with `head` has the tables of COCO."""
    if not head.lstrip().startswith("{"):
        return False
    # A small file can be checked whole. Label Studio's YOLO export has one with only `categories`.
    with suppress(DecodeError, RecursionError, UnicodeError):
        return {"images", "annotations"} <= json.decode(head, type=dict[str, Raw]).keys()
    return re.search(r'"(images|annotations|categories|licenses)"\s*:\s*\[', head) is not None


def read(request: Request) -> Annotations:
    """The files as one dataset."""
    files = _with_instances(request.files)
    if left := len(request.files) - len(files):
        others = counted(left, "other JSON file")
        request.notes.append(f"read the files named instances, and not {others}.")
    return merged([_read_file(path, request) for path in request.reporting(files)])


def _with_instances(files: Sequence[str]) -> Sequence[str]:
    """The files named `instances*` if there are any, and others only if those are the larger."""
    instances = [path for path in files if os.path.basename(path).startswith("instances")]
    if not instances:
        return files
    rest = [path for path in files if not _COCOS_OWN.match(os.path.basename(path))]
    is_larger = sum(map(os.path.getsize, rest)) > sum(map(os.path.getsize, instances))
    return instances + rest if is_larger else instances


def _read_file(path: str, request: Request) -> Annotations:
    try:
        file, batches = read_json_in_batches(path, _File, "annotations", partial(_columns, path))
    except WrongValue as error:
        if error.line is None:
            raise unsupported(f"it is JSON, but not COCO: {error.cause}", path) from None
        raise
    image_ids, category_ids, boxes, flags, without_bbox = zip(*batches, strict=True)
    images = _distinct(file.images, path)
    ids = [image.id for image in images]
    image = _positions(ids, list(chain(*image_ids)))
    classes, label, declared = _classes(file.categories or [], list(chain(*category_ids)))
    names = [str(i.file_name or (i.coco_url or "").rpartition("/")[2] or i.id) for i in images]
    sources = [path] * len(images)
    sides = np.array([[i.height for i in images], [i.width for i in images]], np.float64).T
    columns = stated_shapes(sides, sources), np.concatenate(boxes), image, label
    crowd, ignored, difficult = np.concatenate(flags, 1)
    found = Annotations(
        "coco", names, *columns, classes, sources=sources, image_ids=ids, class_ids=declared
    )
    request.unread["with an image_id that is not among its images"] += int((image < 0).sum())
    request.unread["without a bbox"] += sum(without_bbox)
    difficult = request.to_skip(difficult)
    found = with_units(
        found.skip(orphan=image < 0, crowd=crowd, ignored=ignored, difficult=difficult)
    )
    if held := misread_as_xywh(found):
        form = "is x1, y1, x2, y2" if held == "corners" else "starts with its center"
        cause = f"its boxes fit their images only if each bbox {form}."
        raise InputError(cause, "Write them as COCO does: left, top, width, height.", path=path)
    if count := sum(without_bbox):
        return found.noting(f"left out {counted(count, 'annotation')} without a bbox.")
    return found


def _columns(path: str, every: list[_Annotation]) -> _Columns:
    if every and every[0].segments_info:
        cause = "it is a COCO panoptic file, whose boxes in segments_info include stuff."
        raise InputError(cause, "Give the instances file of the same images.", path=path)
    rows = [row for row in every if row.bbox]
    flags = np.zeros((3, len(rows)), bool)
    for i, row in enumerate(rows):
        if row.iscrowd or row.ignore or row.difficult:
            flags[:, i] = row.iscrowd, row.ignore, row.difficult in (1, "1")
    image_ids, category_ids = [row.image_id for row in rows], [row.category_id for row in rows]
    return _Columns(image_ids, category_ids, _boxes(rows, path), flags, len(every) - len(rows))


def _boxes(rows: list[_Annotation], path: str) -> Floats:
    bboxes = list(map(attrgetter("bbox"), rows))
    if set(map(len, bboxes)) - {4}:
        row = next(row for row in rows if len(row.bbox or ()) != 4)
        raise InputError(
            f"a bbox of image {row.image_id} has {counted(len(row.bbox or ()), 'number')}.",
            "Give four: x, y, width, height.",
            path=path,
        )
    boxes = np.fromiter(chain.from_iterable(bboxes), np.float64, 4 * len(rows)).reshape(-1, 4)
    with np.errstate(all="ignore"):
        boxes[:, 2:] += boxes[:, :2]
    return boxes


def _distinct(images: list[_Image], path: str) -> list[_Image]:
    """`images` without exact repeats. Two different ones may not share an id."""
    if len(set(map(attrgetter("id"), images))) == len(images):
        return images
    by_id: dict[Id, _Image] = {}
    for image in images:
        if (first := by_id.setdefault(image.id, image)) != image:
            raise InputError(
                f"two images, {first.file_name} and {image.file_name}, have the id {image.id}.",
                "Give each image its own id.",
                path=path,
            )
    return list(by_id.values())


def _positions(ids: Sequence[Id], references: Sequence[Id]) -> Ints:
    """The position in `ids` of each reference, or -1. Files write one id as both 7 and "7"."""
    if ids and set(map(type, chain(ids, references))) == {int}:
        with suppress(OverflowError):
            return _searched(np.array(ids, np.int64), np.array(references, np.int64))
    known = {key: position for position, key in enumerate(ids)}
    found = np.fromiter(map(known.get, references, repeat(-1)), np.intp, len(references))
    if len(missing := np.flatnonzero(found < 0).tolist()):
        spelled = {str(key): position for key, position in known.items()}
        found[missing] = [spelled.get(str(references[row]), -1) for row in missing]
    return found


def _searched(ids: Ints, references: Ints) -> Ints:
    """`_positions` for whole numbers, where a dict of many ids would miss the cache on each."""
    order = np.argsort(ids)
    distinct, inverse = np.unique(references, return_inverse=True)
    found = order[np.searchsorted(ids, distinct, sorter=order) % len(ids)]
    return np.where(ids[found] == distinct, found, -1)[inverse]


def _classes(
    categories: list[_Category], references: list[Id]
) -> tuple[list[str], Ints, dict[Id, int]]:
    """The classes' names, each reference's class, and each category's by its id.

    An id with no category is its own name.
    """
    names = [str(each.id if each.name in (None, "") else each.name).strip() for each in categories]
    label = _positions([each.id for each in categories], references)
    missing = np.flatnonzero(label < 0).tolist()
    more, positions = indexed([str(references[row]) for row in missing])
    label[missing] = positions + len(names)
    classes, merged_label = indexed([*names, *(UNNAMED if n == "None" else n for n in more)])
    declared = {each.id: int(merged_label[k]) for k, each in enumerate(categories)}
    return classes, merged_label[label], declared


FORMAT = Format((".json",), recognizes, read, per_image=False)
