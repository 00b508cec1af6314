"""Suppression, clipping and the way back to the picture, as each preset does them."""

from contextlib import suppress

import numpy as np
import pytest

from anchorcli.base.errors import InputError
from anchorcli.detector.presets import preset_names
from anchorcli.loading import load
from anchorcli.models.decoding.decoder import decode
from tests.models.decoding.exports import planted, said, sigmoid
from tests.models.decoding.test_nms import plain_owners


def detect(preset, found, settings=None, **options):
    """Decode `found`, a dict by anchor of an xyxy box in tensor pixels and its probabilities."""
    detector = load(preset, settings)
    picture, shape = options.get("image_shape"), options.get("shape")
    lattice = detector.lattice(detector.place(*picture, shape).shape if picture else shape)
    boxes = planted(lattice, {k: row[:4] for k, row in found.items()}, [0] * 4)
    width = len(next(iter(found.values()))) - 4
    scores = planted(lattice, {k: row[4:] for k, row in found.items()}, [0] * width)
    options = options if picture or preset == "ultraface" else {"shape": lattice.shape, **options}
    return decode(detector, boxes, scores, boxes="xyxy", activation="none", **options)


BOX = [10, 10, 20, 20]


@pytest.mark.parametrize(
    ("preset", "rows", "kept"),
    [
        ("retinanet", {0: [*BOX, 0.9, 0], 1: [*BOX, 0.8, 0.7]}, [0, 1]),
        ("efficientdet-lite0", {0: [*BOX, 0.9, 0], 1: [*BOX, 0, 0.7]}, [0]),
        ("yolox", {0: [*BOX, 1, 0.9, 0], 1: [*BOX, 1, 0, 0.7]}, [0]),
        ("mediapipe-model-maker", {0: [*BOX, 0, 0.9, 0], 1: [*BOX, 0, 0, 0.7]}, [0]),
        # An IoU of exactly 0.5 is not above 0.5.
        ("retinanet", {0: [*BOX, 0.9], 1: [10, 10, 20, 15, 0.8]}, [0, 1]),
        ("mmdet-rpn", {0: [*BOX, 0.9], 1: [*BOX, 0.8], 268_568: [*BOX, 0.7]}, [0, 268_568]),
        # 0.38 as it is, and 0.436 with a pixel added to each side.
        ("retinaface", {0: [*BOX, 0, 0.9], 1: [10, 10, 20, 13.8, 0, 0.8]}, [0]),
        # 0.538 as it is, and 0.408 less the distance term.
        ("yolov3", {0: [*BOX, 1, 0.9], 1: [13, 10, 23, 20, 1, 0.8]}, [0]),
        ("yolov4-tiny", {0: [*BOX, 1, 0.9], 1: [13, 10, 23, 20, 1, 0.8]}, [0, 1]),
        # The same box once clipped: torchvision clips before suppression, Detectron2 after.
        ("torchvision-retinanet", {0: [0, 0, 9, 9, 0.9], 1: [-90, 0, 9, 9, 0.8]}, [0]),
        ("detectron2-retinanet", {0: [0, 0, 9, 9, 0.9], 1: [-90, 0, 9, 9, 0.8]}, [0, 1]),
        ("mediapipe-palm", {0: [*BOX, 0.6], 1: [50, 50, 40, 60, 0.9]}, [0]),
    ],
)
def test_which_boxes_survive(preset, rows, kept):
    assert detect(preset, rows).anchors.tolist() == kept


def test_the_added_pixel_is_the_pictures():
    # In a picture ten times the tensor, the IoU is 39/101 = 0.386.
    rows = {0: [*BOX, 0.9], 1: [10, 10, 20, 13.8, 0.8]}
    assert len(detect("scrfd", rows)) == 1
    assert len(detect("scrfd", rows, image_shape=(6400, 6400))) == 2


def test_weighted_suppression_averages_by_score_and_keeps_the_top_one():
    found = detect("mediapipe-palm", {4: [*BOX, 0.9], 2: [13, 10, 23, 20, 0.6]})
    assert (found.anchors.tolist(), found.scores.tolist()) == ([4], [0.9])
    assert found.boxes[0] == pytest.approx([11.2, 10, 21.2, 20])


@pytest.mark.parametrize(
    ("preset", "picture", "scores", "box"),
    [
        ("retinanet", (480, 640), [1], [-10, -10, 5000, 5000]),
        ("ssd300", (600, 150), [0, 1], [-5, -20, 2500, 10_000]),
        ("torchvision-ssd300", (600, 150), [0, 1], [0, 0, 150, 600]),
        ("torchvision-retinanet", (400, 500), [1], [0, 0, 500, 400]),
        ("keras-retinanet", (400, 500), [1], [0, 0, 499.5, 399.5]),
        ("py-faster-rcnn", (300, 400), [0, 1], [0, 0, 399.5, 299.5]),
        ("pytorch-retinanet", (304, 400), [1], [0, 0, 416, 320]),
        ("yolov5", (640, 1280), [1, 1], [0, 0, 1280, 640]),
        # 416 x 208 in the tensor, below 104 rows of padding.
        ("yolov3", (416, 832), [1, 1], [-20, -228, 10_000, 9792]),
    ],
)
def test_clipping_and_the_way_back_to_the_picture(preset, picture, scores, box):
    found = detect(preset, {0: [-10, -10, 5000, 5000, *scores]}, image_shape=picture)
    assert found.boxes[0] == pytest.approx(box)
    assert found.image_shape == picture


def test_assumed_shapes_are_said():
    rows = {0: [*BOX, 0, 1]}
    assert said(detect("ultraface", rows), "assumed the default input, 240x320")
    with pytest.raises(InputError, match=r"not known how the image, 90x70, became"):
        detect("retinaface", rows, shape=64, image_shape=(90, 70))
    same_proportions = detect("retinaface", rows, shape=64, image_shape=(128, 128))
    np.testing.assert_allclose(
        same_proportions.boxes, 2 * detect("retinaface", rows, shape=64).boxes
    )


@pytest.mark.parametrize("step", [0, 1, 50], ids=["distinct", "quantized", "all-tied"])
@pytest.mark.parametrize("iou", [0.02, 0.5])
@pytest.mark.parametrize("classes", [1, 3, 40])
def test_taking_the_best_first_equals_suppressing_everything(classes, iou, step):
    detector = load("retinanet", {"nms.max_detections": 12, "scores.min": None})
    anchors = detector.anchors(64)
    logits = np.random.default_rng(0).normal(0, 2, (len(anchors), classes))
    logits = ((logits / step).round() * step if step else logits) - 3
    found = decode(detector, np.zeros((len(anchors), 4)), logits, shape=64, nms_iou=iou)

    order = np.argsort(-logits.ravel(), kind="stable")[:4000]
    rows, columns = np.divmod(order, classes)
    boxes = np.array([anchors.lattice.locate(k).box for k in range(len(anchors))])
    kept = np.flatnonzero(plain_owners(boxes[rows], columns, iou) == np.arange(len(rows)))[:12]
    assert found.anchors.tolist() == rows[kept].tolist()
    assert found.classes.tolist() == columns[kept].tolist()
    assert found.scores == pytest.approx(sigmoid(logits.ravel()[order[kept]]))


@pytest.mark.parametrize(
    ("settings", "options", "words"),
    [
        ({}, {"min_score": 50}, "from 0 to 1"),
        ({}, {"nms_iou": float("nan")}, "from 0 to 1"),
        ({}, {"activation": "relu"}, "activation"),
        ({}, {"layout": "nchw"}, "layout"),
        ({"decoding": None}, {}, "decoding is not known"),
        ({"nms": None}, {}, "nms is not known"),
    ],
)
def test_bad_arguments(settings, options, words):
    with pytest.raises(InputError, match=words):
        decode(load("ssd300", settings), np.zeros((8732, 4)), np.full((8732, 2), -3.0), **options)


@pytest.mark.parametrize("seed", range(70))
def test_any_tensors_give_finite_detections_or_an_input_error(seed):
    rng = np.random.default_rng(seed)
    detector = load(preset_names()[seed % len(preset_names())])
    lattice = detector.lattice(None if detector.input.fixed or detector.grid.last_convs else 128)
    tensors = []
    for width in ([4, 2], [4, 1], [16, 1], [7], [64, 3], [4, 2, 10], [70])[rng.integers(7)]:
        values = rng.normal(-1, 10.0 ** rng.integers(-2, 3), lattice.total * width).astype("f")
        garbage = np.frombuffer(rng.bytes(values.nbytes), "f")
        values = (values, values, np.abs(values) % 1, values.round(), garbage)[rng.integers(5)]
        tensors.append(values.reshape(((-1,), (-1, width), (width, -1))[rng.integers(3)]))
    with suppress(InputError):
        found = decode(detector, tensors, shape=lattice.shape, min_score=0.999)
        assert np.isfinite(found.boxes).all()
        assert (np.diff(found.scores) <= 0).all()
