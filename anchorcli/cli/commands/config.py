"""`anchorcli config`."""

from pathlib import Path
from typing import Annotated

from anchorcli.base.files import STANDARD_STREAM, check_output
from anchorcli.cli.options.detectors import DetectorOptions
from anchorcli.cli.options.values import JsonOption, ShapeOption, output
from anchorcli.cli.output.printing import print_json
from anchorcli.detector.file import to_tables
from anchorcli.loading import save


def config(
    detectors: DetectorOptions,
    shape: ShapeOption = None,
    path: Annotated[Path | None, output("Write the TOML to this file.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Print a detector, overrides included, as TOML to edit and pass to -c.

    --shape becomes its usual shape.

    Example: anchorcli config -p ssd300 --offset 0 -o mine.toml
    """
    check_output(path or STANDARD_STREAM, detectors.files)
    detector = detectors.one().detector.with_shape(shape)
    if path or not as_json:
        save(detector, path or STANDARD_STREAM)
    if as_json:
        print_json(to_tables(detector))
