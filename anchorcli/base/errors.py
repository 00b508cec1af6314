"""The one error type for users' mistakes."""

import os
from collections.abc import Iterable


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


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence naming the choices nearest to `word`, with a trailing space, or nothing."""
    from difflib import get_close_matches

    nearest = get_close_matches(word.lower(), list(choices))
    return f"Did you mean {' or '.join(nearest)}? " if nearest else ""
