"""Declaring arguments and options, and those that mean the same on every command."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Annotated, Any

import typer

from anchorcli.base.errors import InputError
from anchorcli.base.shapes import Shape, as_shape
from anchorcli.base.text import parse_number, parse_numbers


def parameter(
    usage: str,
    help: str,
    parse: Callable[[str], object] | None = None,
    panel: str | None = None,
    **settings: Any,
) -> Any:
    """An option or argument, from its `usage`: `--level -l N`, `--json` or `DATASET`.

    `parse` reads the text, if Typer cannot tell how from the type. `panel` heads it in the help.
    """
    flags = [word for word in usage.split() if word.startswith("-")]
    metavar = " ".join(usage.split()[len(flags) :]) or None

    def parser(text: object) -> object:
        try:
            return parse and parse(str(text))
        except InputError as error:
            raise typer.BadParameter(str(error)) from None

    settings |= {"metavar": metavar, "help": help, "rich_help_panel": panel}
    settings["parser"] = parse and parser
    return typer.Option(*flags, **settings) if flags else typer.Argument(**settings)


def number(usage: str, help: str, high: float = 1e6) -> Any:
    """An option for a decimal or a fraction, from 0 to `high`."""

    def parse(text: str) -> float:
        value = parse_number(text)
        if not 0 <= value <= high:
            raise InputError(f"{text} is out of range.", f"Give a number from 0 to {high:g}.")
        return value

    return parameter(usage, help, parse)


class Values(tuple[float, ...]):
    """The comma-separated numbers of one option. Typer would read a plain tuple as several."""


def numbers(usage: str, help: str, panel: str | None = None) -> Any:
    """An option for as many comma-separated numbers as its `usage` shows, such as `--at X,Y`."""
    names = usage.split()[-1]

    def parse(text: str) -> Values:
        values = parse_numbers(text)
        if len(values) != len(names.split(",")):
            raise InputError(f"{text!r} has the wrong number of values.", f"Give {names}.")
        return Values(values)

    return parameter(usage, help, parse, panel)


def output(help: str) -> Any:
    """The `-o` option."""
    return parameter("--output -o FILE", help)


ShapeOption = Annotated[
    Shape | None,
    parameter(
        "--shape HxW",
        "Network input size as HEIGHTxWIDTH, such as 640x832, or 640 for a square. "
        "Defaults to the detector's.",
        as_shape,
    ),
]
LevelsOption = Annotated[
    list[int] | None,
    parameter("--level -l N", "Only this level, such as 3 for stride 8. Repeatable."),
]
BoxesOption = Annotated[
    list[Values] | None, numbers("--box X1,Y1,X2,Y2", "An object, in image pixels. Repeatable.")
]
JsonOption = Annotated[bool, parameter("--json", "Print the full result as JSON.")]
SeedOption = Annotated[
    int, parameter("--seed N", "Random seed. On one machine, it fixes the result.", min=0)
]
PlotOption = Annotated[
    Path | None, parameter("--plot FILE", "Also draw a chart, as .png, .jpg, .webp, .svg or .pdf.")
]
ReportOption = Annotated[
    Path | None,
    parameter(
        "--report FILE",
        "Also write a report: .html to share, with examples from your images, or .md for a pull "
        "request.",
    ),
]
ToleranceOption = Annotated[
    float, number("--tolerance PIXELS", "How far apart equal anchors may be.", 1000)
]


class OptionGroup:
    """Base of a dataclass whose fields are options. A command takes it as one argument."""

    command_values: Mapping[str, Any] = MappingProxyType({})
    """The values of the command's own options, for a group that depends on one of them."""


def expand_groups(command: Callable[..., None]) -> Callable[..., None]:
    """`command` with each `OptionGroup` replaced by its fields, since Typer has no such groups."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: each.annotation
        for name, each in own.items()
        if isinstance(each.annotation, type) and issubclass(each.annotation, OptionGroup)
    }
    parameters = [each for name, each in own.items() if name not in groups]
    for group in groups.values():
        parameters.extend(inspect.signature(group).parameters.values())

    def expanded(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{f.name: values.pop(f.name) for f in dataclasses.fields(group)})
            object.__setattr__(values[name], "command_values", values)
        command(**values)

    expanded.__doc__ = command.__doc__
    expanded.__annotations__ = {each.name: each.annotation for each in parameters}
    expanded.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [each.replace(kind=inspect.Parameter.KEYWORD_ONLY) for each in parameters]
    )
    return expanded
