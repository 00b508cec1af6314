"""`anchorcli identify`."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

import anchorcli
from anchorcli.base.errors import InputError
from anchorcli.base.shapes import Shape
from anchorcli.base.text import per_cell_text
from anchorcli.cli.options import JsonOption, ShapeOption, output, parameter
from anchorcli.cli.options.detectors import DetectorOptions
from anchorcli.cli.options.models import ModelOptions, PhotoOption
from anchorcli.cli.output.guard import Outputs
from anchorcli.cli.output.printing import note, print_report
from anchorcli.models.formats import is_checkpoint
from anchorcli.reports.description import Column, Medium, Parts, Report, Styled, Table, Verbatim

_COLUMNS = (
    *("rank", "preset", "shape"),
    Column("grids", Medium.PIPE),
    "per_cell",
    Column("anchors", Medium.PIPE),
    "basis",
    Column("weak", Medium.PIPE),
    Column("command", Medium.PIPE),
)


def identify(
    outputs: Annotated[
        list[str],
        parameter(
            "OUTPUT...",
            "An .onnx or .tflite file, a checkpoint such as best.pt, or the shape of each output, "
            "such as 1x896x16 1x896x1, or a number of anchors.",
        ),
    ],
    detectors: DetectorOptions,
    running: ModelOptions,
    shape: ShapeOption = None,
    image: PhotoOption = None,
    path: Annotated[
        Path | None, output("Write a model file's detector to this .toml file.")
    ] = None,
    limit: Annotated[int, parameter("--limit N", "Number of candidates to show.", min=1)] = 10,
    as_json: JsonOption = False,
) -> None:
    """Find which detector a model is, from its file or its output shapes.

    With a model file and --image, it tests each candidate on the photo. With -p or -c, it tries
    only that detector, and explains why its number of anchors differs. Given two numbers of
    anchors, it explains their difference. It exits with 1 if no candidate is firm.

    Example: anchorcli identify model.tflite --image photo.jpg -o detector.toml
    """
    if len(outputs) == 1 and is_checkpoint(outputs[0]):
        if image:
            note("a checkpoint states its detector, so it is not tested on the image.")
        _identify_checkpoint(Path(outputs[0]), detectors, shape, path, as_json)
        return
    if model := running.model_among(outputs, image=image, output=path):
        from anchorcli.cli.output.models import describe

        files = Outputs(Path(model), image, *detectors.files, as_json=as_json)
        files.add_text(path, ".toml")
        found = anchorcli.identify_model(model, image, shape=shape, **running.keywords(detectors))
        if path:
            anchorcli.save(found.detector, path)
        files.print(describe(found, limit))
        note(*found.notes)
        raise typer.Exit(all(c.evidence == "refuted" for c in found.candidates))
    if detectors.edits and not detectors.given:
        raise InputError("an override needs a detector to change.", "Pass -p NAME or -c FILE too.")
    sources = detectors.sources() if detectors.given else []
    for source in sources:
        detectors.apply(source)  # For its notes and errors.
    result = anchorcli.identify(
        *outputs, shape=shape, among=sources, overrides=detectors.edits, limit=limit
    )
    table = Table(_COLUMNS, map(_row, result.candidates))
    explanation = [result.explanation] if result.explanation else []
    # JSON has each candidate's overrides in place of the whole detector.
    candidates = [{k: v for k, v in vars(c).items() if k != "detector"} for c in result.candidates]
    data = vars(result) | {"candidates": candidates}
    print_report(Report(data, table, [*explanation, *_screen(result, table)], explanation), as_json)
    note(*_remarks(result))
    if not result.firm:
        raise typer.Exit(1)


def _identify_checkpoint(
    file: Path, detectors: DetectorOptions, shape: Shape | None, path: Path | None, as_json: bool
) -> None:
    from anchorcli.cli.output.checkpoints import describe_checkpoint

    if detectors.given:
        raise InputError("a checkpoint states its own detector.", "Leave out -p and -c.")
    detectors = replace(detectors, configs=[file])
    files = Outputs(*detectors.files, as_json=as_json)
    files.add_text(path, ".toml")
    detector = detectors.one().detector.with_shape(shape)
    if path:
        anchorcli.save(detector, path)
    files.print(describe_checkpoint(detectors.source(), detector))


def _row(c: "anchorcli.Candidate") -> list[object]:
    from anchorcli.diagnosis.identify.candidates import grids_text, option_list

    rank = Styled(c.rank, f"{c.rank} (weak)", "dim") if c.weak else c.rank
    per_cell = Styled(option_list(c.per_cell), per_cell_text(c.per_cell, ","))
    levels = grids_text(c.grids), per_cell, c.anchors
    return [rank, c.preset, c.shape, *levels, c.basis, int(c.weak), c.command]


def _screen(result: "anchorcli.Identification", table: Table) -> Parts:
    from anchorcli.diagnosis.identify.candidates import grids_text

    if not result.candidates:
        return
    best = result.candidates[0]
    yield table
    yield f"The first has {best.anchors:,} anchors on grids of {grids_text(best.grids)}."
    least, most = (Shape(*sides) for sides in zip(best.heights, best.widths, strict=True))
    if least != most:
        yield f"Any input from {least} to {most} has the same grids."
    if not best.has_sizes:
        yield "A count does not give the anchors' sizes, so this exports their centers:"
    yield Verbatim(best.command)


def _remarks(result: "anchorcli.Identification") -> Iterator[str]:
    if not result.candidates and not result.explanation:
        yield "no detector gives these outputs. Give the detection head's own, from before NMS."
    if result.candidates and not result.firm:
        yield (
            "these may be coincidences, or do not suit the outputs' widths. "
            "Add --shape, or give each level's output."
        )
    elif result.tied > 1:
        traits = ", ".join(result.tied_differ_in) or "neither anchors nor decoding"
        yield f"{result.tied} candidates tie. They differ in {traits}."
    if result.may_be_transposed and any(len(set(c.shape)) > 1 for c in result.candidates[:1]):
        yield "height and width may be the other way around. --shape settles it."
    if result.found > len(result.candidates):
        yield f"{result.found - len(result.candidates):,} more not shown; --limit shows them."
