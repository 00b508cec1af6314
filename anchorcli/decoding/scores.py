"""From a head's score columns to candidates, best first, without activating every score."""

from dataclasses import dataclass
from math import e
from typing import NamedTuple

import numpy as np

from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.errors import InputError, option, setting, worded
from anchorcli.base.text import counted, short_number
from anchorcli.decoding.columns import SLACK, Columns, row_maximum
from anchorcli.decoding.layout.box_forms import BoxReader
from anchorcli.detector.coders.coder import sigmoid
from anchorcli.detector.output_rules import UNDECODED, Activation, Scores

MAX_CANDIDATES = 1_000_000


class Candidates(NamedTuple):
    """Pairs of an anchor and a class, by falling score and then by index. Each field is (M,)."""

    anchors: Ints
    classes: Ints
    scores: Floats


@dataclass(frozen=True, eq=False)
class Scorer:
    """A score is the activation of a class's value, less `shift`, times `factor`."""

    classes: Columns
    """Without the background."""
    first_class: int
    activation: Activation
    best_class: bool
    shift: Floats | None
    """(N,) the log of softmax's denominator."""
    factor: Floats | None
    """(N,) the objectness."""

    def score(self, values: Floats, anchors: Ints | slice) -> Floats:
        """The scores of the (M, C) `values` of these anchors."""
        if self.shift is not None:
            values = np.exp(values - self.shift[anchors, None])
        elif self.activation == "sigmoid":
            values = sigmoid(values)
        return values if self.factor is None else values * self.factor[anchors, None]

    def best_scores(self, minimum: float) -> Floats:
        """Each anchor's highest score, (N,). Some that are under `minimum` may be given as 0."""
        if self.factor is not None:
            likely = np.flatnonzero(self.factor >= minimum)
            if len(likely) < len(self.factor) / 8:
                best = np.zeros(len(self.factor))
                best[likely] = self._best(self.classes.rows(likely).max(1), likely)
                if best.max() >= minimum:
                    return best
        return self._best(self.classes.highest(), slice(None))

    def _best(self, highest: Floats, anchors: Ints | slice) -> Floats:
        # Activations keep order, so only each anchor's highest value needs one.
        _check_numbers(highest)
        return self.score(highest[:, None], anchors)[:, 0]

    def top(self, best: Floats, minimum: float, count: int) -> Candidates:
        """The best candidates that reach `minimum`: at least `count` of them, or else all."""
        anchors = np.flatnonzero(best >= minimum)
        last_tie = len(best)
        if len(anchors) > count:
            # Whatever outscores the best class of the count-th anchor belongs to one before it.
            passing = best[anchors]
            minimum = float(np.partition(passing, -count)[-count])
            ties = anchors[passing == minimum]
            last_tie = ties[count - np.count_nonzero(passing > minimum) - 1]
            anchors = anchors[(passing > minimum) | (passing == minimum) & (anchors <= last_tie)]

        parts, found = [], 0
        for chunk in np.array_split(anchors, len(anchors) * self.classes.width // 2**18 + 1):
            values = self.classes.rows(chunk)
            if self.best_class:
                part = chunk, values.argmax(1), best[chunk]
            else:
                scores = self.score(values, chunk)
                needed = np.where(chunk <= last_tie, minimum, np.nextafter(minimum, np.inf))
                row, column = np.nonzero(scores >= needed[:, None])
                part = chunk[row], column, scores[row, column]
            parts.append(part)
            found += len(part[0])
            if found > MAX_CANDIDATES:
                cause = f"over {MAX_CANDIDATES:,} scores reach the minimum, which is the limit."
                raise InputError(cause, f"Raise {option('min_score')}.")
        anchors, classes, scores = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(-scores, kind="stable")
        return Candidates(anchors[order], classes[order] + self.first_class, scores[order])


def are_probabilities(columns: Columns) -> bool:
    """Whether values are all from 0 to 1. Logits never are, since most anchors hold nothing."""
    return columns.within(-SLACK, 1 + SLACK)


def build_scorer(
    objectness: Columns,
    classes: Columns,
    rules: Scores,
    activation: Activation | None,
    boxes: BoxReader,
    notes: list[str],
) -> Scorer:
    """A scorer that applies `activation`, or what the values lack of the detector's own."""
    if not classes.width:
        remedy = (
            f"Pass them as {option('scores')}, or use {worded(cli='--all', python='decode_all')}."
        )
        raise InputError("the tensors hold no scores.", remedy)
    if classes.width == 1 and rules.background != "none":
        raise InputError(
            "the scores have one column, which this detector takes for the background.",
            f"If it is a class, use {setting('scores.background', 'none')} "
            f"and {setting('scores.activation', 'sigmoid')}.",
        )
    if boxes.form not in UNDECODED and activation is None:
        classes = _without_extras(classes, notes)
    pending = _activation(classes, rules, activation, notes)

    factor = _objectness(objectness, activation, pending, notes) if objectness.width else None
    # OpenCV's Darknet reader, whose boxes are fractions, has multiplied the two.
    if boxes.fractions and factor is not None and _multiplied(factor, classes):
        notes.append("the class scores are already multiplied by the objectness")
        factor = None
    shift = None
    if pending == "softmax":
        shift = classes.reduce(_log_sum_exp)
        _check_numbers(shift)
    first = int(rules.background == "first")
    foreground = classes[first : classes.width - (rules.background == "last")]
    return Scorer(foreground, first, pending, rules.best_class, shift, factor)


def _activation(
    classes: Columns, rules: Scores, given: Activation | None, notes: list[str]
) -> Activation:
    """What is still to be applied to the classes."""
    if not are_probabilities(classes):
        if (given or rules.activation) == "none":
            notes.append(f"the scores are not from 0 to 1; for logits, use {option('activation')}")
        return given or rules.activation
    if given:
        if given != "none":
            notes.append(f"every score was from 0 to 1 already, so {given} may be applied twice")
        return given
    # What the activation makes of 0 and of 1, beside other classes that are 1 and 0.
    name, rest = "softmax" if rules.activation == "softmax" else "sigmoid", classes.width - 1
    low, high = (1 / (e + rest), e / (e + rest)) if name == "softmax" else (0.5, e / (e + 1))
    if classes.within(low * (1 - SLACK), high * (1 + SLACK)):
        raise InputError(
            f"every score is from {low:.2g} to {high:.2g}, as if {name} has been applied twice.",
            f"Save the outputs before you activate them, or pass {option('activation', 'none')}.",
        )
    if rules.activation == "softmax" and abs(classes.sample.sum(1).mean() - 1) > 0.5:
        raise InputError(
            "the scores are all from 0 to 1, but do not add up to 1 as a softmax's do.",
            f"If they are probabilities, pass {option('activation', 'none')}; otherwise softmax.",
        )
    if rules.activation != "none":
        notes.append(
            f"the scores are already activated, all from 0 to 1, so no {rules.activation} was "
            f"applied; {option('activation')} overrides this"
        )
    return "none"


def _without_extras(classes: Columns, notes: list[str]) -> Columns:
    """The probabilities of a finished export, which may have masks or keypoints beside them."""
    inside = (np.abs(classes.sample - 0.5) <= 0.5 + SLACK).all(0)
    leading, trailing = inside.argmin(), inside[::-1].argmin()
    kept = classes[:leading] if leading else classes[classes.width - trailing :]
    if not kept.width or not are_probabilities(kept):
        return classes
    notes.append(
        f"ignored the {'last' if leading else 'first'} {classes.width - kept.width} of the "
        f"{classes.width} class columns, which are not probabilities and may be masks or keypoints"
    )
    return kept


def _objectness(
    column: Columns, given: Activation | None, pending: Activation, notes: list[str]
) -> Floats:
    """Each anchor's objectness, (N,), from 0 to 1. `pending` is what the classes still need."""
    values = column.highest()
    _check_numbers(values)
    ready = given in (None, "none") and are_probabilities(column)
    if ready != (pending == "none"):
        notes.append(f"the objectness is {'already' if ready else 'not'} activated, unlike classes")
    return values.clip(0, 1) if ready else sigmoid(values)


def _multiplied(objectness: Floats, classes: Columns) -> bool:
    """Whether no class outscores its objectness, which on the background only a product does."""
    gaps = objectness - classes.highest()
    return bool((gaps >= 0).all() and (gaps > 0).mean() > 0.5)


def _log_sum_exp(logits: Floats) -> Floats:
    highest = row_maximum(logits)
    total = np.einsum("...c->...", np.exp(logits - highest[..., None]))
    return np.asarray(highest + np.log(total, dtype=np.float64))


def _check_numbers(values: Floats) -> None:
    if count := np.count_nonzero(~(values < 1e9)):
        raise InputError(
            f"the scores hold NaN, infinity or huge numbers, at {counted(int(count), 'anchor')}.",
            "Check the tensors' type and quantization, and that the model's input was normalized.",
        )


def describe_scores(best: Floats, minimum: float) -> str | None:
    """A remark on each anchor's best score, (N,), if they are unlike a working model's."""
    if (top := max(best.max(), 0)) < minimum:
        return f"no score reaches the minimum of {minimum:.3g}; the best is {short_number(top)}"
    if np.count_nonzero(best > 0.5) > len(best) * 0.75:
        return "nearly every anchor scores over 0.5; check the activation and background column"
    return None
