import shlex

import numpy as np
import pytest

from anchorcli import coverage, load, preset_names, read_dataset, what_if
from anchorcli.analysis import plans, remedies
from anchorcli.analysis.what_if import _Trials
from anchorcli.detector.presets import preset_source
from tests.analysis.test_coverage import dataset, scattered


def by_name(detector, data, **options):
    return {remedy.name: remedy for remedy in what_if(coverage(detector, data, **options))}


def test_a_finer_level_extends_every_list_that_has_an_entry_per_level():
    lists = {"grid.offset": [{"x": 0, "y": 0.5}, 0.5, 0.5], "decoding.scale_xy": [1.2, 1.1, 1.05]}
    options = by_name(load("yolov3", lists), scattered(8))["finer level"].options
    assert "decoding.scale_xy=[1.2,1.1,1.05,1.05]" in options


@pytest.mark.parametrize("name", preset_names())
def test_every_preset_can_take_the_remedies_for_small_boxes(name):
    detector = load(name)
    finer, larger = (
        load(name, edits)
        for edits in (remedies.finer_level(detector), remedies.larger_input(detector, 2))
    )
    assert finer.lattice().total > 2 * detector.lattice().total
    if detector.place(600, 800, training=True).scale_x != 1:
        for training in (True, False):
            before, after = (
                d.place(601, 800, training=training).scale_x for d in (detector, larger)
            )
            assert after == pytest.approx(2 * before, rel=0.04) or before == 1


def test_remedies_are_ranked_and_priced():
    before = coverage(load("torchvision-retinanet"), scattered(20, (1600, 1600)))
    found = {remedy.name: remedy for remedy in what_if(before)}
    covered = [remedy.covered for remedy in found.values()]
    assert covered == sorted(covered, reverse=True)
    assert set(found) == {"smaller sizes", "finer level", "larger input", "tiles"}
    assert (before.covered, found["smaller sizes"].cost) == (0, 1)
    assert found["finer level"].anchors == before.anchors_per_image + 200 * 200 * 9
    assert found["larger input"].pixels == 4 * before.pixels_per_image
    # Tiles of 896 px would not enlarge these boxes to the 23 px that an anchor of 32 needs.
    assert (found["tiles"].options, found["tiles"].cost) == ("--tile 640", 9)


@pytest.mark.parametrize(
    ("sides", "reason", "remedy"),
    [
        ((90, 15), "aspect", "more ratios"),
        ((190, 190), "too-large", "larger sizes"),
        ((45, 45), "between-sizes", "more scales"),
    ],
)
def test_each_reason_gets_its_remedy(sides, reason, remedy):
    iou = 0.5 if reason == "aspect" else 0.6
    detector = load(
        "retinanet", {"matching.positive": iou}, strides=[4, 8], sizes=[32, 64], scales=[1]
    )
    before = coverage(detector, scattered(np.array(sides) * (0.6 if reason == "too-large" else 1)))
    best = what_if(before)[0]
    assert (list(before.by_reason), best.name) == ([reason], remedy)
    assert best.share > 0.5


def test_a_remedy_names_the_sizes_that_lose():
    small, large = [[0, 0, 8, 8]], [[0, 0, 32, 32]]
    data = dataset(small * 3 + large, [(64, 64)] * 4, range(4))
    detector = load("retinanet", strides=[8], sizes=[32], scales=[1], ratios=[1])
    smaller = by_name(detector, data)["smaller sizes"]
    assert (smaller.change, smaller.covered, smaller.loses) == ("0.25x", 3, ("32-64",))


def test_a_cap_on_boxes_can_be_raised_and_a_full_coverage_needs_nothing():
    data = scattered(50, images=1, each=9)
    assert by_name(load("yolov5"), data) == {}
    assert by_name(load("yolov5", {"training.max_boxes": 5}), data)["more boxes"].covered == 9


def test_aerial_boxes_between_two_sizes_call_for_more_scales(shared):
    data = read_dataset(shared / "data/aerial/nwpu.json")
    best = what_if(coverage(load("torchvision-fasterrcnn"), data))[0]
    assert (shlex.split(best.options), round(best.share, 2)) == (["--scales", "1,1.414"], 0.93)


def test_a_slide_gets_tiles_near_the_size_of_the_input():
    corners = np.random.default_rng(0).uniform(0, 79_000, (50, 2))
    slide = dataset(np.c_[corners, corners + 40], [(80_000, 100_000)])
    best = what_if(coverage(load("torchvision-retinanet"), slide))[0]
    assert (best.name, best.covered) == ("tiles", 50)


def test_a_remedy_is_worthwhile_from_one_point():
    for small, helps in ((9, False), (11, True)):
        sides = np.where(np.arange(1000) < small, 17, 64)[:, None] * np.ones(2)
        data = dataset(
            np.c_[np.full((1000, 2), 100), 100 + sides], [(800, 800)] * 1000, range(1000)
        )
        assert by_name(load("torchvision-retinanet"), data)["finer level"].helps == helps


def test_a_pair_is_tried_where_no_remedy_helps_alone_and_its_options_give_its_figures():
    data = scattered(np.array([18, 9]), (1080, 1920), images=10)
    pair, *singles = what_if(coverage(load("py-faster-rcnn"), data))
    assert (pair.name, pair.helps) == ("tiles + smaller sizes", True)
    assert not any(single.helps for single in singles)
    _, sizes, _, tile = pair.options.split()
    again = coverage(load("py-faster-rcnn", sizes=sizes), data, tile=int(tile))
    assert pair.covered == again.covered > 0.68 * again.evaluated
    assert {f"    base_size={sizes},", "sahi"} <= {*pair.lines, *" ".join(pair.lines).split()}


@pytest.mark.parametrize(("thin", "paired"), [(19, False), (21, True)])
def test_pairs_are_tried_until_four_fifths_are_covered(thin, paired):
    sides = np.where(np.arange(100)[:, None] < thin, (40, 6), (17, 17))
    data = dataset(np.c_[np.full((100, 2), 100), 100 + sides], [(800, 800)] * 100, range(100))
    names = by_name(load("torchvision-retinanet"), data)
    assert any("+" in name for name in names) == paired


@pytest.mark.parametrize(
    ("shape", "side", "first"), [((640, 640), 3, "larger input"), ((3000, 3000), 14, "tiles")]
)
def test_tiles_outrank_a_larger_input_only_if_they_show_more_detail(shape, side, first):
    found = by_name(load("yolov8"), scattered(side, shape))
    assert found["tiles"].covered > found["larger input"].covered
    assert next(name for name in found if name in ("tiles", "larger input")) == first


@pytest.mark.parametrize(
    ("image", "side", "change"),
    [(1920, 8, "4x"), (1920, 17, "3x"), (1920, 30, "2x"), (900, 5, "2x")],
)
def test_a_small_input_grows_as_far_as_it_helps_and_the_images_allow(image, side, change):
    detector = load("yolov8", {"input.height": 320, "input.width": 320})
    assert by_name(detector, scattered(side, (image, image)))["larger input"].change == change


@pytest.mark.parametrize(("boxes", "compared"), [(7_000, 7_000), (10_000, 8_000)])
def test_variants_are_compared_on_a_sample_but_the_figures_count_all(monkeypatch, boxes, compared):
    sizes = set()

    def first(trials, variants):
        sizes.add(trials.view(variants[0]).evaluated)
        return variants[:1]

    monkeypatch.setattr(_Trials, "choose", first)
    found = what_if(coverage(load("yolov8", {"training": {}}), scattered(5, images=boxes // 4)))
    assert (sizes, {remedy.evaluated for remedy in found}) == ({compared}, {boxes})


def test_points_get_a_finer_level_and_lines_in_ultralytics_words():
    found = by_name(load("yolo11"), scattered(5, (640, 640)))
    assert found["finer level"].share == found["larger input"].share == 1
    assert found["larger input"].lines[1:] == ("imgsz=1280",)
    assert "yolo11s-p2.yaml" in " ".join(found["finer level"].lines)
    assert found["finer level"].verdict is None


def test_the_lines_start_from_the_users_config_and_hold_their_shape():
    source, data = preset_source("yolov5"), scattered(2.5, (640, 640))
    found = what_if(coverage(source.detector(), data, 320), original=source)
    [larger] = (remedy for remedy in found if remedy.name == "larger input")
    assert (larger.options, larger.lines[1:]) == ("--shape 640x640", ("--img 640",))


def test_a_cap_on_detections_is_raised_to_a_round_number():
    before = coverage(load("mmdet-retinanet"), scattered(60, (800, 1280), images=2, each=230))
    more = {remedy.name: remedy for remedy in what_if(before)}["more detections"]
    assert (before.over_max_detections, more.over_max_detections) == (260, 0)
    assert (more.helps, more.covered, more.lines[-1]) == (True, before.covered, "max_per_img=300,")


def test_a_mosaics_cap_makes_room_for_four_images():
    more = by_name(load("yolox"), scattered(40, (640, 640), images=8, each=100))["more boxes"]
    assert (more.helps, more.lines[-1]) == (True, "max_labels=400,")


def test_tiles_get_smaller_until_a_box_spans_three_cells():
    def smallest(side):
        before = coverage(load("yolov8", {"training": {}}), scattered(side, (640, 3200)))
        return plans._tile_sides(before, before.detector.input.shape)

    # The largest four span 3200 px two, three, four and six times. 24 px is three cells.
    assert smallest(24.5) == [1792, 1248, 960, 640]
    assert smallest(23.5) == [1792, 1248, 960, 640, 320]


def test_the_largest_tiles_with_most_of_the_gain_are_chosen(monkeypatch):
    before = coverage(load("yolov8"), scattered(5))
    trials = _Trials(before, before.dataset)
    merits = {None: 0, 4: 0.6, 3: 0.7, 2: 1}
    monkeypatch.setattr(trials, "merit", lambda plan: merits[plan.tile])
    [chosen] = trials.choose([remedies.Plan(tile=side) for side in (4, 3, 2)])
    assert chosen.tile == 3
