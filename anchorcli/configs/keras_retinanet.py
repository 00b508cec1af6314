"""keras-retinanet's INI file, which holds the anchors and nothing else."""

import configparser
import re

from anchorcli.configs import paste
from anchorcli.configs.levels import require_strides
from anchorcli.configs.parsers.settings import (
    LEVEL,
    POSITIVES,
    SIDES,
    Kind,
    Settings,
    list_of,
    typed,
)
from anchorcli.configs.paste import Snippet, separated
from anchorcli.configs.reading import Reading
from anchorcli.detector.model import Detector
from anchorcli.detector.presets import preset_tables
from anchorcli.detector.source import Line

MAX_LENGTH = 16_384
"""configparser takes quadratic time over a long file of faulty lines."""

_LEVELS = Kind[list[int]](list_of(LEVEL.type), "whole numbers from 0 to 16")


def read(reading: Reading) -> None:
    """Put the file's anchors into the detector that keras-retinanet's code fixes."""
    file = _sections(reading)
    file.only(["anchor_parameters", "pyramid_levels"])
    if not file.has("anchor_parameters"):
        raise reading.start.error(
            "it has no [anchor_parameters] section.", "Add one: sizes, strides, ratios and scales."
        )
    anchors, pyramid = file.block("anchor_parameters"), file.block("pyramid_levels")
    anchors.only(["sizes", "strides", "ratios", "scales"])
    pyramid.only(["levels"])
    reading.tables = preset_tables("keras-retinanet")
    del reading.tables["description"]
    for key in ("sizes", "ratios", "scales"):
        reading.table("anchors", anchors.line(key), **{key: anchors.read(key, POSITIVES)})
    strides = anchors.read("strides", SIDES)
    levels = pyramid.read("levels", _LEVELS, [3, 4, 5, 6, 7])
    require_strides(strides, [2**level for level in levels], anchors.line("strides"))
    reading.table("grid", anchors.line("strides"), strides=strides)
    reading.assume("keras-retinanet's default resize (800 by at most 1333), matching and NMS")


def _sections(reading: Reading) -> Settings:
    if len(reading.text) > MAX_LENGTH:
        raise reading.start.error(
            f"it is longer than the limit of {MAX_LENGTH:,} characters for an INI file.",
            "Check that it is the file you meant.",
        )
    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=("#", ";"))
    try:
        parser.read_string(reading.text)
    except configparser.Error as error:
        number = getattr(error, "lineno", None) or getattr(error, "errors", [[None]])[0][0]
        raise Line(reading.path, number).error(
            "this is neither a new [section] nor a new `key = value` within one.",
            "Remove the line, or start it with #.",
        ) from None
    # configparser keeps no lines; no name that is read comes twice in a file.
    lines = {
        found[1].lower(): Line(reading.path, number)
        for number, text in enumerate(reading.text.split("\n"), 1)
        if (found := re.match(r"[\s\[]*+(\w+)", text))
    }
    file = Settings(reading.start)
    for name in parser.sections():
        section = Settings(lines.get(name.lower(), reading.start))
        file.put(name.lower(), section, section.start)
        for key, value in parser[name].items():
            # A bare comma may be a decimal one, so only a comma before a space separates.
            words = value.replace(", ", " ").split()
            section.put(key, [typed(word) for word in words], lines.get(key, section.start))
    return file


def paste_lines(detector: Detector) -> Snippet:
    """The whole `[anchor_parameters]` section."""
    sizes, scales, ratios = paste.pyramid(detector)
    keys = {"sizes": sizes, "strides": detector.grid.strides, "ratios": ratios, "scales": scales}
    lines = [f"{key:7} = {separated(values, ' ')}" for key, values in keys.items()]
    return Snippet("the INI file given to --config", ["[anchor_parameters]", *lines])
