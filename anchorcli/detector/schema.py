"""What the tables of a detector file have in common."""

from typing import Annotated, Literal, TypeAlias

import msgspec
from msgspec import Meta

from anchorcli.base.limits import MAX_SIDE
from anchorcli.base.shapes import BoxFormat as BoxFormat

# Both bounds are stated on every float, which also keeps out infinity and NaN.
Positive: TypeAlias = Annotated[float, Meta(ge=1e-6, le=1e6)]
NonNegative: TypeAlias = Annotated[float, Meta(ge=0, le=1e6)]
Fraction: TypeAlias = Annotated[float, Meta(ge=0, le=1)]
Side: TypeAlias = Annotated[int, Meta(ge=1, le=MAX_SIDE)]
Count: TypeAlias = Annotated[int, Meta(ge=0, le=MAX_SIDE)]
Positives: TypeAlias = Annotated[tuple[Positive, ...], Meta(min_length=1)]

Unit: TypeAlias = Literal["pixels", "input", "short-side", "step"]

UNIT_WORDS = {
    "pixels": "pixels",
    "input": "fractions of the input",
    "short-side": "fractions of the short side",
    "step": "cells",
}


class Table(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """One TOML table. Those that come in several kinds are told apart by their `kind` key."""
