"""Building a lattice's anchors as an array."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby, pairwise
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.errors import InputError, option
from anchorcli.base.limits import MAX_ANCHORS
from anchorcli.base.results import Result
from anchorcli.base.shapes import Shape
from anchorcli.detector.coders.coder import Places
from anchorcli.detector.grid import Axis
from anchorcli.detector.lattice import Lattice, Level

if TYPE_CHECKING:
    from anchorcli.detector.model import Detector

_LOW_AND_HIGH = np.array([-0.5, 0.5])[:, None, None]


@dataclass(frozen=True, eq=False)
class Anchors(Result):
    """Every anchor of a lattice. `boxes` is (N, 4) float32, xyxy, in input pixels."""

    lattice: Lattice
    boxes: Floats

    @classmethod
    def of(cls, lattice: Lattice) -> Self:
        """Build the anchors of `lattice`."""
        check_count(lattice.total)
        inclusive = lattice.detector.sized().recipe.inclusive
        boxes = np.empty((lattice.total, 4), np.float32)
        for level, across, down in split_by_axis(lattice.levels, inclusive):
            fill(boxes[level.start : level.stop], across, down, level.base_first)
        return cls(lattice, boxes)

    @property
    def detector(self) -> "Detector":
        """The detector that these anchors belong to."""
        return self.lattice.detector

    @property
    def shape(self) -> Shape:
        """The input's height and width."""
        return self.lattice.shape

    def summary(self) -> str:
        """The numbers of anchors and levels, and the shape."""
        return self.lattice.summary()

    def __len__(self) -> int:
        return len(self.boxes)


def check_count(count: int) -> None:
    """Refuse more anchors than may be held or written at once."""
    if count > MAX_ANCHORS:
        raise InputError(
            f"that is {count:,} anchors, and the limit is {MAX_ANCHORS:,}.",
            f"Use a smaller {option('shape')} or fewer levels; "
            "grid, count and locate have no such limit.",
        )


def level_of(lattice: Lattice, anchors: Ints) -> Ints:
    """For each anchor's index, the position of its level in `lattice.levels`."""
    return np.searchsorted([level.stop for level in lattice.levels], anchors, "right")


def places(lattice: Lattice, anchors: Ints) -> Places:
    """Where the anchors with these indices sit. No other anchor is built."""
    found = Places(level_of(lattice, anchors), *np.empty((4, len(anchors), 2)))
    for position, level in enumerate(lattice.levels):
        if len(here := np.flatnonzero(found.level == position)):
            row, column, base = level.position(anchors[here])
            found.center[here, 0] = level.x.center(column)
            found.center[here, 1] = level.y.center(row)
            found.size[here] = np.array(level.wh)[base]
            if level.x.clamp == "corners":
                for k, (axis, cell) in enumerate([(level.x, column), (level.y, row)]):
                    low, high = axis.span(cell, found.size[here, k])
                    found.center[here, k], found.size[here, k] = (low + high) / 2, high - low
            found.step[here], found.stride[here] = (level.x.step, level.y.step), level.stride
    return found


def split_by_axis(
    levels: Sequence[Level], inclusive: bool, dtype: DTypeLike = np.float32
) -> Iterator[tuple[Level, Floats, Floats]]:
    """Each level with its anchors split in two: xyxy pixels with zeros for the other axis.

    `across` is (columns, A, 4) and `down` is (rows, A, 4); an anchor is the sum of one of each.
    """
    # These arrays are tiny, and NumPy's time goes by the call, so similar levels share calls.
    for per_cell, group in groupby(levels, lambda level: level.per_cell):
        alike = list(group)
        axes = [(level.x, [w for w, _ in level.wh]) for level in alike]
        axes += [(level.y, [h for _, h in level.wh]) for level in alike]
        cells = [axis.cells for axis, _ in axes]
        starts = [0, *accumulate(cells)]
        rows = [
            (start, axis.step, axis.offset, axis.side, *sizes)
            for start, (axis, sizes) in zip(starts, axes, strict=False)
        ]
        settings = np.array(rows, float).T.repeat(cells, axis=1)
        joined = Axis(cells, settings[1], settings[2], alike[0].x.clamp, settings[3])
        edges = joined.edge(np.arange(starts[-1]) - settings[0], settings[4:] * _LOW_AND_HIGH)
        if inclusive:
            edges[1] -= 1
        boxes, middle = np.zeros((starts[-1], per_cell, 4), dtype), starts[len(alike)]
        boxes.T[0::2, :, :middle] = edges[..., :middle]
        boxes.T[1::2, :, middle:] = edges[..., middle:]
        parts = [boxes[start:stop] for start, stop in pairwise(starts)]
        yield from zip(alike, parts[: len(alike)], parts[len(alike) :], strict=True)


def fill(out: NDArray[Any], across: NDArray[Any], down: NDArray[Any], base_first: bool) -> None:
    """Write every sum of a row of `down` and a column of `across` into `out`, in anchor order.

    The three have one dtype.
    """
    if base_first:
        for base, plane in enumerate(np.split(out, across.shape[1])):
            fill(plane, across[:, [base]], down[:, [base]], base_first=False)
    elif out.size:
        # A broadcast add would loop over a few floats at a time. Copying a whole cell as one
        # item, then adding whole rows, is twice as fast.
        rows = out.reshape(len(down), -1)
        cell = f"V{down[0].nbytes}"
        rows.view(cell)[:] = down.reshape(len(down), -1).view(cell)
        rows += across.ravel()
