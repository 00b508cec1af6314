"""Coverage for people: one screen that ends with what to do next."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from anchorcli.analysis.coverage import Counts, Coverage
from anchorcli.base.boxes import box_area
from anchorcli.base.text import counted, short_number
from anchorcli.cli.coverage_records import Run
from anchorcli.cli.output.printing import Cell, Styled, Table, Verbatim, share
from anchorcli.matching import REASONS, rule_of

Parts: TypeAlias = Iterator[Table | str]

_ADVICE = {
    "crowded-out": "a neighbor took its anchor: finer level, larger input",
    "image-edge": "anchors there are discarded: smaller sizes, padding",
    "between-cells": "the stride is too coarse: finer level, larger input",
    "aspect": "no anchor has its shape: more ratios",
    "too-small": "smaller sizes, finer level, larger input, tiles",
    "too-large": "larger sizes, smaller input",
    "between-sizes": "it falls between two sizes: more scales",
}
_CLASSES = 3
_UNUSED = 3
_NAMES_WIDTH = 64
_WORTHWHILE = 0.005


def screen(runs: Sequence[Run]) -> list[Table | str]:
    """The report of one detector, or several side by side."""
    first = runs[0]
    if len(runs) > 1:
        parts = [*_side_by_side(runs)]
    elif first.remedies is not None:
        parts = [*_headline(first), *_reasons(first.result)]
    elif first.result.plain:
        parts = [*_headline(first), _crop_effect(first.result, first.result.plain)]
        parts += _reasons(first.result)
    else:
        parts = [*_headline(first), *_breakdown(first.result), *_reasons(first.result)]
        parts += _next_steps(first.result)
    return parts + [part for run in runs if run.remedies is not None for part in _remedies(run)]


def _word(result: Coverage) -> str:
    return "covered" if result.boxes.known else "with a center"


def _headline(run: Run) -> Parts:
    result = run.result
    images = counted(len(result.inputs.shapes), "crop" if result.plain else "image")
    yield (
        f"{run.name}: {result.share:.1%} of {counted(result.evaluated, 'box')} in {images} "
        f"{'are covered' if result.boxes.known else 'hold a cell center'}."
    )
    if result.boxes.known:
        yield f"A covered box {rule_of(result.detector).covered_means}."
        yield "A forced box has only worse positives, and an unmatched box has none."


def _figures(result: Coverage, counts: Counts) -> dict[str, Cell]:
    """The columns that describe any group of boxes."""
    each = counts.positives / counts.evaluated
    if not result.boxes.known:
        return {
            _word(result): share(counts.share),
            "centers_a_box": Styled(each, f"{each:,.1f}"),
        }
    return {
        "covered": share(counts.share),
        "forced": share(counts.forced, counts.evaluated),
        "unmatched": share(counts.unmatched, counts.evaluated),
        "best_IoU": Styled(counts.mean_best_iou, f"{counts.mean_best_iou:.2f}"),
        "positives_a_box": Styled(each, f"{each:,.1f}"),
    }


def _breakdown(result: Coverage) -> Parts:
    def row(name: str, counts: Counts) -> list[Cell]:
        return [name, counts.evaluated, *_figures(result, counts).values()]

    yield Table(
        ["size, px", "boxes", *_figures(result, result)],
        [row(name, counts) for name, counts in result.by_size.items()],
        total=row("all", result),
    )
    worst = sorted(result.by_class.items(), key=lambda item: item[1].covered - item[1].evaluated)
    missed = [
        f"{_shortened(name)} {counts.evaluated - counts.covered:,} ({1 - counts.share:.0%})"
        for name, counts in worst[:_CLASSES]
        if counts.share < 1
    ]
    if missed and len(worst) > 1:
        yield f"Most missed: {', '.join(missed)}."
    levels = (
        f"{use.level}: {use.positives / max(result.positives, 1):.0%}" for use in result.by_level
    )
    yield f"{'Positives' if result.boxes.known else 'Centers'} by level: {', '.join(levels)}."
    if result.unused:
        yield f"Never positive: {_unused(result)}."


def _shortened(name: str, limit: int = 20) -> str:
    return name if len(name) <= limit else f"{name[: limit - 3]}..."


def _unused(result: Coverage) -> str:
    bases = sum(level.per_cell for level in result.lattice.levels)
    idle = [use.level for use in result.by_level if not use.positives]
    single = [anchor for anchor in result.unused if anchor.level not in idle]
    names = [f"all of level{'s' * (len(idle) > 1)} {', '.join(map(str, idle))}"] * bool(idle)
    if len(single) > _UNUSED:
        names.append(f"{len(single)} more in --json" if idle else "see --json")
    else:
        names += [f"{a.width:.0f}x{a.height:.0f} on level {a.level}" for a in single]
    return f"{len(result.unused)} of {bases} base anchors ({'; '.join(names)})"


def _reasons(result: Coverage) -> Parts:
    ranked = sorted(result.by_reason.items(), key=lambda item: -item[1].evaluated)
    if ranked:
        rows: list[list[Cell]] = [[why, n.evaluated, _ADVICE[why]] for why, n in ranked]
        yield Table(["why not", "boxes", "what helps"], rows)


def _next_steps(result: Coverage) -> Parts:
    small = result.boxes.reason_code == REASONS.index("too-small")
    if 2 * np.count_nonzero(small) > result.evaluated - result.covered:
        typical = np.median(np.sqrt(box_area(result.inputs.boxes[small])))
        least = min(w * h for level in result.lattice.levels for w, h in level.wh) ** 0.5
        yield (
            f"Once resized, the median too-small box is {short_number(typical, int(typical < 10))}"
            f" px; the smallest anchor is {least:.0f} px."
        )
    if result.share < 1:
        fit = ", and `anchorcli fit` fits the anchors" * result.boxes.known
        yield f"Next: --what-if scores the remedies{fit}."


def _crop_effect(cropped: Coverage, plain: Coverage) -> Table:
    def row(name: str, before: Counts, after: Counts | None) -> list[Cell]:
        cells: list[Cell] = [name, before.evaluated, share(before.share)]
        if after is None:
            return [*cells, 0, None, None]
        return [*cells, after.evaluated, share(after.share), _gain(after, before)]

    return Table(
        ["size before, px", "boxes", _word(plain), "in_crops", _word(plain), "change"],
        [row(name, counts, cropped.by_size.get(name)) for name, counts in plain.by_size.items()],
        total=row("all", plain, cropped),
    )


def _gain(after: Counts, before: Counts) -> Styled:
    gain = after.share - before.share
    return Styled(gain, f"{100 * gain:+z.1f}", "green" if gain > 0 else "red" if gain else "")


def _remedies(run: Run) -> Parts:
    result, remedies = run.result, run.remedies or ()

    def row(name: str, counts: Counts, anchors: float, cost: float) -> list[Cell]:
        figures = _figures(result, counts)
        return [
            name,
            share(counts.share),
            _gain(counts, result),
            *([figures["best_IoU"]] if result.boxes.known else []),
            round(anchors),
            Styled(cost, f"{cost:.1f}x"),
        ]

    yield Table(
        ["what if", _word(result), "change", *["best_IoU"] * result.boxes.known, "anchors", "cost"],
        [row(f"{r.name} ({r.change})", r, r.anchors, r.cost) for r in remedies],
        run.name,
        row("as it is", result, result.anchors_per_image, 1),
    )
    helpful = [remedy for remedy in remedies if remedy.share >= result.share + _WORTHWHILE]
    yield from (Verbatim(f"{r.name}: {r.options}") for r in helpful if r.options)
    if helpful:
        yield "Each needs retraining, and coverage is not accuracy."
    else:
        yield f"None of these covers even {_WORTHWHILE:.1%} more of the boxes."


def _side_by_side(runs: Sequence[Run]) -> Parts:
    results = [run.result for run in runs]
    numbered = sum(max(len(run.name), 7) + 2 for run in runs) > _NAMES_WIDTH
    names = [f"({k})" if numbered else run.name for k, run in enumerate(runs, 1)]

    def rows(label: str, groups: Sequence[Mapping[str, Counts]]) -> list[list[Cell]]:
        return [
            [label.format(name), *(share(group[name].share) for group in groups)]
            for name in groups[0]
        ]

    word = "covered" if all(r.boxes.known for r in results) else "passing"
    figures = [_figures(r, r) if r.boxes.known else {} for r in results]
    table = rows("{}", [{word: result} for result in results])
    table += rows("  {} px", [result.by_size for result in results])
    table += rows("{}", [{"without the crop": r.plain} for r in results if r.plain] or [{}])
    table += [
        [key.replace("_", " "), *(each.get(key) for each in figures)]
        for key in list(next(filter(None, figures), {}))[1:]
    ]
    table.append(["anchors an image", *(round(r.anchors_per_image) for r in results)])
    table += [
        [why, *(r.reasons[why] if r.boxes.known else None for r in results)]
        for why in REASONS
        if any(r.reasons[why] and r.boxes.known for r in results)
    ]
    yield Table([counted(results[0].evaluated, "box"), *names], table)
    if numbered:
        yield ", ".join(f"{name} {run.name}" for name, run in zip(names, runs, strict=True))
    tests: dict[str, list[str]] = {}
    for name, result in zip(names, results, strict=True):
        tests.setdefault(rule_of(result.detector).covered_means, []).append(name)
    if len(tests) > 1:
        yield "Their tests differ, so their shares are not on one scale."
    for test, users in tests.items():
        yield f"{', '.join(users) if len(tests) > 1 else 'For each'}: the box {test}."
