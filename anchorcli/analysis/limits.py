"""Limits that no choice of anchors lifts: caps on detections, and YOLOv5's autoanchor."""

from dataclasses import dataclass

import numpy as np

from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.shapes import ShapeLike
from anchorcli.datasets.dataset import Dataset
from anchorcli.detector.matching_rules import SideRatioMatching
from anchorcli.detector.model import Detector
from anchorcli.detector.training import Training
from anchorcli.matching.inputs import rejected_images

AUTOANCHOR_RECALL = 0.98
"""`check_anchors` of YOLOv5 and YOLOv7 keeps the anchors above this best possible recall."""
_JITTER = np.linspace(0.9, 1.1, 41)[1::2]
"""It scales each image by a random factor from 0.9 to 1.1. These stand for equal parts of that."""


@dataclass(frozen=True)
class Autoanchor:
    """What `check_anchors` finds before training, in the mean over its random scales."""

    best_possible_recall: float
    replaces: bool
    """Whether training computes anchors of its own, which it takes if their recall is higher."""


def autoanchor(
    detector: Detector, dataset: Dataset, shape: ShapeLike | None = None
) -> Autoanchor | None:
    """YOLOv5's check of the anchors, or None for a detector whose training makes none."""
    table, rule = detector.with_shape(shape).training or Training(), detector.matching
    checks = detector.framework == "yolov5" and table.autoanchor and detector.recipe.has_sizes
    if not checks or not isinstance(rule, SideRatioMatching):
        return None
    if (rejected := rejected_images(detector, dataset)).any():
        dataset = dataset.subset(~rejected)
    if not len(dataset.boxes):
        return None
    lattice = detector.lattice(shape, skip_empty=True)
    # A single size is YOLOv7's training size, where that differs from its test size.
    sizes = table.sizes if isinstance(table.sizes, tuple) else ()
    side = sizes[0] if len(sizes) == 1 else max(lattice.shape)
    scale = side / dataset.sized().shapes.max(1)[dataset.image]
    sides = (dataset.boxes[:, 2:] - dataset.boxes[:, :2]).T * scale
    anchors = np.array([wh for level in lattice.levels for wh in level.wh])
    recall = _best_possible_recall(sides[0], sides[1], anchors, rule.max_ratio)
    return Autoanchor(recall, replaces=recall <= AUTOANCHOR_RECALL)


def _best_possible_recall(width: Floats, height: Floats, anchors: Floats, ratio: float) -> float:
    def scales(anchor: Floats) -> tuple[Floats, Floats]:
        """The least and the greatest scale at which each box is within `ratio` of an anchor."""
        across, down = anchor[0] / width, anchor[1] / height
        return np.maximum(across, down) / ratio, np.minimum(across, down) * ratio

    total = len(width)
    # Most boxes suit one anchor at every scale, and only the others are tried scale by scale.
    for anchor in anchors:
        least, greatest = scales(anchor)
        doubtful = np.flatnonzero((least >= _JITTER[0]) | (greatest <= _JITTER[-1]))
        width, height = width[doubtful], height[doubtful]
    passes = np.zeros((len(_JITTER), len(width)), bool)
    for least, greatest in map(scales, anchors):
        passes |= (least < _JITTER[:, None]) & (_JITTER[:, None] < greatest)
    return 1 - int(np.count_nonzero(~passes)) / len(_JITTER) / total


def over_max_detections(detector: Detector, dataset: Dataset) -> int:
    """The boxes that the caps of the `nms` table leave no room for in their image."""
    per_class, per_image = _caps(detector)
    room = dataset.boxes_per_image
    if per_class and room.max(initial=0) > min(per_class.values()):
        image, counts = _class_counts(dataset)
        room = np.bincount(image, counts.clip(max=min(per_class.values()))).astype(np.intp)
    if per_image:
        room = room.clip(max=min(per_image.values()))
    return len(dataset.boxes) - int(room.sum())


def needed_caps(detector: Detector, dataset: Dataset) -> dict[str, int]:
    """The dotted keys of the caps that some image passes, each with the value that suffices."""
    per_class, per_image = _caps(detector)
    most = int(dataset.boxes_per_image.max(initial=0))
    needed = {key: most for key, cap in per_image.items() if cap < most}
    if per_class and most > min(per_class.values()):
        most = int(_class_counts(dataset)[1].max())
        needed |= {key: most for key, cap in per_class.items() if cap < most}
    return needed


def _caps(detector: Detector) -> tuple[dict[str, int], dict[str, int]]:
    """The caps on the detections of one class in an image, and on all of them, by dotted key."""
    if not (nms := detector.nms):
        return {}, {}
    per_class = {"max_per_class": nms.max_per_class}
    per_image = {key: getattr(nms, key) for key in ("max_detections", "max_final_detections")}
    levels = len(detector.grid.strides) if nms.candidates_per == "level" else 1
    caps = per_class if nms.candidates_per == "class" else per_image
    caps["max_candidates"] = nms.max_candidates and nms.max_candidates * levels
    return (
        {f"nms.{key}": cap for key, cap in per_class.items() if cap},
        {f"nms.{key}": cap for key, cap in per_image.items() if cap},
    )


def _class_counts(dataset: Dataset) -> tuple[Ints, Ints]:
    """For each class in each image, the image and the number of boxes."""
    classes = len(dataset.classes)
    pairs, counts = np.unique(dataset.image * classes + dataset.label, return_counts=True)
    return pairs // classes, counts
