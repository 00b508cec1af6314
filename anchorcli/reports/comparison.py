"""Several plans of `coverage` side by side, ranked only where they match by the same rule."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

from anchorcli.analysis.counts import SIZE_NAMES, Counts
from anchorcli.analysis.coverage import Coverage
from anchorcli.base.text import counted, in_pixels, percent
from anchorcli.matching import REASONS, rule_of
from anchorcli.matching.words import passing
from anchorcli.reports.coverage_tables import group_figures
from anchorcli.reports.description import Parts, Styled, Table, share, table_width
from anchorcli.reports.narration import times
from anchorcli.reports.record import Run

Figures: TypeAlias = dict[str, list[object]]
"""For each heading, a cell of each plan."""


def side_by_side(runs: Sequence[Run], width: int, *, on_page: bool = False) -> Parts:
    """A column for each plan if they fit in `width` characters, and otherwise a row for each.

    A page wraps the columns' names, where a terminal numbers them. It also has room for all.
    """
    results, names = [run.result for run in runs], plan_names(runs)
    title = "" if names[0] == runs[0].label else runs[0].name
    boxes = counted(results[0].evaluated, "box")
    main, details = _main(results), _details(results)
    passed, *inputs = main.items()
    sizes = [(f"  of {size} px in the image", cells) for size, cells in _by_size(results).items()]
    figures = [passed, *sizes, *inputs, *details.items(), *_reasons(results).items()]
    rows = [[heading, *cells] for heading, cells in figures]
    numbers = [f"({k})" for k in range(1, len(runs) + 1)]
    named, numbered = (Table([boxes, *each], rows, title) for each in (names, numbers))
    if table_width((numbered if on_page else named).for_people()) <= width:
        yield named
    elif table_width(numbered.for_people()) <= width:
        yield numbered
        yield ", ".join(f"{number} {name}" for number, name in zip(numbers, names, strict=True))
    else:
        groups = {title: main, "The same share, by size in the image in px": _by_size(results, 0)}
        if on_page:
            groups["In detail"] = details
        for caption, group in groups.items():
            yield Table([boxes, *group], zip(names, *group.values(), strict=True), caption)
    for sentence in dict.fromkeys(sentence for each in results for sentence in each.advice):
        whom = (name for name, each in zip(names, results, strict=True) if sentence in each.advice)
        yield f"{', '.join(whom)}: {sentence}"


def plan_names(runs: Sequence[Run]) -> list[str]:
    """The plans' labels, without the detector if they share it."""
    alone = len({run.name for run in runs}) == 1
    return [run.setting if alone and run.setting else run.label for run in runs]


def rules(runs: Sequence[Run]) -> Iterator[str]:
    """What each detector asks of a box, and the release that is assumed for it."""
    by_rule = _by_rule(runs)
    for test, alike in by_rule.items():
        names = ", ".join(dict.fromkeys(runs[k].name for k in alike))
        yield f"{names if len(by_rule) > 1 else 'For each'}: the box {test}."
    releases = {run.name: run.result.release for run in runs}
    yield from (f"{name} is taken to be of {each}." for name, each in releases.items() if each)


def caveat(runs: Sequence[Run]) -> list[str]:
    """A sentence, if the plans' shares mean different things."""
    sentence = "These detectors match by different rules, so their shares cannot be ranked."
    return [sentence] if len(_by_rule(runs)) > 1 else []


def ranking(runs: Sequence[Run]) -> Iterator[str]:
    """The verdict on a comparison, and then what the leader under each rule costs."""
    results, names, by_rule = [run.result for run in runs], plan_names(runs), _by_rule(runs)
    if unlike := caveat(runs):
        yield from unlike
        sizes = [in_pixels(each.median_size) for each in results]
        largest = max(range(len(runs)), key=lambda k: results[k].median_size)
        where = f"largest with {names[largest]}" if len(set(sizes)) > 1 else "the same with each"
        yield f"Sizes in the input can be compared. The median box is {where}: {sizes[largest]}."
    for test, alike in by_rule.items():
        if len(alike) > 1:
            extent, *cost = _range({names[k]: results[k] for k in alike})
            subject = f"Where the box {test}, coverage" if unlike else "Coverage"
            sentences = [f"{subject} {extent}.", *cost]
            yield from [" ".join(sentences)] if unlike else sentences


def _range(plans: Mapping[str, Coverage]) -> Iterator[str]:
    """A phrase on the shares of plans with one rule, and a sentence on what the best costs."""
    best = max(plans, key=lambda name: (plans[name].share, -plans[name].pixels_per_image))
    worst = min(plans, key=lambda name: plans[name].share)
    cheapest = min(plans, key=lambda name: plans[name].pixels_per_image)
    least, most = percent(plans[worst].share), percent(plans[best].share)
    if plans[best].share == plans[worst].share:
        yield f"is {most} with each"
    else:
        yield f"ranges from {least} ({worst}) to {most} ({best})"
    if cost := times(plans[best].pixels_per_image / plans[cheapest].pixels_per_image, "pixels"):
        yield f"That takes {cost} of the cheapest ({cheapest})."


def _by_rule(runs: Sequence[Run]) -> dict[str, list[int]]:
    """The places in `runs` of the plans that share each test."""
    tests = [rule_of(run.result.detector).covered_means for run in runs]
    return {test: [k for k, own in enumerate(tests) if own == test] for test in tests}


def _main(results: Sequence[Coverage]) -> Figures:
    words = {passing(each.detector) for each in results}
    return {
        words.pop() if len(words) == 1 else "passing": [share(r.share, bar=True) for r in results],
        "median in input": [Styled(r.median_size, in_pixels(r.median_size)) for r in results],
        "under 8 px in input": [share(r.under_8_px) for r in results],
        "pixels per image": [round(r.pixels_per_image) for r in results],
        "anchors per image": [round(r.anchors_per_image) for r in results],
    }


def _by_size(results: Sequence[Coverage], decimals: int = 1) -> Figures:
    def cell(counts: Counts | None) -> Styled | None:
        return Styled(counts.share, percent(counts.share, decimals)) if counts else None

    sizes = [size for size in SIZE_NAMES if any(size in each.by_size for each in results)]
    return {size: [cell(result.by_size.get(size)) for result in results] for size in sizes}


def _details(results: Sequence[Coverage]) -> Figures:
    """The figures that some plan has."""
    groups = [group_figures(result, result) for result in results]
    differs = any(result.inference.covered != result.covered for result in results)
    figures: Figures = {
        "augmented": [r.augmented and share(r.augmented.share) for r in results],
        "at inference": [share(r.inference.share) for r in results if differs],
        **{
            key: [each.get(key) for each in groups]
            for key in ("forced", "unmatched", "best IoU", "positives per box")
        },
        "tiles per image": [r.tiles and round(r.tiles.per_image, 1) for r in results],
    }
    return {heading: cells for heading, cells in figures.items() if any(cells)}


def _reasons(results: Sequence[Coverage]) -> Figures:
    found = (reason for reason in REASONS if any(each.reasons.get(reason) for each in results))
    return {reason: [each.reasons.get(reason, 0) for each in results] for reason in found}
