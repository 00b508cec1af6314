"""Numbers and lists of them as Python, YAML and protobuf text write them."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

from anchorcli.base.text import short_number

Nested: TypeAlias = float | Sequence["Nested"]


def joined(values: Iterable[float], separator: str) -> str:
    """Numbers with `separator` between them."""
    return separator.join(map(literal, values))


def literal(value: Nested, brackets: str = "[]") -> str:
    """A number or nested lists of them, as both Python and YAML write it."""
    if not isinstance(value, Sequence):
        return short_number(value, 10)
    comma = "," * (brackets == "()" and len(value) == 1)
    return f"{brackets[0]}{', '.join(literal(v, brackets) for v in value)}{comma}{brackets[1]}"


def keyword_rows(key: str, groups: Sequence[Nested], brackets: str = "[]") -> list[str]:
    """A keyword argument with a line for each level."""
    rows = (f"    {literal(group, brackets)}," for group in groups)
    return [f"{key}={brackets[0]}", *rows, f"{brackets[1]},"]


def keywords(**values: Nested) -> list[str]:
    """Keyword arguments, one to a line."""
    return [f"{key}={literal(value)}," for key, value in values.items()]


def call_lines(head: str, arguments: list[str]) -> list[str]:
    """A call, with its arguments indented."""
    return [f"{head}(", *(f"    {argument}" for argument in arguments), ")"]


def proto_fields(**values: Nested | None) -> list[str]:
    """Protobuf text, with a line for each value of a repeated field, and none for None."""
    return [
        f"{key}: {literal(item)}"
        for key, value in values.items()
        if value is not None
        for item in (value if isinstance(value, Sequence) else [value])
    ]
