"""Reading formats that keep one object per line in many small text files."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.errors import InputError
from anchorcli.datasets.formats.interface import Request
from anchorcli.io.text import split_lines, to_floats

_AT_ONCE = 1_000


@dataclass(frozen=True)
class Rows:
    """R lines that are neither empty nor comments, and where each is written."""

    files: Sequence[str]
    texts: list[str]
    file: Ints
    """(R,) each row's position in `files`."""
    line: Ints
    """(R,) each row's line number."""

    def error(
        self, row: int, cause: str, remedy: str = "Correct the row, or remove it."
    ) -> InputError:
        """An error that names the file and line of `row`."""
        return InputError(cause, remedy, path=self.files[self.file[row]], line=int(self.line[row]))

    def numbers(self, texts: Sequence[str]) -> Floats:
        """All numbers in `texts`, one text per row, as a flat array. `nan` and `inf` become NaN."""
        parts: list[Floats] = [np.empty(0)]
        for start in range(0, len(texts), 10 * _AT_ONCE):
            some = texts[start : start + 10 * _AT_ONCE]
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
    paths: list[str] = []
    texts: list[str] = []
    file, line = [np.empty(0, np.intp)], [np.empty(0, np.intp)]
    contents = request.texts(files)
    while batch := list(islice(contents, _AT_ONCE)):
        by_file = [split_lines(text) for _, text in batch]
        counts = np.fromiter(map(len, by_file), np.intp, len(by_file))
        lines = [text.strip(" \t\x1a\ufeff") for text in chain.from_iterable(by_file)]
        kept = [i for i, text in enumerate(lines) if text and text[0] != "#" and not text.isspace()]
        positions = np.array(kept, np.intp)
        owner = np.repeat(np.arange(len(batch)), counts)[positions]
        file.append(owner + len(paths))
        line.append(positions - (np.cumsum(counts) - counts)[owner] + 1)
        paths += (path for path, _ in batch)
        texts += (lines[i] for i in kept)
    return Rows(paths, texts, np.concatenate(file), np.concatenate(line))
