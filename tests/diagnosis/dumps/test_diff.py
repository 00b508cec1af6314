import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from anchorcli.base.boxes import clip_boxes, from_xyxy, to_xyxy
from anchorcli.base.errors import InputError
from anchorcli.diagnosis.dumps.diff import diff
from anchorcli.diagnosis.dumps.dump import AnchorDump, read_anchors
from anchorcli.loading import load

FORMATS = ["xyxy", "xywh", "cxcywh", "yxyx", "cycxhw"]
SHAPE = (160, 224)
FREE_SHAPE = ["keras-retinanet", "torchvision-retinanet", "tf-ssd-mobilenet", "yolov5", "yolov3"]


def boxes_of(name, settings=None, shape=SHAPE):
    return load(name, settings).anchors(shape).boxes.astype(np.float64)


def centered(change):
    return lambda boxes: to_xyxy(change(from_xyxy(boxes, "cxcywh")), "cxcywh")


@pytest.mark.parametrize(
    ("variant", "preset", "causes"),
    [
        ("ssd300-lufficc", "ssd300", ("clipping",)),
        ("ssd512-lufficc", "ssd512", ("sizes", "clipping")),
        ("ssd512-opencv", "ssd512", ("sizes",)),
        ("mmdet-ssd300-voc", "ssd300", ()),
        ("mmdet-ssd512-voc", "ssd512", ()),
        ("efficientdet-d0-automl", "efficientdet-d0", ("sizes",)),
        ("yolov3-pytorch", "yolov3", ("order",)),
    ],
)
def test_each_variant_gets_its_causes(shared, variant, preset, causes):
    files = list((shared / "reference/variants" / variant).glob("*.npz"))
    assert files
    for file in files:
        sides = load(preset), read_anchors(file)
        assert diff(*sides, file.stem).causes == diff(*sides[::-1], file.stem).causes == causes


def test_a_port_that_clamps_centers_and_sizes_differs_on_134_boxes():
    clamped = centered(lambda anchors: anchors.clip(0, 300))(boxes_of("ssd300", shape=300))
    result = diff(load("ssd300"), clamped)
    assert (result.verdict, result.causes, result.differing) == ("different", ("clipping",), 134)
    assert result.max_error == pytest.approx(36.7, abs=0.05)


def test_a_port_that_scales_by_each_side_has_other_sizes():
    port = load("tf-ssd-mobilenet", {"anchors.unit": "input"})
    assert diff(load("tf-ssd-mobilenet"), port, (300, 300)).verdict == "identical"
    assert diff(load("tf-ssd-mobilenet"), port, (300, 500)).causes == ("sizes",)


def test_a_constant_offset_shifts_only_fpnlites_last_level():
    result = diff(load("tf-ssd-fpnlite"), load("tf-ssd-fpnlite", offset=0.5))
    assert (result.causes, result.differing, result.max_error) == (
        ("offset",),
        54,
        pytest.approx(64),
    )
    assert "3x3 grid" in result.details["offset"]


def test_halved_strides_are_a_step():
    halved = boxes_of("yolov5", {"strides": "4,8,16"}, 320)
    assert diff(load("yolov5"), halved, 640).causes == ("step",)


def test_reversed_yolo_groups_are_named():
    recipe = load("yolov5").recipe
    reverse = replace(load("yolov5"), recipe=replace(recipe, wh=recipe.wh[::-1]))
    assert "reverse order" in diff(load("yolov5"), reverse).details["sizes"]


@pytest.mark.parametrize(
    ("a", "b", "settings", "causes"),
    [
        ("retinaface", "scrfd", {}, ("offset",)),
        ("detectron2-retinanet", "mmdet-retinanet", {}, ("order",)),
        ("yolov5", "yolov3", {}, ("order",)),
        ("yolov5", "yolov7", {}, ("sizes",)),
        ("retinanet", "keras-retinanet", {}, ("grid",)),
        ("torchvision-retinanet", "mmdet-retinanet", {}, ("step", "sizes")),
        ("mmdet-ssd300", "torchvision-ssd300", {}, ("clipping",)),
        ("efficientdet-d0", "efficientdet-d0", {"grid.step": "stride"}, ("step",)),
        ("efficientdet-d0", "efficientdet-d0", {"rounding": "floor"}, ("grid",)),
        ("mmdet-retinanet", "mmdet-retinanet", {"strides": "4,8,16,32,64,128"}, ("grid",)),
        ("retinaface", "retinaface", {"ratios": "1,2"}, ("sizes",)),
    ],
)
def test_relatives_differ_as_their_settings_do(a, b, settings, causes):
    assert diff(load(a), load(b, settings), None if "ssd" in a else SHAPE).causes == causes


@pytest.mark.parametrize("box_format", FORMATS)
@pytest.mark.parametrize("scale", [1, np.array(SHAPE[::-1] * 2)])
def test_another_format_or_unit_is_equivalent(box_format, scale):
    values = from_xyxy(boxes_of("retinanet") / scale, box_format).astype(np.float32)
    stated = AnchorDump.of(values, box_format=box_format if box_format in FORMATS[3:] else None)
    result = diff(load("retinanet"), stated, SHAPE)
    causes = ("box-format",) * (box_format != "xyxy") + ("units",) * np.ndim(scale)
    assert (result.verdict, result.causes) == ("equivalent" if causes else "identical", causes)
    assert diff(values, values.copy(), SHAPE).verdict == "identical"


@pytest.mark.parametrize("box_format", FORMATS[3:])
@pytest.mark.parametrize("scale", [1, np.array(SHAPE[::-1] * 2)])
def test_y_first_is_swapped_axes_until_it_is_stated(box_format, scale):
    boxes = boxes_of("retinanet")
    for a in (load("retinanet"), boxes):
        result = diff(a, from_xyxy(boxes / scale, box_format), SHAPE)
        assert (result.verdict, result.causes[-1]) == ("different", "swapped-axes")
        assert ("box-format", "units")[: 1 + np.ndim(scale)] in result.alternatives
        assert result.notes[0].endswith(f"{box_format} to AnchorDump.of.")


def test_y_first_needs_no_stating_where_the_framework_holds_it_so():
    native = from_xyxy(boxes_of("tf-ssd-mobilenet") / (SHAPE[::-1] * 2), "yxyx")
    assert diff(load("tf-ssd-mobilenet"), native, SHAPE).verdict == "equivalent"


def test_dividing_by_the_wrong_sides_is_no_change_of_unit():
    boxes = boxes_of("retinanet")
    assert diff(boxes, boxes / (SHAPE * 2), SHAPE).verdict == "different"


CHANGES = {
    "offset": lambda boxes: boxes + 1.5,
    "sizes": centered(lambda anchors: anchors * [1, 1, 0.93, 0.93]),
    "clipping": lambda boxes: clip_boxes(boxes, *SHAPE),
}


@given(
    st.sampled_from(FREE_SHAPE),
    st.sets(st.sampled_from(list(CHANGES)), min_size=1, max_size=2),
    st.sampled_from(FORMATS),
    st.booleans(),
)
def test_seeded_changes_are_named_in_any_format(name, causes, box_format, normalized):
    boxes = boxes_of(name, {"offset": 0.25} if "offset" in causes else None)
    for cause in (cause for cause in ("sizes", "clipping") if cause in causes):
        boxes = CHANGES[cause](boxes)
    values = from_xyxy(boxes / (SHAPE[::-1] * 2 if normalized else 1), box_format)
    form = {"box-format"} if box_format != "xyxy" else set()
    assert set(diff(load(name), values, SHAPE).causes) == causes | form | set(
        ["units"] * normalized
    )


def by_columns(name, shape):
    anchors = load(name).anchors(shape)
    return np.concatenate(
        [
            anchors.boxes[level.start : level.stop]
            .reshape(level.rows, level.columns, -1, 4)
            .swapaxes(0, 1)
            .reshape(-1, 4)
            for level in anchors.lattice.levels
        ]
    )


@pytest.mark.parametrize("shape", [SHAPE, (160, 160)])
@pytest.mark.parametrize("box_format", FORMATS)
def test_another_order_is_never_equivalent(shape, box_format):
    boxes = boxes_of("retinanet", shape=shape)
    shuffled = np.random.default_rng(0).permutation(boxes)
    base_first = boxes_of("retinanet", {"grid.order": "base,row,column"}, shape)
    for other in (shuffled, boxes[::-1], base_first, by_columns("retinanet", shape)):
        result = diff(load("retinanet"), from_xyxy(other, box_format), shape)
        assert result.verdict == "different"
        assert {"order", "swapped-axes"} & set(result.causes)


def test_shuffled_rows_are_another_order_only_if_each_row_is_intact():
    shuffled = np.random.default_rng(0).permutation(from_xyxy(boxes_of("yolov5"), "cxcywh"))
    assert "order" in diff(load("yolov5"), shuffled, SHAPE, tolerance=3).causes
    shuffled[[0, 1], 2] = shuffled[[1, 0], 2]
    assert diff(load("yolov5"), shuffled, SHAPE).causes == ("unexplained",)


@pytest.mark.parametrize(("name", "side"), [("mediapipe-face-short", 128), ("yolox", 64)])
def test_squares_listed_by_columns_are_not_taken_for_y_first(name, side):
    result = diff(load(name), by_columns(name, side), side)
    assert (result.verdict, result.causes) == ("different", ("order",))


@pytest.mark.parametrize(
    "swapped",
    [
        centered(lambda anchors: anchors[:, [0, 1, 3, 2]])(boxes_of("yolov5")),
        centered(lambda anchors: anchors[:, [1, 0, 2, 3]])(boxes_of("yolov5")),
        boxes_of("yolov5", shape=SHAPE[::-1]),
        AnchorDump.of(boxes_of("yolov5")[:, [1, 0, 3, 2]], box_format="xyxy"),
    ],
)
def test_swapped_axes_are_never_equivalent(swapped):
    result = diff(load("yolov5"), swapped, SHAPE)
    assert (result.verdict, result.causes) == ("different", ("swapped-axes",))


@pytest.mark.parametrize("name", ["efficientdet-d0", "tf-ssd-mobilenet", "ssd"])
def test_square_base_anchors_do_not_make_swapped_centers_a_box_format(name):
    swapped = centered(lambda anchors: anchors[:, [1, 0, 2, 3]])(boxes_of(name, shape=(333, 501)))
    assert diff(load(name), swapped, (333, 501)).causes == ("swapped-axes",)


def test_causes_that_do_equally_well_are_alternatives():
    result = diff(load("retinanet"), load("retinanet", {"anchors.ratio_form": "w/h"}), SHAPE)
    assert {result.causes, *result.alternatives} == {("order",), ("swapped-axes",)}


@pytest.mark.parametrize("row", [0, 4000, -1])
def test_one_stray_row_is_unexplained(row):
    boxes = boxes_of("ssd300", shape=300)
    boxes[row] += 3
    result = diff(load("ssd300"), boxes)
    assert (result.causes, result.differing) == (("unexplained",), 1)
    assert result.first_differing == row % 8732


def test_the_tolerance_decides_what_is_identical():
    moved = CHANGES["offset"](boxes_of("retinanet"))
    assert diff(load("retinanet"), moved, SHAPE, tolerance=1.49).causes == ("offset",)
    assert diff(load("retinanet"), moved, SHAPE, tolerance=1.51).verdict == "identical"


def test_float16_is_told_from_a_real_difference():
    half = boxes_of("retinanet").astype(np.float16)
    assert diff(load("retinanet"), half, SHAPE).causes == ("precision",)
    assert diff(load("retinanet", offset=0), half, SHAPE).causes == ("offset", "precision")


def test_points_are_compared_with_centers():
    points = from_xyxy(boxes_of("scrfd"), "cxcywh")[:, :2]
    assert diff(load("scrfd"), points, SHAPE).verdict == "equivalent"
    assert "offset" in diff(load("retinaface"), points, SHAPE).causes


def test_another_count_is_explained():
    result = diff(load("tf-ssd-mobilenet"), boxes_of("tf-ssd-mobilenet", shape=320))
    assert (result.counts, result.max_error) == ((1917, 2034), None)
    assert "grid" in result.causes
    assert "It has 2,034 at 320x320" in result.notes[-1]


def test_files_in_different_units_need_a_shape():
    boxes = boxes_of("ssd300", shape=300)
    with pytest.raises(InputError, match="`shape`"):
        diff(boxes, boxes / 300)
    assert diff(boxes, boxes / 300, 300).causes == ("units",)


YOLOV3 = np.reshape(
    [10, 13, 16, 30, 33, 23, 30, 61, 62, 45, 59, 119, 116, 90, 156, 198, 373, 326], (3, 3, 2)
)


@pytest.mark.parametrize(
    ("name", "table", "causes"),
    [
        ("yolov5", YOLOV3.ravel(), ()),
        ("yolov3", YOLOV3.ravel(), ()),
        ("yolov3", YOLOV3[::-1], ()),
        ("yolov5", YOLOV3 / [[[8]], [[16]], [[32]]], ("units",)),
        ("yolov5", YOLOV3[::-1], ("order",)),
        ("yolov5", YOLOV3[..., ::-1], ("swapped-axes",)),
        ("yolov5", YOLOV3[:2], ("sizes",)),
        ("yolov7", YOLOV3, ("sizes",)),
    ],
)
def test_a_table_of_sizes_is_compared_with_the_base_anchors(name, table, causes):
    for other in (load(name), load(name).anchors(640)):
        for result in (diff(other, table), diff(table, other)):
            assert set(result.causes) - {"box-format"} == set(causes)
            assert (result.verdict == "equivalent") == (causes in [(), ("units",)])


def test_two_tables_of_sizes_are_compared_pair_by_pair():
    assert diff(YOLOV3, YOLOV3.ravel()).verdict == "identical"
    assert (
        "base anchor 0 is 10 by 13 px in A and 20 by 26"
        in diff(YOLOV3, 2 * YOLOV3).details["sizes"]
    )


def test_squares_half_a_cell_off_are_not_taken_for_another_box_format():
    squares = {"anchors": {"kind": "points", "unit": "step", "size": 1}}
    detector = load("yolov8", squares)
    ported = from_xyxy(boxes_of("yolov8", squares | {"grid.offset": 0}), "cxcywh")
    found = diff(detector, ported, SHAPE)
    assert (found.verdict, found.causes) == ("different", ("box-format", "offset"))
    assert "x and y are the corner" in found.notes[0]
    assert diff(detector, AnchorDump.of(ported, None, "xywh"), SHAPE).verdict == "equivalent"


def test_centers_in_cells_may_reach_past_the_input():
    cells = [(x + 0.5, y + 0.5) for n in (52, 26, 13, 7) for y in range(n) for x in range(n)]
    assert diff(load("picodet"), cells, 416).verdict == "equivalent"


def test_a_single_cell_whose_center_moved_has_another_step():
    port = load("ssd300", {"grid.strides": [8, 16, 32, 64, 100, 280]})
    result = diff(load("ssd300"), port)
    assert result.causes == ("step",)
    assert "A has 150 and B 140 px as its center" in result.details["step"]


def test_detectors_without_a_shape_in_common_are_each_taken_at_their_own():
    result = diff(load("ssd300"), load("ssd512"))
    assert result.counts == (8732, 24564)
    assert "compared A at 300x300 with B at 512x512." in result.notes
