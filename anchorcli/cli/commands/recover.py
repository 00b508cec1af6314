"""`anchorcli recover`."""

from pathlib import Path
from typing import Annotated, Literal

import anchorcli
from anchorcli.base.shapes import BoxFormat
from anchorcli.base.text import counted, short_number
from anchorcli.cli.options import JsonOption, ShapeOption, ToleranceOption, output, parameter
from anchorcli.cli.output.guard import Outputs
from anchorcli.cli.output.printing import note
from anchorcli.cli.output.report import Column, Columns, Form, Report, Table
from anchorcli.detector.schema import UNIT_WORDS
from anchorcli.diagnosis.dumps import TOLERANCE

_COLUMNS: Columns = (
    *("level", "stride", "rows", "columns", "per_cell"),
    Column("offset", Form.TABLES),
    Column("base_anchors", Form.TABLES),
    Column("wh", Form.JSON),
    *(Column(key, Form.PIPE) for key in ("shape", "box_format", "unit")),
)


def recover(
    file: Annotated[Path, parameter("FILE", "Saved anchors, as NPY, NPZ, CSV, text or JSON.")],
    shape: ShapeOption = None,
    path: Annotated[Path | None, output("Write the detector to this .toml file, for -c.")] = None,
    box_format: Annotated[
        Literal[BoxFormat, "xy", "yx"] | None,
        parameter(
            "--box-format FORMAT",
            "The file's columns: xyxy, xywh, cxcywh, yxyx or cycxhw, or xy or yx for centers "
            "alone. Detected by default.",
        ),
    ] = None,
    tolerance: ToleranceOption = TOLERANCE,
    as_json: JsonOption = False,
) -> None:
    """Work out the strides, sizes and box format behind a file of anchors.

    The result is checked against every row. Notes say what the file alone cannot settle.

    Example: anchorcli recover anchors.npy --shape 320 -o detector.toml
    """
    outputs = Outputs(file, as_json=as_json)
    outputs.add_text(path, ".toml")
    result = anchorcli.recover(anchorcli.read_anchors(file, box_format), shape, tolerance=tolerance)
    if path:
        anchorcli.save(result.detector, path)
    outputs.print(_describe(result))
    note(*result.unsettled)


def _describe(result: "anchorcli.Recovery") -> Report:
    lattice, grid = result.lattice, result.detector.grid
    form = {"box_format": result.box_format, "unit": result.unit}
    title = f"{counted(lattice.total, 'anchor')} at {lattice.shape}: "
    title += f"{result.box_format} in {UNIT_WORDS[result.unit]}"
    rows = ([*_row(level), lattice.shape, *form.values()] for level in lattice.levels)
    table = Table(_COLUMNS, rows, title)
    data = {
        "shape": lattice.shape,
        "total": lattice.total,
        **form,
        "grids": [(level.rows, level.columns) for level in lattice.levels],
        **{key: getattr(grid, key) for key in ("offset", "step", "order")},
        "levels": table,
        **{key: getattr(result, key) for key in ("max_error", "same_as", "unsettled")},
    }
    lines = [
        f"Order: level, {grid.order.replace(',', ', ')}. Step: {grid.step}.",
        f"These settings give the file's anchors to within {short_number(result.max_error, 4)} px.",
    ]
    if result.same_as:
        lines.append(f"They are the anchors of {', '.join(result.same_as)}.")
    return Report(data, table, [table, *lines])


def _row(level: "anchorcli.Level") -> list[object]:
    offsets = dict.fromkeys(short_number(axis.offset, 4) for axis in (level.x, level.y))
    sizes = dict.fromkeys(f"{short_number(w, 1)},{short_number(h, 1)}" for w, h in level.wh)
    counts = [level.number, level.stride, level.rows, level.columns, level.per_cell]
    return [*counts, ",".join(offsets), " ".join(sizes), level.wh]
