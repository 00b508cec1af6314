import io
import json
import re
import shlex
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

import anchorcli
from anchorcli import Dataset, load, match, render
from anchorcli.detector.presets import preset_names
from anchorcli.matching.words import glossary

PHONE = {"viewport": {"width": 360, "height": 700}, "has_touch": True, "is_mobile": True}
BOXES = [[40, 60, 140, 190], [300, 100, 312, 108]]


@pytest.fixture
def explore(visit, tmp_path):
    """Open the page of a detector on an image 250 px high and 400 wide."""
    pages = []

    def open_page(preset, context=None, **options):
        render(load(preset), Image.new("RGB", (400, 250)), **options).save(tmp_path / "a.html")
        if pages:  # Reloading is far quicker than opening another window.
            pages[0].goto(pages[0].url)
        else:
            pages.append(visit(tmp_path / "a.html", **context or {}))
        return pages[0]

    return open_page


def read(page, selector, part):
    """A property of an element. A locator would load Playwright's large script into each page."""
    return page.evaluate(f"document.querySelector('{selector}').{part}")


def rectangle(page, selector):
    return read(page, selector, "getBoundingClientRect().toJSON()")


def on_screen(page, x, y):
    """Where a pixel of the image is, going by the photo alone."""
    photo = rectangle(page, "image")
    return photo["x"] + x / 400 * photo["width"], photo["y"] + y / 250 * photo["height"]


def table(page):
    rows = "[...document.querySelectorAll('tbody tr')]"
    return page.evaluate(f"{rows}.map(row => [...row.cells].map(cell => cell.textContent))")


def numbers(text):
    return [float(number) for number in re.findall(r"-?[\d.]+", text)]


def heading(page):
    return read(page, "#heading", "textContent")


def press(page, keys):
    """Type `keys`, and return the heading after each. Real key presses are far slower."""
    script = """keys => [...keys].map(key => {
        document.activeElement.dispatchEvent(new KeyboardEvent('keydown', {key, bubbles: true}));
        return document.querySelector('#heading').textContent;
    })"""
    return page.evaluate(script, keys)


def middle(area):
    return area["x"] + area["width"] / 2, area["y"] + area["height"] / 2


SWEEP = {
    "retinanet": "an IoU threshold, and no resize",
    "ssd300": "forced anchors, stretching",
    "torchvision-retinanet": "every tie is forced, the short side",
    "py-faster-rcnn": "discards at the edge, boxes that include their last pixel",
    "yolov5": "side ratios, shared anchors, a letterbox, the order base, row, column",
    "yolov3": "the best base anchor",
    "scrfd": "ATSS",
    "yolov8": "centers inside the box",
    "yolox": "centers within a radius",
    "yolov4-tiny": "anchor boxes with no known rule",
}
# Large, tiny, two that compete, a sliver, and one at the edge.
SCENE = [*BOXES, [200, 150, 240, 190], [201, 151, 240, 190], [20, 9, 250, 12], [350, 0, 400, 249]]


def test_the_page_agrees_with_locate_match_and_the_figure(explore, cli):
    page = explore("retinanet")
    Image.new("RGB", (400, 250)).save("a.png")
    for preset in SWEEP:  # In one window, since opening another takes longer than all the rest.
        compare_preset(page, cli, preset)


def compare_preset(page, cli, preset):
    boxes = [word for box in SCENE for word in ("--box", ",".join(map(str, box)))]
    shape = cli("render", "a.png", "-p", preset, *boxes, "-o", "a.html", "--json").json["shape"]
    page.goto(page.url)
    placement = load(preset).place(250, 400, training=True)
    assert list(placement.shape) == shape
    compare_with_locate(page, cli, preset, placement)

    found = match(load(preset).anchors(placement.shape), placement.to_input(np.array(SCENE, float)))
    figure = ElementTree.fromstring(render(load(preset), "a.png", boxes=SCENE).svg())
    legend = read(page, "aside .legend", "innerText").splitlines()
    assert set(legend) < {node.text for node in figure.findall(".//{*}text")}
    for row in range(len(SCENE)):
        verdict = press(page, "n")[0].removeprefix("Object: ")
        assert any(entry.endswith(verdict) for entry in legend)
        compare_with_match(page, cli, found, row)


def compare_with_match(page, cli, found, row):
    own = found.pairs[found.pairs[:, 1] == row, 0].tolist()
    assert numbers(read(page, "#legend li", "textContent").replace(",", ""))[0] == len(own)
    rows, command = table(page), shlex.split(read(page, "#repeat code", "textContent"))
    nth = numbers(read(page, "#repeat", "firstChild.textContent")) or [0]
    repeated = cli(*command[1:], "--json").json["boxes"][int(nth[0])]
    if found.has_statuses:
        status, reason = found.status[row], found.reason[row]
        assert heading(page) == f"Object: {status}" + (f" ({reason})" if reason else "")
        assert (repeated["status"], repeated["reason"]) == (status, reason)
    if (best := found.best_anchor[row]) >= 0:
        assert int(rows[0][0]) == best == repeated["best_anchor"]
        ious = [float(each[-1]) for each in rows]
        assert ious[0] == max(ious) == pytest.approx(found.best_iou[row], abs=0.001)
        own = [best, *(anchor for anchor in own if anchor != best)]
    assert len(rows) == min(len(own), 100)
    assert {int(each[0]) for each in rows} <= set(own)
    for index, level, *_ in rows[::7]:
        assert found.anchors.lattice.locate(int(index)).level == int(level)


def compare_with_locate(page, cli, preset, placement):
    press(page, "]]]]]]+")
    page.mouse.move(*on_screen(page, 170, 110))
    x, y = numbers(read(page, "#details", "textContent"))
    assert (x, y) == pytest.approx(placement.to_input(np.array([170.0, 110])), abs=1)
    where = "--shape", placement.shape, "--at", f"{x},{y}"
    expected, rows = cli("locate", "-p", preset, *where, "--json").json["anchors"], table(page)
    assert [int(row[0]) for row in rows] == [anchor["index"] for anchor in expected]
    if load(preset).recipe.has_sizes:
        corners = np.array([anchor["box"] for anchor in expected])
        assert np.array([numbers(row[-1]) for row in rows]) == pytest.approx(corners, abs=0.00051)
        drawn, corner = rectangle(page, "#chosen"), corners[:, :2].min(0)
        assert (drawn["x"], drawn["y"]) == pytest.approx(
            on_screen(page, *placement.to_image(corner)), abs=1
        )


@pytest.mark.parametrize("picks", [{"at": [(100, 100), (200, 125)]}, {"cells": [(0, 0)]}])
def test_a_picked_cell_is_the_figures_on_every_level(explore, picks):
    page = explore("ssd300", **picks)
    cells = render(load("ssd300"), Image.new("RGB", (400, 250)), **picks).cells
    first = {level: f"{row},{column}" for level, row, column in reversed(cells)}
    expected = [f"Level {level}, cell {cell} (pinned)" for level, cell in sorted(first.items())]
    assert press(page, "[[[[]]]]]")[3:] == expected


def test_candidates_are_the_chosen_levels_over_the_whole_box(explore):
    page = explore("yolov8", boxes=[[50, 25, 350, 225]])  # 480x320 in the input.
    press(page, "n[[")
    assert read(page, "#legend", "innerText").startswith("3,140 candidate cells: 2,400 on level 3")
    for dots, step in [(2400, 8), (600, 16)]:
        assert read(page, "#chosen .dot", "getAttribute('d')").count("M") == dots
        assert read(page, "#chosen .dot", "getBBox().height") == 320 - step
        press(page, "]")


def test_candidates_sit_where_the_rule_tests_them(explore):
    # YOLOX decodes from a cell's corner, but tests its middle. This box is centered on 100,100.
    page = explore("yolox", boxes=[[50, 50, 75, 75]], levels=[3])
    press(page, "n")
    assert np.mean([numbers(row[-1]) for row in table(page)], 0).tolist() == [100, 100]


def test_an_object_that_is_not_covered_is_explained(explore, cli):
    page = explore("retinanet", boxes=[[44.01, 44, 60, 76]])  # Its IoU is 0.49969.
    press(page, "n")
    text = read(page, "aside", "innerText")
    assert "16\u00d732 px at 44,44,60,76" in text
    assert "The box is smaller than every anchor." in text
    assert glossary(load("retinanet")) in text
    assert 'anchorcli.match(detector.anchors("250x400"), [[44.01,44,60,76]])' in text
    assert table(page)[0][-1] == "0.499"
    assert " 0.499 " in cli("match", "--box", "44.01,44,60,76", terminal=True).out


@pytest.mark.parametrize("preset", ["torchvision-retinanet", "ssd300", "py-faster-rcnn"])
def test_an_objects_command_repeats_its_status_in_a_crowd(preset):
    rng, detector = np.random.default_rng(1), load(preset)
    corners = rng.integers(100, 200, (25, 2))
    boxes = np.c_[corners, corners + rng.integers(5, 40, (25, 2))]
    page = render(detector, shape=300, boxes=boxes).html()
    found = match(detector.anchors(300), boxes)
    for row, entry in enumerate(json.loads(re.search(r'"data">(.*?)</script', page)[1])["objects"]):
        sentence, call = entry["command"]
        again, nth = (
            eval(call, {"anchorcli": anchorcli, "detector": detector}),
            int([*numbers(sentence), 0][0]),
        )
        assert (again.status[nth], again.reason[nth]) == (found.status[row], found.reason[row])


def test_keys_reach_every_object_of_a_crowd_wherever_the_focus_is(explore):
    corners = np.mgrid[:20, :10].reshape(2, -1).T * 3 + 100
    page = explore("retinanet", boxes=np.c_[corners, corners + 2])
    chosen = """() => Array.from({length: 201}, () => {
        document.body.dispatchEvent(new KeyboardEvent('keydown', {key: 'n', bubbles: true}));
        return document.querySelector('#objects').selectedIndex;
    })"""
    assert page.evaluate(chosen) == [*range(1, 201), 1]
    for control in ("#fit", "input[type=radio]", "#next"):
        page.mouse.click(*middle(rectangle(page, control)))
        page.keyboard.press("ArrowDown")
        assert heading(page).startswith("Level")
        page.keyboard.press("p")
        assert read(page, "#objects", "selectedIndex") == 200
    page.keyboard.press("Tab")
    page.focus("#next")
    page.keyboard.press("Enter")
    assert read(page, "#objects", "selectedIndex") == 1


def test_zooming_keeps_the_chosen_object_or_the_middle_in_place(explore):
    page = explore("retinanet", boxes=BOXES)
    center = np.array(middle(rectangle(page, "#stage")))
    corner = on_screen(page, 0, 0) - center
    press(page, "++")
    assert on_screen(page, 0, 0) - center == pytest.approx(2.25 * corner, abs=1)
    press(page, "0")
    page.mouse.click(*(before := on_screen(page, 306, 104)))
    press(page, "++++")
    assert middle(rectangle(page, "#chosen .object")) == pytest.approx(before, abs=1)


def test_a_tap_takes_the_small_object_nearby_and_then_the_others_in_turn(explore):
    page = explore("retinanet", PHONE, boxes=[[0, 0, 400, 250], *[[200, 100, 204, 104]] * 2])
    chosen = []
    for x in (50, 210, 210, 210, 210, 210):
        page.touchscreen.tap(*on_screen(page, x, 102))
        chosen.append(read(page, "#objects", "selectedIndex"))
    assert chosen == [1, 2, 3, 1, 0, 2]


def test_the_controls_and_the_picture_agree_after_going_back(explore):
    page = explore("retinanet", boxes=BOXES)
    press(page, "n]")
    page.mouse.click(*middle(rectangle(page, "#show-objects")))
    page.goto("about:blank")
    page.go_back()
    assert heading(page).startswith(f"Level {read(page, ':checked[type=radio]', 'value')},")
    assert read(page, "#objects", "selectedIndex") == 0
    assert read(page, "#outlines", "style.opacity") == str(
        int(read(page, "#show-objects", "checked"))
    )


def test_a_page_names_its_files_and_overrides_but_no_folder(cli, tmp_path):
    (folder := tmp_path / "client x").mkdir()
    (folder / "my.toml").write_text(cli("config", "-p", "yolov3").out, "utf-8")
    (folder / "sizes.txt").write_text("9,9 20,20 40,40", "utf-8")
    detector = "-c", folder / "my.toml", "--anchors", folder / "sizes.txt"
    assert cli("render", *detector, "--box", "9,9,50,50", "-o", "a.html").code == 0
    text = (tmp_path / "a.html").read_text("utf-8")
    assert "<h1>my.toml --anchors sizes.txt</h1>" in text
    assert "anchorcli match -c my.toml --anchors sizes.txt --shape" in text
    assert "client" not in text


def test_a_click_pins_a_cell_and_the_keyboard_does_all_that_the_mouse_does(explore):
    page = explore("retinanet")
    page.mouse.click(*on_screen(page, 100, 70))
    page.mouse.move(*on_screen(page, 300, 200))
    assert heading(page) == "Level 5, cell 2,3 (pinned)"
    for key, expected in [
        ("Escape", "Level 5, cell 2,3"),
        ("ArrowLeft", "Level 5, cell 2,2"),
        ("ArrowUp", "Level 5, cell 1,2"),
        ("Enter", "Level 5, cell 1,2 (pinned)"),
        ("]", "Level 6, cell 0,1 (pinned)"),
        ("ArrowUp", "Level 6, cell 0,1 (pinned)"),
    ]:
        page.keyboard.press(key)
        assert heading(page) == expected
    before = rectangle(page, "image")["width"]
    page.keyboard.press("+")
    assert rectangle(page, "image")["width"] == pytest.approx(1.5 * before, abs=1)


def test_a_phone_in_the_dark_taps_an_object_and_pinches(explore):
    page = explore("retinanet", PHONE | {"color_scheme": "dark"}, boxes=BOXES)
    found = match(load("retinanet").anchors((250, 400)), BOXES)
    page.touchscreen.tap(*on_screen(page, 90, 120))
    assert heading(page) == "Object: covered"
    press(page, "]]]]]")
    assert sorted(int(row[0]) for row in table(page)) == found.pairs[:, 0].tolist()
    page.touchscreen.tap(*on_screen(page, 316, 104))
    assert heading(page) == "Object: unmatched (too-small)"
    assert [(int(row[0]), row[-1]) for row in table(page)] == [(found.best_anchor[1], "0.094")]
    assert page.evaluate("document.documentElement.scrollWidth") == 360

    before, (x, y) = rectangle(page, "image")["width"], on_screen(page, 200, 125)
    session = page.context.new_cdp_session(page)
    for kind, apart in [("touchStart", 50), ("touchMove", 100)]:
        fingers = [{"x": x, "y": y, "id": 0}, {"x": x + apart, "y": y, "id": 1}]
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    assert rectangle(page, "image")["width"] == pytest.approx(2 * before, abs=2)
    assert heading(page) == "Object: unmatched (too-small)"


def test_names_stay_text_and_no_path_is_kept(visit, tmp_path):
    name, photo = "</script><img src=x>|'\"", tmp_path / "a.jpg"
    Image.new("RGB", (400, 250)).save(photo)
    dataset = Dataset.from_arrays([BOXES], [(250, 400)], labels=[[name, "<!--"]], names=["a.jpg"])
    render(load("ssd300"), photo, dataset=dataset, title=name).save(tmp_path / "a.html")
    page = visit(tmp_path / "a.html")
    page.select_option("#objects", index=1)
    assert (page.title(), page.text_content("h1"), heading(page)) == (
        name,
        name,
        f"{name}: covered",
    )
    assert tmp_path.name not in page.content()


def test_the_svg_of_each_view_looks_like_its_png(visit, tmp_path):
    detector = load("retinanet", sizes="12,18,24,96,192", scales="1")
    image = Image.radial_gradient("L").resize((400, 250))
    crowd = np.arange(14)[:, None] * 15 + [10, 10, 18, 20]
    (tmp_path / "a.svg").write_text('<svg xmlns="http://www.w3.org/2000/svg"/>')
    page = visit(tmp_path / "a.svg", viewport={"width": 600, "height": 600})
    for show in ("cells", "centers", "all", "base", "matches"):
        boxes = crowd if show == "matches" else None
        result = render(detector, image, show=show, boxes=boxes, levels=[5], side=600)
        result.save(tmp_path / "a.svg")
        page.reload()
        drawn = Image.open(io.BytesIO(page.screenshot())).crop((0, 0, *result.image.size))
        # The browser smooths edges that the PNG puts on whole pixels, so blocks are compared.
        blocks = np.array(drawn.convert("RGB").reduce(8), int) - result.image.reduce(8)
        assert np.abs(blocks).mean() < 2.5, show
        assert np.abs(blocks).max() < 70, show


def test_a_page_holds_at_most_4096_px_of_a_photo():
    page = render(load("ssd300"), Image.new("RGB", (5000, 50))).html()
    assert re.search(r'<image [^>]*width="(\d+)"', page)[1] == "4096"


def test_a_page_of_200_000_anchors_is_small():
    result = render(load("retinanet"), shape="832x1344", side=2048)
    assert load("retinanet").lattice(result.shape).total > 200_000
    assert len(result.html()) < 200_000


@pytest.mark.parametrize("preset", preset_names()[::6])
def test_any_detector_makes_a_page_even_of_a_sliver(preset):
    detector = load(preset)
    page = render(detector, Image.new("L", (900, 70)), boxes=[[0, 0, 9, 9]], side=900).html()
    assert '"objects":[{' in page
