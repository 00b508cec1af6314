"""A whole fit: search on some images, judge on the others, then adjust to all of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from anchorcli.analysis.fitting.advice import advise
from anchorcli.analysis.fitting.boxes import Boxes
from anchorcli.analysis.fitting.form import starting_detectors
from anchorcli.analysis.fitting.goal import goal_of
from anchorcli.analysis.fitting.harm import Effect, Harm, harmless_search
from anchorcli.analysis.fitting.sample import Sample
from anchorcli.analysis.fitting.search import best_extension
from anchorcli.analysis.fitting.verdict import (
    LEAST_GAIN,
    Comparison,
    Figures,
    Gain,
    Matched,
    Recommendation,
    box_gains,
    paired_gain,
)
from anchorcli.base.arguments import checked
from anchorcli.base.arrays import Bools, Ints
from anchorcli.base.errors import InputError, option
from anchorcli.base.results import Progress, Result, unreported
from anchorcli.base.shapes import ShapeLike
from anchorcli.base.text import counted
from anchorcli.datasets.dataset import Dataset
from anchorcli.detector.model import Detector, known
from anchorcli.matching import Inputs
from anchorcli.training.draws import generator

_MOST_BOXES, _ENOUGH_IMAGES = 16_000, 500
"""A dataset with twice as many of both is cut down to this many, which is plenty to fit to."""
_RISK = 0.25
"""The gain that moving anchors must bring, as a share of what they cover now. In our training
runs, a move cost well-served boxes some accuracy even where they kept their support."""
_ADDITION_LEAD = 0.1
"""How much more than a recommended move an addition has to gain, to be worth its cost."""


class Addition(NamedTuple):
    """What `fit(..., add=True)` would give: the current anchors, and some more in each cell."""

    per_cell: tuple[int, ...]
    """On each level."""
    cost: float
    """The factor by which the number of anchors grows."""
    after: Figures
    gain: Gain


@dataclass(frozen=True, eq=False)
class Fit(Result):
    """Fitted anchors, and how they compare with the current ones.

    Figures are on the held-out images and in `coverage`'s training view, unless they say otherwise.
    """

    detector: Detector
    """The detector with anchors fitted to the whole dataset, in rounded numbers."""
    before: Figures | None
    """The current anchors, or None if the detector only says how many it has."""
    after: Figures
    """Rounded anchors that were fitted without the held-out images."""
    refitted: Figures | None
    """`detector`, which has seen those images. None if `after` is already its figures."""
    augmented: Comparison | None
    """Before and after in the training loader's random draws, if it makes any."""
    inference: Comparison
    gain: Gain
    """Coverage gained less the cost of lost positives, with each class weighted equally."""
    overall_gain: float
    """The same for `detector`, on all the images that were fitted to."""
    needed_gain: float
    """The `overall_gain` from which a change is recommended."""
    coverage_gain: Gain
    """The rise in the share of boxes that are covered."""
    by_size: dict[str, Comparison]
    """The current anchors and `detector`, on all the images that were fitted to."""
    by_class: dict[str, Comparison]
    """Likewise."""
    harms: tuple[Harm, ...]
    """The groups of those images' boxes that `detector` would serve much worse."""
    addition: Addition | None
    """Offered where adding anchors does much better than moving them."""
    held_out_images: int
    """Those with a box. With none, the figures are on the images that were fitted to."""
    notes: tuple[str, ...]
    current: Detector = field(repr=False)
    dataset: Dataset = field(repr=False)
    test: Dataset | None = field(repr=False)
    inputs: Inputs = field(repr=False)
    """The images that were fitted to, as the network sees them."""
    options: Mapping[str, object] = field(default_factory=dict, repr=False)
    """The other arguments that `fit` was given, for a report to state."""

    @property
    def worse(self) -> bool:
        """Whether the fitted anchors harm a group of boxes, or clearly lose overall."""
        mean, _, high = self.gain
        return bool(self.harms) or (high is not None and high < 0 and mean < -LEAST_GAIN / 5)

    @property
    def recommendation(self) -> Recommendation:
        """`change` if the gain is firm and large enough, and no group of boxes is harmed."""
        by_gain = self.gain.recommendation
        enough = self.overall_gain >= self.needed_gain and not self.worse
        return "keep" if by_gain == "change" and not enough else by_gain

    def summary(self) -> str:
        return f"{self.recommendation}, {self.after.summary()}"

    @property
    def advice(self) -> list[str]:
        """The recommendation, its grounds and its caveats, as sentences."""
        return advise(self)


@checked
def fit(
    detector: Detector,
    dataset: Dataset,
    *,
    test: Dataset | None = None,
    shape: ShapeLike | None = None,
    per_cell: int | None = None,
    add: bool = False,
    seed: int = 0,
    progress: Progress = unreported,
) -> Fit:
    """Better base anchors for `detector` on `dataset`, in the same form, and whether to use them.

    They are judged on `test`, or on a fifth of the images. `shape` sets the input size, and
    becomes the fitted detector's default. `per_cell` changes the number of anchors per cell.
    `add` keeps the current anchors, and adds a size or two ratios to them.
    """
    detector, shape = detector.with_shape(shape), detector.stated_shape(shape)
    starts = check_fit(detector, shape, per_cell, add)
    progress(0, 2)
    study = _Study(detector, dataset, test, shape, seed)
    if add:
        result = study.added()
        if result is None:
            raise InputError(
                "no size or ratio can be added to these anchors without repeating one.",
                f"Use {option('per_cell')} to fit more anchors freely.",
            )
    else:
        result = study.moved(starts)
        progress(1, 2)
        if per_cell is None and result.before and result.gain.low is not None:
            result = replace(result, addition=_offer(result, study))
    progress(2, 2)
    options = {"shape": shape, "per_cell": per_cell, "add": add, "seed": seed or None}
    return replace(result, options=options)


class _Study:
    """A dataset divided into images to search on and images to judge on."""

    def __init__(
        self,
        current: Detector,
        dataset: Dataset,
        test: Dataset | None,
        shape: ShapeLike | None,
        seed: int,
    ) -> None:
        self.current, self.goal, self.seed, random = (
            current,
            goal_of(current),
            seed,
            generator(seed),
        )
        self.dataset, self.test = dataset, test
        dataset, self.notes = _to_fit(dataset, test, random)
        self.boxes = boxes = Boxes.of(current, dataset, shape, seed)
        self.before = before = (
            None if current.only_counts else Matched.of(current, self.goal, boxes)
        )
        self.held = held = np.zeros(len(boxes.row), bool) if test else _held_out(boxes, random)
        self.searched = boxes.subset(~held)
        if test:
            self.judged = Boxes.of(current, test, shape, seed)
            self.was = Matched.of(current, self.goal, self.judged) if before else None
        else:
            rows = held if held.any() else ~held
            self.judged, self.was = boxes.subset(rows), before.subset(rows) if before else None
        self.held_out_images = len(np.unique(self.judged.image)) if test or held.any() else 0

    def moved(self, starts: Sequence[Detector]) -> Fit:
        """The fit of a search from `starts`."""
        current, before, seen = self.current, self.before, ~self.held
        random = np.random.default_rng([self.seed, 1])
        part = before.subset(seen) if before else None
        found, effect, weight = harmless_search(current, starts, self.searched, part, random)
        unbiased = found.detector
        if self.held.any():
            weights = self.boxes.weight.copy()
            weights[seen] = weight
            found, effect, _ = harmless_search(
                current, [found.start], self.boxes, before, random, found.point, weights
            )
        risked = 0.0
        if before and self.goal.by_iou_threshold:
            risked = float(np.average(before.covered, weights=self.boxes.weight))
        return self._result(unbiased, found.detector, effect, max(_RISK * risked, LEAST_GAIN))

    def added(self) -> Fit | None:
        """The fit that adds to the current anchors, if any can be added."""
        random = np.random.default_rng([self.seed, 2])
        sample = Sample(self.current, self.current, self.goal, self.searched, random)
        if (detector := best_extension(self.current, sample)) is None:
            return None
        return self._result(
            detector, detector, Effect.of(detector, self.boxes, self.before), LEAST_GAIN
        )

    def _result(self, unbiased: Detector, final: Detector, effect: Effect, needed: float) -> Fit:
        """`unbiased` has not seen the held-out images. `effect` is that of `final` on all."""
        judged, was, random = self.judged, self.was, np.random.default_rng([self.seed, 3])
        now, shown = Matched.of(unbiased, self.goal, judged), judged.in_view("training")
        rise = (now.covered * 1.0 - (was.covered if was else 0))[shown]
        refitted = None
        if self.held.any():
            refitted = effect.matched.subset(self.held).subset(shown).figures()
        views = {
            view: Comparison.of(was, now, rows)
            for view in judged.views
            if len(rows := judged.in_view(view))
        }
        by_size, by_class = (
            {
                name: Comparison.of(self.before, effect.matched, rows)
                for name, rows in self.boxes.groups("training", by)
            }
            for by in self.boxes.groupings
        )
        return Fit(
            final,
            *views["training"],
            refitted=refitted,
            augmented=views.get("augmented"),
            inference=views["inference"],
            gain=paired_gain(box_gains(was, now), judged.weight, judged.image, random),
            overall_gain=effect.gain,
            needed_gain=needed,
            coverage_gain=paired_gain(rise, np.ones(len(rise)), judged.image[shown], random),
            by_size=by_size,
            by_class=by_class,
            harms=tuple(effect.harms),
            addition=None,
            held_out_images=self.held_out_images,
            notes=self.notes,
            current=self.current,
            dataset=self.dataset,
            test=self.test,
            inputs=self.boxes.inputs.subset(self.boxes.in_view("training")),
        )


def _offer(moved: Fit, study: _Study) -> Addition | None:
    """An addition that would be recommended, and that gains much more than a recommended move."""
    to_beat = (
        moved.overall_gain + _ADDITION_LEAD if moved.recommendation == "change" else LEAST_GAIN
    )
    if not study.before or np.average(~study.before.covered, weights=study.boxes.weight) < to_beat:
        return None
    added = study.added()
    if not added or added.recommendation != "change" or added.overall_gain < to_beat:
        return None
    more, now = (each.lattice(skip_empty=True).total for each in (added.detector, moved.current))
    return Addition(added.detector.per_cell, more / now, added.after, added.gain)


def check_fit(
    detector: Detector, shape: ShapeLike | None, per_cell: int | None, add: bool
) -> list[Detector]:
    """The detectors to start from. It needs no dataset, so a hopeless fit can be refused early."""
    goal_of(detector)
    known(detector.resize, "resize")
    if add and per_cell is not None:
        raise InputError(
            f"{option('add')} and {option('per_cell')} both set the number of anchors.",
            "Pass one of them.",
        )
    if add and detector.only_counts:
        raise InputError(
            "the config gives only the number of anchors, so there are none to add to.",
            f"Leave out {option('add')}.",
        )
    detector.lattice(shape, skip_empty=shape is None)
    return starting_detectors(detector, per_cell)


def _to_fit(
    dataset: Dataset, test: Dataset | None, random: np.random.Generator
) -> tuple[Dataset, tuple[str, ...]]:
    """The images to fit to, with a note on any that are left out."""
    for name, each in (("dataset", dataset), ("test dataset", test)):
        if each and not len(each.boxes):
            raise InputError(f"the {name} has no boxes.", "`anchorcli stats` shows what was read.")
    images, notes = np.unique(dataset.image), []
    if test:
        marks = set(test.marks())
        unseen = images[[mark not in marks for mark in dataset.marks()]]
        if not len(unseen):
            notes.append("Every image is a test image too, so the figures flatter the fit.")
        elif len(unseen) < len(images):
            shared, images = counted(len(images) - len(unseen), "image"), unseen
            notes.append(f"The fit left out {shared} that the test dataset also has.")
    boxes = np.bincount(dataset.image)[images].sum()
    enough = max(len(images) * _MOST_BOXES // boxes, _ENOUGH_IMAGES)
    if 2 * enough < len(images):
        notes.append(f"The fit used {enough:,} of the {len(images):,} images, chosen at random.")
        images = random.choice(images, enough, replace=False)
    if notes:
        dataset = dataset.subset(np.isin(np.arange(len(dataset.names)), images))
    return dataset, tuple(notes)


def _held_out(boxes: Boxes, random: np.random.Generator) -> Bools:
    """(M,) whether each appearance is of a random fifth of the images, with all of their draws."""
    images: Ints = np.unique(boxes.image[boxes.in_view("training")])
    return np.isin(boxes.image, random.permutation(images)[: len(images) // 5])
