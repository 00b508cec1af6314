"""One frame through a `Decoder` and through its C file, beside a script of NumPy and OpenCV.

The outputs are synthetic, with each export's dimensions and types, and two objects. The scripts do
the least that works: one NMS for all classes, and no mapping back to the image. Those for faces
also decode the keypoints, and BlazeFace's averages overlapping detections, as MediaPipe does.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from anchorcli import Decoder, load
from benchmarks.harness import Comparison, seconds
from tests.models.decoding.compiled import Compiled
from tests.models.decoding.exports import quantized, scene, sigmoid

PEER = "a NumPy and OpenCV script"
MIN_SCORE, IMAGE, CALLS = 0.4, (480, 640), 50


def page() -> Iterator[Comparison]:
    yield from _compare(*_ssd())


def run() -> Iterator[Comparison]:
    for case in (
        _blazeface(),
        _retinaface(),
        _ultraface(),
        _yolov5(),
        _yolov8(False),
        _yolov8(True),
    ):
        yield from _compare(*case)


def _compare(job, preset, outputs, quant, script):
    decoder = Decoder(load(preset), outputs, quant=quant, image_shape=IMAGE, min_score=MIN_SCORE)
    with tempfile.TemporaryDirectory() as folder:
        in_c, _ = Compiled(decoder, Path(folder), "-O2").bound(outputs, IMAGE, MIN_SCORE)
    assert in_c() == len(decoder(outputs)) >= len(script()) > 0
    calls = (lambda: decoder(outputs), in_c, script)
    python, c, theirs = np.min([[*map(_each, calls)] for _ in range(10)], 0)
    yield Comparison(f"`Decoder()`, one frame of {job}", python, PEER, theirs)
    yield Comparison(f"Generated C, one frame of {job}", c, PEER, theirs)


def nms(centers, sizes, scores):
    boxes = np.hstack([centers - sizes / 2, sizes])
    return boxes[cv2.dnn.NMSBoxes(boxes, scores, MIN_SCORE, 0.45)]


def _each(call):
    return seconds(lambda: [call() for _ in range(CALLS)], 1) / CALLS


def _anchored(preset, size, classes, shape=None):
    anchors = load(preset).anchors(shape)
    deltas, logits = scene(anchors, 2, size, classes)
    low, high = anchors.boxes[:, :2], anchors.boxes[:, 2:]
    return deltas, sigmoid(logits - 1.5).astype("f"), (low + high) / 2, high - low


def _blazeface():
    centers = load("mediapipe-face-short").anchors().boxes.reshape(-1, 2, 2).mean(1)
    rng = np.random.default_rng(0)
    values, logits = rng.normal(0, 2, (896, 16)).astype("f"), np.full((896, 1), -6, "f")
    values[:, 2:4] += 40
    logits[[*range(140, 144), *range(370, 374)], 0] = rng.uniform(1, 3, 8)

    def script():
        kept = np.flatnonzero(logits[:, 0] > -0.4)
        kept = kept[np.argsort(-logits[kept, 0])]
        scores, rows = sigmoid(logits[kept, 0]), values[kept].reshape(-1, 8, 2)
        points, half = rows + centers[kept, None], rows[:, 1] / 2
        low, high, area = points[:, 0] - half, points[:, 0] + half, rows[:, 1].prod(1)
        table = np.hstack([low, high, points[:, 2:].reshape(-1, 12)])
        left, faces = np.ones(len(kept), bool), []
        while left.any():
            best = left.argmax()
            both = (np.minimum(high, high[best]) - np.maximum(low, low[best])).clip(0).prod(1)
            near = left & (both / (area + area[best] - both) > 0.3)
            faces.append(scores[near] @ table[near] / scores[near].sum())
            left &= ~near
        return faces

    return "BlazeFace, 896", "mediapipe-face-short", [values, logits], None, script


def _retinaface():
    deltas, face, centers, sizes = _anchored("retinaface", 110, 1, IMAGE)
    scores, marks = np.hstack([1 - face, face]), np.tile(deltas[:, :2], 5)

    def script():
        kept = np.flatnonzero(scores[:, 1] > MIN_SCORE)
        d, c, s = deltas[kept], centers[kept], sizes[kept]
        size = s * np.exp(d[:, 2:] * 0.2)
        boxes = np.hstack([c + d[:, :2] * 0.1 * s - size / 2, size])
        best = cv2.dnn.NMSBoxes(boxes, scores[kept, 1], MIN_SCORE, 0.4)
        points = c[best, None] + marks[kept[best]].reshape(-1, 5, 2) * 0.1 * s[best, None]
        return np.hstack([boxes[best], points.reshape(-1, 10)])

    return "RetinaFace, 12,600", "retinaface", [deltas, scores, marks], None, script


def _ultraface():
    deltas, face, centers, sizes = _anchored("ultraface", 110, 1)
    scores = np.hstack([1 - face, face])

    def script():
        kept = np.flatnonzero(scores[:, 1] > MIN_SCORE)
        d, s = deltas[kept], sizes[kept]
        return nms(centers[kept] + d[:, :2] * 0.1 * s, s * np.exp(d[:, 2:] * 0.2), scores[kept, 1])

    return "UltraFace, 4,420", "ultraface", [scores, deltas], None, script


def _ssd():
    deltas, scores, centers, sizes = _anchored("tf-ssd-mobilenet", 110, 90)
    (deltas, (scale, zero)), (scores, (unit, _)) = (
        quantized(tensor, np.uint8) for tensor in (deltas, np.hstack([scores[:, :1] * 0, scores]))
    )

    def script():
        best = scores[:, 1:].max(1)
        kept = np.flatnonzero(best > int(MIN_SCORE / unit))
        d, s = (deltas[kept].astype("f") - zero) * scale, sizes[kept]
        center = centers[kept] + d[:, 1::-1] * 0.1 * s
        return nms(center, s * np.exp(d[:, :1:-1] * 0.2), best[kept] * unit)

    quant = [(scale, zero), (unit, 0)]
    return "SSD MobileNet, 1,917 x 91, uint8", "tf-ssd-mobilenet", [deltas, scores], quant, script


def _decoded(preset, scores):
    """A finished YOLO export's rows, in which five anchors see each of two objects."""
    anchors, rng = load(preset).anchors().boxes, np.random.default_rng(0)
    centers = (anchors[:, :2] + anchors[:, 2:]) / 2 + rng.normal(0, 2, (len(anchors), 2))
    background = sigmoid(rng.normal(-7, 1, (len(anchors), scores)))
    rows = np.hstack([centers, rng.uniform(90, 110, centers.shape), background]).astype("f")
    for first in (2420, 4850):
        rows[first : first + 5, :2] = centers[first]
        rows[first : first + 5, 4 : scores - 75] = rng.uniform(0.7, 0.9, (5, 1))
    return rows


def _yolov5():
    rows = _decoded("yolov5", 81)

    def script():
        kept = rows[rows[:, 4] > MIN_SCORE]
        kept[:, 5:].argmax(1)
        return nms(kept[:, :2], kept[:, 2:4], kept[:, 4] * kept[:, 5:].max(1))

    return "YOLOv5, 25,200 x 85", "yolov5", [rows], None, script


def _yolov8(int8):
    columns, (scale, zero) = np.ascontiguousarray(_decoded("yolov8", 80).T), (1, 0)
    if int8:
        columns[:4] /= 640
        columns, (scale, zero) = quantized(columns, np.int8)
    least = int(MIN_SCORE / scale + zero) if int8 else MIN_SCORE

    def script():
        kept = columns[:, columns[4:].max(0) > least].T
        kept = (kept.astype("f") - zero) * scale if int8 else kept
        kept[:, 4:].argmax(1)
        return nms(kept[:, :2], kept[:, 2:4], kept[:, 4:].max(1))

    job = f"YOLOv8, 84 x 8,400{', int8' if int8 else ''}"
    return job, "yolov8", [columns], [(scale, zero)] if int8 else None, script
