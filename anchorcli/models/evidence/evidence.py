"""The verdict on each reading of a model's outputs, from what it does on a photo."""

from collections.abc import Sequence
from functools import partial
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from anchorcli.detector.resize import Normalization
from anchorcli.models.evidence.measuring import (
    Run,
    Sightings,
    edge_scales,
    sight,
    views_of,
)
from anchorcli.models.evidence.normalizations import Stated
from anchorcli.models.evidence.reading import ModelReading
from anchorcli.models.evidence.trials import (
    AGREES,
    Trial,
    best_objects,
    extent,
    find_trials,
    preferred_normalization,
    target_iou,
)
from anchorcli.models.files.photo import Photo

Evidence: TypeAlias = Literal["embedded", "confirmed", "dimensions", "refuted"]

_AGREES_WELL, _DISAGREES = 0.85, 0.62
"""A preset that had to be changed is held to the first, since there are many of those to try."""
_CLOSE, _ROUGH = 1.14, 1.2
"""Factors by which a measured scale may be off. Right detectors were mostly within 1.1."""
_LARGEST_SHIFT = 0.06
_OUTDONE = "another reading's box follows the object better"


class Verdict(NamedTuple):
    """What the photo says about a reading."""

    reading: ModelReading
    outcome: Literal["confirmed", "inconclusive", "refuted"]
    reason: str
    agreement: float = 0
    normalization: Normalization | None = None
    suspect: bool = False
    """Whether its sizes have measured wrong, which another object cannot make up for."""

    @property
    def is_open(self) -> bool:
        """Whether another trial could still confirm the reading."""
        return self.outcome == "inconclusive" and not self.suspect

    @property
    def merit(self) -> float:
        """How well the reading agrees with the photo, less the doubt that it started with."""
        return self.agreement - self.reading.doubt

    @property
    def evidence(self) -> Evidence:
        """The strongest thing that is known of the reading."""
        if self.outcome != "refuted" and self.reading.embedded:
            return "embedded"
        return "dimensions" if self.outcome == "inconclusive" else self.outcome


def examine(photo: Photo, readings: Sequence[ModelReading], stated: Stated) -> list[Verdict]:
    """A verdict for each reading. If any is confirmed, the first is the best of those."""
    nothing = "it finds no object in the image that it is sure of"
    verdicts = [Verdict(reading, "inconclusive", nothing) for reading in readings]
    count, span = extent(readings)
    for trial in find_trials(photo, readings, stated):
        run = partial(photo.outputs, trial.normalization)
        views = views_of(trial.target, photo.model, count, span=span)
        undecided = [k for k, verdict in enumerate(verdicts) if verdict.is_open]
        seen = {k: sight(readings[k], run, views, trial.target) for k in undecided}
        for k in undecided:
            verdicts[k] = _judge(readings[k], seen[k], count, trial)
        # A reading is not right just because a better one fails another test.
        bar = max(verdict.merit for verdict in verdicts) - 0.02
        for k in undecided:
            if verdicts[k].outcome == "confirmed" and verdicts[k].merit < bar:
                verdicts[k] = verdicts[k]._replace(outcome="inconclusive", reason=_OUTDONE)
        # Cuts take further runs, so they go to the best readings only, until one passes.
        for k in sorted(undecided, key=lambda k: _rank(verdicts[k])):
            if verdicts[k].outcome == "confirmed":
                verdicts[k] = _judge_cuts(verdicts[k], seen[k], run, photo, trial)
            if verdicts[k].outcome == "confirmed":
                best = verdicts.pop(k)
                others = [_beside(verdict, best, photo, trial) for verdict in verdicts]
                preferred = preferred_normalization(photo, best.reading, trial, stated)
                return [best._replace(normalization=preferred), *sorted(others, key=_rank)]
        if not any(verdict.is_open for verdict in verdicts):
            break
    return sorted(verdicts, key=_rank)


def _judge(reading: ModelReading, seen: Sightings, views: int, trial: Trial) -> Verdict:
    """The verdict from the views that hold the whole object."""
    verdict = partial(Verdict, reading, normalization=trial.normalization)
    plain, mirrored = (seen.count_views(seen.zoom[:, 0] * k > 0) for k in (1, -1))
    if plain + mirrored < max(views / 2, 6) or min(plain, mirrored) < 2:
        return verdict("inconclusive", "it loses the object when the image is moved or zoomed")
    ious = seen.ious
    verdict = partial(verdict, agreement=(agreement := float(np.median(ious))))
    if reading.lattice and agreement > _DISAGREES:
        gain, limit = seen.center_gain(), _CLOSE if reading.has_trained_sizes else _ROUGH
        if gain.low.max() > limit or gain.high.min() < 1 / _ROUGH or gain.estimate < 1 / limit:
            # Where neighboring anchors agree poorly, the bounds are too far apart to be trusted.
            sharp = (gain.high < _CLOSE * gain.low).all()
            sharp &= gain.low.max() > _ROUGH or gain.estimate < 1 / _ROUGH
            worst = gain.low.max() if gain.low.max() > limit else gain.high.min()
            return verdict("refuted" if sharp else "inconclusive", _wrong_size(worst, reading))
    if agreement < (_AGREES_WELL if reading.changes else AGREES):
        lost = agreement < _DISAGREES and trial.score >= 0.6 and not reading.is_certain
        reason = f"its box does not follow the object (IoU {agreement:.2f})"
        return verdict("refuted" if lost else "inconclusive", reason)
    if abs(seen.shift) > _LARGEST_SHIFT:
        return verdict("inconclusive", "its box shifts when the image is mirrored")
    for base in np.unique(seen.bases) if reading.has_trained_sizes else ():
        own = seen.bases == base
        if seen.count_views(own) >= 4 and np.quantile(ious[own], 0.75) < 0.65:
            return verdict("refuted", "some of its anchors give other boxes than the rest")
    return verdict("confirmed", f"its box follows the object (IoU {agreement:.2f})")


def _judge_cuts(verdict: Verdict, seen: Sightings, run: Run, photo: Photo, trial: Trial) -> Verdict:
    """`verdict`, unless the boxes of a cut object show that their size is wrong."""
    reading = verdict.reading
    coder = reading.detector and reading.detector.decoding
    if reading.is_certain or (coder and not coder.needs_sizes) or seen.has_one_size:
        return verdict
    # Trained sizes can be off by any amount, so one of the two measurements must show the scale.
    needed = reading.has_trained_sizes and not (
        reading.centers_show_sizes and seen.center_gain().estimate < _CLOSE
    )
    own = trial.target._replace(box=seen.consensus)
    target = trial.target if target_iou(own, trial.target) > 0.6 else own  # Those runs are shared.
    cuts = edge_scales(reading, run, photo.model, target, (1, 0.5) if needed else (1,))
    # A box that stays nearly whole says nothing: its model predicts the hidden part too.
    axes, scales, _ = cuts[cuts[:, 2] < 0.8 * seen.consensus[2 + cuts[:, 0].astype(int)]].T
    if len(scales) < 3 or len(set(axes)) < 2:
        reason = "it loses the object when the input's edge cuts it, so the sizes are untested"
        return verdict._replace(outcome="inconclusive", reason=reason) if needed else verdict
    if needed:
        worst = max((np.median(scales[axes == k]) for k in (0, 1)), key=lambda s: abs(np.log(s)))
        sure = abs(np.log(worst)) > np.log(_ROUGH)
    else:
        # A model that predicts some of the hidden part only ever makes a measurement larger.
        worst = np.median(scales) if np.median(scales) < 1 else max(scales.min(), 1)
        sure = worst < 1 / _ROUGH
        if scales.min() < 0.7:  # It ends far short on one side.
            worst = scales.min()
    if abs(np.log(worst)) <= np.log(_CLOSE):
        return verdict
    reason = f"its boxes measure {worst:.2f} times the object's size"
    return verdict._replace(
        outcome="refuted" if sure else "inconclusive", reason=reason, suspect=True
    )


def _wrong_size(gain: float, reading: ModelReading) -> str:
    if reading.has_trained_sizes and reading.centers_show_sizes:
        return f"its boxes measure {gain:.2f} times the object's size"
    return f"its box moves {gain:.2f} times as far as the object"


def _beside(verdict: Verdict, best: Verdict, photo: Photo, trial: Trial) -> Verdict:
    """`verdict`, once another reading has been confirmed: both cannot be right if they differ."""
    if verdict.outcome == "refuted":
        return verdict
    own, right = (
        next(best_objects(photo, v.reading, trial.normalization, trial.target.view), None)
        for v in (verdict, best)
    )
    if own and right and target_iou(own.target, right.target) > 0.97:
        return verdict
    reason = _OUTDONE if verdict.outcome == "confirmed" else verdict.reason
    return verdict._replace(outcome="refuted", reason=reason)


def _rank(verdict: Verdict) -> tuple[int, float]:
    order = ("confirmed", "inconclusive", "refuted").index(verdict.outcome)
    return order, -verdict.merit
