"""Files that the real Ultralytics exports, against its own handling of the same tensors."""

import os
from functools import cache
from itertools import product

import numpy as np
import pytest

import anchorcli

pytestmark = [pytest.mark.frameworks, pytest.mark.filterwarnings("ignore")]
os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")
torch = pytest.importorskip("torch")
ultralytics = pytest.importorskip("ultralytics")
onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

SHAPES = {
    "square": {"imgsz": [128, 128]},
    "oblong": {"imgsz": [96, 160]},
    "dynamic": {"imgsz": [160, 96], "dynamic": True},
}
HEADS = {"detect": "", "pose": "-pose", "segment": "-seg"}
CLASSES = 3


@cache
def network(name, channels=3):
    """An untrained model whose boxes and scores differ from cell to cell."""
    torch.manual_seed(0)
    model = ultralytics.YOLO(f"{name}.yaml")
    stock, model.model = model.model, type(model.model)(f"{name}.yaml", channels, CLASSES)
    model.model.task, model.model.args = stock.task, stock.args
    for path, module in model.model.named_modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
        elif "cv3" in path and getattr(module, "out_channels", 0) == CLASSES:
            module.bias.data.fill_(-1.6)
    with torch.no_grad():  # This sets the statistics, without which every cell is the same.
        model.model.train()(torch.rand(4, channels, 128, 128))
    return model


def export(name, tmp_path, channels=3, **arguments):
    model = network(name, channels)
    model.model.pt_path = str(tmp_path / f"{name}.pt")
    return model.export(format="onnx", **{"simplify": False, "imgsz": 128, **arguments})


def their_detections(path, image, shape, channels=3, batch=1):
    """Rows of x1, y1, x2, y2, score and class, and the keypoints, in the image's pixels."""
    from ultralytics.data.augment import LetterBox
    from ultralytics.utils import nms, ops

    session = onnxruntime.InferenceSession(path)
    stated = session.get_modelmeta().custom_metadata_map
    pixels = LetterBox(shape)(image=image[..., :channels]).transpose(2, 0, 1) / np.float32(255)
    output = torch.from_numpy(session.run(None, {"images": np.stack([pixels] * batch)})[0])
    is_final = stated["end2end"] == "True" or "'nms': True" in stated["args"]
    rows = nms.non_max_suppression(output, 0.25, 0.7, nc=CLASSES, end2end=is_final)[0]
    rows[:, :4] = ops.scale_boxes(shape, rows[:, :4], image.shape)
    count = 17 if stated["task"] == "pose" else 0
    points = rows[:, 6 : 6 + 3 * count].reshape(len(rows), count, 3)
    return rows[:, :6].numpy(), ops.scale_coords(shape, points, image.shape)[..., :2].numpy()


def noise(shape, channels=3):
    """An image that needs padding but no resampling, in which libraries differ."""
    size = (shape[0] - 20, shape[1], channels)
    return np.random.default_rng(0).integers(0, 256, size, np.uint8).repeat(3 // channels, 2)


def assert_same(found, rows, points):
    assert len(found) == len(rows) > 1
    ours = np.column_stack([found.boxes, found.scores * 100, found.classes])
    distances = np.abs(ours[None] - (rows * [1, 1, 1, 1, 100, 1])[:, None]).max(-1)
    assert distances.min(1).max() < 0.01
    # Ultralytics moves a keypoint outside the image onto its edge. Ours stays where it is.
    inside = found.keypoints.clip(0, found.image_shape[::-1])
    np.testing.assert_allclose(inside[distances.argmin(1)], points, atol=0.01)


@pytest.mark.parametrize(
    ("family", "task", "nms", "shape"),
    list(product(["yolov8", "yolo11", "yolo26"], HEADS, [None, True, False], SHAPES)),
)
def test_boxes_equal_its_own(tmp_path, family, task, nms, shape):
    # Simplifying is slow, and rewrites each kind of graph in the same way at every shape.
    simplify = shape == "square" and family != "yolo11"
    path = export(f"{family}n{HEADS[task]}", tmp_path, nms=nms, simplify=simplify, **SHAPES[shape])
    size = SHAPES[shape]["imgsz"]
    found = anchorcli.decode_model(path, noise(size))
    assert (found.candidate.preset, found.candidate.evidence) == (family, "embedded")
    assert_same(found, *their_detections(path, noise(size), size))


@pytest.mark.parametrize(
    ("name", "nms", "options"),
    [
        ("yolov8n-p2", None, {}),
        ("yolov8n-p6", True, {}),
        ("yolov10n", False, {}),
        ("yolo11n", None, {"channels": 1}),
        ("yolo26n", False, {"batch": 4}),
    ],
)
def test_other_levels_families_and_inputs(tmp_path, name, nms, options):
    path = export(name, tmp_path, nms=nms, **options)
    image = noise((128, 128), options.get("channels", 3))
    found = anchorcli.decode_model(path, image)
    assert_same(found, *their_detections(path, image, (128, 128), **options))


@pytest.mark.parametrize("name", ["yolov8n-pose", "yolo26n-pose"])
def test_a_model_that_was_cut_before_its_decoding_gives_the_same_boxes(tmp_path, name):
    path, cut = export(name, tmp_path), tmp_path / "cut.onnx"
    whole = onnx.load(path)
    ends = tuple(f"/cv{branch}.{level}.2/Conv" for branch in (2, 3, 4) for level in range(3))
    heads = [n.output[0] for n in whole.graph.node if n.name.endswith(ends) or "_kpts" in n.name]
    onnx.utils.extract_model(path, cut, ["images"], heads)
    part = onnx.load(cut)
    part.metadata_props.extend(whole.metadata_props)
    onnx.save(part, cut)
    found = anchorcli.decode_model(cut, noise((128, 128)))
    assert (found.box_form, found.candidate.evidence) == ("raw", "embedded")
    assert_same(found, *their_detections(path, noise((128, 128)), (128, 128)))


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("yolov8n-obb", "oriented boxes"),
        ("yolo26n-obb", "oriented boxes"),
        ("yolo11n-cls", "classifier"),
        ("yolov8n-rtdetr", "DETR"),
    ],
)
def test_other_kinds_of_model_are_refused_by_name(tmp_path, name, words):
    model = (ultralytics.RTDETR if "detr" in name else ultralytics.YOLO)(f"{name}.yaml")
    model.model.pt_path = str(tmp_path / f"{name}.pt")
    path = model.export(format="onnx", imgsz=160, simplify=False)
    with pytest.raises(anchorcli.InputError, match=words):
        anchorcli.read_model(path)
    bare = onnx.load(path)
    del bare.metadata_props[:]
    onnx.save(bare, path)
    with pytest.raises(anchorcli.InputError, match=words):
        anchorcli.read_model(path)
