"""Darknet's cfg."""

import numpy as np
import pytest

from anchorcli.detector.file import to_tables
from anchorcli.models.decoding.decoder import decode_all

CFG = "two-levels.cfg"
SMALL, LARGE = ((12, 16), (24, 18)), ((48, 64), (120, 90))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[upsample]", "[mine]", "line 35: the layer [mine] is not understood"),
        ("pad=1", "pad=0", "line 8: this layer does not divide both sides"),
        ("stride=4", "stride=4\nstride_x=2", "line 8: this layer does not divide"),
        ("layers=-1,1", "layers=-1,2", "line 39: this joins layers of strides 8, 16"),
        ("layers=-3", "layers=-30", "line 33: this reads a layer"),
        ("mask=2,3", "mask=3,4", "line 27: the mask names anchor 4"),
        ("16, 24", "16 24", "line 28: anchors cannot be"),
        ("18, 48", "18,\n48", "line 29: this is neither a [section]"),
        ("[net]", "[yolo]", "only part of a cfg"),
        ("[yolo]", "[dropout]", "no [yolo] or [region] layer"),
        ("width=320", "", "line 2: width is missing"),
    ],
)
def test_refusals(edited, refusal, old, new, message):
    assert message in refusal(edited, CFG, old, new)


def test_darknet_follows_the_layers_and_masks(edited, differences):
    source = edited(CFG)
    detector = source.detector()
    assert (detector.input.shape, detector.grid.strides) == ((256, 320), (16, 8))
    assert detector.recipe.wh == (LARGE, SMALL)
    assert differences(source, "yolov3") == {"input", "grid", "anchors", "scores", "training"}


def test_darknet_takes_any_case_comments_and_the_first_of_a_repeated_key(edited):
    changes = ("[yolo]", "; a note\n[YOLO]", "mask=2,3", "Mask = 2, 3, ; large\nmask=0,1")
    assert edited(CFG, *changes).detector() == edited(CFG).detector()


@pytest.mark.parametrize("line", ["cutmix=1", "obj_normalizer=1", "activation=mish"])
def test_what_only_the_fork_has_shows_that_images_are_stretched(edited, line):
    detector = edited(CFG, "letter_box=1", line).detector()
    assert to_tables(detector)["resize"] == {"kind": "stretch"}


def test_the_forks_keys_give_its_rules(edited, differences):
    keys = "num=4\njitter=.3\nresize=1.5\nscale_x_y=1.05\nnms_kind=greedynms"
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


def test_the_original_trains_at_fixed_sizes_and_the_fork_around_its_own(edited, training):
    random = ("mask=0,1", "mask=0,1\nrandom=1\njitter=.3")
    original = training(edited(CFG, "letter_box=1", "", *random))
    assert original == {"sizes": {"min": 320, "max": 608}, "max_boxes": 90}
    fork = training(
        edited(CFG, "letter_box=1", "mosaic=1", *random, "jitter", "resize=1.5\njitter")
    )
    # 320 / 1.4 + 32 and 320 x 1.4 + 32, in steps of 32.
    assert (fork["sizes"], fork["max_boxes"]) == ({"min": 256, "max": 480}, 200)
    assert (fork["zoom"], fork["unmodeled"]) == ({"min": 0.6, "max": 1.4}, ["mosaic"])
