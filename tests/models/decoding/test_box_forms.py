"""Exports that have already done part of the decoding."""

from itertools import product

import numpy as np
import pytest
from msgspec.structs import replace

from anchorcli.base.boxes import from_xyxy
from anchorcli.base.errors import InputError
from anchorcli.detector.recipes import PointsRecipe
from anchorcli.loading import load
from anchorcli.models.decoding.decoder import decode, decode_all
from tests.models.decoding.exports import export, noise, planted, said, sigmoid


def finished(detector, shape=None):
    """(N, 4) xyxy boxes scattered about their anchors' centers."""
    anchors = detector.anchors(shape).boxes
    rng = np.random.default_rng(0)
    centers = (anchors[:, :2] + anchors[:, 2:]) / 2 + rng.normal(0, 4, (len(anchors), 2))
    halves = rng.uniform(5, 40, centers.shape)
    return np.hstack([centers - halves, centers + halves])


@pytest.mark.parametrize("fractions", [False, True])
@pytest.mark.parametrize("box_format", ["xyxy", "cxcywh", "yxyx", "xywh", "cycxhw"])
@pytest.mark.parametrize("preset", ["ultraface", "yolov5", "yolov8", "yolox", "scrfd"])
def test_decoded_boxes_are_not_decoded_again(preset, box_format, fractions):
    detector = load(preset)
    boxes = finished(detector, (256, 320))
    values = from_xyxy(boxes / [320, 256, 320, 256] if fractions else boxes, box_format)
    found = decode_all(detector, values, shape=(256, 320))
    np.testing.assert_allclose(found.boxes, boxes, atol=1e-9)
    assert said(found, f"already decoded, as {box_format}")
    assert not found.used_anchors


@pytest.mark.parametrize("preset", ["yolov5", "yolov8", "yolox"])
def test_boxes_that_are_decoded_in_cells_are_refused(preset):
    detector = load(preset)
    strides = np.repeat([8, 16, 32], [level.count for level in detector.lattice().levels])
    with pytest.raises(InputError, match="in cells"):
        decode_all(detector, from_xyxy(finished(detector), "cxcywh") / strides[:, None])


@pytest.mark.parametrize(("preset", "extra"), [("yolov8", 0), ("yolov8", 32), ("yolov5", 32)])
@pytest.mark.parametrize("classes", [2, 60, 80])
def test_a_finished_yolo_export_with_or_without_masks(preset, classes, extra):
    detector = load(preset)
    lattice, boxes = detector.lattice(256), finished(detector, 256)
    scores = sigmoid(noise(lattice, classes, -6))
    scores[700, 1] = 0.8
    objectness = np.ones((lattice.total, int(preset == "yolov5")))
    rows = np.hstack([from_xyxy(boxes, "cxcywh"), objectness, scores, noise(lattice, extra) - 1])
    found = decode(
        detector, export(rows, lattice, "C,N" if preset == "yolov8" else "N,C"), shape=256
    )
    assert (found.classes.tolist(), found.scores[0]) == ([1], pytest.approx(0.8))
    assert found.boxes[0] == pytest.approx(boxes[700].clip(0, 256), abs=1e-3)
    assert said(found, "masks or keypoints") == bool(extra)


@pytest.mark.parametrize("unit", [1, 640])
@pytest.mark.parametrize("preset", ["yolov5", "yolov8"])
def test_a_decoded_box_far_from_its_anchor(preset, unit):
    detector = load(preset)
    row = [320 / unit, 200 / unit, 100 / unit, 50 / unit, *[1] * (preset == "yolov5"), 0.9]
    found = decode(detector, planted(detector.lattice(), {5: row}, [0] * len(row)))
    assert found.boxes[0] == pytest.approx([270, 175, 370, 225])


def test_decoded_corners_in_another_order_of_rows():
    detector = load("ultraface")
    boxes = np.random.default_rng(0).permutation(finished(detector))
    found = decode_all(detector, boxes / [320, 240, 320, 240])
    np.testing.assert_allclose(found.boxes, boxes, atol=1e-9)


def test_landmarks_before_the_class_are_no_scores():
    detector = load("yolov5")
    boxes = finished(detector, 256)
    scores = planted(detector.lattice(256), {9: [0.9, 0.8]}, [0.001, 0.99])
    rows = np.hstack([boxes, scores[:, :1], boxes + 50, scores[:, 1:]])
    found = decode(detector, rows, shape=256)
    assert (found.classes.tolist(), found.scores[0]) == ([0], pytest.approx(0.72))


@pytest.mark.parametrize(
    ("background", "classes", "scores"), [([0, 0, 0], [0, 2], [0.9, 0.8]), ([0, 0.3, 0.3], [], [])]
)
def test_separate_scores_of_a_finished_yolo_may_have_no_objectness(background, classes, scores):
    detector = load("yolov4-tiny")
    table = planted(detector.lattice(), {9: [0.9, 0, 0], 900: [0, 0, 0.8]}, background)
    found = decode(detector, finished(detector), table)
    assert (found.classes.tolist(), found.scores.tolist()) == (classes, scores)


def test_counted_anchors_decode_nothing_but_take_finished_boxes():
    counted = replace(load("yolov5"), recipe=PointsRecipe(per_cell=3))
    lattice = counted.lattice(64)
    nothing = noise(lattice, 2, -9)
    for rows in (-noise(lattice, 4), sigmoid(-noise(lattice, 4))):
        with pytest.raises(InputError, match="only counts its anchors"):
            decode(counted, np.hstack([rows, sigmoid(nothing)]), shape=64)
    boxes = finished(load("yolov5"), 64)
    np.testing.assert_allclose(decode_all(counted, boxes, shape=64).boxes, boxes)


def test_opencv_has_multiplied_the_classes_by_the_objectness():
    detector = load("yolov3")
    lattice, boxes = detector.lattice(), finished(detector)
    scores = planted(lattice, {9: [0.9, 0, 0.72]}, [0.001, 0, 0])
    rows = np.hstack([from_xyxy(boxes / 416, "cxcywh"), scores])
    found = decode(detector, export(rows, lattice, "n,C"))
    assert found.scores == pytest.approx([0.72])
    assert found.boxes[0] == pytest.approx(boxes[9], abs=1e-3)


@pytest.mark.parametrize(
    ("preset", "darknet"),
    [*product(["yolov3", "yolov4-tiny", "yolov5"], ["", "yolo"]), ("yolov5", "new_coords")],
)
def test_a_yolo_head_that_ends_in_its_sigmoid(preset, darknet):
    detector = load(preset)
    lattice = detector.lattice(128)
    logits = np.hstack([-noise(lattice, 4) * 4, noise(lattice, 3, -5)])
    logits[77, 4:6], logits[::7, 0] = 4, 5
    values = sigmoid(logits)
    if darknet:
        values[:, :2] = (values[:, :2] - 0.5) * detector.decoding.scale_xy + 0.5
    if darknet == "yolo":
        values[:, 2:4] = logits[:, 2:4]
    found, expected = (decode(detector, rows, shape=128) for rows in (values, logits))
    assert (found.box_form, expected.box_form) == ("sigmoid", "raw")
    np.testing.assert_allclose(found.boxes, expected.boxes)
    np.testing.assert_allclose(found.scores, [sigmoid(4) ** 2])


def test_yolov8_distances_whose_bins_are_summed():
    detector = load("yolov8")
    found = decode_all(detector, np.tile([3.0, 2, 1, 4], (8400, 1)))
    assert found.boxes[0].tolist() == [-20, -12, 12, 36]
    assert said(found, "bins already summed")


def test_yolox_deltas_are_not_taken_for_yolov8s():
    lattice = load("yolox").lattice()
    with pytest.raises(InputError, match="neither decoded boxes nor distances"):
        decode(load("yolov8"), np.hstack([noise(lattice, 4) * 3, sigmoid(noise(lattice, 81, -5))]))


def test_the_form_can_be_named():
    detector = load("ultraface")
    rows = planted(detector.lattice(), {0: [0.25, 0.5, 0.5, 0.75]}, [0] * 4)
    assert decode_all(detector, rows, boxes="xyxy").boxes[0].tolist() == [80, 120, 160, 180]
    with pytest.raises(InputError, match="cannot be sigmoid"):
        decode_all(detector, rows, boxes="sigmoid")


def test_values_that_are_never_negative_are_not_taken_for_raw_ones():
    detector, rows = load("ssd300"), np.random.default_rng(0).random((8732, 4))
    with pytest.raises(InputError, match="no box value is negative"):
        decode_all(detector, rows)
    assert decode_all(detector, rows, boxes="raw").used_anchors


@pytest.mark.parametrize("value", [np.nan, np.inf, -1e30])
def test_one_bad_number_is_refused(value):
    rows = np.zeros((8732, 4))
    rows[4001, 2] = value
    with pytest.raises(InputError, match="NaN, infinity"):
        decode_all(load("ssd300"), rows)


def test_one_large_box_in_fractions_among_zeros_is_not_taken_for_a_sigmoid():
    rows = planted(load("yolov5").lattice(128), {7: [0.5, 0.5, 0.5, 0.25, 0.9, 0.8]}, [0] * 6)
    found = decode(load("yolov5"), rows, shape=128)
    assert found.boxes.tolist() == [[32, 48, 96, 80]]
    assert found.scores == pytest.approx([0.72])  # Rows of zeros do not show a product.


def test_small_boxes_in_fractions_are_not_taken_for_a_sigmoid_in_any_order():
    detector = load("yolov5")
    boxes = np.random.default_rng(0).permutation(finished(detector, 640).clip(0, 640))
    rows = np.hstack([from_xyxy(boxes / 640, "cxcywh"), np.full((len(boxes), 2), 0.01)])
    np.testing.assert_allclose(decode_all(detector, rows).boxes, boxes, atol=1e-6)


@pytest.mark.parametrize(("background", "found"), [([0.1, 0.05], [0.9, 0.8]), ([0, 0], [0.8, 0.9])])
def test_boxes_in_pixels_keep_their_objectness_if_an_object_raises_both(background, found):
    detector = load("yolov5")
    scores = planted(detector.lattice(128), {7: found}, background)
    rows = np.hstack([from_xyxy(finished(detector, 128), "cxcywh"), scores])
    assert decode(detector, rows, shape=128).scores == pytest.approx([0.72])
