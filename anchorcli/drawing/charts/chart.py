"""What every chart shares: its style, safe text, and saving."""

import io
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from anchorcli.base.arguments import checked
from anchorcli.base.files import SIGNATURE, PathLike, image_ending, whole_file
from anchorcli.drawing import CHART_ENDINGS
from anchorcli.drawing.style import FAINT, INK, MUTED, ON_PAPER, families, legible
from anchorcli.io.images import own_mark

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


class Chart(Figure):
    """A matplotlib figure that saves itself in our style, and shows itself in a notebook."""

    @checked
    def save(self, path: PathLike) -> None:
        """Write the chart in the format of the name's ending, whole or not at all."""
        ending = image_ending(path, CHART_ENDINGS)
        mark: dict[str, Any] = {"pil_kwargs": {"exif": own_mark()}}
        if ending in ("svg", "pdf"):
            mark = {"metadata": {"Creator": SIGNATURE}}
        # The PDF writer turns a failed write into an error of its own, so it gets a buffer.
        with _styled(), whole_file(path) as file:
            self.savefig(drawn := io.BytesIO(), format=ending, **mark)
            file.write(drawn.getvalue())

    def inline_svg(self) -> str:
        """The chart as an element for a page, whose text stays text and takes the page's colors."""
        # The salt keeps the ids, and so the page, the same from one run to the next.
        with _styled(), matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "chart"}):
            unsigned = dict.fromkeys(("Creator", "Date", "Format", "Type"))
            self.savefig(text := io.StringIO(), format="svg", transparent=True, metadata=unsigned)
        svg = text.getvalue()
        for color, name in ((INK, "ink"), (MUTED, "muted"), (FAINT, "rule")):
            svg = re.sub(f"(fill|stroke): {color.lower()}(?=[^<>]*>)", rf"\1: var(--{name})", svg)
        return svg[svg.index("<svg") :]

    def _repr_png_(self) -> bytes:
        with _styled():
            self.savefig(png := io.BytesIO(), format="png")
        return png.getvalue()


@contextmanager
def chart(width: float = 8, height: float = 4.5) -> Iterator[Chart]:
    """An empty figure, sized in inches. What is drawn inside the block takes our style."""
    with _styled():
        yield Chart((width, height), layout="constrained")


def label_text(text: str, limit: int) -> str:
    """Users' text as a title of at most `limit` characters that matplotlib shows as it is."""
    return legible(text, limit).replace("$", r"\$")


@contextmanager
def _styled() -> Iterator[None]:
    # matplotlib warns when a fallback font has no bold face, which the user cannot act on.
    log = logging.getLogger("matplotlib.font_manager")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        # Starting from the defaults keeps out a matplotlibrc that would send labels through TeX.
        with matplotlib.style.context(["default", _STYLE, {"font.family": list(families())}]):
            yield
    finally:
        log.setLevel(level)
