"""MMDetection's configs: the head that has anchors, its rules, and the test pipeline's resize."""

from collections.abc import Iterator
from typing import NamedTuple

from anchorcli.base.arithmetic import round_up_to
from anchorcli.base.errors import InputError
from anchorcli.base.limits import MAX_SIDE
from anchorcli.configs.levels import typical_shape
from anchorcli.configs.mmdetection.generators import read_plain, read_ssd, read_yolo
from anchorcli.configs.parsers.mmengine import read_variables, type_of
from anchorcli.configs.parsers.settings import (
    NUMBER,
    NUMBERS,
    POSITIVES,
    SIDE,
    SIDES,
    SWITCH,
    WHOLE,
    Settings,
    first_unreadable,
)
from anchorcli.configs.reading import Reading

_GENERATORS = {
    "AnchorGenerator": read_plain,
    "SSDAnchorGenerator": read_ssd,
    "YOLOAnchorGenerator": read_yolo,
}
_ANCHOR_KEYS = ("anchor_generator", "anchor_coder", "anchor_type")
_PHASES = ("train_cfg", "test_cfg")

# Heads by what they do with their anchors. Any other gives its anchors and nothing more.
_SSD = {"SSDHead", "PISASSDHead"}
_RETINA = {"AnchorHead", "RetinaHead", "RetinaSepBNHead", "PISARetinaHead"}
_DISTANCES = {"GFLHead", "LDHead"}
_FOLLOW_THE_ASSIGNER = {*_SSD, *_RETINA, *_DISTANCES, "RPNHead", "ATSSHead", "YOLACTHead"}
_PLAIN_SCORES = {*_SSD, *_RETINA, *_DISTANCES, "RPNHead", "FreeAnchorRetinaHead", "YOLOV3Head"}
_DELTAS = {*_SSD, *_RETINA, "RPNHead", "FreeAnchorRetinaHead", "ATSSHead", "PAAHead", "YOLACTHead"}


class _Head(NamedTuple):
    kind: str
    settings: Settings
    train: Settings
    test: Settings


def read(reading: Reading) -> None:
    """Read one anchor generator, and as many of its head's rules as the detector file has."""
    config = read_variables(reading)
    model, settings, options = _chosen(reading, config)
    kind = type_of(options, "without a type")
    if kind not in _GENERATORS:
        raise options.line("type").error(
            f"the generator {kind:.60} is not understood.",
            f"anchorcli reads {', '.join(_GENERATORS)}.",
        )
    reading.tables["framework"] = "mmdetection"
    _resize(reading, config, model, options)
    _GENERATORS[kind](reading, options, model)

    name = type_of(settings, "this head")
    stage = ["rpn"] if name == "RPNHead" else []
    head = _Head(name, settings, Settings(model.start), Settings(model.start))
    if name in _FOLLOW_THE_ASSIGNER | _PLAIN_SCORES | _DELTAS:
        # Before version 2.8, these two stood beside the model.
        train, test = ((model if model.has(k) else config).block(k, *stage) for k in _PHASES)
        head = _Head(name, settings, train, test)
    rules = {"matching": _matching, "decoding": _decoding, "scores": _scores, "NMS": _nms}
    if unknown := [table for table, rule in rules.items() if not rule(reading, head)]:
        reading.leave_out(", ".join(unknown), f"not stated, or not modeled for {name:.60}")


def _generators(
    value: object, name: str = "", around: tuple[Settings, ...] = ()
) -> Iterator[tuple[str, tuple[Settings, ...]]]:
    """Each anchor generator's dotted name, with the dicts from the model down to it."""
    if isinstance(value, list | tuple):
        for position, item in enumerate(value):
            yield from _generators(item, f"{name}.{position}", around)
    elif isinstance(value, Settings) and name.endswith(("anchor_generator", "prior_generator")):
        yield name[1:], (*around, value)
    elif isinstance(value, Settings):
        for key, item in value.items():
            yield from _generators(item, f"{name}.{key!s:.40}", (*around, value))


def _chosen(reading: Reading, config: Settings) -> tuple[Settings, Settings, Settings]:
    """The detector, its head and that head's generator."""
    if not config.has("model"):
        raise reading.start.error(
            "this is only part of a config: it has no model.",
            "Pass the config that trains the detector, which lists this one in its _base_.",
        )
    model = config.block("model")
    found = dict(_generators(model))
    if not found:
        raise first_unreadable(model) or _no_generator(config, model)
    # A teacher's anchors, and those that guided anchoring approximates with, have no outputs.
    own = [name for name in found if "teacher" not in name and "approx" not in name]
    name = reading.choose(list(found), own[0] if len(own) == 1 else None)
    *_, head, generator = found[name]
    for key in head:
        if str(key).startswith("anchor") and key not in _ANCHOR_KEYS:
            raise head.line(key).error(
                f"{key:.60} is not understood, and may change the anchors.",
                "The anchors' settings belong in anchor_generator.",
            )
    # Trackers and semi-supervised models wrap the detector.
    return model.block("detector") if name.startswith("detector.") else model, head, generator


def _no_generator(config: Settings, model: Settings) -> InputError:
    inner = model.block("detector") or model
    heads = [inner.get("rpn_head"), inner.get("bbox_head"), inner]
    name = next(
        (h.get("type") for h in heads if isinstance(h, dict) and h.get("type")), "the model"
    )
    return config.line("model").error(
        f"{name!s:.60} has no anchor_generator here, so there are no anchors to read.",
        "If it has anchors by default, write its anchor_generator into the config.",
    )


def _transforms(block: Settings, key: str) -> Iterator[Settings]:
    for transform in block.blocks(key):
        yield transform
        yield from _transforms(transform, "transforms")


def _test_pipeline(config: Settings) -> list[Settings]:
    for dataset in (config.block("test_dataloader", "dataset"), config.block("data", "test")):
        while wrapped := dataset.blocks("dataset") or dataset.blocks("datasets"):
            dataset = wrapped[0]
        if dataset.has("pipeline"):
            return list(_transforms(dataset, "pipeline"))
    return list(_transforms(config, "test_pipeline"))


def _resize(reading: Reading, config: Settings, model: Settings, options: Settings) -> None:
    steps = Settings(config.start)
    resizers = []
    multiple = model.block("data_preprocessor").read("pad_size_divisor", SIDE, 1)
    for step in _test_pipeline(config):
        kind = type_of(step)
        if kind == "Pad" and not (step.has("size") or step.read("pad_to_square", SWITCH, False)):
            multiple = max(multiple, step.read("size_divisor", SIDE, 1))
        elif any(word in kind for word in ("Resize", "Pad", "Crop")):
            resizers.append(kind)
        if "Resize" in kind or kind == "MultiScaleFlipAug":
            # Version 2 has the size on the step around Resize, as img_scale.
            for key in filter(step.has, ("img_scale", "scale", "keep_ratio")):
                steps.put(key.removeprefix("img_"), step[key], step.line(key))
    if not steps.has("scale"):
        side = options.read("input_size", SIDE, 0)
        steps.update(scale=(side, side) if side else (1333, 800), keep_ratio=not side)
        reading.assume(f"Resize to {steps['scale']}, since no test pipeline has a size")
    if isinstance(scales := steps["scale"], list) and len(scales) == 1:
        steps["scale"] = scales[0]
    scale, line = steps.read("scale", SIDES), steps.line("scale")
    width, height = scale[0], scale[-1]
    modeled = resizers in ([], ["Resize"], ["FixScaleResize"])
    if steps.read("keep_ratio", SWITCH, False):
        short, long = sorted((width, height))
        reading.table("input", line, **typical_shape(short, long, multiple))
        rounding = "floor" if "FixScaleResize" in resizers else "half-up"
        rule = {"kind": "short-side", "short": short, "max_long": long, "rounding": rounding}
        reading.table("resize", line, **rule, pad_to=multiple if multiple > 1 else None)
    else:
        down, across = (round_up_to(side, multiple) for side in (height, width))
        reading.table("input", line, height=down, width=across)
        reading.table("resize", kind="stretch")
        modeled = modeled and (down, across) == (height, width)
    if not modeled:
        del reading.tables["resize"]
        reading.leave_out("resizing", "the test pipeline's resizing and padding are not modeled")


def _matching(reading: Reading, head: _Head) -> bool:
    assigner = head.train.block("assigner")
    kind, border = type_of(assigner), head.train.read("allowed_border", NUMBER, -1)
    if head.kind not in _FOLLOW_THE_ASSIGNER or 0 < border < MAX_SIDE:
        return False
    if type_of(assigner.block("iou_calculator"), "BboxOverlaps2D") != "BboxOverlaps2D":
        return False
    if kind == "ATSSAssigner" and border and not assigner.has("alpha"):
        reading.table("matching", assigner.start, kind="atss", top_k=assigner.read("topk", SIDE))
        return True
    if kind != "MaxIoUAssigner" or isinstance(assigner.get("neg_iou_thr"), tuple | list):
        return False
    ties = assigner.read("gt_max_assign_all", SWITCH, True)
    forced = "claim-ties" if ties else "best-last-wins"
    reading.table(
        "matching",
        assigner.line("pos_iou_thr"),
        kind="iou",
        positive=assigner.read("pos_iou_thr", NUMBER),
        negative=assigner.read("neg_iou_thr", NUMBER),
        ignore_outside=None if border else "crossing",
        low_quality=forced if assigner.read("match_low_quality", SWITCH, True) else "none",
        low_quality_min=assigner.read("min_pos_iou", NUMBER, 0),
    )
    return True


def _decoding(reading: Reading, head: _Head) -> bool:
    coder = head.settings.block("bbox_coder")
    if head.kind == "YOLOV3Head":
        reading.table("decoding", kind="yolo")
    elif head.kind in _DISTANCES:
        bins = head.settings.read("reg_max", SIDE, 16) + 1
        reading.table("decoding", kind="distances", bins=bins, clip=True)
    elif (
        head.kind in _DELTAS
        and type_of(coder, "DeltaXYWHBBoxCoder") == "DeltaXYWHBBoxCoder"
        and set(coder.read("target_means", NUMBERS, [0.0])) == {0}
        and not coder.read("add_ctr_clamp", SWITCH, False)
    ):
        reading.table(
            "decoding",
            coder.line("target_stds"),
            kind="deltas",
            weights=[1 / std for std in coder.read("target_stds", POSITIVES, [1.0] * 4)],
            min_growth=16 / 1000,
            max_growth=1000 / 16,
            clip=coder.read("clip_border", SWITCH, True),
        )
    else:
        return False
    reading.table("decoding", channels_first=True)
    return True


def _scores(reading: Reading, head: _Head) -> bool:
    if head.kind not in _PLAIN_SCORES:
        return False
    loss = head.settings.block("loss_cls")
    sigmoid = head.kind not in _SSD and loss.read("use_sigmoid", SWITCH, not loss)
    reading.table(
        "scores",
        head.test.line("score_thr"),
        activation="sigmoid" if sigmoid else "softmax",
        background="none" if sigmoid else "last",
        objectness=head.kind == "YOLOV3Head",
        min=head.test.read("score_thr", NUMBER, 0) or None,
    )
    return True


def _nms(reading: Reading, head: _Head) -> bool:
    nms = head.test.block("nms")
    if head.kind not in _PLAIN_SCORES or type_of(nms) != "nms" or not nms.has("iou_threshold"):
        return False
    most = head.test.read("max_per_img", WHOLE, -1)
    reading.table(
        "nms",
        nms.start,
        iou=nms.read("iou_threshold", NUMBER),
        max_detections=most if most > 0 else None,
        across_classes=nms.read("class_agnostic", SWITCH, False),
        per_level=head.kind == "RPNHead",
    )
    return True
