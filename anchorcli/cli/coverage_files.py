"""The files that `coverage` writes: a CSV row for each box, and the chart."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from anchorcli.analysis.coverage import Coverage
from anchorcli.base.arrays import Floats
from anchorcli.cli.coverage_records import Run
from anchorcli.io.csv_writer import Columns, Words, write_columns
from anchorcli.matching import REASONS, STATUSES

_WITHOUT_MATCHING = ("has-center", "", "no-center")


def write(runs: Sequence[Run], per_box: Path | None, plot: Path | None) -> None:
    """Write whichever of the two was asked for."""
    if per_box:
        write_columns(map(_columns, runs), per_box)
    if plot:
        from anchorcli import draw_coverage

        draw_coverage({run.name: run.result for run in runs}).save(plot)


def _columns(run: Run) -> Columns:
    result = run.result
    dataset, boxes, sides = result.dataset, result.boxes, _sides(result).round(3)
    return {
        "detector": Words(np.zeros(result.evaluated, np.int8), [run.name]),
        "image": Words(dataset.image, dataset.names),
        "class": Words(dataset.label, dataset.classes),
        **dict(zip(("x1", "y1", "x2", "y2"), dataset.boxes.round(3).T, strict=True)),
        "tensor_w": sides[:, 0],
        "tensor_h": sides[:, 1],
        "best_iou": boxes.best_iou.round(6),
        "best_anchor": boxes.best_anchor,
        "positives": boxes.positives,
        "status": Words(boxes.status_code, _statuses(result)),
        "reason": Words(boxes.reason_code, [*REASONS, ""]),
    }


def _statuses(result: Coverage) -> Sequence[str]:
    return STATUSES if result.boxes.known else _WITHOUT_MATCHING


def _sides(result: Coverage) -> Floats:
    return result.inputs.boxes[:, 2:] - result.inputs.boxes[:, :2]
