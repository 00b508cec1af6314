"""Heads whose parts come in another order than the detector's."""

import numpy as np
import pytest

from anchorcli import InputError, decode, load
from tests.models.decoding.exports import noise, said, sigmoid
from tests.models.decoding.test_box_forms import finished


def face(seed=0):
    """BlazeFace's parts. Anchor 272, at (68, 68), holds a 40 x 20 box 2 px to its right."""
    rng = np.random.default_rng(seed)
    box, points = rng.normal([0, 0, 30, 30], 2, (896, 4)), rng.normal(0, 8, (896, 12))
    logits = rng.normal(-8, 1, (896, 1))
    box[272], points[272, :2], logits[272] = (2, 0, 40, 20), (-8, 4), 2
    return {"box": box, "keypoints": points, "classes": logits}


@pytest.mark.parametrize("stated", [False, True])
@pytest.mark.parametrize("activate", [np.asarray, sigmoid])
@pytest.mark.parametrize(
    "order", ["box,keypoints,classes", "classes,box,keypoints", "box,classes,keypoints"]
)
def test_the_scores_are_found_wherever_they_are(order, activate, stated):
    parts = face()
    parts["classes"] = activate(parts["classes"])
    rows = np.hstack([parts[name] for name in order.split(",")])
    found = decode(load("mediapipe-face-short"), rows, columns=order if stated else None)
    np.testing.assert_allclose(found.boxes, [[50, 58, 90, 78]])
    np.testing.assert_allclose(found.keypoints[0, 0], [60, 72])


@pytest.mark.parametrize("preset", ["nanodet", "picodet"])
@pytest.mark.parametrize("classes_first", [False, True])
def test_classes_before_or_after_the_bins(preset, classes_first):
    lattice = load(preset).lattice(64)
    bins, scores = noise(lattice, 32), sigmoid(noise(lattice, 5, -6))
    bins[9], scores[9, 3] = np.tile(np.eye(8)[1] * 50, 4), 0.8
    found = decode(
        load(preset), np.hstack([scores, bins] if classes_first else [bins, scores]), shape=64
    )
    assert found.classes.tolist() == [3]
    np.testing.assert_allclose(found.boxes, [[4, 4, 20, 20]])


def test_an_order_that_the_values_leave_open_is_refused():
    detector = load("yolov3")
    lattice = detector.lattice(64)
    rows = np.hstack([noise(lattice, 1, -7), noise(lattice, 4), noise(lattice, 2)])
    rows[5] = 4, 0, 0, 0, 0, 4, -4
    with pytest.raises(InputError, match="State their order"):
        decode(detector, rows, shape=64)
    found = decode(detector, rows, shape=64, columns="objectness,box,classes")
    assert (found.anchors.tolist(), found.classes.tolist()) == ([5], [0])


def test_a_quiet_class_is_not_taken_for_the_objectness():
    detector = load("yolov5")
    scores = sigmoid(noise(detector.lattice(256), 9, -5))
    scores[700, [0, 7]] = 0.9
    found = decode(detector, np.hstack([scores, finished(detector, 256)]), shape=256)
    assert (found.anchors.tolist(), found.classes.tolist()) == ([700], [6])


@pytest.mark.parametrize("values", [None, 3])
@pytest.mark.parametrize("unit", [1, 256])
@pytest.mark.parametrize("preset", ["yolov8", "yolov7"])
def test_a_pose_export_with_a_visibility_after_each_keypoint(preset, unit, values):
    detector = load(preset, {"decoding.keypoints": 17, "decoding.keypoint_values": values or 2})
    boxes = finished(detector, 256)
    scores = sigmoid(noise(detector.lattice(256), 1 + (preset == "yolov7"), -6))
    scores[700] = 0.8
    points = np.tile(np.hstack([boxes[:, 2:] / unit, np.full((len(boxes), 1), 0.9)]), 17)
    found = decode(detector, np.hstack([boxes / unit, scores, points]), shape=256)
    assert (found.anchors.tolist(), found.scores.tolist()) == ([700], [0.8])
    np.testing.assert_allclose(found.keypoints[0], np.tile(boxes[700, 2:], (17, 1)))


def test_raw_pose_keypoints_need_their_formula():
    pose = {"decoding.keypoints": 1, "decoding.keypoint_values": 3}
    lattice = load("yolov8").lattice(64)
    rows = np.hstack([noise(lattice, 64), noise(lattice, 1, -6), noise(lattice, 3)])
    rows[9, 64:] = 3, 1, -0.25, 5
    with pytest.raises(InputError, match="keypoint_gain"):
        decode(load("yolov8", pose), rows, shape=64)
    pose |= {"decoding.keypoint_gain": 2, "decoding.keypoint_shift": -0.5}
    # Ultralytics takes twice the value plus the cell, (1, 1), times the stride.
    assert decode(load("yolov8", pose), rows, shape=64).keypoints.tolist() == [[[24, 4]]]


@pytest.mark.parametrize("step", [1, -1])
def test_four_classes_are_told_from_the_boxes_by_their_values(step):
    detector = load("ssd300")
    deltas, logits = noise(detector.lattice(), 4), noise(detector.lattice(), 4) + np.eye(4)[0] * 9
    logits[7, 2] = 20
    assert decode(detector, [deltas, logits][::step]).classes.tolist() == [2]
    order = ["box", "classes"][::step]
    assert decode(detector, [deltas, logits][::step], columns=order).classes.tolist() == [2]


def test_a_finished_export_without_an_objectness_is_not_given_one():
    detector = load("yolox")
    scores = sigmoid(noise(detector.lattice(256), 3, -9))
    scores[700, 0], scores[900, 2] = 0.9, 0.8
    found = decode(detector, np.hstack([finished(detector, 256), scores]), shape=256)
    assert (found.classes.tolist(), found.scores.tolist()) == ([0, 2], [0.9, 0.8])
    assert said(found, "every score column as a class")


@pytest.mark.parametrize(
    ("columns", "words"),
    [("box,clases", "Did you mean classes"), ("box", "must name"), ("box,box,scores", "once")],
)
def test_a_bad_order_is_refused(columns, words):
    with pytest.raises(InputError, match=words):
        decode(load("mediapipe-face-short"), np.hstack([*face().values()]), columns=columns)


def test_scores_that_fire_a_little_more_than_other_columns_need_their_order_stated():
    parts = face()
    parts["classes"][::12] = 2
    parts["box"][:, 0] = -np.abs(parts["box"][:, 0]) - 3
    rows = np.hstack([*parts.values()])
    with pytest.raises(InputError, match="State their order"):
        decode(load("mediapipe-face-short"), rows)
    assert len(decode(load("mediapipe-face-short"), rows, columns="box,classes")) > 1


def test_columns_of_zeros_are_no_better_scores_than_those_of_a_crowd():
    rows = np.zeros((896, 17))
    rows[:, 2:4], rows[:, 16] = 4, np.where(np.arange(896) % 4, -8, 2)
    assert said(decode(load("mediapipe-face-short"), rows), "4 box, 12 keypoint, 1 class")


@pytest.mark.parametrize("step", [1, -1])
def test_of_two_single_scores_the_objectness_is_low_on_the_background(step):
    lattice = load("yolov7").lattice(128)
    objectness, classes = noise(lattice, 1, -7), noise(lattice, 1, 4)
    objectness[70] = 2
    found = decode(load("yolov7"), [noise(lattice, 4), *[objectness, classes][::step]], shape=128)
    assert found.anchors.tolist() == [70]
