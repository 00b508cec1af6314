import pytest

import anchorcli
from anchorcli.base.errors import InputError
from anchorcli.drawing import style
from anchorcli.drawing.charts.chart import chart, label_text

pytestmark = pytest.mark.filterwarnings("error", "ignore::DeprecationWarning:matplotlib")


@pytest.mark.parametrize(("suffix", "start"), [("png", b"\x89PNG"), ("PDF", b"%PDF")])
def test_any_name_can_be_a_title_without_a_warning(tmp_path, suffix, start):
    names = ["猫", r"$\nonsense$", "\x1b[31m", "\U0001f600"]
    with chart(3, 2) as figure:
        for axes, name in zip(figure.subplots(2, 2).flat, names, strict=True):
            axes.set_title(label_text(name, 12))
    figure.save(tmp_path / f"chart.{suffix}")
    assert (tmp_path / f"chart.{suffix}").read_bytes().startswith(start)


def test_an_unknown_ending_is_refused(tmp_path):
    with chart() as figure, pytest.raises(InputError, match=r"\.svg"):
        figure.save(tmp_path / "chart.txt")
    assert not list(tmp_path.iterdir())


def test_characters_that_no_font_has_are_spelled_out(monkeypatch):
    bundled = {"DejaVu Sans": style.families()["DejaVu Sans"]}
    monkeypatch.setattr(style, "families", lambda: bundled)
    assert style.legible("猫 é Ж\n") == r"\u732b é Ж\n"


def test_long_text_is_cut():
    assert style.legible("abcdefgh", 5) == "abcd…"


def test_charts_of_results_show_themselves_in_a_notebook(tmp_path):
    rows = "".join(f"{k}.jpg,300,300,car,10,10,{40 + k},{30 + k}\n" for k in range(9))
    (tmp_path / "a.csv").write_text("filename,width,height,class,xmin,ymin,xmax,ymax\n" + rows)
    detector, dataset = anchorcli.load("ssd300"), anchorcli.read_dataset(tmp_path / "a.csv")
    for figure in (
        anchorcli.draw_coverage(anchorcli.coverage(detector, dataset)),
        anchorcli.draw_fit(anchorcli.fit(detector, dataset)),
        anchorcli.render(detector, levels=[6], side=400),
    ):
        assert figure._repr_png_().startswith(b"\x89PNG")
