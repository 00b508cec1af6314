"""Telling which of the scores' activations an export has already applied."""

from dataclasses import replace
from math import e

import numpy as np

from anchorcli.base.errors import InputError, option, setting, worded
from anchorcli.detector.dimensions import MASKS
from anchorcli.detector.output_rules import UNDECODED, Activation, BoxForm, Scores
from anchorcli.models.decoding.columns import SLACK, Columns, are_probabilities, from_0_to_1, spread
from anchorcli.models.decoding.frame import BoxPlan, Frame, ScorePlan
from anchorcli.models.decoding.layout.decoded import median
from anchorcli.models.decoding.layout.head import NOISY, Head

# Three quarters of the anchors must pass a score for it to be typical: no crowd covers so many.
_TYPICAL = 0.25
# An untrained model scores about 0.5 everywhere, and is a fair way to test a port. So a typical
# score over the first gets a note, and only one over the second is refused.
_UNTRAINED, _SATURATED = 0.5, 0.9
# Quantization rounds a softmax's many small values down, so its sum may miss 1 by this much.
_SOFTMAX_SLACK = 0.5
# Mask coefficients have a mean within this of 0. With more than a few classes, most of an anchor's
# logits are at least this far below them.
_MASK_RANGE, _FEW_CLASSES = 1, 8
# On the background, a class that has been multiplied by its objectness is under the first. A
# column fires alone if it is over the second, and the other column is under that share of it.
_NOTHING, _ALONE = 0.01, 0.1


def settle_scores(
    head: Head, rules: Scores, given: Activation | None, boxes: BoxPlan, notes: list[str]
) -> ScorePlan:
    """A plan that applies the `given` activation, or what the values lack of the detector's own."""
    if not head.classes.width:
        every = worded(cli="--all", python="`decode_all`")
        raise InputError(
            "the tensors hold no scores.", f"Pass them as {option('scores')}, or use {every}."
        )
    if head.classes.width == 1 and rules.background != "none":
        raise InputError(
            "the scores have one column, which this detector takes for the background.",
            f"If it is a class, use {setting('scores.background', 'none')} "
            f"and {setting('scores.activation', 'sigmoid')}.",
        )
    if boxes.form not in UNDECODED:
        if given in (None, "none"):
            head = _without_extras(head, notes)
        head = _without_false_objectness(head, notes)
    head = _without_masks(head, notes).without_idle_class()
    pending = _pending(head.classes, rules, given, notes)

    ready = not head.objectness.width or (
        given in (None, "none") and are_probabilities(head.objectness)
    )
    if head.objectness.width and ready != (pending == "none"):
        notes.append(
            f"the objectness is {'already' if ready else 'not'} activated, unlike the classes"
        )
    # OpenCV's Darknet reader, whose boxes are fractions, has multiplied the two.
    if boxes.unit != (1, 1) and head.objectness.width and ready and _multiplied(head):
        notes.append("the class scores are already multiplied by the objectness")
        head = replace(head, objectness=head.objectness[:0])
    return head.score_plan(pending, "none" if ready else "sigmoid")


def judge_scores(frame: Frame, form: BoxForm, *, insisted: bool) -> list[str]:
    """Refuse, or give a note on, scores that find an object nearly everywhere."""
    typical = np.sort(frame.best_classes(spread(frame.lattice.total))[1])
    typical = typical[int(len(typical) * _TYPICAL)]
    # Beside decoded boxes, keypoints in fractions of the input can pass for probabilities.
    most = _SATURATED if form in UNDECODED else _UNTRAINED
    if typical > most and not insisted:
        raise InputError(
            f"nearly every anchor scores over {most}, so these are not this detector's scores.",
            "Check the quantization, the order of the columns, and scores.background, which says "
            f"where the background is. A pose model needs {setting('decoding.keypoints', 17)}, or "
            f"its own number. To decode them anyway, state {option('activation')}.",
        )
    note = f"nearly every anchor scores over {_UNTRAINED}, unlike a trained model's"
    return [note] if typical > _UNTRAINED else []


def _pending(
    classes: Columns, rules: Scores, given: Activation | None, notes: list[str]
) -> Activation:
    """The activation that the classes still need."""
    if not are_probabilities(classes):
        if given is None and rules.activation == "none":
            raise InputError(
                "the scores are not from 0 to 1, but this detector applies no activation.",
                f"If they are logits, pass {option('activation', 'sigmoid')} or softmax; "
                "otherwise none.",
            )
        if given == "none":
            notes.append("the scores are not from 0 to 1, so they may be logits")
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
    if name == "softmax" and abs(classes.sample.sum(1).mean() - 1) > _SOFTMAX_SLACK:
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


def _without_extras(head: Head, notes: list[str]) -> Head:
    """A finished export without the masks or keypoints that it has beside its probabilities."""
    classes = head.classes
    inside = (np.abs(classes.sample - 0.5) <= 0.5 + SLACK).all(0)
    leading, trailing = inside.argmin(), inside[::-1].argmin()
    kept = classes[:leading] if leading else classes[classes.width - trailing :]
    if not kept.width or not are_probabilities(kept):
        return head
    notes.append(
        f"ignored the {'last' if leading else 'first'} {classes.width - kept.width} of the "
        f"{classes.width} class columns, which are not probabilities and may be masks or keypoints"
    )
    return replace(head, classes=kept)


def _without_masks(head: Head, notes: list[str]) -> Head:
    """A segmentation head without the mask coefficients after its classes."""
    classes = head.classes
    if classes.width <= MASKS or head.background.width or from_0_to_1(classes.sample):
        return head
    own, masks = np.split(classes.sample, [-MASKS], 1)
    if abs(masks.mean()) > _MASK_RANGE or not masks.std(0).all():
        return head
    trimmed = replace(head, classes=classes[:-MASKS])
    look_alike = own.shape[1] > _FEW_CLASSES and own.mean() > masks.mean() - _MASK_RANGE
    if look_alike or trimmed.firing > NOISY:
        return head
    notes.append(f"ignored the last {MASKS} class columns, whose values are mask coefficients")
    return trimmed


def _without_false_objectness(head: Head, notes: list[str]) -> Head:
    """A finished export's head, with the first score column as a class if it behaves like one."""
    if not head.objectness.width or head.objectness[1:].blocks != head.classes.blocks:
        return head
    # A YOLO's classes are not trained on the background, so only products are near 0 there.
    if median(head.classes.sample.max(1)) >= _NOTHING:
        return head
    first = head.objectness
    together = Columns(
        first.lattice, first.tensors, first.blocks, head.classes.width + 1, first.quants
    )
    if not are_probabilities(together) or _multiplied(head):
        return head
    # And an object raises both its objectness and a class, but only one of the products.
    low, high = np.sort([head.objectness.highest(), head.classes.highest()], 0)
    alone = (low < _ALONE * high)[high > _ALONE]
    if alone.sum() <= (~alone).sum():
        return head
    notes.append("read every score column as a class, already multiplied by the objectness")
    return replace(head, objectness=together[:0], classes=together)


def _multiplied(head: Head) -> bool:
    """Whether no class outscores its objectness, which on the background only a product does."""
    if (head.classes.sample > head.objectness.sample).any():
        return False
    gaps = head.objectness.highest() - head.classes.highest()
    return bool((gaps >= 0).all() and median(gaps) > 0)
