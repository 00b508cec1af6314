"""A config's settings as nested dicts that know their lines, and typed ways to read them."""

import reprlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeVar

import msgspec
from msgspec import Meta

from anchorcli.base.errors import InputError, did_you_mean
from anchorcli.base.limits import MAX_PER_CELL, MAX_SIDE
from anchorcli.detector.schema import Positive, Side
from anchorcli.detector.source import Line

T = TypeVar("T")

MAX_DEPTH = 64


@dataclass(frozen=True)
class SettingType(Generic[T]):
    """What a setting may hold: a type for msgspec, and the same in words."""

    type: object
    words: str
    listed: bool = False
    """Whether a lone value stands for a list of one."""


def list_of(item: object) -> object:
    """The type of a list that is neither empty nor longer than any detector needs."""
    return Annotated[list[item], Meta(min_length=1, max_length=4 * MAX_PER_CELL)]  # type: ignore[valid-type]


Number = Annotated[float, Meta(ge=-1e9, le=1e9)]
Whole = Annotated[int, Meta(ge=-(2**31), le=2**31)]

NUMBER = SettingType[float](Number, "a number")
POSITIVE = SettingType[float](Positive, "a number above 0")
WHOLE = SettingType[int](Whole, "a whole number")
SIDE = SettingType[int](Side, f"a whole number from 1 to {MAX_SIDE:,}")
LEVEL = SettingType[int](Annotated[int, Meta(ge=0, le=16)], "a whole number from 0 to 16")
SWITCH = SettingType[bool](bool, "true or false")
WORD = SettingType[str](str, "text")
NUMBERS = SettingType[list[float]](list_of(Number), "numbers", listed=True)
POSITIVES = SettingType[list[float]](list_of(Positive), "numbers above 0", listed=True)
WHOLES = SettingType[list[int]](list_of(Whole), "whole numbers", listed=True)
SIDES = SettingType[list[int]](list_of(Side), f"whole numbers from 1 to {MAX_SIDE:,}", listed=True)
WORDS = SettingType[list[str]](list_of(str), "names", listed=True)
GROUPS = SettingType[list[list[float]]](list_of(list_of(Positive)), "lists of numbers above 0")


@dataclass(frozen=True)
class Unreadable:
    """A value that only running the config would give. It is an error once it is needed."""

    error: InputError


class Settings(dict[Any, Any]):
    """One block of a config. A setting that is None counts as left out."""

    def __init__(self, start: Line) -> None:
        super().__init__()
        self.start = start
        self.lines: dict[Any, Line] = {}

    def put(self, key: object, value: object, line: Line) -> None:
        """Set a key, and where it was written."""
        self[key], self.lines[key] = value, line

    def put_all(self, other: "Settings") -> None:
        """Set every key of `other`, and where it was written."""
        self.update(other)
        self.lines.update(other.lines)

    def line(self, key: str) -> Line:
        """Where `key` was written, or else where the block starts."""
        return self.lines.get(key, self.start)

    def has(self, key: str) -> bool:
        """Whether `key` is set."""
        return self.get(key) is not None

    def read(self, key: str, kind: SettingType[T], default: T | None = None) -> T:
        """The checked value of `key`, which is required unless it has a `default`."""
        value = self.get(key)
        if value is None:
            if default is None:
                remedy = f"Add it here: it takes {kind.words}."
                raise self.start.mistake("invalid", f"{key} is missing.", remedy)
            return default
        if kind.listed and not isinstance(value, list | tuple):
            value = [value]
        try:
            result: T = msgspec.convert(value, kind.type, strict=False)
        except (msgspec.ValidationError, UnicodeError):
            raise self._wrong(key, kind.words) from None
        return result

    def cap(self, key: str) -> int | None:
        """A limit on a count, or None if it is left out or is turned off with 0 or less."""
        most = self.read(key, WHOLE, 0)
        return most if most > 0 else None

    def block(self, *keys: str) -> "Settings":
        """The block that `keys` lead to; an empty one if it is left out."""
        block = self
        for key in keys:
            inner = block[key] if block.has(key) else Settings(block.start)
            if not isinstance(inner, Settings):
                raise block._wrong(key, "one block of settings")
            block = inner
        return block

    def blocks(self, key: str) -> "list[Settings]":
        """Every block under a key that may repeat."""
        value = self.get(key)
        blocks = [] if value is None else value if isinstance(value, list | tuple) else [value]
        if not all(isinstance(block, Settings) for block in blocks):
            raise self._wrong(key, "blocks of settings")
        return list(blocks)

    def only(self, known: Iterable[str]) -> None:
        """Refuse any other key, since it might change the anchors."""
        known = list(known)
        for key in self:
            if key not in known:
                raise self.line(key).error(
                    f"{key!s:.60} is not understood, and may change the anchors.",
                    f"{did_you_mean(str(key)[:60], known)}The settings are {', '.join(known)}.",
                )

    def _wrong(self, key: str, words: str) -> InputError:
        value = self[key]
        return first_unreadable(value) or self.line(key).mistake(
            "invalid", f"{key} cannot be {_Brief().repr(value):.60}.", f"It takes {words}."
        )


class _Brief(reprlib.Repr):
    """The start of a value: YAML aliases can make its whole text enormous."""

    def __init__(self) -> None:
        super().__init__()
        self.maxlevel = 2

    def repr_instance(self, x: object, level: int) -> str:
        return repr(x) if isinstance(x, float | bool | None) else "{...}"


def first_unreadable(value: object) -> InputError | None:
    """The error of the first `Unreadable` within `value`."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return next(filter(None, map(first_unreadable, value)), None)
    return value.error if isinstance(value, Unreadable) else None


def typed(word: str) -> int | float | str:
    """The number that `word` spells, or else `word`."""
    for number in (int, float):
        try:
            return number(word)
        except ValueError:
            continue
    return word
