"""Coverage beside the assigner and the training loader of the Ultralytics that is installed."""

import random

import numpy as np
import pytest
from PIL import Image

from anchorcli import coverage, match, read_dataset
from anchorcli.configs.yolov5.hyp import apply_settings
from anchorcli.detector.presets import preset_source

pytestmark = pytest.mark.frameworks
torch = pytest.importorskip("torch")
ultralytics = pytest.importorskip("ultralytics")

SIDE = 160
"""A small input keeps the real loader quick."""


def ours(strides=(8, 16, 32)):
    source = apply_settings(preset_source("yolo11"), {"imgsz": SIDE}, ultralytics.__version__)
    return source.detector({"strides": list(strides)})


def their_cells(boxes, strides=(8, 16, 32)):
    """(M, N) whether each cell is a candidate of each box, and whether it is centered in it."""
    from ultralytics.utils.tal import TaskAlignedAssigner, make_anchors

    maps = [torch.zeros(1, 1, SIDE // stride, SIDE // stride) for stride in strides]
    points, steps = make_anchors(maps, torch.tensor(strides))
    points, boxes = points * steps, torch.as_tensor(boxes, dtype=torch.float32)
    try:
        assigner = TaskAlignedAssigner(stride=list(strides))
        chosen = assigner.select_candidates_in_gts(
            points, boxes[None], torch.ones(1, len(boxes), 1)
        )
    except TypeError:  # Before 8.4, it knew no strides.
        chosen = TaskAlignedAssigner.select_candidates_in_gts(points, boxes[None])
    inside = ((boxes[:, None, :2] < points) & (points < boxes[:, None, 2:])).all(2)
    return chosen[0].bool().numpy(), inside.numpy()


def write_dataset(folder, files):
    """A YOLO dataset of blank 320x240 images, with the rows of cx, cy, w and h in each file."""
    for name in ("images", "labels"):
        (folder / name).mkdir()
    for number, rows in enumerate(files):
        Image.new("RGB", (320, 240)).save(folder / f"images/{number}.jpg")
        np.savetxt(folder / f"labels/{number}.txt", np.c_[np.zeros(len(rows)), rows], "%g")
    return read_dataset(folder)


def their_loader(folder):
    from ultralytics.cfg import get_cfg
    from ultralytics.data import build_yolo_dataset

    random.seed(0)
    np.random.seed(0)  # noqa: NPY002
    settings = get_cfg(overrides={"imgsz": SIDE, "hsv_h": 0, "hsv_s": 0, "hsv_v": 0})
    data = {"names": {0: "thing"}, "nc": 1, "channels": 3}
    return build_yolo_dataset(settings, str(folder / "images"), 16, data)


def delivered(loader, epochs):
    """The xyxy boxes of whole epochs, in input pixels."""
    draws = (loader[k % len(loader)]["bboxes"].numpy() for k in range(epochs * len(loader)))
    centers, sides = np.split(np.concatenate(list(draws)) * SIDE, 2, 1)
    return np.hstack([centers - sides / 2, centers + sides / 2])


@pytest.mark.parametrize("strides", [(8, 16, 32), (4, 8, 16, 32)])
def test_the_candidates_and_statuses_are_the_assigners(strides):
    rng = np.random.default_rng(0)
    # Quarters of a pixel are exact in float32, and often put an edge right on a center.
    corners = rng.integers(0, 4 * (SIDE - 40), (3000, 2)) / 4
    boxes = np.hstack([corners, corners + np.ceil(4 * 40 ** rng.random((3000, 2))) / 4])
    chosen, inside = their_cells(boxes, strides)
    found = match(ours(strides).anchors(), boxes)
    np.testing.assert_array_equal(found.pairs, np.argwhere(chosen.T))
    expected = np.select([inside.any(1), chosen.any(1)], ["covered", "forced"], "unmatched")
    assert found.status.tolist() == expected.tolist()


def test_the_augmented_view_is_within_two_points_of_the_loader(tmp_path):
    rng = np.random.default_rng(1)
    files = [
        np.c_[rng.uniform(0.1, 0.9, (40, 2)), 0.008 * 20 ** rng.random((40, 2))] for _ in range(24)
    ]
    view = coverage(ours(), write_dataset(tmp_path, files)).augmented
    boxes = delivered(their_loader(tmp_path), 30)
    chosen, inside = their_cells(boxes)
    assert 0.5 < view.share < 0.9
    assert view.share == pytest.approx(inside.any(1).mean(), abs=0.02)
    assert view.with_center / view.evaluated == pytest.approx(chosen.any(1).mean(), abs=0.02)
    # A mosaic is four of our draws.
    assert 4 * view.evaluated / view.draws == pytest.approx(len(boxes) / 720, rel=0.05)


def test_the_zoom_lets_thin_boxes_through_as_often_as_we_say(tmp_path):
    # Each box that is 1.9 px wide in the input has a twin of 12 px, which always gets through.
    centers = np.random.default_rng(2).uniform(0.1, 0.9, (24, 20, 2))
    sides = np.repeat([[1.9 / SIDE, 0.04], [12 / SIDE, 0.04]], 20, 0)
    dataset = write_dataset(tmp_path, [np.c_[np.tile(c, (2, 1)), sides] for c in centers])
    result = coverage(ours(), dataset)
    boxes = delivered(their_loader(tmp_path), 30)
    thin = (boxes[:, 2] - boxes[:, 0] < 3) & (boxes[:, 0] > 0.01) & (boxes[:, 2] < SIDE - 0.01)
    assert result.dropped["under-min-side"] == 24 * 20
    passing = result.augmented.passing["under-min-side"]
    assert passing == pytest.approx(thin.sum() / (~thin).sum(), abs=0.04)


def test_the_same_label_files_are_rejected(tmp_path):
    widths, lefts = [0.5, 1, 1.005, 1.01, 1.011, 1.04], [0, -0.005, -0.01, -0.011]
    files = [[[0.5, 0.5, w, 0.2]] for w in widths] + [[[x, 0.5, 0.4, 0.2]] for x in lefts]
    result = coverage(ours(), write_dataset(tmp_path, files))
    kept = result.dataset.image[result.boxes.reason != "rejected-file"]
    theirs = [name[-5:] for name in their_loader(tmp_path).im_files]
    assert sorted(result.dataset.names[k][-5:] for k in kept) == sorted(theirs)
    assert len(theirs) == 7
