"""The search: stochastic gradient ascent from many starts, of which the best go on."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from anchorcli.analysis.fitting.form import Form, extended_detectors, log_sides
from anchorcli.analysis.fitting.objective import Objective
from anchorcli.analysis.fitting.sample import Sample
from anchorcli.base.arrays import Floats
from anchorcli.detector.model import Detector


class _Round(NamedTuple):
    points: int
    steps: int
    boxes: int
    """Drawn afresh for each step."""
    first_rate: float
    last_rate: float


# These numbers, and those of the objective and the sample, only work together, so they are measured
# together, by `benchmarks.fitting` and `benchmarks.accuracy`. A test pins the resulting anchors.
_ROUNDS = (
    _Round(16, 50, 128, 0.2, 0.05),
    _Round(4, 60, 256, 0.06, 0.02),
    _Round(1, 100, 1024, 0.03, 0.002),
)
_JUDGING_BOXES = 2048
_SNAPPED_NUMBERS, _COARSE = 6, 0.01
"""How many numbers get a last try, of those whose rounding moves a side by more than this share."""

_GAPS = (1.05, 1.15, 1.3, 1.5, 2)
"""Factors between neighboring sizes or ratios, tried in turn until the anchors are sound."""
_ENOUGH_POSITIVES = 100
"""A box may get this many, or twice what it gets now."""


class Solution(NamedTuple):
    """Rounded anchors, with the start whose form they have and their point in that form."""

    detector: Detector
    start: Detector
    point: Floats


def most_promising(objectives: Sequence[Objective], random: np.random.Generator) -> Objective:
    """The objective whose start does best after a short climb."""

    def reached(objective: Objective) -> float:
        form = Form(objective.start, _GAPS[0])
        # `search` falls back on the start, in which many sizes or ratios may round alike.
        if not is_distinct(form.rounded(form.tidied(form.current[None])[0][0])):
            return -np.inf
        points = _starts(form, objective, random)[:: _ROUNDS[0].points // 3]
        points = _ascend(form, objective, points, _ROUNDS[0], random)
        return float(_scores(form, objective, points).max())

    return max(objectives, key=reached) if len(objectives) > 1 else objectives[0]


def search(
    objective: Objective, random: np.random.Generator, near: Floats | None = None, rounds: int = 1
) -> Solution:
    """The best anchors found, at a cost that does not depend on the number of boxes.

    `near` is a point that suits a similar objective, and gets only the last so many `rounds`.
    """
    start = objective.start
    most = max(2 * objective.positives(start), _ENOUGH_POSITIVES)
    stages = _ROUNDS if near is None else _ROUNDS[-rounds:]
    for gap in _GAPS:
        form = Form(start, gap)
        if near is None:
            points = _starts(form, objective, random)
        else:
            points = np.linspace(near, form.current, stages[0].points)
        best = _climb(form, objective, points, stages, random)
        # Anchors that huddle on one shape all match the same boxes, and may even round alike.
        detector = form.rounded(best)
        if is_distinct(detector) and objective.positives(detector) <= most:
            break
        near, stages = best, _ROUNDS[-1:]
    # If `check` would object, go back toward the start until it does not. Wide gaps can shrink the
    # smallest of many anchors to nothing all along the way, so the narrowest are tried next.
    for each, share in product((form, Form(start, _GAPS[0])), (1, 0.9, 0.75, 0.5, 0)):
        point = each.tidied(each.current[None] + share * (best - each.current))[0][0]
        detector = each.rounded(point)
        if is_distinct(detector) and objective.bounds.pass_check(detector):
            break
    current = objective.current
    as_many = start.base_anchors == current.base_anchors and is_distinct(current)
    if as_many and objective.score_of(current) >= objective.score_of(detector):
        detector = current
    return Solution(detector, start, point)


def best_extension(current: Detector, sample: Sample) -> Detector | None:
    """The best way to add anchors to the current ones, if the recipe has any."""
    scores = {}
    for detector in extended_detectors(current):
        objective = Objective(current, detector, sample)
        if is_distinct(detector) and objective.bounds.pass_check(detector):
            scores[detector] = objective.score_of(detector, _JUDGING_BOXES)
    return max(scores, key=scores.__getitem__, default=None)


def is_distinct(detector: Detector) -> bool:
    """Whether every base anchor has an area and differs from the others of its level."""
    levels = detector.lattice(skip_empty=True).levels
    return all(len(set(level.wh)) == level.per_cell and np.min(level.wh) > 0 for level in levels)


def _climb(
    form: Form,
    objective: Objective,
    points: Floats,
    stages: Sequence[_Round],
    random: np.random.Generator,
) -> Floats:
    for stage in stages:
        if len(points) > stage.points:
            points = points[np.argsort(-_scores(form, objective, points))[: stage.points]]
        points = _ascend(form, objective, points, stage, random)
    rounds_sides = objective.start.recipe != objective.start.recipe.without_rounding()
    return _snapped(form, objective, points[0]) if rounds_sides else points[0]


def _scores(form: Form, objective: Objective, points: Floats) -> Floats:
    return objective.score(np.stack([form.log_sides(point) for point in points]), _JUDGING_BOXES)


def _snapped(form: Form, objective: Objective, point: Floats) -> Floats:
    """`point` after trying steps on the numbers whose anchors the framework rounds coarsely."""

    def value(candidate: Floats) -> float:
        detector = form.rounded(candidate)
        return objective.score_of(detector, _JUDGING_BOXES) if is_distinct(detector) else -np.inf

    best = value(point)
    if best == -np.inf:
        return point
    error = np.abs(log_sides(form.rounded(point).base_anchors) - form.log_sides(point)).ravel()
    felt = (np.abs(_slopes(form, point)) * error).max(1)
    coarse = [k for k in np.argsort(-felt)[:_SNAPPED_NUMBERS] if felt[k] > _COARSE]
    for step in (0.15, -0.15, 0.06, -0.06):
        for k in coarse:
            moved = form.tidied(point[None] + step * (np.arange(len(point)) == k))[0][0]
            if (score := value(moved)) > best:
                best, point = score, moved
    return point


def _starts(form: Form, objective: Objective, random: np.random.Generator) -> Floats:
    """(S, P): the current point, others about it, and some whose anchors sit on boxes."""
    count = _ROUNDS[0].points
    here = form.tidied(form.current[None])[0][0]
    sides = form.log_sides(here)
    moves = random.normal(0, 0.3, (count, len(here)))
    to_boxes = objective.drawn_boxes(sides, count * 3 // 4, random) - sides
    slopes = _slopes(form, here)
    moves[: len(to_boxes)] *= 0.5
    moves[: len(to_boxes)] += to_boxes.reshape(len(to_boxes), -1) @ np.linalg.pinv(slopes, 1e-3)
    moves[-1] = 0
    starts: Floats = here + moves
    return starts


def _slopes(form: Form, point: Floats) -> Floats:
    """(P, 2A): how each number moves each base anchor's log sides."""
    here = form.log_sides(point)
    nudge = 1e-6
    return np.stack(
        [(form.log_sides(point + step) - here).ravel() for step in np.eye(len(point)) * nudge]
    ) / np.float64(nudge)


def _ascend(
    form: Form, objective: Objective, points: Floats, stage: _Round, random: np.random.Generator
) -> Floats:
    """Adam on (S, P) points at once."""
    # Log sides are linear in a point, except under SSD's evenly spaced scales, where a line
    # drawn anew for each round is close enough.
    points = form.tidied(points)[0]
    slopes = _slopes(form, points[0])
    origins = np.stack([form.log_sides(point).ravel() - point @ slopes for point in points])
    mean, square = np.zeros((2, *points.shape))
    rows = np.arange(len(points))[:, None]
    for step, rate in enumerate(np.geomspace(stage.first_rate, stage.last_rate, stage.steps), 1):
        sides = (origins + points @ slopes).reshape(len(points), 2, -1)
        gradient = objective.gradient(sides, stage.boxes, random).reshape(len(points), -1)
        # A number that hardly any box cares about returns to its current value.
        gradient = gradient @ slopes.T + objective.pull * np.tanh(form.current - points)
        mean += (gradient - mean) * max(0.3, 1 / step)
        square += (gradient**2 - square) * max(0.05, 1 / step)
        points, order = form.tidied(points + rate * mean / (np.sqrt(square) + 1e-9))
        mean, square = mean[rows, order], square[rows, order]
    return points
