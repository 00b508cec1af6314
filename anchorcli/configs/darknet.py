"""Darknet's cfg: the anchors of each detection layer, and its stride from the layers before."""

import re
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from math import lcm
from typing import NamedTuple

from anchorcli.base.limits import MAX_LEVELS, MAX_SIDE
from anchorcli.base.text import counted
from anchorcli.configs import paste
from anchorcli.configs.levels import joined, keeps_edges, listed, pairs, sources
from anchorcli.configs.parsers.settings import (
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
from anchorcli.configs.paste import Snippet, require, separated
from anchorcli.configs.reading import Reading
from anchorcli.detector.model import Detector
from anchorcli.detector.recipes import TableRecipe
from anchorcli.detector.source import Line

_HEADS = ("yolo", "region", "gaussian_yolo")
_CONVOLUTIONS = ("convolutional", "conv", "conv_lstm", "crnn")
_POOLS = ("maxpool", "max", "local_avgpool", "local_avg")
_SAME_SIZE = (
    *(*_HEADS, "shortcut", "dropout", "batchnorm", "activation", "lrn", "normalization"),
    *("empty", "silence", "shift_channels", "control_channels"),
)
# Only AlexeyAB's fork has these keys. It stretches images, where the original letterboxes them.
_FORK_KEYS = {"letter_box", "mosaic", "scale_x_y", "nms_kind", "iou_loss", "new_coords"}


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
    fork = any(_FORK_KEYS & section.settings.keys() for section in (net, *layers))
    if fork and not net.settings.read("letter_box", SWITCH, False):
        reading.table("resize", kind="stretch")
    else:
        reading.table("resize", kind="letterbox", align="center", rounding="floor")
    if not fork:
        reading.assume("the original Darknet's letterbox; AlexeyAB's fork stretches instead")
    _outputs(reading, heads, fork)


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
    for position, layer in enumerate(layers):
        stride = _stride(layer, strides)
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
        f"the layer [{kind:.40}] is not understood, so the strides after it are not known.",
        "Give the anchors with -p yolov3 --strides ... --anchors ... instead.",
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
            "this layer does not divide both sides by one stride, so its grid is not understood.",
            "Give it one stride, and pad=1 if it is a convolution.",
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


def _check_filters(reading: Reading, head: _Head, before: Settings) -> None:
    classes = head.settings.read("classes", WHOLE, 20)
    others = 9 if head.kind == "gaussian_yolo" else head.settings.read("coords", WHOLE, 4) + 1
    needed = len(head.mask) * (classes + others)
    if (filters := before.read("filters", WHOLE, needed)) != needed:
        reading.find(
            "counts",
            "error",
            before.line("filters"),
            f"filters is {filters}, but {len(head.mask)} anchors x ({classes} classes + {others}) "
            f"make {needed}.",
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
            reading.assume("that a box gets its best anchor alone; iou_thresh gives it more")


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
        reading.table("decoding", scale_xy=scales if len(set(scales)) > 1 else scales[0])
    softmax = kind == "region" and settings.read("softmax", SWITCH, False)
    activation = "softmax" if softmax else "sigmoid"
    reading.table("scores", activation=activation, objectness=True, min=0.25 if fork else 0.5)
    last = heads[-1].settings
    # The fork's "greedynms" is distance-penalized too, with a fixed power.
    powers = {"greedynms": 0.6, "diounms": last.read("beta_nms", POSITIVE, 0.6)}
    reading.table("nms", iou=0.45, distance_power=powers.get(last.read("nms_kind", WORD, "")))


def paste_lines(detector: Detector) -> Snippet:
    """The anchors of each `[yolo]` section, or of the one `[region]`, which counts in cells."""
    recipe = paste.recipe_of(detector, TableRecipe, "pixels", "step")
    if recipe.unit == "step":
        require(len(recipe.wh) == 1)
        return Snippet("the cfg's [region] section", _anchor_lines(recipe.wh[0]))
    every = sorted({wh for group in recipe.wh for wh in group}, key=lambda wh: (wh[0] * wh[1], wh))
    lines = []
    for stride, group in zip(detector.grid.strides, recipe.wh, strict=True):
        mask = separated(map(every.index, group), ",")
        lines += [f"# [yolo] of stride {stride}", f"mask = {mask}", *_anchor_lines(every)]
    return Snippet("the cfg's [yolo] sections, in order", lines)


def _anchor_lines(sizes: Sequence[tuple[float, float]]) -> list[str]:
    return [f"anchors = {', '.join(separated(wh, ',') for wh in sizes)}", f"num = {len(sizes)}"]
