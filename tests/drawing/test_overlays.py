import numpy as np
import pytest
from PIL import Image

from anchorcli.base.shapes import Shape
from anchorcli.drawing.figure import Figure
from anchorcli.drawing.layout import Caption, Surround, sheet, sheet_columns
from anchorcli.drawing.marks import Bitmap
from anchorcli.drawing.overlays.boxes import BoxLayer, draw_layers, legend, window_around

pytestmark = pytest.mark.filterwarnings("error", "ignore::DeprecationWarning:matplotlib")


def draw_boxes(photo, layers, shape, side, title=""):
    frame = Surround.of(Caption(title, "", legend(layers)), shape, side)
    canvas = frame.canvas(window_around(shape, layers))
    canvas.backdrop(photo, shape)
    draw_layers(canvas, layers)
    return frame.around(canvas).image()


def extent(image, color):
    """The xyxy box around the pixels of a color."""
    found = np.argwhere((np.array(image) == color).all(-1))[:, ::-1]
    return np.r_[found.min(0), found.max(0) + 1]


def test_a_box_that_leaves_the_picture_is_seen_whole():
    layer = BoxLayer("", np.array([[-20.0, 10, 50, 70]]), "#FF0000")
    image = draw_boxes(Image.new("RGB", (100, 50), "#0000FF"), [layer], Shape(50, 100), side=600)
    photo, box = extent(image, (0, 0, 255)), extent(image, (255, 0, 0))
    scale = (photo[2] - photo[0]) / 100
    assert (box - np.tile(photo[:2], 2)) / scale == pytest.approx([-20, 10, 50, 70], abs=0.4)


@pytest.mark.parametrize("shape", [Shape(1, 1), Shape(3, 9000), Shape(9000, 3), Shape(5000, 5000)])
def test_wild_boxes_and_names_stay_within_the_side(shape):
    boxes = np.array([[0, 0, 1e30, np.inf], [np.nan] * 4, [5, 5, 5, 5], [9, 9, 2, 2]])
    labels = ["猫", "$x$", "\x1b[2J\n", "long " * 99]
    layers = [
        BoxLayer(f"{labels[k % 4]}{k}", boxes, "#FF0000", labels, points=boxes) for k in range(30)
    ]
    image = draw_boxes(None, layers, shape=shape, title=labels[3], side=400)
    assert 200 < max(image.size) <= 400


def test_a_long_legend_is_cut_and_a_far_box_does_not_shrink_the_picture():
    layers = [BoxLayer(f"{k}", np.array([[-900.0, 0, 50, 50]]), "#FF0000") for k in range(30)]
    assert [key.name for key in legend(layers)[19:]] == ["19", "and 10 more"]
    assert window_around(Shape(50, 100), layers).tolist() == [-25, 0, 100, 50]


def test_a_sheet_fills_row_by_row():
    photos = [Bitmap(0, 0, Image.new("RGB", (10, 8), (k, 0, 0))) for k in range(3)]
    page = sheet([Figure(10, 8, [photo]) for photo in photos], columns=2, gap=2).image()
    assert page.size == (22, 18)
    assert [page.getpixel(at)[0] for at in [(0, 0), (12, 0), (0, 10), (12, 10)]] == [0, 1, 2, 255]


@pytest.mark.parametrize(("count", "aspect", "columns"), [(6, 1, 3), (12, 1, 4), (5, 8, 1)])
def test_columns_suit_the_panels(count, aspect, columns):
    assert sheet_columns(count, aspect) == columns
