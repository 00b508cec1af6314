"""The page to explore a scene on.

What stands still is drawn by the figure's own marks. What follows the pointer is looked up by
`explore.js` in tables with an entry for each row and each column, so the script knows no rule,
and the page grows with a level's sides and not with its anchors.
"""

from bisect import bisect_left
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from markupsafe import Markup

from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.boxes import aligned_iou
from anchorcli.base.errors import InputError, option
from anchorcli.detector.anchors import level_of
from anchorcli.detector.grid import Axis
from anchorcli.detector.lattice import Level
from anchorcli.drawing.canvas import Canvas, Pen, bounds
from anchorcli.drawing.figure import svg_of
from anchorcli.drawing.overlays.anchors import ShownLevel
from anchorcli.drawing.pages.templates import fill
from anchorcli.drawing.projection import Projection
from anchorcli.drawing.samples import middle_cell
from anchorcli.drawing.scene import Scene
from anchorcli.drawing.style import PURPLE, SKY, nth_color, shortened

if TYPE_CHECKING:
    from anchorcli.drawing.overlays.matches import Matches

PHOTO_SIDE = 4096
"""The longest side of the embedded photo, unless the user limits it."""

MAX_POSITIVES = 100
"""The most positives listed for one object."""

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
        (view.level, drawn(view.paint_ground, canvas), drawn(view.paint_level, canvas, 1))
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
        "colors": {"positive": SKY, "best": PURPLE},
        # An object's anchors can be on any level.
        "levels": {
            level.number: _level(projection, level, views.get(level.number), canvas, position)
            for position, level in enumerate(lattice.levels)
            if level.number in views or (matches and level.count)
        },
        "objects": _objects(matches) if matches else [],
    }
    return fill(
        "explore.html.jinja",
        title=shortened(scene.title, 120) or "Anchors",
        projection=projection,
        backdrop=backdrop,
        layers=layers,
        first=_first(scene),
        objects=objects,
        from_input=f"matrix({(right - left) / width} 0 0 {(bottom - top) / height} {left} {top})",
        notes=notes,
        data=data,
    )


def _first(scene: Scene) -> int:
    """Which view the page opens on: the one with the most positives, or else the middle one."""
    if scene.matches is None:
        return len(scene.views) // 2
    anchors = scene.matches.found.pairs[:, 0]
    levels = [view.level for view in scene.views]
    return int(
        np.argmax([((each.start <= anchors) & (anchors < each.stop)).sum() for each in levels])
    )


def _level(
    projection: Projection, level: Level, view: ShownLevel | None, canvas: Canvas, position: int
) -> dict[str, Any]:
    """A level's tables. An anchor's index is the sum of its row's, column's and base's parts."""
    rows, columns, bases = map(np.arange, (level.rows, level.columns, level.per_cell))
    (widths, heights), last = np.transpose(level.wh), projection.lattice.detector.recipe.inclusive
    groups = projection.ratio_groups(level) if projection.has_boxes else []
    colors = {base: group.color for group in groups for base in group.bases}
    middle = middle_cell(projection, level)
    anchors = projection.anchors(level, [middle])
    window = bounds(projection.shape, projection.input_box, anchors)
    x = _axis(level.x, widths, last, lambda at: level.cell_at(at, 0)[1])
    y = _axis(level.y, heights, last, lambda at: level.cell_at(0, at)[0])
    return {
        "number": level.number,
        "color": nth_color(position),
        "x": x | {"indices": level.index(0, columns, 0).tolist()},
        "y": y | {"indices": (level.index(rows, 0, 0) - level.start).tolist()},
        "indices": (level.index(0, 0, bases) - level.start).tolist(),
        "colors": [colors.get(base, nth_color(0)) for base in bases.tolist()],
        "ratios": [(group.name, group.color) for group in groups],
        "window": canvas.at(window, far=np.inf).round(2).tolist(),
        "middle": middle,
        "cells": view.cells if view else [],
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
    }


def _objects(matches: "Matches") -> list[dict[str, Any]]:
    """Each object with its anchors, as level, row, column, base anchor and IoU."""
    found, lattice = matches.found, matches.projection.lattice

    def listed(anchors: Ints, rows: Ints) -> list[list[float]]:
        table = np.zeros((len(anchors), 5))
        table[:, 4] = aligned_iou(found.boxes[rows], found.anchors.boxes[anchors])
        on_level = level_of(lattice, anchors)
        for position, level in enumerate(lattice.levels):
            if (here := on_level == position).any():
                table[here, 0] = level.number
                table[here, 1:4] = np.transpose(level.position(anchors[here]))
        return _short(table)

    everyone = np.arange(len(found.boxes))
    positives: list[list[list[float]]] = [[] for _ in everyone]
    for row, entry in zip(found.pairs[:, 1], listed(*found.pairs.T), strict=True):
        positives[row].append(entry)
    best = listed(np.maximum(found.best_anchor, 0), everyone)
    groups = {row: group for group in matches.groups for row in group.rows}
    return [
        {
            "name": shortened(matches.names[row]),
            "verdict": groups[row].verdict,
            "color": groups[row].color,
            "box": _short(found.boxes[row]),
            "size": _short(matches.boxes[row, 2:] - matches.boxes[row, :2]),
            "count": len(positives[row]),
            "positives": sorted(positives[row], key=lambda entry: -entry[4])[:MAX_POSITIVES],
            "best": best[row] if found.known and found.best_anchor[row] >= 0 else None,
        }
        for row in everyone.tolist()
    ]


def _short(values: Floats) -> list[Any]:
    """Nested lists of numbers with at most three decimals, which JSON writes without `.0`."""
    rounded = np.round(values, 3)
    numbers = rounded.astype(object)
    whole = rounded % 1 == 0
    numbers[whole] = rounded[whole].astype(int)
    return list(numbers.tolist())
