"""The remedies that suit a coverage's reasons, each with the variants that are tried."""

from collections.abc import Iterator
from math import ceil, sqrt

import numpy as np

from anchorcli.analysis import remedies
from anchorcli.analysis.coverage import Coverage
from anchorcli.analysis.limits import needed_caps
from anchorcli.analysis.remedies import MORE_CELLS, MORE_PIXELS, Plan
from anchorcli.base.arithmetic import round_up_to
from anchorcli.base.boxes import box_area
from anchorcli.base.shapes import Shape
from anchorcli.detector.grid import BACKBONE_STRIDE
from anchorcli.detector.resize import NoResize
from anchorcli.detector.training import Mosaic, Training
from anchorcli.training.draws import IN_MOSAIC
from anchorcli.training.tiles import DEFAULT_OVERLAP

_INPUT_FACTORS, _LARGEST_INPUT = (3, 4, 5, 6), 1280
"""A small input is more than doubled, up to the images' own size and that of YOLO's P6 models."""
_TILES_ACROSS = (2, 3, 4, 6)
"""How many tiles span a typical image's longer side, in the variants that are tried."""
_CELLS_ACROSS = 3
"""Smaller tiles are tried until a typical box spans this many cells of the finest level. From
there on, an anchor of its own size has an IoU over 0.5 with it wherever it lies."""
_CAP_STEP = 100
"""A cap on detections is raised to a multiple of this, as the frameworks' own are."""


def plans_for(before: Coverage, first: Plan) -> dict[str, list[Plan]]:
    """Each remedy that can follow `first`, with its variants, mildest first."""
    wanted = remedies.names_for(before.reasons)
    if not before.boxes.known and before.under_8_px:
        wanted.update(MORE_CELLS)
    # Tiles with a larger input are only smaller tiles at a higher price.
    wanted -= set(MORE_PIXELS) if first.name in MORE_PIXELS else {first.name}
    found: dict[str, list[Plan]] = {}
    for plan in _every_plan(before, first):
        if plan.name in wanted and plan.changes_training:
            found.setdefault(plan.name, []).append(first.then(plan))
    return found


def raised_caps(before: Coverage) -> list[Plan]:
    """The remedies for the caps that the dataset passes: on detections, and in the loader."""
    plans, images = [], before.matched
    if caps := needed_caps(before.detector, images):
        edits = {key: str(round_up_to(most, _CAP_STEP)) for key, most in caps.items()}
        change = f"up to {max(map(int, edits.values()))}"
        frees = before.over_max_detections / before.evaluated
        plans.append(Plan("more detections", change, edits, frees=frees))
    frees = before.augmented.over_cap if before.augmented else 0
    if frees or before.dropped["over-max-boxes"]:
        is_mosaic = isinstance((before.detector.training or Training()).crop, Mosaic)
        most = str(images.boxes_per_image.max() * (IN_MOSAIC if is_mosaic else 1))
        plans.append(Plan("more boxes", f"up to {most}", {"training.max_boxes": most}, frees=frees))
    return plans


def _every_plan(before: Coverage, first: Plan) -> Iterator[Plan]:
    """One that cannot be made for this detector changes nothing."""
    detector, shape = remedies.edited(before.detector, first.edits), first.shape or before.shape
    if before.boxes.known:
        yield from remedies.resizes(detector)
        yield Plan("more ratios", "wide, tall", remedies.more_ratios(detector))
        yield Plan("more scales", "in between", remedies.more_scales(detector))
    stride = min(detector.grid.strides) // 2
    yield Plan("finer level", f"stride {stride}", remedies.finer_level(detector))

    resize = (detector.training and detector.training.resize) or detector.resize
    if shape is None and isinstance(resize, NoResize) and not detector.input.fixed:
        yield Plan("larger input", "images 2x", zoom=2)
    else:
        fixed, current = detector.input.fixed, shape or detector.input.shape
        most = 0 if fixed else min(_longer_side(before), _LARGEST_INPUT) / max(current)
        for factor in (2, *(factor for factor in _INPUT_FACTORS if factor <= most)):
            edits = remedies.larger_input(detector, factor) if fixed or not shape else {}
            larger = shape and Shape(factor * shape.height, factor * shape.width)
            yield Plan("larger input", f"{factor}x", edits, larger)
    for side in _tile_sides(before, shape or detector.input.shape):
        yield Plan("tiles", f"{side} px", tile=Shape(side, side))


def own_size(before: Coverage) -> float:
    """The boxes' median size in the images' own pixels."""
    return sqrt(np.median(box_area(before.dataset.boxes)))


def _longer_side(before: Coverage) -> float:
    return float(np.median(before.dataset.shapes[np.unique(before.dataset.image)].max(1)))


def _tile_sides(before: Coverage, input_shape: Shape) -> list[int]:
    stretch = 1 - (before.tiles.overlap if before.tiles else DEFAULT_OVERLAP)
    spans = [_longer_side(before) / (1 + stretch * (count - 1)) for count in _TILES_ACROSS]
    # On a slide even those dwarf the input, and a tiny box may still be no larger than a cell.
    enough = _CELLS_ACROSS * min(before.detector.grid.strides)
    while spans[-1] > min(max(input_shape), min(input_shape) * own_size(before) / enough):
        spans.append(spans[-1] / 2)
    return sorted({round_up_to(ceil(span), BACKBONE_STRIDE) for span in spans}, reverse=True)
