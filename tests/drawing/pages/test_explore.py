import io
import re

import numpy as np
import pytest
from PIL import Image

from anchorcli import Dataset, load, match, render
from anchorcli.detector.presets import preset_names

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


def test_the_anchors_at_a_point_are_those_of_locate_after_each_kind_of_resize(explore, cli):
    # None, stretching, a letterbox, the short side, and boxes that include their last pixel.
    for preset in ("retinanet", "ssd300", "yolov5", "torchvision-retinanet", "py-faster-rcnn"):
        compare_with_locate(explore(preset), cli, preset)


def compare_with_locate(page, cli, preset):
    placement = load(preset).place(250, 400)
    page.keyboard.type("]]]]]+")
    for pixel in np.random.default_rng(0).uniform((140, 90), (260, 160), (2, 2)):
        page.mouse.move(*on_screen(page, *pixel))
        x, y = numbers(read(page, "#details", "textContent"))
        assert (x, y) == pytest.approx(placement.to_input(pixel), abs=1)
        expected = cli("locate", "-p", preset, "--shape", placement.shape, "--at", f"{x},{y}").rows
        rows = table(page)
        assert [row[0] for row in rows] == [anchor["index"] for anchor in expected]
        corners = [[float(anchor[key]) for key in ("x1", "y1", "x2", "y2")] for anchor in expected]
        assert np.array([numbers(row[-1]) for row in rows]) == pytest.approx(
            np.array(corners), abs=0.051
        )
        drawn = rectangle(page, "#chosen .anchor")
        assert (drawn["x"], drawn["y"]) == pytest.approx(
            on_screen(page, *placement.to_image(np.array(corners[0][:2]))), abs=1
        )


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


def test_a_page_of_200_000_anchors_is_small():
    result = render(load("retinanet"), shape="832x1344", side=2048)
    assert load("retinanet").lattice(result.shape).total > 200_000
    assert len(result.html()) < 200_000


@pytest.mark.parametrize("preset", preset_names()[::6])
def test_any_detector_makes_a_page_even_of_a_sliver(preset):
    detector = load(preset)
    page = render(detector, Image.new("L", (900, 70)), boxes=[[0, 0, 9, 9]], side=900).html()
    assert '"objects":[{' in page
