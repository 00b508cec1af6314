"""`match` on cases worked by hand."""

import pickle

import numpy as np
import pytest

from anchorcli.base.errors import InputError
from anchorcli.loading import load
from anchorcli.matching import (
    BACKGROUND,
    IGNORED,
    Inputs,
    match,
    match_batch,
    match_inputs,
)


def squares(size=16, shape=(16, 64), **matching):
    """One level of stride 16 with one square: at the default shape, four anchors in a row."""
    settings = {f"matching.{key}": value for key, value in matching.items()}
    detector = load("retinanet", settings, strides=[16], sizes=[size], scales=[1], ratios=[1])
    return detector.anchors(shape)


def square_on_a_cell(side, center=100):
    return [center - side / 2] * 2 + [center + side / 2] * 2


@pytest.mark.parametrize(
    ("box", "iou", "status", "reason"),
    [
        (square_on_a_cell(22), 0.473, "unmatched", "too-small"),
        (square_on_a_cell(23), 0.517, "covered", None),
        ([100, 100, 300, 105], 0.126, "unmatched", "aspect"),
    ],
)
def test_what_retinanet_can_match(box, iou, status, reason):
    result = match(load("retinanet").anchors((640, 832)), box)
    assert (round(result.best_iou[0], 3), result.status[0], result.reason[0]) == (
        iou,
        status,
        reason,
    )


@pytest.mark.parametrize(
    ("width", "keys", "label"),
    [
        (8, {}, 0),
        (7, {}, IGNORED),
        (4, {"negative": 0.25}, IGNORED),
        (4, {"negative": 0.25, "negative_inclusive": True}, BACKGROUND),
        (3, {"negative": 0.25}, BACKGROUND),
    ],
)
def test_thresholds_at_their_exact_values(width, keys, label):
    assert match(squares(**keys), [0, 0, width, 16]).labels.tolist() == [label, -1, -1, -1]


@pytest.mark.parametrize(
    ("low_quality", "labels"),
    [
        ("none", [0, -1, -1, -1]),
        ("promote-ties", [0, 1, -1, -1]),
        ("claim-ties", [1, 1, -1, -1]),
        ("best-last-wins", [1, -1, -1, -1]),
        ("best-first-wins", [0, -1, -1, -1]),
        ("bipartite", [0, 1, -1, -1]),
    ],
)
def test_low_quality_rules_on_a_contested_anchor(low_quality, labels):
    # The second box ties for anchors 0 and 1, and anchor 0 is the first box itself.
    boxes = [[0, 0, 16, 16], [14, 4, 18, 8]]
    assert match(squares(low_quality=low_quality), boxes).labels.tolist() == labels


@pytest.mark.parametrize(
    ("low_quality", "labels"),
    [
        ("promote-ties", [0, 0, 0, 0]),
        ("claim-ties", [1, 1, 1, 1]),
        ("best-last-wins", [1, -1, 0, -1]),
        ("bipartite", [-1, -1, 0, -1]),
    ],
)
def test_a_box_that_overlaps_no_anchor_ties_with_them_all(low_quality, labels):
    boxes = [[32, 0, 48, 16], [500, 0, 516, 16]]
    assert match(squares(low_quality=low_quality), boxes).labels.tolist() == labels


def test_each_reason():
    two_sizes = load("retinanet", strides=[8], sizes=[[16, 64]], scales=[1], ratios=[1]).anchors(
        256
    )
    cases = [
        (squares(), [[0, 0, 16, 16], [0, 0, 15, 16]], "crowded-out"),
        (squares(32, 64, ignore_outside="crossing"), [[-8, -8, 24, 24]], "image-edge"),
        (squares(), [[8, 0, 24, 16]], "between-cells"),
        (squares(), [[0, 4, 32, 12]], "aspect"),
        (squares(), [[4, 4, 12, 12]], "too-small"),
        (squares(), [[0, 0, 40, 40]], "too-large"),
        (two_sizes, [square_on_a_cell(32)], "between-sizes"),
    ]
    assert [match(a, boxes).reason[-1] for a, boxes, _ in cases] == [why for *_, why in cases]


@pytest.mark.parametrize(
    "name", ["torchvision-retinanet", "torchvision-fasterrcnn", "py-faster-rcnn"]
)
def test_a_box_just_too_long_for_every_ratio_lacks_its_aspect_at_any_size(name):
    anchors = load(name).anchors()
    # A ratio of 2 passes up to 2 * ((1 / IoU + 1) / 2) ** 2, and rounding makes some 2.09.
    ratio = 1.01 * 2 * ((1 / anchors.detector.matching.positive + 1) / 2) ** 2
    for size in (9, 20, 71, 140):
        width, height = size * ratio**0.5, size / ratio**0.5
        last = anchors.detector.recipe.inclusive
        box = [100, 100, 100 + width - last, 100 + height - last]
        assert match(anchors, box).reason[0] == "aspect"


def test_a_box_among_the_sizes_is_not_too_large_for_the_one_small_anchor_of_its_shape():
    anchors = load("yolov3", strides=[32], anchors=[[[40, 4], [300, 300]]]).anchors()
    assert match(anchors, [[0, 0, 200, 20], [0, 0, 10, 1]]).reason.tolist() == [
        "aspect",
        "too-small",
    ]


@pytest.mark.parametrize("name", ["yolov5", "yolov3", "yolov8", "yolox", "scrfd", "ssd300"])
@pytest.mark.parametrize("corner", [(1000, 100), (100, 1000), (-400, 100), (100, -400)])
def test_a_box_outside_the_input_is_not_covered(name, corner):
    box = [*corner, corner[0] + 200, corner[1] + 200]
    assert not match(load(name).anchors(), box).covered[0]


def test_ultralytics_grows_each_side_to_the_second_stride():
    # The box becomes 96 to 112 by 93 to 133: 2 x 5 centers at stride 8, 1 x 2 at 16, none at 32.
    box = [103, 93, 105, 133]
    assert match(load("yolov8").anchors(), box).positives[0] == 10 + 2
    assert match(load("yolov8", {"matching.min_side": 4}).anchors(), box).positives[0] == 0 + 2


def test_yolox_takes_the_cells_within_its_radius_whatever_the_size():
    # The center, (101, 101), is in cell 12 of stride 8, and the 3 x 3 around it count.
    result = match(load("yolox").anchors(), [[100, 100, 102, 102], [1, 1, 201, 201]])
    assert result.positives.tolist() == [27, 27]
    assert result.pairs[:18:2, 0].tolist() == [
        80 * r + c for r in (11, 12, 13) for c in (11, 12, 13)
    ]


def test_inclusive_corners_add_a_pixel_to_each_side():
    anchors = load("py-faster-rcnn").anchors()
    index = anchors.lattice.levels[0].index(20, 30, 3)
    left, top, right, bottom = anchors.boxes[index]
    assert right - left == 127
    assert match(anchors, [left, top, right - 16, bottom]).best_iou[0] == 112 / 128


def test_yolov5_takes_the_cell_and_its_two_nearer_neighbors():
    anchors = load("yolov5", strides=[32], anchors=[[[32, 32]]]).anchors(128)
    # The center, (40, 88), is in row 2 and column 1, toward the left and the bottom.
    result = match(anchors, [[30, 78, 50, 98], [0, 0, 8, 8]])
    assert result.pairs.tolist() == [[8, 0], [9, 0], [13, 0]]
    assert result.reason.tolist() == [None, "too-small"]
    assert (result.count(BACKGROUND), result.count(IGNORED)) == (13, 0)


def test_an_anchor_that_serves_two_boxes_is_labeled_with_the_later():
    anchors = load("yolov5", strides=[32], anchors=[[[32, 32]]]).anchors(128)
    result = match(anchors, [[30, 78, 50, 98], [30, 62, 50, 82]])  # both centered in cell 9
    assert result.pairs.tolist() == [[5, 1], [8, 0], [8, 1], [9, 0], [9, 1], [13, 0]]
    assert result.labels.shape == (16,)
    assert result.labels[[5, 8, 9, 13]].tolist() == [1, 1, 1, 0]


@pytest.mark.parametrize("others", [[], [[0.5, 0.5, 1.02, 0.9], [0, 0, 16, 16]]])
def test_boxes_that_are_mostly_fractions_are_refused(others):
    with pytest.raises(InputError, match="Multiply x by 64 and y by 16"):
        match(squares(), [[0.1, 0.1, 0.5, 0.5], *others])


def test_notes_name_boxes_outside_the_input():
    assert match(squares(), [0, 0, 16, 16]).notes == ()
    flood, outside = match(squares(low_quality="claim-ties"), [500, 0, 516, 16]).notes
    assert "ties with every anchor" in flood
    assert "1 box centered outside the 16x64" in outside


def test_a_match_is_its_own_copy_and_pickles():
    boxes = np.array([[0.0, 0, 16, 16]])
    result = match(squares(), boxes)
    boxes += 5
    again = pickle.loads(pickle.dumps(result))
    assert again.boxes.tolist() == [[0, 0, 16, 16]]
    assert not again.labels.flags.writeable
    assert repr(again) == "<Match: 1 of 1 box covered, 1 positive>"


def test_yolov3_assigns_every_box_and_the_later_one_overwrites():
    anchors = load("yolov3", strides=[32], anchors=[[[32, 32], [8, 8]]]).anchors(64)
    result = match(anchors, [[0, 0, 32, 32], [2, 2, 30, 30], [40, 40, 42, 42]])
    assert result.labels.tolist() == [1, -1, -1, -1, -1, -1, -1, 2]
    assert result.status.tolist() == ["unmatched", "covered", "forced"]
    assert result.reason.tolist() == ["crowded-out", None, "too-small"]


def test_yolov3_covers_a_box_from_a_concentric_iou_of_a_half():
    anchors = load("yolov3", strides=[32], anchors=[[[32, 32]]]).anchors(64)
    assert match(anchors, [[0, 0, 32, 16], [32, 0, 64, 15.9]]).covered.tolist() == [True, False]


def test_caffe_pairs_a_box_only_above_an_iou_of_a_millionth():
    # An anchor's area is 256.
    boxes = [[4, 4, 5, 4.0003], [20, 4, 21, 4.0002]]
    assert match(squares(low_quality="bipartite"), boxes).positives.tolist() == [1, 0]


def test_boxes_are_taken_for_fractions_up_to_one_and_a_half():
    with pytest.raises(InputError, match="not fractions"):
        match(squares(), [0.6, 0.6, 1.45, 1.45])
    assert match(squares(), [0.6, 0.6, 1.55, 1.55]).status.tolist() == ["unmatched"]


def test_atss_wants_the_center_a_hundredth_of_a_pixel_inside():
    keys = {"matching": {"kind": "atss", "top_k": 4}}
    anchors = load("retinanet", keys, strides=[16], sizes=[16], scales=[1], ratios=[1])
    inside, on_edge = ([[24 - gap, 0, 30, 16]] for gap in (0.011, 0.009))
    assert match(anchors.anchors((16, 64)), inside).positives.tolist() == [1]
    assert match(anchors.anchors((16, 64)), on_edge).positives.tolist() == [0]


def test_a_pairs_iou_counts_the_last_pixel_where_the_framework_does():
    found = match(load("py-faster-rcnn").anchors(), [200, 200, 330, 320])
    assert found.pair_iou[found.strongest] == pytest.approx(found.best_iou)


def test_atss_needs_an_anchor_centered_in_the_box():
    anchors = load("scrfd").anchors()
    result = match(anchors, [square_on_a_cell(5, 96), square_on_a_cell(5, 204)])
    assert result.reason.tolist() == [None, "between-cells"]


def test_an_unknown_matching_counts_cell_centers_and_has_no_labels():
    # Centers at 4 + 8i, 8 + 16i and 16 + 32i: 4 x 4, 2 x 2 and 1 x 1 inside the first box.
    result = match(load("yolov8", {"matching": None}).anchors(), [[0, 0, 32, 32], [4, 4, 8, 8]])
    assert not result.known
    assert result.positives.tolist() == [21, 0]
    assert result.pairs[:5, 0].tolist() == [0, 1, 2, 3, 80]
    with pytest.raises(InputError, match="not known"):
        _ = result.labels


@pytest.mark.parametrize("name", ["torchvision-retinanet", "ssd300", "yolov3", "scrfd"])
def test_no_boxes_leave_all_background(name):
    anchors = load(name).anchors()
    assert match(anchors, []).count(BACKGROUND) == len(anchors)


@pytest.mark.parametrize("name", ["mmdet-rpn", "ssd300", "yolov3", "yolov5", "scrfd"])
def test_boxes_of_absurd_size_are_missed_without_a_warning(name):
    boxes, shapes = np.array([[0, 0, 1e9, 1e-300], [0, 0, 5e-324, 5e-324]]), np.array([[300, 300]])
    inputs = Inputs(boxes, np.zeros(2, int), shapes, shapes)
    assert not match_inputs(load(name), inputs).covered.any()


def test_targets_follow_the_pairs():
    result = match(squares(), [[18, 0, 34, 16]])
    np.testing.assert_allclose(result.targets, [[2 / 16, 0, 0, 0]])


@pytest.mark.parametrize("image", [[2], [-1], [0.5], [0, 0]])
def test_a_box_must_be_in_the_batch(image):
    with pytest.raises(InputError, match="from 0 to 1"):
        match_batch(squares(), [[0, 0, 8, 8]], image, 2)


def test_one_image_with_too_many_pairs_is_refused():
    anchors = load("retinanet", strides=[1], sizes=[500], scales=[1], ratios=[1]).anchors(1000)
    with pytest.raises(InputError, match="limit is 50,000,000"):
        match(anchors, [[250, 250, 750, 750]] * 1000)


def test_too_many_boxes_are_refused_before_they_meet_the_base_anchors(monkeypatch):
    monkeypatch.setattr("anchorcli.matching.batch.MAX_ANCHORS", 400)
    with pytest.raises(InputError, match="450 pairs"):
        match(load("retinanet").anchors(64), [[0, 0, 30, 30]] * 10)
