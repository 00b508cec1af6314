import json

import pytest

import anchorcli
from tests.analysis.predictions.plain import found_ids, in_dataset_order, tied_scene


def ours(tmp_path, file, results, cap=None):
    (tmp_path / "a.json").write_text(json.dumps(file))
    result = anchorcli.coverage(anchorcli.load("retinanet"), anchorcli.read_dataset(tmp_path))
    found = anchorcli.recall(result, results, max_predictions=cap)
    ids = zip(in_dataset_order(file), found.found, strict=True)
    return {key for key, is_found in ids if is_found}, found


@pytest.mark.parametrize("cap", [None, 100])
@pytest.mark.parametrize("seed", range(6))
def test_ties_crowds_and_the_cap_go_as_in_the_plain_rule(tmp_path, seed, cap):
    file, results = tied_scene(seed)
    ids, found = ours(tmp_path, file, results, cap)
    assert ids == found_ids(file["annotations"], results, cap)
    assert any("past the best 100" in note for note in found.notes) == bool(cap)


def one_image(boxes, detections):
    keys = {"image_id": 1, "category_id": 1}
    annotations = [{"id": k, **keys, "bbox": b, "iscrowd": 0} for k, b in enumerate(boxes, 1)]
    file = {"images": [{"id": 1, "height": 200, "width": 200}], "annotations": annotations}
    return file, [{**keys, "bbox": box, "score": score} for box, score in detections]


def test_the_surer_detection_chooses_first_even_if_that_loses_a_box(tmp_path):
    left, right, between = [10, 10, 40, 40], [30, 10, 40, 40], [19, 10, 40, 40]
    assert ours(tmp_path, *one_image([left, right], [(left, 0.5), (between, 0.9)]))[0] == {1}
    assert ours(tmp_path, *one_image([left, right], [(left, 0.9), (between, 0.5)]))[0] == {1, 2}


def test_an_iou_of_exactly_a_half_counts_and_the_later_box_wins_a_tie(tmp_path):
    scene = one_image([[10, 10, 20, 40], [30, 10, 20, 40]], [([10, 10, 40, 40], 1)])
    assert ours(tmp_path, *scene)[0] == {2}
