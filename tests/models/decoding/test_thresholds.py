"""Values on either side of each number by which outputs are judged."""

import numpy as np
import pytest

from anchorcli import Decoder, InputError, decode, decode_all, load
from tests.models.decoding.exports import noise, planted, said, sigmoid
from tests.models.decoding.test_box_forms import finished

ONE_LEVEL = {"grid.strides": [8], "anchors.sizes": [[32, 40, 50]]}


def outcome(detector, *outputs, **options):
    """A decoder's notes, or else its refusal."""
    try:
        return " ".join(Decoder(detector, *outputs, **options).notes)
    except InputError as error:
        return str(error)


def share_of(count, share, high, low, columns=1):
    """(`count`, `columns`) values, of which the first `share` of the rows are `high`."""
    return np.where(np.arange(count) < share * count, high, low)[:, None] * np.ones(columns)


def retinanet(height, width):
    return load("torchvision-retinanet", ONE_LEVEL | {"input.height": height, "input.width": width})


def neighbors(detector, pairs, columns, *, both=0, higher=0):
    """Outputs in which `pairs` of anchors fire one above the other, were there so many `columns`.

    `both` groups of four are also neighbors at 40 columns, and `higher` anchors fire alone.
    """
    logits = np.full((detector.lattice().total // 9, 9), -9.0)
    logits[500 + np.add.outer([0, columns], np.arange(pairs)), 0] = 1
    for base in range(both):
        logits[700 + base // 7 * 5 + np.array([0, 40, columns, 40 + columns]), 1 + base % 7] = 1
    logits[1000 + np.arange(higher) // 9, np.arange(higher) % 9] = 2
    return np.zeros((logits.size, 4)), logits.reshape(-1, 1)


@pytest.mark.parametrize(("pairs", "is_known"), [(3, False), (4, True)])
def test_four_pairs_of_neighbors_confirm_the_default_shape(pairs, is_known):
    detector = retinanet(320, 512)
    assert ("do not show" not in outcome(detector, *neighbors(detector, pairs, 64))) == is_known


@pytest.mark.parametrize(
    ("pairs", "others", "is_refused"),
    [
        (6, {}, False),
        (7, {}, True),
        (8, {"both": 10}, True),
        (8, {"both": 14}, False),
        (8, {"higher": 180}, True),
        (8, {"higher": 200}, False),
    ],
)
def test_what_it_takes_to_overturn_a_stated_shape(pairs, others, is_refused):
    detector = retinanet(320, 512)
    outputs = neighbors(detector, pairs, 64, **others)
    assert ("was 320x512" in outcome(detector, *outputs, shape=(512, 320))) == is_refused


@pytest.mark.parametrize(
    ("default", "shape", "is_found"),
    [
        ((192, 192), (96, 384), True),
        ((192, 192), (144, 256), False),
        ((256, 320), (128, 640), False),
    ],
)
def test_only_usual_shapes_are_considered(default, shape, is_found):
    detector = retinanet(*default)
    logits = np.full((detector.lattice().total, 1), -9.0)
    logits[9 * (100 + np.add.outer([0, shape[1] // 8], np.arange(8)))] = 1
    words = outcome(detector, np.zeros((len(logits), 4)), logits)
    assert ("{}x{}".format(*shape) in words) == is_found


@pytest.mark.parametrize(
    ("share", "score", "words"),
    [
        (1, 0.49, ""),
        (1, 0.51, "unlike"),
        (1, 0.89, "unlike"),
        (1, 0.91, "not this"),
        (0.72, 0.95, ""),
        (0.78, 0.95, "not this"),
    ],
)
def test_scores_that_are_high_nearly_everywhere(share, score, words):
    logits = share_of(2016, share, np.log(score / (1 - score)), -9)
    logits[-1] = -9
    found = outcome(load("mediapipe-palm"), np.zeros((2016, 18)), logits, layout="channels-last")
    assert words in found if words else not found


def test_keypoints_in_fractions_are_not_taken_for_classes():
    detector = load("yolov8")
    boxes = finished(detector, 256).clip(0, 256) / 256
    rows = np.hstack(
        [boxes, np.zeros((len(boxes), 1)), boxes[:, 2:], np.full((len(boxes), 1), 0.6)]
    )
    assert "decoding.keypoints" in outcome(detector, rows, shape=256)


@pytest.mark.parametrize(("total", "is_refused"), [(0.55, False), (0.45, True)])
def test_a_softmax_may_lose_up_to_half_of_its_sum(total, is_refused):
    scores = np.tile([total, 0], (8732, 1))
    assert ("do not add up" in outcome(load("ssd300"), np.zeros((8732, 4)), scores)) == is_refused


@pytest.mark.parametrize(("highest", "activation"), [(1.019, "none"), (1.021, "sigmoid")])
def test_a_probability_may_be_a_little_past_1(highest, activation):
    scores = share_of(2016, 0.001, highest, 0)
    assert Decoder(load("mediapipe-palm"), np.zeros((2016, 18)), scores).activation == activation


@pytest.mark.parametrize(
    ("classes", "logit", "mean", "are_masks"),
    [
        (9, -7, -0.9, True),
        (9, -7, -1.1, False),
        (9, -1.1, 0, True),
        (9, -0.9, 0, False),
        (8, 0, 0, True),
    ],
)
def test_mask_coefficients_are_near_0_and_above_many_classes(classes, logit, mean, are_masks):
    detector = load("yolov5")
    lattice = detector.lattice(64)
    parts = (4, 0), (1, -7), (classes, logit), (32, mean)
    rows = np.hstack([noise(lattice, *part) for part in parts])
    assert ("mask coefficients" in outcome(detector, rows, shape=64)) == are_masks


@pytest.mark.parametrize(
    ("background", "found", "is_a_class"),
    [
        (0.009, [0.9, 0], True),
        (0.011, [0.9, 0], False),
        (0.009, [0.9, 0.08], True),
        (0.009, [0.9, 0.1], False),
    ],
)
def test_a_first_column_that_fires_alone_beside_products_is_a_class(background, found, is_a_class):
    detector = load("yolox")
    scores = planted(detector.lattice(64), {9: found}, [0, background])
    words = outcome(detector, np.hstack([finished(detector, 64), scores]), shape=64)
    assert ("every score column as a class" in words) == is_a_class


@pytest.mark.parametrize(
    ("scores", "boxes", "is_clear"),
    [
        ((0, 0.9, 0.01), (0.14, 0.9, 0), False),
        ((0, 0.9, 0.01), (0.16, 0.9, 0), True),
        ((0, 0.9, 0.01), (0.5, 0.29, 0), False),
        ((0, 0.9, 0.01), (0.5, 0.31, 0), True),
        ((0.1, 0.9, 0.01), (0.38, 0.9, 0), False),
        ((0.1, 0.9, 0.01), (0.44, 0.9, 0), True),
        ((0, 0, 0), (0.38, 0.9, 0), False),
        ((0, 0, 0), (0.42, 0.9, 0), True),
    ],
)
def test_of_two_equally_wide_outputs_the_scores_must_be_far_quieter(scores, boxes, is_clear):
    outputs = [share_of(3069, *each, columns=4) for each in (scores, boxes)]
    words = outcome(load("retinanet"), *outputs, shape=128, layout="channels-last", boxes="raw")
    assert ("look alike" not in words) == is_clear


@pytest.mark.parametrize(("share", "is_doubted"), [(0.015, False), (0.025, True)])
def test_another_order_is_considered_only_if_many_anchors_fire(share, is_doubted):
    rows = np.hstack([np.full((896, 1), -3), np.ones((896, 15)), share_of(896, share, 2, -8)])
    words = outcome(load("mediapipe-face-short"), rows, layout="channels-last")
    assert ("State their order" in words) == is_doubted


@pytest.mark.parametrize(("count", "form"), [(15, "raw"), (16, "xyxy")])
def test_a_few_rows_on_their_anchors_prove_nothing(count, form):
    detector = load("ultraface")
    boxes = detector.anchors().boxes / [320, 240, 320, 240]
    rows = planted(detector.lattice(), {k: boxes[k] for k in range(0, 211 * count, 211)}, [0] * 4)
    assert decode_all(detector, rows, shape=(240, 320)).box_form == form


@pytest.mark.parametrize(("miss", "form"), [(0.12, "cxcywh"), (0.145, "raw")])
def test_decoded_centers_are_within_a_third_of_what_chance_gives(miss, form):
    # Half of a unit square is within 0.4 of its middle.
    detector = load("yolox", {"grid.strides": [8]})
    centers = detector.anchors(256).boxes.reshape(-1, 2, 2).mean(1) / 256
    rows = np.hstack([centers - [miss, 0], np.full(centers.shape, 0.9)])
    assert decode_all(detector, rows, shape=256, layout="channels-last").box_form == form


@pytest.mark.parametrize(("corner", "pixels"), [(1.9, 121.6), (2.1, 2.1)])
def test_fractions_may_reach_twice_the_input(corner, pixels):
    found = decode_all(
        load("yolox"), np.tile([0, 0, corner, corner], (84, 1)), shape=64, boxes="xyxy"
    )
    assert found.boxes[0, 2] == pytest.approx(pixels)


@pytest.mark.parametrize(("size", "form"), [(0.19, "cxcywh"), (0.21, "sigmoid")])
def test_a_sigmoid_gives_larger_sizes_than_boxes_in_fractions_have(size, form):
    rows = np.tile([0.5, 0.5, size, size, 0.01, 0.1], (252, 1))
    assert decode_all(load("yolov5"), rows, shape=64).box_form == form


@pytest.mark.parametrize(("distance", "is_refused"), [(-0.4, False), (-0.6, True)])
def test_a_distance_may_be_slightly_negative(distance, is_refused):
    outputs = np.tile([distance, 2, 3, 3], (84, 1)), np.zeros((84, 1))
    assert ("some are negative" in outcome(load("yolov8"), *outputs, shape=64)) == is_refused


@pytest.mark.parametrize(("value", "is_refused"), [(0.9e9, False), (1.1e9, True)])
def test_values_over_a_billion_are_refused(value, is_refused):
    outputs = share_of(84, 0.01, value, 0, 4), np.zeros((84, 1))
    assert ("huge numbers" in outcome(load("yolox"), *outputs, shape=64)) == is_refused


def test_a_class_past_1_lifts_an_objectness_that_is_under_the_minimum():
    rows = planted(load("yolox").lattice(64), {9: [0] * 4 + [0.495, 1.019]}, [0] * 6)
    assert len(decode(load("yolox"), rows, shape=64, min_score=0.5)) == 1


def test_a_score_of_exactly_the_minimum_is_kept():
    for logit in np.linspace(-4, 4, 41):
        logits = share_of(84, 0.01, logit, -9)
        options = {"shape": 64, "boxes": "raw", "min_score": float(sigmoid(logit))}
        assert len(decode(load("yolov8"), np.ones((84, 4)), logits, **options)) == 1


@pytest.mark.parametrize(("inner", "count"), [(21_001, 2), (21_002, 1)])
def test_quantized_boxes_tie_with_the_threshold_only_within_rounding(inner, count):
    rows = {0: [0, 0, 900, 30_000, 900], 1: [0, 0, 900, inner, 800]}
    table = planted(load("yolov8").lattice(64), rows, [0] * 5).astype(np.int16)
    options = {"boxes": "xyxy", "layout": "channels-last", "columns": "box,classes"}
    assert len(decode(load("yolov8"), table, shape=64, quant=(0.001, 0), **options)) == count


@pytest.mark.parametrize(
    ("limit", "score", "words", "is_noted"),
    [
        ("max_candidates", 0.04, "left out", False),
        ("max_candidates", 0.06, "left out", True),
        ("max_detections", 0.24, "left out", False),
        ("max_detections", 0.26, "left out", True),
        (None, 0.0011, "score under", False),
        (None, 0.0009, "score under", True),
    ],
)
def test_the_scores_that_are_worth_a_note(limit, score, words, is_noted):
    detector = load("yolov8", {"scores.min": 0} | ({f"nms.{limit}": 1} if limit else {}))
    scores = planted(detector.lattice(64), {0: [0.9], 50: [score]}, [0])
    assert (
        said(decode(detector, np.ones((84, 4)), scores, shape=64, boxes="raw"), words) == is_noted
    )


@pytest.mark.parametrize(("width", "is_refused"), [(1014, False), (1018, True)])
def test_an_image_needs_no_known_resize_if_every_one_agrees_within_a_pixel(width, is_refused):
    outputs = np.zeros((168, 4)), np.tile([1.0, 0], (168, 1))
    words = outcome(load("retinaface"), *outputs, shape=64, image_shape=(1000, width))
    assert ("does not resize" in words) == is_refused


@pytest.mark.parametrize(("spacing", "is_refused"), [(1.8, False), (2, True)])
def test_channels_must_differ_clearly_to_show_a_reshaped_tensor(spacing, is_refused):
    rows = np.random.default_rng(0).normal(size=(8732, 4)) + spacing * np.arange(4)
    assert ("reshaped" in outcome(load("ssd300"), rows.T.reshape(-1, 4))) == is_refused


@pytest.mark.parametrize(("height", "is_found"), [(2, False), (2.5, True)])
def test_a_wave_must_stand_out_of_the_noise_to_show_reversed_levels(height, is_found):
    anchors = load("yolox").anchors((224, 288))
    rows = np.random.default_rng(0).normal(size=(len(anchors), 4))
    rows += height * np.sin(anchors.boxes[:, :1] / 20)
    rows = np.vstack([rows[level.start : level.stop] for level in anchors.lattice.levels[::-1]])
    assert said(decode_all(load("yolox"), rows, shape=(224, 288)), "reverse order") == is_found


@pytest.mark.parametrize(("width", "words"), [(299, "fits level 5"), (301, "does not fit")])
def test_a_very_wide_tensor_is_not_taken_for_a_small_level(width, words):
    assert words in outcome(load("yolox"), np.ones((400, width)))


def test_a_huge_size_stops_growing_where_a_float_would_overflow():
    rows = planted(load("yolox").lattice(64), {0: [0, 0, 79, 900]}, [0] * 4)
    right, bottom = decode_all(load("yolox"), rows, shape=64, boxes="raw").boxes[0, 2:]
    assert right == pytest.approx(4 * np.exp(79))
    assert right < bottom < np.finfo(np.float32).max
