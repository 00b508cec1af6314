"""`anchorcli loss`."""

from dataclasses import fields
from pathlib import Path
from typing import Annotated

import anchorcli
from anchorcli.base.errors import InputError
from anchorcli.base.text import counted
from anchorcli.cli.options import (
    JsonOption,
    ShapeOption,
    Values,
    number,
    numbers,
    output,
    parameter,
)
from anchorcli.cli.options.detectors import DetectorOptions
from anchorcli.cli.output.guard import Outputs
from anchorcli.cli.output.printing import note
from anchorcli.reports.description import Column, Report, Styled, Table

_DIVERGED = 1e4  # A larger loss is shown with an exponent, so that the table keeps its width.


def loss(
    detectors: DetectorOptions,
    deltas: Annotated[
        Path | None, parameter("DELTAS", "The box outputs: an NPY file of (images, anchors, 4).")
    ] = None,
    logits: Annotated[
        Path | None,
        parameter("LOGITS", "The class outputs: an NPY file of (images, anchors, 1 + classes)."),
    ] = None,
    boxes: Annotated[
        list[Values] | None,
        numbers(
            "--box X1,Y1,X2,Y2", "A ground-truth box of class 1, in a single image. Repeatable."
        ),
    ] = None,
    box_file: Annotated[
        Path | None,
        parameter(
            "--box-file FILE",
            "The ground truth, as a CSV of image,class,x1,y1,x2,y2. Images count from 0 in the "
            "batch, classes from 1, and boxes are in input pixels.",
        ),
    ] = None,
    shape: ShapeOption = None,
    alpha: Annotated[float, number("--alpha NUMBER", "Weight of the location loss.")] = 1,
    negative_ratio: Annotated[
        float, number("--negative-ratio NUMBER", "Hard negatives to keep per positive.")
    ] = 3,
    classes: Annotated[
        int | None,
        parameter("--classes N", "Number of object classes, if you give no LOGITS.", min=1),
    ] = None,
    per_anchor: Annotated[
        Path | None,
        parameter(
            "--per-anchor FILE", "Also write the loss of each anchor that counts, as .csv or .json."
        ),
    ] = None,
    image: Annotated[
        Path | None,
        parameter("--image FILE", "Draw the positives and hard negatives on this image."),
    ] = None,
    index: Annotated[
        int | None, parameter("--index N", "Position of --image in the batch. Defaults to 0.")
    ] = None,
    path: Annotated[
        Path | None, output("Write the drawing to this .png, .jpg or .webp, not IMAGE.loss.png.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Compute SSD's MultiBox loss, with hard negative mining.

    It shows the positives, negatives and loss of each level, and what the loss would be without
    mining. Without DELTAS and LOGITS, it uses the all-zero outputs of an untrained network.

    Example: anchorcli loss deltas.npy logits.npy --box-file boxes.csv -p ssd300
    """
    if bool(boxes) == bool(box_file):
        raise InputError(
            "the ground truth must come from one place.",
            "Pass --box X1,Y1,X2,Y2 or --box-file FILE.",
        )
    name, detector = detectors.one(required=True)
    outputs = Outputs(deltas, logits, box_file, image, *detectors.files, as_json=as_json)
    outputs.add_text(per_anchor, ".csv", ".json")
    if image:
        from anchorcli.io.images import LazyImage

        path = outputs.add_figure(path, image, "loss")
        photo = LazyImage(image)
        size = photo.shape
    elif path or index is not None:
        raise InputError("-o and --index apply only to an image.", "Add --image FILE.")
    anchors = detector.anchors(detector.place(*size, shape).shape if image else shape)
    objects = anchorcli.read_labeled_boxes(box_file) if box_file else None
    with detectors.explaining_counts(shape):
        result = anchorcli.multibox_loss(
            anchors,
            objects.boxes if objects else boxes or [],
            objects.label if objects else [1] * len(boxes or []),
            *(anchorcli.read_tensor(file) for file in (deltas, logits) if file),
            image=objects.image if objects else None,
            alpha=alpha,
            negative_ratio=negative_ratio,
            classes=classes,
        )
    if path:
        from anchorcli.drawing.overlays.training import PANEL_SIDE

        reduced, title = photo.pixels(PANEL_SIDE / max(size)), Path(name).name
        figure = anchorcli.draw_loss(reduced, result, index or 0, shape=size, title=title)
        anchorcli.write_image(figure, path)
    if per_anchor:
        result.write_per_anchor(per_anchor)
    if boxes and logits:
        note("each --box is of class 1. Use --box-file to give other classes.")
    note(*(f"{message}." for message in result.notes))
    outputs.print(_describe(name, result, path))
    if path and not as_json:
        note(f"wrote {path}")


def _describe(name: str, result: "anchorcli.Loss", path: Path | None) -> Report:
    keys = [field.name for field in fields(anchorcli.LossTerms)]
    columns = [Column(key, heading="mined") if key == "hard_negatives" else key for key in keys]
    *rows, total = (
        [level, *(_figure(getattr(terms, key)) for key in keys)]
        for level, terms in (*result.levels.items(), ("all", result))
    )
    shape, images = result.anchors.shape, len(result.cross_entropy)
    title = f"{name} at {shape}: {counted(len(result.boxes), 'box')} in {counted(images, 'image')}"
    table = Table(["level", *columns], rows, title, total)
    data = {"shape": shape, "images": images, "alpha": result.alpha}
    data |= {key: getattr(result, key) for key in keys} | {"levels": table, "path": path}
    screen: list[Table | str] = [table]
    if positives := result.positives:
        text = {key: _figure(getattr(result, key)).text for key in keys}
        screen += [
            f"loss = confidence {text['confidence']} + {result.alpha:g} x location "
            f"{text['location']} = {text['total']}, with N = {positives:,}",
            f"There are {result.negatives / positives:,.1f} negatives per positive, "
            f"and mining keeps {result.hard_negatives / positives:,.3g}.",
        ]
    return Report(data, Table(table.columns, [*rows, total]), screen)


def _figure(value: float) -> Styled:
    if isinstance(value, int):
        return Styled(value, f"{value:,}")
    return Styled(value, f"{value:,.3f}" if value < _DIVERGED else f"{value:.3g}")
