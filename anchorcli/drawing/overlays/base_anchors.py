"""The `base` view: a level's base anchors about the origin, on labeled axes."""

from math import floor, log10

import numpy as np

from anchorcli.base.text import short_number
from anchorcli.detector.lattice import Level
from anchorcli.drawing.canvas import Canvas, Pen
from anchorcli.drawing.figure import Figure
from anchorcli.drawing.layout import Swatch
from anchorcli.drawing.marks import Text
from anchorcli.drawing.projection import Projection
from anchorcli.drawing.style import FAINT, GRAY, INK, MUTED

_MOST_STEPS = 4.5  # From the origin to the edge. With more, the labels of the ticks would touch.


def base_keys(projection: Projection, level: Level) -> list[Swatch]:
    """Each ratio, with the widths and heights of its base anchors if they are few."""
    keys = []
    for name, color, bases in projection.ratio_groups(level):
        sizes = ["\u00d7".join(short_number(side, 1) for side in level.wh[b]) for b in bases]
        keys.append(Swatch(f"{name}: {', '.join(sizes)}" if len(sizes) <= 4 else name, color))
    return keys


def draw_base(projection: Projection, level: Level, side: int, pen: Pen) -> Figure:
    """The plot, `side` pixels square. Its axes are in input pixels, with y running down."""
    half = np.array(level.wh, np.float64) / 2
    limit = 1.12 * float(half.max())
    window = np.array([-limit, -limit, limit, limit])
    left = bottom = 3 * pen.text
    canvas = Canvas.fitting(window, (side - left, side - left), pen)
    ticks = _ticks(0.92 * limit)  # A label at the very edge would be cut.
    for tick in ticks:
        lines = np.array([[tick, -limit, tick, limit], [-limit, tick, limit, tick]])
        canvas.outline(lines, FAINT if tick else GRAY, 1)
    canvas.outline(window[None], MUTED, 1)
    for _, color, bases in projection.ratio_groups(level):
        canvas.outline(np.c_[-half[bases], half[bases]], color, pen.line)
    canvas.dots(np.zeros((1, 2)), INK, pen.line)

    plot, size = canvas.width, round(pen.text * 0.85)
    figure = Figure(left + plot, plot + bottom)
    figure.place(canvas, left)
    for tick in ticks:
        place, text = float(canvas.at(np.full(2, tick))[0]), f"{tick:g}".replace("-", "\u2212")
        figure.marks += [
            Text(left + place, plot + size, text, size, MUTED, anchor="middle"),
            Text(left - 2, place + 0.35 * size, text, size, MUTED, anchor="end"),
        ]
    unit = Text(left + plot / 2, plot + 2.5 * size, "input pixels", size, INK, anchor="middle")
    figure.marks.append(unit)
    return figure


def _ticks(limit: float) -> list[float]:
    """Round numbers from -`limit` to `limit`, at most four each side of 0."""
    unit = 10.0 ** floor(log10(limit / 5))
    step = next(unit * k for k in (2, 5, 10, 20) if limit / (unit * k) < _MOST_STEPS)
    return [step * k for k in range(-int(limit / step), int(limit / step) + 1)]
