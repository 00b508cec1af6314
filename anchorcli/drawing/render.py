"""`render`: from a picture's file, through the detector's resize, to a finished figure."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from anchorcli.base.arrays import Floats, Ints
from anchorcli.base.boxes import as_boxes, to_image, to_tensor
from anchorcli.base.errors import InputError
from anchorcli.base.files import PathLike, is_stream
from anchorcli.base.shapes import Shape, ShapeLike
from anchorcli.base.text import counted
from anchorcli.datasets.dataset import Dataset
from anchorcli.detector.anchors import Anchors
from anchorcli.detector.lattice import Level
from anchorcli.detector.model import Detector
from anchorcli.detector.resize import Placement
from anchorcli.drawing import MAX_FIGURE_SIDE, MIN_FIGURE_SIDE, Show
from anchorcli.drawing.levels import draw_bases, draw_views
from anchorcli.drawing.overlays.anchors import AllView, CellsView, CentersView
from anchorcli.drawing.overlays.boxes import Layer, draw_boxes
from anchorcli.drawing.overlays.matches import anchor_layers, center_layers, object_layers
from anchorcli.drawing.panels import DEFAULT_SIDE
from anchorcli.drawing.scene import Cell, Scene
from anchorcli.io.images import open_picture, write_image

Picture: TypeAlias = PathLike | Image.Image | None

_VIEWS = {"cells": CellsView, "centers": CentersView, "all": AllView}


@dataclass(frozen=True, eq=False)
class Rendering:
    """A finished figure, and what it shows."""

    image: Image.Image
    shape: Shape
    """The tensor's."""
    image_shape: Shape
    """The picture's, upright; the tensor's where there was none."""
    show: Show
    levels: tuple[int, ...]
    notes: tuple[str, ...]
    """What was skipped or drawn differently."""

    def save(self, path: PathLike) -> None:
        """Write the figure as PNG, JPEG or WebP, whole or not at all."""
        write_image(self.image, path)


def render(
    detector: Detector,
    picture: Picture = None,
    *,
    show: Show | None = None,
    levels: Iterable[int] | None = None,
    shape: ShapeLike | None = None,
    at: Sequence[Sequence[float]] = (),
    cells: Sequence[Sequence[float]] = (),
    boxes: ArrayLike | None = None,
    dataset: Dataset | None = None,
    side: int | None = None,
    title: str = "",
) -> Rendering:
    """Draw a detector's anchors on a picture, or on a blank tensor, with a panel for each level.

    The tensor is what the detector's resize makes of the picture, unless `shape` fixes it.
    `at` picks cells by x, y in the picture's pixels, and `cells` by row, column.
    Objects make `matches` the default view, in place of `cells`: (M, 4) xyxy `boxes` in the
    picture's pixels, and those that `dataset` has for the picture's file.
    `side` is the most pixels on the figure's longer side.
    """
    objects = boxes is not None or dataset is not None
    show = show or ("matches" if objects else "cells")
    _check_request(show, side, picked=bool(len(at) or len(cells)), objects=objects)
    size, pixels = (None, lambda scale: None) if picture is None else open_picture(picture)
    scene = _scene(detector if show == "centers" else detector.sized(), size, shape)
    drawn, notes = _levels(scene, levels)
    numbers = tuple(level.number for level in drawn)
    if show == "matches":
        layers = _matches(scene, drawn, *_objects(boxes, dataset, picture, scene.shape), notes)
        partial = sum(level.count for level in drawn) < scene.lattice.total
        image = draw_boxes(
            pixels((side or DEFAULT_SIDE) / max(scene.shape)),
            layers,
            title=title,
            details=scene.describe() + f", anchors of {_named(drawn)} only" * partial,
            shape=scene.shape,
            side=side,
            muted=True,
        )
    elif show == "base":
        if not scene.has_boxes:
            raise InputError("this detector has points, not base anchors.", "Use --show centers.")
        image = draw_bases(scene, drawn, title, side)
    else:
        if show == "all" and not scene.has_boxes:
            show = "centers"
            notes.append("this detector's anchors are points, so their centers are drawn.")
        views = [_VIEWS[show](scene, level, _chosen(scene, level, at, cells)) for level in drawn]
        image = draw_views(views, pixels, title, side)
    return Rendering(image, scene.lattice.shape, scene.shape, show, numbers, tuple(notes))


def _check_request(show: str, side: int | None, *, picked: bool, objects: bool) -> None:
    if show not in get_args(Show):
        raise InputError(f"there is no view {show!r}.", f"Choose {', '.join(get_args(Show))}.")
    if show == "matches" and not objects:
        raise InputError("--show matches needs objects.", "Give --dataset, or --box X1,Y1,X2,Y2.")
    if show != "matches" and objects:
        raise InputError(f"--show {show} draws no objects.", "Use --show matches.")
    if picked and show not in ("cells", "all"):
        raise InputError(
            f"--at and --cell do not apply to --show {show}.", "Use them with --show cells or all."
        )
    if side is not None and not MIN_FIGURE_SIDE <= side <= MAX_FIGURE_SIDE:
        raise InputError(
            f"a side of {side:,} px is out of range.",
            f"Give --side from {MIN_FIGURE_SIDE} to {MAX_FIGURE_SIDE}.",
        )


def _scene(detector: Detector, size: Shape | None, shape: ShapeLike | None) -> Scene:
    if size is None:
        lattice = detector.lattice(shape)
        return Scene(lattice, Placement(*lattice.shape, *lattice.shape, *lattice.shape))
    placement = detector.place(*size, shape)
    try:
        return Scene(detector.lattice(placement.shape, skip_empty=shape is None), placement)
    except InputError as error:
        if shape is not None:
            raise
        remedy = f"Use another picture, or resize this one with --shape {detector.input.shape}."
        raise InputError(error.cause, remedy) from None


def _levels(scene: Scene, numbers: Iterable[int] | None) -> tuple[list[Level], list[str]]:
    """The chosen levels that have cells, and a note on those that have none."""
    chosen = scene.lattice.select(numbers)
    drawn = [level for level in chosen if level.count]
    if len(drawn) == len(chosen):
        return drawn, []
    empty = [level for level in chosen if not level.count]
    cause = f"{scene.lattice.shape} has no cell on {_named(empty)}"
    if not drawn:
        usual = scene.lattice.detector.input.shape
        raise InputError(f"{cause}.", f"Choose a lower --level, or resize with --shape {usual}.")
    return drawn, [f"skipped {counted(len(empty), 'level')}: {cause}."]


def _named(levels: Sequence[Level]) -> str:
    return f"level{'s' * (len(levels) > 1)} {', '.join(str(level.number) for level in levels)}"


def _chosen(
    scene: Scene, level: Level, at: Sequence[Sequence[float]], cells: Sequence[Sequence[float]]
) -> list[Cell]:
    """The cells of `level` that are named, or whose centers are nearest to the points."""
    height, width = scene.shape
    for x, y in at:
        if not (0 <= x <= width and 0 <= y <= height):
            raise InputError(
                f"--at {x:g},{y:g} is outside the picture.",
                f"Give X from 0 to {width}, then Y from 0 to {height}.",
            )
    for row, column in cells:
        if row not in range(level.rows) or column not in range(level.columns):
            raise InputError(
                f"level {level.number} has no cell {row:g},{column:g}.",
                f"Give a row from 0 to {level.rows - 1}, then a column from 0 to "
                f"{level.columns - 1}, or choose another --level.",
            )
    points = to_tensor(np.array(at, np.float64).reshape(-1, 2), scene.placement).tolist()
    return [*(level.cell_at(x, y) for x, y in points), *((int(r), int(c)) for r, c in cells)]


def _objects(
    boxes: ArrayLike | None, dataset: Dataset | None, picture: Picture, shape: Shape
) -> tuple[Floats, list[str]]:
    """(M, 4) boxes, given or found in the dataset, and the name of each one's class."""
    given = as_boxes([] if boxes is None else boxes)
    if dataset is None:
        return given, [""] * len(given)
    if picture is None or isinstance(picture, Image.Image) or is_stream(picture):
        raise InputError(
            "a dataset's boxes are found by the picture's file name.",
            "Name the picture's file, or give its boxes with --box.",
        )
    from anchorcli.datasets.image_files import one_image

    image = one_image(dataset, picture, shape)
    names = [image.classes[label] for label in image.label]
    return np.concatenate([image.boxes, given]), names + [""] * len(given)


def _matches(
    scene: Scene,
    levels: Sequence[Level],
    boxes: Floats,
    names: Sequence[str],
    notes: list[str],
) -> list[Layer]:
    """Match (M, 4) `boxes` on every level, and lay them out with their anchors on `levels`."""
    from anchorcli.matching import match
    from anchorcli.matching.box_notes import box_notes
    from anchorcli.matching.low_quality import flood_note

    if not len(boxes):
        notes.append("this picture has no objects to match.")
    anchors = Anchors.of(scene.lattice)
    found = match(anchors, to_tensor(boxes, scene.placement))
    notes += [f"{message}." for message in box_notes(boxes, scene.shape, "picture")]
    if flood := flood_note("this detector", anchors.detector, found):
        notes.append(flood)

    def shown(indices: Ints) -> Floats:
        within = [(level.start <= indices) & (indices < level.stop) for level in levels]
        corners = anchors.boxes[np.unique(indices[np.any(within, 0)])]
        corners[:, 2:] += anchors.detector.recipe.inclusive
        return to_image(corners, scene.placement)

    positives = shown(found.pairs[:, 0])
    if found.known:
        best = shown(found.best_anchor[~found.covered])
        layers = anchor_layers(positives, shown(found.ignored[:, 0]), best)
        layers += object_layers(boxes, names, list(found.status), list(found.reason))
    else:
        notes.append(
            "this detector's matching is not known: the cell centers in each box are drawn."
        )
        layers = center_layers(boxes, names, found.covered, positives)
    return [layer for layer in layers if len(layer.boxes) or layer.points is not None]
