"""`anchorcli count`."""

from typing import Annotated

import typer

from anchorcli.cli.ceil_figures import ceil_figures
from anchorcli.cli.options.detectors import DetectorOptions
from anchorcli.cli.options.values import JsonOption, LevelsOption, ShapeOption
from anchorcli.cli.output.printing import Table, report, share


def count(
    detectors: DetectorOptions,
    shape: ShapeOption = None,
    levels: LevelsOption = None,
    total_only: Annotated[bool, typer.Option("--total", help="Print the number alone.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Count each level's anchors, and those that cross the image's edge.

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
        [
            [
                level.number,
                level.count,
                share(level.count, lattice.total),
                level.start,
                level.stop - 1,
                n,
            ]
            for level, n in zip(chosen, crossing, strict=True)
        ],
        f"{name} at {lattice.shape}",
        ["total", total, share(total, lattice.total), None, None, sum(crossing)],
    )
    data = {"shape": lattice.shape, "total": total, "crossing": sum(crossing)}
    report(data | {"levels": table.records} | ceil, table, as_json=as_json)
