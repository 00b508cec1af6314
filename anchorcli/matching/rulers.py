"""One axis of many base anchors at once. Anchors are a lattice, so x and y never mix here."""

from typing import NamedTuple

import numpy as np

from anchorcli.base.arithmetic import Numbers
from anchorcli.base.arrays import Floats, Ints
from anchorcli.detector.grid import Axis

HAIR = 1e-9
"""Pixels: enough to keep a center that is on an edge on paper from counting as inside it."""


class Ruler(NamedTuple):
    """Where a base anchor repeats along x or y. A field is an array, or one value for all."""

    step: Numbers
    offset: Numbers
    size: Numbers
    """The base anchor's side, in pixels."""
    first: Numbers
    last: Numbers
    """The first and last cell that the detector keeps; `last` is the lower if it keeps none."""
    index_step: Numbers
    """How far the anchor's index moves for one cell."""
    inclusive: bool

    @property
    def axis(self) -> Axis:
        """The cells up to the last one kept."""
        return Axis(self.last + 1, self.step, self.offset)

    def take(self, rows: Ints) -> "Ruler":
        """The rulers at these flat positions."""
        return Ruler(*(pick(field, rows) for field in self))

    def cell(self, at: Numbers) -> Floats:
        """The fractional cell whose center would lie `at` so many pixels."""
        cell: Floats = at / self.step - self.offset
        return cell

    def kept(self, cell: Floats) -> Floats:
        """The kept cell nearest to a whole `cell`."""
        kept: Floats = np.minimum(np.maximum(cell, self.first), self.last)
        return kept

    def edges(self, cell: Numbers) -> tuple[Floats, Floats]:
        """The anchor's edges at `cell` as its float32 box holds them, with any +1 added back."""
        low, high = self.axis.span(cell, self.size)
        if self.inclusive:
            return _stored(low), _stored(high - 1) + 1
        return _stored(low), _stored(high)

    def overlap(self, cell: Numbers, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """The length that the anchor at `cell` shares with `low` to `high`, and its own length."""
        start, stop = self.edges(cell)
        shared = np.minimum(stop, high) - np.maximum(start, low)
        return np.maximum(shared, 0, out=shared), stop - start

    def between(self, low: Numbers, high: Numbers) -> tuple[Floats, Ints]:
        """The first kept cell whose center lies from `low` to `high`, and how many do."""
        first = np.maximum(np.ceil(self.cell(low)), self.first)
        last = np.minimum(np.floor(self.cell(high)), self.last)
        return first, np.maximum(last - first + 1, 0).astype(np.intp)

    def within(self, side: Numbers, rule: str) -> "Ruler":
        """Without the anchors that `matching.ignore_outside` discards at 0 and at `side`."""
        if rule == "center":
            return self._replace(last=np.minimum(np.floor(self.cell(side - HAIR)), self.last))
        # The frameworks keep x1 >= 0 and x2 < side. Each limit is one of two cells, and the
        # stored edge of the nearer one tells which.
        first = np.rint(self.cell(self.size / 2))
        first += self.edges(first)[0] < 0
        last = np.rint(self.cell(side + self.inclusive - self.size / 2))
        last -= self.edges(last)[1] >= side + self.inclusive
        return self._replace(first=np.maximum(first, 0), last=np.minimum(last, self.last))


def pick(values: Numbers, rows: Ints) -> Numbers:
    """`values` at flat positions `rows`, unless one value stands for all."""
    return values.take(rows) if getattr(values, "ndim", 0) else values


def _stored(edge: Floats) -> Floats:
    return edge.astype(np.float32).astype(np.float64)
