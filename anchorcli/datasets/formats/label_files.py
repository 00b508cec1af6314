"""Reading formats that have one small file per image, and the rows of those that are plain text."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.errors import InputError
from anchorcli.base.files import decode_text, is_image
from anchorcli.datasets.annotations import Annotations
from anchorcli.datasets.files import (
    MAX_LABEL_BYTES,
    absolute,
    first_rows,
    images_near,
    is_own_table,
    relative,
    split_path,
    stem,
    whole_bytes,
)
from anchorcli.datasets.formats import Request
from anchorcli.io.text import looks_numeric, split_lines, to_floats

_AT_ONCE = 10_000
_FIRST_BYTES = 200
"""These hold a row or a root, which settles nearly every file without decoding it."""
# Trainers write these beside labels, and they are mostly numbers too.
_TRAINERS_FILES = re.compile(r"(?i)(anchors|results|log)[^/]*$")


def label_contents(
    request: Request,
    recognizes: Callable[[str], bool],
    limit: int = MAX_LABEL_BYTES,
) -> Iterator[tuple[str, bytes]]:
    """The path and content of each file, except stray ones, which go to `request.strays`."""
    image_stems = cache(lambda folder: set(map(stem, images_near(absolute([folder + "/"])))))

    def is_stray(path: str, text: str) -> bool:
        lines = first_rows(text)
        if not lines or path == request.path or recognizes(text):
            return False
        # Trainers open the file that has an image's name, so that is a broken label file.
        if stems := image_stems(split_path(path)[0] or "."):
            return stem(path) not in stems
        if not path.lower().endswith(".txt") or _TRAINERS_FILES.search(path):
            return True
        return not any(map(_could_be_a_row, lines))

    for path in request.reporting(request.files):
        data = whole_bytes(path, limit)
        if recognizes(data[:_FIRST_BYTES].decode("latin-1")) or not data:
            yield path, data
        elif is_own_table(text := decode_text(data)):
            continue
        elif is_stray(path, text):
            request.strays.append(path)
        else:
            yield path, data


def _could_be_a_row(line: str) -> bool:
    """Whether a line has several numbers, no more words than numbers, and no image's name."""
    words = re.split(r"[\s,;]+", line)
    numbers = sum(map(looks_numeric, words))
    return numbers > 1 and numbers >= len(words) - numbers and not any(map(is_image, words))


@dataclass(frozen=True)
class Rows:
    """R lines that are neither empty nor comments, and the file of each."""

    files: Sequence[str]
    texts: list[str]
    file: Ints
    """(R,) each row's position in `files`."""
    comments: tuple[str, ...]

    def error(
        self, row: int, cause: str, remedy: str = "Correct the row, or remove it."
    ) -> InputError:
        """An error that names the file and line of `row`."""
        path, first = self.files[self.file[row]], np.searchsorted(self.file, self.file[row])
        lines = enumerate(_lines(decode_text(whole_bytes(path))), 1)
        numbers = [number for number, line in lines if line and not line.startswith(self.comments)]
        return InputError(cause, remedy, path=path, line=numbers[row - first])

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

    def annotations(
        self, format: str, request: Request, boxes: Floats, label: Ints, classes: Sequence[str]
    ) -> Annotations:
        """Annotations with one box per row, and one image of unknown size per file."""
        names, shapes = relative(self.files, request.root), np.zeros((len(self.files), 2), np.intp)
        return Annotations(
            format, names, shapes, boxes, self.file, label, classes, sources=self.files
        )


def read_rows(
    request: Request,
    recognizes: Callable[[str], bool],
    comments: tuple[str, ...] = ("#",),
) -> Rows:
    """The rows of the files, without the lines that start with one of `comments`."""
    texts: list[str] = []
    paths, counts = [], []
    for path, data in label_contents(request, recognizes):
        rows = list(filter(None, _lines(text := decode_text(data))))
        if any(map(text.__contains__, comments)):
            rows = [row for row in rows if not row.startswith(comments)]
        texts += rows
        paths.append(path)
        counts.append(len(rows))
    return Rows(paths, texts, np.repeat(np.arange(len(paths)), counts), comments)


def _lines(text: str) -> Iterator[str]:
    return map(str.strip, split_lines(text.replace("\x1a", "").replace("\ufeff", "")))
