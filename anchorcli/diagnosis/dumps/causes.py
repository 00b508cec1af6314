"""The sets of causes that turn one list of anchors into another."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from anchorcli.base.arrays import Floats, sample_rows
from anchorcli.base.shapes import Shape
from anchorcli.detector.schema import UNIT_WORDS
from anchorcli.diagnosis.dumps import TOLERANCE
from anchorcli.diagnosis.dumps.level_changes import Changes, level_changes, same_set
from anchorcli.diagnosis.dumps.levels import Levels, levels_like, whole_levels
from anchorcli.diagnosis.dumps.rows import clips_at, edge_errors, largest_error

_SWAPS = {
    "x and y are swapped.": [1, 0, 3, 2],
    "widths and heights are swapped.": [0, 1, 3, 2],
    "the centers' x and y are swapped.": [1, 0, 2, 3],
}


@dataclass(frozen=True, eq=False)
class AnchorSet:
    """One side of a comparison in pixels, and what is known about it."""

    anchors: Floats
    shape: Shape
    tolerance: float
    box_format: str = "xyxy"
    unit: str = "pixels"
    sized_by_step: bool = False
    guessed: bool = False
    """Whether nothing states the format, and a mistake would look the same in a plainer one."""

    @cached_property
    def levels(self) -> Levels:
        """The levels, if the anchors are a lattice listed row by row."""
        # A wide tolerance could blur a fine grid, so the default one is tried first.
        found = (whole_levels(self.anchors, each) for each in sorted({TOLERANCE, self.tolerance}))
        return next(filter(None, found), [])

    def equals(self, other: "AnchorSet", change: Callable[..., Floats] = np.asarray) -> bool:
        """Whether these anchors, after `change`, are the other's row by row."""
        return largest_error(self.anchors, other.anchors, self.tolerance, change) is not None

    def typical_error(self, other: "AnchorSet") -> float:
        """The error that three quarters of the rows stay within."""
        rows = sample_rows(min(len(self.anchors), len(other.anchors)))
        return float(np.quantile(edge_errors(self.anchors[rows], other.anchors[rows]), 0.75))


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
    for changes in (*_rearranged(a, b), *_clipped(a, b), _reshaped(a, b, a.levels, b.levels)):
        if changes:
            yield form | changes


def _rearranged(a: AnchorSet, b: AnchorSet) -> Iterator[Changes]:
    """Changes that can be found without knowing the levels."""
    # Fractions that change places are multiplied by the other side of the input.
    sides = np.array(a.shape[::-1] * 2)
    for words, columns in _SWAPS.items():
        scales = [1, sides / sides[columns]] if "input" in (a.unit, b.unit) else [1]
        if any(a.equals(b, lambda rows, c=columns, s=scale: rows[:, c] * s) for scale in scales):
            yield {"swapped-axes": words}
    if not (a.levels and b.levels) and same_set(a.anchors, b.anchors, 2 * a.tolerance):
        yield {"order": "the same anchors come in another order."}


def _clipped(a: AnchorSet, b: AnchorSet) -> Iterator[Changes]:
    """Changes that end with one side being clipped."""
    for name, cut, whole in (("B", b, a), ("A", a, b)):
        for clip, words in clips_at(cut.shape).items():
            if not cut.equals(cut, clip.apply) or whole.equals(whole, clip.apply):
                continue
            clipping: Changes = {"clipping": f"in {name}, {words}."}
            if whole.equals(cut, clip.apply):
                yield clipping
                return
            if whole.levels and not cut.levels and len(a.anchors) == len(b.anchors):
                before = levels_like(cut.anchors, whole.levels, cut.tolerance, clip)
                levels = (whole.levels, before) if cut is b else (before, whole.levels)
                if changes := _reshaped(a, b, *levels):
                    yield changes | clipping


def _reshaped(a: AnchorSet, b: AnchorSet, old: Levels, new: Levels) -> Changes:
    """The changes to the levels themselves, if both sides have levels."""
    if not (old and new):
        return {}
    changes = level_changes(old, new, a.shape, a.tolerance, a.sized_by_step or b.sized_by_step)
    # One stray row splits its level in two, which is not a change of grid.
    regridded = "grid" in changes and len(a.anchors) == len(b.anchors)
    return {} if regridded and a.typical_error(b) <= a.tolerance else changes
