"""`anchorcli diff`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from anchorcli.base.errors import InputError
from anchorcli.base.files import is_stream
from anchorcli.base.text import counted, short_number
from anchorcli.cli.options.detectors import Overrides
from anchorcli.cli.options.dumps import BoxFormatsOption, ToleranceOption
from anchorcli.cli.options.values import JsonOption, ShapeOption
from anchorcli.cli.output.printing import Cell, Table, note, report
from anchorcli.detector.presets import preset_names
from anchorcli.diagnosis.dumps import TOLERANCE
from anchorcli.loading import find_source

if TYPE_CHECKING:
    from anchorcli.diagnosis.dumps.diff import Difference, Operand

_HELP = "A preset, a config, or anchors as NPY, NPZ, CSV, text or JSON."


def diff(
    a: Annotated[str, typer.Argument(metavar="A", help=_HELP, autocompletion=preset_names)],
    b: Annotated[str, typer.Argument(metavar="B", help="The same.", autocompletion=preset_names)],
    overrides: Overrides,
    shape: ShapeOption = None,
    box_formats: BoxFormatsOption = None,
    tolerance: ToleranceOption = TOLERANCE,
    as_json: JsonOption = False,
) -> None:
    """Compare two sets of anchors, and name what differs.

    They are identical, equivalent in another box format or unit, or different, which exits 1.
    Overrides edit B, or A when B is a file of anchors.

    Example: anchorcli diff ssd300 priors.npy
    """
    from anchorcli.diagnosis.dumps import diff as library
    from anchorcli.diagnosis.dumps.files import SUFFIXES, read_anchors

    if is_stream(a) and is_stream(b):
        raise InputError("both sides are standard input.", "Name a file for one of them.")
    names = [a, b]
    is_file = [
        is_stream(n) or Path(n).suffix.lower() in SUFFIXES or Path(n).is_fifo() for n in names
    ]
    if overrides.edits and all(is_file):
        raise InputError("an override needs a detector to edit.", "Name a preset or a config.")
    if box_formats and len(box_formats) > sum(is_file):
        raise InputError("--box-format describes a file of anchors.", "Give at most one for each.")
    formats = (box_formats[0], box_formats[-1]) if box_formats else (None, None)
    sides: list[Operand] = []
    for position, name in enumerate(names):
        if is_file[position]:
            sides.append(read_anchors(name, formats[position]))
        else:
            edits = overrides if position == 1 or is_file[1] else Overrides()
            sides.append(edits.apply(find_source(name)).detector)
    result = library.diff(sides[0], sides[1], shape, tolerance=tolerance)
    causes, *others = (",".join(causes) for causes in (result.causes, *result.alternatives))
    row: list[Cell] = [result.verdict, causes, ";".join(others), result.max_error, result.differing]
    table = Table(["verdict", "causes", "alternatives", "max_error", "differing"], [row])
    report(result, table, as_json=as_json, screen=_screen(result))
    for remark in result.notes:
        note(remark)
    if result.verdict == "different":
        raise typer.Exit(1)


def _screen(result: "Difference") -> list[Table | str]:
    anchors, error = counted(result.counts[0], "anchor"), short_number(result.max_error or 0, 4)
    if result.max_error is None:
        extent = f"A has {anchors}, and B {result.counts[1]:,}"
    elif result.differing:
        extent = (
            f"{result.differing:,} of {anchors}, by up to {error} px; "
            f"the first is row {result.first_differing}"
        )
    else:
        extent = f"{anchors}, within {error} px"
    screen: list[Table | str] = [f"{result.verdict}: {extent}."]
    if result.causes:
        screen.append(Table(["cause", "detail"], list(result.details.items())))
    screen += [f"It could also be {' and '.join(causes)}." for causes in result.alternatives]
    return screen
