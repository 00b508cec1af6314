"""Formatting one line of text per anchor, without formatting a number per anchor.

Every word of a line depends on the anchor's column or on its row, never on both. So the words are
formatted once along each axis, and NumPy copies them into place. `test_export.py` has the plain
version, which joins the words of each line one by one.

Copying a piece of text costs about the same whatever its length, so words are copied in pairs. A
*piece* is a word that depends on the column, followed by one that depends on the row:

    column word   "12,0,-22.627417,"
    row word      "................84.68629,"     (indented by NUL bytes, shown as dots)
    piece         "12,0,-22.627417,84.68629,"     (the bitwise OR of the two)
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise, starmap
from math import prod
from typing import Any, NamedTuple, TypeAlias

import msgspec
import numpy as np
from numpy.typing import DTypeLike, NDArray

from anchorcli.base.arithmetic import round_up_to
from anchorcli.base.arrays import Floats, Ints
from anchorcli.detector.anchors import fill

Words: TypeAlias = NDArray[np.bytes_]

_BLOCK_LINES = 1 << 14
_POWERS_OF_TEN = np.array([float(10**k) for k in range(23)])  # All that float64 holds exactly.


class Field(NamedTuple):
    """One word of every line. `words` broadcasts to (rows, bases) or to (columns, bases)."""

    words: Words | bytes
    by_row: bool


def decimals(values: Floats, *, keep_point: bool = False) -> Words:
    """Short decimals that read back as the float32 `values`. `keep_point` writes 32 as 32.0."""
    # NumPy's own formatting takes several times as long as rounding and then printing as JSON.
    distinct, inverse = np.unique(values + 0, return_inverse=True)
    short = exact = distinct.astype(np.float64)
    whole_digits = np.floor(np.log10(np.maximum(np.abs(exact), 1e-30))).astype(int) + 1
    for digits in (9, 8, 7, 6):
        scale = _POWERS_OF_TEN.take(digits - whole_digits, mode="clip")
        rounded = np.rint(exact * scale) / scale
        short = np.where(rounded.astype(np.float32) == distinct, rounded, short)
    text = msgspec.json.encode(short.tolist())[1:-1] + b","
    words = (text if keep_point else text.replace(b".0,", b",")).split(b",")
    return np.array(words)[inverse].reshape(values.shape)


class LineJoiner:
    """Joins fields into lines, one block at a time.

    All blocks share the same working arrays, since fresh memory would triple the time. So each
    block has to be written out before the next one is requested.
    """

    def __init__(self) -> None:
        self._buffers: dict[str, NDArray[np.uint8]] = {}

    def blocks(
        self, fields: Sequence[Field], grid: tuple[int, int, int], first_index: int | None = None
    ) -> Iterator[memoryview]:
        """The lines of a (rows, columns, bases) grid. With `first_index`, they are numbered."""
        pieces, per_row = _Pieces(fields, grid, first_index), grid[1] * grid[2]
        for lines in _line_blocks(grid[0], per_row, first_index):
            digits = 0 if first_index is None else len(str(first_index + lines.start))
            rows = slice(lines.start // per_row, -(-lines.stop // per_row))
            shape = (rows.stop - rows.start) * per_row, pieces.per_line
            text = self._buffer("pieces", shape, pieces.dtype)
            lengths = self._buffer("lengths", shape, np.intp)
            pieces.write(rows, digits, text, lengths)
            wanted = slice(lines.start % per_row, lines.start % per_row + len(lines))
            if first_index is not None:
                _write_numbers(text[wanted].view(np.uint64), first_index + lines.start, digits)
            yield self._concatenated(text[wanted].ravel(), lengths[wanted].ravel())

    def _concatenated(self, pieces: NDArray[np.void], lengths: Ints) -> memoryview:
        starts = self._buffer("starts", (len(pieces) + 1,), np.intp)
        starts[0] = 0
        lengths.cumsum(out=starts[1:])
        text = self._buffer("text", (pieces.nbytes + pieces.itemsize,), np.uint8)
        # Pieces are written in order, so each one's padding is covered by those that follow.
        at_every_byte = np.ndarray((starts[-1] + 1,), pieces.dtype, text.data, strides=(1,))
        at_every_byte[starts[:-1]] = pieces
        return text[: starts[-1]].data

    def _buffer(self, name: str, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        """An uninitialized array, in the memory that the last one with this name had."""
        size = prod(shape) * np.dtype(dtype).itemsize
        if len(self._buffers.get(name, ())) < size:
            self._buffers[name] = np.empty(2 * size, np.uint8)
        return self._buffers[name][:size].view(dtype).reshape(shape)


class _Pieces:
    """The pieces of a grid's lines. A numbered line's first column word is its number."""

    def __init__(
        self, fields: Sequence[Field], grid: tuple[int, int, int], first_index: int | None
    ) -> None:
        rows, columns, bases = grid
        empty = [np.zeros((columns, bases), "S1"), np.zeros((rows, bases), "S1")]
        pairs, pair_is_full = [empty.copy()], first_index is not None
        for words, by_row in fields:
            if pair_is_full and not by_row:
                pairs.append(empty.copy())
            pairs[-1][by_row] = np.strings.add(pairs[-1][by_row], words)
            pair_is_full = by_row
        left, right = (np.stack(words, -1) for words in zip(*pairs, strict=True))
        self._indents, self._row_lengths = np.strings.str_len(left), np.strings.str_len(right)
        if first_index is not None:
            self._indents[..., 0] = len(str(first_index + prod(grid)))
        longest = (self._indents.max((0, 1)) + self._row_lengths.max((0, 1))).max()
        width = round_up_to(int(longest), 32)  # NumPy copies 32 bytes faster than 24.
        self.per_line, self.dtype = len(pairs), np.dtype(f"V{width}")
        self._column_words = left.astype(f"S{width}").view(np.uint64).ravel()
        self._row_words = _indented(right.reshape(rows, -1), int(self._indents.max()), width)

    def write(self, rows: slice, digits: int, text: NDArray[np.void], lengths: Ints) -> None:
        """Fill two (lines, pieces) arrays for some rows, with room for a number of `digits`."""
        if digits:
            self._indents[..., 0] = digits
        row_words = self._row_words[rows]
        count, words, indents = row_words.shape
        choices = self._indents.reshape(-1, words) + indents * np.arange(words)
        text = text.reshape(count, -1)
        row_words.reshape(count, -1).take(choices.ravel(), axis=1, out=text, mode="wrap")
        text.view(np.uint64)[:] |= self._column_words
        fill(lengths, self._indents, self._row_lengths[rows], base_first=False)


def _line_blocks(rows: int, per_row: int, first_index: int | None) -> Iterator[range]:
    """Runs of lines that fit in the cache, and whose numbers have equally many digits."""
    total = rows * per_row
    cuts = {*range(0, total, max(_BLOCK_LINES // per_row, 1) * per_row), total}
    if first_index is not None:
        cuts |= {10**k - first_index for k in range(1, 19) if 0 < 10**k - first_index < total}
    return starmap(range, pairwise(sorted(cuts)))


def _indented(words: Words, most: int, width: int) -> NDArray[np.void]:
    """A (..., most + 1) view of each word after 0, 1, ... `most` NULs, in `width` bytes."""
    padded = np.zeros(words.shape, [("indent", f"V{most}"), ("word", f"S{width}")])
    padded["word"] = words
    shape, strides = (*words.shape, most + 1), (*padded.strides, -1)
    return np.ndarray(shape, f"V{width}", padded.view(np.uint8).data, most, strides)


def _write_numbers(lines: NDArray[np.uint64], first: int, digits: int) -> None:
    """Write consecutive numbers into the `digits` NUL bytes at the start of each line."""
    # A number is a piece too: its thousands, followed by its last three digits.
    thousands = range(first // 1000, (first + len(lines)) // 1000 + 1)
    high = np.array([b"%d" % k if k else b"" for k in thousands], "S16")[:, None].view(np.uint64)
    for k in range(-(-digits // 8)):
        numbers = high[:, k, None] | _last_digits(digits)[k]
        lines[:, k] |= numbers.ravel()[first % 1000 :][: len(lines)]


@cache
def _last_digits(digits: int) -> NDArray[np.uint64]:
    """(2, 1000) the 16 bytes of 000 to 999, placed at the end of a number with `digits` digits."""
    text = np.zeros((1000, 16), np.uint8)
    for place in range(min(digits, 3)):
        text[:, digits - 1 - place] = np.arange(1000) // 10**place % 10 + ord("0")
    return text.view(np.uint64).T.copy()
