import numpy as np
import pytest
from PIL import Image, ImageColor

from anchorcli.base.shapes import Shape
from anchorcli.drawing.overlays.detections import draw_detections
from anchorcli.drawing.style import nth_color
from anchorcli.models.decoding.detections import Detections


def colors_drawn(classes):
    count, shape = len(classes), Shape(100, 200)
    boxes = np.array(classes, float).reshape(-1, 1) * [60, 0, 60, 0] + [10, 30, 50, 80]
    points, scores = np.zeros((count, 0, 2)), np.ones(count)
    rows = np.arange(count)
    found = Detections(
        boxes, points, rows, rows, shape, "raw", (), scores, np.array(classes, int), shape
    )
    drawn = draw_detections(found, Image.new("RGB", (200, 100), "gray"))
    present = {color for _, color in drawn.getcolors(1 << 24)}
    return sum(ImageColor.getrgb(nth_color(k)) in present for k in range(3))


@pytest.mark.parametrize(
    ("classes", "colors"), [([], 0), ([2, 2], 1), ([0, 2, 1], 3), ([0] * 299 + [1, 2], 2)]
)
def test_each_class_among_the_best_has_a_color(classes, colors):
    assert colors_drawn(classes) == colors
