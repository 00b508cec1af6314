"""Tensors in other layouts, orders and sizes."""

from itertools import product

import numpy as np
import pytest
from PIL import Image

from anchorcli.base.errors import InputError
from anchorcli.detector.output_rules import AnchorCountError
from anchorcli.loading import load
from anchorcli.models.decoding.decoder import decode, decode_all
from anchorcli.models.files.model import read_model
from tests.models.decoding.exports import export, noise, said

FORMS = ["N,C", "C,N", "NC", "n,C", "AC,H,W", "H,W,AC", "A,H,W,C"]


@pytest.mark.parametrize("flat", [False, True])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("preset", ["yolov5", "yolov3", "yolox"])
def test_every_layout_gives_the_same_boxes_in_any_order_of_levels(preset, form, flat):
    detector = load(preset)
    lattice = detector.lattice((192, 256))
    # Values that also vary with the place and the base anchor, as a picture's do.
    edges = detector.anchors(lattice.shape).boxes
    rows = np.hstack([noise(lattice, 4) + 2 * np.sin(edges / 100), noise(lattice, 3, -5)])
    rows += 0.5 * np.array([lattice.locate(k).base for k in range(len(rows))])[:, None]
    tensors = [t.ravel() if flat else t for t in export(rows, lattice, form)][::-1]
    found, expected = (decode_all(detector, t, shape=lattice.shape) for t in (tensors, rows))
    np.testing.assert_allclose(found.boxes, expected.boxes[found.anchors], atol=0.01)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(
    ("preset", "form"),
    [*product(["yolov5", "yolov3", "retinaface"], ["H,W,AC", "A,H,W,C", "AC,H,W"])],
)
def test_levels_joined_in_either_order_with_rows_by_cell_or_by_base(preset, form, reverse):
    detector = load(preset)
    lattice = detector.lattice((320, 448))
    edges = detector.anchors(lattice.shape).boxes
    rows = noise(lattice, 4) + 2 * np.sin((edges[:, [0, 1, 1, 0]] + edges[:, [3, 2, 2, 3]]) / 90)
    rows += 0.5 * np.array([lattice.locate(k).base for k in range(len(rows))])[:, None]
    joined = np.concatenate(
        [t.ravel() for t in export(rows, lattice, form)][:: -1 if reverse else 1]
    )
    found = decode_all(
        detector, joined if form == "AC,H,W" else joined.reshape(-1, 4), shape=lattice.shape
    )
    expected = decode_all(detector, rows, shape=lattice.shape, boxes="raw")
    np.testing.assert_allclose(found.boxes, expected.boxes[found.anchors], rtol=1e-4, atol=0.01)
    assert said(found, "in reverse order") == reverse


@pytest.mark.parametrize("preset", ["ssd512", "tf-ssd-mobilenet", "torchvision-ssdlite320"])
def test_unlike_levels_and_decoded_boxes_are_no_sign_of_another_order(preset):
    detector = load(preset)
    lattice = detector.lattice()
    biases = np.concatenate([np.full(level.count, level.number % 2) for level in lattice.levels])
    for rows in (biases[:, None], detector.anchors().boxes):
        assert not said(decode_all(detector, rows + noise(lattice, 4)), "by their values")


@pytest.mark.parametrize("preset", ["ssd300", "mediapipe-face-full"])
def test_a_transposed_tensor_is_said_to_be(preset):
    detector = load(preset)
    rows = noise(detector.lattice(), 4)
    assert said(decode_all(detector, rows.T), "transposed")
    assert not decode_all(detector, rows).notes


def test_a_tensor_reshaped_instead_of_transposed_is_refused_and_can_be_read():
    detector = load("ssd300")
    rows = noise(detector.lattice(), 4)
    scrambled = rows.T.reshape(-1, 4)
    with pytest.raises(InputError, match="Pass layout='channels-first'"):
        decode_all(detector, scrambled)
    repaired = decode_all(detector, scrambled, layout="channels-first")
    assert (repaired.boxes == decode_all(detector, rows).boxes).all()


def test_a_reshaped_tensor_is_refused_although_its_scores_are_nearly_all_zero():
    detector = load("yolov8")
    rows = np.hstack([detector.anchors().boxes / 640, np.zeros((8400, 80))])
    with pytest.raises(InputError, match="reshaped where it should have been transposed"):
        decode(detector, rows.T.reshape(rows.shape))


def test_a_reshaped_tensor_is_refused_although_its_masks_are_rough_either_way():
    detector = load("yolov8")
    boxes = detector.anchors(320).boxes
    masks = np.random.default_rng(0).normal(size=(len(boxes), 32))
    rows = np.hstack([boxes, np.zeros((len(boxes), 80)), masks])
    with pytest.raises(InputError, match="reshaped where it should have been transposed"):
        decode(detector, rows.T.reshape(rows.shape), shape=320)


@pytest.mark.parametrize("form", ["N,C", "NC"])
@pytest.mark.parametrize("is_checked", [False, True])
@pytest.mark.parametrize("side", [8, 12, 16, 20])
def test_stripes_and_checks_are_no_sign_of_another_layout(side, is_checked, form):
    detector = load("retinaface")
    anchors = detector.anchors(320)
    across, down = ((anchors.boxes[:, :2] + anchors.boxes[:, 2:]) / 2 // side).T
    # Each channel of a cell's two anchors responds to the pattern in its own way.
    gains = np.tile(np.random.default_rng(1).normal(size=(2, 4)), (len(anchors) // 2, 1))
    rows = noise(anchors.lattice, 4) + gains * (-1) ** (down + is_checked * across)[:, None]
    found = decode_all(detector, export(rows, anchors.lattice, form), shape=320)
    expected = decode_all(detector, rows, shape=320, layout="channels-last")
    np.testing.assert_allclose(found.boxes, expected.boxes, atol=0.01)


@pytest.mark.parametrize("seed", range(5))
def test_objects_in_random_values_are_no_sign_of_another_layout(seed):
    rng = np.random.default_rng(seed)
    scores = rng.random((12804, 3)) ** 8 / 100
    scores[rng.integers(9000) :][:300] = rng.random((300, 3))
    found = decode(load("tf-ssd-fpnlite"), rng.normal(size=(12804, 4)), scores)
    assert len(found) == 100


def test_a_flat_tensor_without_a_clue_is_read_as_the_framework_writes_it():
    detector = load("mmdet-ssd300")
    rows = np.random.default_rng(0).normal(size=(8732, 4)).astype("f")
    found = decode_all(detector, [t.ravel() for t in export(rows, detector.lattice(), "AC,H,W")])
    assert said(found, "assumed layout='channels-first'")
    assert (found.boxes == decode_all(detector, rows).boxes).all()


def test_a_cube_takes_the_layout_of_the_other_tensors():
    detector = load("yolov8")
    lattice = detector.lattice(512)
    rows = np.random.default_rng(0).normal(size=(lattice.total, 64)).astype("f")
    tensors = export(rows, lattice, "H,W,AC")
    assert tensors[0].shape == (1, 64, 64, 64)
    found = decode_all(detector, tensors, shape=512)
    assert (found.boxes == decode_all(detector, rows, shape=512).boxes).all()


@pytest.mark.parametrize("order", [range(6), [3, 0, 4, 1, 5, 2], [5, 4, 3, 2, 1, 0]])
def test_flat_tensors_of_equal_size_are_told_apart_by_their_order(order):
    # One level's scores are as many as the next one's distances.
    detector = load("scrfd")
    lattice = detector.lattice(64)
    scores, boxes = np.zeros((168, 1)), np.full((168, 4), 2.0)
    scores[128] = 0.9
    tensors = [t.ravel() for rows in (scores, boxes) for t in export(rows, lattice, "n,C")]
    found = decode(detector, [tensors[k] for k in order], shape=64)
    assert found.boxes.tolist() == [[-32, -32, 32, 32]]
    assert said(found, "lack this detector's 5 keypoints")


def test_objectness_may_be_an_output_of_its_own():
    boxes, objectness, classes = np.zeros((8400, 4)), np.zeros((8400, 1)), np.zeros((8400, 2))
    objectness[1], classes[1] = 0.5, (0.1, 0.8)
    found = decode(load("yolox"), [classes, boxes, objectness])
    assert (found.scores.tolist(), found.classes.tolist()) == ([0.4], [1])


@pytest.mark.parametrize(
    ("preset", "dimensions", "words"),
    [
        ("tf-ssd-mobilenet", [(1, 2034, 4), (1, 2034, 91)], "1,917 anchors"),
        ("tf-ssd-mobilenet", [(3834, 4)], "3834x4 does not fit"),
        ("tf-ssd-mobilenet", [(1917, 4), (1916, 3)], "1916x3 does not fit"),
        ("yolov5", [(1, 3, 80, 80, 7), (1, 3, 40, 40, 7)], "fits level 3, but"),
        ("yolov5", [(1, 21, 80, 48), (1, 21, 40, 24), (1, 21, 20, 12)], "does not fit"),
    ],
)
def test_another_number_of_anchors_is_refused(preset, dimensions, words):
    with pytest.raises(AnchorCountError, match=words) as caught:
        decode(load(preset), [np.zeros(d, "f") for d in dimensions])
    assert list(caught.value.dimensions) == dimensions


@pytest.mark.parametrize(
    ("preset", "dimensions", "words"),
    [
        ("ssd300", [(2, 8732, 4), (2, 8732, 21)], "batch of 2"),
        ("ssd300", [(8732, 4), (8732, 4)], "Name the scores with `scores`"),
        ("ssd300", [(8732, 4)], "no scores"),
        ("ssd300", [(8732, 4), (8732, 1)], "takes for the background"),
        ("ssd300", [(8732, 4), (8732, 3), (8732, 2)], "besides the boxes"),
        ("mediapipe-face-short", [(896, 18), (896, 1)], "decoding.keypoints"),
        ("ssd300", [], "no tensor"),
        ("ssd300", [(0, 4)], "empty"),
    ],
)
def test_outputs_that_form_no_head_are_refused(preset, dimensions, words):
    with pytest.raises(InputError, match=words):
        decode(load(preset), [np.zeros(d, "f") for d in dimensions])


def test_a_real_head_is_read_in_reverse_although_its_bases_repeat_like_stripes(shared):
    pytest.importorskip("ai_edge_litert")
    detector = load("mediapipe-face-short")
    with Image.open(shared / "data/models/photos/astronaut.jpg") as image:
        pixels = np.asarray(image.resize((128, 128)))
    model = read_model(shared / "data/models/mp_face_short.tflite")
    outputs = model.run(pixels, detector.normalization)
    found = decode(detector, [np.roll(output, -512, axis=1) for output in outputs])
    np.testing.assert_array_equal(found.boxes, decode(detector, outputs).boxes)
    assert len(found) == 1
