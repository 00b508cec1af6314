"""`anchorcli crop`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import anchorcli
from anchorcli.base.errors import InputError
from anchorcli.cli.options import (
    BoxesOption,
    JsonOption,
    SeedOption,
    ShapeOption,
    output,
    parameter,
)
from anchorcli.cli.options.datasets import DatasetOption, DatasetOptions
from anchorcli.cli.options.detectors import DetectorOptions
from anchorcli.cli.output.guard import Outputs
from anchorcli.cli.output.printing import note
from anchorcli.reports.description import CORNERS, Column, Columns, Medium, Report, Table, share

_COLUMNS: Columns = (
    Column("crop", Medium.TABLES),
    "mode",
    Column("min_iou", heading="min IoU"),
    "fallback",
    Column("window", parts=CORNERS),
    Column("area", Medium.TABLES),
    "flipped",
    Column("boxes", Medium.TABLES),
    *(Column(key, Medium.JSON) for key in ("boxes", "objects", "classes", "shape", "placed")),
)


def crop(
    image: Annotated[Path, parameter("IMAGE", "The image to crop.")],
    detectors: DetectorOptions,
    datasets: DatasetOptions,
    dataset: DatasetOption = None,
    boxes: BoxesOption = None,
    count: Annotated[int, parameter("--count -n N", "Number of crops to draw.")] = 12,
    seed: SeedOption = 0,
    shape: ShapeOption = None,
    every_object: Annotated[
        bool,
        parameter("--every-object", "Require the minimum IoU of every kept object, not just one."),
    ] = False,
    path: Annotated[
        Path | None,
        output("Write this .png, .jpg or .webp file. Defaults to IMAGE.crops.png, unless --json."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Draw the random crops that training makes of an image.

    With -p or -c, they are that detector's own zooms and crops, without the boxes that it drops.
    Otherwise they are the SSD paper's: the whole image or a patch of it, stretched to --shape
    (300x300 by default) and flipped half the time. The table gives each in the image's pixels.

    Example: anchorcli crop photo.jpg --dataset instances.json -n 12 --seed 1
    """
    from anchorcli.base.boxes import as_boxes
    from anchorcli.drawing.overlays.training import MAX_TILES, PICTURE_SIDE
    from anchorcli.io.images import LazyImage
    from anchorcli.matching.inputs import box_notes
    from anchorcli.training.crop import fallback_summary

    if bool(boxes) == bool(dataset) or (boxes and datasets != DatasetOptions()):
        raise InputError(
            "the image's objects must come from one place.",
            "Pass --dataset DATASET with its options, or --box X1,Y1,X2,Y2.",
        )
    detector = detectors.one(required=True).detector if detectors.given or detectors.edits else None
    outputs = Outputs(image, dataset, *detectors.files, as_json=as_json)
    if path or not as_json:
        path = outputs.add_figure(path, image, "crops")
    photo = LazyImage(image)
    size = photo.shape
    if dataset:
        own = anchorcli.one_image(datasets.read(dataset, outputs, image), image, size)
        objects, classes = own.boxes, [own.classes[label] for label in own.label]
    else:
        objects, classes = as_boxes(boxes or []), None
        note(*(f"{message}." for message in box_notes(objects, size, "image")))
    crops = anchorcli.sample_crops(
        objects, size, count, detector=detector, shape=shape, seed=seed, every_object=every_object
    )
    if not len(crops.boxes):
        note("no crop keeps an object.")
    if detector and detector.training:
        note(*(f"{message}." for message in detector.training.notes))
    if path:
        sheet = anchorcli.draw_crops(
            photo.pixels(PICTURE_SIDE / min(size)), crops, classes, title=image.name
        )
        anchorcli.write_image(sheet, path)
    shape = crops[0].shape if (crops.shapes == crops.shapes[0]).all() else None
    table = Table(
        _COLUMNS, _rows(crops, classes), f"{image.name}: {size} to {shape or 'several sizes'}"
    )
    data = {"path": path, "image_shape": size, "shape": shape}
    outputs.print(Report(data | {"fallback_share": crops.fallback.mean(), "crops": table}, table))
    if not as_json:
        drawn = f", with the first {MAX_TILES}" if len(crops) > MAX_TILES else ""
        if crops.kind in ("ssd-paper", "patch"):
            note(f"{fallback_summary(crops)}.")
        elif crops.kind == "mosaic":
            note("the mosaic's other three images are drawn gray.")
        note(f"wrote {path}{drawn}")


def _rows(crops: "anchorcli.Crops", classes: list[str] | None) -> Iterator[list[object]]:
    for number, each in enumerate(crops):
        patch = each.mode, each.min_iou, each.fallback, each.window, share(each.area), each.flipped
        names = classes and [classes[k] for k in each.objects]
        yield [
            number,
            *patch,
            len(each.boxes),
            each.boxes,
            each.objects,
            names,
            each.shape,
            each.placed,
        ]
