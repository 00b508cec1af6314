"""The frameworks' own files against what their own code produced."""

import numpy as np
import pytest

from anchorcli.base.errors import InputError
from anchorcli.diagnosis.check import check
from anchorcli.loading import load, read_config, save

TF = "tf-object-detection/"
PRESETS = {
    "yolov5/yolov5s.yaml": "yolov5",
    "yolov5/anchors.yaml#anchors_p5_640": "yolov5",
    "darknet/yolov3.cfg": "yolov3",
    TF + "ssd_mobilenet_v1_pets.config": "tf-ssd-mobilenet",
    TF + "ssd_mobilenet_v2_fpnlite_320_pipeline.config": "tf-ssd-fpnlite",
    "detectron2/Base-RetinaNet.yaml": "detectron2-retinanet",
    "detectron2/COCO-Detection/retinanet_R_50_FPN_1x.yaml": "detectron2-retinanet",
    "detectron2/Base-RCNN-FPN.yaml": "detectron2-rpn",
    "mediapipe/face_detection_short_range.pbtxt": "mediapipe-face-short",
    "mediapipe/palm_detection_cpu.pbtxt": "mediapipe-palm",
    "mediapipe/pose_detection_cpu.pbtxt": "mediapipe-pose",
}
# The count, and the first anchor as center, width and height, worked out from each file.
OTHERS = {
    "yolov5/yolov5s6.yaml": (3 * (6400 + 1600 + 400 + 100), [4, 4, 19, 27]),
    "yolov5/yolov3-tiny.yaml": (3 * (1600 + 400), [8, 8, 10, 14]),
    "darknet/yolov3-tiny.cfg": (3 * (169 + 676), [16, 16, 81, 82]),
    "darknet/yolov2-voc.cfg": (5 * 169, [16, 16, 1.3221 * 32, 1.73145 * 32]),
    TF + "faster_rcnn_inception_v2_pets.config": (12 * 38 * 64, [0, 0, 45.255, 90.51]),
    "keras-retinanet/config.ini": (200_700 // 9 * 12, [4, 4, 45.255, 22.627]),
    "keras-retinanet/stanford-drone.ini": (200_700 // 9 * 12, [4, 4, 22.627, 11.314]),
    "detectron2/Base-RCNN-C4.yaml": (15 * 50 * 84, [0, 0, 45.255, 22.627]),
    "mediapipe/object_detection_mobile_cpu.pbtxt": (2034, [8, 8, 32, 32]),
}
GOLDEN = [
    """input_size_width: 256 input_size_height: 256 num_layers: 5 strides: [8, 16, 32, 32, 32]
    min_scale: 0.1171875 max_scale: 0.75 aspect_ratios: 1 fixed_anchor_size: true""",
    """input_size_width: 300 input_size_height: 300 num_layers: 6 min_scale: 0.2 max_scale: 0.95
    strides: [16, 32, 64, 128, 256, 512] aspect_ratios: [1, 2, 0.5, 3, 0.3333]
    reduce_boxes_in_lowest_layer: true""",
    """input_size_width: 640 input_size_height: 640 multiscale_anchor_generation: true
    min_level: 6 max_level: 7 strides: [64, 128] anchor_scale: 3 scales_per_octave: 3
    aspect_ratios: [1, 2, 0.5]""",
]


def centers_and_sizes(boxes):
    return np.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]])


@pytest.mark.parametrize(("name", "preset"), PRESETS.items())
def test_a_config_gives_its_frameworks_anchors_and_rules(shared, differences, name, preset):
    source = read_config(shared / "data/configs" / name)
    for file in (shared / "reference/anchors" / preset).glob("*.npz"):
        boxes = source.detector().anchors(file.stem).boxes
        np.testing.assert_allclose(boxes, np.load(file)["boxes"], rtol=0, atol=0.002)
    # Darknet's file ships at 608, and the preset is at 416.
    assert differences(source, preset) == ({"input"} if preset == "yolov3" else set())


@pytest.mark.parametrize(("name", "expected"), OTHERS.items())
def test_a_config_without_a_preset(shared, name, expected):
    boxes = load(shared / "data/configs" / name).anchors().boxes
    assert len(boxes) == expected[0]
    assert centers_and_sizes(boxes)[0] == pytest.approx(expected[1], abs=0.001)


def test_a_stock_config_that_only_counts_its_anchors(shared):
    lattice = load(shared / "data/configs/yolov5/yolov5-p2.yaml").lattice()
    assert lattice.total == 3 * (25600 + 6400 + 1600 + 400)


@pytest.mark.parametrize("number", range(3))
def test_mediapipes_golden_files(shared, written, number):
    anchors = written(GOLDEN[number]).detector().anchors()
    golden = np.loadtxt(shared / f"data/configs/mediapipe/anchor_golden_file_{number}.txt")
    ours = centers_and_sizes(anchors.boxes) / anchors.shape.width
    np.testing.assert_allclose(ours, golden, rtol=0, atol=1e-5)


@pytest.mark.parametrize("name", [*PRESETS, *OTHERS])
def test_a_stock_config_has_no_error_and_survives_as_toml(shared, tmp_path, name):
    source = read_config(shared / "data/configs" / name)
    assert check(source).errors == 0
    save(source.detector(), tmp_path / "saved.toml")
    assert load(tmp_path / "saved.toml") == source.detector()


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("yolov5/anchors.yaml", "anchors.yaml#anchors_p5_640"),
        ("mediapipe/face_detection.pbtxt", "face_detection_short_range.pbtxt"),
        ("mediapipe/anchor_golden_file_0.txt", "not a config"),
    ],
)
def test_what_is_not_one_whole_config_says_so(shared, name, advice):
    with pytest.raises(InputError, match=advice):
        load(shared / "data/configs" / name)
