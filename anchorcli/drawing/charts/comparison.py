"""One chart that compares detectors, input sizes or tiles, with a row for each."""

from collections.abc import Mapping, Sequence
from textwrap import wrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from anchorcli.analysis.counts import SIZE_NAMES
from anchorcli.analysis.coverage import Coverage
from anchorcli.base.text import counted, in_pixels, percent
from anchorcli.drawing.charts.chart import Chart, chart, label_text
from anchorcli.drawing.charts.statuses import add_legend, plot_shares, status_words
from anchorcli.drawing.style import GREEN, INK, MUTED, PAPER
from anchorcli.matching import STATUSES, rule_of

_NAME_LENGTH, _NAME_LINES = 24, 4
"""A name is wrapped to this many characters, which leaves a phone room for the plot."""
_SHADES = LinearSegmentedColormap.from_list("covered", ["#FBE3C4", "#EDF0DC", "#8FD3BC", GREEN])
_DARK_SHADE = 0.85
"""Above this share, the shade is too dark for black text."""


def draw_comparison(named: Mapping[str, Coverage]) -> Chart:
    """Each result's statuses, its covered share by size, and its cost."""
    results, (subject, names) = list(named.values()), _labels(list(named))
    widths = [2.5, max(0.5 * len(results[0].by_size), 2.5), 2.5]
    with chart(*_inches(names, sum(widths))) as figure:
        bars, grid, costs = figure.subplots(1, 3, width_ratios=widths)
        _plot_statuses(figure, bars, names, results)
        _plot_by_size(grid, results)
        _plot_costs(costs, results)
        title = f"Coverage of {counted(results[0].evaluated, 'box')}{subject} in training"
        if len({rule_of(each.detector).covered_means for each in results}) > 1:
            title += ", each by its own matching rule"
        figure.suptitle(title, x=0.01, ha="left")
    return figure


def draw_comparison_apart(named: Mapping[str, Coverage]) -> list[Chart]:
    """The statuses and the shares by size, as a chart each."""
    results, (_, names) = list(named.values()), _labels(list(named))
    with chart(*_inches(names, 2.6)) as statuses, chart(*_inches(names, 2.9)) as sizes:
        _plot_statuses(statuses, statuses.subplots(), names, results)
        _plot_by_size(grid := sizes.subplots(), results)
        grid.set_yticks(range(len(names)), names)
    return [statuses, sizes]


def _labels(names: Sequence[str]) -> tuple[str, list[str]]:
    """A phrase for the detector that all the rows share, if they do, and each row's label."""
    subject = ""
    first, _, rests = zip(*(name.partition(" ") for name in names), strict=True)
    if len(set(first)) == 1 and all(rest.startswith(("at ", "tiles", "whole")) for rest in rests):
        names, subject = rests, f" by {label_text(first[0], 2 * _NAME_LENGTH)}"
    # The end of a long name is what tells it from the others.
    lines = (wrap(name, _NAME_LENGTH)[-_NAME_LINES:] for name in names)
    return subject, ["\n".join(label_text(line, 2 * _NAME_LENGTH) for line in own) for own in lines]


def _inches(names: Sequence[str], plots: float) -> tuple[float, float]:
    """The size of a chart that has these labels beside `plots` inches of plots."""
    lines = [name.split("\n") for name in names]
    longest, most = max(len(line) for own in lines for line in own), max(map(len, lines))
    return plots + 0.5 + 0.075 * longest, 1.65 + len(names) * 0.17 * max(most, 2)


def _plot_statuses(
    figure: Chart, axes: Axes, names: Sequence[str], results: Sequence[Coverage]
) -> None:
    plot_shares(axes, names, results)
    axes.set_title("Covered, of all boxes")
    known = [each.boxes.has_statuses for each in results]
    words = STATUSES if all(known) else status_words(results[0])
    if any(known) and not all(known):
        words = ("covered, or holds a cell's center", *STATUSES[1:])
    add_legend(figure, words)


def _plot_by_size(axes: Axes, results: Sequence[Coverage]) -> None:
    sizes = [size for size in SIZE_NAMES if any(size in each.by_size for each in results)]
    for row, result in enumerate(results):
        for size, counts in result.by_size.items():
            column, ink = sizes.index(size), PAPER if counts.share > _DARK_SHADE else "black"
            axes.barh(row, 0.94, 0.72, column - 0.47, color=_SHADES(counts.share))
            axes.text(
                column, row, percent(counts.share, 0), c=ink, size=8, ha="center", va="center"
            )
    labels = [size.replace("-", "\u2013\n").replace(" ", "\n") for size in sizes]
    _as_table(axes, "Covered, by px in the image", labels, len(results))


def _plot_costs(axes: Axes, results: Sequence[Coverage]) -> None:
    for row, each in enumerate(results):
        size = in_pixels(each.median_size)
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
