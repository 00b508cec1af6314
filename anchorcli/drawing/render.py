"""`render`: from an image's file, through the detector's resize, to a finished figure."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from numpy.typing import ArrayLike
from PIL import Image

from anchorcli.base.arguments import checked
from anchorcli.base.errors import InputError, option
from anchorcli.base.files import PathLike, image_ending, whole_file
from anchorcli.base.results import Result
from anchorcli.base.shapes import Shape, ShapeLike
from anchorcli.base.text import counted, named_levels
from anchorcli.datasets.dataset import Dataset
from anchorcli.detector.lattice import Level
from anchorcli.detector.model import Detector
from anchorcli.detector.resize import Placement
from anchorcli.drawing import FIGURE_ENDINGS, MAX_FIGURE_SIDE, MIN_FIGURE_SIDE, Show
from anchorcli.drawing.figure import Figure
from anchorcli.drawing.overlays.anchors import AllView, CellsView, CentersView, colors_cells
from anchorcli.drawing.projection import Cell, Pairs, Projection
from anchorcli.drawing.samples import FIXED, fixed_cells, middle_cell, spread_cells
from anchorcli.drawing.scene import Scene
from anchorcli.io.images import ImageLike, LazyImage, write_image


@dataclass(frozen=True, eq=False)
class Rendering(Result):
    """A finished figure, and what it shows."""

    shape: Shape
    """The shape of the network's input."""
    image_shape: Shape
    """The upright image's shape, or the input's if no image was given."""
    show: Show
    levels: tuple[int, ...]
    notes: tuple[str, ...]
    """What was skipped or drawn differently."""
    _scene: Scene

    @cached_property
    def _figure(self) -> Figure:
        return self._scene.figure()

    @cached_property
    def image(self) -> Image.Image:
        """The figure as a Pillow image."""
        return self._figure.image()

    @property
    def cells(self) -> list[tuple[int, int, int]]:
        """The level, row and column of each cell whose anchors are singled out."""
        views = self._scene.views if self.show in ("cells", "all") else ()
        return [(view.level.number, *cell) for view in views for cell in view.cells]

    def svg(self) -> str:
        """The figure as an SVG document."""
        return self._figure.svg()

    def html(self) -> str:
        """A page on which to explore the anchors. It is one file, and works offline."""
        from anchorcli.drawing.pages.explore import explore_page

        return explore_page(self._scene, self.notes)

    def summary(self) -> str:
        """The view, the levels and the input's shape."""
        return f"{self.show} on {counted(len(self.levels), 'level')} at {self.shape}"

    def _repr_png_(self) -> bytes | None:
        return self.image._repr_png_()

    @checked
    def save(self, path: PathLike) -> None:
        """Write a PNG, JPEG, WebP, SVG or HTML file by the name's ending, whole or not at all."""
        document = {"svg": self.svg, "html": self.html}.get(image_ending(path, FIGURE_ENDINGS))
        if document is None:
            write_image(self.image, path)
            return
        text = document()
        with whole_file(path) as file:
            file.write(text.encode())


@checked
def render(
    detector: Detector,
    picture: ImageLike | None = None,
    *,
    show: Show | None = None,
    levels: Iterable[int] | None = None,
    shape: ShapeLike | None = None,
    at: Pairs = (),
    cells: Pairs = (),
    samples: int | None = None,
    boxes: ArrayLike | None = None,
    dataset: Dataset | None = None,
    side: int | None = None,
    title: str = "",
    options: str = "",
) -> Rendering:
    """Draw a detector's anchors on an image, or on a blank input, with a panel for each level.

    The input is what the detector's resize makes of the image, unless `shape` fixes it. For
    `matches` that is the resize of training, as in `coverage`.
    `at` picks cells by x, y in the image's pixels, and `cells` by row, column. Without them,
    up to five cells are spread so that their anchors do not overlap; `samples`, from 1 to 5,
    picks that many at fixed places instead.
    Objects make `matches` the default view, in place of `cells`: (M, 4) xyxy `boxes` in the
    image's pixels, and those that `dataset` has for the image's file.
    `side` is the most pixels on the figure's longer side. `options`, such as `-p ssd300`, name
    the detector in the commands that a page offers. Without them, it offers Python.
    """
    objects = boxes is not None or dataset is not None
    show = show or ("matches" if objects else "cells")
    _check_request(show, side, objects=objects)
    picked = _check_picks(show, at, cells, samples)
    image = None if picture is None else LazyImage(picture)
    shape = detector.stated_shape(shape)
    size = image.shape if image else None
    detector = detector if show == "centers" else detector.sized()
    projection = _projection(detector, size, shape, training=objects)
    drawn, notes = _levels(projection, levels)
    if show == "base" and not projection.has_boxes:
        raise InputError(
            "this detector has points, not base anchors.", f"Use {option('show', 'centers')}."
        )
    if show == "all" and not projection.has_boxes:
        show = "centers"
        notes.append("this detector's anchors are points, so their centers are drawn.")
    matches = None
    if objects:
        from anchorcli.drawing.overlays.matches import Matches

        matches = Matches.of(projection, drawn, boxes, dataset, picture)
        notes += matches.notes()
    chosen = [
        projection.chosen_cells(level, at, cells) or _sampled(projection, level, show, samples)
        for level in drawn
    ]
    kind = {"centers": CentersView, "all": AllView}.get(show, CellsView)
    by_cell = colors_cells(projection, chosen, picked=picked)
    views = [kind(projection, *each, by_cell) for each in zip(drawn, chosen, strict=True)]
    scene = Scene(
        show, views, image, matches, picked=picked, at=at, title=title, options=options, side=side
    )
    numbers = tuple(level.number for level in drawn)
    return Rendering(projection.lattice.shape, projection.shape, show, numbers, tuple(notes), scene)


def _sampled(projection: Projection, level: Level, show: Show, samples: int | None) -> list[Cell]:
    if samples:
        return fixed_cells(level, samples)
    return spread_cells(projection, level) if show == "cells" else [middle_cell(projection, level)]


def _check_request(show: Show, side: int | None, *, objects: bool) -> None:
    matches = option("show", "matches")
    if show == "matches" and not objects:
        raise InputError(
            f"{matches} needs objects.",
            f"Give {option('dataset')} or {option('boxes', flag='--box')}.",
        )
    if show != "matches" and objects:
        raise InputError(f"{option('show', show)} draws no objects.", f"Use {matches}.")
    if side is not None and not MIN_FIGURE_SIDE <= side <= MAX_FIGURE_SIDE:
        raise InputError(
            f"a side of {side:,} px is out of range.",
            f"Give {option('side')} from {MIN_FIGURE_SIDE} to {MAX_FIGURE_SIDE}.",
        )


def _check_picks(show: Show, at: Pairs, cells: Pairs, samples: int | None) -> bool:
    """Whether the user picked cells."""
    given = {option("at"): at, option("cells", flag="--cell"): cells}
    names = [name for name, pairs in given.items() if len(pairs)]
    if samples is not None:
        name = option("samples")
        if not 1 <= samples <= len(FIXED):
            raise InputError(
                f"there cannot be {samples} sample cells.", f"Give {name} from 1 to {len(FIXED)}."
            )
        if names:
            raise InputError(
                f"{name} picks the cells, and so does {names[0]}.", "Use one or the other."
            )
        names = [name]
    if names and show not in ("cells", "all"):
        raise InputError(
            f"{names[0]} does not apply to {option('show', show)}.",
            f"Use it with {option('show', 'cells')} or {option('show', 'all')}.",
        )
    return bool(names)


def _projection(
    detector: Detector, size: Shape | None, shape: ShapeLike | None, *, training: bool
) -> Projection:
    if size is None:
        lattice = detector.lattice(shape)
        return Projection(lattice, Placement(*lattice.shape * 3))
    placement = detector.place(*size, shape, training=training)
    if training and detector.training and detector.training.has_window:
        # Before its window is cut out, an image need not have the shape that the network takes.
        detector = detector.at_any_shape()
    try:
        return Projection(detector.lattice(placement.shape, skip_empty=shape is None), placement)
    except InputError as error:
        if shape is not None:
            raise
        default = option("shape", str(detector.input.shape))
        raise InputError(error.cause, f"Use another image, or resize it with {default}.") from None


def _levels(projection: Projection, numbers: Iterable[int] | None) -> tuple[list[Level], list[str]]:
    """The chosen levels that have cells, and a note on those that have none."""
    chosen = projection.lattice.select(numbers)
    drawn = [level for level in chosen if level.count]
    if len(drawn) == len(chosen):
        return drawn, []
    empty = [level.number for level in chosen if not level.count]
    cause = f"{projection.lattice.shape} has no cell on {named_levels(empty)}"
    if not drawn:
        shape = option("shape", str(projection.lattice.detector.input.shape))
        raise InputError(f"{cause}.", f"Choose a lower level, or resize with {shape}.")
    return drawn, [f"skipped {counted(len(empty), 'level')}: {cause}."]
