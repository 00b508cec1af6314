"""What the page to explore says of each object. Its script only shows these words and anchors."""

from collections import defaultdict
from typing import Any

import numpy as np

from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.text import counted, short_number
from anchorcli.drawing.framing import close_up
from anchorcli.drawing.overlays.matches import Matches
from anchorcli.drawing.style import shortened, size_text
from anchorcli.matching import rule_of
from anchorcli.matching.inputs import DROPS
from anchorcli.matching.match import Match, match_batch
from anchorcli.matching.words import cause, iou_text, pair_noun

_LEAST_VIEW = 128  # Input pixels around an object that is zoomed to.


def described_objects(matches: Matches, options: str) -> list[dict[str, Any]]:
    """An entry for each object. `options` are those that name the detector in a command."""
    found, lattice = matches.found, matches.projection.lattice
    groups = {row: group for group in matches.groups for row in group.rows}
    by_level, reasons, rivals, entries = found.by_level, found.reason, _rivals(found), []
    by_object = np.split(np.argsort(found.pairs[:, 1], kind="stable"), by_level.sum(1).cumsum())
    for row, (box, placed) in enumerate(zip(matches.boxes, found.boxes, strict=True)):
        group, pairs, best = groups[row], by_object[row], int(found.best_anchor[row])
        counts = {lattice.levels[k].number: by_level[row, k] for k in np.flatnonzero(by_level[row])}
        anchors = np.append(found.pairs[pairs, 0], [best] * (best >= 0)).astype(np.intp)
        window = close_up(placed, found.anchors.boxes[anchors], least=_LEAST_VIEW)
        entry = {
            "heading": f"{shortened(matches.names[row]) or 'Object'}: {group.verdict}",
            "color": group.color,
            "box": placed.round(3).tolist(),
            "window": window.round(1).tolist(),
            "place": f"{size_text(box)} px at {_corners(box, 1)}; {size_text(placed)} in the input",
            "counts": counted(len(pairs), pair_noun(lattice.detector)) + _by_level(counts),
            "levels": list(counts),
            "runs": _runs(found.pairs[pairs, 0]),
        }
        if reasons[row]:
            entry["why"] = f"{cause(lattice.detector, reasons[row]).capitalize()}."
        if best >= 0:
            entry["best"] = best, iou_text(found.best_iou[row], 3)
            entry["ious"] = [iou_text(iou, 3) for iou in found.pair_iou[pairs]]
        if reasons[row] not in DROPS:  # `match` runs no loader.
            entry["command"] = _command(matches, row, rivals[row], options)
        entries.append(entry)
    return entries


def _by_level(counts: dict[int, int]) -> str:
    if len(counts) < 2:
        return "".join(f" on level {level}" for level in counts)
    return ": " + ", ".join(f"{count:,} on level {level}" for level, count in counts.items())


def _runs(indices: Ints) -> list[list[int]]:
    """Ascending indices as the first and the number of each run. Candidates come in long runs."""
    firsts = np.flatnonzero(np.diff(indices, prepend=-2) != 1)
    return list(np.c_[indices[firsts], np.diff(firsts, append=len(indices))].tolist())


def _rivals(found: Match) -> list[set[int]]:
    """For each object, those that have one of its anchors, or would have it if they were alone."""
    rivals = [{row} for row in range(len(found.boxes))]
    rows = np.flatnonzero(found.best_iou > 0)
    if len(rows) and not rule_of(found.anchors.detector).shares_anchors:
        alone = match_batch(found.anchors, found.boxes[rows], np.arange(len(rows)), len(rows))
        claims = np.r_[found.pairs, np.c_[alone.pairs[:, 0], rows[alone.pairs[:, 1]]]].tolist()
        claimants = defaultdict(set)
        for anchor, row in claims:
            claimants[anchor].add(row)
        for anchor, row in claims:
            rivals[row] |= claimants[anchor]
    return rivals


def _command(matches: Matches, row: int, rivals: set[int], options: str) -> list[str]:
    """A sentence, and the call of `match` for the object and its rivals."""
    shape, rows = matches.projection.lattice.shape, sorted(rivals)
    boxes = [_corners(box, 3) for box in matches.found.boxes[rows]]
    sentence = "To repeat this:"
    if len(rows) > 1:
        sentence = f"To match it with those that compete for its anchors, as box {rows.index(row)}:"
    if options:
        call = f"anchorcli match {options} --shape {shape} --box {' --box '.join(boxes)}"
    else:
        call = f'anchorcli.match(detector.anchors("{shape}"), [[{"], [".join(boxes)}]])'
    return [sentence, call]


def _corners(box: Floats, decimals: int) -> str:
    return ",".join(short_number(edge, decimals) for edge in box)
