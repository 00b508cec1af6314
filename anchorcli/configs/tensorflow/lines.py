"""Paste lines for pipeline.config. MediaPipe's options share some of its fields."""

from anchorcli.configs import paste
from anchorcli.configs.levels import listed
from anchorcli.configs.paste import Change, proto_fields, require
from anchorcli.detector.model import Detector
from anchorcli.detector.recipes import ScaledRecipe, TfSsdRecipe

_MOBILENET_STRIDES = (16, 32, 64, 128, 256, 512)
_FIRST_STAGE_STRIDES = (8, 16)
_MATCHER = {"matching.positive": "matched_threshold", "matching.negative": "unmatched_threshold"}
_NMS = {
    "scores.min": "score_threshold",
    "nms.iou": "iou_threshold",
    "nms.max_per_class": "max_detections_per_class",
    "nms.max_detections": "max_total_detections",
}
_FIRST_STAGE = {
    "nms.iou": "first_stage_nms_iou_threshold",
    "nms.max_detections": "first_stage_max_proposals",
}
_SECOND_STAGE = {
    "nms.max_per_class": "max_detections_per_class",
    "nms.max_final_detections": "max_total_detections",
}


def write(change: Change) -> None:
    """The fields of whichever generator makes these anchors, and the others that differ."""
    recipe = change.detector.recipe
    if isinstance(recipe, TfSsdRecipe):
        _ssd(change, recipe)
    elif recipe.unit == "step":
        levels = level_fields(change)
        change.write("multiscale_anchor_generator", multiscale_fields(change.detector) + levels)
        if levels:
            change.write("the feature extractor's fpn", levels)
    else:
        _grid(change)
    if change.resizes():
        _resizer(change)
    if "nms.max_final_detections" in change.before:
        # Faster R-CNN's first stage has its matching in the code.
        change.settings("faster_rcnn", "{}: {}", _FIRST_STAGE)
        change.settings("the second stage's batch_non_max_suppression", "{}: {}", _SECOND_STAGE)
    else:
        change.settings("argmax_matcher", "{}: {}", _MATCHER)
        change.settings("batch_non_max_suppression", "{}: {}", _NMS)
    change.settings("train_input_reader", "{}: {}", {"training.max_boxes": "max_number_of_boxes"})


def _ssd(change: Change, recipe: TfSsdRecipe) -> None:
    require(recipe.unit == "short-side" and not recipe.layers)
    strides, lines = change.detector.grid.strides, ssd_fields(change, recipe)
    count = proto_fields(num_layers=len(strides)) if change.restrides() else []
    change.write("ssd_anchor_generator", lines + count)
    if count and strides == _MOBILENET_STRIDES[: len(strides)]:
        change.write("feature_extractor", count)
    elif count:
        change.say(
            "Strides are not a setting: it takes a feature extractor of your own to make maps of "
            f"stride {listed(strides)}."
        )


def _grid(change: Change) -> None:
    detector = change.detector
    recipe = paste.recipe_of(detector, ScaledRecipe, "pixels")
    size, ratios = paste.one_size(recipe), paste.shared_ratios(detector, "w/h")
    lines = proto_fields(height=size, width=size, scales=recipe.all_scales, aspect_ratios=ratios)
    level, *others = detector.lattice().levels
    require(not others)
    if restrides := change.restrides():
        lines += proto_fields(height_stride=level.stride, width_stride=level.stride)
    if change.changes("grid.offset") or (restrides and detector.grid.offset):
        lines += proto_fields(height_offset=level.y.center(0), width_offset=level.x.center(0))
    change.write("grid_anchor_generator", lines)
    if restrides:
        change.write("feature_extractor", proto_fields(first_stage_features_stride=level.stride))
        if level.stride not in _FIRST_STAGE_STRIDES:
            change.say("TensorFlow's own feature extractors take only the strides 8 and 16.")


def _resizer(change: Change) -> None:
    height, width = change.detector.input.shape
    if change.after.get("resize.kind") == "stretch":
        change.write("fixed_shape_resizer", proto_fields(height=height, width=width))
        return
    short, long = change.sides()
    lines = proto_fields(min_dimension=short, max_dimension=long)
    square = change.fixes_shape() and short == long
    change.changes("resize.pad_to")
    padded = square or change.after.get("resize.pad_to") == long
    change.write(
        "keep_aspect_ratio_resizer", [*lines, f"pad_to_max_dimension: {str(padded).lower()}"]
    )
    if not square:
        change.say_no_fixed_shape("This resizer")


def level_fields(change: Change) -> list[str]:
    """The ends of the pyramid, if they changed."""
    if not change.restrides():
        return []
    return proto_fields(min_level=change.levels()[0], max_level=change.levels()[-1])


def ssd_fields(change: Change, recipe: TfSsdRecipe) -> list[str]:
    """The scales and ratios of SSD's layers."""
    lines = proto_fields(
        min_scale=recipe.min_scale, max_scale=recipe.max_scale, scales=recipe.sizes
    )
    lines += proto_fields(aspect_ratios=paste.shared_ratios(change.detector, "w/h"))
    if change.changes("anchors.extra_ratio"):
        lines += proto_fields(interpolated_scale_aspect_ratio=recipe.extra_ratio)
    if change.changes("anchors.reduce_first_level"):
        lines.append(f"reduce_boxes_in_lowest_layer: {str(recipe.reduce_first_level).lower()}")
    return lines


def multiscale_fields(detector: Detector) -> list[str]:
    """The size, ratios and scales of RetinaNet's pyramid."""
    size, count, ratios = paste.octaves(detector)
    return proto_fields(anchor_scale=size, aspect_ratios=ratios, scales_per_octave=count)
