from dataclasses import replace

import numpy as np
import pytest

from anchorcli.analysis.fitting.boxes import Boxes
from anchorcli.analysis.fitting.goal import goal_of
from anchorcli.analysis.fitting.verdict import Matched, paired_gain
from anchorcli.loading import load
from tests.analysis.fitting.boxes import scattered


def gain(rise, image):
    random = np.random.default_rng(0)
    return paired_gain(np.array(rise, float), np.ones(len(rise)), np.array(image), random)


def figures(preset, dataset):
    detector = load(preset, {"input.height": 640, "input.width": 640, "training": {}})
    return Matched.of(detector, goal_of(detector), Boxes.of(detector, dataset, None, 0)).figures()


def test_fitness_counts_a_box_past_the_ratio_as_zero():
    # An anchor itself; half of (10, 13); and one that is over four times off every anchor.
    result = figures("yolov5", scattered([(62, 45), (5, 6.5), (600, 4)], 1))
    assert result.fitness == pytest.approx((1 + 0.5 + 0) / 3)
    assert (result.covered, result.miss_rate) == (2, pytest.approx(1 / 3))


def test_a_crowded_out_box_does_not_count_in_the_miss_rate():
    twice_an_anchor = [load("efficientdet-d0").anchors(640).boxes[30_000]] * 2
    boxes = np.array([*twice_an_anchor, [300, 300, 302, 302]])
    result = figures("efficientdet-d0", replace(scattered([(9, 9)] * 3), boxes=boxes))
    assert (result.covered, result.miss_rate) == (1, pytest.approx(1 / 3))


def test_concentric_iou_ignores_the_grid():
    result = figures("yolov3", scattered([(62, 45), (5, 13)], 1))
    assert result.mean_concentric_iou == pytest.approx(0.75)


@pytest.mark.parametrize("images", [400, 5000])
def test_the_interval_is_the_normal_one_for_many_images(images):
    rise = np.random.default_rng(1).normal(0.1, 1, images)
    found = gain(rise, range(images))
    assert found.mean == pytest.approx(rise.mean())
    assert found.high - found.low == pytest.approx(2 * 1.96 / images**0.5, rel=0.12)


def test_a_gain_from_one_crowded_image_is_not_firm():
    found = gain([1] * 500 + [0] * 24, [0] * 500 + list(range(1, 25)))
    assert found.mean > 0.9
    assert found.recommendation == "keep"


@pytest.mark.parametrize(
    ("rise", "images", "expected"),
    [(0.5, 19, "too-little-data"), (0.5, 20, "change"), (0.04, 999, "keep"), (-0.5, 99, "keep")],
)
def test_recommendation(rise, images, expected):
    assert gain([rise] * images, range(images)).recommendation == expected
