"""The error type for users' mistakes, and the ways in which a message names the way out."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

_on_command_line = False


class InputError(ValueError):
    """Bad usage or input: its place, its cause and the way out.

    `key` is the dotted detector key at fault, where there is one.
    """

    def __init__(
        self,
        cause: str,
        remedy: str = "",
        *,
        path: str | os.PathLike[str] | None = None,
        line: int | None = None,
        key: str | None = None,
    ) -> None:
        super().__init__(cause)
        self.cause = cause
        self.remedy = remedy
        self.path = path
        self.line = line
        self.key = key

    @property
    def headline(self) -> str:
        """The place and the cause."""
        place = [os.fspath(self.path)] if self.path is not None else []
        if self.line is not None:
            place.append(f"line {self.line}")
        return f"{', '.join(place)}: {self.cause}" if place else self.cause

    def __str__(self) -> str:
        return f"{self.headline}\n{self.remedy}" if self.remedy else self.headline

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickle would call __init__ with `args`, which does not suit the subclasses.
        return type(self).__new__, (type(self), *self.args), vars(self)


@contextmanager
def about_file(path: str | os.PathLike[str] | None) -> Iterator[None]:
    """Make `path` the place of any `InputError` that is raised meanwhile."""
    try:
        yield
    except InputError as error:
        error.path = path
        raise


@contextmanager
def command_line_wording() -> Iterator[None]:
    """Make the messages that are built meanwhile name options instead of Python keywords."""
    global _on_command_line
    before, _on_command_line = _on_command_line, True
    try:
        yield
    finally:
        _on_command_line = before


def worded(*, cli: str, python: str) -> str:
    """The version of a phrase that suits the caller. Do not call this at import time."""
    return cli if _on_command_line else python


def option(keyword: str, value: object = None, *, flag: str | None = None) -> str:
    """An argument as the caller types it: `--min-score 0.5`, or `min_score=0.5` in Python.

    `flag` is the option's name where it differs from the keyword. A switch has the value True.
    """
    flag = flag or f"--{keyword.replace('_', '-')}"
    if value is None:
        return worded(cli=flag, python=f"`{keyword}`")
    return worded(cli=flag if value is True else f"{flag} {value}", python=f"{keyword}={value!r}")


def setting(key: str, value: object) -> str:
    """An override of a detector's key as the caller types it: `--set input.fixed=false`."""
    text = str(value).lower() if isinstance(value, bool) else value
    return worded(cli=f"--set {key}={text}", python=f"load(..., {{{key!r}: {value!r}}})")


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence naming the choices nearest to `word`, with a trailing space, or nothing."""
    from difflib import get_close_matches

    nearest = get_close_matches(word.lower(), list(choices))
    return f"Did you mean {' or '.join(nearest)}? " if nearest else ""
