"""Running trials against a model's outputs, and ranking what matches."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod

import numpy as np

from anchorcli.base.arrays import Ints
from anchorcli.base.shapes import Shape
from anchorcli.detector.grid import Grid
from anchorcli.detector.model import Detector
from anchorcli.diagnosis.identify.dimensions import Evidence, Grids
from anchorcli.diagnosis.identify.trials import (
    SIDES,
    Tier,
    Trial,
    detector_trials,
    last_resort,
    pyramid_trials,
    usual_trial,
)


@dataclass(frozen=True)
class Hit:
    """A grid that gives the outputs at `shape`. `name` is None for a plain pyramid."""

    name: str | None
    tier: Tier
    grid: Grid
    shape: Shape
    grids: Grids
    per_cell: tuple[int, ...]
    weak: bool
    misfit: int

    @property
    def cells(self) -> int:
        """The cells on all levels."""
        return sum(map(prod, self.grids))

    @property
    def anchors(self) -> int:
        """The anchors on all levels."""
        return sum(prod(grid) * k for grid, k in zip(self.grids, self.per_cell, strict=True))

    @property
    def natural(self) -> bool:
        """Whether the detector is unchanged, at a likely shape."""
        return not self.weak and self.tier < Tier.ONE_LEVEL

    @property
    def standing(self) -> tuple[bool, bool, Tier, int]:
        """Less is likelier, and equals tie."""
        return self.weak, self.misfit == 2, self.tier, self.misfit


class Search:
    """A search at one shape or, without one, over the likely ones."""

    def __init__(self, shape: Shape | None = None) -> None:
        self.shape = shape
        self._tables: dict[object, Ints] = {}

    def run(
        self,
        readings: Sequence[Evidence],
        detectors: Mapping[str, Detector],
        *,
        pyramids: bool = False,
        any_shape: bool = True,
    ) -> list[Hit]:
        """Whatever gives any reading of the outputs, the likeliest first.

        With `any_shape`, a search that finds nothing firm goes on to unlikely shapes.
        """
        hits: list[Hit] = []
        for name, detector in detectors.items():
            hits += self._hits(readings, detector_trials(detector, self.shape), name, detector)
            hits += self._one_level(readings, name, detector)
        by_level = any(evidence.by_level for evidence in readings)
        if by_level and any(hit.natural for hit in hits):
            hits = [hit for hit in hits if hit.natural]
        elif pyramids:
            hits += self._hits(readings, pyramid_trials(self.shape, by_level), None, None)
        firm = any(not hit.weak and hit.tier <= Tier.SETTING_CHANGED for hit in hits)
        if any_shape and self.shape is None and not firm:
            for name, detector in detectors.items():
                hits += self._hits(readings, last_resort(detector), name, detector)
        return _distinct(sorted(hits, key=lambda hit: hit.standing))

    def as_usual(
        self, readings: Sequence[Evidence], detectors: Mapping[str, Detector]
    ) -> list[Hit]:
        """The detectors that give the outputs with nothing changed."""
        return [
            hit
            for name, detector in detectors.items()
            for hit in self._hits(readings, [usual_trial(detector, self.shape)], name, detector)
        ]

    def _one_level(
        self, readings: Sequence[Evidence], name: str, detector: Detector
    ) -> Iterator[Hit]:
        """The detector as it is, if the outputs are the feature maps of one of its levels."""
        _, grid, shapes, _ = usual_trial(detector, self.shape)
        per_cell = detector.per_cell
        for evidence, shape in product([e for e in readings if e.grids], shapes.tolist()):
            grids = tuple(zip(*map(grid.cells, shape), strict=True))
            for level, k in zip(grids, per_cell, strict=True):
                if evidence.allows((level,), (k,)):
                    misfit = evidence.misfit(detector, k)
                    weak = misfit > 0 and self.shape is None
                    yield Hit(
                        name, Tier.ONE_LEVEL, grid, Shape(*shape), grids, per_cell, weak, misfit
                    )

    def _cells(self, grid: Grid, sides: Ints) -> Ints:
        """The cells along each of `sides`, (S, levels). Many detectors share one grid rule."""
        if self.shape is not None:
            return np.stack(grid.cells(sides), 1)
        key = (grid.strides, grid.rounding, grid.last_convs)
        if key not in self._tables or len(self._tables[key]) <= sides.max():
            self._tables[key] = np.stack(grid.cells(np.arange(max(SIDES.stop, sides.max() + 1))), 1)
        return self._tables[key].take(sides, 0)

    def _hits(
        self,
        readings: Sequence[Evidence],
        trials: Iterable[Trial],
        name: str | None,
        detector: Detector | None,
    ) -> Iterator[Hit]:
        for trial in (trial for trial in trials if len(trial.shapes)):
            rows, columns = (self._cells(trial.grid, sides) for sides in trial.shapes.T)
            for evidence in readings:
                for shape, grids, per_cell in self._matches(evidence, trial, rows, columns):
                    finest = per_cell[grids.index(max(grids))]
                    misfit = evidence.misfit(detector, finest) if detector else 1
                    weak = not evidence.by_level and self._by_chance(trial.tier, shape, detector)
                    if len(evidence.grids) == 1 and misfit and trial.tier != Tier.USUAL_SHAPE:
                        weak = self.shape is None  # Any map is the whole of some one-level grid.
                    yield Hit(name, trial.tier, trial.grid, shape, grids, per_cell, weak, misfit)

    def _matches(
        self, evidence: Evidence, trial: Trial, rows: Ints, columns: Ints
    ) -> Iterator[tuple[Shape, Grids, tuple[int, ...]]]:
        weights = np.ones_like(trial.per_cell) if evidence.grids else trial.per_cell
        upright = self.shape is None and any(down > across for down, across in evidence.grids)
        turn = -1 if upright else 1
        for s, p in zip(*np.nonzero((rows * columns) @ weights.T == evidence.total), strict=True):
            grids = tuple(zip(*(rows[s].tolist(), columns[s].tolist())[::turn], strict=True))
            per_cell = tuple(trial.per_cell[p].tolist())
            if all(map(all, grids)) and evidence.allows(grids, per_cell):
                yield Shape(*trial.shapes[s, ::turn].tolist()), grids, per_cell

    def _by_chance(self, tier: Tier, shape: Shape, detector: Detector | None) -> bool:
        """Whether so many counts match in this way that one match says little."""
        if self.shape is not None:
            return False
        if detector is None or tier > Tier.SETTING_CHANGED:
            return True
        short, long = sorted(detector.input.shape)
        near = short / 2 <= min(shape) and max(shape) <= 2 * min(long, *shape)
        return tier == Tier.MULTIPLES_OF_32 and not near


def _distinct(hits: Iterable[Hit]) -> list[Hit]:
    """The first of each detector's hits with equal grids. A changed one has to be news."""
    kept: dict[object, Hit] = {}
    best: dict[object, Hit] = {}
    for hit in hits:
        levels = tuple(sorted(zip(hit.grids, hit.per_cell, strict=True)))
        first = best.setdefault(levels, hit)
        changed = Tier.INPUT_CHANGED <= hit.tier <= Tier.PLAIN_PYRAMID
        if not changed or first.standing == hit.standing:
            kept.setdefault((hit.name, levels), hit)
    return list(kept.values())
