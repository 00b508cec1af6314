"""What the usual remedies would do to coverage, and what each costs in anchors."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace

import numpy as np

from anchorcli.analysis import remedies
from anchorcli.analysis.coverage import Counts, Coverage, coverage
from anchorcli.base.arguments import checked
from anchorcli.base.boxes import clip_boxes
from anchorcli.base.errors import InputError
from anchorcli.base.results import Progress, unreported
from anchorcli.base.shapes import Shape
from anchorcli.datasets.dataset import Dataset
from anchorcli.detector.file import from_tables, to_tables
from anchorcli.detector.overrides import apply_overrides
from anchorcli.detector.resize import NoResize

_OVERLAP = 0.2
"""The share of a tile's side that its neighbor also holds."""

_SAMPLE = 20_000
"""About as many boxes as it takes to choose among the variants of one remedy."""


@dataclass(frozen=True, eq=False)
class Remedy(Counts):
    """The coverage after one remedy."""

    name: str
    change: str
    """What was changed, in words."""
    options: str
    """What to add to the command line to get these figures; empty if the images change."""
    anchors: float
    """The mean number of anchors per image."""
    cost: float
    """`anchors` over what it is now."""


@dataclass(frozen=True)
class _Plan:
    name: str
    change: str
    edits: remedies.Edits = field(default_factory=dict)
    shape: Shape | None = None
    zoom: int = 1
    tiled: bool = False


@checked
def what_if(before: Coverage, progress: Progress = unreported) -> tuple[Remedy, ...]:
    """Each remedy that applies to the detector, by the boxes covered and then by cost."""
    dataset, found = before.dataset, []
    images = np.zeros(len(dataset.names), bool)
    images[np.unique(dataset.image)[:: -(-before.evaluated // _SAMPLE)]] = True
    sample, choices = dataset.subset(images), list(_plans(before))
    for done, plans in enumerate(choices):
        progress(done, len(choices))
        if len(plans) > 1:
            scores = [_score(before, plan, sample) for plan in plans]
            # Counting IoU too keeps a loose test, such as YOLOv5's, from favoring an extreme.
            merits = [score.share + score.mean_best_iou if score else -1 for score in scores]
            plans = [plans[np.argmax(merits)]]
        if remedy := _score(before, plans[0], dataset):
            found.append(remedy)
    return tuple(sorted(found, key=lambda remedy: (-remedy.covered, remedy.cost)))


def _plans(before: Coverage) -> Iterator[list[_Plan]]:
    """Each remedy as a list of its variants, mildest first."""
    detector, shape = before.detector, before.shape

    def resized(name: str, *factors: float) -> list[_Plan]:
        return [_Plan(name, f"{f:g}x", remedies.resized_anchors(detector, f)) for f in factors]

    if before.boxes.known:
        yield resized("smaller sizes", 0.75, 0.5, 0.35, 0.25)
        if 20 * before.reasons["too-large"] > before.evaluated - before.covered:
            yield resized("larger sizes", 1.5, 2)
        yield [_Plan("more ratios", "wide, tall", remedies.more_ratios(detector))]
    finest = min(detector.grid.strides)
    yield [_Plan("finer level", f"stride {finest // 2}", remedies.finer_level(detector))]
    if shape is None and isinstance(detector.resize, NoResize) and not detector.input.fixed:
        yield [_Plan("larger input", "pictures 2x", zoom=2)]
    else:
        edits = remedies.larger_input(detector, 2) if not shape or detector.input.fixed else {}
        yield [_Plan("larger input", "2x", edits, shape and Shape(*(2 * side for side in shape)))]
    yield [_Plan("tiles", f"2x2, {_OVERLAP:.0%} overlap", tiled=True)]


def _score(before: Coverage, plan: _Plan, dataset: Dataset) -> Remedy | None:
    """The figures for `plan`, unless it makes no valid detector or passes a limit."""
    if plan.tiled:
        dataset = _tiles(dataset)
    elif plan.zoom > 1:
        dataset = replace(
            dataset, shapes=dataset.shapes * plan.zoom, boxes=dataset.boxes * plan.zoom
        )
    with suppress(InputError):
        detector = from_tables(apply_overrides(to_tables(before.detector), plan.edits))
        after = coverage(detector, dataset, plan.shape or before.shape)
        anchors = after.anchors_per_image * (4 if plan.tiled else 1)
        options = remedies.as_options(plan.edits)
        if plan.shape:
            options.append(f"--shape {plan.shape}")
        return Remedy(
            **{each.name: getattr(after, each.name) for each in fields(Counts)},
            name=plan.name,
            change=plan.change,
            options=" ".join(options),
            anchors=anchors,
            cost=anchors / max(before.anchors_per_image, 1),
        )
    return None


def _tiles(dataset: Dataset) -> Dataset:
    """Each image as four tiles. A box goes to the one nearest its center, and is cut to it."""
    tile = np.ceil(dataset.shapes / (2 - _OVERLAP)).astype(np.intp)
    whole, part = dataset.shapes[dataset.image, ::-1], tile[dataset.image, ::-1]
    far = dataset.boxes[:, :2] + dataset.boxes[:, 2:] > whole
    boxes = clip_boxes(dataset.boxes - np.tile(far * (whole - part), 2), part[:, 1], part[:, 0])
    image = dataset.image.astype(np.intp) * 4 + far[:, 1] * 2 + far[:, 0]
    order = np.argsort(image, kind="stable")
    return replace(
        dataset,
        names=[name for name in dataset.names for _ in range(4)],
        sources=(),
        shapes=tile.repeat(4, 0),
        boxes=boxes[order],
        image=image[order],
        label=dataset.label[order],
    )
