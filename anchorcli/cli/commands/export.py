"""`anchorcli export`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from anchorcli.base.errors import InputError
from anchorcli.base.files import STANDARD_STREAM, check_output, is_stream
from anchorcli.base.shapes import BoxFormat
from anchorcli.cli.options.detectors import DetectorOptions
from anchorcli.cli.options.values import JsonOption, LevelsOption, ShapeOption, output


def export(
    detectors: DetectorOptions,
    shape: ShapeOption = None,
    levels: LevelsOption = None,
    path: Annotated[Path | None, output("Write this .csv, .npy, .json or .h file.")] = None,
    to: Annotated[
        Literal["csv", "npy", "json", "h"] | None,
        typer.Option("--to", metavar="FORMAT", help="csv, npy, json, or h for a C array."),
    ] = None,
    box_format: Annotated[
        BoxFormat | None,
        typer.Option(metavar="FORMAT", help="xyxy (the default), xywh, cxcywh, yxyx or cycxhw."),
    ] = None,
    normalize: Annotated[
        bool, typer.Option("--normalize", help="Divide by the tensor's width and height.")
    ] = False,
    clip: Annotated[bool, typer.Option("--clip", help="Cut the anchors to the tensor.")] = False,
    native: Annotated[
        bool, typer.Option("--native", help="The box format and unit that the framework holds.")
    ] = False,
    bare: Annotated[
        bool, typer.Option("--bare", help="CSV of the numbers alone, with no header.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Write every anchor as CSV, NPY, JSON or a C header.

    Without -o, CSV goes to standard output.

    Example: anchorcli export -p ssd300 --native -o priors.npy
    """
    from anchorcli.detector.export.writers import export as write

    target = path or STANDARD_STREAM
    if as_json and to not in (None, "json"):
        raise InputError(f"--json contradicts --to {to}.", "Leave one of them out.")
    if to == "npy" and is_stream(target) and sys.stdout.isatty():
        raise InputError("NPY is not for a terminal.", "Pass -o FILE.npy, or pipe it.")
    check_output(target, detectors.files)
    write(
        detectors.one().detector.lattice(shape),
        target,
        "json" if as_json else to,
        levels=levels,
        box_format=box_format,
        normalize=normalize,
        clip=clip,
        native=native,
        bare=bare,
    )
