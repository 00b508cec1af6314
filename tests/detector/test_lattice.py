import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import anchorcli
from anchorcli.base.errors import InputError
from anchorcli.detector.presets import preset_names
from anchorcli.loading import load

FREE = ["retinanet", "ssd", "torchvision-retinanet", "efficientdet-d0", "py-faster-rcnn", "yolov5"]


def grids(lattice):
    return [(level.rows, level.columns) for level in lattice.levels]


def some_anchors(name, height, width):
    return load(name, {"input.multiple_of": 1}).anchors((height, width))


@pytest.mark.parametrize(("side", "cells"), [(640, 10), (660, 10), (672, 11), (680, 11), (832, 13)])
def test_half_up_adds_a_cell_from_half_a_stride(side, cells):
    assert load().lattice(side).select([6])[0].rows == cells


def test_the_articles_retinanet():
    anchors = load().anchors((640, 832))
    assert grids(anchors.lattice) == [(80, 104), (40, 52), (20, 26), (10, 13), (5, 7)]
    assert anchors.boxes.shape == (99_765, 4)
    assert anchors.boxes.dtype == np.float32
    np.testing.assert_allclose(anchors.boxes[0], [-18.627, -7.314, 26.627, 15.314], atol=1e-3)


@pytest.mark.parametrize(
    ("side", "cells", "total"),
    [(300, [38, 19, 10, 5, 3, 1], 8_732), (400, [50, 25, 13, 7, 5, 3], 15_194)],
)
def test_ssd_grids_come_from_its_convolutions(side, cells, total):
    lattice = load("ssd").lattice(side)
    assert [level.rows for level in lattice.levels] == cells
    assert [level.number for level in lattice.levels] == [3, 4, 5, 6, 7, 8]
    assert lattice.total == total


def test_ssd_follows_the_papers_formulas_on_a_wide_input():
    expected, scales = [], [0.2, 0.34, 0.48, 0.62, 0.76, 0.9, 1.04]
    for k, (rows, columns) in enumerate([(38, 50), (19, 25), (10, 13), (5, 7), (3, 5), (1, 3)]):
        s, ratios = scales[k], [2, 1 / 2] if k in (0, 4, 5) else [2, 1 / 2, 3, 1 / 3]
        sizes = [(s, s), (math.sqrt(s * scales[k + 1]),) * 2]
        sizes += [(s * math.sqrt(a), s / math.sqrt(a)) for a in ratios]
        for i, j in np.ndindex(rows, columns):
            x, y = (j + 0.5) / columns, (i + 0.5) / rows
            expected += [(x - w / 2, y - h / 2, x + w / 2, y + h / 2) for w, h in sizes]
    boxes = load("ssd").anchors((300, 400)).boxes
    np.testing.assert_allclose(boxes, np.multiply(expected, [400, 300, 400, 300]), atol=1e-4)


@pytest.mark.parametrize(
    ("name", "index", "box"),
    [
        ("torchvision-retinanet", 0, [-23, -11, 23, 11]),
        ("torchvision-retinanet", 3, [-16, -16, 16, 16]),
        ("torchvision-retinanet", 201_600 - 6, [1220 - 256, 684 - 256, 1220 + 256, 684 + 256]),
        ("py-faster-rcnn", 0, [-84, -40, 99, 55]),
        ("yolov5", 1, [7, -2.5, 17, 10.5]),
        ("yolov5", 6400, [-4, -11, 12, 19]),
        ("yolov3", 0, [-42, -29, 74, 61]),
        ("yolov8", 81, [12, 12, 12, 12]),
        ("efficientdet-d0", 1, [-18.4, -7.2, 26.4, 15.2]),
        ("tf-ssd-fpnlite", 12_804 - 54, [-256, -256, 256, 256]),
        ("tf-ssd-mobilenet", 0, [150 / 19 - 15] * 2 + [150 / 19 + 15] * 2),
        ("ultraface", 2 + 4420 - 60, [32 - 128, 30 - 120, 32 + 128, 30 + 120]),
    ],
)
def test_anchors_worked_by_hand(name, index, box):
    np.testing.assert_allclose(load(name).anchors().boxes[index], box, atol=1e-4)


@given(st.sampled_from(FREE), st.integers(257, 700), st.integers(257, 700), st.data())
def test_locate_agrees_with_the_array_both_ways(name, height, width, data):
    anchors = some_anchors(name, height, width)
    found = anchors.lattice.locate(data.draw(st.integers(0, len(anchors) - 1)))
    assert np.array_equal(np.float32(found.box), anchors.boxes[found.anchor])
    x1, y1, x2, y2 = found.box
    if (x := (x1 + x2) / 2) <= width and (y := (y1 + y2) / 2) <= height:
        assert found in anchors.lattice.at(max(x, 0), max(y, 0), [found.level])


@given(st.sampled_from(FREE), st.integers(257, 700), st.integers(257, 700))
def test_crossing_equals_counting_the_array(name, height, width):
    anchors = some_anchors(name, height, width)
    ends = anchors.boxes[:, 2:] + anchors.detector.recipe.inclusive
    outside = (anchors.boxes[:, :2] < 0).any(1) | (ends > (width, height)).any(1)
    for level in anchors.lattice.levels:
        assert anchors.lattice.crossing(level) == outside[level.start : level.stop].sum()


@pytest.mark.parametrize("name", preset_names())
def test_an_array_of_sides_gives_each_sides_own_axes(name):
    grid, sides = load(name).grid, [1, 31, 256, 333, 640, 1333]
    together = [
        np.broadcast_arrays(*axis[:3], sides)[:3] for axis in grid.axes(np.array(sides), "x")
    ]
    apart = [[axis[:3] for axis in grid.axes(side, "x")] for side in sides]
    assert np.array_equal(np.transpose(together, (2, 0, 1)), apart)


def test_each_level_may_have_its_own_offsets():
    detector = load("yolov8", {"grid.offset": [0, {"x": 0.25, "y": 1}, 0.5]})
    assert detector.anchors(64).boxes[[0, 64, 80], :2].tolist() == [[0, 0], [4, 16], [16, 16]]


def test_strides_with_one_log2_take_the_next_free_number():
    assert load("yolov8", strides=[8, 8, 16]).grid.numbers == (3, 4, 5)


@pytest.mark.parametrize(
    ("name", "shape", "nearest"),
    [
        ("yolov5", "650x660", "640x672"),
        ("yolov5", "5", "32x32"),
        ("ssd", "100x400", "257x400"),
        ("retinanet", "63x640", "64x640"),
        ("ssd300", "400", "300x300"),
    ],
)
def test_a_shape_that_does_not_work_names_the_nearest(name, shape, nearest):
    with pytest.raises(InputError, match=nearest):
        load(name).lattice(shape)


def test_a_small_picture_may_skip_its_empty_levels():
    assert grids(load().lattice((33, 32), skip_empty=True))[-2:] == [(1, 1), (0, 0)]


def test_only_building_anchors_has_a_limit():
    assert load().lattice(65_536).total == 9 * sum(4**k for k in range(9, 14))
    with pytest.raises(InputError, match="50,000,000"):
        load().anchors(65_536)


@pytest.mark.parametrize(
    ("clamp", "expected"),
    [
        ("corners", [[0, 0, 20, 12], [8, 0, 20, 12]]),
        ("center-size", [[-2, 2, 18, 14], [10, 2, 30, 14]]),
    ],
)
def test_clamped_anchors_are_built_located_exported_and_decoded(clamp, expected, tmp_path):
    # Two 32 px squares, centered at x = 8 and x = 24, in an input of 12x20.
    settings = {"grid.strides": [16], "anchors.sizes": 32, "anchors.clamp": clamp}
    detector = load("ultraface", settings | {"grid.step": "stride", "anchors.limit_to_input": ""})
    lattice = detector.lattice((12, 20))
    assert detector.anchors((12, 20)).boxes.tolist() == expected
    assert [list(lattice.locate(k).box) for k in (0, 1)] == expected
    anchorcli.export(lattice, tmp_path / "a.npy")
    assert np.load(tmp_path / "a.npy").tolist() == expected
    decoded = anchorcli.decode_all(detector, np.zeros((2, 4)), shape=(12, 20), boxes="raw")
    assert decoded.boxes.tolist() == expected
