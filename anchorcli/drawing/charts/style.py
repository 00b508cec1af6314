"""What every chart shares: its style, safe text, and saving."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import matplotlib.style
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from anchorcli.base.files import PathLike, check_output, whole_file
from anchorcli.base.image_names import picture_ending
from anchorcli.drawing.fonts import families, legible
from anchorcli.drawing.palette import FAINT, INK, MUTED, ON_PAPER

_FORMATS = ("png", "jpg", "jpeg", "webp", "svg", "pdf")

_STYLE = {
    "axes.axisbelow": True,
    "axes.edgecolor": MUTED,
    "axes.grid": True,
    "axes.labelcolor": INK,
    "axes.prop_cycle": cycler(color=ON_PAPER),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "figure.dpi": 150,
    "figure.titlesize": 11,
    "figure.titleweight": "bold",
    "font.size": 9,
    "grid.color": FAINT,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
    "text.color": INK,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
}


@contextmanager
def chart(width: float = 8, height: float = 4.5) -> Iterator[Figure]:
    """An empty figure, sized in inches. What is drawn inside the block takes our style."""
    with _styled():
        yield Figure((width, height), layout="constrained")


def label_text(text: str, limit: int) -> str:
    """Users' text as a title of at most `limit` characters that matplotlib shows as it is."""
    return legible(text, limit).replace("$", r"\$")


def check_chart_output(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse what `check_output` does, and a name that gives no format that we write."""
    check_output(path, inputs)
    picture_ending(path, _FORMATS)


def save_chart(figure: Figure, path: PathLike) -> None:
    """Write a chart in the format of the name's ending, whole or not at all. `-` gets a PNG."""
    ending = picture_ending(path, _FORMATS)
    with _styled(), whole_file(path) as file:
        figure.savefig(file, format=ending)


@contextmanager
def _styled() -> Iterator[None]:
    # A fallback font that has no bold is no news to the user.
    log = logging.getLogger("matplotlib.font_manager")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        # Starting from the defaults keeps out a matplotlibrc that would send labels through TeX.
        with matplotlib.style.context(["default", _STYLE, {"font.family": list(families())}]):
            yield
    finally:
        log.setLevel(level)
