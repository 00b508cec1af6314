"""Outputs whose input's shape is not given."""

from contextlib import suppress

import numpy as np
import pytest

from anchorcli import InputError, decode, decode_all, load
from tests.models.decoding.exports import export, said, scene, sigmoid

SMALLER = {"input.height": 320, "input.width": 512}
LEVELS = {"grid.strides": [8, 16, 32], "anchors.sizes": [32, 64, 128]}


@pytest.mark.parametrize("activate", [np.asarray, sigmoid])
@pytest.mark.parametrize("objects", [1, 5])
@pytest.mark.parametrize("shape", [(320, 512), (512, 320), (256, 640)])
def test_the_values_show_the_shape(shape, objects, activate):
    detector = load("torchvision-retinanet", SMALLER | LEVELS)
    deltas, logits = scene(detector.anchors(shape), objects, 45, classes=3)
    found = decode(detector, deltas, activate(logits))
    assert found.shape == shape
    assert said(found, "the values show") == (shape != (320, 512))


def test_values_that_cannot_tell_are_refused_unless_the_dimensions_do():
    detector = load("torchvision-retinanet", SMALLER)
    lattice = detector.lattice()
    rows = np.zeros((lattice.total, 4))
    with pytest.raises(InputError, match="shape='320x512' or shape='512x320'"):
        decode_all(detector, rows)
    assert decode_all(detector, export(rows, lattice, "AC,H,W")).shape == (320, 512)
    assert decode_all(detector.with_shape((512, 320)), rows).shape == (512, 320)


def test_decoded_fractions_of_a_turned_input_are_not_taken_for_another_layout():
    detector = load("ultraface")
    anchors = detector.anchors((320, 240))
    _, logits = scene(anchors, 3, 40)
    scores = np.hstack([sigmoid(-logits), sigmoid(logits)])
    found = decode(detector, anchors.boxes / [240, 320, 240, 320], scores, min_score=0.3)
    assert found.shape == (320, 240)
    np.testing.assert_allclose(found.boxes, anchors.boxes[found.anchors], atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("objects", range(8, 32, 3))
@pytest.mark.parametrize("shape", [(320, 512), (256, 640)])
def test_evenly_spaced_objects_never_give_a_wrong_shape(shape, objects, seed):
    detector = load("torchvision-retinanet", SMALLER | LEVELS)
    deltas, logits = scene(detector.anchors(shape), objects, 45, classes=3, seed=seed)
    with suppress(InputError):
        assert decode(detector, deltas, sigmoid(logits)).shape == shape


@pytest.mark.parametrize("activate", [np.asarray, sigmoid])
@pytest.mark.parametrize("given", ["shape", "image_shape"])
def test_a_shape_typed_width_first_is_refused(given, activate):
    detector = load("torchvision-retinanet", LEVELS | {"resize.short": 320})
    deltas, logits = scene(detector.anchors((320, 512)), 4, 45, classes=3)
    outputs = [deltas, activate(logits)]
    assert len(decode(detector, outputs, **{given: (320, 512)})) >= 4
    with pytest.raises(InputError, match="was 320x512, not 512x320"):
        decode(detector, outputs, **{given: (512, 320)})
    assert decode(detector, outputs, layout="channels-last", **{given: (512, 320)}).shape[0] == 512


def test_an_export_at_another_shape_with_as_many_anchors_is_refused_for_an_image():
    detector = load("scrfd", {"decoding.keypoints": 0})
    deltas, logits = scene(detector.anchors((512, 800)), 5, 60)
    with pytest.raises(InputError, match="was 512x800, not 640x640"):
        decode(detector, deltas, logits, image_shape=(1080, 1920))


@pytest.mark.parametrize("objects", [6, 10, 24, 60])
@pytest.mark.parametrize("shape", [(320, 512), (256, 640)])
def test_evenly_spaced_objects_never_refute_the_right_shape(shape, objects):
    detector = load("torchvision-retinanet", LEVELS)
    deltas, logits = scene(detector.anchors(shape), objects, 38, classes=3)
    assert len(decode(detector, deltas, logits, shape=shape)) >= objects


def test_a_made_up_run_of_scores_does_not_refute_the_shape():
    detector = load("torchvision-retinanet", LEVELS)
    logits = np.full((detector.lattice((320, 512)).total, 1), -9.0)
    logits[:500, 0] = np.linspace(3, 1, 500)
    assert len(decode(detector, np.zeros((len(logits), 4)), logits, shape=(320, 512)))
