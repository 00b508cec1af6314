"""The chart of `fit`: the boxes among the base anchors, before and after."""

from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.figure import Figure

from anchorcli.base.arrays import Floats, Ints
from anchorcli.drawing.charts.coverage import STATUS_COLORS, plot_shapes
from anchorcli.drawing.charts.style import chart, label_text


class FitPanel(NamedTuple):
    """One set of anchors, and what they make of the boxes."""

    title: str
    anchors: Floats
    """(K, 2) the base anchors' widths and heights, in tensor pixels."""
    status: Ints
    """(M,) each box's index into the chart's `statuses`."""


def fit_chart(
    title: str, sides: Floats, statuses: Sequence[str], panels: Sequence[FitPanel]
) -> Figure:
    """A plot for each panel, on the same axes, of boxes whose (M, 2) `sides` are in pixels."""
    with chart(0.5 + 4 * len(panels), 4.6) as figure:
        plots = figure.subplots(1, len(panels), squeeze=False)[0]
        for axes, panel in zip(plots, panels, strict=True):
            plot_shapes(axes, sides, panel.status, panel.anchors)
            axes.set_title(panel.title)
        ends = [end for axes in plots for end in axes.get_xlim()]
        for axes in plots:
            axes.set(xlim=(min(ends), max(ends)), ylim=(min(ends), max(ends)))
        for status, color in zip(statuses, STATUS_COLORS, strict=True):
            plots[0].scatter([], [], s=18, c=color, label=status)
        figure.suptitle(label_text(title, 45 * len(panels)), x=0.01, ha="left")
        figure.legend(*plots[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure
