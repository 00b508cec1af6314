"""`anchorcli coverage`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import anchorcli
from anchorcli.base.errors import InputError
from anchorcli.cli.options import JsonOption, PlotOption, SeedOption, ShapeOption, number, parameter
from anchorcli.cli.options.datasets import DatasetArgument, DatasetOptions
from anchorcli.cli.options.detectors import DetectorOptions
from anchorcli.cli.output.guard import Outputs
from anchorcli.cli.output.printing import note, progress
from anchorcli.detector.model import known


def coverage(
    path: DatasetArgument,
    detectors: DetectorOptions,
    datasets: DatasetOptions,
    shape: ShapeOption = None,
    what_if: Annotated[
        bool,
        parameter(
            "--what-if",
            "Also try remedies, such as smaller anchors or a larger input, and show what each "
            "covers and costs.",
        ),
    ] = False,
    augment: Annotated[
        Literal["ssd"] | None,
        parameter("--augment ssd", "Take one of SSD's random crops of each image before matching."),
    ] = None,
    seed: SeedOption = 0,
    per_box: Annotated[
        Path | None,
        parameter("--per-box FILE", "Also write each box's outcome, as .csv or .json."),
    ] = None,
    plot: PlotOption = None,
    fail_under: Annotated[
        float | None,
        number("--fail-under SHARE", "Exit with 1 if less than this is covered, such as 0.95.", 1),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Find the objects in a dataset that get no good anchor, and why.

    Each image is resized and matched as the detector does it. Give several -p or -c to compare
    detectors side by side.

    Example: anchorcli coverage instances.json -p torchvision-retinanet --what-if
    """
    from anchorcli.analysis.per_box import write_per_box
    from anchorcli.cli.output.coverage import Run, describe
    from anchorcli.matching import rule_of

    chosen = [detectors.apply(source) for source in detectors.sources(required=True)]
    outputs = Outputs(path, *detectors.files, as_json=as_json)
    outputs.add_text(per_box, ".csv", ".json")
    outputs.add_chart(plot)
    for name, detector in chosen:
        # Reading can take a while, so mistakes that show without the dataset are refused first.
        known(detector.sized().resize, "resize")
        detector.lattice(shape, skip_empty=shape is None)
        if fail_under is not None and not rule_of(detector).known:
            raise InputError(
                f"--fail-under needs a matching rule, and that of {name} is not known.",
                "Leave it out to count the cell centers inside each box.",
            )
    dataset, runs = datasets.read(path, outputs), []
    for name, detector in chosen:
        with progress("Matching") as advance:
            result = anchorcli.coverage(
                detector, dataset, shape, augment=augment, seed=seed, progress=advance
            )
            runs.append(Run(name, result, anchorcli.what_if(result, advance) if what_if else None))
        note(*(f"{name}: {message}." for message in result.notes))
    if augment:
        note(f"{runs[0].result.dataset.notes[-1]}.")
    results = {run.name: run.result for run in runs}
    if per_box:
        write_per_box(results, per_box)
    if plot:
        anchorcli.draw_coverage(results).save(plot)
    outputs.print(describe(runs))
    if shortfalls := [
        f"{name} covers {result.covered:,} of {result.evaluated:,}, less than {fail_under:g}."
        for name, result in results.items()
        if result.share < (fail_under or 0)
    ]:
        note(*shortfalls)
        raise typer.Exit(1)
