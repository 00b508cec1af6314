"""The options that say how to read a model's output tensors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from anchorcli.base.errors import InputError
from anchorcli.base.text import counted
from anchorcli.cli.options import OptionGroup, Values, numbers, parameter
from anchorcli.cli.output.printing import note
from anchorcli.detector.output_rules import BoxForm, Layout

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
            "Scale and zero point of a quantized output. "
            "Give it once per tensor, with those of --scores last.",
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

    columns: Annotated[
        str | None,
        _option(
            "--columns ORDER",
            "Order of an anchor's values, such as classes,box. The parts are box, keypoints, "
            "objectness and classes. Detected by default.",
        ),
    ] = None

    def stated(self) -> dict[str, Any]:
        """The options that were given for a model file, which states its own types and scales."""
        if self.scores or self.dtypes or self.quants:
            raise InputError(
                "--scores, --dtype and --quant are for saved outputs.",
                "Leave them out, since the model file describes its outputs.",
            )
        stated = {"layout": self.layout, "boxes": self.boxes, "columns": self.columns}
        return {key: value for key, value in stated.items() if value}

    def read(self, raw: Sequence[Path]) -> dict[str, Any]:
        """The files' tensors and these options, as keywords of `decode`."""
        from anchorcli.io.tensors import read_tensors
        from anchorcli.models.decoding.layout.plan import per_tensor

        paths, dtypes = [*raw, *(self.scores or ())], self.dtypes or ()
        if len(dtypes) not in (0, 1, len(paths)):
            raise InputError(
                f"--dtype was given {len(dtypes)} times for {counted(len(paths), 'file')}.",
                "Give it once, or once for each file: those of RAW first, then those of --scores.",
            )
        files = [
            read_tensors(p, dtypes[k % len(dtypes)] if dtypes else None)
            for k, p in enumerate(paths)
        ]
        names = [
            f"{path}:{key}" if key else path
            for path, file in zip(paths, files, strict=True)
            for key in file
        ]
        tensors = [tensor for file in files for tensor in file.values()]
        quants = per_tensor(self.quants, tensors)
        if len(set(quants) - {None}) > 1 or len(set(dtypes)) > 1:
            # Options cannot be tied to the files by their places on the command line.
            described = (
                f"{name} as {tensor.dtype}"
                + (f" with --quant {quant[0]:g},{quant[1]:g}" if quant else "")
                for name, tensor, quant in zip(names, tensors, quants, strict=True)
            )
            note(f"read {'; '.join(described)}")
        unnamed = sum(map(len, files[: len(raw)]))
        arrays = {"raw": tensors[:unnamed], "scores": tensors[unnamed:], "quant": quants}
        return arrays | {"layout": self.layout, "boxes": self.boxes, "columns": self.columns}
