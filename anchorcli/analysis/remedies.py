"""The usual remedies for missed objects, each as the overrides that would apply it.

Overrides are text, exactly as it is typed, so what is scored is what the user is told to pass.
"""

import shlex
from collections.abc import Sequence
from math import sqrt
from typing import Any, TypeAlias

from anchorcli.detector.file import to_tables
from anchorcli.detector.model import Detector
from anchorcli.detector.overrides import SHORTHANDS
from anchorcli.detector.recipes.kinds import (
    ScaledRecipe,
    SsdRecipe,
    TableRecipe,
    TfSsdRecipe,
    level_ratios,
)
from anchorcli.detector.resize import ShortSide

Edits: TypeAlias = dict[str, str]

_SIZE_KEYS = ("sizes", "min_sizes", "max_sizes", "min_scale", "max_scale", "final_scale", "wh")
_SHORTHAND_OF = {key: name for name, key in SHORTHANDS.items()}


def resized_anchors(detector: Detector, factor: float) -> Edits:
    """Every base anchor `factor` times as wide and as high."""
    recipe = to_tables(detector)["anchors"]
    return _edits(
        {f"anchors.{key}": _times(recipe[key], factor) for key in _SIZE_KEYS if key in recipe}
    )


def more_ratios(detector: Detector) -> Edits:
    """A wide and a tall base anchor beside the others, twice as long as the longest so far."""
    recipe, levels = detector.recipe, detector.base_anchors
    ratio = 2 * max(max(a.width / a.height, a.height / a.width) for level in levels for a in level)
    ratio = round(ratio)
    sides = [[sqrt(ratio), 1 / sqrt(ratio)], [1 / sqrt(ratio), sqrt(ratio)]]
    match recipe:
        case TableRecipe():
            table = [
                [*group, *_times(sides, sum(sqrt(w * h) for w, h in group) / len(group))]
                for group in recipe.wh
            ]
            return _edits({"anchors.wh": table})
        case ScaledRecipe(factors=factors) if factors:
            return _edits({"anchors.factors": [*factors, *sides]})
        case ScaledRecipe() | SsdRecipe() | TfSsdRecipe():
            added = [ratio] if isinstance(recipe, SsdRecipe) else [ratio, 1 / ratio]
            ratios = [[*group, *added] for group in level_ratios(recipe.ratios, len(levels))]
            alike = all(group == ratios[0] for group in ratios)
            return _edits({"anchors.ratios": ratios[0] if alike else ratios})
        case _:
            return {}


def finer_level(detector: Detector) -> Edits:
    """One more level, with half the stride and half the sizes of the finest."""
    tables, strides = to_tables(detector), list(detector.grid.strides)
    finest = strides.index(min(strides))
    half = 1 if detector.recipe.unit == "step" else 0.5

    def extended(values: list[Any], new: Any) -> list[Any]:
        return [*values, new] if finest else [new, *values]

    keys = {"grid.strides": extended(strides, strides[finest] // 2)}
    for key, values in tables["anchors"].items():
        if key == "min_scale":
            keys["anchors.min_scale"] = values * half
        elif key in _SIZE_KEYS and isinstance(values, list):
            keys[f"anchors.{key}"] = extended(values, _times(values[finest], half))
        elif key == "layers":
            keys["anchors.layers"] = extended(values, 1)
        elif key == "per_cell" and isinstance(values, list):
            keys["anchors.per_cell"] = extended(values, values[finest])
        elif key == "ratios" and isinstance(values[0], list):
            keys["anchors.ratios"] = extended(values, values[finest])
    edits = _edits(keys) | ({"grid.levels": ""} if detector.grid.levels else {})
    for table, key in (("grid", "offset"), ("decoding", "scale_xy")):
        if isinstance(values := tables.get(table, {}).get(key), list):
            edits[f"{table}.{key}"] = _toml(extended(values, values[finest]))
    return edits


def larger_input(detector: Detector, factor: int) -> Edits:
    """The keys that make the detector's resize `factor` times as large."""
    resize, usual = detector.resize, detector.input
    if isinstance(resize, ShortSide) and not usual.fixed:
        keys = {"resize.short": resize.short, "resize.max_long": resize.max_long}
    else:
        keys = {"input.height": usual.height, "input.width": usual.width}
    return _edits({key: side * factor for key, side in keys.items() if side})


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


def _times(value: Any, factor: float) -> Any:
    return [_times(item, factor) for item in value] if isinstance(value, list) else value * factor


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{','.join(f'{key}={_toml(item)}' for key, item in value.items())}}}"
    if isinstance(value, Sequence):
        return f"[{','.join(map(_toml, value))}]"
    return str(value) if isinstance(value, int) else f"{value:.4g}"


def _shorthand(value: Any) -> str:
    """`32,64`, or `8,16;32,64` where there is a list for each level."""
    if not isinstance(value, list) or not any(isinstance(item, list) for item in value):
        return _toml(value).strip("[]")
    groups = [_toml(item).replace("],[", " ").strip("[]") for item in value]
    return ";".join(groups) + ";" * (len(groups) == 1)
