"""Every rule against the plain dense matcher, on seeded awkward boxes."""

from typing import get_args

import numpy as np
import pytest

from anchorcli.datasets.dataset import Dataset
from anchorcli.detector.matching_rules import AtssMatching, LowQuality
from anchorcli.detector.presets import preset_names, preset_source
from anchorcli.loading import load
from anchorcli.matching import Inputs, match, match_batch, match_inputs, rule_of
from tests.matching.dense import dense_match

LOW_QUALITY = get_args(LowQuality)
MATCHED = [name for name in preset_names() if rule_of(load(name)).known]


def awkward_boxes(rng, anchors, count=24):
    """Tiny, huge, thin, whole-pixel, duplicate, on-anchor, clustered and over-edge boxes."""
    ends = np.array(anchors.shape[::-1])
    center = rng.uniform(-0.05, 1.05, (count, 2)) * ends
    huddled = rng.random(count) < 0.4
    center[huddled] = center[0] + rng.normal(0, 5, (huddled.sum(), 2))
    side = np.exp(rng.uniform(0, np.log(2 * ends.max()), (count, 1)))
    sides = side * np.exp(rng.normal(0, rng.choice([0.2, 1], (count, 1)), (count, 2)))
    boxes = np.hstack([center - sides / 2, center + sides / 2])
    boxes[::3] = np.hstack([np.floor(boxes[::3, :2]), np.ceil(boxes[::3, 2:])])
    boxes[1] = anchors.boxes[rng.integers(len(anchors))]
    boxes[2] = anchors.boxes[rng.integers(len(anchors))]
    boxes[2, 2] = (boxes[2, 0] + boxes[2, 2]) / 2  # an IoU of exactly 0.5
    boxes[-3:] = boxes[rng.integers(count - 3, size=3)]
    if rng.random() < 0.2:
        boxes[rng.integers(count, size=2)] += 20_000
    return rng.permutation(boxes)


def check(anchors, boxes):
    ours, expected = match(anchors, boxes), dense_match(anchors, boxes)
    labels = ours.pairs if expected.labels.ndim == 2 else ours.labels
    np.testing.assert_array_equal(labels, expected.labels)
    np.testing.assert_array_equal(ours.best_iou, expected.best_iou)
    np.testing.assert_array_equal(ours.best_anchor, expected.best_anchor)
    assert ours.positives.tolist() == expected.positives
    assert ours.status.tolist() == expected.status
    reasons = ours.reason.tolist()
    if isinstance(anchors.detector.matching, AtssMatching):
        reasons = [r if r in (None, "crowded-out") else "shape or place" for r in reasons]
    assert reasons == expected.reason


def random_detector(rng, matching):
    """Odd strides, offsets, units and orders, with anchors that float32 cannot hold exactly."""
    settings = {
        "matching": matching,
        "grid.strides": [[8, 16], [5, 24], [32, 12]][rng.integers(3)],
        "grid.step": str(rng.choice(["stride", "side/grid", "floor(side/grid)"])),
        "grid.rounding": str(rng.choice(["ceil", "floor", "half-up"])),
        "grid.offset": [0, 0.5, {"x": 0.3, "y": 1}, "half-if-divisible"][rng.integers(4)],
        "grid.order": str(rng.choice(["row,column,base", "base,row,column"])),
        "anchors.sizes": [[16, 48], [6, 90], [21.3, 21.3]][rng.integers(3)],
        "anchors.scales_per_octave": int(rng.integers(1, 3)),
        "anchors.ratios": [[1], [0.5, 1, 2], [0.21, 3.1]][rng.integers(3)],
        "anchors.inclusive": bool(rng.random() < 0.25),
        "anchors.limit_to_input": bool(rng.random() < 0.25),
    }
    if matching["kind"] == "iou" and rng.random() < 0.3:
        settings["anchors.clamp"] = str(rng.choice(["corners", "center-size"]))
    return preset_source("retinanet").detector(settings)


def random_rule(rng, kind):
    if kind not in LOW_QUALITY:
        keys = {"side-ratio": {"max_ratio": 3}, "atss": {"top_k": int(rng.choice([3, 9, 40]))}}
        return {"kind": kind, **keys.get(kind, {})}
    positive, negative = [(0.5, 0.4), (0.7, 0.3), (0.5, 0.5), (0.2, 0)][rng.integers(4)]
    return {
        "kind": "iou",
        "positive": positive,
        "negative": negative,
        "negative_inclusive": bool(rng.random() < 0.3),
        "ignore_outside": [None, None, "crossing", "center"][rng.integers(4)],
        "low_quality": kind,
        "low_quality_min": [0, 0, 0.2][rng.integers(3)],
    }


@pytest.mark.parametrize("name", MATCHED)
def test_each_preset_equals_the_dense_matcher(name):
    detector = load(name)
    anchors = detector.anchors(None if detector.input.fixed or name == "ssd" else (256, 384))
    check(anchors, awkward_boxes(np.random.default_rng(len(name)), anchors, 16))


@pytest.mark.parametrize("kind", [*LOW_QUALITY, "side-ratio", "best-base", "atss"])
def test_each_rule_equals_the_dense_matcher_on_odd_lattices(kind):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        anchors = random_detector(rng, random_rule(rng, kind)).anchors(rng.integers(40, 130, 2))
        check(anchors, awkward_boxes(rng, anchors))


@pytest.mark.parametrize("kind", ["promote-ties", "bipartite"])
def test_the_paths_for_crowds_equal_the_dense_matcher(kind, monkeypatch):
    monkeypatch.setattr("anchorcli.matching.rules.iou._PROMOTION_CROWD", 0)
    monkeypatch.setattr("anchorcli.matching.rules.iou._BIPARTITE_CROWD", 0)
    test_each_rule_equals_the_dense_matcher_on_odd_lattices(kind)
    test_a_dataset_of_many_shapes_equals_its_images_one_by_one(kind, monkeypatch)


@pytest.mark.parametrize("seed", range(6))
def test_interleaved_copies_of_boxes_that_tie_pair_off_in_their_order(seed, monkeypatch):
    monkeypatch.setattr("anchorcli.matching.rules.iou._BIPARTITE_CROWD", 0)
    settings = {"matching.low_quality": "bipartite"}
    anchors = load("retinanet", settings, strides=[8], sizes=[24], scales=[1]).anchors(48)
    # These have one area, so each has the same IoU with every anchor that holds it.
    boxes = np.array([[20, 20, 24, 24], [22, 21, 26, 25], [19, 22, 27, 24]])
    check(anchors, boxes[np.random.default_rng(seed).integers(3, size=90)])


def test_atss_takes_the_first_of_two_cells_that_only_rounding_tells_apart():
    settings = {"matching": {"kind": "atss", "top_k": 3}, "grid.step": "side/grid"}
    detector = load("retinanet", settings, strides=[8, 16], sizes=[16, 48], scales=[1])
    for height in range(100, 110):
        anchors = detector.anchors((height, 100))
        for row in range(1, 8):
            y = row * anchors.lattice.levels[0].y.step
            check(anchors, [[80, y - 9, 93, y + 9]])  # midway between two rows


@pytest.mark.parametrize("low_quality", LOW_QUALITY)
def test_more_boxes_than_anchors(low_quality, monkeypatch):
    monkeypatch.setattr("anchorcli.matching.rules.iou._PROMOTION_CROWD", 100)
    monkeypatch.setattr("anchorcli.matching.rules.iou._BIPARTITE_CROWD", 100)
    monkeypatch.setattr("anchorcli.matching.rules.iou._BLOCK", 16)
    rng = np.random.default_rng(1)
    settings = {"matching.low_quality": low_quality}
    anchors = load("retinanet", settings, strides=[16], sizes=[24], scales=[1]).anchors(64)
    check(anchors, awkward_boxes(rng, anchors, 150))


@pytest.mark.parametrize("kind", [*LOW_QUALITY, "side-ratio", "best-base", "atss"])
def test_a_dataset_of_many_shapes_equals_its_images_one_by_one(kind, monkeypatch):
    monkeypatch.setattr("anchorcli.matching.batch._BATCH_BOXES", 40)
    monkeypatch.setattr("anchorcli.matching.batch._BATCH_PAIRS", 2000)
    for seed in range(3):
        rng = np.random.default_rng(seed)
        detector, shapes = (
            random_detector(rng, random_rule(rng, kind)),
            rng.integers(40, 130, (8, 2)),
        )
        anchors = [detector.anchors(shape) for shape in shapes]
        boxes = [awkward_boxes(rng, each, 10) for each in anchors]
        image = np.repeat(np.arange(8), 10)
        dataset = Dataset("csv", list("abcdefgh"), shapes, np.vstack(boxes), image, 0 * image, "a")
        inputs = Inputs.of_dataset(detector, dataset)
        tally, expected = match_inputs(detector, inputs), list(map(dense_match, anchors, boxes))
        for field in ("best_iou", "best_anchor", "positives", "status"):
            whole = np.concatenate([getattr(each, field) for each in expected])
            np.testing.assert_array_equal(getattr(tally, field), whole)
        assert tally.base_positives.sum() == tally.positives.sum()


def test_a_batch_in_any_order_equals_its_images_one_by_one(monkeypatch):
    monkeypatch.setattr("anchorcli.matching.batch._BATCH_BOXES", 10)
    rng = np.random.default_rng(0)
    anchors = load("torchvision-retinanet").anchors(128)
    boxes, image = awkward_boxes(rng, anchors, 40), rng.choice([0, 1, 3, 4], 40)
    result = match_batch(anchors, boxes, image, 6)
    assert (result.labels[[2, 5]] == -1).all()
    for index in (0, 1, 3, 4):
        rows = np.flatnonzero(image == index)
        expected = dense_match(anchors, boxes[rows])
        np.testing.assert_array_equal(result.labels[index], np.r_[rows, -2, -1][expected.labels])
        assert result.positives[rows].tolist() == expected.positives
