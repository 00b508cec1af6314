"""A fit's verdict in words."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from anchorcli.analysis.fitting.judge import Judgment
from anchorcli.analysis.fitting.verdict import LEAST_GAIN, LEAST_IMAGES, Gain
from anchorcli.analysis.limits import AUTOANCHOR_RECALL
from anchorcli.analysis.remedies import ENOUGH, WORTHWHILE
from anchorcli.base.errors import option
from anchorcli.base.text import per_cell_text, percent

if TYPE_CHECKING:
    from anchorcli.analysis.fitting.fit import Fit

_MOST_HARMS = 3
"""How many of the harmed groups the sentences name. `harms` has them all."""


def advise(fit: "Fit") -> list[str]:
    """The recommendation, its reason, the figures behind it, what else to try, and the notes."""
    verdict = [f"Recommendation: {fit.recommendation}.", reason(fit)]
    return [*verdict, *_grounds(fit), *_remarks(fit), *fit.notes]


def reason(verdict: Judgment) -> str:
    """Why the anchors get their recommendation, in one sentence."""
    if verdict.mends_autoanchor:
        return f"{_replaced(verdict)}, and the new ones pass that check."
    if verdict.harms:
        lead = "For" if verdict.gain.low is not None else "There are few images to go by, but for"
        clause = verdict.harms[0].clause
        return f"{lead} some boxes, the new anchors are worse than the current ones: {clause}."
    if verdict.gain.low is None:
        return (
            f"It takes {LEAST_IMAGES} held-out images to tell a gain from luck, and this dataset "
            f"can spare {verdict.held_out_images or 'none'}."
        )
    if verdict.before is None:
        return "The config gives only the number of anchors, so there are none to keep."
    if verdict.recommendation == "change":
        return "Many more boxes get a good anchor, and no size or class is much worse off."
    if verdict.worse:
        return f"The new anchors are worse than the current ones, because {_cost(verdict)}."
    if _has_little_to_gain(verdict):
        return (
            f"The current anchors already cover {percent(verdict.before.share)} of the held-out "
            "boxes, and a closer fit alone has not been seen to raise accuracy."
        )
    if verdict.overall_gain >= verdict.needed_gain:
        return "The gain varies too much from one image or class to the next to rely on it."
    if verdict.coverage_gain.mean >= LEAST_GAIN and verdict.lost_positives >= WORTHWHILE:
        return f"More boxes would be covered, but too few to be worth the risk: {_cost(verdict)}."
    return "Over all classes, too few boxes would gain for a change to be worth making."


def _cost(verdict: Judgment) -> str:
    if verdict.coverage_gain.mean < 0:
        return "fewer boxes would be covered"
    lost = percent(verdict.lost_positives, 0)
    return f"the boxes that are covered now would lose {lost} of their positives"


def _replaced(verdict: Judgment) -> str:
    recall = verdict.autoanchor.best_possible_recall if verdict.autoanchor else 1
    return (
        "Training would replace the current anchors, since autoanchor finds a best possible "
        f"recall of {recall:.3f} and wants more than {AUTOANCHOR_RECALL}"
    )


def _has_little_to_gain(verdict: Judgment) -> bool:
    share = verdict.before.share if verdict.before else 0
    return verdict.overall_gain < LEAST_GAIN and share >= 1 - LEAST_GAIN


def _grounds(fit: "Fit") -> Iterator[str]:
    yield from map(str, fit.harms[int(fit.worse) : _MOST_HARMS])
    if fit.before and fit.gain.low is not None and not _has_little_to_gain(fit):
        verb = "rises" if fit.coverage_gain.mean > 0 else "goes"
        was, now = percent(fit.before.share), percent(fit.after.share)
        interval = _interval(fit.coverage_gain)
        yield f"Coverage {verb} from {was} to {now} on held-out images{interval}."


def _remarks(fit: "Fit") -> Iterator[str]:
    if fit.detector == fit.current:
        yield "Nothing better than the current anchors was found."
    elif (per_cell := fit.detector.per_cell) != fit.current.per_cell and not fit.worse:
        yield f"The network's head has to change to {per_cell_text(per_cell)} anchors per cell."
    if fit.autoanchor and fit.autoanchor.replaces and not fit.mends_autoanchor:
        yield f"{_replaced(fit)}. To keep them or the new ones, train with --noautoanchor."
    if (dropped := sum(fit.after.dropped.values()) / fit.after.evaluated) >= WORTHWHILE:
        yield f"The loader drops {percent(dropped)} of the boxes. `anchorcli coverage` says why."
    if more := fit.addition:
        yield (
            f"{option('add', True)} keeps the current anchors and adds others. That covers "
            f"{percent(more.after.share)}, at the cost of {more.cost - 1:.0%} more anchors and a "
            "new head."
        )
    elif fit.recommendation != "change" and fit.after.share < ENOUGH:
        yield "`anchorcli coverage --what-if` scores other remedies, such as a larger input."
    if fit.recommendation == "change":
        yield "New anchors need retraining. Confirm the gain with your validation AP."


def _interval(gain: Gain) -> str:
    if gain.low is None or gain.high is None:
        return ""
    return f" (95% interval: {100 * gain.low:+z.0f} to {100 * gain.high:+z.0f} points)"
