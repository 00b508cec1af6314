"""The three views of a dataset: as training resizes it, as it augments it, and at inference."""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from anchorcli.analysis.counts import Counts, Groups, class_groups, count_all, count_groups
from anchorcli.base.arithmetic import Numbers
from anchorcli.base.arrays import Bools, Ints
from anchorcli.base.boxes import box_area
from anchorcli.base.results import Progress, unreported
from anchorcli.base.shapes import Shape
from anchorcli.datasets.dataset import Dataset
from anchorcli.detector.model import Detector
from anchorcli.matching import REASONS, DatasetMatch, Inputs, match_inputs
from anchorcli.matching.inputs import DROPS
from anchorcli.matching.match import match_dropping
from anchorcli.training.draws import MOST_DRAWN, Draws, Loader, draw_training
from anchorcli.training.tiles import Tiles

_TINY = 8
"""Input pixels. Every detector finds an object that is smaller than this hard to see."""
_PILOT_BOXES = 40_000
"""The appearances in a pilot sample, which is a fifth of a whole one."""
_PILOT_REPEATS = 4
"""The fewest draws of each image from which the pilot's standard error is estimated."""
_CLOSE_ENOUGH = 0.004
"""The standard error of the augmented share at which a pilot sample is kept. It is a fifth of
the 2 points by which that share may differ from a real loader's."""


@dataclass(frozen=True)
class LevelUse:
    """A level's positives, and the number of boxes that have one there."""

    level: int
    stride: int
    positives: int
    boxes: int


@dataclass(frozen=True)
class UnusedAnchor:
    """A base anchor that is never positive, with its pixels at the given or the default shape."""

    level: int
    base: int
    width: float
    height: float


@dataclass(frozen=True, eq=False)
class View(Counts):
    """A detector's matcher on one view of a dataset. Groups without boxes are left out.

    Where `boxes.known` is false there is no matcher to run: `positives` then counts the candidate
    cells, and `covered` the boxes that hold a cell's center.
    """

    by_class: dict[str, Counts]
    by_size: dict[str, Counts]
    by_reason: dict[str, Counts]
    by_level: tuple[LevelUse, ...]
    unused: tuple[UnusedAnchor, ...]
    inputs: Inputs
    """The boxes in the network's inputs."""
    boxes: DatasetMatch
    """The outcome of each of them."""
    anchors_per_image: float
    pixels_per_image: float
    """The mean anchors and input pixels of an image that has boxes, with all of its tiles."""
    median_size: float
    """The median square root of a box's area, in input pixels."""
    under_8_px: float
    """The share of the boxes whose size in the input is under 8 px."""


@dataclass(frozen=True, eq=False)
class Augmented(View):
    """The view of random training draws. It counts the appearances that reach the matcher."""

    draws: int
    skipped: dict[str, int]
    """The appearances that were cropped out or dropped, by reason."""
    passing: dict[str, float]
    """For each reason why the training view drops boxes: of the draws that show those boxes, the
    share in which a zoom or a crop gets them past the loader's filters."""

    @property
    def over_cap(self) -> float:
        """The share of the appearances that the loader's cap on an input's boxes leaves out."""
        return (over := self.skipped["over-max-boxes"]) / max(over + self.evaluated, 1)


class Study(NamedTuple):
    """A detector and a dataset, ready to be matched in any view."""

    detector: Detector
    dataset: Dataset
    shape: Shape | None
    tiles: Tiles | None
    sizes: Groups
    classes: Groups

    @classmethod
    def of(
        cls,
        detector: Detector,
        dataset: Dataset,
        shape: Shape | None,
        tiles: Tiles | None,
        sizes: Groups,
    ) -> "Study":
        """With `tiles`, the boxes and their groups are put in the order of the tiles."""
        if tiles:
            dataset, sizes = tiles.source, sizes.take(tiles.order)
        return cls(detector, dataset, shape, tiles, sizes, class_groups(dataset))

    @property
    def images(self) -> Dataset:
        """What the detector takes for images."""
        return self.tiles.dataset if self.tiles else self.dataset

    def training(self, progress: Progress = unreported) -> tuple[View, DatasetMatch]:
        """The training view, and what its inputs would give if no box were dropped."""
        inputs = Inputs.of_dataset(self.detector, self.images, self.shape, training=True)
        cropped = self.tiles.lost if self.tiles else False
        dropped = inputs.dropped(self.detector, cropped, self.images)
        whole, kept = match_dropping(self.detector, inputs, dropped, progress)
        return self._view(inputs, kept), whole

    def all_views(self, seed: int, progress: Progress) -> tuple[View, View, Augmented | None]:
        """Training, inference and augmented. Work that two of them share is done once."""
        detector, (training, whole) = self.detector, self.training(progress)
        inputs = Inputs.of_dataset(detector, self.images, self.shape)
        if same := inputs.same_as(training.inputs):
            inputs = training.inputs
        else:
            whole = match_inputs(detector, inputs, progress)
        inference = training if same and whole is training.boxes else self._view(inputs, whole)
        augmented = None
        if Loader.of(detector, self.shape).table.is_random:
            draws, found = self._matched_draws(seed, progress)
            view = self._view(draws.inputs, found, draws.objects)
            augmented = Augmented(
                **vars(view),
                draws=draws.count,
                skipped=draws.skipped,
                passing=_passing(training.boxes.reason_code, draws),
            )
        return training, inference, augmented

    def _matched_draws(self, seed: int, progress: Progress) -> tuple[Draws, DatasetMatch]:
        """A few crowded images are slow to match, so a pilot shows how many draws it takes."""
        detector, dataset = self.detector, self.images
        draw = partial(draw_training, detector, dataset, self.shape, seed=seed)
        boxes, images = len(dataset.boxes), int(np.count_nonzero(dataset.boxes_per_image))
        wanted = boxes * Loader.of(detector, self.shape).repeats(images)
        most: float = MOST_DRAWN
        if boxes * _PILOT_REPEATS <= _PILOT_BOXES < wanted / 2:
            pilot = draw(most_boxes=_PILOT_BOXES)
            found = match_inputs(detector, pilot.inputs, progress)
            error = _standard_error(found.covered, pilot, dataset.image[pilot.objects], images)
            if error <= _CLOSE_ENOUGH:
                return pilot, found
            most = min(most, _PILOT_BOXES * (error / _CLOSE_ENOUGH) ** 2)
        draws = draw(most_boxes=int(most))
        return draws, match_inputs(detector, draws.inputs, progress)

    def _view(self, inputs: Inputs, found: DatasetMatch, rows: Ints | None = None) -> View:
        """Count `found`, whose boxes are those of the dataset at `rows`, or all of them."""
        detector = self.detector
        levels = detector.lattice(self.shape, skip_empty=True).levels
        used = np.split(found.base_positives, np.cumsum(detector.per_cell)[:-1])
        by_reason = count_groups(found, Groups(("", *REASONS), found.reason_code + 1))
        by_reason.pop("", None)
        down, across = map(detector.grid.cells, inputs.shapes.T)
        anchors = sum(map(math.prod, zip(down, across, detector.per_cell, strict=True)))

        def per_image(cost: Numbers) -> float:
            if self.tiles and rows is None:
                return float(cost @ self.tiles.weights)
            return float(cost.sum() / max(len(cost), 1))

        areas = box_area(inputs.boxes)
        return View(
            **vars(count_all(found)),
            by_class=count_groups(found, self.classes if rows is None else self.classes.take(rows)),
            by_size=count_groups(found, self.sizes if rows is None else self.sizes.take(rows)),
            by_reason=by_reason,
            by_level=tuple(
                LevelUse(level.number, level.stride, int(positives.sum()), int(boxes))
                for level, positives, boxes in zip(levels, used, found.level_boxes, strict=True)
            ),
            unused=tuple(
                UnusedAnchor(level.number, base, *level.wh[base])
                for level, positives in zip(levels, used, strict=True)
                for base in np.flatnonzero(positives == 0).tolist()
                if found.known
            ),
            inputs=inputs,
            boxes=found,
            anchors_per_image=per_image(anchors),
            pixels_per_image=per_image(inputs.shapes.prod(1)),
            median_size=float(np.median(areas)) ** 0.5 if len(areas) else math.nan,
            under_8_px=np.count_nonzero(areas < _TINY**2) / max(len(areas), 1),
        )


def _passing(reason_code: Ints, draws: Draws) -> dict[str, float]:
    """`Augmented.passing`, from each box's `reason_code` in the training view."""
    kept, filtered = (
        np.bincount(reason_code[rows] + 1, minlength=len(REASONS) + 1)[1:].tolist()
        for rows in (draws.objects, draws.filtered)
    )
    counts = zip(REASONS, kept, filtered, strict=True)
    return {name: k / (k + f) for name, k, f in counts if name in DROPS and k + f}


def _standard_error(covered: Bools, draws: Draws, image: Ints, images: int) -> float:
    """That of the covered share, from how the draws of each `image`, (M,), differ."""
    if not len(covered):
        return math.inf
    excess, repeats = covered - covered.mean(), draws.count / images
    by_draw, by_image = np.bincount(draws.inputs.image, excess), np.bincount(image, excess)
    variance = (repeats * by_draw @ by_draw - by_image @ by_image) / (repeats - 1)
    return math.sqrt(max(variance, 0)) / len(covered)
