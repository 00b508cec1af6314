import re
from pathlib import Path

import pytest

import anchorcli
from tests.reports.conftest import inline_texts


def test_nine_plans_get_a_row_each_and_no_number_is_split(cli, folder):
    plans = "-p", "retinanet", "-p", "torchvision-retinanet", "-p", "yolov8", "--set", "training={}"
    plans += "--shape", 320, "--shape", 640, "--shape", 1280
    lines = cli("coverage", folder, *plans, terminal=True).out.splitlines()
    assert max(map(len, lines)) <= 80
    for plan in cli("coverage", folder, *plans, "--json").json["detectors"]:
        label = f"{plan['detector']} at {plan['shape'][0]} "
        row = next(line for line in lines if line.startswith(label)).split()
        assert row[-2:] == [f"{plan['pixels']:,}", f"{plan['anchors']:,}"]
        assert row[3] == f"{plan['covered'] / 48:.1%}"


@pytest.mark.parametrize(("plans", "as_columns"), [(6, True), (7, False)])
def test_a_page_has_as_many_columns_as_can_be_printed(result, tmp_path, plans, as_columns):
    anchorcli.write_report({f"plan {k}": result for k in range(plans)}, tmp_path / "r.md")
    assert ("| plan 0 | plan 1 |" in (tmp_path / "r.md").read_text("utf-8")) == as_columns


def test_each_detector_is_explained_and_only_like_is_ranked_with_like(cli, folder):
    plans = "-p", "ssd300", "-p", "torchvision-fasterrcnn", "-p", "torchvision-retinanet"
    cli("coverage", folder, *plans, "--report", "r.html")
    page = Path("r.html").read_text("utf-8")
    sections = dict(re.findall(r"(?s)<h2>([\w-]+)</h2>(.*?)</section>", page))
    for name, iou in ("ssd300", 0.5), ("torchvision-fasterrcnn", 0.7):
        assert f"A covered box keeps a positive with an IoU of {iou} or more" in sections[name]
        assert 'class="case"' in sections[name]
    _, verdict, _, ranked, *_ = inline_texts(cli("coverage", folder, *plans, "--report", "-").out)
    assert verdict == "These detectors match by different rules, so their shares cannot be ranked."
    assert ranked.startswith("Where the box keeps a positive with an IoU of 0.5 or more, coverage")
    assert "fasterrcnn" not in ranked


def test_long_names_wrap_in_the_chart_and_stay_apart(result):
    names = [f"{side}_retinanet_r50_fpn_with_a_long_schedule_coco.py" for side in ("left", "right")]
    bars = anchorcli.draw_coverage(dict.fromkeys(names, result)).axes[0]
    labels = [label.get_text().split("\n") for label in bars.get_yticklabels()]
    assert ["".join(lines) for lines in labels] == names
    assert max(len(line) for lines in labels for line in lines) == 24
