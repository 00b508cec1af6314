from tests.reports.conftest import TABLE, TAG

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
        '0"><i>|.jpg',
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
