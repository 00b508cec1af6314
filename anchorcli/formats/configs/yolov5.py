"""YOLOv5's model YAML, which YOLOv7 shares: the anchors, and strides from the layers."""

import re
from fractions import Fraction
from math import lcm, prod
from typing import Any

from anchorcli.core.limits import MAX_SIDE
from anchorcli.core.presets import preset_tables
from anchorcli.core.source import Line
from anchorcli.core.text import counted
from anchorcli.formats.configs.levels import listed, pairs
from anchorcli.formats.configs.reading import Reading
from anchorcli.formats.configs.settings import (
    GROUPS,
    POSITIVE,
    SIDE,
    WHOLES,
    Kind,
    Settings,
    list_of,
)
from anchorcli.formats.yaml_files import YamlFile, parse_yaml

_ROWS = Kind[list[tuple[Any, int, str, list[Any]]]](
    list_of(tuple[Any, int, str, list[Any]]), "rows of [from, number, module, args]"
)
_HEADS = ("Detect", "Segment", "IDetect", "IAuxDetect", "ISegment")

# For each module that can shrink its input: the place of the stride among its arguments, and the
# default. Those that enlarge it are laid out alike.
_SHRINKING = {
    **dict.fromkeys(("Conv", "DWConv", "GhostConv", "GhostBottleneck", "Ghost"), (2, 1)),
    **dict.fromkeys(("CrossConv", "MixConv2d", "RepConv", "Focus"), (2, 1)),
    "nn.Conv2d": (2, 1),
    "nn.MaxPool2d": (1, None),
    "Contract": (0, 2),
    "MP": (0, 2),
    "SP": (1, 1),
    "DownC": (1, 2),
    "ReOrg": (0, 2),
}
_ENLARGING = {
    "nn.Upsample": (1, None),
    "nn.ConvTranspose2d": (2, 1),
    "DWConvTranspose2d": (2, 1),
    "Expand": (0, 2),
}
_SAME_SIZE = re.compile(
    r"C3(x|TR|SPP|Ghost)?|Bottleneck(CSP[2ABCF]?)?|(Ghost)?SPP(F|CSPC?)?"
    r"|Concat|Shortcut|Sum|nn\.(BatchNorm2d|ZeroPad2d|Identity)"
)


def read(reading: Reading) -> None:
    """Put the file's anchors and strides into the detector that YOLOv5's code fixes."""
    file = parse_yaml(reading.text, reading.path)
    keys = list(file.data) if isinstance(file.data, dict) else []
    names = [key for key in keys if str(key).startswith("anchors")]
    if not names:
        raise reading.start.error(
            "it lists no anchors.",
            "Pass a YOLOv5 model's YAML, not a dataset's. For YOLOv8 and later, use -p yolov8.",
        )
    name = reading.choose(["anchors"] if "head" in keys and "anchors" in keys else names)
    model = Settings(reading.start)
    for key in (name, "backbone", "head"):
        model.put(key, file.data.get(key), Line(reading.path, file.line(key)))

    reading.tables = preset_tables("yolov5")
    del reading.tables["description"], reading.tables["anchors"]
    whole = model.has("backbone") or model.has("head")
    strides = _strides(reading, file, model) if whole else _usual_strides(reading, model, name)
    reading.table("grid", reading.lines.get("grid", model.line(name)), strides=strides)
    if isinstance(model[name], list):
        wh = _table(reading, file, model, name, strides)
        reading.table("anchors", model.line(name), kind="table", wh=wh)
    else:
        reading.table("anchors", model.line(name), kind="points", per_cell=model.read(name, SIDE))
        reading.assume("no sizes for the anchors that the file counts, unless --anchors gives them")
    # A set's name, such as anchors_p6_1280, ends with the input that it was fitted for.
    named, multiple = re.search(r"_(\d{3,4})$", name), lcm(32, *strides)
    side = -(-int(named[1] if named else 640) // multiple) * multiple
    reading.table("input", height=side, width=side, multiple_of=multiple)
    reading.assume(f"a {side}x{side} input, and YOLOv5's default matching and NMS")


def _usual_strides(reading: Reading, model: Settings, name: str) -> list[int]:
    if not isinstance(model[name], list):
        raise model.line(name).error(
            "this is only part of a config: it has neither the anchors' sizes nor the layers.",
            "Pass the model's YAML, which has backbone and head.",
        )
    count = len(model.read(name, GROUPS))
    strides = [2 ** (max(3, 6 - count) + level) for level in range(min(count, 14))]
    reading.assume(f"strides {listed(strides)}, since no layers are listed; --strides sets others")
    return strides


def _table(
    reading: Reading, file: YamlFile, model: Settings, name: str, strides: list[int]
) -> list[list[list[float]]]:
    groups, line = model.read(name, GROUPS), model.line(name)
    if len(groups) != len(strides):
        raise line.mistake(
            "counts",
            f"{name} has {counted(len(groups), 'group')}, but the head has "
            f"{counted(len(strides), 'level')}.",
            f"Give a group for each of the strides {listed(strides)}.",
        )
    wh: list[list[list[float]]] = []
    for position, group in enumerate(groups):
        row = Line(reading.path, file.line(name, position))
        wh.append(pairs(group, row))
        if len(wh[-1]) != len(wh[0]):
            message = f"this group has {counted(len(wh[-1]), 'anchor')}, the first {len(wh[0])}."
            raise row.mistake("counts", message, "YOLOv5 needs as many on every level.")
    growth = sum(map(prod, wh[-1])) - sum(map(prod, wh[0]))
    if growth * (strides[-1] - strides[0]) < 0:
        reading.find(
            "reversed-order",
            "error",
            line,
            f"the anchor groups are in reverse order of the strides {listed(strides)}. YOLOv5 "
            "turns them around, as anchorcli does, but a decoder that copies them goes wrong.",
            "Reverse the groups.",
        )
        wh.reverse()
    return wh


def _strides(reading: Reading, file: YamlFile, model: Settings) -> list[int]:
    """The strides of the layers that the head reads, in its order."""
    rows = [
        (part, position, row)
        for part in ("backbone", "head")
        for position, row in enumerate(model.read(part, _ROWS))
    ]
    strides: list[Fraction] = []
    for part, position, (sources, repeats, module, arguments) in rows:
        layer = Settings(Line(reading.path, file.line(part, position)))
        layer["from"] = sources
        inputs = _inputs(layer, strides)
        if module in _HEADS:
            return _head_strides(reading, layer, module, inputs, arguments)
        if len(set(inputs)) > 1:
            message = f"this joins layers of strides {listed([float(s) for s in inputs])}."
            raise layer.start.mistake("invalid", message, "Join layers of one size.")
        factor = _factor(layer, module, arguments)
        if factor != 1 and repeats > 1:
            raise layer.start.error(
                "a layer that repeats and changes the size is not understood.", "Write each out."
            )
        strides.append(inputs[0] * factor)
        if max(strides[-1].numerator, strides[-1].denominator) > MAX_SIDE:
            raise layer.start.mistake("invalid", "the stride passes the limit.", "Check the layer.")
    raise model.line("head").error("it has no Detect layer.", "Pass a detector's YAML.")


def _inputs(layer: Settings, before: list[Fraction]) -> list[Fraction]:
    before = before or [Fraction(1)]
    sources = layer.read("from", WHOLES)
    if not all(-len(before) <= source < len(before) for source in sources):
        raise layer.start.mistake(
            "invalid", "this reads a layer that does not come before it.", "Correct the number."
        )
    return [before[source] for source in sources]


def _head_strides(
    reading: Reading, layer: Settings, module: str, inputs: list[Fraction], arguments: list[Any]
) -> list[int]:
    if module == "IAuxDetect":
        # The second half feeds heads that only training uses.
        inputs = inputs[: (len(inputs) + 1) // 2]
    if arguments[1:2] != ["anchors"] or any(stride.denominator > 1 for stride in inputs):
        raise layer.start.error(
            "this head is not understood.",
            "It has to take [nc, anchors] and have whole strides. For YOLOv8 or YOLOv5u, which "
            "have no anchors, use -p yolov8.",
        )
    if "Segment" in module:
        del reading.tables["decoding"]
        reading.leave_out("decoding", "a Segment head's outputs also hold mask weights")
    reading.lines["grid"] = layer.start
    return [int(stride) for stride in inputs]


def _factor(layer: Settings, module: str, arguments: list[Any]) -> Fraction:
    """How many of its input's cells make one of a layer's, along a side."""
    if _SAME_SIZE.fullmatch(module):
        return Fraction(1)
    if module not in _SHRINKING and module not in _ENLARGING:
        raise layer.start.error(
            f"the module {module:.40} is not understood, so the strides after it are not known.",
            "Give the anchors with -p yolov5 --strides ... --anchors ... instead.",
        )
    place, default = (_SHRINKING | _ENLARGING)[module]
    # Pooling steps by its kernel unless it is given a stride.
    usual = arguments[0] if module == "nn.MaxPool2d" and arguments else default
    layer["the stride"] = arguments[place] if place < len(arguments) else usual
    factor = Fraction(layer.read("the stride", POSITIVE)) * (2 if module == "Focus" else 1)
    return factor if module in _SHRINKING else 1 / factor
