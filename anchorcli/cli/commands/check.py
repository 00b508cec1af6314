"""`anchorcli check`."""

from typing import Annotated

import typer

from anchorcli.base.text import counted
from anchorcli.cli.options.detectors import DetectorOptions
from anchorcli.cli.options.values import JsonOption, ShapeOption
from anchorcli.cli.output.printing import Table, note, report
from anchorcli.detector.source import Finding, Line

_COLUMNS = ["rule", "severity", "path", "line", "message", "remedy"]


def check(
    detectors: DetectorOptions,
    shape: ShapeOption = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit 1 on warnings too.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Find the mistakes in a config or detector.

    Looks for anchors in reverse order of the strides, masks that skip or repeat one, counts that
    disagree, pixels for cells, a grid that covers part of the image, and object sizes that no
    anchor can match. An error exits 1.

    Example: anchorcli check -c yolov3.cfg
    """
    from anchorcli.diagnosis.check import check as lint

    source = detectors.source()
    result = lint(source, shape, detectors.edits)
    for assumption in source.assumed:
        note(f"assumed {assumption}")
    rows = [[getattr(finding, column) for column in _COLUMNS] for finding in result.findings]
    counts = f"{counted(result.errors, 'error')}, {counted(result.warnings, 'warning')}"
    screen = [line for finding in result.findings for line in _paragraph(finding)]
    screen.append(f"{source.name}: {counts if result.findings else 'nothing found'}")
    data = {"findings": result.findings, "errors": result.errors, "warnings": result.warnings}
    report(
        data | {"assumed": source.assumed}, Table(_COLUMNS, rows), as_json=as_json, screen=screen
    )
    if result.errors or (strict and result.warnings):
        raise typer.Exit(1)


def _paragraph(finding: Finding) -> list[str]:
    heading = Line(finding.path, finding.line).error(f"{finding.severity} ({finding.rule})")
    message = finding.message
    return [heading.headline, message, finding.remedy, ""]
