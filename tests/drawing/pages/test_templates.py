import pytest

from anchorcli.drawing.pages.templates import fill


def test_a_title_stays_text_in_light_and_dark(visit, tmp_path):
    path = tmp_path / "page.html"
    path.write_text(fill("base.html.jinja", title="</title><b>猫 & \udcff"), "utf-8")
    page = visit(path)
    assert page.title() == "</title><b>猫 & \\udcff"
    for scheme, gray in (("light", 255), ("dark", 25)):
        page.emulate_media(color_scheme=scheme)
        color = page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/g)")
        assert list(map(int, color)) == pytest.approx([gray] * 3, abs=10)
