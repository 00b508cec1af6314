"""The sets of causes that turn one list of anchors into another."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from anchorcli.base.arrays import Floats, Ints, sample_rows
from anchorcli.base.shapes import Shape
from anchorcli.detector.schema import UNIT_WORDS
from anchorcli.diagnosis.dumps.clipping import CLIPS, Clip
from anchorcli.diagnosis.dumps.layout import Sheet, blocks, edge_errors, find_levels
from anchorcli.diagnosis.dumps.level_changes import Changes, level_changes, same_set
from anchorcli.diagnosis.dumps.readings import Converted
from anchorcli.diagnosis.dumps.tolerance import TOLERANCE

# What may be swapped: the words for it, and where the columns of cxcywh go.
_SWAPS = (
    ("x and y are swapped.", [1, 0, 3, 2]),
    ("widths and heights are swapped.", [0, 1, 3, 2]),
    ("the centers' x and y are swapped.", [1, 0, 2, 3]),
)


@dataclass(frozen=True, eq=False)
class View:
    """One side of a comparison as (N, 4) cxcywh pixels, and what is known about it."""

    anchors: Floats | Converted
    shape: Shape
    tolerance: float
    box_format: str = "xyxy"
    unit: str = "pixels"
    sized_by_step: bool = False
    y_first_by_guess: bool = False

    @cached_property
    def by_rows(self) -> list[Sheet]:
        """The levels, if the anchors are a lattice listed row by row."""
        return self._levels(self.anchors[:])

    @cached_property
    def levels(self) -> list[Sheet]:
        """The levels, if the anchors are a lattice listed row by row or column by column."""
        swap = _SWAPS[0][1]
        return self.by_rows or _swapped(self._levels(self.anchors[:].take(swap, 1)), swap)

    @cached_property
    def mean(self) -> Floats:
        """(4,) the mean anchor, which no change of order moves."""
        sums = [np.einsum("ij->j", self.anchors[rows]) for rows in blocks(len(self.anchors))]
        mean: Floats = np.sum(sums, 0) / len(self.anchors)
        return mean

    @cached_property
    def clips(self) -> list[Clip]:
        """The clips that would change nothing, so that it may have been through them."""
        return [c for c in CLIPS if self.equals(self, lambda rows, c=c: c.apply(rows, self.shape))]

    def equals(self, other: "View", change: Callable[..., Floats] = lambda rows: rows) -> bool:
        """Whether these anchors, after `change`, are the other's row by row."""
        count = len(self.anchors)
        parts: list[Ints | slice] = [sample_rows(count), *blocks(count)]
        return count == len(other.anchors) and all(
            edge_errors(change(self.anchors[rows]), other.anchors[rows]).max() <= self.tolerance
            for rows in parts
        )

    def typical_error(self, other: "View") -> float:
        """The error that three rows in four stay within, out of those that both have."""
        rows = sample_rows(min(len(self.anchors), len(other.anchors)))
        return float(np.quantile(edge_errors(self.anchors[rows], other.anchors[rows]), 0.75))

    def _levels(self, anchors: Floats) -> list[Sheet]:
        # A wide tolerance could blur a fine grid, so it is the second choice.
        for tolerance in sorted({TOLERANCE, self.tolerance}):
            levels, done = find_levels(anchors, tolerance)
            if done == len(anchors):
                return levels
        return []


def explanations(a: View, b: View) -> Iterator[Changes]:
    """Sets of causes that turn `a` into `b`, not only the smallest."""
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


def _rearranged(a: View, b: View) -> Iterator[Changes]:
    """Changes that need no lattice on either side."""
    # Fractions that change places are multiplied by the other side of the input.
    sides = np.array(a.shape[::-1] * 2)
    for words, columns in _SWAPS:
        scales = [1, sides / sides[columns]] if "input" in (a.unit, b.unit) else [1]
        if any(a.equals(b, lambda rows, c=columns, s=s: rows.take(c, 1) * s) for s in scales):
            yield {"swapped-axes": words}
    alike = abs(a.mean - b.mean).max() <= 2 * a.tolerance
    if (
        alike
        and not (a.levels and b.levels)
        and same_set(a.anchors[:], b.anchors[:], 2 * a.tolerance)
    ):
        yield {"order": "the same anchors come in another order."}


def _clipped(a: View, b: View) -> Iterator[Changes]:
    """Changes that end with one side being clipped."""
    if len(a.anchors) != len(b.anchors):
        return
    for name, cut, whole in (("B", b, a), ("A", a, b)):
        for clip in (clip for clip in cut.clips if clip not in whole.clips):
            clipping: Changes = {"clipping": f"in {name}, {clip.words}."}
            clipped = replace(whole, anchors=clip.apply(whole.anchors[:], whole.shape))
            if clipped.equals(cut):
                yield clipping
                return
            yield from (clipping | changes for changes in _rearranged(clipped, cut))
            if whole.by_rows and not cut.levels and (before := _unclipped(cut, whole, clip)):
                levels = (whole.levels, before) if cut is b else (before, whole.levels)
                yield from (changes | clipping for changes in _reshaped(a, b, *levels))


def _unclipped(cut: View, whole: View, clip: Clip) -> list[Sheet]:
    """Levels with the grids of `whole` that give `cut` once they are clipped, if there are any."""
    levels = clip.undo(cut.anchors[:], whole.levels, cut.shape, cut.tolerance)
    rebuilt = replace(cut, anchors=np.concatenate([level.anchors() for level in levels]))
    return levels if rebuilt.equals(cut, lambda rows: clip.apply(rows, cut.shape)) else []


def _reshaped(a: View, b: View, old: Sequence[Sheet], new: Sequence[Sheet]) -> Iterator[Changes]:
    """Changes to the levels themselves, with and without swapping the axes first."""
    if not (old and new):
        return
    order: Changes = {}
    if a.levels and b.levels and bool(a.by_rows) != bool(b.by_rows):
        order["order"] = f"{'B' if a.by_rows else 'A'} runs down the columns, not along the rows."
    settings = a.shape, a.tolerance, a.sized_by_step or b.sized_by_step
    plain = order | level_changes(old, new, *settings)
    # One stray row splits its level in two, which is no change of grid.
    regridded = "grid" in plain and len(a.anchors) == len(b.anchors)
    if regridded and a.typical_error(b) <= a.tolerance:
        return
    if plain:
        yield plain
    for words, columns in _SWAPS:
        changes = order | level_changes(_swapped(old, columns), new, *settings)
        if changes.keys() - {"clipping"} < plain.keys() - {"clipping"}:
            yield {"swapped-axes": words, **changes}


def _swapped(levels: Sequence[Sheet], columns: list[int]) -> list[Sheet]:
    if columns[0] == 1:
        levels = [level._replace(x=level.y, y=level.x) for level in levels]
    return [level._replace(wh=level.wh[:, np.subtract(columns[2:], 2)]) for level in levels]
