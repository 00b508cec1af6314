"""Every preset, on tensors in the layout and state that its framework exports."""

import numpy as np
import pytest

from anchorcli.detector.presets import preset_names
from anchorcli.loading import load
from anchorcli.models.decoding.decoder import decode
from tests.models.decoding.exports import export, noise, sigmoid, softmax

RAW = np.array([0.3, -0.2, 0.4, 0.1])


def deltas(shift=1, growth=1, order=(0, 1, 2, 3)):
    x, y, w, h = RAW[list(order)]
    return lambda c, s, _: (c + s * [x, y] / shift, s * np.exp(np.array([w, h]) / growth))


def corners(c, s, _):
    return c + s * (RAW[:2] + RAW[2:]) / 10, s + s * (RAW[2:] - RAW[:2]) / 5


def pixels(c, *_):
    return c + RAW[:2], RAW[2:]


def distances(c, _, stride):
    return c + stride * (RAW[2:] - RAW[:2]) / 2, stride * (RAW[:2] + RAW[2:])


def yolo(scale, squared=False):
    growth = 4 * sigmoid(RAW[2:]) ** 2 if squared else np.exp(RAW[2:])
    return lambda c, s, stride: (c + stride * scale * (sigmoid(RAW[:2]) - 0.5), s * growth)


SSD, TF, YX = deltas(10, 5), deltas(10, 5, (1, 0, 3, 2)), deltas(order=(1, 0, 3, 2))
MAPS, ROWS = "AC,H,W", "N,C"

# The formula, the layout, the score columns (b is the background, o the objectness), and whether
# they are activated.
PRESETS = {
    "retinanet": (deltas(), ROWS, "ccc", False),
    "keras-retinanet": (corners, ROWS, "ccc", True),
    "pytorch-retinanet": (SSD, ROWS, "ccc", True),
    "torchvision-retinanet": (deltas(), ROWS, "ccc", False),
    "torchvision-fasterrcnn": (deltas(), MAPS, "c", False),
    "torchvision-ssd300": (SSD, ROWS, "bcc softmax", False),
    "torchvision-ssdlite320": (SSD, ROWS, "bcc softmax", False),
    "detectron2-retinanet": (deltas(), MAPS, "ccc", False),
    "detectron2-rpn": (deltas(), MAPS, "c", False),
    "mmdet-retinanet": (deltas(), MAPS, "ccc", False),
    "mmdet-rpn": (deltas(), MAPS, "c", False),
    "mmdet-ssd300": (SSD, MAPS, "ccb softmax", False),
    "mmdet-ssd512": (SSD, MAPS, "ccb softmax", False),
    "ssd": (SSD, ROWS, "bcc softmax", False),
    "ssd300": (SSD, "NC", "bcc softmax", True),
    "ssd512": (SSD, "NC", "bcc softmax", False),
    "tf-ssd-mobilenet": (TF, ROWS, "bcc", True),
    "tf-ssd-fpnlite": (TF, ROWS, "bcc", False),
    "efficientdet-d0": (YX, MAPS, "ccc", False),
    "efficientdet-lite0": (YX, "H,W,AC", "ccc", True),
    "mediapipe-face-short": (pixels, ROWS, "c", False),
    "mediapipe-face-full": (pixels, ROWS, "c", False),
    "mediapipe-palm": (pixels, ROWS, "c", False),
    "mediapipe-pose": (pixels, ROWS, "c", False),
    "mediapipe-model-maker": (YX, ROWS, "bcc", True),
    "retinaface": (SSD, ROWS, "bc softmax", True),
    "scrfd": (distances, "n,C", "c", True),
    "ultraface": (SSD, ROWS, "bc softmax", True),
    "yolov3": (yolo(1), MAPS, "occ", False),
    "yolov4-tiny": (yolo(1.05), MAPS, "occ", False),
    "yolov5": (yolo(2, True), "A,H,W,C", "occ", False),
    "yolov7": (yolo(2, True), "A,H,W,C", "occ", False),
    "yolov8": (distances, "C,N", "ccc", False),
    "yolo11": (distances, "C,N", "ccc", False),
    "yolo26": (distances, "C,N", "ccc", False),
    "yolox": (deltas(), ROWS, "occ", True),
    "caffe-mobilenet-ssd": (SSD, "NC", "bcc softmax", True),
    "pytorch-ssd-mobilenet": (SSD, ROWS, "bcc softmax", True),
    "mediapipe-palm-256": (pixels, ROWS, "c", False),
    "mediapipe-face-back": (pixels, ROWS, "c", False),
    "yolov2": (yolo(1), MAPS, "occ softmax", False),
    "yolov5-p6": (yolo(2, True), "A,H,W,C", "occ", False),
    "yolact": (SSD, ROWS, "bcc softmax", True),
    "matterport-mask-rcnn": (TF, ROWS, "bc softmax", True),
    "nanodet": (distances, "n,C", "ccc", True),
    "nanodet-plus": (distances, ROWS, "ccc", True),
    "picodet": (distances, "n,C", "ccc", True),
    "yunet": (deltas(), "n,C", "oc", True),
    "py-faster-rcnn": (deltas(), MAPS, "bc softmax", False),
}
KEYPOINTS = {
    "mediapipe-face-short": 6,
    "mediapipe-face-full": 6,
    "mediapipe-palm": 7,
    "mediapipe-palm-256": 7,
    "mediapipe-face-back": 6,
    "mediapipe-pose": 4,
    "retinaface": 5,
    "scrfd": 5,
    "yunet": 5,
}
BINS = {"yolov8": 16, "yolo11": 16, "nanodet": 8, "nanodet-plus": 8, "picodet": 8}


def test_every_preset_is_listed():
    assert sorted(PRESETS) == preset_names()


def scores_for(lattice, anchor, columns, activated):
    """(N, C) scores in which `anchor` alone holds the last class, with that class and its score."""
    letters = columns.split()[0]
    logits = noise(lattice, len(letters)) + [2 if letter == "b" else -8 for letter in letters]
    column = letters.rindex("c")
    logits[anchor] = [3 if k == column or x == "o" else -4 for k, x in enumerate(letters)]
    scores = softmax(logits) if "softmax" in columns else sigmoid(logits)
    if columns == "occ softmax":
        scores = np.hstack([sigmoid(logits[:, :1]), softmax(logits[:, 1:])])
    score = scores[anchor, column] * (scores[anchor, 0] if "o" in letters else 1)
    return scores if activated else logits, column - ("o" in letters), score


def tensors_for(name, lattice, anchor, scores):
    """The framework's outputs, in its order, with `RAW` at `anchor` and keypoints of (1, -2)."""
    form, columns = PRESETS[name][1:3]
    boxes, points = noise(lattice, 4), np.zeros((lattice.total, 2 * KEYPOINTS.get(name, 0)))
    boxes[anchor], points[anchor] = RAW, [1, -2] * KEYPOINTS.get(name, 0)
    if name in BINS:
        boxes = noise(lattice, 4 * BINS[name])
        shares = np.full((4, BINS[name]), 1e-12)
        shares[:, 0], shares[:, 1] = 1 - np.abs(RAW), np.abs(RAW)
        boxes[anchor] = np.log(shares).ravel()
    if name == "py-faster-rcnn":
        return export(scores, lattice, "CA,H,W") + export(boxes, lattice, form)
    if name == "yunet":
        parts = [scores[:, 1:], scores[:, :1], boxes, points]
    elif name == "nanodet-plus":
        parts = [np.hstack([scores, boxes])]
    elif "o" in columns.split()[0]:
        parts = [np.hstack([boxes, scores])]
    elif name in ("scrfd", "retinaface"):
        parts = [scores, boxes, points]
    else:
        parts = [np.hstack([boxes, points]), scores]
    return [tensor for part in parts for tensor in export(part, lattice, form)]


@pytest.mark.parametrize("flat", [False, True], ids=["npy", "bin"])
@pytest.mark.parametrize("name", PRESETS)
def test_a_planted_object_decodes_by_the_frameworks_formula(name, flat):
    formula, _, columns, activated = PRESETS[name]
    detector = load(name)
    anchors = detector.anchors(None if detector.input.fixed else (384, 512))
    lattice = anchors.lattice
    level = min(lattice.levels, key=lambda level: abs(level.stride - 16))
    anchor = level.index(level.rows // 2, level.columns // 2 + 1, min(level.per_cell - 1, 3))
    scores, label, score = scores_for(lattice, anchor, columns, activated)
    tensors = tensors_for(name, lattice, anchor, scores)

    raw = [tensor.ravel() for tensor in tensors] if flat else tensors
    found = decode(detector, raw, shape=lattice.shape, min_score=0.5)

    low, high = anchors.boxes[anchor].astype(float).reshape(2, 2)
    high += name == "py-faster-rcnn"
    center, size = formula((low + high) / 2, high - low, level.stride)
    if name in BINS:  # Its bins cannot give RAW's negative distance, so that one is mirrored.
        center, size = np.add(center, [0, -0.2 * 16]), np.add(size, [0, 0.4 * 16])
    assert (found.anchors.tolist(), found.classes.tolist()) == ([anchor], [label])
    assert found.scores[0] == pytest.approx(score**0.5 if name == "yunet" else score, abs=1e-6)
    assert found.boxes[0] == pytest.approx([*center - size / 2, *center + size / 2], abs=1e-3)
    unit = {"retinaface": (high - low) / 10, "scrfd": 16, "yunet": 16}.get(name, 1)
    point = (low + high) / 2 + np.array([1, -2]) * unit
    assert found.keypoints[0] == pytest.approx(np.tile(point, (KEYPOINTS.get(name, 0), 1)))
