"""Array types, arrays from a caller's values, and ways to order and sample indices."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from anchorcli.base.errors import InputError
from anchorcli.base.limits import MAX_WHOLE

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]

SAMPLE_SIZE = 1_000
GOLDEN = (5**0.5 - 1) / 2
"""Its multiples, less their whole parts, spread evenly from 0 to 1."""


def as_array(
    values: Any, name: str, dtype: DTypeLike | None = None, *, copy: bool = False
) -> NDArray[Any]:
    """A caller's lists, array or tensor as an array of numbers. An error calls it `name`.

    Set `copy` if a result keeps the array, so that the caller's later edits do not reach it.
    """
    try:
        array = np.asarray(values)
        if array.dtype.kind == "O" and values is not None:
            array = array.astype(np.float64)
        if array.dtype.kind in "biuf":
            return array.astype(dtype or array.dtype, copy=copy)
        reason = f"got {type(values).__name__}"
    except (TypeError, ValueError, RuntimeError) as error:
        reason = str(error).rstrip(".")
    raise InputError(
        f"{name} must be an array of numbers: {reason}.",
        "Pass a NumPy array, a tensor on the CPU, or lists of equal length.",
    )


def is_whole(values: Floats | Ints, least: int) -> Bools:
    """Whether each value is a whole number, from `least` up to the largest that int32 holds."""
    whole: Bools = (values >= least) & (values < MAX_WHOLE) & (values == values.round())
    return whole


def stable_sort(key: Ints) -> tuple[Ints, Ints]:
    """A stable order of `key`, which is int64 and not negative, and the keys in it."""
    bits = len(key).bit_length()
    if int(key.max(initial=0)).bit_length() + bits >= np.iinfo(np.int64).bits:
        order = np.argsort(key, kind="stable")
        return order, key[order]
    # Sorting values is several times faster than argsort, so each carries its own position.
    packed = key << bits
    packed |= np.arange(len(key))
    packed.sort()
    return packed & ((1 << bits) - 1), packed >> bits


def sample_rows(count: int) -> Ints:
    """`SAMPLE_SIZE` indices below `count`. A fixed step could meet one base anchor every time."""
    return (np.arange(SAMPLE_SIZE) * (1 + GOLDEN) % 1 * count).astype(np.intp)
