"""`anchorcli match`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from anchorcli.base.errors import InputError
from anchorcli.base.files import check_output, is_stream
from anchorcli.cli.options.detectors import DetectorOptions
from anchorcli.cli.options.values import JsonOption, ShapeOption, Values, numbers, output
from anchorcli.cli.output.printing import note


def match(
    detectors: DetectorOptions,
    boxes: Annotated[
        list[Values] | None, numbers("--box", "X1,Y1,X2,Y2", "A box in tensor pixels. Repeats.")
    ] = None,
    box_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="More boxes: a CSV, or an (M, 4) NPY.")
    ] = None,
    shape: ShapeOption = None,
    path: Annotated[Path | None, output("Write each anchor's label to this .npy file.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Run the detector's own matcher on one image's boxes.

    Shows each box's positives and status, positives against negatives, and the encoded targets.
    A label is the box's index, -1 for background or -2 for ignored. Where an anchor can serve
    several boxes, as in YOLOv5, -o writes rows of anchor and box instead.

    Example: anchorcli match --box 100,100,300,105 --box 40,40,120,100
    """
    from anchorcli import matching
    from anchorcli.cli.match_report import report_match
    from anchorcli.io.box_files import read_boxes
    from anchorcli.io.npy import write_npy

    if not boxes and box_file is None:
        raise InputError("there is no box to match.", "Pass --box X1,Y1,X2,Y2 or --box-file FILE.")
    if path is not None:
        check_output(path, [box_file, *detectors.files])
        if is_stream(path) and (as_json or sys.stdout.isatty()):
            raise InputError("NPY needs a pipe of its own.", "Pass -o FILE.npy.")
        if not is_stream(path) and path.suffix.lower() != ".npy":
            raise InputError("labels are written as NPY.", "End the name with .npy.", path=path)
    name, detector = detectors.one()
    given = [*(boxes or ()), *(() if box_file is None else read_boxes(box_file))]
    result = matching.match(detector.anchors(shape), given)
    if path is not None:
        write_npy(
            result.pairs if matching.rule_of(detector).shares_anchors else result.labels, path
        )
    for message in result.notes:
        note(f"{message}.")
    if path is None or not is_stream(path):
        report_match(name, result, as_json=as_json)
