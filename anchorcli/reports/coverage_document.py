"""Coverage as a report to share: the verdict, examples, what to try, and then the figures."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from anchorcli.analysis.counts import Counts
from anchorcli.analysis.coverage import Coverage, coverage
from anchorcli.analysis.what_if import Remedy, what_if
from anchorcli.base.files import PathLike
from anchorcli.base.text import counted, percent, short_number
from anchorcli.detector.file import to_toml
from anchorcli.matching import rule_of
from anchorcli.matching.words import cause, glossary
from anchorcli.reports import coverage_tables as tables
from anchorcli.reports.coverage_tables import Run
from anchorcli.reports.description import Table, share
from anchorcli.reports.document import (
    Charts,
    Document,
    Examples,
    Part,
    Section,
    dataset_name,
    origin,
    public_names,
    sample_of,
)
from anchorcli.reports.gallery import collect
from anchorcli.reports.reasons import ranked_reasons

if TYPE_CHECKING:
    from anchorcli.drawing.charts.chart import Chart

_WEAK_BOXES, _WEAK_GAP = 20, 0.2
"""The verdict names a class or size with this many boxes, if it is this far below the whole."""
_MOST_CLASSES = 15
_WORTHWHILE = 0.01


def coverage_document(runs: Sequence[Run], images: PathLike | None) -> Document:
    """The report on one run, or on several side by side."""
    names = public_names([run.name for run in runs])
    runs = [run._replace(name=name) for run, name in zip(runs, names, strict=True)]
    dataset = runs[0].result.dataset
    verdict, lead, sections = _single(runs[0], images) if len(runs) == 1 else _several(runs, images)
    notes = dict.fromkeys(f"{run.name}: {note}." for run in runs for note in run.notes)
    name = names[0] if len(set(names)) == 1 else counted(len(set(names)), "detector")
    return Document(
        f"Anchor coverage of {dataset_name(dataset)} with {name}",
        verdict,
        lead,
        glossary(runs[0].result.detector) if len(runs) == 1 else "",
        [*sections, Section("Notes", list(notes))],
        origin(dataset, map(_with_settings, runs)),
        {f"{run.name} as a detector file": to_toml(run.result.detector) for run in runs},
    )


def _with_settings(run: Run) -> str:
    shape, tiles = run.result.shape, run.result.tiles
    slicing = f" on tiles of {tiles.shape} that overlap by {tiles.overlap:g}" if tiles else ""
    return f"{run.name}{f' at {shape}' if shape else ''}{slicing}"


def _single(run: Run, images: PathLike | None) -> tuple[str, list[str], list[Section]]:
    result, recall = run.result, run.recall
    base, remedies = (result, run.remedies) if run.remedies is not None else _tried(result)
    weak_class = _weakest(result, result.by_class)
    verdict, lead = _verdict(result, weak_class), [*result.advice]
    weak = result.by_class[weak_class] if weak_class else result
    if weak.share < 1:
        reason = max(weak.reasons, key=weak.reasons.__getitem__)
        whom = f"For {weak_class}, the" if weak_class else "The"
        sizes = (
            f" {tables.how_small(result)}" if reason == "too-small" and result.boxes.known else ""
        )
        lead.insert(
            0, f"{whom} most common problem is that {cause(result.detector, reason)}.{sizes}"
        )
    if recall:
        lead.insert(0, " ".join(recall.advice))
    if recall and recall.conclusion == "not-anchors":
        verdict, lead = "The anchors are not why this model misses boxes.", [lead[0], verdict]
    else:
        lead += _best_remedies(base, remedies, weak_class)

    to_try: list[Part] = [*tables.remedy_table("", base, remedies, weak_class)] if remedies else []
    if base is not result and remedies:
        to_try.insert(0, f"These are scored on a sample of {counted(base.evaluated, 'box')}.")
    if result.boxes.known and result.share < 1:
        to_try.append("`anchorcli fit` fits new anchors, and says whether they are worth it.")
    rule = "As in COCO, a box is found by a detection of its class with an IoU of 0.5 or more."
    found: list[Part] = [tables.recall_table(recall), rule] if recall else []
    caption = (
        "Each dot is a box after resizing. Boxes far from every cross have no anchor of their size."
        if result.boxes.known
        else "Each dot is a box after resizing."
    )
    figures: list[Part] = [
        " ".join(_views(result)),
        Charts(partial(_draw, result), caption),
        *tables.breakdown(result),
    ]
    sections = [
        Section("What the trained model finds", found),
        Section("What goes wrong", [*_causes(result, images)]),
        Section("What to try", to_try),
        Section("By size", figures),
        Section("By class", [*_classes(result)]),
    ]
    return verdict, lead, sections


def _views(result: Coverage) -> Iterator[str]:
    yield "The figures are for each image as training resizes it."
    if result.augmented:
        yield f"With its random zooms and crops, the share is {percent(result.augmented.share)}."
    if result.inference.covered != result.covered:
        yield f"At inference it is {percent(result.inference.share)}."


def _weakest(whole: Counts, groups: Mapping[str, Counts]) -> str | None:
    """The group that the figure for the `whole` hides most."""
    shortfalls = {
        name: (whole.share - each.share) * each.evaluated
        for name, each in groups.items()
        if each.evaluated >= _WEAK_BOXES and each.share <= whole.share - _WEAK_GAP
    }
    return max(shortfalls, key=shortfalls.__getitem__, default=None)


def _verdict(result: Coverage, weak_class: str | None) -> str:
    if not result.boxes.known:
        return (
            f"{percent(result.share)} of the boxes have a candidate cell, and "
            f"{percent(result.under_8_px)} are under 8 px in the network's input."
        )
    if result.share == 1:
        return "Every box is covered by an anchor."
    verdict = f"{percent(result.share)} of the boxes are covered by an anchor"
    if weak_class:
        weak, whom = result.by_class[weak_class], f"the class {weak_class}"
    elif size := _weakest(result, result.by_size):
        weak, whom = result.by_size[size], f"those of {size} px".replace("of under", "under")
    else:
        return f"{verdict}."
    return f"{verdict}, but {f'only {percent(weak.share)}' if weak.covered else 'none'} of {whom}."


def _tried(result: Coverage) -> tuple[Coverage, Sequence[Remedy]]:
    """The remedies, and the coverage that they start from, which may be that of a sample."""
    sample, tiles = sample_of(result.dataset), result.tiles
    if sample is not result.dataset:
        tile, overlap = (tiles.shape, tiles.overlap) if tiles else (None, 0)
        result = coverage(result.detector, sample, result.shape, tile=tile, overlap=overlap)
    return result, what_if(result)


def _best_remedies(base: Coverage, remedies: Sequence[Remedy], weak: str | None) -> Iterator[str]:
    """Sentences on the remedy that helps most, and on the best one that needs no more pixels."""
    if weak not in base.by_class:
        weak = None

    def measure(each: Coverage | Remedy) -> float:
        if not base.boxes.known:
            return -each.under_8_px
        return each.by_class[weak].share if weak else each.share

    def effect(remedy: Remedy) -> str:
        shares = f"{percent(abs(measure(base)))} to {percent(abs(measure(remedy)))}"
        what = f"the coverage of {weak}" if weak else "coverage"
        what = f"raises {what}" if base.boxes.known else "lowers the share under 8 px"
        pixels, anchors = remedy.pixels / base.pixels_per_image, remedy.cost
        factor, unit = (pixels, "pixels") if pixels >= 1.05 else (anchors, "anchors")
        cost = f"{short_number(factor, 1)} times the {unit}" if factor >= 1.05 else "no extra cost"
        return f"{remedy.name} ({remedy.change}). That {what} from {shares}, at {cost}."

    helpful = [
        remedy
        for remedy in remedies
        if measure(remedy) >= measure(base) + _WORTHWHILE and remedy.share >= base.share
    ]
    if helpful:
        yield f"What helps most: {effect(best := max(helpful, key=measure))}"
        cheap = [r for r in helpful if r.pixels <= base.pixels_per_image < best.pixels]
        if cheap:
            yield f"With the same input: {effect(max(cheap, key=measure))}"


def _causes(result: Coverage, images: PathLike | None) -> Iterator[Part]:
    if ranked := ranked_reasons(result):
        total = result.evaluated - result.covered
        rows = [
            [why, cause(result.detector, why), n, share(n, total, bar=True)] for why, n in ranked
        ]
        yield Examples(partial(collect, result, images))
        yield Table(["reason", "meaning", "boxes", "share"], rows)
    else:
        yield "Nothing: every box is covered, so there is no gallery of cases."


def _classes(result: Coverage) -> Iterator[Part]:
    if len(result.by_class) < 2:
        return
    worst = tables.worst_classes(result)
    rows = [
        [name, counts.evaluated, *tables.group_figures(result, counts).values()]
        for name, counts in worst[:_MOST_CLASSES]
    ]
    if len(worst) > _MOST_CLASSES:
        yield f"Of {len(worst):,} classes, these have the most boxes that are not covered."
    yield Table(["class", "boxes", *tables.group_figures(result, result)], rows)


def _several(runs: Sequence[Run], images: PathLike | None) -> tuple[str, list[str], list[Section]]:
    first = next((run for run in runs if run.result.share < 1), runs[0])
    results = {run.label: run.result for run in runs}
    chart = Charts(partial(_draw, results), "")
    sections = [
        Section("Side by side", [chart, *tables.side_by_side(runs, whole_names=True)]),
        Section(
            f"What goes wrong with {first.label}",
            [*_causes(first.result, images)],
        ),
        *(
            Section(f"What to try with {run.label}", [*tables.remedy_table("", run.result, tried)])
            for run in runs
            if (tried := run.remedies)
        ),
    ]
    verdict, *lead = _ranking(runs)
    return verdict, lead, sections


def _ranking(runs: Sequence[Run]) -> Iterator[str]:
    """The verdict on a comparison, and what the leader costs."""
    if len({run.name for run in runs}) == 1 and all(run.setting for run in runs):
        runs = [run._replace(name=run.setting, setting="") for run in runs]
    best = max(runs, key=lambda run: (run.result.share, -run.result.pixels_per_image))
    worst = min(runs, key=lambda run: run.result.share)
    most, least = percent(best.result.share), percent(worst.result.share)
    if best.result.share == worst.result.share:
        yield f"Each of them covers {most} of the boxes."
    else:
        yield f"Coverage ranges from {least} ({worst.label}) to {most} ({best.label})."
    if len({rule_of(run.result.detector).covered_means for run in runs}) > 1:
        best = max(runs, key=lambda run: run.result.median_size)
        yield (
            "Each detector matches by its own rule, so a higher share need not be better. What "
            f"they have in common is the boxes' size in the input, which is largest with "
            f"{best.label}: {best.result.median_size:.0f} px at the median."
        )
    cheapest = min(runs, key=lambda run: run.result.pixels_per_image)
    if (factor := best.result.pixels_per_image / cheapest.result.pixels_per_image) >= 1.05:
        times = short_number(factor, 1)
        yield f"That takes {times} times the pixels of the cheapest ({cheapest.label})."


def _draw(results: Coverage | Mapping[str, Coverage]) -> Sequence["Chart"]:
    from anchorcli.drawing.charts.coverage import draw_apart, draw_coverage

    return draw_apart(results) if isinstance(results, Coverage) else [draw_coverage(results)]
