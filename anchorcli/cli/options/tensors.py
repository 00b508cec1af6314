"""The options that say how to read a model's output tensors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import anchorcli
from anchorcli.base.errors import InputError
from anchorcli.base.text import counted
from anchorcli.cli.options import OptionGroup, Values, numbers, parameter
from anchorcli.cli.output.printing import note
from anchorcli.detector.output_rules import BoxForm, Layout

if TYPE_CHECKING:
    from anchorcli.base.arrays import Floats

T = TypeVar("T")

_option = partial(parameter, panel="Tensors")


@dataclass(frozen=True)
class TensorOptions(OptionGroup):
    """`--scores`, and what the files do not say about themselves."""

    scores: Annotated[
        list[Path] | None,
        _option("--scores FILE", "An output that holds the class scores. Repeatable."),
    ] = None
    dtypes: Annotated[
        list[str] | None,
        _option(
            "--dtype TYPE",
            "Number type of .bin files, such as float32 or uint8. Give it once, or once per file.",
        ),
    ] = None
    quants: Annotated[
        list[Values] | None,
        numbers(
            "--quant SCALE,ZERO",
            "Scale and zero point of a quantized output. Give it once, or once per file.",
            "Tensors",
        ),
    ] = None
    layout: Annotated[
        Layout | None,
        _option(
            "--layout LAYOUT",
            "Order of the axes: channels-first, channels-last or bases-first. Detected by default.",
        ),
    ] = None
    boxes: Annotated[
        BoxForm | None,
        _option(
            "--boxes FORM",
            "What the box values are: raw (regression outputs), sigmoid (raw, after a sigmoid), "
            "or decoded boxes in a format such as xyxy or cxcywh. Detected by default.",
        ),
    ] = None

    def read(self, raw: Sequence[Path]) -> tuple[list["Floats"], list["Floats"]]:
        """The tensors in `raw` and those of `--scores`, dequantized."""
        paths = [*raw, *(self.scores or ())]
        tensors = list(map(anchorcli.read_tensor, paths, _per_file(self.dtypes, "--dtype", paths)))
        quants = _per_file(self.quants, "--quant", paths)
        integers = [tensor.dtype.kind != "f" for tensor in tensors]
        if self.quants and len(self.quants) == 1:
            if any(integers):
                quants = [self.quants[0] if integer else None for integer in integers]
            if (count := sum(quant is not None for quant in quants)) > 1:
                note(f"applied one --quant to {count} tensors, though each usually has its own")
        tensors = [
            anchorcli.dequantize(tensor, *quant) if quant else tensor
            for tensor, quant in zip(tensors, quants, strict=True)
        ]
        return tensors[: len(raw)], tensors[len(raw) :]


def _per_file(values: Sequence[T] | None, flag: str, files: Sequence[Path]) -> list[T | None]:
    if values and len(values) not in (1, len(files)):
        raise InputError(
            f"{flag} was given {len(values)} times for {counted(len(files), 'file')}.",
            "Give it once, or once for each file: those of RAW first, then those of --scores.",
        )
    return [values[k % len(values)] if values else None for k in range(len(files))]
