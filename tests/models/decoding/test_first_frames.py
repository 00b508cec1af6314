"""The frame that a decoder is made from must not decide how later frames are read."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from anchorcli import Decoder, InputError, box_iou, decode, load, read_model
from anchorcli.detector.resize import Normalization
from tests.models.decoding.compiled import Compiled
from tests.models.decoding.exports import export, noise, planted, said, sigmoid

ROCKET = Path(__file__).parents[3] / "docs/samples/rocket.jpg"
# The models that end in their own selection of boxes have no decoder.
PRESETS = {
    "models/mp_face_short.tflite": "mediapipe-face-short",
    "models/mp_face_full.tflite": "mediapipe-face-full",
    "models/mp_pose.tflite": "mediapipe-pose",
    "models/nanodet_m_320.onnx": "nanodet",
    "models/picodet_layout.onnx": "picodet",
    "models/retinaface_1mb.onnx": "retinaface",
    "models/ssd_v1_quant_raw.tflite": "tf-ssd-mobilenet",
    "models/ultraface_decoded.onnx": "ultraface",
    "models/ultraface_raw.onnx": "ultraface",
    "models/yolov5n_decoded.onnx": "yolov5",
    "models/yolov5n_int8.tflite": "yolov5",
    "models/yolov5n_raw.onnx": "yolov5",
    "models/yolov8n_full_int8.tflite": "yolov8",
    "models/yolox_nano_fp16.tflite": "yolox",
    "models/yunet_320.onnx": "yunet",
    "models/yunet_dynamic.onnx": "yunet",
    "exports/yolo11n_int8_input.tflite": "yolo11",
    "exports/yolov5_lite_cut.onnx": "yolov5",
    "exports/yolov8n_litert.tflite": "yolov8",
    "exports/yolov8n_pose.tflite": "yolov8",
    "exports/yolov8n_quantized.onnx": "yolov8",
    "exports/yolov8n_rockchip.onnx": "yolov8",
    "exports/yolov8n_seg.onnx": "yolov8",
}
SETTINGS = {
    "yolov8n_pose": {"decoding.keypoints": 5, "decoding.keypoint_values": 3},
    "retinaface_1mb": {"resize.kind": "stretch"},
}


def empty_frames(shape):
    """A blank frame, a noisy one, and a photo of the sky."""
    rng = np.random.default_rng(0)
    yield np.full((*shape, 3), 114, np.uint8)
    yield rng.integers(0, 256, (*shape, 3), np.uint8)
    with Image.open(ROCKET) as image:
        yield np.asarray(image.resize(shape[::-1], box=(0, 0, 200, 150)))


@pytest.mark.parametrize("name", PRESETS)
def test_a_decoder_and_its_c_are_the_same_from_any_frame(name, shared, tmp_path):
    pytest.importorskip("onnxruntime" if name.endswith("onnx") else "ai_edge_litert")
    path = shared / "data" / name
    facts = json.loads(path.with_name(f"{path.parent.name}.json").read_text("utf-8"))[path.name]
    feed = facts.get("input", {"mean": 0, "std": 255, "channels": "rgb"})
    model = read_model(path, feed.get("shape") if "dynamic" in name else None)
    normalization = model.normalization
    if model.input.dtype != "uint8":
        mean, std = (tuple(np.broadcast_to(feed[key], 3).tolist()) for key in ("mean", "std"))
        normalization = Normalization(mean, std, feed["channels"])
    detector = load(PRESETS[name], SETTINGS.get(path.stem, {}))
    options = {"shape": model.shape, "quant": [output.quant for output in model.outputs]}
    photo = "page.png" if "layout" in name else "astronaut.jpg"
    with Image.open(shared / "data/models/photos" / photo) as image:
        pixels = np.asarray(image.convert("RGB").resize(model.shape[::-1]))
    clear = model.run(pixels, normalization)
    decoder = Decoder(detector, clear, **options, image_shape=(427, 640), min_score=0.125)
    expected, source = decoder(clear), decoder.to_c()
    assert len(expected.above(0.25))

    for pixels in empty_frames(model.shape):
        first = model.run(pixels, normalization)
        other = Decoder(detector, first, **options, image_shape=(427, 640), min_score=0.125)
        assert other(clear).boxes.tolist() == expected.boxes.tolist()
        assert other(clear).scores.tolist() == expected.scores.tolist()
        assert other.to_c() == source
    if shutil.which("cc"):
        found = Compiled(other, tmp_path)(clear, (427, 640), 0.125)
        assert found["class"].tolist() == expected.classes.tolist()
        np.testing.assert_allclose(found["box"], expected.boxes, rtol=0, atol=0.01)
        np.testing.assert_allclose(found["points"], expected.keypoints, rtol=0, atol=0.01)


@pytest.mark.parametrize("shift", [0, 3])
def test_sizes_that_are_all_beyond_their_shifts_are_not_corners(shift):
    rng = np.random.default_rng(0)
    sides = np.where(np.arange(896) < 512, 25, 110) + rng.normal(0, 2, (2, 896))
    wall = np.hstack([rng.normal(shift + 0.5, 0.4, (896, 2)), sides.T]), np.full((896, 1), -6.0)
    face = planted(
        load("mediapipe-face-short").lattice(), {272: [2, 0, 40, 20, 2]}, [0, 0, 0, 0, -6]
    )
    found = Decoder(load("mediapipe-face-short"), *wall)(face[:, :4], face[:, 4:])
    assert found.boxes.tolist() == [[50, 58, 90, 78]]


@pytest.mark.parametrize("preset", ["ssd300", "retinanet"])
def test_shifts_that_are_never_negative_are_refused_only_beside_an_object(preset):
    detector = load(preset)
    lattice = detector.lattice(300 if preset == "ssd300" else 128)
    deltas, logits = (
        np.abs(noise(lattice, 4)),
        noise(lattice, 2) + ([9, 2] if preset == "ssd300" else -9),
    )
    assert Decoder(detector, deltas, logits, shape=lattice.shape).box_form == "raw"
    logits[77, 1] = 12
    with pytest.raises(InputError, match="no box value is negative"):
        Decoder(detector, deltas, logits, shape=lattice.shape)


@pytest.mark.parametrize(
    ("value", "quant"), [(0.0, None), (np.int8(0), (0.1, -9)), (np.int8(-9), (0.1, -9))]
)
def test_a_buffer_that_no_model_has_filled_is_refused(value, quant):
    with pytest.raises(InputError, match="nothing but zeros"):
        Decoder(load("yolov5"), np.full((252, 7), value), shape=64, quant=quant, boxes="raw")


def test_a_buffer_of_zeros_will_do_once_its_form_is_stated():
    detector = load("yolov8")
    options = {"shape": 64, "boxes": "raw", "activation": "sigmoid"}
    bins = np.tile(np.eye(16)[1] * 50, 4)
    frame = planted(detector.lattice(64), {9: [*bins, -9, 0]}, [0] * 64 + [-9, -9])
    found = Decoder(detector, np.zeros_like(frame), **options)(frame)
    assert (found.boxes.tolist(), found.scores.tolist()) == ([[4, 4, 20, 20]], [0.5])


def test_mask_coefficients_that_look_like_probabilities_are_known_by_their_prototypes():
    lattice = load("yolov8").lattice(64)
    rows = planted(lattice, {9: [30, 30, 8, 8, 0.6] + [0.9] * 32}, [30, 30, 8, 8, 0] + [0.1] * 32)
    outputs = [*export(rows, lattice, "C,N"), np.ones((1, 32, 16, 16))]
    assert decode(load("yolov8"), outputs, shape=64, boxes="cxcywh").classes.tolist() == [0]


@pytest.mark.parametrize("classes", [1, 3])
def test_a_sum_of_scores_is_left_out_but_an_objectness_is_not(classes):
    lattice = load("yolov8").lattice(64)
    scores = sigmoid(noise(lattice, classes, -3))
    outputs = [noise(lattice, 64), scores, scores.sum(1, keepdims=True)]
    assert said(decode(load("yolov8"), outputs, shape=64), "sum of the scores")
    with pytest.raises(InputError, match="besides the boxes"):
        decode(load("yolov8"), [*outputs[:2], outputs[2] / 100], shape=64)


@pytest.mark.parametrize("side", [20, 50, 120])
def test_a_turned_input_is_refused_for_one_face_whose_scores_are_saturated(side):
    detector = load("ultraface")
    anchors = detector.anchors()
    # As in a network's scores, the face also raises the anchors around it that do not fire.
    logits = 25 * box_iou(anchors.boxes, [150, 90, 150 + side, 90 + side]) ** 0.5 - 9
    logits += np.random.default_rng(0).normal(0, 0.3, logits.shape)
    deltas, scores = noise(anchors.lattice, 4), sigmoid(np.stack([-logits, logits], 1))
    assert len(decode(detector, deltas, scores, shape=(240, 320)))
    with pytest.raises(InputError, match="was 240x320, not 320x240"):
        decode(detector, deltas, scores, shape=(320, 240))


@pytest.mark.parametrize(
    ("image", "scale"), [((70, 100), 1), ((96, 128), 1), ((48, 64), 0.5), ((150, 256), 2)]
)
def test_yunet_scales_an_image_only_if_padding_does_not_give_its_input(image, scale):
    lattice = load("yunet").lattice((96, 128))
    rows = planted(lattice, {34: [0] * 4 + [0.9, 0.9]}, [0] * 6)
    found = decode(load("yunet"), [rows[:, :4], rows[:, 4:]], shape=(96, 128), image_shape=image)
    np.testing.assert_allclose(found.boxes, np.multiply([[12, 12, 20, 20]], scale))
