"""The generated C, compiled with the system's compiler and compared with the Python decoder."""

import ctypes
import re
import shutil
import subprocess

import numpy as np
import pytest

from anchorcli import Decoder, InputError, load
from anchorcli.base.boxes import from_xyxy
from anchorcli.models.decoding.layout.stated import StatedHead
from anchorcli.models.decoding.origin import ModelOrigin
from tests.models.decoding.compiled import STRICT, Compiled
from tests.models.decoding.exports import export, planted, quantized, sigmoid, softmax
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


@pytest.mark.skipif(not shutil.which("arm-none-eabi-gcc"), reason="needs arm-none-eabi-gcc")
def test_a_cortex_m4f_needs_no_software_double(tmp_path):
    cases = [case for case in CASES if case[3] != "float64"]
    for number, case in enumerate(cases):
        detector, tensors, options = sample(*case)
        source = Decoder(detector, *tensors, **options).to_c(f"model{number}")
        assert "double" not in source
        (tmp_path / f"{number}.c").write_text(source)
    (tmp_path / "all.c").write_text("".join(f'#include "{k}.c"\n' for k in range(len(cases))))
    chip = ["-mcpu=cortex-m4", "-mthumb", "-mfpu=fpv4-sp-d16", "-mfloat-abi=hard"]
    flags = ["-std=c99", *STRICT, "-Wdouble-promotion", *chip, "-S", "-o", "-"]
    assembly = subprocess.check_output(["arm-none-eabi-gcc", *flags, tmp_path / "all.c"], text=True)
    called = set(re.findall(r"\tbl\t(?!model)(\w+)", assembly))
    assert "expf" in called
    # The only helper that is left divides whole numbers.
    assert {name for name in called if name.startswith("__")} == {"__aeabi_ldivmod"}
    assert {name for name in called if name[0] != "_" and name[-1] != "f"} <= {"memset", "memcpy"}


PLACE = """
#include "model.c"
void place(const int sides[][2], int count, model_placement *found) {
    for (int k = 0; k < count; k++) found[k] = model_place(sides[k][0], sides[k][1]);
}
"""


@needs_a_compiler
@pytest.mark.parametrize(
    ("preset", "settings"),
    [
        *(("yolox", {"resize.rounding": r}) for r in ("floor", "half-up", "half-even", "none")),
        ("yolov8", {"resize.enlarge_to": 100}),
        ("yunet", {}),
        ("torchvision-retinanet", {"resize.short": 128, "resize.max_long": 190}),
        ("torchvision-retinanet", {"resize.short": 128, "resize.rounding": "none"}),
    ],
)
def test_every_size_of_image_lands_where_python_puts_it(preset, settings, tmp_path):
    detector, tensors, options = sample(preset, settings, "N,C", "float32", "")
    (tmp_path / "model.c").write_text(Decoder(detector, *tensors, **options).to_c("model"))
    (tmp_path / "place.c").write_text(PLACE)
    subprocess.run(
        ["cc", "-shared", "-fPIC", "place.c", "-o", "place.so", "-lm"], cwd=tmp_path, check=True
    )
    small = np.indices((400, 400)).reshape(2, -1).T + 1
    sides = np.vstack([small, np.random.default_rng(0).integers(1, 9000, (50_000, 2))])
    sides, found = np.ascontiguousarray(sides, np.intc), np.zeros((len(sides), 6), np.float32)
    ctypes.CDLL(str(tmp_path / "place.so")).place(sides.ctypes, len(sides), found.ctypes)
    at = detector.place(*sides.T.astype(int), (128, 192))
    expected = np.broadcast_arrays(at.resized_height, at.resized_width, at.top, at.left)
    np.testing.assert_allclose(found[:, :4], np.transpose(expected), atol=1e-4)


@needs_a_compiler
def test_scores_too_near_1_for_a_float_keep_their_order(tmp_path):
    detector = load("mediapipe-face-short", {"nms.kind": "greedy"})
    boxes = planted(detector.lattice(), {}, [0, 0, 60, 60]).astype("f")
    logits = planted(detector.lattice(), {272: [20], 274: [25]}, [-9]).astype("f")
    compiled = Compiled(Decoder(detector, boxes, logits), tmp_path)
    assert compiled([boxes, logits], (128, 128), 0.5)["box"].tolist() == [[46, 38, 106, 98]]


@needs_a_compiler
def test_quantized_boxes_that_overlap_by_exactly_the_threshold_both_stay(tmp_path):
    detector = load("yolov8")  # It suppresses above an IoU of 0.7.
    pairs = [[[x, 3 * x, x + 3, 3 * x + side, 200] for side in (10, 7)] for x in range(3, 80, 4)]
    rows = planted(detector.lattice(64), dict(enumerate(np.reshape(pairs, (-1, 5)))), [0] * 5)
    rows = rows.astype(np.uint8)
    head = StatedHead([{"box": 4, "classes": 1}], "channels-last", "xyxy", "none", fractions=True)
    decoder = Decoder(detector, rows, shape=64, quant=(0.0041, 0), head=head)
    assert len(decoder(rows)) == len(Compiled(decoder, tmp_path)([rows], (64, 64), 0.25)) == 40


NAMES = """
#include <stdio.h>
#include "model.c"
static float boxes[84][4] = {{1, 1, 2, 2}, {2, 1, 1, 2}};
static float scores[84][3] = {{0, 0, .9f}, {0, 0, .8f}};
int main(void) {
    const void *outputs[] = {boxes, scores};
    model_detection found[9];
    printf("%d", model_decode(outputs, 0, 0, 0.5f, found, 9));
    for (int k = 0; k < 3; k++) printf("|%s", model_class_names[k]);
}
"""


@needs_a_compiler
@pytest.mark.parametrize(("flags", "count"), [([], 1), (["-DMODEL_NMS_IOU=1"], 2)])
def test_the_iou_can_be_overridden_and_names_stay_text(flags, count, tmp_path):
    names = ('"*/ 1.5 ??/', "\u732b1 detector_x", "a\\\n@COMMENT@")
    origin = ModelOrigin("*/ #error /*", "\\", "a*\\\n/b??/", class_names=names)
    boxes, scores = np.ones((84, 4), "f"), np.zeros((84, 3), "f")
    decoder = Decoder(load("yolov8"), boxes, scores, shape=64, boxes="raw", origin=origin)
    (tmp_path / "model.c").write_text(decoder.to_c("model"), "ascii")
    (tmp_path / "main.c").write_text(NAMES)
    subprocess.run(["cc", "-std=c99", *STRICT, *flags, "main.c", "-lm"], cwd=tmp_path, check=True)
    assert subprocess.check_output(tmp_path / "a.out").decode() == "|".join([str(count), *names])


def opening_comment(source):
    return " ".join(source[: source.index("*/")].replace("*", "").split())


@pytest.mark.parametrize(
    ("dtype", "quant", "normalization", "formula"),
    [
        ("int8", (0.003921568859368563, -128), {"mean": 0, "std": 255}, "pixel - 128, where"),
        ("uint8", (1 / 128, 128), {"mean": 128, "std": 128}, "pixel, where"),
        (
            "int8",
            (0.02, -14),
            {"mean": 0, "std": 255},
            "round((pixel - 71.4) / 5.1), kept from -128 to 127",
        ),
        ("float32", None, {"mean": 0, "std": 255}, "pixel / 255, where"),
        (
            "float32",
            None,
            {"mean": [104, 117, 123], "std": 1, "channels": "bgr"},
            "pixel - 104 for B, pixel - 117 for G",
        ),
    ],
)
def test_the_opening_comment_says_how_to_feed_the_model(dtype, quant, normalization, formula):
    detector, tensors, options = sample(
        "yolox", {"normalization": normalization}, "N,C", "float32", ""
    )
    origin = ModelOrigin(
        "C:\\Users\\ann\\x.toml", "embedded", "/home/ann/m.tflite", dtype, "NHWC", quant
    )
    comment = opening_comment(Decoder(detector, *tensors, **options, origin=origin).to_c())
    assert "Model: m.tflite Detector: x.toml Evidence: embedded" in comment
    assert f"Input tensor: {dtype}, NHWC (batch, row, column, channel)" in comment
    assert f"Stored value: {formula}" in comment


def test_the_opening_comment_says_what_the_model_needs():
    detector, tensors, options = sample(*CASES[6])
    comment = opening_comment(
        Decoder(detector, *tensors, **options).to_c("palm", "RGB, value / 255")
    )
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
