"""The tables and sentences on coverage that the screen and the written report share."""

from collections.abc import Sequence
from typing import NamedTuple

from anchorcli.analysis.counts import Counts
from anchorcli.analysis.coverage import Coverage
from anchorcli.analysis.predictions.recall import Found, Recall
from anchorcli.analysis.what_if import Remedy
from anchorcli.base.text import counted, percent, short_number
from anchorcli.matching import REASONS, rule_of
from anchorcli.reports.description import Parts, Styled, Table, Verbatim, share

_NAMED = 3  # How many classes or unused anchors a sentence names.
_NAMES_WIDTH = 56
_WORTHWHILE = 0.005


class Run(NamedTuple):
    """One column: a detector's coverage, and the remedies if they were asked for."""

    name: str
    setting: str
    """The shape and the tiles in words, where the columns differ in them."""
    result: Coverage
    remedies: Sequence[Remedy] | None
    recall: Recall | None = None

    @property
    def label(self) -> str:
        """What tells this column from the others."""
        return f"{self.name} {self.setting}".rstrip()

    @property
    def notes(self) -> tuple[str, ...]:
        """What the figures assume or leave out."""
        return (*self.result.notes, *(self.recall.notes if self.recall else ()))


def _test(result: Coverage) -> str:
    return rule_of(result.detector).covered_means


def _passing(result: Coverage) -> str:
    return "covered" if result.boxes.known else "with a cell"


def group_figures(result: Coverage, counts: Counts) -> dict[str, Styled]:
    """The figures of any group of boxes, by heading."""
    each = counts.positives / counts.evaluated
    per_box = Styled(each, f"{each:,.1f}")
    if not result.boxes.known:
        return {_passing(result): share(counts.share, bar=True), "cells per box": per_box}
    return {
        "covered": share(counts.share, bar=True),
        "forced": share(counts.forced, counts.evaluated),
        "unmatched": share(counts.unmatched, counts.evaluated),
        "best IoU": Styled(counts.mean_best_iou, f"{counts.mean_best_iou:.2f}"),
        "positives per box": per_box,
    }


def worst_classes(result: Coverage) -> list[tuple[str, Counts]]:
    """Every class with its figures, starting with the one that has the most uncovered boxes."""
    return sorted(result.by_class.items(), key=lambda item: item[1].covered - item[1].evaluated)


def breakdown(result: Coverage) -> Parts:
    """The figures by size, and sentences on the classes, the levels and the unused anchors."""
    *rows, total = (
        [name, counts.evaluated, *group_figures(result, counts).values()]
        for name, counts in (*result.by_size.items(), ("all", result))
    )
    yield Table(["size, px", "boxes", *group_figures(result, result)], rows, total=total)
    worst = worst_classes(result)
    uncovered = [
        f"{name if len(name) <= 20 else name[:17] + '...'} "
        f"{counts.evaluated - counts.covered:,} ({percent(1 - counts.share, 0)})"
        for name, counts in worst[:_NAMED]
        if counts.share < 1
    ]
    if uncovered and len(worst) > 1:
        yield f"Not covered, by class: {', '.join(uncovered)}."
    levels = ", ".join(
        f"{use.level}: {percent(use.positives / max(result.positives, 1), 0)}"
        for use in result.by_level
    )
    yield f"{'Positives' if result.boxes.known else 'Candidates'} by level: {levels}."
    if result.unused:
        yield _unused(result)


def recall_table(recall: Recall) -> Table:
    """The share of the boxes that a model finds, by size and by status."""

    def row(name: str, groups: dict[str, Found]) -> list[object]:
        cells = [
            each and Styled(each.share, f"{percent(each.share, 0)} of {each.evaluated:,}")
            for each in map(groups.get, recall.by_status)
        ]
        whole = Found.total(groups)
        return [name, whole.evaluated, share(whole.share, bar=True), *cells]

    return Table(
        ["size, px", "boxes", "found", *(f"if {status}" for status in recall.by_status)],
        [row(*group) for group in recall.by_size.items()],
        total=row("all", recall.by_status),
    )


def _unused(result: Coverage) -> str:
    bases = sum(level.per_cell for level in result.lattice.levels)
    idle = [use.level for use in result.by_level if not use.positives]
    single = [anchor for anchor in result.unused if anchor.level not in idle]
    names = [f"{a.width:.0f}x{a.height:.0f} on level {a.level}" for a in single]
    if len(names) > _NAMED:
        names = [f"{len(single)} more in --json" if idle else "see --json"]
    if idle:
        names.insert(0, f"all of {'levels' if idle[1:] else 'level'} {', '.join(map(str, idle))}")
    return f"Never positive: {len(result.unused)} of {bases} base anchors ({'; '.join(names)})."


def in_pixels(size: float) -> str:
    """A size with its unit, and with one decimal if it is under 10."""
    return f"{short_number(size, int(size < 10))} px"


def how_small(result: Coverage) -> str:
    """The size of the boxes that are too small, beside that of the smallest anchor."""
    typical = in_pixels(result.typical_size("too-small"))
    least = in_pixels(min(w * h for each in result.lattice.levels for w, h in each.wh) ** 0.5)
    return f"Resized, the median too-small box is {typical}. The smallest anchor is {least}."


def _change(after: Counts, before: Counts) -> Styled:
    gain = after.share - before.share
    return Styled(gain, f"{100 * gain:+z.1f}", "green" if gain > 0 else "red" if gain else "")


def remedy_table(
    title: str, result: Coverage, remedies: Sequence[Remedy], label: str | None = None
) -> Parts:
    """What each remedy covers and costs, and its options. The class `label` gets a column."""
    labels = [label] if label in result.by_class else []
    known = result.boxes.known

    def row(name: str, after: Remedy | Coverage, *costs: float) -> list[object]:
        figures = group_figures(result, after)
        quality = (
            [figures["best IoU"], figures["positives per box"]]
            if known
            else [share(after.under_8_px)]
        )
        return [
            name,
            share(after.share),
            _change(after, result),
            *(share(after.by_class[each].share, bar=True) for each in labels),
            *quality,
            *(Styled(x, f"{x:,.{int(x < 100)}f}x") for x in costs),
        ]

    if not remedies:
        yield "There is nothing to remedy."
        return
    quality = ["IoU", "positives"] if known else ["under 8 px"]
    yield Table(
        ["what if", _passing(result), "change", *labels, *quality, "anchors", "pixels"],
        [
            row(f"{r.name} ({r.change})", r, r.cost, r.pixels / result.pixels_per_image)
            for r in remedies
        ],
        title,
        row("as it is", result, 1, 1),
    )
    yield (
        f"Costs are multiples of {result.anchors_per_image:,.0f} anchors and "
        f"{result.pixels_per_image:,.0f} input pixels per image."
    )
    helpful = [
        remedy
        for remedy in remedies
        if remedy.share >= result.share + _WORTHWHILE
        or (not known and remedy.under_8_px <= result.under_8_px - _WORTHWHILE)
    ]
    if not helpful:
        yield f"None of these helps even {percent(_WORTHWHILE)} of the boxes."
        return
    yield from (
        f"With {r.name}, fewer boxes of {', '.join(r.loses)} px are covered."
        for r in helpful
        if r.loses
    )
    yield "To try one, pass its options in place of any that set the same thing:"
    yield from (Verbatim(f"{r.name}: {r.options}") for r in helpful if r.options)
    yield "Each needs retraining, and higher coverage does not guarantee higher accuracy."


def side_by_side(runs: Sequence[Run], *, whole_names: bool = False) -> Parts:
    """A column for each run. Columns are numbered if their names would not fit a terminal."""
    results, alone = [run.result for run in runs], len({run.name for run in runs}) == 1
    labels = [run.setting if alone and run.setting else run.label for run in runs]
    numbered = not whole_names and sum(max(len(label), 9) + 2 for label in labels) > _NAMES_WIDTH
    names = [f"({k})" for k in range(1, len(runs) + 1)] if numbered else labels
    word = "covered" if all(result.boxes.known for result in results) else "passing"
    reasons = [why for why in REASONS if any(r.reasons.get(why) for r in results)]
    columns = [_column(result, word, reasons) for result in results]
    rows = [[label, *(column[label] for column in columns)] for label in columns[0]]
    rows = [row for row in rows if any(cell is not None for cell in row[1:])]
    if all(result.inference.covered == result.covered for result in results):
        rows = [row for row in rows if row[0] != "at inference"]
    yield Table([counted(results[0].evaluated, "box"), *names], rows, runs[0].name if alone else "")
    if numbered:
        yield ", ".join(f"{name} {label}" for name, label in zip(names, labels, strict=True))
    for name, result in zip(names, results, strict=True):
        if result.size_gap:
            yield f"{name}: {result.size_gap}"
    tests: dict[str, list[str]] = {}
    for name, result in zip(names, results, strict=True):
        tests.setdefault(_test(result), []).append(name)
    if len(tests) > 1:
        yield "These detectors match by different rules, so compare their sizes, not their shares."
    for test, users in tests.items():
        yield f"{', '.join(users) if len(tests) > 1 else 'For each'}: the box {test}."


def _column(result: Coverage, word: str, reasons: Sequence[str]) -> dict[str, object]:
    """One column of a comparison, by the label of each row. Every column has the same labels."""
    figures = group_figures(result, result) if result.boxes.known else {}
    return {
        f"{word} in training": share(result.share, bar=True),
        **{f"  {size} px": share(counts.share) for size, counts in result.by_size.items()},
        "augmented": result.augmented and share(result.augmented.share),
        "at inference": share(result.inference.share),
        **{
            key: figures.get(key)
            for key in ("forced", "unmatched", "best IoU", "positives per box")
        },
        "median size in input": Styled(result.median_size, in_pixels(result.median_size)),
        "under 8 px in input": share(result.under_8_px),
        "tiles per image": result.tiles and round(result.tiles.per_image, 1),
        "boxes cut by tiles": result.tiles and result.tiles.cut,
        "pixels per image": round(result.pixels_per_image),
        "anchors per image": round(result.anchors_per_image),
        **{reason: result.reasons.get(reason, 0) for reason in reasons},
    }
