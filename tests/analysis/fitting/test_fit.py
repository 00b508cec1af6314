import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from anchorcli.analysis.coverage import coverage
from anchorcli.analysis.fitting.fit import fit
from anchorcli.base.errors import InputError
from anchorcli.detector.file import from_tables, to_tables
from anchorcli.diagnosis.check import check
from anchorcli.loading import load
from tests.analysis.fitting.boxes import about, scattered, shorten_search

FORMS = [
    *("retinanet", "keras-retinanet", "torchvision-retinanet", "mmdet-rpn", "py-faster-rcnn"),
    *("efficientdet-d0", "ultraface", "scrfd", "ssd", "torchvision-ssd300"),
    *("torchvision-ssdlite320", "tf-ssd-mobilenet", "yolov5", "yolov3"),
]
TEXT_LINES = about([(60, 14), (150, 20), (330, 36)], 600)


@pytest.fixture
def short_search(monkeypatch):
    shorten_search(monkeypatch)


@pytest.fixture
def shorter_search(monkeypatch):
    shorten_search(monkeypatch, 3)


def per_cell(detector):
    return [len(level) for level in detector.base_anchors]


def assert_sound(detector):
    assert from_tables(to_tables(detector)) == detector
    for level in detector.lattice().levels:
        assert len(set(level.wh)) == level.per_cell


@pytest.mark.parametrize("preset", FORMS)
@pytest.mark.usefixtures("short_search")
def test_every_form_improves_and_keeps_its_keys_and_counts(preset):
    detector = load(preset)
    result = fit(detector, TEXT_LINES)
    # Squares cannot fit lines of text any better.
    if preset != "ultraface":
        assert result.after.mean_best_iou > result.before.mean_best_iou
    assert check(result.detector).warnings <= check(detector).warnings
    assert result.held_out_images == 24
    assert per_cell(result.detector) == per_cell(detector)
    was, now = to_tables(detector), to_tables(result.detector)
    assert now.pop("anchors").keys() == was.pop("anchors").keys()
    assert now == was
    assert_sound(result.detector)


def test_a_table_finds_planted_clusters_and_deals_them_by_stride():
    planted = [(200, 300), (300, 90), (70, 120), (90, 30), (14, 44), (12, 12)]
    detector = load("yolov3", {"input.height": 640, "input.width": 640, "training": {}})
    result = fit(detector, about(planted, 1200, spread=0.05), per_cell=2)
    found = np.array(result.detector.recipe.wh)[:, ::-1].reshape(-1, 2)
    assert found == pytest.approx(np.array(planted), rel=0.06)
    assert result.recommendation == "change"


@pytest.mark.usefixtures("short_search")
@pytest.mark.parametrize("preset", ["detectron2-retinanet", "yolov5"])
def test_figures_are_those_of_the_returned_detector(preset):
    # YOLOv5's loader drops the thinnest of these.
    test = about([(60, 14), (150, 20), (30, 2)], 150, seed=1)
    result = fit(load(preset), TEXT_LINES, test=test)
    checked = coverage(result.detector, test)
    for ours, theirs in ((result.after, checked), (result.inference.after, checked.inference)):
        for key in ("evaluated", "covered", "forced", "unmatched", "positives", "mean_best_iou"):
            assert getattr(ours, key) == pytest.approx(getattr(theirs, key))
    assert (result.refitted, result.notes) == (None, ())


@pytest.mark.usefixtures("short_search")
def test_the_test_set_has_no_say_in_the_anchors():
    tests = about([(20, 90)], 100, seed=1), about([(400, 400)], 120, seed=2)
    first, second = (fit(load("yolov5"), TEXT_LINES, test=test) for test in tests)
    assert first.detector == second.detector
    assert first.recommendation == "keep"


def test_held_out_boxes_are_unseen_until_the_refit():
    # Five images of one shape each, so far apart that no anchor serves two.
    sides = np.repeat([(4, 4), (600, 4), (4, 600), (600, 600), (40, 40)], 10, 0)
    result = fit(load("yolov5", anchors="8,8 8,9; 16,16 16,18; 32,32 32,36"), scattered(sides, 10))
    assert result.after.fitness < 0.8
    assert result.refitted.evaluated == result.after.evaluated == 10


@pytest.mark.usefixtures("short_search")
def test_test_images_are_left_out_of_the_fit():
    tested = np.arange(120) < 30
    test, rest = TEXT_LINES.subset(tested), TEXT_LINES.subset(~tested)
    result = fit(load("yolov5"), TEXT_LINES, test=test)
    assert result.detector == fit(load("yolov5"), rest, test=test).detector
    assert "left out 30 images" in result.notes[0]
    assert "flatter" in fit(load("yolov5"), test, test=test).notes[0]


@pytest.mark.usefixtures("short_search")
def test_a_large_dataset_is_sampled(monkeypatch):
    monkeypatch.setattr("anchorcli.analysis.fitting.judge._MOST_BOXES", 250)
    monkeypatch.setattr("anchorcli.analysis.fitting.judge._ENOUGH_IMAGES", 30)
    result = fit(load("yolov3"), TEXT_LINES)
    assert sum(group.after.evaluated for group in result.by_size.values()) == 250
    assert "50 of the 120 images" in result.notes[0]


@pytest.mark.usefixtures("short_search")
def test_training_and_inference_are_both_served():
    # Training shows these boxes at half the size that inference does.
    resizes = {"resize.short": 640, "training.sizes": [320]}
    detector = load("torchvision-retinanet", resizes)
    result = fit(detector, about([(200, 20)], 400, spread=0.05))
    assert max(result.before.share, result.inference.before.share) < 0.1
    assert min(result.after.share, result.inference.after.share) > 0.9
    assert result.augmented is None


@pytest.mark.usefixtures("short_search")
def test_random_draws_count_even_where_inference_is_covered():
    detector = load("efficientdet-d0", {"training.zoom": [0.3, 0.35]})
    result = fit(detector, about([(70, 70)], 400, spread=0.05))
    assert result.inference.before.share == result.inference.after.share == 1
    assert result.augmented.after.share > result.augmented.before.share + 0.5


@pytest.mark.usefixtures("short_search")
def test_a_seed_repeats_and_another_differs():
    first, again, other = (fit(load("yolov5"), TEXT_LINES, seed=seed) for seed in (3, 3, 4))
    assert (first.detector, first.after, first.gain) == (again.detector, again.after, again.gain)
    assert first.before != other.before


@pytest.mark.parametrize("preset", ["retinanet", "yolov5", "ssd300"])
@pytest.mark.usefixtures("shorter_search")
def test_data_that_the_anchors_suit_says_keep(preset):
    detector = load(preset)
    sides = [wh for level in detector.lattice().levels for wh in level.wh if max(wh) < 250]
    dataset = about(sides, 1500, spread=0.1, shape=detector.input.shape)
    assert fit(detector, dataset).recommendation == "keep"


@pytest.mark.usefixtures("shorter_search")
def test_fitting_twice_says_keep():
    first = fit(load("keras-retinanet"), TEXT_LINES)
    assert first.recommendation == "change"
    assert fit(first.detector, TEXT_LINES, seed=1).recommendation == "keep"


@pytest.mark.parametrize(("images", "held_out"), [(4, 0), (5, 1), (99, 19)])
@pytest.mark.usefixtures("short_search")
def test_few_images_are_too_little_data(images, held_out):
    result = fit(load("yolov5"), about([(60, 14)], 5 * images))
    assert (result.recommendation, result.held_out_images) == ("too-little-data", held_out)


@settings(max_examples=8)
@given(
    st.sampled_from(FORMS),
    st.tuples(*[st.sampled_from([0.01, 1, 5, 40, 640])] * 2),
    st.sampled_from([1, 50]),
)
def test_one_box_or_all_alike_gives_distinct_anchors(preset, sides, count):
    with pytest.MonkeyPatch.context() as monkeypatch:
        shorten_search(monkeypatch)
        assert_sound(fit(load(preset), scattered([sides] * count)).detector)


@pytest.mark.parametrize("preset", ["keras-retinanet", "py-faster-rcnn"])
@pytest.mark.usefixtures("shorter_search")
def test_large_boxes_get_no_flood_of_positives(preset):
    result = fit(load(preset), scattered([(380, 400)] * 200, per_image=1))
    assert result.after.mean_best_iou > result.before.mean_best_iou
    assert result.after.positives_per_box < 105
    for level in result.detector.lattice().levels[:-1]:
        assert np.sqrt(np.prod(level.wh, 1)).max() < 8 * level.stride


def test_boxes_between_the_cells_are_not_fitted_by_shape():
    # A 6 px anchor every 8 px is the boxes' very shape, and misses most of them.
    detector, dataset = load(), scattered([(6, 6)] * 500)
    by_shape = load(sizes=[6, 64, 128, 256, 512])
    assert coverage(fit(detector, dataset).detector, dataset).covered > (
        coverage(by_shape, dataset).covered
    )


@pytest.mark.usefixtures("shorter_search")
def test_ratios_are_by_level_only_where_sizes_are_listed_in_full():
    dataset = about([(12, 40), (400, 100)], 400)
    ratios = fit(load("detectron2-retinanet"), dataset).detector.recipe.ratios
    assert ratios[0][1] > 2 > 0.5 > ratios[2][1]
    assert len(fit(load("keras-retinanet"), dataset).detector.recipe.ratios) == 3
    assert fit(load("retinaface"), dataset).detector.recipe.ratios == (1,)


@pytest.mark.parametrize(
    "preset",
    [
        "retinanet",
        "keras-retinanet",
        "torchvision-fasterrcnn",
        "efficientdet-d0",
        "ultraface",
        "ssd",
    ],
)
@pytest.mark.usefixtures("short_search")
def test_per_cell_sets_the_budget(preset):
    fitted = fit(load(preset), TEXT_LINES, per_cell=2).detector
    assert set(per_cell(fitted)) == {2}
    assert_sound(fitted)


@pytest.mark.usefixtures("shorter_search")
def test_per_cell_goes_to_ratios_when_shapes_vary_and_sizes_do_not():
    dataset = about([(160, 20), (57, 57), (20, 160)], 300, spread=0.05)
    recipe = fit(load(), dataset, per_cell=3).detector.recipe
    assert (recipe.scales_per_octave, len(recipe.ratios)) == (1, 3)


@pytest.mark.usefixtures("shorter_search")
def test_a_count_becomes_a_table():
    detector = load("yolov5", {"anchors": {"kind": "points", "per_cell": 2}})
    result = fit(detector, TEXT_LINES)
    assert (result.before, result.recommendation) == (None, "change")
    assert np.shape(result.detector.recipe.wh) == (3, 2, 2)
    assert result.after.fitness > 0.75


@pytest.mark.usefixtures("short_search")
def test_a_shape_becomes_the_usual_one():
    result = fit(load("yolov5"), TEXT_LINES, test=TEXT_LINES, shape=(1280, 960))
    assert result.detector.input.shape == (1280, 960)
    assert coverage(result.detector, TEXT_LINES).positives == result.after.positives


def test_placeholder_sizes_are_not_fitted():
    with pytest.raises(InputError, match="no sizes to fit"):
        fit(load("mediapipe-palm", {"matching.kind": "best-base"}), TEXT_LINES)


@pytest.mark.usefixtures("short_search")
def test_progress_reaches_its_total():
    calls = []
    fit(load("yolov5"), TEXT_LINES, progress=lambda *call: calls.append(call))
    assert calls == [(done, 2) for done in range(3)]


@pytest.mark.parametrize(
    ("preset", "options", "message"),
    [
        ("yolov8", {}, "no sizes to fit"),
        ("yolov4-tiny", {}, "matching.kind.*best-base"),
        ("ssd300", {"per_cell": 5}, "even `per_cell`"),
        ("tf-ssd-mobilenet", {"per_cell": 1}, "per_cell=2 or more"),
        ("yolov5", {"seed": -1}, "negative"),
        ("yolov5", {"per_cell": 4, "add": True}, "both set"),
        ("yolov5", {"per_cell": 0}, "1 to 64"),
        ("yolov5", {"per_cell": 65}, "1 to 64"),
        ("yolov5", {"shape": 100}, "multiples of 32"),
        ("yolov5", {"test": scattered([])}, "test dataset has no boxes"),
    ],
)
def test_what_cannot_be_fitted_is_refused(preset, options, message):
    with pytest.raises(InputError, match=message):
        fit(load(preset), TEXT_LINES, **options)


@pytest.mark.usefixtures("shorter_search")
def test_many_rounded_anchors_keep_an_area_and_differ():
    dataset = about([(20, 20)], 4)
    assert_sound(fit(load("torchvision-retinanet"), dataset, per_cell=64).detector)


def test_the_search_still_gives_the_anchors_of_the_version_whose_accuracy_was_measured():
    """If a tuned number moves these, run `benchmarks.accuracy` and `benchmarks.fitting` again."""
    small = about([(12, 12), (17, 17), (11, 22), (22, 11)] * 6 + [(45, 45)], 1000, spread=0.1)
    recipe = fit(load("torchvision-retinanet", {"resize.short": 640}), small).detector.recipe
    # Another processor rounds differently, which can move a last digit.
    assert np.ravel(recipe.sizes[:2]) == pytest.approx([16, 40, 47, 51, 77, 101], abs=1)
    ratios = [0.68, 1.01, 1.42, 0.501, 0.955, 1.98]
    assert np.ravel(recipe.ratios[:2]) == pytest.approx(ratios, rel=0.015)
    sides = [58, 12, 52, 16, 70, 15, 131, 17, 142, 24, 180, 19, 348, 32, 287, 39, 382, 43]
    table = fit(load("yolov5"), TEXT_LINES).detector.recipe.wh
    assert np.ravel(table) == pytest.approx(sides, abs=1)
