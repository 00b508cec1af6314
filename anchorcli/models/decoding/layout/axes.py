"""Working out from their dimensions which tensors form one output, and what their axes may be."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

from anchorcli.base.arrays import Ints
from anchorcli.base.errors import InputError, option
from anchorcli.base.text import counted
from anchorcli.detector.dimensions import FORMS, is_flat, layouts, long_axes
from anchorcli.detector.lattice import Lattice, Level
from anchorcli.detector.output_rules import AnchorCountError, Layout
from anchorcli.io.tensors import Tensor
from anchorcli.models.decoding.columns import Block, Columns, Quant, dimensions_text

_WIDEST_LIKELY = 300  # With more values per anchor, nearly any tensor fits a small level.


@dataclass(frozen=True, eq=False)
class Output:
    """One output of a head: the `members` of `tensors`, one per level or one for all levels."""

    lattice: Lattice
    tensors: Sequence[Tensor]
    members: Sequence[int]
    quants: Sequence[Quant | None] = ()
    stacked: bool = False
    """Whether a single tensor holds each level's whole map, one after another."""
    reverse: bool = False
    """Whether a single tensor starts with the last level."""

    @cached_property
    def width(self) -> int:
        """The number of values per anchor."""
        return sum(self.tensors[member].size for member in self.members) // self.lattice.total

    @property
    def joined(self) -> bool:
        """Whether several levels share one tensor."""
        return len(self.members) < len(self.lattice.levels)

    @cached_property
    def tabular(self) -> bool:
        """Whether the anchors lie along one axis, as rows or columns, and not on a grid."""
        count, axes = self.lattice.levels[0].count, long_axes(self.tensors[self.members[0]].shape)
        table = self.joined or axes in ((count, self.width), (self.width, count))
        return table and not self.stacked

    @cached_property
    def layouts(self) -> set[Layout]:
        """The layouts that every tensor's dimensions allow."""
        pairs = zip(self.members, [None] if self.joined else self.lattice.levels, strict=True)
        return set(FORMS).intersection(
            *(_layouts(self.tensors[m], self.lattice, v) for m, v in pairs)
        )

    def columns(self, layout: Layout, *, class_major: bool = False) -> Columns:
        """The values read in `layout`. With `class_major`, A * C channels run C first."""
        width, total, blocks = self.width, self.lattice.total, []
        axes = FORMS[layout][0].replace(" ", "")
        if transposed := self.tabular and layout == "channels-first":
            axes = "CAHW" if self.lattice.levels[0].base_first else "CHWA"
        elif class_major and not self.tabular:
            axes = axes.replace("AC", "CA")
        inner = [axes.partition(axis)[2] for axis in "WAC"]
        for position, level in enumerate(self.lattice.levels):
            sizes = {"H": level.rows, "W": level.columns, "A": level.per_cell, "C": width}
            steps = [prod(map(sizes.__getitem__, later)) for later in inner]
            before = total - level.stop if self.reverse else level.start
            if not self.joined:
                blocks.append(Block(self.members[position], 0, *steps))
            elif transposed:
                blocks.append(Block(self.members[0], before, steps[0], steps[1], total))
            else:
                blocks.append(Block(self.members[0], before * width, *steps))
        return Columns(self.lattice, self.tensors, blocks, width, self.quants)

    def rows(self, layout: Layout) -> Ints | None:
        """Each anchor's row, (N,), if the tensors store their rows in another order."""
        in_order = layout == row_layout(self.lattice) and not self.reverse
        if in_order or layout == "channels-first":
            return None
        rows = []
        for level, block in zip(self.lattice.levels, self.columns(layout).blocks, strict=True):
            row, column, base = level.position(np.arange(level.start, level.stop))
            place = block.offset + (row * level.columns + column) * block.cell + base * block.base
            rows.append(place // self.width + (0 if self.joined else level.start))
        found = np.concatenate(rows)
        return found if (np.diff(found) < 0).any() else None


def group_outputs(
    tensors: Sequence[Tensor], chosen: Sequence[int], lattice: Lattice
) -> list[Output]:
    """The outputs that the `chosen` ones of `tensors` form, in the order given."""
    outputs, left = [], {position: tensors[position] for position in chosen}
    while left:
        largest = max(left, key=lambda position: left[position].size)
        tries = _level_sets(largest, left, lattice, len(chosen))
        members = next((each for each in tries if Output(lattice, tensors, each).layouts), None)
        if not members and not _layouts(left[largest], lattice, None):
            raise _misfit(left[largest], [tensors[position] for position in chosen], lattice)
        outputs.append(Output(lattice, tensors, members or [largest]))
        left = {p: tensor for p, tensor in left.items() if p not in outputs[-1].members}
    return sorted(outputs, key=lambda output: min(output.members))


def _level_sets(
    largest: int, left: dict[int, Tensor], lattice: Lattice, total: int
) -> list[list[int]]:
    """The ways to pick a tensor for each level so that they are as wide as `left[largest]`."""
    counts = [level.count for level in lattice.levels]
    width = left[largest].size // max(counts)
    options = [
        [p for p, t in left.items() if t.size == v.count * width and _layouts(t, lattice, v)]
        for v in lattice.levels
    ]
    # Where sizes coincide, the order decides: output by output or level by level, either way up.
    outputs = total // len(counts)
    tries = [
        [largest + step * (k - counts.index(max(counts))) for k in range(len(counts))]
        for step in (1, outputs, -1, -outputs)
    ]
    if all(len(fitting) == 1 for fitting in options):
        tries.append([fitting[0] for fitting in options])
    return [t for t in tries if all(map(list.__contains__, options, t)) and len(set(t)) == len(t)]


def _misfit(tensor: Tensor, tensors: Sequence[Tensor], lattice: Lattice) -> InputError:
    """Why `tensor` belongs to no output."""

    def fits(candidate: Tensor) -> bool:
        return any(_layouts(candidate, lattice, level) for level in (None, *lattice.levels))

    name = f"the tensor {dimensions_text(tensor)}"
    if tensor.ndim > 2 and not fits(tensor) and not is_flat(tensor.shape[1:]) and fits(tensor[0]):
        cause = f"{name} is a batch of {len(tensor)} images."
        return InputError(cause, "Decode one image at a time: use tensor[0].")
    cause = f"{name} does not fit this detector's {counted(lattice.total, 'anchor')}."
    for level in () if is_flat(tensor.shape) else reversed(lattice.levels):
        if tensor.size <= level.count * _WIDEST_LIKELY and _layouts(tensor, lattice, level):
            cause = f"{name} fits level {level.number}, but the other levels have no such tensor."
    grids = ", ".join(f"{v.rows}x{v.columns}x{v.per_cell}" for v in lattice.levels)
    remedy = (
        f"At {lattice.shape}, the levels' rows x columns x anchors are {grids}. "
        f"Pass every level, in order, and check {option('shape')} and the tensors' type."
    )
    return AnchorCountError(cause, remedy, (np.atleast_2d(t).shape for t in tensors), lattice.shape)


def _layouts(tensor: Tensor, lattice: Lattice, level: Level | None) -> frozenset[Layout]:
    """The layouts that give `tensor`'s dimensions for one level, or for all of them together."""
    anchors = (level.rows, level.columns, level.per_cell) if level else (lattice.total,)
    return layouts(tensor.shape, anchors, row_layout(lattice))


def row_layout(lattice: Lattice) -> Layout:
    """The layout of plain rows, one per anchor in the detector's order."""
    return "bases-first" if lattice.levels[0].base_first else "channels-last"


def row_layout_first(lattice: Lattice) -> list[Layout]:
    """Every layout, starting with that of plain rows."""
    return list(dict.fromkeys((row_layout(lattice), *FORMS)))
