"""The options for running a model file."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from anchorcli.base.errors import InputError
from anchorcli.base.files import PathLike, model_format
from anchorcli.base.text import parse_numbers
from anchorcli.cli.options import OptionGroup, Values, parameter
from anchorcli.cli.options.detectors import DetectorOptions
from anchorcli.models.formats import require_runnable

_option = partial(parameter, panel="Model file")

PhotoOption = Annotated[
    Path | None,
    _option("--image FILE", "A photo with a clear object in it, to run the model file on."),
]


def _values(text: str) -> Values:
    return Values(parse_numbers(text))


@dataclass(frozen=True)
class ModelOptions(OptionGroup):
    """How pixels become a model's input, where the user knows it."""

    mean: Annotated[
        Values | None,
        _option(
            "--mean LIST",
            "Subtracted from pixel values of 0 to 255: one number, or one per channel. "
            "By default, a normalization that works on the image is looked for.",
            _values,
        ),
    ] = None
    std: Annotated[
        Values | None,
        _option("--std LIST", "Divisor after --mean, such as 255 for inputs from 0 to 1.", _values),
    ] = None
    channels: Annotated[
        Literal["rgb", "bgr"] | None,
        _option("--channels ORDER", "The model's channel order: rgb or bgr."),
    ] = None

    def model_among(self, arguments: Sequence[PathLike], **model_only: object) -> PathLike | None:
        """The model file that `arguments` name, if any. Options for one are refused without it."""
        for argument in arguments:
            require_runnable(argument)
        if any(map(model_format, arguments)):
            if len(arguments) > 1:
                raise InputError("a model file goes alone.", "Name one model, and no other file.")
            return arguments[0]
        for name, value in (asdict(self) | model_only).items():
            if value:
                raise InputError(
                    f"--{name} applies only to a model file.",
                    "Name an .onnx or .tflite file, or leave it out.",
                )
        return None

    def keywords(self, detectors: DetectorOptions) -> dict[str, Any]:
        """These options and the user's detector, if any, as `identify_model` takes them."""
        if not detectors.given and not detectors.edits:
            return asdict(self)
        name, detector = detectors.one(required=True)
        return asdict(self) | {"detector": detector, "name": name}
