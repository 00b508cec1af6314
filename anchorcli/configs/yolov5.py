"""YOLOv5's model YAML, which YOLOv7 shares: the anchors, and strides from the layers."""

import re
from fractions import Fraction
from math import lcm, prod
from typing import Any, NamedTuple

from anchorcli.base.arithmetic import round_up_to
from anchorcli.base.errors import InputError
from anchorcli.base.limits import MAX_SIDE
from anchorcli.base.text import counted
from anchorcli.configs import paste
from anchorcli.configs.levels import joined, listed, pairs, sources
from anchorcli.configs.parsers.settings import GROUPS, POSITIVE, SIDE, Kind, Settings, list_of
from anchorcli.configs.paste import Snippet, literal
from anchorcli.configs.reading import Reading
from anchorcli.detector.model import Detector
from anchorcli.detector.presets import preset_tables
from anchorcli.detector.recipes import TableRecipe
from anchorcli.detector.source import Line
from anchorcli.io.yaml_files import YamlFile, parse_yaml

_Row = tuple[int | list[int], int, str, list[Any]]
_ROWS = Kind[list[_Row]](list_of(_Row), "rows of [from, number, module, args]")
_PLAIN_HEADS = ("Detect", "IDetect", "IAuxDetect")

# For each module that can shrink its input: the place of the stride among its arguments, and the
# default. Those that enlarge it are laid out alike.
_SHRINKING = {
    **dict.fromkeys(("Conv", "DWConv", "GhostConv", "GhostBottleneck", "Ghost", "Focus"), (2, 1)),
    **dict.fromkeys(("CrossConv", "MixConv2d", "RepConv", "nn.Conv2d"), (2, 1)),
    **dict.fromkeys(("BlazeBlock", "DoubleBlazeBlock"), (2, 1)),
    **dict.fromkeys(("Stem", "GhostStem", "StemBlock"), (2, 2)),
    **dict.fromkeys(("Contract", "MP", "ReOrg"), (0, 2)),
    **dict.fromkeys(("SP", "ShuffleV2Block"), (1, 1)),
    "nn.MaxPool2d": (1, None),
    "DownC": (1, 2),
}
_HALVING_FIRST = ("Focus", "Stem", "GhostStem", "StemBlock")
_ENLARGING = {
    **dict.fromkeys(("nn.ConvTranspose2d", "DWConvTranspose2d"), (2, 1)),
    "nn.Upsample": (1, None),
    "Expand": (0, 2),
}
_SAME_SIZE = re.compile(
    r"C3(x|TR|SPP|Ghost)?|Bottleneck|\w*CSP[2ABCF]?|SPPF?"
    r"|Concat|Shortcut|Sum|nn\.(BatchNorm2d|ZeroPad2d|Identity)"
)


class _Layer(NamedTuple):
    line: Line
    reads: int | list[int]
    repeats: int
    module: str
    arguments: list[Any]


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
    strides = _strides(reading, file, model) if whole else _default_strides(reading, model, name)
    reading.table("grid", reading.lines.get("grid", model.line(name)), strides=strides)
    if isinstance(model[name], list):
        wh = _table(reading, file, model, name, strides)
        reading.table("anchors", model.line(name), kind="table", wh=wh)
    else:
        reading.table("anchors", model.line(name), kind="points", per_cell=model.read(name, SIDE))
        reading.assume("no sizes for the anchors that the file counts, unless --anchors gives them")
    # A set's name, such as anchors_p6_1280, ends with the input that it was fitted for.
    named, multiple = re.search(r"_(\d{3,4})$", name), lcm(32, *strides)
    side = round_up_to(int(named[1] if named else 640), multiple)
    reading.table("input", height=side, width=side, multiple_of=multiple)
    reading.assume(f"a {side}x{side} input, and YOLOv5's default matching and NMS")


def _default_strides(reading: Reading, model: Settings, name: str) -> list[int]:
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
    """The strides of the layers that the head, which is the last, reads."""
    *layers, head = (
        _Layer(Line(reading.path, file.line(part, position)), *row)
        for part in ("backbone", "head")
        for position, row in enumerate(model.read(part, _ROWS))
    )
    if head.arguments[1:2] != ["anchors"]:
        raise head.line.error(
            f"the last layer, {head.module:.40}, does not take [nc, anchors].",
            "For YOLOv5u, YOLOv8 and later, which have no anchors, use -p yolov8.",
        )
    strides = _inputs(head, _traced(reading, layers))
    if head.module == "IAuxDetect":
        # The second half feeds heads that only training uses.
        strides = strides[: (len(strides) + 1) // 2]
    if any(stride.denominator > 1 for stride in strides):
        raise head.line.mistake("invalid", "a stride is not whole here.", "Check the layers.")
    if head.module not in _PLAIN_HEADS or head.arguments[2:]:
        del reading.tables["decoding"]
        why = f"this {head.module:.40} may have other outputs; -p yolov5 reads a finished export"
        reading.leave_out("decoding", why)
    reading.lines["grid"] = head.line
    return [int(stride) for stride in strides]


def _traced(reading: Reading, layers: list[_Layer]) -> list[Fraction]:
    """Each layer's stride.

    People add modules of their own, such as attention. One that changed the size would be the
    stem, break a later join, or leave the network short of stride 32: the rest keep the size.
    """
    strides: list[Fraction] = []
    unknown: list[_Layer] = []
    for layer in layers:
        inputs, factor = _inputs(layer, strides), _factor(layer)
        if factor is None:
            unknown.append(layer)
        if unknown and (len(set(inputs)) > 1 or inputs[0] == 1):
            raise _not_understood(unknown)
        strides.append(joined(inputs, layer.line) * (factor or 1))
        if max(strides[-1].numerator, strides[-1].denominator) > MAX_SIDE:
            raise layer.line.mistake("invalid", "the stride passes the limit.", "Check the layer.")
    if unknown and max(strides) < 32:
        raise _not_understood(unknown)
    if unknown:
        reading.assume(f"that the size is kept by {_names(unknown)}; --strides sets other strides")
    return strides


def _names(layers: list[_Layer]) -> str:
    return f"{', '.join(dict.fromkeys(layer.module for layer in layers)):.200}"


def _not_understood(layers: list[_Layer]) -> InputError:
    return layers[0].line.error(
        f"the strides after {_names(layers)} are not known.",
        "Pass a file with the anchors alone, without backbone and head, and give --strides.",
    )


def _inputs(layer: _Layer, before: list[Fraction]) -> list[Fraction]:
    numbers = [layer.reads] if isinstance(layer.reads, int) else layer.reads
    return sources(numbers, before or [Fraction(1)], layer.line)


def _factor(layer: _Layer) -> Fraction | None:
    """How many of its input's cells make one of a layer's, along a side, if that is known."""
    line, _, repeats, module, arguments = layer
    if module not in _SHRINKING and module not in _ENLARGING:
        return Fraction(1) if _SAME_SIZE.fullmatch(module[:80]) else None
    place, default = (_SHRINKING | _ENLARGING)[module]
    # Pooling steps by its kernel unless it is given a stride.
    default = arguments[0] if module == "nn.MaxPool2d" and arguments else default
    written = Settings(line)
    written["the stride"] = arguments[place] if place < len(arguments) else default
    factor = Fraction(written.read("the stride", POSITIVE)) * (2 if module in _HALVING_FIRST else 1)
    if factor != 1 and repeats > 1:
        raise line.error("a layer that repeats and resizes is not understood.", "Write each out.")
    return factor if module in _SHRINKING else 1 / factor


def paste_lines(detector: Detector) -> Snippet:
    """The `anchors` key, with one row per level."""
    groups = paste.recipe_of(detector, TableRecipe, "pixels").wh
    rows = [f"  - {literal([side for pair in group for side in pair])}" for group in groups]
    return Snippet("the model's YAML", ["anchors:", *rows])
