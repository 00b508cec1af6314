"""Options of the commands that read dumped anchors."""

from typing import Annotated

import typer

from anchorcli.cli.options import number
from anchorcli.core.schema import BoxFormat

BoxFormatOption = Annotated[
    BoxFormat | None,
    typer.Option(metavar="FORMAT", help="A file's, if known: xyxy, xywh, cxcywh, yxyx or cycxhw."),
]
ToleranceOption = Annotated[
    float, number("--tolerance", "The pixels by which an edge may be off.", high=1000)
]
