"""The page to explore a scene on.

What stands still is drawn by the figure's own marks. What follows the pointer is looked up by
`explore.js` in tables with an entry for each row and each column, so the script knows no rule,
and the page grows with a level's sides and not with its anchors.
"""

from bisect import bisect_left
from collections.abc import Callable
from typing import Any

import numpy as np
from markupsafe import Markup

from anchorcli.base.arrays import Floats
from anchorcli.base.errors import InputError, option
from anchorcli.detector.grid import Axis
from anchorcli.detector.lattice import Level
from anchorcli.drawing.canvas import Canvas, Pen
from anchorcli.drawing.figure import svg_of
from anchorcli.drawing.framing import bounds
from anchorcli.drawing.overlays.anchors import ShownLevel
from anchorcli.drawing.pages.explore_objects import described_objects
from anchorcli.drawing.pages.templates import fill
from anchorcli.drawing.projection import Projection, level_details
from anchorcli.drawing.samples import middle_cell
from anchorcli.drawing.scene import Scene
from anchorcli.drawing.style import PURPLE, SKY, nth_color, shortened
from anchorcli.matching.words import glossary

PHOTO_SIDE = 4096
"""The longest side of the embedded photo, unless the user limits it. It suits a 4K screen."""

_PER_PIXEL = 10  # The pointer's place is rounded to a tenth of an input pixel.


def explore_page(scene: Scene, notes: tuple[str, ...]) -> str:
    """The scene as one HTML file."""
    if scene.show == "base":
        raise InputError(
            f"a page shows anchors on the image, which {option('show', 'base')} does not.",
            f"Use {option('show', 'cells')}, or write a .png or .svg file.",
        )
    projection, matches = scene.projection, scene.matches
    shape, lattice = projection.shape, projection.lattice
    scale = min((scene.side or PHOTO_SIDE) / max(shape), 1)
    areas = [view.area for view in scene.views]
    whole = bounds(shape, projection.input_box, *areas, *([matches.boxes] if matches else []))
    canvas = Canvas(whole, scale, Pen(text=14, line=2))

    def drawn(draw: Callable[..., object], *arguments: object) -> Markup:
        canvas.marks.clear()
        draw(*arguments)
        return Markup(svg_of(canvas.marks))

    photo = scene.image.pixels(scale) if scene.image else None
    backdrop = drawn(lambda: canvas.backdrop(photo, shape, muted=True))
    layers = [
        (view.level.number, drawn(view.paint_ground, canvas), drawn(view.paint_level, canvas, 1))
        for view in scene.views
    ]
    objects = (
        [(layer, drawn(layer.draw, canvas)) for layer in matches.object_layers()] if matches else []
    )
    left, top, right, bottom = canvas.at(projection.input_box)
    height, width = lattice.shape
    views = {view.level.number: view for view in scene.views}
    data = {
        "input": [width, height],
        "perPixel": _PER_PIXEL,
        "hasBoxes": projection.has_boxes,
        "lastPixel": int(lattice.detector.recipe.inclusive),
        "picked": scene.picked,
        "points": _short(projection.placement.to_input(np.reshape(scene.at, (-1, 2)))),
        "colors": {"positive": SKY, "best": PURPLE},
        # An object's anchors can be on any level.
        "levels": {
            level.number: _level(projection, level, views.get(level.number), canvas, position)
            for position, level in enumerate(lattice.levels)
            if level.number in views or (matches and level.count)
        },
        "objects": described_objects(matches, scene.options) if matches else [],
    }
    return fill(
        "explore.html.jinja",
        title=shortened(scene.title, 120) or "Anchors",
        projection=projection,
        backdrop=backdrop,
        layers=layers,
        rule=glossary(lattice.detector) if matches else "",
        objects=objects,
        from_input=f"matrix({(right - left) / width} 0 0 {(bottom - top) / height} {left} {top})",
        notes=notes,
        data=data,
    )


def _level(
    projection: Projection, level: Level, view: ShownLevel | None, canvas: Canvas, position: int
) -> dict[str, Any]:
    """A level's tables. An index is `start` plus a part each for the row, column and base."""
    rows, columns, bases = map(np.arange, (level.rows, level.columns, level.per_cell))
    (widths, heights), last = np.transpose(level.wh), projection.lattice.detector.recipe.inclusive
    groups = projection.ratio_groups(level) if projection.has_boxes else []
    colors = {base: group.color for group in groups for base in group.bases}
    middle = middle_cell(projection, level)
    anchors = projection.anchors(level, [middle])
    window = bounds(projection.shape, projection.input_box, anchors)
    x = _axis(level.x, widths, last, lambda at: level.cell_at(at, 0)[1])
    y = _axis(level.y, heights, last, lambda at: level.cell_at(0, at)[0])
    for tables, axis in zip((x, y), projection.tested_axes(level), strict=True):
        tables["tested"] = _short(axis.center(np.arange(axis.cells)))
    return {
        "number": level.number,
        "details": f"Level {level.number} has {level_details(level)}.",
        "color": nth_color(position),
        "start": level.start,
        "stop": level.stop,
        "x": x | {"indices": (level.index(0, columns, 0) - level.start).tolist()},
        "y": y | {"indices": (level.index(rows, 0, 0) - level.start).tolist()},
        "indices": (level.index(0, 0, bases) - level.start).tolist(),
        "colors": [colors.get(base, nth_color(0)) for base in bases.tolist()],
        "ratios": [(group.name, group.color) for group in groups],
        "window": canvas.at(window, far=np.inf).round(2).tolist(),
        "middle": middle,
        "cells": view.chosen if view else [],
    }


def _axis(axis: Axis, sizes: Floats, last: bool, cell_at: Callable[[float], int]) -> dict[str, Any]:
    """An axis's tables, in input pixels. Each has an entry for every cell."""
    cells, places = np.arange(axis.cells), range(axis.side * _PER_PIXEL + 1)
    starts = np.array(
        [
            bisect_left(places, cell, key=lambda at: cell_at(at / _PER_PIXEL))
            for cell in range(axis.cells + 1)
        ]
    )
    inside = np.clip(np.rint(axis.center(cells) * _PER_PIXEL), starts[:-1], starts[1:] - 1)
    low, high = axis.span(cells[:, None], sizes)
    return {
        "starts": _short(starts[:-1] / _PER_PIXEL),  # The first place that is nearest to the cell.
        "points": _short(inside / _PER_PIXEL),  # A place that is.
        "centers": _short(axis.center(cells)),
        "edges": _short(np.arange(axis.cells + 1) * axis.step),
        "low": _short(low),
        "high": _short(high - last),
        "sizes": _short(np.round(high - low, 1)),
    }


def _short(values: Floats) -> list[Any]:
    """Nested lists of numbers with at most three decimals, which JSON writes without `.0`."""
    rounded = np.round(values, 3)
    numbers = rounded.astype(object)
    whole = rounded % 1 == 0
    numbers[whole] = rounded[whole].astype(int)
    return list(numbers.tolist())
