"""How charts show the three statuses: their colors, their legend, and bars of their shares."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from anchorcli.analysis.counts import Counts
from anchorcli.analysis.coverage import Coverage
from anchorcli.base.text import percent
from anchorcli.drawing.style import GREEN, INK, ORANGE, VERMILION
from anchorcli.matching import STATUSES

COLORS = to_rgba_array([GREEN, ORANGE, VERMILION])
"""(3, 4) in the order of `STATUSES`."""


def status_words(result: Coverage) -> Sequence[str]:
    """What to call each status. One that cannot occur has no name."""
    return STATUSES if result.boxes.has_statuses else ("holds a cell's center", "", "has none")


def add_legend(figure: Figure, words: Sequence[str], *, anchors: bool = False) -> None:
    """Name the statuses' colors, and the mark of a base anchor, below the plots."""
    marks = [(word, "s", color) for word, color in zip(words, COLORS, strict=True) if word]
    handles = [
        Line2D([], [], label=word, marker=marker, color=color, linestyle="", markersize=7)
        for word, marker, color in (*marks, *([("base anchor", "+", INK)] if anchors else []))
    ]
    figure.legend(
        handles=handles, loc="outside lower center", ncols=4, handletextpad=0.1, columnspacing=0.8
    )


def plot_shares(axes: Axes, names: Sequence[str], groups: Sequence[Counts]) -> None:
    """A bar for each of `groups`, from the top down, divided by status, after its covered share."""
    counts = np.array([(each.covered, each.forced, each.unmatched) for each in groups])
    shares, rows = counts / counts.sum(1, keepdims=True), np.arange(len(groups))
    starts = shares.cumsum(1) - shares
    for k, color in enumerate(COLORS):
        axes.barh(rows, shares[:, k], 0.72, starts[:, k], color=color)
    for row, share in enumerate(shares[:, 0]):
        axes.text(-0.03, row, percent(share, 0), weight="bold", ha="right", va="center")
    axes.set_yticks(rows, names)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set(xlim=(-0.24, 1), xticks=[0, 0.5, 1], ylim=(len(groups) - 0.5, -0.5))
    axes.tick_params(axis="y", length=0, labelcolor=INK)
    axes.spines["left"].set_visible(False)
    axes.spines["bottom"].set_bounds(0, 1)
    axes.grid(False)
