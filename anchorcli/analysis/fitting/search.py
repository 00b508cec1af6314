"""The search: stochastic gradient ascent from many starts, of which the best go on."""

from typing import NamedTuple

import numpy as np

from anchorcli.analysis.fitting.form import Form, log_sides
from anchorcli.analysis.fitting.objective import Objective
from anchorcli.base.arrays import Floats
from anchorcli.detector.model import Detector


class _Round(NamedTuple):
    points: int
    steps: int
    boxes: int
    """Drawn afresh for each step."""
    first_rate: float
    last_rate: float


_ROUNDS = (
    _Round(16, 50, 128, 0.2, 0.05),
    _Round(4, 60, 256, 0.06, 0.02),
    _Round(1, 100, 1024, 0.03, 0.002),
)
_JUDGING_BOXES = 2048
_SNAPPED_NUMBERS = 8

_GAPS = (1.05, 1.12, 1.2, 1.3, 1.5, 2)
"""Factors between neighboring sizes or ratios, tried in turn until the anchors are sound."""
_ENOUGH_POSITIVES = 100
"""A box may get this many, or twice what it gets now."""


class Found(NamedTuple):
    """Rounded anchors, with their value to the objective and the point that they came from."""

    detector: Detector
    score: float
    point: Floats


def search(objective: Objective, random: np.random.Generator, near: Floats | None = None) -> Found:
    """The best anchors found, at a cost that does not depend on the number of boxes.

    `near` is a point that suits similar boxes, and only needs the last round.
    """
    start = objective.start
    most = max(2 * objective.positives(start), _ENOUGH_POSITIVES)
    for gap in _GAPS:
        form = Form(start, gap)
        point = _climb(form, objective, random, near)
        if getattr(start.recipe, "snap", None):
            point = _snapped(form, objective, point)
        detector = form.rounded(point)
        # Anchors that huddle on one shape all match the same boxes, and may even round alike.
        if is_distinct(detector) and objective.positives(detector) <= most:
            return Found(detector, objective.score_of(detector), point)
        near = point
    detector = form.rounded(form.current)
    return Found(detector, objective.score_of(detector), form.current)


def is_distinct(detector: Detector) -> bool:
    """Whether every base anchor has an area and differs from the others of its level."""
    levels = detector.lattice(skip_empty=True).levels
    return all(len(set(level.wh)) == level.per_cell and np.min(level.wh) > 0 for level in levels)


def _climb(
    form: Form, objective: Objective, random: np.random.Generator, near: Floats | None
) -> Floats:
    points = _starts(form, objective, random) if near is None else near[None]
    for stage in _ROUNDS if near is None else _ROUNDS[-1:]:
        if len(points) > stage.points:
            sides = np.stack([form.log_sides(point) for point in points])
            points = points[np.argsort(-objective.score(sides, _JUDGING_BOXES))[: stage.points]]
        points = _ascend(form, objective, form.tidied(points)[0], stage, random)
    best: Floats = points[0]
    return best


def _snapped(form: Form, objective: Objective, point: Floats) -> Floats:
    """`point` after trying steps on the numbers whose anchors the framework rounds coarsely."""

    def value(candidate: Floats) -> float:
        detector = form.rounded(candidate)
        return objective.score_of(detector) if is_distinct(detector) else -np.inf

    best = value(point)
    if best == -np.inf:
        return point
    error = np.abs(log_sides(form.rounded(point).base_anchors) - form.log_sides(point)).ravel()
    felt = (np.abs(_slopes(form, point)) * error).max(1)
    coarse = [k for k in np.argsort(-felt)[:_SNAPPED_NUMBERS] if felt[k] > 0.01]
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
