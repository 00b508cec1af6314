"""Working out the input's shape when it is not given.

Rows of anchors do not show their grid: 800x1344 and 1344x800 have equally many, and so have 640x640
and 512x800. But an object raises the scores of neighboring cells, and only the right shape makes
those rows neighbors.
"""

from collections.abc import Callable
from operator import mul

import numpy as np

from anchorcli.base.arrays import Floats
from anchorcli.base.errors import InputError, option
from anchorcli.base.shapes import Shape
from anchorcli.decoding.columns import are_probabilities
from anchorcli.decoding.layout.axes import row_layout
from anchorcli.decoding.layout.box_forms import followed_format
from anchorcli.decoding.layout.head import Head
from anchorcli.detector.anchors import level_of
from anchorcli.detector.lattice import Lattice
from anchorcli.detector.model import Detector

_PROBED = 200  # The anchors with the highest scores, whose neighbors are looked at.
_TO_CONFIRM, _TO_OVERTURN = 2.5, 3.5  # In standard errors.


def settle_shape(detector: Detector, read: Callable[..., Head], notes: list[str]) -> Head:
    """The head, as `read(lattice, notes)` gives it at the shape that the values show."""
    default, own_notes = detector.lattice(), list[str]()
    head, shape = read(default, own_notes), default.shape
    shapes, in_order = _shapes_with_equal_counts(default), head.rows is None
    certain = not shapes or _dimensions_state_a_grid(head)
    if certain or (in_order and followed_format(head.boxes[:4])):
        notes += own_notes
        return head
    # A wrong shape can make the rows seem to be in another order, so try the plain one too.
    heads = [head] if in_order else [head, read(default, [], row_layout(default))]
    unrelated = [Shape(1, int(shape.width * factor)) for factor in (0.61, 1.37)]
    sums = np.hstack([_neighbors(each, [shape, *shapes, *unrelated]) for each in heads])
    around, by_chance = dict(zip([shape, *shapes], sums, strict=False)), sums[-2:].sum() / 2

    def lead(one: Shape, other: Shape) -> float:
        """By how many standard errors `one` gives the best anchors higher neighbors."""
        gain = around[one] - around[other]
        return float(gain.sum() / (np.linalg.norm(gain) or 1))

    best = max(around, key=lambda each: around[each].sum())
    best = best if lead(best, shape) > _TO_OVERTURN else shape
    # A network mostly keeps its default shape, unless it has to turn with the image.
    turns = detector.resize and detector.place(3, 2).shape != detector.place(2, 3).shape
    ahead = [s for s in shapes if turns and lead(s, shape) > 0]
    rivals = [s for s in around if s != best and (best != shape or s in (shape[::-1], *ahead))]
    rival = next((each for each in rivals if lead(best, each) < _TO_CONFIRM), None)
    # Evenly spaced objects can favor a wrong shape, but the right one then still beats chance.
    if best != shape and around[shape].sum() > (around[best].sum() + by_chance) / 2:
        rival = shape
    if rival and (turns or best != shape):
        raise InputError(
            f"an input of {best} and one of {rival} have equally many anchors, "
            "and the values do not show which it was.",
            f"Pass {option('shape', str(best))} or {option('shape', str(rival))}.",
        )
    if best != shape:
        notes.append(f"the values show that the input was {best}, not the default {shape}")
        return read(detector.lattice(best), notes)
    if rival:
        notes.append(f"assumed the default input, {shape}; {option('shape')} gives another")
    notes += own_notes
    return head


def _shapes_with_equal_counts(lattice: Lattice) -> list[Shape]:
    """The other shapes, up to four times as long as wide, with as many cells on each level."""
    (height, width), detector = lattice.shape, lattice.detector
    cells = [level.rows * level.columns for level in lattice.levels]
    step, area = max(detector.input.multiple_of, 32), height * width
    heights = [h for h in range(step, int(2 * area**0.5) + 1, step) if area % (h * step) == 0]
    shapes = {Shape(width, height), *(Shape(h, area // h) for h in heights if 4 * h * h >= area)}
    return sorted(
        shape
        for shape in shapes - {lattice.shape}
        if list(map(mul, *map(detector.grid.cells, shape))) == cells
    )


def _dimensions_state_a_grid(head: Head) -> bool:
    level = head.boxes.lattice.levels[0]
    pairs = (zip(tensor.shape, tensor.shape[1:], strict=False) for tensor in head.boxes.tensors)
    return any((level.rows, level.columns) in pair for pair in pairs)


def _neighbors(head: Head, shapes: list[Shape]) -> Floats:
    """(S, P): for each shape, the scores just above and below the P best anchors, summed."""
    lattice = head.boxes.lattice
    column = head.gate if head.gate.width else head.boxes
    signal = np.nan_to_num(column.highest()).clip(-1e9, 1e9)
    if are_probabilities(column):
        signal = np.log(np.maximum(signal, 0) + 1e-3)
    best = np.argpartition(-signal, min(_PROBED, len(signal) - 1))[:_PROBED]
    levels = [(v.start, v.count, 1 if v.base_first else v.per_cell) for v in lattice.levels]
    level = level_of(lattice, best)
    start, count, per_column = np.array(levels)[level].T
    down = np.array([lattice.detector.grid.cells(s.width) for s in shapes])[:, level] * per_column
    return np.asarray(signal[start + (best - start + np.array([-down, down])) % count].sum(0))
