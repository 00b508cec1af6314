import numpy as np
import pytest
from PIL import Image

from anchorcli.analysis.coverage import coverage
from anchorcli.analysis.views import LevelUse, UnusedAnchor
from anchorcli.base.errors import InputError
from anchorcli.datasets.dataset import Dataset
from anchorcli.detector.faults import find_faults
from anchorcli.detector.presets import preset_names
from anchorcli.drawing.overlays import matches
from anchorcli.drawing.render import render
from anchorcli.loading import load
from anchorcli.matching import match
from anchorcli.matching.match import match_placed
from anchorcli.training.draws import Loader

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
    detector = load(
        "retinanet", {"anchors.unit": "pixels"}, strides=[32], sizes=[8], scales=[1], ratios=[1]
    )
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
    keys = {"resize": {"kind": "none"}, "input": {"height": 320, "width": 320}, "training": {}}
    detector = load(name, keys, rounding="floor")
    alone = coverage(detector, dataset([[0, 0, 3, 3]], [(3, 3)]))
    assert (alone.unmatched, alone.boxes.best_anchor[0]) == (1, -1)
    mixed = coverage(
        detector, dataset([[0, 0, 3, 3], [0, 0, 99, 99]], [(3, 3), (320, 320)], [0, 1])
    )
    assert mixed.boxes.status.tolist() == ["unmatched", "covered"]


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


def test_the_three_views_differ_as_the_table_says():
    # At inference the 16 px box is an anchor. Training halves it, doubles it or leaves it.
    keys = {"resize": {"kind": "stretch"}, "input": {"height": 64, "width": 64}}
    detector = load("retinanet", keys | {"training.sizes": [128, 32, 24, 64]}, **TWO_LEVELS)
    result = coverage(detector, dataset([[0, 0, 16, 16]], [(64, 64)]))
    assert (result.median_size, result.covered, result.mean_best_iou) == (8, 0, 0.25)
    assert (result.inference.median_size, result.inference.covered) == (16, 1)
    assert (result.augmented.draws, result.augmented.evaluated, result.augmented.covered) == (
        4,
        4,
        2,
    )
    assert (result.pixels_per_image, result.inference.anchors_per_image) == (32 * 32, 16 + 4)
    fixed = coverage(detector, dataset([[0, 0, 16, 16]], [(64, 64)]), 64)
    assert (fixed.covered, fixed.augmented, fixed.inference_differs) == (1, None, False)


def test_a_dropped_box_is_unmatched_and_takes_no_anchor():
    boxes = [[0, 0, 16, 10], [0, 0, 16, 16], [16, 0, 32, 16], [32, 0, 48, 16], [0, 0, 16, 16]]
    data = dataset([boxes[0], [0, 0, 16, 11], *boxes[2:]], [(64, 64)] * 2, [0, 0, 0, 0, 1])
    table = {"min_side": 10, "max_boxes": 2}
    result = coverage(load("retinanet", {"training": table}, **TWO_LEVELS), data)
    assert result.boxes.reason.tolist() == ["under-min-side", None, None, "over-max-boxes", None]
    assert (result.evaluated, result.unmatched, result.by_level[0].positives) == (5, 2, 3)
    assert [why for why, n in result.dropped.items() if n] == ["under-min-side", "over-max-boxes"]
    assert result.inference.boxes.reason.tolist() == ["crowded-out", None, None, None, None]
    assert result.advice == (
        "Training never sees 1 box with a side of 10 px or less.",
        "Training never sees 1 box past an image's first 2.",
    )
    wide = dataset([[0, 3, 16, 13], [0, 0, 12, 12]], [(64, 64)])
    freed = coverage(load("retinanet", {"training": table}, **TWO_LEVELS), wide)
    assert (freed.boxes.covered.tolist(), freed.inference.boxes.covered.tolist()) == (
        [0, 1],
        [1, 0],
    )


def test_the_share_under_8_px_is_measured_in_the_input():
    data = dataset([[0, 0, 15.8, 16], [0, 0, 16, 16], [0, 0, 8, 33]], [(1280, 1280)])
    assert coverage(load("yolov5"), data).under_8_px == 1 / 3


def test_a_loader_that_drops_every_box_covers_none():
    result = coverage(load("yolov5", {"training.min_side": 5000}), scattered(20, images=2))
    assert (result.share, result.augmented.evaluated, result.inference.share) == (0, 0, 1)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"training.sizes": [400]}, "2.0x larger at inference"),
        ({"resize.short": 320, "training.sizes": [640, 800]}, "2.0x smaller at inference"),
        ({"training.sizes": [400, 530]}, "1.5x larger at inference"),
        ({"training.sizes": [400, 540]}, None),
    ],
)
def test_coverage_and_check_say_when_training_and_inference_differ_in_size(keys, words):
    detector = load("torchvision-retinanet", keys)
    said = [*coverage(detector, scattered(50, images=1)).advice]
    said += [fault.message for fault in find_faults(detector.lattice())]
    assert [words in sentence for sentence in said] == ([True, True] if words else [])


def test_what_is_not_known_or_not_modeled_is_said():
    data = scattered(50, images=1)
    assert "training resizes is not known" in coverage(load("retinanet"), data).notes[0]
    assert coverage(load("torchvision-retinanet"), data).notes == ()
    assert (
        "rotation"
        in coverage(load("yolox", {"training.crop": None, "training.zoom": None}), data).notes[-1]
    )


def test_tiles_cost_the_whole_image_and_keep_one_count_per_box():
    # 1000 px takes three tiles of 400, at 0, 320 and 600, and 400 px takes one.
    data = dataset([[900, 0, 916, 16], [0, 0, 16, 16], [250, 0, 750, 16]], [(400, 1000)])
    result = coverage(load("retinanet", **TWO_LEVELS), data, tile=400)
    assert (result.evaluated, result.tiles.cut, result.pixels_per_image) == (3, 1, 3 * 400 * 400)
    assert result.dataset.boxes[:, 0].tolist() == [0, 250, 900]
    assert result.inputs.boxes[:, [0, 2]].tolist() == [[0, 16], [0, 400], [300, 316]]
    assert result.best_anchor_box(2).tolist() == [904, 0, 920, 16]


@pytest.mark.parametrize("name", preset_names())
def test_match_coverage_and_render_agree_on_each_box(name, monkeypatch):
    rng, drawn = np.random.default_rng(len(name)), []
    # The pixels are no part of this, and the augmented view is tested with its sampler.
    monkeypatch.setattr(Loader, "repeats", lambda self, images: 1)
    monkeypatch.setattr(
        matches, "match_placed", lambda *a: drawn.append(match_placed(*a)) or drawn[-1]
    )
    detector, size = load(name), rng.integers(150, 420, 2)
    corner, sides = rng.random((12, 2)) * size[::-1], np.exp(rng.uniform(-1, 5.5, (12, 2)))
    boxes = np.hstack([corner, np.minimum(corner + sides, size[::-1])])
    step = max(detector.input.multiple_of, 1)
    odd = None if detector.input.fixed else -(-rng.integers(301, 480, 2) // step) * step
    for shape in (None, odd):
        result = coverage(detector, dataset(boxes, [size]), shape)
        render(detector, Image.new("RGB", tuple(size[::-1])), boxes=boxes, shape=shape, side=400)
        assert drawn[-1].reason.tolist() == result.boxes.reason.tolist()
        assert drawn[-1].positives.tolist() == result.boxes.positives.tolist()
        kept = ~np.isin(result.boxes.reason, list(result.dropped))
        alone = match(drawn[-1].anchors, result.inputs.boxes[kept], filled=result.inputs.filled[0])
        assert alone.reason.tolist() == result.boxes.reason[kept].tolist()
        assert alone.best_anchor.tolist() == result.boxes.best_anchor[kept].tolist()


def test_render_does_not_take_padding_for_image():
    # The image fills 300 of the input's 600 rows, so an anchor around this box crosses its edge.
    detector, box = load("py-faster-rcnn"), np.array([[200.0, 230, 327, 357]])
    found = match_placed(detector.anchors((600, 600)), box, detector.place(300, 600, (600, 600)))
    assert found.reason.tolist() == ["image-edge"]
    assert match(detector.anchors((600, 600)), box).covered.all()


@pytest.mark.parametrize(
    ("images", "small", "appearances"),
    [(10, 19, 40_000), (10, 25, 50_000), (50, 0, 40_000), (51, 0, 19 * 10_200)],
)
def test_crowded_images_are_drawn_more_often_only_while_the_share_is_uncertain(
    images, small, appearances
):
    # Boxes of 3.5 px are covered at one zoom of the two. With n of them among an image's 200, the
    # standard error of 200 draws is about n / 200 x 0.5 / 190 ** 0.5: 0.34 points, or 0.45.
    # To get from 0.45 to 0.4 takes 1.28 times the pilot's 20 draws of each image, which is 25.
    # A pilot cannot draw 51 such images four times each, so it is not tried.
    boxes = [[9, 9, 12.5, 12.5]] * small + [[9, 9, 49, 49]] * (200 - small)
    detector = load("yolov5", {"training": {"zoom": [0.5, 1], "crop": {"kind": "window"}}})
    view = coverage(detector, Dataset.from_arrays([boxes] * images, (640, 640))).augmented
    assert view.draws * 200 == appearances
