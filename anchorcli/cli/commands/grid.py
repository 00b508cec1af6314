"""`anchorcli grid`."""

from anchorcli.base.text import short_number
from anchorcli.cli.options import JsonOption, LevelsOption, ShapeOption
from anchorcli.cli.options.detectors import DetectorOptions
from anchorcli.cli.output.printing import note, print_report
from anchorcli.detector.lattice import Lattice, Level, ceil_lattice, rounding_note
from anchorcli.reports.description import Report, Table


def grid(
    detectors: DetectorOptions,
    shape: ShapeOption = None,
    levels: LevelsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show the size of each level's feature map, and how it was rounded.

    Example: anchorcli grid --shape 640x832
    """
    name, detector = detectors.one()
    lattice = detector.lattice(shape)
    chosen = lattice.select(levels)
    total = sum(level.count for level in chosen)
    table = Table(
        ["level", "stride", "rows", "columns", "per_cell", "anchors", "division", "rounding"],
        (_row(lattice, level) for level in chosen),
        f"{name} at {lattice.shape}",
        ["total", None, None, None, None, total, None, None],
    )
    data = {"shape": lattice.shape, "total": total, "levels": table}
    print_report(Report(data | ceil_figures(lattice, levels), table), as_json)


def ceil_figures(lattice: Lattice, levels: list[int] | None) -> dict[str, object]:
    """Where rounding up would give other grids, say so, and return them as JSON keys."""
    if not (message := rounding_note(lattice, levels)):
        return {}
    note(message)
    padded = ceil_lattice(lattice).select(levels)
    total = sum(level.count for level in padded)
    return {"ceil": {"total": total, "grids": [(level.rows, level.columns) for level in padded]}}


def _row(lattice: Lattice, level: Level) -> list[int | str]:
    position = lattice.levels.index(level)
    if conv := lattice.detector.grid.convs[position]:
        before = lattice.levels[position - 1]
        division = f"from {before.rows} x {before.columns}"
        rounding = f"conv {conv.kernel}x{conv.kernel}"
        if conv.stride > 1:
            rounding += f" /{conv.stride}"
        if conv.padding:
            rounding += f" +{conv.padding}"
    else:
        division = " x ".join(short_number(side / level.stride) for side in lattice.shape)
        rounding = lattice.detector.grid.rounding
    counts = level.rows, level.columns, level.per_cell, level.count
    return [level.number, level.stride, *counts, division, rounding]
