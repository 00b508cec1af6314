"""`anchorcli config`."""

from pathlib import Path
from typing import Annotated

import anchorcli
from anchorcli.base.files import STANDARD_STREAM
from anchorcli.cli.options import JsonOption, ShapeOption, output
from anchorcli.cli.options.detectors import DetectorOptions
from anchorcli.cli.output.guard import Outputs
from anchorcli.detector.file import to_tables
from anchorcli.reports.description import Report


def config(
    detectors: DetectorOptions,
    shape: ShapeOption = None,
    path: Annotated[Path | None, output("Write the detector to this .toml file.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Print all of a detector's settings, as a TOML file to edit and pass to -c.

    The file includes your changes, and --shape becomes its input size.

    Example: anchorcli config -p ssd300 --offset 0 -o mine.toml
    """
    outputs = Outputs(*detectors.files, as_json=as_json)
    outputs.add_text(path, ".toml")
    detector = detectors.one().detector.with_shape(shape)
    if path or not as_json:
        anchorcli.save(detector, path or STANDARD_STREAM)
    if as_json:
        outputs.print(Report(to_tables(detector), ""))
