"""`anchorcli decode`."""

import re
from pathlib import Path
from typing import Annotated, Any

import anchorcli
from anchorcli.base.errors import InputError
from anchorcli.base.files import is_stream, whole_file
from anchorcli.base.shapes import Shape, as_shape
from anchorcli.base.text import counted
from anchorcli.cli.options import JsonOption, ShapeOption, number, output, parameter
from anchorcli.cli.options.detectors import DetectorOptions
from anchorcli.cli.options.models import ModelOptions
from anchorcli.cli.options.tensors import TensorOptions
from anchorcli.cli.output.guard import Outputs
from anchorcli.cli.output.printing import note
from anchorcli.detector.coders import YoloDecoding
from anchorcli.detector.output_rules import Activation
from anchorcli.reports.description import CORNERS, Column, JoinedNumbers, Medium, Report, Table

_ON_SCREEN = 50
_COLUMNS = (
    "anchor",
    "class",
    Column("score", decimals=3),
    Column("box", decimals=1, parts=CORNERS),
    Column("keypoints", Medium.JSON),
    Column("keypoints", Medium.PIPE),
    Column("row", Medium.PROGRAMS),
)


def decode(
    raw: Annotated[
        list[Path],
        parameter(
            "RAW",
            "An .onnx or .tflite model, or its saved outputs as NPY, NPZ or .bin, in any order.",
        ),
    ],
    detectors: DetectorOptions,
    tensors: TensorOptions,
    running: ModelOptions,
    shape: ShapeOption = None,
    image: Annotated[
        Path | None,
        parameter(
            "--image FILE",
            "The image to run a model file on, or the one that saved outputs came from.",
        ),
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
        number(
            "--min-score NUMBER",
            "Score threshold. Defaults to the detector's, and to at least 0.25 for a model file.",
            1,
        ),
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
        Path | None,
        output(
            "Draw the detections (.png, .jpg, .webp), or write a decoder in C (.c). "
            "--all takes .npy."
        ),
    ] = None,
    c_name: Annotated[
        str | None,
        parameter("--name NAME", "Prefix of the names in the C file. Defaults to the file's name."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Turn a model file or its raw outputs into detections.

    A model file is run on --image, and needs no -p: its detector is read from the file, or else
    found and tested on the image. A file that states everything needs no image to give C.
    Boxes are x1, y1, x2, y2 in the image's pixels, or in the input's if you give no image.

    Example: anchorcli decode model.tflite --image photo.jpg -o detections.png
    """
    filters = {"--activation": activation, "--min-score": min_score, "--nms-iou": nms_iou}
    given = [flag for flag, value in filters.items() if value is not None]
    _check_usage(path, every, [*given, "--no-nms"] if no_nms else given, c_name)
    outputs = Outputs(*raw, *(tensors.scores or ()), image, *detectors.files, as_json=as_json)
    if every:
        outputs.add_array(path)
    elif _is_c(path):
        outputs.add_text(path)
    elif path:
        outputs.add_figure(path, image, "detections")
    image_shape = _image_shape(image, image_shape)
    options: dict[str, Any] = {"activation": activation, "min_score": min_score, "nms_iou": nms_iou}
    options["nms"] = False if no_nms else None
    options = {key: value for key, value in options.items() if value is not None}
    result: anchorcli.Detections
    facts: dict[str, object] = {}
    if model := running.model_among(raw):
        options |= running.keywords(detectors) | tensors.stated()
        if image is None and not _is_c(path):
            raise InputError("a model file needs an image to run on.", "Give a photo with --image.")
        result = found = anchorcli.decode_model(
            model, image, shape=shape, image_shape=image_shape, **options
        )
        facts = {"detector": found.candidate.preset, "changes": found.candidate.changes or None}
        facts |= {"evidence": found.candidate.evidence, "normalization": found.normalization}
        name, decoder = _title(found.candidate), found.decoder
        note(*found.notes)
    else:
        name, detector = detectors.one(required=True)
        options |= {"shape": shape, "image_shape": image_shape} | tensors.read(raw)
        with detectors.explaining_counts(shape):
            if every and path:
                decoded = anchorcli.decode_all(detector, **options)
                note(*decoded.notes, *_retraining(detectors, detector, decoded))
                outputs.print(_write_all(decoded, path))
                return
            decoder = anchorcli.Decoder(detector, options.pop("raw"), **options)
        names = decoder.score_plan.by_class(detectors.source().classes) or ()
        decoder.origin = decoder.origin._replace(detector=name, class_names=names)
        result = decoder.decode_sample()
        note(*result.notes, *_retraining(detectors, detector, result))
    if path and every:
        outputs.print(_write_all(_own(decoder).decode_every_anchor(), path))
        return
    if path and _is_c(path):
        source = _own(decoder).to_c(re.sub(r"\W", "_", path.stem) if c_name is None else c_name)
        with whole_file(path) as file:
            file.write(source.encode())
        if model and image is None:
            outputs.print(Report({"path": path, **facts}, str(path)))
            return
    elif path:
        _draw(result, image, path, Path(name).name, confident=min_score is None)
    outputs.print(_describe(name, result, facts))


def _title(candidate: "anchorcli.ModelCandidate") -> str:
    return ", ".join(filter(None, [candidate.preset, candidate.changes, candidate.evidence]))


def _own(decoder: "anchorcli.Decoder | None") -> "anchorcli.Decoder":
    if decoder is None:
        raise InputError(
            "this model picks its own detections, so there is nothing left to decode.",
            "Use its outputs as they are, or export it without NMS.",
        )
    return decoder


def _is_c(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() == ".c"


def _check_usage(path: Path | None, every: bool, filters: list[str], c_name: str | None) -> None:
    if c_name is not None and not _is_c(path):
        raise InputError("--name is for a C file.", "Add -o decoder.c, or leave --name out.")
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


def _retraining(
    options: DetectorOptions, detector: "anchorcli.Detector", result: "anchorcli.Decoded"
) -> list[str]:
    """A note that the outputs cannot confirm the anchors, unless the user has supplied them."""
    is_yolo = isinstance(detector.decoding, YoloDecoding)
    # A YOLO's config is not enough, since its training may have replaced the anchors.
    may_be_replaced = is_yolo and detector.training and detector.training.autoanchor
    supplied = options.anchors or options.sizes or (options.files and not may_be_replaced)
    if supplied or not result.used_anchors:
        return []
    remedy = "checkpoint to -c, or its anchors to --anchors" if is_yolo else "config to -c"
    return [
        "the outputs' dimensions do not prove these anchors, and a retrained model may have "
        f"others. If the boxes look wrong, pass its {remedy}"
    ]


def _write_all(result: "anchorcli.Decoded", path: Path) -> Report:
    from anchorcli.io.tensors import write_npy

    write_npy(result.boxes.clip(-3e38, 3e38).astype("float32"), path)
    if (result.anchors != result.rows).any():
        note("the boxes are in the order of the output's rows, which is not that of `locate`")
    return Report({"path": path, "shape": result.shape, "anchors": len(result)}, str(path))


def _draw(
    result: "anchorcli.Detections", image: Path | None, path: Path, title: str, *, confident: bool
) -> None:
    from anchorcli.drawing.layout import DEFAULT_SIDE
    from anchorcli.models.decoding.detections import CONFIDENT

    if confident and len(result.above(CONFIDENT)) < len(result):
        result = result.above(CONFIDENT)
        note(f"the image shows only scores from {CONFIDENT} up; --min-score sets that")
    scale = DEFAULT_SIDE / max(result.image_shape)
    pixels = anchorcli.read_image(image, scale=scale) if image else None
    anchorcli.write_image(anchorcli.draw_detections(result, pixels, title=title), path)


def _describe(name: str, result: "anchorcli.Detections", facts: dict[str, object]) -> Report:
    names = result.class_names

    def row(k: int) -> list[object]:
        # A model that picks its own detections does not say which anchors they came from.
        anchor, position = (int(a[k]) if a[k] >= 0 else None for a in (result.anchors, result.rows))
        label, points = int(result.classes[k]), result.keypoints[k].tolist()
        text = JoinedNumbers(" ".join(f"{x:z.3f},{y:z.3f}" for x, y in points))
        found = [anchor, label, float(result.scores[k]), result.boxes[k].tolist(), points, text]
        return [*found, position, names[label] if 0 <= label < len(names) else None]

    title = f"{name}: {counted(len(result), 'detection')} in {result.image_shape}"
    table = Table(
        (*_COLUMNS, "name") if names else _COLUMNS,
        map(row, range(len(result))),
        title,
        limit=_ON_SCREEN,
    )
    screen: list[Table | str] = [table if len(result) else title]
    if len(result) > _ON_SCREEN:
        screen += table.left_out(len(result), "detection")
    elif result.keypoints.size:
        points = counted(result.keypoints.shape[1], "keypoint")
        screen.append(f"A pipe or --json also gets the {points} of each.")
    data = {"shape": result.shape, "image_shape": result.image_shape, "detections": table}
    return Report(facts | data, table, screen)
