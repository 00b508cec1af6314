"""What each remedy would do to coverage in training, what it would cost, and what to type."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import fields, replace
from functools import cache
from pathlib import PurePath

import numpy as np

from anchorcli.analysis.counts import Counts, size_groups
from anchorcli.analysis.coverage import Coverage
from anchorcli.analysis.fitting.advice import reason
from anchorcli.analysis.fitting.judge import Judge, Judgment
from anchorcli.analysis.limits import over_max_detections
from anchorcli.analysis.plans import own_size, plans_for, raised_caps
from anchorcli.analysis.remedies import ENOUGH, WORTHWHILE, Plan, Remedy, edited
from anchorcli.analysis.views import Study, View
from anchorcli.base.arguments import checked
from anchorcli.base.errors import InputError
from anchorcli.base.results import Progress, unreported
from anchorcli.base.shapes import Shape
from anchorcli.configs.frameworks import config_lines
from anchorcli.configs.paste import comment
from anchorcli.configs.sahi import slicing_lines
from anchorcli.datasets.dataset import Dataset
from anchorcli.detector.source import Source
from anchorcli.training.sampling import sample_images
from anchorcli.training.tiles import DEFAULT_OVERLAP, slice_images

_SAMPLE = 8_000
"""The boxes on which the variants of a remedy are compared. For four presets on VisDrone's 38,759
boxes, they chose what all of the boxes did."""
_MOST_OF_THE_GAIN = 2 / 3
"""Smaller tiles cost more, so the largest that give this share of the best gain are chosen."""
_NO_PLAN = Plan()


@checked
def what_if(
    before: Coverage, progress: Progress = unreported, *, original: Source | None = None
) -> tuple[Remedy, ...]:
    """The remedies for the reasons in `before`: those that help, and then the rest, best first.

    Their lines are written for the config `original`, as in `config_lines`.
    """
    whole = _Trials(before, before.dataset)
    sample = sample_images(before.dataset, _SAMPLE, seed=before.seed)
    trials = whole if sample is before.dataset else _Trials(before, sample)
    singles = plans_for(before, _NO_PLAN)
    chosen: list[Plan] = []
    for done, variants in enumerate(singles.values()):
        progress(done, len(singles))
        chosen += trials.choose(variants)
    found = list(_remedies(whole, chosen + raised_caps(before), original))
    best = max((remedy.share for remedy in found if remedy.helps), default=before.share)
    if best < ENOUGH:
        pairs = _remedies(whole, _best_pair(trials, chosen), original)
        found += [pair for pair in pairs if pair.share >= best + WORTHWHILE]
    return _ranked(before, found)


class _Trials:
    """Plans tried on one dataset. The boxes are grouped once for each way to slice the images."""

    def __init__(self, before: Coverage, dataset: Dataset) -> None:
        self.before, self._dataset, self._sizes = before, dataset, size_groups(dataset)
        self.overlap = before.tiles.overlap if before.tiles else DEFAULT_OVERLAP
        self._grouped, self.merit = cache(self._group), cache(self._merit)

    def study(self, plan: Plan) -> Study:
        """The detector and the dataset as `plan` changes them."""
        before = self.before
        grouped = self._grouped(plan.tile or (before.tiles and before.tiles.shape), plan.zoom)
        detector = edited(before.detector, plan.edits)
        return grouped._replace(detector=detector, shape=plan.shape or before.shape)

    def _merit(self, plan: Plan) -> float:
        """Counting IoU too keeps a loose test, such as YOLOv5's, from favoring an extreme."""
        if (after := self.view(plan)) is None:
            return -np.inf
        return after.share + (after.mean_best_iou if after.boxes.known else -after.under_8_px)

    def choose(self, variants: list[Plan]) -> list[Plan]:
        """The mildest variant of a remedy that is nearly the best, if any can be made."""
        merits = np.array([self.merit(plan) for plan in variants])
        if (best := merits.max()) == -np.inf:
            return []
        slack = WORTHWHILE
        if len({plan.tile for plan in variants}) > 1:
            slack = (1 - _MOST_OF_THE_GAIN) * abs(best - self.merit(_NO_PLAN))
        return [variants[np.argmax(merits >= best - slack)]]

    def _group(self, tile: Shape | None, zoom: int) -> Study:
        dataset = self._dataset
        if zoom > 1:
            dataset = replace(dataset, shapes=dataset.shapes * zoom, boxes=dataset.boxes * zoom)
        tiles = slice_images(dataset, tile, self.overlap) if tile else None
        return Study.of(self.before.detector, dataset, None, tiles, self._sizes)

    def view(self, plan: Plan) -> View | None:
        """None if the plan makes no valid detector, or passes a limit."""
        if self._dataset is self.before.dataset and not plan.changes_training:
            return self.before
        with suppress(InputError):
            return self.study(plan).training()[0]
        return None


def _best_pair(trials: _Trials, singles: list[Plan]) -> list[Plan]:
    """The most promising remedy that leaves the anchors in place, with the best one to add."""
    firsts = [plan for plan in singles if not plan.moves_from]
    if not firsts:
        return []
    seconds = plans_for(trials.before, max(firsts, key=trials.merit)).values()
    pairs = [pair for variants in seconds for pair in trials.choose(variants)]
    return sorted(pairs, key=trials.merit)[-1:]


def _remedies(trials: _Trials, plans: Iterable[Plan], original: Source | None) -> Iterator[Remedy]:
    before = trials.before
    for plan in plans:
        if (after := trials.view(plan)) is None:
            continue
        verdict = _verdict(trials, plan)
        objection = verdict and (verdict.recommendation == "keep" or verdict.worse)
        study, now = trials.study(plan), before.by_size
        over = over_max_detections(study.detector, study.images)
        gains = [after.share - before.share, plan.frees]
        if not before.boxes.known:
            gains.append(before.under_8_px - after.under_8_px)
        yield Remedy(
            **{each.name: getattr(after, each.name) for each in fields(Counts)},
            name=plan.name,
            change=plan.change,
            options=plan.options,
            lines=tuple(_lines(trials, plan, original)),
            helps=max(gains) >= WORTHWHILE and not objection,
            verdict=verdict.recommendation if verdict else None,
            reason=reason(verdict) if verdict else "",
            anchors=after.anchors_per_image,
            pixels=after.pixels_per_image,
            cost=after.anchors_per_image / max(before.anchors_per_image, 1),
            median_size=after.median_size,
            under_8_px=after.under_8_px,
            over_max_detections=over,
            by_class=after.by_class,
            by_size=after.by_size,
            loses=tuple(
                size
                for size, counts in after.by_size.items()
                if size in now and counts.share <= now[size].share - WORTHWHILE
            ),
        )


def _verdict(trials: _Trials, plan: Plan) -> Judgment | None:
    """What `fit` would say of the plan's anchors, once the rest of the plan is followed."""
    if plan.moves_from is None:
        return None
    unmoved, moved = trials.study(plan.moves_from), trials.study(plan).detector
    images, shape = unmoved.images, unmoved.shape
    with suppress(InputError):  # Training drops every box, or the rule has no sizes to judge.
        judge = Judge(unmoved.detector.with_shape(shape), images, None, shape, trials.before.seed)
        return judge.verdict(judge.effect(moved.with_shape(shape)))
    return None


def _lines(trials: _Trials, plan: Plan, original: Source | None) -> Iterator[str]:
    before, study, snippets = trials.before, trials.study(plan), []
    if plan.zoom > 1:
        yield from comment(f"Enlarge the images {plan.zoom} times, for training and for inference.")
    if plan.edits or plan.shape:
        changed = study.detector.with_shape(study.shape)
        snippets.append(config_lines(changed, original or before.detector, brief=True))
    if plan.tile:
        dataset, framework = before.dataset, study.detector.framework
        file = PurePath(dataset.sources[0]).name if dataset.sources else ""
        snippets.append(
            slicing_lines(plan.tile.height, trials.overlap, dataset.format, file, framework)
        )
    for place, lines in snippets:
        yield from comment(f"In {place}:") if place else []
        # A command's options are commented out, so that `fit --lines` prints a valid config.
        yield from (line.removeprefix("#   ") for line in lines)


def _ranked(before: Coverage, found: list[Remedy]) -> tuple[Remedy, ...]:
    """By the boxes covered and then by cost, but tiles have to earn a place over a larger input."""
    found = sorted(found, key=lambda remedy: (not remedy.helps, -remedy.covered, remedy.cost))
    by_name = {remedy.name: remedy for remedy in found if remedy.helps}
    tiles, larger = by_name.get("tiles"), by_name.get("larger input")
    if tiles and larger and found.index(tiles) < found.index(larger):
        # Past the images' own resolution, a box only grows, and shows no more detail.
        own = own_size(before)
        mostly_enlarged = tiles.median_size / own > own / larger.median_size
        if mostly_enlarged or tiles.share < larger.share + WORTHWHILE:
            found.remove(tiles)
            found.insert(found.index(larger) + 1, tiles)
    return tuple(found)
