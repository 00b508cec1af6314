"""Comparing a table of widths and heights, as YOLO keeps its anchors, with other anchors."""

from collections.abc import Iterator

import numpy as np

from anchorcli.base.arrays import Floats
from anchorcli.base.errors import InputError
from anchorcli.base.shapes import Shape
from anchorcli.base.text import short_number
from anchorcli.detector.model import Detector
from anchorcli.diagnosis.dumps.causes import AnchorSet
from anchorcli.diagnosis.dumps.dump import AnchorDump
from anchorcli.diagnosis.dumps.levels import whole_levels
from anchorcli.diagnosis.dumps.readings import readings_of
from anchorcli.diagnosis.dumps.rows import centered, edge_errors


def size_pairs(
    table: AnchorDump, other: Detector | AnchorDump, shape: Shape, tolerance: float
) -> Iterator[tuple[AnchorSet, AnchorSet]]:
    """The table in each possible unit, with the other side's base anchors, all centered on 0."""
    levels, form = _levels(other, shape, tolerance)
    # Darknet lists the finest level's sizes first, although that level is its last output.
    for ordered in (levels, sorted(levels, key=lambda level: level[0] or (np.inf,))):
        wh = np.concatenate([sizes for _, sizes in ordered])
        theirs = AnchorSet(centered(wh, "wh"), shape, tolerance, *form)
        units = {"pixels": np.ones(2), "input": np.array(shape[::-1])}
        if len(wh) == len(table.values) and all(step for step, _ in levels):
            units["step"] = np.array([step for step, sizes in ordered for _ in sizes])
        for unit in [table.unit] if table.unit in units else units:
            sizes = centered(table.values * units[unit], "wh")
            yield AnchorSet(sizes, shape, tolerance, "wh", unit), theirs


def first_other_size(a: AnchorSet, b: AnchorSet) -> str:
    """A sentence on the first base anchor in which two sets from `size_pairs` differ."""
    first, second = a.anchors, b.anchors
    if len(first) != len(second):
        return f"A has {len(first)} base anchors, and B has {len(second)}."
    row = int((edge_errors(first, second) > a.tolerance).argmax())
    old, new = (" by ".join(map(short_number, rows[row, 2:])) for rows in (first, second))
    return f"base anchor {row} is {old} px in A and {new} in B."


def _levels(
    side: Detector | AnchorDump, shape: Shape, tolerance: float
) -> tuple[list[tuple[tuple[float, ...], Floats]], tuple[str, str]]:
    """Each level's x and y step, if known, and (A, 2) sizes; then the box format and the unit."""
    if isinstance(side, Detector):
        lattice = side.sized().lattice(shape)
        return [((n.x.step, n.y.step), np.array(n.wh)) for n in lattice.levels], ("xyxy", "pixels")
    if side.box_format == "wh":
        return [((), side.values)], ("wh", "pixels")
    for reading in readings_of(side):
        found = whole_levels(reading.anchors(shape), tolerance)
        if found and reading.has_sizes:
            form = reading.box_format, reading.unit
            return [((n.x.step, n.y.step) if n.cells > 1 else (), n.wh) for n in found], form
    cause = "it has no base anchors to compare with a table of sizes."
    raise InputError(cause, "Give a detector, or whole grids of boxes.", path=side.path)
