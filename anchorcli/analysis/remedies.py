"""Changes to a detector that may cover more boxes, each as the overrides that make it.

Overrides are text, exactly as it is typed, so what is scored is what the user is told to pass.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Literal, TypeAlias

import numpy as np

from anchorcli.analysis.counts import Counts
from anchorcli.base.shapes import Shape
from anchorcli.detector.file import from_tables, to_tables
from anchorcli.detector.model import Detector
from anchorcli.detector.overrides import SHORTHANDS, apply_overrides, as_options
from anchorcli.detector.recipes.kind import Changes, FinerLevel, times
from anchorcli.detector.resize import Letterbox, ShortSide
from anchorcli.detector.training import SideRange, Training

Edits: TypeAlias = dict[str, str]
Recommendation: TypeAlias = Literal["change", "keep", "too-little-data"]

WORTHWHILE = 0.01
"""The least change in a share of the boxes that is worth a word, whether a gain or a loss. This is
a judgment: a tenth of a point shows in the tables, but nobody would retrain for it."""
ENOUGH = 0.8
"""A judgment of where to stop looking: below this covered share, `what_if` also tries pairs of
remedies, and a `fit` that is not recommended points to it."""

MORE_PIXELS = ("larger input", "tiles")
MORE_CELLS = ("finer level", *MORE_PIXELS)
_HELPS = {
    "crowded-out": MORE_CELLS,
    "image-edge": ("smaller sizes", "larger input"),
    "between-cells": MORE_CELLS,
    "aspect": ("more ratios",),
    "too-small": ("smaller sizes", *MORE_CELLS),
    "too-large": ("larger sizes",),
    # SSD's configs have no scales to add, but another ratio also fills gaps between sizes.
    "between-sizes": ("more scales", "more ratios"),
    "cropped-out": ("tiles",),
    "under-min-side": MORE_PIXELS,
    "over-max-boxes": ("tiles",),
}
"""The remedies that are tried for each reason."""

_SHORTHAND_OF = {key: name for name, key in SHORTHANDS.items()}
_RESIZES = {"smaller sizes": (0.75, 0.5, 0.35, 0.25), "larger sizes": (1.5, 2)}


@dataclass(frozen=True, eq=False)
class Plan:
    """One variant of a remedy, or of two together. The default changes nothing."""

    name: str = ""
    change: str = ""
    edits: Edits = field(default_factory=dict)
    shape: Shape | None = None
    tile: Shape | None = None
    zoom: int = 1
    """The factor by which the images themselves are enlarged."""
    moves_from: "Plan | None" = None
    """If this plan moves the anchors, the same plan without that."""
    frees: float = 0
    """The share of the boxes that it frees from a cap which the training view does not show."""

    def then(self, other: "Plan") -> "Plan":
        """Both plans. `other` has to be made for the detector that this one gives."""
        return Plan(
            name=" + ".join(filter(None, (self.name, other.name))),
            change=", ".join(filter(None, (self.change, other.change))),
            edits=self.edits | other.edits,
            shape=other.shape or self.shape,
            tile=other.tile or self.tile,
            zoom=self.zoom * other.zoom,
            moves_from=other.moves_from and self,
        )

    @property
    def changes_training(self) -> bool:
        """False if it changes nothing, or only what happens to the predictions."""
        edits = [key for key in self.edits if not key.startswith("nms.")]
        return bool(edits or self.shape or self.tile or self.zoom > 1)

    @property
    def options(self) -> str:
        """The command-line options that follow this plan, quoted for the user's shell."""
        options = as_options(self.edits)
        options += [f"--shape {self.shape}"] if self.shape else []
        options += [f"--tile {self.tile.height}"] if self.tile else []
        return " ".join(options)


@dataclass(frozen=True, eq=False)
class Remedy(Counts):
    """The coverage in training after one remedy, or after a pair of them."""

    name: str
    change: str
    """What was changed, in words."""
    options: str
    """The options that give these figures, in place of any that set the same thing. It is empty
    if the images themselves have to change."""
    lines: tuple[str, ...]
    """The same in the words of the framework or the slicer, under comments that say where."""
    helps: bool
    """Whether it is worthwhile, and `fit` has no objection."""
    verdict: Recommendation | None
    reason: str
    """If it moves the anchors, what `fit` would say of them, and why."""
    anchors: float
    pixels: float
    """The mean anchors and input pixels per image."""
    cost: float
    """`anchors` over what it is now."""
    median_size: float
    under_8_px: float
    """The boxes' median size in the input, and the share of them under 8 px."""
    over_max_detections: int
    by_class: dict[str, Counts]
    by_size: dict[str, Counts]
    loses: tuple[str, ...]
    """The keys of `by_size` whose covered share falls by a point or more."""


def edited(detector: Detector, edits: Edits) -> Detector:
    """The detector with `edits`, or an error if they make no valid one."""
    return from_tables(apply_overrides(to_tables(detector), edits)) if edits else detector


def names_for(reasons: Mapping[str, int]) -> set[str]:
    """The remedies for those reasons that have a count."""
    return {name for reason, count in reasons.items() if count for name in _HELPS.get(reason, ())}


def resizes(detector: Detector) -> list[Plan]:
    """The variants of the remedies that move the anchors. `fit` tries them too."""
    return [
        Plan(name, f"{factor:g}x", resized_anchors(detector, factor), moves_from=Plan())
        for name, factors in _RESIZES.items()
        for factor in factors
    ]


def resized_anchors(detector: Detector, factor: float) -> Edits:
    """The edits that make every base anchor `factor` times as wide and as high."""
    sizes = {key: getattr(detector.recipe, key) for key in detector.recipe.size_keys}
    return _recipe_edits({key: size and times(size, factor) for key, size in sizes.items()})


def more_ratios(detector: Detector) -> Edits:
    """The edits that add a wide and a tall base anchor, twice as long as the longest so far."""
    levels = detector.base_anchors
    ratio = max(max(a.width / a.height, a.height / a.width) for level in levels for a in level)
    return _recipe_edits(detector.recipe.more_ratios(round(2 * ratio), len(levels)))


def more_scales(detector: Detector) -> Edits:
    """The edits that add a larger copy of each base anchor, halfway to the next size."""
    sizes = sorted(
        {(a.size or 1) * (a.scale or 1) for level in detector.base_anchors for a in level}
    )
    steps = [large / small for small, large in pairwise(sizes)] or [2]
    return _recipe_edits(detector.recipe.more_scales(float(np.median(steps)) ** 0.5))


def finer_level(detector: Detector) -> Edits:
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


def larger_input(detector: Detector, factor: int) -> Edits:
    """The edits that make the input `factor` times as large, in training and at inference."""
    table, default, keys = detector.training or Training(), detector.input, dict[str, Any]()
    for name, resize in (("resize", detector.resize), ("training.resize", table.resize)):
        if isinstance(resize, ShortSide) and (table.has_window or not default.fixed):
            keys |= {f"{name}.short": resize.short, f"{name}.max_long": resize.max_long}
        elif resize or table.has_window:
            keys |= {"input.height": default.height, "input.width": default.width}
        if isinstance(resize, Letterbox):
            keys[f"{name}.enlarge_to"] = resize.enlarge_to
    if isinstance(table.sizes, SideRange):
        keys |= {"training.sizes.min": table.sizes.min, "training.sizes.max": table.sizes.max}
    else:
        keys["training.sizes"] = table.sizes
    return _edits({key: times(side, factor) for key, side in keys.items() if side})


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
