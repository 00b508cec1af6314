"""The TensorFlow Object Detection API's pipeline.config: SSD, or Faster R-CNN's first stage."""

import re
from math import ceil
from typing import Any

from anchorcli.base.arithmetic import round_up_to
from anchorcli.configs.levels import LEAST_FACTOR, typical_shape, zoom_range
from anchorcli.configs.parsers.protobuf_text import parse_message
from anchorcli.configs.parsers.settings import NUMBER, POSITIVE, SIDE, SWITCH, WORD, Settings
from anchorcli.configs.reading import USE_RECOVER, Reading
from anchorcli.configs.tensorflow.generators import read_grid, read_multiscale, read_ssd

# Augmentations that leave the boxes' sizes and shapes alone.
_HARMLESS = re.compile(r"flip|adjust|color|gray|pixel|patch|jpeg|normalize|mean")
_GENERATORS = {
    "ssd_anchor_generator": read_ssd,
    "multiscale_anchor_generator": read_multiscale,
    "grid_anchor_generator": read_grid,
}


def read(reading: Reading) -> None:
    """Read the model's anchors, resizer, matcher, box coder and post-processing."""
    file = parse_message(reading.text, reading.path)
    if not file.has("model"):
        raise reading.start.error(
            "this is only part of a config: the model block, with the resizer, is missing.",
            "Pass the whole pipeline.config.",
        )
    kind, model = _one_of(file, "model", ["ssd", "faster_rcnn"])
    reading.tables["framework"] = "tf-object-detection"
    reading.table("native", box_format="yxyx")
    static = _resize(reading, model)
    key = "anchor_generator" if kind == "ssd" else "first_stage_anchor_generator"
    generator, options = _one_of(model, key, list(_GENERATORS))
    extractor = model.block("feature_extractor")
    _GENERATORS[generator](reading, options, extractor)
    if generator == "multiscale_anchor_generator" and (kind != "ssd" or not static):
        # Faster R-CNN does not tell the generator the input's size. For SSD on inputs of any
        # size, TensorFlow 1 finds no side divisible; only version 2 has Keras extractors.
        version_1 = kind == "ssd" and "keras" not in extractor.read("type", WORD, "keras")
        reading.table("grid", offset=0 if version_1 else 0.5)
    _padding(reading, extractor)
    if re.search("mobile|inception", extractor.read("type", WORD, "")):
        # These extractors map pixels to the range -1 to 1.
        reading.table("normalization", mean=127.5, std=127.5)
    if kind == "ssd":
        _matching(reading, model)
        _decoding(reading, model.block("box_coder"))
        _detections(reading, model)
    else:
        _first_stage(reading, model)
    if file.has("train_config") or file.has("train_input_reader"):
        with reading.optional("training"):
            _training(reading, file)


def _one_of(parent: Settings, key: str, kinds: list[str]) -> tuple[str, Settings]:
    """The name and settings of the one block within `key`."""
    block = parent.block(key)
    if other := next((name for name in block if name not in kinds), None):
        raise block.line(other).error(f"{other:.60} is not one of {', '.join(kinds)}.", USE_RECOVER)
    if len(block) != 1:
        remedy = f"Give it one of {', '.join(kinds)}."
        raise parent.line(key).mistake("invalid", f"{key} holds {len(block)} blocks.", remedy)
    (name,) = block
    return name, block.block(name)


def _resize(reading: Reading, model: Settings) -> bool:
    """Read the resizer, and tell whether its output has one size for all images."""
    resizer = model.block("image_resizer")
    if resizer.has("fixed_shape_resizer"):
        fixed = resizer.block("fixed_shape_resizer")
        fixed.only(["height", "width", "resize_method", "convert_to_grayscale"])
        height, width = (reading.setting(fixed, side, SIDE, 300) for side in ("height", "width"))
        reading.table("input", fixed.start, height=height, width=width)
        reading.table("resize", kind="stretch")
        return True
    if not resizer.has("keep_aspect_ratio_resizer"):
        reading.table("input", height=640, width=640)
        if resizer.has("identity_resizer"):
            reading.table("resize", kind="none")
        reading.assume("a 640x640 input, since no resizer fixes its size", "input")
        return False
    ranged = resizer.block("keep_aspect_ratio_resizer")
    short = reading.setting(ranged, "min_dimension", SIDE, 600)
    long = reading.setting(ranged, "max_dimension", SIDE, 1024)
    padded = ranged.read("pad_to_max_dimension", SWITCH, False)
    reading.table("input", ranged.start, **typical_shape(short, long, long if padded else 1))
    if padded and short == long:
        reading.table("resize", kind="letterbox", align="top-left", rounding="half-even")
    else:
        reading.table("resize", kind="short-side", short=short, max_long=long)
        reading.table("resize", rounding="half-even", pad_to=long if padded else None)
    return padded


def _padding(reading: Reading, extractor: Settings) -> None:
    """An extractor that pads its input makes grids that do not follow from the input size."""
    shape, multiple = reading.tables["input"], extractor.read("pad_to_multiple", SIDE, 1)
    if extractor.has("fpn") and not (shape["height"] % 32 or shape["width"] % 32):
        multiple = max(multiple, 32)
    strides = reading.tables["grid"]["strides"]
    for side in (shape["height"], shape["width"]):
        padded = round_up_to(side, multiple)
        if any(ceil(side / stride) != ceil(padded / stride) for stride in strides):
            raise extractor.line("pad_to_multiple").error(
                f"padding {side} px to {padded} inside the network is not modeled.",
                f"Resize to a multiple of {multiple}.",
            )
    if not (shape["height"] % multiple or shape["width"] % multiple):
        reading.table("input", multiple_of=multiple)


def _matching(reading: Reading, model: Settings) -> None:
    matcher = model.block("matcher", "argmax_matcher")
    if (
        not model.block("matcher").has("argmax_matcher")
        or list(model.block("similarity_calculator")) not in ([], ["iou_similarity"])
        or matcher.read("ignore_thresholds", SWITCH, False)
        or not matcher.read("negatives_lower_than_unmatched", SWITCH, True)
    ):
        reading.leave_out("matching", "only an argmax_matcher with IoU thresholds is modeled")
        return
    forced = matcher.read("force_match_for_each_row", SWITCH, False)
    reading.table(
        "matching",
        matcher.line("matched_threshold"),
        kind="iou",
        positive=matcher.read("matched_threshold", NUMBER, 0.5),
        negative=matcher.read("unmatched_threshold", NUMBER, 0.5),
        low_quality="best-first-wins" if forced else "none",
    )


def _decoding(reading: Reading, coders: Settings) -> None:
    if not coders.has("faster_rcnn_box_coder"):
        reading.leave_out("decoding", "only a faster_rcnn_box_coder is modeled")
        return
    coder = coders.block("faster_rcnn_box_coder")
    defaults = {"x_scale": 10, "y_scale": 10, "width_scale": 5, "height_scale": 5}
    coder.only(defaults)
    weights = [coder.read(key, POSITIVE, default) for key, default in defaults.items()]
    reading.table("decoding", coder.start, kind="deltas", weights=weights, order="yxhw")


def _detections(reading: Reading, model: Settings) -> None:
    steps = model.block("post_processing")
    nms = steps.block("batch_non_max_suppression")
    activations = {"IDENTITY": "none", "SIGMOID": "sigmoid", "SOFTMAX": "softmax"}
    activation = activations.get(steps.read("score_converter", WORD, "IDENTITY"))
    if not activation or steps.read("logit_scale", NUMBER, 1) != 1 or "calibration_config" in steps:
        reading.leave_out("scores", "this score converter is not modeled")
    else:
        background = model.read("add_background_class", SWITCH, True)
        reading.table(
            "scores",
            nms.line("score_threshold"),
            activation=activation,
            background="first" if background else "none",
            min=_as_written(nms.read("score_threshold", NUMBER, 0)),
        )
    if nms.read("soft_nms_sigma", NUMBER, 0) or nms.read("use_class_agnostic_nms", SWITCH, False):
        reading.leave_out("nms", "soft and class-agnostic NMS are not modeled")
        return
    most = nms.read("max_total_detections", SIDE, 100)
    per_class = nms.read("max_detections_per_class", SIDE, 100)
    reading.table(
        "nms",
        nms.start,
        iou=_as_written(nms.read("iou_threshold", NUMBER, 0.6)),
        max_detections=most,
        max_per_class=per_class if per_class < most else None,
        clip_after=True,
    )


def _as_written(value: float) -> float:
    # Training saves its config through float32, which turns 0.6 into 0.6000000238418579.
    return float(f"{value:.7g}")


def _first_stage(reading: Reading, model: Settings) -> None:
    """The proposal network's matching is in TensorFlow's code, not in the config."""
    second = model.block("second_stage_post_processing", "batch_non_max_suppression")
    reading.table(
        "nms",
        model.line("first_stage_max_proposals"),
        iou=_as_written(model.read("first_stage_nms_iou_threshold", NUMBER, 0.7)),
        max_detections=model.read("first_stage_max_proposals", SIDE, 300),
        max_final_detections=second.read("max_total_detections", SIDE, 100),
        max_per_class=second.read("max_detections_per_class", SIDE, 100),
    )
    if any(model.read(k, SWITCH, False) for k in ("clip_anchors_to_image", "use_static_shapes")):
        reading.leave_out("matching, decoding", "both use anchors clipped to the image")
        return
    reading.table("matching", kind="iou", positive=0.7, negative=0.3, ignore_outside="crossing")
    reading.table("matching", low_quality="best-first-wins")
    reading.leave_out("decoding", "at inference the anchors are first clipped to the image")


def _training(reading: Reading, file: Settings) -> None:
    reader = file.block("train_input_reader")
    reading.table("training", reader.start, max_boxes=reader.read("max_number_of_boxes", SIDE, 100))
    for options in file.block("train_config").blocks("data_augmentation_options"):
        for name in options:
            step, cropped = options.block(name), "crop" in reading.tables["training"]
            if name in _CROPS and not cropped:
                reading.table("training", step.start, **_CROPS[name](reading, step))
            elif not _HARMLESS.search(name):
                reading.unmodeled(name)


def _ssd_random_crop(reading: Reading, step: Settings) -> dict[str, Any]:
    if step.has("operations"):
        reading.unmodeled("the operations of ssd_random_crop")
    area, ratios = {"min": 0.1, "max": 1}, {"min": 0.5, "max": 2}
    crop = {"kind": "patch", "area": area, "ratios": ratios, "chance": 0.85}
    return {"crop": crop, "min_visible": 0.5}


def _random_crop_image(reading: Reading, step: Settings) -> dict[str, Any]:
    def number(key: str, default: float) -> float:
        return _as_written(step.read(key, NUMBER, default))

    if number("min_object_covered", 1):
        reading.unmodeled("min_object_covered of random_crop_image")
    if (chance := _as_written(1 - number("random_coef", 0))) <= 0:
        return {}
    area = {"min": max(number("min_area", 0.1), LEAST_FACTOR), "max": number("max_area", 1)}
    ratios = {"min": number("min_aspect_ratio", 0.75), "max": number("max_aspect_ratio", 1.33)}
    crop = {"kind": "patch", "area": area, "ratios": ratios, "chance": chance}
    return {"crop": crop, "min_visible": number("overlap_thresh", 0.3)}


def _scale_crop_and_pad(reading: Reading, step: Settings) -> dict[str, Any]:
    """The model's resizer follows, so `output_size` does not change the boxes' final size."""
    low, high = step.read("scale_min", POSITIVE, 0.1), step.read("scale_max", POSITIVE, 2)
    resize = {"kind": "letterbox", "align": "top-left", "rounding": "half-even"}
    return {
        "resize": None if resize == reading.tables.get("resize") else resize,
        "zoom": zoom_range(_as_written(low), _as_written(high)),
        "crop": {"kind": "window"},
    }


_CROPS = {
    "ssd_random_crop": _ssd_random_crop,
    "random_crop_image": _random_crop_image,
    "random_scale_crop_and_pad_to_square": _scale_crop_and_pad,
}
