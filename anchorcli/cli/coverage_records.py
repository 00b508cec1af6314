"""Coverage for programs: as JSON, and as the one table that a pipe gets."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from anchorcli.analysis.coverage import Counts, Coverage
from anchorcli.analysis.what_if import Remedy
from anchorcli.cli.output.printing import Table
from anchorcli.matching import rule_of

Record: TypeAlias = dict[str, Any]

_MATCHED = ("covered", "forced", "unmatched", "positives", "mean_best_iou")
_COLUMNS = ("evaluated", *_MATCHED, "with_center", "centers", "anchors", "how")


class Run(NamedTuple):
    """One detector's coverage, and the remedies if they were asked for."""

    name: str
    result: Coverage
    remedies: Sequence[Remedy] | None


def data(runs: Sequence[Run]) -> Record:
    """One detector's record, or those of several under `detectors`."""
    records = []
    for name, result, remedies in runs:
        record = {
            "detector": name,
            "test": rule_of(result.detector).covered_means,
            **_record(result),
        }
        if result.plain:
            record["without_augment"] = _record(result.plain)
        if remedies is not None:
            record["what_if"] = [_remedy(result, remedy) for remedy in remedies]
        records.append(record)
    return records[0] if len(records) == 1 else {"detectors": records}


def table(runs: Sequence[Run]) -> Table:
    """A row for each group of boxes, level, unused base anchor and remedy."""
    rows = [
        [run.name, group, name, *map(record.get, _COLUMNS)]
        for run in runs
        for group, name, record in _groups(run)
    ]
    return Table(["detector", "group", "name", *_COLUMNS], rows)


def _groups(run: Run) -> Iterator[tuple[str, str, Record]]:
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
        # A cell that began with the options' dashes would read as a formula in a spreadsheet.
        how = f"add {remedy.options}" if remedy.options else remedy.change
        yield "what-if", remedy.name, _remedy(result, remedy) | {"how": how}


def _record(result: Coverage) -> Record:
    return {
        **_counts(result, result),
        "images": len(result.inputs.shapes),
        "anchors": round(result.anchors_per_image),
        "skipped": result.dataset.skipped,
        "by_class": [{"class": k, **_counts(result, v)} for k, v in result.by_class.items()],
        "by_size": [{"size": k, **_counts(result, v)} for k, v in result.by_size.items()],
        "by_level": _levels(result),
        "unused": result.unused,
    }


def _levels(result: Coverage) -> list[Record]:
    key = "positives" if result.boxes.known else "centers"
    return [
        {"level": use.level, "stride": use.stride, key: use.positives, "boxes": use.boxes}
        for use in result.by_level
    ]


def _remedy(result: Coverage, remedy: Remedy) -> Record:
    return {
        "remedy": remedy.name,
        "change": remedy.change,
        "options": remedy.options,
        **_counts(result, remedy),
        "anchors": round(remedy.anchors),
        "cost": remedy.cost,
    }


def _counts(result: Coverage, counts: Counts) -> Record:
    if result.boxes.known:
        return {key: getattr(counts, key) for key in ("evaluated", *_MATCHED, "reasons")}
    # Holding a cell's center is not being matched, so it never goes under those names.
    return {
        "evaluated": counts.evaluated,
        **dict.fromkeys((*_MATCHED, "reasons")),
        "with_center": counts.covered,
        "centers": counts.positives,
    }
