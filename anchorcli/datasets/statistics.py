"""What a dataset holds, before any detector looks at it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from anchorcli.base.arguments import checked
from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.results import Result
from anchorcli.base.text import counted, printable
from anchorcli.datasets.dataset import Dataset

CAUSES = ("crowd", "ignored", "degenerate", "outside", "orphan")
QUANTILES = {"min": 0, "p5": 0.05, "p25": 0.25, "median": 0.5, "p75": 0.75, "p95": 0.95, "max": 1}
_ROUNDING_IN_FRACTIONS, _ROUNDING_IN_PIXELS = 1e-4, 0.05
"""Fractions are often written with four decimals, which is 0.05 px in an image of 1,000."""
_MAX_RATIO = 1e12
"""A very thin box would overflow to infinity, which JSON cannot hold."""

Quantiles: TypeAlias = Mapping[str, float | None]
"""A value for each of `QUANTILES`, which is None where there is nothing to measure."""


@dataclass(frozen=True)
class ClassStats:
    """The kept boxes of one class."""

    name: str
    boxes: int
    median_size: float | None
    median_ratio: float | None


@dataclass(frozen=True)
class Stats(Result):
    """A dataset's counts, and the spread of its kept boxes."""

    format: str
    images: int
    boxes: int
    """All boxes, including the skipped ones."""
    kept: int
    skipped: Mapping[str, int]
    empty_images: int
    unsized_images: int
    over_edge: int
    """Kept boxes that pass their image's edge."""
    classes: tuple[ClassStats, ...]
    """The classes that have a kept box, the most common first."""
    unit: Literal["pixels", "fractions"]
    """The unit of `width`, `height` and `size`: fractions only if no image's size is known."""
    measured: int
    """How many boxes could be measured in that unit."""
    width: Quantiles
    height: Quantiles
    size: Quantiles
    """The square root of the area."""
    ratio: Quantiles
    """Width over height. It cannot be computed from fractions."""
    boxes_per_image: Quantiles
    image_width: Quantiles
    image_height: Quantiles
    notes: tuple[str, ...]

    def summary(self) -> str:
        """The format and the counts."""
        skipped = f" ({self.boxes - self.kept:,} skipped)" if self.kept < self.boxes else ""
        boxes, classes = counted(self.boxes, "box") + skipped, counted(len(self.classes), "class")
        return f"{self.format}: {counted(self.images, 'image')}, {boxes}, {classes}"


@checked
def stats(dataset: Dataset) -> Stats:
    """Count and measure a dataset, whether or not its images' sizes are known."""
    sized = dataset.shapes.min(1) > 0
    limits = dataset.shapes[:, ::-1].take(dataset.image, 0)
    sides, label = dataset.boxes[:, 2:] - dataset.boxes[:, :2], dataset.label
    pixels = not dataset.normalized or bool(sized[dataset.image].any())
    if dataset.normalized and pixels:
        sides, label = (sides * limits)[sized[dataset.image]], label[sized[dataset.image]]
    width, height = sides.T
    size = np.sqrt(width * height)
    with np.errstate(all="ignore"):
        ratio = np.minimum(width / height, _MAX_RATIO)[: len(label) * pixels]
    per_image = dataset.boxes_per_image
    counts = np.bincount(dataset.label, minlength=len(dataset.classes)).tolist()
    medians = (_medians(values, label[: len(values)], len(counts)) for values in (size, ratio))
    classes = map(ClassStats, dataset.classes, counts, *medians)
    return Stats(
        format=dataset.format,
        images=len(dataset.names),
        boxes=len(dataset.boxes) + sum(dataset.skipped.values()),
        kept=len(dataset.boxes),
        skipped={**dict.fromkeys(CAUSES, 0), **dataset.skipped},
        empty_images=int((per_image == 0).sum()),
        unsized_images=int((~sized).sum()),
        over_edge=_over_edge(dataset, limits),
        classes=tuple(sorted((c for c in classes if c.boxes), key=lambda c: -c.boxes)),
        unit="pixels" if pixels else "fractions",
        measured=len(sides),
        width=_quantiles(width),
        height=_quantiles(height),
        size=_quantiles(size),
        ratio=_quantiles(ratio),
        boxes_per_image=_quantiles(per_image),
        image_width=_quantiles(dataset.shapes[sized, 1]),
        image_height=_quantiles(dataset.shapes[sized, 0]),
        notes=tuple(map(printable, dataset.notes)),
    )


def _over_edge(dataset: Dataset, limits: Ints) -> int:
    """How many boxes pass the edge by more than rounding. `limits` is (M, 2) width and height."""
    low, high = dataset.boxes[:, :2], dataset.boxes[:, 2:]
    if dataset.normalized:
        over = (low < -_ROUNDING_IN_FRACTIONS) | (high > 1 + _ROUNDING_IN_FRACTIONS)
    else:
        over = (low < -_ROUNDING_IN_PIXELS) | ((high > limits + _ROUNDING_IN_PIXELS) & (limits > 0))
    return int(np.count_nonzero(over[:, 0] | over[:, 1]))


def _quantiles(values: Floats | Ints) -> Quantiles:
    if not len(values):
        return dict.fromkeys(QUANTILES)
    # Sorting first is several times quicker than the selections that `quantile` makes alone.
    levels = np.quantile(np.sort(values), list(QUANTILES.values()))
    return dict(zip(QUANTILES, levels.tolist(), strict=True))


def _medians(values: Floats, label: Ints, classes: int) -> list[float | None]:
    """The median of the `values` of each class."""
    order = np.argsort(label.astype(np.min_scalar_type(classes)), kind="stable")
    groups = np.split(values[order], np.cumsum(np.bincount(label, minlength=classes))[:-1])
    return [float(np.median(group)) if len(group) else None for group in groups]
