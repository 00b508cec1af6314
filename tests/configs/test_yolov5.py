"""YOLOv5's model YAML."""

from itertools import zip_longest
from pathlib import Path

import numpy as np
import pytest

from anchorcli import decode
from anchorcli.detector.file import to_tables
from anchorcli.loading import load

YAML = "two-levels.yaml"

SMALL, LARGE = ((12, 16), (24, 18)), ((48, 64), (120, 90))
GROUPS = "\n  - [12, 16, 24, 18]\n  - [48, 64, 120, 90]"
FIRST_LAYER = "Conv, [16, 6, 2, 2]"


def test_yolov5_is_the_preset_with_the_files_anchors_and_strides(edited, differences):
    source = edited(YAML)
    assert (source.detector().grid.strides, source.detector().recipe.wh) == (
        (8, 16),
        (SMALL, LARGE),
    )
    assert differences(source, "yolov5") == {"grid", "anchors"}
    assert source.lines["anchors.wh"] == (YAML, 5)


@pytest.mark.parametrize(
    ("layer", "factor"),
    [
        ("Focus, [16, 3]", 2),
        ("Conv, [16, 3]", 1),
        ("nn.MaxPool2d, [4]", 4),
        ("nn.MaxPool2d, [2, 1, 0]", 1),
        ("MP, []", 2),
        ("ReOrg, []", 2),
        ("Contract, [4]", 4),
        ("SPPCSPC, [16]", 1),
        ("Stem, [16]", 4),
        ("StemBlock, [16, 3, 2]", 4),
        ("ShuffleV2Block, [16, 2]", 2),
        ("nn.ConvTranspose2d, [16, 4, 2]", 0.5),
    ],
)
def test_each_module_scales_the_strides(edited, layer, factor):
    assert edited(YAML, FIRST_LAYER, layer).detector().grid.strides == (4 * factor, 8 * factor)


def test_auxiliary_outputs_are_not_levels(edited):
    source = edited(YAML, "[6, 4], 1, Detect", "[6, 4, 3, 4], 1, IAuxDetect")
    assert source.detector().grid.strides == (8, 16)


@pytest.mark.parametrize(
    "change", [("Detect", "Segment"), ("Detect", "MyHead"), ("[nc, anchors]", "[nc, anchors, 17]")]
)
def test_a_head_with_other_outputs_gives_anchors_but_no_decoding(edited, change):
    detector = edited(YAML, *change).detector()
    assert (detector.grid.strides, detector.decoding) == ((8, 16), None)


def test_a_module_of_ones_own_keeps_the_size_in_a_network_that_reaches_stride_32(edited):
    source = edited(YAML, FIRST_LAYER, "Stem, [16]", "C3", "CBAM")
    assert source.detector().grid.strides == (16, 32)
    assert "CBAM" in source.assumed[0]


def test_a_count_gives_points_until_the_anchors_are_given(edited):
    source = edited(YAML, GROUPS, " 3")
    assert source.detector().lattice().total == 3 * (80 * 80 + 40 * 40)
    given = source.detector({"anchors": "12,16 24,18; 48,64 120,90"})
    assert given == edited(YAML).detector()


def test_reversed_groups_are_turned_around_as_yolov5_does(edited):
    source = edited(YAML, GROUPS, "\n  - [48, 64, 120, 90]\n  - [12, 16, 24, 18]")
    assert source.detector().recipe.wh == (SMALL, LARGE)
    assert [(f.rule, f.line) for f in source.findings] == [("reversed-order", 5)]


def test_a_named_set_has_the_input_of_its_name(edited):
    detector = load("anchor-sets.yaml#anchors_far_1280")
    assert (detector.input.shape, detector.grid.strides) == ((1280, 1280), (8, 16, 32))
    assert detector.recipe.wh[0] == ((6, 8), (12, 9))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (FIRST_LAYER, "Mine, [16]", "line 9: the strides after Mine are not known"),
        (FIRST_LAYER, "Conv, [16, 48, 3, 2]", "line 9: Conv would have stride 3"),
        ("[-1, 3]", "[-1, 4]", "line 16: this joins layers of strides 8, 16"),
        ("[-1, 3]", "[-1, 9]", "line 16: this reads a layer that does not come before"),
        ("Detect, [nc, anchors]", "Classify, [nc]", "Classify, is not a detection head"),
        ("Conv, [32, 3, 2]", "Mine, [32]", "line 10: the strides after Mine"),
        ("Conv, [128, 3, 2]", "Mine, [128]", "line 13: the strides after Mine"),
        ("[6, 4]", "[6]", "line 5: anchors has 2 groups, but the head has 1 level"),
        ("24, 18]", "24]", "line 6: the anchors have 3 numbers"),
        (", 120, 90]", "]", "line 7: this group has 1 anchor, the first 2"),
        ("anchors:", "Anchors:", "anchors is missing"),
    ],
)
def test_refusals(edited, refusal, old, new, message):
    assert message in refusal(edited, YAML, old, new)


def network(*rows, head="[[2, 3, 4], 1, Detect, [nc]]", top=""):
    """A backbone of five halvings, followed by `rows`."""
    backbone = ", ".join(["[-1, 1, Conv, [8, 3, 2]]"] * 5)
    return f"{top}\nbackbone: [{backbone}]\nhead: [{', '.join([*rows, head])}]"


ANCHORED = {"head": "[[2, 3, 5], 1, Detect, [nc, anchors]]", "top": "anchors: 3"}


@pytest.mark.parametrize(
    "module", ["Mine, [8, 3, 2]", "MyDownsample, [8]", "CARAFE, [3, 5]", "Wavelet, [16]"]
)
def test_an_unknown_module_that_may_resize_is_not_guessed(written, refusal, module):
    assert "are not known" in refusal(written, network(f"[-1, 1, {module}]", **ANCHORED))


@pytest.mark.parametrize("module", ["Attention, [8]", "C3_Mine, [16]"])
def test_a_module_keeps_the_size_if_it_keeps_the_channels_or_is_a_known_block(written, module):
    source = written(network(f"[-1, 1, {module}]", **ANCHORED))
    assert source.detector().grid.strides == (8, 16, 32)


@pytest.mark.parametrize(
    ("top", "argument"),
    [("", "{0}"), ("anchors: &mine {0}", "*mine"), ("anchors_mine: {0}", "anchors_mine")],
)
def test_a_head_has_anchors_however_it_is_given_them(written, top, argument):
    text = network(head=f"[[3, 4], 1, Detect, [nc, {argument}]]", top=top)
    source = written(text.format([[20, 30], [80, 90]]))
    assert source.detector().recipe.wh == (((20, 30),), ((80, 90),))


@pytest.mark.parametrize(("joined", "stride"), [(3, 16), (4, 32)])
def test_a_later_join_settles_what_an_unknown_module_does(written, joined, stride):
    rows = ("[-1, 1, Mine, [8, 2]]", f"[[-1, {joined}], 1, Concat, [1]]")
    source = written(network(*rows, **ANCHORED))
    assert source.detector().grid.strides == (8, 16, stride)
    assert not any("Mine" in note for note in source.assumed)


@pytest.mark.parametrize(("depth", "stride"), [(0.33, 64), (0.67, 128), (1, 256)])
def test_a_layer_repeats_as_often_as_the_depth_says(written, depth, stride):
    text = network("[-1, 3, GhostBottleneck, [8, 3, 2]]", **ANCHORED) + f"\ndepth_multiple: {depth}"
    assert written(text).detector().grid.strides == (8, 16, stride)


def test_an_unknown_head_with_two_maps_per_stride_needs_evidence(written, refusal):
    head = "[[3, 3, 4, 4], 1, MyHead, [nc, anchors]]"
    assert "may combine" in refusal(written, network(head=head, top="anchors: 1"))
    listed = written(network(head=head, top="anchors: [[9, 9], [30, 30]]"))
    assert listed.detector().grid.strides == (16, 32)


def test_anchors_without_layers_have_default_strides_only_if_those_are_clear(written, refusal):
    groups = "[[4, 4], [8, 8], [16, 16], [32, 32]]"
    assert "no layers to give their strides" in refusal(written, f"anchors: {groups}")
    assert written(f"anchors_p6_640: {groups}").detector().grid.strides == (8, 16, 32, 64)
    three = "[[4, 4], [8, 8], [16, 16]]"
    assert "no layers to give their strides" in refusal(written, f"anchors_p4: {three}")
    assert written(f"anchors: {three}\nstrides: [4, 8, 16]").detector().grid.strides == (4, 8, 16)


def test_an_ultralytics_model_is_the_yolov8_preset_with_its_own_levels(written, differences):
    assert differences(written(network()), "yolov8") == set()
    p2 = written(network(head="[[1, 2, 3, 4], 1, Detect, [nc]]")).detector()
    assert p2.lattice().total == 160**2 + 80**2 + 40**2 + 20**2
    p6 = written(
        network("[-1, 1, SCDown, [8, 3, 2]]", head="[[2, 3, 4, 5], 1, Detect, [nc]]")
    ).detector()
    assert (p6.grid.strides, p6.input.multiple_of) == ((8, 16, 32, 64), 64)
    assert written(network(top="reg_max: 1")).detector().decoding.bins is None


def test_a_head_with_two_branches_is_read_as_its_default_export_which_needs_nms(written):
    source = written(network(top="end2end: True\nreg_max: 1"))
    detector = source.detector()
    assert (detector.nms.iou, detector.nms.max_detections) == (0.7, 300)
    assert detector.decoding.box_width == 4
    assert any("nms=True embeds NMS, and nms=False" in note for note in source.assumed)


def test_yolov7s_modules_bring_its_rules(edited, differences):
    assert differences(edited(YAML, "Detect", "IDetect"), "yolov7") == {"grid", "anchors"}


def trained(preset, text):
    Path("hyp.yaml").write_text(text)
    return to_tables(load(preset, hyp="hyp.yaml"))


@pytest.mark.parametrize(
    ("preset", "text", "expected"),
    [
        ("yolov5", "scale: 0.9", {"zoom": {"min": 0.1, "max": 1.9}, "crop": {"kind": "mosaic"}}),
        ("yolov7", "scale: 0.5", {"zoom": {"min": 0.5, "max": 1.6}}),
        ("yolov5", "scale: 0.5\npaste_in: 0", {"zoom": {"min": 0.5, "max": 1.6}}),
        ("yolov8", "scale: [0.8, 2]", {"zoom": {"min": 0.8, "max": 2}}),
        ("yolov5", "scale: 0\nmosaic: 0", {"zoom": None, "crop": {"kind": "window"}}),
        ("yolov5", "mosaic: 0.5", {"crop": {"kind": "mosaic"}}),
        ("yolov5", "mosaic: 0.45", {"crop": {"kind": "window"}}),
        ("yolov5", "rect: true\nhyp: {mosaic: 1}", {"crop": {"kind": "window"}}),
        ("yolov5", "degrees: 10\nshear: 0\nmixup: 0.1", {"unmodeled": ["degrees", "mixup"]}),
        ("yolov5", "imgsz: 128\nmulti_scale: true", {"sizes": {"min": 64, "max": 192}}),
        ("yolov8", "imgsz: 128\nmulti_scale: 0.25", {"sizes": {"min": 96, "max": 160}}),
        ("yolov7", "img_size: [320, 640]", {"sizes": [320]}),
    ],
)
@pytest.mark.usefixtures("edited")
def test_a_hyp_file_sets_the_training_table(preset, text, expected):
    table = trained(preset, text)["training"]
    assert {key: table.get(key) for key in expected} == expected


@pytest.mark.usefixtures("edited")
def test_a_hyp_file_sets_the_matching_and_the_input_too():
    tables = trained(YAML, "imgsz: 1270\nhyp: {anchor_t: 2.9}")
    assert (tables["input"]["width"], tables["matching"]["max_ratio"]) == (1280, 2.9)
    assert trained(YAML, "scale: 0.5\nanchors: 3.9")["anchors"] == {"kind": "points", "per_cell": 4}
    assert trained("yolov8", "scale: 0.5\nanchors: 3")["anchors"] == {"kind": "points"}


@pytest.mark.usefixtures("edited")
def test_hyp_on_the_command_line(cli):
    Path("hyp.yaml").write_text("anchor_t: 3\nscale: 0.2")
    assert "max_ratio = 3" in cli("config", "-c", YAML, "--hyp", "hyp.yaml").out
    assert (
        "max_ratio = 5"
        in cli("config", "-p", "yolov5", "--hyp", "hyp.yaml", "--set", "matching.max_ratio=5").out
    )
    Path("opt.yaml").write_text("hyp: mine.yaml\nimgsz: 320")
    assert "mine.yaml, which is not read" in cli("config", "-p", "yolov5", "--hyp", "opt.yaml").err
    assert "which ssd300 is not" in cli("config", "-p", "ssd300", "--hyp", "hyp.yaml").err
    assert "none of the training settings" in cli("config", "-p", "yolov5", "--hyp", YAML).err
    assert (
        cli("export", "-p", "yolov5", "--hyp", "hyp.yaml", "--to", "csv", "-o", "hyp.yaml").code
        == 2
    )


def test_a_pose_head_decodes_its_keypoints(written):
    text = network(head="[[4], 1, Pose, [nc, kpt_shape]]", top="kpt_shape: [1, 3]\nreg_max: 1")
    outputs = np.full((1, 8, 9), -9.0)
    outputs[0, :4], outputs[0, 4:, 0] = 1, [5, 0.5, 0.25, 0]
    found = decode(written(text).detector(), outputs, shape=96, boxes="raw")
    # Ultralytics has (2 x value + cell) x stride.
    assert found.keypoints[0, 0, :2].tolist() == [32, 16]


@pytest.mark.parametrize(("first", "known"), [(7, True), (8, False)])
def test_a_small_first_argument_is_a_kernel_and_not_channels(written, first, known):
    rows = (f"[-1, 1, C3, [{first}]]", "[-1, 1, Mine, [16]]")
    text = network(*rows, head="[[2, 3, 6], 1, Detect, [nc]]")
    assert ("grid.strides" not in written(text).needs) == known


@pytest.mark.parametrize(("count", "known"), [(49, True), (50, False)])
def test_only_so_many_unknown_modules_are_tried(written, count, known):
    rows = [
        row
        for k in range(count)
        for row in (f"[-1, 1, Mine{k}, [8, 2]]", "[[-1, 4], 1, Concat, [1]]")
    ]
    text = network(*rows, head="[[2, 3, -1], 1, Detect, [nc]]")
    assert ("grid.strides" not in written(text).needs) == known


@pytest.mark.parametrize(("last", "known"), [(2, True), (1, False)])
def test_an_unknown_module_is_suspected_if_the_network_stops_short_of_32(written, last, known):
    text = network("[-1, 1, Mine, [8]]", head="[[2, 5], 1, Detect, [nc]]")
    text = text.replace("2]]]\nhead", f"{last}]]]\nhead")
    assert ("grid.strides" not in written(text).needs) == known


@pytest.mark.parametrize(("masks", "known"), [(32, True), (64, False)])
def test_a_segmentation_head_decodes_if_it_has_the_usual_masks(written, masks, known):
    text = network(head=f"[[2, 3, 4], 1, Segment, [nc, {masks}, 256]]")
    assert (written(text).detector().decoding is not None) == known


def own_backbone(*comments):
    """A stem and three halvings of one's own, whose joins settle all but the stem's stride."""
    rows = ["[-1, 1, MyStem, [8]]", *["[-1, 1, MyBlock, [8, 2]]"] * 3]
    rows += ["[-1, 1, nn.Upsample, [None, 2]]", "[[-1, 2], 1, Concat, [1]]"]
    lines = (f"  - {row}  # {note}\n" for row, note in zip_longest(rows, comments))
    return f"backbone:\n{''.join(lines)}head: [[[1, 5, 3], 1, Detect, [nc]]]"


def test_comments_choose_among_the_strides_that_the_joins_allow(written):
    source = written(own_backbone("0-P2/4", "P3/8", "P3/8, left over"))
    assert source.detector().grid.strides == (8, 16, 32)
    assert "comments" in source.assumed[0]


def test_comments_that_put_the_first_level_above_8_are_taken_for_stale(written, refusal):
    text = own_backbone("P2/4", "P3/8").replace("[1, 5, 3]", "[5, 3]")
    assert "are not known" in refusal(written, text)


@pytest.mark.parametrize(
    "comments", [(), ("P2/4", "P5/32"), ("P2/4", "P2/4"), ("P1/2", "P2/4", "P3/8", "P4/16")]
)
def test_comments_that_disagree_or_stop_short_of_32_settle_nothing(written, refusal, comments):
    assert "are not known" in refusal(written, own_backbone(*comments))


def test_a_whole_backbone_in_one_row_is_numbered_as_five_levels(written, refusal):
    text = """
backbone: [[-1, 1, some_net_050, [True]], [-1, 1, SPPF, [8, 5]]]
head:
  - [-1, 1, nn.Upsample, [None, 2]]
  - [[-1, 3], 1, Concat, [1]]
  - [[1, 7], 1, Detect, [nc]]"""
    assert written(text).detector().grid.strides == (4, 16)
    assert "joins layers" in refusal(written, text.replace("-1, 3", "-1, 2"))
    assert "are not known" in refusal(written, text.replace("1, 7", "1, 6"))


def test_a_module_that_fuses_several_sizes_has_the_size_of_one(written, refusal):
    fused = "[[2, 3, 4], 1, Gather, [8]]"
    joined = network(fused, "[[-1, 3], 1, Concat, [1]]", head="[[2, 5, 4], 1, Detect, [nc]]")
    assert written(joined).detector().grid.strides == (8, 16, 32)
    assert "are not known" in refusal(written, network(fused, head="[[5, 4], 1, Detect, [nc]]"))


def test_fusing_modules_with_other_arguments_may_follow_other_inputs(written):
    rows = [
        f"\n [[2, 3, 4], 1, Mix, [8, {k}]], # P{5 - k}/{32 >> k}\n [-1, 1, C3, [8]]" for k in (0, 1)
    ]
    text = network(*rows, head="[[2, 8, 6], 1, Detect, [nc]]")
    assert written(text).detector().grid.strides == (8, 16, 32)


def test_a_forks_own_head_has_ultralytics_cells_but_no_decoding(written, refusal):
    text = network(head="[[1, 2, 4], 1, Detect_Mine, [nc, 64]]")
    assert "not a detection head" in refusal(written, text)
    source = written(f"scales: {{n: [1, 1, 64]}}{text}")
    assert (source.detector().grid.strides, source.detector().decoding) == ((4, 8, 32), None)
    assert "Detect_Mine has Detect's cells" in source.assumed[0]
