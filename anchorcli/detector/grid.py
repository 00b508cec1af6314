"""The `grid` table: how many cells a side has on each level, and where their centers lie."""

from functools import cached_property
from math import log2
from typing import Annotated, Literal, NamedTuple, TypeAlias

from msgspec import Meta

from anchorcli.base.arithmetic import Numbers, larger, rounded, smaller
from anchorcli.base.errors import InputError
from anchorcli.base.limits import MAX_LEVELS
from anchorcli.detector.schema import Count, Side, TomlTable

BACKBONE_STRIDE = 32
"""Backbones go this far, whichever of their levels have anchors. So inputs are multiples of it."""

Offset: TypeAlias = Annotated[float, Meta(ge=-1024, le=1024)]
Clamp: TypeAlias = Literal["corners", "center-size"]
"""Which numbers of an anchor a framework keeps between 0 and the input's side."""


class Conv(TomlTable, frozen=True):
    """A convolution that makes a level from the one before."""

    kernel: Side
    stride: Side = 1
    padding: Count = 0


class Offsets(TomlTable, frozen=True):
    """An offset for each axis."""

    x: Offset
    y: Offset


class Axis(NamedTuple):
    """One level's cells along x or y. Each field is a number, or an array of them."""

    cells: Numbers
    step: Numbers
    offset: Numbers
    clamp: Clamp | None = None
    side: Numbers = 0
    """The input's side, which only `clamp` needs."""

    def center(self, cell: Numbers) -> Numbers:
        """The center of `cell`, in pixels."""
        center = (cell + self.offset) * self.step
        return self._inside(center) if self.clamp == "center-size" else center

    def edge(self, cell: Numbers, reach: Numbers) -> Numbers:
        """The point `reach` pixels on from the center of `cell`, in float64."""
        # Rounds to 2**-30 px, so that an edge which is 0 on paper is not -3.6e-15.
        edge = self.center(cell) + reach + 6_291_456.0 - 6_291_456.0
        return self._inside(edge) if self.clamp == "corners" else edge

    def span(self, cell: Numbers, size: Numbers) -> tuple[Numbers, Numbers]:
        """The two edges of an anchor `size` long that sits on `cell`."""
        half = size / 2
        return self.edge(cell, -half), self.edge(cell, half)

    def _inside(self, position: Numbers) -> Numbers:
        return smaller(larger(position, 0), self.side) + 0.0  # Adding 0 turns -0.0 into 0.0.


class Grid(TomlTable, frozen=True, kw_only=True, dict=True):
    """The levels, in the network's output order."""

    strides: Annotated[tuple[Side, ...], Meta(min_length=1, max_length=MAX_LEVELS)]
    rounding: Literal["ceil", "floor", "half-up"]
    last_convs: tuple[Conv, ...] = ()
    step: Literal["stride", "side/grid", "floor(side/grid)"] = "stride"
    offset: Offset | Offsets | Literal["half-if-divisible"] | tuple[Offset | Offsets, ...]
    order: Literal["row,column,base", "base,row,column"] = "row,column,base"
    levels: tuple[Count, ...] | None = None

    @cached_property
    def numbers(self) -> tuple[int, ...]:
        """Each level's number: log2 of its stride, rounded, or the next that is free."""
        numbers: list[int] = []
        for stride in self.strides:
            number = round(log2(stride))
            while number in numbers:
                number += 1
            numbers.append(number)
        return self.levels or tuple(numbers)

    @cached_property
    def convs(self) -> tuple[Conv | None, ...]:
        """For each level, the convolution that makes it, or None where its stride does."""
        return (None,) * (len(self.strides) - len(self.last_convs)) + self.last_convs

    def cells(self, side: Numbers) -> list[Numbers]:
        """The number of cells along a side of `side` pixels, on each level; 0 where none fits."""
        counts: list[Numbers] = []
        for stride, conv in zip(self.strides, self.convs, strict=True):
            if conv is None:
                counts.append(rounded(side / stride, self.rounding))
            else:
                count = (counts[-1] + 2 * conv.padding - conv.kernel) // conv.stride + 1
                counts.append(larger(count, 0) * (counts[-1] > 0))
        return [c.astype(int) for c in counts] if hasattr(side, "astype") else [*map(int, counts)]

    def axes(
        self, side: Numbers, name: Literal["x", "y"], clamp: Clamp | None = None
    ) -> list[Axis]:
        """Each level's axis along a side of `side` pixels: one length, or an array of them."""
        return [
            Axis(cells, self._step(side, stride, cells), self._offset(side, k, name), clamp, side)
            for k, (stride, cells) in enumerate(zip(self.strides, self.cells(side), strict=True))
        ]

    def _step(self, side: Numbers, stride: int, cells: Numbers) -> Numbers:
        if self.step == "stride":
            return stride
        cells = larger(cells, 1)
        return side / cells if self.step == "side/grid" else side // cells

    def _offset(self, side: Numbers, position: int, name: str) -> Numbers:
        offset = self.offset[position] if isinstance(self.offset, tuple) else self.offset
        if offset == "half-if-divisible":
            return 0.5 * (side % self.strides[position] == 0)
        return getattr(offset, name) if isinstance(offset, Offsets) else offset

    def check(self) -> None:
        """Refuse keys that disagree with the number of strides."""
        count = len(self.strides)
        if len(self.last_convs) >= count:
            raise InputError(
                f"grid.last_convs has {len(self.last_convs)} entries for {count} strides.",
                "At least the first level has to come from its stride.",
                key="grid.last_convs",
            )
        if isinstance(self.offset, tuple):
            self.check_per_level("grid.offset", len(self.offset))
        if self.levels is not None and not len(self.levels) == len(set(self.levels)) == count:
            raise InputError(
                f"grid.levels is {list(self.levels)}, but there are {count} strides.",
                "Give each level a number of its own, or leave the key out.",
                key="grid.levels",
            )

    def check_per_level(self, key: str, entries: int) -> None:
        """Refuse a list that should have one entry for each level, and has not."""
        if entries != len(self.strides):
            raise InputError(
                f"{key} has {entries} entries for {len(self.strides)} strides.",
                "Give one value for all levels, or one for each.",
                key=key,
            )
