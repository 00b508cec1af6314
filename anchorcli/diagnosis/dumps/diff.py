"""Whether two sets of anchors are the same, and if not, why."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike

from anchorcli.base.arguments import checked
from anchorcli.base.arrays import Floats
from anchorcli.base.errors import InputError, option
from anchorcli.base.results import Result
from anchorcli.base.shapes import Shape, ShapeLike, as_shape
from anchorcli.detector.anchors import Anchors
from anchorcli.detector.model import Detector
from anchorcli.diagnosis.dumps import TOLERANCE
from anchorcli.diagnosis.dumps.causes import AnchorSet, Cause, Changes, explanations
from anchorcli.diagnosis.dumps.dump import (
    NOMINAL_SHAPE,
    Y_FIRST,
    AnchorDump,
    CenteredRows,
    readings_of,
)
from anchorcli.diagnosis.dumps.levels import blocks, edge_errors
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
    def rank(self) -> tuple[bool, int, int, list[int]]:
        unusual = sum(not view.by_rows for view in (self.a, self.b))
        return not self.harmless, len(self.changes), unusual, list(map(_CAUSES.index, self.causes))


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
    tolerance = max(tolerance, 1e-9)
    found = list(_explanations(sides, shapes, tolerance))
    if not found and tolerance < (rounding := _rounding(sides, shapes[0])) <= _COARSEST_ROUNDING:
        words = f"the numbers are rounded by up to {rounding:.2g} px; --tolerance allows for that."
        found = [
            explanation._replace(changes=explanation.changes | {"precision": words})
            for explanation in _explanations(sides, shapes, tolerance + rounding)
        ]
    guesses = [x for x in found if x.harmless and _guessed(x.a, x.b)]
    found = [x for x in found if x not in guesses]
    found = found or [_unexplained(sides, shapes, tolerance)]
    # Ranking has to find the levels, so skip it if there is only one explanation.
    best, *others = sorted(found, key=lambda x: x.rank) if found[1:] else found
    alternatives = dict.fromkeys(
        x.causes for x in guesses + others if len(x.causes) <= len(best.causes)
    )
    counts = len(best.a.anchors), len(best.b.anchors)
    errors = _errors(best.a, best.b) if counts[0] == counts[1] else None
    wrong = None if errors is None else np.flatnonzero(errors > tolerance)
    notes += _notes(sides, best, guesses, None if shape is None else shapes[0])
    return Difference(
        verdict="different" if not best.harmless else "equivalent" if best.changes else "identical",
        causes=best.causes,
        alternatives=tuple(causes for causes in alternatives if causes != best.causes),
        details={cause: best.changes[cause] for cause in best.causes},
        max_error=None if errors is None else float(errors.max()),
        differing=None if wrong is None else len(wrong),
        first_differing=int(wrong[0]) if wrong is not None and len(wrong) else None,
        counts=counts,
        shape=None if shapes[0] is NOMINAL_SHAPE or shapes[0] != shapes[1] else shapes[0],
        notes=tuple(notes),
    )


def _errors(a: AnchorSet, b: AnchorSet) -> Floats:
    return np.concatenate([edge_errors(a.anchors[r], b.anchors[r]) for r in blocks(len(a.anchors))])


def _guessed(a: AnchorSet, b: AnchorSet) -> bool:
    """Whether y is read first only because that fits, as it also would for swapped axes."""
    turned = [view.y_first_by_guess for view in (a, b) if view.box_format in Y_FIRST]
    return bool(turned) and all(turned)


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
    usual = [detector.input.shape for detector in detectors]
    for shape in usual:
        with suppress(InputError):
            for detector in detectors:
                detector.lattice(shape)
            chosen = [f"compared at {shape}, a usual shape; --shape picks another."]
            return [shape] * 2, [] if usual == [shape] * 2 else chosen
    if detectors:
        return [usual[0], usual[-1]], [f"compared A at {usual[0]} with B at {usual[-1]}."]
    units = {readings_of(side)[0].unit for side in sides if isinstance(side, AnchorDump)}
    if len(units) == 1:
        nominal = [f"without --shape, errors are in pixels of a {NOMINAL_SHAPE} input."]
        return [NOMINAL_SHAPE] * 2, [] if units == {"pixels"} else nominal
    raise InputError(
        "the two files have different units.", f"Pass {option('shape')} to convert them."
    )


def _pairs(
    sides: Sequence[Operand], shapes: Sequence[Shape], tolerance: float
) -> list[tuple[AnchorSet, AnchorSet]]:
    """Every reading of A with every reading of B. If either has only centers, sizes are 0."""
    first, second = (
        _views(*each, tolerance) for each in zip(sides, sides[::-1], shapes, strict=True)
    )
    return list(product(first, second))


def _views(side: Operand, other: Operand, shape: Shape, tolerance: float) -> Iterator[AnchorSet]:
    columns = (1, 1, 0, 0) if _centers_only([side, other]) else (1, 1, 1, 1)
    if isinstance(side, Detector):
        anchors = CenteredRows.of(side.anchors(shape).boxes, "xyxy").times(columns)
        yield AnchorSet(anchors, shape, tolerance, sized_by_step=side.recipe.unit == "step")
        return
    native = (other.native.box_format, other.native.unit) if isinstance(other, Detector) else None
    for reading in readings_of(side):
        form = reading.box_format, reading.unit
        guess = reading.box_format in Y_FIRST and side.box_format is None and form != native
        anchors = reading.pixels(shape).times(columns)
        yield AnchorSet(anchors, shape, tolerance, *form, y_first_by_guess=guess)


def _centers_only(sides: Sequence[Operand]) -> bool:
    return any(isinstance(side, AnchorDump) and side.values.shape[1] == 2 for side in sides)


def _explanations(
    sides: Sequence[Operand], shapes: Sequence[Shape], tolerance: float
) -> Iterator[_Explanation]:
    pairs = _pairs(sides, shapes, tolerance)
    equal = [(a, b) for a, b in pairs if a.equals(b)]
    if equal:
        # Where the match rests on a guess, the other readings say what else it may be.
        sure = [pair for pair in equal if not _guessed(*pair)]
        likely = sure or equal + [pair for pair in pairs if not _guessed(*pair)]
    else:  # Readings in which most rows agree are the right ones.
        likely = [(a, b) for a, b in pairs if a.typical_error(b) <= tolerance]
    for a, b in likely or pairs:
        yield from (_Explanation(a, b, changes) for changes in explanations(a, b))
    height, width = shapes[0]
    if equal or height == width or sum(isinstance(side, Detector) for side in sides) != 1:
        return
    turned: Changes = {"swapped-axes": f"the file is for {width}x{height}, not {height}x{width}."}
    with suppress(InputError):  # The detector may not take that shape.
        views = _pairs(sides, [Shape(width, height)] * 2, tolerance)
        for (a, b), pair in zip(views, pairs, strict=True):
            if a.equals(b):
                yield _Explanation(*pair, next(explanations(a, b)) | turned)


def _rounding(sides: Sequence[Operand], shape: Shape) -> float:
    """How far the rounding of the dumps' numbers may have moved an edge, in pixels."""
    dumps = [side for side in sides if isinstance(side, AnchorDump)]
    return sum(2 * dump.rounding * max(readings_of(dump)[0].scale(shape)) for dump in dumps)


def _unexplained(
    sides: Sequence[Operand], shapes: Sequence[Shape], tolerance: float
) -> _Explanation:
    """The readings that come closest, for when no set of causes explains the difference."""
    pairs = [(a, b) for a, b in _pairs(sides, shapes, tolerance) if not a.equals(b)]
    a, b = min(pairs, key=lambda pair: pair[0].typical_error(pair[1]))
    lattices = [name for name, view in zip("AB", (a, b), strict=True) if not view.levels]
    words = f"{' and '.join(lattices)}: no lattice, and no" if lattices else "no"
    return _Explanation(a, b, {"unexplained": f"{words} known change gives the other side."})


def _notes(
    sides: Sequence[Operand],
    best: _Explanation,
    guesses: Sequence[_Explanation],
    shape: Shape | None,
) -> Iterator[str]:
    if _centers_only(sides):
        yield "a file has only centers, so sizes were not compared."
    if guesses:
        files = zip(sides, min(guesses, key=lambda x: x.rank)[:2], strict=True)
        options = [f"--box-format {v.box_format}" for s, v in files if isinstance(s, AnchorDump)]
        yield f"if y is meant to come first, they are equivalent: pass {' '.join(options)}."
    for name, side, view, other in zip("AB", sides, best[:2], sides[::-1], strict=True):
        if view.y_first_by_guess and _guessed(best.a, best.b):
            yield f"read {name} as {view.box_format}. If it is meant to have x first, it is wrong."
        counts_differ = len(best.a.anchors) != len(best.b.anchors)
        if counts_differ and isinstance(side, AnchorDump) and isinstance(other, Detector):
            yield explain_count(len(view.anchors), other, shape or side.shape, "the detector")
