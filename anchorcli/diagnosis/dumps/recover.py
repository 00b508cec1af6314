"""Recovering a detector from its dumped anchors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from anchorcli.base.arguments import checked
from anchorcli.base.errors import InputError, option
from anchorcli.base.results import Result
from anchorcli.base.shapes import Shape, ShapeLike, as_shape
from anchorcli.base.text import short_number
from anchorcli.detector.lattice import Lattice
from anchorcli.detector.model import Detector
from anchorcli.detector.schema import Unit
from anchorcli.diagnosis.dumps import NOMINAL_SHAPE, TOLERANCE, Y_FIRST
from anchorcli.diagnosis.dumps.dump import AnchorDump, Reading, RowFormat, readings_of
from anchorcli.diagnosis.dumps.levels import find_levels
from anchorcli.diagnosis.dumps.rebuild import Measured, Rebuilt
from anchorcli.diagnosis.identify.candidates import grids_text


@dataclass(frozen=True)
class Recovery(Result):
    """A detector that makes a dump's anchors at its default shape, and the form of the dump."""

    detector: Detector
    box_format: RowFormat
    unit: Unit
    max_error: float
    """The largest distance between an edge of the detector's anchors and the dump's, in pixels."""
    same_as: tuple[str, ...]
    """The presets that have the same anchors at this shape."""
    unsettled: tuple[str, ...]
    """What the numbers leave open, and what was chosen. Each starts with its subject."""

    @property
    def lattice(self) -> Lattice:
        """The recovered levels."""
        return self.detector.lattice()

    def summary(self) -> str:
        """The number of anchors, the shape and the grids."""
        grids = grids_text((level.rows, level.columns) for level in self.lattice.levels)
        return f"{self.lattice.total:,} anchors at {self.lattice.shape}, on grids of {grids}"


@checked
def recover(
    anchors: AnchorDump | ArrayLike, shape: ShapeLike | None = None, *, tolerance: float = TOLERANCE
) -> Recovery:
    """Find the detector behind (N, 4) boxes or (N, 2) centers, in any box format and unit.

    Its anchors are built and compared row by row. They agree within `tolerance` pixels, or within
    the rounding of the dump's numbers. If there is no such detector, the error says why.
    """
    dump = anchors if isinstance(anchors, AnchorDump) else AnchorDump.of(anchors)
    known = dump.shape if shape is None else as_shape(shape)
    readings = readings_of(dump)
    pixels = max(readings[0].scale(known or NOMINAL_SHAPE))
    float32 = 4e-7 * np.abs(dump.values).max() if readings[0].unit != "step" else 0
    fine = max(tolerance / pixels, float(float32))
    measured: list[Measured] = []
    # Whole numbers may be exact, so a dump's rounding is allowed for only if it has to be.
    for slack in sorted({fine, max(fine, 3 * dump.rounding)}):
        found = [(reading, *find_levels(reading.anchors[:], slack)) for reading in readings]
        whole = [Measured(r, levels, slack) for r, levels, rows in found if rows == len(r.anchors)]
        if options := [rebuilt for option in whole if (rebuilt := option.rebuild(known))]:
            best, *others = sorted(options, key=lambda r: (not r.same_as, r.rules[0].rank))
            unsettled = tuple(_unsettled(best, others, known, tolerance))
            form = best.reading.box_format, best.reading.unit
            return Recovery(best.detector, *form, best.error, best.same_as, unsettled)
        measured += whole
    problem = _no_rule(measured[0], known) if measured else _no_grids(readings, fine)
    raise InputError(*problem, path=dump.path)


def _unsettled(
    best: Rebuilt, others: Sequence[Rebuilt], known: Shape | None, tolerance: float
) -> Iterator[str]:
    reading, rare_offset = best.reading, best.rules[0].rank[0]
    if known is None:
        yield from _about_the_shape(best)
    for other in (other for other in others if rare_offset or not other.rules[0].rank[0]):
        both = f"{other.reading.box_format} fits as well as {reading.box_format}"
        yield f"box format: {both}. Pass --box-format."
    if rare_offset:
        yield "offset: it is neither 0 nor 0.5, which is rare; check the box format."
    proven = known and reading.unit == "pixels" and known.height != known.width
    if reading.box_format in Y_FIRST and reading.dump.box_format is None and not proven:
        yield "axes: took y to come first; x first, listed column by column, looks the same."
    if not reading.has_sizes:
        yield "sizes: there are only centers."
    if best.error > tolerance:
        yield f"precision: the numbers are rounded, and agree within {best.error:.2g} px."
    if doubts := list(_about_other_shapes(best)):
        yield f"other shapes: {'; '.join(doubts)}."


def _about_the_shape(best: Rebuilt) -> Iterator[str]:
    shape, rules = best.detector.input.shape, best.rules
    heights = [height for rule in rules for height in rule.heights]
    widths = [width for rule in rules for width in rule.widths]
    least, most = Shape(min(heights), min(widths)), Shape(max(heights), max(widths))
    if best.reading.unit != "pixels":
        yield f"shape: the numbers are not pixels, so {shape} is a guess. Pass --shape."
    elif least != most:
        yield f"shape: took {shape}, out of {least} to {most}. Pass --shape."


def _about_other_shapes(best: Rebuilt) -> Iterator[str]:
    height, width = best.detector.input.shape
    grids = [rule.grid for rule in best.rules if height in rule.heights and width in rule.widths]
    for key in ("rounding", "step"):
        if len(values := dict.fromkeys(getattr(grid, key) for grid in grids)) > 1:
            yield f"{key} may be {' or '.join(values)}"
    if best.reading.has_sizes:
        yield "sizes may follow the input"


def _no_rule(measured: Measured, known: Shape | None) -> tuple[str, str]:
    """The cause and the remedy, for levels that no detector makes."""
    reading, levels, _ = measured
    grids = f"its anchors form grids of {grids_text(level.grid for level in levels)}"
    if known and (free := measured.rebuild(None)):
        other = "the order of the cells" if reading.box_format in Y_FIRST else "the strides"
        remedy = f"Check {option('shape')}, which is height and then width, or {other}."
        return f"{grids}, which suit {free.detector.input.shape} and not {known}.", remedy
    if known is None and reading.unit != "pixels":
        return f"{grids}, but not in pixels.", f"Pass {option('shape')}."
    steps = ", ".join(short_number(max(level.x.step, level.y.step), 4) for level in levels)
    cause = f"{grids} with steps of {steps}, but no detector file gives those centers and sizes."
    return cause, "`diff` shows how they differ from a preset's."


def _no_grids(readings: Sequence[Reading], slack: float) -> tuple[str, str]:
    """The cause and the remedy, for numbers in which no levels were found."""
    values = readings[0].dump.values
    done = max(find_levels(reading.anchors[:], slack)[1] for reading in readings)
    cause = f"these numbers do not form whole grids: the pattern breaks at or after row {done:,}."
    if done < len(values) / 100:
        cause = "these numbers do not repeat over a grid in any box format."
    if values.min() == 0 and (values[:, :2] == 0).mean() > 1 / len(values):
        cause += " They look clipped to the input."
    return cause, (
        "Clipped, shuffled or decoded boxes cannot be recovered. Find a preset with "
        f"`anchorcli identify {len(values)}`, and compare them with `anchorcli diff`."
    )
