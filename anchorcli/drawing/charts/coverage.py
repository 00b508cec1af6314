"""The charts of `coverage` and `fit`: a dataset's boxes among the base anchors, and by size."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator, StrMethodFormatter

from anchorcli.analysis.coverage import Coverage
from anchorcli.analysis.fitting.fit import Fit
from anchorcli.base.arguments import checked
from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.errors import InputError
from anchorcli.base.public_names import public_names
from anchorcli.base.text import counted, percent
from anchorcli.detector.lattice import Level
from anchorcli.drawing.charts.chart import Chart, chart, label_text
from anchorcli.drawing.charts.comparison import draw_comparison, draw_comparison_apart
from anchorcli.drawing.charts.statuses import COLORS, add_legend, plot_shares, status_words
from anchorcli.drawing.style import INK
from anchorcli.matching import STATUSES, match_inputs
from anchorcli.matching.words import passes, passing
from anchorcli.training.sampling import choose_images, generator

Plot: TypeAlias = Callable[[Axes], None]

_MOST_DOTS = 6000
"""More dots only cover one another."""
_FEW_DOTS = 300
"""So few dots hardly overlap, and are drawn larger to be seen."""


@checked
def draw_coverage(results: Coverage | Mapping[str, Coverage]) -> Chart:
    """Chart one result of `coverage` in detail, or compare several, by name, with a row each."""
    named = {"": results} if isinstance(results, Coverage) else results
    if not named:
        raise InputError("there is nothing to draw.", "Pass at least one result of `coverage`.")
    named = dict(zip(public_names(list(named)), named.values(), strict=True))
    if len(named) > 1:
        return draw_comparison(named)
    [(name, result)] = named.items()
    boxes = counted(result.evaluated, "box")
    title = f"{percent(result.share)} of {boxes} {passes(result.detector)} in training"
    title = f"{label_text(name, 36)}: {title}" if name else title
    return _together(
        coverage_plots(result), title, status_words(result), anchors=result.boxes.known
    )


@checked
def draw_fit(result: Fit, name: str = "this detector") -> Chart:
    """Chart a sample of the dataset's images under the current anchors and the fitted ones."""
    title = f"Anchors fitted for {label_text(public_names([name])[0], 24)}"
    if result.before and result.held_out_images:
        shares = f"{percent(result.before.share)} to {percent(result.after.share)}"
        title += f": held-out coverage goes from {shares}"
    return _together(fit_plots(result), title, STATUSES, anchors=True)


def draw_apart(result: Coverage | Mapping[str, Coverage] | Fit) -> list[Chart]:
    """The same plots with a chart for each, so that a narrow page can stack them."""
    if isinstance(result, Mapping):
        return draw_comparison_apart(result)
    if isinstance(result, Fit):
        return [_together([plot], "", STATUSES, anchors=True) for plot in fit_plots(result)]
    plots, known = coverage_plots(result), result.boxes.known
    return [
        _together([plot], "", status_words(result), anchors=known and plot is plots[0])
        for plot in plots
    ]


def coverage_plots(result: Coverage) -> list[Plot]:
    """The boxes' shapes, and their statuses by size."""
    anchors = _sides(result.lattice.levels if result.boxes.known else ())
    title = "Boxes and anchors in the input" if len(anchors) else "Boxes in the input"
    shapes = partial(_plot_shapes, title, result.inputs.boxes, result.boxes.status_code, anchors)
    return [shapes, partial(_plot_sizes, result)]


def fit_plots(result: Fit) -> list[Plot]:
    """The boxes' shapes under the current anchors, if there are any, and under the fitted ones."""
    images = choose_images(np.bincount(result.inputs.image), _MOST_DOTS, generator(0))
    rows = np.flatnonzero(np.isin(result.inputs.image, images))
    inputs, dropped = result.inputs.subset(rows), result.dropped[rows]
    whole = len(inputs.boxes) == len(result.dataset.boxes)
    shape = inputs.shapes[np.argsort(inputs.shapes.prod(1))[len(inputs.shapes) // 2]]
    detectors = {"Current": result.current} if result.before else {}
    detectors["Fitted"] = result.detector
    anchors = [_sides(each.lattice(shape, skip_empty=True).levels) for each in detectors.values()]
    sample = "" if whole else f", on a sample of {counted(len(inputs.boxes), 'box')}"
    plots: list[Plot] = []
    for (name, detector), own in zip(detectors.items(), anchors, strict=True):
        title = f"{name} anchors{sample}"
        status = match_inputs(detector, inputs).dropping(dropped).status_code
        plots.append(partial(_plot_shapes, title, inputs.boxes, status, own, in_view=anchors))
    return plots


def _together(plots: Sequence[Plot], title: str, words: Sequence[str], *, anchors: bool) -> Chart:
    with chart(4.3 * len(plots), 4.3 if title else 4) as figure:
        for plot, axes in zip(plots, figure.subplots(1, len(plots), squeeze=False)[0], strict=True):
            plot(axes)
        if title:
            figure.suptitle(title, x=0.01, ha="left")
        add_legend(figure, words, anchors=anchors)
    return figure


def _sides(levels: Sequence[Level]) -> Floats:
    return np.array([wh for level in levels for wh in level.wh]).reshape(-1, 2)


def _plot_shapes(
    title: str,
    boxes: Floats,
    status: Ints,
    anchors: Floats,
    axes: Axes,
    in_view: Sequence[Floats] = (),
) -> None:
    """Plot (M, 4) `boxes`, colored by (M,) `status`, and (K, 2) `anchors`, by width and height."""
    # A random order keeps one status from hiding the others.
    count = len(boxes)
    shown = np.random.default_rng(0).choice(count, min(count, _MOST_DOTS), replace=False)
    colors, area = COLORS[status[shown]], 6 if count > _FEW_DOTS else 18
    sides = boxes[shown, 2:] - boxes[shown, :2]
    axes.scatter(
        sides[:, 0], sides[:, 1], s=area, c=colors, alpha=0.7, linewidths=0, rasterized=True
    )
    axes.scatter(anchors[:, 0], anchors[:, 1], s=30, c=INK, marker="+", linewidths=1.1)
    every = np.vstack([sides.clip(0.5), anchors, *in_view])
    low, high = every.min() / 1.3, every.max() * 1.3
    powers = np.arange(np.ceil(np.log2(low)), np.log2(high))
    for axis, scale in ((axes.xaxis, axes.set_xscale), (axes.yaxis, axes.set_yscale)):
        scale("log", base=2)
        axis.set_ticks(2 ** powers[:: len(powers) // 10 + 1])
        axis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axis.set_minor_locator(NullLocator())
    sample = f" (a sample of {_MOST_DOTS:,} boxes)" if count > _MOST_DOTS else ""
    axes.set(xlim=(low, high), ylim=(low, high), title=title)
    axes.set(xlabel=f"width in input pixels{sample}", ylabel="height in input pixels")


def _plot_sizes(result: Coverage, axes: Axes) -> None:
    groups = result.by_size
    names = [f"{size} px\n{counted(counts.evaluated, 'box')}" for size, counts in groups.items()]
    heading = passing(result.detector).capitalize()
    plot_shares(axes, names, list(groups.values()))
    axes.set(xlabel="share of the boxes", title=f"{heading}, by size in the image")
    axes.tick_params(axis="y", labelsize=8)
