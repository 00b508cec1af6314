"""Paste lines for MMDetection, in the layout of the version that the user's config has."""

from math import isclose

from anchorcli.configs import paste
from anchorcli.configs.levels import listed
from anchorcli.configs.paste import Change, keyword_rows, keywords, literal, require
from anchorcli.detector.recipes import ScaledRecipe, SsdRecipe, TableRecipe

_ASSIGNER = {
    "matching.positive": "pos_iou_thr",
    "matching.negative": "neg_iou_thr",
    "matching.low_quality_min": "min_pos_iou",
    "matching.top_k": "topk",
}
_TEST = {
    "scores.min": "score_thr",
    "nms.max_candidates": "nms_pre",
    "nms.max_detections": "max_per_img",
}


def write(change: Change) -> None:
    """The generator's arguments, and the network's, the pipelines' and the rules' that differ."""
    detector = change.detector
    if isinstance(detector.recipe, TableRecipe):
        groups = paste.recipe_of(detector, TableRecipe, "pixels").wh
        rows = [f"    [{', '.join(literal(pair, '()') for pair in group)}]," for group in groups]
        lines = ["base_sizes=[", *rows, "],"]
    elif isinstance(detector.recipe, SsdRecipe):
        require(detector.recipe.unit == "pixels")
        mins, maxes, ratios = paste.ssd_lists(detector)
        lines = keywords(min_sizes=mins, max_sizes=maxes) + keyword_rows("ratios", ratios)
    else:
        lines = _plain_lines(change)
    if change.restrides():
        lines += keywords(strides=detector.grid.strides)
    if change.details.get("keys_on_head"):
        lines = [line if "octave" in line else f"anchor_{line}" for line in lines]
        change.write(f"the {change.details['head']}", lines)
    else:
        change.write("anchor_generator=dict(...)", lines)
    # MMYOLO's heads do not take this number from the generator.
    counts = {len(group) for group in change.before.get("anchors.wh", ())}
    if change.details.get("head", "").startswith("YOLOv") and counts != set(detector.per_cell):
        change.write("head_module=dict(...)", keywords(num_base_priors=detector.per_cell[0]))
    if change.restrides():
        _network(change)
    if change.resizes():
        _pipelines(change)
    change.settings("bbox_head=dict(...)", "{}={},", {"matching.max_ratio": "prior_match_thr"})
    stage = ".rpn" if change.before.get("nms.per_level") else ""
    change.settings(f"train_cfg{stage}.assigner", "{}={},", _ASSIGNER)
    change.settings(f"test_cfg{stage}", "{}={},", _TEST)
    change.settings(f"test_cfg{stage}.nms", "{}={},", {"nms.iou": "iou_threshold"})
    change.settings("test_cfg.rcnn", "{}={},", {"nms.max_final_detections": "max_per_img"})


def _plain_lines(change: Change) -> list[str]:
    """`AnchorGenerator`'s arguments. One that no longer applies is set to None."""
    detector = change.detector
    recipe = paste.recipe_of(detector, ScaledRecipe, "pixels", "step")
    ratios = paste.shared_ratios(detector, "h/w")
    levels = detector.lattice().levels
    centers = [(level.x.center(0), level.y.center(0)) for level in levels]
    if recipe.inclusive:
        # Version 1 centers an anchor on its base size, so that has to stay the stride.
        sizes = paste.pyramid(detector)[0]
        factors = [size / level.stride for size, level in zip(sizes, levels, strict=True)]
        require(isclose(min(factors), max(factors)) and detector.grid.offset == 0.5)
        factor, lines = min(factors), []
    else:
        factor = paste.one_size(recipe) if recipe.unit == "step" else 1
        lines = keywords(base_sizes=paste.pyramid(detector)[0]) if recipe.unit == "pixels" else []
        if recipe.unit == "step" and change.before.get("anchors.unit") is None:
            lines.append("base_sizes=None,")
        # center_offset is a share of the base size, so new sizes or strides would move the centers.
        moved = any(map(any, centers)) and (recipe.unit == "pixels" or change.restrides())
        if change.changes("grid.offset") or moved:
            lines += keywords(center_offset=0, centers=centers)
    had_octaves = "anchors.scales_per_octave" in change.before
    if recipe.scales_per_octave:
        lines += keywords(octave_base_scale=factor, scales_per_octave=recipe.scales_per_octave)
        lines += [] if had_octaves else ["scales=None,"]
    else:
        lines += keywords(scales=[factor * scale for scale in recipe.all_scales])
        lines += ["octave_base_scale=None,", "scales_per_octave=None,"] if had_octaves else []
    if change.changes("anchors.outer"):
        lines.append(f"scale_major={recipe.outer == 'ratio'},")
    return lines + keywords(ratios=ratios)


def _network(change: Change) -> None:
    """The neck decides the feature maps. Without a config, it is taken to be a ResNet's FPN."""
    strides = list(change.detector.grid.strides)
    pyramid = isinstance(change.detector.recipe, ScaledRecipe) and not change.details
    stages = change.details.get("stages", paste.RESNET_STRIDES if pyramid else [])
    if strides[0] not in stages or not paste.strides_double(strides):
        change.say(
            f"The backbone and the neck have to make maps of stride {listed(strides)}, and any "
            "featmap_strides have to list them. Otherwise the anchors do not span the image."
        )
        return
    end = stages.index(strides[-1]) if strides[-1] in stages[:-1] else -1
    lines = keywords(start_level=stages.index(strides[0]), end_level=end, num_outs=len(strides))
    change.write("neck=dict(...)", lines)
    if change.before.get("nms.per_level") or change.details.get("head") == "RPNHead":
        used = [stride for stride in strides if stride <= paste.RESNET_STRIDES[-1]]
        change.write("each roi_extractor", keywords(featmap_strides=used))


def _pipelines(change: Change) -> None:
    height, width = change.detector.input.shape
    older = change.details.get("older", change.detector.framework == "scrfd")
    key, kind = "img_scale" if older else "scale", change.after.get("resize.kind")
    scale = (width, height) if change.fixes_shape() else change.sides()[::-1]
    if change.after.get("resize.align") == "center" or change.after.get("training.zoom"):
        change.write(
            "each step of the pipelines that has a size, such as Resize, Pad or Mosaic",
            [f"{key}={scale},"],
        )
        change.say("Some steps name it img_scale, size or crop_size. A border is minus half of it.")
        return
    keep_ratio = kind != "stretch"
    pad = []
    if keep_ratio and change.fixes_shape():
        pad.append(f"dict(type='Pad', size={scale[::-1] if older else scale}),")
    step = f"dict(type='Resize', {key}={scale}, keep_ratio={keep_ratio}),"
    if older:
        change.write("the test pipeline's MultiScaleFlipAug", [f"img_scale={scale},"])
    tested = f"dict(type='Resize', keep_ratio={keep_ratio})," if older else step
    change.write("the test pipeline, in place of Resize", [tested, *pad])
    if not change.fixes_shape():
        shorts, long = change.training_sides()
        scales = [(long, short) for short in shorts]
        if len(scales) == 1:
            step = f"dict(type='Resize', {key}={scales[0]}, keep_ratio=True),"
        elif older:
            step = f"dict(type='Resize', img_scale={scales}, multiscale_mode='value'),"
        else:
            step = f"dict(type='RandomChoiceResize', scales={scales}, keep_ratio=True),"
    change.write("the train pipeline, in place of its resize", [step, *pad])
    change.say("An inherited pipeline has to be written out whole, and given to its dataset.")
    if pad and height != width:
        change.say(
            "Resize fits an image's long side to the larger number, so only images that are "
            f"oriented like {change.detector.input.shape} fit into this Pad."
        )
