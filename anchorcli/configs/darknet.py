"""Darknet's cfg: the anchors of each detection layer, and its stride from the layers before."""

import re
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from math import lcm
from typing import NamedTuple

from anchorcli.base.errors import InputError, worded
from anchorcli.base.limits import MAX_LEVELS, MAX_SIDE
from anchorcli.base.text import counted
from anchorcli.configs import paste
from anchorcli.configs.levels import (
    joined,
    keeps_edges,
    listed,
    one_or_each,
    pairs,
    sources,
    zoom_range,
)
from anchorcli.configs.parsers.settings import (
    NUMBER,
    POSITIVE,
    POSITIVES,
    SIDE,
    SWITCH,
    WHOLE,
    WHOLES,
    WORD,
    Settings,
    typed,
)
from anchorcli.configs.paste import Change, require, separated
from anchorcli.configs.reading import Reading
from anchorcli.detector.recipes import TableRecipe
from anchorcli.detector.source import Line, MistakeError

_HEADS = ("yolo", "region", "gaussian_yolo")
_CONVOLUTIONS = ("convolutional", "conv", "conv_lstm", "crnn")
_POOLS = ("maxpool", "max", "local_avgpool", "local_avg")
_SAME_SIZE = (
    *(*_HEADS, "shortcut", "dropout", "batchnorm", "activation", "lrn", "normalization"),
    *("empty", "silence", "shift_channels", "control_channels"),
)
# Only AlexeyAB's fork has these keys. It stretches images, where the original letterboxes them.
_FORK_KEYS = {
    *("letter_box", "mosaic", "scale_x_y", "nms_kind", "iou_loss", "new_coords", "group_id"),
    *("iou_normalizer", "cls_normalizer", "iou_thresh", "max_delta", "counters_per_class"),
    *("blur", "cutmix", "mixup", "resize", "dilation", "obj_normalizer", "objectness_smooth"),
    *("beta_nms", "label_smooth_eps", "ema_alpha"),
}
_FORK_LAYERS = ("gaussian_yolo", "sam", "scale_channels", "conv_lstm", "reorg3d", "local_avgpool")
_FORK_ACTIVATIONS = ("mish", "swish")
# The fork moves each edge of an image by itself. A zoom by its `jitter`, plus this much of its
# `resize`, stands in for that. It is a rule of thumb, checked against the fork at two settings.
_ZOOM_PER_RESIZE = 0.2


class _Section(NamedTuple):
    kind: str
    settings: Settings


class _Head(NamedTuple):
    kind: str
    settings: Settings
    stride: int
    anchors: list[list[float]]
    mask: list[int]


def read(reading: Reading) -> None:
    """Read the `[yolo]` or `[region]` layers, in the network's order."""
    net, *layers = _sections(reading)
    if net.kind not in ("net", "network"):
        raise net.settings.start.error(
            "this is only part of a cfg: the input's size and the strides are missing.",
            "Pass the whole file, which starts with [net].",
        )
    heads = _heads(reading, layers)
    first, strides = heads[0], [head.stride for head in heads]
    unit = "step" if first.kind == "region" else None
    reading.tables["framework"] = "darknet"
    height, width = (net.settings.read(side, SIDE) for side in ("height", "width"))
    line = net.settings.line("width")
    reading.table("input", line, height=height, width=width, multiple_of=lcm(*strides))
    reading.table("grid", first.settings.start, strides=strides, rounding="ceil", offset=0.5)
    wh = [[head.anchors[index] for index in head.mask] for head in heads]
    reading.table("anchors", first.settings.line("anchors"), kind="table", unit=unit, wh=wh)
    reading.table("native", box_format="wh", unit=unit)
    _matching(reading, heads)
    fork = any(map(_needs_fork, (net, *layers)))
    if fork and not net.settings.read("letter_box", SWITCH, False):
        reading.table("resize", kind="stretch")
        reading.table("normalization", mean=0, std=255)
    else:
        reading.table("resize", kind="letterbox", align="center", rounding="floor")
        reading.table("normalization", mean=0, std=255, pad=127)
    if not fork:
        stretch = worded(
            cli="""--set 'resize={kind="stretch"}'""", python='{"resize": {"kind": "stretch"}}'
        )
        reading.assume(
            f"the original Darknet's letterbox; for AlexeyAB's fork, add {stretch}", "resize"
        )
    _outputs(reading, heads, fork)
    with reading.optional("training"):
        _training(reading, net.settings, heads[-1], fork)
    reading.details["channels"] = _channels(first)


def _needs_fork(section: _Section) -> bool:
    kind, settings = section
    return (
        kind in _FORK_LAYERS
        or settings.get("activation") in _FORK_ACTIVATIONS
        or not _FORK_KEYS.isdisjoint(settings)
    )


def _sections(reading: Reading) -> list[_Section]:
    sections: list[_Section] = []
    for number, raw in enumerate(reading.text.lower().split("\n"), 1):
        text, line = re.split("[#;]", raw)[0].strip(), Line(reading.path, number)
        key, equals, value = (part.strip() for part in text.partition("="))
        if text.startswith("[") and text.endswith("]"):
            sections.append(_Section(text[1:-1].strip(), Settings(line)))
        elif text:
            if not (equals and sections):
                raise line.error(
                    "this is neither a [section] nor a key=value within one.",
                    "Join it to the line before, or start it with #.",
                )
            values = [typed(word.strip()) for word in value.rstrip(",").split(",")]
            # Darknet takes the first of a repeated key.
            if key not in sections[-1].settings:
                sections[-1].settings.put(key, values if values[1:] else values[0], line)
    if not sections:
        raise reading.start.error("it has no sections.", "Pass the whole cfg.")
    return sections


def _heads(reading: Reading, layers: list[_Section]) -> list[_Head]:
    strides: list[Fraction] = []
    heads: list[_Head] = []
    traced = True
    for position, layer in enumerate(layers):
        stride = Fraction(32)
        try:
            stride = _stride(layer, strides) if traced else stride
        except MistakeError:
            raise
        except InputError as error:
            reading.unknown_strides(layer.settings.start, error.cause)
            traced = False
        strides.append(stride)
        start = layer.settings.start
        if max(stride.numerator, stride.denominator) > MAX_SIDE or len(heads) > MAX_LEVELS:
            raise start.mistake("invalid", "the strides pass the limits here.", "Check the layers.")
        if layer.kind not in _HEADS:
            continue
        if not stride or stride.denominator > 1 or (heads and heads[0].kind != layer.kind):
            raise start.error(
                f"this [{layer.kind}] layer, at stride {stride}, is not understood.",
                "Detection layers have to be of one kind, each with a whole stride.",
            )
        heads.append(_head(reading, layer, int(stride)))
        _check_filters(reading, heads[-1], layers[position - 1].settings)
    if not heads:
        raise reading.start.error(
            "it has no [yolo] or [region] layer, and so no anchors.", "Pass a detector's whole cfg."
        )
    return heads


def _stride(layer: _Section, before: list[Fraction]) -> Fraction:
    """Input pixels per cell of a layer's output, or 0 after pooling to a single cell."""
    kind, settings = layer
    previous = before[-1] if before else Fraction(1)
    if kind in _SAME_SIZE:
        return previous
    if kind in _CONVOLUTIONS or kind in _POOLS:
        return previous * _window_stride(layer)
    if kind in ("route", "sam", "scale_channels"):
        key = "layers" if kind == "route" else "from"
        line = settings.line(key)
        return joined(sources(settings.read(key, WHOLES), before, line), line)
    if kind == "upsample":
        return previous / settings.read("stride", SIDE, 2)
    if kind in ("reorg", "reorg3d"):
        step = settings.read("stride", SIDE, 1)
        return previous / step if settings.read("reverse", SWITCH, False) else previous * step
    if kind in ("avgpool", "avg", "implicit", "implicit_add", "implicit_mul"):
        return Fraction(0)
    raise settings.start.error(
        f"the layer [{kind:.40}] is not understood, so the strides after it are not known."
    )


def _window_stride(layer: _Section) -> int:
    kind, settings = layer
    stride = settings.read("stride", SIDE, 1)
    across, down = (settings.read(f"stride_{axis}", SIDE, stride) for axis in "xy")
    if kind in _POOLS:
        size = settings.read("size", SIDE, stride)
        padding = settings.read("padding", WHOLE, size - 1)
    else:
        size, padded = settings.read("size", SIDE, 1), settings.read("pad", WHOLE, 0)
        padding = 2 * (size // 2 if padded else settings.read("padding", WHOLE, 0))
    if across != down or not keeps_edges(size, across, padding):
        raise settings.start.error(
            "this layer does not divide both sides by one stride, so its grid is not understood."
        )
    return across


def _head(reading: Reading, layer: _Section, stride: int) -> _Head:
    kind, settings = layer
    anchors = pairs(settings.read("anchors", POSITIVES), settings.line("anchors"))
    count = settings.read("num", SIDE, 1)
    mask = list(range(min(count, len(anchors))))
    if kind != "region":
        mask = settings.read("mask", WHOLES, mask)
    if count != len(anchors):
        message = f"num is {count}, but {counted(len(anchors), 'anchor')} are listed."
        reading.find("counts", "error", settings.line("num"), message, "Make the two agree.")
    del anchors[count:]
    if outside := [index for index in mask if not 0 <= index < len(anchors)]:
        raise settings.line("mask").mistake(
            "masks",
            f"the mask names anchor {outside[0]}, but the layer has {len(anchors)}.",
            f"Number them from 0 to {len(anchors) - 1}.",
        )
    return _Head(kind, settings, stride, anchors, mask)


def _channels(head: _Head) -> int:
    """The outputs per anchor: the box, the objectness and the classes."""
    box = 8 if head.kind == "gaussian_yolo" else head.settings.read("coords", WHOLE, 4)
    return box + 1 + head.settings.read("classes", WHOLE, 20)


def _check_filters(reading: Reading, head: _Head, before: Settings) -> None:
    classes, needed = head.settings.read("classes", WHOLE, 20), len(head.mask) * _channels(head)
    if (filters := before.read("filters", WHOLE, needed)) != needed:
        reading.find(
            "counts",
            "error",
            before.line("filters"),
            f"filters is {filters}, but {len(head.mask)} anchors x "
            f"({classes} classes + {_channels(head) - classes}) make {needed}.",
            f"Write filters={needed}, or correct the [{head.kind}] layer that follows.",
        )


def _matching(reading: Reading, heads: list[_Head]) -> None:
    """Training compares a box with every listed anchor, so the masks must use each once."""
    first = heads[0].settings
    if problem := _mask_problem(heads):
        remedy = "List the same anchors in every layer, and put each in one mask."
        reading.find("masks", "warning", *problem, remedy)
        reading.leave_out("matching", "the masks do not use each anchor once")
    elif heads[0].kind == "region" and not first.read("bias_match", SWITCH, False):
        reading.leave_out("matching", "without bias_match it depends on predictions")
    else:
        reading.table("matching", kind="best-base")
        if first.read("iou_thresh", POSITIVE, 1) < 1:
            reading.assume(
                "that a box is matched to its best anchor only, though iou_thresh adds others",
                "matching",
            )


def _mask_problem(heads: list[_Head]) -> tuple[Line, str] | None:
    for head in heads:
        if head.anchors != heads[0].anchors:
            return head.settings.line("anchors"), "this layer lists other anchors than the first."
    used = [index for head in heads for index in head.mask]
    skipped = sorted(set(range(len(heads[0].anchors))).difference(used))
    repeated = sorted(index for index, times in Counter(used).items() if times > 1)
    faults = [
        f"{verb} anchor {listed(indices)}"
        for verb, indices in (("skip", skipped), ("repeat", repeated))
        if indices
    ]
    if not faults:
        return None
    culprit = next((h for h in reversed(heads) if set(h.mask) & set(repeated)), heads[-1])
    return culprit.settings.line("mask"), f"the masks {' and '.join(faults)}."


def _outputs(reading: Reading, heads: list[_Head], fork: bool) -> None:
    kind, settings = heads[0][:2]
    scales = [head.settings.read("scale_x_y", POSITIVE, 1) for head in heads]
    squared = {head.settings.read("new_coords", SWITCH, False) for head in heads}
    if kind == "gaussian_yolo" or settings.has("tree") or len(squared) > 1:
        reading.leave_out("decoding", f"the outputs of these [{kind}] layers are not modeled")
    else:
        size = "squared" if True in squared else "exp"
        reading.table("decoding", kind="yolo", size=size, channels_first=True)
        reading.table("decoding", scale_xy=one_or_each(scales))
    softmax = kind == "region" and settings.read("softmax", SWITCH, False)
    activation = "softmax" if softmax else "sigmoid"
    reading.table("scores", activation=activation, objectness=True, min=0.25 if fork else 0.5)
    last = heads[-1].settings
    # The fork's "greedynms" is distance-penalized too, with a fixed power.
    powers = {"greedynms": 0.6, "diounms": last.read("beta_nms", POSITIVE, 0.6)}
    reading.table("nms", iou=0.45, distance_power=powers.get(last.read("nms_kind", WORD, "")))


def _training(reading: Reading, net: Settings, last: _Head, fork: bool) -> None:
    """The loader takes its settings from the last detection layer."""
    settings, line = last.settings, last.settings.line("random")
    original_cap = 30 if last.kind == "region" else 90
    most = settings.read("max", SIDE, 200 if fork else original_cap)
    reading.table("training", line, max_boxes=most)
    if spread := settings.read("random", NUMBER, 0):
        low, high = 320, 608
        if fork:
            side = max(net.read("width", SIDE), net.read("height", SIDE))
            factor = 1.4 if spread == 1 else max(spread, 1)
            low, high = (32 * round(side * f / 32 + 1) for f in (1 / factor, factor))
        reading.table("training", line, sizes={"min": low, "max": high})
    if fork:
        resizing = _ZOOM_PER_RESIZE * (settings.read("resize", NUMBER, 1) - 1)
        reach = settings.read("jitter", NUMBER, 0.2) + resizing
        reading.table(
            "training", zoom=zoom_range(1 - reach, 1 + reach), crop={"kind": "window"}, min_side=1
        )
        reading.unmodeled(*(key for key in ("mosaic", "mixup") if net.read(key, NUMBER, 0)))


def write(change: Change) -> None:
    """The anchors of each `[yolo]` section, or of the one `[region]`, which counts in cells."""
    detector = change.detector
    recipe = paste.recipe_of(detector, TableRecipe, "pixels", "step")
    if recipe.unit == "step":
        require(len(recipe.wh) == 1)
        change.write("the cfg's [region] section", _anchor_lines(recipe.wh[0]))
    else:
        every = sorted({wh for group in recipe.wh for wh in group}, key=lambda p: (p[0] * p[1], p))
        lines = []
        for stride, group in zip(detector.grid.strides, recipe.wh, strict=True):
            mask = separated(map(every.index, group), ",")
            lines += [f"# [yolo] of stride {stride}", f"mask = {mask}", *_anchor_lines(every)]
        change.write("the cfg's [yolo] sections, in order", lines)
    if list(detector.per_cell) != [len(group) for group in change.before.get("anchors.wh", ())]:
        for stride, count in zip(detector.grid.strides, detector.per_cell, strict=True):
            line = f"#   filters = {count} x (classes + 5)"
            if channels := change.details.get("channels"):
                line = f"filters = {count * channels}"
            change.write(f"the [convolutional] before the layer of stride {stride}", [line])
    if change.resizes():
        height, width = detector.input.shape
        change.write("[net]", [f"width = {width}", f"height = {height}"])
        if "training.sizes" in change.before and "training.sizes" not in change.after:
            change.write(
                "the last detection layer, so that training keeps that size", ["random = 0"]
            )
    if change.restrides():
        change.say(
            f"Strides are not a setting: the layers have to make maps of stride "
            f"{listed(detector.grid.strides)}, in that order, each with a detection layer."
        )
    change.settings("the options of darknet detector test", "#   -{} {}", {"scores.min": "thresh"})


def _anchor_lines(sizes: Sequence[tuple[float, float]]) -> list[str]:
    return [f"anchors = {', '.join(separated(wh, ',') for wh in sizes)}", f"num = {len(sizes)}"]
