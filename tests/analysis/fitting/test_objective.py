from dataclasses import replace

import numpy as np
import pytest
from msgspec.structs import replace as replace_keys

from anchorcli.analysis.fitting import objective, sample, search
from anchorcli.analysis.fitting.boxes import Boxes
from anchorcli.analysis.fitting.form import anchor_levels, log_sides
from anchorcli.analysis.fitting.goal import Goal, goal_of
from anchorcli.base.boxes import aligned_iou
from anchorcli.loading import load
from anchorcli.matching import match_inputs
from tests.analysis.fitting.boxes import about

SIDES = [(12, 30), (90, 40), (200, 260), (500, 80)]


def sampled(detector, dataset):
    boxes = Boxes.of(replace_keys(detector, training=None), dataset, None, 0)
    random = np.random.default_rng(0)
    return boxes.inputs, sample.Sample(detector, detector, goal_of(detector), boxes, random)


def test_the_measure_is_the_iou_of_boxes_that_far_apart():
    box, anchor, distance = np.random.default_rng(0).uniform(1, 50, (3, 2, 500))
    corners = (
        np.vstack([-box / 2, box / 2]),
        np.vstack([distance - anchor / 2, distance + anchor / 2]),
    )
    expected = aligned_iou(corners[0].T, corners[1].T)
    assert Goal("best_iou").compare(box, anchor, distance) == pytest.approx(expected)


def test_fitness_is_the_worse_side_ratio():
    box, anchor = np.array([[10.0], [40]]), np.array([[20.0], [32]])
    assert Goal("fitness").compare(box, anchor) == 0.5


@pytest.mark.parametrize(
    ("preset", "tolerance"),
    [
        ("keras-retinanet", 1e-5),
        ("torchvision-retinanet", 1e-5),
        ("torchvision-ssdlite320", 1e-5),
        ("tf-ssd-mobilenet", 1e-5),
        ("efficientdet-d0", 1e-5),
        ("py-faster-rcnn", 0.02),
    ],
)
def test_the_search_sees_the_matchers_best_iou(monkeypatch, preset, tolerance):
    monkeypatch.setattr(sample, "_BLUR", 0)
    monkeypatch.setattr(sample, "_SIZE", 2048)
    detector, dataset = load(preset), about(SIDES, 2048, shape=(480, 700))
    shapes = dataset.shapes.copy()
    shapes[::2] = 700, 720
    inputs, drawn = sampled(detector, replace(dataset, shapes=shapes))
    sides = np.exp(log_sides(detector.base_anchors))[:, None, :, None]
    best = drawn.measure(drawn.view.across(anchor_levels(detector), slice(None)), sides).max(1)
    assert best.mean() == pytest.approx(
        match_inputs(detector, inputs).best_iou.mean(), abs=tolerance
    )


@pytest.mark.parametrize("preset", ["torchvision-retinanet", "mmdet-rpn", "yolov5"])
def test_the_expected_support_is_near_the_matchers_positives(preset):
    detector = load(preset)
    inputs, drawn = sampled(detector, about([(45, 45), (100, 70)], 1000, per_image=1))
    found = match_inputs(detector, inputs)
    assert drawn.support.mean() == pytest.approx((found.positives * found.covered).mean(), rel=0.4)


@pytest.mark.parametrize("preset", ["retinanet", "ssd", "yolov5", "yolov3"])
def test_the_gradient_is_the_slope_of_the_score(preset):
    detector = load(preset)
    drawn = sampled(detector, about(SIDES, 4096))[1]
    climbed = objective.Objective(detector, detector, drawn)
    sides = log_sides(detector.base_anchors)[None] - 0.15
    gradient = climbed.gradient(sides, drawn.size, np.random.default_rng(0))
    step = 0.01 * gradient / np.abs(gradient).max()
    rise = climbed.score(sides + step) - climbed.score(sides - step)
    assert rise[0] == pytest.approx(2 * (gradient * step).sum(), rel=0.2)


@pytest.mark.parametrize(
    ("level", "sides", "excess"),
    [(0, (2, 100), 1), (0, (1, 100), 2), (0, (60, 60), 1), (0, (90, 90), 1.5), (1, (8, 8), 2)],
)
def test_an_anchor_is_held_to_2_px_and_to_between_1_and_7_5_strides(level, sides, excess):
    detector = load("detectron2-retinanet", strides=[8, 16, 32], sizes="32;64;128", ratios=[1])
    bounds = objective.Objective(detector, detector, sampled(detector, about(SIDES, 40))[1]).bounds
    candidate = log_sides(detector.base_anchors)
    candidate[:, level], bounds._reach = np.log(sides), None
    assert bounds.penalty(candidate[None])[0] == pytest.approx(2 * np.log(excess) ** 2, abs=1e-6)


def test_a_box_without_positives_wants_nine_and_can_do_with_seven(monkeypatch):
    detector = load("retinanet")
    drawn = sampled(detector, about([(4, 4)], 40))[1]
    climbed = objective.Objective(detector, detector, drawn)

    def score(support):
        monkeypatch.setattr(drawn, "supports", lambda *_: np.full((1, 1, drawn.size), support))
        return climbed.score_of(detector)

    assert score(6.9) < score(7.01) == score(50)


@pytest.mark.parametrize(("positives", "climbs"), [(100, 1), (101, 5)])
def test_anchors_are_spread_while_a_box_gets_over_100_positives(monkeypatch, positives, climbs):
    detector, tried = load("retinanet"), []
    climbed = objective.Objective(detector, detector, sampled(detector, about(SIDES, 40))[1])
    monkeypatch.setattr(climbed, "positives", lambda each: 1 if each is detector else positives)
    monkeypatch.setattr(search, "_climb", lambda form, *_: tried.append(form) or form.current)
    search.search(climbed, np.random.default_rng(0))
    assert len(tried) == climbs
