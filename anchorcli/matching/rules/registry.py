"""Running a detector's own rule on a batch, or counting cell centers where it has none."""

from typing import NamedTuple

import numpy as np

from anchorcli.base.arrays import Ints
from anchorcli.detector.matching_rules import (
    AtssMatching,
    IouMatching,
    Matching,
    SideRatioMatching,
)
from anchorcli.detector.model import Detector
from anchorcli.detector.recipes.kinds import PointsRecipe
from anchorcli.matching.batch import Batch
from anchorcli.matching.outcomes import REASONS, Assignment, Outcomes
from anchorcli.matching.pairs import NO_PAIRS, Pairs
from anchorcli.matching.rulers import HAIR
from anchorcli.matching.rules.atss import assign_by_atss
from anchorcli.matching.rules.iou import assign_by_iou
from anchorcli.matching.rules.yolo import assign_by_best_base, assign_by_side_ratio
from anchorcli.matching.windows import Trials, Windows


class Result(NamedTuple):
    """A batch once it is matched."""

    outcomes: Outcomes
    usage: Ints
    """(M, K) each box's positives on each base anchor."""
    positives: Pairs
    ignored: Pairs


def matching_rule(detector: Detector) -> Matching | None:
    """The detector's matching, if it is known and has sizes to work on."""
    return None if isinstance(detector.recipe, PointsRecipe) else detector.matching


def run_rule(batch: Batch, *, listed: bool) -> Result:
    """Match a batch. Unless `listed`, the pairs may be left out and only counted."""
    rule, bases = matching_rule(batch.detector), batch.lattices.bases
    batch.reserve(len(batch) * bases)
    if rule is None:
        return _cell_centers(batch, listed)
    found, positives, reasons, ignored = _assign(batch, rule, listed)
    usage = np.bincount(positives.box * bases + positives.base, minlength=len(batch) * bases)
    counts = np.bincount(positives.box, minlength=len(batch))
    best_anchor = np.full(len(batch), -1)
    best_anchor[found.best.box] = found.best.key - batch.origin[found.best.box]
    outcomes = Outcomes(True, found.best_iou, best_anchor, counts, reasons)
    return Result(outcomes, usage.reshape(-1, bases), positives, ignored)


def _assign(batch: Batch, rule: Matching, with_ignored: bool) -> Assignment:
    match rule:
        case IouMatching():
            return assign_by_iou(batch, rule, with_ignored)
        case SideRatioMatching():
            return assign_by_side_ratio(batch, rule)
        case AtssMatching():
            return assign_by_atss(batch, rule)
        case _:
            return assign_by_best_base(batch)


def _cell_centers(batch: Batch, listed: bool) -> Result:
    """The cells whose center is strictly inside each box, each standing as its first anchor."""
    firsts, size = batch.lattices.level_starts, len(batch)
    trials = Trials(batch, np.repeat(np.arange(size), len(firsts)), np.tile(firsts, size))
    y, x = (side.ruler.between(side.low + HAIR, side.high - HAIR) for side in (trials.y, trials.x))
    windows = Windows(trials, *y, *x)
    usage = np.zeros((size, batch.lattices.bases), np.intp)
    usage[:, firsts] = windows.cells.reshape(size, -1)
    counts = usage.sum(1)
    reasons = np.where(counts > 0, -1, REASONS.index("between-cells")).astype(np.int8)
    outcomes = Outcomes(False, np.full(size, np.nan), np.full(size, -1), counts, reasons)
    return Result(outcomes, usage, windows.pairs() if listed else NO_PAIRS, NO_PAIRS)
