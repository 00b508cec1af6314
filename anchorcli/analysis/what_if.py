"""What the usual remedies would do to coverage, and what each costs in anchors.

A remedy is a set of overrides, as text, so what is scored is what the user is told to type.
"""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from typing import Any, TypeAlias

import numpy as np

from anchorcli.analysis.coverage import Counts, Coverage, coverage
from anchorcli.base.arguments import checked
from anchorcli.base.boxes import clip_boxes
from anchorcli.base.errors import InputError
from anchorcli.base.results import Progress, unreported
from anchorcli.base.shapes import Shape
from anchorcli.datasets.dataset import Dataset
from anchorcli.detector.file import from_tables, to_tables
from anchorcli.detector.model import Detector
from anchorcli.detector.overrides import SHORTHANDS, apply_overrides
from anchorcli.detector.recipes.kind import Changes, FinerLevel, times
from anchorcli.detector.resize import NoResize, ShortSide

Edits: TypeAlias = dict[str, str]

_SHORTHAND_OF = {key: name for name, key in SHORTHANDS.items()}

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
    edits: Edits = field(default_factory=dict)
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
        return [_Plan(name, f"{f:g}x", _resized_anchors(detector, f)) for f in factors]

    if before.boxes.known:
        yield resized("smaller sizes", 0.75, 0.5, 0.35, 0.25)
        if 20 * before.reasons["too-large"] > before.evaluated - before.covered:
            yield resized("larger sizes", 1.5, 2)
        yield [_Plan("more ratios", "wide, tall", _more_ratios(detector))]
    finest = min(detector.grid.strides)
    yield [_Plan("finer level", f"stride {finest // 2}", _finer_level(detector))]
    if shape is None and isinstance(detector.resize, NoResize) and not detector.input.fixed:
        yield [_Plan("larger input", "pictures 2x", zoom=2)]
    else:
        edits = _larger_input(detector, 2) if not shape or detector.input.fixed else {}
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
        options = _as_options(plan.edits)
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


def _resized_anchors(detector: Detector, factor: float) -> Edits:
    """The edits that make every base anchor `factor` times as wide and as high."""
    sizes = {key: getattr(detector.recipe, key) for key in detector.recipe.size_keys}
    return _recipe_edits({key: size and times(size, factor) for key, size in sizes.items()})


def _more_ratios(detector: Detector) -> Edits:
    """The edits that add a wide and a tall base anchor, twice as long as the longest so far."""
    levels = detector.base_anchors
    ratio = max(max(a.width / a.height, a.height / a.width) for level in levels for a in level)
    return _recipe_edits(detector.recipe.more_ratios(round(2 * ratio), len(levels)))


def _finer_level(detector: Detector) -> Edits:
    """The edits that add a level with half the stride and half the sizes of the finest."""
    tables, strides = to_tables(detector), detector.grid.strides
    new = FinerLevel(strides.index(min(strides)), 1 if detector.recipe.unit == "step" else 0.5)
    edits = _edits({"grid.strides": new.insert(strides, min(strides) // 2)})
    edits |= _recipe_edits(detector.recipe.finer_level(new))
    if detector.grid.levels:
        edits["grid.levels"] = ""
    for table, key in (("grid", "offset"), ("decoding", "scale_xy")):
        if isinstance(values := tables.get(table, {}).get(key), list):
            edits[f"{table}.{key}"] = _toml(new.repeat(tuple(values)))
    return edits


def _larger_input(detector: Detector, factor: int) -> Edits:
    """The keys that make the detector's resize `factor` times as large."""
    resize, usual = detector.resize, detector.input
    if isinstance(resize, ShortSide) and not usual.fixed:
        keys = {"resize.short": resize.short, "resize.max_long": resize.max_long}
    else:
        keys = {"input.height": usual.height, "input.width": usual.width}
    return _edits({key: side * factor for key, side in keys.items() if side})


def _as_options(edits: Edits) -> list[str]:
    """The command-line options that make `edits`, quoted for a shell."""
    return [
        f"--{key} {shlex.quote(text)}"
        if key in SHORTHANDS
        else f"--set {shlex.quote(f'{key}={text}')}"
        for key, text in edits.items()
    ]


def _edits(keys: dict[str, Any]) -> Edits:
    return dict(
        (_SHORTHAND_OF[key], _shorthand(value)) if key in _SHORTHAND_OF else (key, _toml(value))
        for key, value in keys.items()
    )


def _recipe_edits(changes: Changes) -> Edits:
    return _edits({f"anchors.{key}": new for key, new in changes.items() if new is not None})


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{','.join(f'{key}={_toml(item)}' for key, item in value.items())}}}"
    if isinstance(value, Sequence):
        return f"[{','.join(map(_toml, value))}]"
    return str(value) if isinstance(value, int) else f"{value:.4g}"


def _shorthand(value: Any) -> str:
    """`32,64`, or `8,16;32,64` where there is a list for each level."""
    if not isinstance(value, tuple) or not any(isinstance(item, tuple) for item in value):
        return _toml(value).strip("[]")
    groups = [_toml(item).replace("],[", " ").strip("[]") for item in value]
    return ";".join(groups) + ";" * (len(groups) == 1)
