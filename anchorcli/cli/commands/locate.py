"""`anchorcli locate`."""

from typing import Annotated

import typer

from anchorcli.base.errors import InputError
from anchorcli.cli.options.detectors import DetectorOptions
from anchorcli.cli.options.values import JsonOption, LevelsOption, ShapeOption, Values, numbers
from anchorcli.cli.output.printing import Table, report


def locate(
    detectors: DetectorOptions,
    indices: Annotated[
        list[int] | None, typer.Argument(metavar="INDEX...", help="Rows of the model's output.")
    ] = None,
    points: Annotated[
        list[Values] | None,
        numbers("--at", "X,Y", "List the anchors of the cell nearest this pixel. Repeats."),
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
    place = ["index", "level", "row", "column", "base"]
    table = Table(
        [*place, "x1", "y1", "x2", "y2"],
        [[*anchor[:-1], *anchor.box] for anchor in found],
        f"{name} at {lattice.shape}",
    )
    anchors = [dict(zip([*place, "box"], anchor, strict=True)) for anchor in found]
    report({"shape": lattice.shape, "anchors": anchors}, table, as_json=as_json)
