"""A fit's verdict in words."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from anchorcli.analysis.fitting.verdict import LEAST_GAIN, LEAST_IMAGES, Gain
from anchorcli.base.errors import option
from anchorcli.base.text import percent

if TYPE_CHECKING:
    from anchorcli.analysis.fitting.fit import Fit

_MOST_HARMS = 3
_LOW_COVERAGE = 0.8


def advise(fit: "Fit") -> list[str]:
    """The recommendation, its grounds, what else to try, and the fit's notes."""
    return [f"Recommendation: {fit.recommendation}.", *_grounds(fit), *_remarks(fit), *fit.notes]


def _grounds(fit: "Fit") -> Iterator[str]:
    if fit.gain.low is None:
        yield f"It takes {LEAST_IMAGES} held-out images to tell a gain from noise."
        return
    if fit.before is None:
        yield "The config gives only the number of anchors, so there are none to keep."
        return
    was, now = percent(fit.before.share), percent(fit.after.share)
    if fit.overall_gain < LEAST_GAIN and fit.before.share >= 1 - LEAST_GAIN:
        yield (
            f"The current anchors already cover {was} of the held-out boxes. A closer fit alone "
            "has not been seen to raise accuracy."
        )
        return
    verb = "rises" if fit.coverage_gain.mean > 0 else "goes"
    yield f"Coverage {verb} from {was} to {now} on held-out images{_interval(fit.coverage_gain)}."
    if fit.recommendation == "change" or fit.worse:
        return
    gain = "With classes weighted equally and lost positives deducted, the gain is"
    if fit.gain.recommendation == "keep":
        yield (
            f"{gain} {100 * fit.gain.mean:z.1f} points{_interval(fit.gain)}. A change needs "
            f"{100 * LEAST_GAIN:g}, and an interval above zero."
        )
    else:
        yield (
            f"{gain} {100 * fit.overall_gain:z.1f} points over all images. Moving anchors puts the "
            f"boxes that they cover now at risk, so a change needs {100 * fit.needed_gain:.1f}."
        )


def _remarks(fit: "Fit") -> Iterator[str]:
    if fit.worse:
        yield "The fitted anchors are worse than the current ones."
        yield from map(str, fit.harms[:_MOST_HARMS])
    elif fit.detector == fit.current:
        yield "Nothing better than the current anchors was found."
    elif (per_cell := fit.detector.per_cell) != fit.current.per_cell:
        counts = ", ".join(map(str, per_cell if len(set(per_cell)) > 1 else per_cell[:1]))
        yield f"The network's head has to change to {counts} anchors per cell."
    if more := fit.addition:
        yield (
            f"{option('add', True)} keeps the current anchors and adds others. That covers "
            f"{percent(more.after.share)}, at the cost of {more.cost - 1:.0%} more anchors and a "
            "new head."
        )
    elif fit.recommendation != "change" and fit.after.share < _LOW_COVERAGE:
        yield "`anchorcli coverage --what-if` scores other remedies, such as a larger input."
    if fit.recommendation == "change":
        yield "New anchors need retraining. Confirm the gain with your validation AP."


def _interval(gain: Gain) -> str:
    if gain.low is None or gain.high is None:
        return ""
    return f" (95% interval: {100 * gain.low:+z.0f} to {100 * gain.high:+z.0f} points)"
