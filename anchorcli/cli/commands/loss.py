"""`anchorcli loss`."""

from pathlib import Path
from typing import Annotated

import typer

from anchorcli.base.errors import InputError
from anchorcli.base.files import check_output, is_stream
from anchorcli.cli.anchor_counts import explaining_counts
from anchorcli.cli.options.detectors import DetectorOptions
from anchorcli.cli.options.values import JsonOption, ShapeOption, number, output
from anchorcli.cli.output.figures import figure_path
from anchorcli.cli.output.guard import check_distinct
from anchorcli.cli.output.printing import note


def loss(
    detectors: DetectorOptions,
    box_file: Annotated[
        Path,
        typer.Option(
            metavar="FILE",
            help="A CSV of image,class,x1,y1,x2,y2: batch index, class from 1, tensor pixels.",
        ),
    ],
    deltas: Annotated[
        Path | None, typer.Argument(metavar="DELTAS", help="NPY of images x anchors x 4.")
    ] = None,
    logits: Annotated[
        Path | None,
        typer.Argument(metavar="LOGITS", help="NPY of images x anchors x (1 + classes)."),
    ] = None,
    shape: ShapeOption = None,
    alpha: Annotated[float, number("--alpha", "The weight of the location loss.")] = 1,
    negative_ratio: Annotated[
        float, number("--negative-ratio", "Negatives mined for each positive of an image.")
    ] = 3,
    classes: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Without tensors: the classes, background aside."),
    ] = None,
    per_anchor: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write each counted anchor as CSV.")
    ] = None,
    image: Annotated[
        Path | None,
        typer.Option("--image", metavar="FILE", help="Draw positives and hard negatives on it."),
    ] = None,
    index: Annotated[
        int | None,
        typer.Option(metavar="N", help="The index of --image in the batch; 0 if unsaid."),
    ] = None,
    path: Annotated[
        Path | None, output("With --image: a .png, .jpg or .webp; NAME.loss.png by default.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Compute SSD's MultiBox loss, with hard negative mining.

    Shows positives against negatives, the loss by level, and the loss without mining. Without
    tensors, it uses an untrained network's all-zero outputs.

    Example: anchorcli loss deltas.npy logits.npy --box-file boxes.csv -p ssd300
    """
    from anchorcli.cli.loss_report import report_loss, write_per_anchor
    from anchorcli.io.box_files import read_labeled_boxes
    from anchorcli.io.npy import read_npy
    from anchorcli.training.loss import multibox_loss

    source = detectors.source(required=True)
    name, detector = detectors.apply(source)
    inputs = [deltas, logits, box_file, image, *detectors.files]
    if image:
        from anchorcli.io.images import open_picture, write_image

        path = figure_path(path, image, "loss", inputs, as_json=as_json)
        size, pixels = open_picture(image)
    elif path or index is not None:
        raise InputError("-o and --index apply only to a picture.", "Add --image FILE.")
    if per_anchor:
        check_output(per_anchor, inputs)
        check_distinct(path, per_anchor, as_json=as_json)

    anchors = detector.anchors(detector.place(*size, shape).shape if image else shape)
    objects = read_labeled_boxes(box_file)
    with explaining_counts(source, detectors.edits, shape):
        result = multibox_loss(
            anchors,
            objects.boxes,
            objects.label,
            *(read_npy(file) for file in (deltas, logits) if file),
            image=objects.image,
            alpha=alpha,
            negative_ratio=negative_ratio,
            classes=classes,
        )
    if image and path:
        from anchorcli.drawing.overlays.loss import PANEL_SIDE, draw_loss

        picture = pixels(PANEL_SIDE / max(size))
        write_image(draw_loss(picture, result, index or 0, shape=size, title=Path(name).name), path)
    if per_anchor:
        write_per_anchor(result, per_anchor)
    for message in result.notes:
        note(f"{message}.")
    if not any(file and is_stream(file) for file in (path, per_anchor)):
        report_loss(name, result, path, as_json=as_json)
