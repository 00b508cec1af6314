"""YOLOv5's model YAML."""

import pytest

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
        (f"1, {FIRST_LAYER}", f"2, {FIRST_LAYER}", "line 9: a layer that repeats"),
        ("[-1, 3]", "[-1, 4]", "line 16: this joins layers of strides 8, 16"),
        ("[-1, 3]", "[-1, 9]", "line 16: this reads a layer that does not come before"),
        ("[nc, anchors]", "[nc]", "-p yolov8"),
        ("Conv, [32, 3, 2]", "Mine, [32]", "line 10: the strides after Mine"),
        ("Conv, [128, 3, 2]", "Mine, [128]", "line 13: the strides after Mine"),
        ("[6, 4]", "[6]", "line 5: anchors has 2 groups, but the head has 1 level"),
        ("24, 18]", "24]", "line 6: the anchors have 3 numbers"),
        (", 120, 90]", "]", "line 7: this group has 1 anchor, the first 2"),
        ("anchors:", "Anchors:", "lists no anchors"),
    ],
)
def test_refusals(edited, refusal, old, new, message):
    assert message in refusal(edited, YAML, old, new)
