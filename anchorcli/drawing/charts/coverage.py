"""The charts of `coverage` and `fit`: a dataset's boxes among the base anchors."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullFormatter, PercentFormatter, StrMethodFormatter

from anchorcli.analysis.coverage import Coverage
from anchorcli.analysis.fitting.fit import Fit
from anchorcli.base.arguments import checked
from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.text import counted, percent
from anchorcli.detector.lattice import Level
from anchorcli.drawing.charts.chart import Chart, chart, label_text
from anchorcli.drawing.style import GREEN, INK, ORANGE, VERMILION
from anchorcli.matching import STATUSES, match_inputs

_STATUS_COLORS = (GREEN, ORANGE, VERMILION)
_MOST_DOTS = 6000


@checked
def draw_coverage(results: Coverage | Mapping[str, Coverage]) -> Chart:
    """Chart one result of `coverage`, or several by name, with two plots for each."""
    named = {"": results} if isinstance(results, Coverage) else results
    with chart(8.5, 3.9 * len(named)) as figure:
        rows = figure.subfigures(len(named), squeeze=False).flat
        for (name, result), row in zip(named.items(), rows, strict=True):
            known = result.boxes.known
            statuses = STATUSES if known else ("has-center", "", "no-center")
            left, right = row.subplots(1, 2)
            levels = result.lattice.levels if known else ()
            _plot_shapes(left, result.inputs.boxes, result.boxes.status_code, levels)
            _plot_sizes(right, result, statuses)
            title = ": ".join(filter(None, [name, f"{percent(result.share)} {statuses[0]}"]))
            row.suptitle(label_text(title, 80), x=0.01, ha="left")
            row.legend(loc="outside lower center", ncols=4)
    return figure


@checked
def draw_fit(result: Fit, name: str = "this detector") -> Chart:
    """Chart a sample of the dataset's images under the current anchors and the fitted ones."""
    every = -(-len(result.inputs.boxes) // _MOST_DOTS)
    inputs = result.inputs.subset(np.flatnonzero(result.inputs.image % every == 0))
    shape = inputs.shapes[np.argsort(inputs.shapes.prod(1))[len(inputs.shapes) // 2]]
    detectors = {"Before": result.current} if result.before else {}
    detectors["After"] = result.detector
    with chart(0.5 + 4 * len(detectors), 4.6) as figure:
        plots = figure.subplots(1, len(detectors), squeeze=False)[0]
        for axes, (title, detector) in zip(plots, detectors.items(), strict=True):
            found = match_inputs(detector, inputs)
            levels = detector.lattice(shape, skip_empty=True).levels
            _plot_shapes(axes, inputs.boxes, found.status_code, levels)
            axes.set_title(f"{title}: {percent(found.covered.mean())} covered")
        ends = [end for axes in plots for end in axes.get_xlim()]
        for axes in plots:
            axes.set(xlim=(min(ends), max(ends)), ylim=(min(ends), max(ends)))
        for status, color in zip(STATUSES, _STATUS_COLORS, strict=True):
            plots[0].scatter([], [], s=18, c=color, label=status)
        title = f"{counted(len(inputs.boxes), 'box')} that the fit saw, under {Path(name).name}"
        figure.suptitle(label_text(title, 45 * len(detectors)), x=0.01, ha="left")
        figure.legend(*plots[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


def _plot_shapes(axes: Axes, boxes: Floats, status: Ints, levels: tuple[Level, ...]) -> None:
    """Plot (M, 4) `boxes`, colored by (M,) `status`, and the base anchors, by width and height."""
    # A random order keeps one status from hiding the others.
    count = len(boxes)
    shown = np.random.default_rng(0).choice(count, min(count, _MOST_DOTS), replace=False)
    colors = np.array(_STATUS_COLORS)[status[shown]].tolist()
    area = 6 if count > 300 else 18
    sides = boxes[shown, 2:] - boxes[shown, :2]
    width, height = sides.T
    axes.scatter(width, height, s=area, c=colors, alpha=0.7, linewidths=0, rasterized=True)
    anchors = np.array([wh for level in levels for wh in level.wh]).reshape(-1, 2)
    if len(anchors):
        width, height = anchors.T
        axes.scatter(width, height, s=26, c=INK, marker="+", linewidths=1, label="base anchor")
    every = np.vstack([sides, anchors])
    limits = every.min() / 1.5, every.max() * 1.5
    for axis, scale in ((axes.xaxis, axes.set_xscale), (axes.yaxis, axes.set_yscale)):
        scale("log", base=2)
        axis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axis.set_minor_formatter(NullFormatter())
    sample = f", {_MOST_DOTS:,} of {count:,}" if count > _MOST_DOTS else ""
    axes.set(xlim=limits, ylim=limits, xlabel="width, px", ylabel="height, px")
    axes.set_title(f"Boxes in the tensor{sample}")


def _plot_sizes(axes: Axes, result: Coverage, statuses: tuple[str, ...]) -> None:
    """Plot each size range's share of the three `statuses`, leaving out one that has no name."""
    counts = np.array([(n.covered, n.forced, n.unmatched) for n in result.by_size.values()])
    totals = counts.sum(1)
    shares = counts / totals[:, None]
    starts = shares.cumsum(1) - shares
    names = [f"{name} px\n{total:,}" for name, total in zip(result.by_size, totals, strict=True)]
    for k, (status, color) in enumerate(zip(statuses, _STATUS_COLORS, strict=True)):
        if status:
            axes.barh(names, shares[:, k], left=starts[:, k], color=color, label=status)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set(xlim=(0, 1), xlabel="share of boxes", title="By size in the picture")
    axes.tick_params(axis="y", labelsize=8, length=0)
    axes.grid(False)
