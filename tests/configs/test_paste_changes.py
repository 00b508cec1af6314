"""Paste lines are the whole change: pasted where they say, they read back as the detector."""

import re
import tomllib
from pathlib import Path

import numpy as np
import pytest
import yaml

from anchorcli import Dataset, config_lines, fit, load, read_config
from anchorcli.detector.presets import preset_names, preset_source
from tests.configs.test_caffe import ssd300
from tests.configs.test_mmdetection import KEEP, MM, RPN, VERSION_1, pipelines

pytestmark = pytest.mark.usefixtures("edited")


def changed(name, overrides, shape=None):
    """The changed detector, and its lines by place."""
    source = read_config(name)
    detector = source.detector(overrides).with_shape(shape)
    place, lines = config_lines(detector, source)
    text = re.sub(r"(?m)^(# .*[^:.\n])\n# (?!\[|step)", r"\1 ", "\n".join(lines))
    parts = re.split(r"(?m)^# In (.*):$", text)
    return detector, dict(zip([place, *parts[1::2]], parts[::2], strict=True))


def assert_same(name, detector, *tables):
    again = load(name)
    np.testing.assert_allclose(again.anchors().boxes, detector.anchors().boxes, atol=1e-6)
    assert again.place(300, 400)[2:4] == detector.place(300, 400)[2:4]
    assert [getattr(again, table) for table in tables] == [getattr(detector, t) for t in tables]


def with_fields(text, block, fields):
    """Protobuf text with `fields` in place of those of the same names, in the named block."""
    start = text.index("{", text.index(block)) + 1
    rest = text[start:]
    end = rest.index("}")
    names = "|".join(re.findall(r"(?m)^(\w+):", fields))
    return (
        f"{text[:start]}\n{fields}\n"
        + re.sub(rf"\b({names}): *(\[.*?\]|\S+)", "", rest[:end])
        + rest[end:]
    )


@pytest.mark.parametrize("strides", ["4,8,16", "8,16,32", "16", "2,4,8,16,32"])
def test_yolov5_gets_layers_for_new_levels(strides):
    anchors = [[[3 * int(s), 2 * int(s)]] for s in strides.split(",")]
    detector, places = changed("two-levels.yaml", {"strides": strides, "anchors": anchors}, 320)
    text = re.sub(
        r"(?m)^anchors:.*\n(  - .*\n)+",
        places["the model's YAML"],
        Path("two-levels.yaml").read_text(),
    )
    rows = places["head, in place of its last row"]
    Path("new.yaml").write_text(re.sub(r"\n.*Detect.*", rows, text))
    assert "--cfg MODEL.yaml --noautoanchor" in rows
    assert "--img 320" in places["the options of train.py and detect.py"]
    assert (load("new.yaml").anchors(320).boxes == detector.anchors().boxes).all()


def test_darknet_gets_its_filters_and_size():
    detector, places = changed("two-levels.cfg", {"anchors": "90,80; 9,8 7,20 20,7"}, (128, 192))
    text = Path("two-levels.cfg").read_text()
    first, *others = places.values()
    masks, filters = iter(re.split(r"# .*\n", first)[1:]), iter(others)
    # Darknet takes the first of a repeated key.
    text = re.sub(r"\[yolo\]\n", lambda found: found[0] + next(masks), text)
    text = re.sub(r"filters=14", lambda _: next(filters), text).replace(
        "[net]", "[net]" + places["[net]"]
    )
    Path("new.cfg").write_text(text)
    assert_same("new.cfg", detector)
    assert read_config("new.cfg").findings == ()


@pytest.mark.parametrize("sizes", ["11.2,22.4,44.8,89.6,179.2", "9.5,20,41.25,80,160"])
def test_keras_retinanet_gets_its_levels_and_whole_sizes(sizes):
    detector, places = changed("anchors.ini", {"strides": "4,8,16,32,64", "sizes": sizes}, 512)
    (text,) = places.values()
    Path("new.ini").write_text(text)
    assert read_config("new.ini").findings == ()
    np.testing.assert_allclose(
        load("new.ini").anchors(512).boxes, detector.anchors().boxes, atol=1e-6
    )
    assert "--image-min-side 512 --image-max-side 512" in text


@pytest.mark.parametrize("shape", [None, (512, 768)])
def test_detectron2(shape):
    rules = {"matching.positive": 0.6, "nms.iou": 0.4, "scores.min": 0.2, "nms.max_detections": 9}
    detector, places = changed(
        "d2-base.yaml", {"strides": "4,8,16,32,64", "offset": 0.5, **rules}, shape
    )
    config = {"_BASE_": "d2-base.yaml"}
    for place, text in places.items():
        block = config
        for key in place.split()[-1].split("."):
            block = block.setdefault(key, {})
        block.update(yaml.safe_load(text))
    Path("new.yaml").write_text(yaml.safe_dump(config))
    assert_same("new.yaml", detector, "matching", "scores", "nms")
    assert config["MODEL"]["FPN"]["IN_FEATURES"] == ["res2", "res3", "res4", "res5"]


@pytest.mark.parametrize(
    ("overrides", "shape"),
    [
        ({"strides": "4,8,16,32,64", "scales": "1,1.5", "offset": 0.5}, 512),
        (
            {
                "strides": "4,8,16",
                "resize.short": 1000,
                "resize.max_long": 1600,
                "input.height": 1024,
                "input.width": 1600,
            },
            None,
        ),
        ({"strides": "16,32,64", "anchors.unit": "pixels", "sizes": "9,40,90"}, (512, 768)),
    ],
)
def test_mmdetection(overrides, shape):
    Path("old.py").write_text(pipelines(KEEP))
    detector, places = changed("old.py", overrides | {"matching.positive": 0.6}, shape)
    train, test = (
        places[f"the {p} pipeline, in place of {r}"]
        for p, r in (("train", "its resize"), ("test", "Resize"))
    )
    Path("new.py").write_text(
        pipelines(f"{train}\n", f"{test}\n")
        + f"""
model = dict(
    bbox_head=dict(anchor_generator=dict({places["anchor_generator=dict(...)"]})),
    neck=dict({places["neck=dict(...)"]}),
    train_cfg=dict(assigner=dict({places["train_cfg.assigner"]})))"""
    )
    assert_same("new.py", detector, "matching")
    assert load("new.py").training == load("old.py").training


def test_mmdetections_older_layouts():
    Path("two.py").write_text(RPN)
    _, places = changed("two.py", {"strides": "8,16,32"}, 512)
    assert places["the test pipeline's MultiScaleFlipAug"].split() == ["img_scale=(512,", "512),"]
    Path("one.py").write_text(VERSION_1)
    detector, places = changed("one.py", {"scales": "3,5", "ratios": "2"})
    Path("one.py").write_text(
        VERSION_1.replace("anchor_scales=[8], anchor_ratios=[0.5, 1],", places["the RPNHead"])
    )
    assert_same("one.py", detector)


PYRAMID = """model { ssd { image_resizer { fixed_shape_resizer { height: 320 width: 320 } }
    feature_extractor { fpn { min_level: 3 max_level: 7 } } matcher { argmax_matcher { } }
    anchor_generator { multiscale_anchor_generator { min_level: 3 aspect_ratios: 1 } } } }"""
PROPOSALS = """model { faster_rcnn { image_resizer { keep_aspect_ratio_resizer { } }
    feature_extractor { }
    first_stage_anchor_generator { grid_anchor_generator { scales: 1 aspect_ratios: 1 } } } }"""


@pytest.mark.parametrize(
    ("text", "overrides", "shape"),
    [
        (PYRAMID, {"strides": "4,8,16", "matching.positive": 0.6}, (256, 512)),
        (PROPOSALS, {"strides": "8", "offset": 0.5}, 512),
        (None, {"strides": "16,32,64,128", "anchors.reduce_first_level": False}, 512),
    ],
)
def test_tensorflow(text, overrides, shape):
    text = text or Path("pipeline.config").read_text()
    Path("old").write_text(text)
    detector, places = changed("old", overrides, shape)
    for place, fields in places.items():
        text = with_fields(text, place.split()[-1], fields)
    Path("new").write_text(text)
    assert_same("new", detector, "matching")


def test_mediapipe_keeps_its_nodes_in_agreement():
    text = (
        Path("palms.pbtxt")
        .read_text()
        .replace("fixed_anchor_size: true", "min_scale: 0.1 max_scale: 0.7")
    )
    Path("old").write_text(text)
    detector, places = changed("old", {"strides": "4,8", "input.height": 256, "input.width": 256})
    nodes = ("SsdAnchors", "ImageToTensor", "TensorsToDetections")
    for node, fields in zip(nodes, places.values(), strict=True):
        text = with_fields(text, f"{node}CalculatorOptions", fields)
    Path("new").write_text(text)
    assert_same("new", detector)
    assert read_config("new").findings == ()


def test_caffe():
    text = ssd300()
    Path("old").write_text(text)
    detector, places = changed("old", {"ratios": "1.5", "anchors.min_sizes": "9,20,30,40,50,60"})
    (lines,) = places.values()
    levels = iter(re.split(r"# step.*\n", lines)[1:])
    Path("new").write_text(
        re.sub(r"min_size.*?(step: \d+).*?(?=variance)", lambda m: f"{next(levels)}\n{m[1]} ", text)
    )
    assert_same("new", detector)


@pytest.mark.parametrize(
    ("preset", "overrides", "step"),
    [
        ("mediapipe-model-maker", {"ratios": [0.5, 1, 2, 3]}, "remove '_box_regressor'"),
        ("mediapipe-model-maker", {"strides": [4, 8, 16, 32, 64]}, "only 'backbone'"),
        ("efficientdet-d0", {"strides": [4, 8, 16, 32, 64]}, "pretrained=False"),
    ],
)
def test_the_lines_say_what_to_do_where_pretrained_weights_no_longer_load(preset, overrides, step):
    def comments(**changes):
        return " ".join(line[2:] for line in config_lines(load(preset, **changes)).lines)

    assert step in comments(**overrides)
    assert step not in comments()


def test_a_config_of_squares_can_hold_the_anchors_that_a_fit_adds():
    wide = Dataset.from_arrays([[[10, 10, 130, 30]]] * 10, [(240, 320)] * 10)
    detector = fit(load("ultraface"), wide, add=True).detector
    assert config_lines(detector).place == "fd_config.py"


def test_model_maker_gets_the_anchors_of_its_labels_and_of_its_model():
    place, lines = config_lines(load("mediapipe-model-maker", sizes=2).with_shape(384))
    assert "preprocessor.py" in place
    assert {"self._anchor_size = 2", "anchor_size=2,", "input_image_shape=[384, 384, 3],"} <= set(
        lines
    )


def test_what_a_framework_cannot_express_is_said():
    lines = config_lines(load("anchors.ini", rounding="floor"), read_config("anchors.ini")).lines
    assert "cannot express grid.rounding = floor" in " ".join(lines)
    for name in (MM, "anchors.ini", "d2-base.yaml", "two-levels.cfg", "pipeline.config"):
        assert "cannot" not in " ".join(config_lines(load(name), read_config(name)).lines)


def test_a_detector_without_a_framework_gets_every_table_that_changed():
    lines = config_lines(load("retinanet", offset=0).with_shape(512), load("retinanet")).lines
    assert list(tomllib.loads("\n".join(lines))) == ["input", "grid", "anchors"]


@pytest.mark.parametrize("preset", preset_names())
def test_any_change_to_a_preset_gives_printable_lines_that_name_it(preset):
    source = preset_source(preset)
    before = source.detector()
    halved = source.detector({"strides": [max(s // 2, 1) for s in before.grid.strides]})
    resized = source.detector(
        {"input.height": 1280, "input.width": 1280, "training": {}}
    ).with_shape(1280)
    stock = config_lines(before, source).lines
    for detector in (halved, resized):
        lines = config_lines(detector, source).lines
        assert lines != stock
        assert all(line.isprintable() for line in lines)
    assert "1280" in " ".join(lines)


@pytest.mark.parametrize(
    ("preset", "overrides", "expected"),
    [
        ("yolov8", {"nms.max_detections": 900}, ["max_det=900"]),
        ("yolov8", {"input.height": 1280, "input.width": 1280}, ["imgsz=1280"]),
        ("yolov5", {"input.height": 1280, "input.width": 1280}, ["#   --img 1280"]),
        ("yolox", {"training.max_boxes": 500}, ["max_labels=500,"]),
        ("mmdet-retinanet", {"nms.max_detections": 400}, ["max_per_img=400,"]),
        ("torchvision-retinanet", {"nms.max_detections": 400}, ["model.detections_per_img = 400"]),
        (
            "torchvision-ssdlite320",
            {"input.height": 640, "input.width": 640},
            ["model.transform.fixed_size = (640, 640)"],
        ),
    ],
)
def test_brief_lines_leave_out_what_stays(preset, overrides, expected):
    source = preset_source(preset)
    assert config_lines(source.detector(overrides), source, brief=True).lines == expected


def test_brief_lines_are_whole_where_the_anchors_change():
    source, detector = preset_source("yolov5"), load("yolov5", anchors="9,20; 30,40; 150,160")
    assert config_lines(detector, source, brief=True) == config_lines(detector, source)


@pytest.mark.parametrize("preset", ["torchvision-ssdlite320", "torchvision-retinanet"])
def test_torchvisions_fixed_size_is_width_and_then_height(preset):
    overrides = {"input.height": 320, "input.width": 640, "resize": {"kind": "stretch"}}
    lines = config_lines(load(preset, overrides), preset_source(preset)).lines
    assert "model.transform.fixed_size = (640, 320)" in lines
