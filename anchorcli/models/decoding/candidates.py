"""The candidates for suppression: pairs of an anchor and a class, best first."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.errors import InputError, option
from anchorcli.detector.anchors import level_of
from anchorcli.detector.lattice import Lattice
from anchorcli.detector.output_rules import Nms
from anchorcli.models.decoding.columns import CHUNK
from anchorcli.models.decoding.frame import Frame

MAX_CANDIDATES = 1_000_000
# The first try takes this many anchors for each detection, and each further try this many times
# more. They change only the speed.
_FIRST_TRY, _GROWTH = 3, 4


class Candidates(NamedTuple):
    """Candidates by falling score, then by anchor, then by class. Each field is (M,)."""

    anchors: Ints
    classes: Ints
    scores: Floats

    def take(self, rows: Ints) -> "Candidates":
        """The candidates at these positions."""
        return Candidates(self.anchors[rows], self.classes[rows], self.scores[rows])


def best_first(frame: Frame, min_score: float, nms: Nms | None) -> Iterator[Candidates]:
    """Ever longer beginnings of the list of all candidates that reach `min_score`.

    Whether a box survives suppression depends only on better ones, so the first few usually
    settle every detection, and the caller stops there.
    """
    anchors = frame.likely(min_score)
    count = cap = len(anchors)
    if nms and nms.kind != "weighted" and nms.max_detections:
        count = _FIRST_TRY * nms.max_detections
    if nms and nms.max_candidates and nms.candidates_per != "class":
        cap = nms.max_candidates + 1  # One more shows what the limit leaves out.
    if len(anchors) > min(count, cap):
        best = frame.best_scores(anchors)
        per_level = nms and nms.candidates_per == "level"
        starts = [level.start for level in frame.lattice.levels] if per_level else [0]
        bounds = pairwise([*anchors.searchsorted(starts), len(anchors)])
        kept = np.concatenate([low + top_positions(best[low:high], cap) for low, high in bounds])
        kept = kept[best[kept] >= min_score]
        anchors, best = anchors[kept], best[kept]
        while count < len(anchors):
            # Whatever outscores the best class of the count-th anchor belongs to one before it.
            top = top_positions(best, count)
            last = top[::-1][best[top[::-1]].argmin()]
            yield _pairs(frame, anchors[top], best[last], anchors[last])
            count *= _GROWTH
    yield _pairs(frame, anchors, min_score)


def within_limit(found: Candidates, nms: Nms, lattice: Lattice) -> tuple[Candidates, float]:
    """The candidates that `max_candidates` lets into suppression, and the best score left out."""
    if not nms.max_candidates or len(found.scores) <= nms.max_candidates:
        return found, 0
    groups = found.classes if nms.candidates_per == "class" else np.zeros_like(found.classes)
    if nms.candidates_per == "level":
        groups = level_of(lattice, found.anchors)
    inside = rank_in_group(groups) < nms.max_candidates
    return found.take(np.flatnonzero(inside)), float(found.scores[~inside].max(initial=0))


def rank_in_group(groups: Ints) -> Ints:
    """For each of the (M,) numbers, how many before it are the same."""
    order, ranks = groups.argsort(kind="stable"), np.empty(len(groups), np.intp)
    ranks[order] = np.arange(len(groups)) - groups[order].searchsorted(groups[order])
    return ranks


def top_positions(scores: Floats, count: int) -> Ints:
    """The positions, in order, of the `count` highest scores. Of equal ones, the first win."""
    if len(scores) <= count:
        return np.arange(len(scores))
    lowest = np.partition(scores, -count)[-count]
    chosen = scores > lowest
    chosen[np.flatnonzero(scores == lowest)[: count - np.count_nonzero(chosen)]] = True
    return np.flatnonzero(chosen)


def _pairs(frame: Frame, anchors: Ints, minimum: float, last_tie: int | None = None) -> Candidates:
    """These anchors' candidates from `minimum` up. One past `last_tie` must score higher still."""
    if frame.best_class or frame.class_count == 1:
        classes, scores = frame.best_classes(anchors)
        order = (-scores).argsort(kind="stable")
        if len(order) and scores[order[-1]] < minimum:
            order = order[: np.count_nonzero(scores >= minimum)]
        _check_count(len(order))
        return Candidates(anchors[order], classes[order], scores[order])
    parts, step = [], CHUNK // frame.class_count + 1
    for start in range(0, len(anchors) or 1, step):
        chunk = anchors[start : start + step]
        scores = frame.scores(chunk)
        passing = scores >= minimum
        if last_tie is not None:
            passing &= (chunk <= last_tie)[:, None] | (scores > minimum)
        hits = passing.ravel().nonzero()[0]  # NumPy is far slower at this in two dimensions.
        rows, columns = np.divmod(hits, frame.class_count)
        parts.append((chunk[rows], columns, scores.take(hits)))
        _check_count(sum(len(part[0]) for part in parts))
    found = Candidates(*(map(np.concatenate, zip(*parts, strict=True)) if parts[1:] else parts[0]))
    return found.take((-found.scores).argsort(kind="stable"))


def _check_count(count: int) -> None:
    if count > MAX_CANDIDATES:
        cause = f"over {MAX_CANDIDATES:,} scores reach the minimum, which is the limit."
        raise InputError(cause, f"Raise {option('min_score')}.")
