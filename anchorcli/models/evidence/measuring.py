"""Measuring how a reading's box follows an object as the image is moved, zoomed and cut.

A network only sees pixels, so under the right geometry every anchor that fires on an object gives
the same box in the image, wherever the image lies in the input. That shows a wrong offset, order
or formula. Anchors that are all too large by one factor would pass, so two more measurements give
the absolute scale: how far a box's center moves for a known movement, and where a box ends when
the input's edge cuts the object.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from anchorcli.base.arrays import GOLDEN, Bools, Floats, Ints
from anchorcli.base.boxes import aligned_iou, from_xyxy, to_xyxy
from anchorcli.detector.anchors import places
from anchorcli.detector.lattice import Lattice
from anchorcli.models.evidence.final_boxes import InputBoxes
from anchorcli.models.evidence.reading import ModelReading
from anchorcli.models.files.graph import Array
from anchorcli.models.files.model import Model
from anchorcli.models.files.photo import PhotoView

Run: TypeAlias = Callable[[PhotoView], list[Array]]

_CUT_AT = 0.15
"""How far from an object's center the input's edge cuts it, as a share of its side."""
_CUT_ZOOM = 1.5
"""A cut object is shown large, but is not enlarged beyond this, which would blur it."""
_ON_THE_OBJECT = 0.35
"""A box is on an object if their centers are this close, as a share of the object's sides."""
_ON_THE_CUT = 0.4
"""The same for a cut object, as an IoU. It is low, since the box's size is what is in question."""
_ONE_SIZE = 0.02
"""Sizes that differ by less than this share are constants, and not predictions."""
_BEST_CENTERS = 0.8
"""The share of the boxes that a gain is fitted to. The rest may be on a neighboring object."""
_FILL = 0.85
"""The share of the input's side that an object fills at most, so that it has room to move."""
_FEWEST_CELLS = 2
"""An object that spans fewer of the finest cells is seldom found."""
_DOWN_TO_UP, _SMALL_OBJECT_SPAN = 3, 4
"""The zooms reach this much further down than up, unless that leaves a small object less room."""
_MARGIN = 1.1
"""A moved object stays inside the input even if it is this much larger than its box."""
_USUAL_STRIDE = 8
"""A model without grids is taken to have this finest stride."""
_NEARLY_BEST = 0.85
"""The share of a view's best score from which a box is measured. Weaker boxes are less exact."""


class Target(NamedTuple):
    """An object: its cxcywh box in the image, and the view in which it was found."""

    box: Floats
    view: PhotoView


class MeasuredGain(NamedTuple):
    """Bounds along x and y on a gain, which are the two lines of regression, and an estimate."""

    low: Floats
    high: Floats
    estimate: float
    """`high` over both axes. A network hedges, so the truth is on average what it predicts."""


class Cuts(NamedTuple):
    """K measurements of an object that the input's edge cuts. Its box should end at that edge."""

    axis: Ints
    """(K,) 0 for x and 1 for y."""
    scale: Floats
    """(K,) how many times too large the box is."""
    share: Floats
    """(K,) the box's side, as a share of the whole object's."""

    def where(self, kept: Bools) -> "Cuts":
        """The measurements that `kept` marks."""
        return Cuts(self.axis[kept], self.scale[kept], self.share[kept])


class Sightings(NamedTuple):
    """The M boxes that a reading gives for one object over several views, in the image's pixels."""

    view: Ints
    """(M,) the position of each box's view."""
    boxes: Floats
    """(M, 4) cxcywh."""
    zoom: Floats
    """(M, 2) input pixels per image pixel. Across, it is negative in a mirrored view."""
    origins: Floats
    """(M, 2) the center of each box's anchor."""
    bases: Ints
    """(M,) each anchor's base anchor, counted over all levels."""

    @property
    def consensus(self) -> Floats:
        """The object's cxcywh box."""
        return np.asarray(np.median(self.boxes, 0))

    @property
    def has_one_size(self) -> bool:
        """Whether every box has the same size in the input, as MediaPipe's pose model gives."""
        sizes = self.boxes[:, 2:] * np.abs(self.zoom)
        return bool((np.ptp(sizes, axis=0) < _ONE_SIZE * sizes.mean(0)).all())

    @property
    def sizes(self) -> Floats:
        """(M, 2) the sizes to compare. If they are not predicted, only centers can be tested."""
        sizes = self.boxes[:, 2:]
        return np.broadcast_to(self.consensus[2:], sizes.shape) if self.has_one_size else sizes

    @property
    def ious(self) -> Floats:
        """(M,) each box's IoU with the consensus."""
        boxes = np.hstack([self.boxes[:, :2], self.sizes])
        return aligned_iou(to_xyxy(boxes, "cxcywh"), to_xyxy(self.consensus, "cxcywh"))

    @property
    def shift(self) -> float:
        """How far the boxes lie to the right, as a share of their width. Mirroring reverses it."""
        mirrored = self.zoom[:, 0] < 0
        plain, other = (np.median(self.boxes[side, 0]) for side in (~mirrored, mirrored))
        return float((plain - other) / 2 / self.consensus[2])

    def count_views(self, boxes: Bools | None = None) -> int:
        """How many views gave a box, or one of `boxes`."""
        return len(np.unique(self.view if boxes is None else self.view[boxes]))

    def center_gain(self) -> MeasuredGain:
        """How many times too far the boxes' centers lie from their anchors' centers.

        Where the center's shift is a multiple of the anchor's size, this is also how many times
        too large the consensus is.
        """
        box = self.consensus
        errors = np.abs(self.boxes[:, :2] - box[:2]) / box[2:]
        kept = errors.max(1) <= np.quantile(errors.max(1), _BEST_CENTERS)
        true = (box[:2] - self.origins[kept]) / box[2:]
        predicted = (self.boxes[kept, :2] - self.origins[kept]) / self.sizes[kept]
        true, predicted = true - true.mean(0), predicted - predicted.mean(0)
        both = np.maximum((true * predicted).sum(0), 1e-9)
        squares = (predicted**2).sum(0)
        low = both / np.maximum((true**2).sum(0), 1e-9)
        return MeasuredGain(low, squares / both, float(squares.sum() / both.sum()))


def views_of(
    target: Target, model: Model, count: int, *, span: float, stretch: float = 0, seed: int = 0
) -> list[PhotoView]:
    """Views that hold the whole object, at sizes up to `span` times apart. Half are mirrored."""
    random, frame = np.random.default_rng(seed), np.array(model.shape[::-1])
    size = target.box[2:] * target.view.zoom
    stride = min((frame[0] / level.columns for level in model.levels), default=_USUAL_STRIDE)
    smallest = _FEWEST_CELLS * stride / np.sqrt(size.prod())
    largest = _FILL * (frame / size).min()
    high = min(largest, max(span / _DOWN_TO_UP, _SMALL_OBJECT_SPAN * smallest))
    low = max(high / span, min(smallest, high / 2))  # The zooms always span a doubling.
    views = []
    for k in range(count):
        zoom = low * (high / low) ** ((k * GOLDEN + 0.8) % 1)  # Any first few are well spread.
        zoom = zoom * np.exp(random.uniform(-stretch, 0, 2))
        at = frame / 2 + random.uniform(-0.5, 0.5, 2) * (frame - _MARGIN * size * zoom)
        views.append(
            PhotoView.putting(target.box[:2], at, target.view.zoom * zoom * ((-1) ** k, 1))
        )
    return views


def sight(
    reading: ModelReading,
    run: Run,
    views: Sequence[PhotoView],
    target: Target,
    share: float = _NEARLY_BEST,
) -> Sightings:
    """The boxes on `target` that score at least `share` of the best one in their view."""
    parts: list[tuple[Array, ...]] = []
    label = None
    for position, view in enumerate([target.view, *views]):
        found = reading.read(run(view))
        boxes = boxes_in_image(found, view)
        near = (np.abs(boxes[:, :2] - target.box[:2]) < _ON_THE_OBJECT * target.box[2:]).all(1)
        rows = np.flatnonzero(near if label is None else near & (found.classes == label))
        if not len(rows):
            continue
        label = found.classes[rows[0]]
        rows = rows[
            (found.scores[rows] >= share * found.scores[rows[0]]) & (found.classes[rows] == label)
        ]
        centers, bases = _anchors(reading.lattice, found.anchors[rows])
        zoom = np.tile(view[:2], (len(rows), 1))
        parts.append(
            (np.full(len(rows), position), boxes[rows], zoom, view.to_image(centers), bases)
        )
    if not parts:
        none = np.zeros((0, 4))
        return Sightings(np.zeros(0, int), none, none[:, 2:], none[:, 2:], np.zeros(0, int))
    return Sightings._make(map(np.concatenate, zip(*parts, strict=True)))


def boxes_in_image(found: InputBoxes, view: PhotoView) -> Floats:
    """(M, 4) cxcywh boxes in the image's pixels."""
    boxes = from_xyxy(found.boxes, "cxcywh")
    return np.hstack([view.to_image(boxes[:, :2]), boxes[:, 2:] / view.zoom])


def edge_scales(
    reading: ModelReading, run: Run, model: Model, target: Target, zooms: Sequence[float]
) -> Cuts:
    """How the reading's box ends when each of the input's edges cuts the object, at each zoom."""
    frame, rows = np.array(model.shape[::-1]), []
    for axis, edge, view, visible in _cut_views(target, frame, zooms):
        found = reading.read(run(view))
        on_it = np.flatnonzero(aligned_iou(found.boxes, visible) > _ON_THE_CUT)
        if len(on_it):
            center, side = from_xyxy(found.boxes[on_it[0]], "cxcywh")[axis::2]
            to_edge = max(abs(center - edge), 1e-6)
            rows.append((axis, side / 2 / to_edge, side / view.zoom[axis] / target.box[2 + axis]))
    axes, scales, shares = np.array(rows).reshape(-1, 3).T
    return Cuts(axes.astype(int), scales, shares)


def _cut_views(
    target: Target, frame: Ints, zooms: Sequence[float]
) -> Iterator[tuple[int, float, PhotoView, Floats]]:
    """Each cut's axis, the edge's place on it, the view, and the xyxy part that stays visible."""
    fit = min(_FILL * (frame / (target.box[2:] * target.view.zoom)).min(), _CUT_ZOOM)
    for scale in (target.view.zoom * fit * zoom for zoom in zooms):
        size = target.box[2:] * scale
        for axis, far in ((0, 0), (0, 1), (1, 0), (1, 1)):
            at, edge = frame / 2, far * float(frame[axis])
            at[axis] = edge + (-1) ** far * _CUT_AT * size[axis]
            visible = np.clip(np.r_[at - size / 2, at + size / 2], 0, np.tile(frame, 2))
            yield axis, edge, PhotoView.putting(target.box[:2], at, scale), visible


def _anchors(lattice: Lattice | None, indices: Ints) -> tuple[Floats, Ints]:
    """The (M, 2) centers and (M,) base anchors of `indices`, or zeros without a lattice."""
    if lattice is None:
        return np.zeros((len(indices), 2)), np.zeros(len(indices), int)
    at = places(lattice, indices)
    firsts = np.cumsum([0, *lattice.detector.per_cell])
    bases = [lattice.levels[k].position(i)[2] for k, i in zip(at.level, indices, strict=True)]
    return at.center, firsts[at.level] + bases
