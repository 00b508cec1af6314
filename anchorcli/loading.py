"""Loading a detector from a preset's name or from a file."""

import os
from collections.abc import Mapping
from typing import Any

from anchorcli.base.arguments import checked
from anchorcli.base.files import PathLike, check_ending, whole_file
from anchorcli.detector.file import to_toml
from anchorcli.detector.model import Detector
from anchorcli.detector.presets import DEFAULT_PRESET, preset_names, preset_source
from anchorcli.detector.source import Source


@checked
def load(
    source: PathLike = DEFAULT_PRESET, settings: Mapping[str, Any] | None = None, **shorthands: Any
) -> Detector:
    """The detector of a preset's name or a config's path.

    `shorthands` are the command line's overrides, such as `sizes=[16, 32, 64, 128, 256]`, and
    `settings` its `--set`, such as `{"matching.positive": 0.6}`.
    """
    return find_source(source).edited({**shorthands, **(settings or {})})[0]


@checked
def save(detector: Detector, path: PathLike) -> None:
    """Write a detector file, whole or not at all."""
    check_ending(path, ".toml")
    with whole_file(path) as file:
        file.write(to_toml(detector).encode())


def find_source(source: PathLike) -> Source:
    """A preset, unless `source` is no preset's name and looks like a path."""
    if isinstance(source, str) and (
        source in preset_names() or not (os.path.exists(source) or set(source) & set("./\\#"))
    ):
        return preset_source(source)
    return read_config(source)


@checked
def read_config(path: PathLike) -> Source:
    """A detector file or a framework's own config, unchecked. Nothing in it is run.

    `FILE#NAME` picks one of several sets of anchors in a file.
    """
    from anchorcli.configs.frameworks import read_any

    return read_any(os.fspath(path))
