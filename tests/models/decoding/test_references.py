"""The frameworks' own decoded boxes."""

import json

import numpy as np
import pytest

from anchorcli.loading import load
from anchorcli.models.decoding.decoder import decode, decode_all


@pytest.mark.parametrize("preset", ["torchvision-retinanet", "torchvision-ssd300"])
def test_torchvision(shared, preset):
    data = np.load(shared / f"reference/decode/{preset}.npz")
    detector, shape = load(preset), tuple(data["image_hw"])
    raw = np.zeros((detector.lattice(shape).total, 4), np.float16)
    raw[data["anchor_index"]] = data["deltas"]
    boxes = decode_all(detector, raw, shape=shape).boxes[data["anchor_index"]]
    # Their anchors are float32, and the largest deltas multiply that rounding by 62.5.
    np.testing.assert_allclose(boxes, data["boxes"], atol=2e-3)


@pytest.mark.parametrize("state", ["raw", "decoded"])
def test_yolov5(shared, state):
    data = np.load(shared / "reference/decode/yolov5.npz")
    center, size, objectness, classes = np.hsplit(data["decoded"], [2, 4, 5])
    found = decode(
        load("yolov5", {"nms": None}), data[state], shape=(64, 96), min_score=0, nms=False
    )
    order = found.anchors.argsort()
    boxes = np.hstack([center - size / 2, center + size / 2])
    np.testing.assert_allclose(found.boxes[order], boxes, atol=1e-9)
    np.testing.assert_allclose(found.scores[order], (objectness * classes).max(1), atol=1e-12)
    assert found.classes[order].tolist() == classes.argmax(1).tolist()


@pytest.mark.parametrize("case", ["blazeface-square", "blazeface-letterbox"])
@pytest.mark.parametrize("stage", ["before_nms", "final"])
@pytest.mark.parametrize("form", [np.asarray, np.transpose, np.ravel, lambda x: x.T.ravel()])
def test_blazeface(shared, case, stage, form):
    folder = shared / "reference/decode" / case
    expected = json.loads((folder / "expected.json").read_text())
    height, width = expected["image_hw" if stage == "final" else "tensor_hw"]
    raw = [form(np.load(folder / f"{name}.npy")) for name in ("regressors", "scores")]
    found = decode(
        load("mediapipe-face-short"), raw, image_shape=(height, width), nms=stage == "final"
    )
    faces = sorted(expected[stage], key=lambda face: -face["score"])
    corner, size = np.hsplit(
        np.array([face["xywh"] for face in faces]) * [width, height, width, height], 2
    )
    points = np.array([face["keypoints"] for face in faces]) * [width, height]
    np.testing.assert_allclose(found.boxes, np.hstack([corner, corner + size]), atol=1e-4)
    np.testing.assert_allclose(found.keypoints, points, atol=1e-4)
    np.testing.assert_allclose(found.scores, [face["score"] for face in faces], atol=1e-6)
    if stage == "before_nms":
        assert found.anchors.tolist() == [face["anchor_index"] for face in faces]
