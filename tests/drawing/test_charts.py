import pytest

from anchorcli.base.errors import InputError
from anchorcli.drawing import fonts
from anchorcli.drawing.charts.style import chart, label_text, save_chart

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(("suffix", "start"), [("png", b"\x89PNG"), ("PDF", b"%PDF")])
def test_any_name_can_be_a_title_without_a_warning(tmp_path, suffix, start):
    names = ["猫", r"$\nonsense$", "\x1b[31m", "\U0001f600"]
    with chart(3, 2) as figure:
        for axes, name in zip(figure.subplots(2, 2).flat, names, strict=True):
            axes.set_title(label_text(name, 12))
    save_chart(figure, tmp_path / f"chart.{suffix}")
    assert (tmp_path / f"chart.{suffix}").read_bytes().startswith(start)


def test_an_unknown_ending_is_refused(tmp_path):
    with chart() as figure, pytest.raises(InputError, match=r"\.svg"):
        save_chart(figure, tmp_path / "chart.txt")
    assert not list(tmp_path.iterdir())


def test_characters_that_no_font_has_are_spelled_out(monkeypatch):
    bundled = {"DejaVu Sans": fonts.families()["DejaVu Sans"]}
    monkeypatch.setattr(fonts, "families", lambda: bundled)
    assert fonts.legible("猫 é Ж\n") == r"\u732b é Ж\n"


def test_long_text_is_cut():
    assert fonts.legible("abcdefgh", 5) == "abcd…"
