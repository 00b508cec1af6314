"""The detector file: TOML to a checked `Detector`, and back."""

import re
import tomllib
from typing import Any, TypeAlias

import msgspec

from anchorcli.base.errors import InputError
from anchorcli.base.files import PathLike
from anchorcli.base.text import printable
from anchorcli.detector.model import Detector
from anchorcli.detector.schema import explain

Tables: TypeAlias = dict[str, Any]
"""A detector file's content as dicts and lists, not yet checked."""


def parse_tables(text: str, path: PathLike | None = None) -> Tables:
    """The tables in a detector file's text."""
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        found = re.fullmatch(r"(.*) \(at line (\d+), column \d+\)", str(error))
        raise InputError(
            f"this is not valid TOML: {found[1] if found else error}.",
            "`anchorcli config` prints a valid file to start from.",
            path=path,
            line=int(found[2]) if found else None,
        ) from None


def from_tables(tables: Tables) -> Detector:
    """The detector that `tables` describe. An error's `key` names the setting at fault."""
    try:
        detector = msgspec.convert(tables, Detector)
    except msgspec.ValidationError as error:
        raise explain(error, tables, Detector) from None
    detector.check()
    return detector


def to_tables(detector: Detector) -> Tables:
    """A fresh, editable copy of a detector's tables, without the keys that have their default."""
    tables: Tables = _plain(msgspec.to_builtins(detector))
    return tables


def to_toml(detector: Detector) -> str:
    """A detector file's text."""
    import tomlkit

    document = tomlkit.document()
    for name, value in to_tables(detector).items():
        if not isinstance(value, dict):
            document[name] = value
        else:
            document[name] = table = tomlkit.table()
            for key, item in value.items():
                # Inside an array, tomlkit writes nested tables inline, where they stay readable.
                holder = tomlkit.array()
                holder.append(item)
                table[key] = holder.item(0)
    return tomlkit.dumps(document)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return printable(value) if isinstance(value, str) else value
