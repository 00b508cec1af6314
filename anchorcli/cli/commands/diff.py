"""`anchorcli diff`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

import anchorcli
from anchorcli.base.errors import InputError
from anchorcli.base.files import is_stream
from anchorcli.base.shapes import RowFormat
from anchorcli.base.text import counted, short_number
from anchorcli.cli.options import JsonOption, ShapeOption, ToleranceOption, parameter
from anchorcli.cli.options.detectors import Overrides
from anchorcli.cli.output.printing import note, print_report
from anchorcli.detector.anchor_lists import ARRAY_SUFFIXES
from anchorcli.detector.presets import preset_names
from anchorcli.diagnosis.dumps import TOLERANCE
from anchorcli.loading import find_source
from anchorcli.reports.description import Parts, Report, Table

_SUFFIXES = (*ARRAY_SUFFIXES, ".csv", ".tsv", ".txt")
_SIDE = "A preset, a config, or saved anchors: NPY, NPZ, CSV, text, JSON or source code."


def diff(
    a: Annotated[str, parameter("A", _SIDE, autocompletion=preset_names)],
    b: Annotated[str, parameter("B", "Another such set of anchors.", autocompletion=preset_names)],
    overrides: Overrides,
    shape: ShapeOption = None,
    box_formats: Annotated[
        list[RowFormat] | None,
        parameter(
            "--box-format FORMAT",
            "The columns of saved anchors, as for `recover`, or wh for a table of sizes. "
            "Give it twice if A and B differ.",
        ),
    ] = None,
    tolerance: ToleranceOption = TOLERANCE,
    as_json: JsonOption = False,
) -> None:
    """Compare two sets of anchors, and name the setting that differs.

    The verdict is identical, equivalent (the same anchors in another box format or unit), or
    different, which exits with 1. The detector options change B, or A if B is saved anchors.

    Example: anchorcli diff ssd300 priors.npy
    """
    if is_stream(a) and is_stream(b):
        raise InputError("both A and B are standard input.", "Name a file for one of them.")
    saved = [_holds_anchors(a), _holds_anchors(b)]
    if overrides.edits and all(saved):
        raise InputError("an override needs a detector to change.", "Name a preset or a config.")
    if box_formats and len(box_formats) > sum(saved):
        raise InputError("--box-format describes a file of anchors.", "Give at most one for each.")

    def read(name: str, side: int) -> "anchorcli.AnchorDump | anchorcli.Detector":
        if saved[side]:
            return anchorcli.read_anchors(name, box_formats[-side] if box_formats else None)
        return (overrides if side or saved[1] else Overrides()).apply(find_source(name)).detector

    result = anchorcli.diff(read(a, 0), read(b, 1), shape, tolerance=tolerance)
    causes, *others = (",".join(causes) for causes in (result.causes, *result.alternatives))
    row = [result.verdict, causes, ";".join(others), result.max_error, result.differing]
    table = Table(["verdict", "causes", "alternatives", "max_error", "differing"], [row])
    print_report(Report(result, table, _screen(result)), as_json)
    note(*result.notes)
    if result.verdict == "different":
        raise typer.Exit(1)


def _holds_anchors(name: str) -> bool:
    """Whether `name` is saved anchors, and not a preset or a config."""
    suffix = Path(name).suffix.lower()
    if suffix == ".py":  # It may be either.
        try:
            find_source(name)
        except InputError:
            with suppress(InputError):
                return bool(anchorcli.read_anchors(name))
    return is_stream(name) or suffix in _SUFFIXES or Path(name).is_fifo()


def _screen(result: "anchorcli.Difference") -> Parts:
    anchors, error = counted(result.counts[0], "anchor"), short_number(result.max_error or 0, 4)
    if result.max_error is None:
        yield f"{result.verdict}: A has {anchors}, and B has {result.counts[1]:,}."
    elif result.differing:
        yield (
            f"{result.verdict}: {result.differing:,} of {anchors}, by up to {error} px. "
            f"The first is row {result.first_differing}."
        )
    else:
        yield f"{result.verdict}: {anchors}, within {error} px."
    if result.causes:
        yield Table(["cause", "detail"], result.details.items())
    yield from (f"It could also be {' and '.join(causes)}." for causes in result.alternatives)
