"""A table of values per anchor that is read in place from a model's output tensors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from anchorcli.base.arrays import Floats, Ints
from anchorcli.detector.lattice import Lattice
from anchorcli.io.tensors import Tensor

SLACK = 0.02
"""How far quantization can move a value out of its range."""

_CHUNK = 1 << 17  # Temporary arrays of this many values stay in the processor's cache.
_SAMPLE = 251  # A prime, so that the sample does not keep step with a grid.


class Block(NamedTuple):
    """Where one level lies in a contiguous tensor: the first value, and the steps to the next."""

    tensor: int
    offset: int
    cell: int
    base: int
    column: int


@dataclass(eq=False)
class Columns:
    """An (N, `width`) table in anchor order, with one block of `tensors` per level."""

    lattice: Lattice
    tensors: Sequence[Tensor]
    blocks: Sequence[Block]
    width: int

    def __getitem__(self, columns: slice) -> "Columns":
        chosen = range(self.width)[columns]
        blocks = [b._replace(offset=b.offset + chosen.start * b.column) for b in self.blocks]
        return Columns(self.lattice, self.tensors, blocks, len(chosen))

    def grid(self, position: int) -> Tensor:
        """The level at `position` as an (H, W, A, C) view."""
        level, block = self.lattice.levels[position], self.blocks[position]
        shape = (level.rows, level.columns, level.per_cell, self.width)
        tensor, steps = self.tensors[block.tensor], (block.cell * level.columns, *block[2:])
        strides = [step * tensor.itemsize for step in steps]
        return np.ndarray(shape, tensor.dtype, tensor, block.offset * tensor.itemsize, strides)

    @cached_property
    def views(self) -> list[Tensor]:
        """Each level as a view whose first three axes run in anchor order."""
        grids = [self.grid(position) for position in range(len(self.blocks))]
        return [np.moveaxis(g, 2, 0) for g in grids] if self.lattice.levels[0].base_first else grids

    def rows(self, anchors: Ints) -> Floats:
        """The (M, C) float64 values of these anchors."""
        rows = np.empty((len(anchors), self.width))
        for level, view in zip(self.lattice.levels, self.views if self.width else (), strict=False):
            here = np.flatnonzero((anchors >= level.start) & (anchors < level.stop))
            rows[here] = view[np.unravel_index(anchors[here] - level.start, view.shape[:3])]
        return rows

    def reduce(self, function: Callable[[Any], Any]) -> Floats:
        """(N,) float64 in anchor order, from a `function` that takes (..., C) to (...)."""
        result = np.empty(self.lattice.total)
        for level, view in zip(self.lattice.levels, self.views, strict=True):
            cells = result[level.start : level.stop].reshape(view.shape[:3])
            # Cutting planes into bands would only shorten the runs that are read.
            band = len(view) if view.strides[-1] > view.itemsize else _CHUNK // view[0].size + 1
            for top in range(0, len(view), band):
                cells[top : top + band] = function(view[top : top + band])
        return result

    def highest(self) -> Floats:
        """Each anchor's largest value, (N,). It is NaN if any of the anchor's values is."""
        return self.reduce(row_maximum)

    def within(self, low: float, high: float) -> bool:
        """Whether every value is from `low` to `high`. The sample settles most cases."""
        return all(low <= part.min() and part.max() <= high for part in (self.sample, *self.views))

    @cached_property
    def sample(self) -> Floats:
        """The rows of a few hundred evenly spaced anchors."""
        return self.rows(spread(self.lattice.total))


def spread(total: int) -> Ints:
    """At most a few hundred evenly spaced indices below `total`."""
    count = min(total, _SAMPLE)
    return np.arange(count) * total // max(count, 1)


def row_maximum(values: Tensor) -> Any:
    """`values.max(-1)`, which in NumPy is slow when each row is short and contiguous."""
    if values.strides[-1] != values.itemsize:
        return values.max(-1)
    if values.shape[-1] < 32:
        return np.ascontiguousarray(np.moveaxis(values, -1, 0)).max(0)
    rows = np.ascontiguousarray(values).reshape(-1, values.shape[-1])
    return rows[np.arange(len(rows)), rows.argmax(1)].reshape(values.shape[:-1])
