"""Testing readings of a model's outputs on a photo, and choosing the normalization."""

from collections.abc import Iterator, Sequence
from functools import partial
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
from anchorcli.diagnosis.model_files.readings import Reading
from anchorcli.models.photo import Photo, View

Evidence: TypeAlias = Literal["embedded", "confirmed", "dimensions", "refuted"]

_WORTH_TESTING = 0.3
"""The score from which a detection is tested. With a guessed normalization it must be higher."""
_WORTH_A_GUESS = 0.5
_MOST_TRIALS, _MOST_FULL_TRIALS = 8, 3
_AGREES, _DISAGREES = 0.78, 0.68
"""Median IoUs with the consensus. Right detectors were measured at 0.8 to 0.96."""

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
    def evidence(self) -> Evidence:
        """The strongest thing that is known of the reading."""
        if self.outcome != "refuted" and self.reading.embedded:
            return "embedded"
        return "dimensions" if self.outcome == "inconclusive" else self.outcome


def examine(photo: Photo, readings: Sequence[Reading], stated: Stated) -> list[Verdict]:
    """A verdict for each reading. If any is confirmed, the first is the best of those."""
    nothing = "it finds nothing in the image with enough confidence"
    verdicts = [Verdict(reading, "inconclusive", nothing) for reading in readings]
    count, span = _extent(readings)
    for trial in find_trials(photo, readings, stated):
        run = partial(photo.outputs, trial.normalization)
        views = views_of(trial.target, photo.model, count, span=span)
        undecided = [k for k, verdict in enumerate(verdicts) if verdict.outcome == "inconclusive"]
        seen = {k: sight(readings[k], run, views, trial.target) for k in undecided}
        for k in undecided:
            verdicts[k] = _judge(readings[k], seen[k], count, trial)
        # Cuts take further runs, so they go to the best readings only, until one passes.
        for k in sorted(undecided, key=lambda k: _rank(verdicts[k])):
            if verdicts[k].outcome == "confirmed":
                target = trial.target._replace(box=seen[k].consensus)
                verdicts[k] = _judge_cuts(verdicts[k], run, photo, target)
            if verdicts[k].outcome == "confirmed":
                best = verdicts.pop(k)
                others = [_beside(verdict, best, photo, trial) for verdict in verdicts]
                preferred = _preferred(photo, best.reading, trial, stated)
                return [best._replace(normalization=preferred), *sorted(others, key=_rank)]
        if all(verdict.outcome == "refuted" for verdict in verdicts):
            break
    return sorted(verdicts, key=_rank)


def find_trials(photo: Photo, readings: Sequence[Reading], stated: Stated) -> Iterator[Trial]:
    """A few different objects and normalizations to test with, the most promising first."""
    tried, passed = list[Trial](), 0
    for trial in _possible_trials(photo, readings, stated):
        if any(_is_same(trial, other) for other in tried):
            continue
        tried.append(trial)
        # A misread output gives objects that are not there, which a few views are enough to show.
        run = partial(photo.outputs, trial.normalization)
        views = views_of(trial.target, photo.model, 4, span=_extent(readings)[1])
        if len(np.unique(sight(trial.reading, run, views, trial.target).view)) > 2:
            passed += 1
            yield trial
        if passed == _MOST_FULL_TRIALS or len(tried) == _MOST_TRIALS:
            return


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
        for reading in readings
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
    verdict = partial(Verdict, reading, normalization=trial.normalization)
    if len(np.unique(seen.view)) < max(views / 2, 6):
        return verdict("inconclusive", "it loses the object when the image is moved or zoomed")
    ious = seen.ious
    agreement = float(np.median(ious))
    if reading.lattice and agreement > _DISAGREES:
        gains = seen.center_gain()
        if fault := _scale_fault(float(np.sqrt(gains.prod())), reading):
            return verdict(*fault, agreement)
    if agreement < _AGREES:
        outcome: Literal["refuted", "inconclusive"] = "inconclusive"
        if agreement < _DISAGREES and trial.score >= 0.6:
            outcome = "refuted"
        return verdict(
            outcome, f"its box does not follow the object (IoU {agreement:.2f})", agreement
        )
    for base in np.unique(seen.bases) if reading.has_trained_sizes else ():
        own = seen.bases == base
        if len(np.unique(seen.view[own])) >= 4 and np.quantile(ious[own], 0.75) < 0.65:
            return verdict(
                "refuted", "some of its anchors give other boxes than the rest", agreement
            )
    return verdict("confirmed", f"its box follows the object (IoU {agreement:.2f})", agreement)


def _judge_cuts(verdict: Verdict, run: Run, photo: Photo, target: Target) -> Verdict:
    reading = verdict.reading
    coder = reading.detector and reading.detector.decoding
    if coder and (reading.embedded or not coder.needs_sizes):
        return verdict
    needed = reading.has_trained_sizes and not reading.centers_show_sizes
    cuts = edge_scales(reading, run, photo.model, target, (1, 0.5) if needed else (1,))
    scales = cuts[cuts[:, 2] < 0.8, 1]
    if len(scales) < 3:
        reason = "it loses the object when the input's edge cuts it, so the sizes are untested"
        return verdict._replace(outcome="inconclusive", reason=reason) if needed else verdict
    if fault := _scale_fault(float(np.median(scales)), reading if needed else None):
        return verdict._replace(outcome=fault[0], reason=fault[1])
    return verdict


def _scale_fault(
    scale: float, reading: Reading | None
) -> tuple[Literal["refuted", "inconclusive"], str] | None:
    """What is wrong with boxes that are `scale` times too large, if anything."""
    # Trained sizes can be off by any amount. Other mistakes are gross, such as a wrong stride.
    error, tolerance = abs(np.log(scale)), 0.11 if reading and reading.has_trained_sizes else 0.22
    if error <= tolerance:
        return None
    outcome: Literal["refuted", "inconclusive"] = (
        "refuted" if error > 1.4 * tolerance else "inconclusive"
    )
    return outcome, f"its boxes measure {scale:.2f} times the object's size"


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
    return order, verdict.reading.doubt - verdict.agreement
