"""The candidates that `identify` shows: what changed, and the command that exports each."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from msgspec.structs import replace

from anchorcli.base.errors import InputError
from anchorcli.base.limits import MAX_SIDE
from anchorcli.base.results import Result
from anchorcli.base.shapes import Shape
from anchorcli.base.text import shell_word
from anchorcli.detector.dimensions import Grids
from anchorcli.detector.model import Detector
from anchorcli.detector.overrides import as_options
from anchorcli.detector.presets import DEFAULT_PRESET, preset_names, preset_source
from anchorcli.detector.recipes import ScaledRecipe
from anchorcli.detector.source import Source
from anchorcli.diagnosis.identify.search import Hit, Tier

_BASES = {
    Tier.DEFAULT_SHAPE: "usual shape",
    Tier.PROPORTIONAL_BY_32: "usual proportions",
    Tier.PROPORTIONAL: "usual proportions",
    Tier.DEFAULT_SIDE: "one usual side",
    Tier.MULTIPLES_OF_32: "multiples of 32",
    Tier.ONE_LEVEL: "one of its levels",
    Tier.PLAIN_PYRAMID: "plain pyramid",
    Tier.ANY_SHAPE: "any shape",
}


@dataclass(frozen=True)
class Candidate(Result):
    """A detector and an input that give a model's outputs."""

    rank: int
    """Counts from 1. Candidates that tie have the same rank."""
    preset: str | None
    """The preset's name or the config's path; None for a plain pyramid."""
    shape: Shape
    heights: tuple[int, int]
    """The smallest and largest input height that give the same grids."""
    widths: tuple[int, int]
    strides: tuple[int, ...]
    grids: Grids
    per_cell: tuple[int, ...]
    anchors: int
    basis: str
    """What makes the shape likely, or which setting was changed."""
    weak: bool
    """Whether the match may be a coincidence, or the outputs' widths speak against it."""
    command: str
    """A command that exports the anchors, or only their centers if their sizes are unknown."""
    overrides: Mapping[str, str]
    """The changes to the preset or config, as they are typed on the command line."""
    has_sizes: bool
    """False if the anchors per cell are not the detector's own, so only the centers are known."""
    detector: Detector
    """The detector with these overrides, and with `shape` as its default."""

    def summary(self) -> str:
        """The detector and its input."""
        return f"{self.preset or 'a plain pyramid'} at {self.shape}"

    @classmethod
    def of(
        cls,
        hit: Hit,
        rank: int,
        source: Source | None,
        overrides: Mapping[str, str] | None,
        known: Shape | None,
    ) -> Self:
        """The candidate for a hit of `source` with `overrides`, or for a plain pyramid."""
        if source is None:
            source, basis = preset_source(DEFAULT_PRESET), _BASES[hit.tier]
            changes = {"strides": option_list(hit.grid.strides), "rounding": "ceil"}
            edits = changes = changes | _centers(hit)
        else:
            detector, edits = source.detector(overrides), dict(overrides or {})
            changes, basis = _changes(hit, detector, source, edits)
            edits |= changes | _lifted(detector, hit.shape)
            if not changes and known and hit.tier != Tier.ONE_LEVEL:
                basis = "given shape"
        detector = source.detector(edits)
        if detector.only_counts:
            edits["decoding"] = ""  # Without it, the centers can be exported.
        heights, widths = (
            (side, side) if known or detector.input.fixed else _same_grids(detector, side)
            for side in hit.shape
        )
        return cls(
            rank=rank,
            preset=hit.name,
            shape=hit.shape,
            heights=heights,
            widths=widths,
            strides=hit.grid.strides,
            grids=hit.grids,
            per_cell=hit.per_cell,
            anchors=hit.anchors,
            basis=basis,
            weak=hit.weak,
            command=_command(source.name, hit.shape, edits),
            overrides=edits,
            has_sizes="anchors" not in changes and not detector.only_counts,
            detector=replace(detector, input=replace(detector.input, **hit.shape._asdict())),
        )


def option_list(numbers: Iterable[float], separator: str = ",") -> str:
    """Numbers in the form that a command-line option takes."""
    return separator.join(f"{number:.10g}" for number in numbers)


def grids_text(grids: Iterable[tuple[int, int]]) -> str:
    """`20, 10, 5` for square grids, else `12x16, 6x8`."""
    grids = list(grids)
    square = all(rows == columns for rows, columns in grids)
    return ", ".join(f"{rows}" if square else f"{rows}x{columns}" for rows, columns in grids)


def _changes(
    hit: Hit, detector: Detector, source: Source, overrides: Mapping[str, str]
) -> tuple[dict[str, str], str]:
    """The overrides that turn the source's detector into the hit's, and a few words for them."""
    if hit.grid.rounding != detector.grid.rounding:
        return {"rounding": hit.grid.rounding}, f"{hit.grid.rounding} rounding"
    if hit.grid.strides != detector.grid.strides:
        edits = {"strides": option_list(hit.grid.strides), **_sizes(detector, hit.grid.strides)}
        try:
            whole = source.detector({**overrides, **edits}).per_cell == hit.per_cell
        except InputError:
            whole = False
        words = f"strides {hit.grid.strides[0]} to {hit.grid.strides[-1]}"
        return edits if whole else {"strides": edits["strides"], **_centers(hit)}, words
    if hit.per_cell != detector.per_cell:
        edits = {"anchors.per_cell": f"[{option_list(hit.per_cell)}]"}
        points = not detector.recipe.has_sizes
        return edits if points else _centers(hit), "per cell changed"
    if _lifted(detector, hit.shape):
        return _lifted(detector, hit.shape), "another input size"
    proportional = hit.tier in (Tier.PROPORTIONAL_BY_32, Tier.PROPORTIONAL)
    return {}, "square" if proportional and len(set(hit.shape)) == 1 else _BASES[hit.tier]


def _sizes(detector: Detector, strides: tuple[int, ...]) -> dict[str, str]:
    """Sizes for other strides, if each level lists its own. A new level scales the nearest."""
    recipe, own = detector.recipe, detector.grid.strides
    if not isinstance(recipe, ScaledRecipe) or not isinstance(recipe.sizes, tuple):
        return {}
    sizes = dict(zip(own, recipe.level_sizes(len(own)), strict=True))
    nearest = [min(own, key=lambda known: abs(known - stride)) for stride in strides]
    groups = [[size * s / n for size in sizes[n]] for s, n in zip(strides, nearest, strict=True)]
    if all(len(group) == 1 for group in groups):
        return {"sizes": option_list(group[0] for group in groups)}
    return {"sizes": "".join(f"{option_list(group)};" for group in groups)}


def _centers(hit: Hit) -> dict[str, str]:
    return {"anchors": f'{{kind="points",per_cell=[{option_list(hit.per_cell)}]}}'}


def _lifted(detector: Detector, shape: Shape) -> dict[str, str]:
    """The overrides without which the detector would refuse `shape`."""
    default, edits = detector.input, {}
    if default.fixed and shape != default.shape:
        edits["input.fixed"] = "false"
    if any(side % default.multiple_of for side in shape):
        edits["input.multiple_of"] = "1"
    return edits


def _same_grids(detector: Detector, side: int) -> tuple[int, int]:
    grid, multiple = detector.grid, detector.input.multiple_of
    reach = min(grid.strides) // multiple * multiple
    sides = np.arange(side - reach, side + reach + 1, multiple)
    sides = sides[(sides > 0) & (sides <= MAX_SIDE)]
    same = sides[(np.stack(grid.cells(sides), 1) == grid.cells(side)).all(1)]
    return int(same[0]), int(same[-1])


def _command(name: str, shape: Shape, edits: Mapping[str, str]) -> str:
    detector = f"{'-p' if name in preset_names() else '-c'} {shell_word(name)}"
    return " ".join([f"anchorcli export {detector} --shape {shape}", *as_options(edits)])
