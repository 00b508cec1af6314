"""anchorcli's own detector file, with the line of each key."""

import re

from anchorcli.configs.reading import Reading
from anchorcli.detector.file import parse_tables
from anchorcli.detector.source import Line

_LONG_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){16}""")


def read(reading: Reading) -> None:
    """Read a detector file. tomllib keeps no lines, so they are found in the text."""
    # tomllib takes quadratic time and memory over one long dotted key.
    if found := _LONG_KEY.search(reading.text):
        line = Line(reading.path, reading.text.count("\n", 0, found.start()) + 1)
        raise line.error("this key has more than 16 parts.", "Write it as table.key.")
    reading.tables = parse_tables(reading.text, reading.path)
    prefix = ""
    for number, text in enumerate(reading.text.split("\n"), 1):
        if found := re.match(r"\s*+(?:\[([a-z]\w*)\]|([a-z][\w.]*+)\s*=)", text):
            table, key = found.groups()
            reading.lines[table or prefix + key] = Line(reading.path, number)
            prefix = f"{table}." if table else prefix
