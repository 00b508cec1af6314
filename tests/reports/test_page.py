from dataclasses import replace

import pytest

import anchorcli
from tests.reports.conftest import PHOTO, TABLE, TAG

BACKGROUND = "getComputedStyle(document.body).backgroundColor"
CHART_INK = """getComputedStyle([...document.querySelectorAll('.charts text')]
    .find(text => text.textContent.startsWith('Boxes'))).fill"""


def test_names_are_text_and_the_keyboard_reaches_everything(page, visit):
    tab = visit(page)
    assert tab.inner_text("h1").endswith(f"none of the class {TAG}.")
    assert tab.title() == "Anchor coverage of set.json with <u>.toml"
    assert tab.locator("script, u, b b, .case i").count() == 0
    assert tab.get_by_role("cell", name=TABLE).count() == 1
    assert tab.locator(".case").first.inner_text().split("\n")[1:] == [
        TAG,
        "6\u00d76 px, IoU\xa00.04",
        f"0{PHOTO}",
        "at 40, 60, 46, 66",
    ]
    for _ in range(tab.locator("nav a").count() + 1):
        tab.keyboard.press("Tab")
    tab.keyboard.press("Enter")
    assert not tab.locator(".case").first.is_visible()


def test_it_fits_a_phone_and_follows_its_colors(page, visit):
    tab = visit(page, viewport={"width": 340, "height": 640}, has_touch=True, is_mobile=True)
    assert (tab.evaluate(BACKGROUND), tab.evaluate(CHART_INK)) == (
        "rgb(255, 255, 255)",
        "rgb(26, 26, 26)",
    )
    tab.emulate_media(color_scheme="dark")
    assert tab.evaluate(BACKGROUND) == "rgb(23, 25, 28)"
    assert tab.evaluate(CHART_INK) == "rgb(233, 235, 238)"
    tab.tap("footer summary")
    assert tab.locator("footer pre").is_visible()
    assert tab.evaluate("document.documentElement.scrollWidth") == 340


LONG = [f"a_class_whose_name_goes_on_and_on_and_on_to_no_{k}" for k in (1, 2)]
PERSIAN = "\u0645\u0627\u0634\u06cc\u0646\u200c\u0647\u0627"
# Whatever leaves the page's width, or is clipped by a box that a reader would have to scroll.
CUT_OFF = """[...document.querySelectorAll('main *:not(svg *)')].filter(each =>
    each.getBoundingClientRect().right > document.documentElement.clientWidth + 1
    || (each.clientWidth && each.scrollWidth > each.clientWidth + 1)
).map(each => each.outerHTML.slice(0, 80))"""


@pytest.fixture(scope="module")
def crowded_pages(result, tmp_path_factory):
    """A report with long names and long lines to paste, and one that compares seven plans."""
    root, dataset = tmp_path_factory.mktemp("pages"), replace(result.dataset, classes=LONG)
    detector = anchorcli.load("torchvision-retinanet")
    anchorcli.write_report(anchorcli.coverage(detector, dataset, 300), root / "one.html")
    anchorcli.write_report({f"{LONG[0]}{k}.yaml": result for k in range(7)}, root / "many.html")
    return root


@pytest.mark.parametrize("name", ["one.html", "many.html"])
def test_nothing_is_cut_off_on_a_phone_or_on_paper(crowded_pages, visit, name):
    tab = visit(crowded_pages / name, viewport={"width": 390, "height": 800}, has_touch=True)
    for summary in tab.locator("footer summary").all():
        summary.tap()
    assert tab.evaluate(CUT_OFF) == []
    assert all(cell.is_visible() for cell in tab.locator("tr:last-child .number").all()[-5:])
    tab.reload()
    tab.emulate_media(media="print")
    tab.set_viewport_size({"width": 687, "height": 1000})  # A4 within its margins. Letter is wider.
    assert tab.evaluate(CUT_OFF) == []
    assert tab.evaluate("document.querySelector('footer pre').checkVisibility()")


def test_a_persian_name_keeps_its_joiner_and_the_order_of_the_numbers(result, visit, tmp_path):
    dataset = replace(result.dataset, classes=[PERSIAN, "b"])
    named = anchorcli.coverage(result.detector, dataset)
    for name in ("r.html", "r.md"):
        anchorcli.write_report(named, tmp_path / name)
    assert f"the class \u2068{PERSIAN}\u2069." in (tmp_path / "r.md").read_text("utf-8")
    tab = visit(tmp_path / "r.html")
    assert tab.inner_text("h1 bdi") == PERSIAN
    assert tab.inner_text("main").count(PERSIAN) == tab.locator("bdi").count()
