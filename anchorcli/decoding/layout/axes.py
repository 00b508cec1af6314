"""How a tensor's axes map to rows, columns, base anchors and each anchor's values."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod, sqrt
from typing import get_args

import numpy as np

from anchorcli.base.arrays import SAMPLE_SIZE, Floats, sample_rows
from anchorcli.base.errors import InputError
from anchorcli.decoding.columns import Columns
from anchorcli.detector.lattice import Lattice, Level
from anchorcli.detector.output_rules import Layout

LAYOUTS: tuple[Layout, ...] = get_args(Layout)


# The dimensions that a level's tensor may have; letters that touch are multiplied.
_FORMS: dict[Layout, tuple[str, ...]] = {
    "channels-first": ("A C H W", "AC H W", "AC HW", "A C HW", "C AHW"),
    "channels-last": ("H W A C", "H W AC", "HW AC", "HW A C"),
    "bases-first": ("A H W C", "A HW C"),
}


def row_layout(lattice: Lattice) -> Layout:
    """The layout of plain rows, one for each anchor in the detector's order."""
    return "bases-first" if lattice.levels[0].base_first else "channels-last"


def long_axes(dimensions: Sequence[int]) -> tuple[int, ...]:
    """The dimensions other than 1, which say nothing about order."""
    return tuple(length for length in dimensions if length != 1)


def is_flat(tensor: Floats) -> bool:
    """Whether a tensor has lost its dimensions. (N, 1) has not: it is one column."""
    column = tensor.ndim > 1 and tensor.shape[-1] == 1 and tensor.shape[-2] > 1
    return len(long_axes(tensor.shape)) <= 1 and not column


def fitting_layouts(tensor: Floats, lattice: Lattice, level: Level | None) -> set[Layout]:
    """The layouts that give `tensor`'s dimensions for one level, or for all of them together."""
    count = level.count if level else lattice.total
    width, remainder = divmod(tensor.size, count)
    if remainder:
        return set()
    if is_flat(tensor):
        return set(LAYOUTS)
    forms: list[tuple[Layout, Sequence[int]]] = [(row_layout(lattice), (count, width))]
    if level:
        sizes = _sizes(level, width)
        for layout, spellings in _FORMS.items():
            for form in spellings:
                forms.append((layout, [prod(map(sizes.__getitem__, a)) for a in form.split()]))
    else:
        forms.append(("channels-first", (width, count)))
    return {layout for layout, form in forms if long_axes(form) == long_axes(tensor.shape)}


@dataclass(frozen=True, eq=False)
class Output:
    """One of a head's outputs: a tensor for each level, or a single one that joins them."""

    lattice: Lattice
    tensors: tuple[Floats, ...]

    @property
    def width(self) -> int:
        """The values that each anchor has."""
        return sum(tensor.size for tensor in self.tensors) // self.lattice.total

    @property
    def joined(self) -> bool:
        """Whether several levels share one tensor."""
        return len(self.tensors) < len(self.lattice.levels)

    @property
    def tabular(self) -> bool:
        """Whether the anchors lie along one axis, as rows or columns, not on a grid."""
        count, dimensions = self.lattice.levels[0].count, long_axes(self.tensors[0].shape)
        return self.joined or dimensions in ((count, self.width), (self.width, count))

    @property
    def layouts(self) -> set[Layout]:
        """The layouts that every tensor's dimensions allow."""
        levels = [None] if self.joined else self.lattice.levels
        pairs = zip(self.tensors, levels, strict=True)
        return set.intersection(*(fitting_layouts(t, self.lattice, v) for t, v in pairs))

    def columns(self, layout: Layout, *, class_major: bool = False) -> Columns:
        """The values read in `layout`. With `class_major`, A * C channels run C first."""
        positions = range(len(self.lattice.levels))
        return Columns(self.lattice, tuple(self.view(k, layout, class_major) for k in positions))

    def level_by_level(self, *, reverse: bool) -> "Output":
        """A joined output, cut as if each level's whole tensor followed the one before."""
        step = -1 if reverse else 1
        ends = np.cumsum([level.count * self.width for level in self.lattice.levels[::step]])
        return Output(self.lattice, tuple(np.split(self.tensors[0].ravel(), ends[:-1])[::step]))

    def view(self, position: int, layout: Layout, class_major: bool = False) -> Floats:
        """The level at `position` as (H, W, A, C)."""
        level, width = self.lattice.levels[position], self.width
        tensor = self.tensors[0 if self.joined else position]
        axes = _FORMS[layout][0].replace(" ", "")
        if self.tabular and layout == "channels-first":
            axes = "CAHW" if level.base_first else "CHWA"
        elif class_major and not self.tabular:
            axes = axes.replace("AC", "CA")
        if self.joined:
            span = slice(level.start, level.stop)
            wide = layout == "channels-first"
            tensor = tensor.reshape(width, -1)[:, span] if wide else tensor.reshape(-1, width)[span]
        sizes = _sizes(level, width)
        return tensor.reshape([sizes[a] for a in axes]).transpose([axes.index(a) for a in "HWAC"])


def settle_layouts(
    outputs: Sequence[Output], channels_first: bool, notes: list[str]
) -> list[Layout]:
    """Each output's layout: by its dimensions, then by its values, then as the framework's are."""
    lattice = outputs[0].lattice
    several = any(level.per_cell > 1 for level in lattice.levels)
    # Frameworks join levels as rows, unless a cell's single anchor lets them just flatten each.
    channels_first = channels_first and not (several and outputs[0].joined)
    usual: Layout = "channels-first" if channels_first else row_layout(lattice)
    preferred = list(dict.fromkeys((usual, row_layout(lattice), *LAYOUTS)))
    if not several:
        preferred = preferred[:2] if channels_first else [usual, "channels-first"]
    allowed = [output.layouts for output in outputs]
    common = set(preferred).intersection(*allowed)
    chosen = [next(x for x in preferred if x in (common or own)) for own in allowed]

    smoother = _smoother_layout(outputs, chosen, preferred)
    # A table's rows may run cell by cell or base by base: exports of one model have either.
    rows = "channels-first" not in (smoother, *chosen) and all(o.tabular for o in outputs)
    if smoother and (smoother in common or rows):
        notes.append(f"read the tensors as {smoother}, by their values; --layout overrides this")
        return [smoother] * len(outputs)
    if smoother:
        raise InputError(
            f"the values lie as in a {smoother} tensor, but the dimensions say {chosen[0]}: "
            "it may have been reshaped where it should have been transposed.",
            f"Pass --layout {smoother} to read it so, or --layout {chosen[0]} to insist.",
        )
    if len(common) > 1 and any(output.width > 1 for output in outputs):
        notes.append(f"the dimensions allow several layouts: assumed --layout {chosen[0]}")
    elif not channels_first and any(
        output.tabular and layout == "channels-first"
        for output, layout in zip(outputs, chosen, strict=True)
    ):
        notes.append("read a transposed tensor, with a column for each anchor")
    return chosen


def settle_levels(outputs: list[Output], layouts: list[Layout], notes: list[str]) -> list[Output]:
    """The outputs, with joined ones cut into levels another way if only that makes them smooth."""
    widest, layout = max(zip(outputs, layouts, strict=True), key=lambda pair: pair[0].width)
    planes, levels = "channels-first" in layouts, widest.lattice.levels
    for output in outputs:
        tensor = output.tensors[0]
        if not (output.joined and tensor.flags.c_contiguous and (is_flat(tensor) or not planes)):
            return outputs
    # The largest level keeps most of its rows however the tensor is cut.
    probed = sorted(range(len(levels)), key=lambda position: levels[position].count)[-2]

    def smoothness(output: Output, *, same_row: bool = False) -> float:
        """By how many standard errors the cell above is more alike than a far one."""
        view = output.view(probed, layout)
        near, far = _steps(view, same_row=same_row)
        return float(np.sign(far - near).mean()) * sqrt(min(SAMPLE_SIZE, view.size))

    if min(levels[probed].rows, levels[probed].columns) < 8 or smoothness(widest) > 3:
        return outputs
    for reverse in (False, True) if planes else (True,):
        cut = widest.level_by_level(reverse=reverse)
        # A wrong cut that spans two unlike levels also makes far cells differ, but not in one row.
        if smoothness(cut) > 7 and smoothness(cut, same_row=True) > 4:
            order = "in reverse order" if reverse else "one after another"
            notes.append(f"read the levels {order}, by their values; --layout overrides this")
            return [output.level_by_level(reverse=reverse) for output in outputs]
    return outputs


def _smoother_layout(
    outputs: Sequence[Output], chosen: Sequence[Layout], layouts: Sequence[Layout]
) -> Layout | None:
    """A layout in which a channel varies far less between cells, as after a convolution."""
    counts = [level.count for level in outputs[0].lattice.levels]
    largest = counts.index(max(counts))
    leads = {layout: np.zeros(2) for layout in layouts}
    for output, layout in zip(outputs, chosen, strict=True):
        # Reading a strided tensor in another order would copy it; and its maker knew the order.
        if output.width > 1 and all(tensor.flags.c_contiguous for tensor in output.tensors):
            steps = _steps(output.view(largest, layout))
            for other in set(layouts) - {layout}:
                # Counting wins keeps a few objects from outweighing the background.
                leads[other] += np.sign(steps - _steps(output.view(largest, other))).mean(1)
    best = max(leads, key=lambda layout: float(leads[layout].sum()))
    near, far = leads[best] / (len(outputs) / SAMPLE_SIZE) ** 0.5  # In standard errors.
    # Decoded boxes differ less between far cells in bases-first, whose planes span fewer rows.
    return best if near + far > 8 and near > (3 if best == "bases-first" else -3) else None


def _steps(view: Floats, *, same_row: bool = False) -> Floats:
    """How much values of an (H, W, A, C) level differ in the cell above and a far one: (2, P)."""
    row, column, *slot = np.unravel_index(sample_rows(view.size), view.shape)
    # Not the cell beside: a wrong layout can put a cell's own, similar anchors side by side.
    far = (row, column - view.shape[1] // 2) if same_row else (row[::-1], column[::-1])
    rows, columns = [row, row - 1, far[0]], [column, column, far[1]]
    values = view[(np.array(rows), np.array(columns), *slot)]
    # The bound also stands in for NaN and infinity, which are reported later.
    steps: Floats = np.fmin(np.abs(values[1:] - values[0], dtype=np.float64), 1e9)
    return steps


def _sizes(level: Level, width: int) -> dict[str, int]:
    return {"H": level.rows, "W": level.columns, "A": level.per_cell, "C": width}
