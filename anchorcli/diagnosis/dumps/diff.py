"""Whether two sets of anchors are the same, and if not, why."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np
from msgspec.structs import astuple
from numpy.typing import ArrayLike

from anchorcli.base.arguments import checked
from anchorcli.base.errors import InputError, option, worded
from anchorcli.base.results import Result
from anchorcli.base.shapes import Y_FIRST, Shape, ShapeLike, as_shape
from anchorcli.detector.anchors import Anchors
from anchorcli.detector.model import Detector
from anchorcli.diagnosis.dumps import NOMINAL_SHAPE, TOLERANCE, UNITLESS_TOLERANCE
from anchorcli.diagnosis.dumps.causes import AnchorSet, explanations
from anchorcli.diagnosis.dumps.dump import AnchorDump
from anchorcli.diagnosis.dumps.level_changes import Cause, Changes
from anchorcli.diagnosis.dumps.levels import whole_levels
from anchorcli.diagnosis.dumps.readings import DumpReading, readings_of
from anchorcli.diagnosis.dumps.rows import centered, edge_errors
from anchorcli.diagnosis.dumps.size_tables import first_other_size, size_pairs
from anchorcli.diagnosis.identify.identify import explain_count

Operand: TypeAlias = Detector | AnchorDump

_CAUSES = get_args(Cause)
_COARSEST_ROUNDING = 4
"""In pixels. Allowing for more would let a few round numbers excuse real differences."""


@dataclass(frozen=True)
class Difference(Result):
    """How anchors B differ from anchors A."""

    verdict: Literal["identical", "equivalent", "different"]
    causes: tuple[Cause, ...]
    """The smallest set that turns A into B."""
    alternatives: tuple[tuple[Cause, ...], ...]
    """Other sets of causes that do the same, and are no larger."""
    details: Mapping[Cause, str]
    """A sentence on each cause."""
    max_error: float | None
    """The farthest that an edge moves from A to B, in pixels. None if the counts differ."""
    differing: int | None
    """How many rows are not within the tolerance."""
    first_differing: int | None
    counts: tuple[int, int]
    shape: Shape | None
    notes: tuple[str, ...]
    """What was assumed or left out."""

    def summary(self) -> str:
        """The verdict and its causes."""
        return f"{self.verdict} ({', '.join(self.causes)})" if self.causes else self.verdict


class _Explanation(NamedTuple):
    """One reading of each side, and causes that lead from the one to the other."""

    a: AnchorSet
    b: AnchorSet
    changes: Changes

    @property
    def causes(self) -> tuple[Cause, ...]:
        return tuple(cause for cause in _CAUSES if cause in self.changes)

    @property
    def harmless(self) -> bool:
        return self.changes.keys() <= {"box-format", "units"}

    @property
    def guessed(self) -> bool:
        return self.a.guessed or self.b.guessed

    @property
    def rank(self) -> tuple[bool, int, list[int]]:
        return not self.harmless, len(self.changes), list(map(_CAUSES.index, self.causes))


@checked
def diff(
    a: Detector | Anchors | AnchorDump | ArrayLike,
    b: Detector | Anchors | AnchorDump | ArrayLike,
    shape: ShapeLike | None = None,
    *,
    tolerance: float = TOLERANCE,
) -> Difference:
    """Compare two detectors or sets of anchors at `shape`, within `tolerance` pixels.

    A bare array may be in any box format and unit. With y first, it looks like swapped axes, so it
    is `different` unless `AnchorDump.of` names its format or the detector's framework stores it
    that way. `shape` defaults to the one that a dump states, and then to the detector's.
    """
    sides = _as_side(a), _as_side(b)
    shapes, notes = _shapes(sides, None if shape is None else as_shape(shape))
    # Converting between box formats must not count as a difference, even at a tolerance of 0.
    comparison = _Comparison(sides, shapes, max(tolerance, 1e-9))
    found = list(comparison.explanations()) or comparison.with_rounding()
    guesses = [x for x in found if x.harmless and x.guessed]
    found = [x for x in found if x not in guesses] or [comparison.unexplained()]
    best, *others = sorted(found, key=lambda x: x.rank)
    smallest = {x.causes: x for x in guesses + others if len(x.causes) <= len(best.causes)}
    rows_a, rows_b, errors, wrong = best.a.anchors, best.b.anchors, None, np.empty(0, int)
    if len(rows_a) == len(rows_b):
        errors = edge_errors(rows_a, rows_b)
        wrong = np.flatnonzero(errors > comparison.tolerance)
    return Difference(
        verdict="different" if not best.harmless else "equivalent" if best.changes else "identical",
        causes=best.causes,
        alternatives=tuple(causes for causes in smallest if causes != best.causes),
        details={cause: best.changes[cause] for cause in best.causes},
        max_error=None if errors is None else float(errors.max()),
        differing=None if errors is None else len(wrong),
        first_differing=int(wrong[0]) if len(wrong) else None,
        counts=(len(rows_a), len(rows_b)),
        shape=None if shapes[0] is NOMINAL_SHAPE or shapes[0] != shapes[1] else shapes[0],
        notes=(*notes, *comparison.notes(best, guesses, None if shape is None else shapes[0])),
    )


def _is_guess(reading: DumpReading, other: Operand) -> bool:
    """Whether a format that nothing states hides a mistake that looks the same.

    y first looks like swapped axes, and xywh can look like cxcywh that is half a cell off.
    """
    if isinstance(other, Detector):
        expected = (reading.box_format, reading.unit) == astuple(other.native)
    else:
        expected = reading.box_format == other.box_format
    if expected or reading.dump.box_format:
        return False
    values = reading.dump.values
    if reading.box_format == "xywh" and not values[0, :2].any():
        return bool(whole_levels(values, UNITLESS_TOLERANCE))
    return reading.box_format in Y_FIRST


def _as_side(side: Detector | Anchors | AnchorDump | ArrayLike) -> Operand:
    if isinstance(side, Anchors):
        return AnchorDump.of(side.boxes, None, "xyxy", "pixels", side.shape)
    return side if isinstance(side, Detector | AnchorDump) else AnchorDump.of(side)


def _shapes(sides: Sequence[Operand], given: Shape | None) -> tuple[list[Shape], list[str]]:
    """The shape of each side, and a note if that took a choice."""
    stated = [side.shape for side in sides if isinstance(side, AnchorDump) and side.shape]
    if given or stated:
        return [given] * 2 if given else [stated[0], stated[-1]], []
    detectors = [side for side in sides if isinstance(side, Detector)]
    defaults = [detector.input.shape for detector in detectors]
    for shape in defaults:
        with suppress(InputError):
            for detector in detectors:
                detector.lattice(shape)
            chosen = [f"compared at {shape}, a default shape. {option('shape')} picks another."]
            return [shape] * 2, [] if defaults == [shape] * 2 else chosen
    if detectors:
        a, b = defaults[0], defaults[-1]
        return [a, b], [f"compared A at {a} with B at {b}."]
    units = {readings_of(side)[0].unit for side in sides if isinstance(side, AnchorDump)}
    if len(units) == 1:
        nominal = [f"without {option('shape')}, errors are in pixels of a {NOMINAL_SHAPE} input."]
        return [NOMINAL_SHAPE] * 2, [] if units == {"pixels"} else nominal
    raise InputError("the two files have different units.", f"Pass {option('shape')}.")


class _Comparison(NamedTuple):
    """Sides A and B, each at its shape, and the pixels within which edges count as equal."""

    sides: Sequence[Operand]
    shapes: Sequence[Shape]
    tolerance: float

    @property
    def dumps(self) -> list[AnchorDump]:
        return [side for side in self.sides if isinstance(side, AnchorDump)]

    @property
    def centers_only(self) -> bool:
        return any(dump.values.shape[1] == 2 for dump in self.dumps)

    @property
    def sizes_only(self) -> bool:
        return any(dump.box_format == "wh" for dump in self.dumps)

    def pairs(self) -> list[tuple[AnchorSet, AnchorSet]]:
        """Every reading of A with every reading of B. If either has only centers, sizes are 0."""
        (first, second), shape = self.sides, self.shapes[0]
        if isinstance(second, AnchorDump) and second.box_format == "wh":
            return [pair[::-1] for pair in size_pairs(second, first, shape, self.tolerance)]
        if isinstance(first, AnchorDump) and first.box_format == "wh":
            return list(size_pairs(first, second, shape, self.tolerance))
        a, b = map(self._readings, self.sides, self.sides[::-1], self.shapes)
        return list(product(a, b))

    def _readings(self, side: Operand, other: Operand, shape: Shape) -> Iterator[AnchorSet]:
        columns, tolerance = (1, 1, 0, 0) if self.centers_only else (1, 1, 1, 1), self.tolerance
        if isinstance(side, Detector):
            anchors = centered(side.anchors(shape).boxes, "xyxy") * columns
            yield AnchorSet(anchors, shape, tolerance, sized_by_step=side.recipe.unit == "step")
            return
        for reading in readings_of(side):
            anchors, form = reading.anchors(shape) * columns, (reading.box_format, reading.unit)
            yield AnchorSet(anchors, shape, tolerance, *form, guessed=_is_guess(reading, other))

    def explanations(self) -> Iterator[_Explanation]:
        pairs = self.pairs()
        if equal := [(a, b) for a, b in pairs if a.equals(b)]:
            # Where the match rests on a guess, the other readings say what else it may be.
            sure = [(a, b) for a, b in pairs if not (a.guessed or b.guessed)]
            likely = [pair for pair in equal if pair in sure] or equal + sure
        else:  # Readings in which most rows agree are the right ones.
            likely = [(a, b) for a, b in pairs if a.typical_error(b) <= self.tolerance]
        for a, b in likely or pairs:
            yield from (_Explanation(a, b, changes) for changes in explanations(a, b))
        shape, turned = self.shapes[0], Shape(*self.shapes[0][::-1])
        if not equal and shape != turned and len(self.dumps) == 1:
            swap: Changes = {"swapped-axes": f"the file is for {turned}, not {shape}."}
            with suppress(InputError):  # The detector may not take that shape.
                others = self._replace(shapes=[turned] * 2).pairs()
                for (a, b), pair in zip(others, pairs, strict=True):
                    if a.equals(b):
                        yield _Explanation(*pair, next(explanations(a, b)) | swap)

    def with_rounding(self) -> list[_Explanation]:
        """The explanations that hold once the rounding of the dumps' numbers is allowed for."""
        shape = self.shapes[0]
        pixels = sum(2 * d.rounding * max(readings_of(d)[0].scale(shape)) for d in self.dumps)
        if not self.tolerance < pixels <= _COARSEST_ROUNDING:
            return []
        remedy = f"A larger {option('tolerance')} allows for that."
        words = f"the numbers are rounded by up to {pixels:.2g} px. {remedy}"
        found = self._replace(tolerance=self.tolerance + pixels).explanations()
        return [x._replace(changes=x.changes | {"precision": words}) for x in found]

    def unexplained(self) -> _Explanation:
        """The readings that come closest, for when no set of causes explains the difference."""
        pairs = [(a, b) for a, b in self.pairs() if not a.equals(b)]
        a, b = min(pairs, key=lambda pair: pair[0].typical_error(pair[1]))
        if self.sizes_only:
            return _Explanation(a, b, {"sizes": first_other_size(a, b)})
        words = "no known change turns A into B."
        if irregular := [name for name, view in zip("AB", (a, b), strict=True) if not view.levels]:
            words += f" The rows of {' and '.join(irregular)} do not form whole grids."
        return _Explanation(a, b, {"unexplained": words})

    def notes(
        self, best: _Explanation, guesses: Sequence[_Explanation], given: Shape | None
    ) -> Iterator[str]:
        if self.sizes_only:
            yield "a file is a table of widths and heights, so only base anchors were compared."
            return
        if self.centers_only:
            yield "a file has only centers, so sizes were not compared."
        if guesses:
            sides = zip(self.sides, min(guesses, key=lambda x: x.rank)[:2], strict=True)
            formats = [view.box_format for side, view in sides if isinstance(side, AnchorDump)]
            flags = " ".join(f"--box-format {box_format}" for box_format in formats)
            options = worded(cli=flags, python=f"{' and '.join(formats)} to AnchorDump.of")
            meant = "x and y are the corner" if "xywh" in formats else "y is meant to come first"
            yield f"if {meant}, they are equivalent: pass {options}."
        counts_differ = len(best.a.anchors) != len(best.b.anchors)
        for k, (side, view) in enumerate(zip(self.sides, best[:2], strict=True)):
            if view.guessed and view.box_format in Y_FIRST:
                read = f"read {'AB'[k]} as {view.box_format}."
                yield f"{read} If it is meant to have x first, it is wrong."
            other = self.sides[1 - k]
            if counts_differ and isinstance(side, AnchorDump) and isinstance(other, Detector):
                yield explain_count(len(view.anchors), other, given or side.shape, "the detector")
