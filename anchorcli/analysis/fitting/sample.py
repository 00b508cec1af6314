"""The boxes that a search sees: a bounded sample, with all that does not depend on anchors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from anchorcli.base.arithmetic import Numbers
from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.boxes import from_xyxy, to_xyxy
from anchorcli.detector.lattice import unit_pixels
from anchorcli.detector.model import Detector
from anchorcli.matching import Inputs
from anchorcli.matching.batch import Batch
from anchorcli.matching.windows import BasePairs, BoxAxis

_SAMPLE = (4096, 16384)
"""The fewest and the most boxes that the search sees, however many the dataset has."""

_BLUR = 0.35
"""The spread in log size that smooths a single box. It falls with the cube root of their number."""


class LevelView(NamedTuple):
    """N boxes as each of L levels sees them. Fields are (2, L, N) pixels, across then down.

    An axis along which a field is constant has length 1, which saves most of the work.
    """

    side: Floats
    unit: Floats
    """One of the recipe's units."""
    distance: Floats
    """From the box's center to that of the nearest cell."""
    frame: Floats
    """The side that bounds an anchor, where the detector has such a rule."""
    room: Floats
    """From the box's center to the nearer edge of the image."""

    def across(self, level: Ints, columns: slice) -> "LevelView":
        """(2, 1, A, N) a run of boxes, as the (A,) levels of all base anchors see them."""
        fields = (field if field.shape[2] == 1 else field[..., columns] for field in self)
        return LevelView(*((f if f.shape[1] == 1 else f[:, level])[:, None] for f in fields))

    def each(self, level: Ints, columns: Ints) -> "LevelView":
        """(2, 1, S, N) some boxes, each as one of (S, N) levels sees it."""
        return LevelView(*(_picked(field, level, columns)[:, None] for field in self))


def draw_sample(inputs: Inputs, random: np.random.Generator) -> Inputs:
    """Random boxes, each alone in its input. If they are few, they are repeated and blurred."""
    count = len(inputs.boxes)
    size = int(np.clip(count, *_SAMPLE))
    rows = np.resize(random.choice(count, min(count, size), replace=False), size)
    sample = inputs.subset(np.sort(rows))
    boxes = from_xyxy(sample.boxes, "cxcywh")
    noise = random.normal(0, _BLUR / count ** (1 / 3), boxes.shape)
    boxes[:, :2] += boxes[:, 2:] * noise[:, :2]
    boxes[:, 2:] *= np.exp(noise[:, 2:])
    shapes, filled = sample.shapes[sample.image], sample.filled[sample.image]
    return Inputs(to_xyxy(boxes, "cxcywh"), np.arange(size), shapes, filled)


def level_view(
    detector: Detector, inputs: Inputs, inside: bool, random: np.random.Generator
) -> LevelView:
    """The boxes in random order. `inside` says that anchors which cross the edge are discarded."""
    if inside:
        detector = replace(detector, matching=None)
    batch, order = Batch(detector, inputs), random.permutation(len(inputs.boxes))
    firsts = batch.lattices.level_starts
    trials = BasePairs(batch, np.tile(order, len(firsts)), np.repeat(firsts, len(order)))
    x, y = trials.x, trials.y
    height, width = (inputs.filled if inside else inputs.shapes)[batch.image[trials.box]].T
    tensor_height, tensor_width = inputs.shapes[batch.image[trials.box]].T
    fields = (
        [np.clip(side.high - side.low, 1e-3, 1e9) for side in (x, y)],
        unit_pixels(
            detector.recipe.unit, tensor_height, tensor_width, y.anchors.axis, x.anchors.axis
        ),
        [_distance(x), _distance(y)],
        [width, height] if inside or detector.recipe.limit_to_input else [0, 0],
        [np.minimum(x.center, width - x.center), np.minimum(y.center, height - y.center)]
        if inside
        else [0, 0],
    )
    return LevelView(*(_collapsed(field, len(firsts), len(order)) for field in fields))


def _distance(side: BoxAxis) -> Floats:
    anchors = side.anchors
    cell = anchors.kept(np.rint(anchors.cell(side.center)))
    return np.where(
        anchors.first <= anchors.last, np.abs(anchors.axis.center(cell) - side.center), 1e9
    )


def _collapsed(pair: Sequence[Numbers], levels: int, boxes: int) -> Floats:
    field = np.array([np.broadcast_to(v, levels * boxes) for v in pair], np.float32)
    field = field.reshape(2, levels, -1)
    if (field == field[:, :1]).all():
        field = field[:, :1]
    return field[..., :1] if (field == field[..., :1]).all() else field


def _picked(field: Floats, level: Ints, columns: Ints) -> Floats:
    _, levels, boxes = field.shape
    flat = (level * boxes if levels > 1 else np.zeros((1, 1), int)) + (columns if boxes > 1 else 0)
    picked: Floats = field.reshape(2, -1).take(flat, 1)
    return picked
