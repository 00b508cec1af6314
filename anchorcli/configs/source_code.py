"""Paste lines for the projects whose anchors are set in source code that is not read."""

from anchorcli.configs import paste
from anchorcli.configs.paste import Snippet, call_lines, keywords, literal, proto_fields, require
from anchorcli.detector.model import Detector
from anchorcli.detector.recipes import SsdRecipe


def caffe(detector: Detector) -> Snippet:
    """The fields of each PriorBox layer."""
    paste.recipe_of(detector, SsdRecipe, "pixels")
    lines = []
    for stride, low, high, ratios in zip(
        detector.grid.strides, *paste.ssd_lists(detector), strict=True
    ):
        lines += [
            f"# step {stride}",
            *proto_fields(min_size=low, max_size=high, aspect_ratio=ratios),
        ]
    return Snippet("each prior_box_param of the prototxt files", lines)


def efficientdet(detector: Detector) -> Snippet:
    """Settings that effdet and Google's AutoML share."""
    size, count, ratios = paste.octaves(detector, factors=True)
    keys = {"anchor_scale": size, "num_scales": count, "aspect_ratios": ratios}
    lines = [f"config.{key} = {literal(value)}" for key, value in keys.items()]
    return Snippet("the model's config", lines)


def model_maker(detector: Detector) -> Snippet:
    """The arguments of MediaPipe Model Maker's `Anchor`."""
    size, count, ratios = paste.octaves(detector)
    arguments = keywords(num_scales=count, aspect_ratios=ratios, anchor_size=size)
    return Snippet("configs.retinanet.Anchor(...) in the object detector's model.py", arguments)


def py_faster_rcnn(detector: Detector) -> Snippet:
    """The call that makes the base anchors."""
    sizes, scales, ratios = paste.pyramid(detector)
    require(len(sizes) == 1)
    call = [*keywords(base_size=sizes[0], ratios=ratios), f"scales=np.array({literal(scales)}),"]
    return Snippet(
        "proposal_layer.py and anchor_target_layer.py",
        call_lines("self._anchors = generate_anchors", call),
    )


def pytorch_retinanet(detector: Detector) -> Snippet:
    """The attributes of its `Anchors` module."""
    sizes, scales, ratios = paste.pyramid(detector)
    lines = [
        f"self.sizes = {literal(sizes)}",
        f"self.ratios = np.array({literal(ratios)})",
        f"self.scales = np.array({literal(scales)})",
    ]
    return Snippet("retinanet/anchors.py, at the end of Anchors.__init__", lines)


def retinaface(detector: Detector) -> Snippet:
    """The sizes of each level's squares."""
    return Snippet("data/config.py", [f"'min_sizes': {literal(paste.squares(detector))},"])


def ultraface(detector: Detector) -> Snippet:
    """The sizes of each level's squares."""
    return Snippet("fd_config.py", [f"min_boxes = {literal(paste.squares(detector))}"])
