"""Caffe's prototxt with PriorBox layers, the original form of SSD."""

import re
from itertools import pairwise
from math import ceil, isclose, sqrt
from typing import NamedTuple

from anchorcli.base.limits import MAX_LEVELS, MAX_PER_CELL, MAX_SIDE
from anchorcli.base.text import counted
from anchorcli.configs import paste
from anchorcli.configs.levels import grid_at, listed, offsets
from anchorcli.configs.parsers.protobuf_text import parse_message
from anchorcli.configs.parsers.settings import (
    NUMBER,
    POSITIVE,
    POSITIVES,
    SIDE,
    SIDES,
    SWITCH,
    WHOLE,
    WHOLES,
    WORD,
    WORDS,
    Settings,
)
from anchorcli.configs.paste import Change, proto_fields
from anchorcli.configs.reading import USE_RECOVER, Reading
from anchorcli.detector.recipes import SsdRecipe

_PRIOR_KEYS = [
    *("min_size", "max_size", "aspect_ratio", "flip", "clip", "variance", "offset"),
    *("step", "step_h", "step_w", "img_size", "img_h", "img_w"),
]
_WINDOWS = re.compile(r"(Depthwise)?Convolution(Depthwise)?|Deconvolution|Pooling")
_SAME_SIZE = re.compile(
    r"BatchNorm|BN|Scale|Bias|P?ReLU6?|ELU|Sigmoid|TanH|Power|Dropout|LRN|Normalize"
    r"|Concat|Eltwise|Split|ShuffleChannel|Softmax"
)


class _Map(NamedTuple):
    """A blob's rows and columns, and the product of the strides before it."""

    rows: int
    columns: int
    stride: float


def read(reading: Reading) -> None:
    """Follow the layers to each PriorBox, and read the loss or the output layer after them."""
    net = parse_message(reading.text, reading.path)
    layers = net.blocks("layer")
    by_type: dict[str, list[Settings]] = {}
    for layer in layers:
        by_type.setdefault(layer.read("type", WORD, ""), []).append(layer)
    if "PriorBox" not in by_type:
        raise reading.start.error(
            "this Caffe network has no PriorBox layer.",
            "Pass an SSD's prototxt. For a Proposal layer, use the preset py-faster-rcnn.",
        )
    if len(by_type["PriorBox"]) > MAX_LEVELS:
        raise reading.start.error(f"it has over {MAX_LEVELS} PriorBox layers.", "Check the file.")
    names, height, width = _input(net, layers)
    reading.tables["framework"] = "caffe"
    reading.table("input", height=height, width=width, fixed=True)
    reading.table("resize", kind="stretch")
    reading.table("native", box_format="xyxy", unit="input")
    priors = _in_output_order(by_type)
    options = [layer.block("prior_box_param") for layer in priors]
    for each in options:
        each.only(_PRIOR_KEYS)
    maps = _trace(layers, dict.fromkeys(names, _Map(height, width, 1)))
    _grid(reading, options, [maps.get(layer.read("bottom", WORDS)[0]) for layer in priors])
    _anchors(reading, options)
    for prior, each in zip(priors, options, strict=True):
        _check_outputs(by_type, prior, each)
    _rules(reading, by_type, options)
    data = by_type.get("AnnotatedData", [net])[0]
    if data.block("annotated_data_param").has("batch_sampler"):
        with reading.optional("training"):
            _training(reading, data)


def _input(net: Settings, layers: list[Settings]) -> tuple[list[str], int, int]:
    """The input's names, height and width, in whichever of four ways they are stated."""
    first = layers[0]
    names = net.read("input", WORDS, []) or first.read("top", WORDS)
    if shapes := net.blocks("input_shape") or first.block("input_param").blocks("shape"):
        net.put("input_dim", shapes[0].get("dim"), shapes[0].start)
    if len(dims := net.read("input_dim", SIDES, [])) >= 4:
        return names, dims[2], dims[3]
    resize = first.block("transform_param", "resize_param")
    if resize.read("resize_mode", WORD, "WARP") != "WARP" or not resize:
        raise resize.line("resize_mode").error(
            "the input has no fixed size here.", "Pass the deploy prototxt, which states one."
        )
    return names, resize.read("height", SIDE), resize.read("width", SIDE)


def _in_output_order(by_type: dict[str, list[Settings]]) -> list[Settings]:
    priors = {layer.read("top", WORDS)[0]: layer for layer in by_type["PriorBox"]}
    joins = (layer.read("bottom", WORDS, []) for layer in by_type.get("Concat", []))
    order = max((names for names in joins if set(names) <= set(priors)), key=len, default=[])
    return [priors[name] for name in order or priors]


def _trace(layers: list[Settings], maps: dict[str, _Map]) -> dict[str, _Map]:
    """The size of every blob that only known layers lead to."""
    for layer in layers:
        kind, bottoms = layer.read("type", WORD, ""), layer.read("bottom", WORDS, [])
        # Scale and Eltwise broadcast their smaller input, as in squeeze-and-excitation blocks.
        before = max((maps[name] for name in bottoms if name in maps), default=None)
        if not before:
            continue
        # Any other layer leaves what is known as it is: one that works in place keeps the size.
        tops = layer.read("top", WORDS, [])
        if _WINDOWS.fullmatch(kind):
            maps |= dict.fromkeys(tops, _after_window(layer, kind, before))
        elif _SAME_SIZE.fullmatch(kind):
            maps |= dict.fromkeys(tops, before)
        elif kind == "Slice":
            maps |= _slices(layer, before)
    return maps


def _slices(layer: Settings, before: _Map) -> dict[str, _Map]:
    """Converted TensorFlow models pad too much, and then slice a row and a column off."""
    options, tops = layer.block("slice_param"), layer.read("top", WORDS)
    side = {2: "rows", 3: "columns"}.get(options.read("axis", WHOLE, 1))
    if not side:
        return dict.fromkeys(tops, before)
    ends = [0, *options.read("slice_point", SIDES), getattr(before, side)]
    return {
        top: before._replace(**{side: max(b - a, 0)})
        for top, (a, b) in zip(tops, pairwise(ends), strict=False)
    }


def _after_window(layer: Settings, kind: str, before: _Map) -> _Map:
    options = layer.block("pooling_param" if kind == "Pooling" else "convolution_param")
    if options.read("global_pooling", SWITCH, False):
        return _Map(1, 1, before.stride * before.rows)
    unfloored = options.get("round_mode") != "FLOOR"
    rounds_up = kind == "Pooling" and options.read("ceil_mode", SWITCH, unfloored)
    kernels, strides = (options.read(key, SIDES, [1]) for key in ("kernel_size", "stride"))
    pads, dilations = options.read("pad", WHOLES, [0]), options.read("dilation", SIDES, [1])
    sides = []
    for side, axis, k in ((before.rows, "h", 0), (before.columns, "w", -1)):
        kernel = dilations[k] * (options.read(f"kernel_{axis}", SIDE, kernels[k]) - 1) + 1
        stride = options.read(f"stride_{axis}", SIDE, strides[k])
        pad = options.read(f"pad_{axis}", WHOLE, pads[k])
        if kind == "Deconvolution":
            cells = stride * (side - 1) + kernel - 2 * pad
        elif rounds_up:
            cells = ceil((side + 2 * pad - kernel) / stride) + 1
            # Caffe drops a last window that would start in the padding.
            if pad and (cells - 1) * stride >= side + pad:
                cells -= 1
        else:
            cells = (side + 2 * pad - kernel) // stride + 1
        sides.append(min(max(cells, 0), MAX_SIDE))
    factor = 1 / stride if kind == "Deconvolution" else stride
    return _Map(sides[0], sides[1], min(before.stride * factor, MAX_SIDE))


def _grid(reading: Reading, options: list[Settings], maps: list[_Map | None]) -> None:
    """Without a `step`, a layer spreads its cells evenly over the input."""
    height, width = reading.tables["input"]["height"], reading.tables["input"]["width"]
    steps = [_step(each, height, width) for each in options]
    line = options[0].line("step")
    if any(steps) and not all(steps):
        raise line.error("only some PriorBox layers have a step.", "Give one to all or to none.")
    strides: list[int] = []
    convs: list[dict[str, int]] = []
    for k, (each, step, blob) in enumerate(zip(options, steps, maps, strict=True)):
        if not blob or not blob.rows * blob.columns:
            reading.unknown_strides(
                each.start, "the size of this layer's feature map is not known."
            )
            strides.append(step or 1)
            continue
        tried = [step] if step else [max(round(blob.stride), 1), ceil(width / blob.columns)]
        fitting = [s for s in tried if grid_at(height, width, s) == blob[:2]]
        strides.append((fitting or tried)[0])
        if convs or not fitting:
            convs.append(_shrinking(each, maps[k - 1] if k else None, blob))
    centers = [(each.read("offset", NUMBER, 0.5),) * 2 for each in options]
    reading.table("grid", line, strides=strides, rounding="ceil", last_convs=convs)
    reading.table("grid", step=None if all(steps) else "side/grid", offset=offsets(centers))


def _step(options: Settings, height: int, width: int) -> int:
    """A layer's step in whole pixels, or 0."""
    down, across = (
        options.read(f"step_{axis}", NUMBER, options.read("step", NUMBER, 0)) for axis in "hw"
    )
    size = [
        options.read(f"img_{a}", SIDE, options.read("img_size", SIDE, side))
        for a, side in (("h", height), ("w", width))
    ]
    if down != across or down != int(down) or down < 0 or size != [height, width]:
        raise options.start.error(
            "only a whole step for both axes, over the input's own size, is supported.",
            USE_RECOVER,
        )
    return int(down)


def _shrinking(options: Settings, before: _Map | None, blob: _Map) -> dict[str, int]:
    """An unpadded convolution that turns the previous level's grid into this one."""
    if not before or not 0 <= before.rows - blob.rows == before.columns - blob.columns:
        raise options.start.error(
            f"no stride gives this layer's grid of {blob.rows}x{blob.columns}.",
            USE_RECOVER,
        )
    return {"kernel": before.rows - blob.rows + 1}


def _anchors(reading: Reading, options: list[Settings]) -> None:
    # Caffe cuts the fractions off its sizes.
    mins = [[max(int(s), 1) for s in each.read("min_size", POSITIVES)] for each in options]
    maxes = [[int(s) for s in each.read("max_size", POSITIVES, [])] or [0] for each in options]
    ratios = [_ratios(each) for each in options]
    line = options[0].line("min_size")
    flipped = all(each.read("flip", SWITCH, True) for each in options)
    if flipped and all(len(sizes) == 1 for sizes in (*mins, *maxes)):
        reading.table("anchors", line, kind="ssd", ratios=[r[::2] for r in ratios])
        reading.table(
            "anchors", line, min_sizes=[s for (s,) in mins], max_sizes=[s for (s,) in maxes]
        )
    else:
        wh = [_boxes(*level) for level in zip(options, mins, maxes, ratios, strict=True)]
        reading.table("anchors", line, kind="table", wh=wh)
    clips = {each.read("clip", SWITCH, False) for each in options}
    if len(clips) > 1:
        raise line.error("only some PriorBox layers clip their anchors.", "Make them agree.")
    reading.table("anchors", options[0].line("clip"), clamp="corners" if clips.pop() else None)


def _ratios(options: Settings) -> list[float]:
    """The ratios after the square, each followed by its inverse unless `flip` is off."""
    ratios = [1.0]
    for ratio in options.read("aspect_ratio", POSITIVES, [])[:MAX_PER_CELL]:
        if not any(isclose(ratio, known, abs_tol=1e-6) for known in ratios):  # As Caffe tests it.
            ratios += [ratio, 1 / ratio] if options.read("flip", SWITCH, True) else [ratio]
    return ratios[1:]


def _boxes(
    options: Settings, mins: list[int], maxes: list[int], ratios: list[float]
) -> list[list[float]]:
    maxes = [size for size in maxes if size]
    if len(maxes) not in (0, len(mins)) or len(mins) * len(ratios) > MAX_PER_CELL:
        message = "this layer needs one max_size per min_size, or none, and at most 1,024 anchors."
        raise options.line("max_size").mistake("counts", message, "Correct the sizes.")
    boxes: list[list[float]] = []
    for k, size in enumerate(mins):
        boxes += [[size, size], *([sqrt(size * larger)] * 2 for larger in maxes[k : k + 1])]
        boxes += [[size * sqrt(ratio), size / sqrt(ratio)] for ratio in ratios]
    return boxes


def _check_outputs(by_type: dict[str, list[Settings]], prior: Settings, options: Settings) -> None:
    """The convolution that predicts a level's boxes shows how many anchors the level has."""
    count = len(options.read("min_size", POSITIVES)) * (1 + len(_ratios(options)))
    count += len(options.read("max_size", POSITIVES, []))
    for layer in by_type.get("Convolution", []):
        same_map = layer.read("bottom", WORDS)[0] == prior.read("bottom", WORDS)[0]
        if same_map and layer.read("name", WORD, "").endswith("loc"):
            convolution = layer.block("convolution_param")
            if (outputs := convolution.read("num_output", WHOLE)) != 4 * count:
                raise convolution.line("num_output").mistake(
                    "counts",
                    f"num_output is {outputs}, but {counted(count, 'anchor')} per cell would "
                    f"need {4 * count}.",
                    "Correct it. A fork's own PriorBox needs a dump and `anchorcli recover`.",
                )


def _rules(reading: Reading, by_type: dict[str, list[Settings]], options: list[Settings]) -> None:
    """A training prototxt has only the loss and a deploy one only the output layer."""
    empty = [Settings(reading.start)]
    loss = by_type.get("MultiBoxLoss", empty)[0].block("multibox_loss_param")
    output = by_type.get("DetectionOutput", empty)[0].block("detection_output_param")
    _matching(reading, loss)
    _decoding(reading, loss, output, options)
    sigmoids = by_type.get("Sigmoid", [])
    logistic = loss.get("conf_loss_type") == "LOGISTIC" or any(
        "conf" in str(layer.get("bottom")) for layer in sigmoids
    )
    background = "first" if (output or loss).read("background_label_id", WHOLE, 0) == 0 else "none"
    reading.table("scores", activation="sigmoid" if logistic else "softmax", background=background)
    reading.table("scores", output.start, min=output.read("confidence_threshold", NUMBER, 0.01))
    _nms(reading, output)


def _matching(reading: Reading, loss: Settings) -> None:
    if loss.read("match_type", WORD, "PER_PREDICTION") == "PER_PREDICTION":
        iou = loss.read("overlap_threshold", NUMBER, 0.5)
        negative = min(loss.read("neg_overlap", NUMBER, 0.5), iou)
        reading.table(
            "matching",
            loss.start,
            kind="iou",
            positive=iou,
            negative=negative,
            low_quality="bipartite",
        )
        if loss.read("ignore_cross_boundary_bbox", SWITCH, False):
            reading.table("matching", ignore_outside="crossing")
    else:
        reading.leave_out("matching", "only the match_type PER_PREDICTION is modeled")
    if not loss:
        reading.assume(
            "SSD's matching at an IoU of 0.5, since there is no MultiBoxLoss", "matching"
        )


def _decoding(reading: Reading, loss: Settings, output: Settings, options: list[Settings]) -> None:
    coder = output or loss
    code_type = coder.read("code_type", WORD, "CORNER") if coder else "CENTER_SIZE"
    variances, *others = {tuple(each.read("variance", POSITIVES, [0.1])) for each in options}
    switches = (output, "variance_encoded_in_target"), (loss, "encode_variance_in_target")
    encoded = any(layer.read(key, SWITCH, False) for layer, key in switches)
    if code_type != "CENTER_SIZE" or others or encoded:
        reading.leave_out("decoding", "only CENTER_SIZE with one set of variances is modeled")
        return
    weights = [1 / variance for variance in (variances if variances[1:] else variances * 4)]
    reading.table("decoding", options[0].line("variance"), kind="deltas", weights=weights)


def _nms(reading: Reading, output: Settings) -> None:
    if not output:
        reading.assume("SSD's default NMS, since there is no DetectionOutput", "nms")
        reading.table(
            "nms", iou=0.45, max_detections=200, max_candidates=400, candidates_per="class"
        )
        return
    nms = output.block("nms_param")
    iou, most = nms.read("nms_threshold", NUMBER, 0.3), output.cap("keep_top_k")
    reading.table("nms", nms.start, iou=iou, max_detections=most)
    if cap := nms.cap("top_k"):
        reading.table("nms", max_candidates=cap, candidates_per="class")


def _training(reading: Reading, data: Settings) -> None:
    expand = data.block("transform_param", "expand_param")
    samplers = data.block("annotated_data_param").blocks("batch_sampler")
    # A sampler without a constraint gives the whole image, which every SSD crop may pick.
    constraints = filter(None, (sampler.block("sample_constraint") for sampler in samplers))
    crop = {
        "kind": "ssd",
        "zoom_out": expand.read("max_expand_ratio", POSITIVE, 1),
        "min_ious": [each.read("min_jaccard_overlap", NUMBER, 0) for each in constraints],
    }
    reading.table("training", data.start, crop=crop, min_visible=0.5)


def write(change: Change) -> None:
    """The fields of each PriorBox layer, and whatever has to agree with them."""
    detector = change.detector
    paste.recipe_of(detector, SsdRecipe, "pixels")
    restrides, lines = change.restrides(), []
    for stride, low, high, ratios in zip(
        detector.grid.strides, *paste.ssd_lists(detector), strict=True
    ):
        step = stride if restrides and detector.grid.step == "stride" else None
        lines += [
            f"# step {stride}",
            *proto_fields(min_size=low, max_size=high or None, aspect_ratio=ratios, step=step),
        ]
    change.write("each prior_box_param of the prototxt files", lines)
    change.settings("each prior_box_param", "{}: {}", {"grid.offset": "offset"})
    change.say(
        f"The levels have {listed(detector.per_cell)} anchors per cell. Their mbox_loc layers need "
        "4 times that as num_output, and their mbox_conf layers that times the classes. Change "
        "the train, test and deploy files alike."
    )
    if restrides:
        change.say(
            f"The PriorBox layers have to read maps of stride {listed(detector.grid.strides)}."
        )
    if change.resizes():
        height, width = detector.input.shape
        change.write("resize_param", proto_fields(height=height, width=width))
        change.write("the deploy file's input_shape", proto_fields(dim=[1, 3, height, width]))
    names = {"matching.positive": "overlap_threshold", "matching.negative": "neg_overlap"}
    change.settings("multibox_loss_param", "{}: {}", names)
    names = {"scores.min": "confidence_threshold", "nms.max_detections": "keep_top_k"}
    change.settings("detection_output_param", "{}: {}", names)
    change.settings(
        "nms_param", "{}: {}", {"nms.iou": "nms_threshold", "nms.max_candidates": "top_k"}
    )
