"""A detector as a file states it, before overrides and validation."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from anchorcli.core.detector import Detector
from anchorcli.core.detector_file import Tables, from_tables
from anchorcli.core.errors import InputError
from anchorcli.core.overrides import apply_overrides


@dataclass(frozen=True)
class Finding:
    """Something wrong, or likely wrong, in a detector."""

    rule: str
    severity: Literal["error", "warning"]
    message: str
    line: int | None = None


@dataclass(frozen=True)
class Source:
    """A preset or a config file that has been read."""

    name: str
    """The preset's name or the file's path."""
    tables: Tables
    assumed: tuple[str, ...] = ()
    """What the file leaves unsaid, and the value taken for it."""
    findings: tuple[Finding, ...] = ()
    """Mistakes that only the file's own syntax shows."""
    lines: Mapping[str, int] = field(default_factory=dict)
    """The line of the file that each dotted detector key comes from, where it is known."""

    def detector(self, overrides: Mapping[str, Any] | None = None) -> Detector:
        """The checked detector, with `overrides` as `apply_overrides` takes them."""
        try:
            return from_tables(apply_overrides(self.tables, overrides or {}))
        except InputError as error:
            if not overrides:
                error.path, error.line = self.name, self.lines.get(error.key or "")
            raise
