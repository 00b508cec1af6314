"""A whole fit: search on some images, judge on the others, then adjust to all of them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from anchorcli.analysis import remedies
from anchorcli.analysis.fitting.advice import advise, reason
from anchorcli.analysis.fitting.form import starting_detectors
from anchorcli.analysis.fitting.goal import goal_of
from anchorcli.analysis.fitting.harm import Effect, harmless_search
from anchorcli.analysis.fitting.judge import Judge, Judgment
from anchorcli.analysis.fitting.sample import Sample
from anchorcli.analysis.fitting.search import best_extension
from anchorcli.analysis.fitting.verdict import LEAST_GAIN, Comparison, Figures, Gain, Matched
from anchorcli.base.arguments import checked
from anchorcli.base.arrays import Ints
from anchorcli.base.errors import InputError, option
from anchorcli.base.results import Progress, unreported
from anchorcli.base.shapes import ShapeLike
from anchorcli.datasets.dataset import Dataset
from anchorcli.detector.model import Detector, known
from anchorcli.matching import Inputs

_ADDITION_LEAD = 0.1
"""How much more than a recommended move an addition has to gain, to be worth its cost. This is a
judgment: it takes a new head and a third more anchors, so it should bring twice `LEAST_GAIN`."""


class Addition(NamedTuple):
    """What `fit(..., add=True)` would give: the current anchors, and some more in each cell."""

    per_cell: tuple[int, ...]
    """On each level."""
    cost: float
    """The factor by which the number of anchors grows."""
    after: Figures
    gain: Gain


@dataclass(frozen=True, eq=False)
class Fit(Judgment):
    """Anchors fitted to the whole dataset, in rounded numbers, and the verdict on them."""

    refitted: Figures | None
    """`detector`, which has seen the held-out images. None if `after` is already its figures."""
    augmented: Comparison | None
    """Before and after in the training loader's random draws, if it makes any."""
    inference: Comparison
    by_size: dict[str, Comparison]
    """The current anchors and `detector`, on all the images that were fitted to."""
    by_class: dict[str, Comparison]
    """Likewise."""
    addition: Addition | None
    """Offered where adding anchors does much better than moving them."""
    notes: tuple[str, ...]
    current: Detector = field(repr=False)
    dataset: Dataset = field(repr=False)
    test: Dataset | None = field(repr=False)
    inputs: Inputs = field(repr=False)
    """The images that were fitted to, as the network sees them."""
    dropped: Ints = field(repr=False)
    """For each box of `inputs`, why the training loader drops it, or -1."""
    options: Mapping[str, object] = field(default_factory=dict, repr=False)
    """The other arguments that `fit` was given, for a report to state."""

    @property
    def reason(self) -> str:
        """Why the anchors get their recommendation, in one sentence."""
        return reason(self)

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
    fitter = _Fitter(Judge(detector, dataset, test, shape, seed))
    found = fitter.added() if add else fitter.moved(starts)
    if found is None:
        raise InputError(
            "no size or ratio can be added to these anchors without repeating one.",
            f"Use {option('per_cell')} to fit more anchors freely.",
        )
    progress(1, 2)
    addition = None
    if not add and per_cell is None and fitter.judge.before:
        found = fitter.best_with_remedies(found, fitter.judge.before)
        addition = fitter.offer(found.verdict)
    progress(2, 2)
    judge, (verdict, effect, tested) = fitter.judge, found
    boxes, refitted = judge.boxes, None
    if judge.held.any():
        refitted = effect.matched.subset(judge.held & (boxes.view == boxes.views["training"]))
    views = {
        view: Comparison.of(judge.was, tested, rows)
        for view in judge.judged.views
        if len(rows := judge.judged.in_view(view))
    }
    by_size, by_class = (
        {
            name: Comparison.of(judge.before, effect.matched, rows)
            for name, rows in boxes.groups("training", by)
        }
        for by in boxes.groupings
    )
    return Fit(
        **vars(verdict),
        refitted=refitted.figures() if refitted else None,
        augmented=views.get("augmented"),
        inference=views["inference"],
        by_size=by_size,
        by_class=by_class,
        addition=addition,
        notes=judge.notes,
        current=detector,
        dataset=dataset,
        test=test,
        inputs=boxes.inputs.subset(boxes.in_view("training")),
        dropped=boxes.dropped[boxes.in_view("training")],
        options={"shape": shape, "per_cell": per_cell, "add": add, "seed": seed or None},
    )


class _Candidate(NamedTuple):
    verdict: Judgment
    effect: Effect
    tested: Matched
    """The images that it is judged on, under anchors that never saw them."""


class _Fitter:
    """The ways to find other anchors. Each searches only the images that are not held out."""

    def __init__(self, judge: Judge) -> None:
        self.judge, self.current = judge, judge.current
        self.searched = judge.boxes.subset(~judge.held)

    def moved(self, starts: Sequence[Detector]) -> _Candidate:
        """The result of a search from `starts`, which is then adjusted to all the images."""
        judge, current, seen = self.judge, self.current, ~self.judge.held
        random = np.random.default_rng([judge.seed, 1])
        part = judge.before.subset(seen) if judge.before else None
        found, effect, weight = harmless_search(current, starts, self.searched, part, random)
        tested = judge.tested(found.detector)
        if judge.held.any():
            weights = judge.boxes.weight.copy()
            weights[seen] = weight
            _, effect, _ = harmless_search(
                current, [found.start], judge.boxes, judge.before, random, found.point, weights
            )
        return _Candidate(judge.verdict(effect, tested), effect, tested)

    def added(self) -> _Candidate | None:
        """The best addition to the current anchors, if any can be made."""
        random = np.random.default_rng([self.judge.seed, 2])
        sample = Sample(self.current, self.current, self.judge.goal, self.searched, random)
        if (detector := best_extension(self.current, sample)) is None:
            return None
        found = self._judged(detector, self.judge.tested(detector))
        # Nothing moves, so no box is put at risk.
        return found._replace(verdict=replace(found.verdict, needed_gain=LEAST_GAIN))

    def best_with_remedies(self, best: _Candidate, before: Matched) -> _Candidate:
        """`best`, unless the judge prefers the anchors of a remedy that `what_if` may offer."""
        if 1 - self.judge.covered < LEAST_GAIN and not self.judge.replaced:
            return best
        wanted = remedies.names_for(before.figures().reasons)
        for plan in (plan for plan in remedies.resizes(self.current) if plan.name in wanted):
            with suppress(InputError):
                detector = remedies.edited(self.current, plan.edits)
                tested = self.judge.tested(detector)
                if self._may_beat(self.judge.gain(tested), best.verdict):
                    other = self._judged(detector, tested)
                    # A near tie goes to the search, whose closer fit the gain does not show.
                    if _rank(other.verdict) > _rank(best.verdict, lead=remedies.WORTHWHILE):
                        best = other
        return best

    def offer(self, moved: Judgment) -> Addition | None:
        """An addition that would be recommended, and gains much more than a recommended move."""
        recommended = moved.recommendation == "change"
        to_beat = moved.overall_gain + _ADDITION_LEAD if recommended else LEAST_GAIN
        if moved.gain.low is None or 1 - self.judge.covered < to_beat:
            return None
        added = found.verdict if (found := self.added()) else None
        if not added or added.recommendation != "change" or added.overall_gain < to_beat:
            return None
        more, now = (each.lattice(skip_empty=True).total for each in (added.detector, self.current))
        return Addition(added.detector.per_cell, more / now, added.after, added.gain)

    def _may_beat(self, gain: Gain, best: Judgment) -> bool:
        """A test of the held-out `gain`, which spares most remedies the other images."""
        if best.recommendation != "change" and (self.judge.replaced or gain.mean >= LEAST_GAIN):
            return True
        return gain.high is None or gain.high > best.overall_gain

    def _judged(self, detector: Detector, tested: Matched) -> _Candidate:
        effect = self.judge.effect(detector)
        return _Candidate(self.judge.verdict(effect, tested), effect, tested)


def _rank(verdict: Judgment, lead: float = 0) -> tuple[bool, bool, float]:
    return verdict.recommendation == "change", not verdict.worse, verdict.overall_gain + lead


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
