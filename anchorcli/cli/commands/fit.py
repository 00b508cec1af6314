"""`anchorcli fit`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from anchorcli.base.errors import InputError
from anchorcli.base.files import is_stream
from anchorcli.cli.options.datasets import DatasetArgument, DatasetOptions
from anchorcli.cli.options.detectors import DetectorOptions
from anchorcli.cli.options.values import JsonOption, PlotOption, SeedOption, ShapeOption, output
from anchorcli.cli.output.guard import check_dataset_spared, check_file_and_plot
from anchorcli.cli.output.printing import progress
from anchorcli.loading import save


def fit(
    path: DatasetArgument,
    detectors: DetectorOptions,
    datasets: DatasetOptions,
    shape: ShapeOption = None,
    test: Annotated[
        Path | None,
        typer.Option(metavar="DATASET", help="Judge on this, not on a fifth of the images."),
    ] = None,
    test_split: Annotated[
        str | None, typer.Option(metavar="NAME", help="Judge on this split, of --test or DATASET.")
    ] = None,
    per_cell: Annotated[
        int | None,
        typer.Option(metavar="N", help="Anchors in a cell; another number changes the head."),
    ] = None,
    seed: SeedOption = 0,
    out: Annotated[Path | None, output("Write the fitted detector, to pass to -c.")] = None,
    plot: PlotOption = None,
    lines: Annotated[
        bool, typer.Option("--lines", help="Print only the lines for the framework's config.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Fit a detector's anchors to a dataset, and say whether to change.

    Keeps the number of anchors and the form of the config, optimizes the detector's own test on
    its real grid, and compares before and after on held-out images.

    Example: anchorcli fit instances.json -p torchvision-retinanet -o fitted.toml
    """
    from anchorcli.analysis.fitting import fit as holdout
    from anchorcli.cli import fit_report

    name, detector = detectors.one(required=True)
    holdout.check_fit(detector, shape, per_cell)
    if lines and as_json:
        raise InputError("--lines and --json both ask for standard output.", "Pass one of them.")
    if test_split and not (test or datasets.split):
        raise InputError(
            f"without --split, the fit would also see the {test_split} images.",
            "Name the split to fit to, such as --split train.",
        )
    check_file_and_plot(out, plot, [path, test, *detectors.files], as_json=as_json or lines)
    dataset, tested = datasets.read(path), None
    check_dataset_spared([out, plot], dataset, path, datasets.images)
    if test or test_split:
        tested = replace(datasets, split=test_split).read(test or path)
        check_dataset_spared([out, plot], tested, test or path, datasets.images)

    with progress("Fitting") as advance:
        result = holdout.fit(
            detector,
            dataset,
            test=tested,
            shape=shape,
            per_cell=per_cell,
            seed=seed,
            progress=advance,
        )
    if out:
        save(result.detector, out)
    if plot:
        fit_report.draw(name, result, plot)
    streamed = any(file and is_stream(file) for file in (out, plot))
    fit_report.show(name, result, "nothing" if streamed else "lines" if lines else "all", as_json)
