"""`fit` must not serve some boxes at the expense of others. `coverage` is the judge."""

from dataclasses import replace

import numpy as np
import pytest

from anchorcli import check, coverage, fit, load, read_dataset
from anchorcli.analysis.fitting import harm
from anchorcli.analysis.fitting.boxes import Boxes
from anchorcli.analysis.fitting.goal import goal_of
from anchorcli.analysis.fitting.verdict import Matched
from tests.analysis.fitting.boxes import about, shorten_search

RETINANET = load("torchvision-retinanet", {"resize.short": 640})


@pytest.fixture(autouse=True)
def _shorter_search(monkeypatch):
    shorten_search(monkeypatch, 3)


def assert_spared(current, fitted, dataset, least=30):
    before, after = coverage(current, dataset), coverage(fitted, dataset)
    for table in ("by_size", "by_class"):
        for name, was in getattr(before, table).items():
            now = getattr(after, table)[name]
            if was.evaluated >= least and was.share >= 0.6:
                assert now.share > was.share - 0.1, name
                assert now.positives > was.positives / 2, name


def harms(sides, **options):
    boxes = Boxes.of(RETINANET, about(sides, 200, spread=0.05), None, 0)
    fitted = load("torchvision-retinanet", {"resize.short": 640, **options})
    before, after = (Matched.of(each, goal_of(each), boxes) for each in (RETINANET, fitted))
    return {
        (found.group, found.loses): found for found, _ in harm._find_harms(before, after, boxes)
    }


def test_each_kind_of_loss_is_told_apart():
    sizes = np.array(RETINANET.recipe.sizes)
    assert not harms([(45, 45)])
    assert ("32-64", "coverage") in harms([(45, 45)], **{"anchors.sizes": (sizes * 3).tolist()})
    assert ("32-64", "positives") in harms([(45, 45)], **{"anchors.ratios": [1]})
    # Twice the ratios at half the sizes: enough positives, but all at stride 16.
    crowded = {
        "anchors.sizes": (sizes / 2).tolist(),
        "anchors.ratios": [0.6, 0.7, 0.8, 1, 1.2, 1.5],
    }
    found = harms([(45, 45)], **crowded)["32-64", "level"]
    assert str(found).startswith("Boxes of 32-64 px go from ")
    assert found.after.mean_stride > 1.8 * found.before.mean_stride


def test_a_few_well_served_boxes_are_not_sacrificed_to_many():
    dataset = about([(12, 12), (17, 17), (11, 22), (22, 11)] * 6 + [(45, 45)], 1000, spread=0.1)
    result = fit(RETINANET, dataset)
    assert (result.recommendation, result.worse) == ("change", False)
    assert_spared(RETINANET, result.detector, dataset)
    was, now = (coverage(d, dataset).by_size["32-64"] for d in (RETINANET, result.detector))
    assert [each.positives for each in result.by_size["32-64"]] == [was.positives, now.positives]


def test_a_rare_class_counts_as_much_as_a_common_one():
    dataset = about([(45, 45)] * 24 + [(17, 17)], 2000, spread=0.05)
    dataset = replace(dataset, label=(np.arange(2000) % 25 == 24) * 1, classes=["cell", "platelet"])
    result = fit(RETINANET, dataset)
    assert result.before.share > 0.9
    assert result.recommendation == "change"
    assert result.by_class["platelet"].after.share > 0.8


def test_a_closer_fit_to_boxes_that_are_covered_is_no_reason_to_change():
    result = fit(RETINANET, about([(140, 100)], 200, spread=0.05, per_image=1))
    assert result.after.mean_best_iou > result.before.mean_best_iou + 0.03
    assert result.recommendation == "keep"
    assert "already cover 100" in result.advice[1]


def test_a_modest_gain_is_not_worth_moving_anchors_but_is_worth_adding_some():
    dataset = about([(17, 17), *[(45, 45), (60, 60), (90, 90), (130, 130)] * 2], 1800, spread=0.1)
    result = fit(RETINANET, dataset)
    assert result.coverage_gain.low > 0.05
    assert result.recommendation == "keep"
    assert result.addition[:2] == ((12,) * 5, pytest.approx(4 / 3))
    assert any("add=True" in sentence for sentence in result.advice)
    taken = fit(RETINANET, dataset, add=True)
    assert (taken.after, taken.recommendation) == (result.addition.after, "change")


@pytest.mark.parametrize("preset", ["keras-retinanet", "detectron2-rpn", "ssd300", "yolov5"])
def test_an_addition_keeps_every_current_anchor(preset):
    current = load(preset)
    fitted = fit(current, about([(14, 14), (90, 20)], 100), add=True).detector
    for was, now in zip(current.lattice().levels, fitted.lattice().levels, strict=True):
        assert set(was.wh) < set(now.wh)


def test_a_fitted_detector_leaves_no_gap_that_check_warns_of():
    fitted = fit(RETINANET, about([(9, 9), (7, 14), (14, 7)], 300)).detector
    assert min(fitted.recipe.sizes[0]) < 12
    assert not check(fitted).findings


def test_aerial_images_keep_their_small_objects(shared, monkeypatch):
    monkeypatch.undo()  # The gain is small here, and a short search can miss it.
    dataset, detector = (
        read_dataset(shared / "data/aerial/nwpu.json"),
        load("torchvision-fasterrcnn"),
    )
    result = fit(detector, dataset)
    assert result.after.covered > result.before.covered
    assert_spared(detector, result.detector, dataset)
