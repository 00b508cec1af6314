"""`anchorcli recover`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

import anchorcli
from anchorcli.base.errors import InputError
from anchorcli.base.shapes import BoxFormat, Shape
from anchorcli.base.text import counted, short_number
from anchorcli.cli.options import JsonOption, ShapeOption, ToleranceOption, output, parameter
from anchorcli.cli.options.detectors import DetectorOptions
from anchorcli.cli.options.models import ModelOptions, PhotoOption
from anchorcli.cli.output.guard import Outputs
from anchorcli.cli.output.printing import note
from anchorcli.detector.schema import UNIT_WORDS
from anchorcli.diagnosis.dumps import TOLERANCE
from anchorcli.reports.description import Column, Columns, Medium, Report, Table

_COLUMNS: Columns = (
    *("level", "stride", "rows", "columns", "per_cell"),
    Column("offset", Medium.TABLES),
    Column("base_anchors", Medium.TABLES),
    Column("wh", Medium.JSON),
    Column("fractions", Medium.JSON),
    *(Column(key, Medium.PIPE) for key in ("shape", "box_format", "unit")),
)


def recover(
    file: Annotated[
        Path,
        parameter(
            "FILE", "Saved anchors as NPY, NPZ, CSV, text, JSON or source code, or a model file."
        ),
    ],
    detectors: DetectorOptions,
    running: ModelOptions,
    shape: ShapeOption = None,
    image: PhotoOption = None,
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

    The result is checked against every row. Notes say what the file alone cannot settle. For an
    ONNX or TFLite model, it gives the anchors that the file holds, or else estimates their sizes
    on --image, starting from -p or -c if given.

    Example: anchorcli recover anchors.npy --shape 320 -o detector.toml
    """
    outputs = Outputs(file, image, *detectors.files, as_json=as_json)
    outputs.add_text(path, ".toml")
    chosen = {"preset": detectors.presets, "config": detectors.configs, "set": detectors.edits}
    if running.model_among([file], image=image, **chosen):
        if box_format:
            raise InputError("--box-format does not apply to a model file.", "Leave it out.")
        found = anchorcli.recover_model(file, image, shape=shape, **running.keywords(detectors))
        if path:
            anchorcli.save(found.detector, path)
        outputs.print(_describe_model(found))
        note(*found.notes)
        return
    result = anchorcli.recover(anchorcli.read_anchors(file, box_format), shape, tolerance=tolerance)
    if path and result.shape_guessed:
        cause = "its numbers are not pixels, so it does not tell the input size or the strides."
        raise InputError(cause, "Pass --shape to write a detector.", path=file)
    if path:
        anchorcli.save(result.detector, path)
    outputs.print(_describe(result))
    note(*result.unsettled)


def _describe(result: "anchorcli.Recovery") -> Report:
    lattice, grid = result.lattice, result.detector.grid
    form = {"box_format": result.box_format, "unit": result.unit}
    shape = None if result.shape_guessed else lattice.shape
    title = counted(lattice.total, "anchor") + (f" at {shape}" if shape else "")
    title += f": {result.box_format} in {UNIT_WORDS[result.unit]}"
    rows = (
        [*_row(level, lattice.shape, guessed=not shape), shape, *form.values()]
        for level in lattice.levels
    )
    table = Table(_COLUMNS, rows, title)
    data = {
        "shape": shape,
        "total": lattice.total,
        **form,
        "grids": lattice.grids,
        **{key: getattr(grid, key) for key in ("offset", "step", "order")},
        "levels": table,
        **{key: getattr(result, key) for key in ("max_error", "same_as", "clipped", "unsettled")},
    }
    lines = [
        f"Order: level, {grid.order.replace(',', ', ')}. Step: {grid.step}.",
        f"These settings give the file's anchors to within {short_number(result.max_error, 4)} px.",
    ]
    if result.clipped:
        lines.insert(1, "The anchors are clipped to the input.")
    if result.same_as:
        lines.append(f"They are the anchors of {', '.join(result.same_as)}.")
    return Report(data, table, [table, *lines])


def _describe_model(result: "anchorcli.ModelRecovery") -> Report:
    lattice = result.lattice
    columns = (*_COLUMNS[:-2], Column("estimated", Medium.PROGRAMS))
    rows = ([*_row(k, lattice.shape), lattice.shape, result.estimated] for k in lattice.levels)
    title = f"{counted(lattice.total, 'anchor')} at {lattice.shape}"
    table = Table(columns, rows, f"{title}, with estimated sizes" if result.estimated else title)
    data = {"shape": lattice.shape, "total": lattice.total, "grids": lattice.grids, "levels": table}
    return Report(data | {"estimated": result.estimated, "unmeasured": result.unmeasured}, table)


def _row(level: "anchorcli.Level", shape: Shape, *, guessed: bool = False) -> list[object]:
    """A level's columns. Those that would rest on a guessed input size are left empty."""
    height, width = shape
    offsets = ",".join(dict.fromkeys(short_number(axis.offset, 4) for axis in (level.x, level.y)))
    cells = [level.rows, level.columns, level.per_cell, offsets]
    fractions = [(w / width, h / height) for w, h in level.wh]
    if guessed:
        return [None, None, *cells, _sizes(fractions, 4), None, fractions]
    return [level.number, level.stride, *cells, _sizes(level.wh, 1), level.wh, fractions]


def _sizes(wh: Iterable[tuple[float, float]], decimals: int) -> str:
    pairs = (f"{short_number(w, decimals)},{short_number(h, decimals)}" for w, h in wh)
    return " ".join(dict.fromkeys(pairs))
