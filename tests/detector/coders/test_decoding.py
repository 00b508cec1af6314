from math import log

import numpy as np
import pytest

from anchorcli.base.errors import InputError
from anchorcli.detector.coders.encoding import encode
from anchorcli.loading import load
from anchorcli.models.decoding.decoder import decode_all
from tests.models.decoding.exports import planted

BINS = np.log(np.eye(16) + 1e-30)


@pytest.mark.parametrize(
    ("preset", "anchor", "values", "box"),
    [
        # A 32 px square at (0, 0): moved by (16, -8), then doubled and halved.
        ("torchvision-retinanet", 3, [0.5, -0.25, log(2), log(0.5)], [-16, -16, 48, 0]),
        # Growth stops at 62.5, and only MMDetection stops shrinking, at 0.016.
        ("torchvision-retinanet", 3, [0, 0, 9, log(0.001)], [-1000, -0.016, 1000, 0.016]),
        ("mmdet-retinanet", 3, [0, 0, 9, -9], [-1000, -0.256, 1000, 0.256]),
        # A 30 px square at (4, 4), with weights 10, 10, 5, 5.
        ("ssd300", 0, [1, 2, 5 * log(2), 0], [-23, -5, 37, 25]),
        # A 30 px square at 300 / 38, and y comes first.
        ("tf-ssd-mobilenet", 0, [1, 0, 5 * log(2), 0], [-7.10526, -19.10526, 22.89474, 40.89474]),
        # Each corner of (-12, -12, 20, 20) moves by a fifth of 32 px a unit.
        ("keras-retinanet", 3, [1, 0, -1, 2.5], [-5.6, -12, 13.6, 36]),
        # The anchor (-84, -40, 99, 55) is 184 x 96, and the result keeps the extra pixel.
        ("py-faster-rcnn", 0, [0, 0, 0, 0], [-84, -40, 100, 56]),
        ("mediapipe-face-short", 0, [2, -1, 20, 10], [-4, -2, 16, 8]),
        # Anchor 2 is at (8, 0), with a stride of 8.
        ("scrfd", 2, [1, 2, 3, 4], [0, -16, 32, 32]),
        # About (4, 4): bins 1, 2 and 3, then equal logits, whose mean bin is 7.5.
        ("yolov8", 0, [*BINS[1], *BINS[2], *BINS[3], *[0] * 16], [-4, -12, 28, 64]),
        # The sigmoid of log(3) is 0.75. The anchors are 116 x 90, 81 x 82 and 10 x 13.
        ("yolov3", 0, [log(3), 0, log(2), 0], [-92, -29, 140, 61]),
        ("yolov4-tiny", 0, [log(3), 0, 0, 0], [-16.1, -25, 64.9, 57]),
        ("yolov5", 0, [log(3), 0, log(3), 0], [-3.25, -2.5, 19.25, 10.5]),
        ("yolox", 1, [0.5, 0.25, log(3), 0], [0, -2, 24, 6]),
    ],
)
def test_hand_worked_boxes(preset, anchor, values, box):
    detector = load(preset)
    raw = planted(detector.lattice(), {anchor: values}, [0] * len(values))
    found = decode_all(detector, raw, shape=detector.input.shape, boxes="raw")
    assert found.boxes[anchor] == pytest.approx(box, abs=1e-4)


def test_keypoints_come_y_first_where_the_deltas_do():
    detector = load("ssd300", {"decoding.order": "yxhw", "decoding.keypoints": 1})
    raw = planted(detector.lattice(), {0: [0, 0, 0, 0, 1, 2]}, [0] * 6)
    assert decode_all(detector, raw).keypoints[0].tolist() == [[10, 7]]


@pytest.mark.parametrize("preset", ["ssd", "keras-retinanet", "scrfd", "efficientdet-d0", "yolox"])
def test_decoding_undoes_encoding_on_every_anchor(preset):
    anchors = load(preset).anchors((288, 352))
    box = np.tile([31.5, 60, 250, 171.25], (len(anchors), 1))
    result = decode_all(anchors.detector, encode(anchors, range(len(box)), box), shape=(288, 352))
    np.testing.assert_allclose(result.boxes, box, atol=2e-3)


def test_a_huge_exponent_gives_a_finite_box():
    detector = load("ssd300")
    raw = planted(detector.lattice(), {0: [0, 0, 1e8, 1e8]}, [0] * 4)
    assert np.isfinite(decode_all(detector, raw, boxes="raw").boxes).all()


def test_a_yolo_that_only_counts_its_anchors_asks_for_them():
    detector = load("yolov5", {"anchors": {"kind": "points", "per_cell": 3}})
    with pytest.raises(InputError, match="`anchors`"):
        decode_all(detector, np.zeros((25200, 4)))
