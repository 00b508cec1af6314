"""Options that mean the same on every command, and parsers for their values."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from anchorcli.base.errors import InputError
from anchorcli.base.shapes import Shape, as_shape
from anchorcli.base.text import parse_number, parse_numbers

T = TypeVar("T")


def parsed(flag: str, parse: Callable[[str], T], metavar: str, help: str, **settings: Any) -> Any:
    """An option whose text goes through `parse`, and whose errors name it."""

    def parser(text: Any) -> T:
        try:
            return parse(str(text))
        except InputError as error:
            raise typer.BadParameter(str(error)) from None

    return typer.Option(flag, parser=parser, metavar=metavar, help=help, **settings)


def number(flag: str, help: str, high: float = 1e6, **settings: Any) -> Any:
    """An option for one finite number or fraction, from 0 to `high`."""

    def parse(text: str) -> float:
        value = parse_number(text)
        if not 0 <= value <= high:
            raise InputError(f"{text} is out of range.", f"Give a number from 0 to {high:g}.")
        return value

    return parsed(flag, parse, "NUMBER", help, **settings)


class Values(tuple[float, ...]):
    """The comma-separated numbers of one option. Typer would read a plain tuple as several."""


def numbers(flag: str, metavar: str, help: str, **settings: Any) -> Any:
    """An option for as many comma-separated numbers as `metavar` names, such as `X,Y`."""

    def parse(text: str) -> Values:
        values = parse_numbers(text)
        if len(values) != metavar.count(",") + 1:
            raise InputError(f"{text!r} has the wrong number of values.", f"Give {metavar}.")
        return Values(values)

    return parsed(flag, parse, metavar, help, **settings)


def output(help: str) -> Any:
    """The `-o` option."""
    return typer.Option("--output", "-o", metavar="FILE", help=help)


ShapeOption = Annotated[
    Shape | None,
    parsed("--shape", as_shape, "HxW", "The tensor's height, then width, if not the usual ones."),
]
ImageShapeOption = Annotated[
    Shape | None,
    parsed("--image-shape", as_shape, "HxW", "The picture's height, then width, before resizing."),
]
LevelsOption = Annotated[
    list[int] | None, typer.Option("--level", "-l", metavar="N", help="Only this level. Repeats.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
SeedOption = Annotated[
    int, typer.Option("--seed", min=0, metavar="N", help="The same seed gives the same result.")
]
PlotOption = Annotated[
    Path | None, typer.Option("--plot", metavar="FILE", help="Also draw a chart into this file.")
]
