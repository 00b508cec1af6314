"""Coverage for people: one screen that leads with training, and ends with what to do next."""

from collections.abc import Sequence
from textwrap import wrap

from anchorcli.analysis.coverage import Coverage
from anchorcli.base.text import counted, percent
from anchorcli.matching.words import WHAT_HELPS, terms
from anchorcli.reports.coverage_tables import (
    Run,
    breakdown,
    how_small,
    in_pixels,
    recall_table,
    remedy_table,
    side_by_side,
)
from anchorcli.reports.description import Parts, Table
from anchorcli.reports.reasons import ranked_reasons

_PAGE_LINES, _PAGE_WIDTH = 28, 80
_REASON_ROWS = 4


def screen(runs: Sequence[Run]) -> Parts:
    """One detector's report, or several columns side by side."""
    run, result = runs[0], runs[0].result
    if len(runs) > 1:
        yield from side_by_side(runs)
    elif run.remedies is None and not run.recall:
        yield from _one_page(run)
    else:
        yield from _headline(run)
        if run.recall:
            yield from [recall_table(run.recall)] if run.remedies is None else []
            yield " ".join(run.recall.advice)
            if run.remedies is None and run.recall.conclusion == "anchors":
                yield from _next_steps(result)
        elif ranked := ranked_reasons(result):
            yield f"Not covered: {', '.join(f'{why} {count:,}' for why, count in ranked)}."
    for run in runs:
        if run.remedies is not None:
            yield from remedy_table(run.label if len(runs) > 1 else "", run.result, run.remedies)


def _one_page(run: Run) -> Parts:
    """The default screen. The sentences under its first table give way if it grows too long."""
    result = run.result
    above, below = [*_headline(run)], [*_reasons(result), *_next_steps(result)]
    middle = [*breakdown(result)]
    while len(middle) > 1 and sum(map(_lines, above + middle + below)) > _PAGE_LINES:
        middle.pop()
    return above + middle + below


def _lines(part: Table | str) -> int:
    if isinstance(part, str):
        return len(wrap(part, _PAGE_WIDTH))
    _, cells = part.for_people()[0]
    return len(cells) + 4  # A table has a heading, a rule, and a blank line on each side.


def _headline(run: Run) -> Parts:
    result, others = run.result, []
    if (augmented := result.augmented) and augmented.evaluated:
        kept = " of the boxes kept" if any(augmented.skipped.values()) else ""
        others.append(f"Augmented: {percent(augmented.share)}{kept}.")
    if result.inference.covered != result.covered:
        others.append(f"At inference: {percent(result.inference.share)}.")
    images = counted(result.images, "image")
    boxes = f"{percent(result.share)} of {counted(result.evaluated, 'box')} in {images}"
    if not result.boxes.known:
        yield f"{run.name}: {boxes} have a candidate cell{' in training' if others else ''}."
    elif others:
        yield f"{run.name}: training covers {boxes}."
    else:
        yield f"{run.name}: {boxes} are covered."
    if others:
        yield f"Go by this figure. {' '.join(others)}"
    if tiles := result.tiles:
        count = f"{tiles.per_image:,.1f}".removesuffix(".0")
        yield f"Tiles of {tiles.shape} per image: {count}."
    yield from result.advice
    yield from terms(result.detector)[: None if run.remedies is None else 1]


def _reasons(result: Coverage) -> Parts:
    ranked = ranked_reasons(result)
    rows = [[reason, count, WHAT_HELPS[reason]] for reason, count in ranked]
    if len(rows) > _REASON_ROWS:
        names, counts = zip(*ranked[_REASON_ROWS - 1 :], strict=True)
        rows[_REASON_ROWS - 1 :] = [["others", sum(counts), ", ".join(names)]]
    if rows:
        yield Table(["not covered", "boxes", "what helps"], rows)


def _next_steps(result: Coverage) -> Parts:
    if not result.boxes.known:
        median, tiny = in_pixels(result.median_size), percent(result.under_8_px, 0)
        yield f"Size in the input is what matters: median {median}, and {tiny} under 8 px."
    elif 2 * result.reasons["too-small"] > result.evaluated - result.covered:
        yield how_small(result)
    if result.boxes.known and result.share < 1:
        yield "Next, try --what-if to compare remedies, or `anchorcli fit` to fit new anchors."
    elif not result.boxes.known and (result.share < 1 or result.under_8_px):
        yield "Next, try --what-if to compare a larger input with tiles."
