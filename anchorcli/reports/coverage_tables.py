"""The tables on one plan's coverage, which the screen and the written report share."""

from collections.abc import Iterator, Sequence

from anchorcli.analysis.counts import Counts
from anchorcli.analysis.coverage import Coverage
from anchorcli.analysis.predictions.recall import Found, Recall
from anchorcli.analysis.remedies import Remedy
from anchorcli.base.text import named_levels, percent
from anchorcli.matching.words import passing
from anchorcli.reports.description import Styled, Table, share

_NAMED = 3
"""How many classes or unused anchors fit in one line of the screen."""
_SIZE = "size in image"


def group_figures(result: Coverage, counts: Counts) -> dict[str, Styled]:
    """The figures of any group of boxes, by heading."""
    each = counts.positives / counts.evaluated
    per_box = Styled(each, f"{each:,.1f}")
    figures = {passing(result.detector): share(counts.share, bar=True)}
    if result.boxes.has_statuses:
        figures["forced"] = share(counts.forced, counts.evaluated)
        figures["unmatched"] = share(counts.unmatched, counts.evaluated)
    if not result.boxes.known:
        return figures | {"cells per box": per_box}
    iou = Styled(counts.mean_best_iou, f"{counts.mean_best_iou:.2f}")
    return figures | {"best IoU": iou, "positives per box": per_box}


def worst_classes(result: Coverage) -> list[tuple[str, Counts]]:
    """Every class with its figures, starting with the one that has the most uncovered boxes."""
    return sorted(result.by_class.items(), key=lambda item: item[1].covered - item[1].evaluated)


def size_table(result: Coverage) -> Table:
    """The figures by size."""
    *rows, total = (
        [name, counts.evaluated, *group_figures(result, counts).values()]
        for name, counts in (*((f"{k} px", v) for k, v in result.by_size.items()), ("all", result))
    )
    return Table([_SIZE, "boxes", *group_figures(result, result)], rows, total=total)


def classes_in_brief(result: Coverage) -> Iterator[str]:
    """A sentence on the classes that lose most boxes, if there are several."""
    uncovered = [
        f"{name} {counts.evaluated - counts.covered:,} ({percent(1 - counts.share, 0)})"
        for name, counts in worst_classes(result)[:_NAMED]
        if counts.share < 1
    ]
    if uncovered and len(result.by_class) > 1:
        yield f"Not covered, by class: {', '.join(uncovered)}."


def anchor_use(result: Coverage, *, brief: bool = False) -> Iterator[str]:
    """Sentences on the levels' shares of the positives, and on the anchors that have none."""
    levels = ", ".join(
        f"{use.level}: {percent(use.positives / max(result.positives, 1), 0)}"
        for use in result.by_level
    )
    yield f"{'Positives' if result.boxes.known else 'Candidates'} by level: {levels}."
    if not result.unused:
        return
    bases = sum(level.per_cell for level in result.lattice.levels)
    idle = [use.level for use in result.by_level if not use.positives]
    single = [anchor for anchor in result.unused if anchor.level not in idle]
    names = [f"{a.width:.0f}x{a.height:.0f} on level {a.level}" for a in single]
    if brief and len(names) > _NAMED:
        names = [f"{len(single)} more in --json" if idle else "see --json"]
    if idle:
        names.insert(0, f"all of {named_levels(idle)}")
    yield f"Never positive: {len(result.unused)} of {bases} base anchors ({'; '.join(names)})."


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
        [_SIZE, "boxes", "found", *(f"if {status}" for status in recall.by_status)],
        [row(f"{size} px", groups) for size, groups in recall.by_size.items()],
        total=row("all", recall.by_status),
    )


def remedy_table(
    before: Coverage,
    remedies: Sequence[Remedy],
    *,
    title: str = "",
    label: str | None = None,
    sampled: bool = False,
) -> Table:
    """What each remedy covers and costs. The class `label` gets a column.

    Of a sample, only the changes are shown, so that no figure has two values.
    """

    def row(name: str, after: Remedy | Coverage, *costs: float) -> dict[str, object]:
        shares: dict[str, object] = {passing(before.detector): share(after.share)}
        changes: dict[str, object] = {"change": _change(after, before)}
        if label in before.by_class:
            changes[f"for {label}"] = _change(after.by_class[label], before.by_class[label])
        figures = group_figures(before, after)
        quality: dict[str, object] = {"<8 px in input": share(after.under_8_px)}
        if before.boxes.known:
            quality = {"IoU": figures["best IoU"], "positives": figures["positives per box"]}
        anchors, pixels = map(_factor, costs)
        effects = changes if sampled else shares | changes | quality
        return {"what if": name, **effects, "anchors": anchors, "pixels": pixels}

    now = row("as it is", before, 1, 1)
    rows = [
        [*row(f"{r.name} ({r.change})", r, r.cost, r.pixels / before.pixels_per_image).values()]
        for r in remedies
    ]
    return Table(list(now), rows, title, None if sampled else list(now.values()))


def _change(after: Counts, before: Counts) -> Styled:
    gain = after.share - before.share
    return Styled(gain, f"{100 * gain:+z.1f}", "green" if gain > 0 else "red" if gain else "")


def _factor(times: float) -> Styled:
    return Styled(times, f"{times:,.1f}x" if times < 100 else f"{times:,.0f}x")
