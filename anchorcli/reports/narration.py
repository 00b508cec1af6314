"""Coverage in sentences, which the screen and the written report both use."""

from collections.abc import Iterator, Mapping, Sequence

from anchorcli.analysis.counts import Counts
from anchorcli.analysis.coverage import Coverage
from anchorcli.analysis.remedies import WORTHWHILE, Remedy
from anchorcli.base.text import counted, in_pixels, percent, short_number
from anchorcli.matching.words import cause, passes

_FEWEST_BOXES = 20
"""A group with fewer boxes is not singled out, since one box moves its share by over 5 points."""
_WEAK_GAP = 0.2
"""A group is weak if its share is this far below the whole's, which then no longer describes it."""
_SAME_COST = 1.05
"""A smaller factor would be printed as 1 times."""

NO_GUARANTEE = "Higher coverage does not guarantee higher accuracy. Retrain, and compare."
BESIDE_THE_POINT = "These would change coverage, which is not what holds this model back."


def headline(result: Coverage) -> str:
    """The share, as a clause."""
    boxes = f"{counted(result.evaluated, 'box')} in {counted(result.images, 'image')}"
    view = " in training" if other_views(result) else ""
    return f"{percent(result.share)} of {boxes} {passes(result.detector)}{view}"


def size_in_input(result: Coverage) -> str:
    """How large the objects are to the network."""
    median = f"In the network's input, the median box is {in_pixels(result.median_size)}"
    tiny = f"{percent(result.under_8_px)} are" if result.under_8_px else "none is"
    return f"{median}, and {tiny} under 8 px."


def other_views(result: Coverage) -> str:
    """The shares with augmentation and at inference, if they say anything more."""
    others = []
    if (augmented := result.augmented) and augmented.evaluated:
        lost = any(augmented.skipped.values())
        boxes = "Of the boxes that survive augmentation" if lost else "With augmentation"
        others.append(f"{boxes}, {percent(augmented.share)} {passes(result.detector)}.")
    if result.inference.covered != result.covered:
        verb = "" if others else f" {passes(result.detector)}"
        others.append(f"At inference, {percent(result.inference.share)}{verb}.")
    return " ".join(others)


def ranked_reasons(counts: Counts) -> list[tuple[str, int]]:
    """The reasons that occur, with their counts, commonest first."""
    return sorted(((why, n) for why, n in counts.reasons.items() if n), key=lambda item: -item[1])


def main_cause(result: Coverage, counts: Counts) -> str:
    """The commonest reason among some of a result's boxes, as a clause."""
    (reason, count), *others = ranked_reasons(counts)
    if others:
        boxes = f"{count:,} of the {counts.evaluated - counts.covered:,} boxes that are"
    else:
        boxes = f"the {count:,} boxes that are" if count > 1 else "the one box that is"
    return f"For {boxes} not covered, {cause(result.detector, reason)}."


def how_small(result: Coverage) -> Iterator[str]:
    """The size of the too-small boxes beside the smallest anchor's, if they are the main loss."""
    if result.boxes.known and result.share < 1 and ranked_reasons(result)[0][0] == "too-small":
        typical = in_pixels(result.typical_size("too-small"))
        least = in_pixels(min(w * h for each in result.lattice.levels for w, h in each.wh) ** 0.5)
        yield f"The median too-small box is {typical} in the input. The smallest anchor is {least}."


def main_classes(result: Coverage, reason: str) -> str:
    """A phrase, with its leading comma, on the classes that have this reason most."""
    if len(result.by_class) < 2:
        return ""
    counts = {name: each.reasons.get(reason, 0) for name, each in result.by_class.items()}
    first, second, *_ = sorted(counts, key=counts.__getitem__, reverse=True)
    if not counts[second]:
        return f", {'all ' if counts[first] > 1 else ''}of the class {first}"
    return f", led by the classes {first} ({counts[first]:,}) and {second} ({counts[second]:,})"


def weakest(whole: Counts, groups: Mapping[str, Counts]) -> str | None:
    """The group that the figure for the `whole` hides most."""
    shortfalls = {
        name: (whole.share - each.share) * each.evaluated
        for name, each in groups.items()
        if each.evaluated >= _FEWEST_BOXES and each.share <= whole.share - _WEAK_GAP
    }
    return max(shortfalls, key=shortfalls.__getitem__, default=None)


def best_remedy(
    before: Coverage, remedies: Sequence[Remedy], *, sampled: bool = False
) -> Iterator[str]:
    """Sentences on the remedy that helps most, and on why one that covers more is behind it."""
    if helpful := [remedy for remedy in remedies if remedy.helps]:
        best, *others = helpful
        yield f"What helps most: {_effect(before, best, sampled)}"
        if any(each.name == "tiles" and each.share >= best.share + WORTHWHILE for each in others):
            yield "Tiles cover more, but mostly by enlarging the images, which adds no detail."
    elif remedies:
        yield "None of the remedies that were tried is worth making."


def only_raises_cap(before: Coverage, remedy: Remedy) -> bool:
    """Whether a remedy leaves the anchors, the input and the share as they are."""
    same_input = remedy.cost == 1 and remedy.median_size == before.median_size
    return same_input and remedy.covered == before.covered and not remedy.verdict


def _effect(before: Coverage, remedy: Remedy, sampled: bool) -> str:
    """A sample gives only a gain, since its shares would differ from those of the whole."""
    name, gain = f"{remedy.name} ({remedy.change})", remedy.share - before.share
    if only_raises_cap(before, remedy):
        return f"{name} makes room for all the boxes."
    effect = f"covers {percent(remedy.share)}"
    if gain < WORTHWHILE:
        gain = before.under_8_px - remedy.under_8_px
        effect = f"leaves {percent(remedy.under_8_px)} under 8 px"
    if sampled:
        boxes = counted(before.evaluated, "box")
        effect = f"helps about {percent(gain, 0)} of a sample of {boxes}"
    pixels = times(remedy.pixels / before.pixels_per_image, "pixels")
    return f"{name} {effect}, at {pixels or times(remedy.cost, 'anchors') or 'no extra cost'}."


def drawbacks(remedies: Sequence[Remedy], losses_of: Sequence[Remedy]) -> Iterator[str]:
    """`fit`'s verdict on the remedies that move anchors, and the sizes that some remedies lose."""
    for remedy in remedies:
        if remedy.verdict:
            yield f"On {remedy.name}, `fit` says {remedy.verdict}. {remedy.reason}"
    for remedy in losses_of:
        if remedy.loses:
            sizes = ", ".join(remedy.loses)
            yield f"With {remedy.name}, fewer boxes of {sizes} px in the image are covered."


def times(factor: float, noun: str) -> str:
    """`4 times the pixels`, or nothing if there are hardly more."""
    return f"{short_number(factor, 1)} times the {noun}" if factor >= _SAME_COST else ""
