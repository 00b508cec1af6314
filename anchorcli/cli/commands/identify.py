"""`anchorcli identify`."""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from anchorcli.base.errors import InputError
from anchorcli.base.shapes import Shape
from anchorcli.cli.options.detectors import DetectorOptions
from anchorcli.cli.options.values import JsonOption, ShapeOption
from anchorcli.cli.output.printing import Cell, Styled, Table, Verbatim, note, report

if TYPE_CHECKING:
    from anchorcli.diagnosis.identify.identify import Identification


def identify(
    outputs: Annotated[
        list[str],
        typer.Argument(
            metavar="OUTPUT...",
            help="An anchor count, or each output's dimensions: 1x896x16 1x896x1.",
        ),
    ],
    detectors: DetectorOptions,
    shape: ShapeOption = None,
    limit: Annotated[
        int, typer.Option("--limit", min=1, metavar="N", help="Show this many candidates.")
    ] = 10,
    as_json: JsonOption = False,
) -> None:
    """Find the detectors and inputs that give a model's outputs.

    With -p or -c it searches only that detector, and explains a count that is not its own. Two
    counts are compared with each other. Exits 1 when every match may be a coincidence.

    Example: anchorcli identify 1x2034x4 1x2034x91
    """
    from anchorcli.diagnosis.identify import identify as library

    if detectors.edits and not detectors.given:
        raise InputError("an override needs a detector to edit.", "Pass -p NAME or -c FILE too.")
    sources = detectors.sources() if detectors.given else []
    for source in sources:
        detectors.apply(source)
    result = library.identify(
        *outputs, shape=shape, among=sources, overrides=detectors.edits, limit=limit
    )
    explanation = [result.explanation] if result.explanation else []
    report(result, _table(result), as_json=as_json, screen=[*explanation, *_screen(result)])
    if result.explanation and not (as_json or sys.stdout.isatty()):
        note(result.explanation)
    for remark in _remarks(result):
        note(remark)
    if not result.firm:
        raise typer.Exit(1)


def _table(result: "Identification") -> Table:
    from anchorcli.diagnosis.identify.candidates import grids_text, option_list

    headers = ["rank", "preset", "shape", "grids", "per_cell", "anchors", "basis", "weak"]
    rows: list[list[Cell]] = []
    for c in result.candidates:
        levels: list[Cell] = [grids_text(c.grids), option_list(c.per_cell), c.anchors]
        rows.append([c.rank, c.preset, str(c.shape), *levels, c.basis, int(c.weak), c.command])
    return Table([*headers, "command"], rows)


def _screen(result: "Identification") -> list[Table | str]:
    from anchorcli.diagnosis.identify.candidates import grids_text, per_cell_text

    if not result.candidates:
        return []
    rows: list[list[Cell]] = [
        [
            Styled(c.rank, f"{c.rank} (weak)", "dim") if c.weak else Styled(c.rank, f"{c.rank}"),
            *(c.preset, str(c.shape), per_cell_text(c.per_cell).replace(" ", ""), c.basis),
        ]
        for c in result.candidates
    ]
    best = result.candidates[0]
    lines = [f"The first has {best.anchors:,} anchors on grids of {grids_text(best.grids)}."]
    least, most = (Shape(*sides) for sides in zip(best.heights, best.widths, strict=True))
    if least != most:
        lines.append(f"Any input from {least} to {most} has the same grids.")
    if len(set(best.shape)) > 1 and best.basis != "given shape":
        lines.append("Height and width may be the other way around.")
    if '"points"' in best.command:
        lines.append("A count does not give the anchors' sizes, so this exports their centers:")
    table = Table(["rank", "preset", "shape", "per_cell", "basis"], rows)
    return [table, *lines, Verbatim(best.command)]


def _remarks(result: "Identification") -> Iterator[str]:
    if not result.candidates and not result.explanation:
        yield "no detector gives that. Give the head's own outputs, from before NMS."
    if result.candidates and not result.firm:
        yield "many counts match this well by chance. Add --shape, or each level's output."
    elif result.tied > 1:
        traits = ", ".join(result.tied_differ_in) or "neither anchors nor decoding"
        yield f"{result.tied} candidates tie. They differ in {traits}."
    if result.found > len(result.candidates):
        yield f"{result.found - len(result.candidates):,} more not shown; --limit shows them."
