"""YOLOv5's YAML and Darknet's cfg."""

import numpy as np
import pytest

from anchorcli.decoding.decoder import decode_all
from anchorcli.loading import load

YAML, CFG = "two-levels.yaml", "two-levels.cfg"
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
    ("name", "old", "new", "message"),
    [
        (YAML, FIRST_LAYER, "Mine, [16]", "line 9: the strides after Mine are not known"),
        (YAML, f"1, {FIRST_LAYER}", f"2, {FIRST_LAYER}", "line 9: a layer that repeats"),
        (YAML, "[-1, 3]", "[-1, 4]", "line 16: this joins layers of strides 8, 16"),
        (YAML, "[-1, 3]", "[-1, 9]", "line 16: this reads a layer that does not come before"),
        (YAML, "[nc, anchors]", "[nc]", "-p yolov8"),
        (YAML, "Conv, [32, 3, 2]", "Mine, [32]", "line 10: the strides after Mine"),
        (YAML, "Conv, [128, 3, 2]", "Mine, [128]", "line 13: the strides after Mine"),
        (YAML, "[6, 4]", "[6]", "line 5: anchors has 2 groups, but the head has 1 level"),
        (YAML, "24, 18]", "24]", "line 6: the anchors have 3 numbers"),
        (YAML, ", 120, 90]", "]", "line 7: this group has 1 anchor, the first 2"),
        (YAML, "anchors:", "Anchors:", "lists no anchors"),
        (CFG, "[upsample]", "[mine]", "line 35: the layer [mine] is not understood"),
        (CFG, "pad=1", "pad=0", "line 8: this layer does not divide both sides"),
        (CFG, "stride=4", "stride=4\nstride_x=2", "line 8: this layer does not divide"),
        (CFG, "layers=-1,1", "layers=-1,2", "line 39: this joins layers of strides 8, 16"),
        (CFG, "layers=-3", "layers=-30", "line 33: this reads a layer"),
        (CFG, "mask=2,3", "mask=3,4", "line 27: the mask names anchor 4"),
        (CFG, "16, 24", "16 24", "line 28: anchors cannot be"),
        (CFG, "18, 48", "18,\n48", "line 29: this is neither a [section]"),
        (CFG, "[net]", "[yolo]", "only part of a cfg"),
        (CFG, "[yolo]", "[dropout]", "no [yolo] or [region] layer"),
        (CFG, "width=320", "", "line 2: width is missing"),
    ],
)
def test_refusals(edited, refusal, name, old, new, message):
    assert message in refusal(edited, name, old, new)


def test_darknet_follows_the_layers_and_masks(edited, differences):
    source = edited(CFG)
    detector = source.detector()
    assert (detector.input.shape, detector.grid.strides) == ((256, 320), (16, 8))
    assert detector.recipe.wh == (LARGE, SMALL)
    assert differences(source, "yolov3") == {"input", "grid", "anchors", "scores"}


def test_darknet_takes_any_case_comments_and_the_first_of_a_repeated_key(edited):
    changes = ("[yolo]", "; a note\n[YOLO]", "mask=2,3", "Mask = 2, 3, ; large\nmask=0,1")
    assert edited(CFG, *changes).detector() == edited(CFG).detector()


def test_the_forks_keys_give_its_rules(edited, differences):
    keys = "num=4\nscale_x_y=1.05\nnms_kind=greedynms"
    source = edited(CFG, "letter_box=1", "", "num=4", keys, "mask=0,1", "mask=1,2")
    assert differences(source, "yolov4-tiny") == {"input", "grid", "anchors"}
    squared = edited(CFG, "num=4", "num=4\nnew_coords=1\nscale_x_y=2").detector().decoding
    assert (squared.size, squared.scale_xy) == ("squared", 2)


def test_each_layer_has_its_own_scale_x_y_as_in_yolov4(edited):
    detector = edited(CFG, "mask=2,3", "mask=2,3\nscale_x_y=1.5").detector()
    # The sigmoid gives 1, so the center moves by half of scale_x_y cells: 8 + 12, and 4 + 4.
    boxes = decode_all(detector, np.tile([50.0, 50, 0, 0], (3200, 1)), boxes="raw").boxes
    assert boxes[[0, 640]].tolist() == [[-4, -12, 44, 52], [2, 0, 14, 16]]
    assert edited(CFG, "mask=2,3", "mask=2,3\nnew_coords=1").detector().decoding is None


def test_a_region_counts_cells_and_attention_keeps_the_size(written):
    layers = "[maxpool]\nstride=8\n[reorg]\nstride=2\n[avgpool]\n[scale_channels]\nfrom=-2\n"
    region = "[region]\nanchors=1.5,2\nsoftmax=1\nbias_match=1"
    detector = written(f"[net]\nwidth=32\nheight=16\n{layers}{region}").detector()
    assert detector.anchors().boxes.tolist() == [[-4, -8, 20, 24], [12, -8, 36, 24]]
    assert detector.scores.activation == "softmax"


@pytest.mark.parametrize(
    ("old", "new", "found"),
    [
        ("classes=2", "classes=3", [("counts", 23), ("counts", 42)]),
        ("mask=0,1", "mask=1,2", [("masks", 46)]),
        ("mask=0,1\nanchors=12", "mask=0,1\nanchors=13", [("masks", 47)]),
        ("120,90", "120,90, 200,200", [("counts", 30), ("counts", 49)]),
    ],
)
def test_darknets_own_mistakes_are_found_on_their_lines(edited, old, new, found):
    assert [(f.rule, f.line) for f in edited(CFG, old, new).findings] == found
