"""Lines of text for a lattice, formatting each distinct value once.

Every word of a line depends on the anchor's column or on its row, never on both. So the words are
formatted along the two axes, and the lines are put together from them with array operations.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

from anchorcli.base.arithmetic import round_up_to
from anchorcli.base.arrays import Floats, Ints
from anchorcli.detector.anchors import fill

Words: TypeAlias = NDArray[np.bytes_]

_COUNTER_BYTES = 16
_POWERS_OF_TEN = np.array([float(10**k) for k in range(23)])  # All that float64 holds exactly.


class Field(NamedTuple):
    """One place in every line. `words` broadcasts to (rows, bases) or to (columns, bases)."""

    words: Words
    by_row: bool


def decimals(values: Floats, *, keep_point: bool = False) -> Words:
    """Short decimals that read back as the float32 `values`; `keep_point` writes 32 as 32.0."""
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


def integers(values: range, pattern: bytes = b"%d") -> Words:
    """Each value, formatted by `pattern`."""
    return np.array([pattern % value for value in values])


class Lines:
    """The lines of a (rows, columns, bases) lattice, each the concatenation of `fields`.

    Placing a piece of text costs the same whatever its length, so fields are first joined into
    pieces: a left part that depends on the column, then a right part that depends on the row.
    """

    def __init__(self, fields: Sequence[Field], rows: int, columns: int, bases: int) -> None:
        # Once it has freed a block this large, glibc reuses the working arrays' memory instead of
        # handing it back to the system after every call, which would triple the time.
        np.empty(1 << 24, np.uint8)
        empty = [np.zeros((columns, bases), "S1"), np.zeros((rows, bases), "S1")]
        pieces = [empty.copy()]
        for k, (words, by_row) in enumerate(fields):
            if k and fields[k - 1].by_row and not by_row:
                pieces.append(empty.copy())
            pieces[-1][by_row] = np.strings.add(pieces[-1][by_row], words)
        left, self._right = (np.stack(parts, -1) for parts in zip(*pieces, strict=True))
        self._left_lengths = np.strings.str_len(left)
        self._right_lengths = np.strings.str_len(self._right)
        longest = self._left_lengths.max((0, 1)) + self._right_lengths.max((0, 1))
        longest[0] += _COUNTER_BYTES * fields[0].by_row
        self._width = round_up_to(int(longest.max()), 32)
        self._left = left.astype(f"S{self._width}").view(np.uint64).ravel()

    def text(self, rows: slice, number_from: int | None = None) -> memoryview:
        """The lines of some rows. If the first field is by row, they may start with a count."""
        right, room = self._right[rows], int(self._left_lengths.max())
        pieces = right.shape[-1]
        lengths = _sums(self._left_lengths, self._right_lengths[rows])
        choice = _sums(self._left_lengths * right.size, np.arange(right.size).reshape(right.shape))
        if number_from is not None:
            counter, digits = _counter(number_from, len(lengths) // pieces)
            lengths[::pieces] += digits
            choice[::pieces] += digits * right.size
            room = max(room, int(digits[-1]))
        # A piece is its right part, indented by its left part's length, over that left part.
        words = _indented(right, room, self._width).take(choice)
        bits = words.view(np.uint64)
        bits.reshape(len(right), -1)[:] |= self._left
        if number_from is not None:
            bits.reshape(len(counter), -1)[:, : counter.shape[1]] |= counter
        return _concatenate(words, lengths)


def _sums(across: Ints, down: Ints) -> Ints:
    out = np.empty(across.size * len(down), across.dtype)
    fill(out, across, down, base_first=False)
    return out


def _indented(words: Words, most: int, width: int) -> NDArray[np.void]:
    """(most + 1, words.size): each word after 0, 1, ... `most` NULs, in `width` bytes."""
    padded = np.zeros(words.size, [("room", f"V{most}"), ("word", f"S{width}")])
    padded["word"] = words.ravel()
    shape, strides = (most + 1, words.size), (-1, padded.itemsize)
    return np.ndarray(shape, f"V{width}", padded.view(np.uint8).data, most, strides).copy()


_UNITS = _indented(integers(range(1000), b"%03d"), 13, 16).view(np.uint64).reshape(14, 1000, 2)
_UNITS[0] = integers(range(1000)).astype("S16").view(np.uint64).reshape(1000, 2)


def _counter(start: int, count: int) -> tuple[Ints, Ints]:
    """The digits of `count` numbers from `start`, as a row of 8-byte words each, and how many."""
    blocks = range(start // 1000, -(-(start + count) // 1000))
    thousands = [b"%d" % block if block else b"" for block in blocks]
    indents = np.array([len(digits) for digits in thousands])
    size = 1 if indents[-1] <= 5 else 2
    words = _UNITS[..., :size].take(indents, axis=0)
    words |= np.array(thousands, f"S{8 * size}").view(np.uint64).reshape(-1, 1, size)
    lengths = (indents + 3).repeat(1000)
    if start < 100:
        lengths[:100], lengths[:10] = 2, 1
    wanted = slice(start % 1000, start % 1000 + count)
    return words.reshape(-1, size)[wanted], lengths[wanted]


def _concatenate(words: NDArray[np.void], lengths: Ints) -> memoryview:
    starts = np.zeros(len(lengths) + 1, np.intp)
    lengths.cumsum(out=starts[1:])
    text = np.empty(starts[-1] + words.itemsize, np.uint8)
    # Words are written in order, so each one's padding is covered by those that follow.
    at_every_byte = np.ndarray((starts[-1] + 1,), words.dtype, text.data, strides=(1,))
    at_every_byte[starts[:-1]] = words
    return text[: starts[-1]].data
