"""MMDetection's configs: the head that has anchors, its rules, and the test pipeline's resize."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from anchorcli.base.errors import InputError
from anchorcli.base.limits import MAX_SIDE
from anchorcli.configs.mmdetection import generators
from anchorcli.configs.mmdetection.pipelines import Pipeline, read_resize
from anchorcli.configs.mmdetection.training import read_training
from anchorcli.configs.parsers.mmengine import read_variables, type_of
from anchorcli.configs.parsers.settings import (
    NUMBER,
    NUMBERS,
    POSITIVE,
    POSITIVES,
    SIDE,
    SWITCH,
    WHOLE,
    Settings,
    first_unreadable,
)
from anchorcli.configs.reading import Reading
from anchorcli.detector.presets import preset_tables

_GENERATORS = {
    "AnchorGenerator": generators.read_plain,
    "LegacyAnchorGenerator": generators.read_legacy,
    "SSDAnchorGenerator": generators.read_ssd,
    "YOLOAnchorGenerator": generators.read_yolo,
    "MlvlPointGenerator": generators.read_points,
}
_ANCHOR_KEYS = ("anchor_generator", "anchor_coder", "anchor_type")
# Version 1 has the generator's arguments on the head, under these names.
_VERSION_1_KEYS = {
    **{f"anchor_{key}": key for key in ("scales", "ratios", "strides", "base_sizes")},
    **{key: key for key in ("octave_base_scale", "scales_per_octave")},
}
_PHASES = ("train_cfg", "test_cfg")

# Heads by what they do with their anchors. Any other gives its anchors and nothing more.
_SSD = {"SSDHead", "PISASSDHead"}
_RETINA = {"AnchorHead", "RetinaHead", "RetinaSepBNHead", "PISARetinaHead"}
_DISTANCES = {"GFLHead", "LDHead"}
_FOLLOW_THE_ASSIGNER = {
    *_SSD,
    *_RETINA,
    *_DISTANCES,
    "RPNHead",
    "ATSSHead",
    "YOLACTHead",
    "SCRFDHead",
}
_YOLOV5 = {"YOLOv5Head", "YOLOv7Head"}
_PRESETS = {
    "YOLOv5Head": "yolov5",
    "YOLOv7Head": "yolov7",
    "SCRFDHead": "scrfd",
    "YuNet_Head": "yunet",
}
_WITH_OBJECTNESS = {*_YOLOV5, "YOLOV3Head"}
_PLAIN_SCORES = {
    *_SSD,
    *_RETINA,
    *_DISTANCES,
    *_WITH_OBJECTNESS,
    "RPNHead",
    "FreeAnchorRetinaHead",
    "SCRFDHead",
}
_DELTAS = {*_SSD, *_RETINA, "RPNHead", "FreeAnchorRetinaHead", "ATSSHead", "PAAHead", "YOLACTHead"}


class _Head(NamedTuple):
    kind: str
    settings: Settings
    train: Settings
    test: Settings
    second_test: Settings
    """The test settings of the second stage, which only a proposal network has."""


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
    name = type_of(settings, "this head")
    reading.tables["framework"] = "scrfd" if name == "SCRFDHead" else "mmdetection"
    test = Pipeline(config, model, "test")
    if test.steps or not _from_preset(reading, name, "input", "resize"):
        partial = not (config.has("data") or config.has("train_dataloader"))
        read_resize(reading, test, partial, options.read("input_size", SIDE, 0))
    _GENERATORS[kind](reading, options, model)
    with reading.optional("training"):
        train = Pipeline(config, model, "train")
        if train.steps or not _from_preset(reading, name, "training"):
            read_training(reading, train)
    on_head = not (settings.has("anchor_generator") or settings.has("prior_generator"))
    reading.details |= {"head": name, "keys_on_head": on_head, "older": test.older}
    _rules(reading, config, model, name, settings)


def _from_preset(reading: Reading, head: str, *tables: str) -> bool:
    """Fill in tables that a partial config leaves out, if the head's project has a preset."""
    if preset := _PRESETS.get(head):
        reading.tables |= {table: preset_tables(preset)[table] for table in tables}
        named = " and ".join(", ".join(tables).rsplit(", ", 1))
        reading.assume(f"the {named} of the {preset} preset", tables[0])
    return bool(preset)


def _rules(
    reading: Reading, config: Settings, model: Settings, name: str, settings: Settings
) -> None:
    """Read each table that the head's type and the config settle, and name the others."""
    rules = {"matching": _matching, "decoding": _decoding, "scores": _scores, "nms": _nms}
    stage, unknown = ["rpn"] if name.endswith("RPNHead") else [], []
    if name == "YuNet_Head":
        _from_preset(reading, name, "anchors", "matching", "decoding", "scores")
        reading.table("decoding", keypoints=settings.read("kps_num", WHOLE, 5))
        rules = {"nms": _nms}
    for table, rule in rules.items():
        with reading.optional(table):
            # Before version 2.8, these two stood beside the model.
            train, test = ((model if model.has(k) else config).block(k) for k in _PHASES)
            second = test.block("rcnn") if stage else Settings(test.start)
            head = _Head(name, settings, train.block(*stage), test.block(*stage), second)
            if not rule(reading, head):
                unknown.append(table)
    if unknown:
        reading.leave_out(
            ", ".join(unknown), f"the config does not state it, or it is not modeled for {name:.60}"
        )


def _generators(
    value: object, name: str = "", around: tuple[Settings, ...] = ()
) -> Iterator[tuple[str, tuple[Settings, ...]]]:
    """Each anchor generator's dotted name, with the dicts from the model down to it."""
    if isinstance(value, list | tuple):
        for position, item in enumerate(value):
            yield from _generators(item, f"{name}.{position}", around)
    elif isinstance(value, Settings) and name.endswith(("anchor_generator", "prior_generator")):
        yield name[1:], (*around, value)
    elif isinstance(value, Settings) and value.has("anchor_strides") and name.endswith("_head"):
        yield name[1:], (*around, value, _version_1_generator(value))
    elif isinstance(value, Settings):
        for key, item in value.items():
            yield from _generators(item, f"{name}.{key!s:.40}", (*around, value))


def _version_1_generator(head: Settings) -> Settings:
    generator = Settings(head.start)
    generator.update(type="LegacyAnchorGenerator", center_offset=0.5, ratios=[0.5, 1, 2])
    if not head.has("octave_base_scale"):
        generator["scales"] = [8, 16, 32]
    for key in filter(head.has, _VERSION_1_KEYS):
        generator.put(_VERSION_1_KEYS[key], head[key], head.line(key))
    if head.has("basesize_ratio_range"):
        generator["type"] = "LegacySSDAnchorGenerator"
    return generator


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
    # Of two stages, the proposal network is read.
    own = [name for name in found if not re.search("teacher|approx|roi_head", name)]
    name = reading.choose(list(found), own[0] if len(own) == 1 else None)
    *_, head, generator = found[name]
    known = _ANCHOR_KEYS if head.has("anchor_generator") else (*_ANCHOR_KEYS, *_VERSION_1_KEYS)
    for key in head:
        if str(key).startswith("anchor") and key not in known:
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


def _matching(reading: Reading, head: _Head) -> bool:
    if head.kind in _YOLOV5:
        limit = head.settings.read("prior_match_thr", POSITIVE, 4)
        line = head.settings.line("prior_match_thr")
        reading.table("matching", line, kind="side-ratio", max_ratio=limit)
        return head.settings.read("near_neighbor_thr", NUMBER, 0.5) == 0.5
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
    if reading.tables["anchors"].get("inclusive"):
        # Version 1 decodes to inclusive corners, in a way of its own.
        return False
    if head.kind == "YOLOV3Head":
        reading.table("decoding", kind="yolo")
    elif head.kind in _YOLOV5:
        reading.table("decoding", kind="yolo", scale_xy=2, size="squared")
    elif head.kind == "SCRFDHead":
        # Its exports are flattened, with the channels last.
        keypoints = 5 if head.settings.read("use_kps", SWITCH, False) else 0
        bins = head.settings.read("reg_max", SIDE, 8) + 1 if head.settings.get("loss_dfl") else None
        reading.table("decoding", kind="distances", keypoints=keypoints, bins=bins)
        reading.table("native", box_format="xy")
        return True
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
    # Version 1.0 had this switch on the head.
    default = head.settings.read("use_sigmoid_cls", SWITCH, not loss)
    sigmoid = head.kind not in _SSD and loss.read("use_sigmoid", SWITCH, default)
    reading.table(
        "scores",
        head.test.line("score_thr"),
        activation="sigmoid" if sigmoid else "softmax",
        background="none" if sigmoid else "last",
        objectness=head.kind in _WITH_OBJECTNESS,
        best_class=head.kind in _YOLOV5 and not head.test.read("multi_label", SWITCH, False),
        min=head.test.read("score_thr", NUMBER, 0) or None,
    )
    return True


def _nms(reading: Reading, head: _Head) -> bool:
    """Early versions and YOLACT name the threshold `iou_thr` or, for proposals, `nms_thr`."""
    nms, test = head.test.block("nms"), head.test
    if not test:
        return _from_preset(reading, head.kind, "nms")
    places = ((nms, "iou_threshold"), (nms, "iou_thr"), (test, "nms_thr"), (test, "iou_thr"))
    block, key = next(((block, key) for block, key in places if block.has(key)), (nms, ""))
    if type_of(nms, "nms") != "nms" or not key:
        return False
    least = test.read("min_bbox_size", NUMBER, 0)
    reading.table(
        "nms",
        block.line(key),
        kind="fast" if head.kind == "YOLACTHead" else None,
        iou=block.read(key, NUMBER),
        max_detections=test.cap("max_per_img" if test.has("max_per_img") else "max_num"),
        max_final_detections=head.second_test.cap("max_per_img"),
        across_classes=nms.read("class_agnostic", SWITCH, False),
        per_level=head.kind.endswith("RPNHead"),
        min_size=least if least >= 0 else None,
    )
    if cap := test.cap("nms_pre"):
        # YOLO heads join their levels first.
        scope = "image" if head.kind in _WITH_OBJECTNESS else "level"
        reading.table("nms", test.line("nms_pre"), max_candidates=cap, candidates_per=scope)
    return True
