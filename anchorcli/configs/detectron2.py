"""Detectron2's YAML with `_BASE_`: RetinaNet, or the proposal network of an R-CNN."""

import ast
import re
from typing import Any

from anchorcli.base.errors import InputError
from anchorcli.base.limits import MAX_SIDE
from anchorcli.base.text import counted
from anchorcli.configs import paste
from anchorcli.configs.levels import short_side, typical_shape
from anchorcli.configs.parsers.python_expressions import Evaluator, parse
from anchorcli.configs.parsers.settings import (
    GROUPS,
    NUMBER,
    NUMBERS,
    POSITIVES,
    SIDE,
    SWITCH,
    WHOLE,
    WHOLES,
    WORD,
    WORDS,
    Settings,
    Unreadable,
)
from anchorcli.configs.paste import Change, literal, require
from anchorcli.configs.reading import USE_RECOVER, Reading
from anchorcli.detector.source import Line
from anchorcli.io.yaml_files import Tagged, YamlFile, parse_yaml

_GENERATOR = "MODEL.ANCHOR_GENERATOR"
_HEAD_KEYS = "IN_FEATURES IOU_THRESHOLDS IOU_LABELS BBOX_REG_WEIGHTS"
_KEYS = {
    "MODEL": "META_ARCHITECTURE",
    "MODEL.BACKBONE": "NAME",
    "MODEL.PROPOSAL_GENERATOR": "NAME MIN_SIZE",
    "MODEL.RESNETS": "RES5_DILATION",
    "MODEL.FPN": "IN_FEATURES",
    _GENERATOR: "NAME SIZES ASPECT_RATIOS OFFSET ANGLES",
    "MODEL.RPN": f"{_HEAD_KEYS} BOUNDARY_THRESH NMS_THRESH PRE_NMS_TOPK_TEST POST_NMS_TOPK_TEST",
    "MODEL.RETINANET": f"{_HEAD_KEYS} SCORE_THRESH_TEST NMS_THRESH_TEST TOPK_CANDIDATES_TEST",
    "INPUT": "MIN_SIZE_TEST MAX_SIZE_TEST MIN_SIZE_TRAIN MAX_SIZE_TRAIN MIN_SIZE_TRAIN_SAMPLING",
    "INPUT.CROP": "ENABLED",
    "TEST": "DETECTIONS_PER_IMAGE",
}
_NAMES = {f"{parent}.{key}" for parent, keys in _KEYS.items() for key in keys.split()}
_SPELLINGS = {*_NAMES, *_KEYS}
_BENCHMARK_KEYS = {
    "MODEL.WEIGHT",
    "MODEL.RETINANET_ON",
    "MODEL.RPN.USE_FPN",
    "MODEL.BACKBONE.CONV_BODY",
}
_ARCHITECTURES = {
    **dict.fromkeys(("GeneralizedRCNN", "ProposalNetwork", "PanopticFPN"), "MODEL.RPN"),
    "RetinaNet": "MODEL.RETINANET",
}
_RPN_KEYS = {
    "nms.iou": "NMS_THRESH",
    "nms.max_candidates": "PRE_NMS_TOPK_TEST",
    "nms.max_detections": "POST_NMS_TOPK_TEST",
}
_RETINANET_KEYS = {
    "scores.min": "SCORE_THRESH_TEST",
    "nms.iou": "NMS_THRESH_TEST",
    "nms.max_candidates": "TOPK_CANDIDATES_TEST",
}
_RESNET_LEVELS, _FPN_LEVELS = (2, 3, 4, 5), (2, 3, 4, 5, 6, 7)
_BACKBONES = (
    "build_resnet_backbone",
    "build_resnet_fpn_backbone",
    "build_retinanet_resnet_fpn_backbone",
)


def read(reading: Reading) -> None:
    """Read the anchors and the rules of the head that uses them."""
    config = Settings(reading.start)
    _merge(reading, reading.path, reading.text, config, Evaluator(reading.start))
    if not any(key.startswith("MODEL.") for key in config):
        raise reading.start.error(
            "its MODEL has none of Detectron2's settings for anchors.",
            "Pass a Detectron2 config with its _BASE_, or the config.yaml that training saved.",
        )
    reading.tables["framework"] = "detectron2"
    head = _head(reading, config)
    retinanet = head == "MODEL.RETINANET"
    key, default = f"{head}.IN_FEATURES", ["p3", "p4", "p5", "p6", "p7"] if retinanet else ["res4"]
    features = reading.setting(config, key, WORDS, default)
    _grid(reading, config, key, features)
    _anchors(reading, config, len(features))
    _resize(reading, config, features)
    _matching(reading, config, head, [0.4, 0.5] if retinanet else [0.3, 0.7])
    _outputs(reading, config, head)
    with reading.optional("training"):
        _training(reading, config)
    reading.details["features"] = features


def _head(reading: Reading, config: Settings) -> str:
    """The block of the head that has the anchors. Projects often subclass the architecture."""
    key = f"{_GENERATOR}.NAME"
    if (name := config.read(key, WORD, "DefaultAnchorGenerator")) != "DefaultAnchorGenerator":
        raise config.line(key).error(
            f"{key} is {name:.60}, whose anchors are not understood.",
            "anchorcli reads DefaultAnchorGenerator.",
        )
    key = "MODEL.META_ARCHITECTURE"
    name = config.read(key, WORD, "GeneralizedRCNN")
    if not (head := _ARCHITECTURES.get(name)):
        if not (head := _subclass_head(config, name.lower())):
            raise config.line(key).error(
                f"{key} is {name:.60}, and the config does not show that it uses anchors.",
                f"If it is a subclass, name its parent: {', '.join(_ARCHITECTURES)}.",
            )
        reading.assume(f"that {name:.60} uses Detectron2's own anchor generator and {head}")
    key = "MODEL.PROPOSAL_GENERATOR.NAME"
    if head == "MODEL.RPN" and (name := config.read(key, WORD, "RPN")) != "RPN":
        if not name.endswith("RPN") or name == "RRPN":
            raise config.line(key).error(
                f"{key} is {name:.60}, whose anchors, if it has any, are not understood.",
                "anchorcli reads RPN and its subclasses.",
            )
        reading.assume(f"that {name:.60} has the anchors and rules of Detectron2's RPN")
    return head


def _subclass_head(config: Settings, name: str) -> str | None:
    """The head of an unknown architecture: the only one that is configured, or the one it names."""
    words = {"MODEL.RPN": "rcnn", "MODEL.RETINANET": "retina"}
    heads = [head for head in words if any(key.startswith(f"{head}.") for key in config)]
    # Semantic segmentation inherits an R-CNN's settings, and uses none of them.
    if "semantic" in name or not (heads or config.has(f"{_GENERATOR}.SIZES")):
        return None
    if len(heads) != 1:
        heads = [head for head, word in words.items() if word in name]
    # A saved config has every default, so an FPN whose RPN would read res4 has no RPN.
    default_rpn = config.get("MODEL.RPN.IN_FEATURES", ["res4"]) == ["res4"]
    unused = heads == ["MODEL.RPN"] and default_rpn and config.get("MODEL.FPN.IN_FEATURES")
    return heads[0] if len(heads) == 1 and not unused else None


def _outputs(reading: Reading, config: Settings, head: str) -> None:
    weights = config.read(f"{head}.BBOX_REG_WEIGHTS", POSITIVES, [1.0] * 4)
    line = config.line(f"{head}.BBOX_REG_WEIGHTS")
    reading.table("decoding", line, kind="deltas", weights=weights, max_growth=1000 / 16)
    reading.table("decoding", channels_first=True)
    reading.table("scores", activation="sigmoid")
    final = config.read("TEST.DETECTIONS_PER_IMAGE", SIDE, 100)
    if head == "MODEL.RETINANET":
        reading.table("scores", min=config.read(f"{head}.SCORE_THRESH_TEST", NUMBER, 0.05))
        iou = config.read(f"{head}.NMS_THRESH_TEST", NUMBER, 0.5)
        most = final
        cap = config.read(f"{head}.TOPK_CANDIDATES_TEST", WHOLE, 1000)
        reading.table("nms", clip_after=True)
    else:
        reading.table("decoding", clip=True)
        iou = config.read(f"{head}.NMS_THRESH", NUMBER, 0.7)
        most = config.read(f"{head}.POST_NMS_TOPK_TEST", SIDE, 1000)
        cap = config.read(f"{head}.PRE_NMS_TOPK_TEST", WHOLE, 6000)
        least = config.read("MODEL.PROPOSAL_GENERATOR.MIN_SIZE", NUMBER, 0)
        reading.table("nms", per_level=True, min_size=least if least >= 0 else None)
        if config.get("MODEL.META_ARCHITECTURE") != "ProposalNetwork":
            reading.table("nms", max_final_detections=final)
    reading.table("nms", iou=iou, max_detections=most, max_candidates=cap, candidates_per="level")


def _merge(reading: Reading, path: str, text: str, config: Settings, python: Evaluator) -> None:
    """Put the keys that matter into `config` by their dotted names, a base's first."""
    file = parse_yaml(text, path)
    if (base := _block(file, path, []).get("_BASE_")) is not None:
        line = Line(path, file.line("_BASE_"))
        config.put("_BASE_", base, line)
        with reading.inherit(config.read("_BASE_", WORD), line) as inherited:
            _merge(reading, *inherited, config, python)
    for parent in ("", *_KEYS):
        parents = parent.split(".") if parent else []
        for key, value in _block(file, path, parents).items():
            name = ".".join([*parents, str(key)])
            misspelled = name not in _KEYS and name.upper() in _SPELLINGS
            line = Line(path, file.line(*parents, key))
            if name in _NAMES:
                python.start = line
                try:
                    config.put(name, _value(value, python), line)
                except InputError as error:
                    config.put(name, Unreadable(error), line)
            elif name in _BENCHMARK_KEYS:
                cause = f"{name} is from maskrcnn-benchmark, whose configs are not read."
                raise line.error(cause, USE_RECOVER)
            elif misspelled or ("ANCHOR" in name.upper() and name != _GENERATOR):
                raise line.error(
                    f"{name:.80} is not understood, and may change the anchors.",
                    f"Detectron2's keys are in capitals; {_GENERATOR} takes {_KEYS[_GENERATOR]}.",
                )


def _block(file: YamlFile, path: str, keys: list[str]) -> dict[Any, Any]:
    data = file.data
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else data
    if not isinstance(data, dict | None):
        raise Line(path, file.line(*keys)).error(
            f"{'.'.join(keys) or 'the file'} does not hold settings.",
            "Check the indentation. From Python, save cfg.dump(), not yaml.dump(cfg).",
        )
    return data or {}


def _value(value: Any, python: Evaluator) -> Any:
    """Detectron2 reads text such as `(1.0, 1.0)` as Python, and its RetinaNet has an eval tag."""
    match value:
        case Tagged("python/object/apply:eval", [str(code)]):
            pass
        case Tagged("python/tuple", items):
            return items
        case Tagged(tag):
            raise _not_run(python.start, f"the tag {tag:.60}")
        case str(code) if code.startswith(("(", "[")):
            pass
        case _:
            return value
    match parse(code.strip(), python.start):
        case [ast.Expr(expression)]:
            with python.guard(expression):
                return python.copy(python.value(expression, {}))
    raise _not_run(python.start, "this code")


def _not_run(line: Line, what: str) -> InputError:
    return line.error(f"only running {what} would give its value.", "Write the value out.")


def _stride(config: Settings, feature: str) -> int | None:
    """The stride that a feature's name stands for in Detectron2's own backbones."""
    if feature == "res5" and config.read("MODEL.RESNETS.RES5_DILATION", WHOLE, 1) == 2:
        return 16
    found = re.fullmatch(r"(?:p|res)([1-9])", feature)
    return 2 ** int(found[1]) if found else None


def _grid(reading: Reading, config: Settings, key: str, features: list[str]) -> None:
    strides = [_stride(config, name) for name in features]
    # Other backbones reuse the names: HRFPN's p1 has stride 4.
    if (backbone := config.read("MODEL.BACKBONE.NAME", WORD, _BACKBONES[0])) not in _BACKBONES:
        cause = f"the strides of the backbone {backbone:.60} are not known."
        reading.unknown_strides(config.line("MODEL.BACKBONE.NAME"), cause)
    elif None in strides:
        cause = f"the stride of the feature {features[strides.index(None)]:.40} is not known."
        reading.unknown_strides(config.line(key), cause)
    reading.table("grid", config.line(key), strides=[s or 1 for s in strides], rounding="ceil")


def _anchors(reading: Reading, config: Settings, levels: int) -> None:
    key = f"{_GENERATOR}.SIZES"
    sizes = _groups(reading, config, key, [32, 64, 128, 256, 512], levels)
    sizes = sizes if sizes[1:] else sizes * levels
    shortest = sizes if any(group[1:] for group in sizes) else [group[0] for group in sizes]
    reading.table("anchors", config.line(key), kind="scaled", sizes=shortest, outer="size")
    key = f"{_GENERATOR}.ASPECT_RATIOS"
    ratios = _groups(reading, config, key, [0.5, 1, 2], levels)
    reading.table("anchors", config.line(key), ratios=ratios if ratios[1:] else ratios[0])
    reading.table("anchors", ratio_form="h/w")
    key = f"{_GENERATOR}.OFFSET"
    reading.table("grid", config.line(key), offset=reading.setting(config, key, NUMBER, 0))


def _groups(
    reading: Reading, config: Settings, key: str, default: list[float], levels: int
) -> list[list[float]]:
    """A list for each level, or one for all, which may also be written flat."""
    value = config.get(key)
    if not (isinstance(value, list | tuple) and value and isinstance(value[0], list | tuple)):
        return [reading.setting(config, key, POSITIVES, default)]
    groups = config.read(key, GROUPS)
    if len(groups) not in (1, levels):
        raise config.line(key).mistake(
            "counts",
            f"{key} has {len(groups)} groups, but IN_FEATURES has {counted(levels, 'level')}.",
            "Give a group for each, or one for all.",
        )
    return groups


def _resize(reading: Reading, config: Settings, features: list[str]) -> None:
    # An FPN has its input padded to the stride of the coarsest map that it is built on.
    key = "MODEL.FPN.IN_FEATURES"
    multiple = 32 if features[0].startswith("p") else 1
    if config.get(key):
        multiple = _stride(config, config.read(key, WORDS)[-1]) or 32
    short = reading.setting(config, "INPUT.MIN_SIZE_TEST", WHOLE, 800)
    long = reading.setting(config, "INPUT.MAX_SIZE_TEST", WHOLE, 1333)
    line = config.line("INPUT.MIN_SIZE_TEST")
    reading.table(
        "input", line, **typical_shape(short or 800, long, multiple), multiple_of=multiple
    )
    reading.table("resize", line, **_resize_rule(short, long, multiple))


def _resize_rule(short: int, long: int, multiple: int) -> dict[str, Any]:
    return short_side(short, long, multiple) if short else {"kind": "none"}


def _matching(reading: Reading, config: Settings, head: str, default: list[float]) -> None:
    thresholds = config.read(f"{head}.IOU_THRESHOLDS", NUMBERS, default)
    labels = config.read(f"{head}.IOU_LABELS", WHOLES, [0, -1, 1])
    border = config.read(f"{head}.BOUNDARY_THRESH", NUMBER, -1)
    if (len(thresholds), labels) not in ((2, [0, -1, 1]), (1, [0, 1])):
        reading.leave_out("matching", "these IOU_THRESHOLDS and IOU_LABELS are not modeled")
    elif 0 <= border < MAX_SIDE:
        reading.leave_out("matching", "BOUNDARY_THRESH, applied after matching, is not modeled")
    else:
        line = config.line(f"{head}.IOU_THRESHOLDS")
        reading.table("matching", line, kind="iou", positive=thresholds[-1], negative=thresholds[0])
        reading.table("matching", low_quality="promote-ties")


def _training(reading: Reading, config: Settings) -> None:
    line, tested = config.line("INPUT.MIN_SIZE_TRAIN"), reading.tables["resize"]
    sizes = config.read("INPUT.MIN_SIZE_TRAIN", WHOLES, [800])
    long = config.read("INPUT.MAX_SIZE_TRAIN", WHOLE, 1333)
    resize = _resize_rule(max(sizes), long, reading.tables["input"]["multiple_of"])
    reading.table("training", line)
    # Several sizes replace the short side, so the test's resize serves if the rest is the same.
    only_short_differs = resize | {"short": 0} == tested | {"short": 0}
    if resize != tested and not (only_short_differs and len(set(sizes)) > 1):
        reading.table("training", line, resize=resize)
    if config.read("INPUT.MIN_SIZE_TRAIN_SAMPLING", WORD, "choice") == "range" and sizes[1:]:
        reading.table("training", line, sizes={"min": min(sizes), "max": max(sizes)})
    elif len(set(sizes)) > 1:
        reading.table("training", line, sizes=sizes)
    if config.read("INPUT.CROP.ENABLED", SWITCH, False):
        reading.unmodeled("INPUT.CROP")


def write(change: Change) -> None:
    """The whole `ANCHOR_GENERATOR` block, and the other keys that differ."""
    detector = change.detector
    sizes, ratios = paste.by_level(detector)
    lines = ["  ANCHOR_GENERATOR:"]
    for key, groups in (("SIZES", sizes), ("ASPECT_RATIOS", ratios)):
        lines += [f"    {key}:", *(f"      - {literal(group)}" for group in groups)]
    offset = detector.grid.offset
    # The block is likely to be replaced whole.
    if isinstance(offset, int | float) and (change.changes("grid.offset") or offset):
        lines.append(f"    OFFSET: {literal(offset)}")
    change.write("the config's YAML, under MODEL", lines)
    rpn = bool(change.before.get("nms.per_level"))
    head = "MODEL.RPN" if rpn else "MODEL.RETINANET"
    if change.restrides():
        _write_features(change, head)
    thresholds = "matching.negative", "matching.positive"
    if change.changes(*thresholds) and "matching.negative" in change.after:
        both = [change.after[key] for key in thresholds]
        change.write(head, [f"    IOU_THRESHOLDS: {literal(both)}", "    IOU_LABELS: [0, -1, 1]"])
    names = _RPN_KEYS if rpn else _RETINANET_KEYS
    change.settings(head, "    {}: {}", {"decoding.weights": "BBOX_REG_WEIGHTS", **names})
    final = "nms.max_final_detections" if rpn else "nms.max_detections"
    change.settings("TEST", "  {}: {}", {final: "DETECTIONS_PER_IMAGE"})
    if change.resizes():
        (short, long), (shorts, limit) = change.sides(), change.training_sides()
        keys = {
            "MIN_SIZE_TRAIN": literal(shorts, "()"),
            "MIN_SIZE_TRAIN_SAMPLING": "choice",
            "MAX_SIZE_TRAIN": limit,
            "MIN_SIZE_TEST": short,
            "MAX_SIZE_TEST": long,
        }
        change.write("INPUT", [f"  {key}: {value}" for key, value in keys.items()])
        change.say_no_fixed_shape("Detectron2")


def _write_features(change: Change, head: str) -> None:
    """The head's features, and a backbone that makes them."""
    levels = [stride.bit_length() - 1 for stride in change.detector.grid.strides]
    require(list(change.detector.grid.strides) == [2**level for level in levels])
    if change.details.get("features", ["p"])[0].startswith("res"):
        require(set(levels) <= set(_RESNET_LEVELS))
        # The ROI heads of such a model read one of the features that it has now.
        features = [f"res{level}" for level in levels]
        stages = sorted({*features, *change.details["features"]})
    else:
        require(set(levels) <= set(_FPN_LEVELS))
        # An R-CNN's ROI heads read p2 to p5, whichever levels have anchors.
        first = 2 if head == "MODEL.RPN" else min(*levels, 5)
        features, stages = [f"p{n}" for n in levels], [f"res{n}" for n in range(first, 6)]
        top = _FPN_LEVELS[-1]  # Only RetinaNet's backbone makes this one.
        if top in levels and 2**top not in change.before.get("grid.strides", ()):
            change.write("MODEL.BACKBONE", [f"    NAME: {_BACKBONES[2]}"])
        change.write("MODEL.FPN", [f"    IN_FEATURES: [{', '.join(stages)}]"])
    change.write("MODEL.RESNETS", [f"    OUT_FEATURES: [{', '.join(stages)}]"])
    change.write(head, [f"    IN_FEATURES: [{', '.join(features)}]"])
