"""The generated C, compiled with the system's compiler and compared with the Python decoder."""

import shutil
import subprocess

import numpy as np
import pytest

from anchorcli import Decoder, InputError, load
from anchorcli.base.boxes import from_xyxy
from tests.models.decoding.compiled import STRICT, Compiled
from tests.models.decoding.exports import export, quantized, sigmoid, softmax
from tests.models.decoding.test_box_forms import finished

needs_a_compiler = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler, cc")

POSE = {"decoding.keypoints": 2, "decoding.keypoint_values": 3, "decoding.keypoint_gain": 2}
FEW = {"nms.max_candidates": 300, "nms.max_per_class": 20}
# The preset, its settings, the layout, the stored type, and what the export has applied.
CASES = [
    ("torchvision-retinanet", FEW, "N,C", "float32", ""),
    ("keras-retinanet", {"decoding.keypoints": 1}, "C,N", "int8", "scores"),
    ("mmdet-rpn", FEW, "AC,H,W", "int16", ""),
    ("mmdet-ssd300", {"anchors.clamp": "corners"}, "AC,H,W", "float64", ""),
    ("pytorch-ssd-mobilenet", FEW, "N,C", "uint8", "scores"),
    ("matterport-mask-rcnn", {}, "N,C", "float32", ""),
    ("mediapipe-palm", {}, "N,C", "uint8", ""),
    ("retinaface", {"resize.kind": "stretch"}, "N,C", "float32", "scores"),
    ("yunet", FEW, "n,C", "float32", "scores"),
    ("picodet", FEW, "n,C", "int8", "scores"),
    ("yolov2", {}, "AC,H,W", "float32", ""),
    ("yolov4-tiny", {}, "H,W,AC", "uint8", "scores sigmoid"),
    ("yolov5", {}, "A,H,W,C", "float32", ""),
    ("yolov7", {}, "N,C", "uint8", "scores cxcywh"),
    ("yolov8", POSE, "C,N", "float32", ""),
    ("yolov8", {}, "C,N", "int8", "scores yxyx"),
    ("yolox", {}, "N,C", "float32", "scores"),
]


def sample(preset, settings, form, dtype, applied, seed=0):
    """A detector, random outputs with many candidates, and the keywords that decode them."""
    detector, rng = load(preset, settings), np.random.default_rng(seed)
    shape = None if detector.input.fixed or detector.grid.last_convs else (128, 192)
    lattice, coder, rules = detector.lattice(shape), detector.decoding, detector.scores
    weights = np.array(getattr(coder, "weights", 1), float)
    boxes = rng.normal(0.1, 0.3, (lattice.total, coder.box_width)) * weights
    classes = rng.normal(-5, 2, (lattice.total, 1 if "palm" in preset else 18))
    if rules.background != "none":
        classes[:, 0 if rules.background == "first" else -1] += 6
    parts = [boxes, classes, rng.normal(-1, 2, (lattice.total, int(rules.objectness)))]
    if "scores" in applied:
        parts[1:] = (
            (softmax if rules.activation == "softmax" else sigmoid)(classes),
            sigmoid(parts[2]),
        )
    box_form = applied.removeprefix("scores").strip() or "raw"
    if box_form == "sigmoid":
        parts[0] = sigmoid(boxes)
    elif box_form != "raw":
        parts[0] = from_xyxy(finished(detector, shape) / (shape[::-1] * 2), box_form)
    parts.append(rng.normal(0, 1, (lattice.total, coder.keypoints * coder.keypoint_values)))
    tensors = [t for part in parts if part.size for t in export(part, lattice, form)]
    pairs = [(t.astype(dtype), None) if "float" in dtype else quantized(t, dtype) for t in tensors]
    tensors, quant = zip(*pairs, strict=True)
    return detector, tensors, {"shape": lattice.shape, "quant": quant, "boxes": box_form}


@needs_a_compiler
@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case[0]}-{case[3]}")
def test_the_c_gives_the_decoders_detections(case, tmp_path):
    detector, tensors, options = sample(*case)
    decoder = Decoder(detector, *tensors, **options, min_score=1 / 32)
    compiled = Compiled(decoder, tmp_path)
    for image in [(427, 640), (50, 40), (800, 1200)]:
        expected, found = decoder(*tensors, image_shape=image), compiled(tensors, image, 1 / 32)
        assert len(found) == len(expected) > 3
        assert found["class"].tolist() == expected.classes.tolist()
        np.testing.assert_allclose(found["score"], expected.scores, atol=1e-6)
        np.testing.assert_allclose(found["box"], expected.boxes, rtol=0, atol=0.01)
        np.testing.assert_allclose(found["points"], expected.keypoints, rtol=0, atol=0.01)
    assert (compiled(tensors, image, 1 / 32, capacity=3) == found[:3]).all()
    assert not len(compiled(tensors, image, 1 / 32, capacity=0))


MAIN = """
#include <stdio.h>
#define PALM_DECLARATIONS_ONLY
#include "palm.c"
#include "yolo.c"
static uint8_t bytes[1 << 20];
int main(void) {
    const void *outputs[9];
    palm_detection palms[3];
    yolo_detection things[3];
    for (int k = 0; k < 9; k++) outputs[k] = bytes;
    for (int k = 0; k < 1 << 20; k++) bytes[k] = (uint8_t)(k * 37 % 251);
    printf("%d %d", palm_decode(outputs, 480, 640, 0.5f, palms, 3),
        yolo_decode(outputs, 0, 0, 0, things, 3));
    return 0;
}
"""


@needs_a_compiler
@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler, c++")
def test_two_are_small_and_link_together_from_c_and_cpp_under_the_sanitizers(tmp_path):
    def run(*command):
        return subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True)

    for name, case in {"palm": CASES[6], "yolo": CASES[11]}.items():
        detector, tensors, options = sample(*case)
        source = Decoder(detector, *tensors, **options).to_c(name, "RGB */ oops /* ??/\n\\")
        (tmp_path / f"{name}.c").write_text(source)
    (tmp_path / "main.cpp").write_text(MAIN)
    run("cc", "-std=c99", *STRICT, "-O2", "-c", "palm.c", "-o", "small.o")
    assert (tmp_path / "small.o").stat().st_size < 8192
    sanitizers = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    run("cc", "-std=c99", *sanitizers, "-c", "palm.c")
    run("c++", *STRICT, *sanitizers, "main.cpp", "palm.o", "-o", "main")
    assert run("./main").stdout == "3 3"


def test_the_opening_comment_says_what_the_model_needs():
    detector, tensors, options = sample(*CASES[6])
    source = Decoder(detector, *tensors, **options).to_c("palm", "RGB, value / 255")
    comment = " ".join(source[: source.index("*/")].replace("*", "").split())
    for words in ("fit inside 192x192", "in the center", "RGB, value / 255", "1x2016x4 uint8"):
        assert words in comment


@pytest.mark.parametrize(
    ("settings", "dtype", "options", "name", "words"),
    [
        ({}, "float32", {}, "9 lives", "cannot start a name"),
        ({}, "float32", {"nms": False}, "a", "always applies NMS"),
        ({"nms.kind": "fast"}, "float32", {}, "a", "Fast NMS"),
        ({}, "float16", {}, "a", "cannot read the box from float16"),
        ({"resize": None}, "float32", {}, "a", "resize is not known"),
    ],
)
def test_what_the_c_cannot_do_is_refused(settings, dtype, options, name, words):
    detector, tensors, more = sample("yolox", settings, "N,C", dtype, "")
    with pytest.raises(InputError, match=words):
        Decoder(detector, *tensors, **options, **more).to_c(name)
