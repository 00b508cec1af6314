"""`anchorcli coverage`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from anchorcli.base.errors import InputError
from anchorcli.base.files import is_stream
from anchorcli.cli.options.datasets import DatasetArgument, DatasetOptions
from anchorcli.cli.options.detectors import DetectorOptions
from anchorcli.cli.options.values import JsonOption, PlotOption, SeedOption, ShapeOption, number
from anchorcli.cli.output.guard import check_dataset_spared, check_file_and_plot
from anchorcli.cli.output.printing import note, progress, report
from anchorcli.detector.model import known


def coverage(
    path: DatasetArgument,
    detectors: DetectorOptions,
    datasets: DatasetOptions,
    shape: ShapeOption = None,
    what_if: Annotated[
        bool, typer.Option("--what-if", help="Score the usual remedies, with their cost.")
    ] = False,
    augment: Annotated[
        Literal["ssd"] | None,
        typer.Option(metavar="ssd", help="Match one of SSD's random crops of each image."),
    ] = None,
    seed: SeedOption = 0,
    per_box: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write each box's outcome as CSV.")
    ] = None,
    plot: PlotOption = None,
    fail_under: Annotated[
        float | None, number("--fail-under", "Exit 1 if a smaller share is covered: 0.95.", high=1)
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Find the objects of a dataset that get no good anchor, and why.

    Runs the detector's own matcher on every image, after its resize and on its real grid.
    Several -p or -c are compared side by side.

    Example: anchorcli coverage instances.json -p torchvision-retinanet --what-if
    """
    from anchorcli.analysis import coverage as training
    from anchorcli.analysis.what_if import what_if as score_remedies
    from anchorcli.cli import coverage_files, coverage_records, coverage_screen
    from anchorcli.matching import rule_of

    chosen = detectors.each(required=True)
    check_file_and_plot(per_box, plot, [path, *detectors.files], as_json=as_json)
    for name, detector in chosen:
        # Reading can take a while, so whatever needs no dataset is refused first.
        known(detector.sized().resize, "resize")
        detector.lattice(shape, skip_empty=shape is None)
        if fail_under is not None and not rule_of(detector).known:
            raise InputError(
                f"--fail-under needs a matching rule, and that of {name} is not known.",
                "Leave it out to count the cell centers inside each box.",
            )
    dataset, runs = datasets.read(path), []
    check_dataset_spared([per_box, plot], dataset, path, datasets.images)
    for name, detector in chosen:
        with progress("Matching") as advance:
            result = training.coverage(
                detector, dataset, shape, augment=augment, seed=seed, progress=advance
            )
            remedies = score_remedies(result, advance) if what_if else None
        for message in result.notes:
            note(f"{name}: {message}.")
        runs.append(coverage_records.Run(name, result, remedies))
    if augment:
        note(f"{runs[0].result.dataset.notes[-1]}.")
    coverage_files.write(runs, per_box, plot)
    if not any(file and is_stream(file) for file in (per_box, plot)):
        data, table = coverage_records.data(runs), coverage_records.table(runs)
        report(data, table, as_json=as_json, screen=coverage_screen.screen(runs))
    short = [run for run in runs if run.result.share < (fail_under or 0)]
    for name, result, _ in short:
        note(f"{name} covers {result.covered:,} of {result.evaluated:,}, under {fail_under:g}.")
    if short:
        raise typer.Exit(1)
