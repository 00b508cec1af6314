"""Caps on detections, YOLOv5's autoanchor, and the boxes that the loaders drop."""

import numpy as np
import pytest

from anchorcli import Dataset, coverage, load, read_dataset
from anchorcli.analysis.limits import autoanchor, needed_caps, over_max_detections


def sized(*sides, shape=(640, 640)):
    """One image for each list of widths and heights."""
    return Dataset.from_arrays([[[9, 9, 9 + w, 9 + h] for w, h in each] for each in sides], shape)


@pytest.mark.parametrize(
    ("caps", "over", "needed"),
    [
        ({}, 0, {}),
        ({"max_detections": 10}, 0, {}),
        ({"max_detections": 4}, 6 + 1, {"max_detections": 10}),
        ({"max_per_class": 4}, 3 + 1, {"max_per_class": 7}),
        (
            {"max_per_class": 4, "max_detections": 6},
            4 + 1,
            {"max_per_class": 7, "max_detections": 10},
        ),
        ({"max_candidates": 6}, 4, {"max_candidates": 10}),
        ({"max_candidates": 6, "candidates_per": "class"}, 1, {"max_candidates": 7}),
        ({"max_candidates": 3, "candidates_per": "level"}, 1, {"max_candidates": 10}),
    ],
)
def test_boxes_past_the_caps_are_counted_image_by_image(caps, over, needed):
    labels = [["car"] * 7 + ["bus"] * 3, [], ["car"] * 5]
    data = Dataset.from_arrays([[[0, 0, 9, 9]] * len(each) for each in labels], (64, 64), labels)
    detector = load("yolo11", {"nms": {"iou": 0.5, **caps}})
    assert over_max_detections(detector, data) == over
    assert needed_caps(detector, data) == {f"nms.{key}": value for key, value in needed.items()}


def test_coverage_names_the_cap_and_tiles_have_one_each():
    boxes = [[x, y, x + 40, y + 40] for x in range(0, 1000, 50) for y in range(0, 500, 50)]
    data, detector = Dataset.from_arrays([boxes], (500, 1000)), load("mmdet-retinanet")
    whole = coverage(detector, data)
    assert whole.over_max_detections == 100
    assert "no room for 100 boxes (50.0%). Raise it to at least 200." in whole.advice[0]
    assert coverage(detector, data, tile=500, overlap=0).over_max_detections == 0


def test_the_best_possible_recall_is_the_mean_over_the_random_scales():
    # The smallest anchor is 10x13. A box of 3x3.25 needs a scale above 1, so it passes half the
    # time, and one of 3x3.095 needs 1.05. The images are halved.
    data = sized([(6, 6.5), (6, 6.19), (80, 80), (2, 2)], shape=(720, 1280))
    assert autoanchor(load("yolov5"), data).best_possible_recall == (0.5 + 0.25 + 1 + 0) / 4
    assert autoanchor(load("yolov5"), data, 1280).best_possible_recall == 3 / 4


@pytest.mark.parametrize(("misfits", "replaces"), [(19, False), (21, True)])
def test_training_replaces_anchors_that_miss_two_percent(misfits, replaces):
    result = coverage(load("yolov5"), sized([(40, 40)] * (1000 - misfits) + [(300, 6)] * misfits))
    assert result.autoanchor.replaces is replaces
    assert any("will replace these anchors" in sentence for sentence in result.advice) is replaces


def test_autoanchor_applies_only_where_training_runs_it(tmp_path):
    data, opt = sized([(300, 6)]), tmp_path / "opt.yaml"
    assert autoanchor(load("yolov7"), data).replaces
    opt.write_text("noautoanchor: true")
    trained = load("yolov5", {"training.autoanchor": False})
    for detector in (load("yolov5", hyp=opt), trained, load("yolo11"), load("yolov3")):
        assert autoanchor(detector, data) is None


@pytest.mark.parametrize(("name", "limit"), [("yolov7", 20), ("yolov5", 100), ("yolo26", 100)])
def test_each_loader_drops_boxes_from_its_own_aspect_ratio(name, limit):
    sides = [(5 * limit - 1, 5), (5 * limit, 5), (5, 5 * limit)]
    result = coverage(load(name), sized(sides))
    assert (result.boxes.reason == "over-max-aspect").tolist() == [False, True, True]
    assert f"2 boxes with an aspect ratio of {limit} or more" in result.advice[0]


def test_a_box_that_the_zoom_can_enlarge_is_not_called_unseen():
    # The window shows the box at each of these zooms, and two of the three take it past 2 px.
    keys = {"training.zoom": [0.5, 1.0001, 1.0002], "training.crop": {"kind": "window"}}
    result = coverage(load("yolo11", keys), sized([(2, 40)]))
    assert result.dropped["under-min-side"] == 1
    assert "gets through 67% of the time" in result.advice[0]


def test_the_cap_of_yolox_is_met_by_a_mosaic_and_not_by_its_images():
    result = coverage(load("yolox"), sized(*[[(30, 30)] * 100] * 4))
    assert result.dropped["over-max-boxes"] == 0 < result.augmented.skipped["over-max-boxes"]
    assert "A mosaic of four images keeps only its first 120 boxes" in result.advice[0]


@pytest.mark.parametrize(("name", "kept"), [("yolov5", 2), ("yolo11", 4), ("yolox", 6)])
def test_one_value_outside_the_image_loses_a_whole_label_file(tmp_path, name, kept):
    (tmp_path / "labels").mkdir()
    for number, width in enumerate((1, 1.008, 1.2)):
        rows = f"0 0.5 0.5 0.1 0.1\n0 0.5 0.5 {width} 0.5\n"
        (tmp_path / f"labels/{number}.txt").write_text(rows)
    data = read_dataset(tmp_path, image_shape=(640, 640))
    result = coverage(load(name), data)
    assert (result.covered, result.dropped["rejected-file"]) == (kept, 6 - kept)
    assert result.inference.covered == 6
    assert result.augmented.skipped["rejected-file"] == (6 - kept) * result.augmented.draws / 3
    assert coverage(load(name), data, tile=320).dropped["rejected-file"] == 6 - kept


def test_autoanchor_does_not_see_the_rejected_files(tmp_path):
    (tmp_path / "labels").mkdir()
    np.savetxt(tmp_path / "labels/a.txt", [[0, 0.5, 0.5, 0.1, 0.1]], "%g")
    np.savetxt(tmp_path / "labels/b.txt", [[0, 0.5, 0.5, 1.1, 0.01]], "%g")
    data = read_dataset(tmp_path, image_shape=(640, 640))
    assert autoanchor(load("yolov5"), data).best_possible_recall == 1
