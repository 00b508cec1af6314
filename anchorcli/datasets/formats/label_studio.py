"""Label Studio's JSON export: a list of tasks, whose regions are in percent of the image."""

import math
import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from anchorcli.base.errors import InputError
from anchorcli.base.files import is_image
from anchorcli.base.text import counted
from anchorcli.datasets.annotations import Annotations, enclosing, merged
from anchorcli.datasets.formats import Format, Request, named_image
from anchorcli.datasets.formats.shapes import DrawnShapes
from anchorcli.io.json_files import read_json

_OUTLINES = ("rectanglelabels", "rectangle", "polygonlabels", "polygon")
_OTHER_REGIONS = ("ellipse", "keypoint", "brush", "videorectangle")
_KEYS = re.compile(
    r'"(from_name|completed_by|total_annotations|original_width)"\s*:'
    # An image inside the first task may fill all that is seen of the file.
    r'|"data"\s*:\s*\{[^{}]*?"data:image\\?/[^"]*+$'
)


class _Value(Struct, gc=False):
    x: float = math.nan
    y: float = math.nan
    width: float = math.nan
    height: float = math.nan
    rotation: float | None = 0
    points: list[tuple[float, float]] | None = None
    rectanglelabels: list[str] | None = None
    polygonlabels: list[str] | None = None
    labels: list[str] | None = None


class _Result(Struct, gc=False):
    type: str = ""
    id: str | int | None = None
    to_name: str = ""
    item_index: int | None = None
    value: _Value | None = None
    original_height: float | None = None
    original_width: float | None = None


class _Annotation(Struct, gc=False):
    result: list[_Result] | None = None
    was_cancelled: bool | None = False
    ground_truth: bool | None = False
    updated_at: str | float | None = None
    created_at: str | float | None = None


class _Task(Struct, gc=False):
    id: int | str | None = None
    data: dict[str, Any] | None = None
    annotations: list[_Annotation] | None = None
    completions: list[_Annotation] | None = None  # The name before version 1.0.


def recognizes(head: str) -> bool:
    """Whether a file that starts with `head` is a Label Studio export."""
    return re.match(r"\s*\[\s*\{", head) is not None and _KEYS.search(head) is not None


def read(request: Request) -> Annotations:
    """The files. A rotated rectangle or a polygon gives the upright box around it."""
    return merged([_read_file(path, request) for path in request.reporting(request.files)])


def _read_file(path: str, request: Request) -> Annotations:
    drawn, outlines, repeated, unlabeled = DrawnShapes(), [], 0, 0
    for task in read_json(path, list[_Task]):
        done = [a for a in task.annotations or task.completions or () if not a.was_cancelled]
        unlabeled += not done
        repeated += len(done) > 1
        for (tag, item), results in (_by_image(_chosen(done)) if done else {}).items():
            sizes = ((r.original_height, r.original_width) for r in results if r.original_width)
            image = drawn.add_image(_image_name(task, tag, item), path, *next(sizes, (0, 0)))
            for name, value, result in _regions(results):
                outlines.append(value.points or _corners(value, result))
                drawn.add(image, name, bool(value.points))
            kinds = (r.type.removesuffix("labels") for r in results)
            drawn.others += [(image, kind) for kind in kinds if kind in _OTHER_REGIONS]
    if not drawn.names:
        cause = "none of its tasks has annotations. Predictions and JSON-MIN are not read."
        raise InputError(cause, "Export the labeled tasks from Label Studio as JSON.", path=path)
    found = drawn.annotations("label-studio", enclosing(outlines) / 100, request, normalized=True)
    if unlabeled:
        found = found.noting(f"left out {counted(unlabeled, 'task')} that nobody labeled.")
    if repeated:
        found = found.noting(
            f"kept one annotation, the ground truth or else the latest, for "
            f"{counted(repeated, 'task')} with several."
        )
    return found


def _chosen(annotations: list[_Annotation]) -> _Annotation:
    """The ground truth, or else the latest. Times in ISO's form sort as text."""

    def rank(each: _Annotation) -> tuple[bool, str]:
        return bool(each.ground_truth), str(each.updated_at or each.created_at or "")

    return sorted(annotations, key=rank)[-1]


def _by_image(annotation: _Annotation) -> dict[tuple[str, int], list[_Result]]:
    """A task's regions by image. It may show several, in tags of their own or as a tag's items."""
    images: dict[tuple[str, int], list[_Result]] = {}
    for result in annotation.result or ():
        if result.original_width or result.type.startswith(_OUTLINES + _OTHER_REGIONS):
            images.setdefault((result.to_name, result.item_index or 0), []).append(result)
    return images or {("", 0): []}


def _regions(results: list[_Result]) -> Iterator[tuple[str | None, _Value, _Result]]:
    """Each rectangle or polygon, after its class."""
    # With a separate <Labels> tag, the class is in a second result that has the region's id.
    named = {r.id: r.value.labels for r in results if r.value and r.value.labels}
    for result in results:
        if result.type in _OUTLINES and (value := result.value):
            names = value.rectanglelabels or value.polygonlabels or named.get(result.id)
            yield names[0] if names else None, value, result


def _corners(box: _Value, result: _Result) -> list[tuple[float, float]]:
    """A rectangle's corners in percent. It turns clockwise, in pixels, about the corner x, y."""
    if not box.rotation:
        return [(box.x, box.y), (box.x + box.width, box.y + box.height)]
    # Without the image's proportions the corners are unknown, and the box counts as degenerate.
    ratio = (result.original_width or math.nan) / (result.original_height or math.nan) or math.nan
    cos, sin = math.cos(angle := math.radians(box.rotation % 360)), math.sin(angle)
    return [
        (box.x + across * cos - down * sin / ratio, box.y + across * sin * ratio + down * cos)
        for across in (0, box.width)
        for down in (0, box.height)
    ]


def _image_name(task: _Task, tag: str, item: int) -> str:
    """The path in the task's URL, such as `/data/local-files/?d=cars/1.jpg` or `s3://b/1.jpg`."""
    data = task.data or {}
    values = [data[tag]] if tag in data else data.values()
    items = (url for v in values for url in (v[item : item + 1] if isinstance(v, list) else [v]))
    urls = (url for url in items if isinstance(url, str))
    paths = [
        url.rpartition("?d=")[2].partition("?")[0] for url in urls if not url.startswith("data:")
    ]
    return next(filter(is_image, paths), paths[0] if paths else str(task.id))


def _image_paths(name: str, source: str) -> list[str]:
    # An uploaded file gets eight hex digits before its name.
    original = re.sub(r"(?<=/)[0-9a-f]{8}-(?=[^/]*$)", "", name)
    return [path for each in (name, original) for path in named_image(each.lstrip("/"), source)]


FORMAT = Format((".json",), recognizes, read, per_image=False, image_paths=_image_paths)
