"""A model YAML: its anchors, if it has any, and the strides of its head."""

import re
from collections.abc import Callable
from contextlib import suppress
from math import prod
from typing import TYPE_CHECKING, Any

from anchorcli.base.errors import InputError, option
from anchorcli.base.limits import MAX_SIDE
from anchorcli.base.text import counted
from anchorcli.configs.levels import listed, pairs
from anchorcli.configs.parsers.settings import (
    GROUPS,
    POSITIVE,
    SIDE,
    SIDES,
    Settings,
    SettingType,
    list_of,
)
from anchorcli.configs.reading import Reading
from anchorcli.configs.yolov5.heads import (
    ANCHOR_FREE_HEADS,
    DEFAULT_SIDE,
    assume_input,
    start_anchor_free,
    start_anchored,
)
from anchorcli.configs.yolov5.layers import Layer, trace
from anchorcli.detector.source import Line, MistakeError

if TYPE_CHECKING:
    from anchorcli.io.yaml_files import YamlFile

_Row = tuple[int | list[int], int, str, list[Any]]
_ROWS = SettingType[list[_Row]](list_of(_Row), "rows of [from, number, module, args]")
_FIRST_LEVEL, _LAST_LEVEL = 3, 5  # Of the stock models.
_USUAL_STRIDES = [2**level for level in range(_FIRST_LEVEL, MAX_SIDE.bit_length())]
_PLAIN_HEADS = ("Detect", "IDetect", "IAuxDetect")


def read(reading: Reading) -> None:
    """Put the file's anchors and strides into the detector that the framework's code fixes."""
    from anchorcli.io.yaml_files import parse_yaml  # Checkpoints need not wait for PyYAML.

    file = parse_yaml(reading.text, reading.path)
    model = settings_of(file, reading.path)
    names = [key for key in model if str(key).startswith("anchors")]
    if "anchor_t" in model or "mosaic" in model:
        raise reading.start.error(
            "it holds training settings, not a model.",
            f"Pass it with {option('hyp')}, beside the model's YAML or a preset.",
        )
    if model.has("backbone") or model.has("head"):
        name = "anchors" if "anchors" in names or not names else reading.choose(names)
        if reading.choice == name:
            reading.choose([name])
        strides = _network(reading, file, model, name)
    elif names:
        name = reading.choose(names)
        reading.start_from("yolov5")
        strides = _default_strides(reading, model, name)
    else:
        raise reading.start.error(
            "it lists no anchors and no layers.", "Pass a model's YAML, not a dataset's."
        )
    reading.table("grid", reading.lines.get("grid", model.line(name)), strides=strides)
    if reading.tables["anchors"]["kind"] == "table":
        del reading.tables["anchors"]
        _anchors(reading, file, model, name, strides)
    # A set's name, such as anchors_p6_1280, ends with the input that it was fitted for.
    named = re.search(r"_(\d{3,4})$", name)
    side = int(named[1]) if named else DEFAULT_SIDE
    assume_input(reading, strides, side, ", and the framework's default matching and NMS")


def layer_details(path: str, yaml: dict[str, Any]) -> dict[str, Any]:
    """What paste lines need to know of the layers in a checkpoint's YAML, if they can be traced."""
    reading, model = Reading(path, text=""), Settings(Line(path))
    model.update(yaml)
    with suppress(InputError):
        *layers, head = _layers(model, lambda *_: reading.start)
        _head_strides(reading, layers, head, None)
    return reading.details | {"bracketed": False}


def settings_of(file: "YamlFile", path: str, *keys: str) -> Settings:
    """The top-level keys of a YAML file, or those under `keys`, with their lines."""
    settings, data = Settings(Line(path)), file.data
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    for key, value in data.items() if isinstance(data, dict) else ():
        settings.put(key, value, Line(path, file.line(*keys, key)))
    return settings


def _default_strides(reading: Reading, model: Settings, name: str) -> list[int]:
    """The strides of a file without layers. A set may be named for its last level, as in _p6."""
    if not isinstance(model[name], list):
        raise model.line(name).error(
            "this is only part of a config: it has neither the anchors' sizes nor the layers.",
            "Pass the model's YAML, which has backbone and head.",
        )
    if key := next(filter(model.has, ("strides", "stride")), None):
        return model.read(key, SIDES)
    count = len(model.read(name, GROUPS))
    strides = _USUAL_STRIDES[:count]
    named = re.search(r"_p(\d)", name)
    levels = range(_FIRST_LEVEL, (int(named[1]) if named else _LAST_LEVEL) + 1)
    if count == len(levels):
        reading.assume(f"strides {listed(strides)}, since no layers are listed", "grid.strides")
    else:
        cause = f"it has {counted(count, 'group')} of anchors, but no layers to give their strides."
        reading.unknown_strides(model.line(name), cause)
    return strides


def _network(reading: Reading, file: "YamlFile", model: Settings, name: str) -> list[int]:
    """Start from the preset that the layers belong to, and return the head's strides."""
    *layers, head = _layers(model, lambda *keys: Line(reading.path, file.line(*keys)))
    match head.arguments:
        case [_, [list(), *_] as written_out, *_]:
            model.put(name, written_out, head.line)
            anchored = True
        case [_, str(key), *_]:
            anchored = key.startswith("anchors")
        case _:
            anchored = False
    modules = [layer.module for layer in (*layers, head)]
    if anchored:
        start_anchored(reading, head.module, modules, plain=_is_plain(head))
    elif ANCHOR_FREE_HEADS.fullmatch(head.module):
        if "Segment" in head.module and head.arguments[1:]:
            model.put("nm", head.arguments[1], head.line)
        start_anchor_free(reading, head.module, modules, model)
    elif model.has("scales") and ANCHOR_FREE_HEADS.search(head.module):
        # Only Ultralytics' YAMLs have `scales`, and its forks name their heads after its own.
        start_anchor_free(reading, "Detect", modules, model)
        reading.assume(f"that {head.module:.40} has Detect's cells and matching", "anchors")
        reading.leave_out("decoding", f"the outputs of {head.module:.40} are not known")
    else:
        raise head.line.error(
            f"the last layer, {head.module:.40}, is not a detection head that anchorcli knows.",
            "If it predicts from cell centers, as YOLOv8 does, use that preset with your strides.",
        )
    reading.lines["grid"] = head.line
    reading.details["bracketed"] = not re.search(r"(?m)^ *- *\[.*anchors *[],]", reading.text)
    groups = model.get(name) if anchored else None
    count = len(groups) if isinstance(groups, list) else None
    try:
        if strides := _head_strides(reading, layers, head, count):
            return strides
    except MistakeError as mistake:
        reading.need_strides(mistake)
    except InputError as error:
        reading.unknown_strides(Line(reading.path, error.line), error.cause)
    # Stand-ins for the strides that the user has to state.
    return _USUAL_STRIDES[: count or 3]


def _is_plain(head: Layer) -> bool:
    return head.module in _PLAIN_HEADS and not head.arguments[2:]


def _layers(model: Settings, line_of: Callable[[str, int], Line]) -> list[Layer]:
    depth = model.read("depth_multiple", POSITIVE, 1)
    return [
        Layer(
            line_of(part, position),
            reads,
            max(round(number * depth), 1) if number > 1 else 1,
            module,
            arguments,
        )
        for part in ("backbone", "head")
        for position, (reads, number, module, arguments) in enumerate(model.read(part, _ROWS))
    ]


def _head_strides(
    reading: Reading, layers: list[Layer], head: Layer, groups: int | None
) -> list[int]:
    """The strides of the head's levels, or none if they have to be stated."""
    if not (traced := trace(reading, layers, head)):
        return []
    inputs = head.inputs(traced)
    if any(stride.denominator > 1 for stride in inputs):
        raise head.line.mistake("invalid", "a stride is not whole here.", "Check the layers.")
    strides = [int(stride) for stride in inputs]
    distinct = list(dict.fromkeys(strides))
    if head.module == "IAuxDetect" or head.module.startswith("Dual"):
        # Half of the inputs feed heads that only training uses.
        return strides[: (len(strides) + 1) // 2]
    if _is_plain(head) and isinstance(head.reads, list):
        reading.details |= {
            "layers": [float(s) for s in traced],
            "head": head.module,
            "reads": head.reads,
        }
    if head.module in _PLAIN_HEADS or distinct == strides or groups == len(strides):
        return strides
    if groups == len(distinct):
        return distinct
    cause = (
        f"{head.module:.40} reads maps of stride {listed(strides)}, and may combine some of them."
    )
    reading.unknown_strides(head.line, cause)
    return []


def _anchors(
    reading: Reading, file: "YamlFile", model: Settings, name: str, strides: list[int]
) -> None:
    if isinstance(model.get(name), list):
        wh = _table(reading, file, model, name, strides)
        reading.table("anchors", model.line(name), kind="table", wh=wh)
    else:
        reading.table("anchors", model.line(name), kind="points", per_cell=model.read(name, SIDE))
        reading.assume(
            f"no sizes, since the file only counts its anchors; {option('anchors')} gives them",
            "anchors.wh",
        )


def _table(
    reading: Reading, file: "YamlFile", model: Settings, name: str, strides: list[int]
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
