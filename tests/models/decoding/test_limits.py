"""The limits on candidates and detections, against a plain version that takes every candidate."""

from collections import Counter

import numpy as np
import pytest

from anchorcli import decode, load
from tests.models.decoding.exports import said, scene
from tests.models.decoding.test_decoder import BOX, detect
from tests.models.decoding.test_nms import plain_owners


@pytest.mark.parametrize("step", [0, 0.5], ids=["distinct", "quantized"])
@pytest.mark.parametrize("per", ["image", "level", "class"])
@pytest.mark.parametrize(("classes", "cap", "most"), [(1, 20, 8), (3, 20, 500), (9, 50, 30)])
def test_only_the_best_candidates_enter_suppression(classes, cap, most, per, step):
    limits = {"nms.max_candidates": cap, "nms.candidates_per": per, "nms.max_detections": most}
    detector = load("retinanet", limits)
    lattice = detector.lattice(64)
    logits = np.random.default_rng(0).normal(-6, 2, (lattice.total, classes))
    logits = (logits / step).round() * step if step else logits
    found = decode(detector, np.zeros((lattice.total, 4)), logits, shape=64, min_score=0.01)

    taken, pairs = Counter(), []
    for flat in np.argsort(-logits.ravel(), kind="stable")[: (logits > -4.595).sum()]:
        anchor, label = lattice.locate(flat // classes), flat % classes
        group = {"image": 0, "level": anchor.level, "class": label}[per]
        taken[group] += 1
        if taken[group] <= cap:
            pairs.append((anchor.anchor, label, *anchor.box))
        if min(taken.values()) > cap and per == "image":
            break
    table = np.array(pairs)
    kept = table[plain_owners(table[:, 2:], table[:, 1], 0.5) == np.arange(len(table))][:most]
    assert np.stack([found.anchors, found.classes], 1).tolist() == kept[:, :2].tolist()


def test_a_crowd_exhausts_retinanets_candidates_and_a_note_says_so():
    detector = load("torchvision-retinanet")
    anchors = detector.anchors((480, 640))
    crowd, few = (scene(anchors, objects, 38) for objects in (108, 4))
    found = decode(detector, *crowd, shape=anchors.shape, min_score=0.3)
    assert len(found) < 108
    assert said(found, "best 1,000 candidates per level")
    unlimited = load("torchvision-retinanet", {"nms.max_candidates": None})
    assert len(decode(unlimited, *crowd, shape=anchors.shape, min_score=0.3)) == 108
    assert not said(decode(detector, *few, shape=anchors.shape), "keeps only")


APART = {
    k: [20 * k, 0, 20 * k + 9, 9, 0.9 - k / 10 if k < 3 else 0, 0.5 * (k == 3)] for k in range(4)
}


@pytest.mark.parametrize(
    ("settings", "kept", "words"),
    [
        ({"nms.max_per_class": 2}, [0, 1, 3], "2 detections per class"),
        ({"nms.max_detections": 3}, [0, 1, 2], "a score of 0.50 was left out"),
        ({"nms.max_detections": 4}, [0, 1, 2, 3], None),
        ({"nms.min_size": 9}, [], None),
        ({"nms.min_size": 8.9}, [0, 1, 2, 3], None),
    ],
)
def test_limits_on_the_detections(settings, kept, words):
    found = detect("retinanet", APART, settings)
    assert found.anchors.tolist() == kept
    assert said(found, words or "keeps only") == bool(words)


@pytest.mark.parametrize(("kind", "kept"), [("greedy", [0, 2]), ("fast", [0])])
def test_in_fast_nms_a_suppressed_box_still_suppresses(kind, kept):
    chain = {k: [*np.add(BOX, [3 * k, 0, 3 * k, 0]), 0.9 - k / 10] for k in range(3)}
    assert detect("retinanet", chain, {"nms.kind": kind}).anchors.tolist() == kept
