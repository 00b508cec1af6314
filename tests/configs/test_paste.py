import re
import tomllib
from pathlib import Path

import numpy as np
import pytest

from anchorcli.analysis.fitting.fit import fit
from anchorcli.configs.frameworks import config_lines
from anchorcli.detector.file import to_tables
from anchorcli.loading import load, read_config
from tests.analysis.fitting.boxes import about, shorten_search

DATASET = about([(60, 24), (150, 50), (130, 300)], 200)
IOU = {"matching": {"kind": "iou", "positive": 0.5, "negative": 0.5}}
SAMPLES = Path(__file__).parents[2] / "docs" / "samples"


@pytest.fixture(autouse=True)
def _short_search(monkeypatch):
    shorten_search(monkeypatch)


@pytest.mark.parametrize(
    ("preset", "overrides", "expected"),
    [
        (
            "yolov5",
            {"anchors": "9,2.5; 30,4; 50,6"},
            "anchors:|  - [9, 2.5]|  - [30, 4]|  - [50, 6]",
        ),
        (
            "yolov4-tiny",
            {"anchors": "50,60 30,40; 10,20 30,40"},
            "# [yolo] of stride 32|mask = 2,1|anchors = 10,20, 30,40, 50,60|num = 3|"
            "# [yolo] of stride 16|mask = 0,1|anchors = 10,20, 30,40, 50,60|num = 3",
        ),
        (
            "yolov3",
            {"strides": "32", "anchors": "1.5,2 3,4", "anchors.unit": "step"},
            "anchors = 1.5,2, 3,4|num = 2",
        ),
        (
            "keras-retinanet",
            {"scales": "1,1.5"},
            "[anchor_parameters]|sizes   = 32 64 128 256 512|strides = 8 16 32 64 128|"
            "ratios  = 0.5 1 2|scales  = 1 1.5",
        ),
        (
            "pytorch-retinanet",
            {"scales": "1,1.5"},
            "self.sizes = [32, 64, 128, 256, 512]|self.ratios = np.array([0.5, 1, 2])|"
            "self.scales = np.array([1, 1.5])",
        ),
        (
            "py-faster-rcnn",
            {},
            "self._anchors = generate_anchors(|    base_size=16,|    ratios=[0.5, 1, 2],|"
            "    scales=np.array([8, 16, 32]),|)",
        ),
        (
            "detectron2-rpn",
            {"strides": "16", "sizes": "32"},
            "  ANCHOR_GENERATOR:|    SIZES:|      - [32]|    ASPECT_RATIOS:|      - [0.5, 1, 2]",
        ),
        (
            "detectron2-rpn",
            {"strides": "16", "sizes": "32", "ratios": "2", "offset": "0.5"},
            "  ANCHOR_GENERATOR:|    SIZES:|      - [32]|    ASPECT_RATIOS:|      - [2]|"
            "    OFFSET: 0.5",
        ),
        ("mmdet-retinanet", {}, "octave_base_scale=4,|scales_per_octave=3,|ratios=[0.5, 1, 2],"),
        ("mmdet-rpn", {}, "scales=[8],|ratios=[0.5, 1, 2],"),
        ("scrfd", {}, "base_sizes=[16, 64, 256],|scales=[1, 2],|ratios=[1],"),
        (
            "tf-ssd-mobilenet",
            {"ratios": "1,2"},
            "min_scale: 0.2|max_scale: 0.95|aspect_ratios: 1|aspect_ratios: 2",
        ),
        (
            "tf-ssd-fpnlite",
            {"ratios": "2"},
            "anchor_scale: 4|aspect_ratios: 2|scales_per_octave: 2",
        ),
        (
            "efficientdet-d0",
            {},
            "config.anchor_scale = 4|config.num_scales = 3|"
            "config.aspect_ratios = [[1, 1], [1.4, 0.7], [0.7, 1.4]]",
        ),
        ("retinaface", {}, "'min_sizes': [[16, 32], [64, 128], [256, 512]],"),
        ("ultraface", {}, "min_boxes = [[10, 16, 24], [32, 48], [64, 96], [128, 192, 256]]"),
    ],
)
def test_lines(preset, overrides, expected):
    lines = config_lines(load(preset, overrides), load(preset)).lines
    assert lines[: expected.count("|") + 1] == expected.split("|")


def test_caffe_has_a_block_for_each_level():
    assert config_lines(load("ssd300")).lines[4:9] == [
        *("# step 16", "min_size: 60", "max_size: 111", "aspect_ratio: 2", "aspect_ratio: 3")
    ]


def test_torchvision_ssd_gets_its_own_arguments_back():
    text = "\n".join(config_lines(load("torchvision-ssd300")).lines)
    call = re.search(r"(?s)DefaultBoxGenerator(\(.*?\n\))", text)[1]
    assert eval(f"dict{call}") == {
        "aspect_ratios": [[2], [2, 3], [2, 3], [2, 3], [2], [2]],
        "scales": pytest.approx([0.07, 0.15, 0.33, 0.51, 0.69, 0.87, 1.05]),
        "steps": [8, 16, 32, 64, 100, 300],
    }


@pytest.mark.parametrize(
    ("preset", "overrides", "says_why"),
    [
        ("retinanet", {}, False),
        ("retinanet", {"framework": "\x1b[2J"}, False),
        ("keras-retinanet", {"sizes": "8,9;16;32;64;128"}, True),
        ("mmdet-rpn", {"anchors.ratio_form": "w/h"}, True),
        ("retinaface", {"ratios": "1,2"}, True),
        ("py-faster-rcnn", {"strides": "8,16"}, True),
        ("tf-ssd-mobilenet", {"anchors.layers": "2,1,1,1,1,1"}, True),
    ],
)
def test_other_detectors_get_our_own_table(preset, overrides, says_why):
    detector = load(preset, overrides)
    place, lines = config_lines(detector)
    assert tomllib.loads("\n".join(lines)) == {"anchors": to_tables(detector)["anchors"]}
    assert place.isprintable()
    assert ("cannot hold" in place) == says_why


def pasted_back(tmp_path, name, text, old, settings=None, per_cell=None):
    """Fit the config `text`, put the lines where `old` matches, and compare what is read back."""
    path = tmp_path / name
    path.write_text(text)
    fitted = fit(load(path, settings), DATASET, per_cell=per_cell).detector
    assert fitted.base_anchors != load(path).base_anchors
    # Darknet has a block of lines for each section. Otherwise they replace the first match.
    first = "\n".join(config_lines(fitted, read_config(path)).lines).partition("\n# In ")[0]
    blocks = filter(None, re.split(r"(?m)^#.*\n", first + "\n"))
    path.write_text(re.sub(old, lambda _: next(blocks, ""), text, flags=re.MULTILINE))
    np.testing.assert_allclose(load(path).anchors().boxes, fitted.anchors().boxes, atol=1e-4)


TF_SSD = r"^ *(min_scale|max_scale|scales|aspect_ratios):.*\n"
DARKNET = r"^mask.*\nanchors.*\nclasses.*\nnum=.*\n"


@pytest.mark.parametrize(
    ("name", "old", "settings", "per_cell"),
    [
        ("yolov5/yolov5s.yaml", r"^anchors:\n(  - .*\n)+", None, None),
        ("yolov5/yolov5s6.yaml", r"^anchors:\n(  - .*\n)+", None, 2),
        ("yolov5/yolov5-p2.yaml", r"^anchors:.*\n", None, None),
        ("darknet/yolov3.cfg", DARKNET, None, None),
        ("darknet/yolov3-tiny.cfg", DARKNET, None, None),
        ("darknet/yolov2-voc.cfg", r"^(anchors|num) *=.*\n", None, None),
        ("keras-retinanet/config.ini", r"(?s).+", None, None),
        ("keras-retinanet/stanford-drone.ini", r"(?s).+", None, 2),
        ("detectron2/Base-RetinaNet.yaml", r"^  ANCHOR_GENERATOR:\n(    .*\n)+", None, None),
        ("detectron2/Base-RCNN-FPN.yaml", r"^  ANCHOR_GENERATOR:\n(    .*\n)+", None, None),
        ("detectron2/Base-RCNN-C4.yaml", r"^(?=  RPN:)", None, None),
        ("tf-object-detection/ssd_mobilenet_v1_pets.config", TF_SSD, None, None),
        ("tf-object-detection/ssd_mobilenet_v1_pets.config", TF_SSD, None, 3),
        (
            "tf-object-detection/ssd_mobilenet_v2_fpnlite_320_pipeline.config",
            r"^ *(anchor_scale|aspect_ratios|scales_per_octave):.*\n",
            None,
            None,
        ),
        (
            "tf-object-detection/faster_rcnn_inception_v2_pets.config",
            r"^ *(scales|aspect_ratios):.*\n",
            None,
            None,
        ),
        ("mediapipe/object_detection_mobile_cpu.pbtxt", TF_SSD, IOU, None),
    ],
)
def test_lines_pasted_into_a_stock_config(shared, tmp_path, name, old, settings, per_cell):
    path = shared / "data" / "configs" / name
    pasted_back(tmp_path, path.name, path.read_text(), old, settings, per_cell)


@pytest.mark.parametrize(
    ("name", "old", "new", "per_cell"),
    [
        ("pipeline.config", "min_scale: 0.2", "scales: [0.1, 0.2, 0.4, 0.6, 0.8, 1]", None),
        ("pipeline.config", "min_scale: 0.2", "scales: [0.1, 0.2, 0.4, 0.6, 0.7, 0.8, 0.9]", 3),
        ("pipeline.config", "num_layers: 6", "base_anchor_width: 0.5", None),
        ("palms.pbtxt", "fixed_anchor_size: true", "min_scale: 0.1 max_scale: 0.7", None),
        ("palms.pbtxt", "fixed_anchor_size: true", "min_scale: 0.1 max_scale: 0.7", 3),
    ],
)
def test_lines_pasted_into_other_ssd_generators(tmp_path, name, old, new, per_cell):
    text = (SAMPLES / name).read_text().replace(old, new)
    pasted_back(tmp_path, name, text, TF_SSD, IOU, per_cell)


def test_lines_pasted_into_mediapipes_multiscale_generator(tmp_path):
    text = """[mediapipe.SsdAnchorsCalculatorOptions.ext] {
        input_size_width: 256 input_size_height: 256 strides: [8, 16]
        multiscale_anchor_generation: true min_level: 3 max_level: 4
        aspect_ratios: [1, 2]
    }"""
    pasted_back(tmp_path, "graph.pbtxt", text, TF_SSD, IOU | {"resize": {"kind": "stretch"}})


MMDETECTION = """
model = dict(
    type="RetinaNet",
    bbox_head=dict(
        type="RetinaHead",
        anchor_generator=dict(
            {kept},
            {replaced},
        ),
    ),
)
"""
PLAIN = 'type="AnchorGenerator", strides=[8, 16]'


@pytest.mark.parametrize(
    ("kept", "replaced"),
    [
        (PLAIN, "octave_base_scale=4, scales_per_octave=3, ratios=[0.5, 1, 2]"),
        (PLAIN, "scales=[8], ratios=[0.5, 1, 2]"),
        (f"{PLAIN}, center_offset=0.5, scale_major=False", "scales=[4, 6], ratios=[0.5, 2]"),
        (PLAIN, "base_sizes=[16, 64], scales=[1, 2], ratios=[0.5, 2], center_offset=0.5"),
        (PLAIN, "base_sizes=[16, 64], scales=[2], ratios=[0.5, 2]"),
        (PLAIN, "base_sizes=[9, 20], octave_base_scale=3, scales_per_octave=2, ratios=[0.5, 2]"),
        (
            'type="SSDAnchorGenerator", strides=[8, 16, 32, 64, 100, 300], scale_major=False, '
            "input_size=300, basesize_ratio_range=(0.15, 0.9)",
            "ratios=[[2], [2, 3], [2, 3], [2, 3], [2], [2]]",
        ),
        ('type="YOLOAnchorGenerator", strides=[32, 16]', "base_sizes=[[(90, 80)], [(10, 14)]]"),
    ],
)
def test_lines_pasted_into_an_mmdetection_config(tmp_path, kept, replaced):
    text = MMDETECTION.format(kept=kept, replaced=replaced)
    settings = IOU | {"resize": {"kind": "stretch"}}
    pasted_back(tmp_path, "model.py", text, re.escape(f"{replaced},\n"), settings)
