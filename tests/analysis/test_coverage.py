import numpy as np
import pytest

from anchorcli.analysis.coverage import LevelUse, UnusedAnchor, coverage
from anchorcli.analysis.what_if import what_if
from anchorcli.base.errors import InputError
from anchorcli.datasets.dataset import Dataset
from anchorcli.detector.presets import preset_names
from anchorcli.loading import load
from anchorcli.matching import match

TWO_LEVELS = {"strides": [16, 32], "sizes": [16, 32], "scales": [1], "ratios": [1]}


def dataset(boxes, shapes, image=None, label=None, classes=("thing",)):
    zeros = np.zeros(len(boxes), int)
    return Dataset(
        "csv",
        [f"{k}.jpg" for k in range(len(shapes))],
        np.array(shapes),
        np.array(boxes, float).reshape(-1, 4),
        zeros if image is None else np.array(image),
        zeros if label is None else np.array(label),
        classes,
    )


def scattered(side, shape=(600, 800), images=30, each=4):
    rng = np.random.default_rng(0)
    corner = rng.uniform(0, np.subtract(shape[::-1], side), (images * each, 2))
    return dataset(
        np.hstack([corner, corner + side]), [shape] * images, np.arange(images * each) // each
    )


def test_counts_worked_by_hand():
    boxes = [[0, 0, 16, 16], [20, 20, 24, 24], [0, 0, 16, 16], [0, 0, 16, 12]]
    data = dataset(boxes, [(64, 64), (9, 9), (32, 96)], [0, 0, 2, 2], [0, 1, 0, 0], ["a", "b", "c"])
    result = coverage(load("retinanet", **TWO_LEVELS), data)
    assert (result.evaluated, result.covered, result.forced, result.unmatched) == (4, 2, 0, 2)
    assert result.mean_best_iou == (1 + 1 / 16 + 1 + 0.75) / 4
    assert {k: v for k, v in result.reasons.items() if v} == {"crowded-out": 1, "too-small": 1}
    assert {k: (v.evaluated, v.covered) for k, v in result.by_class.items()} == {
        "a": (3, 2),
        "b": (1, 0),
    }
    assert {k: v.evaluated for k, v in result.by_size.items()} == {
        "under 8": 1,
        "8-16": 1,
        "16-32": 2,
    }
    assert result.by_level == (LevelUse(4, 16, 2, 2), LevelUse(5, 32, 0, 0))
    assert result.unused == (UnusedAnchor(5, 0, 32, 32),)
    assert result.anchors_per_image == (20 + 15) / 2


@pytest.mark.parametrize(
    ("name", "shape", "tensor", "box"),
    [
        ("torchvision-retinanet", None, (800, 1216), [20, 40, 100, 120]),
        ("yolov5", None, (640, 640), [32 / 3, 106 + 21.35, 160 / 3, 106 + 64.05]),
        ("ssd300", None, (300, 300), [5, 15, 25, 45]),
        ("retinanet", (800, 600), (800, 600), [10, 40, 50, 120]),
    ],
)
def test_boxes_are_matched_after_the_resize(name, shape, tensor, box):
    result = coverage(load(name), dataset([[10, 20, 50, 60]], [(400, 600)]), shape)
    np.testing.assert_allclose(result.inputs.boxes, [box])
    assert result.positives == match(load(name).anchors(tensor), box).positives[0] > 0


def test_anchors_of_the_right_shape_miss_on_a_coarse_stride():
    detector = load("retinanet", strides=[32], sizes=[8], scales=[1], ratios=[1])
    result = coverage(detector, scattered(8))
    assert result.share < 0.1
    assert result.reasons["between-cells"] == result.evaluated - result.covered


def test_the_edge_is_the_pictures_and_not_the_paddings():
    keys = {"matching.ignore_outside": "center", "input.multiple_of": 64}
    result = coverage(load("retinanet", keys, **TWO_LEVELS), dataset([[32, 0, 48, 16]], [(40, 40)]))
    assert result.boxes.reason.tolist() == ["image-edge"]


@pytest.mark.parametrize(
    "name", ["retinanet", "torchvision-retinanet", "ssd300", "scrfd", "yolov5", "yolov3", "yolov8"]
)
def test_a_picture_too_small_for_any_cell_leaves_its_boxes_unmatched(name):
    keys = {"resize": {"kind": "none"}, "input": {"height": 320, "width": 320}}
    detector = load(name, keys, rounding="floor")
    alone = coverage(detector, dataset([[0, 0, 3, 3]], [(3, 3)]))
    assert (alone.unmatched, alone.boxes.best_anchor[0]) == (1, -1)
    mixed = coverage(
        detector, dataset([[0, 0, 3, 3], [0, 0, 99, 99]], [(3, 3), (320, 320)], [0, 1])
    )
    assert mixed.boxes.status.tolist() == ["unmatched", "covered"]


def test_the_crop_magnifies_small_objects_and_keeps_their_size_group():
    result = coverage(load("ssd300"), scattered(40, images=200), augment="ssd", seed=1)
    assert result.plain.evaluated == 800 > result.evaluated
    assert result.plain.covered == 0 < result.covered
    assert list(result.by_size) == ["32-64"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (dataset([], [(10, 10)]), "no boxes"),
        (dataset([[0, 0, 1, 1]], [(0, 0)]), "is not known"),
        (dataset([[0, 0, 1, 1]], [(10, 70_000)]), "limit is 65,536"),
    ],
)
def test_datasets_that_cannot_be_matched(data, message):
    with pytest.raises(InputError, match=message):
        coverage(load("retinanet"), data)


def test_a_crop_that_keeps_no_box_is_an_error():
    with pytest.raises(InputError, match="no crop holds"):
        coverage(load("ssd300"), dataset([[90, 90, 200, 200]], [(100, 100)]), augment="ssd")


def test_a_finer_level_extends_every_list_that_has_an_entry_a_level():
    lists = {"grid.offset": [{"x": 0, "y": 0.5}, 0.5, 0.5], "decoding.scale_xy": [1.2, 1.1, 1.05]}
    remedies = {r.name: r for r in what_if(coverage(load("yolov3", lists), scattered(12)))}
    assert "decoding.scale_xy=[1.2,1.1,1.05,1.05]" in remedies["finer level"].options


@pytest.mark.parametrize("name", preset_names())
def test_every_preset_gets_each_remedy_that_applies(name):
    before = coverage(load(name), scattered(12, images=2))
    remedies = {remedy.name: remedy for remedy in what_if(before)}
    sized = {"smaller sizes", "more ratios"} if before.boxes.known else set()
    assert set(remedies) == {"finer level", "larger input", "tiles", *sized}
    assert all(r.cost > 1 for key, r in remedies.items() if key != "smaller sizes")


def test_remedies_are_ranked_and_priced():
    before = coverage(load("torchvision-retinanet"), scattered(20, (1600, 1600)))
    remedies = what_if(before)
    assert [r.covered for r in remedies] == sorted((r.covered for r in remedies), reverse=True)
    found = {remedy.name: remedy for remedy in remedies}
    assert before.covered == found["more ratios"].covered == 0
    assert found["more ratios"].cost == pytest.approx(5 / 3)
    assert (found["smaller sizes"].cost, found["tiles"].cost) == (1, 4)
    assert found["smaller sizes"].covered > 0
    assert found["finer level"].anchors == before.anchors_per_image + 200 * 200 * 9
    # A tile is 889 px, so it enlarges the 10 px boxes 1.8 times, inside a 46x22 anchor.
    assert found["tiles"].mean_best_iou == pytest.approx(18**2 / 1012, abs=1e-3)


def test_long_boxes_call_for_more_ratios_and_huge_ones_for_larger_sizes():
    detector = load("retinanet", strides=[8], sizes=[32])
    assert what_if(coverage(detector, scattered(np.array([90, 15]))))[0].name == "more ratios"
    assert what_if(coverage(detector, scattered(90)))[0].name == "larger sizes"
