"""Create ML's JSON: a list of images, whose boxes are a center and a size."""

import re

import numpy as np
from msgspec import Struct

from anchorcli.base.arrays import Floats
from anchorcli.base.boxes import bounded, to_xyxy
from anchorcli.base.errors import InputError
from anchorcli.datasets.annotations import UNNAMED, Annotations, indexed, merged
from anchorcli.datasets.checks import are_many, with_units
from anchorcli.datasets.formats import Format, Request
from anchorcli.io.json_files import read_json

_FAR_OUT, _MOST_FAR_OUT = 0.1, 0.1
"""A box may pass the edge a little. But if this share of the boxes pass the top or the left by this
share of their size, then x and y are their corners, which Create ML can be told to expect."""
_KEYS = re.compile(
    r'"coordinates"\s*:\s*\{\s*"(?:x|y|width|height)"'
    r'|\A\s*\[\s*\{\s*"image(?:filename)?"\s*:[^{[]*+\[\s*\]'  # An image without objects.
)


class _Coordinates(Struct, gc=False):
    x: float
    y: float
    width: float
    height: float


class _Object(Struct, gc=False):
    coordinates: _Coordinates
    label: str | int = ""


class _Image(Struct, gc=False):
    # Apple documents `imagefilename` and `annotation`. Most tools write the others.
    image: str | None = None
    imagefilename: str | None = None
    path: str | None = None
    annotations: list[_Object] | None = None
    annotation: list[_Object] | None = None


def recognizes(head: str) -> bool:
    """Whether a file that starts with `head` holds Create ML's annotations."""
    is_list = head.lstrip().startswith("[")
    return is_list and '"annotation' in head and _KEYS.search(head) is not None


def read(request: Request) -> Annotations:
    """The files as one dataset. labelImg writes one for each image."""
    found = merged([_read_file(path) for path in request.reporting(request.files)])
    _check_centers(found.boxes, request.path)
    return found


def _read_file(path: str) -> Annotations:
    images = read_json(path, list[_Image])
    written = [each.image or each.imagefilename or each.path or "" for each in images]
    if "" in written:
        cause = f"its item {written.index('') + 1} names no image."
        raise InputError(cause, "Give each item an imagefilename.", path=path)
    names, owner = indexed(written)
    groups = [each.annotations or each.annotation or [] for each in images]
    objects = [each for group in groups for each in group]
    places = (each.coordinates for each in objects)
    values = np.array([(at.x, at.y, at.width, at.height) for at in places]).reshape(-1, 4)
    classes, label = indexed([str(each.label).strip() or UNNAMED for each in objects])
    boxes, image = to_xyxy(bounded(values), "cxcywh"), np.repeat(owner, list(map(len, groups)))
    shapes, sources = np.zeros((len(names), 2), np.intp), [path] * len(names)
    return with_units(
        Annotations("createml", names, shapes, boxes, image, label, classes, sources=sources)
    )


def _check_centers(boxes: Floats, path: str) -> None:
    sides = boxes[:, 2:] - boxes[:, :2]
    far_out = int((boxes[:, :2] < -_FAR_OUT * sides).any(1).sum())
    if are_many(far_out, _MOST_FAR_OUT, boxes):
        raise InputError(
            f"{far_out:,} of its {len(boxes):,} boxes pass the image's top or left edge, so x and "
            "y seem to be a corner.",
            "Write each box's center, which is Create ML's default.",
            path=path,
        )


FORMAT = Format((".json",), recognizes, read, per_image=False)
