"""Real exported detectors against the boxes that their makers' code gives."""

import json
import zipfile

import numpy as np
import pytest

import anchorcli
from tests.wine import skip_under_wine

pytest.importorskip("onnxruntime", reason="needs the onnx extra")
pytest.importorskip("ai_edge_litert", reason="needs the tflite extra")

MODELS = """
    mp_face_short.tflite mp_face_full.tflite mp_pose.tflite ssd_v1_quant_postprocess.tflite
    ssd_v1_quant_raw.tflite ultraface_decoded.onnx ultraface_raw.onnx yunet_320.onnx
    yunet_dynamic.onnx nanodet_m_320.onnx picodet_layout.onnx yolox_nano_fp16.tflite
    yolov5n_int8.tflite yolov5n_decoded.onnx yolov5n_raw.onnx yolov8n_full_int8.tflite
"""
EXPORTS = """
    yolo26n_end2end.tflite yolov8n_nms.onnx yolov8n_pose.tflite yolov8n_litert.tflite
    yolov8n_seg.onnx yolov8n_quantized.onnx yolov8n_rockchip.onnx yolov5_lite_cut.onnx
    yolo11n_int8_input.tflite
"""


@pytest.fixture
def folder(shared):
    return shared / "data/models"


def worst_iou(folder, name, detector=None):
    facts = json.loads((folder / "models.json").read_text())[name]
    photo, boxes = list(facts["boxes"].items())[-1]
    shape = facts["input"]["shape"] if "dynamic" in name else None
    found = anchorcli.decode_model(folder / name, folder / "photos" / photo, detector, shape=shape)
    return anchorcli.box_iou(np.array(boxes)[:, :4], found.boxes).max(1).min()


@pytest.mark.parametrize("name", MODELS.split())
def test_a_photo_is_all_that_it_takes(folder, name):
    assert worst_iou(folder, name) >= 0.8


@pytest.mark.parametrize("photo", ["astronaut.jpg", "astronaut-wide.png"])
def test_a_retrained_retinaface_is_refused_until_its_sizes_are_measured(folder, photo):
    name = "retinaface_1mb.onnx"
    with pytest.raises(anchorcli.InputError, match="refutes retinaface"):
        worst_iou(folder, name)
    detector = anchorcli.recover_model(folder / name, folder / "photos" / photo).detector
    sizes = np.array([level.wh for level in detector.lattice().levels]).reshape(6, 2)
    assert np.median(np.abs(sizes.T / [10, 20, 32, 64, 128, 256] - 1)) < 0.05
    assert worst_iou(folder, name, detector) >= 0.8


@pytest.mark.parametrize(
    ("name", "reference", "tolerance"),
    [
        ("ssd_v1_quant_postprocess.tflite", "tf-ssd-mobilenet/300x300", 5),
        ("ultraface_decoded.onnx", "ultraface/240x320", 0.002),
        ("yolov5n_int8.tflite", "yolov5/640x640", 0.002),
    ],
)
def test_embedded_anchors_are_the_frameworks(shared, folder, name, reference, tolerance):
    expected = np.load(shared / f"reference/anchors/{reference}.npz")["boxes"]
    boxes = anchorcli.load(folder / name).anchors().boxes
    np.testing.assert_allclose(boxes, expected, rtol=0, atol=tolerance)


def without_metadata(path, copy):
    with zipfile.ZipFile(path) as archive:
        copy.write_bytes(path.read_bytes()[: archive.infolist()[0].header_offset])
    return copy


def assert_the_listed_boxes(shared, name, path, photo):
    if name == "yolo26n_end2end.tflite":  # Opening it is enough, even with the plain kernels.
        skip_under_wine()
    listed = json.loads((shared / "data/exports/exports.json").read_text())[name]["boxes"][photo]
    strong = np.array([row[:6] for row in listed if row[4] >= 0.6])
    found = anchorcli.decode_model(path, next((shared / "data").glob(f"*/photos/{photo}")))
    ious = anchorcli.box_iou(strong[:, :4], found.boxes) * (strong[:, 5:] == found.classes)
    assert ious.max(1).min() >= 0.85
    assert len(found) <= len(listed) + 2


@pytest.mark.parametrize("name", EXPORTS.split())
def test_todays_exports_give_their_listed_boxes(shared, name):
    photo = "astronaut.jpg" if "pose" in name else "dog.jpg"
    assert_the_listed_boxes(shared, name, shared / "data/exports" / name, photo)


@pytest.mark.parametrize("name", ["yolo26n_end2end.tflite", "yolo11n_int8_input.tflite"])
def test_they_do_so_without_their_metadata(shared, tmp_path, name):
    path = without_metadata(shared / "data/exports" / name, tmp_path / name)
    assert_the_listed_boxes(shared, name, path, "dog.jpg")
