import numpy as np
import pytest

from anchorcli.detector.output_rules import Nms
from anchorcli.models.decoding.nms import suppress, weighted_means


def plain_owners(boxes, groups, iou):
    """Greedy suppression, one box at a time."""
    owners = np.full(len(boxes), -1)
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
    for k, box in enumerate(boxes):
        if owners[k] < 0:
            sides = np.minimum(box[2:], boxes[:, 2:]) - np.maximum(box[:2], boxes[:, :2])
            shared = sides.clip(0).prod(1)
            over = shared / np.maximum(areas + areas[k] - shared, 1e-99) > iou
            owners[(owners < 0) & (groups == groups[k]) & over] = k
            owners[k] = k
    return owners


@pytest.mark.parametrize("iou", [0, 0.1, 0.5, 0.75, 1])
@pytest.mark.parametrize(("field", "classes"), [(30, 1), (400, 1), (200, 7), (5e6, 2)])
def test_the_sweep_agrees_with_a_plain_loop(iou, field, classes):
    rng = np.random.default_rng(0)
    corner = rng.uniform(-field, field, (900, 2)).round()
    boxes = np.hstack([corner, corner + (rng.lognormal(0, 1, (900, 2)) * field / 8).round()])
    groups = rng.integers(classes, size=900)
    expected = plain_owners(boxes, groups, iou)
    for count in (100, 900):  # A few boxes take another path than many.
        survivors, owners = suppress(boxes[:count], groups[:count], Nms(iou=iou))
        assert list(owners) == expected[:count].tolist()
        assert survivors.tolist() == sorted(set(expected[:count]))


def test_a_suppressed_box_suppresses_nothing_along_a_long_chain():
    boxes = np.arange(600.0)[:, None] * [3, 0, 3, 0] + [0, 0, 10, 10]
    _, owners = suppress(boxes, np.zeros(600, int), Nms(iou=0.5))
    assert owners.tolist() == [k - k % 2 for k in range(600)]


@pytest.mark.parametrize(("iou", "second"), [(0.44, 0), (0.46, 1)])
@pytest.mark.parametrize("copies", [1, 300])
def test_the_distance_term_lowers_the_overlap(iou, second, copies):
    # IoU is 7/13, less (9/269) ** 0.7, which leaves 0.446.
    boxes = np.array([[0, 0, 10, 10], [3, 0, 13, 10.0]] * copies)
    assert (
        suppress(boxes, np.zeros(len(boxes), int), Nms(iou=iou, distance_power=0.7))[1][1] == second
    )


def test_weighted_means():
    means = weighted_means(
        np.array([[0.0], [7], [10]]), np.array([0.9, 0.5, 0.1]), np.array([0, 1, 0])
    )
    assert means[:2, 0] == pytest.approx([1, 7])
