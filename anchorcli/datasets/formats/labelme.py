"""LabelMe: one JSON file per image, with a list of `shapes`."""

import re

import numpy as np
from msgspec import Struct

from anchorcli.datasets.annotations import Annotations, enclosing
from anchorcli.datasets.files import split_path
from anchorcli.datasets.formats import Format, Request, label_file_or_named_image
from anchorcli.datasets.formats.label_files import label_contents
from anchorcli.datasets.formats.shapes import DrawnShapes
from anchorcli.io.json_files import parse_json

# Old files have only polygons and no type. X-AnyLabeling calls an oriented box `rotation`.
_OUTLINES = frozenset(("rectangle", "polygon", "rotation", "oriented_rectangle"))
_MAX_BYTES = 1 << 30  # A file may hold its whole image.
_KEYS = re.compile(r'"(?:shapes"\s*:\s*\[|image(?:Data|Path)"\s*:)')


class _Shape(Struct, gc=False):
    points: list[tuple[float, float]]
    label: str | int | None = None
    shape_type: str | None = None
    group_id: int | str | None = None


class _File(Struct, rename="camel", gc=False):
    shapes: list[_Shape]
    image_path: str | None = None
    image_height: float | None = None
    image_width: float | None = None


def recognizes(head: str) -> bool:
    """Whether a file that starts with `head` is a LabelMe annotation."""
    key = _KEYS.search(head) if head.lstrip()[:1] == "{" else None
    # COCO files that were converted from LabelMe may keep its keys inside their records.
    return key is not None and not re.search(r'"(images|annotations)"', head[: key.start()])


def read(request: Request) -> Annotations:
    """The files. A polygon gives the box around it, and `__ignore__` is ignored."""
    drawn, outlines, pieces = DrawnShapes(), [], 0
    for path, data in label_contents(request, recognizes, _MAX_BYTES):
        file = parse_json(data, _File, path)
        name = split_path(file.image_path or path)[1]
        image = drawn.add_image(name, path, file.image_height, file.image_width)
        # Polygons of one label and group are pieces of one object, as in LabelMe's COCO export.
        groups: dict[tuple[object, object], list[tuple[float, float]]] = {}
        for shape in file.shapes:
            kind = (shape.shape_type or "polygon").strip().lower()
            if kind not in _OUTLINES:
                drawn.others.append((image, kind))
                continue
            if shape.group_id is not None and kind == "polygon":
                whole = groups.setdefault((shape.label, shape.group_id), shape.points)
                if whole is not shape.points:
                    whole += shape.points
                    pieces += 1
                    continue
            outlines.append(shape.points)
            drawn.add(image, None if shape.label is None else str(shape.label), kind == "polygon")
    skipped = {"merged": pieces} if pieces else {}
    found = drawn.annotations("labelme", enclosing(outlines), request, skipped=skipped)
    ignored = np.array([name == "__ignore__" for name in found.classes], bool)
    return found.skip(ignored=ignored[found.label])


FORMAT = Format((".json",), recognizes, read, per_image=True, image_paths=label_file_or_named_image)
