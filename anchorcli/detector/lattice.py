"""A detector at one shape. Everything here is arithmetic: no anchor is built."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from anchorcli.base.arguments import checked
from anchorcli.base.arithmetic import Numbers, larger, smaller
from anchorcli.base.errors import InputError, option, setting
from anchorcli.base.limits import MAX_SIDE
from anchorcli.base.results import Result
from anchorcli.base.shapes import Shape, as_shape
from anchorcli.base.text import counted
from anchorcli.detector.grid import Axis
from anchorcli.detector.recipes import BaseAnchor, Recipe
from anchorcli.detector.schema import Unit

if TYPE_CHECKING:
    from anchorcli.detector.model import Detector


@dataclass(frozen=True)
class Level:
    """One feature map: its axes, its base anchors in pixels, and its first anchor's index."""

    number: int
    stride: int
    y: Axis
    x: Axis
    wh: tuple[tuple[float, float], ...]
    start: int
    base_first: bool

    @property
    def rows(self) -> int:
        """Cells down."""
        return int(self.y.cells)

    @property
    def columns(self) -> int:
        """Cells across."""
        return int(self.x.cells)

    @property
    def per_cell(self) -> int:
        """Base anchors in each cell."""
        return len(self.wh)

    @property
    def count(self) -> int:
        """Anchors on this level."""
        return self.rows * self.columns * self.per_cell

    @property
    def stop(self) -> int:
        """One past the index of the level's last anchor."""
        return self.start + self.count

    @property
    def index_steps(self) -> tuple[int, int, int]:
        """How far the index moves for one row, one column and one base anchor."""
        return index_steps(self.rows, self.columns, self.per_cell, self.base_first)

    def index(self, row: Numbers, column: Numbers, base: Numbers) -> Numbers:
        """The index, in the whole set, of an anchor of this level."""
        down, across, within = self.index_steps
        return self.start + row * down + column * across + base * within

    def position(self, index: Numbers) -> tuple[Numbers, Numbers, Numbers]:
        """The row, column and base anchor of an index in the whole set."""
        down, across, within = self.index_steps
        local = index - self.start
        return (
            local // down % self.rows,
            local // across % self.columns,
            local // within % self.per_cell,
        )

    def cell_at(self, x: float, y: float) -> tuple[int, int]:
        """The row and column of the cell whose center is nearest to a point of the input."""
        # Where a side has more cells than pixels, a floored step is 0.
        row, column = (
            min(max(int((at / (axis.step or 1) - axis.offset + 0.5) // 1), 0), axis.cells - 1)
            for axis, at in ((self.y, y), (self.x, x))
        )
        return row, column


class Location(NamedTuple):
    """One anchor: its index, its place in the lattice, and its box as xyxy pixels."""

    anchor: int
    level: int
    row: int
    column: int
    base: int
    box: tuple[float, float, float, float]


@dataclass(frozen=True)
class Lattice(Result):
    """A detector's levels at one input shape."""

    detector: "Detector"
    shape: Shape
    levels: tuple[Level, ...]

    def __post_init__(self) -> None:
        """There is no array to protect, and looking for one takes a twentieth of the time."""

    @property
    def total(self) -> int:
        """The number of anchors."""
        return self.levels[-1].stop

    @property
    def grids(self) -> tuple[tuple[int, int], ...]:
        """Each level's rows and columns."""
        return tuple((level.rows, level.columns) for level in self.levels)

    def summary(self) -> str:
        """The numbers of anchors and levels, and the shape."""
        levels = counted(len(self.levels), "level")
        return f"{counted(self.total, 'anchor')} on {levels} at {self.shape}"

    @checked
    def select(self, numbers: Iterable[int] | None = None) -> tuple[Level, ...]:
        """The levels with these numbers, in the network's order, or else all of them."""
        wanted = set(numbers or ())
        present = [level.number for level in self.levels]
        if missing := wanted.difference(present):
            raise InputError(
                f"this detector has no level {min(missing)}.",
                f"Choose {option('levels', flag='--level')} from {', '.join(map(str, present))}.",
            )
        return tuple(level for level in self.levels if not wanted or level.number in wanted)

    @checked
    def crossing(self, level: Level) -> int:
        """How many of a level's anchors reach past the input's edge."""
        height, width = self.shape
        inside = (_inside(level.x, w, width) * _inside(level.y, h, height) for w, h in level.wh)
        return level.count - sum(inside)

    @checked
    def locate(self, index: int) -> Location:
        """The anchor with this index."""
        if not 0 <= index < self.total:
            raise InputError(
                f"there is no anchor {index}: {self.shape} has {counted(self.total, 'anchor')}.",
                f"Give an index from 0 to {self.total - 1}, or another {option('shape')}.",
            )
        level = next(level for level in self.levels if index < level.stop)
        row, column, base = level.position(index)
        width, height = level.wh[base]
        (x1, x2), (y1, y2) = level.x.span(column, width), level.y.span(row, height)
        last = self.detector.sized().recipe.inclusive
        return Location(index, level.number, row, column, base, (x1, y1, x2 - last, y2 - last))

    @checked
    def at(self, x: float, y: float, levels: Iterable[int] | None = None) -> list[Location]:
        """The anchors of the cell nearest to a point of the input, on each level."""
        if not (0 <= x <= self.shape.width and 0 <= y <= self.shape.height):
            raise InputError(
                f"the point {x:g},{y:g} is outside the input.",
                f"Give X from 0 to {self.shape.width}, then Y from 0 to {self.shape.height}.",
            )
        return [
            self.locate(level.index(*level.cell_at(x, y), base))
            for level in self.select(levels)
            if level.count
            for base in range(level.per_cell)
        ]


def index_steps(
    rows: Numbers, columns: Numbers, per_cell: Numbers, base_first: bool
) -> tuple[Numbers, Numbers, Numbers]:
    """How far an anchor's index moves for one row, one column and one base anchor."""
    return (columns, 1, rows * columns) if base_first else (columns * per_cell, per_cell, 1)


def unit_pixels(
    unit: Unit, height: Numbers, width: Numbers, y: Axis, x: Axis
) -> tuple[Numbers, Numbers]:
    """The pixels in one `unit`, across and down, for one input or for arrays of them."""
    match unit:
        case "pixels":
            return 1, 1
        case "input":
            return width, height
        case "short-side":
            return (smaller(height, width),) * 2
        case "step":
            return x.step, y.step


def pixel_sizes(
    recipe: Recipe, bases: Sequence[BaseAnchor], height: Numbers, width: Numbers, y: Axis, x: Axis
) -> tuple[tuple[Numbers, Numbers], ...]:
    """A level's base anchors as (width, height) pixels, for one input or for arrays of them."""
    across, down = unit_pixels(recipe.unit, height, width, y, x)
    sizes = [(base.width * across, base.height * down) for base in bases]
    if recipe.limit_to_input or recipe.clamp == "center-size":
        return tuple((smaller(w, width), smaller(h, height)) for w, h in sizes)
    return tuple(sizes)


def rounding_note(lattice: Lattice, levels: Iterable[int] | None = None) -> str | None:
    """What rounding up would give on these levels, if the round-half rule gives something else."""
    padded = ceil_lattice(lattice).select(levels)
    changed = [
        f"{theirs.rows}x{theirs.columns} on level {theirs.number}"
        for ours, theirs in zip(lattice.select(levels), padded, strict=True)
        if ours.count != theirs.count
    ]
    if not changed:
        return None
    return (
        f"padded stride-2 convolutions round up instead, to "
        f"{sum(level.count for level in padded):,} anchors: {', '.join(changed)}. "
        f"Use {option('rounding', 'ceil')} for such a network."
    )


def ceil_lattice(lattice: Lattice) -> Lattice:
    """`lattice` with the round-half rule replaced by what padded stride-2 convolutions give."""
    detector = lattice.detector
    if detector.grid.rounding != "half-up":
        return lattice
    return replace(detector, grid=replace(detector.grid, rounding="ceil")).lattice(lattice.shape)


def build_lattice(detector: "Detector", shape: Shape, *, skip_empty: bool = False) -> Lattice:
    """The lattice of `detector` at `shape`, once the network is known to take that shape."""
    check_shape(detector, shape, skip_empty=skip_empty)
    grid, clamp = detector.grid, detector.recipe.clamp
    levels, start, base_first = [], 0, grid.order == "base,row,column"
    for number, stride, y, x, bases in zip(
        grid.numbers,
        grid.strides,
        grid.axes(shape.height, "y", clamp),
        grid.axes(shape.width, "x", clamp),
        detector.base_anchors,
        strict=True,
    ):
        wh = pixel_sizes(detector.recipe, bases, *shape, y, x)
        levels.append(Level(number, stride, y, x, wh, start, base_first))
        start += y.cells * x.cells * len(wh)
    return Lattice(detector, shape, tuple(levels))


def check_shape(detector: "Detector", shape: Shape, *, skip_empty: bool = False) -> None:
    """Refuse a shape that the network cannot take, naming the nearest that it can."""
    as_shape(shape)
    default, grid = detector.input, detector.grid
    if default.fixed and shape != default.shape:
        raise InputError(
            f"this detector takes only {default.shape}, not {shape}.",
            f"Use {option('shape', str(default.shape))}, "
            f"or {setting('input.fixed', False)} if your network takes others.",
        )
    cells = grid.cells(min(shape))
    if shape.height % default.multiple_of or shape.width % default.multiple_of:
        cause = f"this detector takes multiples of {default.multiple_of}, which {shape} is not."
    elif not (any if skip_empty else all)(cells):
        cause = f"{shape} leaves level {grid.numbers[cells.index(0)]} without a cell."
    else:
        return
    sides = range(default.multiple_of, MAX_SIDE + 1, default.multiple_of)
    first = bisect_left(sides, True, key=lambda side: all(grid.cells(side)))
    if first == len(sides):
        raise InputError(cause, "No shape works: check grid.strides and grid.last_convs.")
    nearest = (
        sides[min(larger((2 * side + sides.step) // (2 * sides.step) - 1, first), len(sides) - 1)]
        for side in shape
    )
    raise InputError(cause, f"The nearest shape that works is {Shape(*nearest)}.")


def _inside(axis: Axis, size: float, side: int) -> int:
    """How many cells hold an anchor `size` long wholly within 0 to `side`."""
    cells = range(axis.cells)
    first = bisect_left(cells, 0, key=lambda cell: axis.span(cell, size)[0])
    return max(bisect_right(cells, side, key=lambda cell: axis.span(cell, size)[1]) - first, 0)
