"""`anchorcli config`."""

from pathlib import Path
from typing import Annotated

import anchorcli
from anchorcli.base.files import STANDARD_STREAM
from anchorcli.cli.options import JsonOption, ShapeOption, output, parameter
from anchorcli.cli.options.detectors import DetectorOptions
from anchorcli.cli.output.guard import Outputs
from anchorcli.cli.output.printing import note
from anchorcli.detector.file import to_tables
from anchorcli.reports.description import Report


def config(
    detectors: DetectorOptions,
    shape: ShapeOption = None,
    path: Annotated[Path | None, output("Write the detector to this .toml file.")] = None,
    lines: Annotated[
        bool, parameter("--lines", "Print the lines to paste into your framework's config instead.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Print all of a detector's settings, as a TOML file to edit and pass to -c.

    The file includes your changes, and --shape becomes its input size. With --lines, you get the
    anchors and your changes in the words of the detector's own framework.

    Example: anchorcli config -p ssd300 --offset 0 -o mine.toml
    """
    outputs = Outputs(*detectors.files, as_json=as_json)
    outputs.add_text(path, ".toml")
    outputs.add_text(Path(STANDARD_STREAM) if lines and not as_json else None)
    source = detectors.source(required=lines)
    detector = detectors.apply(source).detector.with_shape(shape)
    if path or not (as_json or lines):
        anchorcli.save(detector, path or STANDARD_STREAM)
    snippet = anchorcli.config_lines(detector, source) if lines else None
    if as_json:
        outputs.print(Report(snippet._asdict() if snippet else to_tables(detector), ""))
    elif snippet:
        note(f"these lines are for {snippet.place}.")
        print(*snippet.lines, sep="\n")
