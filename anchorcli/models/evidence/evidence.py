"""The verdict on each reading of a model's outputs, from what it does on a photo."""

from collections.abc import Sequence
from functools import partial
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from anchorcli.detector.resize import Normalization
from anchorcli.models.evidence.measuring import (
    Cuts,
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
    SAME_OBJECT,
    Trial,
    best_objects,
    extent,
    find_trials,
    preferred_normalization,
    target_iou,
)
from anchorcli.models.files.photo import Photo

Evidence: TypeAlias = Literal["embedded", "confirmed", "dimensions", "refuted"]
Outcome: TypeAlias = Literal["settled", "confirmed", "inconclusive", "refuted"]
"""A reading is `settled` if its file leaves nothing to test."""

_AGREES_WELL = 0.85
"""A preset that had to be changed is held to this IoU, since there are many of those to try."""
_DISAGREES, _CLEAR_OBJECT = 0.62, 0.6
"""An IoU that refutes a reading, and the score that the object needs for that to be believed."""
_FEWEST_EACH_WAY = 2
"""The object must be found in most of the views, and in this many plain and mirrored ones."""
_CLOSE, _ROUGH = 1.14, 1.2
"""Factors by which a measured scale may be off. Right detectors were mostly within 1.1."""
_LARGEST_SHIFT = 0.06
"""As a share of the box's width. Half a cell is more than this for a box of under eight cells."""
_ODD_IOU, _ODD_QUANTILE = 0.65, 0.75
"""An anchor is odd if even its better boxes overlap the others' by less than this."""
_SOME_VIEWS, _MANY_VIEWS = 4, 8
"""Odd anchors raise a doubt if they fire in some views, and refute a reading if in many."""
_A_FRAGMENT, _NEARLY_WHOLE = 0.5, 0.8
"""A cut leaves 0.65 of an object's side. A box that keeps far less or more says nothing.

It is on a fragment, such as a bicycle's wheel, or else its model predicts the hidden part too.
"""
_CUT_ZOOMS = (1, 0.5)
"""Where only cutting can show the scale, the object is also cut on the next finer level."""
_FEWEST_CUTS = 3
"""With fewer measurements, their median cannot outvote one that went wrong."""
_FAR_SHORT = 0.7
"""A cut box that ends this far short of one edge, and beyond the opposite one, is shifted."""
_SAME_BOX = 0.97
"""Two readings whose boxes have this IoU can both be right."""
_TIE = 0.02
"""Readings whose IoUs are this close are equally good, and the more common one comes first."""
_HANDICAP = 0.1
"""The IoU by which a reading must beat the others for each thing that the file has against it."""
_OUTDONE = "another reading's box follows the object better"


class Verdict(NamedTuple):
    """What the photo says about a reading."""

    reading: ModelReading
    outcome: Outcome
    reason: str
    agreement: float = 0
    normalization: Normalization | None = None
    suspect: bool = False
    """Whether its sizes have measured wrong, which another object cannot make up for."""

    @property
    def is_usable(self) -> bool:
        """Whether the reading and the normalization are known to give right boxes."""
        return self.outcome in ("settled", "confirmed")

    @property
    def is_open(self) -> bool:
        """Whether another trial could still confirm the reading."""
        return self.outcome == "inconclusive" and not self.suspect

    @property
    def merit(self) -> float:
        """How well the reading agrees with the photo, less a handicap if the file misfits it."""
        return self.agreement - _HANDICAP * sum(self.reading.doubt.misfit)

    @property
    def evidence(self) -> Evidence:
        """The strongest thing that is known of the reading."""
        if self.outcome == "refuted":
            return "refuted"
        if self.reading.embedded:
            return "embedded"
        return "confirmed" if self.outcome == "confirmed" else "dimensions"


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
            verdicts[k] = judge(readings[k], seen[k], count, trial)
        # A reading is not right just because a better one fails another test.
        bar = max(verdict.merit for verdict in verdicts) - _TIE
        for k in undecided:
            if verdicts[k].outcome == "confirmed" and verdicts[k].merit < bar:
                verdicts[k] = verdicts[k]._replace(outcome="inconclusive", reason=_OUTDONE)
        # Cuts take further runs, so they go to the best readings only, until one passes.
        for k in map(verdicts.index, best_first([verdicts[k] for k in undecided])):
            if verdicts[k].outcome == "confirmed":
                verdicts[k] = _with_cuts(verdicts[k], seen[k], run, photo, trial)
            if verdicts[k].outcome == "confirmed":
                best = verdicts.pop(k)
                others = [beside(verdict, best, photo, trial) for verdict in verdicts]
                preferred = preferred_normalization(photo, best.reading, trial, stated)
                return [best._replace(normalization=preferred), *best_first(others)]
        if not any(verdict.is_open for verdict in verdicts):
            break
    return best_first(verdicts)


def judge(reading: ModelReading, seen: Sightings, views: int, trial: Trial) -> Verdict:
    """The verdict from the `views` that hold the whole object."""
    verdict = partial(Verdict, reading, normalization=trial.normalization)
    plain, mirrored = (seen.count_views(seen.zoom[:, 0] * k > 0) for k in (1, -1))
    if plain + mirrored <= views / 2 or min(plain, mirrored) < _FEWEST_EACH_WAY:
        return verdict("inconclusive", "it loses the object when the image is moved or zoomed")
    agreement = float(np.median(seen.ious))
    verdict = partial(verdict, agreement=agreement)
    if reading.lattice and agreement > _DISAGREES and (fault := _wrong_movement(reading, seen)):
        return verdict(*fault)
    if agreement < (_AGREES_WELL if reading.changes else AGREES):
        is_firm = agreement < _DISAGREES and trial.score >= _CLEAR_OBJECT and not reading.is_certain
        return verdict(
            _failed(is_firm), f"its box does not follow the object (IoU {agreement:.2f})"
        )
    if abs(seen.shift) > _LARGEST_SHIFT:
        return verdict("inconclusive", "its box shifts when the image is mirrored")
    odd_views = _views_with_odd_anchors(seen) if reading.has_trained_sizes else 0
    if odd_views >= _SOME_VIEWS:
        reason = "some of its anchors give other boxes than the rest"
        return verdict(_failed(odd_views >= _MANY_VIEWS), reason)
    return verdict("confirmed", f"its box follows the object (IoU {agreement:.2f})")


def _failed(is_firm: bool) -> Outcome:
    return "refuted" if is_firm else "inconclusive"


def _wrong_movement(reading: ModelReading, seen: Sightings) -> tuple[Outcome, str] | None:
    """The outcome and its reason, if the box's center does not move as far as the object."""
    gain, limit = seen.center_gain(), _CLOSE if reading.has_trained_sizes else _ROUGH
    at_least, at_most = gain.low.max(), gain.high.min()
    is_too_far = at_least > limit
    is_too_near = at_most < 1 / _ROUGH or gain.estimate < 1 / limit
    if not (is_too_far or is_too_near):
        return None
    # Where neighboring anchors agree poorly, the bounds are too far apart to be trusted.
    is_sharp = bool((gain.high < _CLOSE * gain.low).all())
    is_far_off = at_least > _ROUGH or gain.estimate < 1 / _ROUGH
    reason = _wrong_size(at_least if is_too_far else at_most, reading)
    return _failed(is_sharp and is_far_off), reason


def _views_with_odd_anchors(seen: Sightings) -> int:
    """In how many views an anchor fires that keeps giving other boxes than the rest."""
    ious, odd = seen.ious, np.zeros(len(seen.bases), bool)
    for base in np.unique(seen.bases):
        own = seen.bases == base
        if (
            seen.count_views(own) >= _SOME_VIEWS
            and np.quantile(ious[own], _ODD_QUANTILE) < _ODD_IOU
        ):
            odd |= own
    return seen.count_views(odd)


def _with_cuts(verdict: Verdict, seen: Sightings, run: Run, photo: Photo, trial: Trial) -> Verdict:
    """`verdict`, unless the boxes of a cut object show that their size is wrong."""
    reading = verdict.reading
    coder = reading.detector and reading.detector.decoding
    if reading.is_certain or (coder and not coder.needs_sizes) or seen.has_one_size:
        return verdict
    # Trained sizes can be off by any amount, so one of the two measurements must show the scale.
    movement_shows_it = reading.centers_show_sizes and seen.center_gain().estimate < _CLOSE
    needed = reading.has_trained_sizes and not movement_shows_it
    own = trial.target._replace(box=seen.consensus)
    # Readings that find the trial's own object share its runs.
    target = trial.target if target_iou(own, trial.target) > SAME_OBJECT else own
    cuts = edge_scales(reading, run, photo.model, target, _CUT_ZOOMS if needed else (1,))
    shares = cuts.share * (target.box / own.box)[2 + cuts.axis]
    return judge_cuts(verdict, cuts._replace(share=shares), needed=needed)


def judge_cuts(verdict: Verdict, cuts: Cuts, *, needed: bool) -> Verdict:
    """`verdict` after the `cuts`, which are `needed` if nothing else shows the boxes' scale."""
    for scales in (cuts.scale[cuts.axis == axis] for axis in set(cuts.axis)):
        if scales.min() < _FAR_SHORT and scales.max() > 1 / _FAR_SHORT:
            reason = "its box is shifted where the input's edge cuts the object"
            return verdict._replace(outcome="inconclusive", reason=reason, suspect=True)
    cuts = cuts.where((cuts.share > _A_FRAGMENT) & (cuts.share < _NEARLY_WHOLE))
    if len(cuts.scale) < _FEWEST_CUTS or set(cuts.axis) != {0, 1}:
        reason = "it loses the object when the input's edge cuts it, so the sizes are untested"
        return verdict._replace(outcome="inconclusive", reason=reason) if needed else verdict
    axes = [cuts.scale[cuts.axis == axis] for axis in (0, 1)]
    if needed:
        worst = max((float(np.median(scales)) for scales in axes), key=_error)
        is_firm = _error(worst) > _ROUGH
    else:
        # A model that predicts some of the hidden part only ever makes a measurement larger.
        typical = float(np.median(cuts.scale))
        at_least = [scales.min() for scales in axes if len(scales) > 1]
        worst = max(min(typical, 1), max(1, *at_least), key=_error)
        is_firm = typical < 1 / _ROUGH
    if _error(worst) <= _CLOSE:
        return verdict
    reason = f"its boxes measure {worst:.2f} times the object's size"
    return verdict._replace(outcome=_failed(is_firm), reason=reason, suspect=True)


def _error(scale: float) -> float:
    """By what factor a scale is off, in either direction."""
    return max(scale, 1 / max(scale, 1e-6))


def _wrong_size(gain: float, reading: ModelReading) -> str:
    if reading.has_trained_sizes and reading.centers_show_sizes:
        return f"its boxes measure {gain:.2f} times the object's size"
    return f"its box moves {gain:.2f} times as far as the object"


def beside(verdict: Verdict, best: Verdict, photo: Photo, trial: Trial) -> Verdict:
    """`verdict`, once another reading has been confirmed: both cannot be right if they differ."""
    if verdict.outcome == "refuted":
        return verdict
    own, right = (
        next(best_objects(photo, v.reading, trial.normalization, trial.target.view), None)
        for v in (verdict, best)
    )
    if own and right and target_iou(own.target, right.target) > _SAME_BOX:
        return verdict
    reason = _OUTDONE if verdict.outcome == "confirmed" else verdict.reason
    return verdict._replace(outcome="refuted", reason=reason)


def best_first(verdicts: Sequence[Verdict]) -> list[Verdict]:
    """The verdicts by outcome, and then by merit. Where that ties, the least doubt decides."""

    def rank(verdict: Verdict) -> tuple[object, ...]:
        best = max(other.merit for other in verdicts if other.outcome == verdict.outcome)
        behind = max(best - verdict.merit, _TIE)
        outcome = ("confirmed", "inconclusive", "refuted").index(verdict.outcome)
        return outcome, behind, verdict.reading.doubt, -verdict.merit

    return sorted(verdicts, key=rank)
