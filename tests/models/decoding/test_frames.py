"""A `Decoder` on frame after frame."""

import pickle

import numpy as np
import pytest

from anchorcli import Decoder, InputError, decode, dequantize, load
from tests.models.decoding.exports import export, quantized, said, scene, sigmoid

DETECTOR = load("mmdet-retinanet")
ANCHORS = DETECTOR.anchors((96, 128))


def frame(seed, form="AC,H,W"):
    return [export(rows, ANCHORS.lattice, form) for rows in scene(ANCHORS, 1 + seed, 30, 3, seed)]


@pytest.mark.parametrize("form", ["AC,H,W", "N,C", "C,N", "H,W,AC"])
def test_each_frame_gives_what_decode_gives(form):
    decoder = Decoder(DETECTOR, *frame(0, form), shape=ANCHORS.shape)
    for seed, image in [(1, None), (2, (300, 200)), (3, (480, 640)), (2, None)]:
        found = decoder(*frame(seed, form), image_shape=image)
        expected = decode(DETECTOR, *frame(seed, form), shape=ANCHORS.shape, image_shape=image)
        assert len(found) >= seed
        assert (found.boxes.tolist(), found.image_shape) == (
            expected.boxes.tolist(),
            expected.image_shape,
        )
        assert found.scores.tolist() == expected.scores.tolist()


def test_a_frame_does_not_change_what_was_settled():
    deltas, logits = scene(ANCHORS, 1, 30)
    decoder = Decoder(DETECTOR, deltas, logits, shape=ANCHORS.shape)
    # Alone, these would be taken for probabilities.
    assert decoder(deltas, np.zeros_like(logits)).scores[0] == 0.5


def test_results_outlive_the_callers_buffers_and_both_pickle():
    deltas, logits = scene(ANCHORS, 2, 30)
    decoder = pickle.loads(pickle.dumps(Decoder(DETECTOR, deltas, logits, shape=ANCHORS.shape)))
    found = decoder(deltas, logits)
    before = found.boxes.tolist()
    deltas[:], logits[:] = 0, -9
    assert (pickle.loads(pickle.dumps(found)).boxes.tolist(), len(before)) == (before, 2)
    assert not found.boxes.flags.writeable
    assert not len(decoder(deltas, logits))


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16])
def test_quantized_levels_each_have_their_own_scale(dtype):
    tensors, quants = zip(*(quantized(t, dtype) for part in frame(3) for t in part), strict=True)
    found = Decoder(DETECTOR, *tensors, quant=quants, shape=ANCHORS.shape)(*tensors)
    floats = [dequantize(tensor, *quant) for tensor, quant in zip(tensors, quants, strict=True)]
    expected = decode(DETECTOR, floats, shape=ANCHORS.shape)
    assert found.anchors.tolist() == expected.anchors.tolist() != []
    np.testing.assert_allclose(found.boxes, expected.boxes, atol=1e-3)


def test_chosen_anchors_values_and_scores():
    deltas, logits = scene(ANCHORS, 3, 30, 3)
    outputs = [export(rows, ANCHORS.lattice, "AC,H,W") for rows in (deltas, logits)]
    values, chosen = (
        Decoder(DETECTOR, *outputs, shape=ANCHORS.shape).read(*outputs),
        [2300, 5, 1800],
    )
    assert (values.box_values(np.array(chosen)) == deltas[chosen]).all()
    np.testing.assert_allclose(values.scores(np.array(chosen)), sigmoid(logits[chosen]))
    np.testing.assert_allclose(values.best_scores(), sigmoid(logits).max(1))


def test_another_frames_form_or_bad_numbers_are_refused():
    deltas, logits = scene(ANCHORS, 1, 30)
    decoder = Decoder(DETECTOR, deltas, logits, shape=ANCHORS.shape)
    for outputs in [(logits, deltas), (deltas,), (deltas, logits.astype(float)), ()]:
        with pytest.raises(InputError, match="but the sample's were"):
            decoder(*outputs)
    for outputs in [(deltas * np.nan, logits), (deltas, logits * np.nan)]:
        with pytest.raises(InputError, match="NaN"):
            decoder(*outputs)
    assert (decoder(np.asfortranarray(deltas), logits).boxes == decoder(deltas, logits).boxes).all()


@pytest.mark.parametrize(
    ("quant", "words"),
    [
        (None, "it is quantized"),
        ((0.1, 0), "one `quant` for 2 tensors"),
        ([(0.1, 0), None], "it is quantized"),
        ([(0.1, 0), (-1, 0)], "not a valid quantization"),
        ([(0.1, 0), (1, 2, 3)], "3 numbers"),
    ],
)
def test_bad_quantization_is_refused(quant, words):
    with pytest.raises(InputError, match=words):
        decode(load("ssd300"), np.zeros((8732, 4), "b"), np.zeros((8732, 2), "b"), quant=quant)


def test_rows_by_cell_keep_their_order_and_name_their_anchors():
    detector = load("yolov5")
    lattice = detector.lattice(64)
    rows = np.tile([0.0, 0, 0, 0, -9, 0], (lattice.total, 1))
    rows[4, 4:] = 9  # The second cell's second anchor, of the 64 cells of the first level.
    found = decode(detector, rows, shape=64, layout="channels-last")
    assert (found.rows.tolist(), found.anchors.tolist()) == ([4], [65])
    assert not said(found, "assumed")
