"""Whether a model misses boxes for want of a good anchor.

Small boxes are both the least covered and the hardest to see. So covered boxes are only ever
compared with other boxes of their own size.
"""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from anchorcli.analysis.coverage import Coverage
from anchorcli.base.arrays import Bools, Ints
from anchorcli.base.boxes import box_area
from anchorcli.base.text import counted
from anchorcli.matching import REASONS
from anchorcli.matching.inputs import DROPS

Conclusion: TypeAlias = Literal["anchors", "not-anchors", "unclear"]

_LEAST_BOXES = 30
"""Of the covered boxes and of the others, this many need a counterpart of their size."""
_NOTICEABLE, _RULED_OUT = 0.05, 0.10
"""A gap in recall counts from the first. It is dismissed if its interval ends below the second."""
_SIZES_PER_OCTAVE = 3
"""Recall rises with size within a row of `by_size` too, so sizes are compared more finely."""
_95_PERCENT = 1.96
"""Half of the interval, in standard errors."""


class Gap(NamedTuple):
    """The recall of covered boxes less that of other boxes of their size, with its 95% interval."""

    mean: float
    low: float
    high: float
    compared: int
    """How many boxes that are not covered have a covered counterpart of their size."""


def conclude(coverage: Coverage, found: Bools) -> tuple[Gap | None, Conclusion, str]:
    """The gap if it can be measured, the conclusion, and both in words."""
    if not coverage.boxes.has_statuses:
        return None, "unclear", "How this detector picks positives is not modeled, so go by size."
    # A box that the loader drops says nothing about anchors.
    kept = ~np.isin(coverage.boxes.reason_code, [REASONS.index(why) for why in DROPS])
    covered, lost, dataset = coverage.boxes.covered[kept], ~found[kept], coverage.dataset
    octaves = np.log2(box_area(dataset.boxes)[kept].clip(1)) / 2
    size, image = (_SIZES_PER_OCTAVE * octaves).astype(np.intp), dataset.image[kept]
    gap, comparable = _gap(covered, ~lost, size, image)
    misses, at_stake = counted(int((~found).sum()), "miss"), lost & ~covered
    apart = int((at_stake & ~comparable).sum())
    cleared, bound = "The anchors are not the problem", f"{at_stake.sum():,} of its {misses}"
    if gap and gap.low > 0 and gap.mean >= _NOTICEABLE:
        missed = int((at_stake & comparable).sum())
        cost = min(round(gap.mean * gap.compared), missed)
        sentence = (
            f"The anchors matter: at the same size, it finds covered boxes more often "
            f"({_points(gap)}). Of the {counted(gap.compared, 'other box')} of those sizes it "
            f"misses {missed:,}, and the gap accounts for about {cost:,}."
        )
        if apart:
            sentence += f" It also misses {apart:,} of sizes that have no covered box."
        return gap, "anchors", sentence
    if found.all():
        return gap, "unclear", "There is no miss to explain."
    if covered.all() and lost.sum() >= _LEAST_BOXES:
        return gap, "not-anchors", f"{cleared}: every box that it trains on is covered."
    alike = ""
    if gap and gap.high < _RULED_OUT:
        alike = f"covered boxes are lost about as often as the others, or more ({_points(gap)})"
    # Sizes without covered boxes matter only if they are lost more often than the rest.
    overall, _ = _gap(covered, ~lost, np.zeros_like(size), image)
    are_lost_alike = overall and overall.high < _RULED_OUT
    if apart > max(_LEAST_BOXES, at_stake.sum() / 2) and not are_lost_alike:
        sentence = (
            f"{apart:,} of its {misses} are of sizes that have no covered box, so it is unclear "
            "whether the anchors or the size is to blame."
        )
        return gap, "unclear", f"{sentence} At other sizes, {alike}." if alike else sentence
    if alike:
        return gap, "not-anchors", f"{cleared}: at the same size, {alike}."
    sentence = (
        f"There are too few boxes to tell whether the anchors matter"
        f"{f' ({_points(gap)})' if gap else ''}. Boxes that are not covered make up {bound}."
    )
    return gap, "unclear", sentence


def _points(gap: Gap) -> str:
    mean, low, high = (100 * value for value in gap[:3])
    return f"a gap of {mean:z.1f} points; 95% interval: {low:z.0f} to {high:z.0f}"


def _gap(covered: Bools, found: Bools, size: Ints, image: Ints) -> tuple[Gap | None, Bools]:
    """Mantel and Haenszel's difference over the sizes, and (M,) the boxes that went into it."""
    cell, cells = 2 * size + covered, 2 * int(size.max(initial=0)) + 2
    boxes, hits = (np.bincount(cell, weights, cells).reshape(-1, 2) for weights in (None, found))
    both = boxes.min(1) > 0
    if boxes[both].sum(0).min() < _LEAST_BOXES:
        return None, both[size]
    weight = boxes.prod(1) / boxes.sum(1).clip(1)
    # What finding one more box of a cell adds to the gap.
    pull = (weight / weight.sum())[:, None] * [-1, 1] / boxes.clip(1)
    mean, rate = float((pull * hits).sum()), (hits + 0.5) / (boxes + 1)
    independent = (pull**2 * boxes * rate * (1 - rate)).sum()
    # An image's boxes are often found or lost together, which makes the interval wider.
    residuals = pull.ravel()[cell] * (found - (hits / boxes.clip(1)).ravel()[cell])
    clustered = (np.bincount(image, residuals) ** 2).sum()
    margin = _95_PERCENT * float(max(independent, clustered)) ** 0.5
    low, high = max(mean - margin, -1), min(mean + margin, 1)
    return Gap(mean, low, high, int(boxes[both, 0].sum())), both[size]
