import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import anchorcli
from anchorcli.reports.coverage_screen import screen
from anchorcli.reports.description import Table
from anchorcli.reports.gallery import collect
from anchorcli.reports.narration import times
from anchorcli.reports.record import Run, origin_of
from tests.reports.conftest import inline_texts

SQUARES = anchorcli.load("retinanet", strides=[16], sizes=[16], scales=[1], ratios=[1])
FITS, TINY, WIDE = [16, 16, 32, 32], [16, 16, 24, 24], [8, 20, 40, 28]


def covering(*groups, per_image=1):
    """The coverage by `SQUARES` of `count` copies of each `(label, box, count)`."""
    labels, boxes, counts = zip(*groups, strict=True)
    dataset = anchorcli.Dataset.from_arrays(
        list(np.repeat(boxes, counts, 0).reshape(-1, per_image, 4)),
        (64, 64),
        list(np.repeat(labels, counts).reshape(-1, per_image)),
    )
    return anchorcli.coverage(SQUARES, dataset)


@pytest.fixture
def report(tmp_path):
    def texts(result, **options):
        anchorcli.write_report(result, tmp_path / "r.md", **options)
        return inline_texts((tmp_path / "r.md").read_text("utf-8"))

    return texts


@pytest.mark.parametrize(
    ("rare", "others_lost", "ending"),
    [
        (20, 0, ", but none of the class rare."),
        (19, 0, " are covered."),  # Too few to single out.
        (20, 40, ", but none of the class rare."),
        (20, 41, " are covered."),  # Over two thirds of the losses are elsewhere.
    ],
)
def test_the_headline_is_about_a_class_only_if_it_matters(report, rare, others_lost, ending):
    result = covering(("rare", WIDE, rare), ("car", WIDE, others_lost), ("car", FITS, 100))
    assert report(result)[1].endswith(ending)


@pytest.mark.parametrize(("lost", "named"), [(41, True), (39, False)])
def test_a_class_is_weak_from_twenty_points_below_the_whole(report, lost, named):
    result = covering(("a", WIDE, lost), ("a", FITS, 100 - lost), ("b", FITS, 100))
    assert ("of the class a" in report(result)[1]) == named


def test_a_weak_class_gets_its_own_cause_and_not_the_others_median(report):
    texts = report(covering(("rare", WIDE, 20), ("car", TINY, 60), ("car", FITS, 200)))
    assert (
        "The class rare has 0.0% of 20 boxes covered. "
        "For the 20 boxes that are not covered, no anchor has the box's shape."
    ) in texts
    assert texts[3].startswith("For 60 of the 80 boxes that are not covered, the box is smaller")


def test_the_screen_and_the_report_name_the_remedy_that_helps_most(report):
    result = covering(("car", TINY, 60), ("car", WIDE, 10), ("car", FITS, 30))
    remedies = anchorcli.what_if(result)
    best, *_, least = sorted((r for r in remedies if r.helps), key=lambda r: -r.covered)
    assert best.covered > least.covered
    shown = screen([Run(origin_of(SQUARES, "squares"), "", result, remedies)])
    [on_screen], [written] = (
        [text for text in parts if isinstance(text, str) and "What helps most" in text]
        for parts in (shown, report(result))
    )
    assert on_screen == written
    assert f"{best.name} ({best.change}) covers {best.share:.1%}" in written


@pytest.mark.parametrize(("count", "sampled"), [(10_000, False), (10_400, True)])
def test_a_sample_says_so_and_gives_no_second_value(report, count, sampled):
    texts = report(covering(("a", TINY, count // 2), ("b", FITS, count // 2)))
    [best] = (text for text in texts if text.startswith("What helps most"))
    assert bool(re.search(r"helps about 50% of a sample of 10,0\d\d boxes", best)) == sampled
    assert ("as it is" in texts) != sampled


def test_a_chart_of_many_boxes_says_that_it_shows_a_sample():
    for count, says in (6000, False), (6020, True):
        chart = anchorcli.draw_coverage(covering(("a", FITS, count), per_image=20))
        assert ("a sample of 6,000 boxes" in chart.axes[0].get_xlabel()) == says


def test_no_remedy_follows_when_the_anchors_are_not_to_blame(report):
    result = covering(("a", FITS, 400), ("a", WIDE, 400))
    found = [
        {"image_id": str(k), "category_id": 0, "bbox": [x1, y1, x2 - x1, y2 - y1], "score": 1}
        for k, (x1, y1, x2, y2) in enumerate(result.dataset.boxes.tolist())
        if k % 10
    ]
    texts = report(result, recall=anchorcli.recall(result, found))
    assert texts[1] == "The anchors are not why this model misses boxes."
    assert not re.search("What to try|helps most|anchorcli fit", " ".join(texts))


def test_a_report_needs_no_other_output_and_markdown_no_gallery(report):
    dataset = covering(("a", [8, 8, 40, 40], 1)).dataset
    text = " ".join(report(anchorcli.coverage(anchorcli.load("retinanet"), dataset)))
    assert text.count(" on level 3") > 3
    assert not re.search("--json|gallery", text)


def test_an_iou_just_under_the_threshold_is_not_rounded_up_to_it(result, folder):
    names = result.dataset.names[:1]
    square = anchorcli.load("retinanet", strides=[150], sizes=[150], scales=[1], ratios=[1])
    dataset = anchorcli.Dataset.from_arrays([[[0, 0, 150, 74.9]]], (300, 300), names=names)
    [group] = collect(anchorcli.coverage(square, dataset), folder).groups
    assert group.cases[0].ious == ["0.49"]


def test_the_classes_with_most_losses_are_listed(report):
    result = covering(*((f"c{k}", TINY, k + 1) for k in range(16)))
    assert [t for t in report(result) if re.fullmatch(r"c\d+", t)] == [
        f"c{k}" for k in range(15, 0, -1)
    ]
    [line] = (p for p in screen([Run(origin_of(SQUARES, "s"), "", result)]) if "by class" in str(p))
    assert line == "Not covered, by class: c15 16 (100%), c14 15 (100%), c13 14 (100%)."


def test_rare_reasons_share_a_row_on_the_screen():
    boxes = TINY, WIDE, [0, 0, 60, 60], [8, 8, 24, 24], FITS, FITS
    dataset = anchorcli.Dataset.from_arrays([[box] for box in boxes] + [[FITS, FITS]], (64, 64))
    result = anchorcli.coverage(SQUARES, dataset)
    assert sum(map(bool, result.reasons.values())) == 5
    *_, reasons = (
        p for p in screen([Run(origin_of(SQUARES, "s"), "", result)]) if isinstance(p, Table)
    )
    assert [row[1] for row in reasons.rows] == [1, 1, 1, 2]


def test_a_cost_that_rounds_to_one_is_no_cost():
    assert [times(factor, "pixels") for factor in (1.04, 1.06)] == ["", "1.1 times the pixels"]


def test_a_trainers_screen_has_the_size_the_losses_the_costs_and_the_line(cli):
    rows = [f"{k}.jpg,1280,1280,{x},{x},{x + 9},{x + 9},dot" for k in range(4) for x in (60, 188)]
    Path("a.csv").write_text("\n".join(["image,width,height,x1,y1,x2,y2,class", *rows]))
    command = "coverage", "a.csv", "-p", "yolo11", "--what-if"
    lines = cli(*command, terminal=True).out.splitlines()
    assert len(lines) < 24
    assert (
        lines[1] == "In the network's input, the median box is 4.5 px, and 100.0% are under 8 px."
    )
    assert "8.4.128" in lines[2] + lines[3]
    assert any(line.startswith("Not covered: too-small") for line in lines)
    assert any(re.match(r"larger input \(2x\) .* 4\.0x +4\.0x", line) for line in lines)
    best = cli(*command, "--json").json["what_if"][0]
    assert lines[-len(best["lines"]) :] == best["lines"]


def test_long_lines_come_first_so_that_the_figures_stay_in_view():
    result = covering(("car", TINY, 6), ("car", FITS, 3))
    best, *_ = anchorcli.what_if(result)
    for count, first in (14, False), (15, True):
        remedies = [replace(best, lines=("line",) * count)]
        parts = list(screen([Run(origin_of(SQUARES, "s"), "", result, remedies)]))
        assert parts[0 if first else -1] == "line"


def test_a_report_has_the_cap_and_the_line_that_raises_it(report):
    boxes = [[x, y, x + 40, y + 40] for x in range(0, 750, 50) for y in range(0, 500, 50)]
    dataset = anchorcli.Dataset.from_arrays([boxes], (800, 800))
    texts = report(anchorcli.coverage(anchorcli.load("mmdet-retinanet"), dataset))
    assert any("no room for 50 boxes" in text for text in texts)
    assert any(text.startswith("For more detections") for text in texts)
    assert not any("Retrain" in text for text in texts)


def test_a_few_dots_are_drawn_larger_and_dark_cells_get_light_text():
    few, many = (covering(("a", FITS, n), ("a", TINY, 42)) for n in (258, 259))
    dots = [anchorcli.draw_coverage(each).axes[0].collections[0] for each in (few, many)]
    assert dots[0].get_sizes()[0] > dots[1].get_sizes()[0]
    shares = {str(n): covering(("a", FITS, n), ("a", WIDE, 100 - n)) for n in (84, 86)}
    texts = anchorcli.draw_coverage(shares).axes[1].texts
    assert [text.get_color() == "black" for text in texts] == [True, False]
