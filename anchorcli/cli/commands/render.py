"""`anchorcli render`."""

from pathlib import Path
from typing import Annotated

import typer

from anchorcli.base.errors import InputError
from anchorcli.base.files import is_stream
from anchorcli.base.text import printable
from anchorcli.cli.options.datasets import DatasetOption, DatasetOptions
from anchorcli.cli.options.detectors import DetectorOptions
from anchorcli.cli.options.values import (
    JsonOption,
    LevelsOption,
    ShapeOption,
    Values,
    numbers,
    output,
)
from anchorcli.cli.output.figures import figure_path
from anchorcli.cli.output.guard import check_dataset_spared
from anchorcli.cli.output.printing import note, print_json
from anchorcli.drawing import Show


def render(
    detectors: DetectorOptions,
    reading: DatasetOptions,
    picture: Annotated[
        Path | None,
        typer.Argument(metavar="PICTURE", help="Without one, a blank --shape is drawn on."),
    ] = None,
    show: Annotated[
        Show | None,
        typer.Option(
            "--show", metavar="VIEW", help="cells (the default), centers, base, all or matches."
        ),
    ] = None,
    levels: LevelsOption = None,
    shape: ShapeOption = None,
    at: Annotated[
        list[Values] | None,
        numbers("--at", "X,Y", "Show the cell nearest to this pixel of the picture. Repeats."),
    ] = None,
    cells: Annotated[
        list[Values] | None, numbers("--cell", "ROW,COLUMN", "Show this cell. Repeats.")
    ] = None,
    boxes: Annotated[
        list[Values] | None,
        numbers("--box", "X1,Y1,X2,Y2", "An object to match, in the picture's pixels. Repeats."),
    ] = None,
    dataset: DatasetOption = None,
    side: Annotated[
        int | None,
        typer.Option("--side", metavar="PIXELS", help="The figure's longer side, at most."),
    ] = None,
    path: Annotated[
        Path | None, output("A .png, .jpg or .webp file; NAME.anchors.png by default.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Draw the anchors on a picture, with a panel for each level.

    With --dataset or --box, it draws each object and the anchors that training gives it.

    Example: anchorcli render photo.jpg --level 6
    """
    from anchorcli.drawing import render as rendering

    name, detector = detectors.one()
    figure = figure_path(path, picture, "anchors", [dataset, *detectors.files], as_json=as_json)
    if dataset is None and reading != DatasetOptions():
        raise InputError(
            "--dataset-format, --split, --images and --image-shape apply only to a dataset.",
            "Add --dataset, or use --shape for the size of a blank.",
        )
    objects = None
    if dataset:
        objects = reading.read(dataset)
        check_dataset_spared([path], objects, dataset, reading.images, picture)
    result = rendering.render(
        detector,
        picture,
        show=show,
        levels=levels,
        shape=shape,
        at=at or (),
        cells=cells or (),
        boxes=boxes or None,
        dataset=objects,
        side=side,
        title=Path(name).name,
    )
    result.save(figure)
    for message in result.notes:
        note(message)
    if as_json:
        shapes = {"shape": result.shape, "image_shape": result.image_shape}
        print_json({"path": figure, "show": result.show, **shapes, "levels": result.levels})
    elif not is_stream(figure):
        print(printable(str(figure)))
