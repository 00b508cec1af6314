from math import log

import numpy as np
import pytest

from anchorcli.base.errors import InputError
from anchorcli.loading import load
from anchorcli.models.decoding.decoder import decode
from tests.models.decoding.exports import export, noise, planted, said, sigmoid, softmax


def candidates(preset, row, background, **options):
    detector = load(preset)
    scores = planted(detector.lattice(), {7: row}, background)
    return decode(
        detector,
        np.zeros((len(scores), 4)),
        scores,
        shape=detector.input.shape,
        nms=False,
        **options,
    )


@pytest.mark.parametrize(
    ("preset", "row", "background", "classes", "scores"),
    [
        ("retinanet", [0, log(3)], [-9, -9], [1, 0], [0.75, 0.5]),
        ("ssd300", [log(5), log(2), log(3)], [9, 0, 0], [2, 1], [0.3, 0.2]),
        ("mmdet-ssd300", [log(2), log(3), log(5)], [0, 0, 9], [1, 0], [0.3, 0.2]),
        ("ssd300", [1000, 1000, -np.inf], [9, 0, 0], [1], [0.5]),
        ("tf-ssd-mobilenet", [5, log(3), -99], [5, -99, -99], [1], [0.75]),
        ("yolov4-tiny", [log(3), 0, log(3)], [-9, 0, 0], [1, 0], [0.5625, 0.375]),
        ("yolov5", [log(3), 0, log(3)], [-9, 0, 0], [1], [0.5625]),
        ("yolov5", [log(3)], [-9], [0], [0.75]),
        ("yolov7", [log(3), 0], [-9, 0], [0], [0.75]),
        ("yolov7", [0.75, 0.5], [0, 0.5], [0], [0.75]),
        ("yolov7", [log(3), 0, -9], [-9, 0, 0], [0], [0.375]),
        ("yunet", [0.64, 1], [0, 0.4], [0], [0.8]),
        ("scrfd", [0.5], [0], [0], [0.5]),
    ],
)
def test_hand_worked_scores(preset, row, background, classes, scores):
    found = candidates(preset, row, background)
    assert (found.classes.tolist(), set(found.anchors)) == (classes, {7})
    assert found.scores == pytest.approx(scores)


@pytest.mark.parametrize("preset", ["retinanet", "ssd300"])
def test_probabilities_are_not_activated_again(preset):
    found = candidates(preset, [0.04, 0.96], [0.0, 0.0] if preset == "retinanet" else [1, 0])
    assert found.scores.tolist() == [0.96]
    assert said(found, "already activated")


def test_one_logit_outside_the_sample_shows_that_they_are_logits():
    found = candidates("mediapipe-palm", [log(9)], [0], min_score=0.6)
    assert found.scores == pytest.approx([0.9])


def test_an_activation_that_is_insisted_on_is_applied_with_a_warning():
    found = candidates("mediapipe-palm", [1], [0], activation="sigmoid", min_score=0.7)
    assert found.scores == pytest.approx([0.7310586])
    assert said(found, "applied twice")


def test_an_objectness_activated_alone():
    found = candidates("yolov5", [0.8, log(3)], [0, -5])
    assert found.scores == pytest.approx([0.6])
    assert said(found, "objectness is already activated")


@pytest.mark.parametrize(("preset", "activate"), [("yolov5", sigmoid), ("ssd300", softmax)])
def test_scores_activated_twice_are_refused(preset, activate):
    detector = load(preset)
    logits = noise(detector.lattice(), 5) * 20
    with pytest.raises(InputError, match=f"{activate.__name__} has been applied twice"):
        decode(detector, np.zeros((len(logits), 4)), activate(activate(logits)))


def test_small_values_that_are_no_softmax_need_an_activation():
    with pytest.raises(InputError, match="do not add up to 1"):
        candidates("ssd300", [0, 0.9], [0, 0])


@pytest.mark.parametrize(
    ("row", "background", "options", "words"),
    [
        ([2, 3], [2, 3], {}, "nearly every anchor"),
        ([9, 0], [9, 0], {}, "no score reaches the minimum of 0.01"),
        ([0, 9], [9, 0], {"activation": "none"}, "not from 0 to 1"),
    ],
)
def test_suspect_scores_get_a_remark(row, background, options, words):
    assert said(candidates("ssd300", row, background, **options), words)


@pytest.mark.parametrize("preset", ["retinanet", "ssd300", "yolov5"])
@pytest.mark.parametrize("row", [[np.nan, np.nan], [0, np.inf], [0, 1e30]])
def test_scores_that_are_no_numbers_are_refused(preset, row):
    with pytest.raises(InputError, match=r"NaN.* at 1 anchor"):
        candidates(preset, row, [2, -9])


def test_a_background_in_the_wrong_column_is_refused_unless_insisted_on():
    with pytest.raises(InputError, match=r"scores\.background"):
        candidates("ssd300", [9, 0], [0, 9])
    assert len(candidates("ssd300", [9, 0], [0, 9], activation="softmax")) == 8731


def test_logits_are_refused_by_a_detector_without_an_activation():
    detector = load("mediapipe-palm", {"scores.activation": "none"})
    with pytest.raises(InputError, match="applies no activation"):
        decode(detector, np.zeros((2016, 4)), np.full((2016, 1), -5.0))


def test_too_many_candidates_are_refused():
    with pytest.raises(InputError, match=r"over 1,000,000 scores.*\s+Raise `min_score`"):
        candidates("ssd300", [2] * 116, [2] * 116, activation="softmax", min_score=0)


@pytest.mark.parametrize("classes", [1, 3, 80])
@pytest.mark.parametrize(("preset", "box"), [("yolov5", 4), ("yolov8", 64)])
def test_a_raw_segmentation_head_gives_the_boxes_of_one_without_masks(preset, box, classes):
    detector, rng = load(preset), np.random.default_rng(0)
    lattice, scores = detector.lattice(128), classes + (preset == "yolov5")
    rows = np.hstack([noise(lattice, box), noise(lattice, scores, -7)])
    rows[70, box : box + 2] = 3
    masks = rng.normal(0, 0.6, (lattice.total, 32)) + rng.normal(0, 0.5, 32)
    plain, found = (
        decode(detector, export(table, lattice, "AC,H,W"), shape=128)
        for table in (rows, np.hstack([rows, masks]))
    )
    assert said(found, "mask coefficients")
    assert found.anchors.tolist()[0] == 70
    assert found.classes.tolist() == plain.classes.tolist()
    assert found.boxes.tolist() == plain.boxes.tolist()


@pytest.mark.parametrize(("classes", "mean"), [(80, 0), (36, -4)])
def test_classes_that_all_look_alike_are_not_masks(classes, mean):
    lattice = load("yolov5").lattice(128)
    rows = np.hstack([noise(lattice, 4), noise(lattice, 1, -7), noise(lattice, classes, mean)])
    rows[70, [4, -1]] = 5
    assert decode(load("yolov5"), rows, shape=128).classes[0] == classes - 1


def test_zeros_and_an_untrained_models_classes_are_not_masks():
    lattice = load("yolov5").lattice(128)
    rows = planted(lattice, {70: [0] * 4 + [5] + [0] * 35 + [5]}, [0] * 4 + [-7] + [0] * 36)
    assert decode(load("yolov5"), rows, shape=128).classes[0] == 35
    assert not said(decode(load("yolov5"), noise(lattice, 41), shape=128), "mask")
