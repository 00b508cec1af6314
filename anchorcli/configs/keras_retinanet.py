"""keras-retinanet's INI file, which holds the anchors and nothing else."""

import configparser
import re
from collections.abc import Sequence
from math import isclose

from anchorcli.configs import paste
from anchorcli.configs.levels import require_strides
from anchorcli.configs.parsers.settings import (
    LEVEL,
    POSITIVES,
    SIDES,
    Settings,
    SettingType,
    list_of,
    typed,
)
from anchorcli.configs.paste import Change, require, separated
from anchorcli.configs.reading import Reading
from anchorcli.detector.source import Line

MAX_LENGTH = 16_384
"""configparser takes quadratic time over a long file of faulty lines."""

_DEFAULT_LEVELS = [3, 4, 5, 6, 7]
_FIRST_LEVELS, _LAST_LEVELS = (2, 3), (5, 6, 7)  # Its pyramid always has P3 to P5.
_LEVELS = SettingType[list[int]](list_of(LEVEL.type), "whole numbers from 0 to 16")


def read(reading: Reading) -> None:
    """Put the file's anchors into the detector that keras-retinanet's code fixes."""
    file = _sections(reading)
    if not file.has("anchor_parameters"):
        raise reading.start.error(
            "it has no [anchor_parameters] section.", "Add one: sizes, strides, ratios and scales."
        )
    anchors, pyramid = file.block("anchor_parameters"), file.block("pyramid_levels")
    anchors.only(["sizes", "strides", "ratios", "scales"])
    pyramid.only(["levels"])
    reading.start_from("keras-retinanet")
    for key in ("sizes", "ratios", "scales"):
        reading.table("anchors", anchors.line(key), **{key: anchors.read(key, POSITIVES)})
    strides = anchors.read("strides", SIDES)
    levels = pyramid.read("levels", _LEVELS, _DEFAULT_LEVELS)
    require_strides(reading, strides, [2**level for level in levels], anchors.line("strides"))
    reading.table("grid", anchors.line("strides"), strides=strides)
    reading.assume(
        "keras-retinanet's default resize (short side 800, long side up to 1333), matching and NMS"
    )


def _sections(reading: Reading) -> Settings:
    if len(reading.text) > MAX_LENGTH:
        raise reading.start.error(
            f"it is longer than the limit of {MAX_LENGTH:,} characters for an INI file.",
            "Check that it is the file you meant.",
        )
    parser = configparser.ConfigParser(interpolation=None)
    try:
        parser.read_string(reading.text)
    except configparser.Error as error:
        number = getattr(error, "lineno", None) or getattr(error, "errors", [[None]])[0][0]
        raise Line(reading.path, number).error(
            "this is neither a new [section] nor a new `key = value` within one.",
            "Remove the line, or start it with #.",
        ) from None
    file = Settings(reading.start)
    for name in parser.sections():
        # keras-retinanet ignores any other section.
        if name.lower() not in ("anchor_parameters", "pyramid_levels"):
            continue
        start = reading.text.index(f"[{name}]")
        section = Settings(reading.line_at(start))
        file.put(name.lower(), section, section.start)
        if name != name.lower():
            message = f"keras-retinanet does not find a section named [{name}]."
            reading.find("invalid", "error", section.start, message, "Write it in lowercase.")
        for key, value in parser[name].items():
            # configparser keeps no line numbers.
            found = re.compile(rf"(?im)^[ \t]*{re.escape(key)}\b").search(reading.text, start)
            line = reading.line_at(found.start() if found else start)
            # A bare comma may be a decimal one, so only a comma before a space separates.
            words = re.split("[#;]", value)[0].replace(", ", " ").split()
            section.put(key, [typed(word) for word in words], line)
            _check_syntax(reading, key, value, line)
    return file


def _check_syntax(reading: Reading, key: str, value: str, line: Line) -> None:
    """keras-retinanet splits a value at each space, and gives each piece to int or float."""
    whole = key not in ("ratios", "scales")
    if not all(isinstance(typed(w), int if whole else int | float) for w in value.split(" ")):
        reading.find(
            "invalid",
            "error",
            line,
            f"keras-retinanet's parser crashes on this value of {key:.40}.",
            f"Write {'whole numbers' if whole else 'numbers'} with single spaces between them, "
            "and no commas or comments.",
        )


def write(change: Change) -> None:
    """The whole INI file, and the options that go with it."""
    sizes, scales, ratios = paste.pyramid(change.detector)
    strides, levels = change.detector.grid.strides, change.levels()
    require(levels[0] in _FIRST_LEVELS and levels[-1] in _LAST_LEVELS)
    sizes, factor = _whole_sizes(sizes, strides)
    scales = tuple(scale * factor for scale in scales)
    keys = {"sizes": sizes, "strides": strides, "ratios": ratios, "scales": scales}
    lines = ["[anchor_parameters]", *(f"{k:7} = {separated(v, ' ')}" for k, v in keys.items())]
    if change.restrides() or levels != _DEFAULT_LEVELS:
        lines += ["[pyramid_levels]", f"levels  = {separated(levels, ' ')}"]
    change.write("the INI file given to --config", lines)
    change.say("Pass it with --config to train.py, evaluate.py and convert_model.py alike.")
    if change.resizes():
        short, long = change.sides()
        change.say(f"Train and evaluate with --image-min-side {short} --image-max-side {long}.")
        change.say_no_fixed_shape("keras-retinanet")
    names = {
        "scores.min": "score-threshold",
        "nms.iou": "nms-threshold",
        "nms.max_detections": "max-detections",
    }
    change.settings("the options of convert_model.py", "#   --{} {}", names)
    names = {"matching.positive": "positive_overlap", "matching.negative": "negative_overlap"}
    change.settings("the defaults of anchor_targets_bbox, in utils/anchors.py", "#   {}={}", names)


def _whole_sizes(sizes: list[float], strides: Sequence[int]) -> tuple[list[float], float]:
    """Whole sizes, as the parser needs them, and the factor that moves into the scales."""
    for factor in (1, sizes[0] / strides[0], 0.1, 0.01, 0.001):
        whole = [float(round(size / factor)) for size in sizes]
        if all(isclose(w * factor, size) for w, size in zip(whole, sizes, strict=True)):
            break
    return whole, factor
