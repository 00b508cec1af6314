"""`anchorcli match`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import anchorcli
from anchorcli.base.errors import InputError
from anchorcli.base.text import counted, short_number
from anchorcli.cli.options import JsonOption, ShapeOption, Values, numbers, output, parameter
from anchorcli.cli.options.detectors import DetectorOptions
from anchorcli.cli.output.guard import Outputs
from anchorcli.cli.output.printing import note
from anchorcli.reports.description import (
    CORNERS,
    Column,
    Columns,
    Medium,
    Parts,
    Report,
    Styled,
    Table,
)

_ON_SCREEN = 40
_FIELDS = ("best_iou", "best_anchor", "positives", "status", "reason")
_COLORS = {"covered": "green", "forced": "yellow", "unmatched": "red"}
_BOX = (
    Column("box", Medium.TABLES),
    Column("box", Medium.PROGRAMS, parts=CORNERS),
    Column("w x h", Medium.SCREEN),
)
_COLUMNS = (
    *_BOX,
    Column("best_iou", heading="best IoU"),
    *_FIELDS[1:],
    Column("target", Medium.PIPE, parts=("anchor", *(f"target_{k}" for k in "1234"))),
)


def match(
    detectors: DetectorOptions,
    boxes: Annotated[
        list[Values] | None,
        numbers("--box X1,Y1,X2,Y2", "A ground-truth box, in input pixels. Repeatable."),
    ] = None,
    box_file: Annotated[
        Path | None, parameter("--box-file FILE", "Read boxes from a CSV or an (M, 4) NPY file.")
    ] = None,
    shape: ShapeOption = None,
    path: Annotated[
        Path | None,
        output(
            "Write each anchor's label to this .npy file: a box's index, -1 for background or -2 "
            "for ignored. If boxes can share an anchor, as in YOLOv5, the rows are (anchor, box)."
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Assign anchors to the boxes of one image, as the detector's training does.

    It shows each box's positive anchors, the balance of positives and negatives, and the
    regression targets.

    Example: anchorcli match --box 100,100,300,105 --box 40,40,120,100
    """
    from anchorcli.io.tensors import write_npy
    from anchorcli.matching import rule_of

    if not boxes and box_file is None:
        raise InputError("there is no box to match.", "Pass --box X1,Y1,X2,Y2 or --box-file FILE.")
    outputs = Outputs(box_file, *detectors.files, as_json=as_json)
    outputs.add_array(path)
    name, detector = detectors.one()
    given = [*(boxes or ()), *(anchorcli.read_boxes(box_file) if box_file else ())]
    result, rule = anchorcli.match(detector.anchors(shape), given), rule_of(detector)
    if path:
        write_npy(result.pairs if rule.shares_anchors else result.labels, path)
    note(*(f"{message}." for message in result.notes))
    title = f"{name} at {result.anchors.shape}"
    outputs.print(
        _describe(title, result, rule.covered_means) if rule.known else _centers(title, result)
    )


def _describe(title: str, result: "anchorcli.Match", test: str) -> Report:
    decoding = result.anchors.detector.decoding
    names = decoding.target_names if decoding else ()
    strongest = {
        box: [anchor, *(result.targets[row].tolist() if names else [None] * 4)]
        for row in result.strongest
        for anchor, box in [result.pairs[row].tolist()]
    }
    table = Table(_COLUMNS, _rows(result, strongest), title, limit=_ON_SCREEN)
    positives, negatives = len(result.pairs), result.count(anchorcli.BACKGROUND)
    ignored = result.count(anchorcli.IGNORED)

    def targets() -> Iterator[list[object]]:
        for pair, target in zip(result.pairs.tolist(), result.targets.tolist(), strict=True):
            yield [*pair, target]

    def screen() -> Parts:
        yield table
        yield from (*table.left_out(len(result.boxes), "box"), f"A covered box {test}.")
        odds = f" (1 to {negatives / positives:,.0f})" if 0 < positives <= negatives else ""
        yield (
            f"{counted(positives, 'positive')} against {counted(negatives, 'negative')}{odds}, "
            f"and {ignored:,} ignored."
        )
        rows = [[box, *strongest[box]] for box in range(_ON_SCREEN) if box in strongest]
        if names and rows:
            heading = "Regression targets of each box's best positive (--json has all)"
            yield Table(["box", "anchor", *names], rows, heading)

    data = {
        "shape": result.anchors.shape,
        "anchors": len(result.anchors),
        "positives": positives,
        "negatives": negatives,
        "ignored": ignored,
        "boxes": table,
        "target_names": names,
        "targets": Table(["anchor", "box", "target"], targets() if names else ()),
    }
    return Report(data, table, screen())


def _rows(result: "anchorcli.Match", strongest: dict[int, list[object]]) -> Iterator[list[object]]:
    from anchorcli.matching.words import iou_text

    fields = (getattr(result, field).tolist() for field in ("boxes", *_FIELDS))
    for number, (box, iou, *counts, status, reason) in enumerate(zip(*fields, strict=True)):
        figures = _sides(box), Styled(iou, iou_text(iou, 3)), *counts
        yield [number, box, *figures, _colored(status), reason, strongest.get(number)]


def _centers(title: str, result: "anchorcli.Match") -> Report:
    """For a detector that has no matcher to run: each box's candidate cells."""
    from anchorcli.matching.words import terms

    levels = [level.number for level in result.anchors.lattice.levels]
    medium = Medium.ALL if result.has_statuses else Medium.JSON
    columns: Columns = (
        *_BOX,
        *(Column(field, Medium.JSON) for field in ("best_iou", "best_anchor", "positives")),
        "centers",
        Column("by_level", parts=[f"level_{level}" for level in levels]),
        Column("status", medium),
        Column("reason", medium),
    )

    def rows() -> Iterator[list[object]]:
        fields = result.boxes, result.by_level, result.status, result.reason
        each = zip(*(field.tolist() for field in fields), strict=True)
        for number, (box, cells, status, reason) in enumerate(each):
            verdict = [_colored(status), reason] if result.has_statuses else [None, None]
            yield [number, box, _sides(box), None, None, None, sum(cells), cells, *verdict]

    table = Table(columns, rows(), title, limit=_ON_SCREEN)
    data = {"shape": result.anchors.shape, "levels": levels, "boxes": table}
    return Report(
        data,
        table,
        [table, *table.left_out(len(result.boxes), "box"), *terms(result.anchors.detector)],
    )


def _sides(box: list[float]) -> str:
    return f"{short_number(box[2] - box[0], 1)} x {short_number(box[3] - box[1], 1)}"


def _colored(status: str) -> Styled:
    return Styled(status, status, _COLORS[status])
