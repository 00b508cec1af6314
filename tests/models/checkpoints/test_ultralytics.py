"""Checkpoints that the real Ultralytics and torch write, against their own heads."""

from copy import deepcopy

import numpy as np
import pytest

import anchorcli

pytestmark = pytest.mark.frameworks
SIDE = 64


@pytest.fixture
def save(tmp_path):
    """Save an untrained model as the trainer does, and return it with the file's path."""
    torch, ultralytics = pytest.importorskip("torch"), pytest.importorskip("ultralytics")

    def saved(yaml, **options):
        network = ultralytics.YOLO(yaml).model.eval()
        settings = ultralytics.utils.DEFAULT_CFG_DICT | {"imgsz": SIDE}
        checkpoint = {"model": None, "ema": deepcopy(network).half(), "train_args": settings}
        path = tmp_path / "best.pt"
        torch.save(checkpoint | {"version": ultralytics.__version__}, path, **options)
        return network, path

    return saved


@pytest.mark.parametrize(
    ("yaml", "family"),
    [
        ("yolo26n.yaml", "yolo26"),
        ("yolo26n-p2.yaml", "yolo26"),
        ("yolo26n-pose.yaml", "yolo26"),
        ("yolo11n-pose.yaml", "yolo11"),
        ("yolov10n.yaml", "yolov8"),
        ("yolov8n-p6.yaml", "yolov8"),
    ],
)
def test_a_checkpoint_decodes_as_its_head_does(save, yaml, family):
    torch = pytest.importorskip("torch")
    network, path = save(yaml)
    source = anchorcli.read_config(path)
    detector, head = source.detector(), network.model[-1]
    assert (source.details["preset"], source.classes) == (family, tuple(network.names.values()))
    assert detector.input.shape == (SIDE, SIDE)

    head.end2end, count = False, detector.lattice().total
    rng = np.random.default_rng(0)
    widths = {"boxes": 4 * head.reg_max, "scores": head.nc, "kpts": getattr(head, "nk", 0)}
    raw = {name: rng.random((1, width, count), np.float32) for name, width in widths.items()}
    maps = [torch.zeros(1, 1, *[SIDE // int(stride)] * 2) for stride in head.stride]
    if head.reg_max > 1:
        raw["boxes"] = 20 * raw["boxes"] - 10  # These are logits.
    with torch.no_grad():
        outputs = {name: torch.from_numpy(array) for name, array in raw.items()}
        theirs = head._inference(outputs | {"feats": maps})[0].numpy().T
    joined = np.concatenate(list(raw.values()), 1)
    stated = {"layout": "channels-first", "boxes": "raw", "activation": "sigmoid"}
    ours = anchorcli.decode(detector, joined, nms=False, min_score=0, **stated)
    theirs = theirs[ours.anchors]
    corners = np.hstack([theirs[:, :2] - theirs[:, 2:4] / 2, theirs[:, :2] + theirs[:, 2:4] / 2])
    assert len(ours.boxes) == count
    np.testing.assert_allclose(ours.boxes.clip(0, SIDE), corners.clip(0, SIDE), atol=0.01)
    if widths["kpts"]:
        points = theirs[:, 4 + head.nc :].reshape(count, *head.kpt_shape)[..., :2]
        np.testing.assert_allclose(ours.keypoints[..., :2], points, atol=0.01)


@pytest.mark.parametrize(
    "options", [{"_use_new_zipfile_serialization": False}, {"pickle_protocol": 5}]
)
def test_torchs_other_ways_to_save(save, options):
    assert anchorcli.load(save("yolo26n.yaml", **options)[1]).grid.strides == (8, 16, 32)


def test_a_classifier_is_refused(save):
    with pytest.raises(anchorcli.InputError, match="ClassificationModel, has no YOLO head"):
        anchorcli.load(save("yolo26n-cls.yaml")[1])
