"""The judge's rules, at their edges, and that `fit` and `what_if` speak with one voice."""

from dataclasses import replace

import numpy as np
import pytest

from anchorcli import Gain, InputError, coverage, fit, load, what_if
from anchorcli.analysis.fitting import fit as fitting
from anchorcli.analysis.fitting import harm, judge
from anchorcli.analysis.fitting.advice import reason
from anchorcli.analysis.fitting.boxes import Boxes
from anchorcli.analysis.fitting.goal import support_cost
from anchorcli.analysis.fitting.judge import Judge
from anchorcli.analysis.fitting.search import Solution
from tests.analysis.fitting.boxes import about, scattered, shorten_search

RETINANET = load("torchvision-retinanet", {"resize.short": 640})
PLAIN_YOLO = load("yolov5", {"training": {"autoanchor": False}})
HALF_COVERED = about([(45, 45), (17, 17)], 500, spread=0.03)


@pytest.fixture(autouse=True)
def _short_search(monkeypatch):
    shorten_search(monkeypatch)


@pytest.fixture(scope="module")
def judged():
    """The judgment on anchors that stay as they are, and cover half of the boxes."""
    half = Judge(RETINANET, HALF_COVERED, None, None, 0)
    return half.verdict(half.effect(RETINANET))


def test_held_out_figures_come_from_anchors_that_never_saw_those_images():
    data = about([(60, 14), (150, 20), (330, 36)], 500)
    held = np.isin(np.arange(100), data.image[Judge(PLAIN_YOLO, data, None, None, 0).held])
    result, apart = (
        fit(PLAIN_YOLO, data),
        fit(PLAIN_YOLO, data.subset(~held), test=data.subset(held)),
    )
    assert result.after == apart.after != result.refitted
    assert result.gain.mean == pytest.approx(apart.gain.mean)


def test_a_move_has_to_gain_a_quarter_of_what_is_covered_under_an_iou_threshold(judged):
    assert judged.needed_gain == pytest.approx(0.5 / 4, abs=0.005)
    assert Judge(PLAIN_YOLO, HALF_COVERED, None, None, 0).needed_gain == 0.05


@pytest.mark.parametrize(
    ("gain", "overall", "rise", "lost", "expected", "words"),
    [
        (Gain(0.05, 0.01, 0.1), 0.13, 0.2, 0, "change", "Many more boxes"),
        (Gain(0.049, 0.01, 0.1), 0.13, 0.2, 0, "keep", "varies too much"),
        (Gain(0.2, -0.01, 0.4), 0.13, 0.2, 0, "keep", "varies too much"),
        (Gain(0.2, 0.1, 0.3), 0.12, 0.2, 0.34, "keep", "would lose 34% of their positives"),
        (Gain(0.02, 0.01, 0.03), 0.02, 0.02, 0.1, "keep", "too few boxes would gain"),
        (Gain(-0.009, -0.02, -0.001), 0, 0, 0.4, "keep", "too few boxes would gain"),
        (
            Gain(-0.011, -0.02, -0.001),
            0,
            0,
            0.4,
            "keep",
            "worse than the current ones, because the",
        ),
        (Gain(-0.1, -0.2, -0.05), 0, -0.1, 0, "keep", "because fewer boxes would be covered"),
        (Gain(0.5, None, None), 0.5, 0.5, 0, "too-little-data", "It takes 20 held-out images"),
    ],
)
def test_each_verdict_has_its_reason(judged, gain, overall, rise, lost, expected, words):
    figures = {"overall_gain": overall, "coverage_gain": Gain(rise, 0, 1), "lost_positives": lost}
    verdict = replace(judged, gain=gain, **figures)
    assert verdict.recommendation == expected
    assert words in reason(verdict)


def test_halving_the_support_costs_a_third_once_the_first_fifth_is_lost():
    costs = support_cost(np.full(3, 99.0), np.array([79.0, 39, 9]))
    assert costs == pytest.approx([0, 1 / 3, 1])


@pytest.mark.parametrize(("count", "weight"), [(15, 0.5), (30, 1), (60, 1)])
def test_a_rare_class_weighs_in_proportion_to_its_boxes(count, weight):
    label = (np.arange(500) < count) * 1
    boxes = Boxes.of(RETINANET, replace(HALF_COVERED, label=label, classes=["a", "b"]), None, 0)
    common, rare = np.bincount(label, boxes.weight)
    assert rare / common == pytest.approx(weight)


def harms(*, size=100, others=900, covered=1.0, uncovers=0, positives=1.0, level=0, of=RETINANET):
    """How a class of `size` boxes is harmed. Each covered box has 100 positives on level 0."""
    count = size + others
    label = (np.arange(count) < size) * 1
    dataset = replace(scattered([(45, 45)] * count), label=label, classes=["rest", "ours"])
    found = Judge(of, dataset, None, None, 0)

    def outcome(lost, each, level):
        by_level = np.zeros_like(found.before.by_level)
        by_level[0, size:], by_level[level, lost:size] = 100, each
        reasons = np.where(np.arange(count) < lost, 0, -1)
        return replace(
            found.before, reason_code=reasons, by_level=by_level, positives=by_level.sum(0)
        )

    lost = round(size * (1 - covered))
    before, after = outcome(lost, 100, 0), outcome(lost + uncovers, 100 * positives, level)
    return {(h.group, h.loses) for h, _ in harm._find_harms(before, after, found.boxes)}


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"uncovers": 7}, set()),
        ({"uncovers": 8}, {("ours", "coverage")}),
        ({"size": 500, "others": 500, "uncovers": 9}, set()),
        ({"size": 500, "others": 500, "uncovers": 10}, {(None, "coverage")}),
        ({"positives": 0.56}, set()),
        ({"positives": 0.54}, {("ours", "positives")}),
        ({"positives": 1.02, "level": 1}, set()),
        ({"positives": 0.98, "level": 1}, {("ours", "level")}),
        ({"positives": 0.1, "covered": 0.59}, set()),
        ({"positives": 0.1, "covered": 0.6}, {("ours", "positives")}),
        ({"positives": 0.1, "size": 19}, set()),
        ({"positives": 0.1, "size": 20}, {("ours", "positives")}),
        ({"positives": 0.1, "size": 25, "others": 5100}, set()),
        ({"positives": 0.1, "size": 25, "others": 4900}, {("ours", "positives")}),
        ({"positives": 0.1, "of": PLAIN_YOLO}, set()),
    ],
)
def test_where_harm_begins(change, expected):
    assert harms(**change) == expected


def test_fewer_positives_make_no_yolo_worse():
    data, fewer = about([(90, 90)], 500, spread=0.1), load("yolov5", anchors="9,9; 20,20; 90,90")
    yolo = Judge(PLAIN_YOLO, data, None, None, 0)
    verdict = yolo.verdict(yolo.effect(fewer))
    assert verdict.lost_positives > 0.7
    assert (verdict.worse, verdict.overall_gain) == (False, 0)


@pytest.mark.parametrize(
    ("images", "each", "used"),
    [(1000, 40, 1000), (1001, 40, 500), (3200, 10, 3200), (3210, 10, 1600)],
)
def test_a_dataset_with_many_boxes_and_many_images_is_sampled(images, each, used):
    sample, _ = judge._to_fit(scattered([(9, 9)] * (images * each), each), None, 0)
    assert len(sample.names) == used


@pytest.mark.parametrize("images", [10, 120])
def test_anchors_that_training_would_replace_cannot_be_kept(images):
    # One box in 25 is over four times smaller than the smallest anchor, which is 10x13.
    data = about([(40, 40)] * 24 + [(3, 2.6)], 5 * images, spread=0.02)
    result = fit(load("yolov5"), data)
    assert result.autoanchor.best_possible_recall == pytest.approx(0.96)
    assert (result.recommendation, result.worse) == ("change", False)
    assert "Training would replace" in result.reason
    assert not coverage(result.detector, data).autoanchor.replaces
    assert fit(PLAIN_YOLO, data).recommendation != "change"


def test_where_no_anchors_pass_autoanchor_the_advice_says_how_to_keep_any():
    data = about([(3, 3), (600, 600), (40, 40)], 500, spread=0.02)
    result = fit(load("yolov5", strides=[8], anchors="40,40"), data)
    assert not result.mends_autoanchor
    assert any("train with --noautoanchor" in sentence for sentence in result.advice)


def test_boxes_that_the_loader_drops_are_named_and_not_fitted():
    with pytest.raises(InputError, match="aspect ratio of 20 or more"):
        fit(load("yolov7"), about([(300, 10)], 100, spread=0.05))
    result = fit(load("yolov7"), about([(300, 10), (40, 40)], 100, spread=0.05, per_image=2))
    assert "The loader drops 50.0% of the boxes" in " ".join(result.advice)


@pytest.mark.parametrize(
    ("sides", "verdict"), [([(17, 17)], "change"), ([(45, 45), (17, 17), (17, 17)], "keep")]
)
def test_fit_is_never_behind_a_remedy_even_if_its_search_finds_nothing(monkeypatch, sides, verdict):
    def idle(objective, *_, **__):
        return Solution(objective.current, objective.start, np.zeros(1))

    monkeypatch.setattr(harm, "search", idle)
    data = about(sides, 600, spread=0.1)
    [smaller] = (r for r in what_if(coverage(RETINANET, data)) if r.name == "smaller sizes")
    result = fit(RETINANET, data)
    assert smaller.verdict == result.recommendation == verdict
    assert smaller.helps == (verdict == "change")
    if smaller.helps:
        assert (result.reason, result.by_class["thing"].after.covered) == (
            smaller.reason,
            smaller.covered,
        )
    else:
        assert "32-64 px go from" in smaller.reason


def test_a_harmful_fit_is_repaired_five_times_with_ever_more_weight_on_the_harmed(monkeypatch):
    halved = load("torchvision-retinanet", {"resize.short": 640}, scales=[0.5])
    monkeypatch.setattr(harm, "search", lambda *_, **__: Solution(halved, RETINANET, np.zeros(1)))
    found = Judge(RETINANET, about([(45, 45), *[(17, 17)] * 4], 500, spread=0.03), None, None, 0)
    random = np.random.default_rng(0)
    _, effect, weight = harm.harmless_search(
        RETINANET, [RETINANET], found.boxes, found.before, random
    )
    assert effect.harms
    # The first search and each of the five repairs end in harm.
    assert weight[0] / weight[1] == pytest.approx(2.5**6)


def test_the_loaders_draws_are_bounded():
    detector = load("torchvision-retinanet", {"training.sizes": [600, 800]})
    boxes = Boxes.of(detector, about([(40, 40)], 30_000, per_image=20), None, 0)
    assert len(boxes.in_view("augmented")) == pytest.approx(16_000, rel=0.05)


def test_an_addition_is_offered_beside_a_change_only_if_it_gains_much_more(judged):
    fitter = fitting._Fitter(Judge(RETINANET, HALF_COVERED, None, None, 0))
    added = fitter.added().verdict.overall_gain
    for behind, offered in ((0.11, True), (0.09, False)):
        moved = replace(judged, gain=Gain(0.3, 0.2, 0.4), overall_gain=added - behind)
        assert (fitter.offer(moved) is not None) == offered
