"""`anchorcli locate`."""

from typing import Annotated

from anchorcli.base.errors import InputError
from anchorcli.cli.options import JsonOption, LevelsOption, ShapeOption, Values, numbers, parameter
from anchorcli.cli.options.detectors import DetectorOptions
from anchorcli.cli.output.printing import note, print_report
from anchorcli.detector.lattice import rounding_note
from anchorcli.reports.description import CORNERS, Column, Report, Table


def locate(
    detectors: DetectorOptions,
    indices: Annotated[
        list[int] | None, parameter("INDEX...", "An anchor's row in the model's output, from 0.")
    ] = None,
    points: Annotated[
        list[Values] | None,
        numbers("--at X,Y", "List the anchors of the cells nearest this input pixel. Repeatable."),
    ] = None,
    shape: ShapeOption = None,
    levels: LevelsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find an anchor's level, cell and box from its index, or the anchors at a point.

    Example: anchorcli locate 4711
    """
    if not indices and not points:
        raise InputError("there is nothing to locate.", "Give an anchor's index, or --at X,Y.")
    if levels and not points:
        raise InputError("--level applies only to --at.", "An index counts through all levels.")
    name, detector = detectors.one()
    lattice = detector.lattice(shape)
    found = [lattice.locate(index) for index in indices or ()]
    for x, y in points or ():
        found += lattice.at(x, y, levels)
    note(*filter(None, [rounding_note(lattice)]))
    columns = ("index", "level", "row", "column", "base", Column("box", parts=CORNERS))
    table = Table(columns, found, f"{name} at {lattice.shape}")
    print_report(Report({"shape": lattice.shape, "anchors": table}, table), as_json)
