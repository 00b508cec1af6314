"""What the tables of a detector file have in common: their types, and their errors."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal, TypeAlias

import msgspec
from msgspec import Meta, inspect

from anchorcli.base.errors import InputError, did_you_mean
from anchorcli.base.limits import MAX_SIDE
from anchorcli.base.text import short_number

# Both bounds are stated on every float, which also keeps out infinity and NaN.
Positive: TypeAlias = Annotated[float, Meta(ge=1e-6, le=1e6)]
NonNegative: TypeAlias = Annotated[float, Meta(ge=0, le=1e6)]
Fraction: TypeAlias = Annotated[float, Meta(ge=0, le=1)]
Side: TypeAlias = Annotated[int, Meta(ge=1, le=MAX_SIDE)]
Count: TypeAlias = Annotated[int, Meta(ge=0, le=MAX_SIDE)]
Positives: TypeAlias = Annotated[tuple[Positive, ...], Meta(min_length=1)]

Unit: TypeAlias = Literal["pixels", "input", "short-side", "step"]

UNIT_WORDS = {
    "pixels": "pixels",
    "input": "fractions of the input",
    "short-side": "fractions of the short side",
    "step": "cells",
}


class TomlTable(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """One TOML table. Those that come in several kinds are told apart by their `kind` key."""


def explain(
    error: msgspec.ValidationError, tables: dict[str, Any], schema: type[TomlTable]
) -> InputError:
    """An error that msgspec raised on `tables`, reworded to name the key and what it takes."""
    problem, _, where = str(error).partition(" - at `$")
    path = re.findall(r"\.(\w+)|\[(\d+)\]", where)
    names = [name for name, _ in path if name]
    value: Any = tables
    kind: inspect.Type = inspect.type_info(schema)
    for name, position in path:
        kind = _keys(kind, value).get(name, kind)
        value = value[name or int(position)]

    if field := re.fullmatch(r"Object (contains unknown|missing required) field `(.*)`", problem):
        key, keys = ".".join([*names, field[2]]), _keys(kind, value)
        if field[1] == "missing required":
            return InputError(f"{key} is missing.", f"Add it: {_takes(keys[field[2]])}.", key=key)
        return InputError(
            f"{key} is not a key here.",
            f"{did_you_mean(field[2], keys)}The keys are {', '.join(keys)}.",
            key=key,
        )
    key = ".".join(names)
    if key == "version":
        return InputError(
            f"version is {value!r}, and this release reads version 1.",
            "Upgrade anchorcli if a newer release wrote the file.",
            key=key,
        )
    return InputError(f"{key} cannot be {value!r:.60}.", f"It takes {_takes(kind)}.", key=key)


def _tables(kind: inspect.Type) -> Iterator[inspect.StructType]:
    if isinstance(kind, inspect.StructType):
        yield kind
    elif isinstance(kind, inspect.VarTupleType):
        yield from _tables(kind.item_type)
    elif isinstance(kind, inspect.UnionType):
        for member in kind.types:
            yield from _tables(member)


def _keys(kind: inspect.Type, value: Any) -> dict[str, inspect.Type]:
    """The keys that the table `value` may have, with their types."""
    keys: dict[str, inspect.Type] = {}
    tables = list(_tables(kind)) if isinstance(value, dict) else []
    if tags := tuple(str(table.tag) for table in tables if table.tag):
        keys["kind"] = inspect.LiteralType(tags)
    for table in tables:
        if table.tag is None or table.tag == value.get("kind"):
            keys.update((field.encode_name, field.type) for field in table.fields)
    return keys


def _takes(kind: inspect.Type) -> str:
    match kind:
        case inspect.UnionType(types=members):
            options = (_takes(m) for m in members if not isinstance(m, inspect.NoneType))
            return ", or ".join(dict.fromkeys(options))
        case inspect.LiteralType(values=values):
            return " or ".join(msgspec.json.encode(value).decode() for value in values)
        case inspect.IntType(ge=low, le=high):
            return f"a whole number from {low} to {high}"
        case inspect.FloatType(ge=low, le=high):
            return f"a number from {short_number(low or 0, 6)} to {high:,.0f}"
        case inspect.VarTupleType(
            item_type=inspect.UnionType(types=(item, inspect.VarTupleType()))
        ):
            return f"a list, or a list for each level, with each entry {_takes(item)}"
        case inspect.VarTupleType(item_type=item, max_length=most):
            return f"a list{f' of up to {most}' if most else ''}, each {_takes(item)}"
        case inspect.TupleType(item_types=items):
            return f"a list of {len(items)} numbers above 0"
        case inspect.BoolType():
            return "true or false"
        case inspect.StructType(tag=None, fields=fields) if all(f.required for f in fields):
            return f"a table with {' and '.join(field.name for field in fields)}"
        case inspect.StrType():
            return "text"
        case _:
            return "a table"
