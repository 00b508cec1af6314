"""A lattice laid over an image: where its cells and anchors fall in the image's own pixels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from anchorcli.base.arrays import Floats
from anchorcli.base.errors import InputError
from anchorcli.base.shapes import Shape
from anchorcli.base.text import counted, short_number
from anchorcli.detector.grid import Axis
from anchorcli.detector.lattice import Lattice, Level
from anchorcli.detector.resize import Placement
from anchorcli.drawing.style import ON_PHOTO, nth_color

Pairs: TypeAlias = Sequence[Sequence[float]]
Cell: TypeAlias = tuple[int, int]
"""A row and a column."""


def level_details(level: Level) -> str:
    """A level's stride and counts."""
    cells = f"{level.rows}x{level.columns} cells"
    return f"stride {level.stride}, {cells}, {counted(level.count, 'anchor')}"


class RatioGroup(NamedTuple):
    """The base anchors of a level that share a ratio, and so a color."""

    name: str
    color: str
    bases: list[int]


@dataclass(frozen=True)
class Projection:
    """A lattice, projected from the network's input back onto the image."""

    lattice: Lattice
    placement: Placement

    @property
    def shape(self) -> Shape:
        """The image's height and width."""
        return Shape(int(self.placement.image_height), int(self.placement.image_width))

    @property
    def input_box(self) -> Floats:
        """The input's xyxy box, which is larger than the image where that is padded."""
        return self.placement.to_image(np.array([0.0, 0.0, *self.lattice.shape[::-1]]))

    @property
    def padded(self) -> bool:
        """Whether the input holds more than the image."""
        return (self.placement.resized_height, self.placement.resized_width) != self.lattice.shape

    @property
    def has_boxes(self) -> bool:
        """Whether the anchors are boxes, and not bare points."""
        return self.lattice.detector.recipe.has_sizes

    def describe(self) -> str:
        """The image's shape, and how it is resized and padded to make the input."""
        resized = Shape(round(self.placement.resized_height), round(self.placement.resized_width))
        steps = [f"resized to {resized}"] if resized != self.shape else []
        if self.padded:
            steps.append(f"padded to {self.lattice.shape}")
        return ", ".join([f"image {self.shape}", *steps]) if steps else f"input {self.shape}"

    def axes(self, level: Level) -> tuple[Axis, Axis]:
        """A level's x and y axes, in the image's pixels."""
        place = self.placement
        x = _on_image(level.x, place.scale_x, place.left)
        return x, _on_image(level.y, place.scale_y, place.top)

    def tested_axes(self, level: Level) -> tuple[Axis, Axis]:
        """A level's axes in the input, with their centers where the matching rule tests a cell."""
        from anchorcli.matching import rule_of

        if rule_of(self.lattice.detector).tests_middles:
            return level.x._replace(offset=0.5), level.y._replace(offset=0.5)
        return level.x, level.y

    def sizes(self, level: Level) -> Floats:
        """(A, 2) widths and heights of a level's base anchors; zeros for points."""
        scale = (self.placement.scale_x, self.placement.scale_y)
        return np.array(level.wh, np.float64) / scale * self.has_boxes

    def centers(self, level: Level, cells: Sequence[Cell]) -> Floats:
        """(C, 2) x and y of the anchors' center in each of `cells`."""
        (x, y), (rows, columns) = self.axes(level), np.transpose(cells)
        return np.stack([x.center(columns), y.center(rows)], -1)

    def squares(self, level: Level, cells: Sequence[Cell]) -> Floats:
        """(C, 4) xyxy areas of `cells`. They start at the input's corner, whatever the offset."""
        steps = np.array([axis.step for axis in self.axes(level)])
        low = self.input_box[:2] + np.fliplr(cells) * steps
        return np.concatenate([low, low + steps], -1)

    def anchors(self, level: Level, cells: Sequence[Cell]) -> Floats:
        """(C, A, 4) xyxy anchors of `cells`."""
        (x, y), (rows, columns) = self.axes(level), np.transpose(cells)[..., None]
        widths, heights = self.sizes(level).T
        (x1, x2), (y1, y2) = x.span(columns, widths), y.span(rows, heights)
        return np.stack([x1, y1, x2, y2], -1)

    def ratio_groups(self, level: Level) -> list[RatioGroup]:
        """A level's base anchors by ratio, or all as one where there are too few colors."""
        form = self.lattice.detector.recipe.ratio_direction
        bases = self.lattice.detector.base_anchors[self.lattice.levels.index(level)]
        groups: dict[str, list[int]] = {}
        for position, (base, (width, height)) in enumerate(zip(bases, level.wh, strict=True)):
            name = f"{form} {short_number(base.ratio or width / height, 2)}"
            groups.setdefault(name, []).append(position)
        if len(groups) > len(ON_PHOTO):
            groups = {f"{len(groups)} ratios": list(range(level.per_cell))}
        return [
            RatioGroup(name, nth_color(k), group) for k, (name, group) in enumerate(groups.items())
        ]

    def chosen_cells(self, level: Level, at: Pairs, cells: Pairs) -> list[Cell]:
        """The cells of `level` that are named, or whose centers are nearest to the points."""
        height, width = self.shape
        for x, y in at:
            if not (0 <= x <= width and 0 <= y <= height):
                raise InputError(
                    f"the point {x:g},{y:g} is outside the image.",
                    f"Give X from 0 to {width}, then Y from 0 to {height}.",
                )
        for row, column in cells:
            if row not in range(level.rows) or column not in range(level.columns):
                raise InputError(
                    f"level {level.number} has no cell {row:g},{column:g}.",
                    f"Give a row from 0 to {level.rows - 1}, then a column from 0 to "
                    f"{level.columns - 1}, or choose another level.",
                )
        points = self.placement.to_input(np.array(at, np.float64).reshape(-1, 2)).tolist()
        return [*(level.cell_at(x, y) for x, y in points), *((int(r), int(c)) for r, c in cells)]


def _on_image(axis: Axis, scale: float, shift: float) -> Axis:
    step = axis.step or 1e-9  # Where a side has more cells than pixels, a floored step is 0.
    side = (axis.side - shift) / scale
    return axis._replace(step=step / scale, offset=axis.offset - shift / step, side=side)
