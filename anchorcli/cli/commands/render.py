"""`anchorcli render`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import anchorcli
from anchorcli.base.errors import InputError
from anchorcli.base.public_names import file_name
from anchorcli.base.text import shell_word
from anchorcli.cli.options import (
    BoxesOption,
    JsonOption,
    LevelsOption,
    ShapeOption,
    Values,
    numbers,
    output,
    parameter,
)
from anchorcli.cli.options.datasets import DatasetOption, DatasetOptions
from anchorcli.cli.options.detectors import DetectorOptions
from anchorcli.cli.output.guard import Outputs
from anchorcli.cli.output.printing import note
from anchorcli.drawing import FIGURE_ENDINGS, Show
from anchorcli.reports.description import Report


def render(
    detectors: DetectorOptions,
    datasets: DatasetOptions,
    pictures: Annotated[
        list[Path] | None,
        parameter("IMAGE...", "The images to draw on. Defaults to a blank input."),
    ] = None,
    show: Annotated[
        Show | None,
        parameter(
            "--show VIEW",
            "What to draw: cells (the anchors of a few cells, the default), centers (a dot per "
            "cell), base (the anchor shapes), all (every anchor) or matches (anchors per object).",
        ),
    ] = None,
    levels: LevelsOption = None,
    shape: ShapeOption = None,
    at: Annotated[
        list[Values] | None,
        numbers("--at X,Y", "Draw the cell nearest this pixel of the image. Repeatable."),
    ] = None,
    cells: Annotated[
        list[Values] | None, numbers("--cell ROW,COLUMN", "Draw this cell. Repeatable.")
    ] = None,
    samples: Annotated[
        int | None,
        parameter(
            "--samples N",
            "Draw N cells at fixed places, from 1 to 5, even if they overlap. "
            "Defaults to as many as fit apart.",
        ),
    ] = None,
    boxes: BoxesOption = None,
    dataset: DatasetOption = None,
    side: Annotated[
        int | None, parameter("--side PIXELS", "Limit the figure's width and height to this.")
    ] = None,
    path: Annotated[
        Path | None,
        output(
            "Write this .png, .jpg, .webp or .svg file, or an .html page to explore. "
            "Defaults to IMAGE.anchors.png. For several images, name a folder."
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Draw the anchors on an image, with one panel per level.

    With --dataset or --box, it draws each object and the anchors that training assigns to it.
    --dataset needs -p or -c.

    Example: anchorcli render photo.jpg --level 6
    """
    detector, origin = detectors.recorded(detectors.source(required=dataset is not None))
    name, changes = file_name(origin.name), origin.changes()
    options = " ".join(["-c" if detectors.configs else "-p", shell_word(name), *changes])
    outputs = Outputs(*pictures or (), dataset, *detectors.files, as_json=as_json)
    figures = _figures(pictures or [None], path, outputs)
    if dataset is None and datasets != DatasetOptions():
        raise InputError(
            "options such as --split and --images apply only to a dataset.",
            "Add --dataset, or use --shape to set the size of a blank input.",
        )
    labels = datasets.read(dataset, outputs, pictures[0] if pictures else None) if dataset else None
    written = []
    for figure, image in figures.items():
        try:
            result = anchorcli.render(
                detector,
                image,
                show=show,
                levels=levels,
                shape=shape,
                at=at or (),
                cells=cells or (),
                samples=samples,
                boxes=boxes or None,
                dataset=labels,
                side=side,
                title=" ".join([name, *changes]),
                options=options,
            )
        except InputError as error:
            error.path = error.path or (image if len(figures) > 1 else None)
            raise
        result.save(figure)
        note(*(f"{image}: {text}" if len(figures) > 1 else text for text in result.notes))
        keys = "show", "shape", "image_shape", "levels", "cells"
        written.append({"path": figure} | {key: getattr(result, key) for key in keys})
        if not as_json:
            outputs.print(Report(None, figure.as_posix()))
    if as_json:
        outputs.print(Report(written[0] if len(written) == 1 else {"figures": written}, ""))


def _figures(
    images: Sequence[Path | None], path: Path | None, outputs: Outputs
) -> dict[Path, Path | None]:
    """The image of each file to write."""
    if len(images) > 1 and path and not path.is_dir():
        raise InputError(
            "several images need a folder.", "Create it, or name another with -o.", path=path
        )
    figures: dict[Path, Path | None] = {}
    for image in images:
        figure = outputs.add_figure(path, image, "anchors", FIGURE_ENDINGS)
        if (first := figures.setdefault(figure, image)) != image:
            raise InputError(
                f"{first} and {image} would both be drawn to {figure}.", "Draw them one at a time."
            )
    return figures
