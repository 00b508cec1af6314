import numpy as np
import pytest
from PIL import Image

from anchorcli.base.shapes import Shape
from anchorcli.drawing.canvas import Canvas, Pen

RED = "#FF0000"


@pytest.fixture
def canvas():
    """Twice enlarged, so with its 3 px border a coordinate c lies at 2c + 3."""
    return Canvas(np.array([0.0, 0, 50, 40]), 2, Pen(12, 2))


def red(canvas):
    return (np.array(canvas.image()) == (255, 0, 0)).all(-1)


def test_a_line_straddles_its_edge(canvas):
    canvas.outline(np.array([[10.0, 5, 30, 25]]), RED, 2)
    assert np.flatnonzero(red(canvas)[30]).tolist() == [22, 23, 62, 63]
    assert np.flatnonzero(red(canvas)[:, 40]).tolist() == [12, 13, 52, 53]


def test_dashes_are_part_of_the_solid_line(canvas):
    box = np.array([[10.0, 5, 30, 25]])
    canvas.outline(box, RED, 2, dashed=True)
    dashed = red(canvas)
    canvas.outline(box, RED, 2)
    assert 0.5 < dashed.sum() / red(canvas).sum() < 0.8
    assert red(canvas)[dashed].all()


def test_a_dot_is_centered_on_its_point(canvas):
    canvas.dots(np.array([[20.0, 10]]), RED, 4)
    assert (np.argwhere(red(canvas)).mean(0) + 0.5).tolist() == [23, 43]


def test_a_reduced_photo_still_fills_its_shape(canvas):
    canvas.backdrop(Image.new("RGB", (5, 4), RED), Shape(20, 25))
    assert np.argwhere(red(canvas))[[0, -1]].tolist() == [[3, 3], [42, 52]]


def test_a_window_shows_its_own_part_of_the_photo():
    photo = Image.new("RGB", (1000, 1000))
    photo.putpixel((705, 302), (255, 0, 0))
    canvas = Canvas(np.array([700.0, 300, 710, 310]), 10, Pen(12, 2))
    canvas.backdrop(photo, Shape(1000, 1000))
    assert np.argwhere(red(canvas))[[0, -1]].tolist() == [[23, 53], [32, 62]]


def test_a_tag_with_no_free_place_is_left_out(canvas):
    boxes = np.array([[10.0, 15, 30, 25]] * 9)
    canvas.labels(boxes, "a" * 9, RED)
    before = canvas.image().copy()
    canvas.labels(boxes[:1], "a", "#0000FF")
    assert red(canvas).any()
    assert canvas.image() == before


def test_a_crowd_of_areas_is_painted_as_they_are_one_by_one(canvas):
    corners = np.random.default_rng(0).permutation(np.mgrid[0:44, 0:34].reshape(2, -1).T)[:300]
    boxes = np.c_[corners, corners + 3.5]
    singly = Canvas(np.array([0.0, 0, 50, 40]), 2, Pen(12, 2))
    for box in boxes:
        singly.outline(box[None], RED, 1, opacity=0.3)
    canvas.outline(boxes, RED, 1, opacity=0.3)
    assert np.abs(np.array(canvas.image(), int) - singly.image()).max() <= 2


@pytest.mark.parametrize(("gray", "dark_text"), [("#808080", False), ("#909090", True)])
def test_a_light_tag_takes_dark_text(canvas, gray, dark_text):
    canvas.labels(np.array([[10.0, 15, 30, 25]]), ["MMM"], gray)
    assert (np.array(canvas.image()).min() < 100) == dark_text


@pytest.mark.parametrize(("zoom", "sharp"), [(5, False), (6, True)])
def test_pixels_that_are_much_enlarged_stay_squares(zoom, sharp):
    canvas = Canvas(np.array([0.0, 0, 2, 1]), zoom, Pen(12, 2))
    canvas.backdrop(Image.fromarray(np.array([[0, 255]], np.uint8)).convert("RGB"), Shape(1, 2))
    row = np.array(canvas.image())[3, 3 : 3 + 2 * zoom]
    assert (set(row.flat) == {0, 255}) == sharp
