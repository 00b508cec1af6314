"""A table of values per anchor that is read in place from a model's output tensors."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from math import ceil
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from anchorcli.base.arrays import Floats, Ints
from anchorcli.detector.lattice import Lattice
from anchorcli.io.tensors import Tensor, real_values

Quant: TypeAlias = tuple[float, float]
"""A scale and a zero point: a value is (stored - zero) * scale."""

SLACK = 0.02
"""How far quantization can move a value out of its range."""

CHUNK = 1 << 17
"""Temporary arrays of this many values stay in the processor's cache."""

_WIDE = 32  # From this many columns, NumPy is quick along each row.
# Enough anchors to measure a share of 2%, and a prime, so as not to keep step with a grid.
_SAMPLE = 251


class Block(NamedTuple):
    """Where one level lies in a contiguous tensor: the first value, and the steps to the next."""

    tensor: int
    offset: int
    cell: int
    base: int
    column: int


class _Run(NamedTuple):
    """Consecutive anchors that are one strided view of a tensor. It can span several levels."""

    start: int
    tensor: int
    shape: tuple[int, ...]
    offset: int
    strides: tuple[int, ...]
    quant: Quant | None


class Columns:
    """An (N, `width`) table in anchor order, with one block of `tensors` per level.

    Only the values that are asked for are dequantized, with each tensor's entry in `quants`.
    """

    def __init__(
        self,
        lattice: Lattice,
        tensors: Sequence[Tensor],
        blocks: Sequence[Block],
        width: int,
        quants: Sequence[Quant | None] = (),
    ) -> None:
        self.lattice, self.tensors, self.blocks = lattice, tensors, blocks
        self.width, self.quants = width, quants
        self._known_peaks: list[Tensor] | None = None

    def __getitem__(self, columns: slice) -> "Columns":
        chosen = range(self.width)[columns]
        if len(chosen) == self.width:
            return self
        blocks = [b._replace(offset=b.offset + chosen.start * b.column) for b in self.blocks]
        return Columns(self.lattice, self.tensors, blocks, len(chosen), self.quants)

    def cut(self, widths: Mapping[str, int]) -> dict[str, "Columns"]:
        """Consecutive parts of these widths, by name."""
        ends = zip(widths.items(), accumulate(widths.values()), strict=True)
        return {name: self[end - width : end] for (name, width), end in ends}

    def on(self, tensors: Sequence[Tensor]) -> "Columns":
        """The same columns of other tensors, which have the same dimensions and types."""
        if tensors is self.tensors or not self.width:
            return self
        other = Columns(self.lattice, tensors, self.blocks, self.width, self.quants)
        other._runs, other._views = self._runs, _views(self._runs, tensors)
        return other

    def rows(self, anchors: Ints) -> Floats:
        """The (M, C) float64 values of these anchors."""
        if len(self._runs) == 1:
            return _gather(self._runs[0], self._views[0], anchors)
        rows, order = np.empty((len(anchors), self.width)), anchors.argsort()
        anchors = anchors[order]
        bounds = [*anchors.searchsorted([run.start for run in self._runs]).tolist(), len(anchors)]
        for run, view, low, high in zip(self._runs, self._views, bounds, bounds[1:], strict=False):
            if low < high:
                rows[order[low:high]] = _gather(run, view, anchors[low:high] - run.start)
        return rows

    def reaching(self, minimum: float) -> Ints:
        """The anchors, in order, with a value of at least `minimum` or a NaN."""
        found = []
        for position, run in enumerate(self._runs):
            stored = minimum / run.quant[0] + run.quant[1] if run.quant else minimum
            view, here = self._views[position], None
            if self.width >= _WIDE and view.strides[-1] == view.itemsize and not self._known_peaks:
                here = _sparse_rows(view, stored)
            if here is None:
                here = _at_least(self._peaks()[position], stored)
            found.append(here + run.start if run.start else here)
        return np.concatenate(found) if len(found) > 1 else found[0]

    def highest(self) -> Floats:
        """Each anchor's largest value, (N,) float64. It is NaN if any of the anchor's is."""
        pairs = zip(self._runs, self._peaks(), strict=True)
        return np.concatenate([real_values(peaks, run.quant).ravel() for run, peaks in pairs])

    def reduce(self, function: Callable[[Floats], Floats]) -> Floats:
        """(N,) in anchor order, from a `function` that takes (..., C) floats to (...)."""
        results = (
            function(real_values(band, run.quant) if run.quant else band).ravel()
            for run, view in zip(self._runs, self._views, strict=True)
            for band in _bands(view)
        )
        return np.concatenate(list(results))

    def within(self, low: float, high: float) -> bool:
        """Whether every value is from `low` to `high`. The sample settles most cases."""
        if self.sample.min() < low or self.sample.max() > high:
            return False
        pairs = zip(self._runs, self._views, strict=True)
        ends = np.array([real_values(np.array([v.min(), v.max()]), run.quant) for run, v in pairs])
        return bool(low <= ends.min() and ends.max() <= high)

    @property
    def is_quantized(self) -> bool:
        """Whether every level is stored as whole numbers."""
        return bool(self.width and self.quants and all(self.quants[b.tensor] for b in self.blocks))

    @cached_property
    def sample(self) -> Floats:
        """The rows of a few hundred evenly spaced anchors."""
        return self.rows(spread(self.lattice.total))

    @cached_property
    def _views(self) -> list[Tensor]:
        return _views(self._runs, self.tensors)

    @cached_property
    def _runs(self) -> list[_Run]:
        """The levels, joined where they lie evenly spaced, since NumPy's time goes by the call."""
        runs: list[_Run] = []
        for level, block in zip(self.lattice.levels, self.blocks, strict=True):
            axes = [(level.rows * level.columns, block.cell), (level.per_cell, block.base)]
            (outer, far), (inner, near) = axes[::-1] if level.base_first else axes
            if outer == 1 or inner == 1 or far == inner * near:
                shape, steps = [level.count], [far if inner == 1 else near]
            else:
                shape, steps = [outer, inner], [far, near]
            size = self.tensors[block.tensor].itemsize
            strides = tuple(step * size for step in (*steps, block.column))
            quant = self.quants[block.tensor] if self.quants else None
            run = _Run(
                level.start, block.tensor, (*shape, self.width), block.offset * size, strides, quant
            )
            if runs and _continues(runs[-1], run):
                run = runs.pop()
                run = run._replace(shape=(run.shape[0] + shape[0], *run.shape[1:]))
            runs.append(run)
        return runs

    def _peaks(self) -> list[Tensor]:
        """For each run, its anchors' largest values as they are stored."""
        if self.width == 1:
            return self._views
        if self._known_peaks is None:
            peaks = ([*map(row_maximum, _bands(view))] for view in self._views)
            self._known_peaks = [np.concatenate(p) if p[1:] else p[0] for p in peaks]
        return self._known_peaks


def _views(runs: list[_Run], tensors: Sequence[Tensor]) -> list[Tensor]:
    return [
        np.ndarray(shape, tensors[tensor].dtype, tensors[tensor], offset, strides)
        for _, tensor, shape, offset, strides, _ in runs
    ]


def _continues(run: _Run, following: _Run) -> bool:
    first, second = ((each.tensor, each.strides, each.shape[1:]) for each in (run, following))
    return first == second and following.offset == run.offset + run.shape[0] * run.strides[0]


def _at_least(values: Tensor, stored: float) -> Ints:
    """The flat positions of the values that reach `stored`, or are NaN."""
    if values.dtype.kind == "f":
        return (~(values < stored)).ravel().nonzero()[0]
    # Comparing integers with a float would first convert every one of them.
    return (values >= ceil(max(stored, -1e18))).ravel().nonzero()[0]


def _sparse_rows(view: Tensor, stored: float) -> Ints | None:
    """The rows with a value that reaches `stored`, or None if there are many such values.

    Comparing every value is several times faster than finding each row's maximum.
    """
    found, start, width = [], 0, view.shape[-1]
    for band in _bands(view):
        hits = _at_least(band, stored)
        if len(hits) > band.size // width // 2:
            return None
        found.append(hits // width + start)
        start += band.size // width
    rows = np.concatenate(found)
    return rows[np.concatenate(([True], rows[1:] != rows[:-1]))[: len(rows)]]


def _gather(run: _Run, view: Tensor, local: Ints) -> Floats:
    if view.ndim == 3:
        return real_values(view[divmod(local, view.shape[1])], run.quant)
    # `take` is faster, but would first copy a view that is not contiguous.
    return real_values(view.take(local, 0) if view.flags.c_contiguous else view[local], run.quant)


def _bands(view: Tensor) -> list[Tensor]:
    """`view` cut along its first axis into pieces that fit the processor's cache."""
    # Cutting planes into bands would only shorten the runs that are read.
    if view.size <= CHUNK or view.strides[-1] > view.itemsize:
        return [view]
    rows = CHUNK // view[0].size + 1
    return [view[top : top + rows] for top in range(0, len(view), rows)]


def dimensions_text(tensor: Tensor) -> str:
    """A tensor's dimensions as in `1x896x16`."""
    return "x".join(map(str, tensor.shape))


def are_probabilities(columns: Columns) -> bool:
    """Whether all values are from 0 to 1. Logits never are, since most anchors hold nothing."""
    return columns.within(-SLACK, 1 + SLACK)


def from_0_to_1(values: Floats, scale: float = 1) -> bool:
    """Whether all values are from 0 to 1, a range that `scale` widens about its middle."""
    return bool((np.abs(values - 0.5) <= scale / 2 + SLACK).all())


def spread(total: int) -> Ints:
    """At most a few hundred evenly spaced indices below `total`."""
    count = min(total, _SAMPLE)
    return np.arange(count) * total // max(count, 1)


def row_maximum(values: Tensor) -> Any:
    """`values.max(-1)`, which in NumPy is slow when each row is short and contiguous."""
    if values.strides[-1] != values.itemsize:
        return np.maximum.reduce(values, -1)
    if values.shape[-1] < _WIDE:
        return np.ascontiguousarray(np.moveaxis(values, -1, 0)).max(0)
    rows = np.ascontiguousarray(values).reshape(-1, values.shape[-1])
    return rows[np.arange(len(rows)), rows.argmax(1)].reshape(values.shape[:-1])
