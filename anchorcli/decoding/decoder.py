"""From a model's output tensors to detections in an image."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike

from anchorcli.base.arguments import checked
from anchorcli.base.arrays import Floats, Ints, as_array
from anchorcli.base.boxes import clip_boxes
from anchorcli.base.errors import InputError, option
from anchorcli.base.shapes import ShapeLike, as_shape
from anchorcli.decoding.detections import Decoded, Detections
from anchorcli.decoding.layout.box_forms import BoxReader, box_reader
from anchorcli.decoding.layout.head import Head, read_head
from anchorcli.decoding.nms import suppress, weighted_means
from anchorcli.decoding.scores import Candidates, Scorer, build_scorer, describe_scores
from anchorcli.detector.anchors import check_count, level_of
from anchorcli.detector.lattice import Lattice
from anchorcli.detector.model import Detector, known
from anchorcli.detector.output_rules import UNDECODED, Activation, BoxForm, Layout, Nms
from anchorcli.detector.resize import NoResize, Placement
from anchorcli.io.tensors import Tensor

Tensors: TypeAlias = ArrayLike | Sequence[ArrayLike]
"""One array, or a list or tuple of arrays."""

_ANY_SCORE = 1e-300
# Tensors are looked at before their NaNs and infinities are reported as an error.
_quietly = np.errstate(invalid="ignore", over="ignore")


class _Found(NamedTuple):
    """Candidates with their boxes and keypoints, in input pixels."""

    anchors: Ints
    classes: Ints
    scores: Floats
    boxes: Floats
    keypoints: Floats

    def take(self, rows: Ints) -> "_Found":
        return self._make(field[rows] for field in self)


@checked
@_quietly
def decode(
    detector: Detector,
    raw: Tensors,
    scores: Tensors = (),
    *,
    shape: ShapeLike | None = None,
    image_shape: ShapeLike | None = None,
    activation: Activation | None = None,
    layout: Layout | None = None,
    boxes: BoxForm | None = None,
    min_score: float | None = None,
    nms_iou: float | None = None,
    nms: bool = True,
) -> Detections:
    """The detections in one image's outputs, by the detector's own rules.

    `raw` is one tensor or a list in any order, with the levels joined or in separate tensors.
    `scores` names those that are scores. Results are in the pixels of `image_shape`, or else of
    the input. `activation` (what is still to be applied), `layout` and `boxes` are inferred unless
    given, and the result's `notes` say how.
    """
    for name, value in (("min_score", min_score), ("nms_iou", nms_iou)):
        if value is not None and not 0 <= value <= 1:
            raise InputError(f"{option(name)} is {value}.", "Give a number from 0 to 1.")
    notes: list[str] = []
    lattice, placement = _place(detector, shape, image_shape, notes)
    rules = known(detector.scores, "scores")
    head, reader = _read(lattice, raw, scores, layout, boxes, notes)
    head = head if reader.form in UNDECODED else head.finished(notes)
    scorer = build_scorer(head.objectness, head.classes, rules, activation, reader, notes)

    floor = max((rules.min if min_score is None else min_score) or 0, _ANY_SCORE)
    best = scorer.best_scores(floor)
    if remark := describe_scores(best, floor):
        notes.append(remark)
    if nms:
        own = detector.nms or (None if nms_iou is None else Nms(iou=nms_iou))
        suppression = known(own, "nms")
        if nms_iou is not None:
            suppression = replace(suppression, iou=nms_iou)
        found = _detect(scorer, best, floor, reader, placement, suppression)
    else:
        found = _locate(scorer.top(best, floor, len(best)), reader, placement)
    if min_score is None and (weak := np.count_nonzero(found.scores < 0.001)):
        notes.append(f"{weak:,} of the detections score under 0.001; see {option('min_score')}")

    final = placement.to_image(found.boxes)
    image = as_shape((placement.image_height, placement.image_width))
    if detector.nms and detector.nms.clip_after:
        final = clip_boxes(final, *image)
    points = placement.to_image(found.keypoints)
    decoded = final, points, lattice.shape, reader.form, tuple(notes)
    return Detections(*decoded, found.anchors, found.scores, found.classes, image)


@checked
@_quietly
def decode_all(
    detector: Detector,
    raw: Tensors,
    scores: Tensors = (),
    *,
    shape: ShapeLike | None = None,
    image_shape: ShapeLike | None = None,
    layout: Layout | None = None,
    boxes: BoxForm | None = None,
) -> Decoded:
    """Every anchor's box and keypoints, in anchor order, unclipped and in input pixels.

    The arguments are those of `decode`, but no scores are needed.
    """
    notes: list[str] = []
    lattice, _ = _place(detector, shape, image_shape, notes)
    _, reader = _read(lattice, raw, scores, layout, boxes, notes)
    corners = np.empty((lattice.total, 4))
    points = np.empty((lattice.total, reader.keypoints.width // 2, 2))
    for start in range(0, lattice.total, 1 << 14):
        stop = min(start + (1 << 14), lattice.total)
        corners[start:stop], points[start:stop] = reader.read(np.arange(start, stop))
    return Decoded(corners, points, lattice.shape, reader.form, tuple(notes))


def _read(
    lattice: Lattice,
    raw: Tensors,
    scores: Tensors,
    layout: Layout | None,
    form: BoxForm | None,
    notes: list[str],
) -> tuple[Head, BoxReader]:
    named = _as_tensors(scores)
    head = read_head(lattice, _as_tensors(raw) + named, len(named), layout, notes)
    return head, box_reader(head.boxes, head.keypoints, head.classes, form, notes)


def _as_tensors(values: Tensors) -> list[Tensor]:
    """A caller's tensors as contiguous float32 or float64 arrays."""
    tensors = [
        as_array(v, "a tensor") for v in (values if isinstance(values, list | tuple) else [values])
    ]
    for tensor in tensors:
        if not tensor.size or not tensor.ndim:
            raise InputError("a tensor is empty.", "Pass the model's raw outputs.")
        if tensor.dtype.kind != "f":
            cause = f"a tensor holds {tensor.dtype}, so it is quantized."
            raise InputError(cause, "Pass --quant SCALE,ZERO, from the model's description of it.")
    return [np.ascontiguousarray(t, np.float64 if t.itemsize > 4 else np.float32) for t in tensors]


def _place(
    detector: Detector, shape: ShapeLike | None, image_shape: ShapeLike | None, notes: list[str]
) -> tuple[Lattice, Placement]:
    """The lattice, and where the image lies in the input. Without an image, it fills the input."""
    if image_shape is None:
        lattice = detector.lattice(shape)
        placement = Placement(*lattice.shape * 3)
        # The same input on its side has as many anchors, so no row count would show the mistake.
        if shape is None and len(set(lattice.shape)) > 1 and not detector.input.fixed:
            notes.append(f"assumed the default input, {lattice.shape}; see {option('shape')}")
    else:
        image = as_shape(image_shape)
        placement = detector.place(*image, shape)
        lattice = detector.lattice(placement.shape)
        stretched = (placement.scale_x, placement.scale_y) != (1, 1)
        if stretched and isinstance(detector.resize, NoResize):
            notes.append(f"assumed that the image, {image}, was stretched to {lattice.shape}")
    check_count(lattice.total)
    return lattice, placement


def _detect(
    scorer: Scorer, best: Floats, minimum: float, reader: BoxReader, placement: Placement, nms: Nms
) -> _Found:
    """The candidates that survive suppression, up to the detector's maximum."""
    # A greedy survivor depends only on better candidates, so the best few usually settle them all.
    enough = nms.max_detections if nms.kind == "greedy" else None
    count = 3 * enough if enough else len(best)
    while True:
        found = _locate(scorer.top(best, minimum, count), reader, placement)
        owners = suppress(*_contest(found, reader.boxes.lattice, placement, nms), nms, enough)
        kept = np.flatnonzero(owners == np.arange(len(owners)))
        if not enough or len(kept) >= enough or count >= np.count_nonzero(best >= minimum):
            break
        count *= 4
    survivors = found.take(kept)
    if nms.kind == "weighted" and len(kept):
        survivors = survivors._replace(
            boxes=weighted_means(found.boxes, found.scores, owners),
            keypoints=weighted_means(found.keypoints, found.scores, owners),
        )
    return survivors.take(np.arange(len(kept))[: nms.max_detections])


def _locate(candidates: Candidates, reader: BoxReader, placement: Placement) -> _Found:
    """The candidates with their boxes, clipped if the detector does so before suppression."""
    decoding = known(reader.boxes.lattice.detector.decoding, "decoding")
    boxes, keypoints = reader.read(candidates.anchors)
    if decoding.clip and decoding.clip_to == "tensor":
        boxes = clip_boxes(boxes, *placement.shape)
    elif decoding.clip:
        corner = np.array([placement.left, placement.top] * 2, float)
        last = decoding.clip_to == "last-pixel"
        sides = (placement.resized_height - last, placement.resized_width - last)
        boxes = clip_boxes(boxes - corner, *sides) + corner
    found = _Found(*candidates, boxes, keypoints)
    if decoding.drops_inverted:
        return found.take(np.flatnonzero((boxes[:, 2:] >= boxes[:, :2]).all(1)))
    return found


def _contest(
    found: _Found, lattice: Lattice, placement: Placement, nms: Nms
) -> tuple[Floats, Ints]:
    """The boxes as the framework's suppression measures them, and the groups that compete."""
    boxes = found.boxes
    if nms.inclusive:
        # Frameworks suppress in the image, unless their boxes count the input's own pixels.
        in_tensor = lattice.detector.recipe.inclusive
        pixel = (1, 1) if in_tensor else (placement.scale_x, placement.scale_y)
        boxes = boxes + np.array([0, 0, *pixel])
    if nms.distance_power:
        # Darknet measures distances in fractions of each side.
        boxes = boxes / np.array(lattice.shape[::-1] * 2)
    groups = found.classes * (not nms.across_classes)
    if nms.per_level:
        groups = groups * len(lattice.levels) + level_of(lattice, found.anchors)
    return boxes, groups
