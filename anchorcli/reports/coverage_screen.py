"""Coverage for people: one screen that leads with training, and ends with what to do next."""

import shutil
from collections.abc import Sequence
from textwrap import wrap

from anchorcli.analysis.coverage import Coverage
from anchorcli.matching.words import cause, terms, what_helps
from anchorcli.reports import comparison, narration
from anchorcli.reports import coverage_tables as tables
from anchorcli.reports.description import Parts, Table
from anchorcli.reports.record import Run, with_public_names

_PAGE_LINES, _PAGE_WIDTH = 28, 80
"""What a small terminal window shows at once."""
_REASON_ROWS = 4
"""Rarer reasons share the last row, so that the figures by size stay on the screen."""


def screen(runs: Sequence[Run]) -> Parts:
    """One detector's report, or several plans side by side."""
    if len(runs) == 1:
        yield from _one_page(*with_public_names(runs))
        return
    yield from comparison.side_by_side(runs, shutil.get_terminal_size().columns)
    yield from comparison.caveat(runs)
    yield from comparison.rules(runs)
    for run in runs:
        if run.remedies is not None:
            yield tables.remedy_table(run.result, run.remedies, title=run.label)
            yield from tables.what_to_type(run.result, run.remedies)


def _one_page(run: Run) -> Parts:
    """The parts in the middle give way, from the last, if the screen grows too long."""
    result, recall, remedies = run.result, run.recall, run.remedies
    above: list[Table | str] = [*_headline(run)]
    middle: list[Table | str] = []
    below: list[Table | str] = []
    if recall:
        above += [tables.recall_table(recall)] if remedies is None else []
        above.append(" ".join(recall.advice))
    if remedies is not None:
        above += [*_losses(result)] if not recall else []
        above += [tables.remedy_table(result, remedies)] if remedies else []
        if not (recall and recall.conclusion == "not-anchors"):
            above += narration.best_remedies(result, remedies, sampled=False)
            above += tables.what_to_type(result, remedies)
    elif not recall:
        above.append(tables.size_table(result))
        middle += [*tables.classes_in_brief(result), *tables.anchor_use(result, brief=True)]
        below += [*_reasons(result), *_next_steps(result)]
    elif recall.conclusion == "anchors":
        below += _next_steps(result)
    while middle and sum(map(_lines, above + middle + below)) > _PAGE_LINES:
        middle.pop()
    return above + middle + below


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
    # The second term is for the other statuses, which the table of remedies does not have.
    covered, *others = terms(result.detector)
    yield " ".join([covered, *others[1:]])
    yield from others[:1] if run.remedies is None else []


def _losses(result: Coverage) -> Parts:
    if ranked := narration.ranked_reasons(result):
        (reason, count), *others = ranked
        first = f"{reason} {count:,} ({cause(result.detector, reason)})"
        yield f"Not covered: {', '.join([first, *(f'{why} {n:,}' for why, n in others)])}."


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
