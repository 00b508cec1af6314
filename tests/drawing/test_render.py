import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageColor

from anchorcli.base.errors import InputError
from anchorcli.detector.presets import preset_names, preset_source
from anchorcli.drawing import style
from anchorcli.drawing.render import render

pytestmark = pytest.mark.filterwarnings("error")

LETTERBOX = {"resize.kind": "letterbox", "resize.rounding": "floor"}
SHORT_SIDE = {"resize.kind": "short-side", "resize.rounding": "floor"}


def squares(**edits):
    """One 40 px square on each cell of a stride of 32, for a usual input of 256x256."""
    settings = {"strides": "32", "sizes": "40", "scales": "1", "ratios": "1"}
    usual = {"input.height": "256", "input.width": "256"}
    return preset_source("retinanet").detector(settings | usual | edits)


class Figure:
    """A rendering on a blue picture 200 px high and 400 wide, measured from its pixels alone."""

    def __init__(self, detector, **options):
        picture = Image.new("RGB", (400, 200), "blue")
        pixels = np.array(render(detector, picture, side=1000, **options).image, int)
        red, green, blue = np.moveaxis(pixels, -1, 0)
        found = np.argwhere((blue - red > 25) & (abs(green - red) < 4))
        (top, left), (bottom, right) = found.min(0), found.max(0) + 1
        self.pixels, self.scale = pixels[top:bottom, left:right], (right - left) / 400

    def has(self, color):
        return (self.pixels == ImageColor.getrgb(color)).all(-1)

    def lines(self, marked):
        """The middle of each run of marked canvas pixels, in the picture's pixels."""
        ends = np.flatnonzero(np.diff(np.r_[0, marked, 0]))
        return ends.reshape(-1, 2).mean(1) / self.scale

    def box(self, color):
        """The xyxy edges of the one box in a color: the rows and columns with most of it."""
        counts = (self.has(color).sum(axis) for axis in (0, 1))
        (x1, x2), (y1, y2) = (self.lines(count > count.max() / 2) for count in counts)
        return [x1, y1, x2, y2]

    def near(self, places):
        """Equal to `places` within one canvas pixel."""
        return pytest.approx(places, abs=1 / self.scale)


# Cell 2,3 has its center at 112,80 of the tensor, so its anchor there is 92,60,132,100.
@pytest.mark.parametrize(
    ("edits", "shape", "box"),
    [
        ({}, None, [92, 60, 132, 100]),
        ({}, "400x200", [184, 30, 264, 50]),
        ({"resize.kind": "stretch"}, None, [143.75, 46.875, 206.25, 78.125]),
        ({**LETTERBOX, "resize.align": "top-left"}, None, [143.75, 93.75, 206.25, 156.25]),
        ({**LETTERBOX, "resize.align": "center"}, "192x256", [143.75, 43.75, 206.25, 106.25]),
        ({**SHORT_SIDE, "resize.short": "250", "resize.pad_to": "64"}, None, [73.6, 48, 105.6, 80]),
    ],
)
def test_an_edge_lands_on_its_pixel_after_each_kind_of_resize(edits, shape, box):
    figure = Figure(squares(**edits), shape=shape, cells=[(2, 3)])
    assert figure.box(style.ORANGE) == figure.near(box)


def test_a_point_is_in_the_pictures_pixels():
    figure = Figure(squares(**{"resize.kind": "stretch"}), at=[(170, 60)])
    assert figure.box(style.ORANGE) == figure.near([143.75, 46.875, 206.25, 78.125])


def test_centers_has_a_dot_on_each_cell():
    figure = Figure(squares(strides="50"), show="centers")
    dots = figure.has(style.ORANGE)
    assert figure.lines(dots.any(0)) == figure.near([25, 75, 125, 175, 225, 275, 325, 375])
    assert figure.lines(dots.any(1)) == figure.near([25, 75, 125, 175])


def test_all_has_every_edge_and_no_other():
    figure = Figure(squares(strides="100"), show="all")
    lines = figure.pixels[..., 1] > 150
    assert figure.lines(lines[round(50 * figure.scale)]) == figure.near(
        [30, 70, 130, 170, 230, 270, 330, 370]
    )
    assert figure.lines(lines[:, round(50 * figure.scale)]) == figure.near([30, 70, 130, 170])
    assert not lines[round(100 * figure.scale)].any()


def test_a_covered_object_is_drawn_with_its_positive():
    # Stretched, this is 96,64,128,96: IoU 0.64 with the anchor of cell 2,3.
    figure = Figure(squares(**{"resize.kind": "stretch"}), boxes=[[150, 50, 200, 75]])
    assert figure.box(style.GREEN) == figure.near([150, 50, 200, 75])
    assert figure.box(style.SKY) == figure.near([143.75, 46.875, 206.25, 78.125])
    assert not figure.has(style.PURPLE).any()


def test_a_missed_object_is_drawn_with_its_best_anchor():
    figure = Figure(squares(), boxes=[[97, 84, 127, 90]])
    best = np.argwhere(figure.has(style.PURPLE))[:, ::-1] / figure.scale
    assert np.r_[best.min(0), best.max(0)] == pytest.approx([92, 60, 132, 100], abs=1)
    assert figure.has(style.VERMILION).any()
    assert not figure.has(style.SKY).any()


def test_base_anchors_are_drawn_to_scale():
    image = render(squares(ratios="4"), show="base").image
    orange = (np.array(image) == ImageColor.getrgb(style.ORANGE)).all(-1)
    assert orange.sum(0).max() / orange.sum(1).max() == pytest.approx(4, rel=0.03)


def test_the_five_samples_are_spread_through_the_level():
    # Of 4x8 cells they are numbers 1, 8, 12, 22 and 28.
    figure = Figure(squares(strides="50"), samples=5)
    corners = [(55, 5), (5, 55), (205, 55), (305, 105), (205, 155)]
    for color, (x, y) in zip(style.ON_PHOTO, corners, strict=False):
        assert figure.box(color) == figure.near([x, y, x + 40, y + 40])


def test_a_level_too_fine_to_see_gets_an_enlarged_detail():
    image = render(squares(strides="8"), shape=8000, cells=[(9, 9)], side=1000).image
    orange = (np.array(image) == ImageColor.getrgb(style.ORANGE)).all(-1)
    assert orange.sum(0).max() > 100  # Unenlarged, the anchor is 5 px high.


def test_an_opened_picture_is_turned_by_its_tag():
    picture = Image.new("P", (300, 100))
    picture.getexif()[0x0112] = 6
    assert render(squares(), picture, side=400).image_shape == (300, 100)


@settings(max_examples=40)
@given(
    st.sampled_from(sorted(preset_names())),
    st.sampled_from(["cells", "centers", "base", "all", "matches"]),
    st.tuples(*[st.sampled_from([1, 7, 33, 200, 1500])] * 2),
)
def test_any_preset_on_any_picture_fits_the_side_or_says_why_not(preset, show, size):
    boxes = [[0, 0, *size]] if show == "matches" else None
    detector = preset_source(preset).detector()
    try:
        result = render(detector, Image.new("L", size), show=show, boxes=boxes, side=800)
    except InputError as error:
        remedy = error.remedy
        assert any(way in remedy for way in ("shape=", "--show centers", "`side`"))
    else:
        assert max(result.image.size) <= 800
