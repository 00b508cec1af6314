"""The matcher against what the frameworks' own code produced."""

import numpy as np
import pytest

from anchorcli.loading import load
from anchorcli.matching import match, match_batch


def reference(shared, name):
    data = np.load(shared / f"reference/matching/{name}.npz")
    return data, load(name).anchors(tuple(data["image_hw"]))


@pytest.mark.parametrize(
    ("name", "exact"),
    [
        ("torchvision-retinanet", True),
        ("torchvision-fasterrcnn", True),
        ("torchvision-ssd300", False),
        ("mmdet-retinanet", False),
    ],
)
def test_labels_equal_the_frameworks_outside_near_ties(shared, name, exact):
    data, anchors = reference(shared, name)
    expected = np.full((len(data["kind"]), len(anchors)), -1)
    image, anchor, value = data["match_f64"].T
    expected[image, anchor] = value
    boxes, images = data["gt_boxes"], data["gt_image"]
    labels = np.stack([match(anchors, boxes[images == i]).labels for i in range(len(expected))])
    differs = labels != expected
    if not exact:
        differs[tuple(data["near_tie"].T)] = False
    assert not differs.any()


def test_yolov5_positives_equal_build_targets_outside_near_ties(shared):
    data, anchors = reference(shared, "yolov5")
    image = data["gt_image"]
    anchor, box = match_batch(anchors, data["gt_boxes"], image, len(data["kind"])).pairs.T
    ours = np.stack([image[box], anchor, box - np.searchsorted(image, image[box])], 1)
    unsure = set(map(tuple, data["near_tie_gt"].tolist()))

    def firm(rows):
        return sorted(row for row in rows.tolist() if (row[0], row[2]) not in unsure)

    assert len(firm(ours)) > 5000
    assert firm(ours) == firm(data["positives_f64"][:, :3])
