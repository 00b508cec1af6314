"""Changes to a detector that may cover more boxes, each as the overrides that make it.

Overrides are text, exactly as it is typed, so what is scored is what the user is told to pass.
"""

import shlex
from collections.abc import Sequence
from itertools import pairwise
from statistics import median
from typing import Any, TypeAlias

from anchorcli.detector.file import to_tables
from anchorcli.detector.model import Detector
from anchorcli.detector.overrides import SHORTHANDS
from anchorcli.detector.recipes.kind import Changes, FinerLevel, times
from anchorcli.detector.resize import Letterbox, ShortSide
from anchorcli.detector.training import SideRange, Training

Edits: TypeAlias = dict[str, str]

_SHORTHAND_OF = {key: name for name, key in SHORTHANDS.items()}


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
    return _recipe_edits(detector.recipe.more_scales(median(steps) ** 0.5))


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


def as_options(edits: Edits) -> list[str]:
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
