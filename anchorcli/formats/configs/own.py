"""anchorcli's own detector file, with the line of each key."""

import re

from anchorcli.core.detector_file import parse_tables
from anchorcli.core.source import Line
from anchorcli.formats.configs.reading import Reading


def read(reading: Reading) -> None:
    """Read a detector file. tomllib keeps no lines, so they are found in the text."""
    reading.tables = parse_tables(reading.text, reading.path)
    prefix = ""
    for number, text in enumerate(reading.text.split("\n"), 1):
        if found := re.match(r"\s*+(?:\[([a-z]\w*)\]|([a-z][\w.]*+)\s*=)", text):
            table, key = found.groups()
            reading.lines[table or prefix + key] = Line(reading.path, number)
            prefix = f"{table}." if table else prefix
