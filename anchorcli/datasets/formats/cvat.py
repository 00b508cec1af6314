"""CVAT's XML: `image` elements with their shapes, or for video `track`s with a shape per frame."""

from collections.abc import Collection
from operator import itemgetter
from xml.etree.ElementTree import Element

import numpy as np

from anchorcli.base.arrays import Floats
from anchorcli.base.errors import InputError
from anchorcli.base.files import read_bytes
from anchorcli.datasets.annotations import Annotations, merged
from anchorcli.datasets.files import head_of
from anchorcli.datasets.formats import Format, OwnSplits, Request
from anchorcli.datasets.formats.shapes import DrawnShapes
from anchorcli.io.text import to_floats
from anchorcli.io.xml_files import XmlFile, opening_tags

_READ = frozenset(("box", "polygon", "mask"))
_OTHER_SHAPES = frozenset(("polyline", "points", "ellipse", "cuboid", "skeleton"))
_CORNERS = itemgetter("xtl", "ytl", "xbr", "ybr")
_MASK = itemgetter("left", "top", "width", "height")


def recognizes(head: str) -> bool:
    """Whether a file that starts with `head` is a CVAT export."""
    root, first = opening_tags(head, 2)
    return root == "annotations" and first in ("version", "meta", "image", "track")


def read(request: Request, subsets: Collection[str] | None = None) -> Annotations:
    """The files as one dataset. A polygon or a mask gives the box around it."""
    return merged([_read_file(path, subsets, request) for path in request.reporting(request.files)])


def own_splits(request: Request) -> OwnSplits | None:
    """The subsets, if the files are the exports of projects."""
    # A project is the first thing in `meta`, which comes after `version`.
    if not all("project" in opening_tags(head_of(path), 4) for path in request.files):
        return None
    items = (item for path in request.files for item in XmlFile(read_bytes(path), path).children())
    subsets = filter(None, (item.get("subset") for item in items))
    return OwnSplits(request.path, subsets, lambda chosen: read(request, chosen))


def _read_file(path: str, subsets: Collection[str] | None, request: Request) -> Annotations:
    reader = _Reader(XmlFile(read_bytes(path), path))
    for item in reader.file.children():
        if item.tag == "meta":
            reader.add_video_sizes(item)
        elif item.tag in ("image", "track") and (subsets is None or item.get("subset") in subsets):
            reader.add(item)
    skipped = {"outside": reader.hidden} if reader.hidden else {}
    return reader.drawn.annotations("cvat", reader.boxes(), request, skipped=skipped)


class _Reader:
    """Collects a file's images and shapes."""

    def __init__(self, file: XmlFile) -> None:
        self.file, self.drawn = file, DrawnShapes()
        self.hidden = 0
        """How many shapes only end a track: `outside="1"`."""
        self._corners: list[float] = []
        self._angles: dict[int, float] = {}
        self._frames: dict[str, int] = {}
        self._video_sizes: dict[str | None, Floats] = {}

    def add_video_sizes(self, meta: Element) -> None:
        """Keep the size of each task's frames by its id, and under None that of the first."""
        for task in (meta, *meta.iter("task")):
            if (size := task.find(".//original_size")) is not None:
                sides = to_floats([size.findtext("height", ""), size.findtext("width", "")])
                self._video_sizes.setdefault(task.findtext("id", "").strip() or None, sides)

    def add(self, item: Element) -> None:
        """Take in an image or a track, with its shapes."""
        element, is_track = item, item.tag == "track"
        try:
            image = 0 if is_track else self._add_image(item.attrib)
            for element in item:
                tag, keys = element.tag, element.attrib
                if tag in _OTHER_SHAPES:
                    image = self._frames.get(_frame_name(item, keys), -1) if is_track else image
                    self.drawn.others.append((image, tag))
                elif tag in _READ:
                    image = self._add_frame(item, keys) if is_track else image
                    if is_track and keys.get("outside") == "1":
                        self.hidden += 1
                        continue
                    self._add_box(tag, keys)
                    label = (item.attrib if is_track else keys).get("label")
                    self.drawn.add(image, label, tag != "box")
        except (KeyError, ValueError) as error:
            fault = f"lacks {error}" if isinstance(error, KeyError) else "has a wrong number"
            path, line = self.file.path, self.file.line_of(element.tag, element.attrib)
            raise InputError(
                f"an element {fault}.", "Correct it, or remove it.", path=path, line=line
            ) from None

    def _add_image(self, keys: dict[str, str]) -> int:
        name = f"{keys['subset']}/{keys['name']}" if "subset" in keys else keys["name"]
        sides = to_floats([keys.get("height", ""), keys.get("width", "")])
        return self.drawn.add_image(name, self.file.path, *sides)

    def _add_frame(self, track: Element, keys: dict[str, str]) -> int:
        """The image of a shape in a track, which is added if it is new."""
        if (name := _frame_name(track, keys)) not in self._frames:
            sides = self._video_sizes.get(track.get("task_id"), (0, 0))
            self._frames[name] = self.drawn.add_image(name, self.file.path, *sides)
        return self._frames[name]

    def _add_box(self, tag: str, keys: dict[str, str]) -> None:
        if tag == "box":
            if "rotation" in keys:
                self._angles[len(self._corners) // 4] = float(keys["rotation"])
            self._corners += map(float, _CORNERS(keys))
        elif tag == "mask":
            x, y, width, height = map(float, _MASK(keys))
            self._corners += x, y, x + width, y + height
        else:
            points = (map(float, point.split(",")) for point in keys["points"].split(";"))
            xs, ys = zip(*points, strict=True)
            self._corners += min(xs), min(ys), max(xs), max(ys)

    def boxes(self) -> Floats:
        """(M, 4) xyxy. A box that is rotated about its center gives the upright box around it."""
        boxes, rows = np.array(self._corners).reshape(-1, 4), list(self._angles)
        with np.errstate(all="ignore"):  # Boxes that are not finite count as degenerate.
            angle = np.radians(list(self._angles.values()))[:, None]
            low, high = boxes[rows, :2], boxes[rows, 2:]
            center, half = (high + low) / 2, (high - low) / 2
            half = half * np.abs(np.cos(angle)) + half[:, ::-1] * np.abs(np.sin(angle))
            boxes[rows] = np.hstack([center - half, center + half])
        return boxes


def _frame_name(track: Element, keys: dict[str, str]) -> str:
    task, name = track.get("task_id"), f"frame_{int(keys['frame']):06d}.png"
    return f"task_{task}/{name}" if task else name


FORMAT = Format((".xml",), recognizes, read, per_image=False, own_splits=own_splits)
