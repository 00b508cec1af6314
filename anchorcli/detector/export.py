"""Writing anchors as CSV, NPY, JSON or a C header, without holding them all in memory."""

import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal, TypeAlias

import msgspec
import numpy as np

from anchorcli.base.arguments import checked
from anchorcli.base.arrays import Floats
from anchorcli.base.boxes import clip_boxes, from_xyxy
from anchorcli.base.errors import InputError, option
from anchorcli.base.files import PathLike, check_ending, is_stream, whole_file
from anchorcli.base.shapes import COLUMNS, BoxFormat
from anchorcli.detector.anchors import Anchors, check_count, fill, split_by_axis
from anchorcli.detector.export_lines import Buffers, Field, decimals, join_lines
from anchorcli.detector.lattice import Lattice, Level, unit_pixels
from anchorcli.detector.model import Native
from anchorcli.detector.schema import UNIT_WORDS
from anchorcli.io.tensors import npy_header

Chunks: TypeAlias = Iterator[bytes | memoryview]

_BLOCK_VALUES = 1 << 17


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
    name: str | None = None,
) -> None:
    """Write anchors to `path`, or to standard output for `-`, in the format that its suffix names.

    Passing a lattice keeps memory use small. `native` selects the framework's own box format and
    unit. `bare` writes a CSV of only the numbers. `name="face"` calls a C header's array FACE, and
    its macros FACE_COUNT and so on. Text reads back as the same float32 values.
    """
    lattice = anchors.lattice if isinstance(anchors, Anchors) else anchors
    if native and (box_format or normalize):
        raise InputError(
            f"{option('native')} already sets the box format and the unit.",
            f"Leave it out, or leave out {option('box_format')} and {option('normalize')}.",
        )
    detector, kind = lattice.detector.sized(), _kind(path, to)
    form = Native(box_format or "xyxy", "input" if normalize else "pixels")
    table = _Table(lattice, lattice.select(levels), detector.native if native else form, clip)
    if clip and len(table.columns) < 4:
        raise InputError(f"{option('clip')} needs whole boxes.", f"Leave out {option('native')}.")
    if bare and kind != "csv":
        raise InputError(f"{option('bare')} applies only to CSV.", "Leave it out, or write CSV.")
    if name is not None and (kind != "h" or not re.fullmatch(r"[A-Za-z]\w{0,40}", name, re.ASCII)):
        raise InputError(
            f"{option('name')} names the array in a C header, and cannot be {name!r} here.",
            "Write a .h file, with a name of letters, digits and _ that starts with a letter.",
        )
    check_count(table.count)
    chunks = table.lines(b"", b",", b"\n") if bare else _WRITERS[kind](table)
    with whole_file(path) as file:
        file.writelines(_header(table, name.upper()) if name else chunks)


def _kind(path: PathLike, to: str | None) -> str:
    suffix = "csv" if is_stream(path) and not to else Path(path).suffix[1:].lower()
    if to and suffix in _WRITERS and suffix != to:
        cause = f"its name says {suffix}, but {option('to')} says {to}."
        raise InputError(cause, "Change one.", path=path)
    if (to or suffix) not in _WRITERS:
        remedy = f"End it in .csv, .npy, .json or .h, or pass one of these to {option('to')}."
        raise InputError("its name does not tell the format.", remedy, path=path)
    sources = (".hpp", ".c", ".cc", ".cpp") if (to or suffix) == "h" else ()
    check_ending(path, f".{to or suffix}", *sources)
    return to or suffix


class _Table:
    """The rows of an export: one per anchor or, in the `wh` format, one per base anchor."""

    def __init__(self, lattice: Lattice, levels: Sequence[Level], form: Native, clip: bool) -> None:
        self.lattice, self.levels, self.form, self.clip = lattice, levels, form, clip
        self.columns, self.has_cells = COLUMNS[form.box_format], form.box_format != "wh"
        self.count = sum(level.count if self.has_cells else level.per_cell for level in levels)

    def planes(self) -> Iterator[tuple[Level, range, Floats, Floats]]:
        """Parts in row, column, base order: whole levels, or single base anchors of a level.

        Each has its level, its bases, and its rows split in two as `split_by_axis` does it.
        """
        levels = [level for level in self.levels if level.count]
        inclusive = self.lattice.detector.recipe.inclusive and len(self.columns) == 4
        for level, *halves in split_by_axis(levels, inclusive, np.float64):
            across, down = (self._convert(level, half) for half in halves)
            if not self.has_cells:
                yield level, range(level.per_cell), across[:1], down[:1]
            elif level.base_first:
                for base in range(level.per_cell):
                    yield level, range(base, base + 1), across[:, [base]], down[:, [base]]
            else:
                yield level, range(level.per_cell), across, down

    def _convert(self, level: Level, boxes: Floats) -> Floats:
        # Each step treats x and y separately and keeps 0 at 0, so it works on one axis alone.
        shape, box_format = self.lattice.shape, self.form.box_format
        if self.clip:
            boxes = clip_boxes(boxes, *shape)
        boxes = boxes / (unit_pixels(self.form.unit, *shape, level.y, level.x) * 2)
        if box_format == "xy" or box_format == "wh":
            center, size = np.split(from_xyxy(boxes, "cxcywh"), 2, -1)
            return (center if box_format == "xy" else size).astype(np.float32, order="C")
        return from_xyxy(boxes, box_format).astype(np.float32, order="C")

    def lines(self, opening: bytes | None, between: bytes, closing: bytes) -> Chunks:
        """One line per row, in blocks. Without an `opening`, it starts with its index and cell."""
        buffers = Buffers()
        by_row = np.array(["y" in name or name == "h" for name in self.columns])
        for level, bases, across, down in self.planes():
            values = np.concatenate([across[..., ~by_row], down[..., by_row]])
            # C's suffix f needs a decimal point before it.
            words = np.split(decimals(values, keep_point=b"f" in between), [len(across)])
            fields = self._place(level, bases) if opening is None else [Field(opening, False)]
            for k, y in enumerate(by_row.tolist()):  # In every box format, x and y alternate.
                after = between if k + 1 < len(by_row) else closing
                fields += [Field(words[y][..., k // 2], y), Field(after, y)]
            first = level.index(0, 0, bases.start) if opening is None and self.has_cells else None
            yield from join_lines(fields, (len(down), len(across), len(bases)), first, buffers)

    def _place(self, level: Level, bases: range) -> list[Field]:
        """The fields between a line's index and its numbers: level, row, column and base."""
        base = Field(np.array([b"%d," % base for base in bases]), by_row=False)
        if not self.has_cells:
            return [Field(b"%d," % level.number, by_row=False), base]
        rows = np.array([b",%d,%d," % (level.number, row) for row in range(level.rows)])
        columns = np.array([b"%d," % column for column in range(level.columns)])
        return [Field(rows[:, None], by_row=True), Field(columns[:, None], by_row=False), base]


def _csv(table: _Table) -> Chunks:
    place = ("index", "level", "row", "column", "base") if table.has_cells else ("level", "base")
    yield ",".join([*place, *table.columns]).encode() + b"\n"
    yield from table.lines(None, b",", b"\n")


def _npy(table: _Table) -> Chunks:
    yield npy_header(np.dtype(np.float32), (table.count, len(table.columns)))
    for _, _, across, down in table.planes():
        rows = max(_BLOCK_VALUES // across.size, 1)
        for part in np.split(down, range(rows, len(down), rows)):
            block = np.empty(len(part) * across.size, np.float32)
            fill(block, across, part, base_first=False)
            yield block.data


def _json(table: _Table) -> Chunks:
    about = {"shape": table.lattice.shape, **msgspec.structs.asdict(table.form), "anchors": []}
    yield msgspec.json.encode(about).removesuffix(b"]}")
    lines = table.lines(b",\n[", b",", b"]")
    yield next(lines)[1:]
    yield from lines
    yield b"\n]}\n"


def _header(table: _Table, name: str | None = None) -> Chunks:
    shape, columns = table.lattice.shape, table.columns
    array, prefix = name or "ANCHORS", name or "ANCHOR"
    # With a fixed guard, a second header would vanish behind the first instead of clashing with it.
    parts = (np.concatenate(halves).tobytes() for _, _, *halves in table.planes())
    guard = f"ANCHORCLI_{array}_{zlib.crc32(b''.join([str(shape).encode(), *parts])):08X}_H"
    yield f"""\
/* Anchors from anchorcli for a {shape} input (height x width).
   Each row is {", ".join(columns)}, in {UNIT_WORDS[table.form.unit]}. */
#ifndef {guard}
#define {guard}

#define {prefix}_COUNT {table.count}
#define {prefix}_INPUT_HEIGHT {shape.height}
#define {prefix}_INPUT_WIDTH {shape.width}

#if defined(__GNUC__)
__attribute__((unused))
#endif
static const float {array}[{prefix}_COUNT][{len(columns)}] = {{
""".encode()
    yield from table.lines(b"    {", b"f, ", b"f},\n")
    yield b"};\n\n#endif\n"


_WRITERS = {"csv": _csv, "npy": _npy, "json": _json, "h": _header}
