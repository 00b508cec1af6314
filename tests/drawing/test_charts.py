import numpy as np
import pytest
from matplotlib.colors import to_rgba

import anchorcli
from anchorcli.base.errors import InputError
from anchorcli.drawing import style
from anchorcli.drawing.charts.chart import chart, label_text
from anchorcli.drawing.charts.statuses import COLORS
from anchorcli.matching import STATUSES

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


def test_a_box_that_the_loader_drops_is_unmatched_in_a_fits_chart(tmp_path):
    # YOLOv5's loader drops a box with a side of 2 px or less, although an anchor would match it.
    sides = [(1.9, 6), (4, 6), (5, 7)]
    rows = [f"{k}.jpg,640,640,10,10,{10 + w},{10 + h}" for k in range(20) for w, h in sides]
    (tmp_path / "a.csv").write_text("\n".join(["filename,width,height,xmin,ymin,xmax,ymax", *rows]))
    result = anchorcli.fit(anchorcli.load("yolov5"), anchorcli.read_dataset(tmp_path / "a.csv"))
    dots = anchorcli.draw_fit(result).axes[1].collections[0]
    unmatched = to_rgba(COLORS[STATUSES.index("unmatched")], 0.7)
    is_unmatched = np.isclose(dots.get_facecolors(), unmatched).all(1)
    assert is_unmatched.tolist() == (dots.get_offsets()[:, 0] < 2).tolist()
    assert is_unmatched.sum() == 20
