"""The normalization to run a model with: the user's, the file's, a preset's or a common one."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike

from anchorcli.base.errors import InputError, option
from anchorcli.detector.resize import Channels, Normalization
from anchorcli.models.evidence.reading import ModelReading
from anchorcli.models.files.graph import GRAY
from anchorcli.models.files.model import Model

_RANGES = (
    (0, 255),
    (127.5, 127.5),
    (0, 1),
    ((123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),
    ((123, 117, 104), 1),
)
"""The common means and standard deviations, for red, green and blue."""


class Stated(NamedTuple):
    """What the user knows of the normalization."""

    mean: float | Sequence[float] | None = None
    std: float | Sequence[float] | None = None
    channels: Channels | None = None

    @property
    def has_range(self) -> bool:
        """Whether a mean or a deviation was given."""
        return self.mean is not None or self.std is not None

    def over(self, guess: Normalization) -> Normalization:
        """`guess`, changed to what was stated. Of mean and deviation, one alone replaces both."""
        channels = self.channels or guess.channels
        if self.has_range:
            mean, std = 0 if self.mean is None else self.mean, 1 if self.std is None else self.std
            return _normalization(mean, std, channels, guess.pad)
        if channels == guess.channels:
            return guess
        return _normalization(np.flip(guess.mean), np.flip(guess.std), channels, guess.pad)


def _normalization(mean: ArrayLike, std: ArrayLike, channels: str, pad: int) -> Normalization:
    numbers = {"mean": np.squeeze(mean).tolist(), "std": np.squeeze(std).tolist()}
    try:
        return msgspec.convert({**numbers, "channels": channels, "pad": pad}, Normalization)
    except msgspec.ValidationError:
        raise InputError(
            f"{option('mean')} and {option('std')} each take one number, or one per channel.",
            "Give one or three numbers, and a deviation above 0.",
        ) from None


def own_normalization(model: Model, reading: ModelReading, stated: Stated) -> Normalization | None:
    """The user's normalization, or else the file's, or else the detector's."""
    own, of_file = reading.normalization, model.normalization
    if of_file:
        own = replace(of_file, pad=(own or of_file).pad)
    if own is None and not stated.has_range:
        return None
    return stated.over(own or Normalization(mean=0, std=1))


def normalizations(stated: Stated) -> list[Normalization]:
    """The common normalizations that agree with what the user stated."""
    common = [Normalization(mean, std, pad=GRAY) for mean, std in _RANGES]
    orders = [Stated(channels="rgb"), Stated(channels="bgr")]
    return list(dict.fromkeys(stated.over(order.over(n)) for n in common for order in orders))
