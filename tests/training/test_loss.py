from contextlib import suppress
from math import exp, log

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from anchorcli.base.errors import InputError
from anchorcli.detector.file import from_tables
from anchorcli.loading import load
from anchorcli.training.loss import multibox_loss


def strip(count=6, background="first", negative=0.5):
    """A row of `count` 10 px squares, side by side."""
    tables = {
        "version": 1,
        "input": {"height": 10, "width": 10 * count},
        "grid": {"strides": [10], "rounding": "ceil", "offset": 0.5},
        "anchors": {"kind": "table", "wh": [[[10, 10]]]},
        "matching": {"kind": "iou", "positive": 0.5, "negative": negative},
        "decoding": {"kind": "deltas", "weights": [10, 10, 5, 5]},
        "scores": {"activation": "softmax", "background": background},
    }
    return from_tables(tables).anchors()


# Only anchor 1, (10, 0, 20, 10), matches this box. Its target is (2, 0, 0, 0).
BOX = [[12, 0, 22, 10]]
DELTAS = np.zeros((6, 4))
DELTAS[1] = [-1, 0.5, 0, 0]
# Odds of the background and two classes: the background has 1/2, 1/4, 1/8, 1/5, 4/5 and 1/3.
LOGITS = np.log([[2, 1, 1], [1, 1, 2], [1, 3, 4], [1, 2, 2], [8, 1, 1], [1, 1, 1]])


def test_a_case_worked_by_hand():
    loss = multibox_loss(strip(), BOX, [2], DELTAS, LOGITS, alpha=2)
    assert (loss.positives, loss.negatives, loss.hard_negatives) == (1, 5, 3)
    assert loss.matches.tolist() == [[0, 1, 0]]
    assert loss.targets.tolist() == [[2, 0, 0, 0]]
    assert loss.mined.tolist() == [[0, 2], [0, 3], [0, 5]]
    assert loss.location == (3 - 0.5) + 0.5**2 / 2
    assert loss.confidence == pytest.approx(log(2) + log(8) + log(5) + log(3))
    assert loss.total == pytest.approx(log(240) + 2 * 2.625)
    assert loss.without_mining == pytest.approx(loss.total + log(2) + log(5 / 4))
    assert loss.notes == ()


def test_a_background_in_the_last_column_gives_the_same_loss():
    loss = multibox_loss(strip(background="last"), BOX, [2], DELTAS, LOGITS[:, [1, 2, 0]])
    assert loss.confidence == pytest.approx(log(240))


def test_an_ignored_anchor_is_never_mined():
    # Anchor 2, the hardest, has an IoU of 1/9.
    loss = multibox_loss(strip(negative=0.1), BOX, [2], DELTAS, LOGITS)
    assert (loss.negatives, loss.mined[:, 1].tolist()) == (4, [0, 3, 5])


def test_each_image_mines_for_its_own_positives_and_the_batch_divides():
    boxes = [[0, 0, 10, 10], *BOX, *BOX]
    tensors = np.stack([DELTAS] * 3), np.stack([LOGITS] * 3)
    loss = multibox_loss(strip(), boxes, [1, 2, 2], *tensors, image=[2, 0, 2], negative_ratio=1)
    assert loss.matches.tolist() == [[0, 1, 1], [2, 0, 0], [2, 1, 2]]
    assert loss.mined.tolist() == [[0, 2], [2, 2], [2, 3]]
    assert loss.confidence == pytest.approx(log(2 * 8 * 4 * 2 * 8 * 5) / 3)
    assert loss.location == pytest.approx(2 * 2.625 / 3)


@pytest.mark.parametrize(("ratio", "mined"), [(0, 0), (0.9, 0), (2.5, 2), (9, 5), (np.inf, 5)])
def test_mining_rounds_down_and_stops_at_the_last_negative(ratio, mined):
    loss = multibox_loss(strip(), BOX, [2], DELTAS, LOGITS, negative_ratio=ratio)
    assert loss.hard_negatives == mined
    assert loss.confidence == pytest.approx(log(2) + np.log([8, 5, 3, 2, 5 / 4][:mined]).sum())


def test_an_image_without_negatives_mines_none():
    loss = multibox_loss(strip(1), [[0, 0, 10, 10]], [1], DELTAS[:1], LOGITS[:1])
    assert (loss.hard_negatives, loss.total) == (0, pytest.approx(log(4)))


@pytest.mark.parametrize("boxes", [[], [[0, 0, 2, 2]]])
def test_no_positives_give_zero(boxes):
    loss = multibox_loss(strip(), boxes, [1] * len(boxes), DELTAS, LOGITS)
    assert (loss.positives, loss.hard_negatives, loss.total, loss.without_mining) == (0, 0, 0, 0)
    assert "no positives" in loss.notes[0]


@pytest.mark.parametrize("dtype", ["float16", ">f2", "float32", "float64"])
def test_logits_of_ten_thousand_give_exact_losses(dtype):
    signs = [[1, -1, -1], [1, -1, -1], [-1, 1, -1], [1, 1, 1], [-1, -1, -1], [-1, 1, 1]]
    loss = multibox_loss(strip(), BOX, [2], DELTAS, np.multiply(signs, 1e4).astype(dtype))
    expected = [0, 2e4, 2e4, log(3), log(3), 2e4 + log(2)]
    assert loss.cross_entropy[0] == pytest.approx(expected, rel=1e-12)
    assert loss.mined[:, 1].tolist() == [2, 3, 5]


@pytest.mark.parametrize("shift", [0, -200, 200])
def test_very_easy_negatives_are_still_ranked(shift):
    margins = [50, 0, 45, 60, 40, 55]
    logits = np.float32([[margin + shift, shift] for margin in margins])
    loss = multibox_loss(strip(), BOX, [1], DELTAS, logits)
    assert loss.mined[:, 1].tolist() == [0, 2, 4]
    assert loss.cross_entropy[0, 3] == pytest.approx(exp(-60), rel=1e-6, abs=0)


def test_an_untrained_network_costs_four_times_the_log_of_its_columns():
    anchors, boxes = load("ssd").anchors(), [[30, 40, 200, 260], [100, 100, 170, 150]]
    loss = multibox_loss(anchors, boxes, [3, 7], image=[0, 1], classes=20)
    zeros = np.zeros((2, 8732, 4)), np.zeros((2, 8732, 21))
    explicit = multibox_loss(anchors, boxes, [3, 7], *zeros, image=[0, 1])
    assert loss.confidence == pytest.approx(4 * log(21))
    assert loss.total == pytest.approx(explicit.total)
    assert loss.mined.tolist() == explicit.mined.tolist()
    assert multibox_loss(anchors, boxes, [3, 7]).confidence == pytest.approx(4 * log(8))


@given(
    st.sampled_from(["ssd300", "mmdet-ssd300", "ultraface", "torchvision-ssdlite320"]),
    st.sampled_from([0.5, 5, 60]),
    st.sampled_from(["float16", "float32", "float64"]),
    st.integers(0, 2**32),
)
def test_the_loss_equals_a_plain_sum_over_every_anchor(preset, spread, dtype, seed):
    rng, anchors = np.random.default_rng(seed), load(preset).anchors()
    corner = rng.uniform(0, 120, (5, 2))
    boxes = np.hstack([corner, corner + rng.uniform(5, 120, (5, 2))])
    labels, image = rng.integers(1, 9, 5), rng.integers(0, 2, 5)
    deltas, logits = (rng.normal(0, spread, (2, len(anchors), w)).astype(dtype) for w in (4, 9))
    loss = multibox_loss(anchors, boxes, labels, deltas, logits, image=image)

    wide = logits.astype(float)
    wide = np.roll(wide, 1, 2) if preset.startswith("mmdet") else wide
    entropy = np.logaddexp.reduce(wide, 2, keepdims=True) - wide
    at, anchor, box = loss.matches.T
    confidence = everything = entropy[at, anchor, labels[box]].sum()
    for index in range(2):
        negatives = np.sort(np.delete(entropy[index, :, 0], anchor[at == index]))[::-1]
        confidence += negatives[: 3 * np.sum(at == index)].sum()
        everything += negatives.sum()
    errors = abs(deltas[at, anchor] - loss.targets)
    location = np.sum(errors - np.minimum(errors, 1) + np.minimum(errors, 1) ** 2 / 2)
    expected = np.array([confidence, location, everything + location]) / len(at)
    assert [loss.confidence, loss.location, loss.without_mining] == pytest.approx(expected)
    for level in anchors.lattice.levels:
        here, own = (anchor >= level.start) & (anchor < level.stop), loss.levels[level.number]
        assert (own.positives, own.negatives) == (here.sum(), 2 * level.count - here.sum())
    assert sum(level.total for level in loss.levels.values()) == pytest.approx(loss.total)


def spoiled(tensor, value):
    tensor = tensor.copy()
    tensor[4, 1] = value
    return tensor


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"logits": spoiled(LOGITS, np.nan)}, "image 0, anchor 4, hold nan, where finite"),
        ({"logits": spoiled(LOGITS, -np.inf).astype("float16")}, "hold -inf"),
        ({"logits": spoiled(LOGITS, 1e300)}, "finite float32"),
        ({"deltas": spoiled(DELTAS, np.inf)}, "deltas of image 0, anchor 4"),
        ({"deltas": DELTAS[:5]}, r"\(5, 4\) float64, where \(images, 6, 4\) floats"),
        ({"deltas": DELTAS.reshape(1, -1)}, "Reshape"),
        ({"deltas": DELTAS.ravel()}, r"\(images, 6, 4\)"),
        ({"deltas": DELTAS[None][:0]}, r"\(images, 6, 4\)"),
        ({"deltas": [[1.0], []]}, "must be an array"),
        (
            {"deltas": LOGITS, "logits": DELTAS},
            r"\(1, 6, 4\) was expected.\nPass the deltas before",
        ),
        ({"deltas": np.stack([DELTAS] * 2)}, "2 images and the logits 1"),
        ({"deltas": np.stack([DELTAS] * 2), "logits": np.stack([LOGITS] * 2)}, "`image`"),
        ({"logits": LOGITS.astype("uint8")}, "dequantized"),
        ({"logits": LOGITS[:, :1]}, "at least 2 columns"),
        ({"logits": np.random.default_rng(0).dirichlet([1] * 3, 6)}, "probabilities"),
        ({"logits": np.random.default_rng(0).dirichlet([1] * 3, 6) * 0.992}, "probabilities"),
        ({"logits": None}, "only one tensor"),
        ({"labels": [3]}, "class 3 does not fit .* 2 classes"),
        ({"labels": [0]}, "0 is the background"),
        ({"labels": [1.5]}, "whole number"),
        ({"labels": [np.nan]}, "whole number"),
        ({"labels": ["cat"]}, "whole number"),
        ({"labels": [1, 1]}, "each box needs one class"),
        ({"classes": 5}, "classes=5"),
        ({"deltas": None, "logits": None, "classes": 1}, "class 2 does not fit"),
        ({"deltas": None, "logits": None, "image": [2**30]}, "limit"),
        ({"image": [1]}, "box 0 is in image 1, but the batch has 1 image"),
        ({"alpha": np.nan}, "alpha is nan"),
        ({"negative_ratio": -1}, "ratio -1"),
    ],
)
def test_bad_input_is_told_what_was_expected(changes, message):
    with pytest.raises(InputError, match=message):
        multibox_loss(strip(), BOX, **{"labels": [2], "deltas": DELTAS, "logits": LOGITS} | changes)


@pytest.mark.parametrize(
    ("preset", "settings", "message"),
    [
        ("retinanet", {}, "needs softmax scores, .* sigmoid"),
        ("ssd", {"scores.background": "none"}, "needs a background"),
        ("scrfd", {"scores.activation": "softmax", "scores.background": "last"}, "is distances"),
        (
            "yolox",
            {"scores": {"activation": "softmax", "background": "last"}},
            "by its predictions",
        ),
        ("ssd", {"matching": {"kind": "side-ratio", "max_ratio": 4}}, "one box for each anchor"),
    ],
)
def test_other_detectors_are_told_what_they_lack(preset, settings, message):
    with pytest.raises(InputError, match=message):
        multibox_loss(load(preset, settings).anchors(), BOX, [1])


@pytest.mark.parametrize(
    ("preset", "boxes", "message"),
    [
        ("ssd", [[250, 20, 600, 200]], "1 box centered outside"),
        ("retinaface", [[9, 9, 40, 40], [90, 90, 92, 92]], "1 box got no positive"),
        ("retinaface", [[9, 9, 40, 40]], "keypoints"),
    ],
)
def test_likely_mistakes_are_noted(preset, boxes, message):
    assert message in " ".join(multibox_loss(load(preset).anchors(), boxes, [1] * len(boxes)).notes)


def test_torchvisions_loss_is_reproduced(shared):
    data = np.load(shared / "reference/matching/ssd-loss.npz")
    inputs = (data[key] for key in ("gt_boxes", "gt_labels", "bbox_regression", "cls_logits"))
    loss = multibox_loss(load("torchvision-ssd300").anchors(), *inputs, image=data["gt_image"])
    assert loss.location == pytest.approx(data["loc_loss"], rel=1e-6)
    assert loss.confidence == pytest.approx(data["conf_loss"], rel=1e-6)
    assert loss.matches[:, :2].tolist() == data["match"][:, :2].tolist()
    assert loss.mined.tolist() == data["hard_negatives"].tolist()
    np.testing.assert_allclose(loss.targets, data["loc_targets"], atol=1e-5)


@given(st.lists(st.integers(0, 7), max_size=4), st.sampled_from("efdgi"), st.integers(0, 2**32))
def test_any_bytes_as_tensors_give_a_finite_loss_or_an_error(dimensions, dtype, seed):
    rng = np.random.default_rng(seed)
    shapes = ([6, 4], [6, 3]) if seed % 4 else (dimensions, dimensions[::-1])
    noise = (rng.bytes(int(np.prod(shape)) * np.dtype(dtype).itemsize) for shape in shapes)
    tensors = [np.frombuffer(b, dtype).reshape(s) for b, s in zip(noise, shapes, strict=True)]
    with suppress(InputError):
        assert 0 <= multibox_loss(strip(), BOX, [1], *tensors).total < np.inf


def test_outputs_may_have_their_anchors_last():
    anchors, rng = load("ssd300").anchors(), np.random.default_rng(0)
    deltas, logits = rng.normal(size=(8732, 4)), rng.normal(size=(8732, 3))
    rows, columns = (
        multibox_loss(anchors, [40, 40, 120, 100], [2], *tensors).total
        for tensors in ((deltas, logits), (deltas.T, logits.T[None]))
    )
    assert rows == columns


def test_made_up_logits_that_add_up_to_one_are_not_taken_for_probabilities():
    logits = np.resize([[0.5, 0.3, 0.2], [0.6, 0.25, 0.15], [1, 0, 0]], (6, 3))
    assert multibox_loss(strip(), BOX, [1], np.zeros((6, 4)), logits).total > 0


def test_logits_are_probabilities_only_if_they_are_varied_and_add_up_closely():
    logits = np.resize([[0.5, 0.3, 0.2], [0.6, 0.25, 0.15], [0.9, 0.07, 0.03]], (6, 3))
    with pytest.raises(InputError, match="probabilities"):
        multibox_loss(strip(), BOX, [1], np.zeros((6, 4)), logits)
    assert multibox_loss(strip(), BOX, [1], np.zeros((6, 4)), logits * 0.988).total > 0
