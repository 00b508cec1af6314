"""MMDetection's anchor and point generators, and the grids that its networks make."""

import re
from contextlib import suppress
from math import ceil, isclose
from typing import Annotated, Any

from msgspec import Meta

from anchorcli.base.errors import InputError
from anchorcli.base.limits import MAX_SIDE
from anchorcli.configs.levels import offsets, require_strides
from anchorcli.configs.parsers.mmengine import type_of
from anchorcli.configs.parsers.settings import (
    LEVEL,
    NUMBER,
    POSITIVE,
    POSITIVES,
    SIDE,
    SIDES,
    SWITCH,
    WHOLE,
    WHOLES,
    Number,
    Settings,
    SettingType,
    list_of,
)
from anchorcli.configs.reading import USE_RECOVER, Reading
from anchorcli.detector.schema import Positive
from anchorcli.detector.source import Line

# msgspec 0.23 crashes on a union of a bounded number and a tuple of fixed length.
_Pair = Annotated[list[Positive], Meta(min_length=2, max_length=2)]
_STRIDES = SettingType[list[Any]](list_of(Positive | _Pair), "numbers above 0")
_CENTERS = SettingType[list[tuple[float, float]]](
    list_of(tuple[Number, Number]), "pairs of x and y"
)
_SIZES = SettingType[list[list[Any]]](
    list_of(list_of(Positive | _Pair)), "lists of (width, height)"
)
_RATIOS = SettingType[list[list[float]]](
    list_of(list[Positive]), "a list of numbers for each level"
)
_Share = Annotated[float, Meta(gt=0, le=10)]
_RANGE = SettingType[tuple[float, float]](tuple[_Share, _Share], "two fractions of the input")

_COMMON_KEYS = ["type", "strides", "use_box_type", "_scope_"]
_RESNETS = re.compile(r"(DetectoRS_|Trident)?Res(Net(V1d)?|NeXt|NeSt|2Net)")
_VGG_LAYERS, _VGG_STRIDES = [22, 34], [8, 16]  # conv4_3 and fc7.
# The percentage of the input that SSD's first level starts from, by the input and the second's.
_FIRST_PERCENT = {(300, 15): 7, (300, 20): 10, (512, 10): 4, (512, 15): 7}


def read_plain(reading: Reading, options: Settings, model: Settings) -> None:
    """`AnchorGenerator`: base sizes times scales times ratios."""
    sizing = ["base_sizes", "scales", "octave_base_scale", "scales_per_octave", "scale_major"]
    options.only([*_COMMON_KEYS, *sizing, "ratios", "centers", "center_offset"])
    steps = _steps(reading, options, model)
    bases = _per_level(options, "base_sizes", POSITIVES, steps)
    has_octaves = options.has("octave_base_scale") and options.has("scales_per_octave")
    if options.has("scales") == has_octaves:
        raise options.start.mistake(
            "invalid",
            "the generator needs either scales, or octave_base_scale and scales_per_octave.",
            "Give one of the two, and set an inherited other to None.",
        )
    if options.has("scales"):
        line, scales = options.line("scales"), options.read("scales", POSITIVES)
        alone = len(scales) == 1 and not options.has("base_sizes")
        size = scales[0] if alone else 1
        reading.table("anchors", line, kind="scaled", scales=None if alone else scales)
    else:
        line, size = options.line("octave_base_scale"), options.read("octave_base_scale", POSITIVE)
        count = options.read("scales_per_octave", SIDE)
        reading.table("anchors", line, kind="scaled", scales_per_octave=count)
    if options.has("base_sizes"):
        reading.table("anchors", line, sizes=[base * size for base in bases])
    else:
        reading.table("anchors", line, unit="step", sizes=size)
    outer = "ratio" if options.read("scale_major", SWITCH, True) else "size"
    ratios = options.read("ratios", POSITIVES)
    reading.table("anchors", options.line("ratios"), ratios=ratios, ratio_form="h/w", outer=outer)

    key = "centers" if options.has("centers") else "center_offset"
    share = options.read("center_offset", NUMBER, 0)
    centers = _per_level(options, "centers", _CENTERS, [(share * b, share * b) for b in bases])
    first = [(x / step, y / step) for (x, y), step in zip(centers, steps, strict=True)]
    reading.table("grid", options.line(key), offset=offsets(first))


def read_legacy(reading: Reading, options: Settings, model: Settings) -> None:
    """Version 1's anchors: centered on the base size's pixels, with whole, inclusive corners."""
    if not options.has("base_sizes"):
        options["base_sizes"] = _strides(options)
    whole = all(size % 2 == 0 for size in options.read("base_sizes", POSITIVES))
    if options.read("center_offset", NUMBER, 0) != 0.5 or options.has("centers") or not whole:
        raise options.start.error(
            "legacy anchors are modeled only with even base sizes and center_offset=0.5.",
            USE_RECOVER,
        )
    read_plain(reading, options, model)
    reading.table("anchors", snap="half-sides", inclusive=True)


def read_yolo(reading: Reading, options: Settings, model: Settings) -> None:
    """`YOLOAnchorGenerator`: widths and heights written out."""
    options.only([*_COMMON_KEYS, "base_sizes"])
    _steps(reading, options, model)
    levels = options.read("base_sizes", _SIZES)
    wh = [[_pair(s) for s in level] for level in levels]
    reading.table("anchors", options.line("base_sizes"), kind="table", wh=wh)
    reading.table("grid", offset=0.5)


def read_points(reading: Reading, options: Settings, model: Settings) -> None:
    """`MlvlPointGenerator`: one point in each cell."""
    options.only([*_COMMON_KEYS, "offset"])
    _steps(reading, options, model)
    reading.table("anchors", options.start, kind="points")
    offset = reading.setting(options, "offset", NUMBER, 0.5)
    reading.table("grid", options.line("offset"), offset=offset)
    reading.table("native", box_format="xy")


def read_ssd(reading: Reading, options: Settings, model: Settings) -> None:
    """`SSDAnchorGenerator`, whose last grids come from the neck's convolutions."""
    sizing = ["min_sizes", "max_sizes", "basesize_ratio_range", "input_size"]
    options.only([*_COMMON_KEYS, *sizing, "ratios", "scale_major"])
    if options.read("scale_major", SWITCH, True):
        raise options.line("scale_major").error(
            "with scale_major=True, its default, this generator picks other boxes than SSD's.",
            "Add scale_major=False, as MMDetection's own configs have.",
        )
    strides = _strides(options)
    line = options.line("strides")
    reading.table("grid", line, strides=strides, rounding="ceil", offset=0.5)
    reading.table("grid", last_convs=_last_convs(reading, model, strides, line))
    if options.has("min_sizes") or options.has("max_sizes"):
        line = options.line("min_sizes")
        low, high = options.read("min_sizes", POSITIVES), options.read("max_sizes", POSITIVES)
    else:
        line, sizes = options.line("basesize_ratio_range"), _ssd_sizes(reading, options, strides)
        low, high = sizes[:-1], sizes[1:]
    reading.table("anchors", line, kind="ssd", min_sizes=low, max_sizes=high)
    reading.table("anchors", options.line("ratios"), ratios=options.read("ratios", _RATIOS))
    reading.table("input", fixed=True)


def _ssd_sizes(reading: Reading, options: Settings, strides: list[float]) -> list[float]:
    """Each level's size and one more, in the whole percents and pixels that MMDetection uses."""
    side = reading.setting(options, "input_size", SIDE, 300)
    shares = reading.setting(options, "basesize_ratio_range", _RANGE, (0.15, 0.9))
    low, high = (int(share * 100) for share in shares)
    step = (high - low) // (len(strides) - 2) if strides[2:] else 0
    if step < 1 or (side, low) not in _FIRST_PERCENT:
        raise options.line("basesize_ratio_range").mistake(
            "invalid",
            f"MMDetection has no sizes for the range {shares} at an input of {side}.",
            "Start at 0.15 or 0.2 for 300, 0.1 or 0.15 for 512, or give min_sizes and max_sizes.",
        )
    percents = [_FIRST_PERCENT[side, low], *range(low, high + step + 1, step)]
    return [side * percent // 100 for percent in percents]


def _last_convs(
    reading: Reading, model: Settings, strides: list[float], line: Line
) -> list[dict[str, int]]:
    """The neck's convolutions, from the first that does more than halve a doubled stride."""
    neck, backbone = model.block("neck"), model.block("backbone")
    if type_of(neck) != "SSDNeck":
        reading.assume(
            "that each grid is the input size / stride, rounded up, since there is no SSDNeck"
        )
        return []
    steps, paddings = neck.read("level_strides", SIDES), neck.read("level_paddings", WHOLES)
    first = len(neck.read("in_channels", SIDES))
    if not len(steps) == len(paddings) == len(strides) - first:
        message = f"the anchors have {len(strides)} levels, but the neck {first + len(steps)}."
        raise line.mistake("counts", message, "Give a stride for each of the neck's outputs.")
    taken = backbone.read("out_feature_indices", WHOLES, _VGG_LAYERS)
    if type_of(backbone) == "SSDVGG" and taken == _VGG_LAYERS:
        require_strides(reading, strides[:first], _VGG_STRIDES, line)
    kernels = [3] * (len(steps) - 1) + [neck.read("last_kernel_size", SIDE, 3)]
    convs = [
        {"kernel": kernel, "stride": step, "padding": padding}
        for kernel, step, padding in zip(kernels, steps, paddings, strict=True)
    ]
    for before, stride in zip(strides[first - 1 :], strides[first:], strict=False):
        if convs[0] != {"kernel": 3, "stride": 2, "padding": 1} or stride != 2 * before:
            break
        del convs[0]
    return convs


def _per_level(
    options: Settings, key: str, kind: SettingType[list[Any]], default: list[Any]
) -> list[Any]:
    values = options.read(key, kind, default)
    if len(values) != len(default):
        message = f"{key} has {len(values)} entries, but strides has {len(default)}."
        raise options.line(key).mistake("counts", message, "Give one for each level.")
    return values


def _pair(value: float | list[float]) -> list[float]:
    return value if isinstance(value, list) else [value, value]


def _strides(options: Settings) -> list[float]:
    both = [_pair(stride) for stride in options.read("strides", _STRIDES)]
    if any(x != y for x, y in both):
        raise options.line("strides").error(
            "strides that differ between x and y are not supported.", "Make them equal."
        )
    return [int(x) if x.is_integer() else x for x, _ in both]


def _steps(reading: Reading, options: Settings, model: Settings) -> list[float]:
    """Put the grid, and return how far each level's anchors lie apart."""
    steps, line = _strides(options), options.line("strides")
    strides, necks = steps, model.blocks("neck")
    if not all(isinstance(step, int) for step in steps):
        strides = _nominal(reading, steps, line)
        reading.table("grid", step="side/grid")
        reading.table("input", fixed=True)
    # These two necks pool without padding, which drops an odd last row.
    floored = any(type_of(neck) in ("HRFPN", "NASFPN") for neck in necks)
    reading.table("grid", line, strides=strides, rounding="floor" if floored else "ceil")
    network = []
    # A backbone that only running the config would give is as good as an unknown one.
    with suppress(InputError):
        network = _network_strides(reading, model.block("backbone"), necks)
    if network:
        require_strides(reading, strides, network, line)
    else:
        reading.assume("that the network has the anchor generator's strides", "grid.strides")
    return steps


def _nominal(reading: Reading, steps: list[float], line: Line) -> list[float]:
    """The network's strides, where the steps are a square input divided by each grid (YOLACT)."""
    height, width = (reading.tables["input"][side] for side in ("height", "width"))
    powers = [2**level for level in range(MAX_SIDE.bit_length())]
    strides = [next((s for s in powers if isclose(width / ceil(width / s), k)), 0) for k in steps]
    if height != width or not all(strides):
        raise line.error(
            "these strides are neither whole nor the input's side divided by each grid's.",
            "Write them as one or the other.",
        )
    return list(strides)


def _network_strides(reading: Reading, backbone: Settings, necks: list[Settings]) -> list[int]:
    """The strides of a ResNet's maps, with or without an FPN. Other networks are not traced."""
    kinds = [type_of(neck) for neck in necks]
    if not _RESNETS.fullmatch(type_of(backbone)) or not (
        set(kinds[:1]) <= {"FPN", "PAFPN"} and set(kinds[1:]) <= {"BFP", "DyHead"}
    ):
        return []
    stages = [4]
    for stride in backbone.read("strides", SIDES, [1, 2, 2, 2])[:4]:
        stages.append(stages[-1] * stride)
    taken = backbone.read("out_indices", WHOLES, [0, 1, 2, 3])
    strides = [stride for stage, stride in enumerate(stages[1:]) if stage in taken]
    reading.details["stages"] = strides if necks else []
    if not necks:
        return strides
    end, count = necks[0].read("end_level", WHOLE, -1), necks[0].read("num_outs", LEVEL)
    strides = strides[necks[0].read("start_level", LEVEL, 0) : None if end < 0 else end + 1]
    while strides and len(strides) < count:
        strides.append(2 * strides[-1])
    return strides
