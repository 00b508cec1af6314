"""A MediaPipe graph: its SsdAnchorsCalculator, and the nodes that resize, decode and suppress."""

import os
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from math import ceil

import msgspec

from anchorcli.base.errors import InputError
from anchorcli.configs import paste
from anchorcli.configs.levels import grid_at, offsets, require_strides
from anchorcli.configs.parsers.protobuf_text import parse_message
from anchorcli.configs.parsers.settings import (
    NUMBER,
    POSITIVE,
    SIDE,
    SIDES,
    SWITCH,
    WHOLE,
    WHOLES,
    WORD,
    WORDS,
    Settings,
)
from anchorcli.configs.paste import Change, proto_fields, require
from anchorcli.configs.reading import Reading
from anchorcli.configs.tensorflow.generators import (
    MULTISCALE_KEYS,
    layer_count,
    multiscale,
    pyramid,
    require_rising,
    ssd_boxes,
)
from anchorcli.configs.tensorflow.lines import level_fields, multiscale_fields, ssd_fields
from anchorcli.detector.file import from_tables
from anchorcli.detector.recipes import ScaledRecipe, TfSsdRecipe

ANCHORS = "SsdAnchorsCalculator"
MAX_OPTIONS = 100

_KEYS = [
    *("input_size_width", "input_size_height", "min_scale", "max_scale", "num_layers", "strides"),
    *("anchor_offset_x", "anchor_offset_y", "feature_map_width", "feature_map_height"),
    *("reduce_boxes_in_lowest_layer", "interpolated_scale_aspect_ratio", "fixed_anchor_size"),
    *("multiscale_anchor_generation", *MULTISCALE_KEYS),
]
# The calculators that resize the image, and the prefix of their options for its size.
_RESIZERS = {"ImageToTensorCalculator": "output_tensor", "ImageTransformationCalculator": "output"}


@dataclass(frozen=True, eq=False)
class Calculator:
    """A calculator or subgraph. Its inputs and outputs are streams and side packets, by name."""

    calculator: str
    options: Settings
    inputs: list[str]
    outputs: list[str]
    handed: list[str]
    """The options that it leaves to whichever graph uses this one, and that none gave."""


def read(reading: Reading) -> None:
    """Read the anchors, then follow the streams to the rest of the detector."""
    nodes = _read_nodes(reading)
    anchors = _chosen(reading, nodes)
    options = anchors.options
    options.only(_KEYS)
    height, width = (options.read(f"input_size_{side}", SIDE) for side in ("height", "width"))
    reading.tables["framework"] = "mediapipe"
    line = options.line("input_size_height")
    reading.table("input", line, height=height, width=width, fixed=True)
    strides = _strides(options, height, width)
    if options.read("multiscale_anchor_generation", SWITCH, False):
        multiscale(reading, options)
        # These anchors step by their level, while `strides` only decides their grids.
        steps = pyramid(options)
        grids = [[grid_at(height, width, s) for s in each] for each in (steps, strides)]
        if grids[0] != grids[1]:
            require_strides(reading, steps, strides, options.line("min_level"))
    else:
        _layers(reading, options, strides)
    reading.table("native", box_format="cxcywh")

    later = list(_connected(nodes, anchors, upstream=False))
    decoder = next((n for n in later if n.calculator.endswith("ToDetectionsCalculator")), None)
    _resize(reading, list(_connected(nodes, decoder, upstream=True)) if decoder else [])
    if decoder:
        _check_count(reading, decoder.options)
        _outputs(reading, decoder.options)
    if nms := next((n for n in later if n.calculator == "NonMaxSuppressionCalculator"), None):
        _nms(reading, nms.options)


def _chosen(reading: Reading, nodes: list[Calculator]) -> Calculator:
    makers = [node for node in nodes if node.calculator == ANCHORS]
    if not makers:
        raise reading.start.error(
            f"this graph has no {ANCHORS}, and no subgraph with one lies beside it.",
            "Pass the detector's own subgraph, such as palm_detection_cpu.pbtxt.",
        )
    named = {"".join(node.outputs[:1]): node for node in makers}
    if len(named) < len(makers) or "" in named:
        named = {str(number): node for number, node in enumerate(makers, 1)}
    node = named[reading.choose(list(named))]
    if missing := [key for key in node.handed if key.startswith(("input_size", "strides"))]:
        raise node.options.start.error(
            f"this is only part of a config: it leaves {', '.join(missing)} to another graph.",
            "Pass the graph that sets them, such as face_detection_short_range.pbtxt, "
            "with this file beside it.",
        )
    return node


def _strides(options: Settings, height: int, width: int) -> list[int]:
    """Each layer's stride: as written, or one that gives the feature map that is written."""
    if not options.has("feature_map_height"):
        return options.read("strides", SIDES)
    rows, columns = (options.read(f"feature_map_{side}", SIDES) for side in ("height", "width"))
    grids = list(zip(rows, columns, strict=False))
    strides = [ceil(max(height / r, width / c)) for r, c in grids]
    if len(rows) != len(columns) or [grid_at(height, width, s) for s in strides] != grids:
        raise options.line("feature_map_height").error(
            "no whole strides give these feature maps, so they are not modeled.",
            "Check that there is a width for each height, and the input's size.",
        )
    return strides


def _layers(reading: Reading, options: Settings, strides: list[int]) -> None:
    """SSD's layers, of which neighbors with one stride share a level."""
    count = layer_count(options.read("num_layers", SIDE), options.line("num_layers"))
    written = options.read("strides", SIDES)
    if not count == len(written) == len(strides):
        other = len(written) if count != len(written) else len(strides)
        message = f"num_layers is {count}, but {other} layers are listed."
        raise options.line("num_layers").mistake("counts", message, "Make the two agree.")
    merged = [list(layers) for _, layers in groupby(range(count), key=written.__getitem__)]
    x, y = (reading.setting(options, f"anchor_offset_{axis}", NUMBER, 0.5) for axis in "xy")
    line = options.line("strides")
    reading.table("grid", line, strides=[strides[layers[0]] for layers in merged])
    reading.table("grid", line, rounding="ceil", step="side/grid")
    reading.table("grid", options.line("anchor_offset_x"), offset=offsets([(x, y)]))
    reading.table("native", unit="input")

    fixed = options.read("fixed_anchor_size", SWITCH, False)
    low, high = (1 if fixed else options.read(f"{end}_scale", POSITIVE) for end in ("min", "max"))
    reduced = options.read("reduce_boxes_in_lowest_layer", SWITCH, False)
    require_rising([low, high], options.line("min_scale"))
    ssd_boxes(reading, options, "input", reduced)
    reading.table("anchors", options.line("min_scale"), min_scale=low, max_scale=high)
    if len(merged) < count:
        reading.table("anchors", line, layers=[len(layers) for layers in merged])
    if fixed:
        recipe = msgspec.convert(reading.tables.pop("anchors"), TfSsdRecipe)
        counts = [len(level) for level in recipe.base_anchors(len(merged))]
        line, per_cell = options.line("aspect_ratios"), counts if counts[1:] else counts[0]
        reading.table("anchors", line, kind="points", unit="input", per_cell=per_cell, size=1)


def _resize(reading: Reading, earlier: list[Calculator]) -> None:
    sized = (n for n in earlier if n.options.has(f"{_RESIZERS.get(n.calculator)}_height"))
    if not (node := next(sized, None)):
        reading.leave_out("resize", "no node here resizes the image, and graphs differ in how")
        return
    options, prefix, shape = node.options, _RESIZERS[node.calculator], reading.tables["input"]
    height, width = (options.read(f"{prefix}_{side}", SIDE) for side in ("height", "width"))
    if (height, width) != (shape["height"], shape["width"]):
        message = (
            f"images are resized to {height}x{width}, "
            f"but the anchors are made for {shape['height']}x{shape['width']}."
        )
        remedy = "Give both nodes the model's input size."
        reading.find("counts", "error", options.line(f"{prefix}_height"), message, remedy)
    reading.details["size_prefix"] = prefix
    values = options.block("output_tensor_float_range")
    low, high = values.read("min", NUMBER, 0), values.read("max", NUMBER, 0)
    if low < high:
        std = 255 / (high - low)
        reading.table("normalization", values.start, mean=0 - low * std, std=std)
    mode = options.read("scale_mode", WORD, "")
    if mode == "FILL_AND_CROP":
        reading.leave_out("resize", "FILL_AND_CROP is not modeled")
    elif mode == "FIT" or options.read("keep_aspect_ratio", SWITCH, False):
        reading.table("resize", kind="letterbox", align="center", rounding="none")
    else:
        reading.table("resize", kind="stretch")


def _check_count(reading: Reading, decoder: Settings) -> None:
    try:
        total = from_tables(reading.tables).lattice().total
    except InputError:
        # Whoever uses the source builds its detector too, and reports this with its line.
        return
    rows = reading.details["num_boxes"] = decoder.read("num_boxes", WHOLE, total)
    if rows != total:
        reading.find(
            "counts",
            "error",
            decoder.line("num_boxes"),
            f"num_boxes is {rows:,}, but the options make {total:,} anchors.",
            "Check the input's size and the strides, and that each layer adds an interpolated "
            f"anchor unless its ratio is 0. `anchorcli identify {rows}` finds settings that fit.",
        )


def _outputs(reading: Reading, options: Settings) -> None:
    keypoints = options.read("num_keypoints", WHOLE, 0)
    layout = {"box_coord_offset": 0, "keypoint_coord_offset": 4, "num_values_per_keypoint": 2}
    reverse = options.read("reverse_output_order", SWITCH, False)
    orders = {"UNSPECIFIED": "xywh" if reverse else "yxhw", "XYWH": "xywh", "YXHW": "yxhw"}
    order = orders.get(options.read("box_format", WORD, "UNSPECIFIED"))
    if (
        not order
        or any(options.read(key, WHOLE, value) != value for key, value in layout.items())
        or options.read("flip_vertically", SWITCH, False)
        or not options.has("x_scale")
    ):
        reading.leave_out("decoding", "this layout of the outputs is not modeled")
    else:
        grows = options.read("apply_exponential_on_box_size", SWITCH, False)
        weights = [options.read(f"{name}_scale", POSITIVE) for name in "xywh"]
        reading.table("decoding", options.line("x_scale"), kind="deltas", weights=weights)
        reading.table("decoding", order=order, size="exp" if grows else "linear")
        reading.table("decoding", options.line("num_keypoints"), keypoints=keypoints)
    ignored = options.read("ignore_classes", WHOLES, [])
    if ignored not in ([], [0]) or options.has("allow_classes"):
        reading.leave_out("scores", "a choice of classes is not modeled")
        return
    reading.table(
        "scores",
        options.line("min_score_thresh"),
        activation="sigmoid" if options.read("sigmoid_score", SWITCH, False) else "none",
        background="first" if ignored else "none",
        best_class=options.read("num_classes", WHOLE, 1) > 1,
        min=options.read("min_score_thresh", NUMBER, 0),
    )


def _nms(reading: Reading, options: Settings) -> None:
    # JACCARD, the default, divides by the area of the box around both, not by their union.
    if options.read("overlap_type", WORD, "JACCARD") != "INTERSECTION_OVER_UNION":
        reading.leave_out("nms", "only the overlap_type INTERSECTION_OVER_UNION is modeled")
        return
    weighted = options.read("algorithm", WORD, "") == "WEIGHTED"
    if (least := options.read("min_score_threshold", NUMBER, 0)) and "scores" in reading.tables:
        reading.table("scores", min=max(least, reading.tables["scores"]["min"]))
    several = reading.tables.get("scores", {}).get("best_class", False)
    reading.table(
        "nms",
        options.start,
        kind="weighted" if weighted else "greedy",
        iou=options.read("min_suppression_threshold", NUMBER, 1),
        max_detections=None if weighted else options.cap("max_num_detections"),
        across_classes=several and not options.read("multiclass_nms", SWITCH, False),
    )


def _read_nodes(reading: Reading) -> list[Calculator]:
    """The nodes of the graph, or of its subgraph that makes the anchors."""
    graph = parse_message(reading.text, reading.path)
    if graph.has("node"):
        return _with_anchors(reading, graph, Settings(reading.start))
    if graph.has("calculator"):
        return [_node(graph, Settings(reading.start))]
    # The calculator's options alone, with or without their wrapping.
    options = _options(graph) or next((graph.block(k) for k in graph if ANCHORS in k), graph)
    return [Calculator(ANCHORS, options, [], [], [])]


def _connected(
    nodes: list[Calculator], start: Calculator, *, upstream: bool
) -> Iterator[Calculator]:
    """The nodes that feed `start`, or that it feeds, nearest first."""
    ends: dict[str, list[Calculator]] = {}
    for node in nodes:
        for name in node.outputs if upstream else node.inputs:
            ends.setdefault(name, []).append(node)
    waiting, seen = deque([start]), {start}
    while waiting:
        node = waiting.popleft()
        for name in node.inputs if upstream else node.outputs:
            for other in ends.pop(name, []):
                if other not in seen:
                    seen.add(other)
                    waiting.append(other)
                    yield other


def _with_anchors(reading: Reading, graph: Settings, given: Settings) -> list[Calculator]:
    nodes = [_node(block, given) for block in graph.blocks("node")]
    if any(node.calculator == ANCHORS for node in nodes):
        return nodes
    for node in nodes:
        # The subgraph FaceDetection is kept in face_detection.pbtxt, beside the graph that uses it.
        name = re.sub(r"\B([A-Z])", r"_\1", node.calculator).lower() + ".pbtxt"
        line = node.options.start
        beside = os.path.isfile(os.path.join(os.path.dirname(line.path or ""), name))
        if node.calculator.isalnum() and (beside or node.options.has("strides")):
            with reading.inherit(name, line) as (path, text):
                inner = _with_anchors(reading, parse_message(text, path), node.options)
            if inner:
                return inner
    return []


def _node(block: Settings, given: Settings) -> Calculator:
    options, handed = _options(block), []
    # Each rule is "option:options/source", or "OPTIONS:options" to pass them all on.
    rules = dict(rule.partition(":")[::2] for rule in block.read("option_value", WORDS, []))
    if rules.pop("OPTIONS", None):
        rules |= {key: key for key in given}
    for key, source in rules.items():
        if given.has(source := source.removeprefix("options/")):
            options.put(key, given[source], given.line(source))
        elif not options.has(key):
            handed.append(key)
    inputs, outputs = (
        [
            stream.rpartition(":")[2]
            for kind in ("stream", "side_packet")
            for stream in block.read(f"{end}_{kind}", WORDS, [])
        ]
        for end in ("input", "output")
    )
    return Calculator(block.read("calculator", WORD, ""), options, inputs, outputs, handed)


def _options(block: Settings) -> Settings:
    """A node's options, out of their wrapping in an extension or an `Any`."""
    options = Settings(block.start)
    for wrapping in (*block.blocks("options"), *block.blocks("node_options")):
        for name in wrapping:
            options.put_all(wrapping.block(name))
    if len(options) > MAX_OPTIONS:
        raise block.start.error(f"this node has over {MAX_OPTIONS} options.", "Check the file.")
    return options


def write(change: Change) -> None:
    """The calculator's options, and those of the other nodes that have to agree with them."""
    detector, recipe = change.detector, change.detector.recipe
    strides, (height, width) = list(detector.grid.strides), detector.input.shape
    if isinstance(recipe, ScaledRecipe):
        lines = multiscale_fields(detector) + level_fields(change)
    else:
        recipe = paste.recipe_of(detector, TfSsdRecipe, "input")
        require(not recipe.sizes)
        lines, layers = ssd_fields(change, recipe), recipe.layers or [1] * len(strides)
        strides = [s for s, count in zip(strides, layers, strict=True) for _ in range(count)]
        if change.changes("grid.offset"):
            level = detector.lattice().levels[0]
            lines += proto_fields(anchor_offset_x=level.x.offset, anchor_offset_y=level.y.offset)
    if change.restrides() | change.changes("anchors.layers"):
        lines += proto_fields(num_layers=len(strides), strides=strides)
    if resizes := change.resizes():
        lines += proto_fields(input_size_height=height, input_size_width=width)
    change.write("SsdAnchorsCalculatorOptions", lines)
    if resizes:
        prefix = change.details.get("size_prefix", "output_tensor")
        size = {f"{prefix}_height": height, f"{prefix}_width": width}
        change.write("the options of the node that resizes the image", proto_fields(**size))
    decoder = "the options of the node that decodes the boxes"
    if (total := detector.lattice().total) != change.details.get("num_boxes"):
        change.write(decoder, proto_fields(num_boxes=total))
    change.settings(decoder, "{}: {}", {"scores.min": "min_score_thresh"})
    names = {"nms.iou": "min_suppression_threshold", "nms.max_detections": "max_num_detections"}
    change.settings("NonMaxSuppressionCalculatorOptions", "{}: {}", names)
    change.say("A graph only runs a model. Train one with these anchors, and swap it in.")
