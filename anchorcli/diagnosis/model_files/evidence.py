"""Testing readings of a model's outputs on a photo, and choosing the normalization."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Literal, NamedTuple, TypeAlias

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike

from anchorcli.base.boxes import aligned_iou, to_xyxy
from anchorcli.base.errors import InputError, option
from anchorcli.detector.resize import Normalization
from anchorcli.diagnosis.model_files.measuring import (
    Run,
    Sightings,
    Target,
    boxes_in_image,
    edge_scales,
    sight,
    views_of,
)
from anchorcli.diagnosis.model_files.readings import Reading, likely
from anchorcli.models.photo import Photo, View

Evidence: TypeAlias = Literal["embedded", "confirmed", "dimensions", "refuted"]

_WORTH_TESTING = 0.3
"""The score from which a detection is tested. With a guessed normalization it must be higher."""
_WORTH_A_GUESS = 0.5
_MOST_LOOKS = 8
MOST_TRIALS = 3
_AGREES_WELL, _AGREES, _DISAGREES = 0.85, 0.78, 0.62
"""Median IoUs with the consensus. Right detectors were measured at 0.8 to 0.99.

A preset that had to be changed is held to the first, since there are many of those to try.
"""
_CLOSE, _ROUGH = 1.14, 1.2
"""Factors by which a measured scale may be off. Right detectors were mostly within 1.1."""
_LARGEST_SHIFT = 0.06

_RANGES = (
    (0, 255),
    (127.5, 127.5),
    (0, 1),
    ((123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),
    ((123, 117, 104), 1),
)
"""The common means and standard deviations, for red, green and blue."""


class Stated(NamedTuple):
    """What the user knows of the normalization."""

    mean: float | Sequence[float] | None = None
    std: float | Sequence[float] | None = None
    channels: Literal["rgb", "bgr"] | None = None

    def over(self, guess: Normalization) -> Normalization:
        """`guess`, changed to what was stated. Of mean and deviation, one alone replaces both."""
        channels = self.channels or guess.channels
        if self.mean is not None or self.std is not None:
            mean, std = 0 if self.mean is None else self.mean, 1 if self.std is None else self.std
            return _normalization(mean, std, channels, guess.pad)
        if channels == guess.channels:
            return guess
        return _normalization(np.flip(guess.mean), np.flip(guess.std), channels, guess.pad)


def _normalization(mean: ArrayLike, std: ArrayLike, channels: str, pad: int) -> Normalization:
    numbers = {"mean": np.squeeze(mean).tolist(), "std": np.squeeze(std).tolist()}
    try:
        return msgspec.convert({**numbers, "channels": channels, "pad": pad}, Normalization)
    except msgspec.ValidationError:
        raise InputError(
            f"{option('mean')} and {option('std')} each take one number, or one per channel.",
            "Give one or three numbers, and a deviation above 0.",
        ) from None


class Trial(NamedTuple):
    """An object that a reading finds with a normalization."""

    reading: Reading
    normalization: Normalization
    target: Target
    score: float


class Verdict(NamedTuple):
    """What the photo says about a reading."""

    reading: Reading
    outcome: Literal["confirmed", "inconclusive", "refuted"]
    reason: str
    agreement: float = 0
    normalization: Normalization | None = None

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


def examine(photo: Photo, readings: Sequence[Reading], stated: Stated) -> list[Verdict]:
    """A verdict for each reading. If any is confirmed, the first is the best of those."""
    nothing = "it finds no object in the image that it is sure of"
    verdicts = [Verdict(reading, "inconclusive", nothing) for reading in readings]
    count, span = _extent(readings)
    for trial in islice(find_trials(photo, readings, stated), MOST_TRIALS):
        run = partial(photo.outputs, trial.normalization)
        views = views_of(trial.target, photo.model, count, span=span)
        undecided = [k for k, verdict in enumerate(verdicts) if verdict.outcome == "inconclusive"]
        seen = {k: sight(readings[k], run, views, trial.target) for k in undecided}
        for k in undecided:
            verdicts[k] = _judge(readings[k], seen[k], count, trial)
        # A reading is not right just because a better one fails another test.
        bar = max(verdict.merit for verdict in verdicts) - 0.02
        for k in undecided:
            if verdicts[k].outcome == "confirmed" and verdicts[k].merit < bar:
                verdicts[k] = verdicts[k]._replace(outcome="inconclusive")
        # Cuts take further runs, so they go to the best readings only, until one passes.
        for k in sorted(undecided, key=lambda k: _rank(verdicts[k])):
            if verdicts[k].outcome == "confirmed":
                verdicts[k] = _judge_cuts(verdicts[k], seen[k], run, photo, trial)
            if verdicts[k].outcome == "confirmed":
                best = verdicts.pop(k)
                others = [_beside(verdict, best, photo, trial) for verdict in verdicts]
                preferred = _preferred(photo, best.reading, trial, stated)
                return [best._replace(normalization=preferred), *sorted(others, key=_rank)]
        if all(verdict.outcome == "refuted" for verdict in verdicts):
            break
    return sorted(verdicts, key=_rank)


def find_trials(photo: Photo, readings: Sequence[Reading], stated: Stated) -> Iterator[Trial]:
    """Different objects and normalizations to test with, the most promising first."""
    tried, doubtful = list[Trial](), list[Trial]()
    for trial in _possible_trials(photo, readings, stated):
        if any(_is_same(trial, other) for other in tried):
            continue
        tried.append(trial)
        # A misread output gives objects that are not there, which a few views are enough to show.
        run = partial(photo.outputs, trial.normalization)
        views = views_of(trial.target, photo.model, 4, span=_extent(readings)[1])
        seen = (
            sight(reading, run, views, trial.target)
            for reading in {trial.reading, *likely(readings)}
        )
        agreements = [np.median(s.ious) for s in seen if len(np.unique(s.view)) > 2]
        if max(agreements, default=0) >= _AGREES:
            yield trial
        elif agreements:
            doubtful.append(trial)
        if len(tried) == _MOST_LOOKS:
            break
    yield from doubtful


def _extent(readings: Sequence[Reading]) -> tuple[int, float]:
    """How many views to take, and how many times apart their sizes may be."""
    # Trained sizes differ from level to level, so they take more views over a wider range.
    return (24, 6) if any(reading.has_trained_sizes for reading in readings) else (10, 4)


def _possible_trials(photo: Photo, readings: Sequence[Reading], stated: Stated) -> Iterator[Trial]:
    """Each reading's objects with its own normalization, and then with the common ones."""

    def promise(trial: Trial) -> float:
        return 10 * trial.reading.doubt - trial.score

    own = [
        trial
        for reading in likely(readings)
        if (normalization := own_normalization(photo, reading, stated))
        for trial in _trials(photo, reading, normalization, View.of(reading.placement(photo)))
    ]
    yield from sorted(own, key=promise)
    if not photo.model.normalization:
        # One view serves all readings, since each new pair of view and normalization is a run.
        view = View.of(readings[0].placement(photo))
        guesses = [
            trial
            for normalization in normalizations(stated)
            for reading in readings
            for trial in _trials(photo, reading, normalization, view)
        ]
        yield from sorted((t for t in guesses if t.score >= _WORTH_A_GUESS), key=promise)


def own_normalization(photo: Photo, reading: Reading, stated: Stated) -> Normalization | None:
    """The user's normalization, or else the file's, or else the detector's."""
    own, of_file = reading.normalization, photo.model.normalization
    if of_file:
        own = replace(of_file, pad=(own or of_file).pad)
    if own is None and stated.mean is None and stated.std is None:
        return None
    return stated.over(own or Normalization(mean=0, std=1))


def normalizations(stated: Stated) -> list[Normalization]:
    """The common normalizations that agree with what the user stated."""
    common = [Normalization(mean, std, pad=114) for mean, std in _RANGES]
    orders = [Stated(channels="rgb"), Stated(channels="bgr")]
    return list(dict.fromkeys(stated.over(order.over(n)) for n in common for order in orders))


def _trials(
    photo: Photo, reading: Reading, normalization: Normalization, view: View
) -> Iterator[Trial]:
    """The two best objects."""
    found = reading.read(photo.outputs(normalization, view))
    boxes, left = boxes_in_image(found, view), found.scores >= _WORTH_TESTING
    left &= (boxes[:, 2:] * view.zoom >= 1).all(1)
    for _ in range(2):
        if left.any():
            row = left.argmax()
            yield Trial(reading, normalization, Target(boxes[row], view), found.scores[row])
            left &= aligned_iou(found.boxes, found.boxes[row]) < 0.3


def _is_same(a: Trial, b: Trial) -> bool:
    return a.normalization == b.normalization and _iou(a.target, b.target) > 0.5


def _iou(a: Target, b: Target) -> float:
    return float(aligned_iou(to_xyxy(a.box, "cxcywh"), to_xyxy(b.box, "cxcywh")))


def _preferred(photo: Photo, reading: Reading, trial: Trial, stated: Stated) -> Normalization:
    """The reading's own normalization if it finds the object about as well, or else the trial's."""
    own, view = own_normalization(photo, reading, stated), View.of(reading.placement(photo))
    if own and any(t.score >= trial.score - 0.2 for t in _trials(photo, reading, own, view)):
        return own
    return trial.normalization


def _judge(reading: Reading, seen: Sightings, views: int, trial: Trial) -> Verdict:
    """The verdict from the views that hold the whole object."""
    verdict = partial(Verdict, reading, normalization=trial.normalization)
    plain, mirrored = (len(np.unique(seen.view[seen.zoom[:, 0] * k > 0])) for k in (1, -1))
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
    if agreement < (_AGREES_WELL if reading.changes else _AGREES):
        lost = agreement < _DISAGREES and trial.score >= 0.6 and not reading.is_certain
        reason = f"its box does not follow the object (IoU {agreement:.2f})"
        return verdict("refuted" if lost else "inconclusive", reason)
    if abs(seen.shift) > _LARGEST_SHIFT:
        return verdict("inconclusive", "its box shifts when the image is mirrored")
    for base in np.unique(seen.bases) if reading.has_trained_sizes else ():
        own = seen.bases == base
        if len(np.unique(seen.view[own])) >= 4 and np.quantile(ious[own], 0.75) < 0.65:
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
    cuts = edge_scales(reading, run, photo.model, trial.target, (1, 0.5) if needed else (1,))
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
        worst = scales.min() if scales.min() < 0.7 else worst
    if abs(np.log(worst)) <= np.log(_CLOSE):
        return verdict
    reason = f"its boxes measure {worst:.2f} times the object's size"
    return verdict._replace(outcome="refuted" if sure else "inconclusive", reason=reason)


def _wrong_size(gain: float, reading: Reading) -> str:
    if reading.has_trained_sizes and reading.centers_show_sizes:
        return f"its boxes measure {gain:.2f} times the object's size"
    return f"its box moves {gain:.2f} times as far as the object"


def _beside(verdict: Verdict, best: Verdict, photo: Photo, trial: Trial) -> Verdict:
    """`verdict`, once another reading has been confirmed: both cannot be right if they differ."""
    if verdict.outcome == "refuted":
        return verdict
    own, right = (
        next(_trials(photo, v.reading, trial.normalization, trial.target.view), None)
        for v in (verdict, best)
    )
    if own and right and _iou(own.target, right.target) > 0.97:
        return verdict
    if verdict.outcome == "inconclusive":
        return verdict._replace(outcome="refuted")
    reason = f"{verdict.reason}, but another reading's follows it better"
    return verdict._replace(outcome="refuted", reason=reason)


def _rank(verdict: Verdict) -> tuple[int, float]:
    order = ("confirmed", "inconclusive", "refuted").index(verdict.outcome)
    return order, -verdict.merit
