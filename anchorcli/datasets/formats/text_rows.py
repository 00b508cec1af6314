"""Reading formats that keep one object per line in many small text files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.errors import InputError
from anchorcli.datasets.files import text_of
from anchorcli.datasets.formats import Request
from anchorcli.io.text import split_lines, to_floats

_AT_ONCE = 10_000


@dataclass(frozen=True)
class Rows:
    """R lines that are neither empty nor comments, and the file of each."""

    files: Sequence[str]
    texts: list[str]
    file: Ints
    """(R,) each row's position in `files`."""

    def error(
        self, row: int, cause: str, remedy: str = "Correct the row, or remove it."
    ) -> InputError:
        """An error that names the file and line of `row`."""
        path, first = self.files[self.file[row]], np.searchsorted(self.file, self.file[row])
        lines = [n for n, text in enumerate(_lines(path), 1) if text and text[0] != "#"]
        return InputError(cause, remedy, path=path, line=lines[row - first])

    def numbers(self, texts: Sequence[str]) -> Floats:
        """All numbers in `texts`, one text per row, as a flat array. `nan` and `inf` become NaN."""
        parts: list[Floats] = [np.empty(0)]
        for start in range(0, len(texts), _AT_ONCE):
            some = texts[start : start + _AT_ONCE]
            words = " ".join(some).split()
            parts.append(values := to_floats(words))
            for position in np.flatnonzero(~np.isfinite(values)).tolist():
                if (word := words[position]).lower().lstrip("+-") not in ("nan", "inf"):
                    row = next(i for i, text in enumerate(some, start) if word in text.split())
                    raise self.error(row, f"{word[:40]!r} is not a number.")
                values[position] = np.nan
        return np.concatenate(parts)


def read_rows(request: Request, files: Sequence[str]) -> Rows:
    """The rows of `files`."""
    texts: list[str] = []
    counts = []
    for path in request.reporting(files, every=1000):
        rows = [text for text in _lines(path) if text and text[0] != "#"]
        texts += rows
        counts.append(len(rows))
    return Rows(files, texts, np.repeat(np.arange(len(files)), counts))


def _lines(path: str) -> Iterator[str]:
    text = text_of(path).replace("\x1a", "").replace("\ufeff", "")
    return map(str.strip, split_lines(text))
