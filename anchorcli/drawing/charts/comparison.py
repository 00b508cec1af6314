"""One chart that compares detectors, input sizes or tiles, with a row for each."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from anchorcli.analysis.coverage import Coverage
from anchorcli.base.text import counted, percent, short_number
from anchorcli.drawing.charts.chart import Chart, chart, label_text
from anchorcli.drawing.charts.statuses import add_legend, plot_shares, status_words
from anchorcli.drawing.style import GREEN, INK, MUTED, PAPER
from anchorcli.matching import STATUSES, rule_of

_NAME_LENGTH = 36
_SHADES = LinearSegmentedColormap.from_list("covered", ["#FBE3C4", "#EDF0DC", "#8FD3BC", GREEN])


def draw_comparison(named: Mapping[str, Coverage]) -> Chart:
    """Each result's statuses, its covered share by size, and its cost."""
    results, names, subject = list(named.values()), list(named), ""
    first, _, rests = zip(*(name.partition(" ") for name in names), strict=True)
    if len(set(first)) == 1 and all(rests):  # One detector, at several sizes or in tiles.
        names, subject = list(rests), f" by {label_text(Path(first[0]).name, _NAME_LENGTH)}"
    # The end of a long name is what tells it from the others.
    names = [n if len(n) <= _NAME_LENGTH else f"\u2026{n[1 - _NAME_LENGTH :]}" for n in names]
    sizes = sorted({size for each in results for size in each.by_size}, key=_lower_edge)
    known = [each.boxes.known for each in results]
    widths = [2.5, max(0.5 * len(sizes), 2.5), 2.5]
    with chart(
        sum(widths) + 0.5 + 0.075 * max(map(len, names)), 1.65 + 0.32 * len(named)
    ) as figure:
        bars, grid, costs = figure.subplots(1, 3, width_ratios=widths)
        plot_shares(bars, [label_text(name, 2 * _NAME_LENGTH) for name in names], results)
        bars.set_title("Covered, of all boxes")
        _plot_by_size(grid, results, sizes)
        _plot_costs(costs, results)
        title = f"Coverage of {counted(results[0].evaluated, 'box')}{subject} in training"
        if len({rule_of(each.detector).covered_means for each in results}) > 1:
            title += ", each by its own matching rule"
        figure.suptitle(title, x=0.01, ha="left")
        words = STATUSES if all(known) else status_words(results[0])
        if any(known) and not all(known):
            words = ("covered, or has a candidate cell", *STATUSES[1:])
        add_legend(figure, words)
    return figure


def _lower_edge(size: str) -> int:
    return 0 if size.startswith("under") else int(size.rstrip("+").partition("-")[0])


def _plot_by_size(axes: Axes, results: Sequence[Coverage], sizes: Sequence[str]) -> None:
    for row, result in enumerate(results):
        for size, counts in result.by_size.items():
            column, ink = sizes.index(size), PAPER if counts.share > 0.85 else "black"
            axes.barh(row, 0.94, 0.72, column - 0.47, color=_SHADES(counts.share))
            axes.text(
                column, row, percent(counts.share, 0), c=ink, size=8, ha="center", va="center"
            )
    labels = [size.replace("-", "\u2013\n").replace(" ", "\n") for size in sizes]
    _as_table(axes, "By size in the image, in px", labels, len(results))


def _plot_costs(axes: Axes, results: Sequence[Coverage]) -> None:
    for row, each in enumerate(results):
        size = f"{short_number(each.median_size, int(each.median_size < 10))} px"
        cells = size, f"{each.pixels_per_image / 1e6:,.2f} M", f"{each.anchors_per_image:,.0f}"
        for column, text in enumerate(cells):
            axes.text(column + 0.38, row, text, c=INK, ha="right", va="center")
    labels = ["median\nbox size", "pixels\nper image", "anchors\nper image"]
    _as_table(axes, "In the network's input", labels, len(results))
    axes.set_xticks(np.arange(3) + 0.38, labels, ha="right")


def _as_table(axes: Axes, title: str, columns: Sequence[str], rows: int) -> None:
    axes.set(title=title, xlim=(-0.5, len(columns) - 0.5), ylim=(rows - 0.5, -0.5), yticks=[])
    axes.set_xticks(range(len(columns)), columns)
    axes.tick_params(length=0, labelsize=8, labelcolor=MUTED)
    axes.spines[:].set_visible(False)
    axes.grid(False)
