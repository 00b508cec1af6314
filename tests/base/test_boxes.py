import numpy as np
import pytest

from anchorcli.base.boxes import as_boxes, box_iou, from_xyxy, to_xyxy
from anchorcli.base.errors import InputError


@pytest.mark.parametrize(
    ("box_format", "numbers"),
    [
        ("xyxy", [10, 20, 40, 80]),
        ("xywh", [10, 20, 30, 60]),
        ("cxcywh", [25, 50, 30, 60]),
        ("yxyx", [20, 10, 80, 40]),
        ("cycxhw", [50, 25, 60, 30]),
    ],
)
def test_formats_convert_both_ways(box_format, numbers):
    assert from_xyxy(np.array([10.0, 20, 40, 80]), box_format).tolist() == numbers
    assert to_xyxy(np.array(numbers, float), box_format).tolist() == [10, 20, 40, 80]


def test_iou_is_zero_apart_and_without_area():
    boxes = np.array([[0.0, 0, 2, 2], [1, 0, 3, 2], [5, 5, 5, 5]])
    assert box_iou(boxes, boxes).tolist() == [[1, 1 / 3, 0], [1 / 3, 1, 0], [0, 0, 0]]


@pytest.mark.parametrize("boxes", [[[0, 0, 0, 5]], [[0, 0, np.nan, 5]], [[1, 2, 3]], [["a"] * 4]])
def test_what_is_no_box_is_refused(boxes):
    with pytest.raises(InputError):
        as_boxes(boxes)


@pytest.mark.parametrize("dtype", [np.int16, np.uint16, np.float16, np.float32])
def test_iou_is_pairwise_in_any_numeric_type(dtype):
    a = np.array([[0, 0, 400, 400], [200, 0, 600, 400]], dtype)
    b = np.array([[0, 0, 400, 200], [0, 0, 400, 400], [500, 500, 600, 600]], dtype)
    np.testing.assert_allclose(box_iou(a, b), [[1 / 2, 1, 0], [1 / 5, 1 / 3, 0]], 1e-6)


def test_a_single_box_adds_no_axis_to_the_iou():
    boxes, box = [[0, 0, 2, 2], [0, 0, 2, 4]], [0, 0, 2, 1]
    assert box_iou(boxes, box).tolist() == box_iou(box, boxes).tolist() == [0.5, 0.25]
    assert box_iou([], boxes).shape == (0, 2)
    assert box_iou(np.array(boxes)[:, None], [box]).tolist() == [[0.5], [0.25]]
    with pytest.raises(InputError, match="`b` has dimensions"):
        box_iou(boxes, [[1, 2, 3]])
