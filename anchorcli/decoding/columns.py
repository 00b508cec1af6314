"""Some values for every anchor, left where they lie in a model's output tensors."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np

from anchorcli.base.arrays import Floats, Ints
from anchorcli.detector.coders.coder import Places
from anchorcli.detector.lattice import Lattice

SLACK = 0.02
"""How far quantization can move a value out of its range."""

_CHUNK = 1 << 17  # Values: their temporaries stay in the processor's cache.
_SAMPLE = 251  # A prime, so that the sample does not keep step with a grid.


@dataclass(frozen=True, eq=False)
class Columns:
    """An (N, C) table in anchor order, as one (H, W, A, C) view of each level, never copied."""

    lattice: Lattice
    views: tuple[Floats, ...]

    @property
    def width(self) -> int:
        """C, the values that each anchor has."""
        return int(self.views[0].shape[-1])

    def __getitem__(self, columns: slice) -> "Columns":
        return Columns(self.lattice, tuple(view[..., columns] for view in self.views))

    def rows(self, anchors: Ints) -> Floats:
        """The (M, C) float64 values of these anchors."""
        rows = np.empty((len(anchors), self.width))
        for position, here, cells in by_level(self.lattice, anchors):
            rows[here] = self.views[position][cells]
        return rows

    def reduce(self, function: Callable[[Floats], Floats]) -> Floats:
        """(N,) float64 in anchor order, from a `function` that takes (..., C) to (...)."""
        result = np.empty(self.lattice.total)
        for level, view in zip(self.lattice.levels, self.views, strict=True):
            steps = [step * result.itemsize for step in level.index_steps]
            cells = np.lib.stride_tricks.as_strided(result[level.start :], view.shape[:3], steps)
            # Cutting planes into bands would only shorten the runs that are read.
            planes = view.strides[-1] > view.itemsize
            band = level.rows if planes else _CHUNK // view[0].size + 1
            for top in range(0, level.rows, band):
                cells[top : top + band] = function(view[top : top + band])
        return result

    def highest(self) -> Floats:
        """Each anchor's largest value, (N,); NaN where it has one."""
        return self.reduce(row_maximum)

    def within(self, low: float, high: float) -> bool:
        """Whether every value is from `low` to `high`. The sample settles most cases."""
        return all(low <= part.min() and part.max() <= high for part in (self.sample, *self.views))

    @cached_property
    def sample(self) -> Floats:
        """The rows of a few hundred anchors, spread evenly."""
        return self.rows(spread(self.lattice.total))


def by_level(lattice: Lattice, anchors: Ints) -> Iterator[tuple[int, Ints, tuple[Ints, ...]]]:
    """Each level's position, where its anchors are in `anchors`, and their row, column and base."""
    for position, level in enumerate(lattice.levels):
        here = np.flatnonzero((anchors >= level.start) & (anchors < level.stop))
        if len(here):
            yield position, here, level.position(anchors[here])


def places(lattice: Lattice, anchors: Ints) -> Places:
    """The places of the anchors with these indices. No other anchor is built."""
    found = Places(np.empty(len(anchors), np.intp), *np.empty((4, len(anchors), 2)))
    for position, here, (row, column, base) in by_level(lattice, anchors):
        level = lattice.levels[position]
        found.level[here] = position
        found.center[here, 0] = level.x.center(column)
        found.center[here, 1] = level.y.center(row)
        found.size[here] = np.array(level.wh)[base]
        found.step[here] = level.x.step, level.y.step
        found.stride[here] = level.stride
    return found


def spread(total: int) -> Ints:
    """At most a few hundred of the indices below `total`, evenly spaced."""
    count = min(total, _SAMPLE)
    return np.arange(count) * total // max(count, 1)


def row_maximum(values: Floats) -> Floats:
    """`values.max(-1)`, which NumPy makes slow when each row is short and contiguous."""
    if values.strides[-1] != values.itemsize:
        highest = values.max(-1)
    elif values.shape[-1] < 32:
        highest = np.ascontiguousarray(np.moveaxis(values, -1, 0)).max(0)
    else:
        rows = np.ascontiguousarray(values).reshape(-1, values.shape[-1])
        highest = rows[np.arange(len(rows)), rows.argmax(1)].reshape(values.shape[:-1])
    return cast(Floats, highest)
