"""Detectron2's YAML with `_BASE_`: RetinaNet, or the proposal network of an R-CNN."""

import ast
import re
from typing import Any

from anchorcli.base.errors import InputError
from anchorcli.base.limits import MAX_SIDE
from anchorcli.base.text import counted
from anchorcli.configs import paste
from anchorcli.configs.levels import typical_shape
from anchorcli.configs.parsers.python_expressions import Evaluator, parse
from anchorcli.configs.parsers.settings import (
    GROUPS,
    NUMBER,
    NUMBERS,
    POSITIVES,
    SIDE,
    WHOLE,
    WHOLES,
    WORD,
    WORDS,
    Settings,
)
from anchorcli.configs.paste import Snippet, literal
from anchorcli.configs.reading import Reading
from anchorcli.detector.model import Detector
from anchorcli.detector.source import Line
from anchorcli.io.yaml_files import Tagged, YamlFile, parse_yaml

_GENERATOR = "MODEL.ANCHOR_GENERATOR"
_HEAD_KEYS = "IN_FEATURES IOU_THRESHOLDS IOU_LABELS BBOX_REG_WEIGHTS"
_KEYS = {
    "MODEL": "META_ARCHITECTURE",
    "MODEL.PROPOSAL_GENERATOR": "NAME",
    "MODEL.RESNETS": "RES5_DILATION",
    "MODEL.FPN": "IN_FEATURES",
    _GENERATOR: "NAME SIZES ASPECT_RATIOS OFFSET ANGLES",
    "MODEL.RPN": f"{_HEAD_KEYS} BOUNDARY_THRESH NMS_THRESH POST_NMS_TOPK_TEST",
    "MODEL.RETINANET": f"{_HEAD_KEYS} SCORE_THRESH_TEST NMS_THRESH_TEST",
    "INPUT": "MIN_SIZE_TEST MAX_SIZE_TEST",
    "TEST": "DETECTIONS_PER_IMAGE",
}
_NAMES = {f"{parent}.{key}" for parent, keys in _KEYS.items() for key in keys.split()}
# Those of maskrcnn-benchmark, whose configs look alike but whose anchors differ, come last.
_SPELLINGS = {*_NAMES, *_KEYS, "MODEL.WEIGHT", "MODEL.RETINANET_ON", "MODEL.RPN.USE_FPN"}
# The first of each is the default.
_UNDERSTOOD = {
    "MODEL.META_ARCHITECTURE": ["GeneralizedRCNN", "ProposalNetwork", "PanopticFPN", "RetinaNet"],
    "MODEL.PROPOSAL_GENERATOR.NAME": ["RPN"],
    f"{_GENERATOR}.NAME": ["DefaultAnchorGenerator"],
}


def read(reading: Reading) -> None:
    """Read the anchors and the rules of the head that uses them."""
    config = Settings(reading.start)
    _merge(reading, reading.path, reading.text, config, Evaluator(reading.start))
    if not any(key.startswith("MODEL.") for key in config):
        raise reading.start.error(
            "its MODEL has none of Detectron2's settings for anchors.",
            "Pass a Detectron2 config with its _BASE_, or the config.yaml that training saved.",
        )
    for key, names in _UNDERSTOOD.items():
        if (name := config.read(key, WORD, names[0])) not in names:
            raise config.line(key).error(
                f"{key} is {name:.60}, whose anchors, if it has any, are not understood.",
                f"anchorcli reads {', '.join(names)}.",
            )
    reading.tables["framework"] = "detectron2"
    retinanet = config.get("MODEL.META_ARCHITECTURE") == "RetinaNet"
    head = "MODEL.RETINANET" if retinanet else "MODEL.RPN"
    key, default = f"{head}.IN_FEATURES", ["p3", "p4", "p5", "p6", "p7"] if retinanet else ["res4"]
    strides = _strides(config, key, reading.setting(config, key, WORDS, default))
    reading.table("grid", config.line(key), strides=strides, rounding="ceil")
    _anchors(reading, config, len(strides))
    _resize(reading, config)
    _matching(reading, config, head, [0.4, 0.5] if retinanet else [0.3, 0.7])
    weights = config.read(f"{head}.BBOX_REG_WEIGHTS", POSITIVES, [1.0] * 4)
    line = config.line(f"{head}.BBOX_REG_WEIGHTS")
    reading.table("decoding", line, kind="deltas", weights=weights, max_growth=1000 / 16)
    reading.table("decoding", channels_first=True)
    reading.table("scores", activation="sigmoid")
    if retinanet:
        reading.table("scores", min=config.read(f"{head}.SCORE_THRESH_TEST", NUMBER, 0.05))
        iou = config.read(f"{head}.NMS_THRESH_TEST", NUMBER, 0.5)
        most = config.read("TEST.DETECTIONS_PER_IMAGE", SIDE, 100)
        reading.table("nms", iou=iou, max_detections=most, clip_after=True)
    else:
        reading.table("decoding", clip=True)
        iou = config.read(f"{head}.NMS_THRESH", NUMBER, 0.7)
        most = config.read(f"{head}.POST_NMS_TOPK_TEST", SIDE, 1000)
        reading.table("nms", iou=iou, max_detections=most, per_level=True)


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
            if name in _NAMES:
                python.start = line = Line(path, file.line(*parents, key))
                config.put(name, _value(value, python), line)
            elif name not in _KEYS and ("ANCHOR" in name.upper() or name.upper() in _SPELLINGS):
                raise Line(path, file.line(*parents, key)).error(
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


def _strides(config: Settings, key: str, features: list[str]) -> list[int]:
    dilated = config.read("MODEL.RESNETS.RES5_DILATION", WHOLE, 1) == 2
    strides = []
    for name in features:
        if not (found := re.fullmatch(r"(?:p|res)([1-9])", name)):
            raise config.line(key).error(
                f"the stride of the feature {name:.40} is not known.",
                "anchorcli knows res2 to res5, and p2 to p9.",
            )
        strides.append(16 if name == "res5" and dilated else 2 ** int(found[1]))
    return strides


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


def _resize(reading: Reading, config: Settings) -> None:
    # An FPN has its input padded to the stride of the coarsest map that it is built on.
    key = "MODEL.FPN.IN_FEATURES"
    multiple = _strides(config, key, config.read(key, WORDS))[-1] if config.get(key) else 1
    short = reading.setting(config, "INPUT.MIN_SIZE_TEST", WHOLE, 800)
    long = reading.setting(config, "INPUT.MAX_SIZE_TEST", WHOLE, 1333)
    line = config.line("INPUT.MIN_SIZE_TEST")
    reading.table(
        "input", line, **typical_shape(short or 800, long, multiple), multiple_of=multiple
    )
    if not short:
        reading.table("resize", kind="none")
        return
    limit, padding = long if long <= MAX_SIDE else None, multiple if multiple > 1 else None
    reading.table("resize", line, kind="short-side", short=short, max_long=limit)
    reading.table("resize", rounding="half-up", pad_to=padding)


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


def paste_lines(detector: Detector) -> Snippet:
    """The whole `ANCHOR_GENERATOR` block."""
    sizes, ratios = paste.by_level(detector)
    lines = ["  ANCHOR_GENERATOR:"]
    for key, groups in (("SIZES", sizes), ("ASPECT_RATIOS", ratios)):
        lines += [f"    {key}:", *(f"      - {literal(group)}" for group in groups)]
    if detector.grid.offset and isinstance(detector.grid.offset, int | float):
        # The block is likely to be replaced whole.
        lines.append(f"    OFFSET: {literal(detector.grid.offset)}")
    return Snippet("the config's YAML, under MODEL", lines)
