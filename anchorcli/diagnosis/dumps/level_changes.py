"""The ways in which two lists of measured levels differ, in words."""

from collections.abc import Iterator, Sequence
from typing import Literal, TypeAlias

import numpy as np

from anchorcli.base.arrays import Floats
from anchorcli.base.shapes import Shape
from anchorcli.base.text import short_number
from anchorcli.diagnosis.dumps.levels import Centers, Levels, MeasuredLevel, finest_first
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


def level_changes(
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


def same_set(a: Floats, b: Floats, tolerance: float) -> bool:
    """Whether two (N, K) arrays hold the same rows, in any order.

    Rows cannot be sorted within a tolerance, but numbers can. So this compares the sorted values of
    each column, and of one mix of the columns, which shows whether they still go together.
    """
    mix = np.sqrt([2, 3, 5, 7][: a.shape[1]])
    return len(a) == len(b) and all(
        np.abs(np.sort(a @ weights) - np.sort(b @ weights)).max() <= tolerance
        for weights in (mix / mix.sum(), *np.eye(len(mix)))
    )


def _same(a: Floats, b: Floats, tolerance: float) -> bool:
    # A side that changes by two pixels moves each edge by one.
    return a.shape == b.shape and not (np.abs(a - b) > 2 * tolerance).any()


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
        return min(skips, key=lambda skip: abs(longer[skip].step - shorter[0].step))

    return list(zip(a[lead(a, b) :], b[lead(b, a) :], strict=False))


def _centers(a: MeasuredLevel, b: MeasuredLevel, shape: Shape, tolerance: float) -> _Found:
    axes = ("across", a.x, b.x, shape.width), ("down", a.y, b.y, shape.height)
    for direction, old, new, side in axes:
        if min(old.cells, new.cells) == 1 or not old.distance(new) > tolerance:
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
    if any(same_set(wh, b.wh, 2 * tolerance) for wh in options):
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
