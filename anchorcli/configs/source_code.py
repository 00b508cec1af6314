"""Paste lines for the projects whose anchors are set in source code that is not read."""

from anchorcli.configs import paste
from anchorcli.configs.levels import listed
from anchorcli.configs.paste import Change, call_lines, keywords, literal, require

_STOCK_PER_CELL = 9  # Three scales times three ratios, in these projects' code and weights.


def efficientdet(change: Change) -> None:
    """Settings that effdet and Google's AutoML share."""
    size, count, ratios = paste.octaves(change.detector, factors=True)
    keys = {"anchor_scale": size, "num_scales": count, "aspect_ratios": ratios}
    if change.restrides():
        levels = change.levels()
        keys |= {"min_level": levels[0], "max_level": levels[-1], "num_levels": len(levels)}
    lines = [f"config.{key} = {literal(value)}" for key, value in keys.items()]
    if change.resizes():
        lines.append(f"config.image_size = {literal(change.detector.input.shape, '()')}")
    change.write("the model's config", lines)
    change.say("Set them before the model and its anchor labeler are built from the config.")
    if change.detector.per_cell[0] != _STOCK_PER_CELL or change.restrides():
        change.say(
            "The published detector weights no longer fit. In effdet, create the model with "
            "pretrained=False, which still loads the backbone's."
        )


def model_maker(change: Change) -> None:
    """MediaPipe Model Maker keeps separate anchor settings for the labels and for the model."""
    size, count, ratios = paste.octaves(change.detector)
    keys = {"num_scales": count, "aspect_ratios": ratios, "anchor_size": size}
    lines = [f"self._{key} = {literal(value)}" for key, value in keys.items()]
    change.write("Preprocessor.__init__ in the object detector's preprocessor.py", lines)
    names = {"matching.positive": "match_threshold", "matching.negative": "unmatched_threshold"}
    change.settings("the same method", "self._{} = {}", names)
    change.write("configs.retinanet.Anchor(...) in its model.py", keywords(**keys))
    spec = []
    if change.restrides():
        spec += keywords(min_level=change.levels()[0], max_level=change.levels()[-1])
    if change.resizes():
        spec += keywords(input_image_shape=[*change.detector.input.shape, 3])
    if spec:
        change.write("your model's spec in its model_spec.py", spec)
    # Its loader insists that every weight that it names is in the checkpoint, at the same shape.
    if change.restrides():
        change.say(
            "The pretrained pyramid and head no longer fit. In load_checkpoint in model.py, keep "
            "only 'backbone' in ckpt_items, unless include_last_layer is set."
        )
    elif change.detector.per_cell[0] != _STOCK_PER_CELL:
        change.say(
            "The pretrained box layer has 9 anchors per cell. In load_checkpoint in model.py, "
            "remove '_box_regressor' from head_items."
        )
    change.say(
        "Training and the exported metadata use the preprocessor's anchors, and the head and the "
        "exported graph use the model's. Edit the installed package, then restart Python."
    )


def py_faster_rcnn(change: Change) -> None:
    """The call that makes the base anchors, and the layers that depend on their number."""
    sizes, scales, ratios = paste.pyramid(change.detector)
    require(len(sizes) == 1)
    call = [*keywords(base_size=sizes[0], ratios=ratios), f"scales=np.array({literal(scales)}),"]
    lines = call_lines("self._anchors = generate_anchors", call)
    change.write("proposal_layer.py and anchor_target_layer.py", lines)
    if (count := change.detector.per_cell[0]) != _STOCK_PER_CELL:
        change.say(
            f"In the prototxt files, rpn_cls_score needs num_output {2 * count}, rpn_bbox_pred "
            f"{4 * count}, and rpn_cls_prob_reshape a second dim of {2 * count}."
        )
    if change.restrides():
        change.say(
            f"The RPN's map and its feat_stride have to be at {change.detector.grid.strides[0]}."
        )
    if change.resizes():
        short, long = change.sides()
        keys = (f"SCALES = ({short},)", f"MAX_SIZE = {long}")
        change.write(
            "fast_rcnn/config.py", [f"__C.{p}.{key}" for p in ("TRAIN", "TEST") for key in keys]
        )
        change.say_no_fixed_shape("py-faster-rcnn")
    names = {"matching.positive": "POSITIVE", "matching.negative": "NEGATIVE"}
    change.settings("fast_rcnn/config.py", "__C.TRAIN.RPN_{}_OVERLAP = {}", names)


def pytorch_retinanet(change: Change) -> None:
    """The attributes of its `Anchors` module."""
    sizes, scales, ratios = paste.pyramid(change.detector)
    lines = [
        f"self.sizes = {literal(sizes)}",
        f"self.ratios = np.array({literal(ratios)})",
        f"self.scales = np.array({literal(scales)})",
    ]
    if change.restrides():
        lines += [
            f"self.pyramid_levels = {literal(change.levels())}",
            f"self.strides = {literal(change.detector.grid.strides)}",
        ]
    change.write("retinanet/anchors.py, at the end of Anchors.__init__", lines)
    if (count := change.detector.per_cell[0]) != _STOCK_PER_CELL:
        change.write(
            "model.py's calls of RegressionModel and ClassificationModel",
            keywords(num_anchors=count),
        )
    _say_strides(change, "PyramidFeatures in model.py")
    if change.resizes():
        short, long = change.sides()
        change.write(
            "the defaults of Resizer.__call__ in dataloader.py",
            keywords(min_side=short, max_side=long),
        )
        change.say_no_fixed_shape("pytorch-retinanet")


def retinaface(change: Change) -> None:
    """The sizes of each level's squares. All levels share one head size."""
    detector = change.detector
    lines = [f"'min_sizes': {literal(paste.squares(detector))},"]
    if change.restrides():
        lines.append(f"'steps': {literal(detector.grid.strides)},")
    if change.resizes():
        lines.append(f"'image_size': {max(detector.input.shape)},")
    change.write("data/config.py", lines)
    _say_heads(change, stock=[2] * len(detector.per_cell))
    _say_strides(change, "models/retinaface.py")


def ultraface(change: Change) -> None:
    """The sizes of each level's squares."""
    detector = change.detector
    change.write("fd_config.py", [f"min_boxes = {literal(paste.squares(detector))}"])
    _say_heads(change, stock=[3, 2, 2, 3])
    _say_strides(change, "The network")
    if change.resizes():
        (height, width), levels = detector.input.shape, detector.lattice().levels
        grids = [[level.columns for level in levels], [level.rows for level in levels]]
        lines = [
            f"img_size_dict[{width}] = [{width}, {height}]",
            f"feature_map_w_h_list_dict[{width}] = {literal(grids)}",
        ]
        change.write("define_img_size, after its two tables", lines)
        change.say(f"Train with --input_size {width}.")


def _say_heads(change: Change, stock: list[int]) -> None:
    if (counts := list(change.detector.per_cell)) != stock:
        change.say(f"The levels' heads need {listed(counts)} anchors per cell.")


def _say_strides(change: Change, network: str) -> None:
    if change.restrides():
        change.say(f"{network} has to make maps of stride {listed(change.detector.grid.strides)}.")
