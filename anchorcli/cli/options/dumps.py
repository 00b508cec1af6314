"""Options of the commands that read dumped anchors."""

from typing import Annotated, Literal, TypeAlias

import typer

from anchorcli.base.shapes import BoxFormat
from anchorcli.cli.options.values import number

Format: TypeAlias = Literal[BoxFormat, "xy", "yx"]

_HELP = "A file's, if known: xyxy, xywh, cxcywh, yxyx, cycxhw; xy or yx for centers."

BoxFormatOption = Annotated[Format | None, typer.Option(metavar="FORMAT", help=_HELP)]
BoxFormatsOption = Annotated[
    list[Format] | None,
    typer.Option("--box-format", metavar="FORMAT", help=f"{_HELP} Repeat it for A, then B."),
]
ToleranceOption = Annotated[
    float, number("--tolerance", "The pixels by which an edge may be off.", high=1000)
]
