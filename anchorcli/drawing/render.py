"""`render`: from an image's file, through the detector's resize, to a finished figure."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from anchorcli.base.arguments import checked
from anchorcli.base.arrays import Floats
from anchorcli.base.boxes import as_boxes
from anchorcli.base.errors import InputError, option
from anchorcli.base.files import PathLike, is_stream
from anchorcli.base.results import Result
from anchorcli.base.shapes import Shape, ShapeLike
from anchorcli.base.text import counted
from anchorcli.datasets.dataset import Dataset
from anchorcli.detector.lattice import Level, rounding_note
from anchorcli.detector.model import Detector
from anchorcli.detector.resize import Placement
from anchorcli.drawing import MAX_FIGURE_SIDE, MIN_FIGURE_SIDE, Show
from anchorcli.drawing.layout import DEFAULT_SIDE
from anchorcli.drawing.level_panels import draw_bases, draw_views
from anchorcli.drawing.overlays.anchors import AllView, CellsView, CentersView
from anchorcli.drawing.overlays.boxes import draw_boxes
from anchorcli.drawing.projection import Pairs, Projection
from anchorcli.io.images import ImageLike, open_picture, write_image

_VIEWS = {"cells": CellsView, "centers": CentersView, "all": AllView}


@dataclass(frozen=True, eq=False)
class Rendering(Result):
    """A finished figure, and what it shows."""

    image: Image.Image
    shape: Shape
    """The shape of the network's input."""
    image_shape: Shape
    """The upright image's shape, or the input's if no image was given."""
    show: Show
    levels: tuple[int, ...]
    notes: tuple[str, ...]
    """What was skipped or drawn differently."""

    def summary(self) -> str:
        """The view, the levels and the input's shape."""
        return f"{self.show} on {counted(len(self.levels), 'level')} at {self.shape}"

    def _repr_png_(self) -> bytes | None:
        return self.image._repr_png_()

    def save(self, path: PathLike) -> None:
        """Write the figure as PNG, JPEG or WebP, whole or not at all."""
        write_image(self.image, path)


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
    boxes: ArrayLike | None = None,
    dataset: Dataset | None = None,
    side: int | None = None,
    title: str = "",
) -> Rendering:
    """Draw a detector's anchors on an image, or on a blank input, with a panel for each level.

    The input is what the detector's resize makes of the image, unless `shape` fixes it.
    `at` picks cells by x, y in the image's pixels, and `cells` by row, column.
    Objects make `matches` the default view, in place of `cells`: (M, 4) xyxy `boxes` in the
    image's pixels, and those that `dataset` has for the image's file.
    `side` is the most pixels on the figure's longer side.
    """
    objects = boxes is not None or dataset is not None
    show = show or ("matches" if objects else "cells")
    _check_request(show, side, picked=bool(len(at) or len(cells)), objects=objects)
    size, pixels = (None, lambda scale: None) if picture is None else open_picture(picture)
    shape = detector.stated_shape(shape)
    projection = _projection(detector if show == "centers" else detector.sized(), size, shape)
    drawn, notes = _levels(projection, levels)
    numbers = tuple(level.number for level in drawn)
    notes += filter(None, [rounding_note(projection.lattice, numbers)])
    if show == "matches":
        from anchorcli.drawing.overlays.matches import match_layers

        layers = match_layers(
            projection, drawn, *_objects(boxes, dataset, picture, projection.shape), notes
        )
        details = projection.describe()
        if sum(level.count for level in drawn) < projection.lattice.total:
            details += f", anchors of {_named(drawn)} only"
        image = draw_boxes(
            pixels((side or DEFAULT_SIDE) / max(projection.shape)),
            layers,
            title=title,
            details=details,
            shape=projection.shape,
            side=side,
            muted=True,
        )
    elif show == "base":
        if not projection.has_boxes:
            raise InputError(
                "this detector has points, not base anchors.", f"Use {option('show', 'centers')}."
            )
        image = draw_bases(projection, drawn, title, side)
    else:
        if show == "all" and not projection.has_boxes:
            show = "centers"
            notes.append("this detector's anchors are points, so their centers are drawn.")
        views = [_VIEWS[show](projection, k, projection.chosen_cells(k, at, cells)) for k in drawn]
        image = draw_views(views, pixels, title, side)
    return Rendering(image, projection.lattice.shape, projection.shape, show, numbers, tuple(notes))


def _check_request(show: Show, side: int | None, *, picked: bool, objects: bool) -> None:
    matches = option("show", "matches")
    if show == "matches" and not objects:
        raise InputError(
            f"{matches} needs objects.",
            f"Give {option('dataset')} or {option('boxes', flag='--box')}.",
        )
    if show != "matches" and objects:
        raise InputError(f"{option('show', show)} draws no objects.", f"Use {matches}.")
    if picked and show not in ("cells", "all"):
        raise InputError(
            f"{option('at')} and {option('cells', flag='--cell')} do not apply to "
            f"{option('show', show)}.",
            f"Use them with {option('show', 'cells')} or {option('show', 'all')}.",
        )
    if side is not None and not MIN_FIGURE_SIDE <= side <= MAX_FIGURE_SIDE:
        raise InputError(
            f"a side of {side:,} px is out of range.",
            f"Give {option('side')} from {MIN_FIGURE_SIDE} to {MAX_FIGURE_SIDE}.",
        )


def _projection(detector: Detector, size: Shape | None, shape: ShapeLike | None) -> Projection:
    if size is None:
        lattice = detector.lattice(shape)
        return Projection(lattice, Placement(*lattice.shape * 3))
    placement = detector.place(*size, shape)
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
    empty = [level for level in chosen if not level.count]
    cause = f"{projection.lattice.shape} has no cell on {_named(empty)}"
    if not drawn:
        shape = option("shape", str(projection.lattice.detector.input.shape))
        raise InputError(f"{cause}.", f"Choose a lower level, or resize with {shape}.")
    return drawn, [f"skipped {counted(len(empty), 'level')}: {cause}."]


def _named(levels: Sequence[Level]) -> str:
    numbers = ", ".join(str(level.number) for level in levels)
    return f"levels {numbers}" if len(levels) > 1 else f"level {numbers}"


def _objects(
    boxes: ArrayLike | None, dataset: Dataset | None, picture: ImageLike | None, shape: Shape
) -> tuple[Floats, list[str]]:
    """(M, 4) boxes, given or found in the dataset, and the name of each one's class."""
    given = as_boxes([] if boxes is None else boxes)
    if dataset is None:
        return given, [""] * len(given)
    if not isinstance(picture, str | os.PathLike) or is_stream(picture):
        raise InputError(
            "a dataset's boxes are found by the image's file name.",
            f"Name the image's file, or give its boxes with {option('boxes', flag='--box')}.",
        )
    from anchorcli.datasets.image_files import one_image

    image = one_image(dataset, picture, shape)
    names = [image.classes[label] for label in image.label]
    return np.concatenate([image.boxes, given]), names + [""] * len(given)
