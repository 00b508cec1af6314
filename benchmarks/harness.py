"""Timing calls and whole processes.

A time is the shortest of several runs, and memory is a process's peak. Inputs are in the system's
file cache after the first run. Each comparison asserts that both sides give the same answer.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

ANCHORCLI = Path(sys.executable).with_name("anchorcli")

SCRATCH = Path(tempfile.gettempdir()) / "anchorcli-benchmarks"
"""Generated inputs are kept here between runs. Results never are."""

SHARED = Path(__file__).parents[2] / "shared" / "data"
"""Real datasets and models, which are other people's. Their rows are skipped without them."""

# A child's peak memory starts at its parent's, so a small process starts the one measured.
_MEASURE = """
import os, subprocess, sys, time
start = time.perf_counter()
child = subprocess.Popen(sys.argv[2:], stdout=open(sys.argv[1], "w"))
_, status, usage = os.wait4(child.pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss, os.waitstatus_to_exitcode(status))
"""


class Comparison(NamedTuple):
    """One figure of ours beside a peer's, in the same `unit`: seconds or MiB. Less is better."""

    job: str
    ours: float
    peer_name: str
    peer: float
    unit: str = "s"


class Usage(NamedTuple):
    """What a whole process took, and what it printed."""

    seconds: float
    mebibytes: float
    code: int
    output: str


def time_and_memory(job: str, ours: Usage, peer_name: str, peer: Usage) -> Iterator[Comparison]:
    yield Comparison(job, ours.seconds, peer_name, peer.seconds)
    yield Comparison(f"{job}, memory", ours.mebibytes, peer_name, peer.mebibytes, "MiB")


def figure(value: float, unit: str = "s") -> str:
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


def torch_seconds(call: Callable[[], object], repeats: int = 7) -> float:
    """The same for a call of torch, on one thread or on every core, whichever is faster."""
    import torch

    times = []
    for threads in {1, os.cpu_count()}:
        torch.set_num_threads(threads)
        times.append(seconds(call, repeats))
    return min(times)


def process(*command: object, repeats: int = 5, codes: tuple[int, ...] = (0,)) -> Usage:
    """The fastest run of a command, which must exit with one of `codes`."""
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONUNBUFFERED"}
    runs = []
    with tempfile.NamedTemporaryFile("r", errors="replace") as output:
        arguments = [sys.executable, "-S", "-c", _MEASURE, output.name, *map(str, command)]
        for _ in range(repeats):
            done = subprocess.run(arguments, capture_output=True, text=True, env=environment)
            wall, peak, code = done.stdout.split()
            if int(code) not in codes or "Traceback" in done.stderr:
                raise RuntimeError(f"{command} failed:\n{done.stderr}")
            runs.append((float(wall), int(peak) / (2**20 if sys.platform == "darwin" else 2**10)))
        return Usage(*min(runs), int(code), output.read(2**24))


def script(source: str, *arguments: object, repeats: int = 3) -> Usage:
    """The fastest run of a peer's Python script."""
    return process(sys.executable, "-c", source, *arguments, repeats=repeats)
