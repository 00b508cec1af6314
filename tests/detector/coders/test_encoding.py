from math import log

import numpy as np
import pytest

from anchorcli.base.errors import InputError
from anchorcli.detector.coders.encoding import encode
from anchorcli.loading import load

# The first anchor of ssd300 is a 30 px square about (4, 4); this box is 60x15 about (7, -2).
BOX = [-23, -9.5, 37, 5.5]


def first_target(preset, box, settings=None, index=0):
    return encode(load(preset, settings).anchors(), [index], [box])[0]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [1, -2, 5 * log(2), 5 * log(0.5)]),
        ({"decoding.order": "yxhw"}, [-2, 1, 5 * log(0.5), 5 * log(2)]),
        ({"decoding.size": "linear"}, [1, -2, 10, 2.5]),
        ({"decoding.max_growth": 1.5}, [1, -2, 5 * log(2), 5 * log(0.5)]),
        (
            {"decoding.weights": [1, 2, 3, 4], "decoding.order": "yxhw"},
            [-0.4, 0.1, 4 * log(0.5), 3 * log(2)],
        ),
    ],
)
def test_deltas_are_weighted_shifts_and_growths(settings, expected):
    assert first_target("ssd300", BOX, settings) == pytest.approx(expected)


def test_inclusive_corners_count_the_last_pixel():
    # The anchor (-84, -40, 99, 55) is 184x96 about (8, 8); the box is 92x96 about (46, 48).
    target = first_target("py-faster-rcnn", [0, 0, 91, 95])
    assert target == pytest.approx([38 / 184, 40 / 96, log(0.5), 0])


def test_corners_move_in_anchor_sides():
    # Anchor 3 is the square (-12, -12, 20, 20).
    target = first_target("keras-retinanet", [-4, -12, 36, 12], index=3)
    assert target == pytest.approx([1.25, 0, 2.5, -1.25])


def test_distances_are_in_the_strides_of_the_anchors_level():
    # Two anchors a cell: the centers are (8, 0) at stride 8 and (0, 0) at stride 16.
    targets = encode(load("scrfd").anchors(), [2, 80 * 80 * 2], [[-8, -4, 32, 16]] * 2)
    assert targets.tolist() == [[2, 0.5, 3, 2], [0.5, 0.25, 2, 1]]


def test_yolo_targets_are_in_cells():
    # The second cell at stride 32, with a 116x90 anchor; the box is 232x90 about (40, 24).
    assert first_target("yolov3", [-76, -21, 156, 69], index=3) == pytest.approx(
        [0.25, 0.75, log(2), 0]
    )
    assert first_target("yolov5", [0, 0, 12, 20], index=1) == pytest.approx([-0.25, 1.25, 1.5, 2.5])


@pytest.mark.parametrize(
    ("preset", "names"),
    [
        ("ssd", "dx dy dw dh"),
        ("tf-ssd-mobilenet", "dy dx dh dw"),
        ("keras-retinanet", "dx1 dy1 dx2 dy2"),
        ("scrfd", "left top right bottom"),
        ("yolov3", "x y log_w log_h"),
        ("yolov5", "x y w h"),
    ],
)
def test_columns_are_named_in_the_heads_order(preset, names):
    assert load(preset).decoding.target_names == tuple(names.split())


@pytest.mark.parametrize("preset", ["ssd", "keras-retinanet", "scrfd", "yolov3", "yolov5"])
def test_no_positives_give_no_rows(preset):
    assert encode(load(preset).anchors(), [], []).shape == (0, 4)


@pytest.mark.parametrize(
    ("indices", "message"),
    [([0, 1], r"Give \(1,\)"), ([0.5], "whole numbers"), ([-1], "no anchor -1"), ([8732], "8731")],
)
def test_indices_must_name_one_anchor_for_each_box(indices, message):
    with pytest.raises(InputError, match=message):
        encode(load("ssd").anchors(), indices, [BOX])


def test_deltas_need_anchors_with_a_size():
    with pytest.raises(InputError, match="an anchor has none"):
        first_target("mediapipe-palm", BOX, {"anchors.size": 0})


def test_targets_equal_torchvisions(shared):
    data = np.load(shared / "reference/matching/ssd-loss.npz")
    image, anchor, box = data["match"].T
    boxes = data["gt_boxes"][np.searchsorted(data["gt_image"], image) + box]
    targets = encode(load("torchvision-ssd300").anchors(), anchor, boxes)
    np.testing.assert_allclose(targets, data["loc_targets"], atol=1e-5)


def test_targets_equal_yolov5s(shared):
    data = np.load(shared / "reference/matching/yolov5.npz")
    image, anchor, box = data["positives_f64"].T[:3]
    boxes = data["gt_boxes"][np.searchsorted(data["gt_image"], image) + box]
    targets = encode(load("yolov5").anchors(tuple(data["image_hw"])), anchor, boxes)
    np.testing.assert_allclose(targets, data["tbox_f64"], atol=1e-5)
