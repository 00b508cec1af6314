"""Sorting a model's tensors, in whatever order they come, into its head's outputs."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from anchorcli.base.arrays import Floats
from anchorcli.base.errors import InputError
from anchorcli.base.text import counted
from anchorcli.decoding.layout.axes import Output, fitting_layouts, is_flat
from anchorcli.detector.lattice import Lattice
from anchorcli.detector.output_rules import AnchorCountError

Tensors: TypeAlias = ArrayLike | Sequence[ArrayLike]
"""One array, or a list or tuple of arrays."""

_WIDEST_LIKELY = 300  # Values an anchor: past that, nearly anything fits a small level.


def as_tensors(values: Tensors) -> list[Floats]:
    """A caller's tensors as float32 or float64 arrays."""
    tensors: list[Floats] = []
    for value in values if isinstance(values, list | tuple) else [values]:
        try:
            tensor: NDArray[Any] = np.asarray(value)
        except (TypeError, ValueError):
            tensor = np.array(None)
        if tensor.dtype.kind in "iu":
            raise InputError(
                f"the tensor {_dimensions(tensor)} holds {tensor.dtype}, so it is quantized.",
                "Pass --quant SCALE,ZERO, from the model's description of that output.",
            )
        if tensor.dtype.kind != "f" or not tensor.size or not tensor.ndim:
            raise InputError("a tensor is empty, or no array of numbers.", "Pass the raw outputs.")
        tensors.append(tensor.astype(np.float64 if tensor.itemsize > 4 else np.float32, copy=False))
    return tensors


def group_outputs(tensors: Sequence[Floats], lattice: Lattice) -> list[Output]:
    """The outputs that `tensors` form, in the order given."""
    found: dict[int, Output] = {}
    left = dict(enumerate(tensors))
    while left:
        largest = max(left, key=lambda position: left[position].size)
        positions = _level_set(largest, left, lattice, len(tensors))
        if not positions and not fitting_layouts(left[largest], lattice, None):
            raise _misfit(left[largest], tensors, lattice)
        members = positions or [largest]
        found[min(members)] = Output(lattice, tuple(left.pop(position) for position in members))
    return [found[position] for position in sorted(found)]


def _level_set(
    largest: int, left: dict[int, Floats], lattice: Lattice, total: int
) -> list[int] | None:
    """The position of each level's tensor, in the output whose largest is at `largest`."""
    levels = lattice.levels
    counts = [level.count for level in levels]
    width = left[largest].size // max(counts)
    options = [
        [
            position
            for position, tensor in left.items()
            if tensor.size == level.count * width and fitting_layouts(tensor, lattice, level)
        ]
        for level in levels
    ]
    # Where sizes coincide, the order decides: output by output or level by level, either way up.
    outputs = total // len(levels)
    tries = [
        [largest + step * (k - counts.index(max(counts))) for k in range(len(levels))]
        for step in (1, outputs, -1, -outputs)
    ]
    if all(len(option) == 1 for option in options):
        tries.append([option[0] for option in options])
    for positions in tries:
        fit = all(position in option for position, option in zip(positions, options, strict=True))
        distinct = len(set(positions)) == len(levels)
        if fit and distinct and Output(lattice, tuple(left[p] for p in positions)).layouts:
            return positions
    return None


def _misfit(tensor: Floats, tensors: Sequence[Floats], lattice: Lattice) -> InputError:
    """Why `tensor` belongs to no output."""

    def fits(candidate: Floats) -> bool:
        return any(fitting_layouts(candidate, lattice, v) for v in (None, *lattice.levels))

    if tensor.ndim > 2 and not fits(tensor) and not is_flat(tensor[0]) and fits(tensor[0]):
        return InputError(
            f"the tensor {_dimensions(tensor)} is a batch of {len(tensor)} pictures.",
            "Decode one at a time: save tensor[0].",
        )
    levels = [v for v in lattice.levels if tensor.size <= v.count * _WIDEST_LIKELY]
    level = next((v for v in levels if fitting_layouts(tensor, lattice, v)), None)
    grids = ", ".join(f"{v.rows}x{v.columns}x{v.per_cell}" for v in lattice.levels)
    if level and not is_flat(tensor):
        cause = f"fits level {level.number}, but the other levels have no tensor to go with it."
    else:
        cause = f"does not fit this detector's {counted(lattice.total, 'anchor')}."
    return AnchorCountError(
        f"the tensor {_dimensions(tensor)} {cause}",
        f"At {lattice.shape}, the levels' rows x columns x anchors are {grids}. "
        "Pass every level, in order, and check --shape and --dtype.",
        (np.atleast_2d(other).shape for other in tensors),
        lattice.shape,
    )


def _dimensions(tensor: Floats) -> str:
    return "x".join(map(str, tensor.shape))
