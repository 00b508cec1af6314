"""`python -m benchmarks [NAME ...]`: run the named modules, or all, and print Markdown tables."""

import compileall
import pkgutil
import sys
from importlib import import_module
from pathlib import Path

import anchorcli
from benchmarks.harness import SCRATCH, Comparison


def figure(value: float, unit: str) -> str:
    if unit == "s" and value < 1:
        value, unit = value * 1000, "ms"
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def line(row: Comparison) -> str:
    ratio = row.peer / row.ours
    target = "" if row.target is None else f"{row.target:.3g}" + " (missed)" * (ratio < row.target)
    cells = [row.job, figure(row.ours, row.unit), row.peer_name, figure(row.peer, row.unit)]
    return f"| {' | '.join(cells)} | {ratio:,.{0 if ratio >= 20 else 2}f} | {target} |"


def main(names: list[str]) -> None:
    # An installed package has its bytecode; a checkout may not.
    compileall.compile_dir(Path(anchorcli.__file__).parent, quiet=1)
    SCRATCH.mkdir(exist_ok=True)
    for name in names or [module.name for module in pkgutil.iter_modules([Path(__file__).parent])]:
        module = None if name == "__main__" else import_module(f"benchmarks.{name}")
        if hasattr(module, "run"):
            print(f"\n## {name}\n\n| Job | Ours | Against | Theirs | Theirs / ours | Aim |")
            print("|---|--:|---|--:|--:|--:|")
            for row in module.run():
                print(line(row), flush=True)


main(sys.argv[1:])
