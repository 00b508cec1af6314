import tomllib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from anchorcli.base.boxes import clip_boxes, from_xyxy
from anchorcli.base.errors import InputError
from anchorcli.detector.file import from_tables, to_toml
from anchorcli.detector.presets import preset_names
from anchorcli.diagnosis.dumps.dump import AnchorDump, read_anchors
from anchorcli.diagnosis.dumps.recover import recover
from anchorcli.loading import load

FORMATS = ["xyxy", "xywh", "cxcywh", "yxyx", "cycxhw"]


def dumped(boxes, shape, box_format, normalized):
    height, width = shape if normalized else (1, 1)
    return from_xyxy(boxes / np.array([width, height] * 2), box_format).astype(np.float32)


def grids(result):
    return [[level.rows, level.columns] for level in result.lattice.levels]


def subjects(result):
    return {doubt.split(":")[0] for doubt in result.unsettled}


def test_a_lattice_written_by_hand():
    boxes = [
        [x - w / 2, y - h / 2, x + w / 2, y + h / 2]
        for y in (5, 15)
        for x in (5, 15, 25)
        for w, h in ((4, 6), (12.5, 3))
    ]
    result = recover(boxes, (20, 30))
    assert (result.box_format, result.unit, grids(result)) == ("xyxy", "pixels", [[2, 3]])
    assert (result.detector.grid.strides, result.detector.grid.offset) == ((10,), 0.5)
    assert result.detector.recipe.wh == (((4, 6), (12.5, 3)),)


@pytest.mark.parametrize("name", [name for name in preset_names() if name != "ssd"])
def test_every_reference_file_is_regenerated(shared, name):
    # Formats and units take turns, so that all ten forms are met many times over.
    for turn, file in enumerate(sorted((shared / "reference/anchors" / name).glob("*.npz"))):
        reference, form = np.load(file), preset_names().index(name) + 3 * turn
        shape = tuple(map(int, file.stem.split("x")))
        values = dumped(reference["boxes"], shape, FORMATS[form % 5], form % 2)
        # As xywh, YOLOv8's squares are YOLOX's as cxcywh.
        stated = FORMATS[form % 5] if set(load(name).per_cell) == {1} else None
        result = recover(AnchorDump.of(values, box_format=stated), shape)
        written = from_tables(tomllib.loads(to_toml(result.detector)))
        assert np.abs(written.anchors().boxes - reference["boxes"]).max() <= 0.002
        assert grids(result) == reference["grids"].tolist()
        assert result.box_format == FORMATS[form % 5] or "box format" in subjects(result)
        assert name in result.same_as


@pytest.mark.parametrize(
    ("number", "shape", "expected"),
    [
        (0, 256, [[32, 32], [16, 16], [8, 8]]),
        (1, 300, [[n, n] for n in (19, 10, 5, 3, 2, 1)]),
        (2, 640, [[10, 10], [5, 5]]),
    ],
)
def test_mediapipes_golden_files(shared, number, shape, expected):
    dump = read_anchors(shared / f"data/configs/mediapipe/anchor_golden_file_{number}.txt")
    for result in (recover(dump, shape), recover(dump)):
        assert (result.box_format, result.unit, grids(result)) == ("cxcywh", "input", expected)
        assert result.max_error < 0.005


@st.composite
def detectors(draw):
    first, count = draw(st.sampled_from([8, 10, 16])), draw(st.integers(1, 4))
    pair = st.tuples(*[st.integers(30, 3000).map(lambda n: n / 10)] * 2)
    strides = [first << level for level in range(count)]
    grid = {
        "strides": strides[:: draw(st.sampled_from([1, -1]))],
        "rounding": draw(st.sampled_from(["ceil", "floor", "half-up"])),
        "step": draw(st.sampled_from(["stride", "side/grid", "floor(side/grid)"])),
        "offset": draw(st.sampled_from([0, 0.5, 0.25, {"x": 0.5, "y": 0.125}])),
        "order": draw(st.sampled_from(["row,column,base", "base,row,column"])),
    }
    wh = [draw(st.lists(pair, min_size=2, max_size=4, unique=True)) for _ in strides]
    sides = {side: draw(st.integers(130, 400)) for side in ("height", "width")}
    anchors = {"kind": "table", "wh": wh}
    return from_tables({"version": 1, "input": sides, "grid": grid, "anchors": anchors})


@given(detectors(), st.sampled_from(FORMATS), st.booleans(), st.booleans())
def test_any_detector_comes_back(detector, box_format, normalized, shape_known):
    anchors = detector.anchors()
    values = dumped(anchors.boxes, anchors.shape, box_format, normalized)
    try:
        result = recover(values, anchors.shape if shape_known else None)
    except InputError as error:
        # Fractions do not always tell the shape, and it is then asked for.
        if shape_known or not normalized or "`shape`" not in error.remedy:
            raise
        result = recover(values, anchors.shape)
    again = result.detector.anchors()
    regenerated = dumped(again.boxes, again.shape, result.box_format, normalized)
    assert np.abs(regenerated - values).max() <= (1e-5 if normalized else 0.002)
    assert again.shape == anchors.shape or "shape" in subjects(result)


@pytest.mark.parametrize(
    ("name", "shape", "settings"),
    [
        ("tf-ssd-mobilenet", (256, 256), {}),
        ("ssd", (300, 500), {}),
        ("tf-ssd-fpnlite", (320, 352), {}),
        ("py-faster-rcnn", (200, 300), {}),
        ("retinaface", (200, 300), {"grid.offset": [1, 0.5, 0.25]}),
    ],
)
def test_unusual_grids_keep_their_levels(name, shape, settings):
    detector = load(name, settings)
    anchors = detector.anchors(shape)
    result = recover(anchors.boxes, shape)
    assert [level.count for level in result.lattice.levels] == [
        level.count for level in anchors.lattice.levels
    ]
    assert result.detector.grid.offset == detector.grid.offset
    assert result.detector.recipe.inclusive == detector.recipe.inclusive


def test_without_a_shape_pixels_give_a_range_and_fractions_a_guess():
    boxes = load("retinaface").anchors((200, 320)).boxes
    assert "193x313 to 200x320" in recover(boxes).unsettled[0]
    fractions = dumped(boxes, (200, 320), "xyxy", True)
    assert "at which retinaface has these fractions" in recover(fractions).unsettled[0]
    assert not recover(fractions).shape_guessed
    assert recover(fractions + np.float32([-0.01, 0, 0.01, 0])).shape_guessed
    assert "shape" not in subjects(recover(boxes, (200, 320)))


def test_fractions_that_presets_have_at_two_shapes_settle_neither():
    values = dumped(load("mediapipe-face-back").anchors().boxes, (256, 256), "cxcywh", True)
    assert recover(values).shape_guessed
    assert recover(values, 256).same_as == ("mediapipe-face-back",)


def test_two_formats_that_fit_equally_well_are_refused():
    # A square of one stride at offset 0 has the numbers of one whose corner is there.
    values = [[x, y, 8, 8] for y in range(0, 32, 8) for x in range(0, 32, 8)]
    with pytest.raises(InputError, match="xywh fits as well as cxcywh"):
        recover(values, 32)
    assert recover(AnchorDump.of(values, box_format="xywh"), 32).detector.grid.offset == 0.5


@pytest.mark.parametrize(
    ("name", "shape", "normalized", "refused", "taken"),
    [
        ("yolov5", 128, False, 200, 256),
        ("retinaface", (200, 300), True, 256, (200, 300)),
        ("mmdet-retinanet", (333, 501), False, None, (301, 777)),
    ],
)
def test_the_detector_takes_only_the_shapes_that_the_dump_proves(
    name, shape, normalized, refused, taken
):
    anchors = load(name).anchors(shape)
    found = recover(dumped(anchors.boxes, anchors.shape, "xyxy", normalized), shape).detector
    assert np.abs(found.anchors(taken).boxes - load(name).anchors(taken).boxes).max() < 0.002
    if refused:
        with pytest.raises(InputError, match="this detector takes"):
            found.lattice(refused)


@pytest.mark.parametrize("name", ["tf-ssd-mobilenet", "efficientdet-lite0", "ssd300"])
def test_anchors_quantized_to_8_bits_give_their_grids(name):
    anchors = load(name).anchors()
    exact = dumped(anchors.boxes, anchors.shape, "cycxhw", True)
    step = exact.max() / 255
    result = recover(np.rint(exact / step) * step)
    assert grids(result) == [[level.rows, level.columns] for level in anchors.lattice.levels]
    assert (result.lattice.shape, name in result.same_as) == (anchors.shape, True)
    assert result.max_error < 1.5 * step * anchors.shape.width


@pytest.mark.parametrize(("unit", "scale"), [("pixels", 8), ("input", 1 / 8), ("step", 1)])
def test_centers_alone_give_points(unit, scale):
    fine = [[x + 0.5, y + 0.5] for y in range(8) for x in range(8)]
    coarse = np.array([[x + 0.5, y + 0.5] for y in range(4) for x in range(4)])
    result = recover(np.vstack([fine, coarse * (1 if unit == "step" else 2)]) * scale, 64)
    assert (result.box_format, result.unit) == ("xy", unit)
    assert result.detector.grid.strides == (8, 16)
    assert "sizes" in subjects(result)


@pytest.mark.parametrize("coarsen", [np.float16, np.rint, lambda values: values.round(1)])
def test_rounded_numbers_are_recovered_and_said_to_be(coarsen):
    boxes = load("efficientdet-d0").anchors((333, 501)).boxes
    result = recover(coarsen(boxes), (333, 501))
    assert result.detector.grid.strides == (8, 16, 32, 64, 128)
    assert np.abs(result.detector.anchors().boxes - boxes).max() <= 0.5
    assert "efficientdet-d0" in result.same_as
    assert "precision" in subjects(result)


def spoiled():
    rng, boxes = np.random.default_rng(0), load("ssd300").anchors().boxes
    stray = boxes.copy()
    stray[6000] += 3
    yield from (rng.uniform(0, 300, (size, 4)) for size in (1, 3, 5000))
    yield from (np.zeros((100, 4)), rng.permutation(boxes), stray, np.delete(boxes, 700, 0))
    yield boxes + rng.normal(0, 0.5, boxes.shape)


@pytest.mark.parametrize("values", list(spoiled()))
def test_numbers_that_are_no_lattice_are_refused(values):
    with pytest.raises(InputError, match="these numbers do not"):
        recover(values)


@pytest.mark.parametrize("last", [0, 1])
def test_clipped_corners_give_back_the_anchors_before_clipping(last):
    sizes = [(22, 14), (14, 30), (40, 40)]
    boxes = np.array(
        [
            [x - w * k / 2, y - h * k / 2, x + w * k / 2, y + h * k / 2]
            for k in (1, 2)
            for y in range(8 * k, 128, 16 * k)
            for x in range(8 * k, 192, 16 * k)
            for w, h in sizes
        ]
    )
    result = recover(clip_boxes(boxes, 128 - last, 192 - last))
    assert (result.clipped, result.lattice.shape) == (True, (128, 192))
    assert result.detector.recipe.wh[1] == ((44, 28), (28, 60), (80, 80))
    assert grids(result) == [[8, 12], [4, 6]]


def test_centers_that_are_clamped_to_the_input_keep_their_grid():
    rows = [
        [x, y, w, 40] for y in range(16, 130, 32) for x in range(16, 130, 32) for w in (30, 130)
    ]
    result = recover(np.clip(rows, 0, 100) / 100, 100)
    assert (result.clipped, result.detector.grid.strides, grids(result)) == (True, (32,), [[4, 4]])


def test_a_shape_that_the_grids_do_not_cover_is_refused():
    with pytest.raises(InputError, match="suit 128x256 and not 256x128"):
        recover(load("yolov5").anchors((128, 256)).boxes, (256, 128))


@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize("name", ["mmdet-rpn", "retinaface", "scrfd", "yolov5"])
def test_levels_that_clipping_erases_are_restored_from_a_preset(name, normalized):
    boxes = clip_boxes(load(name).anchors((96, 128)).boxes, 96, 128)
    found = recover(dumped(boxes, (96, 128), "xyxy", normalized), (96, 128) if normalized else None)
    assert found.clipped
    assert name in found.same_as
    np.testing.assert_allclose(found.detector.anchors().boxes, boxes, atol=1e-3)


def test_points_without_a_size_have_no_doubtful_format():
    boxes = load("yolov8").anchors(64).boxes
    assert recover(dumped(boxes, (64, 64), "cxcywh", False)).lattice.shape == (64, 64)


@pytest.mark.parametrize(("name", "guessed"), [("ssd", True), ("retinaface", False)])
def test_a_preset_settles_an_odd_shape_only_if_its_sizes_are_pixels(name, guessed):
    shape = (563, 304) if guessed else (560, 304)
    boxes = load(name).anchors(shape).boxes
    assert recover(dumped(boxes, shape, "xyxy", True)).shape_guessed == guessed


def test_a_clipped_level_follows_the_strides_where_cells_do_not_divide_the_input():
    anchors = load("mmdet-retinanet", {"anchors.sizes": 3.5}).anchors((200, 232))
    found = recover(clip_boxes(anchors.boxes, 200, 232), (200, 232))
    assert found.detector.grid.strides == (8, 16, 32, 64, 128)


def test_the_rest_of_a_row_that_was_cut_short_is_not_a_level():
    with pytest.raises(InputError, match="do not form whole grids"):
        recover(load("mediapipe-face-short").anchors().boxes[:-6])


@pytest.mark.parametrize(
    "pattern", ["{0}\n{1}\n{2}\n{2}\n", "anchors:\n{3}"], ids=["four lines", "YAML"]
)
def test_anchors_of_one_size_as_ports_store_them(tmp_path, pattern):
    y, x = (np.indices((4, 6)).reshape(2, -1) + 0.5) / [[4], [6]]
    lines = [" ".join(map(str, values)) for values in (y, x, np.ones(24))]
    rows = "".join(f"- [{cx}, {cy}, 1, 1]\n" for cx, cy in zip(x, y, strict=True))
    (tmp_path / "a.txt").write_text(pattern.format(*lines, rows))
    dump = read_anchors(tmp_path / "a.txt")
    assert dump.box_format == (None if "anchors" in pattern else "cycxhw")
    assert recover(dump, (64, 96)).detector.grid.strides == (16,)
