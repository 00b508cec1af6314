"""Timing calls and whole processes."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

ANCHORCLI = Path(sys.executable).with_name("anchorcli")

SCRATCH = Path(tempfile.gettempdir()) / "anchorcli-benchmarks"
"""Generated inputs are kept here between runs. Results never are."""

# A child's peak memory starts at its parent's, so a small process starts the one measured.
_MEASURE = """
import os, subprocess, sys, time
start = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss, os.waitstatus_to_exitcode(status))
"""


class Comparison(NamedTuple):
    """One figure of ours beside a peer's, in the same `unit`: seconds or MiB. Less is better."""

    job: str
    ours: float
    peer_name: str
    peer: float
    target: float | None = None
    """The least `peer / ours` aimed for: 3 for three times faster, 1 / 2 for twice as slow."""
    unit: str = "s"


class Usage(NamedTuple):
    """What a whole process took."""

    seconds: float
    mebibytes: float


def figure(value: float, unit: str) -> str:
    """Seconds or MiB, to about three digits."""
    if unit == "s" and value < 1:
        value, unit = value * 1000, "ms"
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def seconds(call: Callable[[], object], repeats: int = 7) -> float:
    """The shortest wall time of `call`."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def process(*command: object, repeats: int = 5) -> Usage:
    """The shortest wall time of a command, with that run's peak memory. Output is discarded."""
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONUNBUFFERED"}
    runs = []
    for _ in range(repeats):
        arguments = [sys.executable, "-S", "-c", _MEASURE, *map(str, command)]
        done = subprocess.run(arguments, capture_output=True, text=True, env=environment)
        wall, peak, code = done.stdout.split()
        if int(code) not in (0, 1) or "Traceback" in done.stderr:
            raise RuntimeError(f"{command} failed:\n{done.stderr}")
        runs.append(Usage(float(wall), int(peak) / (2**20 if sys.platform == "darwin" else 2**10)))
    return min(runs)
