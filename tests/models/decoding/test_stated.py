"""A decoder that is told everything, and is made from zeros."""

import numpy as np
import pytest

from anchorcli import Decoder, InputError, load
from anchorcli.models.decoding.layout.stated import StatedHead
from tests.models.decoding.exports import export, planted


def detections(detector, outputs, head):
    decoder = Decoder(
        detector, [np.zeros_like(tensor) for tensor in outputs], shape=(64, 128), head=head
    )
    assert decoder.notes == ()
    return decoder(outputs)


@pytest.mark.parametrize(("fractions", "unit"), [(False, (1, 1)), (True, (128, 64))])
def test_decoded_boxes_with_keypoints_masks_and_prototypes(fractions, unit):
    detector = load("yolov8", {"decoding.keypoints": 1})
    lattice = detector.lattice((64, 128))
    row = [*np.divide([40, 30, 20, 10], unit * 2), 0.1, 0.8, 33, 22, 1, *[9] * 32]
    outputs = [
        np.ones((1, 32, 16, 32)),
        *export(planted(lattice, {5: row}, [0] * 41), lattice, "C,N"),
    ]
    contents = [{}, {"box": 4, "classes": 2, "keypoints": 3, "spare": 32}]
    head = StatedHead(contents, "channels-first", "cxcywh", "none", fractions=fractions)
    found = detections(detector, outputs, head)
    assert (found.classes.tolist(), found.keypoints.tolist()) == ([1], [[[33, 22]]])
    assert found.boxes.tolist() == [[30, 25, 50, 35]]


def test_levels_apart_with_a_sum_of_scores():
    detector = load("yolov8")
    lattice = detector.lattice((64, 128))
    scores = planted(lattice, {35: [0, 0, 0, 0.75]}, [0] * 4)
    parts = np.ones((lattice.total, 4)), scores, scores.sum(1, keepdims=True)
    levels = zip(*(export(part, lattice, "AC,H,W") for part in parts), strict=True)
    head = StatedHead([{"box": 4}, {"classes": 4}, {}] * 3, "channels-first", "raw", "none")
    found = detections(detector, [tensor for level in levels for tensor in level], head)
    assert (found.classes.tolist(), found.boxes.tolist()) == ([3], [[20, 12, 36, 28]])


def test_a_yolo_after_its_sigmoid():
    detector = load("yolov5")
    lattice = detector.lattice((64, 128))
    rows = planted(lattice, {17: [0.5] * 4 + [0.75, 0, 0.5]}, [0] * 7)
    contents = [{"box": 4, "objectness": 1, "classes": 2}] * 3
    head = StatedHead(contents, "bases-first", "sigmoid", "none")
    found = detections(detector, export(rows, lattice, "A,H,W,C"), head)
    assert (found.scores.tolist(), found.boxes.tolist()) == ([0.375], [[7, 5.5, 17, 18.5]])


@pytest.mark.parametrize(("classes", "layout"), [(3, "channels-first"), (2, "channels-last")])
def test_dimensions_that_contradict_it_are_refused(classes, layout):
    head = StatedHead([{"box": 4, "classes": classes}], layout, "cxcywh", "none")
    with pytest.raises(InputError, match=f"1x6x168 does not hold 4 box, {classes} classes"):
        detections(load("yolov8"), [np.zeros((1, 6, 168))], head)
