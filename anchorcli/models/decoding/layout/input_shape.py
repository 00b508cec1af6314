"""Working out the input's shape from the outputs, or testing the one that was given.

Rows of anchors do not show their grid: 800x1344 and 1344x800 have equally many, and so have 640x640
and 512x800. But an object raises the scores of neighboring cells, and only the right shape makes
those rows neighbors.
"""

from collections.abc import Callable, Sequence
from math import isqrt
from operator import mul

import numpy as np

from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.errors import InputError, option
from anchorcli.base.shapes import Shape
from anchorcli.detector.anchors import level_of
from anchorcli.detector.lattice import Lattice
from anchorcli.detector.model import Detector
from anchorcli.models.decoding.candidates import top_positions
from anchorcli.models.decoding.layout.axes import row_layout
from anchorcli.models.decoding.layout.decoded import followed_format
from anchorcli.models.decoding.layout.head import Head
from anchorcli.models.decoding.layout.smoothness import standard_errors

# Only the best anchors' neighbors are looked at: about as many as a few objects raise.
_PROBED = 200
# Leads in standard errors. Chance passes the first once in 160 tries, and the second, which it
# takes to contradict the user or the detector, once in 4,300.
_TO_CONFIRM, _TO_OVERTURN = 2.5, 3.5
# The other shapes that are considered. Exports have sides that the usual coarsest stride divides,
# and each further shape is one more that evenly spaced objects can favor.
_STEP, _MOST_OBLONG = 32, 4
# Multiples of a width that are near no simple fraction, so that their neighbors are arbitrary.
_UNRELATED = (0.61, 1.37)
# A shape stands if it gets this far from chance to the best one. On YuNet's and UltraFace's outputs
# for grids of faces, a right shape that lost got 0.87 of the way, and most turned ones under 0.65.
_NEARLY = 0.75


def settle_shape(detector: Detector, read: Callable[..., Head], notes: list[str]) -> Head:
    """The head, as `read(lattice, notes)` gives it at the shape that the values show."""
    default, own_notes = detector.lattice(), list[str]()
    head, shape = read(default, own_notes), default.shape
    others = _shapes_with_equal_counts(default)
    if not others or _states_a_grid(head) or _follows_its_anchors(head):
        notes += own_notes
        return head
    evidence = _Neighbors(head, read)
    best = evidence.best([shape, *others])
    if best != shape:
        if not evidence.refutes(shape, best):
            raise _undecided(best, shape)
        if rival := evidence.rival(best, others):
            raise _undecided(best, rival)
        notes.append(f"the values show that the input was {best}, not the default {shape}")
        return read(detector.lattice(best), notes)
    # A network mostly keeps its default shape, unless it has to turn with the image.
    turns = detector.resize and detector.place(3, 2).shape != detector.place(2, 3).shape
    likely = [s for s in others if s == shape[::-1] or (turns and evidence.lead(s, shape) > 0)]
    if rival := evidence.rival(shape, likely):
        if turns:
            raise _undecided(shape, rival)
        notes.append(f"assumed the default input, {shape}; {option('shape')} gives another")
    notes += own_notes
    return head


def check_shape(head: Head, read: Callable[..., Head], *, stated: bool) -> None:
    """Refuse a shape that the values contradict. A `stated` one can only have been turned."""
    lattice = head.boxes.lattice
    shape, others = lattice.shape, _shapes_with_equal_counts(lattice)
    others = [each for each in others if each == shape[::-1] or not stated]
    if not others or _states_a_grid(head):
        return
    evidence = _Neighbors(head, read)
    best = evidence.best([shape, *others])
    if best != shape and evidence.refutes(shape, best) and not _follows_its_anchors(head):
        raise InputError(
            f"the values show that the input was {best}, not {shape}.",
            f"Pass {option('shape', str(best))}: shapes are height, then width. "
            f"To keep {shape} anyway, state {option('layout', row_layout(lattice))}.",
        )


def _undecided(one: Shape, other: Shape) -> InputError:
    return InputError(
        f"an input of {one} and one of {other} have equally many anchors, "
        "and the values do not show which it was.",
        f"Pass {option('shape', str(one))} or {option('shape', str(other))}.",
    )


def _shapes_with_equal_counts(lattice: Lattice) -> list[Shape]:
    """The other shapes that have as many cells on each level."""
    (height, width), detector = lattice.shape, lattice.detector
    cells = [level.rows * level.columns for level in lattice.levels]
    step, area = max(detector.input.multiple_of, _STEP), height * width
    sides = [s for s in range(step, isqrt(_MOST_OBLONG * area) + 1, step) if area % s == 0]
    shapes = {Shape(width, height), *(Shape(s, area // s) for s in sides if area // s in sides)}
    return sorted(
        shape
        for shape in shapes - {lattice.shape}
        if list(map(mul, *map(detector.grid.cells, shape))) == cells
    )


def _states_a_grid(head: Head) -> bool:
    level = head.boxes.lattice.levels[0]
    pairs = (zip(tensor.shape, tensor.shape[1:], strict=False) for tensor in head.boxes.tensors)
    return any((level.rows, level.columns) in pair for pair in pairs)


def _follows_its_anchors(head: Head) -> bool:
    """Whether the boxes are decoded and lie on their anchors, which proves the shape."""
    return head.rows is None and followed_format(head.boxes[:4]) is not None


class _Neighbors:
    """The scores just above and below a head's best anchors, were the input of another shape."""

    def __init__(self, head: Head, read: Callable[..., Head]) -> None:
        self._lattice = lattice = head.boxes.lattice
        # A wrong shape can make the rows seem to be in another order, so try the plain one too.
        heads = [head] if head.rows is None else [head, read(lattice, [], row_layout(lattice))]
        self._probes = [_probe(each) for each in heads]

    def best(self, shapes: Sequence[Shape]) -> Shape:
        """The first of `shapes`, unless another is clearly better."""
        best = max(shapes, key=self._total)
        return best if self.lead(best, shapes[0]) > _TO_OVERTURN else shapes[0]

    def lead(self, one: Shape, other: Shape) -> float:
        """By how many standard errors `one` gives the best anchors higher neighbors."""
        return float(standard_errors(self._around(one) - self._around(other)))

    def rival(self, shape: Shape, shapes: Sequence[Shape]) -> Shape | None:
        """The first other one of `shapes` that `shape` does not clearly lead."""
        return next((s for s in shapes if s != shape and self.lead(shape, s) < _TO_CONFIRM), None)

    def refutes(self, shape: Shape, best: Shape) -> bool:
        """Whether `best` clearly beats chance, and `shape` does not do nearly as well.

        Evenly spaced objects can favor a wrong shape, but the right one then still does well.
        """
        unrelated = [Shape(1, int(best.width * factor)) for factor in _UNRELATED]
        chance = np.mean([*map(self._total, unrelated)])
        does_well = self._total(shape) - chance > _NEARLY * (self._total(best) - chance)
        return not does_well and not self.rival(best, unrelated)

    def _total(self, shape: Shape) -> float:
        return float(self._around(shape).sum())

    def _around(self, shape: Shape) -> Floats:
        """(P,) how high each probed anchor's better neighbor ranks, in the likelier row order.

        At an object's edge, only one neighbor is inside it. Ranks are the same before and after an
        activation, and their logarithm lets the few anchors of an object outweigh the background.
        """
        levels, found = self._lattice.levels, []
        spans = [(v.start, v.rows * v.columns, 1 if v.base_first else v.per_cell) for v in levels]
        columns = np.array(self._lattice.detector.grid.cells(shape.width))
        for scores, ascending, best in self._probes:
            level = level_of(self._lattice, best)
            start, cells, per_cell = np.array(spans)[level].T
            # The top row's neighbor is the bottom row of the same base anchor.
            down, plane = columns[level] * per_cell, cells * per_cell
            inside = (best - start) % plane
            neighbors = best - inside + (inside + np.array([-down, down])) % plane
            outscored = ascending.searchsorted(scores[neighbors].max(0))
            found.append(-np.log(len(scores) - outscored))
        return np.asarray(max(found, key=np.sum))


def _probe(head: Head) -> tuple[Floats, Floats, Ints]:
    """Each anchor's best score, (N,), the same in ascending order, and the best P anchors."""
    scores = (head.gate if head.gate.width else head.boxes).highest()
    return scores, np.sort(scores), top_positions(scores, _PROBED)
