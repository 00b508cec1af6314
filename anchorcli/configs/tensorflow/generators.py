"""The TensorFlow Object Detection API's anchor generators, two of which MediaPipe has too."""

import re
from collections.abc import Sequence
from itertools import pairwise
from math import sqrt

from anchorcli.base.limits import MAX_LEVELS
from anchorcli.configs.levels import offsets, require_strides
from anchorcli.configs.parsers.settings import (
    LEVEL,
    NUMBER,
    NUMBERS,
    POSITIVE,
    POSITIVES,
    SIDE,
    SIDES,
    SWITCH,
    WORD,
    Settings,
)
from anchorcli.configs.reading import USE_RECOVER, Reading
from anchorcli.detector.source import Line

MULTISCALE_KEYS = [
    *("min_level", "max_level", "anchor_scale", "aspect_ratios", "scales_per_octave"),
    "normalize_coordinates",
]
_PLACING_KEYS = ["height_stride", "width_stride", "height_offset", "width_offset"]
_SSD_KEYS = [
    *("num_layers", "min_scale", "max_scale", "scales", "aspect_ratios"),
    *("interpolated_scale_aspect_ratio", "reduce_boxes_in_lowest_layer"),
    *("base_anchor_height", "base_anchor_width"),
]
# These feature extractors give six maps, from stride 16 on; the first kind can stop earlier.
_UP_TO_SIX_MAPS = re.compile(r"ssd_(mobilenet_v[12](_keras)?|inception_v2|pnasnet)")
_SIX_MAPS = re.compile(r"ssd_(mobilenet_(v3_\w+|edgetpu)|mobiledet_\w+|\w+_ppn)")


def pyramid(options: Settings) -> list[int]:
    """The strides from `min_level` to `max_level`."""
    low, high = options.read("min_level", LEVEL, 3), options.read("max_level", LEVEL, 7)
    if low > high:
        message = f"min_level, {low}, is above max_level, {high}."
        raise options.line("min_level").mistake("invalid", message, "Swap them.")
    return [2**level for level in range(low, high + 1)]


def multiscale(reading: Reading, options: Settings) -> None:
    """RetinaNet's pyramid: `multiscale_anchor_generator`."""
    line = options.line("min_level")
    reading.table("grid", line, strides=pyramid(options), rounding="ceil")
    reading.table("grid", line, offset="half-if-divisible")
    size = reading.setting(options, "anchor_scale", POSITIVE, 4)
    count = reading.setting(options, "scales_per_octave", SIDE, 2)
    line = options.line("anchor_scale")
    reading.table("anchors", line, kind="scaled", unit="step", sizes=size, scales_per_octave=count)
    ratios = options.read("aspect_ratios", POSITIVES)
    reading.table("anchors", options.line("aspect_ratios"), ratios=ratios, ratio_form="w/h")
    if options.read("normalize_coordinates", SWITCH, True):
        reading.table("native", unit="input")


def ssd_boxes(reading: Reading, options: Settings, unit: str, reduced: bool) -> None:
    """The boxes of each SSD layer, which still need their scales."""
    extra = max(options.read("interpolated_scale_aspect_ratio", NUMBER, 1), 0)
    reading.table("anchors", options.line("min_scale"), kind="tf-ssd", unit=unit)
    reading.table("anchors", extra_ratio=extra, reduce_first_level=reduced)
    ratios = options.read("aspect_ratios", POSITIVES)
    reading.table("anchors", options.line("aspect_ratios"), ratios=ratios)


def require_rising(scales: Sequence[float], line: Line) -> None:
    """Refuse SSD scales that fall from one layer to the next."""
    for low, high in pairwise(scales):
        if low > high:
            message = f"the scales fall from {low:g} to {high:g}, while the strides rise."
            raise line.mistake("reversed-order", message, "Put the smallest first.")


def layer_count(count: int, line: Line) -> int:
    """`count`, unless no detector has that many levels."""
    if count > MAX_LEVELS:
        message = f"{count:,} layers are past the limit of {MAX_LEVELS}."
        raise line.mistake("invalid", message, "Check the number.")
    return count


def read_multiscale(reading: Reading, options: Settings, extractor: Settings) -> None:
    """`multiscale_anchor_generator`, checked against the feature extractor's pyramid."""
    options.only(MULTISCALE_KEYS)
    multiscale(reading, options)
    if network := _pyramid_of(extractor):
        require_strides(reading, pyramid(options), network, options.line("min_level"))


def read_grid(reading: Reading, options: Settings, extractor: Settings) -> None:
    """Faster R-CNN's single map: `grid_anchor_generator`."""
    options.only(["height", "width", "scales", "aspect_ratios", *_PLACING_KEYS])
    stride = extractor.read("first_stage_features_stride", SIDE, 16)
    require_strides(
        reading, _stated_strides(reading, options, [16]), [stride], options.line("height_stride")
    )
    x, y = (reading.setting(options, f"{side}_offset", NUMBER, 0) for side in ("width", "height"))
    reading.table("grid", options.line("height_stride"), strides=[stride], rounding="ceil")
    reading.table("grid", options.line("height_offset"), offset=offsets([(x / stride, y / stride)]))
    height, width = (reading.setting(options, side, SIDE, 256) for side in ("height", "width"))
    scales, ratios = options.read("scales", POSITIVES), options.read("aspect_ratios", POSITIVES)
    reading.table("anchors", options.line("scales"), kind="scaled", sizes=height, scales=scales)
    line = options.line("aspect_ratios")
    if height == width:
        reading.table("anchors", line, ratios=ratios, ratio_form="w/h")
    else:
        factors = [[sqrt(ratio) * width / height, 1 / sqrt(ratio)] for ratio in ratios]
        reading.table("anchors", line, factors=factors)


def read_ssd(reading: Reading, options: Settings, extractor: Settings) -> None:
    """`ssd_anchor_generator`, whose strides are the feature extractor's."""
    options.only([*_SSD_KEYS, *_PLACING_KEYS])
    line = options.line("num_layers")
    count = layer_count(reading.setting(options, "num_layers", SIDE, 6), line)
    strides = _ssd_strides(reading, options, extractor, count)
    if count != len(strides):
        message = f"num_layers is {count}, but the feature extractor makes {len(strides)} maps."
        raise line.mistake("counts", message, "Make the two agree.")
    reading.table("grid", line, strides=strides, rounding="ceil", step="side/grid", offset=0.5)
    if options.has("height_stride") or options.has("width_stride"):
        stated = _stated_strides(reading, options, strides)
        require_strides(reading, stated, strides, options.line("height_stride"))
        reading.table("grid", step="stride")
    if options.has("height_offset") or options.has("width_offset"):
        _ssd_offsets(reading, options, strides)
    reading.table("native", unit="input")

    reduced = reading.setting(options, "reduce_boxes_in_lowest_layer", SWITCH, True)
    ssd_boxes(reading, options, "short-side", reduced)
    base = [options.read(f"base_anchor_{side}", POSITIVE, 1) for side in ("width", "height")]
    reading.table("anchors", base_size=None if base == [1, 1] else base)
    if options.has("scales"):
        # A layer's boxes depend on its own scale and the next, so any later ones are unused.
        line, scales = options.line("scales"), options.read("scales", POSITIVES)[: count + 1]
        reading.table("anchors", line, sizes=scales)
    else:
        low = reading.setting(options, "min_scale", POSITIVE, 0.2)
        high = reading.setting(options, "max_scale", POSITIVE, 0.95)
        line, scales = options.line("min_scale"), [low, high]
        reading.table("anchors", line, min_scale=low, max_scale=high)
    require_rising(scales, line)


def _pyramid_of(extractor: Settings) -> list[int]:
    key = next((key for key in ("fpn", "bifpn") if extractor.has(key)), None)
    return pyramid(extractor.block(key)) if key else []


def _ssd_strides(reading: Reading, options: Settings, extractor: Settings, count: int) -> list[int]:
    name = extractor.read("type", WORD, "")
    if network := _pyramid_of(extractor):
        return network
    if name == "ssd_inception_v3":
        raise extractor.line("type").error(
            "the grids of ssd_inception_v3 come from unpadded convolutions, and are not modeled.",
            USE_RECOVER,
        )
    if _UP_TO_SIX_MAPS.fullmatch(name):
        count = min(extractor.read("num_layers", SIDE, 6), 6)
    elif _SIX_MAPS.fullmatch(name):
        count = 6
    elif options.has("height_stride"):
        return options.read("height_stride", SIDES)
    elif name:
        cause = f"the strides of the feature extractor {name:.60} are not known."
        reading.unknown_strides(extractor.line("type"), cause)
    else:
        reading.assume("strides that double from 16, as in SSD MobileNet", "grid.strides")
    return [16 << level for level in range(count)]


def _stated_strides(reading: Reading, options: Settings, default: list[int]) -> list[int]:
    down, across = (
        reading.setting(options, f"{side}_stride", SIDES, default) for side in ("height", "width")
    )
    if down != across:
        raise options.line("width_stride").error(
            "height_stride and width_stride differ, which is not modeled.", "Make them equal."
        )
    return down


def _ssd_offsets(reading: Reading, options: Settings, strides: list[int]) -> None:
    line = options.line("height_offset")
    across, down = options.read("width_offset", NUMBERS), options.read("height_offset", NUMBERS)
    if not len(across) == len(down) == len(strides):
        message = f"the offsets are not one for each of the {len(strides)} layers."
        raise line.mistake("counts", message, "Give each a height_offset and a width_offset.")
    if not options.has("height_stride"):
        raise line.error(
            "offsets in pixels are not modeled while the steps depend on the input.",
            "Add height_stride and width_stride.",
        )
    centers = [(x / s, y / s) for x, y, s in zip(across, down, strides, strict=True)]
    reading.table("grid", line, offset=offsets(centers))
