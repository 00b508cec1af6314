"""torchvision has no config files, so its paste lines are Python that edits a built `model`.

Most of its builders ignore an `anchor_generator` argument or refuse it.
"""

from collections.abc import Sequence

from anchorcli.configs import paste
from anchorcli.configs.levels import listed
from anchorcli.configs.paste import Change, call_lines, keyword_rows, keywords, literal, require
from anchorcli.detector.recipes import SsdRecipe

_PLACE = "the training code and the inference code, once `model` is built"

_RPN_HEAD = """\
model.rpn.anchor_generator = anchor_generator
if model.rpn.head.cls_logits.out_channels != {count}:
    model.rpn.head = detection.rpn.RPNHead(
        model.backbone.out_channels, {count}, len(model.rpn.head.conv)
    )"""
_RETINANET_HEAD = """\
model.anchor_generator = anchor_generator
head = model.head.classification_head
if head.num_anchors != {count}:
    new = detection.retinanet.RetinaNetHead(
        model.backbone.out_channels, {count}, head.num_classes
    )
    head.num_anchors, head.cls_logits = {count}, new.classification_head.cls_logits
    model.head.regression_head.bbox_reg = new.regression_head.bbox_reg"""
_SSD_HEAD = """\
model.anchor_generator = anchor_generator
for head in model.head.children():
    for k, count in enumerate({counts}):
        owner, key = head.module_list, k
        if isinstance(owner[key], torch.nn.Sequential):
            owner, key = owner[key], -1
        old, channels = owner[key], count * head.num_columns
        if old.out_channels != channels:
            owner[key] = torch.nn.Conv2d(
                old.in_channels, channels, old.kernel_size, padding=old.padding
            )"""
_PYRAMID = """\
# A new feature pyramid, on the backbone's last layer of each stride.
body, x, stages = model.backbone.body, torch.zeros(1, 3, 64, 64), {{}}
for name, layer in copy.deepcopy(body).cpu().eval().items():
    x = layer(x)
    stages[64 // x.shape[-1]] = name, x.shape[1]
names, channels = zip(*(stages[stride] for stride in {stages}))
model.backbone = detection.backbone_utils.BackboneWithFPN(
    body, {{name: str(k) for k, name in enumerate(names)}}, channels, 256
)"""
# By the number of levels above the backbone's last stage. The default adds one.
_TOP_LEVELS = {
    0: ["model.backbone.fpn.extra_blocks = None"],
    1: [],
    2: ["model.backbone.fpn.extra_blocks = detection.retinanet.LastLevelP6P7(256, 256)"],
}
_RPN_KEYS = {
    "matching.positive": "rpn.proposal_matcher.high_threshold",
    "matching.negative": "rpn.proposal_matcher.low_threshold",
    "scores.min": "rpn.score_thresh",
    "nms.iou": "rpn.nms_thresh",
    "nms.max_candidates": 'rpn._pre_nms_top_n["testing"]',
    "nms.max_detections": 'rpn._post_nms_top_n["testing"]',
    "nms.max_final_detections": "roi_heads.detections_per_img",
}
_ONE_STAGE_KEYS = {
    "matching.positive": "proposal_matcher.high_threshold",
    "matching.negative": "proposal_matcher.low_threshold",
    "scores.min": "score_thresh",
    "nms.iou": "nms_thresh",
    "nms.max_candidates": "topk_candidates",
    "nms.max_detections": "detections_per_img",
}


def write(change: Change) -> None:
    """A new generator, a head that suits it, and the resize. Trained layers stay if they can."""
    rpn = bool(change.before.get("nms.per_level"))
    ssd = isinstance(change.detector.recipe, SsdRecipe)
    lines = _ssd(change) if ssd else _pyramid(change, rpn)
    imports = [f"import {m}" for m in ("copy", "torch") if any(f"{m}." in line for line in lines)]
    change.write(_PLACE, [*imports, "from torchvision.models import detection", *lines])
    if not ssd:
        _resize(change)
    elif change.resizes():
        _fixed_size(change)
    change.settings(_PLACE, "model.{} = {}", _RPN_KEYS if rpn else _ONE_STAGE_KEYS)
    change.say("Run this before you move the model to a device or make its optimizer.")


def _pyramid(change: Change, rpn: bool) -> list[str]:
    detector = change.detector
    sizes, ratios = paste.by_level(detector)
    # One head serves every level.
    require(len(set(detector.per_cell)) == 1)
    arguments = keyword_rows("sizes", sizes, "()") + keyword_rows("aspect_ratios", ratios, "()")
    lines = call_lines("anchor_generator = detection.anchor_utils.AnchorGenerator", arguments)
    rebuild = _new_pyramid(detector.grid.strides)
    if change.restrides():
        lines += rebuild or [_strides_comment(detector.grid.strides)]
    elif rpn and rebuild:
        lines.append(
            f"if len(model.rpn.anchor_generator.sizes) != {len(sizes)}:  # As in MobileNet's."
        )
        lines += [f"    {line}" for line in rebuild]
    lines += (_RPN_HEAD if rpn else _RETINANET_HEAD).format(count=detector.per_cell[0]).split("\n")
    return lines


def _new_pyramid(strides: Sequence[int]) -> list[str]:
    stages = [stride for stride in strides if stride <= paste.RESNET_STRIDES[-1]]
    top = _TOP_LEVELS.get(len(strides) - len(stages))
    starts_on_stages = strides[0] in paste.RESNET_STRIDES and len(stages) > 1
    if paste.strides_double(strides) and starts_on_stages and top is not None:
        return _PYRAMID.format(stages=stages).split("\n") + top
    return []


def _strides_comment(strides: Sequence[int]) -> str:
    return f"# The backbone has to give maps of stride {listed(strides)}."


def _resize(change: Change) -> None:
    """The builders differ in their sizes, so these are always set."""
    change.resizes()
    height, width = change.detector.input.shape
    if change.changes("resize.kind") and change.after.get("resize.kind") == "stretch":
        _fixed_size(change)
        return
    (short, long), (shorts, _) = change.sides(), change.training_sides()
    # Training draws one of min_size, and inference takes the last.
    shorts = [*(size for size in shorts if size != short), short]
    lines = [
        f"model.transform.min_size, model.transform.max_size = {literal(shorts, '()')}, {long}"
    ]
    if change.fixes_shape() and height == width:
        lines.append(f"model.transform.size_divisible = {height}  # Pads every image to a square.")
    else:
        change.say_no_fixed_shape("torchvision")
    change.write(_PLACE, lines)


def _fixed_size(change: Change) -> None:
    height, width = change.detector.input.shape
    change.write(_PLACE, [f"model.transform.fixed_size = ({width}, {height})"])


def _ssd(change: Change) -> list[str]:
    detector = change.detector
    recipe = paste.recipe_of(detector, SsdRecipe, "pixels", "input")
    mins, maxes, ratios = paste.ssd_lists(detector)
    require(mins[1:] == maxes[:-1])
    sizes, (height, width) = literal([*mins, maxes[-1]]), detector.input.shape
    if recipe.unit == "pixels":
        require(height == width)
        sizes = f"[s / {height} for s in {sizes}]"
    arguments = [*keyword_rows("aspect_ratios", ratios), f"scales={sizes},"]
    if detector.grid.step == "stride":
        arguments += keywords(steps=detector.grid.strides)
    if not recipe.limit_to_input:
        arguments.append("clip=False,")
    change.changes("grid.step", "anchors.limit_to_input")
    lines = call_lines("anchor_generator = detection.anchor_utils.DefaultBoxGenerator", arguments)
    lines += _SSD_HEAD.format(counts=list(detector.per_cell)).split("\n")
    if change.restrides():
        lines.append(_strides_comment(detector.grid.strides))
    return lines
