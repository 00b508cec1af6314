"""`anchorcli decode`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypedDict

import typer

from anchorcli.base.errors import InputError
from anchorcli.base.files import check_output, is_stream
from anchorcli.base.shapes import Shape
from anchorcli.base.text import counted, printable
from anchorcli.cli.anchor_counts import explaining_counts
from anchorcli.cli.options.detectors import DetectorOptions
from anchorcli.cli.options.tensors import TensorOptions
from anchorcli.cli.options.values import ImageShapeOption, JsonOption, ShapeOption, number, output
from anchorcli.cli.output.printing import Styled, Table, note, print_json, report
from anchorcli.detector.model import Detector
from anchorcli.detector.output_rules import Activation, BoxForm, Layout, YoloDecoding

if TYPE_CHECKING:
    from anchorcli.decoding.detections import Decoded, Detections

_ON_SCREEN = 50
_TRAINED_ANCHORS = (
    "training may have replaced these anchors. If the sizes look wrong, pass the trained ones "
    "to --anchors: model.model[-1].anchors times each stride in a YOLOv5 or YOLOv7 checkpoint, "
    "or anchors= by each mask= in a Darknet cfg"
)


class _Reading(TypedDict):
    shape: Shape | None
    image_shape: Shape | None
    layout: Layout | None
    boxes: BoxForm | None


def decode(
    raw: Annotated[
        list[Path],
        typer.Argument(metavar="RAW", help="NPY or .bin tensors: joined, or one a level."),
    ],
    detectors: DetectorOptions,
    tensors: TensorOptions,
    shape: ShapeOption = None,
    image: Annotated[
        Path | None,
        typer.Option("--image", metavar="FILE", help="The picture that the model was given."),
    ] = None,
    image_shape: ImageShapeOption = None,
    activation: Annotated[
        Activation | None,
        typer.Option(metavar="NAME", help="What the scores still need: sigmoid, softmax or none."),
    ] = None,
    min_score: Annotated[
        float | None, number("--min-score", "Keep scores from this up.", high=1)
    ] = None,
    nms_iou: Annotated[
        float | None, number("--nms-iou", "Suppress overlaps above this IoU.", high=1)
    ] = None,
    no_nms: Annotated[bool, typer.Option("--no-nms", help="List every candidate.")] = False,
    every: Annotated[
        bool, typer.Option("--all", help="Write every anchor's box to -o, in tensor pixels.")
    ] = False,
    path: Annotated[
        Path | None, output("Draw into this .png, .jpg or .webp; with --all, an .npy.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Turn a model's raw outputs into detections.

    Boxes are xyxy in the picture's pixels, or without one in the tensor's. Layouts, and outputs
    that are already activated or decoded, are recognized.

    Example: anchorcli decode boxes.npy scores.npy -p ssd300 --image photo.jpg
    """
    from anchorcli.decoding import decoder as decoding

    source = detectors.source(required=True)
    name, detector = detectors.apply(source)
    filters = {"--activation": activation, "--min-score": min_score, "--nms-iou": nms_iou}
    given = [flag for flag, value in filters.items() if value is not None] + ["--no-nms"] * no_nms
    _check_usage(path, every, given, [*raw, *(tensors.scores or ()), image, *detectors.files])
    image_shape = _picture_shape(image, image_shape)
    values, scores = tensors.read(raw)
    reading = _Reading(
        shape=shape, image_shape=image_shape, layout=tensors.layout, boxes=tensors.boxes
    )
    with explaining_counts(source, detectors.edits, shape):
        if every and path:
            decoded = decoding.decode_all(detector, values, scores, **reading)
            _say(decoded, detector, own_anchors=bool(detectors.anchors))
            _write_all(decoded, path, as_json)
            return
        detections = decoding.decode(
            detector,
            values,
            scores,
            **reading,
            activation=activation,
            min_score=min_score,
            nms_iou=nms_iou,
            nms=not no_nms,
        )
    _say(detections, detector, own_anchors=bool(detectors.anchors))
    if path:
        _draw(detections, image, path, Path(name).name)
    _print(detections, name, as_json)


def _check_usage(
    path: Path | None, every: bool, filters: list[str], inputs: list[Path | None]
) -> None:
    if every and filters:
        raise InputError(
            f"--all decodes every anchor, so {filters[0]} does not apply.", "Drop one."
        )
    if {"--nms-iou", "--no-nms"} <= set(filters):
        raise InputError("--no-nms contradicts --nms-iou.", "Leave one of them out.")
    if path and is_stream(path):
        raise InputError("standard output carries the result.", "Give -o a file's name.")
    if every != bool(path and path.suffix.lower() == ".npy"):
        raise InputError(
            "--all writes an NPY file, and nothing else does.",
            "Pass --all -o boxes.npy for every anchor, or -o out.png to draw the detections.",
        )
    if path and every:
        check_output(path, inputs)
    elif path:
        from anchorcli.io.images import check_image_output

        check_image_output(path, inputs)


def _picture_shape(image: Path | None, given: Shape | None) -> Shape | None:
    if image is None:
        return given
    from anchorcli.io.images import image_shape

    if is_stream(image):
        raise InputError("--image cannot be standard input.", "Name the picture's file.")
    shape = image_shape(image)
    if given not in (None, shape):
        raise InputError(f"it is {shape}, not {given}.", "Leave --image-shape out.", path=image)
    return shape


def _say(result: "Decoded", detector: Detector, *, own_anchors: bool) -> None:
    for message in result.notes:
        note(message)
    if isinstance(detector.decoding, YoloDecoding) and result.used_anchors and not own_anchors:
        note(_TRAINED_ANCHORS)


def _write_all(result: "Decoded", path: Path, as_json: bool) -> None:
    from anchorcli.io.npy import write_npy

    write_npy(result.boxes.clip(-3e38, 3e38).astype("float32"), path)
    if as_json:
        print_json({"path": path, "shape": result.shape, "anchors": len(result)})
    else:
        print(printable(str(path)))


def _draw(detections: "Detections", image: Path | None, path: Path, title: str) -> None:
    from anchorcli.drawing.layout import DEFAULT_SIDE
    from anchorcli.drawing.overlays.boxes import draw_detections
    from anchorcli.io.images import read_image, write_image

    picture = read_image(image, scale=DEFAULT_SIDE / max(detections.image_shape)) if image else None
    write_image(draw_detections(detections, picture, title=title), path)


def _print(detections: "Detections", name: str, as_json: bool) -> None:
    fields = (detections.anchors, detections.classes, detections.scores, detections.boxes)
    rows = list(zip(*(f.tolist() for f in (*fields, detections.keypoints)), strict=True))
    if as_json:
        keys = ("anchor", "class", "score", "box", "keypoints")
        listed = [dict(zip(keys, row, strict=True)) for row in rows]
        shapes = {"shape": detections.shape, "image_shape": detections.image_shape}
        print_json({**shapes, "detections": listed})
        return
    headers = ("anchor", "class", "score", "x1", "y1", "x2", "y2")
    piped = [
        [anchor, label, score, *box, " ".join(f"{x:z.3f},{y:z.3f}" for x, y in points)]
        for anchor, label, score, box, points in rows
    ]
    shown = [
        [anchor, label, Styled(score, f"{score:.3f}"), *(Styled(v, f"{v:z.1f}") for v in box)]
        for anchor, label, score, box, _ in rows[:_ON_SCREEN]
    ]
    title = f"{name}: {counted(len(rows), 'detection')} in {detections.image_shape}"
    screen: list[Table | str] = [Table(headers, shown, title) if rows else title]
    if len(rows) > _ON_SCREEN:
        screen.append(f"and {len(rows) - _ON_SCREEN:,} more; --json or a pipe gives them all")
    elif detections.keypoints.size:
        points = counted(detections.keypoints.shape[1], "keypoint")
        screen.append(f"--json or a pipe gives the {points} of each")
    report(None, Table((*headers, "keypoints"), piped), as_json=False, screen=screen)
