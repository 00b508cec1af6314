"""The detectors that ship with the package."""

import os
from pathlib import Path

from anchorcli.base.errors import InputError, did_you_mean, worded
from anchorcli.detector.file import Tables, parse_tables
from anchorcli.detector.source import Source

DEFAULT_PRESET = "retinanet"

_FOLDER = Path(__file__).parents[1] / "presets"
_LESS_COMMON = ("caffe-mobilenet-ssd", "mediapipe-face-back", "yolo11", "yolo26")
"""Presets with the grids of a better known one, which goes first when they tie."""


def preset_names() -> list[str]:
    """The names of the presets, sorted."""
    return sorted(name[:-5] for name in os.listdir(_FOLDER) if name.endswith(".toml"))


def common_presets_first() -> list[str]:
    """The names of the presets, in the order in which they break a tie."""
    return sorted(preset_names(), key=lambda name: name in _LESS_COMMON)


def preset_tables(name: str) -> Tables:
    """The tables of a preset, whose name may be in any letter case."""
    names = preset_names()
    if name.lower() not in names:
        raise InputError(
            f"there is no preset {name!r}.",
            did_you_mean(name, names)
            + worded(
                cli="`anchorcli presets` lists them, and -c takes a file.",
                python="`preset_names()` lists them.",
            ),
        )
    return parse_tables((_FOLDER / f"{name.lower()}.toml").read_text("utf-8"))


def preset_source(name: str) -> Source:
    """A preset, unchecked."""
    return Source(name.lower(), preset_tables(name))
