"""`anchorcli check`."""

from dataclasses import replace
from operator import attrgetter
from pathlib import Path
from typing import Annotated

import typer

import anchorcli
from anchorcli.base.text import counted
from anchorcli.cli.options import JsonOption, ShapeOption, parameter
from anchorcli.cli.options.detectors import DetectorOptions
from anchorcli.cli.output.printing import note, print_report
from anchorcli.detector.source import Line
from anchorcli.reports.description import Parts, Report, Table

_COLUMNS = ("rule", "severity", "path", "line", "message", "remedy")


def check(
    detectors: DetectorOptions,
    file: Annotated[Path | None, parameter("FILE", "The config to check. The same as -c.")] = None,
    shape: ShapeOption = None,
    strict: Annotated[bool, parameter("--strict", "Exit with 1 on warnings too.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Find mistakes in a config's anchor settings.

    It looks for anchors on the wrong level or in the wrong unit, masks that skip or repeat an
    anchor, counts that disagree, grids that cover only part of the image, and object sizes that
    no anchor can match. It exits with 1 if it finds an error.

    Example: anchorcli check yolov3.cfg
    """
    if file:
        detectors = replace(detectors, configs=[file, *(detectors.configs or ())])
    source = detectors.source()
    result = anchorcli.check(source, shape, detectors.edits)
    assumed = source.assumptions(detectors.edits)
    note(*(f"assumed {assumption}" for assumption in assumed))
    data = {key: getattr(result, key) for key in ("findings", "errors", "warnings")}
    table = Table(_COLUMNS, map(attrgetter(*_COLUMNS), result.findings))
    screen = _screen(source.name, result)
    print_report(Report(data | {"assumed": assumed}, table, screen), as_json)
    if result.errors or (strict and result.warnings):
        raise typer.Exit(1)


def _screen(name: str, result: "anchorcli.Checkup") -> Parts:
    for finding in result.findings:
        heading = Line(finding.path, finding.line).error(f"{finding.severity} ({finding.rule})")
        yield from (heading.headline, finding.message, finding.remedy, "")
    counts = f"{counted(result.errors, 'error')}, {counted(result.warnings, 'warning')}"
    yield f"{name}: {counts if result.findings else 'nothing found'}"
