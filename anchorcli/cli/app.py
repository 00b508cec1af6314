"""The `anchorcli` command: its subcommands, each imported only when it is needed."""

import inspect
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from anchorcli.base.errors import InputError, command_line_wording
from anchorcli.cli.options import expand_groups, parameter
from anchorcli.cli.output.printing import say

PANELS = {
    "What are my anchors?": "grid count base-anchors locate export render presets config",
    "Do they suit my data?": "stats match coverage fit",
    "Why are my deployed model's boxes wrong?": "identify recover diff decode check",
    "Lessons: how SSD trains": "loss crop",
}
COMMANDS = {name: panel for panel, names in PANELS.items() for name in names.split()}


def _without_types(parameters: list[Any]) -> list[Any]:
    """Hide Python's types from the help: `<bool>` after a switch, `<path>` after an argument."""
    for each in parameters:
        if each.param_type_name == "argument" or each.is_flag:
            each.display_type_rich = lambda ctx: None
    return parameters


class _Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_types(super().get_params(ctx))

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """The usage line without Typer's braces around required arguments, or doubled dots."""
        pieces = super().collect_usage_pieces(ctx)
        return [re.sub(r"[{}]|\.\.\.(?=.\.\.\.)", "", piece) for piece in pieces]

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Refuse two values for an option that is not a list. Typer would keep only the last."""
        parser = self.make_parser(ctx)
        options: list[Any] = [each for each in self.params if each.param_type_name == "option"]
        single = [each for each in options if not (each.multiple or each.is_flag)]
        for each in single:
            parser.add_option(each, each.opts, each.name, action="append")
        given = parser.parse_args(list(args))[0]
        for each in single:
            if len(set(values := given.get(each.name, ()))) > 1 and not ctx.resilient_parsing:
                raise InputError(
                    f"{each.opts[0]} takes one value, but it was given {' and '.join(values)}.",
                    "Give it once.",
                )
        return super().parse_args(ctx, args)


class _Commands(dict[str, Any]):
    """Commands by name. Looking one up imports `commands/NAME.py` and wraps its function."""

    def get(self, name: str, default: Any = None) -> Any:
        if name not in self:
            return default
        function = name.replace("-", "_")
        module = import_module(f"anchorcli.cli.commands.{function}")
        single = typer.Typer(add_completion=False)
        command = expand_groups(getattr(module, function))
        # Typer would keep the docstring's line breaks, whatever the terminal's width.
        text = re.sub(r"(?<!\n)\n(?!\n)", " ", inspect.getdoc(command) or "")
        single.command(name, cls=_Command, help=text, rich_help_panel=COMMANDS[name])(command)
        return typer.main.get_command(single)


class _LazyGroup(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.commands = _Commands(dict.fromkeys(COMMANDS))

    def get_params(self, ctx: Any) -> list[Any]:
        return _without_types(super().get_params(ctx))

    def invoke(self, ctx: Any) -> Any:
        # Typer would exit with 1 when the reader closes the pipe, but here 1 means a finding.
        try:
            with suppress(BrokenPipeError):
                return super().invoke(ctx)
        finally:
            with suppress(BrokenPipeError):
                sys.stdout.flush()


app = typer.Typer(
    cls=_LazyGroup,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from anchorcli import __version__

        print(f"anchorcli {__version__}", flush=True)
        raise typer.Exit


@app.callback()
def anchorcli(
    version: Annotated[
        bool, parameter("--version", "Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Compute, draw, check and fit an object detector's anchor boxes, without its framework.

    Example: anchorcli grid --shape 640x832
    """


@command_line_wording()
def main(arguments: Sequence[str]) -> int:
    """Run one command line and return its exit code. Every error is printed here."""
    try:
        code = app(list(arguments) or ["--help"], prog_name="anchorcli", standalone_mode=False)
    except InputError as error:
        return _fail(error.headline, error.remedy)
    except typer.TyperException as error:
        command = getattr(getattr(error, "ctx", None), "command_path", "anchorcli")
        message = error.format_message().replace("Value error, ", "")
        headline, _, remedy = message.partition("\n")
        return _fail(headline, remedy or f"See `{command} --help`.")
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        return _fail(f"{place}{error.strerror or error}.", "Check the path and the free space.")
    except MemoryError:
        return _fail("out of memory.", "Use a smaller input or shape.")
    return code or 0


def _fail(headline: str, remedy: str) -> int:
    for line in filter(None, (f"error: {headline}", remedy)):
        say(line)
    return 2
