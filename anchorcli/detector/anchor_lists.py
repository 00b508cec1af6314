"""The `anchors` override: widths and heights, as Darknet, YOLOv5 and checkpoints print them."""

import os
import re
from collections.abc import Sequence
from itertools import accumulate, pairwise
from math import prod
from typing import Any, TypeAlias

from anchorcli.base.errors import InputError, about_file, worded
from anchorcli.base.files import read_text
from anchorcli.base.text import counted, parse_nested, parse_number

Pairs: TypeAlias = list[list[float]]

_EXAMPLE = '"10,13 16,30; 30,61 62,45"'
_MAX_BYTES = 1 << 16
ARRAY_SUFFIXES = (
    *(".npy", ".npz", ".json"),
    *(".h", ".hpp", ".inc", ".c", ".cc", ".cpp", ".m", ".mm", ".cs", ".go", ".rs"),
    *(".js", ".mjs", ".ts", ".dart", ".swift", ".kt", ".java"),
)
# What surrounds the numbers in a cfg, a YAML file, a CSV file or the repr of a tensor.
_DECORATION = re.compile(
    r"#.*|\b(?:device|dtype|requires_grad)=[^,)]*|\b(?:\w+\.)?(?:tensor|array)(?=\()"
    r"|^[ \t]*(?:\w{0,20}anchors\w{0,20} *[=:]|-(?=\s))",
    re.IGNORECASE | re.MULTILINE,
)
_WIDTHS = ("width", "w", "anchorwidth", "anchorw")
_HEIGHTS = ("height", "h", "anchorheight", "anchorh")


def anchors_file(value: object) -> str | None:
    """The path that the override gives, or None if it gives the numbers themselves."""
    if isinstance(value, os.PathLike):
        return str(value)
    if isinstance(value, str) and (
        os.path.exists(value) or re.fullmatch(r".*\.[a-zA-Z]\w*|-", value)
    ):
        return value
    return None


def anchor_groups(
    value: Any, strides: Sequence[float], current: Sequence[Pairs], unit: str
) -> list[Pairs]:
    """One group of [width, height] per level, from a path, text or nested lists.

    Groups keep their order. A flat list is dealt to the levels, the smallest anchors to the
    smallest stride. `current` is the table that the result replaces, and `unit` its unit.
    """
    with about_file(path := anchors_file(value)):
        return _groups(_read(path, unit) if path else value, strides, current)


def _read(path: str, unit: str) -> Any:
    """A file's text, or its numbers if it is NumPy's, JSON or source code."""
    if not path.lower().endswith(ARRAY_SUFFIXES):
        return read_text(path, _MAX_BYTES)
    from anchorcli.detector.anchor_files import read_sizes  # It needs NumPy.

    return read_sizes(path, unit)


def _groups(value: Any, strides: Sequence[float], current: Sequence[Pairs]) -> list[Pairs]:
    items = (_table(value) or _parse(value)) if isinstance(value, str) else value
    items = items if isinstance(items, list | tuple) else [items]
    while len(items) == 1 and isinstance(items[0], list | tuple):
        items = items[0]
    rows = list(map(_flatten, items))
    separated = isinstance(value, str) and ";" in value
    if any(len(row) > 2 for row in rows) or (separated and len(rows) == len(strides)):
        groups = [_pairs(row) for row in rows]
        return groups if len(strides) > 1 or separated else [_pairs(_flatten(rows))]
    return _dealt(_pairs(_flatten(rows)), strides, current)


def _table(text: str) -> list[Pairs]:
    """The pairs of a table whose header names them, by level if it has that column; or none."""
    if not re.search(r"(?im)^[^#\n]*(?<![a-z])w(idth)?(?![a-z])", text):
        return []
    from anchorcli.io.tables import parse_table  # It needs NumPy, which other lists do not.

    table = parse_table(text.encode(errors="replace"), "")
    width, height = table.find(*_WIDTHS), table.find(*_HEIGHTS)
    if width is None or height is None:
        return []
    level = table.find("level", "stride")
    levels = range(len(table)) if level is None else table.texts(level)
    groups: dict[object, Pairs] = {}
    for key, pair in zip(levels, table.numbers([width, height]).tolist(), strict=True):
        groups.setdefault(key, []).append(pair)
    return list(groups.values())


def _parse(text: str) -> list[Any]:
    """The nested numbers in `text`, without what surrounds them."""
    text = _DECORATION.sub(" ", text.replace('"', " "))
    rest, _, last = text.strip().rpartition("\n")
    # Darknet's gen_anchors.py adds a line with the mean IoU.
    if re.fullmatch(r"0\.\d+", last) and rest and len(re.findall(r"[^\s,;]+", rest)) % 2 == 0:
        text = rest
    # With one pair on each line, a semicolon is between a width and its height.
    text = re.sub(r"(?m)^([\d.]+);(?=[\d.]+\s*$)", r"\1,", text)
    try:
        return parse_nested(re.sub(r"(?<=\d)[x\u00d7](?=\d)", ",", text))
    except InputError as error:
        raise InputError(
            error.cause,
            f"Give only widths and heights, such as {_EXAMPLE}. Pass a whole config to "
            + worded(cli="-c.", python="`load` itself."),
        ) from None


def _flatten(value: Any) -> list[float]:
    if isinstance(value, list | tuple):
        return [number for item in value for number in _flatten(item)]
    return [parse_number(str(value))]


def _pairs(numbers: list[float]) -> Pairs:
    if len(numbers) % 2 or not numbers:
        raise InputError(
            f"a group has {counted(len(numbers), 'number')}, which do not pair up.",
            f"Give a width and a height for each anchor: {_EXAMPLE}.",
        )
    return [numbers[k : k + 2] for k in range(0, len(numbers), 2)]


def _dealt(pairs: Pairs, strides: Sequence[float], current: Sequence[Pairs]) -> list[Pairs]:
    levels = len(strides)
    own = [pair for group in current for pair in group]
    as_many = len(own) == len(pairs)
    if as_many and levels > 1 and {*map(tuple, own)} <= {*map(tuple, pairs)}:
        # This is the list that the table came from, and its masks may skip or repeat a pair.
        return list(current)
    if as_many and len(current) == levels:
        counts = [len(group) for group in current]
    elif len(pairs) % levels == 0:
        counts = [len(pairs) // levels] * levels
    else:
        raise InputError(
            f"{counted(len(pairs), 'anchor')} cannot be shared evenly among {levels} levels.",
            f'Separate the levels with ";", in the order of the strides: {_EXAMPLE}.',
        )
    # Darknet's masks take a list in its order, and some scripts sort it by width, not by area.
    # Sizes in cells stay in their order too, since it is what gives them away to `faults`.
    in_cells = max(map(prod, pairs)) < max(strides) ** 2 and any(n % 1 for n in _flatten(pairs))
    by_width = all(a[0] <= b[0] for a, b in pairwise(pairs))
    if levels > 1 and not (in_cells or by_width):
        pairs = sorted(pairs, key=prod)
    finest_first = sorted(range(levels), key=lambda level: strides[level])
    ends = dict(zip(finest_first, accumulate(counts[k] for k in finest_first), strict=True))
    return [pairs[ends[k] - counts[k] : ends[k]] for k in range(levels)]
