"""`anchorcli grid`."""

from anchorcli.base.text import short_number
from anchorcli.cli.ceil_figures import ceil_figures
from anchorcli.cli.options.detectors import DetectorOptions
from anchorcli.cli.options.values import JsonOption, LevelsOption, ShapeOption
from anchorcli.cli.output.printing import Table, report
from anchorcli.detector.lattice import Lattice, Level


def grid(
    detectors: DetectorOptions,
    shape: ShapeOption = None,
    levels: LevelsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show each level's rows and columns, and how they were rounded.

    Example: anchorcli grid --shape 640x832
    """
    name, detector = detectors.one()
    lattice = detector.lattice(shape)
    chosen = lattice.select(levels)
    total = sum(level.count for level in chosen)
    records = [_record(lattice, level) for level in chosen]
    table = Table(
        list(records[0]),
        [list(record.values()) for record in records],
        f"{name} at {lattice.shape}",
        ["total", None, None, None, None, total, None, None],
    )
    data = {"shape": lattice.shape, "total": total, "levels": records}
    report(data | ceil_figures(lattice, levels), table, as_json=as_json)


def _record(lattice: Lattice, level: Level) -> dict[str, int | str]:
    position = lattice.levels.index(level)
    if conv := lattice.detector.grid.convs[position]:
        before = lattice.levels[position - 1]
        division = f"from {before.rows} x {before.columns}"
        rounding = f"conv {conv.kernel}x{conv.kernel}"
        rounding += f" /{conv.stride}" * (conv.stride > 1) + f" +{conv.padding}" * (
            conv.padding > 0
        )
    else:
        division = " x ".join(short_number(side / level.stride) for side in lattice.shape)
        rounding = lattice.detector.grid.rounding
    return {
        "level": level.number,
        "stride": level.stride,
        "rows": level.rows,
        "columns": level.columns,
        "per_cell": level.per_cell,
        "anchors": level.count,
        "division": division,
        "rounding": rounding,
    }
