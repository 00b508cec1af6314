import random
import shlex

import pytest

from anchorcli.base.errors import InputError
from anchorcli.detector.dimensions import OutputReading
from anchorcli.detector.presets import preset_names
from anchorcli.diagnosis.identify.dimensions import as_dimensions
from anchorcli.diagnosis.identify.identify import all_presets, explain_count, identify
from anchorcli.diagnosis.identify.search import Search
from anchorcli.loading import load


def first(result):
    return {c.preset for c in result.candidates if c.rank == 1}


def squares(*sides):
    return tuple((side, side) for side in sides)


@pytest.mark.parametrize(
    ("count", "preset", "shape", "grids"),
    [
        (2304, "mediapipe-face-full", (192, 192), squares(48)),
        (2034, "tf-ssd-mobilenet", (320, 320), squares(20, 10, 5, 3, 2, 1)),
        (1284, "tf-ssd-mobilenet", (256, 256), squares(16, 8, 4, 2, 1, 1)),
        (12276, "mediapipe-model-maker", (256, 256), squares(32, 16, 8, 4, 2)),
        (708, "ultraface", (96, 128), ((12, 16), (6, 8), (3, 4), (2, 2))),
        (2944, "mediapipe-palm-256", (256, 256), squares(32, 16, 8)),
        (15194, "ssd", (400, 400), squares(50, 25, 13, 7, 5, 3)),
    ],
)
def test_a_count_names_its_detector_and_input(count, preset, shape, grids):
    result = identify(count)
    best = result.candidates[0]
    assert (best.preset, best.shape, best.grids, best.weak) == (preset, shape, grids, False)


def test_shapes_with_equal_grids_are_merged():
    (only,) = identify(2034, among=["tf-ssd-mobilenet"]).candidates
    assert only.heights == only.widths == (305, 320)


def test_a_home_made_ssd_has_the_same_grids_with_other_anchors_a_cell():
    result = identify(7308)
    best = result.candidates[0]
    assert (best.grids, best.per_cell) == (squares(38, 19, 10, 5, 3, 1), (3, 6, 6, 6, 6, 6))
    assert "ssd300" in first(result)
    assert result.firm


def test_ties_share_a_rank():
    result = identify(9441)
    assert first(result) > {"keras-retinanet", "torchvision-retinanet", "efficientdet-d0"}
    assert {c.grids for c in result.candidates} == {squares(28, 14, 7, 4, 2)}
    assert first(identify(16800, shape=640)) == {"retinaface", "scrfd"}
    assert identify(16800).tied_differ_in == ("offset", "decoding")


def test_a_tie_that_is_cut_short_is_still_counted():
    result = identify(16800, limit=1)
    assert (len(result.candidates), result.tied) == (1, 2)


def test_two_counts_are_compared():
    assert "same 16,439 cells at 12 per cell, not 9" in identify("197,268", "147,951").explanation
    assert "Each layer adds an interpolated anchor" in identify(1008, 2016).explanation


@pytest.mark.parametrize(
    ("rows", "preset", "shape", "words"),
    [
        (1008, "mediapipe-palm", None, "1, 3 per cell, not 2, 6. Each layer adds an interpolated"),
        (2034, "tf-ssd-mobilenet", None, "It has 2,034 at 320x320"),
        (2034, "tf-ssd-mobilenet", 300, "It has 2,034 at 320x320"),
        (7308, "ssd300", None, "at 3, 6, 6, 6, 6, 6 per cell, not 4, 6, 6, 6, 4, 4"),
        (708, "ultraface", None, "It has 708 at 96x128"),
        (120087, "retinanet", 800, "with ceil rounding, not half-up"),
        (2304, "mediapipe-face-short", None, "the count of mediapipe-face-full"),
        (102000, "yolov5", None, "with strides 4, 8, 16, 32"),
        (12347, "yolov5", None, "No other shape or single setting"),
    ],
)
def test_a_differing_count_is_explained(rows, preset, shape, words):
    assert words in explain_count(rows, load(preset), shape)
    assert words in identify(rows, among=[preset], shape=shape).explanation


def test_a_detectors_own_count_needs_no_explanation():
    assert identify(8732, among=["ssd300"]).explanation is None


@pytest.mark.parametrize(
    ("outputs", "presets", "shape"),
    [
        ("1x896x16 1x896x1", {"mediapipe-face-short", "mediapipe-face-back"}, (128, 128)),
        (
            "1x512x16 1x384x16 1x512x1 1x384x1",
            {"mediapipe-face-short", "mediapipe-face-back"},
            (128, 128),
        ),
        ("1x1917x1x4 1x1917x91", {"tf-ssd-mobilenet", "caffe-mobilenet-ssd"}, (300, 300)),
        ("1x84x8400", {"yolov8", "yolo11", "yolo26"}, (640, 640)),
        ("8x8400x85", {"yolox"}, (640, 640)),
        ("1x255x80x80 1x255x40x40 1x255x20x20", {"yolov5", "yolov7"}, (640, 640)),
        ("1x3x80x48x85 1x3x40x24x85 1x3x20x12x85", {"yolov5", "yolov7"}, (640, 384)),
        ("1x13x13x255 1x26x26x255", {"yolov4-tiny"}, (416, 416)),
        ("255x13x13 255x26x26 255x52x52", {"yolov3"}, (416, 416)),
        ("12800x1 3200x1 800x1 12800x4 3200x4 800x4", {"scrfd"}, (640, 640)),
        ("1x19248x4 1x19248x81 1x19248x32 1x138x138x32", {"yolact"}, (550, 550)),
        ("1x3000x4 1x3000x21", {"pytorch-ssd-mobilenet"}, (300, 300)),
        ("1x7668 1x40257", {"tf-ssd-mobilenet", "caffe-mobilenet-ssd"}, (300, 300)),
        ("1x2944x18 1x2944x1", {"mediapipe-palm-256"}, (256, 256)),
        ("1x845x8", {"yolov2"}, (416, 416)),
        ("1x102000x6", {"yolov5-p6", "yolov5", "yolov7"}, (1280, 1280)),
        ("1x3598x112", {"nanodet-plus"}, (416, 416)),
        ("1x10647x1x4 1x10647x80", {"yolov3"}, (416, 416)),
        ("1x84x8400 1x32x8400 1x32x160x160", {"yolov8", "yolo11", "yolo26"}, (640, 640)),
        ("1x3x80x80x85", {"yolov5", "yolov7", "yolov5-p6"}, (640, 640)),
        ("1x25200x117 1x32x160x160", {"yolov5", "yolov7"}, (640, 640)),
        ("[1, 84, 8400]", {"yolov8", "yolo11", "yolo26"}, (640, 640)),
        ("6400 1600 400", {"yolov8", "yolo11", "yolo26", "yolox", "yunet"}, (640, 640)),
        ("8400x1 8400x1 8400x4 8400x10", {"yunet"}, (640, 640)),
        ("1x98256 1x515844", {"ssd512", "mmdet-ssd512"}, (512, 512)),
    ],
)
def test_output_dimensions_are_read_in_each_layout(outputs, presets, shape):
    result = identify(*outputs.split())
    assert first(result) == presets
    assert result.candidates[0].shape == shape


@pytest.mark.parametrize("masks", [[], ["1x32x96x64"]])
def test_feature_maps_beside_rows_state_the_grids(masks):
    result = identify("1x6048x7", "1x3x48x32x7", "1x3x24x16x7", "1x3x12x8x7", *masks)
    assert {c.shape for c in result.candidates} == {(384, 256)}
    assert all(c.preset.startswith("yolo") for c in result.candidates)
    assert not result.may_be_transposed


def test_outputs_that_do_not_suit_a_head_make_it_weak():
    def weak(preset, *outputs, **options):
        return identify(*outputs, among=[preset], **options).candidates[0].weak

    assert not weak("yolov4-tiny", "1x3000x9")
    assert weak("yolov4-tiny", "1x3000x4", "1x3000x9")
    assert not weak("mediapipe-pose", "1x2254x12", "1x2254x1")
    assert weak("mediapipe-pose", "1x2254x18", "1x2254x1")
    assert weak("mediapipe-pose", "1x2254x18", "1x2254x1", shape=224)


def test_two_outputs_that_are_not_two_levels_are_compared_as_their_counts():
    result = identify("1x10647x9", "1x8190x9")
    assert result.explanation == identify(10647, 8190).explanation
    assert "320x416" in result.explanation


def test_a_candidate_has_its_detector_at_its_shape():
    result = identify("1x2034x4", "1x2034x91", shape=(310, 320), limit=None)
    assert len(result.candidates) == result.found
    assert {c.detector.lattice().total for c in result.candidates} == {2034}
    assert (result.candidates[0].detector.input.shape, result.candidates[0].has_sizes) == (
        (310, 320),
        True,
    )
    assert not identify(7308).candidates[0].has_sizes


def test_one_feature_map_is_no_firm_match_for_a_detector_with_one_level():
    assert not identify("1x21x80x80").firm
    assert "only one of its levels" in identify("1x18x80x80", among=["yolov5"]).explanation


def test_an_axis_of_anchors_rules_out_other_numbers_a_cell():
    result = identify("1x3x80x80x85", "1x3x40x40x85", "1x3x20x20x85")
    assert {c.per_cell for c in result.candidates} == {(3, 3, 3)}


def test_a_pyramid_that_is_no_preset_is_found_at_a_given_shape():
    best = identify(5 * (32 * 32 + 16 * 16 + 8 * 8 + 4 * 4), shape=1024).candidates[0]
    assert (best.preset, best.strides, best.per_cell) == (None, (32, 64, 128, 256), (5,) * 4)


@pytest.mark.parametrize("name", preset_names())
def test_every_preset_ranks_first_for_its_own_count(name):
    assert name in first(identify(len(load(name).anchors())))


def test_few_random_counts_match_firmly():
    counts = random.Random(0).sample(range(2000, 100_000), 20)
    # The last resort takes most of the time, and all that it finds is weak.
    found = [Search([OutputReading(n)]).run(all_presets(), any_shape=False) for n in counts]
    assert sum(any(not hit.weak for hit in hits) for hits in found) <= 2


@pytest.mark.parametrize(
    "arguments",
    ["2034", "7308", "2304", "2944", "19125", "6800 --shape 1024", "1008 -p mediapipe-palm",
     "9405 --shape 224", "4400", "8160 -p yolov5 --shape 256x512 --offset 0",
     "2046 -p retinaface --sizes 16,64,256 --shape 320"],
)  # fmt: skip
def test_each_command_exports_that_many_anchors(cli, arguments):
    for candidate in cli("identify", *arguments.split(), "--json").json["candidates"]:
        exported = cli(*shlex.split(candidate["command"])[1:], "--bare")
        assert exported.out.count("\n") == int(arguments.split()[0]), candidate["command"]


@pytest.mark.parametrize(
    ("text", "dimensions"),
    [
        ("2,034", (2034,)),
        ("1X896X16", (1, 896, 16)),
        ("[1,896,16]", (1, 896, 16)),
        ("(None, 896, 16)", (1, 896, 16)),
        ("[  1 896  16]", (1, 896, 16)),
        ((-1, 896, 16), (1, 896, 16)),
    ],
)
def test_dimensions_are_read_as_frameworks_print_them(text, dimensions):
    assert as_dimensions(text) == dimensions


@pytest.mark.parametrize("text", ["", "0", "1x0x4", "2.5", "ssd", "9" * 5000, "1x2x3x4x5x6"])
def test_other_text_is_refused(text):
    with pytest.raises(InputError, match="neither an anchor count"):
        identify(text)


def test_a_count_that_merely_factors_into_one_grid_is_weak():
    assert all(each.weak for each in identify(1000, among=["yolov2"]).candidates)
    assert identify((1, 10, 20, 425), among=["yolov2"]).firm


def test_a_fixed_input_gets_no_finer_level_that_ties():
    assert identify(2944).tied == 1  # The short-range face model with stride 4 has these grids.


def test_a_square_detector_is_letterboxed_only_to_multiples_of_32():
    def basis(height):
        count = load("ssd").lattice((height, 300)).total
        return identify(count, among=["ssd"]).candidates[0].basis

    assert basis(288) == "one usual side"
    assert basis(272) != "one usual side"


def test_the_channels_of_feature_maps_have_to_hold_a_whole_head():
    one_class = first(identify("1x18x64x64", "1x18x32x32", "1x18x16x16"))
    assert one_class == {"yolov3", "yolov5", "yolov7"}
    three_classes = first(identify("1x24x80x80", "1x24x40x40", "1x24x20x20"))
    assert "yolov5" in three_classes
    assert not three_classes & {"retinaface", "yolov8"}


def test_mask_prototypes_are_a_quarter_of_the_input():
    best = identify("1x9207x4", "1x9207x2", "1x9207x32", "1x96x96x32")
    assert (first(best), best.candidates[0].shape) == ({"yolact"}, (384, 384))


@pytest.mark.parametrize(
    "outputs", ["1x1x100x7", "1x300x6", "1x6x1000", "1x25x4 1x25 1x25 1", "1x150x57", "1x64x4"]
)
def test_detections_after_nms_get_no_candidate(outputs):
    result = identify(*outputs.split())
    assert (result.candidates, "after NMS" in result.explanation) == ((), True)


@pytest.mark.parametrize("outputs", ["1x708x4", "1x1050x4", "1x125x4", "1x500x2", "300"])
def test_other_small_outputs_are_searched(outputs):
    assert identify(outputs).candidates


@pytest.mark.parametrize(
    ("shape", "weak"),
    [("384x768", False), ("352x768", True), ("288x512", True), ("768x1312", True)],
)
def test_a_shape_is_firm_only_if_it_is_compact_and_near_the_default(shape, weak):
    found = identify(load("yolov5").lattice(shape).total, among=["yolov5"], limit=None)
    assert [c.weak for c in found.candidates if str(c.shape) == shape] == [weak]


@pytest.mark.parametrize(("width", "found"), [(1056, True), (1088, False)])
def test_shapes_up_to_three_times_as_wide_are_searched(width, found):
    result = identify(load("yolov5").lattice((352, width)).total, among=["yolov5"], limit=None)
    assert ((352, width) in {c.shape for c in result.candidates}) == found


@pytest.mark.parametrize(("per_cell", "found"), [(24, True), (25, False)])
def test_up_to_24_anchors_per_cell_are_searched(per_cell, found):
    result = identify(8400 * per_cell, among=["yolov5"], shape=640)
    assert bool(result.candidates) == found


def test_a_round_count_over_a_thousand_is_no_cap_on_detections():
    assert identify("1x1000x6").explanation
    assert identify("1x1100x6").explanation is None
