"""The MultiBox loss of a batch, as training computes it and a picture shows it."""

from collections.abc import Mapping
from dataclasses import dataclass

from anchorcli.base.arrays import Floats, Ints
from anchorcli.detector.anchors import Anchors


@dataclass(frozen=True, eq=False)
class LossTerms:
    """The loss of some anchors. Each sum is divided by the positives of the whole batch."""

    positives: int
    negatives: int
    hard_negatives: int
    location: float
    """Smooth L1 over the positives, before alpha."""
    confidence: float
    """Softmax cross-entropy over the positives and the hard negatives."""
    total: float
    """confidence + alpha * location."""
    without_mining: float
    """What `total` would be if every negative counted."""


@dataclass(frozen=True, eq=False)
class Loss(LossTerms):
    """The loss of a batch with M boxes, P positives and K hard negatives."""

    alpha: float
    levels: Mapping[int, LossTerms]
    """Each level's part, by its number. The parts add up to the whole."""
    anchors: Anchors
    boxes: Floats
    """(M, 4) xyxy, in tensor pixels."""
    image: Ints
    """(M,) each box's index in the batch."""
    matches: Ints
    """(P, 3) each positive's image, anchor and row of `boxes`, sorted."""
    targets: Floats
    """(P, 4) each positive's encoded box."""
    smooth_l1: Floats
    """(P,) each positive's location loss, undivided."""
    mined: Ints
    """(K, 2) each hard negative's image and anchor, sorted."""
    cross_entropy: Floats
    """(B, N) every anchor's confidence loss, undivided, whether or not it counts."""
    notes: tuple[str, ...]
    """What was assumed or left out."""
