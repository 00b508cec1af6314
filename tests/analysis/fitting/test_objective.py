from dataclasses import replace

import numpy as np
import pytest

from anchorcli.analysis.fitting import objective, sample
from anchorcli.analysis.fitting.form import log_sides
from anchorcli.analysis.fitting.objective import Goal, goal_of
from anchorcli.base.boxes import aligned_iou
from anchorcli.loading import load
from anchorcli.matching import Inputs, match_inputs
from tests.analysis.fitting.boxes import about

SIDES = [(12, 30), (90, 40), (200, 260), (500, 80)]


def built(detector, inputs, goal=None):
    random = np.random.default_rng(0)
    return objective.Objective(detector, detector, goal or goal_of(detector), inputs, random)


def test_likeness_is_the_iou_of_boxes_that_far_apart():
    box, anchor, distance = np.random.default_rng(0).uniform(1, 50, (3, 2, 500))
    corners = (
        np.vstack([-box / 2, box / 2]),
        np.vstack([distance - anchor / 2, distance + anchor / 2]),
    )
    expected = aligned_iou(corners[0].T, corners[1].T)
    assert Goal("best_iou").likeness(box, anchor, distance) == pytest.approx(expected)


def test_fitness_is_the_worse_side_ratio():
    box, anchor = np.array([[10.0], [40]]), np.array([[20.0], [32]])
    assert Goal("fitness").likeness(box, anchor) == 0.5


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
    detector, dataset = load(preset), about(SIDES, 4096, shape=(480, 700))
    shapes = dataset.shapes.copy()
    shapes[::2] = 700, 720
    dataset = replace(dataset, shapes=shapes)
    inputs = Inputs.of_dataset(detector, dataset)
    score = built(detector, inputs, Goal("best_iou")).score_of(detector)
    assert score == pytest.approx(match_inputs(detector, inputs).best_iou.mean(), abs=tolerance)


@pytest.mark.parametrize("preset", ["retinanet", "ssd", "yolov5", "yolov3"])
def test_the_gradient_is_the_slope_of_the_score(preset):
    detector = load(preset)
    climbed = built(detector, Inputs.of_dataset(detector, about(SIDES, 4096)))
    sides = log_sides(detector.base_anchors)[None] - 0.05
    gradient = climbed.gradient(sides, 4096, np.random.default_rng(0))
    step = 0.01 * gradient / np.abs(gradient).max()
    rise = climbed.score(sides + step) - climbed.score(sides - step)
    assert rise[0] == pytest.approx(2 * (gradient * step).sum(), rel=0.2)
