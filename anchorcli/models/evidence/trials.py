"""Choosing the objects and normalizations with which readings are tested."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from anchorcli.base.boxes import aligned_iou, to_xyxy
from anchorcli.detector.resize import Normalization
from anchorcli.models.evidence.final_boxes import FinalBoxes
from anchorcli.models.evidence.measuring import (
    Target,
    boxes_in_image,
    sight,
    views_of,
)
from anchorcli.models.evidence.normalizations import Stated, normalizations, own_normalization
from anchorcli.models.evidence.reading import ANOTHER_OBJECT, ModelReading, likely
from anchorcli.models.files.photo import Photo, PhotoView

_WORTH_A_GUESS = 0.5
"""The score that an object needs with a guessed normalization, since wrong ones find weak ones."""
_MOST_LOOKS, _MOST_TRIALS = 8, 3
"""How many objects get a quick look, and how many a whole test. They bound a refusal's time."""
_QUICK_VIEWS = 4
"""Two plain and two mirrored ones."""
_OBJECTS_PER_VIEW = 2
"""The best object may be a poor one to measure, such as one that another hides."""
AGREES = 0.78
"""The median IoU with the consensus that passes. Right detectors were measured at 0.8 to 0.99."""
SAME_OBJECT = 0.5
"""The IoU from which two boxes are taken for one object, as in PASCAL VOC."""
_ABOUT_AS_WELL = 0.2
"""By how much a guessed normalization must outscore the usual one to replace it.

The best score picked the maker's range on only 32 of 53 photos, so a small lead means nothing.
"""
_VIEWS, _VIEWS_FOR_SIZES = (10, 4), (24, 6)
"""How many views to take, and how many times apart their sizes may be.

Trained sizes differ from level to level, so they take more views over a wider range.
"""


class Trial(NamedTuple):
    """An object that a reading finds with a normalization."""

    reading: ModelReading
    normalization: Normalization
    target: Target
    score: float


def find_trials(photo: Photo, readings: Sequence[ModelReading], stated: Stated) -> Iterator[Trial]:
    """A few different objects and normalizations to test with, the most promising first."""
    return islice(_steady_first(photo, readings, stated), _MOST_TRIALS)


def _steady_first(
    photo: Photo, readings: Sequence[ModelReading], stated: Stated
) -> Iterator[Trial]:
    tried, doubtful = list[Trial](), list[Trial]()
    for trial in _possible_trials(photo, readings, stated):
        if any(_is_same(trial, other) for other in tried):
            continue
        tried.append(trial)
        # A misread output gives objects that are not there, which a few views are enough to show.
        run = partial(photo.outputs, trial.normalization)
        views = views_of(trial.target, photo.model, _QUICK_VIEWS, span=extent(readings)[1])
        seen = (
            sight(reading, run, views, trial.target)
            for reading in {trial.reading, *likely(readings)}
        )
        agreements = [np.median(s.ious) for s in seen if s.count_views() > _QUICK_VIEWS / 2]
        if max(agreements, default=0) >= AGREES:
            yield trial
        elif agreements:
            doubtful.append(trial)
        if len(tried) == _MOST_LOOKS:
            break
    yield from doubtful


def extent(readings: Sequence[ModelReading]) -> tuple[int, float]:
    """How many views to take, and how many times apart their sizes may be."""
    return _VIEWS_FOR_SIZES if any(reading.has_trained_sizes for reading in readings) else _VIEWS


def _possible_trials(
    photo: Photo, readings: Sequence[ModelReading], stated: Stated
) -> Iterator[Trial]:
    """Each reading's objects with its own normalization, and then with the common ones."""

    def promise(trial: Trial) -> tuple[object, ...]:
        doubt = trial.reading.doubt
        return doubt.misfit, doubt.is_variant, -trial.score

    own = [
        trial
        for reading in likely(readings)
        if (normalization := own_normalization(photo.model, reading, stated))
        for trial in best_objects(
            photo, reading, normalization, PhotoView.of(reading.placement(photo))
        )
    ]
    yield from sorted(own, key=promise)
    if not photo.model.normalization:
        # One view serves all readings, since each new pair of view and normalization is a run.
        view = PhotoView.of(readings[0].placement(photo))
        guesses = [
            trial
            for normalization in normalizations(stated)
            for reading in readings
            for trial in best_objects(photo, reading, normalization, view)
        ]
        yield from sorted((t for t in guesses if t.score >= _WORTH_A_GUESS), key=promise)


def best_objects(
    photo: Photo, reading: ModelReading, normalization: Normalization, view: PhotoView
) -> Iterator[Trial]:
    """The best objects that a reading finds in one view."""
    found = reading.read(photo.outputs(normalization, view))
    boxes = boxes_in_image(found, view)
    left = (boxes[:, 2:] * view.zoom >= 1).all(1)
    for _ in range(_OBJECTS_PER_VIEW):
        if left.any():
            row = left.argmax()
            yield Trial(reading, normalization, Target(boxes[row], view), found.scores[row])
            left &= aligned_iou(found.boxes, found.boxes[row]) < ANOTHER_OBJECT


def _is_same(a: Trial, b: Trial) -> bool:
    return a.normalization == b.normalization and target_iou(a.target, b.target) > SAME_OBJECT


def target_iou(a: Target, b: Target) -> float:
    """The IoU of two objects' boxes."""
    return float(aligned_iou(to_xyxy(a.box, "cxcywh"), to_xyxy(b.box, "cxcywh")))


def preferred_normalization(
    photo: Photo, reading: ModelReading, trial: Trial, stated: Stated
) -> Normalization:
    """The reading's usual normalization if it finds the object about as well, or the trial's."""
    usual = own_normalization(photo.model, reading, stated)
    if usual is None and isinstance(reading.reader, FinalBoxes):
        usual = normalizations(stated)[0]  # That of the YOLOs, which most such models are.
    # The trial may come from another detector's resize, so both are scored with this one's.
    view = PhotoView.of(reading.placement(photo))
    rivals = best_objects(photo, reading, trial.normalization, view)
    enough = max((t.score for t in rivals), default=0) - _ABOUT_AS_WELL
    if usual and any(t.score >= enough for t in best_objects(photo, reading, usual, view)):
        return usual
    return trial.normalization
