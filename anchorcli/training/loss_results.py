"""Moved to `loss`."""

from anchorcli.training.loss import Loss as Loss
from anchorcli.training.loss import LossTerms as LossTerms
