"""Lines of text for a block of anchors, formatting each distinct value once.

A line is a sequence of fields. A field is an array of byte strings that broadcasts to the block's
(rows, columns, bases), and nearly always varies along only two of them.
"""

from collections.abc import Sequence
from typing import TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

from anchorcli.core.arrays import Floats, Ints

Field: TypeAlias = NDArray[np.bytes_]

_POWERS_OF_TEN = np.array([float(10**k) for k in range(23)])  # All that float64 holds exactly.


def decimals(values: Floats, *, keep_point: bool = False) -> Field:
    """Short decimals that read back as the float32 `values`; `keep_point` writes 32 as 32.0."""
    # NumPy's own formatting takes five times as long as rounding and then printing as JSON.
    exact = values.astype(np.float64) + 0.0
    whole_digits = np.floor(np.log10(np.maximum(np.abs(exact), 1e-30))).astype(int) + 1
    short = exact
    for digits in (9, 8, 7, 6):
        scale = _POWERS_OF_TEN.take(digits - whole_digits, mode="clip")
        rounded = np.rint(exact * scale) / scale
        short = np.where(rounded.astype(np.float32) == values, rounded, short)
    text = msgspec.json.encode(short.ravel().tolist())[1:-1] + b","
    words = (text if keep_point else text.replace(b".0,", b",")).split(b",")
    return np.array(words[:-1]).reshape(values.shape)


def integers(values: range, pattern: bytes = b"%d") -> Field:
    """The digits of each value."""
    return np.array([pattern % value for value in values])


_UNITS = np.stack([integers(range(1000)), integers(range(1000), b"%03d")])


def counter(start: int, shape: tuple[int, ...]) -> list[Field]:
    """Two fields, the thousands and the rest, that count up from `start` through `shape`."""
    stop = start + int(np.prod(shape))
    blocks = range(start // 1000, -(-stop // 1000))
    thousands = np.array([b"%d" % block if block else b"" for block in blocks]).repeat(1000)
    units = _UNITS[[min(block, 1) for block in blocks]].ravel()
    wanted = slice(start % 1000, stop - blocks.start * 1000)
    return [thousands[wanted].reshape(shape), units[wanted].reshape(shape)]


def join_lines(fields: Sequence[Field], shape: tuple[int, ...]) -> memoryview:
    """The text of every line of a block, in order, with nothing put between fields or lines."""
    lengths = [np.strings.str_len(field) for field in fields]
    line = np.zeros(shape, np.intp)
    for length in lengths:
        line += length
    ends = line.cumsum().reshape(shape)
    text = np.empty(ends.flat[-1] + max(field.itemsize for field in fields), np.uint8)
    starts = np.subtract(ends, line, out=line)
    shortest = [int(length.min()) for length in lengths]
    for k, (field, length) in enumerate(zip(fields, lengths, strict=True)):
        # A field is written with its padding if the rest of the line is sure to cover that.
        if field.itemsize <= sum(shortest[k:]):
            _scatter(text, starts, field)
        else:
            _scatter_unpadded(text, starts, field, length)
        starts += length
    return text[: ends.flat[-1]].data


def _scatter(text: NDArray[np.uint8], starts: Ints, words: Field) -> None:
    width = words.itemsize
    every_position = np.ndarray((len(text) - width + 1,), words.dtype, text.data, strides=(1,))
    every_position[starts] = words


def _scatter_unpadded(text: NDArray[np.uint8], starts: Ints, field: Field, length: Ints) -> None:
    varying = [axis for axis, size in enumerate(field.shape) if size > 1]
    starts = np.moveaxis(starts, varying, range(len(varying))).reshape(field.size, -1)
    words, length = field.reshape(-1, 1), length.ravel()
    for width in set(length.tolist()):
        chosen = length == width
        _scatter(text, starts[chosen], words[chosen].astype(f"S{width}"))
