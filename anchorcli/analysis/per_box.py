"""Writing each box's outcome in a `Coverage` to a file."""

from collections.abc import Mapping

import numpy as np

from anchorcli.analysis.coverage import Coverage
from anchorcli.analysis.predictions.recall import Recall
from anchorcli.base.files import PathLike
from anchorcli.io.csv_writer import Columns, Words, write_columns
from anchorcli.matching import REASONS


def write_per_box(
    results: Mapping[str, Coverage], path: PathLike, recall: Recall | None = None
) -> None:
    """Write a CSV with one row per box and detector. `results` is keyed by the detector's name."""
    more: Columns = {"found": recall.found.astype(np.intp)} if recall else {}
    write_columns(({**_columns(*named), **more} for named in results.items()), path)


def _columns(name: str, result: Coverage) -> Columns:
    dataset, boxes, resized = result.dataset, result.boxes, result.inputs.boxes
    width, height = (resized[:, 2:] - resized[:, :2]).round(3).T
    return {
        "detector": Words(np.zeros(result.evaluated, np.int8), [name]),
        "image": Words(dataset.image, dataset.names),
        "class": Words(dataset.label, dataset.classes),
        **dict(zip(("x1", "y1", "x2", "y2"), dataset.boxes.round(3).T, strict=True)),
        "tensor_w": width,
        "tensor_h": height,
        "best_iou": boxes.best_iou.round(6),
        "best_anchor": boxes.best_anchor,
        "positives": boxes.positives,
        "status": Words(boxes.status_code, boxes.status_names),
        "reason": Words(boxes.reason_code, [*REASONS, ""]),
    }
