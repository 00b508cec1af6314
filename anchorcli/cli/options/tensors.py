"""The options that say how to read a model's output tensors."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from anchorcli.base.errors import InputError
from anchorcli.base.text import counted
from anchorcli.cli.options.groups import OptionGroup
from anchorcli.cli.options.values import Values, numbers
from anchorcli.cli.output.printing import note
from anchorcli.detector.output_rules import BoxForm, Layout

if TYPE_CHECKING:
    from anchorcli.base.arrays import Floats

T = TypeVar("T")

_PANEL = "Tensors"


@dataclass(frozen=True)
class TensorOptions(OptionGroup):
    """`--scores`, and what the files do not say about themselves."""

    scores: Annotated[
        list[Path] | None,
        typer.Option(
            "--scores", metavar="FILE", help="A tensor of scores. Repeats.", rich_help_panel=_PANEL
        ),
    ] = None
    dtypes: Annotated[
        list[str] | None,
        typer.Option(
            "--dtype",
            metavar="TYPE",
            help="Of .bin files: float32, uint8, int8 ... Once, or once a file.",
            rich_help_panel=_PANEL,
        ),
    ] = None
    quants: Annotated[
        list[Values] | None,
        numbers(
            "--quant",
            "SCALE,ZERO",
            "A value is (stored - ZERO) x SCALE. Once, or once a file.",
            rich_help_panel=_PANEL,
        ),
    ] = None
    layout: Annotated[
        Layout | None,
        typer.Option(
            "--layout",
            metavar="LAYOUT",
            help="channels-first, channels-last or bases-first.",
            rich_help_panel=_PANEL,
        ),
    ] = None
    boxes: Annotated[
        BoxForm | None,
        typer.Option(
            "--boxes",
            metavar="FORM",
            help="raw, sigmoid, or the format of decoded ones: xyxy, cxcywh ...",
            rich_help_panel=_PANEL,
        ),
    ] = None

    def read(self, raw: Sequence[Path]) -> tuple[list["Floats"], list["Floats"]]:
        """The tensors in `raw` and those of `--scores`, dequantized."""
        from anchorcli.io.tensors import dequantize, read_tensor

        paths = [*raw, *(self.scores or ())]
        dtypes = _for_each(self.dtypes, "--dtype", len(paths))
        tensors = [read_tensor(path, dtype) for path, dtype in zip(paths, dtypes, strict=True)]
        quants = _for_each(self.quants, "--quant", len(paths))
        integers = [tensor.dtype.kind != "f" for tensor in tensors]
        if self.quants and len(self.quants) == 1:
            if any(integers):
                quants = [self.quants[0] if integer else None for integer in integers]
            if (count := sum(quant is not None for quant in quants)) > 1:
                note(f"applied one --quant to {count} tensors, though each usually has its own")
        tensors = [
            dequantize(tensor, *quant) if quant else tensor
            for tensor, quant in zip(tensors, quants, strict=True)
        ]
        return tensors[: len(raw)], tensors[len(raw) :]


def _for_each(values: Sequence[T] | None, flag: str, files: int) -> list[T | None]:
    if values and len(values) not in (1, files):
        raise InputError(
            f"{flag} was given {len(values)} times for {counted(files, 'file')}.",
            "Give it once, or once for each file: those of RAW first, then those of --scores.",
        )
    return [values[position % len(values)] if values else None for position in range(files)]
