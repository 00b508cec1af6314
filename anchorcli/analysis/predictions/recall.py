"""A trained model's recall by status and size, and whether the anchors explain what it misses."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from anchorcli.analysis.counts import size_groups
from anchorcli.analysis.coverage import Coverage
from anchorcli.analysis.predictions.conclusion import Conclusion, Gap, conclude
from anchorcli.analysis.predictions.evidence import (
    check_boxes,
    class_rows,
    in_pixels,
    overlap,
    unrelated,
)
from anchorcli.analysis.predictions.found import MIN_IOU, found_boxes
from anchorcli.analysis.predictions.images import image_rows
from anchorcli.base.arguments import checked
from anchorcli.base.arrays import Bools, Ints
from anchorcli.base.errors import InputError, option
from anchorcli.base.results import Result
from anchorcli.base.text import counted, percent
from anchorcli.datasets.predictions import PredictionsLike, read_predictions


class Found(NamedTuple):
    """How many of some boxes the model finds."""

    evaluated: int
    found: int

    @classmethod
    def total(cls, groups: Mapping[str, Self]) -> Self:
        """All of `groups` together."""
        return cls(*map(sum, zip(*groups.values(), strict=True)))

    @property
    def share(self) -> float:
        """The recall."""
        return self.found / max(self.evaluated, 1)


@dataclass(frozen=True, eq=False)
class Recall(Result):
    """Which boxes a model finds at IoU 0.5. Groups without boxes are left out."""

    found: Bools
    """(M,) for each of the coverage's `dataset.boxes`."""
    total: Found
    by_status: dict[str, Found]
    by_size: dict[str, dict[str, Found]]
    """By size, and within that by status."""
    gap: Gap | None
    """None if too few boxes can be compared."""
    conclusion: Conclusion
    """Whether boxes are missed for want of a good anchor."""
    advice: tuple[str, ...]
    """The conclusion and its grounds, as sentences."""
    notes: tuple[str, ...]
    options: Mapping[str, Any]
    """The arguments that `recall` was given, by the names of their options."""

    def summary(self) -> str:
        boxes = counted(self.total.evaluated, "box")
        return f"{self.total.found:,} of {boxes} found, {self.conclusion}"


@checked
def recall(
    coverage: Coverage,
    predictions: PredictionsLike,
    *,
    classes: Sequence[str] | None = None,
    min_score: float | None = None,
    max_predictions: int | None = None,
) -> Recall:
    """Set a trained model's detections beside the `coverage` of its anchors on the same images.

    `predictions` is a file or a list of COCO results, or a folder of YOLO files with scores.
    `classes` names the model's classes in order from 0, where the dataset does not settle them.
    Detections under `min_score` do not count. Nor do those past the best `max_predictions` of an
    image and class, where COCO's evaluation has 100.
    """
    if max_predictions is not None and max_predictions < 1:
        remedy = f"Give at least 1, or leave out {option('max_predictions')} to count them all."
        raise InputError(f"a limit of {max_predictions} leaves no prediction.", remedy)
    dataset, read = coverage.dataset, read_predictions(predictions)
    try:
        image, notes = image_rows(read, dataset, partial(overlap, read, dataset))
        check_boxes(read, dataset, image, partial(coverage.detector.place, shape=coverage.shape))
        xywh = in_pixels(read, dataset, image)
        label, about_classes = class_rows(read, dataset, image, xywh, classes)
    except InputError as error:
        error.path = predictions if isinstance(predictions, str | os.PathLike) else None
        raise
    if min_score is not None:
        label[read.scores < min_score] = -1
    found, capped = found_boxes(dataset, image, label, xywh, read.scores, max_predictions)
    if not found.any():
        if min_score is None:
            raise unrelated(read)
        cause = f"no prediction with a score of {min_score:g} or more finds a box."
        raise InputError(cause, f"Lower {option('min_score')}.")
    if capped:
        notes.append(
            f"left out {counted(capped, 'prediction')} past the best {max_predictions:,} of an "
            "image and class"
        )
    if ignored := dataset.skipped.get("ignored"):
        notes.append(
            f"the recall leaves out {counted(ignored, 'box')} marked to be ignored, as training "
            "does. pycocotools counts such boxes, since it heeds only `iscrowd`"
        )

    status, sizes = coverage.boxes.status_code, size_groups(dataset)
    cells = (sizes.group * 3 + status) * 2 + found
    table = np.bincount(cells, minlength=6 * len(sizes.names)).reshape(-1, 3, 2)

    def by_status(counts: Ints) -> dict[str, Found]:
        rows = zip(coverage.boxes.status_names, counts.tolist(), strict=True)
        return {name: Found(lost + hit, hit) for name, (lost, hit) in rows if lost + hit}

    total = Found(len(found), int(found.sum()))
    gap, conclusion, grounds = conclude(coverage, found)
    return Recall(
        found=found,
        total=total,
        by_status=by_status(table.sum(0)),
        by_size={k: by_status(n) for k, n in zip(sizes.names, table, strict=True) if n.any()},
        gap=gap,
        conclusion=conclusion,
        advice=(f"The model finds {percent(total.share)} of the boxes at IoU {MIN_IOU}.", grounds),
        notes=(*notes, *about_classes),
        options={
            "predictions": predictions if isinstance(predictions, str | os.PathLike) else None,
            "prediction_classes": classes and ",".join(classes),
            "min_score": min_score,
            "max_predictions": max_predictions,
        },
    )
