"""A detector as a file states it, before overrides and validation."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from anchorcli.base.arguments import checked
from anchorcli.base.errors import InputError
from anchorcli.base.results import Result
from anchorcli.base.text import counted, printable
from anchorcli.detector.faults import Rule, Severity
from anchorcli.detector.file import Tables, from_tables
from anchorcli.detector.model import Detector
from anchorcli.detector.override_checks import judge_overrides
from anchorcli.detector.overrides import apply_overrides, key_of


class Line(NamedTuple):
    """A place in a config or in one that it inherits from, as far as it is known."""

    path: str | None = None
    number: int | None = None

    def error(self, cause: str, remedy: str = "") -> InputError:
        """The error for something here that cannot be read."""
        return InputError(cause, remedy, path=self.path, line=self.number)

    def mistake(self, rule: Rule, cause: str, remedy: str) -> "MistakeError":
        """The error for a setting here that is understood, and cannot form a detector."""
        return MistakeError(Finding(rule, "error", cause, remedy, *self))


@dataclass(frozen=True)
class Finding:
    """Something wrong, or likely wrong, in a detector."""

    rule: Rule
    severity: Severity
    message: str
    remedy: str = ""
    path: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        return Line(self.path, self.line).error(self.message).headline


class MistakeError(InputError):
    """A setting that cannot form a detector: a finding for `check`, and an error elsewhere."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding.message, finding.remedy, path=finding.path, line=finding.line)
        self.finding = finding


@dataclass(frozen=True)
class Source(Result):
    """A preset or a config file that has been read."""

    name: str
    """The preset's name or the file's path."""
    tables: Tables
    assumed: tuple[str, ...] = ()
    """What the file leaves unsaid, and the value taken for it."""
    findings: tuple[Finding, ...] = ()
    """Mistakes that only the file's own syntax shows."""
    lines: Mapping[str, Line] = field(default_factory=dict)
    """Where each dotted detector key, or each table, was written."""
    files: tuple[str, ...] = ()
    """The file and every file that it inherits from."""
    fatal: Finding | None = None
    """The mistake that stopped the reading, which leaves `tables` incomplete."""
    needs: Mapping[str, InputError] = field(default_factory=dict)
    """Keys that the file does not settle, each with the error to raise unless it is overridden."""
    settled_by: Mapping[str, str] = field(default_factory=dict)
    """For some of `assumed`, the key or table whose override replaces the assumption."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """What a framework's paste lines need to know about the file, such as its layers."""
    classes: tuple[str, ...] = ()
    """The names of the classes in order, if the file has them."""

    def summary(self) -> str:
        """The name, and how much was assumed."""
        return f"{printable(self.name)}, {counted(len(self.assumed), 'assumption')}"

    @checked
    def detector(self, overrides: Mapping[str, Any] | None = None) -> Detector:
        """The checked detector, with `overrides` as `apply_overrides` takes them."""
        for key, unsettled in self.needs.items():
            if not _states(overrides, key):
                raise unsettled
        if self.fatal:
            raise MistakeError(self.fatal)
        tables = apply_overrides(self.tables, overrides or {})
        try:
            return from_tables(tables)
        except InputError as error:
            if not overrides:
                error.path, error.line = self.line(error.key or "")
            raise

    def edited(self, overrides: Mapping[str, Any]) -> tuple[Detector, list[str]]:
        """The detector with a user's overrides, which must pass `check`, and notes on them."""
        after = self.detector(overrides)
        try:
            before = self.detector() if overrides else after
        except InputError:
            before = None
        return after, judge_overrides(before, after, overrides)

    def assumptions(self, overrides: Mapping[str, Any] | None = None) -> list[str]:
        """What is still assumed once `overrides` are made."""
        return [a for a in self.assumed if not _states(overrides, self.settled_by.get(a, ""))]

    def line(self, key: str, overrides: Mapping[str, Any] | None = None) -> Line:
        """Where a dotted key, or else its table, was written; nowhere once that is overridden."""
        table = key.partition(".")[0]
        if any(key_of(name).partition(".")[0] == table for name in overrides or ()):
            return Line()
        return self.lines.get(key) or self.lines.get(table) or Line(self.name)


def _states(overrides: Mapping[str, Any] | None, key: str) -> bool:
    """Whether an override sets a dotted key, its whole table, or something within it."""
    names = map(key_of, overrides or ())
    return any(f"{name}.".startswith(f"{key}.") or key.startswith(f"{name}.") for name in names)
