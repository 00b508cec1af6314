"""Writing anchors as CSV, NPY, JSON or a C header, without holding them all."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal, TypeAlias

import msgspec
import numpy as np

from anchorcli.core.anchors import Anchors
from anchorcli.core.detector import Native
from anchorcli.core.errors import InputError
from anchorcli.core.files import PathLike, is_stream, whole_file
from anchorcli.core.lattice import Lattice
from anchorcli.core.schema import BoxFormat
from anchorcli.formats.anchor_tables import AnchorTable, Plane
from anchorcli.formats.lattice_text import Field, counter, decimals, integers, join_lines
from anchorcli.formats.npy import npy_header

Chunks: TypeAlias = Iterator[bytes | memoryview]

_UNITS = {
    "pixels": "pixels",
    "input": "fractions of the input's width and height",
    "short-side": "fractions of the input's shorter side",
    "step": "cells of their level",
}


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

    A lattice is enough, and keeps memory small. `native` gives the framework's own box format and
    unit; `bare` leaves a CSV only its numbers. Text read back as float32 equals the NPY.
    """
    lattice = anchors.lattice if isinstance(anchors, Anchors) else anchors
    if native and (box_format or normalize):
        raise InputError(
            "--native already sets the box format and the unit.",
            "Leave out --native, or --box-format and --normalize.",
        )
    asked = Native(box_format or "xyxy", "input" if normalize else "pixels")
    table = AnchorTable.of(lattice, levels, lattice.detector.native if native else asked, clip)
    kind = _kind(path, to)
    if bare and kind != "csv":
        raise InputError(f"--bare does not apply to {kind}.", "Leave it out, or write CSV.")
    with whole_file(path) as file:
        file.writelines(_lines(table, b"", b",", b"\n") if bare else _WRITERS[kind](table))


def _kind(path: PathLike, to: str | None) -> str:
    suffix = "csv" if is_stream(path) and not to else Path(path).suffix[1:].lower()
    if to and suffix in _WRITERS and suffix != to:
        raise InputError(f"its name says {suffix}, but --to says {to}.", "Change one.", path=path)
    if (to or suffix) not in _WRITERS:
        raise InputError(
            "its name does not tell the format.",
            "End it in .csv, .npy, .json or .h, or pass one of these to --to.",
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
        yield from (plane.numbers(rows).data for rows in plane.row_blocks())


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
   Each row is {", ".join(columns)}, in {_UNITS[table.form.unit]}. */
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
    """A line for each row of `table`, a block of them at a time."""
    for plane in table.planes():
        words = _numbers(plane, table.columns, keep_point)
        words = [np.strings.add(w, between) for w in words[:-1]] + [
            np.strings.add(words[-1], closing)
        ]
        place = _place(plane, table.has_cells) if with_place else [np.array(opening, ndmin=3)]
        # The end of the place varies with no more than the first number does, when that is an x.
        if len(words[0]) == 1 or place[-1].size == 1:
            words[0] = np.strings.add(place.pop(), words[0])
        for rows in plane.row_blocks():
            shape = (len(plane.down[rows]), len(plane.across), len(plane.bases))
            fields = [field[rows] if len(field) > 1 else field for field in place + words]
            if with_place and table.has_cells:
                fields[:0] = counter(plane.level.index(rows.start, 0, plane.bases.start), shape)
            yield join_lines(fields, shape)


def _numbers(plane: Plane, columns: Sequence[str], keep_point: bool) -> list[Field]:
    """A field for each number of a row: (1, columns, bases) for x and (rows, 1, bases) for y."""
    is_x = ["x" in name or name == "w" for name in columns]
    across = decimals(plane.across[None, ..., is_x], keep_point=keep_point)
    down = decimals(plane.down[:, None, :, np.logical_not(is_x)], keep_point=keep_point)
    # In every format x and y take turns.
    return [(across if x else down)[..., k // 2] for k, x in enumerate(is_x)]


def _place(plane: Plane, has_cells: bool) -> list[Field]:
    """The fields between a line's index and its numbers: level, row, column and base."""
    level = b"%d," % plane.level.number
    bases = integers(plane.bases, b"%d,")[None, None]
    if not has_cells:
        return [np.strings.add(level, bases)]
    rows = integers(range(len(plane.down)), b"," + level + b"%d,")[:, None, None]
    columns = integers(range(len(plane.across)), b"%d,")[None, :, None]
    return [rows, np.strings.add(columns, bases)]
