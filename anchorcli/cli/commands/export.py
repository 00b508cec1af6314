"""`anchorcli export`."""

from pathlib import Path
from typing import Annotated, Literal

import anchorcli
from anchorcli.base.errors import InputError
from anchorcli.base.files import STANDARD_STREAM
from anchorcli.base.shapes import BoxFormat
from anchorcli.cli.options import JsonOption, LevelsOption, ShapeOption, output, parameter
from anchorcli.cli.options.detectors import DetectorOptions
from anchorcli.cli.output.guard import Outputs
from anchorcli.cli.output.printing import note
from anchorcli.detector.lattice import rounding_note


def export(
    detectors: DetectorOptions,
    shape: ShapeOption = None,
    levels: LevelsOption = None,
    path: Annotated[
        Path | None, output("Write this .csv, .npy, .json or .h file. By default, CSV is printed.")
    ] = None,
    to: Annotated[
        Literal["csv", "npy", "json", "h"] | None,
        parameter("--to FORMAT", "csv, npy, json or h (a C header), if -o does not say which."),
    ] = None,
    box_format: Annotated[
        BoxFormat | None,
        parameter("--box-format FORMAT", "xyxy (the default), xywh, cxcywh, yxyx or cycxhw."),
    ] = None,
    normalize: Annotated[
        bool, parameter("--normalize", "Write fractions of the input size instead of pixels.")
    ] = False,
    clip: Annotated[bool, parameter("--clip", "Clip the anchors to the input's edges.")] = False,
    native: Annotated[
        bool, parameter("--native", "Use the box format and unit of the detector's own framework.")
    ] = False,
    bare: Annotated[
        bool, parameter("--bare", "Write only the coordinates, without the CSV header or indices.")
    ] = False,
    name: Annotated[
        str | None,
        parameter("--name NAME", "Name a C header's array: face gives FACE, FACE_COUNT and so on."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Write every anchor as CSV, NPY, JSON or a C header.

    Example: anchorcli export -p ssd300 --native -o priors.npy
    """
    if as_json and to not in (None, "json"):
        raise InputError(f"--json contradicts --to {to}.", "Leave one of them out.")
    path, outputs = path or Path(STANDARD_STREAM), Outputs(*detectors.files)
    if to == "npy":
        outputs.add_binary(path)
    else:
        outputs.add_text(path)
    lattice = detectors.one().detector.lattice(shape)
    note(*filter(None, [rounding_note(lattice, levels)]))
    anchorcli.export(
        lattice,
        path,
        "json" if as_json else to,
        levels=levels,
        box_format=box_format,
        normalize=normalize,
        clip=clip,
        native=native,
        bare=bare,
        name=name,
    )
