"""Coverage for people: one screen that leads with training, and ends with what to do next."""

import shutil
from collections.abc import Sequence
from textwrap import wrap

from anchorcli.analysis.coverage import Coverage
from anchorcli.analysis.remedies import Remedy
from anchorcli.matching.inputs import DROPS
from anchorcli.matching.words import cause, terms, what_helps
from anchorcli.reports import comparison, narration
from anchorcli.reports import coverage_tables as tables
from anchorcli.reports.description import Parts, Table, Verbatim
from anchorcli.reports.record import Run, with_public_names

_PAGE_LINES, _PAGE_WIDTH = 28, 80
"""What a small terminal window shows at once."""
_REASON_ROWS = 4
"""Rarer reasons share the last row, so that the figures by size stay on the screen."""


def screen(runs: Sequence[Run]) -> Parts:
    """One detector's report, or several plans side by side."""
    if len(runs) == 1:
        [run] = with_public_names(runs)
        yield from _figures(run) if run.remedies is None else _what_if(run, run.remedies)
        return
    yield from comparison.side_by_side(runs, shutil.get_terminal_size().columns)
    yield from comparison.caveat(runs)
    yield from comparison.rules(runs)
    for run in runs:
        if run.remedies:
            yield from _remedies(run.result, run.remedies, run.label)
            yield from _to_type(run.result, run.remedies)


def _figures(run: Run) -> Parts:
    """The default screen. The sentences under its first table give way if it grows too long."""
    result, recall = run.result, run.recall
    if recall:
        yield from (*_headline(run), tables.recall_table(recall), " ".join(recall.advice))
        yield from _next_steps(result) if recall.conclusion == "anchors" else ()
        return
    above = [*_headline(run), tables.size_table(result)]
    middle = [*tables.classes_in_brief(result), *tables.anchor_use(result, brief=True)]
    below = [*_reasons(result), *_next_steps(result)]
    while middle and sum(map(_lines, [*above, *middle, *below])) > _PAGE_LINES:
        middle.pop()
    yield from (*above, *middle, *below)


def _what_if(run: Run, remedies: Sequence[Remedy]) -> Parts:
    """The losses and the remedies, and what to type for the best one.

    Remedies that do nothing give way if the screen grows too long.
    """
    result, recall = run.result, run.recall
    above = [*_headline(run), *([" ".join(recall.advice)] if recall else _losses(result))]
    if not remedies:
        return [*above, "There is no remedy to try."]
    if recall and recall.conclusion == "not-anchors":
        return [*above, narration.BESIDE_THE_POINT, tables.remedy_table(result, remedies)]
    advice, lines = [*_remedies(result, remedies)], _to_type(result, remedies)
    if len(lines) > _PAGE_LINES / 2:  # After the rest, they would push it out of view.
        return [*lines, "", *above, *advice, "The lines for what helps most are above."]
    if sum(map(_lines, [*above, *advice, *lines])) > _PAGE_LINES:
        advice = [*_remedies(result, [each for each in remedies if each.helps or each.verdict])]
    return [*above, *advice, *lines]


def _remedies(result: Coverage, remedies: Sequence[Remedy], title: str = "") -> Parts:
    best = [remedy for remedy in remedies[:1] if remedy.helps]
    yield tables.remedy_table(result, remedies, title=title)
    yield from narration.drawbacks(remedies, best)
    yield from narration.best_remedy(result, remedies)
    if best and not narration.only_raises_cap(result, *best):
        yield narration.NO_GUARANTEE


def _to_type(result: Coverage, remedies: Sequence[Remedy]) -> list[str]:
    """The lines of the best remedy, and of those that only raise a cap."""
    helpful = [remedy for remedy in remedies if remedy.helps]
    caps = [remedy for remedy in helpful[1:] if narration.only_raises_cap(result, remedy)]
    return [Verbatim(line) for each in helpful[:1] + caps for line in each.lines]


def _lines(part: Table | str) -> int:
    if isinstance(part, str):
        return len(wrap(part, _PAGE_WIDTH))
    _, cells = part.for_people()[0]
    return len(cells) + 4  # A table has a heading, a rule, and a blank line on each side.


def _headline(run: Run) -> Parts:
    result = run.result
    yield f"{run.name}: {narration.headline(result)}."
    yield narration.size_in_input(result)
    if run.remedies is None and (views := narration.other_views(result)):
        yield views
    if tiles := result.tiles:
        count = f"{tiles.per_image:,.1f}".removesuffix(".0")
        yield f"Tiles of {tiles.shape} per image: {count}."
    yield from result.advice
    covered, *others = terms(result.detector)
    other_statuses, release = others[:1], others[1:]
    yield " ".join([covered, *release])
    if run.remedies is None:  # The table of remedies has no other status.
        yield from other_statuses


def _losses(result: Coverage) -> Parts:
    """The reasons, with the commonest in words. The advice explains the loader's."""
    ranked = narration.ranked_reasons(result)
    counts = [f"{reason} {count:,}" for reason, count in ranked]
    for k, (reason, _) in enumerate(ranked):
        if reason not in DROPS:
            counts[k] += f" ({cause(result.detector, reason)})"
            break
    if counts:
        yield f"Not covered: {', '.join(counts)}."


def _reasons(result: Coverage) -> Parts:
    ranked = narration.ranked_reasons(result)
    rows = [[reason, count, what_helps(result.detector, reason)] for reason, count in ranked]
    if len(rows) > _REASON_ROWS:
        names, counts = zip(*ranked[_REASON_ROWS - 1 :], strict=True)
        rows[_REASON_ROWS - 1 :] = [["others", sum(counts), ", ".join(names)]]
    if rows:
        yield Table(["not covered", "boxes", "what helps"], rows)


def _next_steps(result: Coverage) -> Parts:
    yield from narration.how_small(result)
    if result.boxes.known and result.share < 1:
        yield "Next, try --what-if to compare remedies, or `anchorcli fit` to fit new anchors."
    elif not result.boxes.known and (result.share < 1 or result.under_8_px):
        yield "Next, try --what-if to compare a larger input, a finer level and tiles."
