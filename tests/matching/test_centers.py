"""The statuses of detectors that match by their predictions, on boxes worked by hand."""

import pytest

from anchorcli import Dataset, coverage, load, match
from anchorcli.analysis.per_box import write_per_box
from anchorcli.configs.yolov5.hyp import apply_hyp, apply_settings
from anchorcli.detector.presets import preset_source
from anchorcli.matching.words import release_of

# Cells are centered at 28 and 36 (stride 8), 24 and 40 (16), and 16 and 48 (32).
HOLDS, TINY, THIN = [27, 27, 29, 29], [29, 29, 35, 35], [0, 29, 100, 35]
SAVED = "mode: train\nkobj: 1.0\nscale: 0.5\n"


def test_a_box_without_a_center_is_forced_where_the_framework_helps_it():
    for name in ("yolov8", "yolo11", "yolo26", "yolox", "yunet"):
        found = match(load(name).anchors(), [HOLDS, TINY, THIN])
        assert found.status.tolist() == ["covered", "forced", "forced"], name
        assert found.reason.tolist() == [None, "too-small", "between-cells"], name


def test_yunet_takes_the_cells_within_two_and_a_half_strides():
    found = match(load("yunet").anchors(), [[301, 301, 305, 305]])
    assert found.by_level.tolist() == [[25, 25, 25]]


@pytest.mark.parametrize(
    ("version", "release", "cells"),
    [
        ("8.0.200", "before 8.4", [0, 2]),
        ("8.3.253", "before 8.4", [0, 2]),
        ("8.4.0", "8.4.0 to 8.4.127", [4, 2]),
        ("8.4.127", "8.4.0 to 8.4.127", [4, 2]),
        ("8.4.128", "8.4.128 or later", [4, 4]),
        ("9.0.0.dev1", "8.4.128 or later", [4, 4]),
        (None, "8.4.128 or later", [4, 4]),
    ],
)
def test_the_release_decides_the_candidates_but_not_what_is_covered(version, release, cells):
    # The second box has sides of 10 px. It holds 1 x 2 centers, and 2 x 2 once they grow to 16.
    boxes = [TINY, [22, 27, 32, 37]]
    detector = apply_settings(preset_source("yolo11"), {}, version).detector()
    result = coverage(detector, Dataset.from_arrays([boxes], (640, 640)))
    assert result.release == f"Ultralytics {release}"
    assert result.boxes.positives.tolist() == cells
    assert (result.covered, result.with_center) == (1, 1 + (cells[0] > 0))


@pytest.mark.parametrize(
    ("trained_by", "text", "release"),
    [
        (None, SAVED, "before 8.4"),
        (None, SAVED + "rle: 1.0", "8.4.128 or later"),
        (None, "scale: 0.5\ndfl: 1.5", "8.4.128 or later"),
        ("8.4.20", SAVED + "rle: 1.0", "8.4.0 to 8.4.127"),
        ("8.3.0", SAVED + "rle: 1.0", "8.4.128 or later"),
    ],
)
def test_only_a_whole_args_file_shows_an_old_release(tmp_path, trained_by, text, release):
    (tmp_path / "args.yaml").write_text(text)
    source = apply_settings(preset_source("yolov8"), {}, trained_by)
    detector = apply_hyp(source, tmp_path / "args.yaml").detector()
    assert release_of(detector) == f"Ultralytics {release}"


def test_other_frameworks_name_no_release():
    plain = load("retinanet", {"matching": {"kind": "centers"}})
    assert [release_of(each) for each in (plain, load("yolox"), load("yolov5"))] == [None] * 3


def test_a_checkpoint_predicts_with_the_default_cap_whatever_its_training_had(tmp_path):
    (tmp_path / "args.yaml").write_text("max_det: 900")
    assert load("yolo11", hyp=tmp_path / "args.yaml").nms.max_detections == 900
    source = apply_settings(preset_source("yolo11"), {"max_det": 900})
    assert source.detector().nms.max_detections == 300


def test_the_file_of_boxes_has_the_statuses(tmp_path):
    data = Dataset.from_arrays([[[27, 27, 30, 30], TINY, [0, 0, 1, 9]]], (640, 640))
    write_per_box({"a": coverage(load("yolo26"), data)}, tmp_path / "boxes.csv")
    rows = (tmp_path / "boxes.csv").read_text().splitlines()[1:]
    assert [row.split(",")[-2] for row in rows] == ["covered", "forced", "unmatched"]
