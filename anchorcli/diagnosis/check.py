"""`check`: everything that is wrong in a detector, with the lines of its file."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from anchorcli.base.arguments import checked
from anchorcli.base.errors import InputError
from anchorcli.base.results import Result
from anchorcli.base.shapes import ShapeLike
from anchorcli.base.text import counted
from anchorcli.detector.faults import Fault, find_faults
from anchorcli.detector.file import to_tables
from anchorcli.detector.model import Detector
from anchorcli.detector.source import Finding, MistakeError, Source


@dataclass(frozen=True)
class Checkup(Result):
    """What `check` found, errors first."""

    findings: tuple[Finding, ...]

    @property
    def errors(self) -> int:
        """How many findings are errors."""
        return sum(finding.severity == "error" for finding in self.findings)

    @property
    def warnings(self) -> int:
        """How many findings are warnings."""
        return len(self.findings) - self.errors

    def summary(self) -> str:
        """The numbers of errors and warnings."""
        return f"{counted(self.errors, 'error')}, {counted(self.warnings, 'warning')}"


@checked
def check(
    detector: Detector | Source,
    shape: ShapeLike | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Checkup:
    """Look for mistakes in a detector, at `shape` or at its default shape.

    Given what `read_config` returns, it also reports what only the file shows, with lines, and a
    setting that cannot form a detector is a finding. A wrong `shape` or override is an error.
    """
    source = detector if isinstance(detector, Source) else Source("", to_tables(detector))
    findings = list(source.findings)
    try:
        for rule, key, severity, message, remedy in _faults(source, shape, overrides):
            path, line = source.line(key, overrides)
            findings.append(Finding(rule, severity, message, remedy, path or None, line))
    except MistakeError as mistake:
        findings.append(mistake.finding)
    return Checkup(tuple(sorted(findings, key=lambda f: (f.severity != "error", f.line or 0))))


def _faults(
    source: Source, shape: ShapeLike | None, overrides: Mapping[str, Any] | None
) -> list[Fault]:
    try:
        detector = source.detector(overrides)
    except InputError as error:
        if error.key is None:
            raise
        return [Fault("invalid", error.key, "error", error.cause, error.remedy)]
    try:
        lattice = detector.lattice(shape)
    except InputError as error:
        if shape is not None:
            raise
        return [Fault("invalid", "input", "error", error.cause, error.remedy)]
    return find_faults(lattice)
