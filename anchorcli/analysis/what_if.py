"""What a remedy for each reason would do to coverage in training, and what it would cost."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from math import ceil

import numpy as np

from anchorcli.analysis import remedies
from anchorcli.analysis.counts import Counts, size_groups
from anchorcli.analysis.coverage import Coverage
from anchorcli.analysis.views import Study
from anchorcli.base.arguments import checked
from anchorcli.base.errors import InputError
from anchorcli.base.results import Progress, unreported
from anchorcli.base.shapes import Shape
from anchorcli.datasets.dataset import Dataset
from anchorcli.detector.file import from_tables, to_tables
from anchorcli.detector.overrides import apply_overrides
from anchorcli.detector.resize import NoResize
from anchorcli.training.tiles import DEFAULT_OVERLAP, slice_images

_MORE_CELLS = ("finer level", "larger input", "tiles")
_HELPS = {
    "crowded-out": _MORE_CELLS,
    "image-edge": ("smaller sizes", "larger input"),
    "between-cells": _MORE_CELLS,
    "aspect": ("more ratios",),
    "too-small": ("smaller sizes", *_MORE_CELLS),
    "too-large": ("larger sizes",),
    # SSD's configs have no scales to add, but another ratio also fills gaps between sizes.
    "between-sizes": ("more scales", "more ratios"),
    "cropped-out": ("tiles",),
    "under-min-side": ("larger input", "tiles"),
    "over-max-boxes": ("more boxes", "tiles"),
}
"""The remedies that are tried for each reason."""

_SAMPLE = 20_000
"""About as many boxes as it takes to choose among the variants of one remedy."""
_ENOUGH = 2 / 3
"""Smaller tiles cost more, so the largest that give this share of the best gain are chosen."""
_LOSS = 0.01
"""A size whose covered share falls by this much is named."""


@dataclass(frozen=True, eq=False)
class Remedy(Counts):
    """The coverage in training after one remedy."""

    name: str
    change: str
    """What was changed, in words."""
    options: str
    """The options that give these figures, in place of any that set the same thing. It is empty
    if the images themselves have to change."""
    anchors: float
    pixels: float
    """The mean anchors and input pixels per image."""
    cost: float
    """`anchors` over what it is now."""
    median_size: float
    under_8_px: float
    """The boxes' median size in the input, and the share of them under 8 px."""
    by_class: dict[str, Counts]
    by_size: dict[str, Counts]
    loses: tuple[str, ...]
    """The keys of `by_size` whose covered share falls by a point or more."""


@dataclass(frozen=True)
class _Plan:
    change: str
    edits: remedies.Edits = field(default_factory=dict)
    shape: Shape | None = None
    tile: Shape | None = None
    zoom: int = 1


@checked
def what_if(before: Coverage, progress: Progress = unreported) -> tuple[Remedy, ...]:
    """The remedies for the reasons in `before`, by the boxes covered and then by cost."""
    wanted = {name for reason in before.by_reason for name in _HELPS.get(reason, ())}
    if not before.boxes.known and before.under_8_px:
        wanted.update(("larger input", "tiles"))
    dataset, found = before.dataset, []
    images = np.zeros(len(dataset.names), bool)
    images[np.unique(dataset.image)[:: ceil(before.evaluated / _SAMPLE)]] = True
    sample = dataset.subset(images)
    choices = [(name, plans) for name, plans in _plans(before) if name in wanted and plans]
    for done, (name, plans) in enumerate(choices):
        progress(done, len(choices))
        plan = _chosen(before, name, plans, sample) if len(plans) > 1 else plans[0]
        if remedy := _score(before, name, plan, dataset):
            found.append(remedy)
    return tuple(sorted(found, key=lambda remedy: (-remedy.covered, remedy.cost)))


def _plans(before: Coverage) -> Iterator[tuple[str, list[_Plan]]]:
    """Each remedy with its variants, mildest first. One that cannot be made has none."""
    detector, shape, dataset = before.detector, before.shape, before.dataset

    def edited(change: str, edits: remedies.Edits) -> list[_Plan]:
        return [_Plan(change, edits)] if edits else []

    if before.boxes.known:
        for name, factors in ("smaller sizes", (0.75, 0.5, 0.35, 0.25)), ("larger sizes", (1.5, 2)):
            yield name, [_Plan(f"{f:g}x", remedies.resized_anchors(detector, f)) for f in factors]
        yield "more ratios", edited("wide, tall", remedies.more_ratios(detector))
        yield "more scales", edited("in between", remedies.more_scales(detector))
    stride = min(detector.grid.strides) // 2
    yield "finer level", edited(f"stride {stride}", remedies.finer_level(detector))
    most = str(np.bincount(dataset.image).max())
    yield "more boxes", edited(f"up to {most}", {"training.max_boxes": most})

    resize = (detector.training and detector.training.resize) or detector.resize
    if shape is None and isinstance(resize, NoResize) and not detector.input.fixed:
        yield "larger input", [_Plan("images 2x", zoom=2)]
    else:
        edits = remedies.larger_input(detector, 2) if not shape or detector.input.fixed else {}
        yield "larger input", [_Plan("2x", edits, shape and Shape(*(2 * side for side in shape)))]

    # The tiles that span a typical image's longer side 2 to 6 times, in steps of 32 px.
    longer = np.median(dataset.shapes[np.unique(dataset.image)].max(1))
    stretch = 1 - (before.tiles.overlap if before.tiles else DEFAULT_OVERLAP)
    spans = [longer / (1 + stretch * more) for more in (1, 2, 3, 5)]
    # On a slide even those dwarf the input, so they are halved until they are smaller than it.
    while spans[-1] > max(shape or detector.input.shape):
        spans.append(spans[-1] / 2)
    sides = {32 * ceil(span / 32) for span in spans}
    yield "tiles", [_Plan(f"{s} px", tile=Shape(s, s)) for s in sorted(sides, reverse=True)]


def _chosen(before: Coverage, name: str, plans: list[_Plan], sample: Dataset) -> _Plan:
    """The best variant of a remedy on a `sample` of the dataset."""

    def merit(plan: _Plan) -> float:
        if not (after := _score(before, name, plan, sample)):
            return -9
        # Counting IoU too keeps a loose test, such as YOLOv5's, from favoring an extreme.
        return after.share + (after.mean_best_iou if before.boxes.known else -after.under_8_px)

    merits = np.array([merit(plan) for plan in plans])
    if plans[0].tile is None:
        return plans[merits.argmax()]
    gains = merits - merit(_Plan(""))
    return plans[np.argmax(gains >= _ENOUGH * gains.max())]


def _score(before: Coverage, name: str, plan: _Plan, dataset: Dataset) -> Remedy | None:
    """The figures for `plan`, unless it makes no valid detector or passes a limit."""
    sizes, tile, overlap = size_groups(dataset), plan.tile, DEFAULT_OVERLAP
    if before.tiles:
        tile, overlap = tile or before.tiles.shape, before.tiles.overlap
    with suppress(InputError):
        if plan.zoom > 1:
            zoom = plan.zoom
            dataset = replace(dataset, shapes=dataset.shapes * zoom, boxes=dataset.boxes * zoom)
        detector = from_tables(apply_overrides(to_tables(before.detector), plan.edits))
        tiles = slice_images(dataset, tile, overlap) if tile else None
        after, _ = Study.of(detector, dataset, plan.shape or before.shape, tiles, sizes).training()
        options = remedies.as_options(plan.edits)
        if plan.shape:
            options.append(f"--shape {plan.shape}")
        if plan.tile:
            options.append(f"--tile {plan.tile.height}")
        now = before.by_size
        return Remedy(
            **{each.name: getattr(after, each.name) for each in fields(Counts)},
            name=name,
            change=plan.change,
            options=" ".join(options),
            anchors=after.anchors_per_image,
            pixels=after.pixels_per_image,
            cost=after.anchors_per_image / max(before.anchors_per_image, 1),
            median_size=after.median_size,
            under_8_px=after.under_8_px,
            by_class=after.by_class,
            by_size=after.by_size,
            loses=tuple(
                size
                for size, counts in after.by_size.items()
                if size in now and counts.share <= now[size].share - _LOSS
            ),
        )
    return None
