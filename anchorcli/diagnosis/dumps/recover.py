"""Recovering a detector from its dumped anchors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import lcm
from typing import get_args

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike

from anchorcli.base.arguments import checked
from anchorcli.base.errors import InputError, option
from anchorcli.base.results import Result
from anchorcli.base.shapes import Y_FIRST, RowFormat, Shape, ShapeLike, as_shape
from anchorcli.base.text import short_number
from anchorcli.detector.grid import Clamp
from anchorcli.detector.lattice import Lattice
from anchorcli.detector.model import Detector
from anchorcli.detector.schema import Unit
from anchorcli.diagnosis.dumps import NOMINAL_SHAPE, TOLERANCE
from anchorcli.diagnosis.dumps.dump import AnchorDump
from anchorcli.diagnosis.dumps.levels import leading_levels, whole_levels
from anchorcli.diagnosis.dumps.readings import DumpReading, readings_of
from anchorcli.diagnosis.dumps.rebuild import Measured, Rebuilt
from anchorcli.diagnosis.dumps.rows import Clip
from anchorcli.diagnosis.identify.candidates import grids_text

_FLOAT32_ERROR = 4e-7
"""As a share of the largest number: a few steps of float32, which are up to 1.2e-7 of it each."""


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
    clipped: bool
    """Whether the dump's corners, or its centers and sizes, are clipped to the input."""
    shape_guessed: bool
    """Whether the dump is in fractions, and neither the caller nor the presets settle its shape.
    The grids and the fractions are then right, but the shape and the strides are placeholders."""
    unsettled: tuple[str, ...]
    """What the numbers leave open, and what was chosen. Each starts with its subject."""

    @property
    def lattice(self) -> Lattice:
        """The recovered levels."""
        return self.detector.lattice()

    def summary(self) -> str:
        """The number of anchors, the shape and the grids."""
        grids = grids_text(self.lattice.grids)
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
    if dump.box_format == "wh":
        remedy = f"Give it to a detector with {option('anchors')}, or compare it with `diff`."
        raise InputError("it lists widths and heights, but no positions.", remedy, path=dump.path)
    known = dump.shape if shape is None else as_shape(shape)
    readings = readings_of(dump)
    pixels = max(readings[0].scale(known or NOMINAL_SHAPE))
    float32 = _FLOAT32_ERROR * np.abs(dump.values).max() if readings[0].unit != "step" else 0
    fine = max(tolerance / pixels, float(float32))
    # Whole numbers may be exact, so a dump's rounding is allowed for only if it has to be.
    # A center and a side come from two rounded numbers each, and an edge from both.
    slacks = sorted({fine, max(fine, 3 * dump.rounding)})
    for slack in slacks:
        for attempt in _attempts(readings, slack, known):
            if options := list(filter(None, attempt)):
                return _recovery(options, known, tolerance)
    measured = (_measured(reading, slack) for slack in slacks for reading in readings)
    regular = next((each for each in measured if each.levels), None)
    problem = _no_rule(regular, known) if regular else _no_grids(readings, fine)
    raise InputError(*problem, path=dump.path)


def _attempts(
    readings: Sequence[DumpReading], slack: float, known: Shape | None
) -> Iterator[list[Rebuilt | None]]:
    """A detector for each reading: as it is, with clipped corners, then with clamped sizes."""
    yield [_measured(reading, slack).rebuild(known) for reading in readings]
    for clamp in get_args(Clamp):
        clips = {r: Clip.seen_in(r.anchors(), clamp, slack) for r in readings if r.has_sizes}
        clipped = [(reading, clip) for reading, clip in clips.items() if clip]
        yield [Measured(reading, (), slack, clip).as_preset(known) for reading, clip in clipped]
        yield [_measured(reading, slack, clip).rebuild(known) for reading, clip in clipped]


def _measured(reading: DumpReading, slack: float, clip: Clip | None = None) -> Measured:
    return Measured(reading, whole_levels(reading.anchors(), slack, clip), slack, clip)


def _recovery(options: Sequence[Rebuilt], known: Shape | None, tolerance: float) -> Recovery:
    """The most likely of the readings that fit. Two that are equally likely are an error."""
    best, *others = sorted(options, key=lambda option: (not option.same_as, option.rules[0].rank))
    reading, rare_offset = best.measured.reading, best.rare_offset
    notes = [*_about_the_shape(best)] if known is None else []
    for other in (other for other in others if rare_offset or not other.rare_offset):
        both = f"{other.measured.reading.box_format} fits as well as {reading.box_format}"
        if bool(other.same_as) == bool(best.same_as) and other.rare_offset == rare_offset:
            cause = f"the box format is unclear: {both}, with other anchors."
            raise InputError(cause, f"Pass {option('box_format')}.", path=reading.dump.path)
        notes.append(f"box format: {both}, but is less likely. Pass {option('box_format')}.")
    notes += _about_the_rows(best, known, tolerance)
    detector, doubts = _for_proven_shapes(best)
    notes += [] if best.shape_guessed else doubts
    return Recovery(
        detector=detector,
        box_format=reading.box_format,
        unit=reading.unit,
        max_error=best.error,
        same_as=best.same_as,
        clipped=best.measured.clip is not None,
        shape_guessed=best.shape_guessed,
        unsettled=tuple(notes),
    )


def _about_the_shape(best: Rebuilt) -> Iterator[str]:
    shape, remedy = best.detector.input.shape, f"Pass {option('shape')}."
    heights = [height for rule in best.rules for height in rule.heights]
    widths = [width for rule in best.rules for width in rule.widths]
    least, most = Shape(min(heights), min(widths)), Shape(max(heights), max(widths))
    if best.measured.reading.unit == "pixels":
        if least != most:
            yield f"shape: took {shape}, but any from {least} to {most} fits. {remedy}"
    elif not best.shape_guessed:
        yield f"shape: took {shape}, at which {best.same_as[0]} has these fractions. {remedy}"
    else:
        yield f"shape: the numbers are not pixels, so it is unknown, as are the strides. {remedy}"


def _about_the_rows(best: Rebuilt, known: Shape | None, tolerance: float) -> Iterator[str]:
    reading = best.measured.reading
    if best.rare_offset:
        yield "offset: it is neither 0 nor 0.5, which is rare. Check the box format."
    proven = known and reading.unit == "pixels" and known.height != known.width
    if reading.box_format in Y_FIRST and reading.dump.box_format is None and not proven:
        yield "axes: took y to come first. The rare x first, column by column, looks the same."
    if not reading.has_sizes:
        yield "sizes: the file has only centers."
    if best.measured.clip:
        size = "the least size that fits" if best.measured.levels else f"{best.same_as[0]}'s size"
        yield f"clipping: where it hides both edges of a base anchor, took {size}."
    if best.error > tolerance:
        yield f"precision: the numbers are rounded, and agree within {best.error:.2g} px."


def _for_proven_shapes(best: Rebuilt) -> tuple[Detector, list[str]]:
    """The detector, refusing the shapes at which the dump leaves its anchors open, and a note."""
    detector, reading = best.detector, best.measured.reading
    height, width = detector.input.shape
    grids = [rule.grid for rule in best.rules if height in rule.heights and width in rule.widths]
    choices = {key: dict.fromkeys(getattr(g, key) for g in grids) for key in ("rounding", "step")}
    doubts = [f"{key} may be {' or '.join(each)}" for key, each in choices.items() if len(each) > 1]
    # All rules agree at multiples of the strides. Sizes in pixels are nearly always constant.
    multiple = lcm(*detector.grid.strides) if doubts else 1
    if reading.has_sizes:
        doubts.append("sizes may follow the input")
    relative_sizes = reading.has_sizes and reading.unit != "pixels"
    if height % multiple or width % multiple or relative_sizes:
        limited, limit = replace(detector.input, fixed=True), " So the detector takes no other."
    else:
        limited = replace(detector.input, multiple_of=multiple)
        limit = f" So the detector takes only multiples of {multiple}." if multiple > 1 else ""
    notes = [f"other shapes: {'; '.join(doubts)}.{limit}"] if doubts else []
    return replace(detector, input=limited), notes


def _no_rule(measured: Measured, known: Shape | None) -> tuple[str, str]:
    """The cause and the remedy, for levels that no detector makes."""
    reading, levels = measured.reading, measured.levels
    grids = f"its anchors form grids of {grids_text(level.grid for level in levels)}"
    if known and (free := measured.rebuild(None)):
        other = "the order of the cells" if reading.box_format in Y_FIRST else "the strides"
        remedy = f"Check {option('shape')}, which is height and then width, or {other}."
        return f"{grids}, which suit {free.detector.input.shape} and not {known}.", remedy
    if known is None and reading.unit != "pixels":
        return f"{grids}, but not in pixels.", f"Pass {option('shape')}."
    steps = ", ".join(short_number(level.step, 4) for level in levels)
    cause = f"{grids} with steps of {steps}, but no detector file gives those centers and sizes."
    return cause, "`diff` shows how they differ from a preset's."


def _no_grids(readings: Sequence[DumpReading], slack: float) -> tuple[str, str]:
    """The cause and the remedy, for numbers in which no levels were found."""
    values = readings[0].dump.values
    found = (leading_levels(reading.anchors(), slack) for reading in readings)
    done = max(sum(level.total for level in levels) for levels in found)
    cause = f"these numbers do not form whole grids: the pattern breaks at or after row {done:,}."
    if not done:
        cause = "these numbers do not repeat over a grid in any box format."
    return cause, (
        "Shuffled or decoded boxes cannot be recovered. Find a preset with "
        f"`anchorcli identify {len(values)}`, and compare them with `anchorcli diff`."
    )
