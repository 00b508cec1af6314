"""`anchorcli coverage`."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Annotated

import typer

import anchorcli
from anchorcli.base.errors import InputError
from anchorcli.base.shapes import Shape, as_shape
from anchorcli.cli.options import (
    JsonOption,
    PlotOption,
    ReportOption,
    SeedOption,
    number,
    parameter,
)
from anchorcli.cli.options.datasets import DatasetArgument, DatasetOptions
from anchorcli.cli.options.detectors import DetectorOptions
from anchorcli.cli.output.guard import Outputs
from anchorcli.cli.output.printing import note, progress
from anchorcli.detector.model import known

_predictions = partial(parameter, panel="Predictions")


def coverage(
    path: DatasetArgument,
    detectors: DetectorOptions,
    datasets: DatasetOptions,
    shapes: Annotated[
        list[Shape] | None,
        parameter(
            "--shape HxW",
            "Network input size as HEIGHTxWIDTH, in place of the detector's own sizes. "
            "Repeat it to compare sizes.",
            as_shape,
        ),
    ] = None,
    tiles: Annotated[
        list[str] | None,
        parameter(
            "--tile SIZE",
            "Slice each image into tiles, such as 512 or 512x640, as SAHI does. "
            "Repeat it to compare; none is the whole image.",
        ),
    ] = None,
    overlap: Annotated[
        float | None,
        number(
            "--overlap SHARE",
            "How much of its side a tile shares with the next. Defaults to 0.2.",
            1,
        ),
    ] = None,
    what_if: Annotated[
        bool,
        parameter(
            "--what-if",
            "Also try remedies, such as smaller anchors or a larger input, and show what each "
            "covers and costs.",
        ),
    ] = False,
    seed: SeedOption = 0,
    per_box: Annotated[
        Path | None,
        parameter("--per-box FILE", "Also write each box's outcome, as .csv or .json."),
    ] = None,
    plot: PlotOption = None,
    report: ReportOption = None,
    predictions: Annotated[
        Path | None,
        _predictions(
            "--predictions FILE",
            "A trained model's detections: COCO results, or a folder of YOLO files with scores. "
            "Shows whether it misses the boxes that are not covered.",
        ),
    ] = None,
    prediction_classes: Annotated[
        list[str] | None,
        _predictions(
            "--prediction-classes NAMES",
            "The model's classes in order from 0, such as background,cat,dog. "
            "Defaults to the dataset's.",
        ),
    ] = None,
    min_score: Annotated[
        float | None,
        _predictions("--min-score NUMBER", "Count only the detections with at least this score."),
    ] = None,
    max_predictions: Annotated[
        int | None,
        _predictions(
            "--max-predictions N",
            "Count only the best N detections of each image and class. 100 gives COCO's figure. "
            "Defaults to all.",
        ),
    ] = None,
    fail_under: Annotated[
        float | None,
        number(
            "--fail-under SHARE",
            "Exit with 1 if training or inference covers less than this share, such as 0.95.",
            1,
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Find the objects in a dataset that get no good anchor, and why.

    Each image is resized and matched as training does it, also with training's random zooms and
    crops, and as inference does. Repeat -p, -c, --shape or --tile to compare them side by side.

    Example: anchorcli coverage instances.json -p torchvision-retinanet --what-if
    """
    from anchorcli.analysis.per_box import write_per_box
    from anchorcli.matching import rule_of
    from anchorcli.reports.coverage import describe
    from anchorcli.reports.record import Run, with_public_names
    from anchorcli.training.tiles import DEFAULT_OVERLAP

    chosen = [detectors.recorded(source) for source in detectors.sources(required=True)]
    outputs = Outputs(path, predictions, *detectors.files, as_json=as_json)
    outputs.add_text(per_box, ".csv", ".json")
    outputs.add_chart(plot)
    outputs.add_report(report)
    if overlap is not None and not tiles:
        raise InputError("--overlap applies to tiles.", "Add --tile SIZE, or leave it out.")
    overlap = DEFAULT_OVERLAP if overlap is None else overlap
    slicings = [None if text.lower() == "none" else as_shape(text) for text in tiles or ["none"]]
    sizes: Sequence[Shape | None] = shapes or (None,)
    columns = list(product(chosen, dict.fromkeys(sizes), dict.fromkeys(slicings)))
    _check_predictions(predictions, len(columns), prediction_classes, min_score, max_predictions)
    classes = prediction_classes and ",".join(prediction_classes).split(",")
    for (detector, origin), shape, _ in columns:
        # Reading can take a while, so mistakes that show without the dataset are refused first.
        known(detector.sized().resize, "resize")
        detector.lattice(shape, skip_empty=shape is None)
        if fail_under is not None and rule_of(detector).is_guess:
            raise InputError(
                f"--fail-under needs a matching rule, and that of {origin.name} is not known.",
                "Leave it out to count the cell centers inside each box.",
            )
    dataset, runs = datasets.read(path, outputs), []
    for (detector, origin), shape, tile in columns:
        setting = [f"at {_short(shape)}"] if shape and len(sizes) > 1 else []
        if len(slicings) > 1:
            setting.append(f"tiles {_short(tile)}" if tile else "whole")
        with progress("Matching") as advance:
            result = anchorcli.coverage(
                detector, dataset, shape, tile=tile, overlap=overlap, seed=seed, progress=advance
            )
            recall = None
            if predictions:
                recall = anchorcli.recall(
                    result,
                    predictions,
                    classes=classes,
                    min_score=min_score,
                    max_predictions=max_predictions,
                )
            remedies = None
            if what_if:
                remedies = anchorcli.what_if(result, advance, original=origin.source)
        runs.append(Run(origin, " ".join(setting), result, remedies, recall))
    note(*dict.fromkeys(message for run in runs for message in run.record.own_notes))
    results = {run.label: run.result for run in runs}
    if per_box:
        write_per_box(results, per_box, runs[0].recall)
    if plot:
        anchorcli.draw_coverage({r.label: r.result for r in with_public_names(runs)}).save(plot)
    if report:
        from anchorcli.reports.coverage_document import coverage_document
        from anchorcli.reports.writing import write_document

        write_document(coverage_document(runs, datasets.images), report)
    outputs.print(describe(runs))
    if fail_under and (shortfalls := list(_shortfalls(results, fail_under))):
        note(*shortfalls)
        raise typer.Exit(1)


def _shortfalls(results: dict[str, "anchorcli.Coverage"], least: float) -> Iterator[str]:
    for name, result in results.items():
        inference = [("at inference", result.inference)] if result.inference_differs else []
        for when, view in (("in training", result), *inference):
            if view.share < least:
                counts = f"{view.covered:,} of {view.evaluated:,}"
                yield f"{name} covers {counts} {when}, less than {least:g}."


def _check_predictions(path: Path | None, columns: int, *settings: object) -> None:
    if path and columns > 1:
        raise InputError(
            "--predictions come from one trained model, so they cannot be part of a comparison.",
            "Give the one detector, --shape and --tile that it was trained with.",
        )
    if not path and any(setting is not None for setting in settings):
        raise InputError(
            "--prediction-classes, --min-score and --max-predictions apply to predictions.",
            "Add --predictions FILE, or leave them out.",
        )


def _short(shape: Shape) -> str:
    return str(shape.height if shape.height == shape.width else shape)
