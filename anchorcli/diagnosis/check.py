"""Linting a detector: the mistakes that leave it valid, and its boxes wrong."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from math import sqrt
from statistics import fmean, median
from typing import Any, NamedTuple

from anchorcli.base.errors import InputError
from anchorcli.base.shapes import ShapeLike
from anchorcli.base.text import short_number
from anchorcli.detector.file import to_tables
from anchorcli.detector.lattice import Lattice, Level, ceil_lattice
from anchorcli.detector.model import Detector
from anchorcli.detector.recipes.kinds import PointsRecipe
from anchorcli.detector.source import Finding, Rule, Severity, Source


@dataclass(frozen=True)
class Checkup:
    """What `check` found, errors first."""

    findings: tuple[Finding, ...]

    @property
    def errors(self) -> int:
        """How many findings are errors."""
        return sum(finding.severity == "error" for finding in self.findings)

    @property
    def warnings(self) -> int:
        """How many findings are warnings."""
        return len(self.findings) - self.errors


class _Fault(NamedTuple):
    """A finding whose place is still a detector key."""

    rule: Rule
    severity: Severity
    key: str
    message: str
    remedy: str


def check(
    detector: Detector | Source,
    shape: ShapeLike | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Checkup:
    """Lint a detector at `shape`, or at its usual one.

    Given what `read_config` returns, it also reports what only the file shows, with lines, and a
    setting that cannot form a detector is a finding. A wrong `shape` or override is an error.
    """
    source = detector if isinstance(detector, Source) else Source("", to_tables(detector))
    findings = list(source.findings)
    if source.fatal:
        findings.append(source.fatal)
    else:
        for rule, severity, key, message, remedy in _faults(source, shape, overrides):
            path, line = source.line(key, overrides)
            findings.append(Finding(rule, severity, message, remedy, path or None, line))
    return Checkup(tuple(sorted(findings, key=lambda f: (f.severity != "error", f.line or 0))))


def _faults(
    source: Source, shape: ShapeLike | None, overrides: Mapping[str, Any] | None
) -> list[_Fault]:
    try:
        detector = source.detector(overrides)
    except InputError as error:
        if error.key is None:
            raise
        return [_Fault("invalid", "error", error.key, error.cause, error.remedy)]
    try:
        lattice = detector.lattice(shape)
    except InputError as error:
        if shape is not None:
            raise
        return [_Fault("invalid", "error", "input", error.cause, error.remedy)]
    faults = [*_partial_grid(lattice), *_offsets(lattice), *_rounding(lattice)]
    if isinstance(detector.recipe, PointsRecipe):
        return faults
    # Sizes in the wrong unit would set off the other rules about sizes as well.
    sizes = [*_units(lattice)] or [*_duplicates(lattice), *_unmatched_sizes(lattice)]
    return [*faults, *_order(lattice), *sizes]


def _sizes(level: Level) -> list[float]:
    """The side of the square as large as each base anchor, in pixels."""
    return [sqrt(width * height) for width, height in level.wh]


def _sizes_key(lattice: Lattice) -> str:
    written = to_tables(lattice.detector)["anchors"]
    keys = ("wh", "sizes", "min_sizes", "min_scale")
    return next(f"anchors.{key}" for key in keys if key in written)


def _px(size: float) -> str:
    return f"{size:,.0f}" if size >= 10 else f"{size:.2g}"


def _order(lattice: Lattice) -> Iterator[_Fault]:
    levels = sorted(lattice.levels, key=lambda level: level.stride)
    means = [(level.stride, fmean(_sizes(level))) for level in levels]
    steps: list[tuple[Severity, tuple[int, float], tuple[int, float]]]
    steps = [("error", means[0], means[-1]), *(("warning", a, b) for a, b in pairwise(means))]
    for severity, (fine, small), (coarse, large) in steps:
        if fine < coarse and small > large * 1.001:
            yield _Fault(
                "reversed-order",
                severity,
                _sizes_key(lattice),
                f"the anchors at stride {fine} average {_px(small)} px, but those at stride "
                f"{coarse} only {_px(large)} px: the groups are in reverse order of the strides.",
                "Give the smallest anchors to the smallest stride.",
            )
            return


def _units(lattice: Lattice) -> Iterator[_Fault]:
    sizes = [size for level in lattice.levels for size in _sizes(level)]
    # The usual shape, since anchors do not become wrong when a small picture is tried.
    side = max(*lattice.shape, *lattice.detector.input.shape)
    if all(max(_sizes(level)) < min(level.x.step, level.y.step) / 2 for level in lattice.levels):
        yield _Fault(
            "units",
            "error",
            _sizes_key(lattice),
            f"every anchor is under half a cell, the largest {_px(max(sizes))} px: "
            "these look like cells or fractions, where pixels are needed.",
            "Multiply cells by the stride, or fractions by the input's side.",
        )
    elif median(sizes) > 2 * side:
        yield _Fault(
            "units",
            "error",
            _sizes_key(lattice),
            f"half the anchors are {_px(median(sizes))} px or more, in an input of {side} px: "
            "these look like pixels, where cells or fractions are needed.",
            "Divide them by the stride, or by the size that they are multiplied with.",
        )


def _duplicates(lattice: Lattice) -> Iterator[_Fault]:
    for level in lattice.levels:
        ordered = sorted((round(width, 3), round(height, 3)) for width, height in level.wh)
        if twice := next((a for a, b in pairwise(ordered) if a == b), None):
            yield _Fault(
                "duplicates",
                "warning",
                _sizes_key(lattice),
                f"level {level.number} has the {_px(twice[0])}x{_px(twice[1])} anchor twice.",
                "Remove the repeated size, scale or ratio, and retrain.",
            )
            return


def _partial_grid(lattice: Lattice) -> Iterator[_Fault]:
    height, width = lattice.shape
    for level in lattice.levels:
        down, across = (axis.cells * axis.step for axis in (level.y, level.x))
        # Rounding may lose part of a cell at the end, but never a whole one.
        if height - down >= level.y.step or width - across >= level.x.step:
            share = min(down / height, 1) * min(across / width, 1)
            yield _Fault(
                "partial-grid",
                "error" if share < 0.75 else "warning",
                "grid.strides",
                f"level {level.number} has {level.rows}x{level.columns} cells that reach "
                f"{down:.0f}x{across:.0f} px, which is {share:.0%} of the {lattice.shape} input.",
                "Give the network's own strides, or an input that they divide.",
            )
            return


def _offsets(lattice: Lattice) -> Iterator[_Fault]:
    offsets = [(level, axis.offset) for level in lattice.levels for axis in (level.x, level.y)]
    if lattice.detector.grid.offset == "half-if-divisible":
        if shifted := dict.fromkeys(str(level.number) for level, offset in offsets if not offset):
            yield _Fault(
                "shifted-level",
                "warning",
                "grid.offset",
                f"at {lattice.shape} the offset is 0, not 0.5, on level {', '.join(shifted)}, "
                "whose stride does not divide the side.",
                "The model was trained so: a decoder has to do the same.",
            )
    elif outside := [(level, offset) for level, offset in offsets if not 0 <= offset <= 1]:
        level, offset = outside[0]
        yield _Fault(
            "shifted-level",
            "warning",
            "grid.offset",
            f"level {level.number} has the offset {short_number(offset)}, "
            "which centers its anchors outside their cells.",
            "An offset counts cells, not pixels: 0.5 is the middle of one.",
        )


def _rounding(lattice: Lattice) -> Iterator[_Fault]:
    padded = ceil_lattice(lattice)
    if padded and padded.total != lattice.total:
        yield _Fault(
            "rounding",
            "warning",
            "grid.rounding",
            f"at {lattice.shape} the round-half rule gives {lattice.total:,} anchors, "
            f"but padded stride-2 convolutions give {padded.total:,} outputs.",
            "Use --rounding ceil for such a network.",
        )


def _unmatched_sizes(lattice: Lattice) -> Iterator[_Fault]:
    """Sizes that fail even for an object of the anchor's own ratio, centered on it."""
    matching = lattice.detector.matching
    if not (matching and (reach := matching.reach())):
        return
    (factor, test), quarter = reach, min(lattice.detector.input.shape) / 4
    sizes = sorted(size for level in lattice.levels for size in _sizes(level))
    gaps = [
        f"of {_px(small * factor)} to {_px(large / factor)} px"
        for small, large in pairwise(sizes)
        if large / factor > 1.05 * small * factor and small * factor < 4 * quarter
    ]
    if sizes[0] / factor > quarter:
        gaps.insert(0, f"under {_px(sizes[0] / factor)} px")
    if sizes[-1] * factor < quarter:
        gaps.append(f"over {_px(sizes[-1] * factor)} px")
    if gaps:
        yield _Fault(
            "unmatched-sizes",
            "warning",
            _sizes_key(lattice),
            f"no anchor {test} for objects {', or '.join(gaps)}.",
            "Add a size or a scale if you have such objects; `anchorcli coverage` counts them.",
        )
