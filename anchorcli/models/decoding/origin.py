"""What a C file's opening comment says about the model that it is for."""

from typing import Literal, NamedTuple

from anchorcli.models.decoding.columns import Quant


class ModelOrigin(NamedTuple):
    """A decoder's detector and model. What is not known is left empty."""

    detector: str = ""
    evidence: str = ""
    file: str = ""
    dtype: str = ""
    """The type of the model's input, whose `axes` and `quant` follow."""
    axes: Literal["NHWC", "NCHW"] = "NHWC"
    quant: Quant | None = None
    class_names: tuple[str, ...] = ()
    """Indexed by a detection's class."""
