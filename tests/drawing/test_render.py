import pickle
from contextlib import nullcontext
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageColor

from anchorcli import read_dataset
from anchorcli.base.boxes import box_iou
from anchorcli.base.errors import InputError
from anchorcli.detector.presets import preset_names, preset_source
from anchorcli.drawing import style
from anchorcli.drawing.render import render
from anchorcli.loading import load

pytestmark = pytest.mark.filterwarnings("error", "ignore::DeprecationWarning:matplotlib")

LETTERBOX = {"resize.kind": "letterbox", "resize.rounding": "floor"}
SHORT_SIDE = {"resize.kind": "short-side", "resize.rounding": "floor"}


def squares(**edits):
    """One 40 px square on each cell of a stride of 32, for a default input of 256x256."""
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


# Cell 2,3 has its center at 112,80 of the input, so its anchor there is 92,60,132,100.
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


def test_an_unmatched_object_is_drawn_with_its_best_anchor():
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


def test_samples_gives_the_first_of_the_five():
    assert render(squares(strides="50"), shape="200x400", samples=2).cells == [(6, 0, 1), (6, 1, 0)]


@pytest.mark.parametrize(
    ("shape", "count"), [("64x64", 1), ("64x128", 2), ("64x288", 5), ("288x64", 5), ("192x192", 5)]
)
def test_as_many_cells_are_shown_as_fit_apart(shape, count):
    # A 30 px square fits in its 32 px cell, but the squares of two neighbors would nearly touch.
    assert len(render(squares(sizes="30"), shape=shape, side=400).cells) == count


@settings(max_examples=12)
@given(st.sampled_from(["retinanet", "ssd300", "yolov5"]), *[st.integers(130, 3000)] * 2)
def test_the_default_cells_never_overlap_and_a_lone_one_is_in_the_middle(preset, width, height):
    result = render(load(preset), Image.new("1", (width, height)), side=900)
    lattice = load(preset).lattice(result.shape)
    for level in lattice.levels:
        cells = [cell for number, *cell in result.cells if number == level.number]
        boxes = [
            [lattice.locate(level.index(*cell, base)).box for base in range(level.per_cell)]
            for cell in cells
        ]
        assert not any(box_iou(a, b).any() for a, b in combinations(boxes, 2))
        if len(cells) == 1:
            assert cells[0] == pytest.approx([level.rows / 2, level.columns / 2], abs=1.5)


def photo_share(name, size, level=6, **options):
    photo = Image.new("RGB", size, "blue")
    image = render(load(name), photo, levels=[level], title=name, **options).image
    red, green, blue = np.moveaxis(np.array(image)[::2, ::2].astype(np.int16), -1, 0)
    found = (blue - red > 60) & (abs(green - red) < 4)
    rows, columns = (np.ptp(np.flatnonzero(found.any(axis))) + 1 for axis in (1, 0))
    return rows * columns / found.size


@pytest.mark.parametrize(
    "name",
    [name for name in preset_names() if 6 in (v.number for v in load(name).lattice().levels)],
)
def test_the_photo_is_at_least_half_of_the_figure_at_level_6(name):
    assert photo_share(name, (640, 425)) >= 0.5


@pytest.mark.parametrize(
    ("name", "size"),
    [("retinanet", (425, 3000)), ("mmdet-rpn", (3000, 425)), ("efficientdet-d0", (425, 900))],
)
def test_so_is_a_long_photo(name, size):
    assert photo_share(name, size) >= 0.5


def test_anchors_are_cut_only_if_each_still_shows_and_the_cell_is_a_default():
    photo, cut = Image.new("RGB", (640, 425)), "anchors reach past the figure"
    assert cut in texts(render(load("efficientdet-d0"), photo, levels=[6]))
    assert cut not in texts(render(load("efficientdet-d0"), photo, levels=[6], cells=[(2, 4)]))
    # Level 7 has a square anchor of 813 px, around an image of 340x512.
    assert cut not in texts(render(load("efficientdet-d0"), photo, levels=[7]))


@pytest.mark.parametrize(
    ("options", "meaning"),
    [
        ({}, "ratio"),  # Five cells fit on level 3, and only one on level 6.
        ({"levels": [3]}, "cell"),
        ({"at": [(300, 200), (340, 200)]}, "cell"),  # These share a cell from level 6 on.
        ({"levels": [3], "cells": [(0, k) for k in range(8)]}, "ratio"),
    ],
)
def test_color_has_one_meaning_in_a_figure(options, meaning):
    result = render(load("retinanet"), shape="427x640", **options)
    panels = sum(text == "w/h 1" or text == "h/w 1" for text in texts(result))
    assert panels == (len(result.levels) if meaning == "ratio" else 0)


@pytest.mark.parametrize(("side", "fits"), [(440, True), (400, False)])
def test_panels_too_small_to_read_are_refused(side, fits):
    with nullcontext() if fits else pytest.raises(InputError, match="too small"):
        assert render(load("retinanet"), side=side).svg()


def test_a_page_alone_does_not_lay_out_the_figure(monkeypatch):
    monkeypatch.delattr("anchorcli.drawing.scene.Scene.figure")
    assert "<svg" in render(squares()).html()


def test_a_side_too_small_for_the_panels_still_makes_a_page():
    rendering = render(load("ssd512"), Image.new("RGB", (640, 425)), side=400)
    assert "<svg" in rendering.html()
    with pytest.raises(InputError, match="too small for 7 panels"):
        rendering.svg()


def car_park(rows, columns):
    """A black image with red cars of 10x6 px, 30 px apart, and their boxes."""
    corners = np.mgrid[:columns, :rows].reshape(2, -1).T * 30 + 20
    boxes = np.c_[corners, corners + np.array([10, 6])]
    image = Image.new("RGB", (30 * columns + 20, 30 * rows + 20))
    for box in boxes.tolist():
        image.paste("red", box)
    return image, boxes


def texts(rendering):
    return [node.text for node in ElementTree.fromstring(rendering.svg()).findall(".//{*}text")]


@pytest.mark.parametrize(("rows", "columns"), [(5, 13), (25, 40)])
def test_nothing_covers_an_object_in_a_crowd(rows, columns):
    image, boxes = car_park(rows, columns)
    pixels = np.array(render(load("retinanet"), image, boxes=boxes).image, int)
    red = (pixels[..., 0] > 200) & (pixels[..., 1:] < 20).all(-1)
    # The first runs of red along each axis are the overview's cars, before any close-up's.
    down = np.flatnonzero(np.diff(red.any(1))).reshape(-1, 2)[:rows] + 1
    across = np.flatnonzero(np.diff(red[: down[-1, 1]].any(0))).reshape(-1, 2) + 1
    assert len(across) == columns
    assert all(red[y1 + 1 : y2 - 1, x1 + 1 : x2 - 1].all() for y1, y2 in down for x1, x2 in across)


def test_a_detector_that_matches_by_centers_has_all_three_statuses():
    boxes = [[100, 100, 200, 200], [317, 317, 323, 323], [400, 400, 401, 401]]
    words = texts(render(load("yolov8"), boxes=boxes))
    statuses = "covered", "forced (too-small)", "unmatched (under-min-side)"
    assert {f"1 object {status}" for status in statuses} < set(words)


def test_a_crowd_has_only_the_candidates_that_can_be_seen():
    covered = np.arange(13)[:, None] * 40 + [0, 0, 30, 30]
    assert not any("candidate" in text for text in texts(render(load("yolov8"), boxes=covered)))
    result = render(load("yolov8"), boxes=[*covered, [301, 101, 307, 107]])
    assert texts(result).count("candidate cell, if not covered") == 1
    close_up = np.array(result.image)[: result.image.height * 3 // 4, -200:]
    assert (close_up == ImageColor.getrgb(style.SKY)).all(-1).any()


def test_objects_of_a_label_file_that_the_loader_rejects_are_unmatched(tmp_path):
    Image.new("RGB", (640, 640)).save(tmp_path / "a.png")
    (tmp_path / "a.txt").write_text("0 0.5 0.5 0.2 0.2\n0 0.5 0.5 1.2 0.2\n", "utf-8")
    options = {"dataset": read_dataset(tmp_path), "boxes": [[9, 9, 99, 99]]}
    words = texts(render(load("yolov5"), tmp_path / "a.png", **options))
    assert {"1 object covered", "2 objects unmatched (rejected-file)"} < set(words)


@pytest.mark.parametrize(
    ("count", "key"),
    [
        (12, "12 positive anchors"),
        (13, "best positive anchor"),
        (150, "best positive anchor"),
        (151, None),
    ],
)
def test_the_more_objects_the_fewer_anchors(count, key):
    corners = np.mgrid[:13, :13].reshape(2, -1).T[:count] * 64 + 28
    words = texts(render(squares(), shape=896, boxes=np.c_[corners, corners + 40], side=600))
    assert [text for text in words if "positive" in text] == ([key] if key else [])


@pytest.mark.parametrize(("side", "tangled"), [(150, False), (230, True)])
def test_a_tangle_is_cut_to_each_objects_best_three(side, tangled):
    words = texts(render(load("retinanet"), shape=512, boxes=[[99, 99, 99 + side, 99 + side]]))
    assert any(text.startswith("each object's best 3 of") for text in words) == tangled


@pytest.mark.parametrize(("side", "enlarged"), [(38, True), (48, False)])
def test_only_small_objects_are_enlarged(side, enlarged):
    words = texts(render(squares(), shape=1000, boxes=[[99, 99, 99 + side, 102]]))
    assert (f"1: {side}\u00d73 px" in words) == enlarged


def test_a_close_up_enlarges_twice_even_if_that_cuts_the_anchor():
    result = render(squares(sizes="600"), shape=1000, boxes=[[500, 500, 520, 520]])
    columns = (np.array(result.image)[:700] == ImageColor.getrgb(style.VERMILION)).all(-1).any(0)
    overview, close_up = (np.ptp(np.flatnonzero(part)) for part in np.split(columns, [900]))
    assert close_up / overview == pytest.approx(2, abs=0.3)


@pytest.mark.parametrize(("height", "whole"), [(135, True), (120, False)])
def test_padding_that_outweighs_the_image_is_cut(height, whole):
    detector = squares(**LETTERBOX, **{"resize.align": "center"})
    image = render(detector, Image.new("RGB", (256, height)), cells=[(4, 4)]).image
    assert (image.height > 0.9 * image.width) == whole


@pytest.mark.parametrize(("stride", "thinned"), [("6", False), ("4", True)])
def test_a_grid_that_would_hide_the_image_is_thinned(stride, thinned):
    words = texts(render(squares(strides=stride), shape=(300, 960), side=1000))
    assert any(text.startswith("a line every") for text in words) == thinned


def test_the_legend_has_the_reasons_and_small_objects_are_enlarged():
    image, boxes = car_park(5, 13)
    words = texts(render(squares(), image, boxes=[*boxes, [28, 28, 68, 68], [20, 90, 380, 99]]))
    legend = ["1 object covered", "65 objects unmatched (too-small)", "1 object unmatched (aspect)"]
    assert set(legend) < set(words)
    assert {"1: 10\u00d76 px", "too-small, IoU 0.03"} < set(words)  # 60 / 1,600 is 0.0375.


@pytest.mark.parametrize(
    ("title", "shown"),
    [("</svg>]]>&amp;", "</svg>]]>&amp;"), ("猫|$x$", "猫|$x$"), ("\udcff\0", "\\udcff\\x00")],
)
def test_a_title_stays_text_in_svg(title, shown):
    assert texts(render(squares(), title=title, side=800))[0] == shown


def test_a_rendering_outlives_its_file_and_a_pickle(tmp_path):
    Image.new("RGB", (99, 77), "blue").save(tmp_path / "a.png")
    result = render(squares(), tmp_path / "a.png", side=400)
    (tmp_path / "a.png").unlink()
    assert pickle.loads(pickle.dumps(result)).image == result.image


def test_a_level_too_fine_to_see_gets_an_enlarged_detail():
    image = render(squares(strides="8"), shape=8000, cells=[(9, 9)], side=1000).image
    orange = (np.array(image) == ImageColor.getrgb(style.ORANGE)).all(-1)
    assert orange.sum(0).max() > 100  # Unenlarged, the anchor is 5 px high.


def test_an_opened_picture_is_turned_by_its_tag():
    picture = Image.new("P", (300, 100))
    picture.getexif()[0x0112] = 6
    assert render(squares(), picture, side=400).image_shape == (300, 100)


@settings(max_examples=25)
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
        size = result.image.size
    except InputError as error:
        remedy = error.remedy
        assert any(way in remedy for way in ("shape=", "show='centers'", "`side`"))
    else:
        assert max(size) <= 800
        assert int(ElementTree.fromstring(result.svg()).get("width")) == result.image.width
