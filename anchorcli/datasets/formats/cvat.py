"""CVAT's XML: `image` elements with their shapes, or for video `track`s with a shape per frame."""

import re
from collections import Counter
from collections.abc import Collection
from xml.parsers import expat

import numpy as np

from anchorcli.base.arrays import Floats
from anchorcli.base.errors import InputError
from anchorcli.base.files import read_bytes
from anchorcli.datasets.annotations import (
    UNNAMED,
    Annotations,
    enclosing,
    indexed,
    left_out,
    merged,
    stated_shapes,
)
from anchorcli.datasets.files import head_of
from anchorcli.datasets.formats import Format, Request
from anchorcli.datasets.splits import multi_image_files, pick_splits
from anchorcli.io.xml_files import invalid_xml, xml_text

_SHAPES = frozenset(
    ("box", "polygon", "polyline", "points", "ellipse", "mask", "cuboid", "skeleton")
)
_VIDEO_SIZE = re.compile(r"<original_size>\s*<width>(\d+)</width>\s*<height>(\d+)<")


def recognizes(head: str) -> bool:
    """Whether a file that starts with `head` is a CVAT export."""
    start = r"<annotations\b[^<>]*+>\s*<(version|meta|image|track)\b"
    return head.lstrip()[:1] == "<" and re.search(start, head) is not None


def read(request: Request) -> Annotations:
    """The split's files or, in the export of a project, its subset."""
    projects = all("<project>" in head_of(path) for path in request.files)
    files, splits = (
        (request.files, request.splits) if projects else (multi_image_files(request), ())
    )
    return merged([_read_file(path, splits) for path in request.reporting(files)])


def _read_file(path: str, splits: tuple[str, ...]) -> Annotations:
    text = xml_text(read_bytes(path), path)
    subsets = pick_splits(splits, re.findall(r' subset="([^"]*)"', text), path) if splits else None
    # A file with boxes is labeled for detection, and its outlines are for another task.
    reader = _Reader(
        ("box",) if "<box " in text else ("polygon", "mask"), subsets, _video_sizes(text)
    )
    parser = expat.ParserCreate()
    parser.StartElementHandler = reader.start
    try:
        parser.Parse(text.lstrip(), True)
    except expat.ExpatError as error:
        raise invalid_xml(error.code, error.lineno, text, path) from None
    except (KeyError, ValueError) as error:
        fault = f"lacks {error}" if isinstance(error, KeyError) else "has a wrong number"
        remedy, line = "Correct it, or remove it.", parser.CurrentLineNumber
        raise InputError(f"an element {fault}.", remedy, path=path, line=line) from None
    classes, label = indexed(reader.labels)
    sources = [path] * len(reader.names)
    shapes = stated_shapes(np.array(reader.sides, float).reshape(-1, 2), sources)
    columns = reader.boxes(), np.array(reader.image, np.intp), label
    found = Annotations("cvat", reader.names, shapes, *columns, classes, sources=sources)
    hidden = np.zeros(len(label), bool)
    hidden[reader.hidden] = True
    return found.skip(outside=hidden).noting(*left_out(reader.others))


def _video_sizes(text: str) -> dict[str | None, tuple[float, float]]:
    """The height and width of each task's frames by its id, and under None those of the first."""
    sizes: dict[str | None, tuple[float, float]] = {}
    for part in text[: text.find("</meta>") + 1].split("<task>"):
        if size := _VIDEO_SIZE.search(part):
            task = re.match(r"\s*<id>(\d+)<", part)
            sizes[task[1] if task else None] = float(size[2]), float(size[1])
            sizes.setdefault(None, (float(size[2]), float(size[1])))
    return sizes


class _Reader:
    """Collects the shapes of some `kinds` as the parser meets them. No tree is built, for speed."""

    def __init__(
        self,
        kinds: Collection[str],
        subsets: Collection[str] | None,
        video_sizes: dict[str | None, tuple[float, float]],
    ) -> None:
        self.kinds, self.subsets, self.video_sizes = kinds, subsets, video_sizes
        self.names: list[str] = []
        self.sides: list[tuple[float, float]] = []
        self.image: list[int] = []
        self.labels: list[str] = []
        self.hidden: list[int] = []
        """The rows that end a track: `outside="1"`."""
        self.others: Counter[str] = Counter()
        self._corners: list[float] = []
        self._angles: dict[int, float] = {}
        self._outlines: list[list[tuple[float, float]]] = []
        self._frames: dict[str, int] = {}
        self._track: dict[str, str] | None = None
        self._wanted = False

    def start(self, tag: str, keys: dict[str, str]) -> None:
        """Take in an element's opening tag."""
        if tag in self.kinds and self._wanted:
            if tag == "polygon":
                pairs = (point.split(",") for point in keys["points"].split(";"))
                self._outlines.append([(float(x), float(y)) for x, y in pairs])
            elif tag == "mask":
                x, y, w, h = (float(keys[key]) for key in ("left", "top", "width", "height"))
                self._outlines.append([(x, y), (x + w, y + h)])
            else:
                self._corners += (
                    float(keys["xtl"]),
                    float(keys["ytl"]),
                    float(keys["xbr"]),
                    float(keys["ybr"]),
                )
                if "rotation" in keys:
                    self._angles[len(self.image)] = float(keys["rotation"])
            self.image.append(
                self._frame(self._track, keys) if self._track else len(self.names) - 1
            )
            self.labels.append((self._track or keys).get("label") or UNNAMED)
        elif tag in ("image", "track"):
            self._wanted = self.subsets is None or keys.get("subset") in self.subsets
            self._track = {"label": "", **keys} if tag == "track" else None
            if tag == "image" and self._wanted:
                self.names.append(
                    f"{keys['subset']}/{keys['name']}" if "subset" in keys else keys["name"]
                )
                self.sides.append((float(keys.get("height") or 0), float(keys.get("width") or 0)))
        elif tag in _SHAPES and self._wanted:
            self.others[tag] += 1

    def _frame(self, track: dict[str, str], keys: dict[str, str]) -> int:
        """The image of a shape in a track, which is added if it is new."""
        if keys.get("outside") == "1":
            self.hidden.append(len(self.image))
        task, name = track.get("task_id"), f"frame_{int(keys['frame']):06d}.png"
        name = f"task_{task}/{name}" if task else name
        if name not in self._frames:
            self._frames[name] = len(self.names)
            self.names.append(name)
            self.sides.append(self.video_sizes.get(task, (0, 0)))
        return self._frames[name]

    def boxes(self) -> Floats:
        """(M, 4) xyxy. A box that is rotated about its center gives the upright box around it."""
        if self._outlines:
            return enclosing(self._outlines)
        boxes, rows = np.array(self._corners).reshape(-1, 4), list(self._angles)
        with np.errstate(all="ignore"):  # Boxes that are not finite count as degenerate.
            angle = np.radians(list(self._angles.values()))[:, None]
            center, half = (
                (boxes[rows, 2:] + boxes[rows, :2]) / 2,
                (boxes[rows, 2:] - boxes[rows, :2]) / 2,
            )
            half = half * np.abs(np.cos(angle)) + half[:, ::-1] * np.abs(np.sin(angle))
            boxes[rows] = np.hstack([center - half, center + half])
        return boxes


FORMAT = Format((".xml",), recognizes, read, per_image=False)
