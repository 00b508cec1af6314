"""A figure with a panel for each level, and an enlarged detail where a level is too fine."""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

import numpy as np

from anchorcli.base.arrays import Bools, Floats
from anchorcli.base.boxes import aligned_iou, box_area
from anchorcli.base.errors import InputError, option
from anchorcli.base.text import counted
from anchorcli.detector.lattice import Level
from anchorcli.drawing.canvas import Canvas, Pen
from anchorcli.drawing.figure import Figure
from anchorcli.drawing.framing import OUTWARD, bounds, close_up, cut_to
from anchorcli.drawing.layout import DEFAULT_SIDE, SMALL_SIDE, Caption, Swatch, sheet, sheet_columns
from anchorcli.drawing.overlays.anchors import CellsView, ShownLevel
from anchorcli.drawing.overlays.base_anchors import base_keys, draw_base
from anchorcli.drawing.projection import Projection, level_details
from anchorcli.drawing.style import PADDING, PAPER
from anchorcli.io.images import LazyImage

_SMALLEST_DRAWING = 64  # Pixels a side. In fewer, a panel's anchors run together.
_LEAST_PHOTO = 0.51  # Just over half of a figure with one level, so that the photo leads.
_CAPTION_SHARE = 1 / 8  # The least that a caption takes of a panel.
_CAPTION_EMS = 20  # A caption gets at least this many times its text's size in width.
_LONGEST_PANEL = 2.2  # A longer, narrower one takes smaller text, or captions would outweigh it.
_DETAIL_CELLS, _DETAIL_SHARES = 8, (0.55, 0.3)  # The shares are of a panel's short and long side.


class _Layout(NamedTuple):
    """A sheet's columns, and the most that one panel with its caption may take."""

    columns: int
    width: int
    height: int
    pen: Pen
    heading: Caption
    narrowest: int

    @classmethod
    def of(cls, count: int, aspect: float, side: int, heading: Caption) -> "_Layout":
        columns = sheet_columns(count, 1 / (1 / aspect + _CAPTION_SHARE))
        rows = ceil(count / columns)
        shorter = min(side / columns / aspect, side / rows * aspect)
        pen = Pen.suiting(min(side / max(columns, rows), _LONGEST_PANEL * shorter))
        if count > 1:
            pen = pen._replace(text=max(pen.text, round(side / 100)))
        narrowest, gap = min(side // 2, _CAPTION_EMS * pen.text), pen.text
        height = side - heading.height(narrowest, pen)
        panel = side // columns - gap, height // rows - gap
        return cls(columns, *panel, pen=pen, heading=heading, narrowest=narrowest)

    def room(self, captions: Sequence[Caption], width: int) -> int:
        """The height that the tallest of `captions`, `width` pixels wide, leaves for a drawing."""
        height = self.height - max(caption.height(width, self.pen) for caption in captions)
        if min(height, width) < _SMALLEST_DRAWING:
            raise InputError(
                f"the figure is too small for {counted(len(captions), 'panel')}.",
                f"Give a larger {option('side')}, or choose fewer levels with "
                f"{option('levels', flag='--level')}.",
            )
        return height

    def page(self, panels: Sequence[Figure]) -> Figure:
        body = sheet(panels, self.columns, self.pen.text)
        return self.heading.finished(body, self.pen, self.narrowest)


def draw_bases(
    projection: Projection, levels: Sequence[Level], title: str, side: int | None
) -> Figure:
    """The base anchors of `levels`, in a figure at most `side` pixels a side."""
    side = side or (SMALL_SIDE if len(levels) == 1 else DEFAULT_SIDE)
    heading = Caption(title, f"input {projection.lattice.shape}, base anchors as width\u00d7height")
    layout = _Layout.of(len(levels), 0.85, side, heading)
    captions = [_caption(level, base_keys(projection, level)) for level in levels]
    least = min(layout.width, layout.height * 2 // 3)
    width = min(layout.width, layout.room(captions, least))
    return layout.page(
        [
            caption.around(draw_base(projection, level, width, layout.pen), layout.pen, least)
            for level, caption in zip(levels, captions, strict=True)
        ]
    )


def draw_views(
    views: Sequence[ShownLevel],
    image: LazyImage | None,
    title: str,
    side: int | None,
    *,
    picked: bool,
) -> Figure:
    """`views` of one projection over its image, in a figure at most `side` pixels a side.

    Cells that the user `picked` always show their anchors whole.
    """
    windows = [view.window() for view in views]
    if image and len(views) == 1 and isinstance(views[0], CellsView) and not picked:
        windows = [_close_window(views[0], title, side)]
    return _sheet(views, windows, image, title, side)[0]


def _close_window(view: CellsView, title: str, side: int | None) -> Floats:
    """The widest window that leaves half of the figure to the photo.

    It is the whole window if that would hide one of the anchors altogether.
    """
    whole, photo = view.window(), bounds(view.projection.shape)
    anchors = view.reach().reshape(-1, 4)
    for margin in np.linspace(np.abs(whole - photo).max(), 0, 25):
        window = cut_to(photo + OUTWARD * margin, whole)
        if _beyond(anchors, window).all(1).any():
            break
        # A window that is too wide even beside the least caption need not be laid out.
        if box_area(photo) * (1 - _CAPTION_SHARE) >= _LEAST_PHOTO * box_area(window):
            figure, scale = _sheet([view], [window], None, title, side)
            if box_area(photo) * scale**2 >= _LEAST_PHOTO * figure.width * figure.height:
                return window
    return whole


def _beyond(boxes: Floats, window: Floats) -> Bools:
    """(..., 4) whether each edge of each box lies outside `window`."""
    outside: Bools = (boxes - window) * OUTWARD > 0
    return outside


def _sheet(
    views: Sequence[ShownLevel],
    windows: Sequence[Floats],
    image: LazyImage | None,
    title: str,
    side: int | None,
) -> tuple[Figure, float]:
    """The figure, and its first panel's pixels for each of the image's."""
    sizes = np.array([window[2:] - window[:2] for window in windows])
    aspect = float(np.sort(sizes[:, 0] / sizes[:, 1])[len(sizes) // 2])
    if side is None:
        # A lone level's cells get room for their marks, even on a small image.
        wanted = max(SMALL_SIDE, sizes.max() * max(1, 2 * views[0].finest / views[0].step))
        side = round(min(wanted, DEFAULT_SIDE)) if len(views) == 1 else DEFAULT_SIDE
    words = views[0].projection.describe()
    if _beyond(bounds(views[0].projection.shape, views[0].reach()), windows[0]).any():
        words += ", anchors reach past the figure"
    layout = _Layout.of(len(views), aspect, side, Caption(title, words))
    room, width = _room(views, layout, aspect)
    canvases = [Canvas.fitting(window, room, layout.pen) for window in windows]
    details = [_detail(view, canvas) for view, canvas in zip(views, canvases, strict=True)]
    scale = max(each.scale for each in [*canvases, *filter(None, details)])
    photo = image.pixels(scale) if image else None
    height = max(canvas.height for canvas in canvases)
    panels = []
    for view, canvas, detail in zip(views, canvases, details, strict=True):
        view.paint(canvas, photo)
        if detail:
            view.paint(detail, photo)
            _inset(view, canvas, detail)
        keys = _keys(view, canvas.scale, detail.scale / canvas.scale if detail else None)
        drawing = Figure(canvas.width, height)
        drawing.place(canvas, 0, (height - canvas.height) // 2)
        panels.append(_caption(view.level, keys).around(drawing, layout.pen, width))
    return layout.page(panels), canvases[0].scale


def _room(
    views: Sequence[ShownLevel], layout: _Layout, aspect: float
) -> tuple[tuple[int, int], int]:
    """The width and height that each drawing may take, and the width of its caption."""
    least = min(layout.width, _CAPTION_EMS * layout.pen.text)
    # The scale is not known yet, so each caption is measured at its longest.
    captions = [_caption(view.level, _keys(view, 1e-3 / view.step, 100)) for view in views]
    height = layout.room(captions, least)
    width = min(layout.width, round(height * aspect))
    return (max(width, least), min(height, ceil(width / aspect) + 8)), max(width, least)


def _caption(level: Level, keys: Sequence[Swatch]) -> Caption:
    return Caption(f"Level {level.number}", level_details(level), keys)


def _keys(view: ShownLevel, scale: float, zoom: float | None) -> list[Swatch]:
    keys = view.keys(scale)
    if view.projection.padded:
        keys.append(Swatch("padding", PADDING, "fill"))
    return [*keys, Swatch(f"enlarged {zoom:.0f}\u00d7", PAPER)] if zoom else keys


def _focus(view: ShownLevel) -> Floats:
    """The square that a detail shows: one cell's anchors and some cells around them."""
    anchors = view.projection.anchors(view.level, view.cells[:1])
    return close_up(anchors, least=_DETAIL_CELLS * view.step)


def _detail(view: ShownLevel, canvas: Canvas) -> Canvas | None:
    """An empty canvas for the enlarged detail, if the level needs one and it would help."""
    focus = _focus(view)
    side = min(np.sort(canvas.size) * _DETAIL_SHARES)
    zoom = int(side / (focus[2] - focus[0]) / canvas.scale)
    if view.step * canvas.scale >= view.finest or zoom < 2:
        return None
    return Canvas(focus, zoom * canvas.scale, canvas.pen)


def _inset(view: ShownLevel, canvas: Canvas, detail: Canvas) -> None:
    """Frame the detail and its source, and put it in the corner where it hides the least."""
    focus, pen = _focus(view)[None], canvas.pen
    canvas.outline(focus, PAPER, pen.thin)
    size = np.array(detail.size)
    far = canvas.size - size
    corners = np.array([[1, 0], [1, 1], [0, 1], [0, 0]]) * far
    places = np.concatenate([corners, corners + size], 1).astype(np.float64)[:, None]
    anchors = view.projection.anchors(view.level, view.cells).reshape(-1, 4)
    shown = canvas.at(np.concatenate([anchors, focus])) + OUTWARD * pen.line
    hidden = (aligned_iou(places, shown) > 0).sum(1)
    detail.outline(focus + OUTWARD * pen.line / detail.scale, PAPER, 2 * pen.line)
    canvas.place(detail, *corners[hidden.argmin()].tolist())
