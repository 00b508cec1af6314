"""The rules that judge a detector: mistakes that leave its file valid and its boxes wrong."""

from itertools import pairwise
from math import isclose, sqrt
from typing import Literal, NamedTuple, TypeAlias

from anchorcli.base.errors import InputError, option
from anchorcli.base.shapes import Shape
from anchorcli.base.text import short_number
from anchorcli.detector.lattice import Lattice, Level, ceil_lattice
from anchorcli.detector.resize import NoResize

Rule = Literal[
    "invalid", "counts", "masks", "reversed-order", "units", "partial-grid", "rounding",
    "shifted-level", "duplicates", "unmatched-sizes", "training-size",
]  # fmt: skip
Severity = Literal["error", "warning"]

_MOSTLY_COVERED = 0.75
"""Cells that reach less of the input are an error. Half a stride leaves a quarter of it."""
ORDINARY_OBJECT = 1 / 4
"""A side of this share of the input is neither tiny nor huge, so every detector must serve it."""
_NOTABLE_GAP = 1.05
"""A gap is reported if its ends differ by this factor. A narrower one holds few objects."""
_ABSURD = 2
"""An anchor of this many times the input's side is in the wrong unit, if it is a typical one."""
_PHOTO = Shape(1200, 1600)
"""A 4:3 image that is larger than most inputs, for comparing two resizes."""
_GROWTH_OF_PIXELS = 4
"""Sizes in pixels grow this much over three levels, as the stride does. Sizes in cells do not."""


class Fault(NamedTuple):
    """What a rule found, with the dotted detector key that is to blame."""

    rule: Rule
    key: str
    severity: Severity
    message: str
    remedy: str


_Problem: TypeAlias = tuple[Severity, str, str] | None
"""How serious it is, what is wrong and what to do, or None where a rule finds nothing."""


def find_faults(lattice: Lattice) -> list[Fault]:
    """What every rule finds in a detector at one shape."""
    found: list[tuple[Rule, str, _Problem]] = [
        ("partial-grid", "grid.strides", _partial_grid(lattice)),
        ("shifted-level", "grid.offset", _shifted_level(lattice)),
        ("rounding", "grid.rounding", _rounding(lattice)),
        ("training-size", "training", _training_size(lattice)),
    ]
    recipe = lattice.detector.recipe
    if recipe.has_sizes:
        key = next(f"anchors.{key}" for key in recipe.size_keys if getattr(recipe, key))
        found.append(("reversed-order", key, _reversed_order(lattice)))
        # Sizes in the wrong unit would set off the other rules about sizes as well.
        if problem := _too_small(lattice) or _too_large(lattice):
            found.append(("units", key, problem))
        else:
            found.append(("duplicates", key, _duplicates(lattice)))
            found.append(("unmatched-sizes", key, _unmatched_sizes(lattice)))
    return [Fault(rule, key, *problem) for rule, key, problem in found if problem]


def _sizes(level: Level) -> list[float]:
    """The side of the square as large as each base anchor, in pixels."""
    return [sqrt(width * height) for width, height in level.wh]


def _px(size: float) -> str:
    """A size with at least two digits, since one in the wrong unit can be far under a pixel."""
    return f"{size:,.0f}" if size >= 10 else f"{size:.2g}"


def _reversed_order(lattice: Lattice) -> _Problem:
    levels = sorted(lattice.levels, key=lambda level: level.stride)
    means = [(level.stride, sum(_sizes(level)) / level.per_cell) for level in levels]
    steps: list[tuple[Severity, tuple[int, float], tuple[int, float]]]
    steps = [("error", means[0], means[-1]), *(("warning", a, b) for a, b in pairwise(means))]
    for severity, (fine, small), (coarse, large) in steps:
        if fine < coarse and small > large and not isclose(small, large):
            return (
                severity,
                f"the anchors at stride {fine} average {_px(small)} px, but those at stride "
                f"{coarse} only {_px(large)} px: the groups are in reverse order of the strides.",
                "Give the smallest anchors to the smallest stride.",
            )
    return None


def _too_small(lattice: Lattice) -> _Problem:
    levels = sorted(lattice.levels, key=lambda level: level.stride)
    largest = [max(_sizes(level)) for level in levels]
    cells = [min(level.x.step, level.y.step) for level in levels]
    side = max(lattice.shape)
    # Sizes in pixels grow with the stride, however small. Sizes in cells are alike on all levels.
    overlap = sum(a >= min(_sizes(b)) for a, b in zip(largest, levels[1:], strict=False))
    alike = levels[-1].stride > levels[0].stride and overlap > (len(levels) - 1) / 2
    # The last cell of an SSD is the whole input, so being smaller than that says nothing.
    under_a_cell = max(largest) < min(cells[-1], side * ORDINARY_OBJECT)
    may_be_cells = largest[-1] * cells[-1] < _ABSURD * side
    if all(size < cell / 2 for size, cell in zip(largest, cells, strict=True)):
        seen = f"every anchor is under half a cell, the largest {_px(max(largest))} px"
    elif alike and under_a_cell and may_be_cells:
        seen = f"the anchors do not grow with the stride, and the largest is {_px(max(largest))} px"
    else:
        return None
    return (
        "error",
        f"{seen}: these look like cells or fractions, where pixels are needed.",
        "Multiply cells by the stride, or fractions by the input's side.",
    )


def _too_large(lattice: Lattice) -> _Problem:
    sizes = sorted(size for level in lattice.levels for size in _sizes(level))
    median = (sizes[len(sizes) // 2] + sizes[(len(sizes) - 1) // 2]) / 2
    # The default shape counts too: anchors do not become wrong when a small image is tried.
    side = max(*lattice.shape, *lattice.detector.input.shape)
    in_cells = lattice.detector.recipe.unit == "step"
    levels = sorted(lattice.levels, key=lambda level: level.stride)
    fine, coarse = (min(_sizes(level)) / level.stride for level in (levels[0], levels[-1]))
    if median > _ABSURD * side:
        seen = f"half the anchors are {_px(median)} px or more"
    elif sizes[0] > side:
        seen = f"every anchor is {_px(sizes[0])} px or more"
    elif in_cells and coarse >= _GROWTH_OF_PIXELS * fine and sizes[-1] > side:
        seen = f"the sizes grow with the stride that multiplies them, to {_px(sizes[-1])} px"
    else:
        return None
    return (
        "error",
        f"{seen}, in an input of {side} px: "
        "these look like pixels, where cells or fractions are needed.",
        "Divide them by the stride, or by the size that they are multiplied with.",
    )


def _duplicates(lattice: Lattice) -> _Problem:
    for level in lattice.levels:
        ordered = sorted((round(width, 3), round(height, 3)) for width, height in level.wh)
        if twice := next((a for a, b in pairwise(ordered) if a == b), None):
            return (
                "warning",
                f"level {level.number} has the {_px(twice[0])}x{_px(twice[1])} anchor twice.",
                "Remove the repeated size, scale or ratio, and retrain.",
            )
    return None


def _partial_grid(lattice: Lattice) -> _Problem:
    height, width = lattice.shape
    for level in lattice.levels:
        down, across = (axis.cells * axis.step for axis in (level.y, level.x))
        # Rounding may lose part of a cell at the end, but never a whole one.
        if height - down >= level.y.step or width - across >= level.x.step:
            share = min(down / height, 1) * min(across / width, 1)
            return (
                "error" if share < _MOSTLY_COVERED else "warning",
                f"level {level.number} has {level.rows}x{level.columns} cells that reach "
                f"{down:.0f}x{across:.0f} px, which is {share:.0%} of the {lattice.shape} input.",
                "Give the network's own strides, or an input that they divide.",
            )
    return None


def _shifted_level(lattice: Lattice) -> _Problem:
    offsets = [(level, axis.offset) for level in lattice.levels for axis in (level.x, level.y)]
    if lattice.detector.grid.offset == "half-if-divisible":
        if shifted := dict.fromkeys(str(level.number) for level, offset in offsets if not offset):
            return (
                "warning",
                f"at {lattice.shape} the offset is 0, not 0.5, on level {', '.join(shifted)}, "
                "whose stride does not divide the side.",
                "The model was trained so: a decoder has to do the same.",
            )
    elif outside := [(level, offset) for level, offset in offsets if not 0 <= offset <= 1]:
        level, offset = outside[0]
        return (
            "warning",
            f"level {level.number} has the offset {short_number(offset)}, "
            "which centers its anchors outside their cells.",
            "An offset counts cells, not pixels: 0.5 is the middle of one.",
        )
    return None


def _rounding(lattice: Lattice) -> _Problem:
    if (padded := ceil_lattice(lattice)).total != lattice.total:
        return (
            "warning",
            f"at {lattice.shape} the round-half rule gives {lattice.total:,} anchors, "
            f"but padded stride-2 convolutions give {padded.total:,} outputs.",
            f"Use {option('rounding', 'ceil')} for such a network.",
        )
    return None


def _training_size(lattice: Lattice) -> _Problem:
    detector = lattice.detector
    training, resize = detector.training, detector.resize
    # Without a resize, the scale depends on the images, and only `coverage` can tell.
    if not (training and resize) or NoResize() in (resize, training.resize):
        return None
    try:
        gap = training.size_gap(resize, detector.input, _PHOTO, detector.stated_shape(None))
    except InputError as error:
        return "warning", error.cause, error.remedy
    if gap:
        return "warning", f"in a 4:3 image, {gap}.", "Train and test at about the same size."
    return None


def _unmatched_sizes(lattice: Lattice) -> _Problem:
    """Sizes that fail even for an object of the anchor's own ratio, centered on it."""
    matching = lattice.detector.matching
    if not (reach := matching and matching.reach()):
        return None
    (factor, test), side = reach, min(lattice.detector.input.shape)
    sizes = sorted(size for level in lattice.levels for size in _sizes(level))
    gaps = [
        f"of {_px(small * factor)} to {_px(large / factor)} px"
        for small, large in pairwise(sizes)
        if large / factor > _NOTABLE_GAP * small * factor and small * factor < side
    ]
    if sizes[0] / factor > side * ORDINARY_OBJECT:
        gaps.insert(0, f"under {_px(sizes[0] / factor)} px")
    if sizes[-1] * factor < side * ORDINARY_OBJECT:
        gaps.append(f"over {_px(sizes[-1] * factor)} px")
    if gaps:
        return (
            "warning",
            f"no anchor {test} for objects {', or '.join(gaps)}.",
            "Add a size or a scale if you have such objects; `anchorcli coverage` counts them.",
        )
    return None
