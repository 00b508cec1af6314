"""Building a lattice's anchors as an array."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from anchorcli.core.arrays import Floats
from anchorcli.core.detector import Detector
from anchorcli.core.errors import InputError
from anchorcli.core.lattice import Lattice, Level
from anchorcli.core.limits import MAX_ANCHORS
from anchorcli.core.shapes import Shape


@dataclass(frozen=True, eq=False)
class Anchors:
    """Every anchor of a lattice. `boxes` is (N, 4) float32, xyxy, in tensor pixels."""

    lattice: Lattice
    boxes: Floats

    @classmethod
    def of(cls, lattice: Lattice) -> Self:
        """Build the anchors of `lattice`."""
        check_count(lattice.total)
        boxes = np.empty((lattice.total, 4), np.float32)
        for level in lattice.levels:
            across, down = level_edges(level, lattice.detector.recipe.inclusive)
            fill(boxes[level.start : level.stop], across, down, level.base_first)
        return cls(lattice, boxes)

    @property
    def detector(self) -> Detector:
        """The detector that these anchors belong to."""
        return self.lattice.detector

    @property
    def shape(self) -> Shape:
        """The tensor's height and width."""
        return self.lattice.shape

    def __len__(self) -> int:
        return len(self.boxes)


def check_count(count: int) -> None:
    """Refuse more anchors than may be held or written at once."""
    if count > MAX_ANCHORS:
        raise InputError(
            f"that is {count:,} anchors, and the limit is {MAX_ANCHORS:,}.",
            "Use a smaller --shape or fewer levels; grid, count and locate have no such limit.",
        )


def level_edges(level: Level, inclusive: bool = False) -> tuple[Floats, Floats]:
    """A level's anchors split by axis, as float64 xyxy with zeros for the other axis.

    `across` is (columns, A, 4) and `down` is (rows, A, 4); an anchor is the sum of one of each.
    """
    wh = np.array(level.wh, np.float64)
    across, down = (np.zeros((axis.cells, len(wh), 4)) for axis in (level.x, level.y))
    for k, (edges, axis) in enumerate(((across, level.x), (down, level.y))):
        edges[..., k], high = axis.span(np.arange(axis.cells)[:, None], wh[:, k])
        edges[..., k + 2] = high - inclusive
    return across, down


def fill(out: Floats, across: Floats, down: Floats, base_first: bool) -> None:
    """Write every sum of a row of `down` and a column of `across` into `out`, in anchor order."""
    across, down = across.astype(out.dtype), down.astype(out.dtype)
    if base_first:
        across, down = across.transpose(1, 0, 2)[:, None], down.transpose(1, 0, 2)[:, :, None]
    else:
        across, down = across[None], down[:, None]
    np.add(across, down, out=out.reshape(np.broadcast_shapes(across.shape, down.shape)))
