"""The sets of causes that turn one list of anchors into another."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from anchorcli.base.arrays import Floats, sample_rows
from anchorcli.base.shapes import Shape
from anchorcli.base.text import short_number
from anchorcli.detector.schema import UNIT_WORDS
from anchorcli.diagnosis.dumps import TOLERANCE
from anchorcli.diagnosis.dumps.clipping import Clip, clips_at
from anchorcli.diagnosis.dumps.levels import (
    BLOCK_ROWS,
    Centers,
    Levels,
    MeasuredLevel,
    blocks,
    edge_errors,
    find_levels,
    finest_first,
)
from anchorcli.diagnosis.dumps.rows import Rows, largest_error
from anchorcli.diagnosis.identify.candidates import grids_text

Cause: TypeAlias = Literal[
    "box-format",
    "units",
    "order",
    "swapped-axes",
    "offset",
    "step",
    "grid",
    "sizes",
    "clipping",
    "precision",
    "unexplained",
]
Changes: TypeAlias = dict[Cause, str]
"""Causes that together turn A into B, each with a sentence about it."""

_Found: TypeAlias = Iterator[tuple[Cause, str]]

# What may be swapped: its description, and the new order of the cxcywh columns.
_SWAPS = (
    ("x and y are swapped.", [1, 0, 3, 2]),
    ("widths and heights are swapped.", [0, 1, 3, 2]),
    ("the centers' x and y are swapped.", [1, 0, 2, 3]),
)


@dataclass(frozen=True, eq=False)
class AnchorSet:
    """One side of a comparison as (N, 4) cxcywh pixels, and what is known about it."""

    anchors: Rows
    shape: Shape
    tolerance: float
    box_format: str = "xyxy"
    unit: str = "pixels"
    sized_by_step: bool = False
    y_first_by_guess: bool = False
    corner_by_guess: bool = False
    """Whether this is xywh, although as cxcywh its centers would be at the cells' corners."""

    @cached_property
    def by_rows(self) -> list[MeasuredLevel]:
        """The levels, if the anchors are a lattice listed row by row."""
        return self._levels([0, 1, 2, 3])

    @cached_property
    def levels(self) -> list[MeasuredLevel]:
        """The levels, if the anchors are a lattice listed row by row or column by column."""
        swap = _SWAPS[0][1]
        return self.by_rows or _swapped(self._levels(swap), swap)

    @cached_property
    def mean(self) -> Floats:
        """(4,) the mean anchor, which does not depend on the order."""
        sums = [np.einsum("ij->j", self.anchors[rows]) for rows in blocks(len(self.anchors))]
        mean: Floats = np.sum(sums, 0) / len(self.anchors)
        return mean

    @cached_property
    def clips(self) -> dict[Clip, str]:
        """The ways of clipping that change nothing, and so may have been applied already."""
        return {c: words for c, words in clips_at(self.shape).items() if self.equals(self, c.apply)}

    def equals(self, other: "AnchorSet", change: Callable[..., Floats] = lambda rows: rows) -> bool:
        """Whether these anchors, after `change`, are the other's row by row."""
        if len(self.anchors) != len(other.anchors):
            return False
        return largest_error(self.anchors, other.anchors, self.tolerance, change) is not None

    def typical_error(self, other: "AnchorSet") -> float:
        """The 75th percentile of the error, over the rows that both sets have."""
        rows = sample_rows(min(len(self.anchors), len(other.anchors)))
        return float(np.quantile(edge_errors(self.anchors[rows], other.anchors[rows]), 0.75))

    def _levels(self, columns: list[int]) -> list[MeasuredLevel]:
        # A wide tolerance could blur a fine grid, so the default one is tried first.
        for tolerance in sorted({TOLERANCE, self.tolerance}):
            # Shuffled rows already show in the first block, which saves converting the rest.
            if find_levels(self.anchors[:BLOCK_ROWS].take(columns, 1), tolerance)[1]:
                levels, done = find_levels(self.anchors[:].take(columns, 1), tolerance)
                if done == len(self.anchors):
                    return levels
        return []


def explanations(a: AnchorSet, b: AnchorSet) -> Iterator[Changes]:
    """Every set of causes that turns `a` into `b`."""
    form: Changes = {}
    if a.box_format != b.box_format:
        form["box-format"] = f"A is {a.box_format}, and B is {b.box_format}."
    if a.unit != b.unit:
        form["units"] = f"A is in {UNIT_WORDS[a.unit]}, and B in {UNIT_WORDS[b.unit]}."
    if a.equals(b):
        yield form
        return
    for changes in (*_rearranged(a, b), *_clipped(a, b), *_reshaped(a, b, a.levels, b.levels)):
        yield form | changes


def _rearranged(a: AnchorSet, b: AnchorSet) -> Iterator[Changes]:
    """Changes that can be found without knowing the levels."""
    # Fractions that change places are multiplied by the other side of the input.
    sides = np.array(a.shape[::-1] * 2)
    for words, columns in _SWAPS:
        scales = [1, sides / sides[columns]] if "input" in (a.unit, b.unit) else [1]
        if any(a.equals(b, lambda rows, c=columns, s=s: rows.take(c, 1) * s) for s in scales):
            yield {"swapped-axes": words}
    maybe_shuffled = abs(a.mean - b.mean).max() <= 2 * a.tolerance and not (a.levels and b.levels)
    if maybe_shuffled and _same_set(a.anchors, b.anchors, 2 * a.tolerance):
        yield {"order": "the same anchors come in another order."}


def _clipped(a: AnchorSet, b: AnchorSet) -> Iterator[Changes]:
    """Changes that end with one side being clipped."""
    if len(a.anchors) != len(b.anchors):
        return
    for name, cut, whole in (("B", b, a), ("A", a, b)):
        for clip in (clip for clip in cut.clips if clip not in whole.clips):
            clipping: Changes = {"clipping": f"in {name}, {cut.clips[clip]}."}
            clipped = replace(whole, anchors=clip.apply(whole.anchors[:]))
            if clipped.equals(cut):
                yield clipping
                return
            yield from (clipping | changes for changes in _rearranged(clipped, cut))
            if whole.by_rows and not cut.levels and (before := _unclipped(cut, whole, clip)):
                levels = (whole.levels, before) if cut is b else (before, whole.levels)
                yield from (changes | clipping for changes in _reshaped(a, b, *levels))


def _unclipped(cut: AnchorSet, whole: AnchorSet, clip: Clip) -> list[MeasuredLevel]:
    """Levels with the grids of `whole` that give `cut` once they are clipped, if there are any."""
    anchors, levels, shifts = cut.anchors[:], [], [0.0, 0.0]
    for like in whole.levels:
        # Where clipping hides a level's centers, they have moved as far as the last level's did.
        axes = zip((like.y, like.x), shifts, strict=True)
        y, x = (axis.scaled(1, shift * (axis.step or 2 * axis.first)) for axis, shift in axes)
        if not (level := clip.undo(anchors, like._replace(y=y, x=x), cut.tolerance)):
            return []
        for k, (old, new) in enumerate([(like.y, level.y), (like.x, level.x)]):
            shifts[k] = (new.first - old.first) / old.step if old.step else shifts[k]
        anchors = anchors[level.total :]
        levels.append(level)
    return levels


def _reshaped(a: AnchorSet, b: AnchorSet, old: Levels, new: Levels) -> Iterator[Changes]:
    """Changes to the levels themselves, with and without swapping the axes first."""
    if not (old and new):
        return
    order: Changes = {}
    if a.levels and b.levels and bool(a.by_rows) != bool(b.by_rows):
        order["order"] = f"{'B' if a.by_rows else 'A'} runs down the columns, not along the rows."
    settings = a.shape, a.tolerance, a.sized_by_step or b.sized_by_step
    plain = order | _level_changes(old, new, *settings)
    # One stray row splits its level in two, which is not a change of grid.
    regridded = "grid" in plain and len(a.anchors) == len(b.anchors)
    if regridded and a.typical_error(b) <= a.tolerance:
        return
    if plain:
        yield plain
    for words, columns in _SWAPS:
        changes = order | _level_changes(_swapped(old, columns), new, *settings)
        if changes.keys() - {"clipping"} < plain.keys() - {"clipping"}:
            yield {"swapped-axes": words, **changes}


def _swapped(levels: Levels, columns: list[int]) -> list[MeasuredLevel]:
    if columns[0] == 1:
        levels = [level._replace(x=level.y, y=level.x) for level in levels]
    return [level._replace(wh=level.wh[:, np.subtract(columns[2:], 2)]) for level in levels]


def _level_changes(
    a: Levels, b: Levels, shape: Shape, tolerance: float, sized_by_step: bool
) -> Changes:
    """Every way in which `b` differs from `a`, described for the finest level that shows it.

    With `sized_by_step`, sizes that change along with the step are not a separate cause.
    """
    found = [*_arrangement(a, b)]
    pairs = _pairs(a, b)
    placed = [change for pair in pairs for change in _centers(*pair, shape, tolerance)]
    found += placed or _lone_centers(pairs, tolerance)
    for old, new in pairs:
        found += _sizes(old, new, shape, tolerance, sized_by_step)
    changes = dict(reversed(found))
    if "sizes" in changes and len(a) == len(b):
        backward = zip(pairs, reversed(pairs), strict=True)
        if all(_same(old.wh, new.wh, tolerance) for (old, _), (_, new) in backward):
            changes["sizes"] = "the groups of base anchors are in reverse order of the levels."
    return changes


def _same_set(a: Rows, b: Rows, tolerance: float) -> bool:
    """Whether two (N, K) arrays hold the same rows, in any order.

    Rows cannot be sorted within a tolerance, but numbers can. So this compares the sorted values of
    each column, and of one mix of the columns, which shows whether they still go together.
    """
    if len(a) != len(b):
        return False
    width = a[:1].shape[1]
    mix = np.sqrt([2, 3, 5, 7][:width])
    first, second = np.empty((2, len(a)))
    for weights in (mix / mix.sum(), *np.eye(width)):
        for rows, values in ((a, first), (b, second)):
            for block in blocks(len(a)):
                np.matmul(rows[block], weights, out=values[block])
            values.sort()
        first -= second
        if max(first.max(), -first.min()) > tolerance:
            return False
    return True


def _same(a: Floats, b: Floats, tolerance: float) -> bool:
    # A side that changes by two pixels moves each edge by one.
    return a.shape == b.shape and bool((np.abs(a - b) <= 2 * tolerance).all())


def _arrangement(a: Levels, b: Levels) -> _Found:
    first, second = (tuple(level.grid for level in levels) for levels in (a, b))
    if sorted(first) != sorted(second):
        yield "grid", f"A has grids of {grids_text(first)}, and B of {grids_text(second)}."
    if len(a) == len(b) and finest_first(a) != finest_first(b):
        yield "order", f"A's levels run {grids_text(first)}, and B's {grids_text(second)}."
    slowest = [any(level.base_first for level in levels) for levels in (a, b)]
    if slowest[0] != slowest[1] and all(any(len(s.wh) > 1 for s in levels) for levels in (a, b)):
        one, other = "AB" if slowest[0] else "BA"
        yield "order", f"{one} runs base, row, column, and {other} row, column, base."


def _pairs(a: Levels, b: Levels) -> list[tuple[MeasuredLevel, MeasuredLevel]]:
    """Pair up the levels, finest first. Extra levels on one side are at either end."""
    a, b = ([levels[position] for position in finest_first(levels)] for levels in (a, b))

    def lead(longer: Levels, shorter: Levels) -> int:
        skips = range(max(len(longer) - len(shorter), 0) + 1)
        return min(skips, key=lambda skip: abs(longer[skip].x.step - shorter[0].x.step))

    return list(zip(a[lead(a, b) :], b[lead(b, a) :], strict=False))


def _centers(a: MeasuredLevel, b: MeasuredLevel, shape: Shape, tolerance: float) -> _Found:
    axes = ("across", a.x, b.x, shape.width), ("down", a.y, b.y, shape.height)
    for direction, old, new, side in axes:
        if min(old.cells, new.cells) == 1 or old.distance(new) <= tolerance:
            continue
        place = f"{direction} {_named(a)}"
        drift = abs(new.step - old.step) * (min(old.cells, new.cells) - 1)
        if drift > tolerance and not _follows_grid(old, new, side, tolerance):
            yield "step", f"{place}, {_both(old.step, new.step)} px."
        shift = min(abs(new.first - old.first), abs(new.first - old.first / old.step * new.step))
        if shift > tolerance or drift <= tolerance:
            yield "offset", f"{place}, {_both(old.first / old.step, new.first / new.step)} cells."


def _follows_grid(old: Centers, new: Centers, side: int, tolerance: float) -> bool:
    """Whether the step changed only because one rule divides the side among other cells."""
    return old.cells != new.cells and any(
        all(abs(line.step - divide(side, line.cells)) <= tolerance for line in (old, new))
        for divide in (np.true_divide, np.floor_divide)
    )


def _lone_centers(pairs: Sequence[tuple[MeasuredLevel, MeasuredLevel]], tolerance: float) -> _Found:
    """Levels with one cell whose center moved. The others did not, so the step is to blame."""
    for a, b in pairs:
        for old, new in ((a.x, b.x), (a.y, b.y)):
            if old.cells == new.cells == 1 and old.distance(new) > tolerance:
                cause: Cause = "step" if min(old.first, new.first) > tolerance else "offset"
                yield cause, f"on {_named(a)}, {_both(old.first, new.first)} px as its center."


def _sizes(
    a: MeasuredLevel, b: MeasuredLevel, shape: Shape, tolerance: float, sized_by_step: bool
) -> _Found:
    place = f"on {_named(a)}"
    if len(a.wh) != len(b.wh):
        yield "sizes", f"{place}, {_both(len(a.wh), len(b.wh))} base anchors per cell."
        return
    options = [a.wh, a.wh * _growth(a, b, tolerance)][: 1 + sized_by_step]
    if any(_same(wh, b.wh, tolerance) for wh in options):
        return
    if any(_same_set(wh, b.wh, 2 * tolerance) for wh in options):
        yield "order", f"{place}, a cell holds the same base anchors in another order."
        return
    differs = np.abs(a.wh - b.wh) > 2 * tolerance
    excess = np.minimum(a.wh, b.wh) - shape[::-1]
    # A size can equal the input's by chance. It is a cap only if none is larger and some are less.
    has_cap = excess.max() <= 2 * tolerance < -excess.min()
    capped = differs & (excess >= -2 * tolerance) & has_cap
    if capped.any():
        yield "clipping", f"{place}, widths and heights are capped at the input's."
    if (changed := (differs & ~capped).any(1)).any():
        base = int(changed.argmax())
        old, new = (" by ".join(map(short_number, level.wh[base])) for level in (a, b))
        yield "sizes", f"{place}, base anchor {base} is {old} px in A and {new} in B."


def _growth(a: MeasuredLevel, b: MeasuredLevel, tolerance: float) -> list[float]:
    """B's step over A's, across and down. A single cell's center stands in for half its step."""
    steps = ([line.step or 2 * line.first for line in lines] for lines in ((a.x, b.x), (a.y, b.y)))
    return [new / old if min(old, new) > tolerance else 1 for old, new in steps]


def _named(level: MeasuredLevel) -> str:
    return f"the {level.y.cells}x{level.x.cells} grid"


def _both(a: float, b: float) -> str:
    return f"A has {short_number(a, 4)} and B {short_number(b, 4)}"
