import numpy as np
import pytest

from anchorcli import coverage, load, preset_names, read_dataset, what_if
from anchorcli.analysis import remedies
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
    assert (best.options, round(best.share, 2)) == ("--scales 1,1.414", 0.93)


def test_a_slide_gets_tiles_near_the_size_of_the_input():
    corners = np.random.default_rng(0).uniform(0, 79_000, (50, 2))
    slide = dataset(np.c_[corners, corners + 40], [(80_000, 100_000)])
    best = what_if(coverage(load("torchvision-retinanet"), slide))[0]
    assert (best.name, best.covered) == ("tiles", 50)
