"""Marks that repeat in every cell of a level, at a cost that grows with its rows plus columns.

Their pixels come from one profile along each axis. Their SVG is a line for each row or column,
whose dashes fall on the cells.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log

import numpy as np
from PIL import Image

from anchorcli.base.arrays import Floats
from anchorcli.drawing.marks import element, stroke, tint
from anchorcli.drawing.style import INK

_RIM_OPACITY = 0.6


@dataclass(frozen=True, eq=False)
class RepeatedDots:
    """A dot with a dark rim at each of the ascending `x` for each of the ascending `y`."""

    x: Floats
    y: Floats
    color: str
    radius: float

    @property
    def _outer(self) -> float:
        return self.radius + min(self.radius / 2, 1)

    def paint(self, image: Image.Image) -> None:
        x, y = _distances(self.x, image.width), _distances(self.y, image.height)
        distance = np.sqrt(y[:, None] ** 2 + x**2)
        tint(image, np.clip(self._outer + 0.5 - distance, 0, _RIM_OPACITY), INK)
        tint(image, np.clip(self.radius + 0.5 - distance, 0, 1), self.color)

    def svg(self) -> str:
        path, dashes = _dashed_lines("H", self.y, np.array([self.x, self.x]))
        dots = stroke(path, INK, 2 * self._outer, _RIM_OPACITY, stroke_dasharray=dashes)
        dots += stroke(path, self.color, 2 * self.radius, stroke_dasharray=dashes)
        return element("g", dots, stroke_linecap="round")


@dataclass(frozen=True, eq=False)
class RepeatedBoxes:
    """Hairlines around every anchor. An edge that several cells share is drawn once."""

    x: Sequence[Floats]
    """For each base anchor, its (2, columns) left and right edges."""
    y: Sequence[Floats]
    """For each base anchor, its (2, rows) top and bottom edges."""
    color: str
    opacity: float

    def paint(self, image: Image.Image) -> None:
        # A base anchor's upright edges are a set of columns times the rows that it spans.
        across = np.concatenate([_profiles(edges, image.width) for edges in self.x])
        down = np.concatenate([_profiles(edges, image.height)[::-1] for edges in self.y])
        tint(image, 1 - np.exp((down.T * np.float32(log(1 - self.opacity))) @ across), self.color)

    def svg(self) -> str:
        return "".join(
            stroke(path, self.color, 1, self.opacity, stroke_dasharray=dashes)
            for x, y in zip(self.x, self.y, strict=True)
            for path, dashes in (_dashed_lines("H", y, x), _dashed_lines("V", x, y))
        )


def _distances(centers: Floats, count: int) -> Floats:
    """From each of `count` pixels to the nearest of the ascending `centers`."""
    places, pixels = np.floor(centers), np.arange(count)  # Dots that sit mid-pixel all look alike.
    nearest = places[np.searchsorted((places[1:] + places[:-1]) / 2, pixels)]
    return np.asarray(pixels - nearest, np.float32)


def _profiles(edges: Floats, count: int) -> Floats:
    """(2, count) for each pixel along an axis: whether it has an edge, and is in an anchor."""
    (low, high), pixels = np.floor(edges), np.arange(count)
    inside = np.searchsorted(low, pixels, "right") > np.searchsorted(high, pixels, "left")
    return np.array([np.isin(pixels, [low, high]), inside], np.float32)


def _dashed_lines(direction: str, places: Floats, spans: Floats) -> tuple[str, str | None]:
    """SVG's path and dashes for an `H` or `V` line at each of `places`, drawn within `spans`.

    `spans` is (2, K): ascending starts, then ascending ends.
    """
    low, high = spans.round(2)
    apart = low[1:] > high[:-1]
    ends = np.c_[low[np.r_[True, apart]], high[np.r_[apart, True]]].ravel()
    start = "M{1:g} {0:g}H{2:g}" if direction == "H" else "M{0:g} {1:g}V{2:g}"
    # A dash of no length is not drawn at the very end of a line.
    lines = (start.format(at, ends[0], ends[-1] + 0.1) for at in np.unique(places.round(2)))
    dashes = " ".join(f"{length:g}" for length in [*np.diff(ends).round(2), 1])
    return "".join(lines), dashes if apart.any() else None
