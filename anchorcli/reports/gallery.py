"""The worst cases of each reason, cut from their images."""

from collections import ChainMap, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import chain, islice
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from anchorcli.analysis.coverage import Coverage
from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.boxes import box_area, from_xyxy
from anchorcli.base.errors import InputError, option
from anchorcli.base.files import PathLike
from anchorcli.base.public_names import file_name
from anchorcli.base.shapes import Shape
from anchorcli.base.text import counted, short_number
from anchorcli.datasets.image_files import image_finder
from anchorcli.datasets.image_headers import read_shape
from anchorcli.drawing.framing import close_up
from anchorcli.drawing.style import size_text
from anchorcli.io.images import read_image
from anchorcli.matching import REASONS
from anchorcli.matching.words import cause, iou_text
from anchorcli.reports.narration import main_classes, ranked_reasons

_SIDE = 320
"""A cutout's side in pixels, at most: twice its size on the page, for dense screens."""

_WORST, _TYPICAL = 4, 2
"""A reason's cases, which fill one row of the page."""
_MOST_TRIES = 5_000
"""Images that are looked for. Many datasets come with only some of theirs."""
_THREADS, _PIXELS_AT_ONCE = 4, 100_000_000
"""Images are decoded side by side, as long as together they take under about 400 MB."""


class Case(NamedTuple):
    """One box. Rectangles are xywh, in a square window whose side is 100."""

    kind: str
    label: str
    image: str
    corners: str
    size: str
    ious: list[str]
    """With the best anchor, and then with the best fitted one."""
    photo: Image.Image
    rectangles: dict[str, list[float]]
    """Of the `photo`, the `box` and, where there is one, the `anchor` and the `fitted` anchor."""


class ReasonCases(NamedTuple):
    """The cases of one reason."""

    reason: str
    cause: str
    extent: str
    cases: list[Case]


class Gallery(NamedTuple):
    """The groups that have cases, and a sentence on what is left out, and why."""

    groups: list[ReasonCases]
    remark: str


def collect(result: Coverage, images: PathLike | None, fitted: Coverage | None = None) -> Gallery:
    """The gallery of `result`. `fitted` is the same dataset under other anchors, to show too."""
    dataset, where = result.dataset, f"{option('images')} gives the report their folder."
    find = image_finder(dataset, images)
    if find is None:
        return Gallery([], f"There is no gallery, because the images were not found. {where}")
    faults: dict[str, str] = {}

    @cache
    def file_of(image: int) -> str | None:
        if (path := find(image)) is None:
            return None
        name, stated = file_name(path), Shape(*dataset.shapes[image])
        try:
            # Boxes would not lie on their objects in an image that was resized or turned.
            if (actual := read_shape(path)) == stated:
                return path
            faults["size"] = f"{name} is {Shape(*actual)}, but its boxes were drawn on {stated}"
        except InputError:
            faults["damage"] = f"{name} cannot be read"
        return None

    counts = dict(ranked_reasons(result))
    chosen = {reason: _chosen(result, reason, file_of) for reason in counts}
    cases = _cases([result, *([fitted] if fitted else [])], chain(*chosen.values()))
    groups = [
        ReasonCases(
            reason,
            cause(result.detector, reason),
            extent=f"{counted(count, 'box')}{main_classes(result, reason)}",
            cases=[cases[choice] for choice in chosen[reason] if choice in cases],
        )
        for reason, count in counts.items()
    ]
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


def _chosen(result: Coverage, reason: str, file_of: Callable[[int], str | None]) -> list[_Choice]:
    """A reason's worst boxes, then some from the middle, since the worst are often mislabeled."""
    dataset, taken = result.dataset, set()
    rows = np.flatnonzero(result.boxes.reason_code == REASONS.index(reason))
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


def _cases(views: Sequence[Coverage], choices: Iterable[_Choice]) -> dict[_Choice, Case]:
    """The case of each choice whose image can be read. An image is decoded once."""
    dataset, by_path = views[0].dataset, defaultdict(list)
    for choice in choices:
        by_path[choice.path].append(choice)

    def from_image(path: str, own: list[_Choice]) -> dict[_Choice, Case]:
        frames = {choice: _Frame.of(views, choice.row) for choice in own}
        try:
            image = read_image(path, scale=max(frame.scale for frame in frames.values()))
        except InputError:
            return {}
        return {choice: _case(views, choice, frame, image) for choice, frame in frames.items()}

    threads = int(np.clip(_PIXELS_AT_ONCE // dataset.shapes.prod(1).max(), 1, _THREADS))
    with ThreadPoolExecutor(threads) as pool:
        return dict(ChainMap(*pool.map(from_image, by_path, by_path.values())))


class _Frame(NamedTuple):
    """A box and its best anchors, and a square window around them: all xyxy in image pixels."""

    shapes: dict[str, Floats]
    window: Floats

    @classmethod
    def of(cls, views: Sequence[Coverage], row: int) -> Self:
        shapes = {
            name: anchor
            for name, view in zip(("anchor", "fitted"), views, strict=False)
            if view.boxes.known and (anchor := view.best_anchor_box(row)) is not None
        }
        box = views[0].dataset.boxes[row]
        return cls(shapes | {"box": box}, close_up(box, *shapes.values()))

    @property
    def scale(self) -> float:
        return min(_SIDE / float(self.window[2] - self.window[0]), 1)

    def placed(self, box: Floats) -> list[float]:
        """An xyxy `box` as xywh in hundredths of the window."""
        inside = (box - np.tile(self.window[:2], 2)) * 100 / (self.window[2] - self.window[0])
        return [round(float(number), 2) for number in from_xyxy(inside, "xywh")]


def _case(views: Sequence[Coverage], choice: _Choice, frame: _Frame, image: Image.Image) -> Case:
    dataset, row, box = views[0].dataset, choice.row, frame.shapes["box"]
    size = dataset.shapes[dataset.image[row], ::-1]
    low = np.floor(frame.window[:2]).clip(0, size - 1)
    visible = np.r_[low, np.ceil(frame.window[2:]).clip(low + 1, size)]
    x1, y1, x2, y2 = visible * (image.size * 2) / np.tile(size, 2)
    across, down = np.ceil((visible[2:] - visible[:2]) * frame.scale).astype(int).tolist()
    return Case(
        choice.kind,
        label=dataset.classes[dataset.label[row]],
        image=file_name(choice.path),
        corners=", ".join(short_number(n, 1) for n in box),
        size=size_text(box),
        ious=[iou_text(view.boxes.best_iou[row]) for view in views if view.boxes.known],
        photo=image.resize((across, down), box=(x1, y1, x2, y2), reducing_gap=2),
        rectangles={k: frame.placed(v) for k, v in ({"photo": visible} | frame.shapes).items()},
    )
