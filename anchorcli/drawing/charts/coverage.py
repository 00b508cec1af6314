"""The chart of `coverage`: the boxes among the base anchors, and their fate by size."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, PercentFormatter, StrMethodFormatter

from anchorcli.base.arrays import Floats, Ints
from anchorcli.drawing.charts.style import chart, label_text
from anchorcli.drawing.palette import GREEN, INK, ORANGE, VERMILION

STATUS_COLORS = (GREEN, ORANGE, VERMILION)
_MOST_DOTS = 6000


class CoveragePanel(NamedTuple):
    """One detector's row of the chart."""

    title: str
    statuses: Sequence[str]
    """What to call the three statuses; one without a name is left out."""
    sides: Floats
    """(M, 2) each box's width and height, in tensor pixels."""
    status: Ints
    """(M,) an index into `statuses`."""
    anchors: Floats
    """(K, 2) the base anchors' widths and heights."""
    by_size: Mapping[str, Sequence[int]]
    """For each range of sizes, the boxes of each status."""


def coverage_chart(panels: Sequence[CoveragePanel]) -> Figure:
    """A row of two plots for each panel."""
    with chart(8.5, 3.9 * len(panels)) as figure:
        for panel, row in zip(
            panels, figure.subfigures(len(panels), squeeze=False).flat, strict=True
        ):
            left, right = row.subplots(1, 2)
            plot_shapes(left, panel.sides, panel.status, panel.anchors)
            _sizes(right, panel)
            row.suptitle(label_text(panel.title, 80), x=0.01, ha="left")
            row.legend(loc="outside lower center", ncols=4)
    return figure


def plot_shapes(axes: Axes, sides: Floats, status: Ints, anchors: Floats) -> None:
    """Boxes and base anchors by width and height, with the arrays that a `CoveragePanel` has."""
    # A random order keeps one status from hiding the others.
    count = len(sides)
    shown = np.random.default_rng(0).choice(count, min(count, _MOST_DOTS), replace=False)
    colors = np.array(STATUS_COLORS)[status[shown]].tolist()
    area = 6 if count > 300 else 18
    width, height = sides[shown].T
    axes.scatter(width, height, s=area, c=colors, alpha=0.7, linewidths=0, rasterized=True)
    if len(anchors):
        width, height = anchors.T
        axes.scatter(width, height, s=26, c=INK, marker="+", linewidths=1, label="base anchor")
    every = np.vstack([sides[shown], anchors])
    limits = every.min() / 1.5, every.max() * 1.5
    for axis, scale in ((axes.xaxis, axes.set_xscale), (axes.yaxis, axes.set_yscale)):
        scale("log", base=2)
        axis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axis.set_minor_formatter(NullFormatter())
    sample = f", {_MOST_DOTS:,} of {count:,}" if count > _MOST_DOTS else ""
    axes.set(xlim=limits, ylim=limits, xlabel="width, px", ylabel="height, px")
    axes.set_title(f"Boxes in the tensor{sample}")


def _sizes(axes: Axes, panel: CoveragePanel) -> None:
    counts = np.array(list(panel.by_size.values()))
    totals = counts.sum(1)
    shares = counts / totals[:, None]
    starts = shares.cumsum(1) - shares
    names = [f"{name} px\n{total:,}" for name, total in zip(panel.by_size, totals, strict=True)]
    for k, (status, color) in enumerate(zip(panel.statuses, STATUS_COLORS, strict=True)):
        if status:
            axes.barh(names, shares[:, k], left=starts[:, k], color=color, label=status)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set(xlim=(0, 1), xlabel="share of boxes", title="By size in the picture")
    axes.tick_params(axis="y", labelsize=8, length=0)
    axes.grid(False)
