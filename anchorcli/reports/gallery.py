"""The worst cases of each reason, cut from their images."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from itertools import islice
from typing import NamedTuple

import numpy as np
from PIL import Image

from anchorcli.analysis.coverage import Coverage
from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.boxes import box_area, from_xyxy
from anchorcli.base.errors import InputError, option
from anchorcli.base.files import PathLike
from anchorcli.base.shapes import Shape
from anchorcli.base.text import counted, short_number
from anchorcli.datasets.image_files import image_finder
from anchorcli.datasets.image_headers import read_shape
from anchorcli.io.images import read_image
from anchorcli.matching import REASONS
from anchorcli.reports.coverage_screen import ranked_reasons
from anchorcli.reports.document import public_names
from anchorcli.reports.reasons import cause, main_classes

SIDE = 320
"""A cutout's side in pixels, at most."""

_WORST, _TYPICAL = 4, 2
_MINOR = 0.05
_LEAST_WINDOW = 48
_MOST_TRIES = 5_000
"""Images that are looked for. Many datasets come with only some of theirs."""
_THREADS = 4


class Case(NamedTuple):
    """One box. Rectangles are xywh, in a square window whose side is 100."""

    kind: str
    label: str
    image: str
    corners: str
    size: str
    ious: list[float]
    """With the best anchor, and then with the best fitted one."""
    photo: Image.Image
    rectangles: dict[str, list[float]]
    """Of the `photo`, the `box` and, where there is one, the `anchor` and the `fitted` anchor."""


class Group(NamedTuple):
    """The cases of one reason."""

    reason: str
    cause: str
    extent: str
    minor: bool
    """So few boxes have this reason that the page folds it away."""
    cases: list[Case]


class Gallery(NamedTuple):
    """The groups that have cases, and a sentence on what is left out, and why."""

    groups: list[Group]
    remark: str


def collect(result: Coverage, images: PathLike | None, fitted: Coverage | None = None) -> Gallery:
    """The gallery of `result`. `fitted` is the same dataset under other anchors, to show too."""
    dataset, where = result.dataset, f"Name their folder with {option('images')}."
    find = image_finder(dataset, images)
    if find is None:
        return Gallery([], f"There is no gallery, because the images were not found. {where}")
    faults: dict[str, str] = {}

    @cache
    def file_of(image: int) -> str | None:
        if (path := find(image)) is None:
            return None
        name, stated = public_names([dataset.names[image]])[0], Shape(*dataset.shapes[image])
        try:
            # Boxes would not lie on their objects in an image that was resized or turned.
            if (actual := read_shape(path)) == stated:
                return path
            faults["size"] = f"{name} is {Shape(*actual)}, but its boxes were drawn on {stated}"
        except InputError:
            faults["damage"] = f"{name} cannot be read"
        return None

    groups, views = [], [result, *([fitted] if fitted else [])]
    with ThreadPoolExecutor(_THREADS) as pool:
        for reason, count in ranked_reasons(result):
            rows = np.flatnonzero(result.boxes.reason_code == REASONS.index(reason))
            cases = pool.map(partial(_case, views), _chosen(result, rows, file_of))
            extent = f"{counted(count, 'box')}{main_classes(result, reason)}"
            minor = count < _MINOR * (result.evaluated - result.covered)
            cut = [*filter(None, cases)]
            groups.append(Group(reason, cause(result, reason), extent, minor, cut))
    shown = [group for group in groups if group.cases]
    if len(shown) == len(groups):
        return Gallery(shown, "")
    lacking = ", ".join(group.reason for group in groups if not group.cases)
    what = f"There are no examples of {lacking}" if shown else "There is no gallery"
    why = next(iter(faults.values()), "those boxes' images were not found, or cannot be read")
    return Gallery(shown, f"{what}, because {why}. {where}")


class _Choice(NamedTuple):
    kind: str
    row: int
    path: str


def _chosen(result: Coverage, rows: Ints, file_of: Callable[[int], str | None]) -> list[_Choice]:
    """The worst of `rows`, and then some from the middle, since the worst are often mislabeled."""
    dataset, taken = result.dataset, set()
    badness = result.boxes.best_iou[rows] if result.boxes.known else box_area(dataset.boxes[rows])
    ranked = rows[np.argsort(badness, kind="stable")]

    def available(kind: str, candidates: Ints) -> Iterator[_Choice]:
        _, firsts = np.unique(dataset.image[candidates], return_index=True)
        # Boxes of different images say more, so an image's other boxes come last.
        order = np.r_[np.sort(firsts)[:_MOST_TRIES], : min(len(candidates), 2 * _WORST)]
        for row in candidates[order].tolist():
            if row not in taken and (path := file_of(int(dataset.image[row]))):
                taken.add(row)
                yield _Choice(kind, row, path)

    chosen = list(islice(available("worst", ranked), _WORST))
    return chosen + list(islice(available("typical", ranked[len(ranked) // 2 :]), _TYPICAL))


def _case(views: Sequence[Coverage], choice: _Choice) -> Case | None:
    (kind, row, path), result = choice, views[0]
    dataset, box = result.dataset, result.dataset.boxes[row]
    matched = [view for view in views if view.boxes.known]
    shapes = {
        name: anchor
        for name, view in zip(("anchor", "fitted"), matched, strict=False)
        if (anchor := view.best_anchor_box(row)) is not None
    } | {"box": box}
    points = np.concatenate(list(shapes.values())).reshape(-1, 2)
    side = max(1.3 * np.ptp(points, axis=0).max(), _LEAST_WINDOW)
    corner = np.tile((points.min(0) + points.max(0) - side) / 2, 2)
    window, size = corner + np.array([0, 0, side, side]), dataset.shapes[dataset.image[row], ::-1]
    with suppress(InputError):
        photo, covered = _cut(path, window, size)
        width, height = (short_number(n, int(n < 10)) for n in box[2:] - box[:2])
        return Case(
            kind,
            label=dataset.classes[dataset.label[row]],
            image=public_names([dataset.names[dataset.image[row]]])[0],
            corners=", ".join(short_number(n, 1) for n in box),
            size=f"{width}\u00d7{height}",
            ious=[float(view.boxes.best_iou[row]) for view in matched],
            photo=photo,
            rectangles={
                name: from_xyxy((shape - corner) * 100 / side, "xywh").round(2).tolist()
                for name, shape in ({"photo": covered} | shapes).items()
            },
        )
    return None


def _cut(path: str, window: Floats, size: Ints) -> tuple[Image.Image, Floats]:
    """The pixels in an xyxy `window` of an image of `size` (width, height), and where they lie."""
    scale = min(SIDE / (window[2] - window[0]), 1)
    low = np.floor(window[:2]).clip(0, size - 1)
    covered = np.r_[low, np.ceil(window[2:]).clip(low + 1, size)]
    image = read_image(path, scale=scale)
    x1, y1, x2, y2 = covered * (image.size * 2) / np.tile(size, 2)
    width, height = np.ceil((covered[2:] - covered[:2]) * scale).astype(int).tolist()
    return image.resize((width, height), box=(x1, y1, x2, y2), reducing_gap=2), covered
