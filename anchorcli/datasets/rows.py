"""The rows of many small text files, as YOLO and KITTI keep their boxes."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.errors import InputError
from anchorcli.io.text import split_lines, to_floats


@dataclass(frozen=True)
class Rows:
    """Where R rows are written."""

    files: Sequence[str]
    file: Ints
    """(R,) each row's position in `files`."""
    line: Ints
    """(R,)"""

    def error(self, row: int, cause: str, remedy: str) -> InputError:
        """An error that names the file and line of `row`."""
        return InputError(cause, remedy, path=self.files[self.file[row]], line=int(self.line[row]))

    def numbers(self, words: Sequence[str], counts: Ints) -> Floats:
        """`words`, of which each row has as many as `counts` says, as float64."""
        values = to_floats(words)
        for position in np.flatnonzero(~np.isfinite(values)).tolist():
            # A box that is not finite is counted as degenerate.
            if words[position].lower().lstrip("+-") not in ("nan", "inf"):
                row = int(np.searchsorted(np.cumsum(counts), position, "right"))
                cause = f"{words[position][:40]!r} is not a number."
                raise self.error(row, cause, "Correct the row, or remove it.")
            values[position] = np.nan
        return values


def split_rows(files: Sequence[str], texts: Sequence[str]) -> tuple[Rows, list[str]]:
    """The lines of `texts` that are neither empty nor comments, and where they are."""
    by_file = [split_lines(text) for text in texts]
    counts = np.fromiter(map(len, by_file), np.intp, len(by_file))
    lines = [line.strip(" \t\x1a\ufeff") for line in chain.from_iterable(by_file)]
    kept = [i for i, line in enumerate(lines) if line and line[0] != "#" and not line.isspace()]
    positions = np.array(kept, np.intp)
    file = np.repeat(np.arange(len(files)), counts)[positions]
    first = np.cumsum(counts) - counts
    return Rows(files, file, positions - first[file] + 1), [lines[i] for i in kept]


def joined(parts: Sequence[Rows]) -> Rows:
    """The rows of several batches of files as one."""
    starts = np.cumsum([0, *(len(part.files) for part in parts)])
    return Rows(
        [path for part in parts for path in part.files],
        np.concatenate([part.file + start for part, start in zip(parts, starts, strict=False)]),
        np.concatenate([part.line for part in parts]),
    )
