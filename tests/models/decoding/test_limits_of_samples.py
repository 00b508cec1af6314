"""How finely outputs are sampled, and the lowest and highest scores that are still read right."""

import numpy as np
import pytest

from anchorcli import Decoder, decode, decode_all, load
from tests.models.decoding.exports import noise, planted
from tests.models.decoding.test_thresholds import neighbors, outcome, retinanet


@pytest.mark.parametrize(("count", "is_doubted"), [(17, False), (22, True)])
def test_a_share_of_2_percent_is_measured_wherever_its_anchors_lie(count, is_doubted):
    detector, boxes = load("mediapipe-face-short"), np.tile([-3] + [1] * 15, (896, 1))
    for first in range(100, 108):
        logits = planted(detector.lattice(), dict.fromkeys(range(first, first + count), 2), [-8])
        words = outcome(detector, np.hstack([boxes, logits]), layout="channels-last")
        assert ("State their order" in words) == is_doubted


def test_without_a_minimum_every_score_above_0_is_a_detection():
    detector = load("retinanet")
    scores = planted(detector.lattice(64), {0: [0.9, 0], 50: [0, 1e-37]}, [0, 0])
    found = decode(detector, np.zeros((len(scores), 4)), scores, shape=64, min_score=0, nms=False)
    assert (found.anchors.tolist(), found.classes.tolist()) == ([0, 50], [0, 1])


def test_a_later_frame_whose_class_is_well_past_1_keeps_its_detection():
    lattice = load("yolox").lattice(64)
    first, later = (planted(lattice, {9: [0] * 4 + [0.48, p]}, [0] * 6) for p in (0.9, 1.045))
    decoder = Decoder(load("yolox"), first, shape=64, min_score=0.5)
    assert (len(decoder(first)), len(decoder(later))) == (0, 1)


@pytest.mark.parametrize(
    ("apart", "is_refused"),
    [(32, True), (39, False), (48, True), (80, True), (87, False), (96, True)],
)
def test_neighbors_show_no_shape_if_anchors_at_an_unrelated_distance_fire_too(apart, is_refused):
    # The true rows have 64 cells. Evenly spaced objects repeat at simple fractions of that.
    detector = retinanet(320, 512)
    boxes, logits = neighbors(detector, 7, 64)
    cells = logits.reshape(-1, 9)
    cells[500 + np.add.outer([apart, 64 + apart], np.arange(7)), 0] = 1
    assert ("was 320x512" in outcome(detector, boxes, logits, shape=(512, 320))) == is_refused


def test_checks_a_little_larger_than_a_cell_are_no_sign_of_another_layout():
    detector = load("retinaface")
    anchors = detector.anchors(320)
    across, down = ((anchors.boxes[:, :2] + anchors.boxes[:, 2:]) / 2 // 10).T
    gains = np.tile(np.random.default_rng(1).normal(size=(2, 4)), (len(anchors) // 2, 1))
    rows = noise(anchors.lattice, 4) + gains * (-1) ** (down + across)[:, None]
    expected = decode_all(detector, rows, shape=320, layout="channels-last")
    np.testing.assert_allclose(decode_all(detector, rows, shape=320).boxes, expected.boxes)
