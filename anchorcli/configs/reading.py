"""One reading of a config: the files that it opens, and the detector that it builds up."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import PurePath
from typing import Any, TypeVar

from anchorcli.base.errors import InputError, option
from anchorcli.base.files import is_stream, read_text
from anchorcli.base.limits import MAX_CONFIG_BYTES
from anchorcli.configs.parsers.settings import Settings, SettingType
from anchorcli.detector.faults import Rule, Severity
from anchorcli.detector.file import Tables, parse_tables
from anchorcli.detector.presets import preset_tables
from anchorcli.detector.source import Finding, Line, MistakeError, Source

T = TypeVar("T")

MAX_FILES = 64
USE_RECOVER = "Dump its anchors, and pass them to `anchorcli recover`."
"""The way out for a config that is understood, and whose anchors are not modeled."""
_LONG_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){16}""")


class Reading:
    """What a framework's reader is given, and fills in."""

    def __init__(self, name: str, text: str | None = None) -> None:
        """Open `FILE` or `FILE#NAME`, unless its `text` is given. A file's name may have a #."""
        path, mark, choice = name.rpartition("#")
        if not mark or os.path.exists(name) or not (is_stream(path) or os.path.exists(path)):
            path, choice = name, ""
        self.name = name
        self.path = path
        self.choice = choice
        """The NAME that was asked for, until a reader has used it."""
        self.text = _read(path) if text is None else text
        self.start = Line(path)
        self.tables: Tables = {"version": 1}
        self.lines: dict[str, Line] = {}
        self.details: dict[str, Any] = {}
        self._assumed: dict[str, str] = {}
        self._needs: dict[str, InputError] = {}
        self._defaults: list[str] = []
        self._findings: list[Finding] = []
        self._files = [path]
        self._open = [os.path.realpath(path)]
        self._length = len(self.text)

    @contextmanager
    def inherit(self, name: str, line: Line) -> Iterator[tuple[str, str]]:
        """The path and text of the file that `line` names, relative to the file it is in."""
        path = os.path.join(os.path.dirname(line.path or "") or os.curdir, name)
        if not os.path.isfile(path):
            raise line.error(
                f"this is only part of a config: it builds on {name:.200}, which is not there.",
                "Put that file in its place, or pass the whole config that training saved.",
            )
        if os.path.realpath(path) in self._open:
            raise line.error(f"{name} inherits from itself through this line.", "Break the cycle.")
        # Symbolic links can make a/../b another file than b.
        if os.path.realpath(short := os.path.normpath(path)) == os.path.realpath(path):
            path = path if is_stream(short) else short
        text = _read(path)
        self._files.append(PurePath(path).as_posix())
        self._length += len(text)
        if len(self._files) > MAX_FILES or self._length > MAX_CONFIG_BYTES:
            raise line.error(
                f"the config passes the limit of {MAX_FILES} files and {MAX_CONFIG_BYTES:,} bytes.",
                "Pass the whole config that training saved.",
            )
        self._open.append(os.path.realpath(path))
        yield path, text
        self._open.pop()

    def line_at(self, position: int) -> Line:
        """The line of a character of `text`."""
        return Line(self.path, self.text.count("\n", 0, position) + 1)

    def choose(self, names: Sequence[str], default: str | None = None) -> str:
        """The set of anchors that the user asked for, or else the only one or the `default`."""
        choice, self.choice = self.choice, ""
        if choice in names:
            return choice
        listed = ", ".join(names[:20])
        if not choice and len(names) == 1:
            return names[0]
        if not choice and default:
            self.assume(f"the anchors of {default}; FILE#NAME picks from {listed}")
            return default
        raise self.start.error(
            f"it has no set of anchors named {choice}."
            if choice
            else f"it holds {len(names)} sets of anchors.",
            f"Name one, as in {self.path}#{names[0]}. They are {listed}.",
        )

    def table(self, name: str, line: Line | None = None, /, **keys: Any) -> None:
        """Add keys, written at `line`, to a table of the detector. None leaves a key out."""
        keys = {key: value for key, value in keys.items() if value is not None}
        self.tables.setdefault(name, {}).update(keys)
        if line:
            self.lines.setdefault(name, line)
            self.lines.update((f"{name}.{key}", line) for key in keys)

    def setting(self, block: Settings, key: str, kind: SettingType[T], default: T) -> T:
        """A setting that shapes the anchors. If the framework's default is used, a note says so."""
        if not block.has(key):
            written = ",".join(map(str, default)) if isinstance(default, list) else default
            self._defaults.append(f"{key.rpartition('.')[2]}={written}")
        return block.read(key, kind, default)

    def start_from(self, preset: str) -> None:
        """Begin with a preset's tables, for what the framework fixes in its code."""
        self.tables = preset_tables(preset)
        self.details["preset"] = preset
        del self.tables["description"]

    def assume(self, what: str, settled_by: str = "") -> None:
        """Note a guess that is almost always right, and the key whose override replaces it."""
        self._assumed[what] = settled_by

    def need_strides(self, error: InputError) -> None:
        """Make `error` the result, unless the user states the strides. Reading goes on."""
        self._needs.setdefault("grid.strides", error)

    def unknown_strides(self, line: Line, cause: str) -> None:
        """Ask the user for the strides, since the file does not settle them."""
        self.need_strides(
            line.error(cause, f"State the stride of each level with {option('strides')}.")
        )

    def unmodeled(self, *steps: str) -> None:
        """Name training steps that move boxes and that the `training` table cannot describe."""
        named = [*self.tables.get("training", {}).get("unmodeled", []), *(s[:60] for s in steps)]
        self.table("training", unmodeled=list(dict.fromkeys(named))[:20] or None)

    @contextmanager
    def optional(self, table: str) -> Iterator[None]:
        """Read a table that the anchors do not depend on. If that fails, it is left out."""
        try:
            yield
        except InputError as error:
            self.leave_out(table, error.headline.rstrip("."))

    def leave_out(self, tables: str, why: str) -> None:
        """Leave the named tables unknown, and note why. Several are separated by commas."""
        for table in tables.split(", "):
            self.tables.pop(table, None)
        self.assume(f"nothing about {tables}: {why}", settled_by=tables)

    def find(self, rule: Rule, severity: Severity, line: Line, message: str, remedy: str) -> None:
        """Record a mistake that still leaves a detector."""
        self._findings.append(Finding(rule, severity, message, remedy, *line))

    def run(self, reader: Callable[["Reading"], None]) -> Source:
        """What `reader` reads. A mistake that ends it stays in the source, for `check` to show."""
        try:
            reader(self)
        except MistakeError as mistake:
            return self.source(mistake.finding)
        return self.source()

    def source(self, fatal: Finding | None = None) -> Source:
        """What has been read."""
        if self.choice and not fatal:
            raise InputError(
                "it holds one set of anchors.", f"Leave out #{self.choice}.", path=self.path
            )
        assumed = list(self._assumed)
        if self._defaults:
            assumed.insert(0, f"the framework's defaults {' '.join(self._defaults)}")
        return Source(
            self.name,
            self.tables,
            assumed=tuple(assumed),
            findings=tuple(self._findings),
            lines=self.lines,
            files=tuple(self._files),
            fatal=fatal,
            needs=self._needs,
            settled_by=self._assumed,
            details=self.details,
        )


def read_detector_file(reading: Reading) -> None:
    """Read anchorcli's own TOML. tomllib keeps no line numbers, so the text is searched."""
    # tomllib takes quadratic time and memory over one long dotted key.
    if found := _LONG_KEY.search(reading.text):
        line = reading.line_at(found.start())
        raise line.error("this key has more than 16 parts.", "Write it as table.key.")
    reading.tables = parse_tables(reading.text, reading.path)
    prefix = ""
    for number, text in enumerate(reading.text.split("\n"), 1):
        if found := re.match(r"\s*+(?:\[([a-z]\w*)\]|([a-z][\w.]*+)\s*=)", text):
            table, key = found.groups()
            reading.lines[table or prefix + key] = Line(reading.path, number)
            prefix = f"{table}." if table else prefix


def _read(path: str) -> str:
    return read_text(path, MAX_CONFIG_BYTES).replace("\r\n", "\n").replace("\r", "\n")
