"""`anchorcli presets`."""

import anchorcli
from anchorcli.cli.options import JsonOption
from anchorcli.cli.output.printing import print_report
from anchorcli.reports.description import Column, Medium, Report, Table


def presets(as_json: JsonOption = False) -> None:
    """List the built-in detectors.

    `anchorcli config -p NAME` prints all the settings of one.

    Example: anchorcli presets
    """
    columns = ("name", "shape", "anchors", Column("strides", Medium.JSON), "description")
    table = Table(columns, map(_row, anchorcli.preset_names()))
    print_report(Report({"presets": table}, table), as_json)


def _row(name: str) -> list[object]:
    detector = anchorcli.load(name)
    lattice = detector.lattice()
    return [name, lattice.shape, lattice.total, detector.grid.strides, detector.description]
