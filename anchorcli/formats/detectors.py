"""Loading a detector from a preset's name or from a file."""

import os
from collections.abc import Mapping
from typing import Any

from anchorcli.core.detector import Detector
from anchorcli.core.detector_file import parse_tables, to_toml
from anchorcli.core.files import PathLike, read_text, whole_file
from anchorcli.core.limits import MAX_CONFIG_BYTES
from anchorcli.core.presets import DEFAULT_PRESET, preset_names, preset_tables
from anchorcli.core.source import Source


def load(
    source: PathLike = DEFAULT_PRESET, settings: Mapping[str, Any] | None = None, **shorthands: Any
) -> Detector:
    """The detector of a preset's name or a config's path.

    `shorthands` are the command line's overrides, such as `sizes=[16, 32, 64, 128, 256]`, and
    `settings` its `--set`, such as `{"matching.positive": 0.6}`.
    """
    return find_source(source).detector({**shorthands, **(settings or {})})


def save(detector: Detector, path: PathLike) -> None:
    """Write a detector file, whole or not at all."""
    with whole_file(path) as file:
        file.write(to_toml(detector).encode())


def find_source(source: PathLike) -> Source:
    """A preset, unless `source` is no preset's name and looks like a path."""
    if isinstance(source, str) and (
        source in preset_names() or not (os.path.exists(source) or set(source) & set("./\\"))
    ):
        return preset_source(source)
    return read_config(source)


def preset_source(name: str) -> Source:
    """A preset, unchecked."""
    return Source(name.lower(), preset_tables(name))


def read_config(path: PathLike) -> Source:
    """A detector file, unchecked."""
    return Source(os.fspath(path), parse_tables(read_text(path, MAX_CONFIG_BYTES), path))
