import numpy as np
import pytest

from anchorcli import InputError, load
from anchorcli.cli.app import main

ASCENDING = "6,8 10,14; 20,28 30,22; 50,40 100,90"


def in_cells(preset):
    """The anchors of a preset as its checkpoint holds them."""
    detector = load(preset)
    return np.array(detector.recipe.wh) / np.array(detector.grid.strides)[:, None, None]


@pytest.mark.parametrize(
    ("preset", "overrides", "message"),
    [
        ("yolov3", {"anchors": ASCENDING}, "order of the strides, 32,16,8"),
        ("yolov5", {"strides": "32,16,8"}, "reverse order"),
        ("retinanet", {"sizes": "512,256,128,64,32"}, "reverse order"),
        ("efficientdet-d0", {"sizes": "16,32,64,128,256"}, "'anchors.unit': 'pixels'"),
        ("efficientdet-d0", {"sizes": "4,8,16,32,64"}, "'anchors.unit': 'pixels'"),
        ("mmdet-rpn", {"sizes": "8,16,32,64,128"}, "'anchors.unit': 'pixels'"),
        ("tf-ssd-mobilenet", {"sizes": "30,60,110,160,210,260"}, "'anchors.unit': 'pixels'"),
        ("yolov2", {"anchors": "14,15 16,30 33,23"}, "'anchors.unit': 'pixels'"),
        ("torchvision-fasterrcnn", {"sizes": "8"}, "'anchors.unit': 'step'"),
        ("mmdet-rpn", {"scales": "4"}, "use sizes='4'"),
        ("mmdet-rpn", {"scales": "2,4"}, "add sizes=1"),
        ("detectron2-rpn", {"scales": "8,16"}, "sizes in pixels"),
    ],
)
def test_overrides_that_break_a_rule_are_refused(preset, overrides, message):
    with pytest.raises(InputError, match=message):
        load(preset, **overrides)


@pytest.mark.parametrize("preset", ["yolov5", "yolov7", "yolov5-p6"])
def test_a_checkpoints_anchors_need_their_unit(preset):
    for cells in (in_cells(preset), in_cells(preset).ravel()):
        with pytest.raises(InputError, match="look like cells"):
            load(preset, anchors=cells)
    stated = load(preset, {"anchors.unit": "step"}, anchors=in_cells(preset))
    assert np.array_equal(stated.anchors(128).boxes, load(preset).anchors(128).boxes)


@pytest.mark.parametrize(
    ("preset", "overrides", "first"),
    [
        ("mmdet-rpn", {"sizes": 4, "ratios": [1]}, (16, 16)),
        ("mmdet-rpn", {"sizes": 1, "scales": [4, 8], "ratios": [1]}, (16, 16)),
        ("mmdet-rpn", {"scales": [1, 2], "ratios": [1]}, (32, 32)),
        ("py-faster-rcnn", {"scales": [4, 8], "ratios": [1]}, (64, 64)),
        ("yolov5", {"anchors": "3,4 5,6; 7,9 10,10; 12,14 20,18"}, (3, 4)),
        ("yolov5", {"anchors": "1,2; 3,4; 5,6", "anchors.unit": "pixels"}, (1, 2)),
        ("torchvision-ssdlite320", {"ratios": [2, 3, 6]}, (64, 64)),
        ("retinaface", {"input.height": 16, "input.width": 16}, (16, 16)),
    ],
)
def test_overrides_that_say_what_they_mean_pass(preset, overrides, first):
    assert load(preset, overrides).lattice().levels[0].wh[0] == first


def test_the_command_line_says_how_to_keep_the_anchors_per_cell(capsys):
    command = ["count", "--total", "-p", "retinaface", "--shape", "64", "--sizes", "8,32,128"]
    assert main(command) == 0
    out, err = capsys.readouterr()
    assert (out, "from 2 to 1" in err, "add --scales 1,2." in err) == ("84\n", True, True)
    assert main([*command, "--scales", "1,2"]) == 0
    assert capsys.readouterr() == ("168\n", "")


def test_check_reports_what_other_commands_refuse(capsys):
    assert main(["count", "-p", "yolov3", "--anchors", ASCENDING]) == 2
    assert main(["check", "-p", "yolov3", "--anchors", ASCENDING]) == 1
    assert "reversed-order" in capsys.readouterr().out


@pytest.mark.parametrize(
    "command",
    ["locate 0", "export -o a.npy", "match --box 9,9,50,50"],
)
def test_every_command_says_where_round_half_and_ceil_differ(
    command, capsys, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    # 416 / 128 is 3.25.
    for shape, noted in (("416", True), ("256", False)):
        assert main([*command.split(), "--shape", shape]) == 0
        assert ("4x4 on level 7. Use --rounding ceil" in capsys.readouterr().err) == noted


def test_a_files_own_mistake_is_a_note(capsys, tmp_path):
    path = tmp_path / "cells.toml"
    path.write_text(
        "version = 1\ninput = { height = 64, width = 64 }\n"
        'grid = { strides = [32], rounding = "ceil", offset = 0.5 }\n'
        'anchors = { kind = "table", unit = "step", wh = [[[3, 4], [2.5, 3]]] }\n'
    )
    assert main(["count", "--total", "-c", str(path)]) == 0
    out, err = capsys.readouterr()
    assert (out, "every anchor is 88 px or more, in an input of 64 px" in err) == ("8\n", True)


def test_a_flat_list_that_ignores_shared_masks_gets_a_note(capsys):
    flat = "11,15 22,26 38,57 80,83 136,170 340,320"
    assert main(["count", "-p", "yolov4-tiny", "--anchors", flat]) == 0
    assert "use an anchor on two levels" in capsys.readouterr().err


def test_where_sizes_are_pixels_scales_from_four_up_are_a_frameworks_own():
    assert load("torchvision-fasterrcnn", scales="3.9").recipe.scales == (3.9,)
    with pytest.raises(InputError, match="scales of a framework's config"):
        load("torchvision-fasterrcnn", scales="4")
