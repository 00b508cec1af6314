"""`anchorcli fit`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import anchorcli
from anchorcli.base.errors import InputError
from anchorcli.base.files import STANDARD_STREAM
from anchorcli.cli.options import (
    JsonOption,
    PlotOption,
    ReportOption,
    SeedOption,
    ShapeOption,
    output,
    parameter,
)
from anchorcli.cli.options.datasets import DatasetArgument, DatasetOptions
from anchorcli.cli.options.detectors import DetectorOptions
from anchorcli.cli.output.guard import Outputs
from anchorcli.cli.output.printing import note, progress


def fit(
    path: DatasetArgument,
    detectors: DetectorOptions,
    datasets: DatasetOptions,
    shape: ShapeOption = None,
    test: Annotated[
        Path | None,
        parameter(
            "--test DATASET",
            "Evaluate on this dataset. By default, a fifth of the images is held out for that.",
        ),
    ] = None,
    test_split: Annotated[
        list[str] | None,
        parameter(
            "--test-split NAME", "Evaluate on this split of --test, or else of DATASET. Repeatable."
        ),
    ] = None,
    per_cell: Annotated[
        int | None,
        parameter(
            "--per-cell N",
            "Number of anchors per cell. Defaults to the detector's, so its head stays the same.",
        ),
    ] = None,
    add: Annotated[
        bool, parameter("--add", "Keep the current anchors, and add a size or two ratios to them.")
    ] = False,
    seed: SeedOption = 0,
    out: Annotated[Path | None, output("Write the fitted detector to this .toml, for -c.")] = None,
    plot: PlotOption = None,
    report: ReportOption = None,
    lines: Annotated[
        bool, parameter("--lines", "Print only the lines to paste into your framework's config.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Fit a detector's anchors to a dataset, and say whether the change is worth it.

    The anchors are optimized under the detector's own resizing and matching, then compared with
    the current ones on held-out images. You get the lines to paste into your config.

    Example: anchorcli fit instances.json -p torchvision-retinanet -o fitted.toml
    """
    from anchorcli.analysis.fitting.fit import check_fit
    from anchorcli.reports.fit import describe
    from anchorcli.reports.record import RunRecord

    source = detectors.source(required=True)
    detector, origin = detectors.recorded(source)
    check_fit(detector, shape, per_cell, add)
    if lines and as_json:
        raise InputError("--lines and --json both ask for standard output.", "Pass one of them.")
    if test_split and not (test or datasets.split):
        raise InputError(
            f"without --split, the fit would also see the {' and '.join(test_split)} images.",
            "Name the split to fit to, such as --split train.",
        )
    outputs = Outputs(path, test, *detectors.files, as_json=as_json)
    outputs.add_text(Path(STANDARD_STREAM) if lines else None)
    outputs.add_text(out, ".toml")
    outputs.add_chart(plot)
    outputs.add_report(report)
    dataset, tested = datasets.read(path, outputs), None
    if test or test_split:
        tested = replace(datasets, split=test_split).read(test or path, outputs)
    with progress("Fitting") as advance:
        result = anchorcli.fit(
            detector,
            dataset,
            test=tested,
            shape=shape,
            per_cell=per_cell,
            add=add,
            seed=seed,
            progress=advance,
        )
    if out:
        anchorcli.save(result.detector, out)
    if plot:
        anchorcli.draw_fit(result, source.name).save(plot)
    snippet = anchorcli.config_lines(result.detector, source)
    if report:
        from anchorcli.reports.fit_document import fit_document
        from anchorcli.reports.writing import write_document

        write_document(fit_document(origin, result, snippet, datasets.images), report)
    if lines:
        note(*result.advice)
        print(*snippet.lines, sep="\n")
    else:
        outputs.print(describe(RunRecord.of_fit(origin, result), result, snippet))
