import base64
import io
import json
import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor as Pool
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

import anchorcli
from anchorcli.reports import gallery
from anchorcli.reports.gallery import collect
from tests.reports.conftest import SECRET, TABLE, TAG, inline_texts


def test_markdown_has_the_verdict_and_keeps_names_as_text(cli, folder):
    run = cli("coverage", folder / "set.json", "-p", "ssd300", "--report", "-")
    texts = inline_texts(run.out)
    assert (
        texts[1]
        == f"50.0% of 48 boxes in 24 images are covered in training, but none of the class {TAG}."
    )
    assert {TAG, TABLE, f"Version: anchorcli {anchorcli.__version__}"} <= set(texts)
    assert "Dataset: set.json (COCO, 24 images, 48 boxes, 2 classes)" in texts
    assert str(folder.parent) not in run.out
    assert "@d" not in run.out


@pytest.mark.parametrize("name", ["- a", "1. a", "# a", "> a", "---", "<!-- a", "www.a.org", "a\\"])
def test_a_name_that_starts_a_line_starts_no_block(result, tmp_path, name):
    anchorcli.write_report({name: result, "b": result}, tmp_path / "a.md")
    text = (tmp_path / "a.md").read_text("utf-8")
    assert inline_texts(text).count(name) == 2
    assert "www.a" not in text.partition("<details>")[0]


def test_a_page_has_no_path_and_no_metadata(page, folder):
    text = page.read_text("utf-8")
    assert folder.name not in text
    photos = [base64.b64decode(data) for data in re.findall(r'<image x=[^>]*base64,([^"]*)', text)]
    assert len(photos) == 6
    for data in photos:
        assert SECRET[:8].encode() not in data
        assert not Image.open(io.BytesIO(data)).getexif()


@pytest.mark.parametrize("tile", [None, 200])
def test_a_case_shows_its_box_on_the_object_and_its_best_anchor(result, tile):
    result = anchorcli.coverage(result.detector, result.dataset, tile=tile)
    cases = [case for group in collect(result, None).groups for case in group.cases]
    assert min(cases, key=lambda case: case.ious).size == "6\u00d76"
    for case in cases:
        photo, box, anchor = (np.array(case.rectangles[key]) for key in ("photo", "box", "anchor"))
        middle = (box[:2] + box[2:] / 2 - photo[:2]) / photo[2:] * case.photo.size
        assert np.argmax(case.photo.getpixel(tuple(middle))) == (0 if case.label == TAG else 2)
        corners = (np.r_[each[:2], each[:2] + each[2:]] for each in (box, anchor))
        assert anchorcli.box_iou(*corners) == pytest.approx(float(case.ious[0]) + 0.005, abs=0.007)


def test_without_the_right_images_there_is_no_gallery_and_a_reason(result, folder, tmp_path):
    assert "images were not found" in collect(result, tmp_path).remark
    first = next(folder.glob("0*.jpg"))
    (tmp_path / first.name).write_bytes(first.read_bytes()[:900])
    assert "cannot be read" in collect(result, tmp_path).remark
    Image.new("RGB", (150, 150)).save(tmp_path / first.name)
    found = collect(result, tmp_path)
    assert not found.groups
    assert "is 150x150, but its boxes were drawn on 300x300" in found.remark


def test_images_are_found_in_cocos_own_layout(result, folder, tmp_path):
    shutil.copytree(folder, tmp_path / "data/coco/val2017")
    (tmp_path / "data/coco/annotations").mkdir()
    path = tmp_path / "data/coco/annotations/instances_val2017.json"
    path.write_text(
        (folder / "set.json").read_text("utf-8").replace(json.dumps(f"{folder}{os.sep}")[1:-1], "")
    )
    assert collect(anchorcli.coverage(result.detector, anchorcli.read_dataset(path)), None).groups


def test_a_fit_offers_its_lines_unless_it_is_worse(cli, folder, result, tmp_path):
    run = cli("fit", folder, "-p", "ssd300", "--report", "fit.html", "--json")
    text = (tmp_path / "fit.html").read_text("utf-8")
    assert run.json["config"]["text"].splitlines()[1] in text
    assert "its best fitted anchor" in text
    worse = replace(anchorcli.fit(result.detector, result.dataset), gain=anchorcli.Gain(-1, -1, -1))
    anchorcli.write_report(worse, tmp_path / "fit.md")
    text = (tmp_path / "fit.md").read_text("utf-8")
    assert "worse than the current ones" in text
    assert "min_size:" not in text


def test_predictions_and_remedies_are_in_the_report(cli, folder, tmp_path):
    boxes = json.loads((folder / "set.json").read_text("utf-8"))["annotations"]
    (tmp_path / "p.json").write_text(json.dumps([{**box, "score": 1} for box in boxes[1::2]]))
    command = "coverage", folder, "-p", "ssd300", "--predictions", "p.json", "--what-if"
    remedy = cli(*command, "--report", "a.md", "--json").json["what_if"][0]
    text = (tmp_path / "a.md").read_text("utf-8")
    assert "The model finds 50.0% of the boxes" in text
    assert f"{remedy['remedy']}: {remedy['options']}" in text
    assert "\n".join(remedy["lines"]) in text


def test_a_comparison_is_one_chart_whose_names_stay_text(result):
    svg = anchorcli.draw_coverage({TAG: result, TABLE: result}).inline_svg()
    assert {TAG, TABLE} <= set(ElementTree.fromstring(svg).itertext())


def test_a_comparison_of_shapes_names_the_best_and_its_cost(cli, folder):
    command = "coverage", folder, "-p", "yolov5", "--shape", 64, "--shape", 640, "--report", "-"
    verdict, cost = inline_texts(cli(*command).out)[1:3]
    assert verdict == "Coverage ranges from 50.0% (at 64) to 100.0% (at 640)."
    assert cost == "That takes 100 times the pixels of the cheapest (at 64)."


def test_a_name_that_gives_no_format_is_refused_before_the_work(cli, tmp_path):
    assert ".md for a pull" in cli("coverage", "none.json", "-p", "ssd", "--report", "a.pdf").err
    assert not list(tmp_path.iterdir())


def test_a_gallery_has_four_worst_and_two_typical_cutouts_of_a_modest_size(tmp_path):
    Image.new("RGB", (900, 900)).save(tmp_path / "a.png")
    boxes = [[[0, 10 * k, 800, 10 * k + k + 2] for k in range(12)]]
    dataset = anchorcli.Dataset.from_arrays(boxes, (900, 900), names=["a.png"])
    [group] = collect(anchorcli.coverage(anchorcli.load("ssd300"), dataset), tmp_path).groups
    assert [case.kind for case in group.cases] == ["worst"] * 4 + ["typical"] * 2
    assert 200 < max(side for case in group.cases for side in case.photo.size) <= 320


@pytest.mark.parametrize(("missing", "reached"), [(4999, True), (5000, False)])
def test_the_search_for_images_ends(tmp_path, missing, reached):
    Image.new("RGB", (300, 300)).save(tmp_path / f"{missing}.png")
    names = [f"{k}.png" for k in range(missing + 1)]
    dataset = anchorcli.Dataset.from_arrays([[[4, 4, 6, 6]]] * len(names), (300, 300), names=names)
    found = collect(anchorcli.coverage(anchorcli.load("retinanet"), dataset), tmp_path)
    assert any(case.kind == "worst" for group in found.groups for case in group.cases) == reached


@pytest.mark.parametrize(("side", "threads"), [(300, 4), (7000, 2), (7100, 1)])
def test_fewer_large_images_are_decoded_at_once(monkeypatch, folder, side, threads):
    pools = []
    monkeypatch.setattr(gallery, "ThreadPoolExecutor", lambda n: pools.append(n) or Pool(n))
    dataset = anchorcli.Dataset.from_arrays([[[4, 4, 6, 6]]], (side, side))
    collect(anchorcli.coverage(anchorcli.load("ssd300"), dataset), folder)
    assert pools == [threads]


def test_only_the_form_that_is_printed_is_built(cli, folder, monkeypatch):
    monkeypatch.setattr("anchorcli.reports.coverage._run_record", None)
    assert cli("coverage", folder, "-p", "retinanet").rows[0]["evaluated"] == "48"
    assert "48 boxes" in cli("coverage", folder, "-p", "retinanet", terminal=True).out
