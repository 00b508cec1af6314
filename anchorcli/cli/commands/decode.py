"""`anchorcli decode`."""

from pathlib import Path
from typing import Annotated, Any

import anchorcli
from anchorcli.base.errors import InputError
from anchorcli.base.files import is_stream
from anchorcli.base.shapes import Shape, as_shape
from anchorcli.base.text import counted
from anchorcli.cli.options import JsonOption, ShapeOption, number, output, parameter
from anchorcli.cli.options.detectors import DetectorOptions
from anchorcli.cli.options.tensors import TensorOptions
from anchorcli.cli.output.guard import Outputs
from anchorcli.cli.output.printing import note
from anchorcli.cli.output.report import CORNERS, Column, Form, Report, Table
from anchorcli.detector.coders import YoloDecoding
from anchorcli.detector.output_rules import Activation

_ON_SCREEN = 50
_COLUMNS = (
    "anchor",
    "class",
    Column("score", decimals=3),
    Column("box", decimals=1, parts=CORNERS),
    Column("keypoints", Form.JSON),
    Column("keypoints", Form.PIPE),
)
_TRAINED_ANCHORS = (
    "training may have replaced these anchors. If the sizes look wrong, pass the trained ones "
    "to --anchors: model.model[-1].anchors times each stride in a YOLOv5 or YOLOv7 checkpoint, "
    "or anchors= by each mask= in a Darknet cfg"
)


def decode(
    raw: Annotated[
        list[Path],
        parameter(
            "RAW", "The model's outputs as NPY or .bin files, with all levels joined or one each."
        ),
    ],
    detectors: DetectorOptions,
    tensors: TensorOptions,
    shape: ShapeOption = None,
    image: Annotated[
        Path | None, parameter("--image FILE", "The original image, to map the boxes back onto.")
    ] = None,
    image_shape: Annotated[
        Shape | None,
        parameter("--image-shape HxW", "The original image's size, instead of --image.", as_shape),
    ] = None,
    activation: Annotated[
        Activation | None,
        parameter(
            "--activation NAME",
            "The activation that the scores still need: sigmoid, softmax or none. "
            "Detected by default.",
        ),
    ] = None,
    min_score: Annotated[
        float | None,
        number("--min-score NUMBER", "Score threshold. Defaults to the detector's.", 1),
    ] = None,
    nms_iou: Annotated[
        float | None,
        number("--nms-iou NUMBER", "IoU threshold of NMS. Defaults to the detector's.", 1),
    ] = None,
    no_nms: Annotated[bool, parameter("--no-nms", "Skip non-maximum suppression (NMS).")] = False,
    every: Annotated[
        bool, parameter("--all", "Write every anchor's decoded box to -o, in input pixels.")
    ] = False,
    path: Annotated[
        Path | None, output("Draw the detections into this .png, .jpg or .webp. --all takes .npy.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Turn a model's raw outputs into detections.

    Boxes are x1, y1, x2, y2 in the image's pixels, or in the input's if you give no image. It
    recognizes the outputs' layout, and whether they are already activated or decoded.

    Example: anchorcli decode boxes.npy scores.npy -p ssd300 --image photo.jpg
    """
    name, detector = detectors.one(required=True)
    filters = {"--activation": activation, "--min-score": min_score, "--nms-iou": nms_iou}
    given = [flag for flag, value in filters.items() if value is not None]
    _check_usage(path, every, [*given, "--no-nms"] if no_nms else given)
    outputs = Outputs(*raw, *(tensors.scores or ()), image, *detectors.files, as_json=as_json)
    if every:
        outputs.add_array(path)
    elif path:
        outputs.add_figure(path, image, "detections")
    reading: dict[str, Any] = {"shape": shape, "layout": tensors.layout, "boxes": tensors.boxes}
    reading["image_shape"] = _image_shape(image, image_shape)
    arrays = tensors.read(raw)
    with detectors.explaining_counts(shape):
        if every:
            result = anchorcli.decode_all(detector, *arrays, **reading)
        else:
            reading |= {"activation": activation, "min_score": min_score, "nms_iou": nms_iou}
            result = anchorcli.decode(detector, *arrays, **reading, nms=not no_nms)
    note(*result.notes)
    if (
        isinstance(detector.decoding, YoloDecoding)
        and result.used_anchors
        and not detectors.anchors
    ):
        note(_TRAINED_ANCHORS)
    if isinstance(result, anchorcli.Detections):
        if path:
            _draw(result, image, path, Path(name).name)
        outputs.print(_describe(name, result))
    elif path:
        from anchorcli.io.tensors import write_npy

        write_npy(result.boxes.clip(-3e38, 3e38).astype("float32"), path)
        data = {"path": path, "shape": result.shape, "anchors": len(result)}
        outputs.print(Report(data, str(path)))


def _check_usage(path: Path | None, every: bool, filters: list[str]) -> None:
    if every and filters:
        raise InputError(
            f"--all decodes every anchor, so {filters[0]} does not apply.", "Leave one of them out."
        )
    if {"--nms-iou", "--no-nms"} <= set(filters):
        raise InputError("--no-nms contradicts --nms-iou.", "Leave one of them out.")
    if path and is_stream(path):
        raise InputError("standard output carries the result.", "Give -o a file's name.")
    if every != bool(path and path.suffix.lower() == ".npy"):
        raise InputError(
            "--all and an .npy output go together.",
            "Pass --all -o boxes.npy for every anchor, or -o out.png to draw the detections.",
        )


def _image_shape(image: Path | None, given: Shape | None) -> Shape | None:
    if image is None:
        return given
    from anchorcli.io.images import image_shape

    if is_stream(image):
        raise InputError("--image cannot be standard input.", "Name the image's file.")
    shape = image_shape(image)
    if given not in (None, shape):
        raise InputError(f"it is {shape}, not {given}.", "Leave --image-shape out.", path=image)
    return shape


def _draw(result: "anchorcli.Detections", image: Path | None, path: Path, title: str) -> None:
    from anchorcli.drawing.layout import DEFAULT_SIDE

    scale = DEFAULT_SIDE / max(result.image_shape)
    pixels = anchorcli.read_image(image, scale=scale) if image else None
    anchorcli.write_image(anchorcli.draw_detections(result, pixels, title=title), path)


def _describe(name: str, result: "anchorcli.Detections") -> Report:
    fields = (result.anchors, result.classes, result.scores, result.boxes, result.keypoints)
    rows = (
        [*row, " ".join(f"{x:z.3f},{y:z.3f}" for x, y in row[-1])]
        for row in zip(*(field.tolist() for field in fields), strict=True)
    )
    title = f"{name}: {counted(len(result), 'detection')} in {result.image_shape}"
    table = Table(_COLUMNS, rows, title, limit=_ON_SCREEN)
    screen: list[Table | str] = [table if len(result) else title]
    if len(result) > _ON_SCREEN:
        screen.append(f"And {len(result) - _ON_SCREEN:,} more. A pipe or --json gets them all.")
    elif result.keypoints.size:
        points = counted(result.keypoints.shape[1], "keypoint")
        screen.append(f"A pipe or --json also gets the {points} of each.")
    data = {"shape": result.shape, "image_shape": result.image_shape, "detections": table}
    return Report(data, table, screen)
