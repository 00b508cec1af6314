"""`anchorcli count`."""

from typing import Annotated

from anchorcli.cli.commands.grid import ceil_figures
from anchorcli.cli.options import JsonOption, LevelsOption, ShapeOption, parameter
from anchorcli.cli.options.detectors import DetectorOptions
from anchorcli.cli.output.printing import print_report
from anchorcli.reports.description import Report, Table, share


def count(
    detectors: DetectorOptions,
    shape: ShapeOption = None,
    levels: LevelsOption = None,
    total_only: Annotated[bool, parameter("--total", "Print only the number of anchors.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Count the anchors on each level.

    It also shows each level's first and last index, and how many anchors cross the input's edge.

    Example: anchorcli count -p torchvision-retinanet --shape 800x1344
    """
    name, detector = detectors.one()
    lattice = detector.lattice(shape)
    chosen = lattice.select(levels)
    total = sum(level.count for level in chosen)
    ceil = ceil_figures(lattice, levels)
    if total_only:
        print(total)
        return
    crossing = [lattice.crossing(level) for level in chosen]
    table = Table(
        ["level", "anchors", "share", "first", "last", "crossing"],
        (
            [
                each.number,
                each.count,
                share(each.count, lattice.total),
                each.start,
                each.stop - 1,
                n,
            ]
            for each, n in zip(chosen, crossing, strict=True)
        ),
        f"{name} at {lattice.shape}",
        ["total", total, share(total, lattice.total), None, None, sum(crossing)],
    )
    data = {"shape": lattice.shape, "total": total, "crossing": sum(crossing), "levels": table}
    print_report(Report(data | ceil, table), as_json)
