"""Writing anchors as CSV, NPY, JSON or a C header, without holding them all in memory."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal, TypeAlias

import msgspec
import numpy as np

from anchorcli.base.arguments import checked
from anchorcli.base.errors import InputError, option
from anchorcli.base.files import PathLike, is_stream, whole_file
from anchorcli.base.shapes import BoxFormat
from anchorcli.detector.anchors import Anchors
from anchorcli.detector.export.lines import Field, LineJoiner, decimals
from anchorcli.detector.export.table import AnchorTable, Plane
from anchorcli.detector.lattice import Lattice
from anchorcli.detector.model import Native
from anchorcli.detector.schema import UNIT_WORDS
from anchorcli.io.tensors import npy_header

Chunks: TypeAlias = Iterator[bytes | memoryview]


@checked
def export(
    anchors: Anchors | Lattice,
    path: PathLike,
    to: Literal["csv", "npy", "json", "h"] | None = None,
    *,
    levels: Iterable[int] | None = None,
    box_format: BoxFormat | None = None,
    normalize: bool = False,
    clip: bool = False,
    native: bool = False,
    bare: bool = False,
) -> None:
    """Write anchors to `path`, or to standard output for `-`, in the format that its suffix names.

    Passing a lattice keeps memory use small. `native` selects the framework's own box format and
    unit. `bare` writes a CSV of only the numbers. Text reads back as the same float32 values.
    """
    lattice = anchors.lattice if isinstance(anchors, Anchors) else anchors
    if native and (box_format or normalize):
        raise InputError(
            f"{option('native')} already sets the box format and the unit.",
            f"Leave it out, or leave out {option('box_format')} and {option('normalize')}.",
        )
    asked = Native(box_format or "xyxy", "input" if normalize else "pixels")
    table = AnchorTable.of(lattice, levels, lattice.detector.native if native else asked, clip)
    kind = _kind(path, to)
    if bare and kind != "csv":
        raise InputError(
            f"{option('bare')} does not apply to {kind}.", "Leave it out, or write CSV."
        )
    with whole_file(path) as file:
        file.writelines(_lines(table, b"", b",", b"\n") if bare else _WRITERS[kind](table))


def _kind(path: PathLike, to: str | None) -> str:
    suffix = "csv" if is_stream(path) and not to else Path(path).suffix[1:].lower()
    if to and suffix in _WRITERS and suffix != to:
        raise InputError(
            f"its name says {suffix}, but {option('to')} says {to}.", "Change one.", path=path
        )
    if (to or suffix) not in _WRITERS:
        raise InputError(
            "its name does not tell the format.",
            f"End it in .csv, .npy, .json or .h, or pass one of these to {option('to')}.",
            path=path,
        )
    return to or suffix


def _csv(table: AnchorTable) -> Chunks:
    place = ("index", "level", "row", "column", "base") if table.has_cells else ("level", "base")
    yield ",".join([*place, *table.columns]).encode() + b"\n"
    yield from _lines(table, b"", b",", b"\n", with_place=True)


def _npy(table: AnchorTable) -> Chunks:
    yield npy_header(np.dtype(np.float32), (table.count, len(table.columns)))
    for plane in table.planes():
        yield from (block.data for block in plane.blocks())


def _json(table: AnchorTable) -> Chunks:
    about = {"shape": table.lattice.shape, **msgspec.structs.asdict(table.form), "anchors": []}
    yield msgspec.json.encode(about).removesuffix(b"]}")
    lines = _lines(table, b",\n[", b",", b"]")
    yield next(lines)[1:]
    yield from lines
    yield b"\n]}\n"


def _header(table: AnchorTable) -> Chunks:
    shape, columns = table.lattice.shape, table.columns
    yield f"""\
/* Anchors from anchorcli for a {shape} input (height x width).
   Each row is {", ".join(columns)}, in {UNIT_WORDS[table.form.unit]}. */
#ifndef ANCHORCLI_ANCHORS_H
#define ANCHORCLI_ANCHORS_H

#define ANCHOR_COUNT {table.count}
#define ANCHOR_INPUT_HEIGHT {shape.height}
#define ANCHOR_INPUT_WIDTH {shape.width}

#if defined(__GNUC__)
__attribute__((unused))
#endif
static const float ANCHORS[ANCHOR_COUNT][{len(columns)}] = {{
""".encode()
    yield from _lines(table, b"    {", b"f, ", b"f},\n", keep_point=True)
    yield b"};\n\n#endif\n"


_WRITERS = {"csv": _csv, "npy": _npy, "json": _json, "h": _header}


def _lines(
    table: AnchorTable,
    opening: bytes,
    between: bytes,
    closing: bytes,
    *,
    with_place: bool = False,
    keep_point: bool = False,
) -> Chunks:
    """One line per row of `table`, in blocks. `with_place` puts its index and cell first."""
    joiner = LineJoiner()
    for plane in table.planes():
        fields = _place(plane, table.has_cells) if with_place else [Field(opening, by_row=False)]
        numbers = _numbers(plane, table.columns, keep_point)
        for number in numbers:
            fields += [number, Field(closing if number is numbers[-1] else between, number.by_row)]
        first = plane.level.index(0, 0, plane.bases.start)
        grid = len(plane.down), len(plane.across), len(plane.bases)
        yield from joiner.blocks(fields, grid, first if with_place and table.has_cells else None)


def _numbers(plane: Plane, columns: Sequence[str], keep_point: bool) -> list[Field]:
    """One field per number of a row."""
    by_row = np.array(["y" in name or name == "h" for name in columns])
    values = np.concatenate([plane.across[..., ~by_row], plane.down[..., by_row]])
    across, down = np.split(decimals(values, keep_point=keep_point), [len(plane.across)])
    # In every box format, x and y alternate.
    return [Field((down if y else across)[..., k // 2], y) for k, y in enumerate(by_row.tolist())]


def _place(plane: Plane, has_cells: bool) -> list[Field]:
    """The fields between a line's index and its numbers: level, row, column and base."""
    level = plane.level.number
    bases = Field(np.array([b"%d," % base for base in plane.bases]), by_row=False)
    if not has_cells:
        return [Field(b"%d," % level, by_row=False), bases]
    rows = np.array([b",%d,%d," % (level, row) for row in range(len(plane.down))])
    columns = np.array([b"%d," % column for column in range(len(plane.across))])
    return [Field(rows[:, None], by_row=True), Field(columns[:, None], by_row=False), bases]
