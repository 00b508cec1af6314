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
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import msgspec
import numpy as np
from numpy.typing import DTypeLike, NDArray

from anchorcli.base.arithmetic import round_up_to
from anchorcli.base.arrays import Floats
from anchorcli.detector.anchors import fill

Words: TypeAlias = NDArray[np.bytes_]

_BLOCK_LINES = 1 << 13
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


class Buffers(dict[str, NDArray[np.uint8]]):
    """Working memory that all blocks of an export share. Fresh memory would triple the time."""

    def array(self, name: str, size: int, dtype: DTypeLike) -> NDArray[Any]:
        """An uninitialized flat array, in the memory that the last one with this name had."""
        size *= np.dtype(dtype).itemsize
        if len(self.get(name, ())) < size:
            self[name] = np.empty(2 * size, np.uint8)
        return self[name][:size].view(dtype)


def join_lines(
    fields: Sequence[Field], grid: tuple[int, int, int], first_index: int | None, buffers: Buffers
) -> Iterator[memoryview]:
    """The lines of a (rows, columns, bases) grid, in blocks. Each block overwrites the last.

    With `first_index`, each line starts with its number, and the first field must be by row.
    """
    rows, columns, bases = grid
    per_row = columns * bases
    left, right = _pairs(fields, np.zeros((columns, bases), "S1"), np.zeros((rows, bases), "S1"))
    indents, row_lengths = np.strings.str_len(left), np.strings.str_len(right)
    if first_index is not None:  # The number takes the place of the first column word.
        indents[..., 0] = len(str(first_index + rows * per_row))
    # NumPy copies items of 32 bytes faster than items of 24.
    width = round_up_to(int((indents.max((0, 1)) + row_lengths.max((0, 1))).max()), 32)
    column_words = left.astype(f"S{width}").view(np.uint64).ravel()
    row_words = _indented(right.reshape(rows, -1), int(indents.max()), width)
    unindented = np.arange(row_words[0].size, step=row_words.shape[2]).reshape(bases, -1)

    block_rows = min(max(_BLOCK_LINES // per_row, 1), rows)
    pieces = buffers.array("pieces", block_rows * left.size, f"V{width}").reshape(block_rows, -1)
    lengths = buffers.array("lengths", pieces.size, np.intp).reshape(block_rows, -1)
    starts = buffers.array("starts", pieces.size + 1, np.intp)
    starts[0] = 0
    text = buffers.array("text", pieces.nbytes + width, np.uint8)
    at_every_byte = np.ndarray((pieces.nbytes + 1,), pieces.dtype, text.data, strides=(1,))

    for start, stop in _blocks(rows * per_row, block_rows * per_row, first_index):
        if first_index is not None:
            indents[..., 0] = len(str(first_index + start))
        block = slice(start // per_row, -(-stop // per_row))
        count = block.stop - block.start
        choices = row_words[block].reshape(count, -1)
        choices.take((unindented + indents).ravel(), axis=1, out=pieces[:count], mode="wrap")
        pieces[:count].view(np.uint64)[:] |= column_words
        fill(lengths[:count], indents, row_lengths[block], base_first=False)
        wanted = slice(start % per_row, start % per_row + stop - start)
        lines, sizes = (array.reshape(-1, left.shape[2])[wanted] for array in (pieces, lengths))
        if first_index is not None:
            _write_numbers(lines.view(np.uint64), first_index + start)
        sizes.cumsum(out=starts[1 : sizes.size + 1])
        # Pieces are written in order, so each one's padding is covered by those that follow.
        at_every_byte[starts[: sizes.size]] = lines.ravel()
        yield text[: starts[sizes.size]].data


def _pairs(fields: Sequence[Field], *empty: Words) -> list[Words]:
    """The column words, (columns, bases, P), and the row words, (rows, bases, P), of P pieces."""
    pairs = [list(empty)]
    for position, (words, by_row) in enumerate(fields):
        if position and fields[position - 1].by_row and not by_row:
            pairs.append(list(empty))
        pairs[-1][by_row] = np.strings.add(pairs[-1][by_row], words)
    return [np.stack(words, -1) for words in zip(*pairs, strict=True)]


def _blocks(total: int, size: int, first_index: int | None) -> Iterator[tuple[int, int]]:
    """The start and stop of runs of at most `size` lines whose numbers are equally long."""
    cuts = {*range(0, total, size), total}
    if first_index is not None:
        powers = range(len(str(first_index)), len(str(first_index + total)))
        cuts |= {10**power - first_index for power in powers}
    return pairwise(sorted(cuts))


def _indented(words: Words, most: int, width: int) -> NDArray[np.void]:
    """A (..., most + 1) view of each word after 0, 1, ... `most` NULs, in `width` bytes."""
    padded = np.zeros(words.shape, [("indent", f"V{most}"), ("word", f"S{width}")])
    padded["word"] = words
    shape, strides = (*words.shape, most + 1), (*padded.strides, -1)
    return np.ndarray(shape, f"V{width}", padded.view(np.uint8).data, most, strides)


def _write_numbers(lines: NDArray[np.uint64], first: int) -> None:
    """Write consecutive numbers of one length into the NUL bytes at the start of each line."""
    digits = len(str(first))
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
