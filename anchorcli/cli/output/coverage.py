"""The report of `coverage`: records for programs, and one screen that ends with what to do next."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from anchorcli.analysis.coverage import Counts, Coverage
from anchorcli.analysis.what_if import Remedy
from anchorcli.base.text import counted, percent, short_number
from anchorcli.cli.output.report import Parts, Report, Styled, Table, Verbatim, share
from anchorcli.matching import REASONS, rule_of

Record: TypeAlias = dict[str, Any]

_MATCHED = ("covered", "forced", "unmatched", "positives", "mean_best_iou")
_COLUMNS = ("evaluated", *_MATCHED, "with_center", "centers", "anchors", "how")
_ADVICE = {
    "crowded-out": "A neighbor took its anchor. Add a finer level.",
    "image-edge": "Edge anchors are discarded. Use smaller sizes or padding.",
    "between-cells": "Cells are too far apart. Add a level or enlarge the input.",
    "aspect": "No anchor has its shape. Add aspect ratios.",
    "too-small": "Use smaller sizes, a finer level, a larger input or tiles.",
    "too-large": "Use larger sizes or a smaller input.",
    "between-sizes": "It falls between two sizes. Add scales.",
}
_NAMED = 3  # How many classes or unused anchors a sentence names.
_NAMES_WIDTH = 64
_WORTHWHILE = 0.005


class Run(NamedTuple):
    """One detector's coverage, and the remedies if they were asked for."""

    name: str
    result: Coverage
    remedies: Sequence[Remedy] | None


def describe(runs: Sequence[Run]) -> Report:
    """The report on one detector, or on several side by side."""
    rows = (
        [run.name, group, name, *map(record.get, _COLUMNS)]
        for run in runs
        for group, name, record in _groups(run)
    )
    data = _run_record(runs[0]) if len(runs) == 1 else {"detectors": map(_run_record, runs)}
    return Report(data, Table(["detector", "group", "name", *_COLUMNS], rows), _screen(runs))


def _run_record(run: Run) -> Record:
    result = run.result
    record = {"detector": run.name, "test": _test(result), **_record(result)}
    if result.plain:
        record["without_augment"] = _record(result.plain)
    if run.remedies is not None:
        record["what_if"] = (_remedy(result, remedy) for remedy in run.remedies)
    return record


def _record(result: Coverage) -> Record:
    return {
        **_counts(result, result),
        "images": len(result.inputs.shapes),
        "anchors": round(result.anchors_per_image),
        "skipped": result.dataset.skipped,
        "by_class": ({"class": k, **_counts(result, v)} for k, v in result.by_class.items()),
        "by_size": ({"size": k, **_counts(result, v)} for k, v in result.by_size.items()),
        "by_level": _levels(result),
        "unused": result.unused,
    }


def _groups(run: Run) -> Iterator[tuple[str, str, Record]]:
    """The records of the JSON, each with a group and a name, for the pipe's single table."""
    result = run.result
    yield "all", "all", _counts(result, result) | {"anchors": round(result.anchors_per_image)}
    groups = {"reason": result.by_reason, "size": result.by_size, "class": result.by_class}
    if result.plain:
        groups["without-augment"] = {"all": result.plain, **result.plain.by_size}
    for group, members in groups.items():
        yield from ((group, name, _counts(result, counts)) for name, counts in members.items())
    for level in _levels(result):
        yield "level", str(level["level"]), level
    for unused in result.unused:
        yield "unused", f"level {unused.level} base {unused.base}", {"positives": 0}
    for remedy in run.remedies or ():
        # A spreadsheet would take a cell that begins with a dash for a formula.
        how = f"add {remedy.options}" if remedy.options else remedy.change
        yield "what-if", remedy.name, _remedy(result, remedy) | {"how": how}


def _levels(result: Coverage) -> Iterator[Record]:
    key = "positives" if result.boxes.known else "centers"
    for use in result.by_level:
        yield {"level": use.level, "stride": use.stride, key: use.positives, "boxes": use.boxes}


def _remedy(result: Coverage, remedy: Remedy) -> Record:
    names = {"remedy": remedy.name, "change": remedy.change, "options": remedy.options}
    return names | _counts(result, remedy) | {"anchors": round(remedy.anchors), "cost": remedy.cost}


def _counts(result: Coverage, counts: Counts) -> Record:
    if result.boxes.known:
        return {key: getattr(counts, key) for key in ("evaluated", *_MATCHED, "reasons")}
    # Holding a cell's center is not the same as being matched, so it has keys of its own.
    centers = {"with_center": counts.covered, "centers": counts.positives}
    return {"evaluated": counts.evaluated, **dict.fromkeys((*_MATCHED, "reasons")), **centers}


def _screen(runs: Sequence[Run]) -> Parts:
    name, result, remedies = runs[0]
    if len(runs) > 1:
        yield from _side_by_side(runs)
    elif remedies is not None:
        yield from (*_headline(name, result), *_reasons(result))
    elif result.plain:
        yield from (*_headline(name, result), _crop_effect(result, result.plain), *_reasons(result))
    else:
        yield from (*_headline(name, result), *_breakdown(result), *_reasons(result))
        yield from _next_steps(result)
    for run in runs:
        if run.remedies is not None:
            yield from _remedies(run.name, run.result, run.remedies)


def _test(result: Coverage) -> str:
    return rule_of(result.detector).covered_means


def _passing(result: Coverage) -> str:
    return "covered" if result.boxes.known else "with a center"


def _headline(name: str, result: Coverage) -> Parts:
    images = counted(len(result.inputs.shapes), "crop" if result.plain else "image")
    boxes = f"{name}: {percent(result.share)} of {counted(result.evaluated, 'box')} in {images}"
    if result.boxes.known:
        yield f"{boxes} are covered."
        yield f"A covered box {_test(result)}."
        yield "A forced box has only worse positives, and an unmatched box has none."
    else:
        yield f"{boxes} hold a cell center."


def _figures(result: Coverage, counts: Counts) -> dict[str, Styled]:
    """The figures of any group of boxes, by heading."""
    each = counts.positives / counts.evaluated
    per_box = Styled(each, f"{each:,.1f}")
    if not result.boxes.known:
        return {_passing(result): share(counts.share), "centers per box": per_box}
    return {
        "covered": share(counts.share),
        "forced": share(counts.forced, counts.evaluated),
        "unmatched": share(counts.unmatched, counts.evaluated),
        "best IoU": Styled(counts.mean_best_iou, f"{counts.mean_best_iou:.2f}"),
        "positives per box": per_box,
    }


def _breakdown(result: Coverage) -> Parts:
    *rows, total = (
        [name, counts.evaluated, *_figures(result, counts).values()]
        for name, counts in (*result.by_size.items(), ("all", result))
    )
    yield Table(["size, px", "boxes", *_figures(result, result)], rows, total=total)
    worst = sorted(result.by_class.items(), key=lambda item: item[1].covered - item[1].evaluated)
    missed = [
        f"{name if len(name) <= 20 else name[:17] + '...'} "
        f"{counts.evaluated - counts.covered:,} ({percent(1 - counts.share, 0)})"
        for name, counts in worst[:_NAMED]
        if counts.share < 1
    ]
    if missed and len(worst) > 1:
        yield f"Most missed: {', '.join(missed)}."
    levels = ", ".join(
        f"{use.level}: {percent(use.positives / max(result.positives, 1), 0)}"
        for use in result.by_level
    )
    yield f"{'Positives' if result.boxes.known else 'Centers'} by level: {levels}."
    if result.unused:
        yield _unused(result)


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


def _reasons(result: Coverage) -> Parts:
    ranked = sorted(result.by_reason.items(), key=lambda item: -item[1].evaluated)
    if ranked:
        rows = [[reason, counts.evaluated, _ADVICE[reason]] for reason, counts in ranked]
        yield Table(["not covered", "boxes", "what helps"], rows)


def _next_steps(result: Coverage) -> Parts:
    if 2 * result.reasons["too-small"] > result.evaluated - result.covered:
        typical = result.median_size("too-small")
        least = min(w * h for level in result.lattice.levels for w, h in level.wh) ** 0.5
        yield (
            f"Once resized, the median too-small box is {short_number(typical, int(typical < 10))}"
            f" px; the smallest anchor is {least:.0f} px."
        )
    if result.share < 1:
        fit = ", or `anchorcli fit` to fit new anchors" if result.boxes.known else ""
        yield f"Next, try --what-if to compare remedies{fit}."


def _crop_effect(cropped: Coverage, plain: Coverage) -> Table:
    def row(name: str, before: Counts, after: Counts | None) -> list[object]:
        cells = [name, before.evaluated, share(before.share)]
        if after is None:
            return [*cells, 0, None, None]
        return [*cells, after.evaluated, share(after.share), _change(after, before)]

    return Table(
        ["size before, px", "boxes", _passing(plain), "in crops", _passing(plain), "change"],
        [row(name, counts, cropped.by_size.get(name)) for name, counts in plain.by_size.items()],
        total=row("all", plain, cropped),
    )


def _change(after: Counts, before: Counts) -> Styled:
    gain = after.share - before.share
    return Styled(gain, f"{100 * gain:+z.1f}", "green" if gain > 0 else "red" if gain else "")


def _remedies(name: str, result: Coverage, remedies: Sequence[Remedy]) -> Parts:
    def row(name: str, counts: Counts, anchors: float, cost: float) -> list[object]:
        shares = share(counts.share), _change(counts, result)
        iou = _figures(result, counts).get("best IoU")
        return [name, *shares, iou, round(anchors), Styled(cost, f"{cost:.1f}x")]

    yield Table(
        ["what if", _passing(result), "change", "best IoU", "anchors", "cost"],
        [row(f"{r.name} ({r.change})", r, r.anchors, r.cost) for r in remedies],
        name,
        row("as it is", result, result.anchors_per_image, 1),
    )
    helpful = [remedy for remedy in remedies if remedy.share >= result.share + _WORTHWHILE]
    yield from (Verbatim(f"{r.name}: {r.options}") for r in helpful if r.options)
    if helpful:
        yield "Use these options in place of any of the same name that you gave."
        yield "Each needs retraining, and higher coverage does not guarantee higher accuracy."
    else:
        yield f"None of these covers even {percent(_WORTHWHILE)} more of the boxes."


def _side_by_side(runs: Sequence[Run]) -> Parts:
    results = [run.result for run in runs]
    numbered = sum(max(len(run.name), 7) + 2 for run in runs) > _NAMES_WIDTH
    names = [f"({k})" if numbered else run.name for k, run in enumerate(runs, 1)]
    word = "covered" if all(result.boxes.known for result in results) else "passing"
    reasons = [why for why in REASONS if any(r.boxes.known and r.reasons[why] for r in results)]
    columns = [_column(result, word, reasons) for result in results]
    rows = [[label, *(column.get(label) for column in columns)] for label in max(columns, key=len)]
    yield Table([counted(results[0].evaluated, "box"), *names], rows)
    if numbered:
        yield ", ".join(f"{name} {run.name}" for name, run in zip(names, runs, strict=True))
    tests: dict[str, list[str]] = {}
    for name, result in zip(names, results, strict=True):
        tests.setdefault(_test(result), []).append(name)
    if len(tests) > 1:
        yield "These detectors match by different rules, so the shares are not comparable."
    for test, users in tests.items():
        yield f"{', '.join(users) if len(tests) > 1 else 'For each'}: the box {test}."


def _column(result: Coverage, word: str, reasons: Sequence[str]) -> Mapping[str, object]:
    """One detector's figures in a comparison, by the label of their row."""
    column: Record = {word: share(result.share)}
    column |= {f"  {size} px": share(counts.share) for size, counts in result.by_size.items()}
    if result.plain:
        column["without the crop"] = share(result.plain.share)
    if result.boxes.known:
        column |= list(_figures(result, result).items())[1:]
    column["anchors per image"] = round(result.anchors_per_image)
    return column | {reason: result.reasons[reason] for reason in reasons if result.boxes.known}
