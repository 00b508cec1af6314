"""`anchorcli crop`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from anchorcli.base.errors import InputError
from anchorcli.base.files import is_stream
from anchorcli.cli.options.datasets import DatasetOption, DatasetOptions
from anchorcli.cli.options.values import (
    JsonOption,
    SeedOption,
    ShapeOption,
    Values,
    numbers,
    output,
)
from anchorcli.cli.output.figures import figure_path
from anchorcli.cli.output.guard import check_dataset_spared
from anchorcli.cli.output.printing import Cell, Table, note, print_json, report, share

if TYPE_CHECKING:
    from anchorcli.training.crop import Crop, Crops

_HEADERS = (
    "crop",
    "mode",
    "min_iou",
    "fallback",
    "x1",
    "y1",
    "x2",
    "y2",
    "area",
    "flipped",
    "boxes",
)


def crop(
    picture: Annotated[Path, typer.Argument(metavar="PICTURE", help="The picture to crop.")],
    reading: DatasetOptions,
    dataset: DatasetOption = None,
    boxes: Annotated[
        list[Values] | None,
        numbers("--box", "X1,Y1,X2,Y2", "Instead of --dataset: a box in the picture. Repeats."),
    ] = None,
    count: Annotated[int, typer.Option("--count", "-n", metavar="N", help="How many crops.")] = 12,
    seed: SeedOption = 0,
    shape: ShapeOption = None,
    every_object: Annotated[
        bool, typer.Option("--every-object", help="Every object kept must reach the IoU, not one.")
    ] = False,
    path: Annotated[
        Path | None, output("A .png, .jpg or .webp; NAME.crops.png by default, unless --json.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Show SSD's random crops of a picture, as a contact sheet.

    A crop is the whole image, a patch with a minimum IoU or a free patch, stretched to --shape
    (300x300 by default) and flipped half the time. Windows are in the picture's pixels.

    Example: anchorcli crop photo.jpg --dataset instances.json -n 12 --seed 1
    """
    from anchorcli.base.boxes import as_boxes
    from anchorcli.datasets.image_files import one_image
    from anchorcli.drawing.overlays.crops import MAX_TILES, PICTURE_SIDE, draw_crops
    from anchorcli.io.images import open_picture, write_image
    from anchorcli.matching.inputs import box_notes
    from anchorcli.training.crop import SSD_SHAPE, fallback_summary, sample_crops

    if bool(boxes) == bool(dataset) or (boxes and reading != DatasetOptions()):
        raise InputError(
            "the picture's objects must come from one place.",
            "Pass --dataset DATASET with its options, or --box X1,Y1,X2,Y2.",
        )
    named = path
    if path or not as_json:
        path = figure_path(path, picture, "crops", [dataset], as_json=as_json)
    size, pixels = open_picture(picture)
    if dataset:
        whole = reading.read(dataset)
        check_dataset_spared([named], whole, dataset, reading.images, picture)
        own = one_image(whole, picture, size)
        objects, classes = own.boxes, [own.classes[label] for label in own.label]
    else:
        objects, classes = as_boxes(boxes or []), None
        for message in box_notes(objects, size, "picture"):
            note(f"{message}.")
    crops = sample_crops(
        objects,
        size,
        count,
        shape=shape or SSD_SHAPE,
        seed=seed,
        every_object=every_object,
    )
    if not len(crops.boxes):
        note("no crop holds the center of an object.")
    if path:
        reduced = pixels(PICTURE_SIDE / min(size))
        write_image(draw_crops(reduced, crops, classes, title=picture.name), path)
        if is_stream(path):
            return
    if as_json:
        print_json(_data(crops, classes, path))
        return
    title = f"{picture.name}: {size} to {crops[0].shape}"
    report(None, Table(_HEADERS, [_row(*each) for each in enumerate(crops)], title), as_json=False)
    note(f"{fallback_summary(crops)}.")
    note(f"wrote {path}" + f", with the first {MAX_TILES}" * (len(crops) > MAX_TILES))


def _row(number: int, crop: "Crop") -> list[Cell]:
    fallback, flipped = ("yes" if flag else "no" for flag in (crop.fallback, crop.flipped))
    return [
        number,
        crop.mode,
        crop.min_iou,
        fallback,
        *crop.window,
        share(crop.area),
        flipped,
        len(crop.boxes),
    ]


def _data(crops: "Crops", classes: list[str] | None, path: Path | None) -> dict[str, object]:
    records = [
        {
            "mode": crop.mode,
            "min_iou": crop.min_iou,
            "fallback": crop.fallback,
            "window": crop.window,
            "flipped": crop.flipped,
            "boxes": crop.boxes,
            "objects": crop.objects,
            "classes": classes and [classes[k] for k in crop.objects],
        }
        for crop in crops
    ]
    return {
        "path": path,
        "image_shape": crops[0].image_shape,
        "shape": crops[0].shape,
        "fallback_share": crops.fallback.mean(),
        "crops": records,
    }
