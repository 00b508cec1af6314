"""Which levels, grids and widths a tensor of given dimensions can hold.

`layouts` answers for a level that is known, and `read_outputs` where nothing is known yet.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from math import gcd, prod
from typing import TypeAlias

from anchorcli.detector.output_rules import Layout

Dimensions: TypeAlias = tuple[int, ...]
Grids: TypeAlias = tuple[tuple[int, int], ...]

FORMS: dict[Layout, tuple[str, ...]] = {
    "channels-first": ("A C H W", "AC H W", "AC HW", "A C HW", "C AHW"),
    "channels-last": ("H W A C", "H W AC", "HW AC", "HW A C"),
    "bases-first": ("A H W C", "A HW C"),
}
"""The dimensions that a level's tensor may have. Letters that touch are multiplied."""
MASKS = 32
"""The mask prototypes, and so the coefficients per anchor, in the YOLOs and in YOLACT."""
NARROWEST_ANCHOR = 5
"""A box and one score."""


@lru_cache(1024)
def layouts(
    dimensions: Dimensions, anchors: Dimensions, plain: Layout = "channels-last"
) -> frozenset[Layout]:
    """The layouts in which a tensor can hold the `anchors`. `plain` is that of a row for each.

    `anchors` is a level's rows, columns and anchors per cell, or just the total of all levels.
    """
    width, remainder = divmod(prod(dimensions), count := prod(anchors))
    if remainder or is_flat(dimensions):
        return frozenset(() if remainder else FORMS)
    forms: list[tuple[Layout, Sequence[int]]] = [(plain, (count, width))]
    if len(anchors) == 1:
        forms.append(("channels-first", (width, count)))
    else:
        size = dict(zip("HWAC", (*anchors, width), strict=True)).__getitem__
        for layout, spellings in FORMS.items():
            forms += [(layout, [prod(map(size, a)) for a in form.split()]) for form in spellings]
    return frozenset(layout for layout, form in forms if long_axes(form) == long_axes(dimensions))


def long_axes(dimensions: Sequence[int]) -> Dimensions:
    """The dimensions other than 1, which say nothing about order."""
    return tuple(length for length in dimensions if length != 1)


def is_flat(dimensions: Dimensions) -> bool:
    """Whether a tensor has lost its dimensions. (N, 1) has not: it is one column."""
    is_column = len(dimensions) > 1 and dimensions[-1] == 1 and dimensions[-2] > 1
    return len(long_axes(dimensions)) <= 1 and not is_column


def is_prototypes(channels: int, grid: Dimensions, finest: Dimensions) -> bool:
    """Whether a feature map has a plane per mask, at twice the finest level's resolution."""
    return channels == MASKS and grid == tuple(2 * side for side in finest)


@dataclass(frozen=True)
class OutputReading:
    """One way to read a model's outputs: as rows of anchors, or as feature maps."""

    total: int
    """The number of anchors on all levels or, for feature maps, the number of cells."""
    rows: frozenset[int] = frozenset()
    """The number of anchors on each level, if the levels are separate outputs."""
    grids: frozenset[tuple[int, int]] = frozenset()
    """Each feature map's rows and columns."""
    widths: tuple[int, ...] = ()
    """For each output of the finest level, its values per row, or per cell of a feature map."""
    maps: frozenset[tuple[tuple[int, int], Dimensions]] = frozenset()
    """Each feature map's grid, and its dimensions for one image."""
    prototypes: tuple[int, int] | None = None
    """The rows and columns of the mask prototypes, whose coefficients `widths` leaves out."""

    @property
    def by_level(self) -> bool:
        """Whether several levels have to match, which rarely happens by chance."""
        return len(self.rows or self.grids) > 1

    @property
    def counts_anchors(self) -> bool:
        """Whether the anchors have an axis. In a plain feature map they share the channels."""
        return not self.grids or any(len(dimensions) == 4 for _, dimensions in self.maps)

    def allows(self, grids: Grids, per_cell: Sequence[int]) -> bool:
        """Whether levels that have the right total also divide it as the outputs do."""
        levels = set(zip(grids, per_cell, strict=True))
        if self.grids:
            return self.grids == set(grids) and all(
                layouts(dimensions, (*grid, k))
                for own, dimensions in self.maps
                for grid, k in levels
                if grid == own
            )
        return not self.rows or self.rows == {prod(grid) * k for grid, k in levels}


def anchors_per_cell(
    outputs: Sequence[Dimensions], grids: Grids, channels: Sequence[int]
) -> tuple[int, ...] | None:
    """How each grid's `channels` divide among its anchors, if the outputs have an axis for it."""
    readings = [reading for reading in read_outputs(outputs) if reading.counts_anchors]
    common = gcd(*channels)
    for width in (w for w in range(NARROWEST_ANCHOR, common + 1) if common % w == 0):
        per_cell = tuple(depth // width for depth in channels)
        total = sum(prod(grid) * k for grid, k in zip(grids, per_cell, strict=True))
        if any((r.grids or r.total == total) and r.allows(grids, per_cell) for r in readings):
            return per_cell
    return None


def read_outputs(outputs: Sequence[Dimensions]) -> list[OutputReading]:
    """Every way to read the dimensions of a model's outputs."""
    if len({len(dimensions) for dimensions in outputs}) == 1:
        return _as_rows(outputs) + _as_maps(outputs)
    rows = _as_rows([d for d in outputs if len(table_of(d)) < 3] or outputs)
    # Beside rows of anchors, feature maps either repeat all the levels or hold mask prototypes.
    groups = ([d for d in outputs if len(d) == rank and len(table_of(d)) > 2] for rank in (4, 5))
    maps = [reading for group in groups if group for reading in _as_maps(group)]
    levels = [m for m in maps if m.by_level and any(r.total % m.total == 0 for r in rows)]
    return levels or [_with_prototypes(reading, maps) for reading in rows]


def _with_prototypes(rows: OutputReading, maps: Sequence[OutputReading]) -> OutputReading:
    """`rows` without its mask coefficients, if a feature map has one prototype for each."""
    for prototypes in maps:
        if len(prototypes.grids) == 1 and prototypes.widths[0] in rows.widths:
            widths = list(rows.widths)
            widths.remove(prototypes.widths[0])
            return replace(rows, widths=tuple(widths), prototypes=min(prototypes.grids))
    return rows


def table_of(dimensions: Dimensions) -> Dimensions:
    """An output's dimensions without the batch size and without axes of length 1."""
    return dimensions if len(dimensions) < 3 else long_axes(dimensions[1:]) or (1,)


def _as_rows(outputs: Sequence[Dimensions]) -> list[OutputReading]:
    tables = list(map(table_of, outputs))
    if max(map(len, tables)) > 2:
        return []
    # A coarse level may have fewer rows than columns, so the largest table tells the axis.
    largest = max(tables, key=max)
    axis = largest.index(max(largest))
    rows = [table[axis] if len(table) == len(largest) else max(table) for table in tables]
    finest = [prod(t) // n for t, n in zip(tables, rows, strict=True) if n == max(rows)]
    widths = () if all(len(dimensions) == 1 for dimensions in outputs) else tuple(finest)
    levels = frozenset(rows)
    readings = [
        OutputReading(sum(levels), levels if len(levels) > 1 else frozenset(), widths=widths)
    ]
    if all(len(d) == 2 and d[0] == 1 for d in outputs):
        # Caffe flattens its outputs, of which the boxes have four values per anchor.
        flat = (n // 4 for n in sorted(levels) if n % 4 == 0)
        for rows_of_boxes in (n for n in flat if all(size % n == 0 for size in levels)):
            widths = tuple(size // rows_of_boxes for _, size in outputs)
            readings.append(OutputReading(rows_of_boxes, widths=widths))
    return readings


def _as_maps(outputs: Sequence[Dimensions]) -> list[OutputReading]:
    """Outputs of equal rank as feature maps, with each pair of adjacent axes as the grid."""
    rank, readings = len(outputs[0]), []
    batched = rank > 3 or all(dimensions[0] == 1 for dimensions in outputs)
    for axis in range(batched, rank - 1) if rank - batched > 2 else ():
        maps = [((d[axis], d[axis + 1]), d[batched:]) for d in outputs]
        grids = frozenset(grid for grid, _ in maps)
        widths = tuple(prod(own) // prod(grid) for grid, own in maps if grid == max(grids))
        cells = sum(map(prod, grids))
        readings.append(OutputReading(cells, grids=grids, widths=widths, maps=frozenset(maps)))
    return readings
