"""A detector's anchors as lines to paste into its framework's own config."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from anchorcli.configs.recipe_forms import (
    NoSuchFormError,
    by_level,
    octaves,
    one_size,
    pyramid,
    recipe_of,
    require,
    shared_ratios,
    squares,
    ssd_lists,
)
from anchorcli.configs.snippet_syntax import (
    call_lines,
    joined,
    keyword_rows,
    keywords,
    literal,
    proto_fields,
)
from anchorcli.detector.file import to_toml
from anchorcli.detector.model import Detector
from anchorcli.detector.recipes.kinds import (
    ScaledRecipe,
    SsdRecipe,
    TableRecipe,
    TfSsdRecipe,
)


class Snippet(NamedTuple):
    """Lines of a config, and a phrase that says where they go."""

    place: str
    lines: list[str]


def config_lines(detector: Detector) -> Snippet:
    """The settings of a detector's base anchors, in the syntax that its `framework` names.

    Without a framework, or in a form that its config cannot hold, they are our own table.
    """
    for write in _WRITERS.get(detector.framework or "", ()):
        try:
            return write(detector)
        except NoSuchFormError:
            continue
    table = to_toml(detector).partition("\n[anchors]\n")[2].partition("\n\n")[0]
    place = "the detector file"
    if detector.framework in _WRITERS:
        place += f" ({detector.framework}'s own config cannot hold anchors of this form)"
    return Snippet(place, ["[anchors]", *table.splitlines()])


def _yolov5(detector: Detector) -> Snippet:
    groups = recipe_of(detector, TableRecipe, "pixels").wh
    rows = [f"  - {literal([side for pair in group for side in pair])}" for group in groups]
    return Snippet("the model's YAML", ["anchors:", *rows])


def _darknet_yolo(detector: Detector) -> Snippet:
    groups = recipe_of(detector, TableRecipe, "pixels").wh
    pairs = sorted({pair for group in groups for pair in group}, key=lambda p: (p[0] * p[1], p))
    lines = []
    for stride, group in zip(detector.grid.strides, groups, strict=True):
        lines += [f"# [yolo] of stride {stride}", f"mask = {joined(map(pairs.index, group), ',')}"]
        lines += _darknet_pairs(pairs)
    return Snippet("the cfg's [yolo] sections, in order", lines)


def _darknet_region(detector: Detector) -> Snippet:
    group, *others = recipe_of(detector, TableRecipe, "step").wh
    require(not others)
    return Snippet("the cfg's [region] section", _darknet_pairs(group))


def _darknet_pairs(pairs: Sequence[tuple[float, float]]) -> list[str]:
    return [f"anchors = {', '.join(joined(pair, ',') for pair in pairs)}", f"num = {len(pairs)}"]


def _keras_retinanet(detector: Detector) -> Snippet:
    sizes, scales, ratios = pyramid(detector)
    keys = {"sizes": sizes, "strides": detector.grid.strides, "ratios": ratios, "scales": scales}
    lines = [f"{key:7} = {joined(values, ' ')}" for key, values in keys.items()]
    return Snippet("the INI file given to --config", ["[anchor_parameters]", *lines])


def _pytorch_retinanet(detector: Detector) -> Snippet:
    sizes, scales, ratios = pyramid(detector)
    lines = [
        f"self.sizes = {literal(sizes)}",
        f"self.ratios = np.array({literal(ratios)})",
        f"self.scales = np.array({literal(scales)})",
    ]
    return Snippet("retinanet/anchors.py, at the end of Anchors.__init__", lines)


def _py_faster_rcnn(detector: Detector) -> Snippet:
    sizes, scales, ratios = pyramid(detector)
    require(len(sizes) == 1)
    call = [*keywords(base_size=sizes[0], ratios=ratios), f"scales=np.array({literal(scales)}),"]
    return Snippet(
        "proposal_layer.py and anchor_target_layer.py",
        call_lines("self._anchors = generate_anchors", call),
    )


def _torchvision(detector: Detector) -> Snippet:
    sizes, ratios = by_level(detector)
    arguments = keyword_rows("sizes", sizes, "()") + keyword_rows("aspect_ratios", ratios, "()")
    return Snippet("the model's code", call_lines("anchor_generator = AnchorGenerator", arguments))


def _torchvision_ssd(detector: Detector) -> Snippet:
    recipe = recipe_of(detector, SsdRecipe, "pixels", "input")
    mins, maxes, ratios = ssd_lists(detector)
    require(mins[1:] == maxes[:-1])
    sizes = literal([*mins, maxes[-1]])
    if recipe.unit == "pixels":
        height, width = detector.input.shape
        require(height == width)
        sizes = f"[s / {height} for s in {sizes}]"
    arguments = [*keyword_rows("aspect_ratios", ratios), f"scales={sizes},"]
    if detector.grid.step == "stride":
        arguments += keywords(steps=detector.grid.strides)
    arguments += ["clip=False,"] * (not recipe.limit_to_input)
    return Snippet(
        "the model's code", call_lines("anchor_generator = DefaultBoxGenerator", arguments)
    )


def _detectron2(detector: Detector) -> Snippet:
    sizes, ratios = by_level(detector)
    lines = ["  ANCHOR_GENERATOR:"]
    for key, groups in (("SIZES", sizes), ("ASPECT_RATIOS", ratios)):
        lines += [f"    {key}:", *(f"      - {literal(group)}" for group in groups)]
    if detector.grid.offset and isinstance(detector.grid.offset, int | float):
        # The block is likely to be replaced whole.
        lines.append(f"    OFFSET: {literal(detector.grid.offset)}")
    return Snippet("the config's YAML, under MODEL", lines)


def _mmdetection(detector: Detector) -> Snippet:
    recipe = recipe_of(detector, ScaledRecipe, "pixels", "step")
    ratios = shared_ratios(detector, "h/w")
    if recipe.unit == "pixels":
        sizes, factor = pyramid(detector)[0], 1.0
        lines = keywords(base_sizes=sizes)
        levels = detector.lattice().levels
        centers = [(level.x.center(0), level.y.center(0)) for level in levels]
        if any(map(any, centers)):
            # center_offset is a share of the base size, so new sizes would move the centers.
            lines += keywords(center_offset=0, centers=centers)
    else:
        factor, lines = one_size(recipe), []
    if recipe.scales_per_octave:
        lines += keywords(octave_base_scale=factor, scales_per_octave=recipe.scales_per_octave)
    else:
        lines += keywords(scales=[factor * scale for scale in recipe.all_scales])
    return Snippet(_MMDETECTION, lines + keywords(ratios=ratios))


def _mmdetection_ssd(detector: Detector) -> Snippet:
    recipe_of(detector, SsdRecipe, "pixels")
    mins, maxes, ratios = ssd_lists(detector)
    return Snippet(
        _MMDETECTION, keywords(min_sizes=mins, max_sizes=maxes) + keyword_rows("ratios", ratios)
    )


def _mmdetection_yolo(detector: Detector) -> Snippet:
    groups = recipe_of(detector, TableRecipe, "pixels").wh
    rows = [f"    [{', '.join(literal(pair, '()') for pair in group)}]," for group in groups]
    return Snippet(_MMDETECTION, ["base_sizes=[", *rows, "],"])


def _caffe(detector: Detector) -> Snippet:
    recipe_of(detector, SsdRecipe, "pixels")
    lines = []
    for stride, low, high, ratios in zip(detector.grid.strides, *ssd_lists(detector), strict=True):
        lines += [
            f"# step {stride}",
            *proto_fields(min_size=low, max_size=high, aspect_ratio=ratios),
        ]
    return Snippet("each prior_box_param of the prototxt files", lines)


def _tf_ssd(detector: Detector) -> Snippet:
    recipe = recipe_of(detector, TfSsdRecipe, "short-side")
    require(not recipe.layers)
    return Snippet("ssd_anchor_generator", _ssd_fields(detector, recipe))


def _mediapipe(detector: Detector) -> Snippet:
    if isinstance(detector.recipe, ScaledRecipe):
        return Snippet("SsdAnchorsCalculatorOptions", _tf_multiscale(detector).lines)
    recipe = recipe_of(detector, TfSsdRecipe, "input")
    require(not recipe.sizes)
    return Snippet("SsdAnchorsCalculatorOptions", _ssd_fields(detector, recipe))


def _ssd_fields(detector: Detector, recipe: TfSsdRecipe) -> list[str]:
    scales = proto_fields(
        min_scale=recipe.min_scale, max_scale=recipe.max_scale, scales=recipe.sizes
    )
    return scales + proto_fields(aspect_ratios=shared_ratios(detector, "w/h"))


def _tf_multiscale(detector: Detector) -> Snippet:
    size, count, ratios = octaves(detector)
    lines = proto_fields(anchor_scale=size, aspect_ratios=ratios, scales_per_octave=count)
    return Snippet("multiscale_anchor_generator", lines)


def _tf_grid(detector: Detector) -> Snippet:
    recipe = recipe_of(detector, ScaledRecipe, "pixels")
    size, ratios = one_size(recipe), shared_ratios(detector, "w/h")
    lines = proto_fields(height=size, width=size, scales=recipe.all_scales, aspect_ratios=ratios)
    return Snippet("grid_anchor_generator", lines)


def _efficientdet(detector: Detector) -> Snippet:
    size, count, ratios = octaves(detector, factors=True)
    keys = {"anchor_scale": size, "num_scales": count, "aspect_ratios": ratios}
    lines = [f"config.{key} = {literal(value)}" for key, value in keys.items()]
    return Snippet("the model's config", lines)


def _model_maker(detector: Detector) -> Snippet:
    size, count, ratios = octaves(detector)
    arguments = keywords(num_scales=count, aspect_ratios=ratios, anchor_size=size)
    return Snippet("configs.retinanet.Anchor(...) in the object detector's model.py", arguments)


def _retinaface(detector: Detector) -> Snippet:
    return Snippet("data/config.py", [f"'min_sizes': {literal(squares(detector))},"])


def _ultraface(detector: Detector) -> Snippet:
    return Snippet("fd_config.py", [f"min_boxes = {literal(squares(detector))}"])


_MMDETECTION = "anchor_generator=dict(...)"
_WRITERS: dict[str, tuple[Callable[[Detector], Snippet], ...]] = {
    "caffe": (_caffe,),
    "darknet": (_darknet_yolo, _darknet_region),
    "detectron2": (_detectron2,),
    "efficientdet": (_efficientdet,),
    "keras-retinanet": (_keras_retinanet,),
    "mediapipe": (_mediapipe,),
    "mediapipe-model-maker": (_model_maker,),
    "mmdetection": (_mmdetection, _mmdetection_ssd, _mmdetection_yolo),
    "py-faster-rcnn": (_py_faster_rcnn,),
    "pytorch-retinanet": (_pytorch_retinanet,),
    "retinaface": (_retinaface,),
    "scrfd": (_mmdetection,),
    "tf-object-detection": (_tf_ssd, _tf_multiscale, _tf_grid),
    "torchvision": (_torchvision, _torchvision_ssd),
    "ultraface": (_ultraface,),
    "yolov5": (_yolov5,),
}
