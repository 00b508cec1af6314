"""The report of `coverage`, and its records for programs."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias

from anchorcli.analysis.counts import Counts
from anchorcli.analysis.coverage import Coverage
from anchorcli.analysis.predictions.recall import Found, Recall
from anchorcli.analysis.remedies import Remedy
from anchorcli.analysis.views import Augmented, View
from anchorcli.matching import STATUSES, rule_of
from anchorcli.reports.coverage_screen import screen
from anchorcli.reports.description import Report, Table
from anchorcli.reports.record import Run

Record: TypeAlias = dict[str, Any]

_MATCHED = ("covered", "forced", "unmatched", "positives", "mean_best_iou")
_COLUMNS = ("evaluated", *_MATCHED, "with_center", "centers", "anchors", "how")
_PLANNING = ("pixels", "median_size", "under_8_px")
_EFFECTS = ("cost", "loses", "over_max_detections", "helps", "verdict", "reason", "lines")


def describe(runs: Sequence[Run]) -> Report:
    """The report on one detector, or on several columns side by side."""
    keys = (*_COLUMNS, *_PLANNING, *(["found"] if runs[0].recall else []))
    rows = (
        [run.label, group, name, *map(record.get, keys)]
        for run in runs
        for group, name, record in _groups(run)
    )
    table = Table(["detector", "group", "name", *keys], rows)
    return Report(partial(_data, runs), table, screen(runs), _advice(runs))


def _advice(runs: Sequence[Run]) -> Iterator[str]:
    for run in runs:
        yield from (f"{run.label}: {sentence}" for sentence in run.result.advice)
        yield from run.recall.advice if run.recall else ()


def _data(runs: Sequence[Run]) -> Record:
    if len(runs) == 1:
        return _run_record(runs[0])
    notes = dict.fromkeys(note for run in runs for note in run.record.notes)
    return {"detectors": map(_run_record, runs), "notes": list(notes)}


def _run_record(run: Run) -> Record:
    result, tiles = run.result, run.result.tiles
    names = {"detector": run.name, "test": rule_of(result.detector).covered_means}
    record = (
        names
        | _view(result, result)
        | {
            "dropped": result.dropped,
            "release": result.release,
            "over_max_detections": result.over_max_detections,
            "autoanchor": result.autoanchor,
            "shape": result.shape,
            "tiles": tiles
            and {key: getattr(tiles, key) for key in ("shape", "overlap", "per_image", "cut")},
            "augmented": result.augmented and _view(result, result.augmented),
            "inference": names | _view(result, result.inference),
            "notes": run.record.notes,
        }
    )
    if run.remedies is not None:
        record["what_if"] = (_remedy(result, remedy) for remedy in run.remedies)
    if run.recall:
        record["predictions"] = _recall(run.recall)
    return record


def _recall(recall: Recall) -> Record:
    def figures(found: Found) -> Record:
        return found._asdict() | {"recall": found.share}

    def statuses(groups: dict[str, Found]) -> list[Record]:
        return [{"status": status, **figures(found)} for status, found in groups.items()]

    return {
        **figures(recall.total),
        "by_status": statuses(recall.by_status),
        "by_size": [
            {"size": size, **figures(Found.total(groups)), "by_status": statuses(groups)}
            for size, groups in recall.by_size.items()
        ],
        "gap": recall.gap and recall.gap._asdict(),
        "conclusion": recall.conclusion,
        "advice": recall.advice,
    }


def _view(result: Coverage, view: View) -> Record:
    extent: Record = {"images": result.images, "skipped": result.dataset.skipped}
    if isinstance(view, Augmented):
        extent = {"draws": view.draws, "skipped": view.skipped, "passing": view.passing}
    return {
        **_totals(result, view),
        **extent,
        "by_class": ({"class": k, **_counts(result, v)} for k, v in view.by_class.items()),
        "by_size": ({"size": k, **_counts(result, v)} for k, v in view.by_size.items()),
        "by_level": _levels(view),
        "unused": view.unused,
    }


def _groups(run: Run) -> Iterator[tuple[str, str, Record]]:
    """The records of the JSON, each with a group and a name, for the pipe's single table."""
    result = run.result
    yield "all", "all", _totals(result, result)
    groups = {"reason": result.by_reason, "size": result.by_size, "class": result.by_class}
    for group, members in groups.items():
        yield from ((group, name, _counts(result, counts)) for name, counts in members.items())
    for level in _levels(result):
        yield "level", str(level["level"]), level
    for unused in result.unused:
        yield "unused", f"level {unused.level} base {unused.base}", {"positives": 0}
    if result.augmented:
        yield "view", "augmented", _totals(result, result.augmented)
    yield "view", "inference", _totals(result, result.inference)
    for remedy in run.remedies or ():
        # A spreadsheet would take a cell that begins with a dash for a formula.
        how = f"use {remedy.options}" if remedy.options else remedy.change
        yield "what-if", remedy.name, _remedy(result, remedy) | {"how": how}
    if recall := run.recall:
        yield "recall", "all", recall.total._asdict() | {"how": recall.conclusion}
        for size, statuses in {"": recall.by_status, **recall.by_size}.items():
            for status, found in statuses.items():
                yield "recall", f"{status} {size}".rstrip(), found._asdict()


def _levels(view: View) -> Iterator[Record]:
    key = "positives" if view.boxes.known else "centers"
    for use in view.by_level:
        yield {"level": use.level, "stride": use.stride, key: use.positives, "boxes": use.boxes}


def _remedy(result: Coverage, remedy: Remedy) -> Record:
    names = {"remedy": remedy.name, "change": remedy.change, "options": remedy.options}
    sizes = ({"size": k, **_counts(result, v)} for k, v in remedy.by_size.items())
    effects = {key: getattr(remedy, key) for key in _EFFECTS}
    return names | _totals(result, remedy) | effects | {"by_size": sizes}


def _totals(result: Coverage, whole: View | Remedy) -> Record:
    if isinstance(whole, Remedy):
        costs = {"anchors": round(whole.anchors), "pixels": round(whole.pixels)}
    else:
        costs = {"anchors": round(whole.anchors_per_image), "pixels": round(whole.pixels_per_image)}
    sizes = {"median_size": whole.median_size, "under_8_px": whole.under_8_px}
    return _counts(result, whole) | costs | sizes


def _counts(result: Coverage, counts: Counts) -> Record:
    if result.boxes.known:
        return {key: getattr(counts, key) for key in ("evaluated", *_MATCHED, "reasons")}
    # Holding a cell's center is not the same as being matched, so it has keys of its own.
    centers: Record = {"with_center": counts.with_center, "centers": counts.positives}
    if result.boxes.has_statuses:
        centers |= {key: getattr(counts, key) for key in (*STATUSES, "reasons")}
    return {"evaluated": counts.evaluated, **dict.fromkeys((*_MATCHED, "reasons")), **centers}
