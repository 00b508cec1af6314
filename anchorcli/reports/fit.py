"""The report of `fit`."""

from collections.abc import Iterable
from typing import Any

from anchorcli.analysis.fitting.fit import Fit
from anchorcli.analysis.fitting.verdict import Comparison, Figures
from anchorcli.base.text import counted, percent
from anchorcli.configs.paste import Snippet
from anchorcli.detector.file import to_tables
from anchorcli.reports.description import Report, Styled, Table, Verbatim, share
from anchorcli.reports.record import RunRecord

_DETAILS = (
    *("augmented", "inference", "gain", "overall_gain", "needed_gain", "coverage_gain"),
    *("by_size", "by_class", "lost_positives", "harms", "addition", "autoanchor"),
)
# Newer columns come last, so that a script can go on counting fields.
_COLUMNS = (
    *("evaluated", "covered", "forced", "unmatched", "positives", "positives_per_box", "miss_rate"),
    *("mean_best_iou", "mean_concentric_iou", "fitness", "held_out_images", "recommendation"),
    "mean_stride",
)
_STAGES = ("before", "after", "refitted")
_MOST_CLASSES = 8  # More rows would push the lines to paste off the screen.
_MEASURES = (
    ("best IoU", "mean_best_iou", 3),
    ("concentric IoU", "mean_concentric_iou", 3),
    ("fitness", "fitness", 3),
    ("positives per box", "positives_per_box", 1),
)


def describe(record: RunRecord, result: Fit, snippet: Snippet) -> Report:
    """The report on a fit, with the lines for its config."""
    verdict = {"held_out_images": result.held_out_images, "recommendation": result.recommendation}
    data = {
        **verdict,
        "reason": result.reason,
        "worse": result.worse,
        **{stage: getattr(result, stage) for stage in _STAGES},
        **{key: _plain(getattr(result, key)) for key in _DETAILS},
        "anchors": to_tables(result.detector)["anchors"],
        "config": {"place": snippet.place, "text": "\n".join(snippet.lines) + "\n"},
        "notes": record.notes,
    }
    rows = (
        [stage, *map((vars(figures) | verdict).get, _COLUMNS)]
        for stage, figures in _stages(result).items()
    )
    table = Table(["anchors", *_COLUMNS], rows)
    lines = to_paste(result, snippet)
    spaced = [lines[0], "", *lines[1:], ""] if lines else []
    # The verdict comes last, since that is what stays in view.
    screen = [*comparison(record.origin.name, result), *by_group(result), *spaced, *result.advice]
    return Report(data, table, screen, [*result.advice, *map(Verbatim, lines)])


def comparison(name: str, result: Fit) -> list[Table | str]:
    """The current and the fitted anchors on the held-out images."""
    table = _comparison(name, result, _stages(result))
    if result.refitted in (None, result.after):
        return [table]
    return [table, "`after` never saw these images. `refitted`, the result, saw all images."]


def by_group(result: Fit) -> list[Table]:
    """What each size and each class gains or loses."""
    title = "The current anchors and the result, on all the images fitted to"
    tables = [_groups(title, "size in image, px", result.by_size.items())]
    if len(classes := sorted(result.by_class.items(), key=_change)) > 1:
        title = "The classes that gain least" if len(classes) > _MOST_CLASSES else "By class"
        tables.append(_groups(title, "class", classes[:_MOST_CLASSES]))
    return tables


def to_paste(result: Fit, snippet: Snippet) -> list[str]:
    """Where the config's lines go, and then the lines. A fit that is worse offers none."""
    if result.worse:
        return []
    lead = "For" if result.recommendation == "change" else "To change them anyway, for"
    return [f"{lead} {snippet.place}:", *map(Verbatim, snippet.lines)]


def _stages(result: Fit) -> dict[str, Figures]:
    return {stage: figures for stage in _STAGES if (figures := getattr(result, stage))}


def _plain(value: Any) -> object:
    """`value` with its named tuples as dicts, which JSON would otherwise print as lists."""
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [*map(_plain, value)] if isinstance(value, tuple) else value


def _comparison(name: str, result: Fit, stages: dict[str, Figures]) -> Table:
    rows: list[list[object]] = [
        [status, *(share(getattr(f, status), f.evaluated, bar=True) for f in stages.values())]
        for status in ("covered", "forced", "unmatched")
    ]
    for label, key, decimals in _MEASURES:
        values = [getattr(each, key) for each in stages.values()]
        if None not in values:
            rows.append([label, *(Styled(value, f"{value:.{decimals}f}") for value in values)])
    for label, view in (("augmented", result.augmented), ("at inference", result.inference)):
        if view and view.after != result.after:
            cells = [share(each.share, bar=True) for each in view if each]
            rows.append([f"covered, {label}", *cells, *[None] * (len(stages) - len(cells))])
    images = counted(result.held_out_images, "held-out image")
    if not result.held_out_images:
        images = "the images fitted to, since none can be held out"
    title = f"{name} on {counted(result.after.evaluated, 'box')} in {images}"
    return Table(["", *stages], rows, title)


def _groups(title: str, heading: str, groups: Iterable[tuple[str, Comparison]]) -> Table:
    rows = []
    for name, pair in groups:
        stages = [figures for figures in pair if figures]
        covered = (percent(each.share, 0) for each in stages)
        positives = (f"{each.positives_per_box:.1f}" for each in stages)
        stride = (f"{each.mean_stride:.0f}" if each.mean_stride else "-" for each in stages)
        rows.append([name, pair.after.evaluated, *map(" to ".join, (covered, positives, stride))])
    return Table([heading, "boxes", "covered", "positives per box", "mean stride"], rows, title)


def _change(group: tuple[str, Comparison]) -> int:
    before, after = group[1]
    return after.covered - (before.covered if before else 0)
