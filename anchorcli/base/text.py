"""Users' text, made safe to write, and numbers as people write them."""

import math
import os
import re
import shlex
from collections.abc import Sequence
from typing import Any

from anchorcli.base.errors import InputError

_MAX_DEPTH = 10


def printable(text: str) -> str:
    """`text` with line breaks, terminal escapes and other invisible characters spelled out."""
    if text.isprintable():
        return text
    return "".join(
        c if c.isprintable() or _belongs(c, text[k - 1 : k]) else ascii(c)[1:-1]
        for k, c in enumerate(text)
    )


def _belongs(character: str, previous: str) -> bool:
    """Whether it is a space of some script, or a joiner, as Persian words and emoji have."""
    return character in "\xa0\u3000" or (character in "\u200c\u200d" and not previous.isascii())


def inert_cell(text: str) -> str:
    """`text` as a CSV or TSV cell that a spreadsheet shows and does not run."""
    text = printable(text)
    return f"'{text}" if text.lstrip(' "').startswith(("=", "+", "-", "@")) else text


def shell_word(text: str) -> str:
    """`text` as one argument, in the quotes that this system's shell reads."""
    if os.name != "nt":
        return shlex.quote(text)
    if re.fullmatch(r"[\w.:/\\=+-]+", text):
        return text
    # cmd.exe and PowerShell agree only on plain double quotes. TOML takes single ones inside.
    return '"' + text.replace('"', "'") + '"'


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """`1 box` or `1,200 boxes`."""
    if count != 1:
        noun = plural or noun + ("es" if noun.endswith(("x", "s", "ch")) else "s")
    return f"{count:,} {noun}"


def named_levels(numbers: Sequence[int]) -> str:
    """`level 3` or `levels 3, 4`."""
    return f"{'levels' if len(numbers) > 1 else 'level'} {', '.join(map(str, numbers))}"


def short_number(value: float, decimals: int = 3) -> str:
    """`value` rounded, without trailing zeros: `45.255`, `32`."""
    text = f"{value:z.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def pixel_count(side: float) -> str:
    """A length in pixels, with a decimal if it has only one digit."""
    return short_number(side, int(side < 10))


def in_pixels(side: float) -> str:
    """The same with its unit."""
    return f"{pixel_count(side)} px"


def per_cell_text(per_cell: tuple[int, ...], separator: str = ", ") -> str:
    """`9`, or `2, 6` where the levels differ."""
    return separator.join(map(str, per_cell if len(set(per_cell)) > 1 else per_cell[:1]))


def percent(fraction: float, decimals: int = 1) -> str:
    """`fraction` as a percentage that is rounded to 0% or 100% only if it is exactly that."""
    text, step = f"{fraction:.{decimals}%}", 10.0 ** -(decimals + 2)
    if 0 < fraction < 1 and float(text[:-1]) in (0, 100):
        return f"<{step:.{decimals}%}" if fraction < 0.5 else f">{1 - step:.{decimals}%}"
    return text


def parse_number(text: str) -> float:
    """A finite decimal or fraction, such as `0.5` or `1/3`."""
    top, slash, bottom = text.partition("/")
    try:
        value = float(top) / float(bottom) if slash else float(top)
    except (ValueError, ZeroDivisionError):
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{text.strip()[:40]!r} is not a number.", "Write it like 32, 0.5 or 1/3.")
    return value


def parse_numbers(text: str) -> list[float]:
    """One or more numbers with commas or spaces between them."""
    words = re.sub(r"[][(),]", " ", text).split()
    return [parse_number(word) for word in words or [text]]


def parse_nested(text: str) -> list[Any]:
    """The numbers in `text`, nested as its brackets and semicolons nest them."""
    if ";" in text:
        return [parse_numbers(group) for group in text.split(";") if group.strip()]
    open_lists: list[list[Any]] = [[]]
    for token in re.findall(r"[][()]|[^][()\s,]+", text):
        if token in "[(" and len(open_lists) < _MAX_DEPTH:
            open_lists[-1].append([])
            open_lists.append(open_lists[-1][-1])
        elif token in "])" and len(open_lists) > 1:
            open_lists.pop()
        else:
            open_lists[-1].append(parse_number(token))
    whole = open_lists[0]
    return whole[0] if len(whole) == 1 and isinstance(whole[0], list) else whole
