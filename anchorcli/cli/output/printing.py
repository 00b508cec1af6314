"""Printing a report as JSON, for a pipe or for a terminal, and notes on standard error."""

import json
import re
import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import msgspec

from anchorcli.base.results import Progress, unreported
from anchorcli.base.text import inert_cell, printable
from anchorcli.reports.description import JoinedNumbers, Report, Table, Verbatim, cell_text


def print_report(report: Report, as_json: bool) -> None:
    """Print the form of `report` that was asked for, or that suits standard output."""
    # A reader such as `head` may stop early. The command goes on, to its notes and exit code.
    with suppress(BrokenPipeError):
        if as_json:
            print(_json(report.data))
        elif isinstance(report.body, str):
            print(printable(report.body))
        elif sys.stdout.isatty():
            from anchorcli.cli.output.terminal import show

            show([report.body] if report.screen is None else report.screen)
            return
        else:
            sys.stdout.write("".join(map(_tab_separated, report.body.values())))
    note(*report.advice)


def note(*messages: str) -> None:
    """Say on standard error what was skipped, inferred or assumed."""
    for message in messages:
        say(message if isinstance(message, Verbatim) else f"note: {message}")


def say(message: str) -> None:
    """Print a line on standard error. In a terminal it is wrapped between words."""
    text = printable(message)
    if sys.stderr.isatty() and not isinstance(message, Verbatim):
        # A `command` stays on one line, so that it can be copied.
        glued = re.sub("`.*?`", lambda command: command[0].replace(" ", "\0"), text)
        width = shutil.get_terminal_size().columns
        text = textwrap.fill(glued, width, break_long_words=False, break_on_hyphens=False)
    with suppress(BrokenPipeError):
        print(text.replace("\0", " "), file=sys.stderr)


@contextmanager
def progress(description: str) -> Iterator[Progress]:
    """A callback that draws a progress bar on standard error, if that is a terminal."""
    if sys.stderr.isatty():
        from anchorcli.cli.output.terminal import progress_bar

        with progress_bar(description) as advance:
            yield advance
    else:
        yield unreported


def _tab_separated(row: Iterable[Any]) -> str:
    return "\t".join(map(_piped, row)) + "\n"


def _piped(value: Any) -> str:
    is_text = isinstance(value, str) and not isinstance(value, JoinedNumbers)
    return inert_cell(value) if is_text else cell_text(value, 6)


def _json(data: object) -> str:
    plain = msgspec.to_builtins(data, enc_hook=_builtin)
    # Escaping everything but ASCII keeps control codes in users' text away from the terminal.
    text = json.dumps(plain, indent=2 if sys.stdout.isatty() else None)
    if "NaN" in text or "Infinity" in text:
        # JSON has no such numbers. Strings are matched too, so that they stay as they are.
        text = re.sub(r'("(?:[^"\\]|\\.)*")|NaN|-?Infinity', lambda m: m[1] or "null", text)
    return text


def _builtin(value: Any) -> object:
    if isinstance(value, Table):
        return value.records()
    if isinstance(value, Iterator):
        return list(value)
    if callable(value):
        return value()
    return value.tolist() if hasattr(value, "tolist") else str(value)
