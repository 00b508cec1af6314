"""Which of a dataset's objects get an anchor that passes the detector's test, and why not."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np

from anchorcli.base.arguments import checked
from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.boxes import box_area
from anchorcli.base.errors import InputError
from anchorcli.base.results import Progress, Result, unreported
from anchorcli.base.shapes import Shape, ShapeLike
from anchorcli.base.text import counted
from anchorcli.datasets.dataset import Dataset
from anchorcli.detector.lattice import Lattice
from anchorcli.detector.model import Detector
from anchorcli.matching import REASONS, STATUSES, DatasetMatch, Inputs, match_inputs, rule_of
from anchorcli.training.crop import crop_dataset, with_crops

SIZE_EDGES = (8, 16, 32, 64, 128, 256)
"""Where `by_size` divides the square root of a box's area, in the image's own pixels."""

_SIZE_NAMES = (
    f"under {SIZE_EDGES[0]}",
    *(f"{low}-{high}" for low, high in pairwise(SIZE_EDGES)),
    f"{SIZE_EDGES[-1]}+",
)


@dataclass(frozen=True, eq=False)
class Counts(Result):
    """What became of some boxes."""

    evaluated: int
    covered: int
    forced: int
    unmatched: int
    positives: int
    mean_best_iou: float
    reasons: dict[str, int]
    """How many of the boxes that are not covered have each reason."""

    @property
    def share(self) -> float:
        """The share of the boxes that are covered."""
        return self.covered / self.evaluated

    def summary(self) -> str:
        return f"{self.covered:,} of {counted(self.evaluated, 'box')} covered"


@dataclass(frozen=True)
class LevelUse:
    """A level's positives, and the number of boxes that have one there."""

    level: int
    stride: int
    positives: int
    boxes: int


@dataclass(frozen=True)
class UnusedAnchor:
    """A base anchor that is never positive, with its pixels at the given or the default shape."""

    level: int
    base: int
    width: float
    height: float


@dataclass(frozen=True, eq=False)
class Coverage(Counts):
    """A detector's matcher on a whole dataset. Groups without boxes are left out.

    Where `boxes.known` is false there is no matcher to run: `positives` then counts the cell
    centers inside the boxes, and `covered` the boxes that hold one.
    """

    by_class: dict[str, Counts]
    by_size: dict[str, Counts]
    by_reason: dict[str, Counts]
    by_level: tuple[LevelUse, ...]
    unused: tuple[UnusedAnchor, ...]
    boxes: DatasetMatch
    """Each box's own outcome, in the order of `dataset.boxes`."""
    detector: Detector
    shape: Shape | None
    dataset: Dataset
    """What was matched: the crops, if it was augmented."""
    inputs: Inputs
    """The same boxes after the detector's resize."""
    plain: "Coverage | None"
    """With augmentation, the coverage without it. Both group a box by its size before the crop."""

    @property
    def lattice(self) -> Lattice:
        """The detector at the given shape, or at its default one."""
        return self.detector.lattice(self.shape, skip_empty=True)

    @property
    def notes(self) -> tuple[str, ...]:
        """What the figures alone do not say."""
        return tuple(rule_of(self.detector).notes(self.boxes))

    @property
    def anchors_per_image(self) -> float:
        """The mean number of anchors, over the images that have boxes."""
        return self.boxes.anchors / len(self.inputs.shapes)

    def median_size(self, reason: str) -> float:
        """The median square root of the area, in input pixels, of the boxes missed for `reason`."""
        boxes = self.inputs.boxes[self.boxes.reason_code == REASONS.index(reason)]
        return float(np.median(np.sqrt(box_area(boxes))))


@checked
def coverage(
    detector: Detector,
    dataset: Dataset,
    shape: ShapeLike | None = None,
    *,
    augment: Literal["ssd"] | None = None,
    seed: int = 0,
    progress: Progress = unreported,
) -> Coverage:
    """Match every image of `dataset` after the detector's resize, on its real grid.

    `shape` fixes the input size. `augment="ssd"` first replaces each image by one of SSD's crops.
    """
    if not len(dataset.boxes):
        raise InputError(
            "the dataset has no boxes to match.", "`anchorcli stats` shows what was read."
        )
    fixed = detector.stated_shape(shape)
    sizes = size_groups(dataset)[1]
    plain = _measure(detector.sized(), dataset, fixed, sizes, progress)
    if augment is None:
        return plain
    crops = crop_dataset(dataset, seed=seed)
    if not len(crops.boxes):
        raise InputError(
            "no crop holds the center of a box.", "Check that the boxes lie within their images."
        )
    cropped = with_crops(dataset, crops)
    return _measure(detector, cropped, fixed, sizes[crops.objects], progress, plain)


def size_groups(dataset: Dataset) -> tuple[Sequence[str], Ints]:
    """The names of the size ranges, and each box's range."""
    return _SIZE_NAMES, np.digitize(np.sqrt(box_area(dataset.boxes)), SIZE_EDGES)


def class_groups(dataset: Dataset) -> tuple[Sequence[str], Ints]:
    """The classes' names, and each box's class. Two classes of one name count as one."""
    classes, label = np.unique(np.array(dataset.classes, object), return_inverse=True)
    return classes.tolist(), label[dataset.label]


def _measure(
    detector: Detector,
    dataset: Dataset,
    shape: Shape | None,
    sizes: Ints,
    progress: Progress,
    plain: Coverage | None = None,
) -> Coverage:
    inputs = Inputs.of_dataset(detector, dataset, shape)
    tally = match_inputs(detector, inputs, progress)
    levels = detector.lattice(shape, skip_empty=True).levels
    used = np.split(tally.base_positives, np.cumsum([level.per_cell for level in levels])[:-1])
    classes, label = class_groups(dataset)
    by_reason = _grouped(tally, tally.reason_code + 1, ("", *REASONS))
    by_reason.pop("", None)
    return Coverage(
        **vars(_grouped(tally, np.zeros_like(sizes), ["all"])["all"]),
        by_class=_grouped(tally, label, classes),
        by_size=_grouped(tally, sizes, _SIZE_NAMES),
        by_reason=by_reason,
        by_level=tuple(
            LevelUse(level.number, level.stride, int(positives.sum()), int(boxes))
            for level, positives, boxes in zip(levels, used, tally.level_boxes, strict=True)
        ),
        unused=tuple(
            UnusedAnchor(level.number, base, *level.wh[base])
            for level, positives in zip(levels, used, strict=True)
            for base in np.flatnonzero(positives == 0).tolist()
            if tally.known
        ),
        boxes=tally,
        detector=detector,
        shape=shape,
        dataset=dataset,
        inputs=inputs,
        plain=plain,
    )


def _grouped(tally: DatasetMatch, group: Ints, names: Sequence[str]) -> dict[str, Counts]:
    """The counts of each group that has boxes. `group`, (M,), indexes `names`."""
    group = group.astype(np.intp)

    def table(codes: Ints, kinds: int) -> list[list[int]]:
        counts = np.bincount(group * kinds + codes, minlength=len(names) * kinds)
        rows: list[list[int]] = counts.reshape(-1, kinds).tolist()
        return rows

    def total(values: Ints | Floats) -> list[float]:
        sums: list[float] = np.bincount(group, values, len(names)).tolist()
        return sums

    return {
        name: Counts(
            evaluated=sum(statuses),
            **dict(zip(STATUSES, statuses, strict=True)),
            positives=int(positives),
            mean_best_iou=iou / sum(statuses),
            reasons=dict(zip(REASONS, reasons[1:], strict=True)),
        )
        for name, statuses, reasons, positives, iou in zip(
            names,
            table(tally.status_code, len(STATUSES)),
            table(tally.reason_code + 1, len(REASONS) + 1),
            total(tally.positives),
            total(tally.best_iou),
            strict=True,
        )
        if sum(statuses)
    }
