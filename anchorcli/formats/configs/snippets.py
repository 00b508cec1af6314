"""A detector's anchors as lines to paste into its framework's own config."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

from anchorcli.core.detector import Detector
from anchorcli.core.detector_file import to_toml
from anchorcli.core.recipes import (
    ScaledRecipe,
    SsdRecipe,
    TableRecipe,
    TfSsdRecipe,
    level_ratios,
    ratio_form,
)
from anchorcli.core.schema import Unit
from anchorcli.core.text import short_number

R = TypeVar("R", ScaledRecipe, SsdRecipe, TfSsdRecipe, TableRecipe)
Nested: TypeAlias = float | Sequence["Nested"]


class Snippet(NamedTuple):
    """Lines of a config, and a phrase that says where they go."""

    place: str
    lines: list[str]


class _NoSuchFormError(Exception):
    """The framework's config has no way to say this recipe."""


def config_lines(detector: Detector) -> Snippet:
    """The settings of a detector's base anchors, in the syntax that its `framework` names.

    Without a framework, or in a form that its config cannot hold, they are our own table.
    """
    for write in _WRITERS.get(detector.framework or "", ()):
        try:
            return write(detector)
        except _NoSuchFormError:
            continue
    table = to_toml(detector).partition("\n[anchors]\n")[2].partition("\n\n")[0]
    place = "the detector file"
    if detector.framework in _WRITERS:
        place += f" ({detector.framework}'s own config cannot hold anchors of this form)"
    return Snippet(place, ["[anchors]", *table.splitlines()])


def _yolov5(detector: Detector) -> Snippet:
    groups = _recipe(detector, TableRecipe, "pixels").wh
    rows = [f"  - {_literal([side for pair in group for side in pair])}" for group in groups]
    return Snippet("the model's YAML", ["anchors:", *rows])


def _darknet_yolo(detector: Detector) -> Snippet:
    groups = _recipe(detector, TableRecipe, "pixels").wh
    pairs = sorted({pair for group in groups for pair in group}, key=lambda p: (p[0] * p[1], p))
    lines = []
    for stride, group in zip(detector.grid.strides, groups, strict=True):
        lines += [f"# [yolo] of stride {stride}", f"mask = {_joined(map(pairs.index, group), ',')}"]
        lines += _darknet_pairs(pairs)
    return Snippet("the cfg's [yolo] sections, in order", lines)


def _darknet_region(detector: Detector) -> Snippet:
    group, *others = _recipe(detector, TableRecipe, "step").wh
    _require(not others)
    return Snippet("the cfg's [region] section", _darknet_pairs(group))


def _darknet_pairs(pairs: Sequence[tuple[float, float]]) -> list[str]:
    return [f"anchors = {', '.join(_joined(pair, ',') for pair in pairs)}", f"num = {len(pairs)}"]


def _keras_retinanet(detector: Detector) -> Snippet:
    sizes, scales, ratios = _pyramid(detector)
    keys = {"sizes": sizes, "strides": detector.grid.strides, "ratios": ratios, "scales": scales}
    lines = [f"{key:7} = {_joined(values, ' ')}" for key, values in keys.items()]
    return Snippet("the INI file given to --config", ["[anchor_parameters]", *lines])


def _pytorch_retinanet(detector: Detector) -> Snippet:
    sizes, scales, ratios = _pyramid(detector)
    lines = [
        f"self.sizes = {_literal(sizes)}",
        f"self.ratios = np.array({_literal(ratios)})",
        f"self.scales = np.array({_literal(scales)})",
    ]
    return Snippet("retinanet/anchors.py, at the end of Anchors.__init__", lines)


def _py_faster_rcnn(detector: Detector) -> Snippet:
    sizes, scales, ratios = _pyramid(detector)
    _require(len(sizes) == 1)
    call = [*_keywords(base_size=sizes[0], ratios=ratios), f"scales=np.array({_literal(scales)}),"]
    return Snippet(
        "proposal_layer.py and anchor_target_layer.py",
        _call("self._anchors = generate_anchors", call),
    )


def _torchvision(detector: Detector) -> Snippet:
    sizes, ratios = _by_level(detector)
    arguments = _rows("sizes", sizes, "()") + _rows("aspect_ratios", ratios, "()")
    return Snippet("the model's code", _call("anchor_generator = AnchorGenerator", arguments))


def _torchvision_ssd(detector: Detector) -> Snippet:
    recipe = _recipe(detector, SsdRecipe, "pixels", "input")
    mins, maxes, ratios = _ssd_lists(detector)
    _require(mins[1:] == maxes[:-1])
    sizes = _literal([*mins, maxes[-1]])
    if recipe.unit == "pixels":
        height, width = detector.input.shape
        _require(height == width)
        sizes = f"[s / {height} for s in {sizes}]"
    arguments = [*_rows("aspect_ratios", ratios), f"scales={sizes},"]
    if detector.grid.step == "stride":
        arguments += _keywords(steps=detector.grid.strides)
    arguments += ["clip=False,"] * (not recipe.limit_to_input)
    return Snippet("the model's code", _call("anchor_generator = DefaultBoxGenerator", arguments))


def _detectron2(detector: Detector) -> Snippet:
    sizes, ratios = _by_level(detector)
    lines = ["  ANCHOR_GENERATOR:"]
    for key, groups in (("SIZES", sizes), ("ASPECT_RATIOS", ratios)):
        lines += [f"    {key}:", *(f"      - {_literal(group)}" for group in groups)]
    if detector.grid.offset and isinstance(detector.grid.offset, int | float):
        # The block is likely to be replaced whole.
        lines.append(f"    OFFSET: {_literal(detector.grid.offset)}")
    return Snippet("the config's YAML, under MODEL", lines)


def _mmdetection(detector: Detector) -> Snippet:
    recipe = _recipe(detector, ScaledRecipe, "pixels", "step")
    ratios = _shared_ratios(detector, "h/w")
    if recipe.unit == "pixels":
        sizes, factor = _pyramid(detector)[0], 1.0
        lines = _keywords(base_sizes=sizes)
        levels = detector.lattice().levels
        centers = [(level.x.center(0), level.y.center(0)) for level in levels]
        if any(map(any, centers)):
            # center_offset is a share of the base size, so new sizes would move the centers.
            lines += _keywords(center_offset=0, centers=centers)
    else:
        factor, lines = _one_size(recipe), []
    if recipe.scales_per_octave:
        lines += _keywords(octave_base_scale=factor, scales_per_octave=recipe.scales_per_octave)
    else:
        lines += _keywords(scales=[factor * scale for scale in recipe.all_scales])
    return Snippet(_MMDETECTION, lines + _keywords(ratios=ratios))


def _mmdetection_ssd(detector: Detector) -> Snippet:
    _recipe(detector, SsdRecipe, "pixels")
    mins, maxes, ratios = _ssd_lists(detector)
    return Snippet(
        _MMDETECTION, _keywords(min_sizes=mins, max_sizes=maxes) + _rows("ratios", ratios)
    )


def _mmdetection_yolo(detector: Detector) -> Snippet:
    groups = _recipe(detector, TableRecipe, "pixels").wh
    rows = [f"    [{', '.join(_literal(pair, '()') for pair in group)}]," for group in groups]
    return Snippet(_MMDETECTION, ["base_sizes=[", *rows, "],"])


def _caffe(detector: Detector) -> Snippet:
    _recipe(detector, SsdRecipe, "pixels")
    lines = []
    for stride, low, high, ratios in zip(detector.grid.strides, *_ssd_lists(detector), strict=True):
        lines += [f"# step {stride}", *_fields(min_size=low, max_size=high, aspect_ratio=ratios)]
    return Snippet("each prior_box_param of the prototxt files", lines)


def _tf_ssd(detector: Detector) -> Snippet:
    recipe = _recipe(detector, TfSsdRecipe, "short-side")
    _require(not recipe.layers)
    return Snippet("ssd_anchor_generator", _ssd_fields(detector, recipe))


def _mediapipe(detector: Detector) -> Snippet:
    if isinstance(detector.recipe, ScaledRecipe):
        return Snippet("SsdAnchorsCalculatorOptions", _tf_multiscale(detector).lines)
    recipe = _recipe(detector, TfSsdRecipe, "input")
    _require(not recipe.sizes)
    return Snippet("SsdAnchorsCalculatorOptions", _ssd_fields(detector, recipe))


def _ssd_fields(detector: Detector, recipe: TfSsdRecipe) -> list[str]:
    scales = _fields(min_scale=recipe.min_scale, max_scale=recipe.max_scale, scales=recipe.sizes)
    return scales + _fields(aspect_ratios=_shared_ratios(detector, "w/h"))


def _tf_multiscale(detector: Detector) -> Snippet:
    size, count, ratios = _octaves(detector)
    lines = _fields(anchor_scale=size, aspect_ratios=ratios, scales_per_octave=count)
    return Snippet("multiscale_anchor_generator", lines)


def _tf_grid(detector: Detector) -> Snippet:
    recipe = _recipe(detector, ScaledRecipe, "pixels")
    size, ratios = _one_size(recipe), _shared_ratios(detector, "w/h")
    lines = _fields(height=size, width=size, scales=recipe.all_scales, aspect_ratios=ratios)
    return Snippet("grid_anchor_generator", lines)


def _efficientdet(detector: Detector) -> Snippet:
    size, count, ratios = _octaves(detector, factors=True)
    keys = {"anchor_scale": size, "num_scales": count, "aspect_ratios": ratios}
    lines = [f"config.{key} = {_literal(value)}" for key, value in keys.items()]
    return Snippet("the model's config", lines)


def _model_maker(detector: Detector) -> Snippet:
    size, count, ratios = _octaves(detector)
    arguments = _keywords(num_scales=count, aspect_ratios=ratios, anchor_size=size)
    return Snippet("configs.retinanet.Anchor(...) in the object detector's model.py", arguments)


def _retinaface(detector: Detector) -> Snippet:
    return Snippet("data/config.py", [f"'min_sizes': {_literal(_squares(detector))},"])


def _ultraface(detector: Detector) -> Snippet:
    return Snippet("fd_config.py", [f"min_boxes = {_literal(_squares(detector))}"])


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


def _require(holds: bool) -> None:
    if not holds:
        raise _NoSuchFormError


def _recipe(detector: Detector, kind: type[R], *units: Unit) -> R:
    if isinstance(detector.recipe, kind) and detector.recipe.unit in units:
        return detector.recipe
    raise _NoSuchFormError


def _ratios(detector: Detector, form: str) -> list[tuple[float, ...]]:
    """Each level's ratios, which have to be written in the framework's direction."""
    ratios = getattr(detector.recipe, "ratios", None)
    _require(bool(ratios) and ratio_form(detector.recipe) == form)
    return level_ratios(ratios, len(detector.grid.strides))


def _shared_ratios(detector: Detector, form: str) -> tuple[float, ...]:
    ratios = _ratios(detector, form)
    _require(len(set(ratios)) == 1)
    return ratios[0]


def _one_size(recipe: ScaledRecipe) -> float:
    if isinstance(recipe.sizes, tuple):
        raise _NoSuchFormError
    return recipe.sizes


def _pyramid(detector: Detector) -> tuple[list[float], tuple[float, ...], tuple[float, ...]]:
    """One size for each level, then the scales and the ratios that all levels share."""
    recipe = _recipe(detector, ScaledRecipe, "pixels")
    sizes = recipe.level_sizes(len(detector.grid.strides))
    _require(all(len(group) == 1 for group in sizes))
    return [group[0] for group in sizes], recipe.all_scales, _shared_ratios(detector, "h/w")


def _octaves(detector: Detector, factors: bool = False) -> tuple[float, int, Nested]:
    """The size in strides, the scales an octave, and the ratios or, if allowed, factors."""
    recipe = _recipe(detector, ScaledRecipe, "step")
    _require(not recipe.scales)
    shapes = recipe.factors if factors and recipe.factors else _shared_ratios(detector, "w/h")
    return _one_size(recipe), len(recipe.all_scales), shapes


def _by_level(detector: Detector) -> tuple[list[list[float]], list[tuple[float, ...]]]:
    """Each level's sizes, with any scales multiplied in, and each level's ratios."""
    recipe = _recipe(detector, ScaledRecipe, "pixels")
    groups = recipe.level_sizes(len(detector.grid.strides))
    sizes = [[size * scale for size in group for scale in recipe.all_scales] for group in groups]
    return sizes, _ratios(detector, "h/w")


def _squares(detector: Detector) -> list[list[float]]:
    sizes, ratios = _by_level(detector)
    _require(set(ratios) == {(1,)})
    return sizes


def _ssd_lists(detector: Detector) -> tuple[list[float], list[float], list[tuple[float, ...]]]:
    """Each level's min size, max size and ratios."""
    recipe = _recipe(detector, SsdRecipe, "pixels", "input")
    levels = len(detector.grid.strides)
    mins, maxes = zip(*recipe.level_sizes(levels), strict=True)
    return list(mins), list(maxes), level_ratios(recipe.ratios, levels)


def _joined(values: Iterable[float], separator: str) -> str:
    return separator.join(map(_literal, values))


def _literal(value: Nested, brackets: str = "[]") -> str:
    """A number or nested lists of them, as both Python and YAML write it."""
    if not isinstance(value, Sequence):
        return short_number(value, 10)
    comma = "," * (brackets == "()" and len(value) == 1)
    return f"{brackets[0]}{', '.join(_literal(v, brackets) for v in value)}{comma}{brackets[1]}"


def _rows(key: str, groups: Sequence[Nested], brackets: str = "[]") -> list[str]:
    """A keyword argument with a line for each level."""
    rows = (f"    {_literal(group, brackets)}," for group in groups)
    return [f"{key}={brackets[0]}", *rows, f"{brackets[1]},"]


def _keywords(**values: Nested) -> list[str]:
    return [f"{key}={_literal(value)}," for key, value in values.items()]


def _call(head: str, arguments: list[str]) -> list[str]:
    return [f"{head}(", *(f"    {argument}" for argument in arguments), ")"]


def _fields(**values: Nested | None) -> list[str]:
    """Protobuf text, with a line for each value of a repeated field, and none for None."""
    return [
        f"{key}: {_literal(item)}"
        for key, value in values.items()
        if value is not None
        for item in (value if isinstance(value, Sequence) else [value])
    ]
