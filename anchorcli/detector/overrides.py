"""Editing a detector's keys from the command line or from Python."""

import re
import tomllib
from collections.abc import Mapping
from copy import deepcopy
from math import gcd, lcm
from typing import Any, TypeVar

import msgspec

from anchorcli.base.errors import InputError, option, worded
from anchorcli.base.text import parse_nested, parse_number, parse_numbers, shell_word
from anchorcli.detector.anchor_lists import anchor_groups, anchors_file
from anchorcli.detector.file import Tables
from anchorcli.detector.grid import BACKBONE_STRIDE
from anchorcli.detector.recipes import KINDS

T = TypeVar("T")

SHORTHANDS = {
    "strides": "grid.strides",
    "sizes": "anchors.sizes",
    "scales": "anchors.scales",
    "ratios": "anchors.ratios",
    "anchors": "anchors.wh",
    "offset": "grid.offset",
    "rounding": "grid.rounding",
}


def key_of(name: str) -> str:
    """The dotted detector key that an override sets."""
    return SHORTHANDS.get(name, name)


def apply_overrides(tables: Tables, overrides: Mapping[str, Any]) -> Tables:
    """A copy of `tables` with each override made, in order, but the grid and the unit first.

    A key is a shorthand or `table.key`. A value is what the file would hold, or text as it is
    typed on the command line; None or empty text removes the key.
    """
    original, tables = tables, deepcopy(tables)
    for name, value in sorted(
        overrides.items(), key=lambda item: not key_of(item[0]).startswith(("grid", "anchors.unit"))
    ):
        try:
            if _is_shorthand(name, value):
                _set(tables, SHORTHANDS[name], _shorthand(tables, name, value))
            else:
                _set(tables, name, _typed(value) if isinstance(value, str) else value)
        except InputError as error:
            label = option(name, flag=None if name in SHORTHANDS else f"--set {name}")
            raise InputError(f"{label}: {error.headline}", error.remedy) from None
    if "input.multiple_of" not in overrides and "input" not in overrides:
        _follow_coarsest_level(original, tables)
    return tables


def as_options(overrides: Mapping[str, str]) -> list[str]:
    """The command-line options that make `overrides`, quoted for the user's shell."""
    return [
        f"--{name} {shell_word(text)}"
        if _is_shorthand(name, text)
        else f"--set {shell_word(f'{name}={text}')}"
        for name, text in overrides.items()
    ]


def _follow_coarsest_level(original: Tables, tables: Tables) -> None:
    """An input that had to be a multiple of the coarsest stride needs less once that level goes."""
    before, after = (_valid(each, "grid", "strides", list[int]) for each in (original, tables))
    if before and after and _valid(tables, "input", "multiple_of", int) == max(before):
        tables["input"]["multiple_of"] = gcd(max(before), lcm(BACKBONE_STRIDE, *after))


def _is_shorthand(name: str, value: Any) -> bool:
    """`anchors` is both a shorthand and the name of a table."""
    table = isinstance(value, dict) or (isinstance(value, str) and value.lstrip().startswith("{"))
    return name in SHORTHANDS and not (name == "anchors" and table)


def _set(tables: Tables, path: str, value: Any) -> None:
    *parents, key = path.split(".")
    for parent in parents:
        tables = tables.setdefault(parent, {})
        if not isinstance(tables, dict):
            raise InputError(f"{parent} is not a table.", "Set it as a whole.")
    if value is not None:
        tables[key] = _builtins(value)
    elif tables.pop(key, None) is None:
        raise InputError("there is no such key to remove.", "`anchorcli config` shows the keys.")


def _typed(text: str) -> Any:
    """A TOML value in which numbers may be fractions and brackets or quotes may be left out."""
    if not text.strip():
        return None
    # TOML has no fractions, and no numbers that start with their point.
    decimal = re.sub(
        r"[\d.]+/[\d.]+|(?<![\w.])\.\d+", lambda found: repr(parse_number(found[0])), text
    )
    for spelling in (decimal, f"[{decimal}]"):
        try:
            return tomllib.loads(f"value = {spelling}")["value"]
        except (ValueError, RecursionError):
            continue
    return text


def _shorthand(tables: Tables, name: str, value: Any) -> Any:
    """The value for a shorthand's key, having cleared the keys that it replaces."""
    recipe = tables.get("anchors")
    if SHORTHANDS[name].startswith("anchors.") and isinstance(recipe, dict):
        _make_way(tables, name, value)
    if name == "anchors":
        return _anchors(tables, value)
    if not isinstance(value, str):
        return value
    match name:
        case "strides":
            return [int(n) if n.is_integer() else n for n in parse_numbers(value)]
        case "scales":
            return parse_numbers(value)
        case "sizes":
            sizes = parse_nested(value)
            return sizes[0] if len(sizes) == 1 and isinstance(sizes[0], float) else sizes
        case "ratios":
            tall = isinstance(recipe, dict) and recipe.get("ratio_form") == "h/w"
            ratios = parse_nested(
                re.sub(r"([\d.]+):([\d.]+)", r"\2/\1" if tall else r"\1/\2", value)
            )
            # Detectron2 nests the one list that all levels share.
            return ratios[0] if len(ratios) == 1 and isinstance(ratios[0], list) else ratios
        case "offset" if not value[:1].isalpha():
            offsets = parse_numbers(value)
            if len(offsets) == 2:
                return {"x": offsets[0], "y": offsets[1]}
            return offsets[0] if len(offsets) == 1 else offsets
        case _:
            return value


def _make_way(tables: Tables, name: str, value: Any) -> None:
    """Remove the recipe's keys that the shorthand `name` replaces, or refuse it."""
    recipe, decoding = tables["anchors"], tables.get("decoding")
    tag = str(recipe.get("kind"))
    if tag not in KINDS:
        return
    # A YOLO config that only counts its anchors becomes a table once it is given them.
    is_yolo = isinstance(decoding, dict) and decoding.get("kind") == "yolo"
    if name == "anchors" and tag == "points" and is_yolo:
        tables["anchors"] = {"kind": "table"}
        return
    if name not in (shorthands := KINDS[tag].shorthands):
        ways = [*map(option, shorthands), worded(cli="--set", python="`settings`")]
        raise InputError(
            f"it does not apply to anchors of kind {tag}.",
            f"Use {' or '.join(ways)}. `anchorcli config` shows this detector's keys.",
        )
    if name == "ratios" and recipe.get("factors"):
        if not isinstance(value, str) or ":" not in value:
            raise InputError(
                "this detector has factors, so a bare ratio has no direction.",
                "Write each as W:H, such as 1:1,2:1,1:2.",
            )
        recipe["ratio_form"] = "w/h"
    for key in shorthands[name]:
        recipe.pop(key, None)


def _anchors(tables: Tables, value: Any) -> Any:
    strides = _valid(tables, "grid", "strides", list[float]) or [1]
    current = _valid(tables, "anchors", "wh", list[list[list[float]]]) or []
    unit = _valid(tables, "anchors", "unit", str) or "pixels"
    return anchor_groups(anchors_file(value) or _builtins(value), strides, current, unit)


def _valid(tables: Tables, table: str, key: str, kind: type[T]) -> T | None:
    """A key's value if it has this type. The tables as a whole are validated later."""
    try:
        return msgspec.convert(tables[table][key], kind)
    except (KeyError, TypeError, msgspec.ValidationError):
        return None


def _builtins(value: Any) -> Any:
    try:
        return msgspec.to_builtins(value, enc_hook=lambda array: array.tolist())
    except AttributeError:
        raise InputError(
            f"it cannot be this {type(value).__name__}.", "Pass numbers, strings or lists."
        ) from None
