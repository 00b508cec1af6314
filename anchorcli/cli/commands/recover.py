"""`anchorcli recover`."""

from pathlib import Path
from typing import Annotated

import typer

from anchorcli.base.errors import InputError
from anchorcli.base.files import check_output, is_stream
from anchorcli.base.text import counted, short_number
from anchorcli.cli.options.dumps import BoxFormatOption, ToleranceOption
from anchorcli.cli.options.values import JsonOption, ShapeOption, output
from anchorcli.cli.output.printing import Table, note, report
from anchorcli.detector.lattice import Level
from anchorcli.detector.schema import UNIT_WORDS
from anchorcli.diagnosis.dumps import TOLERANCE
from anchorcli.loading import save


def recover(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="Anchors as NPY, NPZ, CSV, text or JSON.")
    ],
    shape: ShapeOption = None,
    path: Annotated[Path | None, output("Write the detector to this TOML file.")] = None,
    box_format: BoxFormatOption = None,
    tolerance: ToleranceOption = TOLERANCE,
    as_json: JsonOption = False,
) -> None:
    """Work out the box format, grids and base anchors of dumped anchors.

    The detector that it finds is checked against every row. Notes say what the numbers leave open.

    Example: anchorcli recover anchors.npy --shape 320 -o detector.toml
    """
    from anchorcli.diagnosis.dumps import recover as library
    from anchorcli.diagnosis.dumps.files import read_anchors

    if path is not None:
        check_output(path, [file])
        if is_stream(path) and as_json:
            raise InputError("--json and -o - both need standard output.", "Name a file for -o.")
    result = library.recover(read_anchors(file, box_format), shape, tolerance=tolerance)
    if path is not None:
        save(result.detector, path)
    lattice, grid = result.lattice, result.detector.grid
    form = {"box_format": result.box_format, "unit": result.unit}
    headers = ["level", "stride", "rows", "columns", "per_cell", "offset", "base_anchors"]
    rows = [_row(level) for level in lattice.levels]
    data = {
        "shape": lattice.shape,
        "total": lattice.total,
        **form,
        "grids": [(level.rows, level.columns) for level in lattice.levels],
        "offset": grid.offset,
        "step": grid.step,
        "order": grid.order,
        "levels": [
            dict(zip(headers, row[:5], strict=False)) | {"wh": level.wh}
            for row, level in zip(rows, lattice.levels, strict=True)
        ],
        "max_error": result.max_error,
        "same_as": result.same_as,
        "unsettled": result.unsettled,
    }
    title = f"{counted(lattice.total, 'anchor')} at {lattice.shape}"
    screen: list[Table | str] = [
        Table(headers, rows, f"{title}: {result.box_format} in {UNIT_WORDS[result.unit]}"),
        f"Order: level, {grid.order.replace(',', ', ')}. Step: {grid.step}.",
        f"Rebuilt, they are within {short_number(result.max_error, 4)} px of the file.",
        *[f"The same anchors as {', '.join(result.same_as)}."] * bool(result.same_as),
    ]
    if path is None or not is_stream(path):
        piped = [[*row, str(lattice.shape), *form.values()] for row in rows]
        report(data, Table([*headers, "shape", *form], piped), as_json=as_json, screen=screen)
    for doubt in result.unsettled:
        note(doubt)


def _row(level: Level) -> list[int | str]:
    offsets = dict.fromkeys(short_number(axis.offset, 4) for axis in (level.x, level.y))
    sizes = dict.fromkeys(f"{short_number(w, 1)},{short_number(h, 1)}" for w, h in level.wh)
    counts = [level.number, level.stride, level.rows, level.columns, level.per_cell]
    return [*counts, ",".join(offsets), " ".join(sizes)]
