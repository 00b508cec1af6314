"""Printing a `Match`."""

from dataclasses import replace

import numpy as np

from anchorcli.base.text import counted, short_number
from anchorcli.cli.output.printing import Cell, Styled, Table, report
from anchorcli.detector.anchors import level_of
from anchorcli.detector.coders.encoding import target_names
from anchorcli.matching import BACKGROUND, IGNORED, Match, rule_of

_ON_SCREEN = 40
_FIELDS = ("best_iou", "best_anchor", "positives", "status", "reason")
_STYLES = {"covered": "green", "forced": "yellow", "unmatched": "red"}


def report_match(name: str, result: Match, *, as_json: bool) -> None:
    """Print each box's outcome, the totals and the targets."""
    anchors = result.anchors
    if not result.known:
        _report_centers(f"{name} at {anchors.shape}", result, as_json)
        return
    decoding = anchors.detector.decoding
    names = target_names(decoding) if decoding else ()
    targets = result.targets if names else np.full((len(result.pairs), 4), np.nan)
    outcomes = list(zip(*(getattr(result, field).tolist() for field in _FIELDS), strict=True))
    strongest = {
        int(result.pairs[row, 1]): [int(result.pairs[row, 0]), *targets[row].tolist()]
        for row in result.strongest
    }
    table = Table(
        ["box", "x1", "y1", "x2", "y2", *_FIELDS, "anchor", *(f"target_{k}" for k in "1234")],
        [
            [box, *corners, *outcomes[box], *strongest.get(box, [None] * 5)]
            for box, corners in enumerate(result.boxes.tolist())
        ],
    )
    totals = {
        "positives": len(result.pairs),
        "negatives": result.count(BACKGROUND),
        "ignored": result.count(IGNORED),
    }
    data = {
        "shape": anchors.shape,
        "anchors": len(anchors),
        **totals,
        "boxes": [
            {"box": corners, **dict(zip(_FIELDS, outcome, strict=True))}
            for corners, outcome in zip(result.boxes.tolist(), outcomes, strict=True)
        ],
        "target_names": names,
        "targets": [
            {"anchor": anchor, "box": box, "target": target}
            for (anchor, box), target in zip(result.pairs.tolist(), targets.tolist(), strict=True)
        ]
        if names and as_json
        else [],
    }
    rows: list[list[Cell]] = [
        [box, _sides(result, box), iou, anchor, count, Styled(status, status, _STYLES[status]), why]
        for box, (iou, anchor, count, status, why) in enumerate(outcomes[:_ON_SCREEN])
    ]
    screen: list[Table | str] = [
        Table(["box", "w x h", *_FIELDS], rows, f"{name} at {anchors.shape}"),
        *_more(result),
        f"A covered box {rule_of(anchors.detector).covered_means}.",
        _balance(**totals),
    ]
    shown: list[list[Cell]] = [[b, *strongest[b]] for b in range(len(rows)) if b in strongest]
    if names and shown:
        title = "Targets of each box's strongest positive (--json has all)"
        screen.append(Table(["box", "anchor", *names], shown, title))
    report(data, table, as_json=as_json, screen=screen)


def _report_centers(title: str, result: Match, as_json: bool) -> None:
    """For a detector whose matching is not known: the cell centers inside each box."""
    levels = result.anchors.lattice.levels
    counts = np.zeros((len(result.boxes), len(levels)), int)
    level = level_of(result.anchors.lattice, result.pairs[:, 0])
    np.add.at(counts, (result.pairs[:, 1], level), 1)
    boxes = list(zip(result.boxes.tolist(), counts.tolist(), strict=True))
    numbers = [level.number for level in levels]
    table = Table(
        ["box", "x1", "y1", "x2", "y2", "centers", *(f"level_{number}" for number in numbers)],
        [[box, *corners, sum(each), *each] for box, (corners, each) in enumerate(boxes)],
        title,
    )
    records = [
        {"box": corners, **dict.fromkeys(_FIELDS), "centers": sum(each), "by_level": each}
        for corners, each in boxes
    ]
    data = {"shape": result.anchors.shape, "levels": numbers, "boxes": records}
    screen: list[Table | str] = [replace(table, rows=table.rows[:_ON_SCREEN]), *_more(result)]
    report(data, table, as_json=as_json, screen=screen)


def _sides(result: Match, box: int) -> str:
    sides = result.boxes[box, 2:] - result.boxes[box, :2]
    return " x ".join(short_number(side, 1) for side in sides)


def _more(result: Match) -> list[str]:
    hidden = len(result.boxes) - _ON_SCREEN
    return [f"And {counted(hidden, 'more box')}: a pipe or --json gets them all."] * (hidden > 0)


def _balance(positives: int, negatives: int, ignored: int) -> str:
    odds = f" (1 to {negatives / positives:,.0f})" if 0 < positives <= negatives else ""
    return (
        f"{counted(positives, 'positive')} against {counted(negatives, 'negative')}{odds}, "
        f"and {ignored:,} ignored."
    )
